#include "options.h"

#include "layout.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/call.h"
#include "plan/program.h"
#include "text.h"
#include "units.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define DEFINE_CHOICES(function, ...)                           \
    static const char *function(int index)                      \
    {                                                           \
        static const char *const names[] = {__VA_ARGS__, NULL}; \
        return names[index];                                    \
    }

DEFINE_CHOICES(backend_name, "auto", "cuda", "host")
DEFINE_CHOICES(engine_choice, "auto", "exact", "fast")
DEFINE_CHOICES(fabric_choice, "leaf-spine")
DEFINE_CHOICES(routing_choice, "adaptive")
DEFINE_CHOICES(proto_choice, "auto", "simple")
DEFINE_CHOICES(format_choice, "table", "json", "csv")

static const char *algo_choice(int index)
{
    return index == ALGO_AUTO  ? "auto"
           : index == ALGO_ALL ? "all"
                               : algorithm_name(index - ALGO_BUILT_IN);
}

const option options[OPTION_COUNT] = {
    [OPTION_MACHINE] = {"machine", "dgx-h100", "a preset (tutti list machines) or a file",
                        .kind = VALUE_MACHINE},
    [OPTION_NODES] = {"nodes", "1", "how many nodes", .kind = VALUE_COUNT, 1, MOST_NODES},
    [OPTION_GPUS_PER_NODE] = {"gpus-per-node", NULL, "ranks on each node (default: the machine's)",
                              .kind = VALUE_COUNT, 1, MOST_GPUS_PER_NODE},
    [OPTION_NODES_PER_RACK] = {"nodes-per-rack", NULL,
                               "nodes in each rack (default: the machine's)", .kind = VALUE_COUNT,
                               1, MOST_NODES},
    [OPTION_LAYOUT] = {"layout", NULL, "ranks per node, with / between racks: 8+7/8/4+4",
                       .kind = VALUE_LAYOUT},
    [OPTION_FABRIC] = {"fabric", "leaf-spine", "the network", .kind = VALUE_CHOICE,
                       .choices = fabric_choice, .only_for = COMMAND_SIM},
    [OPTION_ROUTING] = {"routing", "adaptive", "how traffic spreads over uplinks",
                        .kind = VALUE_CHOICE, .choices = routing_choice, .only_for = COMMAND_SIM},
    [OPTION_OVERSUBSCRIPTION] = {"oversubscription", "1", "a rack's NIC rate over its uplinks'",
                                 .kind = VALUE_RATIO, .only_for = COMMAND_SIM},
    [OPTION_PLACEMENT] = {"placement", "block", "how consecutive nodes fall on racks",
                          .kind = VALUE_CHOICE, .choices = placement_name},
    [OPTION_SEED] = {"seed", "1", "for random placement and test data", .kind = VALUE_COUNT, 0,
                     UINT32_MAX},
    [OPTION_SET] = {"set", NULL, "overrides a machine parameter: nic.rate=400Gb/s,800Gb/s",
                    .kind = VALUE_ASSIGNMENT, .only_for = COMMAND_SIM},
    [OPTION_COLLECTIVE] = {"collective", "all_reduce", "what to do", .kind = VALUE_CHOICE,
                           .choices = collective_name},
    [OPTION_ALGO] = {"algo", "auto", "how to do it", .kind = VALUE_CHOICE, .choices = algo_choice},
    [OPTION_SIZE] = {"size", "1K..256M", "bytes in a rank's buffer", .kind = VALUE_SIZE, 0, TIB},
    [OPTION_IN_PLACE] = {"in-place", "false", "use one buffer for input and output",
                         .kind = VALUE_SWITCH},
    [OPTION_CHUNK] = {"chunk", "auto", "the largest payload of one message", .kind = VALUE_SIZE,
                      GRAIN_BYTES, TIB, .has_auto = true},
    [OPTION_CHANNELS] = {"channels", "auto", "how many shares move side by side",
                         .kind = VALUE_COUNT, 1, MOST_CHANNELS, .has_auto = true},
    [OPTION_PROTO] = {"proto", "auto", "the protocol", .kind = VALUE_CHOICE,
                      .choices = proto_choice},
    [OPTION_DTYPE] = {"dtype", "float32", "the elements' type", .kind = VALUE_CHOICE,
                      .choices = type_name},
    [OPTION_OP] = {"op", "sum", "the reduction", .kind = VALUE_CHOICE, .choices = op_name},
    [OPTION_ENGINE] = {"engine", "auto", "a flow per message, or an estimate", .kind = VALUE_CHOICE,
                       .choices = engine_choice, .only_for = COMMAND_SIM},
    [OPTION_BACKEND] = {"backend", "auto", "where the buffers live", .kind = VALUE_CHOICE,
                        .choices = backend_name, .only_for = COMMAND_RUN},
    [OPTION_ITERS] = {"iters", "20", "timed repeats", .kind = VALUE_COUNT, 1, 100000000,
                      .only_for = COMMAND_RUN},
    [OPTION_TIMEOUT] = {"timeout", "60s", "a limit on set-up and on each collective",
                        .kind = VALUE_TIME, .only_for = COMMAND_RUN},
    [OPTION_DB] = {"db", "tutti.db", "the SQLite store", .kind = VALUE_TEXT, .single = true},
    [OPTION_NAME] = {"name", NULL, "the experiment's name (default: the scenario's)",
                     .kind = VALUE_TEXT, .single = true},
    [OPTION_FORMAT] = {"format", "table", "of standard output", .kind = VALUE_CHOICE,
                       .choices = format_choice, .single = true},
};

const char *option_name(int option)
{
    return option < OPTION_COUNT ? options[option].name : NULL;
}

static bool check_layout(const char *text, status *status)
{
    layout layout;
    const bool valid = layout_create(&layout, &(shape){.text = text}, status);
    layout_free(&layout);
    return valid;
}

/* Text ends up in the store and in JSON, which hold nothing else. */
static bool check_utf8(const char *text, status *status)
{
    json_t *string = json_string(text);
    const bool valid = string != NULL;
    json_decref(string);
    return valid || reject(status, "the value is not UTF-8 text");
}

static bool read_value(const option *option, const char **text, value *value, status *status)
{
    int index;
    bool on;
    switch (option->kind) {
    case VALUE_COUNT:
        return parse_count(*text, option->least, option->most, &value->number, status);
    case VALUE_SIZE:
        return parse_size(*text, option->least, option->most, &value->number, status);
    case VALUE_RATIO:
        return parse_ratio(*text, &value->real, status);
    case VALUE_TIME:
        return parse_time(*text, &value->real, status) &&
               (value->real > 0 || reject(status, "it must be more than 0"));
    case VALUE_SWITCH:
        if (!parse_switch(*text, &on, status))
            return false;
        value->number = on;
        return true;
    case VALUE_CHOICE:
        if (!name_find("name", *text, option->choices, &index, status))
            return false;
        value->number = index;
        *text = option->choices(index);
        return true;
    case VALUE_MACHINE:
        index = name_index(*text, machine_preset_name);
        *text = index < 0 ? *text : machine_preset_name(index);
        value->machine = malloc(sizeof *value->machine);
        return value->machine ? machine_load(value->machine, *text, status) : out_of_memory(status);
    case VALUE_LAYOUT:
        return check_layout(*text, status);
    default:
        return true;
    }
}

bool value_parse(const option *option, const char *text, value *value, status *status)
{
    *value = (struct value){0};
    if (!*text)
        return reject(status, "a value is missing");
    const bool is_auto = option->has_auto && name_matches(text, "auto");
    if (!check_utf8(text, status) || (!is_auto && !read_value(option, &text, value, status)))
        return false;
    value->text = strdup(text);
    return value->text || out_of_memory(status);
}

void value_free(value *value)
{
    free(value->text);
    free(value->machine);
}
