/* Choosing a comparison's columns, grouping its rows, and finding the best of each group. */
#include "row_comparison.h"

#include "index_map.h"
#include "numbers.h"
#include "row.h"
#include "row_cells.h"

#include <math.h>
#include <stdlib.h>

/* Two times that differ by less than this part are the same time, summed in another order. */
static const double rounding_noise = 1e-9;

/* Takes over the sentence. */
static const char *intern_sentence(cell_table *table, json_t *sentence)
{
    const char *text = cell_table_intern(table, json_string_value(sentence));
    json_decref(sentence);
    return text;
}

static const char *detail_of(cell_table *table, const json_t *row)
{
    const char *status = row_text(row, "status"), *detail = row_text(row, "detail");
    return strcmp(status, "ok") == 0
               ? cell_table_intern(table, detail)
               : intern_sentence(table, json_sprintf("%s: %s", status, detail));
}

static const char *cut_of(cell_table *table, const json_t *row)
{
    const char *cut = row_text(row, "optimum_cut");
    return *cut ? intern_sentence(table, json_sprintf("the optimum is set by %s", cut)) : NULL;
}

bool row_comparison_add(row_comparison *comparison, const json_t *row, status *status)
{
    if (*row_text(row, "operation"))
        return true;
    cell_table *table = &comparison->table;
    const bool is_ok = strcmp(row_text(row, "status"), "ok") == 0;
    compared_row added = {
        .id = json_integer_value(json_object_get(row, "id")),
        .index = table->rows,
        .time = row_time(row),
        .is_ok = is_ok,
        .is_step = row_is_step(row),
        .has_time = is_ok && row_number(row, "time_us") > 0,
        .notes = {[NOTE_DETAIL].text = detail_of(table, row),
                  [NOTE_CUT].text = comparison->is_for_page ? cut_of(table, row) : NULL},
        .remark = !is_ok                      ? cell_table_intern(table, row_text(row, "status"))
                  : row_is_unproved(row)      ? "unproved"
                  : row_overfills_memory(row) ? "does not fit in memory"
                                              : NULL};
    added.can_win = added.has_time && !added.remark;
    if (row_has_unknown_error(row))
        added.time.error_percent = INFINITY;
    comparison->has_times |= json_is_number(json_object_get(row, "time_us"));
    row_cells_add(table, row);
    return (array_append(&comparison->rows, added) && !table->lacks_memory) ||
           out_of_memory(status);
}

/* ---- The columns ---- */

static void append(row_comparison *comparison, column_list *list, cell_column *column)
{
    comparison->table.lacks_memory |= !array_append(list, column);
}

static bool has_column(const column_list *list, const char *name)
{
    bool found = false;
    for (int i = 0; i < list->count; i++)
        found |= strcmp(list->items[i]->style.name, name) == 0;
    return found;
}

static bool varies(const row_comparison *comparison, const cell_column *column)
{
    return column && !cell_table_constant(&comparison->table, column);
}

/* Whether every row that is ok has the same value in the column, and none lacks it. */
static bool is_shared(const row_comparison *comparison, const cell_column *column)
{
    bool has_all = !varies(comparison, column);
    for (int i = 0; has_all && i < comparison->rows.count; i++)
        has_all =
            !comparison->rows.items[i].is_ok || cell_at(column, comparison->rows.items[i].index);
    return has_all;
}

static bool is_optional(const cell_column *column)
{
    return column->style.role == ROLE_SETTLED || column->style.role == ROLE_SPARE;
}

/* Drops the optional columns from the last to the first, as long as the rest tell the rows apart.
 * The chunk goes before the protocol, since `auto` chooses it by the protocol. */
static void drop_needless_labels(row_comparison *comparison)
{
    column_list *labels = &comparison->labels;
    const int distinct = cell_table_count_distinct(&comparison->table, labels);
    for (int i = labels->count - 1; i >= 0; i--) {
        cell_column *column = labels->items[i];
        if (!is_optional(column))
            continue;
        labels->items[i] = NULL;
        if (cell_table_count_distinct(&comparison->table, labels) < distinct)
            labels->items[i] = column;
    }
    int kept = 0;
    for (int i = 0; i < labels->count; i++)
        if (labels->items[i])
            labels->items[kept++] = labels->items[i];
    labels->count = kept;
}

static void choose_labels(row_comparison *comparison)
{
    const column_list *columns = &comparison->table.columns;
    for (int i = 0; i < columns->count; i++) {
        cell_column *column = columns->items[i];
        const column_role role = column->style.role;
        if (is_optional(column) ||
            ((role == ROLE_WORK || role == ROLE_CHOICE) && varies(comparison, column)))
            append(comparison, &comparison->labels, column);
    }
    drop_needless_labels(comparison);
}

/* The three counts go together, and stand beside fabrics even where they are equal. */
static bool shows_costs(const row_comparison *comparison)
{
    const column_list *columns = &comparison->table.columns;
    bool shows =
        has_column(&comparison->labels, "fabric") || has_column(&comparison->labels, "topology");
    for (int i = 0; i < columns->count; i++)
        shows |=
            columns->items[i]->style.role == ROLE_COST && varies(comparison, columns->items[i]);
    return shows;
}

static void choose_results(row_comparison *comparison)
{
    const column_list *columns = &comparison->table.columns;
    column_list *shown = &comparison->shown;
    const bool has_costs = shows_costs(comparison);
    for (int i = 0; i < comparison->labels.count; i++)
        append(comparison, shown, comparison->labels.items[i]);
    for (int i = 0; i < columns->count; i++) {
        const column_role role = columns->items[i]->style.role;
        if (role == ROLE_FIGURE || (role == ROLE_COST && has_costs))
            append(comparison, shown, columns->items[i]);
    }
    for (int i = 0; i < columns->count; i++) {
        cell_column *column = columns->items[i];
        if (column->style.role == ROLE_SETTLED && !has_column(shown, column->style.name) &&
            !is_shared(comparison, column))
            append(comparison, shown, column);
    }
}

static void choose_constants(row_comparison *comparison)
{
    const cell_table *table = &comparison->table;
    const cell_column *nodes = cell_table_find(table, "nodes");
    const bool has_network =
        !nodes || varies(comparison, nodes) || strcmp(cell_table_constant(table, nodes), "1") != 0;
    for (int i = 0; i < table->columns.count; i++) {
        cell_column *column = table->columns.items[i];
        const column_style *style = &column->style;
        if (is_shared(comparison, column) && !has_column(&comparison->shown, style->name) &&
            !style->is_flag_only && (has_network || !style->is_between_nodes) &&
            (!style->usual || strcmp(cell_table_constant(table, column), style->usual) != 0))
            append(comparison, &comparison->constants, column);
    }
}

/* ---- The times ---- */

/* On a terminal, all times have one unit. That of collectives is the microsecond, as in nccl-tests,
 * and that of steps is the largest in which none is less than 1. */
typedef struct time_unit {
    const char *name;
    double us;
    int decimals;
} time_unit;

static time_unit choose_time_unit(const row_comparison *comparison)
{
    double least_us = INFINITY;
    for (int i = 0; i < comparison->rows.count; i++) {
        const compared_row *row = &comparison->rows.items[i];
        if (row->time.us > 0)
            least_us = fmin(least_us, row->is_step ? row->time.us : 0);
    }
    return least_us >= 1e6   ? (time_unit){"s", 1e6, 3}
           : least_us >= 1e3 ? (time_unit){"ms", 1e3, 3}
                             : (time_unit){"us", 1, 2};
}

static void write_times(row_comparison *comparison)
{
    const time_unit unit = choose_time_unit(comparison);
    column_style style = time_style;
    style.unit = comparison->is_for_page ? NULL : unit.name;
    for (int i = 0; i < comparison->rows.count; i++) {
        const compared_row *row = &comparison->rows.items[i];
        if (row->is_ok || row->time.us > 0)
            cell_table_set(&comparison->table, row->index, &style,
                           (comparison->is_for_page
                                ? format_time(row->time.us)
                                : format_fixed(row->time.us / unit.us, unit.decimals))
                               .text);
    }
}

/* ---- The groups ---- */

static void group_rows(row_comparison *comparison)
{
    for (int i = 0; i < comparison->labels.count; i++)
        if (comparison->labels.items[i]->style.role == ROLE_WORK)
            append(comparison, &comparison->grouping, comparison->labels.items[i]);
    index_map groups = {0};
    for (int i = 0; i < comparison->rows.count; i++) {
        compared_row *row = &comparison->rows.items[i];
        row->group = index_map_get(&groups, cells_hash(&comparison->grouping, i));
        comparison->table.lacks_memory |= row->group < 0;
    }
    comparison->groups = groups.count;
    index_map_free(&groups);
}

static int compare_rows(const void *first, const void *second)
{
    const compared_row *a = first, *b = second;
    return a->group != b->group ? a->group - b->group : a->index - b->index;
}

static void rank_group(cell_table *table, compared_row *first, compared_row *end)
{
    const compared_row *best = NULL;
    int timed = 0;
    for (const compared_row *row = first; row < end; row++) {
        timed += row->has_time;
        if (row->can_win && (!best || row->time.us < best->time.us))
            best = row;
    }
    for (compared_row *row = first; best && timed > 1 && row < end; row++) {
        if (!row->has_time)
            continue;
        cell_table_set(table, row->index, &against_best_style,
                       format_fixed(row->time.us / best->time.us, 2).text);
        row->is_best = row->can_win && row->time.us <= best->time.us * (1 + rounding_noise);
        if (row->can_win)
            row->remark = row->is_best ? "best" : is_tie(row->time, best->time) ? "a tie" : NULL;
    }
}

static void rank_groups(row_comparison *comparison)
{
    compared_row *rows = comparison->rows.items;
    const int count = comparison->rows.count;
    qsort(rows, (size_t)count, sizeof *rows, compare_rows);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && rows[end].group == rows[first].group)
            end++;
        rank_group(&comparison->table, rows + first, rows + end);
    }
}

static void number_notes(row_comparison *comparison, note_kind kind)
{
    compared_row *rows = comparison->rows.items;
    bool is_common = true;
    for (int i = 1; i < comparison->rows.count; i++)
        is_common &= rows[i].notes[kind].text == rows[0].notes[kind].text;
    comparison->shared_notes[kind] = is_common ? rows[0].notes[kind].text : NULL;
    const int earlier = comparison->notes.count;
    index_map numbers = {0};
    for (int i = 0; !is_common && i < comparison->rows.count; i++) {
        row_note *note = &rows[i].notes[kind];
        if (!note->text)
            continue;
        note->number = earlier + 1 + index_map_get(&numbers, (uintptr_t)note->text);
        comparison->table.lacks_memory |=
            note->number == earlier || (note->number > comparison->notes.count &&
                                        !array_append(&comparison->notes, note->text));
    }
    index_map_free(&numbers);
}

bool row_comparison_finish(row_comparison *comparison, status *status)
{
    if (!comparison->rows.count)
        return true;
    choose_labels(comparison);
    if (comparison->has_times) {
        write_times(comparison);
        group_rows(comparison);
        rank_groups(comparison);
    }
    for (note_kind kind = 0; kind < NOTE_KINDS; kind++)
        number_notes(comparison, kind);
    choose_results(comparison);
    choose_constants(comparison);
    return !comparison->table.lacks_memory || out_of_memory(status);
}

void row_comparison_free(row_comparison *comparison)
{
    cell_table_free(&comparison->table);
    free(comparison->rows.items);
    free(comparison->labels.items);
    free(comparison->shown.items);
    free(comparison->constants.items);
    free(comparison->grouping.items);
    free(comparison->notes.items);
}

/* ---- In words ---- */

void row_comparison_explain(const row_comparison *comparison, const char *before, const char *after,
                            FILE *file)
{
    const column_list *grouping = &comparison->grouping;
    if (has_column(&comparison->shown, against_best_style.name)) {
        fprintf(file, "%svs best: the time over that of the fastest row", before);
        for (int i = 0; i < grouping->count; i++)
            fprintf(file, "%s%s",
                    !i                        ? " with the same "
                    : i + 1 < grouping->count ? ", "
                                              : " and ",
                    grouping->items[i]->style.name);
        fprintf(file, ".%s", after);
    }
    if (has_column(&comparison->shown, AGAINST_OPTIMUM))
        fprintf(
            file,
            "%svs optimum: the time over the least that the fabric's links allow any algorithm.%s",
            before, after);
}

void row_comparison_label(const row_comparison *comparison, const compared_row *row, FILE *file)
{
    const column_list *labels = &comparison->labels;
    const char *separator = "";
    for (int i = 0; i < labels->count; i++) {
        const column_style *style = &labels->items[i]->style;
        const char *text = cell_text(labels->items[i], row->index);
        if (style->is_implied || strcmp(text, "-") == 0)
            continue;
        fprintf(file, "%s%s%s%s", separator, style->needs_no_name ? "" : style->name,
                style->needs_no_name ? "" : "=", text);
        separator = ", ";
    }
}
