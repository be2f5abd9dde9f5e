/* A machine: the parameters of one kind of node and of its network. */
#pragma once

#include "fabric_kind.h"
#include "files.h"

enum {
    MAX_NODES = 1 << 20,
    MAX_GPUS_PER_NODE = 1024,
    MACHINE_PARAMETERS = 67,
    MACHINE_VALUE_BYTES = 32, /* but a list of groups may be longer */
};

typedef enum generation { VOLTA, AMPERE, HOPPER, BLACKWELL, GENERATIONS } generation;

/* What a lane's work costs under one protocol. */
typedef struct lane_costs {
    double step_us, bytes_per_us;
} lane_costs;

/* How fast a GPU trains a model. The peak rates and the memory's size are 0 if they are unknown. */
typedef struct compute_figures {
    double tflops, fp8_tflops, memory_bytes_per_us;
    double kernel_us, routing_us, host_us;
    int64_t memory_bytes;
    double matmul_efficiency, fp8_efficiency, attention_efficiency, pytorch_attention_efficiency,
        memory_efficiency, overlap_efficiency;
} compute_figures;

/* The table in machine.c says what each of these means. Rates may be infinite. The texts are lists
 * of groups (device_groups.h), and NULL by default. All of a machine's texts last as long as the
 * process, so it can be copied freely. */
typedef struct machine {
    int gpus, channels;
    int multiprocessors; /* 0 for no limit on lanes */
    bool is_gpu_shared;
    double node_bytes_per_us, launch_us, reduce_bytes_per_us, store_bytes_per_us,
        memory_bytes_per_us;
    lane_costs simple, ll, ll128;

    double nvlink_bytes_per_us, nvlink_latency_us;
    bool is_mesh, switch_reduces;
    int domain_nodes;
    double switch_efficiency, switch_step_us;
    const char *nvlink_pairs, *nvlink_scales;

    double pci_bytes_per_us;
    const char *pci_scales, *pci_shared;

    int nic_kind; /* see plan/nics.h */
    int gpus_per_nic, channels_per_nic, queue_pairs;
    int nics; /* 0 to go by gpus_per_nic */
    const char *nic_scales;
    double nic_bytes_per_us, nic_latency_us, flush_us, message_us, gap_us, scan_bytes_per_us;

    int fabric, switch_ports, nodes_per_rack, racks_per_pod;
    torus_shape torus; /* the sides that fabric.kind or --fabric gives */
    bool network_reduces;
    double reduce_efficiency, reduce_scaling;
    double hop_us, pod_oversubscription;

    struct {
        int generation;
        double nvlink_bytes_per_us, nic_latency_us;
        bool has_amd_host, has_ll128;
        int64_t nvls_tree_chunk_bytes; /* 0 for NCCL's default */
    } nccl;
    compute_figures compute;

    const char *values[MACHINE_PARAMETERS]; /* each parameter as it was written */
    char assumed[1024];                     /* what was assumed where its file is silent */
} machine;

static inline int machine_nics(const machine *machine)
{
    return machine->nics ? machine->nics
                         : (machine->gpus + machine->gpus_per_nic - 1) / machine->gpus_per_nic;
}

/* The NIC that a GPU uses. Neighbours share one, as they do under a PCI switch. */
static inline int machine_nic_of(const machine *machine, int gpu)
{
    const int nics = machine_nics(machine);
    return nics < machine->gpus ? gpu * nics / machine->gpus : gpu;
}

/* The rate of one NIC, in bytes per µs. */
double machine_nic_rate(const machine *machine, int nic);

/* Whether every two GPUs of a node have NVLinks of their own between them. */
bool machine_is_full_mesh(const machine *machine);

/* Sets the parameters that have no value yet, and rejects a machine that lacks a required one. */
bool machine_fill_defaults(machine *machine, status *status);

bool machine_set(machine *machine, int parameter, const char *value, status *status);

/* As machine_set(), for the parameter of that name, which must exist. */
__attribute__((format(printf, 4, 5))) bool machine_put(machine *machine, status *status,
                                                       const char *name, const char *format, ...);

/* Sets a list of scales to each amount's part of the largest, unless they are all equal. */
bool machine_put_scales(machine *machine, const char *name, const double *amounts, int count,
                        status *status);

/* Whether a parameter is a cost: a time, a rate or an efficiency of the hardware. The next three
 * functions take only costs. */
bool machine_parameter_is_cost(int parameter);

/* Whether the machine has this cost: a time above zero, a limited rate, or an efficiency below one.
 */
bool machine_has_cost(const machine *machine, int parameter);

/* Gives a cost a value of the usual order of magnitude. */
void machine_guess_cost(machine *machine, int parameter);

/* Lengthens a time or lowers a rate by `factor`, as far as its range goes, to so many digits. */
void machine_scale_cost(machine *machine, int parameter, double factor, int digits);

/* Each returns NULL past the last index. */
const char *machine_parameter_name(int parameter);
const char *machine_preset_name(int preset);

const char *machine_parameter_help(int parameter);

/* The presets are the files in models/machines/, which the build embeds. */
extern const embedded_file machine_presets[];
