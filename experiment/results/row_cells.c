/* The columns of a comparison, and how each is taken from a row. */
#include "row_cells.h"

#include "assignments.h"
#include "bounded_time.h"
#include "numbers.h"
#include "row.h"
#include "spec/workload_source.h"

#include <stdio.h>

/* The order of the columns. */
enum {
    PLACE_WORKLOAD,
    PLACE_CALL,
    PLACE_CLUSTER,
    PLACE_PARAMETERS,
    PLACE_LAYOUT,
    PLACE_ALGORITHM,
    PLACE_SETTINGS,
    PLACE_TIME,
    PLACE_ERROR,
    PLACE_AGAINST_BEST,
    PLACE_AGAINST_OPTIMUM,
    PLACE_FIGURES, /* and one more for each figure */
    PLACE_COST = 100,
};

const column_style time_style = {"time", ROLE_FIGURE, .place = PLACE_TIME, .is_number = true};
const column_style against_best_style = {"vs best", ROLE_FIGURE, .place = PLACE_AGAINST_BEST,
                                         .is_number = true};

typedef enum cell_format { AS_TEXT, AS_FABRIC, AS_NUMBER, AS_SIZE, AS_SWITCH } cell_format;

/* The settings that are a column of the store as it stands. */
static const struct {
    const char *column;
    cell_format format;
    column_style style;
} plain_settings[] = {
    {"backend", AS_TEXT, {"backend", ROLE_CHOICE, .place = PLACE_WORKLOAD, .needs_no_name = true}},
    {"job", AS_TEXT, {"job", ROLE_WORK, .usual = "main", .place = PLACE_WORKLOAD}},
    {"model",
     AS_TEXT,
     {"model", ROLE_WORK, .absent = "-", .place = PLACE_WORKLOAD, .needs_no_name = true}},
    {"collective", AS_TEXT, {"collective", ROLE_WORK, .usual = "step", .place = PLACE_CALL}},
    {"nodes", AS_NUMBER, {"nodes", ROLE_CHOICE, .place = PLACE_CALL, .is_implied = true}},
    {"machine",
     AS_TEXT,
     {"machine", ROLE_CHOICE, .absent = "-", .place = PLACE_CLUSTER, .needs_no_name = true}},
    {"hardware", AS_TEXT, {"hardware", ROLE_CHOICE, .place = PLACE_CLUSTER, .needs_no_name = true}},
    {"layout", AS_TEXT, {"layout", ROLE_CHOICE, .place = PLACE_CLUSTER}},
    {"gpus_per_node", AS_NUMBER, {"gpus-per-node", ROLE_CHOICE, .place = PLACE_CLUSTER}},
    {"nodes_per_rack",
     AS_NUMBER,
     {"nodes-per-rack", ROLE_CHOICE, .place = PLACE_CLUSTER, .is_between_nodes = true}},
    {"racks", AS_NUMBER, {"racks", ROLE_DERIVED, .usual = "1", .place = PLACE_CLUSTER}},
    {"topology",
     AS_TEXT,
     {"topology", ROLE_CHOICE, .absent = "-", .place = PLACE_CLUSTER, .needs_no_name = true}},
    {"fabric",
     AS_FABRIC,
     {"fabric", ROLE_CHOICE, .place = PLACE_CLUSTER, .needs_no_name = true,
      .is_between_nodes = true}},
    {"oversubscription",
     AS_NUMBER,
     {"oversubscription", ROLE_CHOICE, .place = PLACE_CLUSTER, .is_between_nodes = true}},
    {"placement",
     AS_TEXT,
     {"placement", ROLE_CHOICE, .place = PLACE_CLUSTER, .needs_no_name = true,
      .is_between_nodes = true}},
    {"routing",
     AS_TEXT,
     {"routing", ROLE_CHOICE, .place = PLACE_CLUSTER, .needs_no_name = true,
      .is_between_nodes = true}},
    {"seed", AS_NUMBER, {"seed", ROLE_CHOICE, .usual = "1", .place = PLACE_CLUSTER}},
    {"net", AS_TEXT, {"net", ROLE_CHOICE, .place = PLACE_CLUSTER, .is_between_nodes = true}},
    {"faults", AS_TEXT, {"fault", ROLE_CHOICE, .absent = "none", .place = PLACE_PARAMETERS}},
    {"dtype", AS_TEXT, {"dtype", ROLE_CHOICE, .place = PLACE_LAYOUT, .needs_no_name = true}},
    {"op", AS_TEXT, {"op", ROLE_CHOICE, .place = PLACE_LAYOUT}},
    {"root", AS_NUMBER, {"root", ROLE_CHOICE, .place = PLACE_LAYOUT}},
    {"in_place", AS_SWITCH, {"in-place", ROLE_CHOICE, .usual = "false", .place = PLACE_LAYOUT}},
    {"registered", AS_SWITCH, {"register", ROLE_CHOICE, .usual = "false", .place = PLACE_LAYOUT}},
    {"proto", AS_TEXT, {"proto", ROLE_SETTLED, .place = PLACE_SETTINGS}},
    {"channels", AS_NUMBER, {"channels", ROLE_SETTLED, .place = PLACE_SETTINGS}},
    {"chunk_bytes", AS_SIZE, {"chunk", ROLE_SETTLED, .place = PLACE_SETTINGS}},
    {"engine", AS_TEXT, {"engine", ROLE_SETTLED, .place = PLACE_SETTINGS}},
    {"hosts", AS_TEXT, {"hosts", ROLE_SPARE, .place = PLACE_CLUSTER}},
    {"switches", AS_NUMBER, {"switches", ROLE_COST, .place = PLACE_COST, .is_between_nodes = true}},
    {"cables", AS_NUMBER, {"cables", ROLE_COST, .place = PLACE_COST, .is_between_nodes = true}},
    {"network_nics", AS_NUMBER, {"NICs", ROLE_COST, .place = PLACE_COST, .is_between_nodes = true}},
};

static void set(cell_table *table, column_style style, const char *text)
{
    cell_table_set(table, table->rows - 1, &style, text);
}

/* ---- Settings ---- */

static void add_plain_settings(cell_table *table, const json_t *row)
{
    for (int i = 0; i < COUNT_OF(plain_settings); i++) {
        const json_t *cell = json_object_get(row, plain_settings[i].column);
        const cell_format format = plain_settings[i].format;
        column_style style = plain_settings[i].style;
        style.is_number = format == AS_NUMBER || format == AS_SIZE;
        size_text number;
        snprintf(number.text, sizeof number.text, "%.12g", json_number_value(cell));
        set(table, style,
            format == AS_FABRIC     ? row_fabric(row).text
            : !json_is_number(cell) ? json_string_value(cell)
            : format == AS_SIZE     ? format_size(json_integer_value(cell)).text
            : format == AS_SWITCH   ? (json_integer_value(cell) ? "true" : "false")
                                    : number.text);
    }
}

/* More GPUs share the work of a model's step. Anything else on more ranks is other work. */
static void add_ranks(cell_table *table, const json_t *row, const json_t *flags)
{
    const bool is_model = *row_text(row, "model");
    const column_style style = {is_model ? "gpus" : "ranks", is_model ? ROLE_CHOICE : ROLE_WORK,
                                .place = PLACE_CALL, .is_number = true};
    /* A command has --gpus only if that was declined, for not filling its nodes. */
    set(table, style, row_text(flags, "gpus"));
    if (row_number(row, "ranks") > 0)
        set(table, style, format_fixed(row_number(row, "ranks"), 0).text);
}

static void add_call(cell_table *table, const json_t *row)
{
    const char *algorithm = row_text(row, "algo"), *chooser = row_text(row, "chosen_by");
    if (!row_is_step(row))
        set(table, (column_style){"size", ROLE_WORK, .place = PLACE_CALL, .is_number = true},
            format_size(size_asked_for(row_number(row, "bytes"), row_number(row, "count"))).text);
    set(table, (column_style){"algo", ROLE_CHOICE, .place = PLACE_ALGORITHM, .needs_no_name = true},
        *chooser ? chooser : algorithm);
    set(table, (column_style){"chosen", ROLE_SETTLED, .place = PLACE_ALGORITHM},
        *chooser ? algorithm : NULL);
    const int offered = row_offered_channels(row);
    set(table, (column_style){"offered", ROLE_SPARE, .place = PLACE_SETTINGS, .is_number = true},
        offered != (int)row_number(row, "channels") ? format_size(offered).text : NULL);
}

/* Each name in the list gets a column of its own. */
static void add_list(cell_table *table, const char *list, column_style style)
{
    json_t *assignments = assignments_in_list(list);
    table->lacks_memory |= !assignments;
    for (void *at = json_object_iter(assignments); at;
         at = json_object_iter_next(assignments, at)) {
        const char *name = json_object_iter_key(at);
        const bool is_taken = style.role != ROLE_DERIVED && name_index(name, option_name) >= 0;
        json_t *heading = json_sprintf("%s%s", is_taken ? "param." : "", name);
        style.name = heading ? json_string_value(heading) : name;
        set(table, style, json_string_value(json_object_iter_value(at)));
        json_decref(heading);
    }
    json_decref(assignments);
}

static void add_lists(cell_table *table, const json_t *row)
{
    const bool is_imported = strcmp(row_text(row, "backend"), "nccl") == 0;
    add_list(table, row_text(row, "overrides"),
             (column_style){.role = ROLE_CHOICE, .absent = "default", .place = PLACE_PARAMETERS});
    add_list(table, row_text(row, "params"),
             (column_style){.role = row_is_step(row) ? ROLE_DERIVED : ROLE_CHOICE,
                            .absent = is_imported ? "default" : NULL,
                            .place = row_is_step(row) ? PLACE_LAYOUT : PLACE_SETTINGS});
}

static column_role role_of_flag(const char *name)
{
    static const option_id work[] = {OPTION_REPLAY,       OPTION_SEQUENCE, OPTION_GLOBAL_BATCH,
                                     OPTION_MICROBATCHES, OPTION_LAYERS,   OPTION_SCALE,
                                     OPTION_COUNTS,       OPTION_SIZE};
    const int option = name_index(name, option_name);
    bool is_work = strcmp(name, "scenario") == 0;
    for (int i = 0; i < COUNT_OF(work); i++)
        is_work |= option == (int)work[i];
    return is_work                                                ? ROLE_WORK
           : option >= 0 && is_workload_option((option_id)option) ? ROLE_CHOICE
                                                                  : ROLE_SPARE;
}

static void add_flag(cell_table *table, const json_t *row, const char *name, const char *text)
{
    for (int i = 0; i < COUNT_OF(plain_settings); i++) {
        const column_style *style = &plain_settings[i].style;
        if (strcmp(name, style->name) != 0)
            continue;
        /* A step's row leaves empty the columns of a call, though flags may set those of its calls.
         */
        if (row_is_step(row) && style->place >= PLACE_LAYOUT && strcmp(text, "auto") != 0)
            set(table, *style, text);
        return;
    }
    const column_role role = role_of_flag(name);
    const int place = role == ROLE_WORK     ? PLACE_WORKLOAD
                      : role == ROLE_CHOICE ? PLACE_LAYOUT
                                            : PLACE_SETTINGS;
    /* A row without the scenario or the replay of another row does other work. */
    const bool is_source = strcmp(name, "scenario") == 0 || strcmp(name, "replay") == 0;
    const char *absent = role == ROLE_SPARE ? "default" : is_source ? "-" : NULL;
    set(table, (column_style){name, role, .absent = absent, .place = place, .is_flag_only = true},
        text);
}

/* The command has every option that made the point, so two points never look alike. */
static void add_flags(cell_table *table, const json_t *row, json_t *flags)
{
    for (void *at = json_object_iter(flags); at; at = json_object_iter_next(flags, at))
        add_flag(table, row, json_object_iter_key(at),
                 json_string_value(json_object_iter_value(at)));
}

/* ---- Figures ---- */

/* A figure is a column of the store times a scale, and is left out where that column is null. */
static const struct {
    const char *column, *name, *unit;
    double scale;
    int decimals;
    bool is_share_of_time;
} plain_figures[] = {
    {"algbw_gbs", "algbw", "GB/s", 1, 2, false},
    {"busbw_gbs", "busbw", "GB/s", 1, 2, false},
    {"exposed_us", "exposed", "%", 100, 1, true},
    {"bubble_us", "bubble", "%", 100, 1, true},
    {"tokens_per_s", "tokens/s", NULL, 1, 0, false},
    {"mfu", "MFU", "%", 100, 1, false},
    {"memory_bytes", "memory", "GiB", 1.0 / GIB, 1, false},
    {"slowdown", "slowdown", NULL, 1, 2, false},
    {"wrong", "#wrong", NULL, 1, 0, false},
};

static void set_figure(cell_table *table, const char *name, const char *unit, int place,
                       const char *text)
{
    set(table, (column_style){name, ROLE_FIGURE, unit, .place = place, .is_number = true}, text);
}

static void add_figures(cell_table *table, const json_t *row)
{
    const bounded_time time = row_time(row);
    const double optimum_us = row_number(row, "optimum_us");
    set_figure(table, "error", NULL, PLACE_ERROR,
               row_has_unknown_error(row) ? "unknown" : format_error(time.error_percent).text);
    if (optimum_us > 0)
        set_figure(table, AGAINST_OPTIMUM, NULL, PLACE_AGAINST_OPTIMUM,
                   format_fixed(time.us / optimum_us, time.us < 100 * optimum_us ? 2 : 0).text);
    for (int i = 0; i < COUNT_OF(plain_figures); i++) {
        const json_t *cell = json_object_get(row, plain_figures[i].column);
        const double whole = plain_figures[i].is_share_of_time ? time.us : 1;
        if (json_is_number(cell) && whole > 0)
            set_figure(table, plain_figures[i].name, plain_figures[i].unit, PLACE_FIGURES + i,
                       format_fixed(plain_figures[i].scale * json_number_value(cell) / whole,
                                    plain_figures[i].decimals)
                           .text);
    }
}

void row_cells_add(cell_table *table, const json_t *row)
{
    json_t *flags = assignments_in_command(row_text(row, "command"));
    table->lacks_memory |= !flags;
    table->rows++;
    add_plain_settings(table, row);
    add_ranks(table, row, flags);
    add_call(table, row);
    add_lists(table, row);
    add_flags(table, row, flags);
    json_decref(flags);
    if (json_is_number(json_object_get(row, "time_us")))
        add_figures(table, row);
}
