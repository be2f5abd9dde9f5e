/* Comparing each link's rate with the usual one. */
#include "slow_links.h"

#include <stdlib.h>

typedef struct slowness {
    double ratio; /* to the control's rate, below which a link seems slow */
    int passes;
} slowness;

/* On GPUs, this finds a link that has trained at half its width or speed. On the host the processor
 * sets the rate, and other work on it often takes two thirds away, but passes are cheap. */
static const slowness on_gpus = {0.6, 3}, on_host = {1.0 / 3, 8};

bool link_works(const path *path, const path_link *link)
{
    return !path->probes.items[link->probe].status.code && !link->best.wrong &&
           link->best.bytes_per_us > 0;
}

static int compare_rates(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

rate_spread path_rates(const path *path)
{
    double *rates = calloc((size_t)path->links.count + 1, sizeof *rates);
    size_t count = 0;
    for (int i = 0; rates && i < path->links.count; i++)
        if (link_works(path, &path->links.items[i]))
            rates[count++] = path->links.items[i].best.bytes_per_us;
    rate_spread spread = {0};
    if (count) {
        qsort(rates, count, sizeof *rates, compare_rates);
        spread = (rate_spread){rates[0], (rates[(count - 1) / 2] + rates[count / 2]) / 2,
                               rates[count - 1], rates[3 * count / 4]};
    }
    free(rates);
    return spread;
}

/* Where ranks share a GPU, no link is to blame for a rate. */
static void choose_control_and_suspects(path *path)
{
    const double usual = path_rates(path).usual;
    for (int i = 0; i < path->links.count; i++) {
        path_link *link = &path->links.items[i];
        link->seems_slow = !path->probes.items[link->probe].shares_gpu;
        if (link_works(path, link) && link->best.bytes_per_us == usual)
            path->control = i;
    }
}

bool slow_links_judge(path *path)
{
    const slowness slowness = path_is_on_gpus(path) ? on_gpus : on_host;
    if (!path->passes++)
        choose_control_and_suspects(path);
    const path_link *control = &path->links.items[path->control];
    bool has_suspect = false;
    for (int i = 0; i < path->probes.count; i++)
        path->probes.items[i].is_settled = i != control->probe;
    for (int i = 0; i < path->links.count; i++) {
        path_link *link = &path->links.items[i];
        link->seems_slow &= link->latest_per_us < slowness.ratio * control->latest_per_us &&
                            link->best.bytes_per_us < slowness.ratio * control->best.bytes_per_us;
        path->probes.items[link->probe].is_settled &= !link_is_slow(path, link);
        has_suspect |= link_is_slow(path, link);
    }
    return has_suspect && path->passes < slowness.passes;
}
