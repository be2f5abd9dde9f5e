/* Finds collectives' speeds from their mean loads, by having SimGrid share the overloaded links. */
#include "contention.h"

#include "network/network.h"
#include "numbers.h"

#include <stdlib.h>

/* Every link has this rate, which is well clear of SimGrid's tolerances, and a demand is a fraction
 * of it. */
static const double whole_link = 1e4;
static const double slack = 1e-4;
enum { MAX_ITERATIONS = 12, TIGHT_LINKS = 4 };

/* A collective's demand on an overloaded link. */
typedef struct link_claim {
    int contender, link;
    rate_flow *flow;
    double demand, bound;
} link_claim;

/* What all the contenders ask of a link. */
typedef struct link_demand {
    double demand;
    uint64_t signature; /* equal for links with the same claims on them, which are shared alike */
    int connections;
    bool is_tight; /* for some contender */
} link_demand;

/* A link that may hold a contender back, and the least speed that it could leave it. */
typedef struct tight_link {
    int link;
    double speed;
} tight_link;

struct contention {
    const operation_costs *costs;
    link_demand *links;
    index_map flow_numbers;
    ARRAY(rate_flow *) flows;
    ARRAY(link_claim) claims;
};

static double demand_of(const operation_cost *cost, const link_use *use)
{
    return MIN(use->busy_us / (cost->alone_us - cost->fixed_us), 1);
}

static void add_demands(contention *contention, const operation_cost *cost, int contender)
{
    for (const link_use *use = cost->class_uses.items;
         use < cost->class_uses.items + cost->class_uses.count; use++) {
        link_demand *link = &contention->links[use->link];
        const double demand = demand_of(cost, use);
        link->demand += demand;
        link->connections += use->connections;
        link->signature = mix_in(link->signature, pair_key(contender, use->connections) ^
                                                      (uint64_t)(demand / slack) << 16);
    }
}

/* `tightest` is in order of speed, and has no two links with one signature. */
static void keep_if_tight(const link_demand *links, tight_link *tightest, tight_link added)
{
    for (int i = 0; i < TIGHT_LINKS && added.link != NO_LINK; i++) {
        const tight_link here = tightest[i];
        if (here.link != NO_LINK && links[here.link].signature == links[added.link].signature)
            return;
        if (added.speed < here.speed) {
            tightest[i] = added;
            added = here;
        }
    }
}

/* Only the few links that could hold a collective back most are worth sharing. It gets at least its
 * connections' part of a link, and at least what the others leave. */
static void find_tight_links(contention *contention, const operation_cost *cost, contender *own)
{
    tight_link tightest[TIGHT_LINKS];
    for (int i = 0; i < TIGHT_LINKS; i++)
        tightest[i] = (tight_link){NO_LINK, 1 - slack};
    for (const link_use *use = cost->class_uses.items;
         use < cost->class_uses.items + cost->class_uses.count; use++) {
        const link_demand *link = &contention->links[use->link];
        const double demand = demand_of(cost, use), others = link->demand - demand;
        own->exposure = MAX(own->exposure, MIN(others, 1));
        if (link->demand <= 1 + slack)
            continue;
        const double least = MAX((double)use->connections / link->connections, 1 - others);
        keep_if_tight(contention->links, tightest, (tight_link){use->link, least / demand});
    }
    for (int i = 0; i < TIGHT_LINKS && tightest[i].link != NO_LINK; i++)
        contention->links[tightest[i].link].is_tight = true;
}

static bool claim_tight_links(contention *contention, const operation_cost *cost, int contender)
{
    for (const link_use *use = cost->class_uses.items;
         use < cost->class_uses.items + cost->class_uses.count; use++) {
        if (!contention->links[use->link].is_tight)
            continue;
        const int number = index_map_get(&contention->flow_numbers, pair_key(contender, use->link));
        if (number < 0 ||
            (number == contention->flows.count &&
             !array_append(&contention->flows, network_add_rate_flow(&use->link, 1, 0))))
            return false;
        const link_claim claim = {contender, use->link, contention->flows.items[number],
                                  demand_of(cost, use), 0};
        network_set_weight(claim.flow, use->connections);
        if (!array_append(&contention->claims, claim))
            return false;
    }
    return true;
}

static bool find_claims(contention *contention, int epoch, contender *contenders, int count)
{
    const cost_entry *entries = contention->costs->entries.items;
    bool found = true;
    for (int i = 0; i < count; i++)
        add_demands(contention, &entries[contenders[i].entry].epochs[epoch], i);
    for (int i = 0; i < count; i++)
        find_tight_links(contention, &entries[contenders[i].entry].epochs[epoch], &contenders[i]);
    for (int i = 0; found && i < count; i++)
        found = claim_tight_links(contention, &entries[contenders[i].entry].epochs[epoch], i);
    for (int i = 0; i < count; i++) {
        const operation_cost *cost = &entries[contenders[i].entry].epochs[epoch];
        for (int use = 0; use < cost->class_uses.count; use++)
            contention->links[cost->class_uses.items[use].link] = (link_demand){0};
    }
    return found;
}

static void reset_speeds(contender *contenders, int count)
{
    for (int i = 0; i < count; i++)
        contenders[i] = (contender){contenders[i].entry, 1, contenders[i].exposure, 1, -1, 1};
}

/* A collective that one link holds back asks less of its other links, which leaves more for the
 * rest. Returns whether the speeds have converged. */
static bool solve_once(contention *contention, contender *contenders, int count)
{
    link_claim *claims = contention->claims.items;
    for (int i = 0; i < contention->claims.count; i++) {
        const contender *owner = &contenders[claims[i].contender];
        claims[i].bound = whole_link * claims[i].demand * (owner->limiter == i ? 1 : owner->limit);
        network_set_bound(claims[i].flow, claims[i].bound);
    }
    network_solve();
    reset_speeds(contenders, count);
    for (int i = 0; i < contention->claims.count; i++) {
        const double granted = network_bytes_per_us(claims[i].flow),
                     speed = granted / whole_link / claims[i].demand;
        contender *owner = &contenders[claims[i].contender];
        owner->speed = MIN(owner->speed, speed);
        if (granted < claims[i].bound * (1 - slack) && speed < owner->limit) {
            owner->limit = speed;
            owner->limiter = i;
        }
    }
    bool has_converged = true;
    for (int i = 0; i < contention->claims.count; i++) {
        const double speed = network_bytes_per_us(claims[i].flow) / whole_link / claims[i].demand;
        has_converged &= fabs(speed / contenders[claims[i].contender].limit - 1) < 10 * slack;
    }
    return has_converged;
}

/* The mean presence of the other collectives on the link that holds one back, weighted by their
 * demands. */
static double presence_of_others(const contention *contention, const contender *contenders, int own)
{
    const link_claim *claims = contention->claims.items;
    const int limiter = contenders[own].limiter;
    double demand = 0, present = 0;
    for (int i = 0; limiter >= 0 && i < contention->claims.count; i++) {
        if (claims[i].link == claims[limiter].link && claims[i].contender != own) {
            demand += claims[i].demand;
            present += claims[i].demand * contenders[claims[i].contender].presence;
        }
    }
    return demand > 0 ? present / demand : 1;
}

/* A steady collective is off the links for its fixed time, and slows no other then. This is
 * Schweitzer's approximation to mean-value analysis: a message meets the others' mean load. */
static void allow_for_absence(const contention *contention, int epoch, contender *contenders,
                              int count)
{
    for (int i = 0; i < count; i++)
        contenders[i].limit = contenders[i].speed;
    for (int turn = 0; turn < MAX_ITERATIONS * count; turn++) {
        contender *own = &contenders[turn % count];
        const operation_cost *cost = &contention->costs->entries.items[own->entry].epochs[epoch];
        const double stretch = 1 + (1 / own->limit - 1) *
                                       presence_of_others(contention, contenders, turn % count),
                     transfer_us = stretch * (cost->alone_us - cost->fixed_us);
        own->speed = 1 / stretch;
        if (cost_is_steady(cost))
            own->presence = transfer_us / (transfer_us + cost->fixed_us - cost->wait_us);
    }
}

bool contention_solve(contention *contention, int epoch, contender *contenders, int count)
{
    reset_speeds(contenders, count);
    const bool solved = count < 2 || find_claims(contention, epoch, contenders, count);
    if (solved && contention->claims.count) {
        for (int i = 0; i < MAX_ITERATIONS; i++)
            if (solve_once(contention, contenders, count))
                break;
        allow_for_absence(contention, epoch, contenders, count);
    }
    for (; contention->claims.count; contention->claims.count--)
        network_set_weight(contention->claims.items[contention->claims.count - 1].flow, 0);
    return solved;
}

void contention_free(contention *contention)
{
    free(contention->links);
    index_map_free(&contention->flow_numbers);
    free(contention->flows.items);
    free(contention->claims.items);
    free(contention);
}

contention *contention_create(const operation_costs *costs)
{
    const int links = costs->fabrics[0]->link_count;
    contention *contention = calloc(1, sizeof *contention);
    if (!contention)
        return NULL;
    contention->costs = costs;
    contention->links = calloc((size_t)links, sizeof(link_demand));
    double *rates = calloc((size_t)links, sizeof(double));
    if (!rates || !contention->links) {
        free(rates);
        contention_free(contention);
        return NULL;
    }
    for (int i = 0; i < costs->entries.count * costs->epochs; i++) {
        const operation_cost *cost =
            &costs->entries.items[i / costs->epochs].epochs[i % costs->epochs];
        for (int use = 0; use < cost->class_uses.count; use++)
            rates[cost->class_uses.items[use].link] = whole_link;
    }
    network_create(rates, links, NETWORK_PRECISION_US);
    free(rates);
    return contention;
}
