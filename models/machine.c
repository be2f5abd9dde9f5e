#include "machine.h"

#include "keys.h"
#include "layout.h"
#include "numbers.h"
#include "text.h"
#include "units.h"

#include <assert.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef enum quantity { COUNT, TIME, RATE, FRACTION, SWITCH } quantity;

typedef struct parameter {
    const char *name;
    size_t offset;
    quantity quantity;
    int most;            /* of a count */
    const char *omitted; /* the value where a file is silent, or NULL if it must not be */
    const char *help;
} parameter;

#define FIELD(name) offsetof(machine, name)

static const parameter parameters[] = {
    {"node.gpus", FIELD(gpus), COUNT, MOST_GPUS_PER_NODE, NULL, "GPUs in a node, each with a NIC"},
    {"rack.nodes", FIELD(nodes_per_rack), COUNT, MOST_NODES, "1048576", "nodes under one leaf"},
    {"gpu.channels", FIELD(channels), COUNT, 128, "2", "the most that --channels auto uses"},
    {"gpu.launch", FIELD(launch_us), TIME, 0, "0us", "before a collective's first step"},
    {"gpu.step", FIELD(step_us), TIME, 0, "0us", "a step's fixed cost"},
    {"gpu.lane_rate", FIELD(lane_bytes_per_us), RATE, 0, "unlimited", "what one lane can move"},
    {"nvlink.rate", FIELD(nvlink_bytes_per_us), RATE, 0, "unlimited",
     "between a GPU and its node's switch, each way"},
    {"nvlink.latency", FIELD(nvlink_latency_us), TIME, 0, "0us", "between GPUs of a node"},
    {"nvswitch.reduces", FIELD(switch_reduces), SWITCH, 0, "false",
     "whether the switch can reduce and multicast"},
    {"nvswitch.efficiency", FIELD(switch_efficiency), FRACTION, 0, "1",
     "the part of nvlink.rate that it then achieves"},
    {"nic.rate", FIELD(nic_bytes_per_us), RATE, 0, NULL, "of a GPU's NIC, each way"},
    {"nic.latency", FIELD(nic_latency_us), TIME, 0, "0us", "between GPUs on two nodes of a rack"},
    {"nic.message_cost", FIELD(message_us), TIME, 0, "0us",
     "how long each message holds the sender's NIC, besides its bytes"},
    {"spine.latency", FIELD(spine_latency_us), TIME, 0, "0us", "added between racks"},
};
static_assert(COUNT_OF(parameters) == MACHINE_PARAMETERS, "MACHINE_PARAMETERS counts the table");

const char *machine_parameter_name(int parameter)
{
    return parameter < MACHINE_PARAMETERS ? parameters[parameter].name : NULL;
}

const char *machine_parameter_help(int parameter)
{
    return parameters[parameter].help;
}

const char *machine_preset_name(int preset)
{
    return machine_presets[preset].name;
}

static bool parse_into(void *field, const parameter *parameter, const char *value, status *status)
{
    int64_t count;
    switch (parameter->quantity) {
    case COUNT:
        if (!parse_count(value, 1, parameter->most, &count, status))
            return false;
        *(int *)field = (int)count;
        return true;
    case TIME:
        return parse_time(value, field, status);
    case RATE:
        return parse_rate(value, field, status);
    case FRACTION:
        return parse_ratio(value, field, status) &&
               (*(double *)field <= 1 || reject(status, "%s is more than 1", value));
    case SWITCH:
        return parse_switch(value, field, status);
    }
    return false;
}

bool machine_set(machine *machine, int parameter, const char *value, status *status)
{
    const struct parameter *known = &parameters[parameter];
    if (strlen(value) >= MACHINE_VALUE_BYTES)
        return reject(status, "%s: '%.64s' is too long for a value", known->name, value);
    if (!parse_into((char *)machine + known->offset, known, value, status))
        return blame(status, "%s", known->name);
    snprintf(machine->values[parameter], MACHINE_VALUE_BYTES, "%s", value);
    return true;
}

static bool read_parameter(void *context, const key_value *entry, status *status)
{
    machine *machine = context;
    int parameter;
    if (!name_find("machine parameter", entry->key, machine_parameter_name, &parameter, status))
        return false;
    if (*machine->values[parameter])
        return reject(status, "%s: has a second value; to try several, use --set", entry->key);
    return machine_set(machine, parameter, entry->value, status);
}

static bool read_parameters(machine *machine, const char *name, status *status)
{
    int preset;
    if (name_find("machine", name, machine_preset_name, &preset, status)) {
        const char *text = machine_presets[preset].text;
        return keys_read_text(name, text, strlen(text), read_parameter, machine, status);
    }
    const bool is_path = strpbrk(name, "./") || access(name, F_OK) == 0;
    return is_path && keys_read_file(name, read_parameter, machine, status);
}

bool machine_load(machine *machine, const char *name, status *status)
{
    *machine = (struct machine){0};
    if (!read_parameters(machine, name, status))
        return false;
    for (int i = 0; i < MACHINE_PARAMETERS; i++) {
        if (*machine->values[i])
            continue;
        if (!parameters[i].omitted)
            return reject(status, "%s: %s is missing", name, parameters[i].name);
        if (!machine_set(machine, i, parameters[i].omitted, status))
            return false;
    }
    return true;
}
