/* A plan that is connected to its peers and ready to run. Every pointer here is to the backend's
 * memory, and the kernel takes a task as its argument. */
#pragma once

#include "plan/program.h"
#include "plan/types.h"

/* A port, connected. Each end counts the messages that it has finished with, and tells the other
 * by writing the count into the other's memory, so that waiting reads only local memory. Counts
 * carry on from one collective to the next, which therefore need no barrier between them. */
typedef struct endpoint {
    uint64_t *peer_count; /* the peer writes it */
    uint64_t *own_count;  /* the peer reads it */
    void *peer_bell;      /* where a host rank sleeps */
    char *slots;
    int64_t slot_bytes;
    uint64_t count;
    int lead; /* how far `count` may pass the peer's: SLOTS for a sender, 0 for a receiver */
    int peer;
} endpoint;

SHARED bool endpoint_is_ready(const endpoint *endpoint, uint64_t peer_count)
{
    return endpoint->count < peer_count + (uint64_t)endpoint->lead;
}

SHARED char *endpoint_slot(const endpoint *endpoint)
{
    return endpoint->slots + (int64_t)(endpoint->count % SLOTS) * endpoint->slot_bytes;
}

typedef struct task {
    struct program program;
    endpoint *endpoints;
    void *bell;
    int most_lanes; /* in any rank's plan */
    data_type type;
    reduction op;
    int ranks; /* to divide an average by */
    char *buffers[BUFFER_COUNT];
    double timeout_s;
} task;

/* Where a piece lies for one of a step's operands, given the slot that a port is on. */
SHARED char *task_address(const task *task, const piece *piece, int index, int operand, char *slot)
{
    const geometry *geometry = &task->program.geometry;
    return operand < 0
               ? task->buffers[operand_buffer(operand)] + piece_start(geometry, piece, operand)
               : slot + index * geometry->piece_bytes;
}
