/* Filling in an experiment's defaults, and checking that its options fit together. */
#include "experiment.h"

#include "load/plugin_proof.h"
#include "numbers.h"
#include "point.h"
#include "workload_source.h"
#include "workload_spec.h"

#include <stdio.h>
#include <string.h>

static const option_id shape_options[] = {OPTION_LAYOUT,         OPTION_GPUS,
                                          OPTION_NODES,          OPTION_GPUS_PER_NODE,
                                          OPTION_NODES_PER_RACK, OPTION_TOPOLOGY};

bool experiment_gives_shape(const experiment *experiment)
{
    bool given = false;
    for (int i = 0; i < COUNT_OF(shape_options); i++)
        given |= experiment->given[shape_options[i]];
    return given;
}

/* The first collective that one of the algorithms has. With `auto` among them, that is the usual
 * one. */
static const char *first_collective(const value_list *algorithms)
{
    for (int i = 0; collective_name(i); i++)
        for (const value *given = algorithms->items; given < algorithms->items + algorithms->count;
             given++)
            if (!given->algorithm || algorithm_writer(given->algorithm, (collective)i))
                return collective_name(i);
    return options[OPTION_COLLECTIVE].initial;
}

static const char *initial_of(const experiment *experiment, option_id id)
{
    const option *option = &options[id];
    const bool is_shape_option = id == OPTION_LAYOUT || id == OPTION_PLACEMENT;
    if (experiment->command == COMMAND_VERIFY && option->verify_default &&
        !(is_shape_option && experiment_gives_shape(experiment)))
        return option->verify_default;
    if (experiment->command & FOR_LINK_VIEWS && option_only_describes_links(id))
        return NULL;
    const workload_source *source = experiment->source;
    if (id == OPTION_ALGO && source && source->algorithm && experiment->command != COMMAND_RUN)
        return source->algorithm;
    if (id == OPTION_COLLECTIVE && !source && experiment->given[OPTION_ALGO])
        return first_collective(&experiment->settings.lists[OPTION_ALGO]);
    return id == OPTION_NAME ? "default" : option->initial;
}

static bool fill_in_defaults(experiment *experiment, status *status)
{
    settings *settings = &experiment->settings;
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        if (!option_applies(id, experiment->command))
            settings_clear(settings, (int)id);
        experiment->given[id] = settings->lists[id].count > 0;
    }
    experiment->source = source_of(settings);
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        const char *initial = initial_of(experiment, id);
        if (option_applies(id, experiment->command) && !experiment->given[id] && initial &&
            !settings_add(settings, id, initial, status))
            return false;
    }
    return true;
}

/* The last backend only chooses rows of the store. */
static bool check_backends(const value_list *backends, status *status)
{
    for (int i = 0; i < backends->count; i++)
        if (backends->items[i].number > BACKEND_HOST)
            return reject(status,
                          "--backend: %s is the backend of imported rows; give cuda or host",
                          backends->items[i].text);
    return true;
}

/* Several operations may name one algorithm, whose parameters are suggested once. */
static void add_suggestion(char *suggestions, size_t size, const char *name)
{
    char quoted[64];
    snprintf(quoted, sizeof quoted, "'%s'", name);
    if (!strstr(suggestions, quoted))
        text_append(suggestions, size, "%s%s", *suggestions ? " or " : "", quoted);
}

/* Indexes the algorithms of --algo, and then those of the scenario's operations and jobs. The
 * result may be NULL. */
static const tutti_algorithm *named_algorithm(const settings *settings, int index)
{
    const value_list *given = &settings->lists[OPTION_ALGO];
    return index < given->count
               ? given->items[index].algorithm
               : workload_spec_algorithm(settings->workload_spec, index - given->count);
}

/* Some algorithm must have the parameter, and each that does must allow its values. */
static bool check_parameter(const settings *settings, const char *name, const value_list *values,
                            status *status)
{
    const int algorithms =
        settings->lists[OPTION_ALGO].count + workload_spec_item_count(settings->workload_spec);
    char others[256] = "";
    bool known = false;
    for (int i = 0; i < algorithms; i++) {
        const tutti_algorithm *algorithm = named_algorithm(settings, i);
        if (!algorithm)
            continue;
        for (int j = 0; j < TUTTI_MOST_PARAMETERS && algorithm->parameters[j].name; j++)
            add_suggestion(others, sizeof others, algorithm->parameters[j].name);
        const int index = algorithm_parameter_index(algorithm, name);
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

/* Unless told otherwise, a lone algorithm is proved at its parameters' limits too. */
static bool add_parameter_limits(settings *settings, status *status)
{
    const value_list *algorithms = &settings->lists[OPTION_ALGO];
    const tutti_algorithm *algorithm =
        algorithms->count == 1 ? algorithms->items[0].algorithm : NULL;
    for (int i = 0; algorithm && i < TUTTI_MOST_PARAMETERS; i++) {
        const tutti_knob *knob = &algorithm->parameters[i];
        if (!knob->name ||
            !settings_assign(settings, OPTION_PARAM, knob->name, &(struct status){0}))
            continue; /* the user has set it */
        char values[64];
        snprintf(values, sizeof values, "%d", knob->initial);
        if (knob->least < knob->initial)
            text_append(values, sizeof values, ",%d", knob->least);
        if (knob->most > knob->initial)
            text_append(values, sizeof values, ",%d", knob->most);
        if (!settings_add(settings, OPTION_PARAM, values, status))
            return false;
    }
    return true;
}

static bool check_names_differ(const value_list *algorithms, status *status)
{
    for (const value *a = algorithms->items; a < algorithms->items + algorithms->count; a++)
        for (const value *b = algorithms->items;
             a->algorithm && is_algorithm_file(a->text) && b < a; b++)
            if (b->algorithm && strcmp(a->algorithm->name, b->algorithm->name) == 0 &&
                strcmp(a->text, b->text) != 0)
                return reject(status,
                              "--algo: %s and %s are both called %s, so their rows could not be "
                              "told apart; rename one",
                              b->text, a->text, a->algorithm->name);
    return true;
}

static bool check_options_are_used(const experiment *experiment, status *status)
{
    const settings *settings = &experiment->settings;
    for (int i = 0; i < MAX_PARAMETERS; i++)
        if (settings->lists[FIRST_PARAMETER + i].count &&
            !check_parameter(settings, settings->parameter_names[i],
                             &settings->lists[FIRST_PARAMETER + i], status))
            return add_context(status, "--param");

    bool uses_counts = false;
    for (int i = 0; i < settings->lists[OPTION_COLLECTIVE].count; i++)
        uses_counts |=
            collective_has_counts((collective)settings->lists[OPTION_COLLECTIVE].items[i].number);
    return uses_counts || !experiment->given[OPTION_COUNTS] ||
           reject(status, "--counts: only --collective alltoallv takes counts");
}

static bool read_no_verify(experiment *experiment, status *status)
{
    if (!option_applies(OPTION_NO_VERIFY, experiment->command))
        return true;
    experiment->skips_proofs = experiment_value(experiment, OPTION_NO_VERIFY)->number;
    return experiment->given[OPTION_NO_VERIFY] ||
           read_verify_variable(&experiment->skips_proofs, status);
}

bool experiment_create(experiment *experiment, command command, settings *settings, status *status)
{
    *experiment = (struct experiment){.command = command, .settings = *settings};
    *settings = (struct settings){0};
    if (!fill_in_defaults(experiment, status) ||
        !check_backends(&experiment->settings.lists[OPTION_BACKEND], status) ||
        !source_check(&experiment->settings, experiment->given, status) ||
        !check_options_are_used(experiment, status) || !read_no_verify(experiment, status) ||
        !check_names_differ(&experiment->settings.lists[OPTION_ALGO], status) ||
        (command == COMMAND_VERIFY && !add_parameter_limits(&experiment->settings, status)))
        return false;

    double points = 1;
    for (int i = 0; i < SETTING_COUNT; i++)
        if (experiment->settings.lists[i].count)
            points *= experiment->settings.lists[i].count;
    if (points > MAX_POINTS)
        return reject(status, "the lists multiply to %.0f points, past the limit of %d", points,
                      MAX_POINTS);
    experiment->points = (int)points;
    return true;
}

bool experiment_check_one_point(const experiment *experiment, const char *what, status *status)
{
    const point first = experiment_point(experiment, 0);
    for (int i = 0; i < SETTING_COUNT; i++)
        if (experiment->settings.lists[i].count > 1 && first.values[i])
            return reject(status, "%s is for one point, so give one value for --%s", what,
                          setting_name(i));
    return true;
}

int experiment_jobs(const experiment *experiment, int cores)
{
    if (experiment->command != COMMAND_SIM)
        return 1;
    const int asked = (int)experiment_value(experiment, OPTION_CORES)->number;
    return asked ? asked : cores;
}

void experiment_free(experiment *experiment)
{
    settings_free(&experiment->settings);
}
