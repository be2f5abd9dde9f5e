/* The table of options, with their choices and each command's defaults. */
#include "options.h"

#include "aliases.h"
#include "comm/config.h"
#include "fabric/layout.h"
#include "fabric/switch_graph.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/call.h"
#include "plan/view.h"
#include "settings.h"
#include "training/transformer.h"

#define DEFINE_CHOICES(function, ...)                           \
    static const char *function(int index)                      \
    {                                                           \
        static const char *const names[] = {__VA_ARGS__, NULL}; \
        return names[index];                                    \
    }

DEFINE_CHOICES(backend_name, "auto", "cuda", "host", "nccl")
DEFINE_CHOICES(engine_choice, "auto", "exact", "fast")
DEFINE_CHOICES(format_choice, "table", "json", "csv")

/* These are in the order of their constants in training/training.h. */
DEFINE_CHOICES(number_format_name, "bf16", "fp16", "fp8")
DEFINE_CHOICES(recompute_name, "none", "selective", "full")
DEFINE_CHOICES(attention_name, "flash", "plain")
DEFINE_CHOICES(kernels_name, "auto", "transformer-engine", "pytorch")
DEFINE_CHOICES(overlap_name, "auto", "on", "off")
DEFINE_CHOICES(schedule_name, "auto", "1f1b", "interleaved", "zero-bubble")

static const char *algo_choice(int index)
{
    static const char *const names[FIRST_ALGO] = {
        "auto",           "nccl",     "nccl:tree",           "nccl:ring",         "nccl:nvls",
        "nccl:nvls_tree", "nccl:pat", "nccl:collnet_direct", "nccl:collnet_chain"};
    return index < FIRST_ALGO ? names[index] : algorithm_name(index - FIRST_ALGO);
}

/* A lone rank, primes, powers of two with more blocks than slots, uneven nodes, uneven racks, and a
 * rack of one node. */
static const char awkward_layouts[] =
    "1,2,3,4,6,7,12,1+1+1,4+4,7+8,8+8,8+8/8+8,2+2/2,3+3/3/3+3+3,8/2+1/4+4+4";

enum {
    FOR_SHAPES = FOR_EXPERIMENTS | COMMAND_LAUNCH,
    FOR_CLUSTERS = FOR_SHAPES | FOR_MATCHED_ROWS,
    FOR_ENGINES = COMMAND_SIM | COMMAND_TUNE | COMMAND_EXPLAIN | FOR_MATCHED_ROWS,
    FOR_WORKLOADS = COMMAND_SIM | COMMAND_RUN | COMMAND_EXPLAIN,
    FOR_MODELS = FOR_WORKLOADS | COMMAND_TUNE,
    FOR_FABRICS = FOR_ENGINES | COMMAND_LAUNCH | COMMAND_EXPORT,
    FOR_ROWS = FOR_EXPERIMENTS | FOR_STORE_READERS,
};

const option options[OPTION_COUNT] = {
    [OPTION_MACHINE] = {"machine", "dgx-h100",
                        "a preset (tutti list machines) or a file, in YAML or NCCL's XML",
                        .kind = VALUE_MACHINE, .commands = FOR_CLUSTERS},
    [OPTION_GPUS] = {"gpus", NULL, "how many GPUs in all, in place of --nodes", .kind = VALUE_COUNT,
                     1, MAX_RANKS},
    [OPTION_NODES] = {"nodes", "1", "how many nodes", .kind = VALUE_COUNT, 1, MAX_NODES,
                      .commands = FOR_SHAPES | FOR_STORE_READERS | COMMAND_IMPORT},
    [OPTION_GPUS_PER_NODE] = {"gpus-per-node", NULL, "ranks on each node (default: the machine's)",
                              .kind = VALUE_COUNT, 1, MAX_GPUS_PER_NODE,
                              .commands = FOR_SHAPES | COMMAND_IMPORT},
    [OPTION_NODES_PER_RACK] = {"nodes-per-rack", NULL,
                               "nodes in each rack (default: the machine's)", .kind = VALUE_COUNT,
                               1, MAX_NODES, .commands = FOR_CLUSTERS},
    [OPTION_LAYOUT] = {"layout", NULL, "ranks per node, with / between racks: 8+7/8/4+4",
                       .kind = VALUE_LAYOUT, .verify_default = awkward_layouts,
                       .commands = FOR_SHAPES},
    [OPTION_TOPOLOGY] = {"topology", NULL,
                         "a Slurm topology.conf, an ibnetdiscover dump or a fabric in YAML",
                         .kind = VALUE_TOPOLOGY, .commands = FOR_CLUSTERS},
    [OPTION_FABRIC] =
        {"fabric", NULL,
         "the network; a torus may have sides, as in torus:4x4x8 (default: the machine's)",
         .kind = VALUE_FABRIC, .choices = fabric_name, .aliases = fabric_aliases,
         .commands = FOR_FABRICS | FOR_LINK_VIEWS},
    [OPTION_ROUTING] = {"routing", "adaptive", "how traffic spreads over uplinks",
                        .kind = VALUE_CHOICE, .choices = routing_name,
                        .commands = FOR_FABRICS | FOR_LINK_VIEWS},
    [OPTION_OVERSUBSCRIPTION] = {"oversubscription", "1", "a rack's NIC rate over its uplinks'",
                                 .kind = VALUE_RATIO, .commands = FOR_FABRICS | FOR_LINK_VIEWS},
    [OPTION_PLACEMENT] = {"placement", "block", "how consecutive nodes fall on racks",
                          .kind = VALUE_CHOICE, .choices = placement_name,
                          .verify_default = "block,round-robin", .commands = FOR_CLUSTERS},
    [OPTION_SEED] = {"seed", "1", "for random placement, ECMP, counts and test data",
                     .kind = VALUE_COUNT, 0, UINT32_MAX, .commands = FOR_CLUSTERS},
    [OPTION_SET] = {"set", NULL, "overrides a machine parameter: nic.rate=400Gb/s,800Gb/s",
                    .kind = VALUE_ASSIGNMENT, .commands = FOR_CLUSTERS},
    [OPTION_FAULT] = {"fault", "none", "what is wrong: node3.nic1:slow=2+leaf0/spine:down@5ms",
                      .kind = VALUE_FAULTS,
                      .commands = COMMAND_SIM | COMMAND_TUNE | FOR_ONE_POINT | FOR_LINK_VIEWS},
    [OPTION_REPLAY] = {"replay", NULL,
                       "a job's PyTorch profiler or Chakra traces: a folder or a file",
                       .kind = VALUE_RECORDING, .commands = FOR_WORKLOADS},
    [OPTION_RECORDED_TIMES] = {"recorded-times", "false",
                               "of a replay: collectives take as long as they did in the trace",
                               .kind = VALUE_SWITCH, .commands = FOR_WORKLOADS},
    [OPTION_MODEL] =
        {"model", NULL,
         "a model to train: a preset (tutti list models) or a Hugging Face config.json",
         .kind = VALUE_MODEL, .aliases = model_aliases, .commands = FOR_MODELS},
    [OPTION_SEQUENCE] = {"sequence", "auto",
                         "of a model: tokens in a sequence; auto is 4096, or the model's limit",
                         .kind = VALUE_COUNT, 1, 1 << 24, .has_auto = true, .is_binary = true,
                         .commands = FOR_MODELS},
    [OPTION_GLOBAL_BATCH] = {"global-batch", "auto", "sequences in a step; auto is 512",
                             .kind = VALUE_COUNT, 1, 1 << 24, .has_auto = true,
                             .commands = FOR_MODELS},
    [OPTION_MICRO_BATCH] = {"micro-batch", "1", "sequences in a microbatch", .kind = VALUE_COUNT, 1,
                            1 << 16, .commands = FOR_MODELS},
    [OPTION_PRECISION] = {"precision", "bf16", "of the layers' matrix products",
                          .kind = VALUE_CHOICE, .choices = number_format_name,
                          .aliases = number_format_aliases, .commands = FOR_MODELS},
    [OPTION_ATTENTION] = {"attention", "flash", "plain writes the scores to memory",
                          .kind = VALUE_CHOICE, .choices = attention_name, .commands = FOR_MODELS},
    [OPTION_FP32_GRADIENTS] = {"fp32-gradients", "false",
                               "keep and reduce gradients in 32 bits, not 16", .kind = VALUE_SWITCH,
                               .commands = FOR_MODELS},
    [OPTION_ZERO] = {"zero", "1",
                     "shard nothing (0), the optimizer (1), gradients too (2), or weights too (3)",
                     .kind = VALUE_COUNT, 0, 3, .commands = FOR_MODELS},
    [OPTION_SHARD] = {"shard", "auto", "ranks that share one copy of those; auto is all that can",
                      .kind = VALUE_COUNT, 1, MAX_RANKS, .has_auto = true, .commands = FOR_MODELS},
    [OPTION_PREFETCH] = {"prefetch", "1", "layers whose weights ZeRO 3 gathers ahead",
                         .kind = VALUE_COUNT, 0, MAX_LAYERS, .commands = FOR_MODELS},
    [OPTION_BUCKET] = {"bucket", "auto",
                       "bytes of gradients that are reduced together, in whole layers",
                       .kind = VALUE_SIZE, 1, TIB, .has_auto = true, .commands = FOR_MODELS},
    [OPTION_RECOMPUTE] = {"recompute", "none", "what the backward pass computes again",
                          .kind = VALUE_CHOICE, .choices = recompute_name, .commands = FOR_MODELS},
    [OPTION_SEQUENCE_PARALLEL] = {"sequence-parallel", "on",
                                  "a tensor group splits the tokens between its products",
                                  .kind = VALUE_SWITCH, .commands = FOR_MODELS},
    [OPTION_KERNELS] = {"kernels", "auto",
                        "whose kernels run; auto is pytorch with --zero 3 or plain attention",
                        .kind = VALUE_CHOICE, .choices = kernels_name, .commands = FOR_MODELS},
    [OPTION_TENSOR_OVERLAP] =
        {"tensor-overlap", "auto",
         "products overlap their own collectives; auto is on with transformer-engine",
         .kind = VALUE_CHOICE, .choices = overlap_name, .aliases = switch_aliases,
         .commands = FOR_MODELS},
    [OPTION_EXPERT_SKEW] = {"expert-skew", "1",
                            "the tokens of an expert group's busiest rank, over the mean",
                            .kind = VALUE_RATIO, .commands = FOR_MODELS},
    [OPTION_EXPERT_TENSOR] =
        {"expert-tensor", "auto",
         "ranks that split each expert; auto is --tensor for wide experts, else 1",
         .kind = VALUE_COUNT, 1, MAX_RANKS, .has_auto = true, .commands = FOR_MODELS},
    [OPTION_SCHEDULE] = {"schedule", "auto", "of the pipeline; auto interleaves any virtual stages",
                         .kind = VALUE_CHOICE, .choices = schedule_name, .commands = FOR_MODELS},
    [OPTION_FIRST_LAYERS] = {"first-layers", NULL,
                             "layers beside the embedding (default: an equal share, rounded down)",
                             .kind = VALUE_COUNT, 0, MAX_LAYERS, .commands = FOR_MODELS},
    [OPTION_LAST_LAYERS] = {"last-layers", NULL, "layers beside the head (default: likewise)",
                            .kind = VALUE_COUNT, 0, MAX_LAYERS, .commands = FOR_MODELS},
    [OPTION_VIRTUAL_STAGES] = {"virtual-stages", "auto",
                               "chunks of layers on each stage; auto is 1, or 2 to interleave",
                               .kind = VALUE_COUNT, 1, MAX_LAYERS, .has_auto = true,
                               .commands = FOR_MODELS},
    [OPTION_CONTEXT] = {"context", "1", "ranks that split each sequence", .kind = VALUE_COUNT, 1,
                        MAX_RANKS, .commands = FOR_MODELS},
    [OPTION_TENSOR] = {"tensor", "1",
                       "of a model or a scenario's step: ranks in a tensor-parallel group",
                       .kind = VALUE_COUNT, 1, MAX_RANKS, .commands = FOR_MODELS},
    [OPTION_PIPELINE] = {"pipeline", "1", "its stages", .kind = VALUE_COUNT, 1, MAX_RANKS,
                         .commands = FOR_MODELS},
    [OPTION_EXPERT] = {"expert", "1", "ranks in an expert-parallel group", .kind = VALUE_COUNT, 1,
                       MAX_RANKS, .commands = FOR_MODELS},
    [OPTION_MICROBATCHES] = {"microbatches", "1",
                             "of a scenario's step: how many go through the stages",
                             .kind = VALUE_COUNT, 1, MAX_POINTS, .commands = FOR_WORKLOADS},
    [OPTION_LAYERS] = {"layers", "1", "on each stage", .kind = VALUE_COUNT, 1, MAX_POINTS,
                       .commands = FOR_WORKLOADS},
    [OPTION_ACTIVATIONS] = {"activations", "0",
                            "bytes that a rank passes to the next stage, and back",
                            .kind = VALUE_SIZE, 0, TIB, .commands = FOR_WORKLOADS},
    [OPTION_SCALE] = {"scale", "1", "multiplies a workload's sizes and times", .kind = VALUE_RATIO,
                      .commands = FOR_WORKLOADS},
    [OPTION_COLLECTIVE] = {"collective", "all_reduce", "what to do, or all", .kind = VALUE_CHOICE,
                           .choices = collective_name, .verify_default = "all",
                           .commands = FOR_ROWS},
    [OPTION_ALGO] = {"algo", "auto",
                     "a name, all, nccl (usual for --model and --replay), nccl:NAME, or a .c, .so "
                     "or MSCCL .xml file",
                     .kind = VALUE_ALGORITHM, .choices = algo_choice, .verify_default = "all",
                     .commands = FOR_ROWS},
    [OPTION_SIZE] = {"size", "1K..256M", "bytes, as in nccl-tests' size column", .kind = VALUE_SIZE,
                     0, TIB, .verify_default = "1000,1G", .commands = FOR_ROWS},
    [OPTION_PARAM] = {"param", NULL, "an algorithm's own parameter: radix=2,4",
                      .kind = VALUE_ASSIGNMENT},
    [OPTION_ROOT] = {"root", "0", "of a broadcast or reduce", .kind = VALUE_COUNT, 0, MAX_RANKS - 1,
                     .verify_default = "0,1,3"},
    [OPTION_COUNTS] = {"counts", NULL, "a file of an all-to-all-v's counts, a line for each sender",
                       .kind = VALUE_COUNTS},
    [OPTION_IN_PLACE] = {"in-place", "false", "use one buffer for input and output",
                         .kind = VALUE_SWITCH, .verify_default = "false,true"},
    [OPTION_REGISTER] = {"register", "false",
                         "register the buffers, so that steps can use a peer's",
                         .kind = VALUE_SWITCH, .commands = COMMAND_RUN | COMMAND_VERIFY},
    [OPTION_CHUNK] = {"chunk", "auto", "the largest payload of one message", .kind = VALUE_SIZE,
                      GRAIN_BYTES, TIB, .has_auto = true},
    [OPTION_CHANNELS] = {"channels", "auto", "how many shares move side by side",
                         .kind = VALUE_COUNT, 1, MAX_CHANNELS, .has_auto = true},
    [OPTION_PROTO] = {"proto", "auto", "the protocol", .kind = VALUE_CHOICE,
                      .choices = protocol_name},
    [OPTION_DTYPE] = {"dtype", "float32", "the elements' type", .kind = VALUE_CHOICE,
                      .choices = type_name, .aliases = type_aliases},
    [OPTION_OP] = {"op", "sum", "the reduction", .kind = VALUE_CHOICE, .choices = op_name,
                   .aliases = op_aliases},
    [OPTION_ENGINE] = {"engine", "auto", "a flow per message, or an estimate", .kind = VALUE_CHOICE,
                       .choices = engine_choice, .commands = FOR_ENGINES},
    [OPTION_TOLERANCE] = {"tolerance", "1",
                          "the error, in percent, at which the fast engine stops refining",
                          .kind = VALUE_PERCENT, .commands = FOR_ENGINES},
    [OPTION_BACKEND] = {"backend", "auto", "where the buffers live", .kind = VALUE_CHOICE,
                        .choices = backend_name, .commands = COMMAND_RUN | FOR_STORE_READERS},
    [OPTION_NET] = {"net", "auto", "between nodes", .kind = VALUE_CHOICE, .choices = net_name,
                    .commands = COMMAND_RUN},
    [OPTION_ITERS] = {"iters", "20", "timed repeats", .kind = VALUE_COUNT, 1, 100000000,
                      .commands = COMMAND_RUN},
    [OPTION_TIMEOUT] = {"timeout", "60s", "a limit on set-up and on each collective",
                        .kind = VALUE_TIME, .commands = COMMAND_RUN},
    [OPTION_VIRTUAL] = {"virtual", "false", "run in virtual time, on the simulated cluster",
                        .kind = VALUE_SWITCH, .commands = COMMAND_LAUNCH},
    [OPTION_KILL] = {"kill", NULL, "ranks to kill, and when: 3@2s,8-15@500ms",
                     .kind = VALUE_SCHEDULED_SIGNAL, .commands = COMMAND_LAUNCH},
    [OPTION_STOP] = {"stop", NULL, "ranks to stop, as SIGSTOP does, and when",
                     .kind = VALUE_SCHEDULED_SIGNAL, .commands = COMMAND_LAUNCH},
    [OPTION_FIT] = {"fit", NULL, "the parameters to fit (default: the machine's times and rates)",
                    .kind = VALUE_CHOICE, .choices = machine_parameter_name,
                    .commands = COMMAND_CALIBRATE},
    [OPTION_WHERE] = {"where", NULL,
                      "only the rows where a column is so: 'time_us<2ms', engine=exact; repeat it",
                      .kind = VALUE_TEXT, .commands = FOR_STORE_READERS},
    [OPTION_NO_VERIFY] = {"no-verify", "false", "use plugins and schedules without proving them",
                          .kind = VALUE_SWITCH, .single = true,
                          .commands = FOR_EXPERIMENTS & ~COMMAND_VERIFY},
    [OPTION_CORES] = {"cores", "auto",
                      "the most points to simulate at once; auto is one for each core",
                      .kind = VALUE_COUNT, 1, MAX_CORES, .has_auto = true, .single = true,
                      .commands = FOR_ROWS},
    [OPTION_DB] = {"db", "tutti.db", "the SQLite store, which verify does not use",
                   .kind = VALUE_TEXT, .single = true,
                   .commands = (FOR_ROWS & ~FOR_ONE_POINT) | COMMAND_IMPORT | COMMAND_MERGE},
    [OPTION_NAME] = {"name", NULL, "the experiment's name, in place of the scenario's",
                     .kind = VALUE_TEXT, .single = true,
                     .commands = (FOR_ROWS & ~FOR_ONE_POINT) | COMMAND_IMPORT},
    [OPTION_FORMAT] = {"format", "table", "of standard output", .kind = VALUE_CHOICE,
                       .choices = format_choice, .single = true,
                       .commands = (FOR_EXPERIMENTS & ~COMMAND_EXPORT) | COMMAND_COMPARE},
    [OPTION_OUT] = {"out", NULL, "the file to write", .kind = VALUE_TEXT, .single = true,
                    .commands = COMMAND_CALIBRATE | COMMAND_TUNE | COMMAND_REPORT | COMMAND_EXPORT},
    [OPTION_TRACE] = {"trace", NULL, "a file for one point's timeline, which Perfetto opens",
                      .kind = VALUE_TEXT, .single = true, .commands = FOR_WORKLOADS},
    [OPTION_FORCE] = {"force", "false", "replace a file that Tutti did not write, unless a store",
                      .kind = VALUE_SWITCH, .single = true,
                      .commands = COMMAND_CALIBRATE | COMMAND_TUNE | COMMAND_REPORT |
                                  COMMAND_EXPORT | FOR_WORKLOADS},
    [OPTION_PLAN] = {"plan", "false", "print the plan instead", .kind = VALUE_SWITCH,
                     .single = true, .commands = COMMAND_EXPLAIN},
    [OPTION_RANKS] = {"only-ranks", NULL, "those that a timeline or a plan shows: 0-7,64, or all",
                      .kind = VALUE_TEXT, .single = true, .commands = FOR_WORKLOADS},
};

const char *option_name(int option)
{
    return option < OPTION_COUNT ? options[option].name : NULL;
}

bool option_find(const char *kind, const char *typed, name_list *names, int *option, status *status)
{
    return alias_resolve(&typed, option_aliases, status) &&
           name_find(kind, typed, names, option, status);
}

const char *option_initial(option_id option, command command)
{
    /* These commands simulate hundreds of points, for which the exact engine would be too slow. */
    if (option == OPTION_ENGINE && command & (COMMAND_CALIBRATE | COMMAND_TUNE))
        return "fast";
    if (command == COMMAND_TUNE && (option == OPTION_ALGO || option == OPTION_NAME))
        return option == OPTION_ALGO ? "all" : "tune";
    if (command & FOR_LINK_VIEWS && option_only_describes_links(option))
        return NULL;
    if (option == OPTION_SIZE && command & FOR_ONE_POINT)
        return "256M";
    if (option == OPTION_OUT)
        return command == COMMAND_CALIBRATE ? "calibrated.yaml"
               : command == COMMAND_TUNE    ? "tuning.txt"
               : command == COMMAND_EXPORT  ? "schedule.xml"
                                            : "report.html";
    return command == COMMAND_VERIFY && options[option].verify_default
               ? options[option].verify_default
               : options[option].initial;
}

name_list *option_everything(option_id option)
{
    return option == OPTION_ALGO         ? algorithm_name
           : option == OPTION_COLLECTIVE ? collective_name
                                         : NULL;
}
