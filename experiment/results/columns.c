/* The table of columns, and how each is taken from a point and its outcome. */
#include "columns.h"

#include "command_line.h"
#include "version.h"

#include <stdlib.h>

/* COLUMN(name, SQL type, whether a row has it, its value). The last two may use the variables of
 * columns_evaluate(). A text that is NULL or empty is null too. A new column also needs a line in
 * the store's latest migration (store/schema.c). */
#define FOR_EACH_COLUMN(COLUMN)                                                                  \
    COLUMN(experiment, TEXT, true, text_of(point, OPTION_NAME))                                  \
    COLUMN(backend, TEXT, true, outcome->backend)                                                \
    COLUMN(machine, TEXT, simulated || point->experiment->given[OPTION_MACHINE],                 \
           text_of(point, OPTION_MACHINE))                                                       \
    COLUMN(nodes, INTEGER, true, layout->nodes)                                                  \
    COLUMN(gpus_per_node, INTEGER, true, layout->largest_node)                                   \
    COLUMN(ranks, INTEGER, true, layout->ranks)                                                  \
    COLUMN(racks, INTEGER, true, layout->racks)                                                  \
    COLUMN(nodes_per_rack, INTEGER, !shape->text && !shape->topology && shape->nodes_per_rack,   \
           shape->nodes_per_rack)                                                                \
    COLUMN(layout, TEXT, true, text_of(point, OPTION_LAYOUT))                                    \
    COLUMN(topology, TEXT, true, text_of(point, OPTION_TOPOLOGY))                                \
    COLUMN(fabric, TEXT, true, point_fabric_name(point))                                         \
    COLUMN(placement, TEXT, true, text_of(point, OPTION_PLACEMENT))                              \
    COLUMN(routing, TEXT, true, text_of(point, OPTION_ROUTING))                                  \
    COLUMN(oversubscription, REAL, point->values[OPTION_OVERSUBSCRIPTION],                       \
           point->values[OPTION_OVERSUBSCRIPTION]->real)                                         \
    COLUMN(seed, INTEGER, true, shape->seed)                                                     \
    COLUMN(overrides, TEXT, true, list_overrides(point).text)                                    \
    COLUMN(net, TEXT, true, outcome->net)                                                        \
    COLUMN(collective, TEXT, true, collective_name((int)call->collective))                       \
    COLUMN(root, INTEGER, point->values[OPTION_ROOT] || call->root, call->root)                  \
    COLUMN(in_place, INTEGER, true, call->in_place)                                              \
    COLUMN(registered, INTEGER, true, call->registered)                                          \
    COLUMN(algo, TEXT, call->algorithm, call->algorithm->name)                                   \
    COLUMN(chosen_by, TEXT, !algo->algorithm || value_is_nccl(algo), algo->text)                 \
    COLUMN(params, TEXT, call->algorithm, list_parameters(call).text)                            \
    COLUMN(proto, TEXT, call->protocol, protocol_name((int)call->protocol))                      \
    COLUMN(dtype, TEXT, true, text_of(point, OPTION_DTYPE))                                      \
    COLUMN(op, TEXT, true, text_of(point, OPTION_OP))                                            \
    COLUMN(bytes, INTEGER, true, call_bytes(call))                                               \
    COLUMN(count, INTEGER, !call->counts, call->count)                                           \
    COLUMN(chunk_bytes, INTEGER, call->chunk_bytes, call->chunk_bytes)                           \
    COLUMN(channels, INTEGER, call->channels, call_used_channels(call))                          \
    COLUMN(iters, INTEGER, ran, point->values[OPTION_ITERS]->number)                             \
    COLUMN(time_us, REAL, measured, outcome->time_us)                                            \
    COLUMN(time_min_us, REAL, measured &&ran, outcome->spread.least_us)                          \
    COLUMN(time_median_us, REAL, measured &&ran, outcome->spread.median_us)                      \
    COLUMN(time_max_us, REAL, measured &&ran, outcome->spread.max_us)                            \
    COLUMN(algbw_gbs, REAL, has_rate, algbw_gbs(outcome))                                        \
    COLUMN(busbw_gbs, REAL, has_rate, algbw_gbs(outcome) * call_bus_factor(call))                \
    COLUMN(bound_us, REAL, measured &&simulated, outcome->bound_us)                              \
    COLUMN(cross_rack_bytes, INTEGER, measured, outcome->cross_rack_bytes)                       \
    COLUMN(engine, TEXT, true, outcome->engine)                                                  \
    COLUMN(wrong, INTEGER, measured && !simulated, outcome->wrong)                               \
    COLUMN(status, TEXT, true, status_name(outcome->status.code))                                \
    COLUMN(detail, TEXT, true, outcome->status.code ? outcome->status.message : outcome->caveat) \
    COLUMN(hosts, TEXT, true, outcome->inventory.hosts)                                          \
    COLUMN(hardware, TEXT, true, outcome->inventory.hardware)                                    \
    COLUMN(gpus, INTEGER, simulated ? layout->ranks : *outcome->inventory.hosts,                 \
           simulated ? simulated_gpus(point, layout) : outcome->inventory.gpus)                  \
    COLUMN(driver, TEXT, true, outcome->inventory.driver)                                        \
    COLUMN(nics, TEXT, true, outcome->inventory.nics)                                            \
    COLUMN(machine_parameters, TEXT, simulated, machine_json)                                    \
    COLUMN(command, TEXT, true, command_line)                                                    \
    COLUMN(version, TEXT, true, tutti_version)                                                   \
    COLUMN(faults, TEXT, true, point_faults(point))                                              \
    /* A workload's rows get the next seven from job_rows.c. */                                  \
    COLUMN(job, TEXT, false, NULL)                                                               \
    COLUMN(operation, TEXT, false, NULL)                                                         \
    COLUMN(communicator, TEXT, false, NULL)                                                      \
    COLUMN(calls, INTEGER, false, 0)                                                             \
    COLUMN(exposed_us, REAL, false, 0)                                                           \
    COLUMN(alone_us, REAL, false, 0)                                                             \
    COLUMN(slowdown, REAL, false, 0)                                                             \
    COLUMN(proof, TEXT, true, proof_extent_name(call->proof.extent))                             \
    COLUMN(error_percent, REAL, measured &&simulated, outcome->error_percent)                    \
    COLUMN(model, TEXT, true, text_of(point, OPTION_MODEL))                                      \
    /* A step's row gets the next five from job_rows.c. */                                       \
    COLUMN(compute_us, REAL, false, 0)                                                           \
    COLUMN(bubble_us, REAL, false, 0)                                                            \
    COLUMN(tokens_per_s, REAL, false, 0)                                                         \
    COLUMN(mfu, REAL, false, 0)                                                                  \
    COLUMN(memory_bytes, INTEGER, false, 0)                                                      \
    COLUMN(optimum_us, REAL, has_optimum, outcome->optimum.time_us)                              \
    COLUMN(optimum_cut, TEXT, has_optimum, outcome->optimum.cut)                                 \
    COLUMN(switches, INTEGER, measured &&simulated, outcome->fabric_inventory.switches)          \
    COLUMN(cables, INTEGER, measured &&simulated, outcome->fabric_inventory.cables)              \
    COLUMN(network_nics, INTEGER, measured &&simulated, outcome->fabric_inventory.nics)          \
    /* A step's row gets this from job_rows.c. */                                                \
    COLUMN(fits_memory, INTEGER, false, 0)

#define AS_DEFINITION(name, type, ...) {#name, #type},
const column_definition result_columns[] = {FOR_EACH_COLUMN(AS_DEFINITION){NULL, NULL}};

static const char *text_of(const point *point, option_id option)
{
    return point->values[option] ? point->values[option]->text : NULL;
}

typedef struct assignments_text {
    char text[MACHINE_PARAMETERS * 2 * MACHINE_VALUE_BYTES];
} assignments_text;

static assignments_text list_overrides(const point *point)
{
    assignments_text list = {""};
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        if (point->values[FIRST_OVERRIDE + i])
            text_append(list.text, sizeof list.text, "%s%s=%s", *list.text ? "," : "",
                        machine_parameter_name(i), point->machine.values[i]);
    return list;
}

static assignments_text list_parameters(const call *call)
{
    assignments_text list = {""};
    for (int i = 0; i < TUTTI_MOST_PARAMETERS; i++)
        if (call->algorithm->parameters[i].name)
            text_append(list.text, sizeof list.text, "%s%s=%d", *list.text ? "," : "",
                        call->algorithm->parameters[i].name, call_parameter(call, i));
    return list;
}

/* The JSON is also a machine file. The caller frees it. */
static char *machine_as_json(const machine *machine)
{
    json_t *parameters = json_object();
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        json_object_set_new(parameters, machine_parameter_name(i), json_string(machine->values[i]));
    char *text = json_dumps(parameters, 0);
    json_decref(parameters);
    return text;
}

static int64_t simulated_gpus(const point *point, const layout *layout)
{
    const value *asked = point->values[OPTION_GPUS]; /* which may not fill its nodes */
    return point->machine.is_gpu_shared ? layout->nodes : asked ? asked->number : layout->ranks;
}

static double algbw_gbs(const outcome *outcome)
{
    return (double)call_bytes(&outcome->call) / outcome->time_us / 1e3;
}

static const char *status_name(status_code code)
{
    return code == STATUS_OK ? "ok" : code == STATUS_UNSUPPORTED ? "unsupported" : "failed";
}

const char *proof_extent_name(proof_extent extent)
{
    static const char *const names[] = {[PROOF_NONE] = NULL,
                                        [PROOF_REAL_SHAPE] = "real shape",
                                        [PROOF_SMALLER_SHAPES] = "smaller shapes",
                                        [PROOF_SKIPPED] = "unproved",
                                        [PROOF_FAULT] = "fault"};
    return names[extent];
}

static json_t *text_or_null(const char *text)
{
    return text && *text ? json_string(text) : json_null();
}

#define TEXT_CELL text_or_null
#define INTEGER_CELL json_integer
#define REAL_CELL json_real
#define AS_CELL(name, type, is_known, value) (is_known) ? type##_CELL(value) : json_null(),

json_t *columns_evaluate(const point *point, const layout *layout, const outcome *outcome)
{
    const call *call = &outcome->call;
    const shape *shape = &point->shape;
    const value *algo = point->values[OPTION_ALGO];
    const bool simulated = point->experiment->command == COMMAND_SIM;
    const bool ran = point->experiment->command == COMMAND_RUN;
    const bool measured = outcome->measured, has_rate = measured && outcome->time_us > 0;
    const bool has_optimum = measured && simulated && !point->experiment->source;
    char *machine_json = simulated ? machine_as_json(&point->machine) : NULL;
    char *command_line = command_line_of(point, outcome);
    json_t *const cells[] = {FOR_EACH_COLUMN(AS_CELL)};

    json_t *row = json_object();
    bool is_whole = command_line && (machine_json || !simulated);
    for (int i = 0; result_columns[i].name; i++)
        is_whole &= json_object_set_new(row, result_columns[i].name, cells[i]) == 0;
    free(machine_json);
    free(command_line);
    if (is_whole)
        return row;
    json_decref(row);
    return NULL;
}
