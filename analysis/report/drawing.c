/* gnuplot's commands for lines, points, bars and heat maps, with their legends. */
#include "drawing.h"

#include "axes.h"
#include "gnuplot.h"
#include "network_maps.h"
#include "numbers.h"
#include "results/row.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEFT = 84, RIGHT = 26, TOP = 12, PLOT_HEIGHT = 270, BELOW_PLOT = 56 };
enum {
    KEY_LEFT = 26,
    KEY_ROW = 20,
    KEY_SAMPLE = 28,
    KEY_TEXT = KEY_SAMPLE + 7, /* from the start of an entry of the key to its label */
    KEY_GAP = 15,
    BAR_TEXT = RIGHT + 6,
    BAR_ROW = 40,
    BAR_THICKNESS = 15,
    TEXT_ROW = 17,
    MAX_CELLS = 64
};

/* Okabe and Ito's, which colour-blind readers can tell apart, but for a darker yellow. In print the
 * shapes of the points tell the lines apart. */
static const char *const colours[] = {"#0072B2", "#D55E00", "#009E73", "#CC79A7",
                                      "#E69F00", "#56B4E9", "#000000", "#999933"};
static const int filled_points[] = {7, 5, 9, 13, 11, 15, 7};

typedef struct series {
    const char *label;
    size_t first, end; /* of the rows */
    int colour;
    bool is_dashed;
} series;

typedef struct legend {
    series series[MAX_SERIES];
    int count, left_out, columns;
    int line_width, lines; /* of its labels, the longest of which may take several */
} legend;

/* No less than the width in Arial, at DRAWING_FONT, of the character that the byte starts. */
static int letter_width(char byte)
{
    if (!isascii(byte))
        return text_is_continuation(byte) ? 0 : DRAWING_FONT;
    return strchr(" !'(),-./:;I[]fijlrt|", byte) ? 5
           : strchr("%@MWmw", byte)              ? DRAWING_FONT
           : islower(byte) || isdigit(byte)      ? 8
                                                 : 11;
}

static int label_width(const char *label)
{
    int width = 0;
    for (; *label; label++)
        width += letter_width(*label);
    return width;
}

/* How much of a label goes on one line. It ends after a comma or else a space, if it can. */
static int first_line_bytes(const char *label, int line_width)
{
    int most = 0;
    while (label[most] && (line_width -= letter_width(label[most])) >= 0)
        most++;
    for (const char *separator = ", +"; label[most] && *separator; separator++)
        for (int bytes = most; bytes > most / 2; bytes--)
            if (label[bytes - 1] == *separator)
                return bytes + (label[bytes] == ' ');
    return most;
}

static int count_lines(const char *label, int line_width)
{
    int lines = 1;
    while (*(label += first_line_bytes(label, line_width)))
        lines++;
    return lines;
}

/* `left` and `top` are in pixels from the figure's lower left corner, to the first line's middle.
 */
static void put_label(FILE *script, const char *label, const legend *legend, double left,
                      double top, double height)
{
    for (int line = 0; *label; line++) {
        const int bytes = first_line_bytes(label, legend->line_width);
        fputs("set label ", script);
        gnuplot_put_text(script, label, (size_t)bytes);
        fprintf(script, " at screen %g,%g\n", left / DRAWING_WIDTH,
                (top - line * TEXT_ROW) / height);
        label += bytes;
    }
}

/* The height of a bar or of an entry of the key, whose label would otherwise have one line. */
static int row_height(const legend *legend, int usual)
{
    return usual + (legend->lines - 1) * TEXT_ROW;
}

static legend legend_of(const figure *figure)
{
    legend legend = {.line_width = DRAWING_WIDTH -
                                   (figure->chart->style == BARS ? BAR_TEXT : KEY_LEFT + KEY_TEXT),
                     .lines = 1};
    int widest = 0;
    for (size_t i = 0; i < json_array_size(figure->rows); i++) {
        const json_t *row = json_array_get(figure->rows, i),
                     *last = json_array_get(figure->rows, i - 1);
        const char *label = row_text(row, "series");
        const bool is_new =
            !last || strcmp(label, row_text(last, "series")) != 0 || figure->chart->style == BARS;
        if (is_new && legend.count == MAX_SERIES) {
            legend.left_out++;
        } else if (is_new) {
            const int colour =
                !last ? 0
                      : legend.series[legend.count - 1].colour +
                            (strcmp(row_text(row, "colour"), row_text(last, "colour")) != 0);
            legend.series[legend.count++] =
                (series){label, i, i, colour, row_number(row, "is_dashed") != 0};
            widest = MAX(widest, label_width(label));
            legend.lines = MAX(legend.lines, count_lines(label, legend.line_width));
        }
        legend.series[legend.count - 1].end += !legend.left_out;
    }
    legend.columns = MAX((DRAWING_WIDTH - KEY_LEFT) / (KEY_TEXT + widest + KEY_GAP), 1);
    return legend;
}

int drawing_series_left_out(const figure *figure)
{
    return legend_of(figure).left_out;
}

static int key_height(const figure *figure, const legend *legend)
{
    return figure->chart->style <= SCATTER
               ? row_height(legend, KEY_ROW) * (int)divide_up(legend->count, legend->columns) + 6
               : 0;
}

int drawing_height(const figure *figure)
{
    if (figure->chart->style >= FABRIC_MAP)
        return figure->chart->style == FABRIC_MAP  ? FABRIC_HEIGHT
               : figure->chart->style == TORUS_MAP ? TORUS_HEIGHT
                                                   : HOPS_HEIGHT;
    const legend legend = legend_of(figure);
    return TOP +
           (figure->chart->style == BARS ? row_height(&legend, BAR_ROW) * legend.count
                                         : PLOT_HEIGHT) +
           BELOW_PLOT + key_height(figure, &legend);
}

static const char *colour_of(const series *series)
{
    return strcmp(series->label, "optimum") == 0 ? "#909090"
                                                 : colours[series->colour % COUNT_OF(colours)];
}

/* ---- Lines and points ---- */

static void put_points(FILE *script, const series *series)
{
    fprintf(script, " pointtype %d pointsize 0.7 * dot linecolor rgb '%s'",
            filled_points[series->colour % COUNT_OF(filled_points)] - series->is_dashed,
            colour_of(series));
}

static void put_line(FILE *script, const series *series)
{
    fprintf(script, " linewidth 1.6 dashtype %s", series->is_dashed ? "(5,3)" : "solid");
}

/* gnuplot's own key would copy the labels into the SVG's markup unescaped. */
static void write_key(FILE *script, const figure *figure, const legend *legend)
{
    const double height = drawing_height(figure), width = DRAWING_WIDTH;
    const int key_rows = (int)divide_up(legend->count, legend->columns);
    for (int i = 0; i < legend->count; i++) {
        const series *series = &legend->series[i];
        const int left = KEY_LEFT + i / key_rows * (DRAWING_WIDTH - KEY_LEFT) / legend->columns;
        const double y = (key_height(figure, legend) -
                          row_height(legend, KEY_ROW) * (i % key_rows) - 0.6 * KEY_ROW) /
                         height;
        if (figure->chart->style == LINES) {
            fprintf(script, "set arrow from screen %g,%g to screen %g,%g nohead linecolor rgb '%s'",
                    left / width, y, (left + KEY_SAMPLE) / width, y, colour_of(series));
            put_line(script, series);
        }
        fprintf(script, "\nset label '' at screen %g,%g point", (left + KEY_SAMPLE / 2.0) / width,
                y);
        put_points(script, series);
        fputc('\n', script);
        put_label(script, series->label, legend, left + KEY_TEXT, y * height, height);
    }
}

static void write_lines(FILE *script, const figure *figure, const legend *legend)
{
    const chart *chart = figure->chart;
    axis_range x = axis_range_of(figure->rows, "x"), y = axis_range_of(figure->rows, "y");
    const bool has_diagonal = chart->style == SCATTER && chart->y->scale == TIMES;
    if (has_diagonal)
        x = y = (axis_range){fmin(x.least, y.least), fmax(x.most, y.most)};
    axis_write(script, "x", chart->x->scale, x);
    axis_write(script, "y", chart->y->scale, y);
    write_key(script, figure, legend);
    fputs("set grid xtics ytics back linetype 1 linecolor rgb '#e4e4e4' linewidth 0.7\nplot ",
          script);
    if (has_diagonal || chart->y->scale == RATIOS)
        fprintf(script, "%s linecolor rgb '#909090' linewidth 1, ", has_diagonal ? "x" : "1");
    for (int i = 0; i < legend->count; i++) {
        fprintf(script, "%s'-' with %spoints", i ? ", " : "", chart->style == LINES ? "lines" : "");
        put_points(script, &legend->series[i]);
        if (chart->style == LINES)
            put_line(script, &legend->series[i]);
    }
    for (int i = 0; i < legend->count; i++) {
        for (size_t at = legend->series[i].first; at < legend->series[i].end; at++)
            fprintf(script, "\n%.17g %.9g", row_number(json_array_get(figure->rows, at), "x"),
                    row_number(json_array_get(figure->rows, at), "y"));
        fputs("\ne", script);
    }
    fputc('\n', script);
}

/* ---- Bars ---- */

static void put_bar(FILE *script, const series *series, double length, double top, double opacity)
{
    fprintf(
        script,
        "set object rectangle from 0,%g to %g,%g fillcolor rgb '%s' fillstyle solid %g noborder\n",
        top, length, top + BAR_THICKNESS, colour_of(series), opacity);
}

/* The y axis is in pixels, downwards. */
static void write_bars(FILE *script, const figure *figure, const legend *legend)
{
    const double height = drawing_height(figure), pale = 0.45;
    double longest = 0;
    for (int i = 0; i < legend->count; i++)
        longest = fmax(longest, row_number(json_array_get(figure->rows, (size_t)i), "x"));
    const int pitch = row_height(legend, BAR_ROW);
    const scale scale = figure->chart->x->scale;
    axis_write(script, "x", scale, (axis_range){0, scale == FROM_ZERO ? 1.06 * longest : longest});
    fprintf(script, "unset ytics\nset yrange [%d:0]\nset lmargin at screen %g\n",
            pitch * legend->count, (double)RIGHT / DRAWING_WIDTH);
    for (int i = 0; i < legend->count; i++) {
        const series *series = &legend->series[i];
        const json_t *row = json_array_get(figure->rows, series->first);
        const bool has_part = json_is_number(json_object_get(row, "y"));
        const double length = row_number(row, "x"), top = pitch * (i + 1) - BAR_ROW / 2.0;
        put_bar(script, series, length, top, series->is_dashed || has_part ? pale : 1);
        if (has_part)
            put_bar(script, series, row_number(row, "y"), top, 1);
        fprintf(script, "set label '%.*f' at %g,%g offset 0.6,0\n",
                scale == PERCENTAGES ? 0 : (length < 9.995) + (length < 99.95), length, length,
                top + BAR_THICKNESS / 2.0);
        const int spare_lines = legend->lines - count_lines(series->label, legend->line_width);
        put_label(script, series->label, legend, BAR_TEXT,
                  height - TOP - pitch * i - spare_lines * TEXT_ROW - BAR_ROW / 4.0, height);
    }
    fputs("plot -1\n", script);
}

/* ---- Heat maps ---- */

typedef struct size_axis {
    double sizes[MAX_CELLS];
    int count;
} size_axis;

/* The smallest of the rows' distinct values, in order. */
static size_axis size_axis_of(const json_t *rows, const char *which)
{
    size_axis axis = {0};
    for (; axis.count < MAX_CELLS; axis.count++) {
        double next = INFINITY;
        for (size_t i = 0; i < json_array_size(rows); i++) {
            const double size = row_number(json_array_get(rows, i), which);
            next = !axis.count || size > axis.sizes[axis.count - 1] ? fmin(next, size) : next;
        }
        if (isinf(next))
            break;
        axis.sizes[axis.count] = next;
    }
    return axis;
}

static int index_on(const size_axis *axis, double size)
{
    int place = 0;
    while (place < axis->count && axis->sizes[place] < size)
        place++;
    return place;
}

static void write_heat_map(FILE *script, const figure *figure)
{
    const size_axis x = size_axis_of(figure->rows, "x"), y = size_axis_of(figure->rows, "y");
    const bool has_room = x.count <= 20 && y.count <= 18;
    axis_write_sizes(script, "x", x.sizes, x.count);
    axis_write_sizes(script, "y", y.sizes, y.count);
    fputs("set palette defined (0 '#fffbe6', 50 '#c7e9b4', 75 '#62c2c0', 90 '#2581b8', 100 "
          "'#1c2d83')\n"
          "set cbrange [0:100]\nset cbtics 25 scale 0\nset format cb '%g%%'\nset rmargin at screen "
          "0.87\n"
          "set colorbox\n",
          script);
    for (size_t i = 0; i < json_array_size(figure->rows); i++) {
        const json_t *row = json_array_get(figure->rows, i);
        const int column = index_on(&x, row_number(row, "x")),
                  line = index_on(&y, row_number(row, "y"));
        const double percent = row_number(row, "z");
        fprintf(
            script,
            "set object rectangle center %d,%d size 1,1 fillcolor palette cb %g fillstyle solid 1 "
            "border rgb 'white'\n",
            column, line, percent);
        if (has_room)
            fprintf(
                script, "set label '%.0f' at %d,%d center front font ',%d' textcolor rgb '%s'\n",
                percent, column, line, x.count > 12 ? 10 : 12, percent > 84 ? "white" : "black");
    }
    fputs("plot -1 linecolor palette cb 0\n", script);
}

static const char *label_of(const figure *figure, const axis *axis)
{
    return axis->label ? axis->label : row_text(json_array_get(figure->rows, 0), "z");
}

void drawing_write(const figure *figure, FILE *script)
{
    if (figure->chart->style >= FABRIC_MAP) {
        json_t *map = json_loads(row_text(json_array_get(figure->rows, 0), "z"), 0, NULL);
        (figure->chart->style == FABRIC_MAP  ? map_write_fabric
         : figure->chart->style == TORUS_MAP ? map_write_torus
                                             : map_write_hops)(map, script);
        json_decref(map);
        return;
    }
    const legend legend = legend_of(figure);
    const double height = drawing_height(figure);
    fprintf(script,
            "unset key\nset border 3 linewidth 1\nset lmargin at screen %g\n"
            "set rmargin at screen %g\nset tmargin at screen %g\nset bmargin at screen %g\n",
            (double)LEFT / DRAWING_WIDTH, 1 - (double)RIGHT / DRAWING_WIDTH, 1 - TOP / height,
            (BELOW_PLOT + key_height(figure, &legend)) / height);
    fprintf(script, "set label '%s' at graph 0.5, screen %g center\n",
            label_of(figure, figure->chart->x), (key_height(figure, &legend) + 14) / height);
    fprintf(script, "set label '%s' at screen 0.02, graph 0.5 center rotate\n",
            label_of(figure, figure->chart->y));
    if (figure->chart->style == BARS)
        write_bars(script, figure, &legend);
    else if (figure->chart->style == HEAT_MAP)
        write_heat_map(script, figure);
    else
        write_lines(script, figure, &legend);
}
