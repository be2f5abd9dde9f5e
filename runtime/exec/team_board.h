/* The memory that a team's leader and ranks share, and the environment that ranks make of it. */
#pragma once

#include "environment.h"
#include "watch.h"

/* A rank's part of an all-gather goes through the board this much at a time. */
enum { BOARD_MAILBOX_BYTES = 16384 };

typedef struct seat {
    atomic_uint barriers; /* how many this rank has reached */
    struct watch watch;
    char mailbox[BOARD_MAILBOX_BYTES];
} seat;

enum { FAILURE_NONE, FAILURE_CLAIMED, FAILURE_WRITTEN };

typedef struct board {
    atomic_uint orders;  /* how many the leader has given */
    atomic_uint replies; /* how many ranks are done with the last */
    atomic_bool dismissed, aborted;

    atomic_int has_failure;
    status failure; /* the first since the last order */

    atomic_uint arrivals, barriers; /* at the barrier now open, and how many have closed */
    seat seats[];
} board;

/* For the leader too, whose rank is TUTTI_NOBODY. */
environment board_environment(board *board, int rank, int ranks);

/* Keeps the failure if it is the first, and unless it is a decline stops everyone's waiting. */
void board_fail(board *board, const status *failure);
