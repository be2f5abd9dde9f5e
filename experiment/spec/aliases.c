/* The tables of aliases. Letter case, hyphens and underscores do not matter in a spelling. */
#include "aliases.h"

/* The names are Megatron's, torchrun's, Slurm's and nccl-tests', and the usual short forms. */
const alias option_aliases[] = {
    {"tp tensor-parallel tensor-parallel-size tensor-model-parallel-size", .name = "tensor"},
    {"pp pipeline-parallel pipeline-parallel-size pipeline-model-parallel-size",
     .name = "pipeline"},
    {"cp context-parallel context-parallel-size", .name = "context"},
    {"ep expert-parallel expert-parallel-size expert-model-parallel-size", .name = "expert"},
    {"etp expert-tensor-parallel-size", .name = "expert-tensor"},
    {"vp vpp virtual-pipeline-model-parallel-size", .name = "virtual-stages"},
    {"seq seq-len seq-length sequence-length context-length", .name = "sequence"},
    {"gbs global-batch-size", .name = "global-batch"},
    {"mbs micro-batch-size", .name = "micro-batch"},
    {"zero-stage", .name = "zero"},
    {"num-gpus world-size ntasks np", .name = "gpus"},
    {"nnodes num-nodes", .name = "nodes"},
    {"nproc-per-node ntasks-per-node", .name = "gpus-per-node"},
    {"algorithm", .name = "algo"},
    {"protocol", .name = "proto"},
    {"datatype", .name = "dtype"},
    {"j", .name = "cores"},
    {"o output", .name = "out"},
    {"dp data data-parallel data-parallel-size",
     .advice = "is not set directly: data parallelism is --gpus divided by --tensor, --context and "
               "--pipeline, so give --gpus"},
    {"batch batch-size bs", .advice = "could be --global-batch, the sequences in a step, or "
                                      "--micro-batch, those that a GPU takes at once"},
    {"ranks", .advice = "could be --gpus, how many there are, or --only-ranks, those to show"},
    {"b e minbytes maxbytes", .advice = "is one end of a range here, as in --size 8..128M"},
    {0},
};

const alias fabric_aliases[] = {
    {"rail-optimized rail-optimised", .name = "rails"},
    {"spine-leaf two-tier", .name = "leaf-spine"},
    {"fat-tree clos", .advice = "could be leaf-spine (two tiers), rails (two tiers, with a leaf "
                                "for each NIC of a node) or three-tier"},
    {0},
};

/* The Hugging Face repositories whose models have a preset's shape. Some have a shorter limit on a
 * sequence, but none below the default --sequence. Later versions of Mistral 7B are left out, since
 * they have no sliding window. */
const alias model_aliases[] = {
    {"deepseek-ai/DeepSeek-V3 deepseek-ai/DeepSeek-V3-Base deepseek-ai/DeepSeek-R1",
     .name = "deepseek-v3"},
    {"openai-community/gpt2", .name = "gpt2"},
    {"meta-llama/Llama-2-7b-hf meta-llama/Llama-2-7b-chat-hf", .name = "llama2-7b"},
    {"llama-3.1-8b meta-llama/Meta-Llama-3-8B meta-llama/Meta-Llama-3-8B-Instruct "
     "meta-llama/Meta-Llama-3.1-8B "
     "meta-llama/Meta-Llama-3.1-8B-Instruct meta-llama/Llama-3.1-8B "
     "meta-llama/Llama-3.1-8B-Instruct",
     .name = "llama3-8b"},
    {"llama-3.1-70b meta-llama/Meta-Llama-3-70B meta-llama/Meta-Llama-3-70B-Instruct "
     "meta-llama/Meta-Llama-3.1-70B "
     "meta-llama/Meta-Llama-3.1-70B-Instruct meta-llama/Llama-3.1-70B "
     "meta-llama/Llama-3.1-70B-Instruct "
     "meta-llama/Llama-3.3-70B-Instruct",
     .name = "llama3-70b"},
    {"llama-3.1-405b meta-llama/Meta-Llama-3.1-405B "
     "meta-llama/Meta-Llama-3.1-405B-Instruct meta-llama/Llama-3.1-405B "
     "meta-llama/Llama-3.1-405B-Instruct",
     .name = "llama3-405b"},
    {"mistralai/Mistral-7B-v0.1 mistralai/Mistral-7B-Instruct-v0.1", .name = "mistral-7b"},
    {"mistralai/Mixtral-8x7B-v0.1 mistralai/Mixtral-8x7B-Instruct-v0.1", .name = "mixtral-8x7b"},
    {"mistralai/Mixtral-8x22B-v0.1", .name = "mixtral-8x22b"},
    {"nvidia/Nemotron-4-340B-Base nvidia/Nemotron-4-340B-Instruct", .name = "nemotron-340b"},
    {"Qwen/Qwen2.5-72B Qwen/Qwen2.5-72B-Instruct", .name = "qwen2.5-72b"},
    {"Qwen/Qwen3-235B-A22B", .name = "qwen3-235b-a22b"},
    {"Qwen/Qwen3-30B-A3B Qwen/Qwen3-30B-A3B-Base", .name = "qwen3-30b-a3b"},
    {0},
};

const alias number_format_aliases[] = {
    {"bfloat16", .name = "bf16"},
    {"float16", .name = "fp16"},
    {"float8", .name = "fp8"},
    {0},
};

const alias op_aliases[] = {{"mean average", .name = "avg"}, {"product", .name = "prod"}, {0}};

const alias switch_aliases[] = {{"true", .name = "on"}, {"false", .name = "off"}, {0}};

/* What nccl-tests, PyTorch and people call the types. */
const alias type_aliases[] = {
    {"float fp32", .name = "float32"},
    {"double fp64", .name = "float64"},
    {"half fp16", .name = "float16"},
    {"bf16", .name = "bfloat16"},
    {"int", .name = "int32"},
    {"f8e4m3 fp8e4m3 float8_e4m3fn", .name = "float8_e4m3"},
    {"f8e5m2 fp8e5m2", .name = "float8_e5m2"},
    {0},
};
