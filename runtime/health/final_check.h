/* Finding a disagreement before a communicator is destroyed without finalize.
 *
 * A rank that only sends can finish a call on which the others disagree. So unless its last call
 * had it hear from every rank, destroy floods the number of that call. The progress threads then
 * pass up the tree how far their subtrees have finished, comparing signatures as they go, and rank
 * 0 passes the result down. Sends are checked in pairs: each receiver says how many it has taken.
 * No rank need call destroy for any of this. */
#pragma once

#include "call_check.h"
#include "plan/transfers.h"

typedef struct final_check {
    control_plane *control;
    signature_check *signatures;
    last_call wanted;         /* the furthest that a rank has asked about */
    uint64_t subtrees[2];     /* the calls that each child's subtree has finished */
    uint64_t reported;        /* to the parent */
    uint64_t agreed;          /* the calls that every rank has finished alike */
    struct pair_count *pairs; /* by rank, or NULL before the first send or receive */
    double watch_until_s;     /* a rank may be waiting for this one's operations to end */
} final_check;

/* Counts the sends and receives that have just been queued under this ticket. */
void final_check_count(final_check *check, const transfer *transfers, int count, uint64_t ticket);

/* How many sends to other ranks, and receives from them, this rank has queued. */
typedef struct transfer_totals {
    uint64_t sent, received;
} transfer_totals;
transfer_totals final_check_totals(const final_check *check);

/* For destroy, once this rank's operations are over. Returns false if the communicator has
 * failed for a disagreement or a timeout, or before all this rank's sends were received. Releases
 * the lock meanwhile. */
bool final_check_run(final_check *check, double timeout_s);

/* Returns false to defer the frame. */
bool final_check_on_frame(final_check *check, const frame *frame, const void *payload,
                          uint64_t finished_ticket);

/* `is_busy` says that operations are queued. Returns its next deadline. */
double final_check_poll(final_check *check, uint64_t finished_calls, bool is_busy, double now_s);
