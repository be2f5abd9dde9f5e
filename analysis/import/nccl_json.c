/* Reads the JSON that nccl-tests writes with -J, which holds one run. */
#include "nccl_command_line.h"

#include "numbers.h"
#include "plan/view.h"
#include "text.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool read_devices(nccl_run *run, json_t *config, status *status)
{
    int threads = 1, gpus = 1, aggregated = 1;
    json_t *devices = NULL;
    json_error_t error;
    if (json_unpack_ex(config, &error, 0, "{s?i, s?i, s?i, s?i, s?o}", "nthreads", &threads,
                       "ngpus", &gpus, "iterations", &run->iterations, "aggregated_iterations",
                       &aggregated, "devices", &devices))
        return reject(status, "config: %s", error.text);

    /* Only the first of each process's GPUs is listed. */
    const int64_t each = (int64_t)threads * gpus;
    if (each < 1 || each > MAX_RANKS || each * (int64_t)json_array_size(devices) > MAX_RANKS)
        return reject(status, "config: a run has from 1 to %d ranks", MAX_RANKS);
    run->gpus_per_process = (int)each;
    nccl_note_aggregation(run, aggregated);
    for (size_t i = 0; i < json_array_size(devices); i++) {
        nccl_device device = {0};
        int first_index = -1, first_rank = run->devices.count;
        const char *host = "", *hardware = "", *bus = "";
        if (json_unpack_ex(json_array_get(devices, i), &error, 0,
                           "{s?i, s?i, s?s, s?i, s?i, s:s, s?s}", "rank", &first_rank, "device",
                           &first_index, "device_hex", &bus, "group", &device.group, "pid",
                           &device.process, "hostname", &host, "device_info", &hardware))
            return reject(status, "device %zu: %s", i, error.text);
        sscanf(host, "%255[!-~]", device.host);
        sscanf(hardware, "%127[ -~]", run->hardware);
        sscanf(bus, "%19[!-~]", device.bus);
        for (int gpu = 0; gpu < each; gpu++) {
            device.rank = MIN(first_rank, MAX_RANKS) + gpu;
            device.index = first_index < 0 ? -1 : MIN(first_index, MAX_RANKS) + gpu;
            if (!array_append(&run->devices, device))
                return out_of_memory(status);
        }
    }
    return true;
}

/* nccl-tests writes six decimals, but files that were rewritten keep no more than its text has. */
static nccl_figure figure_of(const json_t *number)
{
    return (nccl_figure){json_number_value(number), json_is_number(number) ? 0.01 : 0};
}

static bool read_result(nccl_run *run, json_t *result, status *status)
{
    json_int_t bytes = 0, count = 0;
    const char *type = "", *op = "", *root = "-1";
    json_error_t error;
    if (json_unpack_ex(result, &error, 0, "{s:I, s:I, s:s, s?s, s?s}", "size", &bytes, "count",
                       &count, "type", &type, "redop", &op, "root", &root))
        return reject(status, "%s", error.text);
    if (bytes < 0 || count < 0)
        return reject(status, "the size or count is negative");
    nccl_timing timing = {.bytes = bytes, .count = count, .root = nccl_read_int(root)};
    sscanf(type, "%31[!-~]", timing.type);
    sscanf(op, "%31[a-z]", timing.op);

    for (int in_place = 0; in_place < 2; in_place++) {
        const json_t *half = json_object_get(result, in_place ? "in_place" : "out_of_place");
        const json_t *time = json_object_get(half, "time");
        const json_t *wrong = json_object_get(half, "nwrong");
        run->gives_launch_times |= json_object_get(half, "cpu_time") != NULL;
        timing.in_place = in_place;
        timing.time_us = figure_of(time ? time : json_object_get(half, "cpu_time"));
        timing.algbw_gbs = figure_of(json_object_get(half, "alg_bw"));
        timing.busbw_gbs = figure_of(json_object_get(half, "bus_bw"));
        timing.checked = json_is_number(wrong);
        timing.error = json_number_value(wrong);
        if (timing.error < 0)
            return reject(status, "nwrong is negative");
        if (json_is_object(half) && !array_append(&run->timings, timing))
            return out_of_memory(status);
    }
    return true;
}

static void read_launch(nccl_run *run, const json_t *arguments, const json_t *variables)
{
    const char *program = json_string_value(json_array_get(arguments, 0));
    if (program)
        nccl_find_program(basename(program), run->program);
    char flags[1024] = "";
    for (size_t i = 1; i < json_array_size(arguments); i++)
        if (json_is_string(json_array_get(arguments, i)))
            text_append(flags, sizeof flags, " %s",
                        json_string_value(json_array_get(arguments, i)));
    nccl_read_flags(flags, &run->env);
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const char *assignment = json_string_value(json_array_get(variables, i));
        if (assignment)
            nccl_env_assign(&run->env, assignment, strlen(assignment));
    }
}

static bool read_run(nccl_run *run, const json_t *file, status *status)
{
    const json_t *results = json_object_get(file, "results");
    if (!json_is_array(results))
        return reject(status, "it has no \"results\", so it is not the JSON of nccl-tests");
    read_launch(run, json_object_get(file, "args"), json_object_get(file, "env"));
    for (size_t i = 0; i < json_array_size(results); i++)
        if (!read_result(run, json_array_get(results, i), status))
            return add_context(status, "result %zu", i + 1);
    run->is_json = true;
    return read_devices(run, json_object_get(file, "config"), status);
}

/* Jansson holds the whole file as a tree, in which an empty object takes 240 bytes. A rank has
 * about ten values, and a result thirty. */
static bool check_size(const char *text, status *status)
{
    enum { MAX_MIB = 64, MAX_VALUES = 2000000 };
    int values = 0;
    for (const char *at = text; values <= MAX_VALUES && (at = strpbrk(at, "[{,")); at++)
        values++;
    return (values <= MAX_VALUES && strlen(text) <= MAX_MIB * MIB) ||
           reject(status, "JSON may have at most %d MiB and %d values", MAX_MIB, MAX_VALUES);
}

bool nccl_read_json(const char *text, nccl_runs *runs, status *status)
{
    if (!check_size(text, status))
        return false;
    json_error_t error;
    json_t *file = json_loads(text, 0, &error);
    if (!file && json_error_code(&error) == json_error_stack_overflow)
        return reject(status, "line %d: nested more than %d deep", error.line,
                      JSON_PARSER_MAX_DEPTH);
    if (!file)
        return reject(status, "line %d: %s; of a run that was cut short, import the text",
                      error.line, error.text);
    const bool read = (array_append(runs, (nccl_run){0}) || out_of_memory(status)) &&
                      read_run(&runs->items[runs->count - 1], file, status);
    json_decref(file);
    return read;
}
