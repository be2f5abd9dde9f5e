/* Building the point that simulates each measured row, from the row's cells and the flags. */
#include "matched_rows.h"

#include "choices.h"
#include "import/nccl_env.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/view.h"
#include "results/assignments.h"
#include "results/row.h"
#include "store/query.h"
#include "store/row_filter.h"

#include <stdlib.h>
#include <string.h>

/* The columns that give an option its value. Where a row's cell is null, the option keeps the value
 * of its flag, or else its default. */
static const struct {
    option_id option;
    const char *column;
} column_options[] = {
    {OPTION_NAME, "experiment"},
    {OPTION_LAYOUT, "layout"},
    {OPTION_NODES, "nodes"},
    {OPTION_GPUS_PER_NODE, "gpus_per_node"},
    {OPTION_NODES_PER_RACK, "nodes_per_rack"},
    {OPTION_FABRIC, "fabric"},
    {OPTION_ROUTING, "routing"},
    {OPTION_OVERSUBSCRIPTION, "oversubscription"},
    {OPTION_FAULT, "faults"},
    {OPTION_PLACEMENT, "placement"},
    {OPTION_SEED, "seed"},
    {OPTION_COLLECTIVE, "collective"},
    {OPTION_ROOT, "root"},
    {OPTION_IN_PLACE, "in_place"},
    {OPTION_PROTO, "proto"},
    {OPTION_DTYPE, "dtype"},
    {OPTION_OP, "op"},
    {OPTION_CHUNK, "chunk_bytes"},
    {OPTION_SIZE, "bytes"},
};

/* Rows that name no racks, but had several, had them from their launcher. */
static const char measured_rows[] =
    "SELECT *, coalesce(nodes_per_rack, iif(racks > 1 AND coalesce(layout, topology) IS NULL,"
    "  (nodes + racks - 1) / racks, NULL)) AS nodes_per_rack "
    "FROM chosen WHERE backend <> 'sim' AND status = 'ok' AND time_us > 0 "
    "ORDER BY experiment, backend, hardware, collective, ranks, nodes, racks, layout, placement, "
    "  fabric, routing, oversubscription, faults, overrides, in_place, dtype, op, root, "
    "  coalesce(chosen_by, algo), iif(backend = 'nccl', params, NULL), bytes, id";

static bool make_value(int setting, const char *text, int64_t number, value *made, status *status)
{
    const option *option = &options[setting_option(setting)];
    if (!text)
        return value_from_number(option, number, made, status);
    return value_parse(option, text, made, status) &&
           (setting < FIRST_OVERRIDE ||
            machine_set(&(machine){0}, setting - FIRST_OVERRIDE, text, status));
}

/* Chooses the value that has the text or, if that is NULL, the number. Each value is made once,
 * since that may mean reading a file. */
static bool choose(matched_rows *matched_rows, choices *choices, int setting, const char *text,
                   int64_t number, status *status)
{
    const uint64_t key = hash_in(hash_in((uint64_t)setting, text != NULL),
                                 text ? hash_text(text) : (uint64_t)number);
    const int place = index_map_get(&matched_rows->value_numbers, key);
    if (place >= 0 && place < matched_rows->values.count) {
        choices->values[setting] = matched_rows->values.items[place];
        return true;
    }
    value *made = place < 0 ? NULL : calloc(1, sizeof *made);
    if (!made || !array_append(&matched_rows->values, made)) {
        free(made);
        return out_of_memory(status);
    }
    choices->values[setting] = made;
    return make_value(setting, text, number, made, status) ||
           add_context(status, "its %s", setting_name(setting));
}

/* For a name or a path. */
static bool choose_text(matched_rows *matched_rows, choices *choices, option_id option,
                        const char *text, status *status)
{
    return choose(matched_rows, choices, (int)option, text, 0, status);
}

static bool choose_number(matched_rows *matched_rows, choices *choices, option_id option,
                          int64_t number, status *status)
{
    return choose(matched_rows, choices, (int)option, NULL, number, status);
}

static bool choose_real(matched_rows *matched_rows, choices *choices, option_id option,
                        double number, status *status)
{
    char text[32];
    snprintf(text, sizeof text, "%.15g", number);
    return choose_text(matched_rows, choices, option, text, status);
}

/* A store must never cause code to be loaded, so a plugin must be named by --algo. */
static const value *plugin_of(const matched_rows *matched_rows, const json_t *row)
{
    const value_list *given = &matched_rows->experiment.settings.lists[OPTION_ALGO];
    for (const value *value = given->items; value < given->items + given->count; value++)
        if (value->algorithm && !value_is_nccl(value) &&
            strcmp(value->algorithm->name, row_text(row, "algo")) == 0)
            return value;
    return NULL;
}

const char *matched_rows_variables(const json_t *row)
{
    return strcmp(row_text(row, "backend"), "nccl") == 0 ? row_text(row, "params") : "";
}

/* Declines a row whose collective or operator Tutti lacks. */
static bool check_call(const json_t *row, status *status)
{
    const char *collective = row_text(row, "collective"), *op = row_text(row, "op");
    if (name_index(collective, collective_name) < 0)
        return decline(status, "Tutti lacks their collective, %s", collective);
    return !*op || name_index(op, op_name) >= 0 ||
           decline(status, "Tutti lacks their operator, %s", op);
}

/* Why the row cannot be simulated, or NULL. It may be the message in `status`. */
static const char *reason_to_skip(const matched_rows *matched_rows, const json_t *row,
                                  status *status)
{
    const char *algorithm = row_text(row, "algo");
    const int collective = name_index(row_text(row, "collective"), collective_name);
    if (*row_text(row, "job"))
        return "they are of a workload; 'tutti sim' takes the same scenario";
    if (!check_call(row, status))
        return status->message;
    if (row_number(row, "registered") != 0)
        return "registered buffers are not simulated";
    if (!json_is_integer(json_object_get(row, "count")))
        return "their counts came from a file";
    if (strcmp(row_text(row, "backend"), "nccl") == 0 &&
        collective_has_counts((enum collective)collective))
        return "a log does not say what each rank of an all-to-all-v sent to each";
    if (!*row_text(row, "layout") &&
        row_number(row, "ranks") != row_number(row, "nodes") * row_number(row, "gpus_per_node"))
        return "their nodes have different numbers of ranks";
    if (*algorithm && !*matched_rows_variables(row) && name_index(algorithm, algorithm_name) < 0 &&
        !plugin_of(matched_rows, row))
        return "their algorithm is not built in; name its file, as in --algo all,nccl,./mine.c";
    return NULL;
}

static const char *likely_machine(const json_t *row)
{
    static const char *const presets[][2] = {
        {"A100", "dgx-a100"}, {"H200", "dgx-h200"}, {"GB200", "gb200-nvl72"}, {"B200", "dgx-b200"}};
    for (int i = 0; i < COUNT_OF(presets); i++)
        if (strstr(row_text(row, "hardware"), presets[i][0]))
            return presets[i][1];
    return options[OPTION_MACHINE].initial;
}

/* Binds what the run's --set changed, but for the parameters that this command's --set gives. */
static bool bind_overrides(matched_rows *matched_rows, const json_t *row, choices *choices,
                           status *status)
{
    json_t *overrides = assignments_in_list(row_text(row, "overrides"));
    bool is_bound = overrides || out_of_memory(status);
    for (int i = 0; is_bound && i < MACHINE_PARAMETERS; i++) {
        const char *text = row_text(overrides, machine_parameter_name(i));
        if (*text && !choices->values[FIRST_OVERRIDE + i])
            is_bound = choose(matched_rows, choices, FIRST_OVERRIDE + i, text, 0, status);
    }
    json_decref(overrides);
    return is_bound;
}

static bool bind_cluster(matched_rows *matched_rows, const json_t *row, choices *choices,
                         FILE *remarks, status *status)
{
    const bool *given = matched_rows->experiment.given;
    const char *machine = row_text(row, "machine"), *topology = row_text(row, "topology");
    const int known_before = matched_rows->values.count;
    const char *own_machine = *machine ? machine : likely_machine(row);
    if (!given[OPTION_MACHINE] &&
        !choose_text(matched_rows, choices, OPTION_MACHINE, own_machine, status))
        return false;
    if (remarks && !*machine && matched_rows->values.count > known_before)
        fprintf(remarks, "tutti: assuming --machine %s for %s\n", own_machine,
                *row_text(row, "hardware") ? row_text(row, "hardware") : "unnamed hardware");
    /* Another machine, such as a fitted one, takes the place of the run's --set too. */
    if (strcmp(choices->values[OPTION_MACHINE]->text, own_machine) == 0 &&
        !bind_overrides(matched_rows, row, choices, status))
        return false;
    if (*row_text(row, "layout"))
        choices->values[OPTION_TOPOLOGY] = NULL;
    return given[OPTION_TOPOLOGY] || !*topology ||
           choose_text(matched_rows, choices, OPTION_TOPOLOGY, topology, status);
}

static bool bind_call(matched_rows *matched_rows, const json_t *row, choices *choices,
                      status *status)
{
    for (int i = 0; i < COUNT_OF(column_options); i++) {
        const json_t *cell = json_object_get(row, column_options[i].column);
        const option_id option = column_options[i].option;
        if (json_is_null(cell) && matched_rows->experiment.settings.lists[option].count > 1)
            return reject(status, "--%s takes one value here, not a list", options[option].name);
        if (json_is_string(cell) &&
            !choose_text(matched_rows, choices, option, json_string_value(cell), status))
            return false;
        if (json_is_real(cell) &&
            !choose_real(matched_rows, choices, option, json_real_value(cell), status))
            return false;
        if (json_is_integer(cell) &&
            !choose_number(matched_rows, choices, option, json_integer_value(cell), status))
            return false;
    }
    const int channels = row_offered_channels(row);
    if (channels && !choose_number(matched_rows, choices, OPTION_CHANNELS, channels, status))
        return false;
    const char *algorithm = *matched_rows_variables(row) ? "" : row_text(row, "algo");
    if (!*algorithm)
        return choose_number(matched_rows, choices, OPTION_ALGO, ALGO_NCCL, status);
    return (choices->values[OPTION_ALGO] = plugin_of(matched_rows, row)) ||
           choose_text(matched_rows, choices, OPTION_ALGO, algorithm, status);
}

/* Reads the column `params`, such as "radix=4,lanes=2". */
static void take_parameters(call *call, const char *text)
{
    char copy[STATUS_MESSAGE_BYTES], *rest = copy;
    snprintf(copy, sizeof copy, "%s", text);
    while (rest) {
        char *number = strsep(&rest, ",");
        const int knob = algorithm_parameter_index(call->algorithm, strsep(&number, "="));
        if (knob >= 0 && number) {
            const tutti_knob *limits = &call->algorithm->parameters[knob];
            call->has_parameter[knob] = true;
            call->parameters[knob] =
                (int)MIN(MAX(strtol(number, NULL, 10), limits->least), limits->most);
        }
    }
}

/* What the model of NCCL chooses for a point under those settings. */
static bool choose_with_nccl_model(const point *point, nccl_settings settings, call *call,
                                   status *status)
{
    layout layout;
    fabric fabric = {0};
    tutti_view *view = NULL;
    *call = point->call;
    bool chosen = layout_create(&layout, &point->shape, status);
    const fabric_config fabric_config = point_fabric_config(point, &layout);
    chosen = chosen && view_check_ranks(layout.ranks, status) &&
             fabric_create(&fabric, &fabric_config, status) &&
             (view = view_of_fabric(&fabric, call, status)) &&
             choose_as_nccl(call, settings, view, &fabric, status);
    free(view);
    fabric_free(&fabric);
    layout_free(&layout);
    return chosen;
}

/* Chooses the value of --algo that pins NCCL to the algorithm, such as nccl:ring. */
static bool choose_pin(matched_rows *matched_rows, choices *choices,
                       const tutti_algorithm *algorithm, status *status)
{
    for (int pin = FIRST_NCCL_PIN; pin < FIRST_ALGO; pin++)
        if (strcmp(options[OPTION_ALGO].choices(pin) + strlen("nccl:"), algorithm->name) == 0)
            return choose_number(matched_rows, choices, OPTION_ALGO, pin, status);
    return decline(status, "the model of NCCL cannot be pinned to %s", algorithm->name);
}

/* Binds all that NCCL would choose with the variables of an imported row. Declines the row if the
 * model of NCCL cannot follow them. */
static bool bind_variables(matched_rows *matched_rows, const json_t *row, choices *choices,
                           status *status)
{
    nccl_env env = {0};
    nccl_env_parse(&env, matched_rows_variables(row));
    const nccl_effect effect =
        nccl_env_effect(&env, row_text(row, "collective"), (int)row_number(row, "nodes"),
                        (int)row_number(row, "gpus_per_node"));
    if (*effect.unmodelled)
        return decline(status, "they were run with %s, which the model of NCCL cannot follow",
                       effect.unmodelled);
    const point point = point_of(&matched_rows->experiment, choices);
    const bool is_told =
        point.values[FIRST_OVERRIDE + name_index("fabric.reduces", machine_parameter_name)];
    if (effect.asks_for_collnet && !point.machine.network_reduces && !is_told)
        return decline(
            status,
            "they were run with %s; say whether the network's switches reduce, with --set "
            "fabric.reduces=true or false",
            effect.variables);
    call call;
    if (!choose_with_nccl_model(&point, effect.settings, &call, status))
        return add_context(status, "they were run with %s", effect.variables);
    return choose_pin(matched_rows, choices, call.algorithm, status) &&
           choose_number(matched_rows, choices, OPTION_PROTO, call.protocol, status) &&
           (!call.channels ||
            choose_number(matched_rows, choices, OPTION_CHANNELS, call.channels, status)) &&
           (!call.chunk_bytes ||
            choose_number(matched_rows, choices, OPTION_CHUNK, call.chunk_bytes, status));
}

/* One reading of the measured rows. */
typedef struct row_reader {
    struct matched_rows *matched_rows;
    matched_row_callback *on_row;
    void *context;
    FILE *remarks;   /* or NULL */
    json_t *skipped; /* how many rows for each reason, or NULL */
} row_reader;

static bool skip_row(const row_reader *reader, const char *reason)
{
    if (reader->skipped)
        json_object_set_new(reader->skipped, reason,
                            json_real(row_number(reader->skipped, reason) + 1));
    return true;
}

static bool match_row(void *context, json_t *row, status *status)
{
    const row_reader *reader = context;
    matched_rows *matched_rows = reader->matched_rows;
    const char *reason = reason_to_skip(matched_rows, row, status);
    if (reason)
        return skip_row(reader, reason);
    choices choices = experiment_choices(&matched_rows->experiment, 0);
    if (!bind_cluster(matched_rows, row, &choices, reader->remarks, status) ||
        !bind_call(matched_rows, row, &choices, status))
        return add_context(status, "row %.0f", row_number(row, "id"));
    if (*matched_rows_variables(row) && !bind_variables(matched_rows, row, &choices, status))
        return status->code == STATUS_UNSUPPORTED && skip_row(reader, status->message);
    point point = point_of(&matched_rows->experiment, &choices);
    take_parameters(&point.call, row_text(row, "params"));
    return reader->on_row(reader->context, row, &point, status);
}

static bool read_rows(row_reader *reader, status *status)
{
    return query_each(reader->matched_rows->snapshot, measured_rows, NULL, match_row, reader,
                      status);
}

bool matched_rows_each(matched_rows *matched_rows, matched_row_callback *on_row, void *context,
                       status *status)
{
    return read_rows(&(row_reader){matched_rows, .on_row = on_row, .context = context}, status);
}

static bool keep_row(void *context, json_t *row, const point *point, status *status)
{
    matched_rows *matched_rows = context;
    return (array_append(&matched_rows->points, *point) &&
            json_array_append(matched_rows->rows, row) == 0) ||
           out_of_memory(status);
}

bool matched_rows_load(matched_rows *matched_rows, status *status)
{
    return matched_rows_each(matched_rows, keep_row, matched_rows, status);
}

static bool count_row(void *count, json_t *row, const point *point, status *status)
{
    (void)row, (void)point, (void)status;
    ++*(int *)count;
    return true;
}

static bool count_rows(matched_rows *matched_rows, FILE *remarks, status *status)
{
    json_t *skipped = json_object();
    const bool read = read_rows(
        &(row_reader){matched_rows, count_row, &matched_rows->count, remarks, skipped}, status);
    for (void *at = json_object_iter(skipped); at; at = json_object_iter_next(skipped, at))
        fprintf(remarks, "tutti: skipped %.0f of the rows: %s\n",
                json_real_value(json_object_iter_value(at)), json_object_iter_key(at));
    const bool has_skipped = json_object_size(skipped);
    json_decref(skipped);
    return read &&
           (matched_rows->count || reject(status, "there is no measured row to simulate; %s",
                                          has_skipped ? "all that were chosen are skipped"
                                                      : "'tutti import' and 'tutti run' add them"));
}

/* Clears all options but those that describe the cluster, and --algo, which may name plugins. */
static bool keep_cluster_options(settings *settings, status *status)
{
    for (int id = 0; id < SETTING_COUNT; id++) {
        const bool is_option = id < OPTION_COUNT;
        const bool is_kept = is_option ? option_applies((option_id)id, COMMAND_COMPARE) &&
                                             id != OPTION_NODES && id != OPTION_COLLECTIVE &&
                                             id != OPTION_SIZE && id != OPTION_BACKEND &&
                                             id != OPTION_WHERE
                                       : id < FIRST_PARAMETER;
        bool may_be_list = id == OPTION_ALGO;
        for (int i = 0; i < COUNT_OF(column_options); i++)
            may_be_list |= (int)column_options[i].option == id;
        if (!is_kept)
            settings_clear(settings, id);
        else if (!may_be_list && settings->lists[id].count > 1)
            return reject(status, "--%s takes one value here, not a list",
                          is_option ? options[id].name : "set");
    }
    return settings_add(settings, OPTION_SIZE, "0", status);
}

bool matched_rows_find(matched_rows *matched_rows, settings *settings, FILE *remarks,
                       status *status)
{
    *matched_rows = (struct matched_rows){
        .rows = json_array(), .snapshot = selection_open(settings, COMMAND_COMPARE, status)};
    const bool found = matched_rows->snapshot && keep_cluster_options(settings, status) &&
                       experiment_create(&matched_rows->experiment, COMMAND_SIM, settings, status);
    for (int i = 0; i < COUNT_OF(column_options); i++)
        matched_rows->experiment.given[column_options[i].option] = true;
    return found && count_rows(matched_rows, remarks, status);
}

void matched_rows_free(matched_rows *matched_rows)
{
    for (int i = 0; i < matched_rows->values.count; i++) {
        value_free(matched_rows->values.items[i]);
        free(matched_rows->values.items[i]);
    }
    free(matched_rows->values.items);
    index_map_free(&matched_rows->value_numbers);
    free(matched_rows->points.items);
    json_decref(matched_rows->rows);
    sqlite3_close(matched_rows->snapshot);
    experiment_free(&matched_rows->experiment);
}
