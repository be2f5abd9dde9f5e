/* Writing the page: each experiment's summary, figures and tables of winners. */
#include "page.h"

#include "charts.h"
#include "comparisons.h"
#include "drawing.h"
#include "files.h"
#include "gnuplot.h"
#include "html.h"
#include "numbers.h"
#include "results/bounded_time.h"
#include "results/row.h"
#include "store/query.h"
#include "temp_tables.h"
#include "units.h"
#include "version.h"

#include <limits.h>
#include <stdlib.h>

/* What surrounds the name of a figure's files in its caption. */
#define BEFORE_FILE "<br><small>"
#define AFTER_FILE ".svg and .pdf</small>"

static const char head[] = PAGE_MARKER
    "<style>\n"
    "body { font: 15px/1.45 Arial, sans-serif; color: #1a1a1a; background: white;"
    " max-width: 1240px; margin: 2em auto; padding: 0 1.5em; overflow-wrap: anywhere }\n"
    "h2 { margin-top: 2em; border-bottom: 1px solid #bbb }\n"
    ".grid { display: grid; gap: 2em 2.5em; align-items: start; margin: 1.5em 0;"
    " grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)) }\n"
    "figure { margin: 0; break-inside: avoid }\n"
    "svg { width: 100%; pointer-events: none }\n"
    "small, .note { color: #5c5c5c }\n"
    "table { border-collapse: collapse; border-bottom: 1.5px solid; margin: 1.5em 0;"
    " font-variant-numeric: tabular-nums }\n"
    "caption { text-align: left; padding-bottom: .4em }\n"
    "th { border-top: 1.5px solid; border-bottom: 1px solid }\n"
    "th, td { padding: .15em .8em; text-align: left }\n"
    ".number { text-align: right; white-space: nowrap }\n"
    ".comparison { overflow: auto; max-height: 80vh; width: fit-content; max-width: 100%;"
    " overflow-wrap: normal }\n"
    ".comparison table { margin: 0; font-size: 14px }\n"
    ".comparison thead { position: sticky; top: 0; background: #f2f2f2; vertical-align: bottom }\n"
    ".comparison th { white-space: normal }\n"
    ".comparison th, .comparison td { padding: .15em .6em }\n"
    ".comparison td { white-space: nowrap }\n"
    ".comparison td:first-child { white-space: normal }\n"
    ".comparison .long { white-space: normal; overflow-wrap: anywhere; min-width: 24em }\n"
    "sup { line-height: 0; color: #5c5c5c }\n"
    ".best { background: #e6f3ea }\n"
    ".unusable { background: #fbeeea; color: #8a3b22 }\n"
    ".first { border-top: 1px solid #bbb }\n"
    "@media print { .comparison { max-height: none; overflow: visible } }\n"
    "</style>\n<h1>Tutti report</h1>\n";

static void put_errors(FILE *page, const json_t *experiment)
{
    if (row_number(experiment, "largest_error") > 0)
        html_put(page, "The largest estimated error of a simulated time is $.\n",
                 format_error(row_number(experiment, "largest_error")).text);
    if (row_number(experiment, "past_five_percent") > 0)
        fprintf(page, "With an error of more than 5%%: %.0f.\n",
                row_number(experiment, "past_five_percent"));
    if (row_number(experiment, "unknown_errors") > 0)
        fprintf(page,
                "From the fast engine of Tutti 1.0.0, with an unknown error, and so to be "
                "simulated again: %.0f.\n",
                row_number(experiment, "unknown_errors"));
    if (row_number(experiment, "rough") > 0)
        fprintf(page, "That engine marked %.0f as rough.\n", row_number(experiment, "rough"));
}

static void put_summary(FILE *page, const json_t *experiment)
{
    const char *separator = "<p>Rows: ", *const kinds[] = {"simulated", "measured", "unsupported",
                                                           "failed"};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        if (row_number(experiment, kinds[i]) > 0) {
            fprintf(page, "%s%.0f %s", separator, row_number(experiment, kinds[i]), kinds[i]);
            separator = ", ";
        }
    }
    html_put(page, *row_text(experiment, "failure") ? " ($).\n" : ".\n",
             row_text(experiment, "failure"));
    put_errors(page, experiment);
    if (row_number(experiment, "unproved") > 0)
        fprintf(page, "Unproved, and so never a winner: %.0f.\n",
                row_number(experiment, "unproved"));
}

/* The longest caption among the rows. Some say less: a row on one node names no fabric. */
static const char *fullest_constants(const figure *figure)
{
    const char *fullest = "";
    for (size_t i = 0; i < json_array_size(figure->rows); i++) {
        const char *constants = row_text(json_array_get(figure->rows, i), "constants");
        fullest = strlen(constants) > strlen(fullest) ? constants : fullest;
    }
    return fullest;
}

/* The chart's title, and what the figure is of. */
static void put_subject(FILE *page, const figure *figure)
{
    const char *constants = fullest_constants(figure);
    const char *const parts[] = {row_text(figure->panel, "collective"),
                                 row_text(figure->panel, "panel"),
                                 *constants ? constants + strlen(", ") : ""};
    const char *separator = ": ";
    html_put(page, "$</b>", figure->chart->title);
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (*parts[i]) {
            html_put(page, i + 1 < COUNT_OF(parts) ? "$$" : "$<span class=note>$</span>", separator,
                     parts[i]);
            separator = ", ";
        }
    }
    fputc('.', page);
}

static bool put_figure(FILE *page, const figure *figure, const char *folder, int number,
                       status *status)
{
    char path[PATH_MAX + sizeof figure->file + 8];
    snprintf(path, sizeof path, "%s/%s.svg", folder, figure->file);
    char *svg = file_read(path, 256 * MIB, &(size_t){0}, status);
    const char *start = svg ? strstr(svg, "<svg") : NULL;
    if (start) {
        fprintf(page, "<figure>\n%s<figcaption><b>Figure %d. ", start, number);
        put_subject(page, figure);
        html_put(page, " $", figure->chart->note);
        if (drawing_series_left_out(figure))
            fprintf(page, " %d more series are left out.", drawing_series_left_out(figure));
        if (figure->left_out)
            fprintf(page, " %d more like it are left out; flags and --where choose others.",
                    figure->left_out);
        html_put(page, BEFORE_FILE "$" AFTER_FILE "</figcaption>\n</figure>\n", figure->file);
    }
    const bool is_drawn = start || (svg && fail(status, "%s: gnuplot drew nothing", path));
    free(svg);
    return is_drawn;
}

static void put_runner_up(FILE *page, const json_t *row)
{
    const char *tied_with = row_text(row, "tied_with");
    html_put(page, "<td>$<td class=number>", *tied_with ? tied_with : row_text(row, "second"));
    if (*tied_with)
        fputs("a tie", page);
    else if (*row_text(row, "second") && row_number(row, "is_unconfirmed") != 0)
        fputs("may be a tie: an error is unknown", page);
    else if (*row_text(row, "second"))
        fprintf(page, "%.2f&times;", row_number(row, "second_us") / row_number(row, "time_us"));
}

static void put_time(FILE *page, const json_t *row)
{
    const bounded_time time = row_time(row);
    html_put(page, "<td class=number>$", format_time(time.us).text);
    if (time.error_percent > 0)
        html_put(page, " <small>$</small>", format_error(time.error_percent).text);
    else if (row_number(row, "has_unknown_error") != 0)
        fputs(" <small>error unknown</small>", page);
}

static void put_winner(FILE *page, const json_t *row)
{
    fprintf(page, "<tr><td class=number>%.0f<td class=number>%.0f", row_number(row, "nodes"),
            row_number(row, "ranks"));
    html_put(page, "<td class=number>$<td><b>$</b> $",
             format_size_for_people(row_number(row, "bytes")).text, row_text(row, "algo"),
             row_text(row, "params"));
    if (strcmp(row_text(row, "proof"), "smaller shapes") == 0)
        fputs(" <small>proved on smaller shapes</small> ", page);
    if (*row_text(row, "chosen_by"))
        html_put(page, "<small>by $</small>", row_text(row, "chosen_by"));
    html_put(page, "<td>$<td class=number>$", row_text(row, "proto"),
             format_size_for_people(row_number(row, "chunk_bytes")).text);
    fprintf(page, "<td class=number>%.0f", row_number(row, "channels"));
    put_time(page, row);
    fprintf(page, "<td class=number>%.2f", row_number(row, "busbw_gbs"));
    put_runner_up(page, row);
    html_put(page, *row_text(row, "setting") ? "<td>$\n" : "\n", row_text(row, "setting"));
}

static bool put_winners(FILE *page, sqlite3 *snapshot, const char *experiment, status *status)
{
    json_t *rows = query_rows(snapshot,
                              "SELECT * FROM winners WHERE experiment = ?1 ORDER BY title, "
                              "ranks, nodes, bytes, setting",
                              experiment, status);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *title = row_text(json_array_get(rows, i), "title");
        if (strcmp(title, row_text(json_array_get(rows, i - 1), "title")) != 0)
            html_put(page,
                     "<table>\n<caption><b>The winner for each size:</b> $.</caption>\n"
                     "<tr><th class=number>Nodes<th class=number>Ranks<th "
                     "class=number>Size<th>Algorithm<th>Protocol<th class=number>Chunk"
                     "<th class=number>Channels<th class=number>Time<th class=number>Bus GB/s"
                     "<th>Runner-up<th class=number>Its time<th>$\n",
                     title, *row_text(json_array_get(rows, i), "setting") ? "With" : "");
        put_winner(page, json_array_get(rows, i));
        if (strcmp(title, row_text(json_array_get(rows, i + 1), "title")) != 0)
            fputs("</table>\n", page);
    }
    const bool is_put = rows;
    json_decref(rows);
    return is_put;
}

/* Notes in each experiment's row where its figures end. */
static bool find_figures(sqlite3 *snapshot, const json_t *experiments, figures *figures,
                         status *status)
{
    for (size_t i = 0; i < json_array_size(experiments); i++) {
        json_t *experiment = json_array_get(experiments, i);
        if (!charts_find(snapshot, row_text(experiment, "experiment"), figures, status))
            return false;
        json_object_set_new(experiment, "end", json_integer(figures->count));
    }
    return true;
}

static bool put_experiments(FILE *page, sqlite3 *snapshot, const json_t *experiments,
                            const figures *figures, const char *folder, status *status)
{
    const size_t count = json_array_size(experiments);
    for (size_t i = 0; count > 1 && i < count; i++) {
        fprintf(page, "%s<a href='#e%zu'>", i ? " &middot; " : "<nav>", i);
        html_put(page, i + 1 < count ? "$</a>" : "$</a></nav>\n",
                 row_text(json_array_get(experiments, i), "experiment"));
    }
    bool is_put = true;
    for (size_t i = 0, shown = 0; is_put && i < count; i++) {
        const json_t *experiment = json_array_get(experiments, i);
        fprintf(page, "<h2 id=e%zu>", i);
        html_put(page, "$</h2>\n", row_text(experiment, "experiment"));
        put_summary(page, experiment);
        is_put = comparisons_put(page, snapshot, row_text(experiment, "experiment"), status);
        fputs("<div class=grid>\n", page);
        for (; is_put && figures->items && shown < (size_t)row_number(experiment, "end"); shown++) {
            figure *figure = &figures->items[shown];
            is_put = figure_read(figure, snapshot, status) &&
                     put_figure(page, figure, folder, (int)shown + 1, status);
            figure_release(figure);
        }
        fputs("</div>\n", page);
        is_put = is_put && put_winners(page, snapshot, row_text(experiment, "experiment"), status);
    }
    return is_put;
}

bool page_write(sqlite3 *snapshot, const char *folder, bool is_forced, FILE *page, status *status)
{
    figures figures = {0};
    json_t *experiments = temp_tables_create(snapshot, status)
                              ? query_rows(snapshot, "SELECT * FROM experiments", NULL, status)
                              : NULL;
    fputs(head, page);
    html_put(page,
             "<p class=note>By Tutti $. A figure shows an algorithm with the best settings that "
             "the store has "
             "for each point, and repeated measurements by their median. Two times that are within "
             "their errors of each other are a tie. "
             "Each figure is also in $/.\n",
             tutti_version, basename(folder));
    const bool written =
        experiments && find_figures(snapshot, experiments, &figures, status) &&
        (!figures.count || gnuplot_draw(&figures, snapshot, folder, is_forced, status)) &&
        put_experiments(page, snapshot, experiments, &figures, folder, status);
    figures_free(&figures);
    json_decref(experiments);
    return written;
}

void page_remove_old_figures(const char *old_page, const char *new_page, const char *folder)
{
    for (const char *at = old_page; (at = strstr(at, BEFORE_FILE));) {
        at += strlen(BEFORE_FILE);
        char name[sizeof((figure){0}.file)], mention[sizeof name + sizeof BEFORE_FILE AFTER_FILE];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(at, "./<"), at);
        snprintf(mention, sizeof mention, BEFORE_FILE "%s" AFTER_FILE, name);
        if (strstr(old_page, mention) && !strstr(new_page, mention))
            gnuplot_remove(folder, name);
    }
}
