/* The architectures that are known, and the keys in which each one's config gives its shape. */
#include "model_config.h"

#include "numbers.h"
#include "text.h"

#include <jansson.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* These are far above any published model's, and keep products of sizes from overflowing. */
enum { MAX_WIDTH = 1 << 24, MAX_HEADS = 1 << 12, MAX_EXPERTS = 1 << 16, MAX_POSITIONS = 1 << 30 };

enum { REQUIRED = -1 };

/* After the first failure, which stays in `status`, every read gives a harmless value. */
typedef struct config_reader {
    const json_t *config;
    struct status *status;
    bool has_failed;
} config_reader;

/* NULL if the key is absent or null. */
static const json_t *member(const config_reader *reader, const char *key)
{
    const json_t *found = json_object_get(reader->config, key);
    return json_is_null(found) ? NULL : found;
}

/* A key whose default is 0 may also say 0. */
static int read_count(config_reader *reader, const char *key, int most, int otherwise)
{
    const json_t *found = member(reader, key);
    const double number = json_number_value(found);
    const int least = otherwise == 0 ? 0 : 1;
    if (!found && otherwise != REQUIRED)
        return otherwise;
    if (json_is_number(found) && number == floor(number) && number >= least && number <= most)
        return (int)number;
    if (!reader->has_failed && found)
        status_set(reader->status, STATUS_BAD_INPUT, "'%s' must be a whole number from %d to %d",
                   key, least, most);
    else if (!reader->has_failed)
        status_set(reader->status, STATUS_BAD_INPUT, "'%s' is missing", key);
    reader->has_failed = true;
    return 1;
}

static bool read_switch(config_reader *reader, const char *key, bool otherwise)
{
    const json_t *found = member(reader, key);
    if (found && !json_is_boolean(found) && !reader->has_failed)
        reader->has_failed = !reject(reader->status, "'%s' must be true or false", key);
    return found ? json_is_true(found) : otherwise;
}

/* Configs of different ages name some things differently. */
static const char *either(const config_reader *reader, const char *key, const char *other)
{
    return member(reader, key) || !member(reader, other) ? key : other;
}

/* ---- Architectures ---- */

/* `head_width` is its default, or 0 for the heads' equal parts of the hidden size. */
static void read_decoder(config_reader *reader, transformer *model, int head_width)
{
    model->hidden = read_count(reader, "hidden_size", MAX_WIDTH, REQUIRED);
    model->layers = read_count(reader, "num_hidden_layers", MAX_LAYERS, REQUIRED);
    model->heads = read_count(reader, "num_attention_heads", MAX_HEADS, REQUIRED);
    model->kv_heads = read_count(reader, "num_key_value_heads", MAX_HEADS, model->heads);
    model->key_width = model->value_width =
        read_count(reader, either(reader, "head_dim", "kv_channels"), MAX_HEADS,
                   head_width ? head_width : MAX(model->hidden / model->heads, 1));
    model->mlp_width = read_count(reader, "intermediate_size", MAX_WIDTH, REQUIRED);
    model->vocabulary = read_count(reader, "vocab_size", MAX_WIDTH, REQUIRED);
    model->max_sequence = read_count(reader, "max_position_embeddings", MAX_POSITIONS, 0);
    model->ties_embeddings = read_switch(reader, "tie_word_embeddings", false);
    model->has_gate = true;
}

static void read_llama(config_reader *reader, transformer *model)
{
    read_decoder(reader, model, 0);
}

static void read_nemotron(config_reader *reader, transformer *model)
{
    read_llama(reader, model);
    model->has_gate = false;
}

static void read_mistral(config_reader *reader, transformer *model)
{
    read_llama(reader, model);
    model->window = read_count(reader, "sliding_window", MAX_POSITIONS, 0);
}

static void read_experts(config_reader *reader, transformer *model, const char *count_key,
                         const char *width_key)
{
    model->experts = read_count(reader, count_key, MAX_EXPERTS, REQUIRED);
    model->active_experts = read_count(reader, "num_experts_per_tok", model->experts, REQUIRED);
    model->expert_width = read_count(reader, width_key, MAX_WIDTH, REQUIRED);
}

static void read_mixtral(config_reader *reader, transformer *model)
{
    read_mistral(reader, model);
    read_experts(reader, model, "num_local_experts", "intermediate_size");
    for (int layer = 0; layer < model->layers; layer++)
        model->has_experts[layer] = true;
}

/* The first Qwen counts the gate in the MLP's width. */
static void read_qwen(config_reader *reader, transformer *model)
{
    read_llama(reader, model);
    model->mlp_width = (int)divide_up(model->mlp_width, 2);
}

static void read_qwen3(config_reader *reader, transformer *model)
{
    read_decoder(reader, model, 128);
}

static void read_qwen_moe(config_reader *reader, transformer *model)
{
    read_llama(reader, model);
    read_experts(reader, model, either(reader, "num_experts", "num_local_experts"),
                 "moe_intermediate_size");
    model->shared_expert_width =
        read_count(reader, "shared_expert_intermediate_size", MAX_WIDTH, 0);
    const int step = read_count(reader, "decoder_sparse_step", MAX_LAYERS, 1);
    for (int layer = 0; layer < model->layers; layer++)
        model->has_experts[layer] = (layer + 1) % step == 0;
    const json_t *dense_layers = member(reader, "mlp_only_layers");
    for (size_t i = 0; i < json_array_size(dense_layers); i++) {
        const json_t *layer = json_array_get(dense_layers, i);
        const double number = json_number_value(layer);
        if (json_is_number(layer) && number >= 0 && number < model->layers)
            model->has_experts[(int)number] = false;
    }
}

/* The modules that predict further tokens are left out, as they are from the published size. */
static void read_deepseek(config_reader *reader, transformer *model)
{
    read_decoder(reader, model, 1);
    model->kv_heads = model->heads;
    model->query_rank = read_count(reader, "q_lora_rank", MAX_WIDTH, 0);
    model->kv_rank = read_count(reader, "kv_lora_rank", MAX_WIDTH, REQUIRED);
    model->rotary_width = read_count(reader, "qk_rope_head_dim", MAX_HEADS, REQUIRED);
    model->key_width =
        model->rotary_width + read_count(reader, "qk_nope_head_dim", MAX_HEADS, REQUIRED);
    model->value_width = read_count(reader, "v_head_dim", MAX_HEADS, REQUIRED);
    read_experts(reader, model, "n_routed_experts", "moe_intermediate_size");
    model->shared_expert_width =
        model->expert_width * read_count(reader, "n_shared_experts", INT_MAX / MAX_WIDTH, 0);
    const int dense_layers = read_count(reader, "first_k_dense_replace", MAX_LAYERS, 0),
              step = read_count(reader, "moe_layer_freq", MAX_LAYERS, 1);
    for (int layer = dense_layers; layer < model->layers; layer++)
        model->has_experts[layer] = layer % step == 0;
}

static void read_gpt2(config_reader *reader, transformer *model)
{
    model->hidden =
        read_count(reader, either(reader, "n_embd", "hidden_size"), MAX_WIDTH, REQUIRED);
    model->layers =
        read_count(reader, either(reader, "n_layer", "num_hidden_layers"), MAX_LAYERS, REQUIRED);
    model->heads = model->kv_heads = read_count(
        reader, either(reader, "n_head", "num_attention_heads"), model->hidden, REQUIRED);
    model->key_width = model->value_width = model->hidden / model->heads;
    model->mlp_width = read_count(reader, "n_inner", MAX_WIDTH, 4 * model->hidden);
    model->vocabulary = read_count(reader, "vocab_size", MAX_WIDTH, REQUIRED);
    model->max_sequence =
        read_count(reader, either(reader, "n_positions", "n_ctx"), MAX_POSITIONS, 1024);
    model->ties_embeddings = read_switch(reader, "tie_word_embeddings", true);
    model->learns_positions = true;
}

static const struct {
    const char *model_type;
    void (*read)(config_reader *reader, transformer *model);
} architectures[] = {
    {"llama", read_llama},          {"mistral", read_mistral},
    {"mixtral", read_mixtral},      {"qwen", read_qwen},
    {"qwen2", read_llama},          {"qwen2_moe", read_qwen_moe},
    {"qwen3", read_qwen3},          {"qwen3_moe", read_qwen_moe},
    {"deepseek_v2", read_deepseek}, {"deepseek_v3", read_deepseek},
    {"nemotron", read_nemotron},    {"gpt2", read_gpt2},
};

static const char *architecture_name(int index)
{
    return index < COUNT_OF(architectures) ? architectures[index].model_type : NULL;
}

static bool refuse_architecture(const char *model_type, status *status)
{
    char typed[64], known[256] = "";
    snprintf(typed, sizeof typed, "%s", model_type);
    text_make_printable(typed);
    for (int i = 0; architecture_name(i); i++)
        text_append(known, sizeof known, "%s%s", i ? ", " : "", architecture_name(i));
    return reject(status, "the architecture '%s' is not known; model_type can be %s", typed, known);
}

static bool read_config(transformer *model, const json_t *config, status *status)
{
    const char *model_type = json_string_value(json_object_get(config, "model_type"));
    if (!model_type)
        return reject(status, "it has no 'model_type', so it is not a Hugging Face config.json");
    const int index = name_index(model_type, architecture_name);
    if (index < 0)
        return refuse_architecture(model_type, status);
    config_reader reader = {config, .status = status};
    architectures[index].read(&reader, model);
    return !reader.has_failed &&
           (model->heads % model->kv_heads == 0 ||
            reject(status, "its %d heads are not a multiple of its %d key and value heads",
                   model->heads, model->kv_heads));
}

/* ---- Files ---- */

static bool read_text(transformer *model, const char *text, uint64_t *digest, status *status)
{
    json_error_t error;
    json_t *config = json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_REJECT_DUPLICATES, &error);
    *digest = hash_text(text);
    if (!config) {
        text_make_printable(error.text);
        return reject(status, "line %d is not valid JSON: %s", error.line, error.text);
    }
    const bool read = read_config(model, config, status);
    json_decref(config);
    return read;
}

const char *model_preset_name(int preset)
{
    return model_presets[preset].name;
}

bool transformer_load(transformer *model, const char *name, uint64_t *digest, status *status)
{
    *model = (transformer){0};
    int preset;
    if (name_find("model", name, model_preset_name, &preset, status))
        return read_text(model, model_presets[preset].text, digest, status);
    struct stat found;
    const bool exists = stat(name, &found) == 0;
    if (!exists && !strstr(name, ".json"))
        return strchr(name, '/') &&
               reject(status,
                      "there is no folder '%s', and Tutti downloads nothing; give the model's "
                      "config.json, or a name from 'tutti list models'",
                      name);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", name,
             exists && S_ISDIR(found.st_mode) ? "/config.json" : "");
    char *text = file_read(path, 16 * MIB, &(size_t){0}, status);
    /* Python writes this, which JSON lacks, for limits that have nothing to do with the shape. */
    for (char *word = text; word && (word = strstr(word, "Infinity"));)
        memset(word, '9', strlen("Infinity"));
    const bool read =
        text && (read_text(model, text, digest, status) || add_context(status, "%s", path));
    free(text);
    return read;
}
