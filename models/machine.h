/* A kind of node and its network: the presets, machine files, and the parameters that they set. */
#pragma once

#include "files.h"

enum {
    MACHINE_PARAMETERS = 14,
    MACHINE_VALUE_BYTES = 32,
};

/* The table in machine.c says what each of these means. Rates may be infinite. */
typedef struct machine {
    int gpus, nodes_per_rack, channels;
    double launch_us, step_us, lane_bytes_per_us;
    double nvlink_bytes_per_us, nvlink_latency_us;
    bool switch_reduces;
    double switch_efficiency;
    double nic_bytes_per_us, nic_latency_us, message_us;
    double spine_latency_us;

    char values[MACHINE_PARAMETERS][MACHINE_VALUE_BYTES]; /* each parameter as it was written */
} machine;

/* `name` is a preset's or, failing that, a file's path. */
bool machine_load(machine *machine, const char *name, status *status);

bool machine_set(machine *machine, int parameter, const char *value, status *status);

/* Each is NULL past the last. */
const char *machine_parameter_name(int parameter);
const char *machine_preset_name(int preset);

const char *machine_parameter_help(int parameter);

/* The presets are the files in models/machines/, which the build embeds. */
extern const embedded_file machine_presets[];
