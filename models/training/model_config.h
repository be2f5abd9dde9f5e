/* Reads a transformer's shape from a Hugging Face config.json. */
#pragma once

#include "files.h"
#include "transformer.h"

/* `name` is a preset, a config.json, or a folder that has one. The digest is of its text. */
bool transformer_load(transformer *model, const char *name, uint64_t *digest, status *status);

/* NULL past the last. */
const char *model_preset_name(int preset);

/* The presets are the files in models/transformers/, which the build embeds. */
extern const embedded_file model_presets[];
