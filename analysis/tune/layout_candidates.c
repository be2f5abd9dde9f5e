/* Goes through every combination of the options' values, and keeps those that a formula finds
 * fastest. */
#include "layout_candidates.h"

#include "numbers.h"
#include "plan/view.h"
#include "spec/model_source.h"
#include "step_estimate.h"
#include "training/gpu_memory.h"

#include <math.h>
#include <stdlib.h>

/* Layouts that agree in the first of these are one family. */
enum { FAMILY_OPTIONS = 5 };
const option_id layout_options[LAYOUT_OPTIONS] = {
    OPTION_TENSOR,         OPTION_CONTEXT,     OPTION_PIPELINE,      OPTION_EXPERT,
    OPTION_ZERO,           OPTION_SHARD,       OPTION_EXPERT_TENSOR, OPTION_SCHEDULE,
    OPTION_VIRTUAL_STAGES, OPTION_MICRO_BATCH, OPTION_RECOMPUTE};

/* The formula ranks a family's members well, so the simulations go to more families. */
enum { MAX_OF_FAMILY = 2 };

/* The search's own limits. Published layouts stay within them. */
enum {
    MAX_VIRTUAL_STAGES = 16,
    MAX_SHORT_CHUNKS = 3,
    MAX_MICRO_BATCH = 16,
    LEAST_TOKENS_IN_CONTEXT = 1024
};

/* With so many microbatches, and two for each stage, most of a step is its steady state. */
enum { SHORT_MICROBATCHES = 32 };

typedef ARRAY(int) number_list;

typedef struct layout_search {
    point point; /* whose values for the options are those below */
    value values[LAYOUT_OPTIONS];
    number_list numbers[LAYOUT_OPTIONS];
    traffic_costs costs;
    layout_candidates *found;
    double least_bytes;   /* that a layout needs */
    status first_refusal; /* of a layout that does not divide the model */
} layout_search;

/* ---- The values to try ---- */

/* Whether the search tries this value, where the user gives none. 0 stands for `auto`. */
static bool is_worth_trying(const training *base, option_id option, int number)
{
    const transformer *model = base->model;
    const int domain = base->machine->gpus * base->machine->domain_nodes;
    const bool divides_gpus = number > 0 && base->gpus % number == 0;
    switch (option) {
    case OPTION_TENSOR:
        return divides_gpus && model->heads % number == 0 && number <= 2 * MAX(domain, 8);
    case OPTION_CONTEXT:
        return divides_gpus &&
               (number == 1 || training_sequence(base) / number >= LEAST_TOKENS_IN_CONTEXT);
    case OPTION_PIPELINE:
        return divides_gpus && number <= model->layers + 2;
    case OPTION_EXPERT:
        return divides_gpus && MAX(model->experts, 1) % number == 0;
    case OPTION_ZERO:
        return number == 1 || number == 3;
    case OPTION_SHARD: /* all the ranks, or from a node to 32 */
        return number == 0 || (divides_gpus && number % base->machine->gpus == 0 &&
                               number <= 32 * base->machine->gpus);
    case OPTION_EXPERT_TENSOR:
        return number == 0 || (number == 1 && model->experts);
    case OPTION_VIRTUAL_STAGES:
        return number > 0 && number <= MAX_VIRTUAL_STAGES;
    case OPTION_MICRO_BATCH:
        return number > 0 && number <= MAX_MICRO_BATCH && base->global_batch % number == 0;
    case OPTION_RECOMPUTE: /* flash attention saves nothing that selective recomputing would drop */
        return number == RECOMPUTE_SELECTIVE ? base->attention == ATTENTION_PLAIN
                                             : number <= RECOMPUTE_FULL;
    default: /* few frameworks have the zero-bubble schedule */
        return number == 0;
    }
}

static bool list_numbers(const point *base, option_id option, number_list *numbers)
{
    const value_list *given = &base->experiment->settings.lists[option];
    const training training = point_training(base, base->call.ranks);
    bool listed = true;
    if (base->experiment->given[option])
        for (int i = 0; listed && i < given->count; i++)
            listed = array_append(numbers, (int)given->items[i].number);
    else
        for (int number = 0; listed && number <= MAX_LAYERS; number++)
            listed = !is_worth_trying(&training, option, number) || array_append(numbers, number);
    return listed;
}

/* Whether the layout comes to the same as another that is tried, or is past the search's limits. */
static bool is_left_out(const bool *given, const training *asked, const training *settled)
{
    const int sharers = settled->data * settled->context;
    const bool is_fsdp = training_shards_weights(settled) && sharers > 1;
    const int layers = settled->model->layers, chunks = settled->pipeline * settled->virtual_stages;
    const bool is_ragged =
        settled->virtual_stages > 1 && round_up(layers, chunks) - layers > MAX_SHORT_CHUNKS;
    return (!given[OPTION_VIRTUAL_STAGES] &&
            (asked->virtual_stages != settled->virtual_stages || is_ragged)) ||
           (!given[OPTION_ZERO] && asked->zero == 3 && !is_fsdp) ||
           (!given[OPTION_SHARD] && asked->shard && (!is_fsdp || asked->shard == sharers)) ||
           (!given[OPTION_EXPERT_TENSOR] && !asked->expert_tensor && settled->model->experts &&
            settled->expert_tensor == 1);
}

/* ---- The best so far ---- */

static bool is_found(const layout_candidates *found, const layout_candidate *candidate)
{
    for (int i = 0; i < found->count; i++)
        if (memcmp(found->items[i].numbers, candidate->numbers, sizeof candidate->numbers) == 0)
            return true;
    return false;
}

/* The place of the candidate that this one would push out, which is past the end if there is room.
 */
static int place_to_take(const layout_candidates *found, const layout_candidate *candidate)
{
    for (int i = 0, relatives = 0; i < found->count; i++) {
        relatives +=
            memcmp(found->items[i].numbers, candidate->numbers, FAMILY_OPTIONS * sizeof(int)) == 0;
        if (relatives == MAX_OF_FAMILY)
            return i;
    }
    return MIN(found->count, MAX_LAYOUT_CANDIDATES - 1);
}

/* A shorter step would meet a fault that begins after the start at another point, or not at all. */
static void shorten(training training, const block_work *blocks, traffic_costs *costs,
                    layout_candidate *candidate)
{
    const int enough =
        (int)round_up(MAX(SHORT_MICROBATCHES, 2 * training.pipeline), training.pipeline);
    if (isinf(faults_next_us(costs->fabric->switch_graph.fabric_config.faults, 0)))
        training.microbatches = MIN(training.microbatches, enough);
    candidate->short_batch = training.microbatches * training.micro_batch * training.data;
    candidate->stretch = candidate->rough_us / step_rough_us(&training, blocks, costs);
}

static void consider(layout_search *search)
{
    layout_candidates *found = search->found;
    const training asked = point_training(&search->point, search->point.call.ranks);
    training settled = asked;
    status status;
    if (!training_settle(&settled, &status)) {
        search->first_refusal = search->first_refusal.code ? search->first_refusal : status;
        return;
    }
    if (is_left_out(search->point.experiment->given, &asked, &settled))
        return;
    found->considered++;
    block_work blocks[BLOCK_KINDS];
    block_work_describe(&settled, blocks);
    layout_candidate candidate = {.rough_us = step_rough_us(&settled, blocks, &search->costs)};
    for (int i = 0; i < LAYOUT_OPTIONS; i++)
        candidate.numbers[i] = layout_options[i] == OPTION_VIRTUAL_STAGES
                                   ? settled.virtual_stages
                                   : (int)search->values[i].number;
    if (is_found(found, &candidate))
        return;
    int place = place_to_take(found, &candidate);
    if (place < found->count && found->items[place].rough_us <= candidate.rough_us)
        return;
    const double bytes = fullest_gpu(&settled, blocks).total_bytes;
    search->least_bytes = fmin(search->least_bytes, bytes);
    if (bytes > usable_memory_bytes(settled.machine))
        return;
    shorten(settled, blocks, &search->costs, &candidate);
    found->count += place == found->count;
    for (; place > 0 && found->items[place - 1].rough_us > candidate.rough_us; place--)
        found->items[place] = found->items[place - 1];
    found->items[place] = candidate;
}

/* Counts through the combinations, the last option changing fastest. */
static void consider_all(layout_search *search)
{
    int places[LAYOUT_OPTIONS] = {0};
    for (int changed = 0; changed >= 0;) {
        for (int i = changed; i < LAYOUT_OPTIONS; i++)
            search->values[i].number = search->numbers[i].items[places[i]];
        consider(search);
        for (changed = LAYOUT_OPTIONS - 1;
             changed >= 0 && ++places[changed] == search->numbers[changed].count; changed--)
            places[changed] = 0;
    }
}

/* Ranks the layouts on the fabric as it is at the config's time. */
static bool search_fabric(layout_search *search, const fabric_config *config, status *status)
{
    fabric fabric;
    *search->found = (layout_candidates){0};
    search->costs =
        (traffic_costs){&fabric, .follows_nccl = value_is_nccl(search->point.values[OPTION_ALGO])};
    const bool is_built = fabric_create(&fabric, config, status);
    if (is_built)
        consider_all(search);
    traffic_costs_free(&search->costs);
    fabric_free(&fabric);
    return is_built && (!search->costs.lacks_memory || out_of_memory(status));
}

/* A fault that begins after the start counts if it lasts for most of the step. */
static bool search_cluster(layout_search *search, const layout *layout, status *status)
{
    fabric_config config = point_fabric_config(&search->point, layout);
    if (!search_fabric(search, &config, status))
        return false;
    config.at_us = search->found->items[0].rough_us / 2;
    return faults_next_us(config.faults, 0) > config.at_us ||
           search_fabric(search, &config, status);
}

bool layout_candidates_find(const point *base, layout_candidates *found, status *status)
{
    layout_search search = {*base, .found = found, .least_bytes = INFINITY};
    *found = (layout_candidates){0};
    bool listed = true;
    for (int i = 0; listed && i < LAYOUT_OPTIONS; i++) {
        search.point.values[layout_options[i]] = &search.values[i];
        listed = list_numbers(base, layout_options[i], &search.numbers[i]);
    }
    layout layout = {0};
    const bool searched =
        (listed || out_of_memory(status)) && layout_create(&layout, &base->shape, status) &&
        view_check_ranks(layout.ranks, status) && search_cluster(&search, &layout, status);
    layout_free(&layout);
    for (int i = 0; i < LAYOUT_OPTIONS; i++)
        free(search.numbers[i].items);
    if (!searched || found->count)
        return searched;
    if (!found->considered)
        return decline(status, "no layout is possible, such as the first: %s",
                       search.first_refusal.message);
    return decline(status,
                   "no layout fits in memory: the smallest needs %s, and a GPU has %s for tensors",
                   format_size_for_people(search.least_bytes).text,
                   format_size_for_people(usable_memory_bytes(&base->machine)).text);
}
