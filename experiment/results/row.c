/* Making a row, and reading and annotating its cells. */
#include "row.h"

#include "assignments.h"
#include "columns.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

proof_note describe_proof(call_proof proof)
{
    proof_note note = {""};
    if (proof.extent == PROOF_SKIPPED)
        text_append(note.text, sizeof note.text, "unproved%s, so it may be wrong and never wins",
                    proof.smaller_ranks ? " at a size this large" : "");
    if (proof.extent == PROOF_SMALLER_SHAPES)
        text_append(note.text, sizeof note.text,
                    "right on the real shape, but proved free of races only on smaller shapes of "
                    "up to %d ranks",
                    proof.smaller_ranks);
    return note;
}

bool row_is_step(const json_t *row)
{
    return strcmp(row_text(row, "collective"), "step") == 0;
}

bool row_is_unproved(const json_t *row)
{
    return strcmp(row_text(row, "proof"), proof_extent_name(PROOF_SKIPPED)) == 0;
}

bool row_is_disproved(const json_t *row)
{
    return strcmp(row_text(row, "proof"), proof_extent_name(PROOF_FAULT)) == 0;
}

bool row_overfills_memory(const json_t *row)
{
    return json_is_integer(json_object_get(row, "fits_memory")) &&
           row_number(row, "fits_memory") == 0;
}

bool row_has_unknown_error(const json_t *row)
{
    return strcmp(row_text(row, "backend"), "sim") == 0 && row_number(row, "time_us") > 0 &&
           json_is_null(json_object_get(row, "error_percent"));
}

/* One of several jobs has only some of the nodes that the sides were chosen for. */
fabric_text row_fabric(const json_t *row)
{
    const char *job = row_text(row, "job");
    const double nodes = row_number(row, "nodes");
    if (strcmp(row_text(row, "fabric"), fabric_name(TORUS)) == 0 &&
        (!*job || strcmp(job, "main") == 0) && nodes >= 2 && nodes <= MAX_NODES) {
        const torus_shape sides = torus_for_nodes((int)nodes);
        return fabric_kind_format(TORUS, &sides);
    }
    fabric_text fabric;
    text_format(fabric.text, sizeof fabric.text, "%s", row_text(row, "fabric"));
    return fabric;
}

int64_t size_asked_for(double bytes, double count)
{
    const int64_t size = (int64_t)fmax(fmin(bytes, 1e18), 0);
    for (int64_t unit = TIB; size > 0 && count >= 1 && unit > 1; unit /= 2) {
        const int64_t rounded = round_up(size, unit);
        if ((double)(rounded - size) < bytes / count && (unit >= KIB || rounded == unit))
            return rounded;
    }
    return size;
}

void row_add_note(json_t *row, const char *note)
{
    const char *detail = row_text(row, "detail");
    if (*note && strcmp(row_text(row, "status"), "ok") == 0)
        json_object_set_new(row, "detail",
                            json_sprintf("%s%s%s", detail, *detail ? "; " : "", note));
}

json_t *row_create(const point *point, const layout *layout, const outcome *outcome)
{
    json_t *row = columns_evaluate(point, layout, outcome);
    row_add_note(row, describe_proof(outcome->call.proof).text);
    return row;
}

const char *row_text(const json_t *row, const char *column)
{
    const char *text = json_string_value(json_object_get(row, column));
    return text ? text : "";
}

double row_number(const json_t *row, const char *column)
{
    return json_number_value(json_object_get(row, column));
}

int row_offered_channels(const json_t *row)
{
    json_t *flags = assignments_in_command(row_text(row, "command"));
    const int offered = (int)strtol(row_text(flags, "channels"), NULL, 10);
    json_decref(flags);
    return offered && !*row_text(row, "job") ? offered : (int)row_number(row, "channels");
}

char *row_key(const json_t *row, const char *const *columns)
{
    json_t *cells = json_array();
    for (; *columns; columns++)
        json_array_append(cells, json_object_get(row, *columns));
    char *key = json_dumps(cells, JSON_COMPACT);
    json_decref(cells);
    return key;
}
