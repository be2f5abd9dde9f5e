/* A comparison as aligned text. Every line but the rows starts with '#'. */
#include "numbers.h"
#include "row_comparison.h"
#include "text.h"

#include <stdlib.h>

enum { HEADING_WIDTH = 100 }; /* in characters, past which the shared settings go on a new line */

static void print_constants(const row_comparison *comparison, FILE *file)
{
    int width = fprintf(file, "# In common:");
    for (int i = 0; i < comparison->constants.count; i++) {
        const cell_column *column = comparison->constants.items[i];
        const char *name = column->style.name,
                   *value = cell_table_constant(&comparison->table, column);
        if (i && width + text_width(name) + text_width(value) + 2 > HEADING_WIDTH)
            width = fprintf(file, "\n#  ") - 1;
        width += fprintf(file, strchr(value, ' ') ? " %s='%s'" : " %s=%s", name, value);
    }
    fputc('\n', file);
}

static size_text unit_of(const cell_column *column)
{
    size_text unit = {""};
    if (column->style.unit)
        snprintf(unit.text, sizeof unit.text, "(%s)", column->style.unit);
    return unit;
}

static int width_of(const row_comparison *comparison, const cell_column *column)
{
    int width = MAX(text_width(column->style.name), text_width(unit_of(column).text));
    for (int row = 0; row < comparison->table.rows; row++)
        width = MAX(width, text_width(cell_text(column, row)));
    return width;
}

/* A line that is being printed. Its spaces wait for text to follow them. */
typedef struct table_line {
    FILE *file;
    int spaces;
} table_line;

static void print_cell(table_line *line, const char *text, int width, bool is_right_aligned)
{
    const int padding = MAX(width - text_width(text), 0), gap = 2;
    line->spaces += is_right_aligned ? padding : 0;
    if (*text) {
        fprintf(line->file, "%*s%s", line->spaces, "", text);
        line->spaces = 0;
    }
    line->spaces += (is_right_aligned ? 0 : padding) + gap;
}

static void print_headings(const column_list *columns, const int *widths, FILE *file)
{
    bool has_units = false;
    for (int i = 0; i < columns->count; i++)
        has_units |= columns->items[i]->style.unit != NULL;
    for (int is_units = 0; is_units <= has_units; is_units++) {
        table_line line = {file, 1};
        fputc('#', file);
        for (int i = 0; i < columns->count; i++) {
            const cell_column *column = columns->items[i];
            print_cell(&line, is_units ? unit_of(column).text : column->style.name, widths[i],
                       column->style.is_number);
        }
        fputc('\n', file);
    }
}

static void print_row(const column_list *columns, const int *widths, const compared_row *row,
                      FILE *file)
{
    table_line line = {file, 2};
    for (int i = 0; i < columns->count; i++)
        print_cell(&line, cell_text(columns->items[i], row->index), widths[i],
                   columns->items[i]->style.is_number);
    if (row->remark)
        print_cell(&line, row->remark, 0, false);
    if (row->notes[NOTE_DETAIL].number)
        fprintf(file, "%*s[%d]", row->remark ? 1 : line.spaces, "", row->notes[NOTE_DETAIL].number);
    fputc('\n', file);
}

bool row_comparison_print(const row_comparison *comparison, FILE *file, status *status)
{
    const column_list *columns = &comparison->shown;
    const compared_row *rows = comparison->rows.items;
    if (!comparison->rows.count)
        return true;
    int *widths = calloc((size_t)columns->count + 1, sizeof *widths);
    if (!widths)
        return out_of_memory(status);
    for (int i = 0; i < columns->count; i++)
        widths[i] = width_of(comparison, columns->items[i]);

    print_constants(comparison, file);
    row_comparison_explain(comparison, "# ", "\n", file);
    fputs("#\n", file);
    print_headings(columns, widths, file);
    for (int i = 0; i < comparison->rows.count; i++) {
        if (i && rows[i].group != rows[i - 1].group && comparison->groups < comparison->rows.count)
            fputs("#\n", file);
        print_row(columns, widths, &rows[i], file);
    }
    free(widths);
    if (comparison->shared_notes[NOTE_DETAIL])
        fprintf(file, "#\n# Note: %s\n", comparison->shared_notes[NOTE_DETAIL]);
    for (int i = 0; i < comparison->notes.count; i++)
        fprintf(file, "%s# [%d] %s\n", i ? "" : "#\n", i + 1, comparison->notes.items[i]);
    return true;
}
