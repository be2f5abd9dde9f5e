/* Reads a table that tune wrote, and keeps the rows that a new search has not replaced. The first
 * row that applies to a call is followed, so the rows of each site stay in order of size. */
#include "earlier_table.h"

#include "numbers.h"
#include "units.h"

#include <stdlib.h>
#include <string.h>

typedef struct earlier_row {
    char collective[32], nodes[32], ranks[32], algorithm[32];
    int64_t max_bytes;
    int size_start, size_end; /* in its line */
    int64_t above_bytes;      /* it applies to the sizes above this */
} earlier_row;

/* The sizes that the new rows are for, at one site. */
typedef struct searched_sizes {
    int64_t above_bytes, max_bytes;
    size_range *first; /* NULL if the site was not searched */
} searched_sizes;

/* On entry, `row` is the row before. False if the line is no row. */
static bool read_row(const char *line, earlier_row *row)
{
    earlier_row next = {0};
    char size[32];
    if (*line == '#' ||
        sscanf(line, "%31s %31s %31s %n%31s%n %31s", next.collective, next.nodes, next.ranks,
               &next.size_start, size, &next.size_end, next.algorithm) != 5 ||
        !parse_size(size, 0, TIB, &next.max_bytes, &(status){0}))
        return false;
    if (strcmp(next.collective, row->collective) == 0 && strcmp(next.nodes, row->nodes) == 0 &&
        strcmp(next.ranks, row->ranks) == 0)
        next.above_bytes = next.max_bytes == row->max_bytes ? row->above_bytes : row->max_bytes;
    *row = next;
    return true;
}

static searched_sizes searched_at(recommendation *recommendation, const earlier_row *row)
{
    searched_sizes searched = {0};
    for (int i = 0; i < recommendation->ranges.count; i++) {
        size_range *range = &recommendation->ranges.items[i];
        if (strcmp(row->collective, collective_name((int)range->collective)) != 0 ||
            strtol(row->nodes, NULL, 10) != range->nodes ||
            strtol(row->ranks, NULL, 10) != range->ranks)
            continue;
        if (!searched.first)
            searched = (searched_sizes){untried_bytes_below(range->result.bytes), .first = range};
        searched.max_bytes = range->result.bytes;
    }
    return searched;
}

/* Adds the line, with `max_bytes` in the place of its own size. */
static bool add_line(table_lines *lines, const char *line, const earlier_row *row,
                     int64_t max_bytes)
{
    const char *rest = line + row->size_end;
    char *copy;
    if (asprintf(&copy, "%.*s%-6s %s", row->size_start, line, format_size(max_bytes).text,
                 rest + strspn(rest, " ")) < 0)
        return false;
    const bool added = array_append(lines, copy);
    if (!added)
        free(copy);
    return added;
}

/* A row that applies on both sides of the searched sizes is split in two. */
static bool keep_row(recommendation *recommendation, const char *line, const earlier_row *row,
                     bool is_same_cluster)
{
    const searched_sizes searched = searched_at(recommendation, row);
    const bool is_before = !searched.first || row->above_bytes < searched.above_bytes;
    const bool is_after = searched.first && row->max_bytes > searched.max_bytes;
    if (!is_same_cluster) {
        recommendation->dropped_rows +=
            (is_before || is_after) && strcmp(row->algorithm, "auto") != 0;
        return true;
    }
    int64_t max_bytes = row->max_bytes;
    if (searched.first && max_bytes >= searched.above_bytes) {
        max_bytes = searched.above_bytes;
        searched.first->untried_bytes = 0; /* the earlier rows are for those sizes */
    }
    return (!is_before || add_line(&recommendation->kept_before, line, row, max_bytes)) &&
           (!is_after || add_line(&recommendation->kept_after, line, row, row->max_bytes));
}

/* It does not use file_read(), after which the table would count as an input and be protected. */
bool earlier_table_keep(recommendation *recommendation, const char *path, status *status)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t room = 0;
    earlier_row row = {0};
    bool is_same_cluster = false, is_kept = true;
    while (file && is_kept && getline(&line, &room, file) > 0) {
        is_same_cluster |= strcmp(line, recommendation->cluster_line) == 0;
        is_kept = !read_row(line, &row) || keep_row(recommendation, line, &row, is_same_cluster);
    }
    free(line);
    if (file)
        fclose(file);
    return is_kept || out_of_memory(status);
}
