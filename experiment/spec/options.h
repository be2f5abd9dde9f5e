/* The one table of options, behind the flags, the keys of a scenario, and --help. */
#pragma once

#include "nccl/tuning_model.h"
#include "text.h"

#include <stdint.h>

/* An experiment's points run through the options in this order, the last changing fastest. */
typedef enum option_id {
    OPTION_BACKEND,
    OPTION_NET,
    OPTION_MACHINE,
    OPTION_TOPOLOGY,
    OPTION_LAYOUT,
    OPTION_GPUS,
    OPTION_NODES,
    OPTION_GPUS_PER_NODE,
    OPTION_NODES_PER_RACK,
    OPTION_FABRIC,
    OPTION_ROUTING,
    OPTION_OVERSUBSCRIPTION,
    OPTION_PLACEMENT,
    OPTION_SEED,
    OPTION_FAULT,
    OPTION_SET,
    OPTION_REPLAY,
    OPTION_RECORDED_TIMES,
    OPTION_MODEL, /* a model takes those from here to OPTION_EXPERT */
    OPTION_SEQUENCE,
    OPTION_GLOBAL_BATCH,
    OPTION_PRECISION,
    OPTION_ATTENTION,
    OPTION_KERNELS,
    OPTION_FP32_GRADIENTS,
    OPTION_ZERO,
    OPTION_SHARD,
    OPTION_PREFETCH,
    OPTION_BUCKET,
    OPTION_RECOMPUTE,
    OPTION_SEQUENCE_PARALLEL,
    OPTION_TENSOR_OVERLAP,
    OPTION_EXPERT_SKEW,
    OPTION_EXPERT_TENSOR,
    OPTION_SCHEDULE,
    OPTION_FIRST_LAYERS,
    OPTION_LAST_LAYERS,
    OPTION_VIRTUAL_STAGES,
    OPTION_MICRO_BATCH,
    OPTION_CONTEXT,
    OPTION_TENSOR,
    OPTION_PIPELINE,
    OPTION_EXPERT,
    OPTION_MICROBATCHES,
    OPTION_LAYERS,
    OPTION_ACTIVATIONS,
    OPTION_SCALE,
    OPTION_COLLECTIVE,
    OPTION_ROOT,
    OPTION_COUNTS,
    OPTION_IN_PLACE,
    OPTION_REGISTER,
    OPTION_ITERS,
    OPTION_TIMEOUT,
    OPTION_PROTO,
    OPTION_DTYPE,
    OPTION_OP,
    OPTION_ALGO,
    OPTION_PARAM,
    OPTION_ENGINE,
    OPTION_TOLERANCE,
    OPTION_CHANNELS,
    OPTION_CHUNK,
    OPTION_SIZE,
    OPTION_VIRTUAL,
    OPTION_KILL,
    OPTION_STOP,
    OPTION_FIT,
    OPTION_WHERE,
    OPTION_NO_VERIFY,
    OPTION_CORES,
    OPTION_DB,
    OPTION_NAME,
    OPTION_FORMAT,
    OPTION_OUT,
    OPTION_TRACE,
    OPTION_FORCE,
    OPTION_PLAN,
    OPTION_RANKS,
    OPTION_COUNT,

    FIRST_WORKLOAD_OPTION = OPTION_REPLAY,
    LAST_WORKLOAD_OPTION = OPTION_SCALE,
} option_id;

enum { MAX_CORES = 1024 };

typedef enum command {
    COMMAND_SIM = 1,
    COMMAND_RUN = 2,
    COMMAND_VERIFY = 4,
    COMMAND_LAUNCH = 8,
    COMMAND_IMPORT = 16,
    COMMAND_MERGE = 32,
    COMMAND_COMPARE = 64,
    COMMAND_CALIBRATE = 128,
    COMMAND_TUNE = 256,
    COMMAND_REPORT = 512,
    COMMAND_EXPLAIN = 1024,
    COMMAND_EXPORT = 2048,
    FOR_ONE_POINT = COMMAND_EXPLAIN | COMMAND_EXPORT, /* which have no use for a store */
    FOR_EXPERIMENTS = COMMAND_SIM | COMMAND_RUN | COMMAND_VERIFY | COMMAND_TUNE | FOR_ONE_POINT,
    FOR_LINK_VIEWS = COMMAND_RUN | COMMAND_VERIFY, /* where a fabric only informs algorithms */
    FOR_MATCHED_ROWS = COMMAND_COMPARE | COMMAND_CALIBRATE, /* which simulate measured rows */
    FOR_STORE_READERS =
        FOR_MATCHED_ROWS | COMMAND_REPORT, /* whose flags also choose rows of the store */
} command;

static inline const char *command_name(command command)
{
    static const char *const names[] = {"sim",    "run",    "verify",  "launch",
                                        "import", "merge",  "compare", "calibrate",
                                        "tune",   "report", "explain", "export"};
    return names[__builtin_ctz(command)];
}

typedef enum value_kind {
    VALUE_COUNT,
    VALUE_SIZE,
    VALUE_RATIO,
    VALUE_PERCENT,
    VALUE_TIME,
    VALUE_SWITCH,
    VALUE_CHOICE,
    VALUE_FABRIC,
    VALUE_MACHINE,
    VALUE_ALGORITHM,
    VALUE_COUNTS,
    VALUE_LAYOUT,
    VALUE_TOPOLOGY,
    VALUE_MODEL,
    VALUE_RECORDING,
    VALUE_SCHEDULED_SIGNAL,
    VALUE_FAULTS,
    VALUE_ASSIGNMENT,
    VALUE_TEXT,
} value_kind;

typedef struct {
    const char *name;    /* as a flag spells it */
    const char *initial; /* the default, or NULL */
    const char *help;
    value_kind kind;
    int64_t least, most; /* of a count or size */
    name_list *choices;
    const alias *aliases;       /* of its values, or NULL */
    const char *verify_default; /* in place of `initial` under `tutti verify`, or NULL */
    unsigned commands;          /* those that take the option, or 0 for FOR_EXPERIMENTS */
    bool has_auto;              /* a count or size may be "auto", which reads as 0 */
    bool is_binary;             /* a count may be written 8k, for 8192 */
    bool single; /* it belongs to the whole command, so it takes no list and is in no point's key */
} option;

extern const option options[OPTION_COUNT];

const char *option_name(int option);

/* Finds an option by its name or an alias. `names` spells the options for an error's suggestion. */
bool option_find(const char *kind, const char *typed, name_list *names, int *option,
                 status *status);

/* The option's default under a command, or NULL. */
const char *option_initial(option_id option, command command);

static inline bool option_applies(option_id option, command command)
{
    return (options[option].commands ? options[option].commands : FOR_EXPERIMENTS) & command;
}

/* Under FOR_LINK_VIEWS, these options have no value unless they are given. */
static inline bool option_only_describes_links(option_id option)
{
    return option == OPTION_FABRIC || option == OPTION_ROUTING ||
           option == OPTION_OVERSUBSCRIPTION || option == OPTION_FAULT;
}

typedef enum backend_choice { BACKEND_AUTO, BACKEND_CUDA, BACKEND_HOST } backend_choice;
typedef enum format { FORMAT_TABLE, FORMAT_JSON, FORMAT_CSV } format;

/* The choices of --algo. */
enum { ALGO_AUTO, ALGO_NCCL, FIRST_NCCL_PIN, FIRST_ALGO = FIRST_NCCL_PIN + NCCL_ALGORITHMS };

/* For an option whose list may say "all": the names that this stands for. Else NULL. */
name_list *option_everything(option_id option);
