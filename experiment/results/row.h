/* A point and its outcome as one row: a JSON object with a member for each column of the store. */
#pragma once

#include "outcome.h"
#include "spec/point.h"

#include <jansson.h>

/* NULL when there is no memory. */
json_t *row_create(const point *point, const layout *layout, const outcome *outcome);

/* Adds to the detail of a row that is ok. An empty note adds nothing. */
void row_add_note(json_t *row, const char *note);

/* Whether the row is of a whole training step, and so of no one call. */
bool row_is_step(const json_t *row);

/* Whether the row used a plugin or a schedule that was not proved. Such a row never wins. */
bool row_is_unproved(const json_t *row);

/* Whether the row failed because its proof did. */
bool row_is_disproved(const json_t *row);

/* Whether the row is of a model's step whose tensors do not fit in a GPU. Such a row never wins. */
bool row_overfills_memory(const json_t *row);

/* Whether the row's time is from the fast engine of Tutti 1.0.0, which gave no error. */
bool row_has_unknown_error(const json_t *row);

/* The row's fabric, with the sides that a plain `torus` got. It is empty for a topology. */
fabric_text row_fabric(const json_t *row);

/* The --channels that gives the row's plan again. An algorithm may have used another number. */
int row_offered_channels(const json_t *row);

/* A size that is cut into a block for each rank has been rounded down to whole elements. This is
 * the roundest size that would have given a row these `bytes` and this `count`. */
int64_t size_asked_for(double bytes, double count);

/* What the proof covered, if that is less than the whole call. Otherwise the note is empty. */
typedef struct proof_note {
    char text[256];
} proof_note;
proof_note describe_proof(call_proof proof);

/* These give "" or 0 for a null. */
const char *row_text(const json_t *row, const char *column);
double row_number(const json_t *row, const char *column);

/* A text that two rows share if they agree in these columns, which end with NULL. The caller frees
 * it. NULL when there is no memory. */
char *row_key(const json_t *row, const char *const *columns);
