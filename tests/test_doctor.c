/* `tutti doctor --test`: its plan and its verdicts on made-up clusters, and the command itself on
 * this host and across a cable that is slowed or cut. */
#include "check.h"
#include "doctor/findings.h"
#include "doctor/link_timer.h"
#include "doctor/slow_links.h"
#include "load/plugin_loader.h"
#include "shell.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- Made-up clusters ---- */

enum { GPUS = 8 };

/* Hosts with eight GPUs, and a NIC for each. */
static self_test make_cluster(int hosts)
{
    self_test test = {.leaders.ranks = hosts, .hosts = calloc((size_t)hosts, sizeof(host_survey))};
    for (int i = 0; i < hosts; i++) {
        host_survey *host = &test.hosts[i];
        *host = (host_survey){.machine = (uint64_t)i,
                              .gpus = GPUS,
                              .can_multicast = true,
                              .allows_peer_access = true,
                              .allows_multicast = true,
                              .nic_count = GPUS};
        snprintf(host->name.text, sizeof host->name.text, "n%d", i);
        for (int j = 0; j < GPUS; j++) {
            host->nics[j].net = TUTTI_VERBS;
            snprintf(host->nics[j].name, sizeof host->nics[j].name, "mlx5_%d", j);
        }
    }
    return test;
}

static path *plan_and_find(self_test *test, const char *name)
{
    status status;
    if (!test->paths.count)
        CHECK_OK(paths_plan(&test->paths, test->hosts, test->leaders.ranks, &status), &status);
    for (int i = 0; i < test->paths.count; i++)
        if (strcmp(test->paths.items[i].name, name) == 0)
            return &test->paths.items[i];
    abort();
}

static void more_hosts_take_no_more_batches(void)
{
    static const int sizes[] = {1, 2, 3, 4, 1001};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const int hosts = sizes[i], pairs = hosts == 2 ? 1 : hosts;
        const int rounds = hosts < 3 ? 1 : 2 + hosts % 2;
        const struct {
            const char *name;
            int links, batches;
        } paths[] = {{"shared memory", 2 * hosts, 1}, {"GPU to GPU", GPUS * (GPUS - 1) * hosts, 1},
                     {"multicast", hosts, 1},         {"verbs", 2 * GPUS * pairs, rounds},
                     {"tcp", 2 * pairs, rounds},      {"GPU to network", 2 * GPUS * pairs, rounds}};
        self_test test = make_cluster(hosts);
        for (int j = 0; j < COUNT_OF(paths); j++) {
            in_case("%s on %d hosts", paths[j].name, hosts);
            CHECK_EQUAL(plan_and_find(&test, paths[j].name)->links.count, paths[j].links);
            CHECK_EQUAL(plan_and_find(&test, paths[j].name)->batches, paths[j].batches);
        }
        CHECK_EQUAL(test.paths.count, COUNT_OF(paths));
        self_test_end(&test, true);
    }
}

static void a_nic_that_is_down_is_named_and_the_others_keep_to_their_rails(void)
{
    self_test test = make_cluster(4);
    finding_list findings = {0};
    text_append(test.hosts[2].nics[3].why_unused, sizeof(nic_survey){0}.why_unused, "it is down");
    for (int host = 0; host < 4; host++)
        text_append(test.hosts[host].nics[7].why_unused, sizeof(nic_survey){0}.why_unused, "idle");
    CHECK(findings_of_hosts(&findings, &test));
    if (CHECK_EQUAL(findings.count, 1))
        CHECK_CONTAINS(findings.items[0].text, "n2: mlx5_3, which other hosts use, is not used");

    const path *verbs = plan_and_find(&test, "verbs");
    for (int i = 0; i < verbs->probes.count; i++) {
        const link_end *ends = verbs->probes.items[i].ends;
        check_that(strcmp(ends[0].nic, ends[1].nic) == 0, __FILE__, __LINE__, "%s and %s",
                   ends[0].nic, ends[1].nic);
    }
    CHECK_EQUAL(verbs->probes.count, 4 * 7 - 2);
    free(findings.items);
    self_test_end(&test, true);
}

static void a_host_without_rdma_is_named_only_among_hosts_with_it(void)
{
    self_test test = make_cluster(2);
    finding_list findings = {0};
    for (int host = 0; host < 2; host++) {
        test.hosts[host].nic_count = 0;
        CHECK(findings_of_hosts(&findings, &test));
    }
    if (CHECK_EQUAL(findings.count, 1))
        CHECK_CONTAINS(findings.items[0].text, "n0: it has no RDMA device");
    free(findings.items);
    self_test_end(&test, true);
}

/* Returns how many links are slow in the end. A pass's rates are by link. */
static int judge(const char *name, double (*rate_of)(const path *, const path_link *), int *passes)
{
    self_test test = make_cluster(3);
    finding_list findings = {0};
    path *path = plan_and_find(&test, name);
    do {
        for (path_link *link = path->links.items; link < path->links.items + path->links.count;
             link++) {
            if (path->probes.items[link->probe].is_settled)
                continue;
            link->latest_per_us = rate_of(path, link);
            link->best.bytes_per_us = MAX(link->best.bytes_per_us, link->latest_per_us);
        }
    } while (slow_links_judge(path));
    *passes = path->passes;
    CHECK(findings_of_path(&findings, &test, path));
    free(findings.items);
    self_test_end(&test, true);
    return findings.count;
}

static double one_host_at_half_speed(const path *path, const path_link *link)
{
    const link_end *ends = path->probes.items[link->probe].ends;
    return draw(95, 105) * (ends[0].host == 1 || ends[1].host == 1 ? 1 : 2);
}

static double one_good_pass_after_seven(const path *path, const path_link *link)
{
    return link == path->links.items && path->passes < 7 ? 10 : 100;
}

/* Only some links were timed before the load came. */
static double a_load_that_stays(const path *path, const path_link *link)
{
    return !path->passes && link - path->links.items < path->links.count / 2 ? 100 : 10;
}

static void only_a_link_that_is_slow_every_time_counts(void)
{
    int passes;
    CHECK_EQUAL(judge("GPU to network", one_host_at_half_speed, &passes), 4 * GPUS);
    CHECK_EQUAL(passes, 3);
    CHECK_EQUAL(judge("tcp", one_host_at_half_speed, &passes), 0);
    CHECK_EQUAL(passes, 1);
    CHECK_EQUAL(judge("tcp", one_good_pass_after_seven, &passes), 0);
    CHECK_EQUAL(judge("tcp", a_load_that_stays, &passes), 0);
}

/* ---- What only several GPUs would run, with threads on the host in their place ---- */

enum { THREADS = 4 };

static probe_request requests[THREADS];
static probe_report reports[THREADS];

static void *probe_the_node(void *request)
{
    probe_run(request, &reports[((probe_request *)request)->rank]);
    return NULL;
}

static void *time_the_switch(void *context)
{
    const probe_request *request = context;
    probe_report *report = &reports[request->rank];
    const tutti_id id = unique_id_write(&request->unique_id);
    const tutti_algorithm *nvls;
    tutti_comm *comm = NULL;
    if (algorithm_find("nvls", &nvls, &report->status) &&
        succeeded(
            tutti_comm_create(&comm, &id, request->rank, THREADS, TUTTI_OPTIONS(.blocking = true)),
            &report->status))
        time_all_reduces(comm, nvls, 0, &report->to[0], &report->status);
    tutti_comm_destroy(comm);
    return NULL;
}

static void run_in_threads(void *(*run)(void *))
{
    pthread_t threads[THREADS];
    unique_id unique_id;
    status status;
    memset(reports, 0, sizeof reports);
    CHECK_OK(unique_id_create_local(&unique_id, &status), &status);
    for (int rank = 0; rank < THREADS; rank++) {
        requests[rank] =
            (probe_request){unique_id, PROBE_NODE, rank, THREADS, .set_up_s = 60, .timeout_s = 60};
        CHECK(pthread_create(&threads[rank], NULL, run, &requests[rank]) == 0);
    }
    for (int rank = 0; rank < THREADS; rank++) {
        pthread_join(threads[rank], NULL);
        CHECK_OK(!reports[rank].status.code, &reports[rank].status);
    }
}

static void a_node_times_every_pair_and_its_switch(void)
{
    run_in_threads(probe_the_node);
    for (int from = 0; from < THREADS; from++)
        for (int to = 0; to < THREADS; to++)
            CHECK((reports[from].to[to].bytes_per_us > 0) == (from != to) &&
                  !reports[from].to[to].wrong);
    run_in_threads(time_the_switch);
    CHECK(reports[0].to[0].bytes_per_us > 0 && !reports[0].to[0].wrong);
}

/* ---- The command, with any GPU hidden ---- */

static void alone_it_passes_and_tells_no_secret(void)
{
    const transcript *run =
        shell("TUTTI_SECRET=hush-hush-hush-hush NCCL_API_KEY=hush tutti doctor --test");
    CHECK_EQUAL(run->exit_status, 0);
    CHECK_CONTAINS(run->out, "shared memory        2");
    CHECK_CONTAINS(run->out, "TUTTI_NET=tcp");
    CHECK_CONTAINS(run->out, "All that is present works");
    CHECK(!strstr(run->out, "hush") && !*run->err);
}

static void under_a_launcher_one_rank_reports_on_every_host(void)
{
    const transcript *run = shell("tutti launch --layout 2+1+1 tutti doctor --test --links");
    CHECK_EQUAL(run->exit_status, 0);
    CHECK_CONTAINS(run->out, "tcp                  6");
    CHECK_CONTAINS(run->out, "#2 (lo) -> ");
    const char *verdict = strstr(run->out, "All that is present works");
    CHECK(verdict && !strstr(verdict + 1, "All that") && !strstr(run->out, "tutti,"));
}

static void bad_flags_are_refused(void)
{
    static const char *const cases[][2] = {
        {"tutti doctor --tset", "only --test, --links and --timeout, and not '--tset'"},
        {"tutti doctor test", "such as --test, and not 'test'"},
        {"tutti doctor --links", "go with --test"},
        {"tutti doctor --test --timeout", "--timeout needs a time"},
        {"tutti doctor --test --timeout 0s", "--timeout: it must be more than 0"},
        {"TUTTI_MULTICAST=maybe tutti doctor --test", "TUTTI_MULTICAST"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run = shell("%s", cases[i][0]);
        CHECK(run->exit_status == 2 && !*run->out);
        CHECK_CONTAINS(run->err, cases[i][1]);
    }
}

/* Only the probes that use TCP read so much at once. */
static const transcript *test_with_large_reads_that(const char *statement)
{
    char source[512];
    snprintf(source, sizeof source,
             "#include <signal.h>\n#include <sys/syscall.h>\nlong syscall(long, ...);\n"
             "long read(int file, char *data, unsigned long bytes) {\n"
             "    const long got = syscall(SYS_read, file, data, bytes);\n"
             "    if (got > 30000) %s;\n    return got;\n}\n",
             statement);
    write_file("read.c", source);
    return shell("cc -shared -fPIC read.c -o read.so && ASAN_OPTIONS=verify_asan_link_order=0 "
                 "LD_PRELOAD=$PWD/read.so tutti doctor --test --timeout 2s");
}

static void wrong_data_and_a_crash_fail_only_their_path(void)
{
    static const char *const cases[][2] = {{"data[got / 2] ^= 1", "(lo): wrong data, in "},
                                           {"raise(SIGKILL)", "its process died: Killed"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const transcript *run = test_with_large_reads_that(cases[i][0]);
        CHECK_EQUAL(run->exit_status, 1);
        CHECK_CONTAINS(run->out, cases[i][1]);
        CHECK_CONTAINS(run->out, "Not all that is present works");
        CHECK(!strstr(run->out, "FAILED     shared memory"));
    }
}

/* Runs two ranks on host a and one on b, and meanwhile the commands. Prints how each exits. */
static const transcript *test_two_hosts(const char *before, const char *flags,
                                        const char *meanwhile)
{
    char script[1024];
    snprintf(script, sizeof script,
             "%s\n"
             "export WORLD_SIZE=3 MASTER_ADDR=203.0.113.1 MASTER_PORT=29500 RANK=0\n"
             "for host in a a b; do\n"
             "    SLURMD_NODENAME=$host timeout 100 ip netns exec $host "
             "tutti doctor --test %s &\n"
             "    set -- $* $!; RANK=$((RANK + 1))\n"
             "done\n%s\n"
             "for rank; do wait $rank; exits=$exits$?; done; echo exits $exits\n",
             before, flags, meanwhile);
    write_file("job", script);
    const transcript *run =
        shell("TUTTI_SECRET=0123456789abcdef0123456789abcdef $SOURCE/tests/with-two-hosts sh job");
    if (run->exit_status == EXIT_SKIPPED)
        printf("%s", run->out);
    return run->exit_status == EXIT_SKIPPED ? NULL : run;
}

#define SLOW_DOWN_B                                                                   \
    "tc -netns b qdisc add dev wire root tbf rate 80mbit burst 32k latency 100ms || " \
    "{ echo 'skipped: this needs tc and tbf'; exit 77; }"

static void a_slowed_link_is_pointed_at(void)
{
    const transcript *run = test_two_hosts(SLOW_DOWN_B, "", "");
    const char *slow = run ? strstr(run->out, "SLOW       tcp: b (wire) -> a (wire): ") : NULL;
    if (!run || !check_that(slow, __FILE__, __LINE__, "%s%s", run->out, run->err) || !slow)
        return;
    /* 80 Mb/s is 10 MB/s, and a short message gains by the burst. */
    CHECK_BETWEEN(strtod(strstr(slow, "): ") + 3, NULL), 1, 25);
    CHECK_CONTAINS(slow, " MB/s, where its peers reach");
    CHECK(!strstr(run->out, "tcp: a (wire) ->"));
    CHECK_CONTAINS(run->out, "exits 000");
}

static void a_cut_link_is_named_and_ends_the_test(void)
{
    const transcript *run =
        test_two_hosts(SLOW_DOWN_B, "--timeout 1s",
                       "sent() { ip netns exec a cat /sys/class/net/wire/statistics/tx_bytes; }\n"
                       "until [ $(sent) -gt 1000000 ]; do kill -0 $! || exit; sleep 0.02; done\n"
                       "ip -netns b link set wire down");
    if (!run)
        return;
    CHECK_CONTAINS(run->out, "while testing tcp: a lost touch with b, which no longer answers");
    CHECK_CONTAINS(run->out, "while testing tcp: b lost touch with a");
    CHECK_CONTAINS(run->out, "The test could not finish");
    CHECK_CONTAINS(run->out, "exits 111");
}

int main(void)
{
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    setenv("TUTTI_NET", "tcp", true);
    return run_shell_suite("doctor",
                           (CU_TestInfo[]){
                               TEST(more_hosts_take_no_more_batches),
                               TEST(a_nic_that_is_down_is_named_and_the_others_keep_to_their_rails),
                               TEST(a_host_without_rdma_is_named_only_among_hosts_with_it),
                               TEST(only_a_link_that_is_slow_every_time_counts),
                               TEST(a_node_times_every_pair_and_its_switch),
                               TEST(alone_it_passes_and_tells_no_secret),
                               TEST(under_a_launcher_one_rank_reports_on_every_host),
                               TEST(bad_flags_are_refused),
                               TEST(wrong_data_and_a_crash_fail_only_their_path),
                               TEST(a_slowed_link_is_pointed_at),
                               TEST(a_cut_link_is_named_and_ends_the_test),
                               CU_TEST_INFO_NULL,
                           });
}
