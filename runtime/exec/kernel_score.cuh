/* Reading ahead in a lane. Working out an operand's address takes one thread longer than a hop
 * does, so a block works out the next few hundred at once, a thread each, and keeps them in shared
 * memory as a score. */
#pragma once

#include "kernel.h"
#include "packets.h"

/* One piece of one run of a step. It has a cue for each operand. */
struct beat {
    int64_t bytes;
    uint64_t signature;
    int piece;
    uint8_t first_cue, sources, sinks, operands;
    bool is_last, divides; /* it is the last of its run */
};

struct bookmark {
    cursor at;
    int piece;
};

constexpr int CUES = MOST_OPERANDS, NO_PORT = -1;

struct score {
    bookmark next;
    int beat_count;
    beat beats[CUES];

    /* By cue. An end has the count that it will have by then, or no inbox if it is not a port. */
    char *addresses[CUES];
    uint32_t flags[CUES];
    uint8_t accesses[CUES];
    endpoint ends[CUES];
    int spent_ports[CUES]; /* whose message the cue is the last piece of */
};

/* Where a cue falls. */
struct spot {
    bookmark mark;
    int beat, first_cue, pieces;
};

/* Stops at the beat that holds the cue, or at the lane's end. */
inline __device__ spot find_spot(const program &program, const lane &lane, bookmark mark, int cue)
{
    spot spot = {mark};
    for (cursor &at = spot.mark.at; !cursor_is_done(&program, &at); spot.beat++) {
        const step &step = program.steps[at.step];
        spot.pieces = step.sources ? cursor_pieces(&program, &step, &at) : 1;
        if (cue < spot.first_cue + operand_count(&step))
            break;
        spot.first_cue += operand_count(&step);
        if (++spot.mark.piece == spot.pieces) {
            spot.mark.piece = 0;
            cursor_advance(&program, &lane, &step, &at);
        }
    }
    return spot;
}

/* All the block's threads call this, and then wait for each other. The one after the last cue's
 * finds where the next score starts. */
inline __device__ void read_ahead(const task &task, const lane &lane, bookmark from, score &score)
{
    const program &program = task.program;
    const int cue = threadIdx.x;
    const spot spot = find_spot(program, lane, from, cue <= CUES ? cue : -1);
    const cursor &at = spot.mark.at;
    const bool is_done = cursor_is_done(&program, &at);
    const step &step = program.steps[is_done ? lane.first_step : at.step];
    const bool has_cue = cue < CUES && !is_done && spot.first_cue + operand_count(&step) <= CUES;
    const bool is_last = spot.mark.piece == spot.pieces - 1;

    const int operand = has_cue ? cursor_operands(&program, &step, &at)[cue - spot.first_cue] : -1;
    endpoint end = operand >= 0 ? task.endpoints[operand] : endpoint{};
    const piece piece =
        has_cue ? cursor_piece(&program, &lane, &step, &at, spot.mark.piece) : (struct piece){};
    if (has_cue)
        score.spent_ports[cue] = operand >= 0 && is_last ? operand : NO_PORT;
    __syncthreads();

    if (cue == CUES) {
        score.next = spot.mark;
        score.beat_count = spot.beat;
    }
    if (operand >= 0) {
        int earlier = 0;
#pragma unroll 4
        for (int i = 0; i < spot.first_cue; i++)
            earlier += score.spent_ports[i] == operand;
        end.count += earlier;
        if (is_last)
            atomicAdd(reinterpret_cast<unsigned long long *>(&task.endpoints[operand].count), 1);
    }
    if (has_cue) {
        const uint64_t signature = task_signature(&task, &step);
        score.addresses[cue] =
            task_address(&task, &piece, spot.mark.piece, operand, endpoint_slot(&end));
        score.flags[cue] = endpoint_flag(&end, signature);
        score.accesses[cue] = end.access;
        score.ends[cue] = end;
        if (cue == spot.first_cue)
            score.beats[spot.beat] = {piece.bytes,
                                      signature,
                                      spot.mark.piece,
                                      uint8_t(cue),
                                      step.sources,
                                      step.sinks,
                                      uint8_t(operand_count(&step)),
                                      is_last,
                                      step.divides};
    }
}
