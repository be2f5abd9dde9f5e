/* Small arithmetic that every layer uses. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */

#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)
#define TIB (INT64_C(1) << 40)

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t divide_up(int64_t amount, int64_t divisor)
{
    return (amount + divisor - 1) / divisor;
}

static inline int64_t round_up(int64_t amount, int64_t multiple)
{
    return divide_up(amount, multiple) * multiple;
}

/* Of two positive numbers. */
static inline int64_t greatest_common_divisor(int64_t first, int64_t second)
{
    for (int64_t rest = first % second; rest; rest = first % second) {
        first = second;
        second = rest;
    }
    return second;
}

/* SplitMix64's output function. Scrambling a counter gives seeded random numbers that are the same
 * on every platform. */
static inline uint64_t scramble(uint64_t x)
{
    x += UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

/* A digest of `more` and of all that `so_far` stands for. It is no defence against an attacker. */
static inline uint64_t hash_in(uint64_t so_far, uint64_t more)
{
    return scramble(scramble(so_far) ^ more);
}

/* The same for long series. Each number is scrambled apart from the running digest, so that the
 * processor can work on several at once. hash_in() takes about four times as long. */
static inline uint64_t mix_in(uint64_t digest, uint64_t number)
{
    return (digest << 23 | digest >> 41) * UINT64_C(0x9e3779b97f4a7c15) + scramble(number);
}

static inline uint64_t pair_key(int first, int second)
{
    return (uint64_t)(uint32_t)first << 32 | (uint32_t)second;
}

static inline uint64_t hash_bytes(const void *data, size_t bytes)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < bytes; i++)
        hash = scramble(hash ^ ((const unsigned char *)data)[i]);
    return hash;
}

static inline uint64_t hash_text(const char *text)
{
    return hash_bytes(text, strlen(text));
}
