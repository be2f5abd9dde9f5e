/* The shape of a decoder-only transformer. */
#pragma once

#include <stdbool.h>

enum { MAX_LAYERS = 1024 };

typedef struct transformer {
    int layers, hidden, vocabulary;
    int max_sequence; /* or 0 if it is not known */
    bool ties_embeddings, learns_positions;

    int heads, kv_heads;
    int key_width, value_width; /* of a head */
    int window;                 /* how far back a token attends, or 0 for all the way */

    /* Latent attention makes the keys and values, and perhaps the queries, from narrow projections.
     * The rotary part of the keys is shared by all heads. Other attention has zeros here. */
    int query_rank, kv_rank, rotary_width;

    bool has_gate; /* as in SwiGLU */
    int mlp_width; /* in a layer without experts */

    int experts, active_experts; /* the second is for each token */
    int expert_width, shared_expert_width;
    bool has_experts[MAX_LAYERS];
} transformer;

/* Both leave out biases and the weights of norms, which are under 0.1%. The active parameters are
 * those that a token is multiplied by. */
double transformer_parameters(const transformer *model);
double transformer_active_parameters(const transformer *model);

/* Forward and backward, by the convention of MFU (the PaLM paper, appendix B): nothing for
 * recomputation, and attention as if it had no mask. */
double transformer_flops_per_token(const transformer *model, int sequence);
