/* test_hosts wire|mpirun: jobs that something else starts, under with-two-hosts. */
#include "check.h"
#include "net/ports.h"
#include "runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/tutti.h>
#include <unistd.h>

/* ---- Across the wire, with torchrun's variables ---- */

/* `sh job HOSTS FLAG...` starts a rank on each of the hosts, such as a,b,a, and exits as they do.
 */
static const char job[] =
    "hosts=$(echo $1 | tr , ' '); shift\n"
    "export WORLD_SIZE=$(echo $hosts | wc -w) MASTER_ADDR=203.0.113.1 MASTER_PORT=29500 RANK=0\n"
    "for host in $hosts; do\n"
    "    SLURMD_NODENAME=$host ip netns exec $host tutti run --backend host \"$@\" &\n"
    "    ranks=\"$ranks $!\"; RANK=$((RANK + 1))\n"
    "done\n"
    "for rank in $ranks; do wait $rank; worst=$(($? | ${worst:-0})); done; exit $worst\n";

static void hosts_are_nodes_and_one_rank_writes(void)
{
    write_file("job", job);
    const json_t *row = check_all_right(
        "sh job a,b,a,b,b --algo all --collective all --size 300000 --iters 3 --db one.db", 20);
    CHECK(number_in(row, "nodes") == 2 && number_in(row, "gpus_per_node") == 3);
    CHECK(strcmp(text_in(row, "hosts"), "a,b") == 0 && strcmp(text_in(row, "nics"), "wire") == 0);
    CHECK_CONTAINS(text_in(row, "net"), "tcp");
    CHECK_BETWEEN(number_in(row, "time_median_us"), number_in(row, "time_min_us"),
                  number_in(row, "time_max_us"));
    CHECK_BETWEEN(number_in(row, "time_min_us"), 0.01, number_in(row, "time_us"));
    CHECK_CONTAINS(
        query("one.db", "SELECT count(*) = count(DISTINCT collective || algo) FROM results"), "1");
}

static void a_rank_may_have_several_threads_for_tcp(void)
{
    check_all_right("TUTTI_TCP_THREADS=3 sh job a,b,b --algo ring,tree,pairwise --collective all "
                    "--channels 5 --size 3000000 --iters 3",
                    8);
}

static void flags_cut_hosts_smaller_and_place_them(void)
{
    CHECK_EQUAL(number_in(check_all_right("sh job a,a,b,b --size 1K --nodes 4", 1), "nodes"), 4);
    CHECK_EQUAL(number_in(check_all_right("sh job a,a,a,b --size 1K --layout 2/1+1", 1), "racks"),
                2);
    write_file("t.conf", "SwitchName=s Nodes=b,c\nSwitchName=u Nodes=d\nSwitchName=v Nodes=a\n");
    CHECK_EQUAL(number_in(check_all_right("sh job a,b --size 1K --topology t.conf", 1), "racks"),
                2);

    write_file("t.conf", "SwitchName=s Nodes=a\n");
    const char *const cases[][2] = {{"--layout 3+1", "node 0 would not fit on a, which has 2"},
                                    {"--layout 2+3", "5 ranks, but the launcher started 4"},
                                    {"--nodes 1", "cannot be cut into 1 nodes"},
                                    {"--topology t.conf", "it has no node 'b'"},
                                    {"--db /no/such/folder.db", "--db"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run = shell("sh job a,a,b,b %s", cases[i][0]);
        CHECK_EQUAL(run->exit_status, 2);
        CHECK_CONTAINS(run->err, cases[i][1]);
        CHECK(strchr(run->err, '\n') == strrchr(run->err, '\n'));
    }
}

static void a_cut_cable_fails_the_point_and_ends_the_job(void)
{
    const transcript *run = shell(
        "timeout 60 sh job a,a,b --size 1M,2M --iters 10000000 --timeout 2s --db cut.db &\n"
        "sent() { ip netns exec a cat /sys/class/net/wire/statistics/tx_bytes; }\n"
        "enough=$(($(sent) + 50000000)); until [ $(sent) -gt $enough ]; do kill -0 $! || exit; "
        "sleep 0.05; done\n"
        "ip -netns b link set wire down; wait $!; echo status $?; ip -netns b link set wire up");
    CHECK_CONTAINS(run->out, "status 1");
    CHECK_CONTAINS(query("cut.db", "SELECT count(*) || status || detail FROM results"), "1failed");
    CHECK_CONTAINS(query("cut.db", "SELECT detail FROM results"), "rank 2");
}

/* Starts the example on each of the hosts, runs the commands once it is set up, and prints how the
 * ranks exit. */
static const transcript *disturb_the_example(const char *hosts, const char *commands)
{
    return shell(
        "export WORLD_SIZE=$(echo %s | wc -w) MASTER_ADDR=203.0.113.1 MASTER_PORT=29500\n"
        "export RANK=0 TUTTI_LOG=info; : >log\n"
        "for host in %s; do ip netns exec $host $BUILD/examples/recover 2>>log & "
        "set -- $* $!; RANK=$((RANK + 1)); done\n"
        "until [ $(grep -c 'one of' log) -ge $# ]; do kill -0 $! || exit; sleep 0.02; done\n"
        "%s\n"
        "for rank; do wait $rank; exits=$exits$?; done; echo exits $exits; "
        "grep -v '^tutti ' log >&2",
        hosts, hosts, commands);
}

static void only_one_side_of_a_partition_goes_on(void)
{
    const transcript *run = disturb_the_example("a b b a", "ip -netns b link set wire down");
    CHECK_CONTAINS(run->out, "2 ranks finished 10 steps\nexits 0110");
    CHECK_CONTAINS(run->err, "no quorum: it keeps 2 of 4 ranks, and ranks 0, 3 may still be");
    shell("ip -netns b link set wire up; ip -netns a neighbour flush dev wire");

    /* EHOSTUNREACH comes at once, as a refusal does, but proves no death. */
    run = disturb_the_example("a b b", "ip -netns a route add unreachable 203.0.113.2; "
                                       "ip -netns b route add unreachable 203.0.113.1");
    CHECK_CONTAINS(run->out, "2 ranks finished 10 steps\nexits 100");
    shell("ip -netns a route delete 203.0.113.2; ip -netns b route delete 203.0.113.1");
}

/* Packets are lost without an error, as they are beyond a switch. */
#define CUT                                                                              \
    "for h in a:2 b:1; do ip -netns ${h%:*} neighbour replace 203.0.113.${h#*:} lladdr " \
    "02:00:00:00:00:01 dev wire nud permanent; done; "
#define HEAL \
    "for h in a:2 b:1; do ip -netns ${h%:*} neighbour delete 203.0.113.${h#*:} dev wire; done; "

/* Their host then refuses the loser, as it would if they had died. */
static void the_loser_stops_though_the_winners_have_exited_when_the_cut_heals(void)
{
    const transcript *run = disturb_the_example("a b b", CUT "wait $2; wait $3; " HEAL "set -- $1");
    CHECK_CONTAINS(run->out, "2 ranks finished 10 steps\nexits 1");
    CHECK_CONTAINS(run->err, "no quorum");

    /* The loser never notices the cut. */
    run = disturb_the_example("a b b", "kill -STOP $1; " CUT "wait $2; wait $3; " HEAL
                                       "kill -CONT $1; set -- $1");
    CHECK_CONTAINS(run->out, "2 ranks finished 10 steps\nexits 1");
    CHECK_CONTAINS(run->err, "ranks 1-2 may still be running, or may have gone on and exited");
}

/* Starts shrink_when_told() on each of the hosts, and runs the commands once all are set up. */
static const transcript *disturb_idle_ranks(const char *hosts, const char *commands)
{
    return shell(
        "export WORLD_SIZE=$(echo %s | wc -w) MASTER_ADDR=203.0.113.1 MASTER_PORT=29500\n"
        "export RANK=0; : >log; rm -f go-*\n"
        "for host in %s; do ip netns exec $host $BUILD/tests/test_hosts shrink go-$host >>log & "
        "set -- $* $!; RANK=$((RANK + 1)); done\n"
        "until [ $(grep -c ready log) -ge $# ]; do kill -0 $! || exit; sleep 0.02; done\n"
        "%s wait; grep -v ready log",
        hosts, hosts, commands);
}

/* Is idle until the file exists. It then shrinks, without the culprits or else without rank 0. */
static int shrink_when_told(const char *path)
{
    tutti_comm *comm, *child;
    if (tutti_comm_join(&comm, TUTTI_OPTIONS(.blocking = true, .timeout_s = 10)) == TUTTI_OK)
        dprintf(STDOUT_FILENO, "ready\n");
    while (access(path, F_OK) != 0)
        usleep(10000);
    const int first = 0;
    tutti_group excluded = tutti_comm_culprits(comm);
    if (!excluded.size && tutti_comm_rank(comm) != 0)
        excluded = (tutti_group){&first, 1};
    if (tutti_comm_shrink(&child, comm, excluded, NULL) == TUTTI_OK)
        printf("%d ranks go on\n", tutti_comm_size(child));
    else
        puts(tutti_error());
    tutti_comm_destroy(child);
    tutti_comm_destroy(comm);
    return 0;
}

static void a_side_that_was_idle_throughout_the_cut_does_not_go_on(void)
{
    const transcript *run =
        disturb_idle_ranks("a b b", CUT "touch go-b; wait $2; wait $3; " HEAL "touch go-a;");
    CHECK_CONTAINS(run->out, "2 ranks go on\n2 ranks go on\nshrink has no quorum");
}

/* A pre-emption. Rank 1 is no neighbour of the survivors, which shrink only after the cut. */
static void ranks_that_died_do_not_count_once_their_host_is_silent(void)
{
    const transcript *run = disturb_idle_ranks(
        "a a a a a b b", "kill -KILL $1 $2 $3 $4 $5; sleep 0.5; " CUT "touch go-b; wait; " HEAL);
    CHECK_CONTAINS(run->out, "2 ranks go on\n2 ranks go on\n");
}

/* By then the others have exited, so their host refuses it as if they had died. */
static void a_stopped_rank_does_not_go_on_when_it_wakes(void)
{
    const transcript *run = disturb_the_example(
        "a a b", "kill -STOP $3; wait $1; wait $2; echo woken; kill -CONT $3; set -- $3");
    CHECK_CONTAINS(run->out, "2 ranks finished 10 steps\nwoken\nexits 1");
}

/* Every listener in the namespace is one of the job's. */
static void strangers_neither_crash_nor_stall_a_job(void)
{
    write_file("pester",
               "for place in $(ss -Hltn | awk '{ print $4 }'); do\n"
               "    echo listens at $place; door=/dev/tcp/${place/:/\\/}\n"
               "    for i in {1..50}; do exec {silent}<>$door; exec {mumbler}<>$door; echo -n x "
               ">&$mumbler; done\n"
               "    timeout 1 head -c 50M /dev/urandom >$door; echo 'GET / HTTP/1.0' >$door\n"
               "done 2>/dev/null; touch pestered; until [ -e done ]; do sleep 0.1; done\n");
    const transcript *run = shell(
        "export WORLD_SIZE=2 MASTER_ADDR=203.0.113.1 MASTER_PORT=29500; run='tutti run "
        "--backend host "
        "--size 1M --timeout 30s'\n"
        "RANK=0 ip netns exec a $run & first=$!\n"
        "until ip netns exec a ss -Hltn | grep -q 29501; do kill -0 $! || exit; sleep 0.05; done\n"
        "ip netns exec a bash pester &\n"
        "until [ -e pestered ]; do kill -0 $! || exit; sleep 0.05; done\n"
        "RANK=1 TUTTI_SECRET=guess ip netns exec b $run 2>/dev/null; echo "
        "intruder $?\n"
        "RANK=1 ip netns exec b $run; wait $first; echo status $?; touch done; wait");
    CHECK_CONTAINS(run->out, "listens at 203.0.113.1:");
    CHECK(!strstr(run->out, "listens at 0.0.0.0") && !strstr(run->out, "listens at *"));
    CHECK_CONTAINS(run->out, "intruder 1");
    CHECK_CONTAINS(run->out, "status 0");
}

/* Starts ranks 0 and 1, on a and b with these variables, and says how each
 * ends. The home folder is the scratch folder unless they change it. */
static const transcript *meet(const char *first, const char *second)
{
    return shell("export WORLD_SIZE=2 MASTER_ADDR=203.0.113.1 MASTER_PORT=29500\n"
                 "run='tutti run --backend host --size 1K --iters 1 --timeout 2s'\n"
                 "ip netns exec a env RANK=0 %s $run >rows & "
                 "ip netns exec b env RANK=1 %s $run; second=$?; wait $!; echo $? $second",
                 first, second);
}

static void ranks_that_race_for_the_secret_get_one_that_is_private(void)
{
    write_file("job", job);
    shell("mkdir racing");
    check_all_right("HOME=$PWD/racing sh job a,b,a,b,a,b --size 1K --iters 1", 1);
    CHECK(strcmp(shell("cd racing; stat -c '%%n %%a %%s' $(ls -A)")->out,
                 ".tutti-secret 600 65\n") == 0);

    /* As an editor saves a copy of it, and as a shell passes it. */
    shell("umask 077; printf '\\357\\273\\277%%s\\r\\n' $(cat racing/.tutti-secret) >copy");
    CHECK_CONTAINS(meet("TUTTI_SECRET=$(cat racing/.tutti-secret)", "TUTTI_SECRET_FILE=copy")->out,
                   "0 0");
}

static void ranks_with_different_secrets_both_say_how_to_mend_it(void)
{
    shell("mkdir mine theirs");
    const transcript *run = meet("HOME=mine", "HOME=theirs");
    CHECK_CONTAINS(run->out, "1 1");
    CHECK_CONTAINS(run->err, "rank 1 cannot join: the process at 203.0.113.1:29501 does not have "
                             "its secret (from theirs/.tutti-secret)");
    CHECK_CONTAINS(run->err, "rank 0: turned away a process that says it is rank 1");
    CHECK_CONTAINS(run->err, "rank 1 never arrived. A process without this rank's secret");
    CHECK_CONTAINS(run->err, "the same TUTTI_SECRET");
}

static void a_secret_file_that_is_unsafe_or_cannot_be_made_is_refused(void)
{
    shell("echo 0123456789abcdef >open; chmod 640 open; umask 077; : >empty; mkfifo pipe; "
          "mkdir locked; mount -t tmpfs -o ro tmpfs locked");
    const char *const cases[][2] = {{"TUTTI_SECRET_FILE=open", "open to other users (mode 640)"},
                                    {"TUTTI_SECRET_FILE=empty", "must hold text of 16"},
                                    {"TUTTI_SECRET_FILE=pipe", "not a plain file"},
                                    {"HOME=missing", "create the secret file missing/"},
                                    {"HOME=locked", "Read-only file system; give every rank"},
                                    {"HOME=", "HOME is not set"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char command[160];
        snprintf(command, sizeof command,
                 "%s RANK=1 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 tutti run",
                 cases[i][0]);
        check_rejected(command, "tutti: ", cases[i][1]);
    }
    shell("umount locked");
}

/* Gives host a an interface that it would prefer, and that leads nowhere. */
static void add_ib0(void)
{
    shell("ip -netns a link add ib0 type veth peer name spare; "
          "ip -netns a address add 198.51.100.1/24 dev ib0; "
          "ip -netns a link set ib0 up; ip -netns a link set spare up");
}

static void rank_0_is_found_behind_debians_name_for_itself(void)
{
    add_ib0();
    CHECK_CONTAINS(meet("MASTER_ADDR=127.0.1.1 LOCAL_WORLD_SIZE=1", "")->out, "0 0");
    CHECK_CONTAINS(meet("MASTER_ADDR=0.0.0.0 LOCAL_WORLD_SIZE=1", "")->out, "0 0");
    const transcript *run =
        shell("export WORLD_SIZE=3 LOCAL_WORLD_SIZE=2 MASTER_ADDR=127.0.1.1 MASTER_PORT=29500\n"
              "run='tutti run --backend host --size 1K --iters 1 --timeout 20s'\n"
              "RANK=0 ip netns exec a $run & RANK=1 ip netns exec a $run & sleep 0.3\n"
              "RANK=2 MASTER_ADDR=203.0.113.1 ip netns exec b $run; echo status $?; wait");
    CHECK_CONTAINS(run->out, "status 0");
    shell("ip -netns a link delete ib0");
}

static void no_listener_is_on_an_interface_that_nccls_variable_excludes(void)
{
    add_ib0();
    const char *const cases[][2] = {
        {"^ib,lo", "tutti run --backend host --layout 1+1 --size 1K --iters 100000000"},
        {"=wire", "$BUILD/tests/test_launch id"},
        {"wi", "env RANK=0 WORLD_SIZE=2 MASTER_ADDR=203.0.113.1 MASTER_PORT=29500 tutti run"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run =
            shell("NCCL_SOCKET_IFNAME=%s ip netns exec a %s & hosts() { ip netns exec a ss -Hltn | "
                  "awk '{ print $4 }' | cut -d: -f1 | sort -u; }\n"
                  "until [ \"$(hosts)\" ]; do kill -0 $! || exit; sleep 0.02; done; sleep 0.1\n"
                  "hosts; kill $!; wait; while [ \"$(hosts)\" ]; do sleep 0.02; done",
                  cases[i][0], cases[i][1]);
        check_that(strcmp(run->out, "203.0.113.1\n") == 0, __FILE__, __LINE__, "%s", run->out);
    }
    check_rejected("NCCL_SOCKET_IFNAME=^wire RANK=0 WORLD_SIZE=2 MASTER_ADDR=203.0.113.1 "
                   "MASTER_PORT=29500 ip netns exec a tutti run",
                   "MASTER_ADDR is on wire", "NCCL_SOCKET_IFNAME=^wire");
    CHECK_CONTAINS(shell("NCCL_SOCKET_IFNAME=bond ip netns exec a tutti doctor")->err,
                   "NCCL_SOCKET_IFNAME: no interface 'bond' has an address; try lo, wire, ib0");
    shell("ip -netns a link delete ib0");
}

static void the_loopback_is_the_last_choice_of_a_list(void)
{
    CHECK_CONTAINS(meet("NCCL_SOCKET_IFNAME=wi,lo", "NCCL_SOCKET_IFNAME=lo,wi")->out, "0 0");
}

/* The kernel seems to have a device, which the verbs library cannot open. */
static void falling_back_to_tcp_is_reported_once(void)
{
    const char *const cases[] = {"--layout 1+1+1", "--layout 3", "--layout 1+1 --net tcp"};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run =
            shell("unshare --mount sh -c 'mount -t tmpfs tmpfs /sys/class && mkdir -p "
                  "/sys/class/infiniband/mlx5_0/ports/1 && tutti run --backend host --size 1K,2K "
                  "--iters 1 %s'",
                  cases[i]);
        const char *said = strstr(run->err, "using TCP between nodes");
        CHECK_EQUAL(run->exit_status, 0);
        CHECK(i ? !said : said && strstr(said, "mlx5_0: ") && !strstr(said + 1, "using TCP"));
    }
}

/* It would otherwise win, being InfiniBand and no slower. */
static void a_port_that_manages_the_nvswitches_is_passed_over(void)
{
    shell(
        "mount -t tmpfs tmpfs /sys/class && cd /sys/class && mkdir -p infiniband/bridge/device && "
        "printf '\\202\\000\\000VA\\013SMDL=SW_MNG' >infiniband/bridge/device/vpd");
    /* The mark is hidden from all but root. `dual` is an adapter with two virtual functions. */
    shell("cd /sys/class && for f in 05:00.0 05:00.1 05:00.2 05:00.3 18:00.0 18:00.1 18:00.2 "
          "18:00.3; "
          "do mkdir $f && echo 0x1021 >$f/device; done && echo 0x101e | tee 18:00.[23]/device && "
          "mkdir infiniband/unmarked infiniband/dual && ln -s ../../05:00.1 "
          "infiniband/unmarked/device "
          "&& ln -s ../../18:00.1 infiniband/dual/device");
    rdma_port host[] = {{"bridge", .number = 1, .gigabits = 100},
                        {"unmarked", .number = 1, .gigabits = 100},
                        {"roce", .number = 1, .gigabits = 100, .is_ethernet = true}};
    rdma_port dual = {"dual", .number = 1, .gigabits = 100};
    status status;
    CHECK_EQUAL(ports_choose(&(port_list){host, 3, 3}, "verbs", &(device_filter){0}, &status),
                TRANSPORT_USABLE);
    CHECK_CONTAINS(host[0].why_unused, "it only manages the NVSwitches");
    CHECK_CONTAINS(host[1].why_unused, "it only manages the NVSwitches");
    CHECK(!*host[2].why_unused);
    CHECK_EQUAL(ports_choose(&(port_list){&dual, 1, 1}, "verbs", &(device_filter){0}, &status),
                TRANSPORT_USABLE);
    shell("umount /sys/class");
}

static void a_launcher_that_cannot_be_used_says_so(void)
{
    const char *const cases[][2] = {{"SLURM_STEP_NUM_TASKS=4", "srun --mpi=pmix"},
                                    {"RANK=0 WORLD_SIZE=2", "MASTER_ADDR and MASTER_PORT"},
                                    {"RANK=2 WORLD_SIZE=2", "RANK"},
                                    {"TUTTI_ID=x TUTTI_RANK=0", "TUTTI_RANKS is not set"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        char command[128];
        snprintf(command, sizeof command, "%s tutti run", cases[i][0]);
        check_rejected(command, "tutti: ", cases[i][1]);
    }
}

/* ---- Under mpirun ---- */

#define MPIRUN "mpirun --allow-run-as-root --oversubscribe "

static void mpirun_starts_the_ranks(void)
{
    const json_t *row = check_all_right(
        MPIRUN "-n 4 tutti run --backend host --gpus-per-node 2,4 --algo all --size 100000", 20);
    CHECK(number_in(row, "ranks") == 4 && number_in(row, "nodes") == 1);
    CHECK_CONTAINS(shell(MPIRUN "-n 3 $BUILD/examples/recover")->out, "3 ranks finished");
}

static void a_point_that_fails_does_not_end_the_job(void)
{
    write_file("stuck.c",
               "#include <tutti/plan.h>\n"
               "static void write(tutti_plan *p, const tutti_job *j, const tutti_view *v) {\n"
               "  tutti_place other = tutti_peer(v->ranks - 1 - j->rank); tutti_lane(p, 0);\n"
               "  tutti_step(p, tutti_block(0), TUTTI_FROM(other), TUTTI_TO(other));\n"
               "}\nTUTTI_ALGORITHM(stuck, .all_reduce = write);\n");
    const transcript *run =
        shell(MPIRUN "-n 2 tutti run --backend host --algo ./stuck.c,ring --size "
                     "1K --timeout 2s --db stuck.db");
    CHECK_EQUAL(run->exit_status, 1);
    CHECK_CONTAINS(query("stuck.db", "SELECT group_concat(status) FROM results"), "failed,ok");
}

/* Its neighbours and a barrier's peers are a few, and grow as the logarithm. Of 80 ranks, the
 * busiest has about 50 sockets. */
static void no_rank_holds_a_socket_to_every_other(void)
{
    const transcript *run = shell(
        MPIRUN
        "-n 80 tutti run --backend host --gpus-per-node 1 --algo ring --size 1K..64K "
        "--iters 100 >rows & until grep -q ring rows; do kill -0 $! || exit; sleep 0.1; done\n"
        "for rank in $(cat /proc/$!/task/*/children); do ls -l /proc/$rank/fd | grep -c "
        "socket; done | sort -n | tail -1; kill $!; wait");
    CHECK_BETWEEN(strtol(run->out, NULL, 10), 10, 60);
}

int main(int argc, char **argv)
{
    if (argc > 2 && strcmp(argv[1], "shrink") == 0)
        return shrink_when_told(argv[2]);
    if (argc < 2 || strcmp(argv[1], "mpirun") != 0) {
        /* The secret file then goes into the scratch folder. */
        setenv("HOME", ".", true);
        unsetenv("TUTTI_SECRET");
        unsetenv("TUTTI_SECRET_FILE");
        return run_shell_suite(
            "wire", (CU_TestInfo[]){
                        TEST(hosts_are_nodes_and_one_rank_writes),
                        TEST(a_rank_may_have_several_threads_for_tcp),
                        TEST(flags_cut_hosts_smaller_and_place_them),
                        TEST(strangers_neither_crash_nor_stall_a_job),
                        TEST(ranks_that_race_for_the_secret_get_one_that_is_private),
                        TEST(ranks_with_different_secrets_both_say_how_to_mend_it),
                        TEST(a_secret_file_that_is_unsafe_or_cannot_be_made_is_refused),
                        TEST(rank_0_is_found_behind_debians_name_for_itself),
                        TEST(no_listener_is_on_an_interface_that_nccls_variable_excludes),
                        TEST(the_loopback_is_the_last_choice_of_a_list),
                        TEST(falling_back_to_tcp_is_reported_once),
                        TEST(a_port_that_manages_the_nvswitches_is_passed_over),
                        TEST(a_launcher_that_cannot_be_used_says_so),
                        TEST(a_stopped_rank_does_not_go_on_when_it_wakes),
                        TEST(the_loser_stops_though_the_winners_have_exited_when_the_cut_heals),
                        TEST(a_side_that_was_idle_throughout_the_cut_does_not_go_on),
                        TEST(ranks_that_died_do_not_count_once_their_host_is_silent),
                        TEST(only_one_side_of_a_partition_goes_on),
                        TEST(a_cut_cable_fails_the_point_and_ends_the_job),
                        CU_TEST_INFO_NULL,
                    });
    }
    if (system("mpirun --version 2>/dev/null | grep -q 'Open MPI'") != 0) {
        puts("skipped: Open MPI is not installed");
        return EXIT_SKIPPED;
    }
    return run_shell_suite("mpirun", (CU_TestInfo[]){
                                         TEST(mpirun_starts_the_ranks),
                                         TEST(a_point_that_fails_does_not_end_the_job),
                                         TEST(no_rank_holds_a_socket_to_every_other),
                                         CU_TEST_INFO_NULL,
                                     });
}
