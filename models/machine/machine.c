/* The table of machine parameters, and how their values are parsed and changed. */
#include "machine.h"

#include "device_groups.h"
#include "numbers.h"
#include "plan/nics.h"
#include "text.h"
#include "units.h"

#include <assert.h>
#include <ctype.h>
#include <math.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum parameter_kind {
    COUNT,
    SIZE,
    CAPACITY,
    TIME,
    RATE,
    RATIO,
    FRACTION,
    SWITCH,
    FABRIC,
    GENERATION,
    NIC_KIND,
    GROUPS
} parameter_kind;

typedef struct parameter_info {
    const char *name;
    size_t offset;
    parameter_kind quantity;
    int max;                   /* of a count */
    const char *default_value; /* the value where a file is silent, or NULL if it must not be */
    const char *help;
} parameter_info;

#define FIELD(name) offsetof(machine, name)

static const parameter_info parameters[] = {
    {"node.gpus", FIELD(gpus), COUNT, MAX_GPUS_PER_NODE, NULL, "GPUs in a node"},
    {"node.rate", FIELD(node_bytes_per_us), RATE, 0, "unlimited",
     "of all the messages within a node together, where its ranks share a bus"},
    {"gpu.channels", FIELD(channels), COUNT, 128, "2", "the most that --channels auto uses"},
    {"gpu.multiprocessors", FIELD(multiprocessors), COUNT, 1 << 16, "unlimited",
     "which limit the lanes that it can run at once, and their speed"},
    {"gpu.shared", FIELD(is_gpu_shared), SWITCH, 0, "false",
     "whether a node's ranks are all on one GPU, and share its multiprocessors and memory"},
    {"gpu.launch", FIELD(launch_us), TIME, 0, "0us", "before a collective's first step"},
    {"gpu.step", FIELD(simple.step_us), TIME, 0, "0us", "a step's fixed cost, under Simple"},
    {"gpu.lane_rate", FIELD(simple.bytes_per_us), RATE, 0, "unlimited",
     "what a lane with a thread block to itself can move, under Simple"},
    {"gpu.reduce_rate", FIELD(reduce_bytes_per_us), RATE, 0, "unlimited",
     "at which a lane takes in each source after the first"},
    {"gpu.store_rate", FIELD(store_bytes_per_us), RATE, 0, "unlimited",
     "at which a thread block writes to other GPUs' memory"},
    {"gpu.memory_rate", FIELD(memory_bytes_per_us), RATE, 0, "unlimited",
     "at which all its lanes together read and write their sources and sinks"},
    {"ll.step", FIELD(ll.step_us), TIME, 0, "0us", "as gpu.step, under LL"},
    {"ll.lane_rate", FIELD(ll.bytes_per_us), RATE, 0, "unlimited", "of payload, under LL"},
    {"ll128.step", FIELD(ll128.step_us), TIME, 0, "0us", "as gpu.step, under LL128"},
    {"ll128.lane_rate", FIELD(ll128.bytes_per_us), RATE, 0, "unlimited", "of payload, under LL128"},

    {"nvlink.rate", FIELD(nvlink_bytes_per_us), RATE, 0, "unlimited",
     "of all a GPU's NVLinks, each way"},
    {"nvlink.latency", FIELD(nvlink_latency_us), TIME, 0, "0us", "between GPUs on NVLink"},
    {"nvlink.mesh", FIELD(is_mesh), SWITCH, 0, "false",
     "whether they lead straight to the node's other GPUs, in equal parts, and not to a switch"},
    {"nvlink.pairs", FIELD(nvlink_pairs), GROUPS, 0, "all",
     "on a partial mesh, the links of each pair in a group: '0-3:2 0+4:1', or none"},
    {"nvlink.scales", FIELD(nvlink_scales), GROUPS, 0, "equal",
     "on a switch, some GPUs' parts of nvlink.rate: '1:0 4-5:0.5'"},
    {"nvlink.nodes", FIELD(domain_nodes), COUNT, MAX_GPUS_PER_NODE, "1",
     "how many nodes of a rack share an NVLink switch"},
    {"nvswitch.reduces", FIELD(switch_reduces), SWITCH, 0, "false",
     "whether the switch can reduce and multicast"},
    {"nvswitch.efficiency", FIELD(switch_efficiency), FRACTION, 0, "1",
     "the part of nvlink.rate that it then achieves"},
    {"nvswitch.latency", FIELD(switch_step_us), TIME, 0, "0us",
     "and what it adds to nvlink.latency"},

    {"pci.rate", FIELD(pci_bytes_per_us), RATE, 0, "unlimited",
     "of a GPU's PCI or C2C link, each way: to NICs, and to GPUs that NVLink does not reach"},
    {"pci.scales", FIELD(pci_scales), GROUPS, 0, "equal", "some GPUs' parts of pci.rate: '3:0.5'"},
    {"pci.shared", FIELD(pci_shared), GROUPS, 0, "none",
     "GPUs or NICs that share one link, and its part of pci.rate: '0-3:1 4-7+nic1:1'"},

    {"nic.kind", FIELD(nic_kind), NIC_KIND, 0, "infiniband",
     "what libtutti would find, and --algo auto goes by: infiniband (or RoCE), efa or slingshot"},
    {"nic.rate", FIELD(nic_bytes_per_us), RATE, 0, NULL, "of a NIC, each way"},
    {"nic.gpus", FIELD(gpus_per_nic), COUNT, MAX_GPUS_PER_NODE, "1", "how many GPUs share one"},
    {"nic.count", FIELD(nics), COUNT, MAX_GPUS_PER_NODE, "auto",
     "NICs in a node, where nic.gpus cannot say it: 7 for 8 GPUs"},
    {"nic.scales", FIELD(nic_scales), GROUPS, 0, "equal",
     "some NICs' parts of nic.rate: '2-3:0.5'"},
    {"nic.channels", FIELD(channels_per_nic), COUNT, 128, "2",
     "the most that --channels auto uses for each, between nodes; a lone NIC counts as two"},
    {"nic.latency", FIELD(nic_latency_us), TIME, 0, "0us", "between GPUs on two nodes of a leaf"},
    {"nic.flush", FIELD(flush_us), TIME, 0, "0us",
     "added under Simple, which must learn that all of a message has landed"},
    {"nic.scan_rate", FIELD(scan_bytes_per_us), RATE, 0, "unlimited",
     "of payload, at which the proxy checks a message's flags under NCCL's LL, while the NIC "
     "waits"},
    {"nic.message_cost", FIELD(message_us), TIME, 0, "0us",
     "how long each message holds the sender's NIC, besides its bytes"},
    {"nic.message_gap", FIELD(gap_us), TIME, 0, "0us",
     "the least time that a message with data holds it, unless the message is LL's"},
    {"nic.queue_pairs", FIELD(queue_pairs), COUNT, 128, "1",
     "of each connection, whose messages take them in turn; ECMP routes each by itself"},

    {"fabric.kind", FIELD(fabric), FABRIC, 0, "leaf-spine",
     "the default for --fabric, such as rails or torus:4x4x8"},
    {"fabric.hop", FIELD(hop_us), TIME, 0, "0us", "added by each switch after the first"},
    {"fabric.reduces", FIELD(network_reduces), SWITCH, 0, "false",
     "whether the switches between the nodes reduce and multicast, as with SHARP"},
    {"fabric.reduce_efficiency", FIELD(reduce_efficiency), FRACTION, 0, "1",
     "the part of its links' rates that such a reduction achieves between two nodes"},
    {"fabric.reduce_scaling", FIELD(reduce_scaling), FRACTION, 0, "1",
     "the part of that which is left after each doubling of the nodes"},
    {"fabric.radix", FIELD(switch_ports), COUNT, 1 << 16, "64",
     "ports of nic.rate on one switch, by which a built-in fabric's switches are counted"},
    {"rack.nodes", FIELD(nodes_per_rack), COUNT, MAX_NODES, "1048576", "nodes in a rack"},
    {"pod.racks", FIELD(racks_per_pod), COUNT, MAX_NODES, "8", "racks in a pod, with three tiers"},
    {"pod.oversubscription", FIELD(pod_oversubscription), RATIO, 0, "1",
     "its racks' uplink rate over its own"},

    {"nccl.generation", FIELD(nccl.generation), GENERATION, 0, "hopper",
     "for --algo nccl: volta, ampere, hopper or blackwell"},
    {"nccl.nvlink_rate", FIELD(nccl.nvlink_bytes_per_us), RATE, 0, "unlimited",
     "what NCCL takes nvlink.rate to be; unlimited stands for the same"},
    {"nccl.nic_latency", FIELD(nccl.nic_latency_us), TIME, 0, "0us",
     "what the network plugin declares to NCCL"},
    {"nccl.amd_host", FIELD(nccl.has_amd_host), SWITCH, 0, "false",
     "whether the processors are AMD's, which NCCL takes to be slower proxies"},
    {"nccl.ll128", FIELD(nccl.has_ll128), SWITCH, 0, "true",
     "whether NCCL chooses LL128 between nodes, which needs the NICs close to the GPUs"},
    {"nccl.nvls_tree_chunk", FIELD(nccl.nvls_tree_chunk_bytes), SIZE, 0, "auto",
     "NVLSTree's largest chunk, where a network plugin or a variable sets it"},

    {"compute.tflops", FIELD(compute.tflops), RATIO, 0, "none",
     "for --model: a GPU's peak TFLOP/s on dense 16-bit products"},
    {"compute.fp8_tflops", FIELD(compute.fp8_tflops), RATIO, 0, "none", "and on FP8 products"},
    {"compute.memory", FIELD(compute.memory_bytes), CAPACITY, 0, "unlimited",
     "the size of its memory"},
    {"compute.memory_rate", FIELD(compute.memory_bytes_per_us), RATE, 0, "unlimited",
     "the nominal rate of that memory"},
    {"compute.kernel", FIELD(compute.kernel_us), TIME, 0, "0us",
     "the fixed time of a kernel, with the gap before it"},
    {"compute.routing", FIELD(compute.routing_us), TIME, 0, "0us",
     "of a layer with experts, forward and backward: small kernels, and waits for the host"},
    {"compute.host", FIELD(compute.host_us), TIME, 0, "0us",
     "between steps, in which the host loads data and logs"},
    {"efficiency.matmul", FIELD(compute.matmul_efficiency), FRACTION, 0, "1",
     "the part of compute.tflops that matrix products reach"},
    {"efficiency.fp8", FIELD(compute.fp8_efficiency), FRACTION, 0, "1",
     "the part of compute.fp8_tflops that they reach in FP8"},
    {"efficiency.attention", FIELD(compute.attention_efficiency), FRACTION, 0, "1",
     "the part of compute.tflops that flash attention reaches"},
    {"efficiency.pytorch_attention", FIELD(compute.pytorch_attention_efficiency), FRACTION, 0, "1",
     "the same with --kernels pytorch"},
    {"efficiency.memory", FIELD(compute.memory_efficiency), FRACTION, 0, "1",
     "the part of compute.memory_rate that kernels reach"},
    {"efficiency.overlap", FIELD(compute.overlap_efficiency), FRACTION, 0, "1",
     "the part of their speed that kernels keep beside a collective"},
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

static const char *generation_name(int generation)
{
    static const char *const names[] = {"volta", "ampere", "hopper", "blackwell", NULL};
    return names[generation];
}

double machine_nic_rate(const machine *machine, int nic)
{
    return machine->nic_bytes_per_us * groups_scale(machine->nic_scales, nic);
}

bool machine_is_full_mesh(const machine *machine)
{
    if (!machine->nvlink_pairs)
        return machine->is_mesh;
    for (int gpu = 0; gpu < MIN(machine->gpus, MAX_GROUP_MEMBERS); gpu++) {
        uint64_t linked = 0;
        const char *list = machine->nvlink_pairs;
        for (device_group group; groups_next(&list, &group);)
            if (group.members & group_bit(gpu))
                linked = group.number > 0 ? linked | group.members : linked & ~group.members;
        if (__builtin_popcountll(linked | group_bit(gpu)) < machine->gpus)
            return false;
    }
    return true;
}

static int compare_texts(const void *first, const void *second)
{
    return strcmp(first, second);
}

/* A copy that lasts as long as the process, and is shared by all equal texts. NULL if there is no
 * memory. */
static const char *intern(const char *text)
{
    static void *texts;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char *copy = strdup(text);
    pthread_mutex_lock(&lock);
    char *const *found = copy ? tsearch(copy, &texts, compare_texts) : NULL;
    const char *kept = found ? *found : NULL;
    pthread_mutex_unlock(&lock);
    if (kept != copy)
        free(copy);
    return kept;
}

/* A default that is a word, such as "auto", stands for 0 or for no list. */
static bool is_default_word(const parameter_info *parameter, const char *value)
{
    return parameter->default_value && isalpha((unsigned char)*parameter->default_value) &&
           name_matches(value, parameter->default_value);
}

static bool parse_groups(const char **list, const parameter_info *parameter, const char *value,
                         status *status)
{
    const bool has_no_pairs =
        parameter->offset == FIELD(nvlink_pairs) && name_matches(value, "none");
    const bool is_default = is_default_word(parameter, value);
    if (!is_default && !has_no_pairs && !groups_check(value, status))
        return false;
    *list = is_default ? NULL : has_no_pairs ? "" : value;
    return true;
}

static bool parse_into(machine *machine, const parameter_info *parameter, const char *value,
                       status *status)
{
    void *field = (char *)machine + parameter->offset;
    int64_t count = 0;
    switch (parameter->quantity) {
    case COUNT:
        if (!is_default_word(parameter, value) &&
            !parse_count(value, 1, parameter->max, &count, status))
            return false;
        *(int *)field = (int)count;
        return true;
    case SIZE:
    case CAPACITY:
        *(int64_t *)field = 0;
        return is_default_word(parameter, value) ||
               parse_size(value, KIB, parameter->quantity == SIZE ? GIB : 64 * TIB, field, status);
    case TIME:
        return parse_time(value, field, status);
    case RATE:
        return parse_rate(value, field, status);
    case FABRIC:
        return fabric_kind_parse(value, field, &machine->torus, status);
    case GENERATION:
        return name_find("generation", value, generation_name, field, status);
    case NIC_KIND:
        return name_find("kind of NIC", value, nic_kind_name, field, status);
    case GROUPS:
        return parse_groups(field, parameter, value, status);
    case RATIO:
        *(double *)field = 0;
        return is_default_word(parameter, value) || parse_ratio(value, field, status);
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
    const struct parameter_info *known = &parameters[parameter];
    if (strlen(value) >= (known->quantity == GROUPS ? MAX_GROUPS_BYTES : MACHINE_VALUE_BYTES))
        return reject(status, "%s: '%s' is too long for a value", known->name, value);
    const char *kept = intern(value);
    if (!kept)
        return out_of_memory(status);
    if (!parse_into(machine, known, kept, status))
        return add_context(status, "%s", known->name);
    machine->values[parameter] = kept;
    return true;
}

bool machine_put(machine *machine, status *status, const char *name, const char *format, ...)
{
    char value[MAX_GROUPS_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    return machine_set(machine, name_index(name, machine_parameter_name), value, status);
}

bool machine_put_scales(machine *machine, const char *name, const double *amounts, int count,
                        status *status)
{
    char list[MAX_GROUPS_BYTES] = "";
    double largest = 0;
    uint64_t listed = 0;
    for (int i = 0; i < count; i++)
        largest = fmax(largest, amounts[i]);
    for (int i = 0; i < count; i++) {
        if (amounts[i] == largest || listed & group_bit(i))
            continue;
        device_group alike = {.number = amounts[i] / largest};
        for (int other = i; other < count; other++)
            alike.members |= amounts[other] == amounts[i] ? group_bit(other) : 0;
        groups_append(list, alike);
        listed |= alike.members;
    }
    return !listed || machine_put(machine, status, name, "%s", list);
}

bool machine_parameter_is_cost(int parameter)
{
    const parameter_kind quantity = parameters[parameter].quantity;
    return (quantity == TIME || quantity == RATE || quantity == FRACTION) &&
           parameters[parameter].offset < FIELD(nccl);
}

static double cost_of(const machine *machine, int parameter)
{
    return *(const double *)((const char *)machine + parameters[parameter].offset);
}

bool machine_has_cost(const machine *machine, int parameter)
{
    const double cost = cost_of(machine, parameter);
    return parameters[parameter].quantity == FRACTION ? cost < 1 : isnormal(cost);
}

void machine_guess_cost(machine *machine, int parameter)
{
    static const char *const guesses[] = {[TIME] = "1us", [RATE] = "50GB/s", [FRACTION] = "0.8"};
    machine_set(machine, parameter, guesses[parameters[parameter].quantity], &(status){0});
}

void machine_scale_cost(machine *machine, int parameter, double factor, int digits)
{
    const parameter_kind quantity = parameters[parameter].quantity;
    const double was = cost_of(machine, parameter);
    const double number = quantity == TIME   ? fmin(was * factor, 1e9)
                          : quantity == RATE ? fmin(fmax(was / factor / 1e3, 1e-5), 1e5)
                                             : fmin(fmax(was / factor, 0.01), 1);
    char text[MACHINE_VALUE_BYTES];
    const bool is_in_bits = quantity == RATE && strchr(machine->values[parameter], 'b');
    snprintf(text, sizeof text, "%.*g", digits, is_in_bits ? 8 * number : number);
    snprintf(text, sizeof text, "%.15g%s", strtod(text, NULL),
             quantity == TIME   ? "us"
             : is_in_bits       ? "Gb/s"
             : quantity == RATE ? "GB/s"
                                : "");
    machine_set(machine, parameter, text, &(status){0});
}

bool machine_fill_defaults(machine *machine, status *status)
{
    for (int i = 0; i < MACHINE_PARAMETERS; i++) {
        if (machine->values[i])
            continue;
        if (!parameters[i].default_value)
            return reject(status, "%s is missing", parameters[i].name);
        if (!machine_set(machine, i, parameters[i].default_value, status))
            return false;
    }
    return true;
}
