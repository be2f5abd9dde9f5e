/* The formats of standard output: the table, JSON lines and CSV. */
#include "output.h"

#include "bounded_time.h"
#include "units.h"

#include <errno.h>
#include <string.h>

/* This many digits can repeat any comparison, and leave out the noise of rounding. */
enum { SIGNIFICANT_DIGITS = 12 };

/* ---- The table ---- */

static const char *plural(double count)
{
    return count == 1 ? "" : "s";
}

static void describe_call(const json_t *row, bool simulated, char *text, size_t size)
{
    const char *where = row_text(row, simulated ? "machine" : "hardware");
    text_format(text, size, "%s%s%s, %s%s%s", row_text(row, "collective"),
                row_number(row, "in_place") != 0 ? " in place" : "",
                row_number(row, "registered") != 0 ? ", registered" : "",
                simulated ? "simulated" : row_text(row, "backend"), *where ? " on " : "", where);
    if (json_is_integer(json_object_get(row, "root")))
        text_append(text, size, ", root %.0f", row_number(row, "root"));
    if (*row_text(row, "overrides"))
        text_append(text, size, " with %s", row_text(row, "overrides"));
    if (*row_text(row, "faults"))
        text_append(text, size, "\n# Faults: %s", row_text(row, "faults"));
}

static void describe_fabric(const json_t *row, char *text, size_t size)
{
    const char *fabric = row_text(row, "fabric");
    const double narrowing = row_number(row, "oversubscription");
    if (strstr(fabric, "torus"))
        text_append(text, size, ", links at %g:1", narrowing);
    else if (row_number(row, "racks") > 1 && *fabric)
        text_append(text, size, ", uplinks at %g:1", narrowing);
    else if (row_number(row, "racks") > 1 && narrowing != 1)
        text_append(text, size, ", uplinks narrowed %g times", narrowing);
    text_append(text, size, ", %s, %s routing",
                *fabric ? row_fabric(row).text : row_text(row, "topology"),
                row_text(row, "routing"));
}

static void describe(const json_t *row, bool simulated, char *text, size_t size)
{
    const double ranks = row_number(row, "ranks"), nodes = row_number(row, "nodes");
    const double racks = row_number(row, "racks");
    describe_call(row, simulated, text, size);
    if (ranks > 0)
        text_append(text, size, "\n# %.0f rank%s on %.0f node%s", ranks, plural(ranks), nodes,
                    plural(nodes));
    else
        text_append(text, size, "\n# Nodes of %.0f", row_number(row, "gpus_per_node"));
    if (nodes > 1 && *row_text(row, "nics"))
        text_append(text, size, " over %s on %s", row_text(row, "net"), row_text(row, "nics"));
    char layout[STATUS_MESSAGE_BYTES];
    text_format(layout, sizeof layout, "%s", row_text(row, "layout"));
    if (*layout)
        text_append(text, size, " (%s)", layout);
    if (racks > 1)
        text_append(text, size, " in %.0f racks, %s placement", racks, row_text(row, "placement"));
    if (racks > 1 && strcmp(row_text(row, "placement"), "random") == 0)
        text_append(text, size, " with seed %.0f", row_number(row, "seed"));
    if (nodes > 1 && simulated)
        describe_fabric(row, text, size);
    if (nodes > 1 && strcmp(row_text(row, "routing"), "ecmp") == 0)
        text_append(text, size, " with seed %.0f", row_number(row, "seed"));
    const char *chooser = row_text(row, "chosen_by");
    if (strncmp(chooser, "nccl", strlen("nccl")) == 0)
        text_append(text, size, "\n# As NCCL would choose%s",
                    strchr(chooser, ':') ? ", with its algorithm pinned" : "");
    if (!simulated && strcmp(row_text(row, "status"), "ok") == 0 && *row_text(row, "detail"))
        text_append(text, size, "\n# Note: %s", row_text(row, "detail"));
}

row_words output_heading(const json_t *row)
{
    row_words heading;
    describe(row, strcmp(row_text(row, "backend"), "sim") == 0, heading.text, sizeof heading.text);
    return heading;
}

void output_inventory(const json_t *row, FILE *file)
{
    const double switches = row_number(row, "switches"), cables = row_number(row, "cables"),
                 nics = row_number(row, "network_nics");
    if (cables > 0)
        fprintf(file, "# %.0f switch%s, %.0f cable%s and %.0f NIC%s\n", switches,
                switches == 1 ? "" : "es", cables, plural(cables), nics, plural(nics));
}

#define INPUT_COLUMNS "%12s %12s %11s %5s %16s %6s %6s %5s"
#define RESULT_COLUMNS " %11s %8s %8s"

static void print_heading(const output *output, const json_t *row, bool simulated)
{
    FILE *file = output->file;
    fprintf(file, "%s# %s\n", output->rows ? "\n" : "", output->heading);
    output_inventory(row, file);
    fputs("#\n", file);
    fprintf(file, INPUT_COLUMNS RESULT_COLUMNS "%s\n", "#       size", "count", "type", "redop",
            "algo", "proto", "chunk", "chans", "time", "algbw", "busbw",
            simulated ? "       bound     optimum  engine" : "  #wrong");
    fprintf(file, INPUT_COLUMNS RESULT_COLUMNS "%s\n", "#        (B)", "(elements)", "", "", "", "",
            "(B)", "", "(us)", "(GB/s)", "(GB/s)", simulated ? "        (us)        (us)" : "");
}

static const char *or_dash(const json_t *row, const char *column)
{
    return *row_text(row, column) ? row_text(row, column) : "-";
}

row_words output_settings(const json_t *row)
{
    const int64_t chunk_bytes = (int64_t)row_number(row, "chunk_bytes");
    char algorithm[STATUS_MESSAGE_BYTES];
    text_format(algorithm, sizeof algorithm, "%s%s%s", or_dash(row, "algo"),
                *row_text(row, "params") ? ":" : "", row_text(row, "params"));
    row_words cells;
    snprintf(cells.text, sizeof cells.text, "%16s %6s %6s %5d", algorithm, or_dash(row, "proto"),
             chunk_bytes ? format_size(chunk_bytes).text : "-", (int)row_number(row, "channels"));
    return cells;
}

static void print_table_row(output *output, const json_t *row)
{
    const bool simulated = strcmp(row_text(row, "backend"), "sim") == 0;
    const bool ok = strcmp(row_text(row, "status"), "ok") == 0;
    const row_words words = output_heading(row);
    const char *heading = words.text;
    /* A row that did not run lacks the note, which is no reason to start a new table. */
    if (strncmp(heading, output->heading, ok ? sizeof words : strlen(heading)) != 0) {
        memcpy(output->heading, heading, sizeof words);
        print_heading(output, row, simulated);
    }

    FILE *file = output->file;
    fprintf(file, "%12.0f %12.0f %11s %5s %s", row_number(row, "bytes"), row_number(row, "count"),
            or_dash(row, "dtype"), or_dash(row, "op"), output_settings(row).text);
    if (json_is_real(json_object_get(row, "time_us"))) {
        fprintf(file, " %11.2f %8.2f %8.2f", row_number(row, "time_us"),
                row_number(row, "algbw_gbs"), row_number(row, "busbw_gbs"));
        if (simulated)
            fprintf(file, " %11.2f %11.2f %7s", row_number(row, "bound_us"),
                    row_number(row, "optimum_us"), row_text(row, "engine"));
        else
            fprintf(file, " %7.0f", row_number(row, "wrong"));
    }
    if (row_number(row, "error_percent") > 0)
        fprintf(file, " %s", format_error(row_number(row, "error_percent")).text);
    if (ok && strcmp(row_text(row, "proof"), "real shape") == 0)
        fputs("  proved", file);
    if (!ok)
        fprintf(file, "  %s: %s", row_text(row, "status"), row_text(row, "detail"));
    else if (simulated && *row_text(row, "detail"))
        fprintf(file, "  %s", row_text(row, "detail"));
    fputc('\n', file);
}

/* ---- CSV ---- */

static void print_csv_text(FILE *file, const char *text)
{
    /* A spreadsheet would run such a cell as a formula; the apostrophe tells it not to. */
    const bool looks_like_formula = *text && strchr("=+-@\t\r", *text);
    const bool needs_quotes = strpbrk(text, ",\"\r\n");
    fprintf(file, "%s%s", needs_quotes ? "\"" : "", looks_like_formula ? "'" : "");
    for (; *text; text++)
        fprintf(file, *text == '"' ? "\"%c" : "%c", *text);
    fputs(needs_quotes ? "\"" : "", file);
}

static void print_csv_line(FILE *file, json_t *row, bool names)
{
    for (void *cell = json_object_iter(row); cell;) {
        const json_t *value = json_object_iter_value(cell);
        if (names || json_is_string(value))
            print_csv_text(file, names ? json_object_iter_key(cell) : json_string_value(value));
        else if (json_is_integer(value))
            fprintf(file, "%lld", json_integer_value(value));
        else if (json_is_real(value))
            fprintf(file, "%.*g", SIGNIFICANT_DIGITS, json_real_value(value));
        cell = json_object_iter_next(row, cell);
        fputc(cell ? ',' : '\n', file);
    }
}

void output_row(output *output, json_t *row)
{
    switch (output->format) {
    case FORMAT_TABLE:
        if (*row_text(row, "job") || row_is_step(row))
            output_job_row(output, row);
        else
            print_table_row(output, row);
        break;
    case FORMAT_JSON:
        json_dumpf(row, output->file, JSON_REAL_PRECISION(SIGNIFICANT_DIGITS));
        fputc('\n', output->file);
        break;
    case FORMAT_CSV:
        if (output->rows == 0)
            print_csv_line(output->file, row, true);
        print_csv_line(output->file, row, false);
        break;
    }
    output->rows++;
    fflush(output->file);
}

bool output_check(const output *output, status *status)
{
    return !ferror(output->file) || fail(status, "cannot write the results: %s", strerror(errno));
}
