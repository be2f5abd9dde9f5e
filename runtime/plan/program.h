/* The plan format, and the one way to walk it. The host executor, the CUDA kernel and the
 * simulator all compile this file, so they cannot disagree on what a plan means. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __CUDACC__
#define SHARED static inline __host__ __device__
#else
#define SHARED static inline
#endif

enum {
    /* Buffers are cut at multiples of this: the widest access that a GPU thread can make. */
    GRAIN_BYTES = 16,
    /* How many messages a sender may be ahead of its receiver, as in NCCL. */
    SLOTS = 8,
    /* A step's sources, sinks and signals. The kernel gives each a thread of its smallest block. */
    MOST_OPERANDS = 128,
};

/* ---- Which bytes ---- */

typedef struct extent {
    int64_t start, end;
} extent;

/* Some grains dealt into parts: each part gets `each`, and the first `extra` get one more. */
typedef struct cut {
    int64_t each, extra;
} cut;

/* A buffer is cut into blocks, a block into a share for each channel, and a share into a piece for
 * each round. Every cut is even, so all pieces are within a grain or two of one size. */
typedef struct geometry {
    int64_t bytes;
    int blocks, channels;
    int64_t rounds;
    cut into_blocks, into_shares, into_pieces;
    int64_t piece_bytes;    /* the largest */
    int pieces_per_message; /* how many of a sweep's blocks travel together */
} geometry;

SHARED int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Part `index` of `whole`, in bytes. The cut is that of the largest whole, so a smaller one comes
 * up short at its end. */
SHARED extent part_of(extent whole, cut cut, int64_t index)
{
    const int64_t start = whole.start + GRAIN_BYTES * (index * cut.each + lesser(index, cut.extra));
    const int64_t end = start + GRAIN_BYTES * (cut.each + (index < cut.extra));
    const extent part = {lesser(start, whole.end), lesser(end, whole.end)};
    return part;
}

SHARED extent share_of(const geometry *geometry, int block, int channel)
{
    const extent buffer = {0, geometry->bytes};
    return part_of(part_of(buffer, geometry->into_blocks, block), geometry->into_shares, channel);
}

/* ---- What happens to them ---- */

/* An operand is one of these, or the index of a port: one end of a connection. */
enum { OPERAND_INPUT = -1, OPERAND_OUTPUT = -2 };

typedef struct step {
    int repeats;
    int first_block, block_step; /* none of the three is negative, nor is `stride` */
    int width, stride;           /* of the sweep that the step is in */
    int loop_steps;              /* on a sweep's last step, how many steps it has; else 0 */
    int first_operand;           /* of a row: the sources, then the sinks, then the signals */
    uint8_t sources, sinks, signals;
    bool rotates; /* each repeat has a row of its own, because its peers differ */
} step;

typedef struct lane {
    int channel;
    int first_step, end_step;
} lane;

typedef struct program {
    struct geometry geometry;
    const lane *lanes;
    const step *steps;
    const int *operands;
    int lane_count;
} program;

/* ---- Walking a lane ---- */

/* One run of a step. Its fields are the lane's loop counters, outermost first. */
typedef struct cursor {
    int64_t round;
    int swept; /* how many of the sweep's blocks are done */
    int step;
    int repeat;
} cursor;

SHARED cursor cursor_start(const lane *lane)
{
    const cursor at = {0, 0, lane->first_step, 0};
    return at;
}

SHARED int operand_count(const step *step)
{
    return step->sources + step->sinks + step->signals;
}

SHARED const int *cursor_operands(const program *program, const step *step, const cursor *at)
{
    return &program->operands[step->first_operand +
                              (step->rotates ? at->repeat * operand_count(step) : 0)];
}

/* How many pieces this run's messages hold. */
SHARED int cursor_pieces(const program *program, const step *step, const cursor *at)
{
    return (int)lesser(program->geometry.pieces_per_message, step->width - at->swept);
}

/* Where in the buffers its piece number `piece` lies. In a message it is at piece * piece_bytes. */
SHARED extent cursor_piece(const program *program, const lane *lane, const step *step,
                           const cursor *at, int piece)
{
    const geometry *geometry = &program->geometry;
    const int64_t block = step->first_block + (int64_t)at->repeat * step->block_step +
                          (int64_t)(at->swept + piece) * step->stride;
    const extent share = share_of(geometry, (int)(block % geometry->blocks), lane->channel);
    return part_of(share, geometry->into_pieces, at->round);
}

SHARED bool cursor_is_done(const program *program, const cursor *at)
{
    return at->round == program->geometry.rounds;
}

SHARED void cursor_advance(const program *program, const lane *lane, const step *step, cursor *at)
{
    if (++at->repeat < step->repeats)
        return;
    at->repeat = 0;
    at->step++;
    if (step->loop_steps == 0)
        return;
    at->swept += program->geometry.pieces_per_message;
    if (at->swept < step->width) {
        at->step -= step->loop_steps;
        return;
    }
    at->swept = 0;
    if (at->step == lane->end_step) {
        at->step = lane->first_step;
        at->round++;
    }
}
