/* The fuzz targets: each gives its input to one parser, and checks what is accepted. */
#include "targets.h"

#include "bootstrap/unique_id.h"
#include "fabric/fabric.h"
#include "formats/hostlist.h"
#include "formats/machine_file.h"
#include "formats/topology_file.h"
#include "import/import.h"
#include "load/msccl.h"
#include "load/tuning.h"
#include "numbers.h"
#include "plan/plan.h"
#include "plan/view.h"
#include "spec/counts_file.h"
#include "spec/experiment.h"
#include "spec/point.h"
#include "spec/scenario.h"
#include "units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

/* What is accepted is also put to use, unless it has more parts than this and would be slow. */
enum { SMALL = 256 };

/* ---- Files ---- */

static const char file[] = "./input";
static input current;

/* An input can name other files, and plugins, which realpath() finds. The linker wraps these three
 * functions, so that it reaches none of them. */
char *__wrap_file_read(const char *path, int64_t max_bytes, size_t *bytes, status *status)
{
    (void)max_bytes;
    *bytes = strlen(current.data);
    const bool exists = strcmp(path, file) == 0 || reject(status, "%s: no such file", path);
    return exists ? strdup(current.data) : NULL;
}

uint64_t __wrap_file_digest(const char *path)
{
    return hash_text(path);
}

char *__wrap_realpath(const char *path, char *absolute)
{
    (void)path, (void)absolute;
    errno = ENOENT;
    return NULL;
}

/* ---- Values ---- */

static bool keep_name(void *context, const char *name, status *status)
{
    char **next = context;
    while (*next)
        next++;
    return (*next = strdup(name)) || out_of_memory(status);
}

/* Folding the names gives a list of the same names. */
static bool read_hostlist(input input, status *status)
{
    static char list[SMALL * SMALL];
    char *names[SMALL + 1] = {0}, *again[SMALL + 1] = {0};
    const bool read = hostlist_expand(input.data, SMALL, keep_name, names, status);
    int count = 0;
    while (names[count])
        count++;
    hostlist_fold((const char *const *)names, count, list, sizeof list);
    REQUIRE(hostlist_expand(list, count, keep_name, again, status));
    for (int i = 0; i < count; i++) {
        REQUIRE(again[i] && strcmp(names[i], again[i]) == 0);
        free(names[i]);
        free(again[i]);
    }
    return read;
}

/* The input's first letter says which quantity follows. */
static bool read_units(input input, status *status)
{
    const char *text = input.data + (*input.data != '\0');
    int64_t whole = 0, again;
    double real = 0;
    bool read;
    switch (*input.data) {
    case 'c':
        read = parse_count(text, 0, INT64_MAX, &whole, status);
        break;
    case 's':
        read = parse_size(text, 0, TIB, &whole, status);
        REQUIRE(parse_size(format_size(whole).text, whole, whole, &again, status));
        break;
    case 'r':
        read = parse_rate(text, &real, status);
        break;
    case 't':
        read = parse_time(text, &real, status);
        break;
    case ':':
        read = parse_ratio(text, &real, status);
        break;
    default:
        read = parse_switch(text, &(bool){0}, status);
    }
    REQUIRE(!read || (whole >= 0 && real >= 0));
    return read;
}

/* Builds the fabric under each routing, and finds a path from the first rank to the last. */
static bool build(const machine *machine, shape shape, const faults *faults, status *status)
{
    layout layout;
    bool built = layout_create(&layout, &shape, status);
    for (routing routing = ADAPTIVE; built && layout.ranks <= SMALL && routing <= ECMP; routing++) {
        const fabric_config fabric_config = {
            machine, &layout, shape.topology,  (fabric_kind)machine->fabric,
            routing, 1,       .faults = faults};
        fabric fabric;
        path path;
        built = fabric_create(&fabric, &fabric_config, status) &&
                (layout.ranks == 1 ||
                 fabric_route(&fabric, NULL,
                              (path_request){0, (int)layout.ranks - 1, .follows_nccl = true}, &path,
                              status));
        fabric_free(&fabric);
    }
    layout_free(&layout);
    return built;
}

static const machine *usual_machine(void)
{
    static machine machine;
    REQUIRE(machine.gpus || machine_load(&machine, "dgx-h100", &(status){0}));
    return &machine;
}

static bool read_layout(input input, status *status)
{
    return build(usual_machine(), (shape){.text = input.data}, NULL, status);
}

static bool read_faults(input input, status *status)
{
    faults faults;
    return faults_parse(input.data, &faults, status) &&
           build(usual_machine(), (shape){.text = "2+1/2"}, &faults, status);
}

/* Writing what was read gives an id that reads the same. */
static bool read_id(input input, status *status)
{
    tutti_id id = {{0}};
    unique_id first, second;
    memcpy(id.text, input.data, MIN(input.bytes, sizeof id.text));
    if (!unique_id_read(&first, &id, status))
        return false;
    id = unique_id_write(&first);
    REQUIRE(unique_id_read(&second, &id, status) && first.listener == second.listener &&
            address_equals(&first.address, &second.address));
    return true;
}

/* ---- Clusters ---- */

static bool read_topology(input input, status *status)
{
    (void)input;
    topology *topology = topology_read(file, status);
    const bool read =
        topology &&
        (topology->cables.count > SMALL ||
         build(usual_machine(), (shape){NULL, topology->nodes.count, 1, .topology = topology}, NULL,
               status));
    topology_free(topology);
    return read;
}

static bool read_machine(input input, status *status)
{
    (void)input;
    machine machine;
    return machine_load(&machine, file, status) &&
           build(&machine, (shape){NULL, 3, machine.gpus, machine.nodes_per_rack}, NULL, status);
}

/* ---- Experiments ---- */

static bool read_log(input input, status *status)
{
    (void)input;
    char remarks[SMALL];
    const import import = {"fuzz", "all_reduce", fmemopen(remarks, sizeof remarks, "w"),
                           .rows = json_array()};
    const bool read = import_log(&import, file, status) &&
                      (json_array_size(import.rows) || reject(status, "no rows"));
    for (size_t i = 0; i < json_array_size(import.rows); i++) {
        const json_t *row = json_array_get(import.rows, i);
        const char *key;
        const json_t *cell;
        json_object_foreach((json_t *)row, key, cell)
            REQUIRE(!json_is_number(cell) || json_number_value(cell) >= 0);
    }
    fclose(import.remarks);
    json_decref(import.rows);
    return read;
}

static bool read_counts(input input, status *status)
{
    (void)input;
    counts *counts = counts_read(file, status);
    const bool read = counts;
    REQUIRE(!counts || counts->from_to[counts->ranks * counts->ranks - 1] <= counts->largest);
    free(counts);
    return read;
}

static bool read_scenario(input input, status *status)
{
    (void)input;
    settings settings = {0};
    experiment experiment = {0};
    const bool read = scenario_read(&settings, file, status) &&
                      experiment_create(&experiment, COMMAND_SIM, &settings, status);
    if (read)
        experiment_point(&experiment, experiment.points - 1);
    experiment_free(&experiment);
    settings_free(&settings);
    return read;
}

/* ---- Algorithms ---- */

static bool write_plans(const schedule *schedule, status *status)
{
    const required_shape *required_shape = &schedule->required_shape;
    call call = {.collective = required_shape->collective,
                 .ranks = required_shape->ranks,
                 .type = TYPE_FLOAT32,
                 .in_place = required_shape->in_place,
                 .algorithm = &schedule->algorithm,
                 .protocol = PROTOCOL_SIMPLE,
                 .channels = 1,
                 .chunk_bytes = MIB};
    call_set_bytes(&call, required_shape->bytes);
    tutti_view *view = view_create(1, &call.ranks, &(int){0}, status);
    tutti_plan plan = {0};
    bool written = view && call_check(&call, status);
    for (int rank = 0; written && rank < call.ranks; rank++)
        written = plan_write(&plan, &call, view, rank, status);
    plan_free(&plan);
    free(view);
    return written;
}

static bool read_schedule(input input, status *status)
{
    (void)input;
    schedule schedule;
    const bool read = msccl_open(&schedule, file, status) && write_plans(&schedule, status);
    msccl_close(&schedule);
    return read;
}

static bool read_tuning(input input, status *status)
{
    (void)input;
    tuning tuning;
    const bool read = tuning_read(&tuning, file, status) && tuning_resolve(&tuning, file, status);
    tuning_free(&tuning);
    return read;
}

/* ---- The table ---- */

/* Formats that one function tells apart have a target each, for the sake of their seeds. */
static const fuzz_target targets[] = {
    {"hostlist", read_hostlist}, {"units", read_units},
    {"layout", read_layout},     {"faults", read_faults},
    {"slurm", read_topology},    {"ibnetdiscover", read_topology},
    {"fabric", read_topology},   {"machine", read_machine},
    {"nccl_xml", read_machine},  {"log", read_log},
    {"json", read_log},          {"counts", read_counts},
    {"scenario", read_scenario}, {"msccl", read_schedule},
    {"tuning", read_tuning},     {"id", read_id},
    {"host", read_as_host},      {"guest", read_as_guest},
    {"kineto", read_kineto},     {"chakra", read_chakra},
};

const char *target_name(int index)
{
    return index < COUNT_OF(targets) ? targets[index].name : NULL;
}

const fuzz_target *target_named(const char *name)
{
    const int index = name_index(name, target_name);
    return index < 0 ? NULL : &targets[index];
}

/* A message must be fit for a terminal, and for the store's JSON. */
static bool is_printable(const char *message)
{
    json_t *string = json_string(message);
    const bool is_utf8 = string;
    json_decref(string);
    const char *at = message;
    while (*at == '\n' || !iscntrl((unsigned char)*at))
        at++;
    return *message && is_utf8 && !*at;
}

bool target_try(const fuzz_target *target, const void *data, size_t bytes, status *status)
{
    char *copy = calloc(bytes + 1, 1);
    REQUIRE(copy);
    current = (input){memcpy(copy, data, bytes), bytes};
    *status = (struct status){0};
    const bool accepted = target->read(current, status);
    REQUIRE(accepted || (status->code && is_printable(status->message) &&
                         strcmp(status->message, "out of memory") != 0));
    free(copy);
    return accepted;
}
