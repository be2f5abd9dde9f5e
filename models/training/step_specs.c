/* Names the specs of a model's step, and gives skewed exchanges their counts. */
#include "step_specs.h"

#include "numbers.h"
#include "text.h"

#include <math.h>
#include <stdlib.h>

void step_specs_free(step_specs *specs)
{
    index_map_free(&specs->keys);
    index_map_free(&specs->names);
}

/* Sets the index of the spec with this key, which is the workload's next one if the key is new. */
static bool look_up(step_specs *specs, const uint64_t *key, int parts, int *index)
{
    uint64_t digest = 0;
    for (int i = 0; i < parts; i++)
        digest = mix_in(digest, key[i]);
    const workload *workload = specs->workload;
    const int number = index_map_get(&specs->keys, digest);
    *index = workload->jobs.items[workload->jobs.count - 1].first_spec + number;
    return number >= 0 || out_of_memory(specs->status);
}

bool find_compute_spec(step_specs *specs, const char *phase, const char *name, int *index)
{
    const uint64_t key[] = {hash_text(phase), hash_text(name)};
    if (!look_up(specs, key, COUNT_OF(key), index))
        return false;
    if (*index < specs->workload->specs.count)
        return true;
    operation_spec spec = {.kind = OPERATION_COMPUTE, .compute_us = specs->scale};
    text_append(spec.name, sizeof spec.name, "%s.%s", phase, name);
    return workload_add_spec(specs->workload, spec, specs->status);
}

/* The first rank's experts get `skew` times the mean, and the others share the rest equally. */
static counts *skewed_counts(const call *call, double skew, bool leaves_experts)
{
    const int ranks = call->ranks;
    const int64_t most = llround((double)call->count * skew),
                  rest = llround((double)call->count * (ranks - skew) / (ranks - 1));
    counts *counts = malloc(sizeof *counts + (size_t)ranks * (size_t)ranks * sizeof(int64_t));
    if (!counts)
        return NULL;
    *counts = (struct counts){ranks, most, most * ranks};
    for (int i = 0; i < ranks * ranks; i++)
        counts->from_to[i] = (leaves_experts ? i / ranks : i % ranks) == 0 ? most : rest;
    return counts;
}

/* Rows are told apart by name, so collectives that differ only in size or group are numbered. */
static bool name_transfer(step_specs *specs, spec_prefix prefix, const char *name,
                          operation_spec *spec)
{
    for (int number = 1, taken = specs->names.count; specs->names.count == taken; number++) {
        *spec->name = '\0';
        text_append(spec->name, sizeof spec->name, "%s.%s%s", prefix.phase, prefix.block, name);
        if (number > 1)
            text_append(spec->name, sizeof spec->name, "_%d", number);
        if (index_map_get(&specs->names, hash_text(spec->name)) < 0)
            return out_of_memory(specs->status);
    }
    return true;
}

bool find_transfer_spec(step_specs *specs, spec_prefix prefix, const transfer *transfer,
                        operation_spec spec, int *index)
{
    const double bytes = specs->scale * transfer->elements * type_bytes(transfer->type);
    if (bytes > (double)TIB)
        return decline(specs->status, "%s.%s%s would be larger than 1 TiB", prefix.phase,
                       prefix.block, transfer->name);
    const uint64_t key[] = {hash_text(prefix.phase), hash_text(prefix.block),
                            hash_text(transfer->name),
                            pair_key((int)transfer->group, (int)transfer->type), (uint64_t)bytes};
    if (!look_up(specs, key, COUNT_OF(key), index))
        return false;
    if (*index < specs->workload->specs.count)
        return true;
    call *call = &spec.call;
    call->collective = transfer->collective;
    call->type = transfer->type;
    call_set_bytes(call, (int64_t)bytes);
    call->count = MAX(call->count, 1);
    if (collective_has_counts(call->collective)) {
        counts *counts =
            skewed_counts(call, specs->training->expert_skew, transfer->leaves_experts);
        call->counts = counts;
        if (!workload_keep_counts(specs->workload, counts, specs->status))
            return false;
    }
    return name_transfer(specs, prefix, transfer->name, &spec) &&
           workload_add_spec(specs->workload, spec, specs->status);
}
