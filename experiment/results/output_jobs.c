/* The table of a workload's rows. */
#include "bounded_time.h"
#include "numbers.h"
#include "output.h"
#include "units.h"

#define JOB_COLUMNS "%-32s %14s %14s %5s %9s %14s %6s %12s %12s %8s %12s\n"

static void print_job_heading(output *output, json_t *row, bool simulated)
{
    json_t *whole = json_copy(row);
    json_object_set_new(whole, "collective",
                        json_string(*row_text(row, "model") ? row_text(row, "model") : "workload"));
    json_object_set_new(whole, "root", json_null());
    if (!row_is_step(row))
        json_object_set_new(whole, "chosen_by", json_null());
    json_object_set_new(whole, "ranks", json_null());
    const row_words heading = output_heading(whole);
    json_decref(whole);
    const char *engine = row_text(row, "engine");
    fprintf(output->file, "%s# %s%s%s%s\n", output->rows ? "\n" : "", heading.text,
            *engine ? "; " : "", engine, *engine ? " engine" : "");
    output_inventory(row, output->file);
    fputs("#\n", output->file);
    fprintf(output->file, JOB_COLUMNS, "# job or operation", "collective", "group", "ranks", "size",
            "algo", "calls", "time (us)", "alone (us)", "slowdown",
            simulated ? "exposed (us)" : "exposed (us)  #wrong");
}

static size_text cell_of(const json_t *row, const char *column, int decimals)
{
    return json_is_number(json_object_get(row, column))
               ? format_fixed(row_number(row, column), decimals)
               : (size_text){""};
}

static void print_step_figures(const json_t *row, FILE *file)
{
    const double time_us = row_number(row, "time_us");
    if (!json_is_number(json_object_get(row, "compute_us")) || time_us == 0)
        return;
    fprintf(file, "# %s: %.1f%% computing, %.1f%% exposed communication, %.1f%% %s",
            format_time(time_us).text, 100 * row_number(row, "compute_us") / time_us,
            100 * row_number(row, "exposed_us") / time_us,
            100 * row_number(row, "bubble_us") / time_us,
            strstr(row_text(row, "params"), "pipeline=") ? "pipeline bubble" : "idle");
    if (row_number(row, "tokens_per_s") > 0)
        fprintf(file, "; %.0f tokens/s (%.0f a GPU), MFU %.1f%%", row_number(row, "tokens_per_s"),
                row_number(row, "tokens_per_s") / row_number(row, "ranks"),
                100 * row_number(row, "mfu"));
    if (row_number(row, "memory_bytes") > 0)
        fprintf(file, "; %s on the fullest GPU",
                format_size_for_people(row_number(row, "memory_bytes")).text);
    fputs(row_overfills_memory(row) ? ", which does not fit\n" : "\n", file);
}

void output_job_row(output *output, json_t *row)
{
    const bool simulated = strcmp(row_text(row, "backend"), "sim") == 0;
    const bool is_step = row_is_step(row), is_part = *row_text(row, "operation");
    char point[sizeof(size_text)], name[2 + LABEL_BYTES];
    snprintf(point, sizeof point, "%llx", (unsigned long long)hash_text(row_text(row, "command")));
    if (strcmp(point, output->heading) != 0)
        print_job_heading(output, row, simulated);
    memcpy(output->heading, point, sizeof point);

    snprintf(name, sizeof name, "%s%s", is_part ? "  " : "",
             row_text(row, is_part ? "operation" : "job"));
    fprintf(output->file, "%-32s %14s %14s %5.0f %9s %14s %6s %12s %12s %8s %12s", name,
            row_text(row, "collective"), row_text(row, "communicator"), row_number(row, "ranks"),
            is_step ? "" : format_size_for_people(row_number(row, "bytes")).text,
            row_text(row, "algo"), cell_of(row, "calls", 0).text, cell_of(row, "time_us", 1).text,
            cell_of(row, "alone_us", 1).text, cell_of(row, "slowdown", 2).text,
            cell_of(row, "exposed_us", 1).text);
    if (!simulated)
        fprintf(output->file, " %7s", cell_of(row, "wrong", 0).text);
    if (row_number(row, "error_percent") > 0)
        fprintf(output->file, "  time %s", format_error(row_number(row, "error_percent")).text);
    if (strcmp(row_text(row, "status"), "ok") != 0)
        fprintf(output->file, "  %s: %s", row_text(row, "status"), row_text(row, "detail"));
    else if (is_step && *row_text(row, "model"))
        fprintf(output->file, "\n# %s", row_text(row, "params"));
    else if (is_step)
        fprintf(output->file, "  %.0f%% exposed; %s",
                100 * row_number(row, "exposed_us") / MAX(row_number(row, "time_us"), 1e-9),
                row_text(row, "params"));
    fputc('\n', output->file);
    print_step_figures(row, output->file);
    if (!is_part && *row_text(row, "detail") && strcmp(row_text(row, "status"), "ok") == 0 &&
        (simulated || *row_text(row, "proof")))
        fprintf(output->file, "# %s\n", row_text(row, "detail"));
}
