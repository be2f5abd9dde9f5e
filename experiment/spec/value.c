/* The table of the kinds of value, and each kind's parser. */
#include "value.h"

#include "counts_file.h"
#include "fabric/layout.h"
#include "files.h"
#include "formats/machine_file.h"
#include "formats/topology_file.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/view.h"
#include "replay_source.h"
#include "training/model_config.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Parsers. Each reads the value's `text`, and may respell it. ---- */

static bool set_text(value *value, const char *text, status *status)
{
    char *copy = strdup(text);
    free(value->text);
    value->text = copy;
    return copy || out_of_memory(status);
}

static bool read_count(const option *option, value *value, status *status)
{
    if (!option->is_binary)
        return parse_count(value->text, option->least, option->most, &value->number, status);
    return parse_binary_count(value->text, option->least, option->most, &value->number, status) &&
           set_text(value, value_format_number(option, value->number).text, status);
}

static bool read_size(const option *option, value *value, status *status)
{
    return parse_size(value->text, option->least, option->most, &value->number, status);
}

static bool read_ratio(const option *option, value *value, status *status)
{
    return parse_ratio(value->text, &value->real, status) &&
           (value->real >= 1 || option != &options[OPTION_OVERSUBSCRIPTION] ||
            !strchr(value->text, ':') ||
            reject(status,
                   "'%s' is read both ways; write %g for uplinks that are short of the NICs, or %g "
                   "for ones that exceed them",
                   value->text, 1 / value->real, value->real));
}

static bool read_percent(const option *option, value *value, status *status)
{
    (void)option;
    return parse_percent(value->text, &value->real, status);
}

static bool read_time(const option *option, value *value, status *status)
{
    (void)option;
    return parse_time(value->text, &value->real, status) &&
           (value->real > 0 || reject(status, "it must be more than 0"));
}

static bool read_switch(const option *option, value *value, status *status)
{
    (void)option;
    bool on = false;
    const bool read = parse_switch(value->text, &on, status);
    value->number = on;
    return read;
}

static bool set_choice(const option *option, int index, value *value, status *status)
{
    const char *name = option->choices(index), *pin = strchr(name, ':');
    if (option->kind == VALUE_ALGORITHM) {
        const int built_in = name_index(pin ? pin + 1 : name, algorithm_name);
        value->algorithm_choice = index;
        value->algorithm = built_in < 0 ? NULL : built_in_algorithms[built_in];
    } else {
        value->number = index;
    }
    return set_text(value, name, status);
}

bool find_machine_parameter(const char *name, int *index, status *status)
{
    if (name_find("machine parameter", name, machine_parameter_name, index, status))
        return true;
    if (!strchr(status->message, '?')) /* there is no near name to suggest */
        text_append(status->message, sizeof status->message, "; see 'tutti list parameters'");
    return false;
}

static bool read_choice(const option *option, value *value, status *status)
{
    int index;
    return (option->choices == machine_parameter_name
                ? find_machine_parameter(value->text, &index, status)
                : name_find("name", value->text, option->choices, &index, status)) &&
           set_choice(option, index, value, status);
}

static bool read_fabric(const option *option, value *value, status *status)
{
    (void)option;
    return fabric_kind_parse(value->text, &value->fabric, &value->torus, status) &&
           set_text(value, fabric_kind_format(value->fabric, &value->torus).text, status);
}

/* Where a name is unknown, a file of that name with this ending may have been meant. */
static bool suggest_file(const char *name, const char *ending, status *status)
{
    char path[256];
    snprintf(path, sizeof path, "./%s%s", name ? name : "", ending);
    return name && access(path, F_OK) == 0 &&
           reject(status, "unknown name '%s'; did you mean the file '%s'?", name, path);
}

static bool read_algorithm(const option *option, value *value, status *status)
{
    if (is_algorithm_file(value->text))
        return (value->algorithm =
                    algorithm_load(value->text, &value->required_shape, &value->digest, status));
    return read_choice(option, value, status) || suggest_file(value->text, ".c", status);
}

static bool read_machine(const option *option, value *value, status *status)
{
    (void)option;
    const int preset = name_index(value->text, machine_preset_name);
    return (preset < 0 || set_text(value, machine_preset_name(preset), status)) &&
           ((value->machine = malloc(sizeof *value->machine)) || out_of_memory(status)) &&
           (machine_load(value->machine, value->text, status) ||
            (access(value->text, F_OK) != 0 && suggest_file(value->text, ".yaml", status)));
}

static bool read_counts(const option *option, value *value, status *status)
{
    (void)option;
    if (!(value->counts = counts_read(value->text, status)))
        return false;
    value->digest = file_digest(value->text);
    return true;
}

static bool read_layout(const option *option, value *value, status *status)
{
    (void)option;
    layout layout;
    const bool valid = layout_create(&layout, &(shape){.text = value->text}, status);
    value->number = layout.ranks;
    layout_free(&layout);
    return valid;
}

static bool read_topology(const option *option, value *value, status *status)
{
    (void)option;
    if (!(value->topology = topology_read(value->text, status)))
        return false;
    value->digest = value->topology->digest;
    return true;
}

static bool read_model(const option *option, value *value, status *status)
{
    (void)option;
    const int preset = name_index(value->text, model_preset_name);
    return (preset < 0 || set_text(value, model_preset_name(preset), status)) &&
           ((value->model = malloc(sizeof *value->model)) || out_of_memory(status)) &&
           transformer_load(value->model, value->text, &value->digest, status);
}

static bool read_recording(const option *option, value *value, status *status)
{
    (void)option;
    return (value->recording = recording_load(value->text, &value->digest, status));
}

static bool read_faults(const option *option, value *value, status *status)
{
    (void)option;
    return ((value->faults = malloc(sizeof *value->faults)) || out_of_memory(status)) &&
           faults_parse(value->text, value->faults, status);
}

static bool read_scheduled_signal(const option *option, value *value, status *status)
{
    (void)option;
    char copy[64], *time = copy;
    snprintf(copy, sizeof copy, "%s", value->text);
    char *last = strsep(&time, "@"), *first = strsep(&last, "-");
    int64_t from = 0, to = 0;
    if (!time)
        return reject(status, "'%s' is not ranks@time, such as 3@2s or 8-15@500ms", value->text);
    const bool read =
        parse_count(text_trim(first), 0, MAX_RANKS - 1, &from, status) &&
        parse_count(text_trim(last ? last : first), from, MAX_RANKS - 1, &to, status) &&
        parse_time(text_trim(time), &value->scheduled_signal.after_us, status);
    value->scheduled_signal.first = (int)from;
    value->scheduled_signal.last = (int)to;
    return read;
}

/* ---- Hashing and freeing ---- */

static uint64_t hash_number(const value *value)
{
    return (uint64_t)value->number;
}

static uint64_t hash_real(const value *value)
{
    return hash_bytes(&value->real, sizeof value->real);
}

static uint64_t hash_source(const value *value)
{
    return hash_in(hash_text(value->text), value->digest);
}

static void free_machine(value *value)
{
    free(value->machine);
}

static void free_counts(value *value)
{
    free(value->counts);
}

static void free_topology(value *value)
{
    topology_free(value->topology);
}

static void free_model(value *value)
{
    free(value->model);
}

static void free_recording(value *value)
{
    recording_free(value->recording);
}

static void free_faults(value *value)
{
    free(value->faults);
}

/* ---- The table ---- */

static const struct {
    bool (*parse)(const option *option, value *value, status *status); /* NULL for plain text */
    uint64_t (*hash)(const value *value);
    void (*release)(value *value); /* NULL if it owns only its text */
    bool is_large;
} kinds[] = {
    [VALUE_COUNT] = {read_count, hash_number, NULL, false},
    [VALUE_SIZE] = {read_size, hash_number, NULL, false},
    [VALUE_RATIO] = {read_ratio, hash_real, NULL, false},
    [VALUE_PERCENT] = {read_percent, hash_real, NULL, false},
    [VALUE_TIME] = {read_time, hash_real, NULL, false},
    [VALUE_SWITCH] = {read_switch, hash_number, NULL, false},
    [VALUE_CHOICE] = {read_choice, hash_number, NULL, false},
    [VALUE_FABRIC] = {read_fabric, hash_source, NULL, false},
    [VALUE_MACHINE] = {read_machine, hash_source, free_machine, true},
    [VALUE_ALGORITHM] = {read_algorithm, hash_source, NULL, true},
    [VALUE_COUNTS] = {read_counts, hash_source, free_counts, true},
    [VALUE_LAYOUT] = {read_layout, hash_source, NULL, false},
    [VALUE_TOPOLOGY] = {read_topology, hash_source, free_topology, true},
    [VALUE_MODEL] = {read_model, hash_source, free_model, true},
    [VALUE_RECORDING] = {read_recording, hash_source, free_recording, true},
    [VALUE_SCHEDULED_SIGNAL] = {read_scheduled_signal, hash_source, NULL, false},
    [VALUE_FAULTS] = {read_faults, hash_source, free_faults, true},
    [VALUE_ASSIGNMENT] = {NULL, hash_source, NULL, false},
    [VALUE_TEXT] = {NULL, hash_source, NULL, false},
};

/* An initialiser would clear only the union's first member. */
static void clear(value *value, value_kind kind)
{
    memset(value, 0, sizeof *value);
    value->kind = kind;
}

bool value_parse(const option *option, const char *text, value *value, status *status)
{
    clear(value, option->kind);
    if (!*text)
        return reject(status, "a value is missing");
    if (text_line_not_utf8(text)) /* the store and JSON hold nothing else */
        return reject(status, "the value is not UTF-8 text");
    const bool is_file = value_is_path(option, text) && access(text, F_OK) == 0;
    if (!is_file && !alias_resolve(&text, option->aliases, status))
        return false;
    const bool is_auto = option->has_auto && name_matches(text, "auto");
    return set_text(value, text, status) && (is_auto || !kinds[value->kind].parse ||
                                             kinds[value->kind].parse(option, value, status));
}

bool value_from_number(const option *option, int64_t number, value *value, status *status)
{
    clear(value, option->kind);
    if (option->choices)
        return set_choice(option, (int)number, value, status);
    const int64_t most = option->kind == VALUE_SWITCH ? 1 : option->most;
    if (number < option->least || number > most)
        return reject(status,
                      "%" PRId64 " is out of range; it must be from %" PRId64 " to %" PRId64,
                      number, option->least, most);
    value->number = number;
    return set_text(value, value_format_number(option, number).text, status);
}

size_text value_format_number(const option *option, int64_t number)
{
    size_text word;
    if (option->kind == VALUE_SIZE)
        word = format_size(number);
    else if (option->kind == VALUE_SWITCH)
        snprintf(word.text, sizeof word.text, "%s", number ? "true" : "false");
    else if (option->choices)
        snprintf(word.text, sizeof word.text, "%s", option->choices((int)number));
    else
        snprintf(word.text, sizeof word.text, "%" PRId64, number);
    return word;
}

uint64_t value_hash(const value *value)
{
    return kinds[value->kind].hash(value);
}

void value_free(value *value)
{
    free(value->text);
    if (kinds[value->kind].release)
        kinds[value->kind].release(value);
}

bool value_is_large(const option *option)
{
    return kinds[option->kind].is_large;
}

bool value_is_path(const option *option, const char *text)
{
    return option->kind == VALUE_COUNTS || option->kind == VALUE_TOPOLOGY ||
           option->kind == VALUE_RECORDING ||
           (option->kind == VALUE_ALGORITHM && is_algorithm_file(text)) ||
           (option->kind == VALUE_MODEL && name_index(text, model_preset_name) < 0) ||
           (option->kind == VALUE_MACHINE && name_index(text, machine_preset_name) < 0);
}
