/* Averages of floats at the ends of their ranges, where a sum would overflow or a quotient vanish.
 */
#include "job.h"

#include <string.h>

enum { COUNT = 1001, SKEW = 8 /* bytes, so that buffers are not aligned for vectors */ };

/* Each number is the bits of a float, from its format's definition. */
typedef struct float_format {
    tutti_type type;
    size_t bytes;
    uint64_t largest, top_power_of_two, one, three_and_a_half;
    uint64_t ulps; /* by which the rounding of a sum of six may move their mean */
} float_format;

static const float_format formats[] = {
    {TUTTI_FLOAT16, 2, 0x7bff, 0x7800, 0x3c00, 0x4300, 0},
    {TUTTI_FLOAT8_E4M3, 1, 0x7e, 0x78, 0x38, 0x46, 0},
    {TUTTI_FLOAT8_E5M2, 1, 0x7b, 0x78, 0x3c, 0x43, 0},
    {TUTTI_BFLOAT16, 2, 0x7f7f, 0x7f00, 0x3f80, 0x4060, 0},
    {TUTTI_FLOAT32, 4, 0x7f7fffff, 0x7f000000, 0x3f800000, 0x40600000, 4},
    {TUTTI_FLOAT64, 8, 0x7fefffffffffffff, 0x7fe0000000000000, 0x3ff0000000000000,
     0x400c000000000000, 4},
};

enum { LARGEST, MAX_NEGATIVE, SMALLEST, CANCELLING, RANK_PLUS_ONE, ANY, KINDS };

static uint64_t sign_of(const float_format *format)
{
    return UINT64_C(1) << (8 * format->bytes - 1);
}

static uint64_t input_of(const float_format *format, int index)
{
    /* 1 to 6, in quarters of a binade. The exponent's unit is what lies between 1 and 2. */
    static const uint64_t quarters[RANKS] = {0, 4, 6, 8, 9, 10};
    const uint64_t quarter = (format->three_and_a_half - format->one) / 7;
    const uint64_t values[KINDS] = {
        format->largest,
        format->largest | sign_of(format),
        1,
        format->top_power_of_two | (rank < RANKS / 2 ? 0 : sign_of(format)),
        format->one + quarters[rank] * quarter,
        (uint64_t)index * UINT64_C(0x9e3779b97f4a7c15) % format->largest};
    return values[index % KINDS];
}

static bool is_mean(const float_format *format, int index, uint64_t bits)
{
    if (index % KINDS == CANCELLING)
        return (bits & ~sign_of(format)) == 0;
    if (index % KINDS == RANK_PLUS_ONE)
        return bits == format->three_and_a_half;
    const uint64_t ulps = index % KINDS == SMALLEST ? 0 : format->ulps;
    return input_of(format, index) + ulps - bits <= 2 * ulps;
}

static uint64_t element(const float_format *format, const char *buffer, int index)
{
    uint64_t bits = 0;
    memcpy(&bits, buffer + (size_t)index * format->bytes, format->bytes);
    return bits;
}

typedef enum reducing { ALL_REDUCE, REDUCE_SCATTER, REDUCE, REDUCING_CALLS } reducing;

static void check_average(tutti_comm *comm, const float_format *format, reducing call,
                          bool in_place, int skew)
{
    const int root = 4, first = call == REDUCE_SCATTER ? rank * COUNT : 0;
    const int inputs = call == REDUCE_SCATTER ? RANKS * COUNT : COUNT;
    char *from = (char *)input(0) + skew;
    char *to = in_place ? from + (size_t)first * format->bytes : (char *)output(0);
    for (int i = 0; i < inputs; i++)
        memcpy(from + (size_t)i * format->bytes, &(uint64_t){input_of(format, i)}, format->bytes);
    tutti_request request = {0};
    if (call == REDUCE)
        tutti_reduce(comm, from, to, COUNT, format->type, TUTTI_AVG, root, stream(0), &request);
    else
        (call == ALL_REDUCE ? tutti_all_reduce : tutti_reduce_scatter)(
            comm, from, to, COUNT, format->type, TUTTI_AVG, stream(0), &request);
    CHECK_WORKS(tutti_wait(request, 60));

    const int outputs = call == REDUCE && rank != root ? 0 : COUNT;
    int wrong = 0, overwritten = 0;
    for (int i = 0; i < outputs; i++)
        wrong += !is_mean(format, first + i, element(format, to, i));
    for (int i = 0; i < inputs; i++)
        if (!in_place || i < first || i >= first + outputs)
            overwritten += element(format, from, i) != input_of(format, i);
    check_that(!wrong && !overwritten, __FILE__, __LINE__,
               "type %d, call %d, in place %d: %d means are wrong, and %d inputs have changed",
               format->type, call, in_place, wrong, overwritten);
}

static tutti_comm *comm_with(const char *algorithm, const char *protocol)
{
    const tutti_id id = shared_id();
    tutti_comm *comm;
    CHECK_WORKS(
        tutti_comm_create(&comm, &id, rank, RANKS,
                          OPTIONS(.blocking = true, .algorithm = algorithm, .protocol = protocol)));
    return comm;
}

static void a_mean_comes_out_at_either_end_of_its_type(void)
{
    const struct {
        const char *algorithm, *protocol;
        int skew;
    } ways[] = {{"ring", "ll", SKEW},
                {"ring", "simple", 0},
                {"two_shot", "simple", SKEW},
                {"tree", "simple", SKEW}};
    for (int way = 0; way < COUNT_OF(ways); way++) {
        tutti_comm *comm = comm_with(ways[way].algorithm, ways[way].protocol);
        for (int i = 0; i < COUNT_OF(formats) * REDUCING_CALLS * 2; i++)
            check_average(comm, &formats[i / (2 * REDUCING_CALLS)],
                          (reducing)(i / 2 % REDUCING_CALLS), i % 2, ways[way].skew);
        retire(comm);
    }
}

/* Of either sign, from the subnormal numbers up to 2^70. */
static float ordinary_float(int index)
{
    const uint32_t mixed = (uint32_t)index * 0x9e3779b9U;
    const uint32_t bits = (mixed >> 1) % 0x62800000 | mixed << 31;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* One rank has each number and the others have zero, so the sum is exact in any order. */
static void a_mean_is_the_rounded_quotient(void)
{
    enum { FLOATS = 200000 };
    const char *const algorithms[] = {"ring", "two_shot", "halving_doubling"};
    for (int way = 0; way < 2 * COUNT_OF(algorithms); way++) {
        tutti_comm *comm = comm_with(algorithms[way / 2], "simple");
        float *from = (float *)input(0), *to = way % 2 ? from : (float *)output(0);
        for (int i = 0; i < FLOATS; i++)
            from[i] = i % RANKS == rank ? ordinary_float(i) : 0;
        tutti_request request = {0};
        tutti_all_reduce(comm, from, to, FLOATS, TUTTI_FLOAT32, TUTTI_AVG, stream(0), &request);
        CHECK_WORKS(tutti_wait(request, 60));
        int wrong = 0;
        for (int i = 0; i < FLOATS; i++)
            wrong += to[i] != ordinary_float(i) / RANKS;
        CHECK_EQUAL(wrong, 0);
        retire(comm);
    }
}

static void check_mean_of_four(tutti_comm *comm, tutti_type type, int bits)
{
    tutti_request request = {0};
    *input(0) = bits;
    *output(0) = 0;
    tutti_all_reduce(comm, input(0), output(0), 1, type, TUTTI_AVG, stream(0), &request);
    CHECK_WORKS(tutti_wait(request, 60));
    CHECK_EQUAL(*output(0), bits);
}

static void four_equal_numbers_are_their_own_mean(void)
{
    tutti_comm *parent = fresh(60), *comm;
    CHECK_WORKS(tutti_comm_split(&comm, parent, rank < 4, 0, OPTIONS(.blocking = true)));
    check_mean_of_four(comm, TUTTI_FLOAT16, 0x74e2);   /* 20000 */
    check_mean_of_four(comm, TUTTI_FLOAT8_E4M3, 0x78); /* 256 */
    retire(comm);
    retire(parent);
}

CU_TestInfo averaging[] = {
    TEST(a_mean_comes_out_at_either_end_of_its_type),
    TEST(a_mean_is_the_rounded_quotient),
    TEST(four_equal_numbers_are_their_own_mean),
    CU_TEST_INFO_NULL,
};
