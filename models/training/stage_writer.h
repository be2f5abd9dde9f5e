/* Adds the operations of one stage of a pipeline, which all its ranks share, one task after
 * another. */
#pragma once

#include "block_work.h"
#include "step_specs.h"

/* After the groups of ranks, these are the other communicators that a stage sends on. */
enum { TO_NEXT = RANK_GROUPS, TO_PREVIOUS, TIED_EMBEDDINGS, STREAMS };

typedef struct stage_writer {
    step_specs *specs;
    int number;
    int all_ranks, comms[STREAMS]; /* the latter are made when first needed */
    int awaited[2];                /* the last task's computing and collective */
    int last_queued[STREAMS];      /* a communicator runs its collectives in order */

    /* The labels of the operations that are added next. */
    const char *phase;
    int microbatch, layer; /* or -1 */
} stage_writer;

bool stage_begin(stage_writer *stage, step_specs *specs, int number);

/* Everything below starts when the stage's last task has ended. */
bool stage_add_task(stage_writer *stage, task task);

/* A collective that later tasks do not wait for. It also waits for the operation `after`. `block`
 * goes before its name. Gives NO_OPERATION for a transfer that does not exist. */
bool stage_start_transfer(stage_writer *stage, const char *block, const transfer *transfer,
                          int after, int *index);

/* The same between the stage's ranks and their peers on another stage. */
bool stage_start_pairs(stage_writer *stage, int stream, const transfer *transfer, int after,
                       int *index);

/* Has later tasks wait for these operations too. Any may be NO_OPERATION. */
bool stage_wait_for(stage_writer *stage, const int *operations, int count);

/* Has every stage wait until all have ended their last tasks. */
bool stages_synchronize(stage_writer *stages, int count);
