/* Feeding an experiment's rows to a comparison, and writing that as HTML. */
#include "comparisons.h"

#include "html.h"
#include "numbers.h"
#include "results/row.h"
#include "results/row_cells.h"
#include "results/row_comparison.h"
#include "store/query.h"
#include "store/schema.h"

#include <stdlib.h>

/* A browser lays out a table of this many rows at once, and nobody scrolls further. */
enum { MAX_SHOWN_ROWS = 1000 };

enum { MAX_UNWRAPPED_BYTES = 60 }; /* of a cell */

static bool add_row(void *comparison, json_t *row, status *status)
{
    return row_comparison_add(comparison, row, status);
}

/* The comparison needs row_comparison_free() even after a failure. */
static bool compare_rows(row_comparison *comparison, sqlite3 *snapshot, const char *sql,
                         const char *argument, status *status)
{
    *comparison = (row_comparison){.is_for_page = true};
    return query_each(snapshot, sql, argument, add_row, comparison, status) &&
           row_comparison_finish(comparison, status);
}

/* ---- Labels ---- */

#define OF_THE_JOB                                                                               \
    " FROM job_rows WHERE (experiment, job) = (SELECT experiment, job FROM job_rows WHERE id = " \
    "?1)"

/* The labels in job_rows. Each names what varies among the cells that its query selects. */
static const struct {
    const char *column, *query;
} job_labels[] = {
    {"setting", "SELECT *" OF_THE_JOB},
    {"curve", "SELECT id, status, backend, model, machine, hardware, nodes_per_rack, topology, "
              "  iif(fabric LIKE 'torus:%', 'torus', fabric) AS fabric, oversubscription, "
              "  placement, routing, seed, net, faults, overrides, algo, chosen_by, "
              "  printf('tutti sim --sequence=%s --precision=%s', value_in(params, 'sequence'), "
              "    value_in(params, 'precision')) AS command" OF_THE_JOB},
};

static bool store_label(sqlite3 *snapshot, const char *column, const row_comparison *comparison,
                        const compared_row *row, status *status)
{
    char *label = NULL;
    size_t bytes;
    FILE *text = open_memstream(&label, &bytes);
    if (text)
        row_comparison_label(comparison, row, text);
    char *sql = text && fclose(text) == 0
                    ? sqlite3_mprintf("UPDATE job_rows SET %s = '%s%q' || %s WHERE id = %lld",
                                      column, *label ? ", " : "", label, column, (long long)row->id)
                    : NULL;
    const bool stored = (sql || out_of_memory(status)) &&
                        (execute(snapshot, sql) || schema_reject(snapshot, status));
    sqlite3_free(sql);
    free(label);
    return stored;
}

/* `id` is that of any of the job's rows. */
static bool label_job(sqlite3 *snapshot, const char *id, status *status)
{
    bool labelled = true;
    for (int i = 0; labelled && i < COUNT_OF(job_labels); i++) {
        row_comparison comparison;
        labelled = compare_rows(&comparison, snapshot, job_labels[i].query, id, status);
        for (int row = 0; labelled && row < comparison.rows.count; row++)
            labelled = store_label(snapshot, job_labels[i].column, &comparison,
                                   &comparison.rows.items[row], status);
        row_comparison_free(&comparison);
    }
    return labelled;
}

bool comparisons_label_jobs(sqlite3 *snapshot, status *status)
{
    json_t *jobs = query_rows(
        snapshot, "SELECT CAST(min(id) AS TEXT) AS first FROM job_rows GROUP BY experiment, job",
        NULL, status);
    bool labelled = jobs;
    for (size_t i = 0; labelled && i < json_array_size(jobs); i++)
        labelled = label_job(snapshot, row_text(json_array_get(jobs, i), "first"), status);
    json_decref(jobs);
    return labelled;
}

/* ---- Tables ---- */

static const char *class_of(const cell_column *column)
{
    return column->style.is_number ? " class=number" : "";
}

static void put_constants(FILE *page, const row_comparison *comparison)
{
    for (int i = 0; i < comparison->constants.count; i++) {
        const cell_column *column = comparison->constants.items[i];
        html_put(page, "$<span class=note>$</span>&nbsp;$",
                 i ? ", " : "In common: ", column->style.name,
                 cell_table_constant(&comparison->table, column));
    }
}

static void put_headings(FILE *page, const column_list *columns)
{
    fputs("<thead><tr><th>", page);
    for (int i = 0; i < columns->count; i++) {
        const column_style *style = &columns->items[i]->style;
        html_put(page, style->unit ? "<th$>$ <small>$</small>" : "<th$>$",
                 class_of(columns->items[i]), style->name, style->unit);
    }
    fputs("</thead>\n", page);
}

static void put_note_number(FILE *page, const row_note *note)
{
    if (note->number)
        fprintf(page, " <sup>[%d]</sup>", note->number);
}

static void put_notes(FILE *page, const row_comparison *comparison)
{
    for (int kind = 0; kind < NOTE_KINDS; kind++)
        if (comparison->shared_notes[kind])
            html_put(page, "<br>Note: $\n", comparison->shared_notes[kind]);
    for (int i = 0; i < comparison->notes.count; i++) {
        fprintf(page, "<br>[%d] ", i + 1);
        html_put(page, "$\n", comparison->notes.items[i]);
    }
}

/* The remark comes first, where a table that is wider than the page does not hide it. */
static void put_row(FILE *page, const column_list *columns, const compared_row *row,
                    bool starts_group)
{
    html_put(page, "<tr class='$ $'>",
             row->is_best   ? "best"
             : row->can_win ? ""
                            : "unusable",
             starts_group ? "first" : "");
    html_put(page, "<td>$", row->remark ? row->remark : "");
    put_note_number(page, &row->notes[NOTE_DETAIL]);
    for (int i = 0; i < columns->count; i++) {
        const char *text = cell_text(columns->items[i], row->index);
        html_put(page, "<td$>$",
                 strlen(text) > MAX_UNWRAPPED_BYTES ? " class=long" : class_of(columns->items[i]),
                 text);
        if (strcmp(columns->items[i]->style.name, AGAINST_OPTIMUM) == 0)
            put_note_number(page, &row->notes[NOTE_CUT]);
    }
    fputc('\n', page);
}

static void put_comparison(FILE *page, const row_comparison *comparison, const char *caveat)
{
    const compared_row *rows = comparison->rows.items;
    const int count = comparison->rows.count, shown = MIN(count, MAX_SHOWN_ROWS);
    fputs("<p>", page);
    put_constants(page, comparison);
    fputs(".\n<div class=comparison><table>\n", page);
    put_headings(page, &comparison->shown);
    for (int i = 0; i < shown; i++) {
        put_row(page, &comparison->shown, &rows[i],
                i && rows[i].group != rows[i - 1].group && comparison->groups < count);
    }
    fprintf(page, "</table></div>\n<p class=note>%s", caveat);
    if (shown < count)
        fprintf(page, "%d more rows are left out; flags and --where choose fewer.\n",
                count - shown);
    row_comparison_explain(comparison, "", "\n", page);
    put_notes(page, comparison);
}

/* An experiment's workloads and its lone collectives are apart, and so are its backends. */
static const char tables_sql[] =
    "SELECT backend, job IS NOT NULL OR collective = 'step' AS is_workload, "
    "  sum(id IN (SELECT id FROM medians)) AS points "
    "FROM current WHERE experiment = ?1 GROUP BY 1, 2 ORDER BY min(id)";

#define TABLE_ROWS "SELECT * FROM current WHERE experiment = ?1 AND backend = %Q AND "

static const char workload_rows[] =
    TABLE_ROWS "(job IS NOT NULL OR collective = 'step') "
               "AND (status <> 'ok' OR id IN (SELECT id FROM job_rows)) "
               "ORDER BY ranks, sort_key(command), id";

static const char collective_rows[] = TABLE_ROWS
    "job IS NULL AND collective <> 'step' AND (status <> 'ok' OR id IN (SELECT id FROM %s)) "
    "ORDER BY collective, ranks, size_asked_for(bytes, count), sort_key(command), id";

static bool put_table(FILE *page, sqlite3 *snapshot, const char *experiment, const json_t *table,
                      status *status)
{
    const char *backend = row_text(table, "backend");
    const bool is_crowded = row_number(table, "points") > MAX_SHOWN_ROWS;
    char *sql = row_number(table, "is_workload") != 0
                    ? sqlite3_mprintf(workload_rows, backend)
                    : sqlite3_mprintf(collective_rows, backend, is_crowded ? "best" : "medians");
    row_comparison comparison = {0};
    const bool compared = (sql || out_of_memory(status)) &&
                          compare_rows(&comparison, snapshot, sql, experiment, status);
    if (compared && comparison.rows.count)
        put_comparison(page, &comparison,
                       is_crowded ? "Each algorithm has only the row of its best settings.\n" : "");
    row_comparison_free(&comparison);
    sqlite3_free(sql);
    return compared;
}

bool comparisons_put(FILE *page, sqlite3 *snapshot, const char *experiment, status *status)
{
    json_t *tables = query_rows(snapshot, tables_sql, experiment, status);
    bool is_put = tables;
    for (size_t i = 0; is_put && i < json_array_size(tables); i++)
        is_put = put_table(page, snapshot, experiment, json_array_get(tables, i), status);
    json_decref(tables);
    return is_put;
}
