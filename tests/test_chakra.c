/* Replays of Chakra traces, against arithmetic. The files are encoded here, without protobuf-c. */
#include "check.h"
#include "results/row.h"
#include "shell.h"

#include <stdio.h>

/* On `ideal`, a million bytes take 20 µs on a link, and then 1 µs. */
#define SIM "tutti sim --machine ideal --algo ring --channels 1 --chunk 4M --replay "
enum { MILLION = 1000000 };

/* Chakra's types of node and of collective. */
enum { METADATA = 1, COMPUTE = 4, SEND, RECV, COLLECTIVE };
enum { GATHERS_ALL = 2, BROADCASTS = 5 };

typedef struct node {
    int id, type, duration_us;
    int after[2], within; /* its data dependencies and a control dependency, unless 0 */
    const char *name, *inputs, *group;
    struct {
        const char *name;
        int value;
    } numbers[4];
} node;

typedef struct message {
    unsigned char data[512];
    size_t bytes;
} message;

static void put_varint(message *message, size_t value)
{
    for (; value >= 128; value /= 128)
        message->data[message->bytes++] = (unsigned char)(128 + value % 128);
    message->data[message->bytes++] = (unsigned char)value;
}

static void put_number(message *message, size_t field, int value)
{
    put_varint(message, field << 3);
    put_varint(message, (size_t)value);
}

static void put_bytes(message *message, size_t field, const void *data, size_t bytes)
{
    put_varint(message, field << 3 | 2);
    put_varint(message, bytes);
    memcpy(message->data + message->bytes, data, bytes);
    message->bytes += bytes;
}

static void put_attribute(message *node, const char *name, int number, const char *text)
{
    message attribute = {0};
    put_bytes(&attribute, 1, name, strlen(name));
    if (text)
        put_bytes(&attribute, 29, text, strlen(text));
    else
        put_number(&attribute, strcmp(name, "is_cpu_op") == 0 ? 27 : 9, number);
    put_bytes(node, 10, attribute.data, attribute.bytes);
}

static message encode(const node *node)
{
    message encoded = {0}, inputs = {0};
    put_number(&encoded, 1, node->id);
    put_number(&encoded, 3, node->type);
    put_number(&encoded, 7, node->duration_us);
    if (node->within)
        put_number(&encoded, 4, node->within);
    for (int i = 0; i < COUNT_OF(node->after) && node->after[i]; i++)
        put_number(&encoded, 5, node->after[i]);
    if (node->name)
        put_bytes(&encoded, 2, node->name, strlen(node->name));
    if (node->inputs)
        put_bytes(&inputs, 1, node->inputs, strlen(node->inputs));
    put_bytes(&encoded, 8, inputs.data, inputs.bytes);
    if (node->group)
        put_attribute(&encoded, "pg_name", 0, node->group);
    for (int i = 0; i < COUNT_OF(node->numbers) && node->numbers[i].name; i++)
        put_attribute(&encoded, node->numbers[i].name, node->numbers[i].value, NULL);
    return encoded;
}

/* The nodes end with one whose type is 0. Rank 0 starts a new job. */
static void write_rank(int rank, const node *nodes)
{
    char path[32];
    if (rank == 0)
        shell("rm -rf job tutti.db; mkdir job");
    snprintf(path, sizeof path, "job/trace.%d.et", rank);
    FILE *file = fopen(path, "wb");
    fputc(0, file); /* the length of the metadata */
    for (; nodes->type; nodes++) {
        const message encoded = encode(nodes);
        message length = {0};
        put_varint(&length, encoded.bytes);
        fwrite(length.data, 1, length.bytes, file);
        fwrite(encoded.data, 1, encoded.bytes, file);
    }
    fclose(file);
}

static double cell(const json_t *rows, size_t row, const char *column)
{
    return row_number(json_array_get(rows, row), column);
}

#define CALL(kind, bytes)  \
    {"comm_type", kind},   \
    {                      \
        "comm_size", bytes \
    }

/* Node 4 runs beside the broadcast, but not beside node 1. The file's order is not theirs. */
static void nodes_follow_their_dependencies_and_take_turns_on_the_gpu(void)
{
    for (int rank = 0; rank < 2; rank++)
        write_rank(
            rank,
            (node[]){{5, COMPUTE, 7, .within = 2},
                     {2, COLLECTIVE, 50 + 40 * !rank, {1}, .numbers = {CALL(BROADCASTS, MILLION)}},
                     {1, COMPUTE, 100 + 40 * rank},
                     {4, COMPUTE, 10},
                     {0}});
    CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), 140 + 21 + 7, 1e-6);
    CHECK_NEAR(cell(rows_of(SIM "job --recorded-times"), 0, "time_us"), 140 + 50 + 7, 1e-6);
    /* Node 4 hides 10 us of the broadcast. */
    CHECK_NEAR(cell(rows_of(SIM "job --recorded-times"), 0, "exposed_us"), 50 - 10, 1e-6);
    CHECK_CONTAINS(shell("tutti explain --replay job --recorded-times")->out,
                   " 20% communication, as it was recorded");
    check_rejected(SIM "job --size 1M", "--size", "not for a trace");
    shell("gzip job/*.1.et");
    CHECK_NEAR(cell(rows_of(SIM "job --scale 2"), 0, "time_us"), 280 + 41 + 14, 1e-6);
}

/* Every rank sends before it receives, and passes the message on twice more. */
static void sends_do_not_wait_for_their_receives(void)
{
    for (int rank = 0; rank < 4; rank++) {
        node nodes[7] = {0};
        for (int i = 0; i < 6; i++)
            nodes[i] = (node){
                i + 1,
                i % 2 ? RECV : SEND,
                0,
                {i},
                .numbers = {{"comm_size", 2 * MILLION},
                            {i % 2 ? "comm_src" : "comm_dst", (rank + (i % 2 ? 3 : 1)) % 4}}};
        write_rank(rank, nodes);
    }
    CHECK_NEAR(cell(rows_of(SIM "job"), 0, "time_us"), 3 * 41, 1e-6);
    CHECK_CONTAINS(shell(SIM "job --recorded-times")->err, "no recorded times");
}

static void groups_are_those_ranks_that_name_them(void)
{
    for (int rank = 0; rank < 6; rank++)
        write_rank(rank, (node[]){{1, COLLECTIVE, .group = rank % 2 ? "odd" : "even",
                                   .numbers = {CALL(GATHERS_ALL, MILLION)}},
                                  {0}});
    const json_t *rows = rows_of(SIM "job");
    CHECK_EQUAL(cell(rows, 0, "ranks"), 6);
    CHECK_EQUAL(cell(rows, 1, "ranks"), 3);
    CHECK_EQUAL(cell(rows, 1, "bytes"), 3 * MILLION);
    CHECK_NEAR(cell(rows, 0, "time_us"), 2 * 21, 1e-6);
}

/* As converted from PyTorch: kernels depend only on the operators that launch them. The broadcast
 * follows kernel 3. Kernel 5 uses another part of its buffer, and kernel 6 the same. */
static void pytorchs_kernels_wait_for_the_collectives_whose_tensors_they_use(void)
{
    node nodes[] = {
        {2, COLLECTIVE, 3, .within = 2, .numbers = {{"is_cpu_op", 1}, {"tid", 1}}},
        {3, COMPUTE, 100, {2}, .within = 99, .numbers = {{"tid", 7}}},
        {4,
         COLLECTIVE,
         500,
         {2},
         .inputs = "[[[11, 12, 0, 8, 4, 'cuda:0']], '<Object>']",
         .numbers = {CALL(BROADCASTS, MILLION), {"tid", 14}}},
        {5, COMPUTE, 10, {2}, .inputs = "[[13, 12, 8, 8, 4, 'cuda:0']]", .numbers = {{"tid", 7}}},
        {6, COMPUTE, 30, {2}, .inputs = "[[14, 12, 4, 2, 4, 'cuda:0']]", .numbers = {{"tid", 7}}},
        {0},
        {0}};
    write_rank(0, nodes);
    CHECK_CONTAINS(shell(SIM "job --gpus-per-node 2 --db sizes.db")->err, "give that with --gpus");
    CHECK_EQUAL(shell(SIM "job --gpus 2 --db sizes.db")->exit_status, 0);
    CHECK(shell(SIM "job --gpus-per-node 2 --db sizes.db")->exit_status != 0);
    CHECK_NEAR(cell(rows_of(SIM "job --gpus 2"), 0, "time_us"), 3 + 100 + 21 + 30, 1e-6);
    nodes[2].group = "0";
    write_rank(0, nodes);
    CHECK_CONTAINS(shell(SIM "job --gpus 2")->err, "does not list the ranks of process group '0'");
    nodes[5] = (node){1, METADATA, .name = "## process_group:init ##",
                      .inputs = "['[{\"pg_name\": \"0\", \"ranks\": [], \"group_size\": 16}]']"};
    write_rank(0, nodes);
    CHECK_EQUAL(cell(rows_of(SIM "job"), 1, "ranks"), 16);
}

static void bad_traces_say_where_and_why(void)
{
    const struct {
        node nodes[3];
        const char *where, *why;
    } cases[] = {
        {{{1, COMPUTE, 1, {2}}, {2, COMPUTE, 1, {1}}}, "node 2", "depends on itself"},
        {{{1, COMPUTE}, {1, COMPUTE}}, "two nodes", "the id 1"},
        {{{1, COLLECTIVE, .numbers = {{"comm_type", 0}}}}, "node 1", "no comm_size"},
        {{{1, COLLECTIVE, .numbers = {CALL(99, 8)}}}, "node 1", "no known comm_type"},
        {{{1, COMPUTE, .numbers = {{"num_ops", 8}}}}, "num_ops", "no duration_micros"},
        {{{1, SEND, .numbers = {{"comm_size", 8}}}}, "call 1 of rank 0", "no match on rank 1"},
        {{{1, RECV, .numbers = {{"comm_size", 8}}},
          {2, SEND, 0, {1}, .numbers = {{"comm_size", 8}}}},
         "(send)",
         "wait for each other for ever"},
        {{{0}}, "trace.0.et", "no nodes"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        in_case("%s", cases[i].why);
        write_rank(0, cases[i].nodes);
        write_rank(1, cases[i].nodes);
        check_rejected(SIM "job", cases[i].where, cases[i].why);
    }
    write_rank(0, (node[]){{1, COMPUTE}, {2, COMPUTE}, {0}});
    shell("truncate -s 15 job/*");
    check_rejected(SIM "job", "the message at byte 10", "truncated at byte 15");
}

int main(void)
{
    return run_shell_suite(
        "chakra", (CU_TestInfo[]){
                      TEST(nodes_follow_their_dependencies_and_take_turns_on_the_gpu),
                      TEST(sends_do_not_wait_for_their_receives),
                      TEST(groups_are_those_ranks_that_name_them),
                      TEST(pytorchs_kernels_wait_for_the_collectives_whose_tensors_they_use),
                      TEST(bad_traces_say_where_and_why),
                      CU_TEST_INFO_NULL,
                  });
}
