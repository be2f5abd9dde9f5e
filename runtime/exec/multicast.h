/* A multicast buffer is memory that every GPU of a node has at the same offsets, and that the
 * switch reads and writes on all of them at once. It holds the slots of switch steps. */
#pragma once

#include "plan/program.h"
#include "plan/types.h"

/* NCCL's channels and chunk for the same hardware. They come to 32 MiB for each rank of the node.
 */
enum { MULTICAST_CHANNELS = 16, MULTICAST_SLOT_BYTES = 128 << 10 };

/* The stages of building a multicast buffer. No rank may start one until all have finished the one
 * before. */
typedef enum multicast_stage { MULTICAST_CREATE, MULTICAST_ENTER, MULTICAST_BIND } multicast_stage;

typedef struct multicast_buffer {
    int ranks, place; /* of the node, and this one's among them */
    char *own, *all;  /* the two ways to address it, or NULL */
} multicast_buffer;

SHARED int64_t multicast_offset(int head, bool multicasts, int channel)
{
    return (((int64_t)head * 2 + multicasts) * MULTICAST_CHANNELS + channel) * SLOTS *
           MULTICAST_SLOT_BYTES;
}

SHARED int64_t multicast_bytes(const multicast_buffer *multicast_buffer)
{
    return multicast_offset(multicast_buffer->ranks, false, 0);
}

/* What `multimem` can do on Hopper. It can multicast anything, but cannot add the partial sums of
 * an average of floats. */
SHARED bool multicast_reduces(data_type type, reduction op)
{
    if (type == TYPE_FLOAT32 || type == TYPE_FLOAT64)
        return op == OP_SUM;
    return op != OP_PROD && (type == TYPE_INT32 || type == TYPE_UINT32 || type == TYPE_INT64 ||
                             type == TYPE_UINT64 || type == TYPE_FLOAT16 || type == TYPE_BFLOAT16);
}
