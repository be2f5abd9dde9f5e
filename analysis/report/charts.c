/* The table of charts, and the choice of each chart's figures. */
#include "charts.h"

#include "numbers.h"
#include "results/row.h"
#include "store/query.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* The most figures for one chart and collective. They are spread evenly from the first to the last.
 */
enum { MAX_FIGURES = 4 };

static const axis size = {"Size", SIZES}, chunk = {"Chunk", SIZES}, nodes = {"Nodes", COUNTS},
                  duration = {"Time", TIMES}, bandwidth = {"Bus bandwidth (GB/s)", FROM_ZERO},
                  crossing = {"Traffic between racks, in multiples of the size", FROM_ZERO},
                  measured = {"Measured time", TIMES}, simulated = {"Simulated time", TIMES},
                  ratio = {"Simulated time over measured", RATIOS}, none = {"", FROM_ZERO},
                  milliseconds = {"Time (ms)", FROM_ZERO}, utilisation = {"MFU (%)", FROM_ZERO},
                  busy = {"Share of the time that a link is busy (%)", PERCENTAGES},
                  gpus = {"GPUs", COUNTS}, tokens = {"Thousands of tokens a second", FROM_ZERO},
                  switches = {"Switches", FROM_ZERO}, cables = {"Cables", FROM_ZERO},
                  nics = {"NICs", FROM_ZERO}, named_by_rows = {NULL, FROM_ZERO},
                  slowdown = {"Time over that of the job alone", FROM_ZERO};

static const char cost_note[] = "The higher and the further left, the better. The key is in order "
                                "of speed, and gives each count in brackets.";

static const chart charts[] = {
    {"bandwidth", "Bandwidth against size", LINES, &size, &bandwidth, ""},
    {"latency", "Time against size", LINES, &size, &duration, ""},
    {"bars", "Bandwidth", BARS, &bandwidth, &none, ""},
    {"chunk", "Bandwidth against chunk", LINES, &chunk, &bandwidth, ""},
    {"chunks", "Chunk against size", HEAT_MAP, &size, &chunk,
     "Each cell is a percentage of the bandwidth with the best chunk for its size."},
    {"scaling-time", "Time against nodes", LINES, &nodes, &duration, ""},
    {"scaling", "Bandwidth against nodes", LINES, &nodes, &bandwidth, ""},
    {"throughput", "Throughput against GPUs", LINES, &gpus, &tokens,
     "Each point is the fastest layout that fits in memory."},
    {"switches", "Speed against switches", SCATTER, &switches, &named_by_rows, cost_note},
    {"cables", "Speed against cables", SCATTER, &cables, &named_by_rows, cost_note},
    {"nics", "Speed against NICs", SCATTER, &nics, &named_by_rows, cost_note},
    {"steps", "A step's time", BARS, &named_by_rows, &none, ""},
    {"mfu", "Model FLOPs utilisation", BARS, &utilisation, &none, ""},
    {"exposed", "The critical path", BARS, &milliseconds, &none,
     "A collective counts only while no computing hides it."},
    {"slowdown", "Slowdown by neighbours", BARS, &slowdown, &none, ""},
    {"accuracy", "Simulated against measured", SCATTER, &measured, &simulated,
     "On the grey line they are equal."},
    {"error", "Error against size", SCATTER, &size, &ratio,
     "Above 1, the simulator is slower than the hardware."},
    {"racks", "Traffic between racks", BARS, &crossing, &none,
     "It is the payload that leaves any rack in one call."},
    {"tiers", "Load by tier", BARS, &busy, &none,
     "A bar ends at its tier's busiest link, and is dark up to the mean of the links in use. Each "
     "direction is a link."},
    {"fabric", "The fabric's load", FABRIC_MAP, &none, &none,
     "A line has the colour of the busiest link between its ends, by the share of the time that it "
     "is busy. Dashed ones are down."},
    {"torus", "The torus's load", TORUS_MAP, &none, &none,
     "A line has the colour of the busiest link between two nodes, by the share of the time that "
     "it "
     "is busy. Black ones are down. The first dimension runs across and the second upwards. With "
     "more "
     "dimensions, each grid is one plane, and a dot has the colour of its links to the next "
     "planes."},
    {"busiest", "The busiest links", BARS, &busy, &none, ""},
    {"hops", "Who sends to whom", HOP_MAP, &none, &none,
     "These are the first channel's connections between nodes, counted each way. Nodes are "
     "numbered in the job's order."},
};

static bool is_same(const json_t *row, const json_t *other, const char *column)
{
    return strcmp(row_text(row, column), row_text(other, column)) == 0;
}

static bool is_taken(const figures *figures, const char *file)
{
    bool taken = false;
    for (int i = 0; i < figures->count; i++)
        taken |= strcmp(figures->items[i].file, file) == 0;
    return taken;
}

/* Adds the text to a file's name, with hyphens between its words, if all of it fits. */
static void add_words(char *file, size_t size, const char *text)
{
    char *end = strchr(file, '\0');
    if (strlen(file) + strlen(text) + strlen("-") >= size)
        return;
    bool starts_word = true;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if (!isalnum(*at) && isascii(*at)) {
            starts_word |= *at != ',' || !isdigit(at[1]); /* 1,024 is one word */
            continue;
        }
        if (starts_word && end > file)
            *end++ = '-';
        *end++ = (char)tolower(*at);
        starts_word = false;
    }
    *end = '\0';
}

/* A part that is too long is left out whole, and a number tells such names apart. */
static void name_file(figure *figure, const char *experiment, const figures *others)
{
    enum { NUMBER_BYTES = 12, ROOM = sizeof figure->file - NUMBER_BYTES };
    add_words(figure->file, ROOM / 2, experiment);
    add_words(figure->file, ROOM, row_text(figure->panel, "collective"));
    add_words(figure->file, ROOM, figure->chart->name);
    add_words(figure->file, ROOM, row_text(figure->panel, "panel"));
    char *end = strchr(figure->file, '\0');
    for (int copy = 2; is_taken(others, figure->file); copy++)
        snprintf(end, NUMBER_BYTES, "-%d", copy);
}

static bool add_figures(figures *figures, const chart *chart, const char *experiment,
                        const json_t *panels)
{
    const int count = (int)json_array_size(panels), shown = MIN(count, MAX_FIGURES);
    for (int i = 0; i < shown; i++) {
        figure figure = {.chart = chart,
                         .found = figures->count,
                         .left_out = i + 1 == shown ? count - shown : 0,
                         .panel =
                             json_array_get(panels, (size_t)(i * (count - 1) / MAX(shown - 1, 1)))};
        name_file(&figure, experiment, figures);
        if (!array_append(figures, figure))
            return false;
        json_incref(figure.panel);
    }
    return true;
}

/* Consecutive rows with one panel are one figure, whatever their ranks. */
static bool split_into_figures(figures *figures, const chart *chart, const char *experiment,
                               const json_t *rows)
{
    json_t *panels = json_array(), *panel = NULL;
    bool cut = true;
    for (size_t i = 0; cut && i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i), *next = json_array_get(rows, i + 1);
        cut = (panel || json_array_append(panels, panel = row) == 0) &&
              json_object_set(panel, "last_rank", json_object_get(row, "rank")) == 0;
        const bool ends_collective = !next || !is_same(row, next, "collective");
        panel = ends_collective || !is_same(row, next, "panel") ? NULL : panel;
        if (cut && ends_collective) {
            cut = add_figures(figures, chart, experiment, panels);
            json_array_clear(panels);
        }
    }
    json_decref(panels);
    return cut;
}

static int compare_figures(const void *first, const void *second)
{
    const figure *a = first, *b = second;
    const int order = strcmp(row_text(a->panel, "collective"), row_text(b->panel, "collective"));
    return order ? order : a->found - b->found;
}

bool charts_find(sqlite3 *snapshot, const char *experiment, figures *figures, status *status)
{
    const int first = figures->count;
    bool found = true;
    for (int i = 0; found && i < COUNT_OF(charts); i++) {
        char sql[256];
        snprintf(sql, sizeof sql,
                 "SELECT DISTINCT experiment, collective, rank, panel FROM chart_data "
                 "WHERE experiment = ?1 AND chart = '%s' "
                 "ORDER BY collective, rank, panel",
                 charts[i].name);
        json_t *rows = query_rows(snapshot, sql, experiment, status);
        found = rows && (split_into_figures(figures, &charts[i], experiment, rows) ||
                         out_of_memory(status));
        json_decref(rows);
    }
    if (figures->count > first)
        qsort(&figures->items[first], (size_t)(figures->count - first), sizeof(figure),
              compare_figures);
    return found;
}

void figures_free(figures *figures)
{
    for (int i = 0; i < figures->count; i++)
        json_decref(figures->items[i].panel);
    free(figures->items);
}
