/* What MSCCL schedules may say about counts and sizes, proved and then run on the host. */
#include "check.h"
#include "runs.h"
#include "text.h"

#include <stdio.h>

/* A step: the one that it awaits, and then its number, type, source, target and count. */
#define AWAITING(block, step, s, type, from, from_offset, to, to_offset, count)                   \
    "<step s='" #s "' type='" #type "' srcbuf='" #from "' srcoff='" #from_offset "' dstbuf='" #to \
    "' dstoff='" #to_offset "' cnt='" #count "' depid='" #block "' deps='" #step "'/>\n"
#define STEP(...) AWAITING(-1, -1, __VA_ARGS__)

/* An all-reduce on two GPUs with the same steps: in a thread block that talks to the other GPU, and
 * in one that does not. */
static void write_schedule(const char *attributes, int scratch, const char *steps,
                           const char *local_steps)
{
    char text[4096];
    snprintf(text, sizeof text, "<algo ngpus='2' coll='allreduce' %s>\n", attributes);
    for (int gpu = 0; gpu < 2; gpu++)
        text_append(
            text, sizeof text,
            "<gpu id='%d' s_chunks='%d'>\n<tb id='0' send='%d' recv='%d' chan='0'>\n%s</tb>\n"
            "<tb id='1' send='-1' recv='-1' chan='0'>\n%s</tb>\n</gpu>\n",
            gpu, scratch, 1 - gpu, 1 - gpu, steps, local_steps);
    text_append(text, sizeof text, "</algo>\n");
    write_file("s.xml", text);
}

static void check_proved_and_right(void)
{
    CHECK_CONTAINS(shell("tutti verify --algo s.xml")->out, " proved in");
    check_all_right("tutti run --backend host --algo s.xml --size 80K --chunk 1K,12K,1M --iters 2",
                    3);
}

static void a_count_is_bounded_by_its_buffers(void)
{
    const char *const steps = STEP(0, cpy, i, 0, s, 0, 2) STEP(1, cpy, i, 0, s, 2, 1)
        STEP(2, cpy, i, 0, s, 3, 2) STEP(3, cpy, i, 0, o, 0, 0) STEP(4, s, s, 0, s, 0, 5)
            STEP(5, r, s, 0, s, 5, 5) STEP(6, re, s, 8, i, 0, 2);
    write_schedule("nchunksperloop='2' inplace='1'", 10, steps, "");
    check_proved_and_right();
    /* Ten messages would fill the slots before either GPU had received one. */
    write_schedule("nchunksperloop='2' inplace='1'", 20,
                   STEP(0, cpy, i, 0, s, 0, 2) STEP(1, cpy, s, 0, s, 2, 2)
                       STEP(2, cpy, s, 0, s, 4, 4) STEP(3, cpy, s, 0, s, 8, 8)
                           STEP(4, cpy, s, 0, s, 16, 4) STEP(5, s, s, 0, s, 0, 20)
                               STEP(6, rrc, s, 0, s, 0, 20) STEP(7, cpy, s, 18, i, 0, 2),
                   "");
    check_proved_and_right();
    check_all_right(
        "tutti run --backend host --algo s.xml --size 80K,1M --chunk 1M --proto ll --iters 2", 2);
    write_schedule("nchunksperloop='2' inplace='1'", 9, steps, "");
    check_rejected("tutti verify --algo s.xml", "s.xml:9", "with cnt 5, in a buffer of 9 chunks");
    write_schedule("nchunksperloop='2' inplace='1'", 9000, STEP(0, s, s, 0, s, 0, 4097), "");
    check_rejected("tutti verify --algo s.xml", "s.xml:4", "from 0 to 4096");
}

/* As in RCCL's all-pairs all-reduces for 16 GPUs. */
static void an_exchange_may_be_of_more_chunks_than_there_are_slots(void)
{
    const char *const in_place = "nchunksperloop='20' inplace='1'";
    /* What is being sent is overwritten by the same thread block, and then by another. */
    write_schedule(
        in_place, 20,
        STEP(0, s, i, 0, s, 0, 20) STEP(1, r, i, 0, s, 0, 20) STEP(2, re, s, 0, o, 0, 20), "");
    check_proved_and_right();
    write_schedule(in_place, 20,
                   STEP(0, s, i, 0, s, 0, 5) STEP(1, s, i, 5, s, 5, 15) STEP(2, r, i, 0, s, 0, 5)
                       STEP(3, r, i, 5, s, 5, 15),
                   AWAITING(0, 3, 0, re, s, 0, i, 0, 20));
    check_proved_and_right();

    /* A send waits for the steps before it, and for what it depends on. */
    write_schedule("nchunksperloop='20' inplace='0'", 20,
                   STEP(0, cpy, i, 0, s, 0, 10) STEP(1, s, s, 0, o, 0, 10)
                       AWAITING(1, 0, 2, s, s, 10, o, 10, 10) STEP(3, rrc, i, 0, o, 0, 10)
                           STEP(4, rrc, i, 10, o, 10, 10),
                   STEP(0, cpy, i, 10, s, 10, 10));
    check_proved_and_right();
}

/* These have more chunks in a step than a connection has slots, and no room for a second lane. */
static void a_steps_chunks_share_a_message_where_they_must(void)
{
    write_schedule("nchunksperloop='20' inplace='1'", 0,
                   STEP(0, s, i, 0, i, 0, 20) STEP(1, rrc, i, 0, i, 0, 20), "");
    check_proved_and_right();

    /* Both GPUs forward 20 chunks, as in a ring. */
    write_schedule(
        "nchunksperloop='20' inplace='0'", 0,
        STEP(0, s, i, 0, o, 0, 20) STEP(1, rrs, i, 0, o, 0, 20) STEP(2, r, o, 0, o, 0, 20), "");
    check_proved_and_right();
    check_all_right("tutti run --backend host --algo s.xml --size 80,400,5M --iters 2", 3);
    const transcript *run = shell("tutti run --backend host --algo s.xml --size 80K --chunk 64");
    CHECK_CONTAINS(run->out, "use a chunk of at least 320 bytes");

    /* Both GPUs receive before they send, which no packing mends. */
    write_schedule("nchunksperloop='20' inplace='1'", 0,
                   STEP(0, rrc, i, 0, i, 0, 20) STEP(1, s, i, 0, i, 0, 20), "");
    CHECK_CONTAINS(shell("tutti verify --algo s.xml")->out, "deadlock");
}

static void a_schedule_for_both_modes_is_proved_for_their_mixtures(void)
{
    const char *const both = "nchunksperloop='4' inplace='1' outofplace='1'";
    write_schedule(both, 0, STEP(0, s, i, 0, o, 0, 4) STEP(1, rrc, i, 0, o, 0, 4), "");
    CHECK_CONTAINS(shell("tutti verify --algo s.xml")->out, "proved in 4 cases\n");

    /* The last message holds the sum only in place, but it goes to scratch and does no harm. */
    write_schedule(both, 4,
                   STEP(0, s, i, 0, o, 0, 4) STEP(1, rrc, i, 0, o, 0, 4) STEP(2, s, i, 0, s, 0, 4)
                       STEP(3, r, i, 0, s, 0, 4),
                   "");
    CHECK_CONTAINS(shell("tutti verify --algo s.xml")->out, "proved in 4 cases\n");
}

static void a_range_of_no_sizes_is_refused(void)
{
    write_schedule("nchunksperloop='1' inplace='1' minBytes='268435456'", 0, "", "");
    check_rejected("tutti verify --algo s.xml", "s.xml:1", "maxBytes is 134217728 when it is left");
}

static void a_proof_for_min_and_max_says_so(void)
{
    write_schedule("nchunksperloop='1' inplace='1'", 0,
                   STEP(0, s, i, 0, i, 0, 1) STEP(1, s, i, 0, i, 0, 1) STEP(2, rrc, i, 0, i, 0, 1)
                       STEP(3, rrc, i, 0, i, 0, 1),
                   "");
    CHECK_CONTAINS(shell("tutti verify --algo s.xml")->out,
                   "doubled, which only min and max allow");
    CHECK_CONTAINS(shell("tutti verify --algo s.xml --op min,max")->out,
                   "proved in 4 cases, for min and max only");
    check_all_right("tutti run --backend host --algo s.xml --size 4K --op min,max --iters 2", 2);
}

int main(void)
{
    return run_shell_suite("msccl",
                           (CU_TestInfo[]){
                               TEST(a_count_is_bounded_by_its_buffers),
                               TEST(an_exchange_may_be_of_more_chunks_than_there_are_slots),
                               TEST(a_steps_chunks_share_a_message_where_they_must),
                               TEST(a_schedule_for_both_modes_is_proved_for_their_mixtures),
                               TEST(a_range_of_no_sizes_is_refused),
                               TEST(a_proof_for_min_and_max_says_so),
                               CU_TEST_INFO_NULL,
                           });
}
