/* test_hardware NAME: a path that needs particular hardware, where there is such. */
#include "check.h"
#include "runs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct hardware_path {
    const char *name;
    const char *needs; /* a command that succeeds where the hardware is */
    const char *flags;
    const char *log_text, *off; /* what the log says of it, and the setting that turns it off */
    const char *doctor_text;    /* that `tutti doctor --test` prints for it */
} hardware_path;

static const hardware_path paths[] = {
    {"gpu_tcp", "tutti doctor | grep -q 'backend cuda'",
     "--backend cuda --net tcp --layout 2+2,2+2/2+2", "by peer access", "TUTTI_PEER_ACCESS=off",
     "GPU to network"},
    {"several_gpus", "[ $(tutti doctor | grep -c ^GPU) -ge 2 ]", "--backend cuda --layout 2",
     "by peer access", "TUTTI_PEER_ACCESS=off", "GPU to GPU"},
    {"multicast", "[ $(tutti doctor | grep -c 'multicast: yes') -ge 4 ]",
     "--backend cuda --layout 4,2+2", "multicast for switch steps", "TUTTI_MULTICAST=off",
     "\nmulticast "},
    {"gpudirect", "tutti doctor | grep -q 'with GPUDirect RDMA'",
     "--backend cuda --net verbs --layout 1+1", "with GPUDirect RDMA", "TUTTI_GPUDIRECT=off",
     "with GPUDirect RDMA"},
    {"infiniband", "tutti doctor | grep -q '(InfiniBand)'", "--backend host --layout 2+1/2",
     "(InfiniBand)", "TUTTI_NET=tcp", "\nverbs "},
};

static const hardware_path *tested;

static void check_runs(const char *settings, const char *flags, int least_rows)
{
    char command[512];
    snprintf(command, sizeof command, "%s tutti run %s --iters 3 %s", settings, tested->flags,
             flags);
    check_all_right(command, least_rows);
}

static void every_algorithm_type_and_operator(void)
{
    check_runs("", "--algo all --collective all --size 1000,3000008", 40);
    check_runs("",
               "--algo nvls_tree,ring --size 100008 --op sum,prod,min,max,avg --dtype "
               "float32,float64,int8,int32,uint32,int64,uint64,float16,bfloat16,float8_e4m3",
               50);
}

static bool log_shows_it(const char *settings)
{
    return shell("%s TUTTI_LOG=info tutti run %s --size 1K 2>&1 | grep -qF '%s'", settings,
                 tested->flags, tested->log_text)
               ->exit_status == 0;
}

static void it_is_used_unless_turned_off(void)
{
    CHECK(log_shows_it(""));
    CHECK(!log_shows_it(tested->off));
    check_runs(tested->off, "--algo nvls_tree,ring --size 1000000", 1);
}

static void the_doctor_finds_that_it_works(void)
{
    const transcript *run = shell("tutti doctor --test");
    check_that(run->exit_status == 0, __FILE__, __LINE__, "%s%s", run->out, run->err);
    CHECK_CONTAINS(run->out, tested->doctor_text);
}

int main(int argc, char **argv)
{
    for (int i = 0; argc > 1 && i < COUNT_OF(paths); i++)
        tested = strcmp(argv[1], paths[i].name) == 0 ? &paths[i] : tested;
    if (!tested || !put_tutti_on_path())
        return 1;
    if (system(tested->needs) != 0) {
        printf("skipped: this host lacks the hardware for %s\n", tested->name);
        return EXIT_SKIPPED;
    }
    return run_shell_suite(tested->name, (CU_TestInfo[]){TEST(every_algorithm_type_and_operator),
                                                         TEST(it_is_used_unless_turned_off),
                                                         TEST(the_doctor_finds_that_it_works),
                                                         CU_TEST_INFO_NULL});
}
