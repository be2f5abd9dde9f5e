/* test_tuner [real]: the tuner plugin, called as NCCL calls it, or by the real NCCL on a GPU. The
 * interface is written out here again, with NCCL's numbers, so as not to share a mistake. */
#include "../check.h"
#include "../shell.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BROADCAST = 0, ALL_GATHER = 2, ALL_REDUCE = 4 };
enum { TREE = 0, RING = 1, NVLS_TREE = 5, ALGORITHMS = 7 };
enum { LL, LL128, SIMPLE, PROTOCOLS };

typedef void logger(int, unsigned long, const char *, int, const char *, ...);

typedef struct plugin {
    const char *name;
    union {
        int (*v4)(size_t, size_t, logger *, void **);
        int (*v5)(void **, uint64_t, size_t, size_t, logger *, void *, void *);
    } init;
    int (*get_coll_info)(void *, int, size_t, int, float **, int, int, int, int *);
    int (*finalize)(void *);
    int (*get_chunk_size)(void *, int, size_t, int, int, int, size_t *);
} plugin;

static const plugin *tuner;
static void *context;
static char warning[512];

static void keep_warning(int level, unsigned long subsystems, const char *file, int line,
                         const char *format, ...)
{
    (void)subsystems, (void)file, (void)line;
    va_list arguments;
    va_start(arguments, format);
    if (level == 2)
        vsnprintf(warning, sizeof warning, format, arguments);
    va_end(arguments);
}

/* On 16 ranks and 2 nodes. */
static int start(int version, const char *table)
{
    char text[4200];
    write_file("table", table);
    setenv("TUTTI_TUNING", "table", true);
    snprintf(text, sizeof text, "%s/libnccl-tuner-tutti.so", getenv("BUILD"));
    void *library = dlopen(text, RTLD_NOW);
    snprintf(text, sizeof text, "ncclTunerPlugin_v%d", version);
    tuner = library ? dlsym(library, text) : NULL;
    return !tuner         ? -1
           : version == 4 ? tuner->init.v4(16, 2, keep_warning, &context)
                          : tuner->init.v5(&context, 99, 16, 2, keep_warning, NULL, NULL);
}

/* Left alone, NCCL would take a ring under Simple. It cannot run LL128. */
static void check_choice(int function, int64_t bytes, int algorithm, int protocol, int channels)
{
    float costs[ALGORITHMS * PROTOCOLS];
    int chosen_channels = 0, cheapest = RING * PROTOCOLS + SIMPLE;
    for (int i = 0; i < ALGORITHMS * PROTOCOLS; i++)
        costs[i] = i % PROTOCOLS == LL128 ? -1 : i == cheapest ? 10 : 50 - (float)i;
    in_case("%lld bytes", (long long)bytes);
    CHECK_EQUAL(tuner->get_coll_info(context, function, (size_t)bytes, 1, (float **)costs,
                                     ALGORITHMS, PROTOCOLS, 0, &chosen_channels),
                0);
    for (int i = 0; i < ALGORITHMS * PROTOCOLS; i++)
        cheapest = costs[i] >= 0 && costs[i] < costs[cheapest] ? i : cheapest;
    CHECK_EQUAL(cheapest, algorithm * PROTOCOLS + protocol);
    CHECK_EQUAL(chosen_channels, channels);
}

static const char table[] = "all_reduce 4 * *   tree      simple 1    auto\n"
                            "all_reduce 2 16 1K tree      ll     3    16\n"
                            "all_reduce * * 2K  ring      ll     24   auto\n"
                            "all_reduce * * 2K  NVLSTree  simple 8    512K\n"
                            "all_reduce * * 4K  ./mine.c  simple 5    auto\n"
                            "all_reduce * * 8K  ring      ll     6    auto\n"
                            "all_reduce * * 8K  tree      ll128  6    auto\n"
                            "all_reduce * * *   tree      auto   auto auto\n"
                            "all_gather * * *   ring      simple 2    256K\n"
                            "broadcast  * * *   ring      simple 2    256K\n";

static void every_version_follows_the_table(void)
{
    for (int version = 4; version <= 6 && CHECK_EQUAL(start(version, table), 0); version++) {
        check_choice(ALL_REDUCE, KIB, TREE, LL, 3);
        check_choice(ALL_REDUCE, KIB + 1, NVLS_TREE, SIMPLE, 8);
        check_choice(ALL_REDUCE, 4 * KIB, RING, SIMPLE, 0);
        check_choice(ALL_REDUCE, 8 * KIB, RING, SIMPLE, 0);
        check_choice(ALL_REDUCE, GIB, TREE, SIMPLE, 0);
        check_choice(ALL_GATHER, GIB, RING, SIMPLE, 2);
        check_choice(9, GIB, RING, SIMPLE, 0);
        CHECK_EQUAL(tuner->finalize(context), 0);
    }
}

static size_t chunk_for(int function, int64_t bytes, int algorithm, int protocol)
{
    size_t chunk = 64 * KIB;
    CHECK_EQUAL(
        tuner->get_chunk_size(context, function, (size_t)bytes, algorithm, protocol, 1, &chunk), 0);
    return chunk;
}

static void version_6_sets_a_chunk_that_fits(void)
{
    for (int is_raised = 0; is_raised < 2 && CHECK_EQUAL(start(6, table), 0); is_raised++) {
        CHECK_EQUAL(chunk_for(BROADCAST, GIB, RING, SIMPLE), 256 * KIB);
        CHECK_EQUAL(chunk_for(ALL_GATHER, GIB, RING, SIMPLE), 512 * KIB);
        CHECK_EQUAL(chunk_for(ALL_GATHER, GIB, RING, LL), 64 * KIB);
        CHECK_EQUAL(chunk_for(ALL_REDUCE, KIB, TREE, LL), 4 * KIB);
        CHECK_EQUAL(chunk_for(ALL_REDUCE, 2 * KIB, NVLS_TREE, SIMPLE),
                    (is_raised ? 256 : 64) * KIB);
        tuner->finalize(context);
        setenv("NCCL_NVLS_CHUNKSIZE", "262144", true);
    }
}

static void a_bad_table_stops_the_job(void)
{
    CHECK(start(5, "all_reduce * * lots ring ll 1 auto") > 0);
    CHECK_CONTAINS(warning, "table:1: up to");
}

/* NCCL's own log says what it chose. */
static const char *real_choice(const char *settings)
{
    return shell("%s NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=INIT,TUNING $BUILD/tests/nccl_all_reduce "
                 "${NCCL_LIBRARY:-libnccl.so.2} 2 4194304 1 >log || { tail log >&2; exit; }\n"
                 "grep -m1 -o 'NCCL version.*' log; grep -m1 -o '4194304 Bytes -> .*' log",
                 settings)
        ->out;
}

static void the_real_nccl_changes_its_choice(void)
{
    const char *const plugin = "TUTTI_TUNING=table NCCL_TUNER_PLUGIN=$BUILD/libnccl-tuner-tutti.so";
    const char *choice = real_choice("");
    printf("\n    alone: %s", choice);
    CHECK_CONTAINS(choice, "proto SIMPLE");
    write_file("table", "all_reduce * * * tree ll 1 auto\n");
    printf("    with the table: %s", choice = real_choice(plugin));
    CHECK_CONTAINS(choice, "Algo TREE proto LL channel{Lo..Hi}={0..0}");
    write_file("table", "all_reduce * * * ring ll 2 auto\n");
    CHECK_CONTAINS(real_choice(plugin), "Algo RING proto LL channel{Lo..Hi}={0..1}");
    CHECK_CONTAINS(
        real_choice("NCCL_ALGO=allreduce:tree NCCL_PROTO=allreduce:ll NCCL_MAX_NCHANNELS=1"),
        "Algo TREE proto LL channel{Lo..Hi}={0..0}");
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return run_shell_suite("tuner",
                               (CU_TestInfo[]){TEST(every_version_follows_the_table),
                                               TEST(version_6_sets_a_chunk_that_fits),
                                               TEST(a_bad_table_stops_the_job), CU_TEST_INFO_NULL});
    if (!put_tutti_on_path() ||
        system("tutti doctor | grep -q 'backend cuda' && "
               "{ [ -n \"$NCCL_LIBRARY\" ] || /sbin/ldconfig -p | grep -q libnccl.so.2; }") != 0) {
        puts("skipped: it needs a GPU, and NCCL 2.28 or later");
        return EXIT_SKIPPED;
    }
    return run_shell_suite(
        argv[1], (CU_TestInfo[]){TEST(the_real_nccl_changes_its_choice), CU_TEST_INFO_NULL});
}
