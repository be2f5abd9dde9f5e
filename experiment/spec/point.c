/* Building a point from one value of each option, without the options that do not affect it. */
#include "point.h"

#include "load/plugin_proof.h"
#include "numbers.h"
#include "sim.h"
#include "workload_source.h"
#include "workload_spec.h"

#include <stdlib.h>

/* `index` is a mixed-radix number with a digit for each list. This takes off those of some lists.
 */
static void choose(const experiment *experiment, choices *choices, int first, int end, int *index)
{
    for (int setting = end - 1; setting >= first; setting--) {
        const value_list *list = &experiment->settings.lists[setting];
        if (list->count) {
            choices->values[setting] = &list->items[*index % list->count];
            *index /= list->count;
        }
    }
}

choices experiment_choices(const experiment *experiment, int index)
{
    choices choices = {0};
    choose(experiment, &choices, OPTION_PARAM, OPTION_COUNT, &index);
    choose(experiment, &choices, FIRST_PARAMETER, SETTING_COUNT, &index);
    choose(experiment, &choices, OPTION_SET, OPTION_PARAM, &index);
    choose(experiment, &choices, FIRST_OVERRIDE, FIRST_PARAMETER, &index);
    choose(experiment, &choices, 0, OPTION_SET, &index);
    return choices;
}

/* The setting makes no difference to this point, so only its first value gives a new one. */
static void ignore(point *point, int setting)
{
    const value *value = point->values[setting];
    point->is_repeat |= value && value != point->experiment->settings.lists[setting].items;
    point->values[setting] = NULL;
}

static int64_t number_or(const point *point, option_id option, int64_t otherwise)
{
    return point->values[option] ? point->values[option]->number : otherwise;
}

/* An MSCCL schedule is written for one collective and some sizes, which become the defaults. */
static void follow_required_shape(point *point, const required_shape *required_shape,
                                  int64_t *bytes)
{
    const bool *given = point->experiment->given;
    if (!given[OPTION_COLLECTIVE]) {
        ignore(point, OPTION_COLLECTIVE);
        point->call.collective = required_shape->collective;
    }
    if (!given[OPTION_IN_PLACE] && required_shape->in_place != required_shape->out_of_place) {
        ignore(point, OPTION_IN_PLACE);
        point->call.in_place = required_shape->in_place;
    }
    if (!given[OPTION_ROOT] && required_shape->root) {
        ignore(point, OPTION_ROOT);
        point->call.root = required_shape->root;
    }
    if (!given[OPTION_SIZE]) {
        /* The schedule's sizes double from the smallest, as the default ones do from 1K. A proof
         * takes only two sizes, and the second is the largest. */
        const value_list *sizes = &point->experiment->settings.lists[OPTION_SIZE];
        const int64_t most = MIN(required_shape->max_bytes, sizes->items[sizes->count - 1].number);
        const int64_t multiple = *bytes / sizes->items[0].number,
                      largest = MAX(most / required_shape->bytes, 1);
        point->is_repeat |= multiple > largest && point->experiment->command != COMMAND_VERIFY;
        *bytes = MIN(multiple, largest) * required_shape->bytes;
    }
}

static void ignore_unused_workload_options(point *point)
{
    const workload_source *source = point->experiment->source;
    for (option_id id = 0; id < OPTION_COUNT; id++)
        if (source ? source_decides(id) && !source->uses(&point->experiment->settings, id)
                   : is_workload_option(id))
            ignore(point, (int)id);
    if (!source)
        return;
    ignore(point, OPTION_COUNTS);
    ignore(point, OPTION_REGISTER);
    ignore(point, OPTION_IN_PLACE);
    point->call.in_place = false;
}

static void ignore_unused_options(point *point)
{
    if (number_or(point, OPTION_ENGINE, ENGINE_AUTO) == ENGINE_EXACT)
        ignore(point, OPTION_TOLERANCE);
    ignore_unused_workload_options(point);
    if (point->experiment->source)
        return;
    const collective collective = point->call.collective;
    if (!collective_has_root(collective))
        ignore(point, OPTION_ROOT);
    if (!collective_reduces(collective))
        ignore(point, OPTION_OP);
    if (!collective_has_counts(collective))
        ignore(point, OPTION_COUNTS);
    if (!collective_moves_data(collective) || point->values[OPTION_COUNTS])
        ignore(point, OPTION_SIZE);
    if (!collective_is_symmetric(collective))
        ignore(point, OPTION_REGISTER);
    if (!collective_moves_data(collective)) {
        ignore(point, OPTION_DTYPE);
        ignore(point, OPTION_IN_PLACE);
        point->call.in_place = false;
    }
}

void point_set_parameters(const point *point, call *call)
{
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        const value *value = point->values[FIRST_PARAMETER + i];
        const int knob = algorithm_parameter_index(call->algorithm,
                                                   point->experiment->settings.parameter_names[i]);
        if (value && knob >= 0) {
            call->has_parameter[knob] = true;
            call->parameters[knob] = (int)value->number;
        }
    }
}

static void ignore_unused_parameters(point *point)
{
    const settings *settings = &point->experiment->settings;
    for (int i = 0; i < MAX_PARAMETERS; i++) {
        const char *name = settings->parameter_names[i];
        bool is_used = algorithm_parameter_index(point->call.algorithm, name) >= 0;
        for (int item = 0; item < workload_spec_item_count(settings->workload_spec); item++)
            is_used |= algorithm_parameter_index(
                           workload_spec_algorithm(settings->workload_spec, item), name) >= 0;
        if (!is_used)
            ignore(point, FIRST_PARAMETER + i);
    }
}

bool point_names_plugin(const point *point)
{
    const workload_spec *workload_spec = point->experiment->settings.workload_spec;
    bool names_one = needs_proof(point->call.algorithm);
    for (int item = 0; item < workload_spec_item_count(workload_spec); item++)
        names_one |= needs_proof(workload_spec_algorithm(workload_spec, item));
    return names_one;
}

/* How many nodes or ranks the point's workload has of its own, or 0. */
static int source_nodes(const point *point)
{
    const workload_source *source = point->experiment->source;
    return source && source->nodes ? source->nodes(point) : 0;
}

static int source_ranks(const point *point)
{
    const workload_source *source = point->experiment->source;
    return source->ranks ? source->ranks(point) : 0;
}

/* Spreads the ranks evenly over the fewest nodes. */
static void fit_shape(shape *shape, int ranks)
{
    while (ranks % shape->gpus_per_node)
        shape->gpus_per_node--;
    shape->nodes = ranks / shape->gpus_per_node;
}

/* The torus whose nodes the job has, or NULL. A fabric without sides takes those of the first torus
 * in the list, or else of the machine's own, so that the two are compared at one size. */
static const torus_shape *torus_to_fill(const point *point)
{
    if (point->machine.torus.dimensions)
        return &point->machine.torus;
    const value_list *fabrics = &point->experiment->settings.lists[OPTION_FABRIC];
    for (int i = 0; i < fabrics->count; i++)
        if (fabrics->items[i].torus.dimensions)
            return &fabrics->items[i].torus;
    const torus_shape *of_machine = &point->values[OPTION_MACHINE]->machine->torus;
    return of_machine->dimensions ? of_machine : NULL;
}

/* The user has not said how large the cluster is. A schedule, a file of counts or a trace is for
 * some number of ranks, and jobs, a topology and a torus with sides have their nodes. */
static void choose_nodes(point *point, int fixed_ranks, shape *shape)
{
    const experiment *experiment = point->experiment;
    if (source_nodes(point)) {
        shape->nodes = source_nodes(point);
    } else if (fixed_ranks && (experiment->source || !experiment_gives_shape(experiment))) {
        ignore(point, OPTION_LAYOUT);
        point->is_repeat |=
            !experiment->given[OPTION_PLACEMENT] && shape->placement != PLACEMENT_BLOCK;
        fit_shape(shape, fixed_ranks);
    } else if (point->values[OPTION_TOPOLOGY]) {
        shape->nodes = point->values[OPTION_TOPOLOGY]->topology->nodes.count;
    } else if (torus_to_fill(point)) {
        if (point->values[OPTION_FABRIC])
            ignore(point, OPTION_LAYOUT);
        shape->nodes = torus_size(torus_to_fill(point));
    }
}

static shape shape_of(point *point, int fixed_ranks)
{
    const experiment *experiment = point->experiment;
    const machine *machine = &point->machine;
    const bool *given = experiment->given;
    shape shape = {.nodes = (int)number_or(point, OPTION_NODES, 1),
                   .gpus_per_node = (int)number_or(point, OPTION_GPUS_PER_NODE, machine->gpus),
                   .nodes_per_rack =
                       (int)number_or(point, OPTION_NODES_PER_RACK, machine->nodes_per_rack),
                   .placement = (placement)point->values[OPTION_PLACEMENT]->number,
                   .seed = point->values[OPTION_SEED]->number};
    const int gpus = (int)number_or(point, OPTION_GPUS, 0);
    if (experiment->launched_ranks) {
        shape.nodes *= given[OPTION_NODES];
        shape.gpus_per_node *= given[OPTION_GPUS_PER_NODE];
        shape.nodes_per_rack *= given[OPTION_NODES_PER_RACK];
    } else if (gpus) { /* point_check_gpus() declines a last node that is not full */
        shape.gpus_per_node = MIN(shape.gpus_per_node, gpus);
        shape.nodes = (int)divide_up(gpus, shape.gpus_per_node);
    } else if (!given[OPTION_NODES] && !given[OPTION_LAYOUT]) {
        choose_nodes(point, fixed_ranks, &shape);
    }
    if (point->values[OPTION_TOPOLOGY]) {
        ignore(point, OPTION_FABRIC);
        shape.topology = point->values[OPTION_TOPOLOGY]->topology;
    }
    shape.text = point->values[OPTION_LAYOUT] ? point->values[OPTION_LAYOUT]->text : NULL;
    return shape;
}

void point_set_machine(point *point, const machine *machine)
{
    const value *fabric = point->values[OPTION_FABRIC];
    point->machine = *machine;
    if (fabric) {
        point->machine.fabric = fabric->fabric;
        point->machine.torus = fabric->torus;
    }
    point->fabric = fabric_kind_format(point->machine.fabric, &point->machine.torus);
}

point point_of(const experiment *experiment, const choices *choices)
{
    point point = {.experiment = experiment};
    memcpy(point.values, choices->values, sizeof point.values);
    const value *const *values = point.values;

    machine machine = *values[OPTION_MACHINE]->machine;
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        if (values[FIRST_OVERRIDE + i]) /* which was checked when it was read */
            machine_set(&machine, i, values[FIRST_OVERRIDE + i]->text, &(status){0});
    point_set_machine(&point, &machine);

    if (experiment->command == COMMAND_LAUNCH) {
        point.shape = shape_of(&point, 0);
        return point;
    }

    call *call = &point.call;
    const required_shape *required_shape = &values[OPTION_ALGO]->required_shape;
    int64_t bytes = values[OPTION_SIZE]->number;
    *call = (struct call){.collective = (collective)values[OPTION_COLLECTIVE]->number,
                          .in_place = values[OPTION_IN_PLACE]->number,
                          .seed = values[OPTION_SEED]->number,
                          .algorithm = values[OPTION_ALGO]->algorithm,
                          .protocol = (protocol)values[OPTION_PROTO]->number,
                          .channels = (int)values[OPTION_CHANNELS]->number,
                          .chunk_bytes = values[OPTION_CHUNK]->number,
                          .skips_proof = experiment->skips_proofs};
    if (required_shape->ranks && !experiment->source)
        follow_required_shape(&point, required_shape, &bytes);
    ignore_unused_options(&point);
    ignore_unused_parameters(&point);
    point_set_parameters(&point, call);

    call->registered = number_or(&point, OPTION_REGISTER, false);
    call->root = (int)number_or(&point, OPTION_ROOT, call->root);
    call->type = (data_type)number_or(&point, OPTION_DTYPE, TYPE_FLOAT32);
    call->op = (reduction)number_or(&point, OPTION_OP, OP_SUM);
    call->counts = values[OPTION_COUNTS] ? values[OPTION_COUNTS]->counts : NULL;
    point.shape = shape_of(&point, experiment->source ? source_ranks(&point)
                                   : call->counts     ? call->counts->ranks
                                                      : required_shape->ranks);
    call->ranks = experiment->launched_ranks
                      ? experiment->launched_ranks
                      : (int)number_or(&point, OPTION_LAYOUT,
                                       (int64_t)point.shape.nodes * point.shape.gpus_per_node);
    /* The roots that `verify` tries by itself are not all in its smallest clusters. */
    point.is_repeat |= !experiment->given[OPTION_ROOT] && values[OPTION_ROOT] && call->root > 0 &&
                       call->root >= call->ranks;
    call_set_bytes(call, bytes);
    return point;
}

point experiment_point(const experiment *experiment, int index)
{
    const choices choices = experiment_choices(experiment, index);
    return point_of(experiment, &choices);
}

bool point_check_gpus(const point *point, status *status)
{
    const int gpus = (int)number_or(point, OPTION_GPUS, point->call.ranks),
              in_node = point->shape.gpus_per_node;
    if (gpus == point->call.ranks)
        return true;
    if (point->experiment->launched_ranks)
        return decline(status, "--gpus is %d, but %d ranks were launched", gpus, point->call.ranks);
    return decline(status,
                   "--gpus %d does not fill nodes of %d GPUs; give %d or %d, or --gpus-per-node, "
                   "or --layout for uneven nodes",
                   gpus, in_node, point->call.ranks - in_node, point->call.ranks);
}

bool point_lacks_size(const point *point)
{
    const experiment *experiment = point->experiment;
    const workload_source *source = experiment->source;
    const bool *given = experiment->given;
    return source && source->needs_size && source->needs_size(point) && !given[OPTION_GPUS] &&
           !given[OPTION_NODES] && !given[OPTION_LAYOUT] && !experiment->launched_ranks;
}

double point_tolerance_percent(const point *point)
{
    return point->values[OPTION_TOLERANCE] ? point->values[OPTION_TOLERANCE]->real : 0;
}

const char *point_faults(const point *point)
{
    const value *faults = point->values[OPTION_FAULT];
    return faults && faults->faults->count ? faults->text : NULL;
}

const char *point_fabric_name(const point *point)
{
    const bool has_fabric = point->values[OPTION_ROUTING] || point->values[OPTION_FABRIC];
    return has_fabric && !point->shape.topology ? point->fabric.text : NULL;
}

static bool set_number(value *value, option_id option, int64_t number, bool applies)
{
    *value = (struct value){.kind = options[option].kind, .number = number};
    return applies;
}

/* Whether the value is one that a command need not spell out. */
static bool goes_without_saying(const point *point, option_id option)
{
    if (option == OPTION_TOLERANCE)
        return point_tolerance_percent(point) == strtod(options[option].initial, NULL);
    return option == OPTION_FAULT && !point_faults(point);
}

bool point_effective_value(const point *point, const call *call, option_id option, value *value)
{
    const struct value *given = point->values[option];
    const shape *shape = &point->shape;
    const workload_source *source = point->experiment->source;
    switch (option) {
    case OPTION_GPUS: /* which the next two spell out, unless it is declined */
        return set_number(value, option, given ? given->number : 0,
                          !point_check_gpus(point, &(status){0}));
    case OPTION_NODES:
        return set_number(value, option, shape->nodes,
                          shape->nodes && !shape->text && !point_lacks_size(point) &&
                              point_check_gpus(point, &(status){0}));
    case OPTION_GPUS_PER_NODE:
        return set_number(value, option, shape->gpus_per_node,
                          shape->gpus_per_node && !shape->text);
    case OPTION_NODES_PER_RACK:
        return set_number(value, option, shape->nodes_per_rack,
                          shape->nodes_per_rack && !shape->text && !shape->topology);
    case OPTION_FABRIC:
        *value = (struct value){.kind = VALUE_FABRIC, .text = (char *)point_fabric_name(point)};
        return value->text;
    case OPTION_COLLECTIVE:
        return set_number(value, option, call->collective, !source || !source->describes_calls);
    case OPTION_IN_PLACE:
        return set_number(value, option, call->in_place, true);
    case OPTION_REGISTER:
        return set_number(value, option, call->registered, call->registered);
    case OPTION_PROTO:
        return set_number(value, option, call->protocol, true);
    case OPTION_CHANNELS:
        return set_number(value, option, call->channels, call->channels);
    case OPTION_CHUNK:
        return set_number(value, option, call->chunk_bytes, call->chunk_bytes);
    case OPTION_SIZE:
        return set_number(value, option, call_bytes(call), given);
    default:
        if (!given || options[option].single || goes_without_saying(point, option))
            return false;
        *value = *given;
        return true;
    }
}

parameter_list point_parameters(const point *point, const call *call)
{
    const settings *settings = &point->experiment->settings;
    parameter_list list = {0};
    for (int i = 0; point->experiment->source && i < MAX_PARAMETERS; i++)
        if (point->values[FIRST_PARAMETER + i])
            list.items[list.count++] = (struct named_parameter){
                settings->parameter_names[i], (int)point->values[FIRST_PARAMETER + i]->number};
    for (int i = 0; !point->experiment->source && call->algorithm && i < TUTTI_MOST_PARAMETERS; i++)
        if (call->algorithm->parameters[i].name)
            list.items[list.count++] = (struct named_parameter){call->algorithm->parameters[i].name,
                                                                call_parameter(call, i)};
    return list;
}

fabric_config point_fabric_config(const point *point, const layout *layout)
{
    const value *oversubscription = point->values[OPTION_OVERSUBSCRIPTION];
    return (fabric_config){&point->machine,
                           layout,
                           point->shape.topology,
                           (fabric_kind)point->machine.fabric,
                           (routing)number_or(point, OPTION_ROUTING, ADAPTIVE),
                           oversubscription ? oversubscription->real : 1,
                           point->shape.seed,
                           point->values[OPTION_FAULT] ? point->values[OPTION_FAULT]->faults : NULL,
                           .at_us = 0};
}
