/* What NCCL 2.28 would choose for a call, by its own model of costs. That model only ranks the
 * choices. The simulator then times the winner as it would any other. */
#pragma once

#include "machine.h"

typedef enum nccl_pattern {
    NCCL_ALL_REDUCE,
    NCCL_GATHER_OR_SCATTER, /* an all-gather or a reduce-scatter */
    NCCL_ROOTED,
    NCCL_POINT_TO_POINT,
} nccl_pattern;

typedef enum nccl_protocol { NCCL_LL, NCCL_LL128, NCCL_SIMPLE, NCCL_PROTOCOLS } nccl_protocol;

/* NCCL takes an NVLink domain for a node. */
typedef struct nccl_question {
    nccl_pattern pattern;
    int64_t bytes;
    int ranks, nodes, largest_node;
    int nics; /* that a node's ranks have between them */
    bool can_use_switch;
    int protocol, channels; /* if the user has set them; else NCCL_PROTOCOLS and 0 */
} nccl_question;

typedef struct nccl_choice {
    const char *algorithm; /* as Tutti calls it */
    nccl_protocol protocol;
    int channels; /* each is 0 to leave it to Tutti */
    int64_t chunk_bytes;
} nccl_choice;

nccl_choice nccl_choose(const machine *machine, const nccl_question *question);

/* Whether a tuner plugin or a variable could make NCCL choose this, with the channels and the
 * buffers that it has by default. The question is for the choice's protocol. */
bool nccl_allows(const machine *machine, const nccl_question *question, const nccl_choice *choice);

/* The chunk that NCCL would give to a choice that it allows, or 0 to leave it to Tutti. */
int64_t nccl_chunk_for(const machine *machine, const nccl_question *question,
                       const nccl_choice *choice);
