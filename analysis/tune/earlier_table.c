/* Reads a table that tune wrote, and keeps the rows that a new search has not replaced. */
#include "earlier_table.h"

#include "numbers.h"
#include "units.h"

#include <stdlib.h>
#include <string.h>

/* A row's place is before the new rows, unless it is for larger sizes than some of them, since the
 * first row that applies is followed. NULL if the row is replaced, or the line is no row. */
static table_lines *place_of(recommendation *recommendation, const char *line)
{
    char collective[32], nodes[32], ranks[32], size[32];
    int64_t max_bytes;
    if (sscanf(line, "%31s %31s %31s %31s", collective, nodes, ranks, size) != 4 || *line == '#' ||
        !parse_size(size, 0, TIB, &max_bytes, &(status){0}))
        return NULL;
    bool has_smaller = false, has_larger = false;
    for (const size_range *range = recommendation->ranges.items;
         range < recommendation->ranges.items + recommendation->ranges.count; range++) {
        if (strcmp(collective, collective_name((int)range->collective)) != 0 ||
            strtol(nodes, NULL, 10) != range->nodes || strtol(ranks, NULL, 10) != range->ranks)
            continue;
        has_smaller |= range->result.bytes <= max_bytes;
        has_larger |= range->result.bytes >= max_bytes;
    }
    return !has_smaller ? &recommendation->kept_before
           : has_larger ? NULL
                        : &recommendation->kept_after;
}

/* It does not use file_read(), after which the table would count as an input and be protected. */
bool earlier_table_keep(recommendation *recommendation, const char *path, status *status)
{
    FILE *file = fopen(path, "re");
    char *line = NULL;
    size_t room = 0;
    bool is_same_cluster = false, is_kept = true;
    while (file && is_kept && getline(&line, &room, file) > 0) {
        is_same_cluster |= strcmp(line, recommendation->cluster_line) == 0;
        table_lines *place = is_same_cluster ? place_of(recommendation, line) : NULL;
        is_kept = !place || array_append(place, line);
        if (place && is_kept)
            line = NULL;
    }
    free(line);
    if (file)
        fclose(file);
    return is_kept || out_of_memory(status);
}
