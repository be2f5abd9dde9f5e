#include "experiment.h"

#include "numbers.h"

#include <string.h>

static const option_id shape_options[] = {OPTION_LAYOUT, OPTION_NODES, OPTION_GPUS_PER_NODE,
                                          OPTION_NODES_PER_RACK};

static bool gives_shape(const experiment *experiment)
{
    bool given = false;
    for (int i = 0; i < COUNT_OF(shape_options); i++)
        given |= experiment->given[shape_options[i]];
    return given;
}

static const char *initial_of(const experiment *experiment, option_id id)
{
    const option *option = &options[id];
    const bool spreads_shapes = id == OPTION_LAYOUT || id == OPTION_PLACEMENT;
    if (experiment->command == COMMAND_VERIFY && option->spread &&
        !(spreads_shapes && gives_shape(experiment)))
        return option->spread;
    return id == OPTION_NAME ? "default" : option->initial;
}

static bool fill_in(experiment *experiment, status *status)
{
    settings *settings = &experiment->settings;
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        if (!option_applies(id, experiment->command))
            settings_clear(settings, (int)id);
        experiment->given[id] = settings->lists[id].count > 0;
    }
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const char *initial = initial_of(experiment, id);
        if (option_applies(id, experiment->command) && !experiment->given[id] && initial &&
            !settings_add(settings, id, initial, status))
            return false;
    }
    return true;
}

/* The index of the algorithm's parameter of that name, or -1. */
static int find_knob(const tutti_algorithm *algorithm, const char *name)
{
    for (int i = 0; algorithm && i < TUTTI_MOST_PARAMETERS; i++)
        if (algorithm->parameters[i].name && name_matches(name, algorithm->parameters[i].name))
            return i;
    return -1;
}

/* Some algorithm must have the parameter, and each that does must allow its values. */
static bool check_parameter(const settings *settings, const char *name, const value_list *values,
                            status *status)
{
    const value_list *algorithms = &settings->lists[OPTION_ALGO];
    char others[128] = "";
    bool known = false;
    for (int i = 0; i < algorithms->count; i++) {
        const tutti_algorithm *algorithm = algorithms->items[i].algorithm;
        if (!algorithm)
            continue;
        for (int j = 0; j < TUTTI_MOST_PARAMETERS && algorithm->parameters[j].name; j++)
            text_append(others, sizeof others, "%s'%s'", *others ? " or " : "",
                        algorithm->parameters[j].name);
        const int index = find_knob(algorithm, name);
        known |= index >= 0;
        for (int j = 0; index >= 0 && j < values->count; j++) {
            const tutti_knob *knob = &algorithm->parameters[index];
            if (values->items[j].number < knob->least || values->items[j].number > knob->most)
                return reject(status, "%s=%s is out of range; %s takes from %d to %d", name,
                              values->items[j].text, algorithm->name, knob->least, knob->most);
        }
    }
    if (!known && *others)
        return reject(status, "unknown parameter '%s'; did you mean %s?", name, others);
    return known || reject(status, "unknown parameter '%s'; the chosen algorithms have none", name);
}

static bool check_relevant(const experiment *experiment, status *status)
{
    const settings *settings = &experiment->settings;
    for (int i = 0; i < MOST_PARAMETERS; i++)
        if (settings->lists[FIRST_PARAMETER + i].count &&
            !check_parameter(settings, settings->parameter_names[i],
                             &settings->lists[FIRST_PARAMETER + i], status))
            return blame(status, "--param");

    bool uses_counts = false;
    for (int i = 0; i < settings->lists[OPTION_COLLECTIVE].count; i++)
        uses_counts |= settings->lists[OPTION_COLLECTIVE].items[i].number == ALLTOALLV;
    return uses_counts || !experiment->given[OPTION_COUNTS] ||
           reject(status, "--counts: only --collective alltoallv takes counts");
}

bool experiment_create(experiment *experiment, command command, settings *settings, status *status)
{
    *experiment = (struct experiment){.command = command, .settings = *settings};
    *settings = (struct settings){0};
    if (!fill_in(experiment, status) || !check_relevant(experiment, status))
        return false;

    double points = 1;
    for (int i = 0; i < SETTING_COUNT; i++)
        if (experiment->settings.lists[i].count)
            points *= experiment->settings.lists[i].count;
    if (points > MOST_POINTS)
        return reject(status, "the lists multiply to %.0f points, past the limit of %d", points,
                      MOST_POINTS);
    experiment->points = (int)points;
    return true;
}

void experiment_free(experiment *experiment)
{
    settings_free(&experiment->settings);
}

/* ---- Points ---- */

/* Takes each list's choice off `index`, as digits off a number. */
static void choose(point *point, int first, int end, int *index)
{
    for (int setting = end - 1; setting >= first; setting--) {
        const value_list *list = &point->experiment->settings.lists[setting];
        if (list->count) {
            point->values[setting] = &list->items[*index % list->count];
            *index /= list->count;
        }
    }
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

/* A schedule says what it is for, wherever the user has not. */
static void follow_habitat(point *point, const habitat *habitat, int64_t *bytes)
{
    const bool *given = point->experiment->given;
    if (!given[OPTION_COLLECTIVE]) {
        ignore(point, OPTION_COLLECTIVE);
        point->call.collective = habitat->collective;
    }
    if (!given[OPTION_IN_PLACE] && habitat->in_place != habitat->out_of_place) {
        ignore(point, OPTION_IN_PLACE);
        point->call.in_place = habitat->in_place;
    }
    if (!given[OPTION_SIZE]) {
        /* Its sizes double from the smallest, as the default ones do from 1K. A proof takes only
         * two sizes, and the second is the largest. */
        const int64_t first = point->experiment->settings.lists[OPTION_SIZE].items[0].number;
        *bytes = *bytes / first * habitat->bytes;
        if (*bytes > habitat->most_bytes && *bytes > habitat->bytes) {
            point->is_repeat |= point->experiment->command != COMMAND_VERIFY;
            *bytes = MAX(habitat->most_bytes / habitat->bytes, 1) * habitat->bytes;
        }
    }
}

static void ignore_what_is_idle(point *point)
{
    const collective collective = point->call.collective;
    if (!collective_has_root(collective))
        ignore(point, OPTION_ROOT);
    if (!collective_reduces(collective))
        ignore(point, OPTION_OP);
    if (collective != ALLTOALLV)
        ignore(point, OPTION_COUNTS);
    if (collective == BARRIER || point->values[OPTION_COUNTS])
        ignore(point, OPTION_SIZE);
    if (collective == BARRIER) {
        ignore(point, OPTION_DTYPE);
        ignore(point, OPTION_IN_PLACE);
        point->call.in_place = false;
    }
}

static void take_parameters(point *point)
{
    call *call = &point->call;
    for (int i = 0; i < MOST_PARAMETERS; i++) {
        const value *value = point->values[FIRST_PARAMETER + i];
        const int knob = find_knob(call->algorithm, point->experiment->settings.parameter_names[i]);
        if (value && knob >= 0) {
            call->has_parameter[knob] = true;
            call->parameters[knob] = (int)value->number;
        } else {
            ignore(point, FIRST_PARAMETER + i);
        }
    }
}

/* A schedule or a file of counts is for some number of ranks, which serves if no shape is given. */
static shape shape_of(point *point, int fixed_ranks)
{
    const machine *machine = &point->machine;
    shape shape = {.nodes = (int)number_or(point, OPTION_NODES, 1),
                   .gpus_per_node = (int)number_or(point, OPTION_GPUS_PER_NODE, machine->gpus),
                   .nodes_per_rack =
                       (int)number_or(point, OPTION_NODES_PER_RACK, machine->nodes_per_rack),
                   .placement = (placement)point->values[OPTION_PLACEMENT]->number,
                   .seed = point->values[OPTION_SEED]->number};
    if (fixed_ranks && !gives_shape(point->experiment)) {
        ignore(point, OPTION_LAYOUT);
        point->is_repeat |=
            !point->experiment->given[OPTION_PLACEMENT] && shape.placement != PLACEMENT_BLOCK;
        while (fixed_ranks % shape.gpus_per_node)
            shape.gpus_per_node--;
        shape.nodes = fixed_ranks / shape.gpus_per_node;
    }
    shape.text = point->values[OPTION_LAYOUT] ? point->values[OPTION_LAYOUT]->text : NULL;
    return shape;
}

point experiment_point(const experiment *experiment, int index)
{
    point point = {.experiment = experiment};
    choose(&point, OPTION_PARAM, OPTION_COUNT, &index);
    choose(&point, FIRST_PARAMETER, SETTING_COUNT, &index);
    choose(&point, OPTION_SET, OPTION_PARAM, &index);
    choose(&point, FIRST_OVERRIDE, FIRST_PARAMETER, &index);
    choose(&point, 0, OPTION_SET, &index);
    const value *const *values = point.values;

    point.machine = *values[OPTION_MACHINE]->machine;
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        if (values[FIRST_OVERRIDE + i]) /* which was checked when it was read */
            machine_set(&point.machine, i, values[FIRST_OVERRIDE + i]->text, &(status){0});

    call *call = &point.call;
    const habitat *habitat = &values[OPTION_ALGO]->habitat;
    int64_t bytes = values[OPTION_SIZE]->number;
    *call = (struct call){.collective = (collective)values[OPTION_COLLECTIVE]->number,
                          .in_place = values[OPTION_IN_PLACE]->number,
                          .seed = values[OPTION_SEED]->number,
                          .algorithm = values[OPTION_ALGO]->algorithm,
                          .channels = (int)values[OPTION_CHANNELS]->number,
                          .chunk_bytes = values[OPTION_CHUNK]->number};
    if (habitat->ranks)
        follow_habitat(&point, habitat, &bytes);
    ignore_what_is_idle(&point);
    take_parameters(&point);

    call->root = (int)number_or(&point, OPTION_ROOT, 0);
    call->type = (data_type)number_or(&point, OPTION_DTYPE, TYPE_FLOAT32);
    call->op = (reduction)number_or(&point, OPTION_OP, OP_SUM);
    call->counts = values[OPTION_COUNTS] ? values[OPTION_COUNTS]->counts : NULL;
    point.shape = shape_of(&point, call->counts ? call->counts->ranks : habitat->ranks);
    call->ranks = (int)number_or(&point, OPTION_LAYOUT,
                                 (int64_t)point.shape.nodes * point.shape.gpus_per_node);
    call_set_bytes(call, bytes);
    return point;
}
