/* Gives each link a digest of all its uses, and keeps the first link with each digest. */
#include "link_classes.h"

#include "numbers.h"

#include <stdlib.h>

/* Loads are sums, whose last bits depend on their order. Rounding them to floats drops those. */
static uint64_t use_digest(const link_use *use)
{
    const float busy_us = (float)use->busy_us;
    int bits;
    memcpy(&bits, &busy_us, sizeof bits);
    return pair_key(use->connections, bits);
}

static operation_cost *cost_at(const operation_costs *costs, int index)
{
    return &costs->entries.items[index / costs->epochs].epochs[index % costs->epochs];
}

bool find_link_classes(operation_costs *costs)
{
    const int links = costs->fabrics[0]->link_count, count = costs->entries.count * costs->epochs;
    uint64_t *digests = calloc((size_t)links + 1, sizeof *digests);
    bool *is_first = calloc((size_t)links + 1, sizeof *is_first);
    index_map classes = {0};
    bool found = digests && is_first;
    for (int i = 0; found && i < count; i++) {
        const operation_cost *cost = cost_at(costs, i);
        for (const link_use *use = cost->uses.items; use < cost->uses.items + cost->uses.count;
             use++)
            digests[use->link] = mix_in(mix_in(digests[use->link], (uint64_t)i), use_digest(use));
    }
    for (int link = 0; found && link < links; link++) {
        const int known = classes.count, number = index_map_get(&classes, digests[link]);
        is_first[link] = number == known;
        found = number >= 0;
    }
    for (int i = 0; found && i < count; i++) {
        operation_cost *cost = cost_at(costs, i);
        for (int use = 0; found && use < cost->uses.count; use++)
            found = !is_first[cost->uses.items[use].link] ||
                    array_append(&cost->class_uses, cost->uses.items[use]);
    }
    index_map_free(&classes);
    free(digests);
    free(is_first);
    return found;
}
