/* Counts a transformer's parameters and arithmetic. */
#include "transformer.h"

static double attention_parameters(const transformer *model)
{
    const double hidden = model->hidden, heads = model->heads, queries = heads * model->key_width,
                 output = heads * model->value_width * hidden;
    if (!model->kv_rank)
        return hidden * queries +
               hidden * model->kv_heads * (model->key_width + model->value_width) + output;
    return (model->query_rank ? model->query_rank * (hidden + queries) : hidden * queries) +
           hidden * (model->kv_rank + model->rotary_width) +
           model->kv_rank * heads * (model->key_width - model->rotary_width + model->value_width) +
           output;
}

/* Of all the layers, counting `experts` of those that a layer has. */
static double layer_parameters(const transformer *model, double experts)
{
    const double per_width = (model->has_gate ? 3.0 : 2.0) * model->hidden,
                 router = (double)model->hidden * model->experts;
    double parameters = model->layers * attention_parameters(model);
    for (int layer = 0; layer < model->layers; layer++)
        parameters +=
            model->has_experts[layer]
                ? router + per_width * (experts * model->expert_width + model->shared_expert_width)
                : per_width * model->mlp_width;
    return parameters;
}

double transformer_parameters(const transformer *model)
{
    const double embeddings = (model->ties_embeddings ? 1.0 : 2.0) * model->vocabulary +
                              (model->learns_positions ? model->max_sequence : 0);
    return layer_parameters(model, model->experts) + embeddings * model->hidden;
}

double transformer_active_parameters(const transformer *model)
{
    return layer_parameters(model, model->active_experts) +
           (double)model->vocabulary * model->hidden;
}

double transformer_flops_per_token(const transformer *model, int sequence)
{
    const double attended = model->window && model->window < sequence ? model->window : sequence;
    return 6 * (transformer_active_parameters(model) +
                attended * model->layers * model->heads * (model->key_width + model->value_width));
}
