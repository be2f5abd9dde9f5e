/* Finds the runs of nccl-tests among all else that a job's log holds. */
#include "fabric/layout.h"
#include "nccl_command_line.h"
#include "nccl_table.h"
#include "numbers.h"
#include "plan/view.h"
#include "text.h"

#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 10000 };

/* A launcher's labels and a logger's times are among a line's first words. */
enum { MAX_LABEL_WORDS = 8 };

/* The sections of a run's output, in order. Any of them may be missing. */
typedef enum log_section {
    NOTHING,
    NAME,
    PARAMETERS,
    DEVICES,
    HEADING,
    RESULTS,
    FOOTER
} log_section;

/* The output of one process. Under pdsh, say, several print runs at once. */
typedef struct log_stream {
    int run;
    log_section section; /* that was last read */
    int last_device_line;
    nccl_table table;
    nccl_table banner; /* of the table to come */
    nccl_row row;      /* waits for the rest of its cells, if its line is not 0 */
} log_stream;

typedef struct log_reader {
    nccl_runs *runs;
    ARRAY(log_stream) streams;
    json_t *labels;     /* for each, the index of its stream */
    log_stream *stream; /* of the line being read; a line with no known label stays in it */
    nccl_echo echo;
    int line;
    int devices, timings; /* of all the runs */
    struct {
        char tag[MAX_TAG_BYTES], text[2 * MAX_LINE_BYTES];
    } partial_line; /* a line that one of mpirun's tags has cut into */
} log_reader;

static bool is_full(const log_reader *reader)
{
    return reader->runs->count > MAX_RUNS || reader->devices > MAX_RANKS ||
           reader->timings > MAX_IMPORTED_ROWS;
}

/* ---- Streams ---- */

static bool follow_label(log_reader *reader, const char *label)
{
    const json_t *index = json_object_get(reader->labels, label);
    if (index)
        reader->stream = &reader->streams.items[json_integer_value(index)];
    return index;
}

static void find_stream(log_reader *reader, const char *tag, const words *words)
{
    bool found = *tag && follow_label(reader, tag);
    for (int i = 0; !found && i < MIN(words->count, MAX_LABEL_WORDS); i++)
        found = word_is_label(words->at[i]) && follow_label(reader, words->at[i]);
}

static bool add_stream(log_reader *reader, const char *label)
{
    if (!array_append(&reader->streams, (log_stream){0}))
        return false;
    reader->stream = &reader->streams.items[reader->streams.count - 1];
    return !*label || json_object_set_new_nocheck(reader->labels, label,
                                                  json_integer(reader->streams.count - 1)) == 0;
}

/* A run's first line opens a stream, if it has a label before the word at `end`. */
static bool open_stream(log_reader *reader, const char *tag, const words *words, int end)
{
    const char *label = tag;
    for (int i = 0; !*tag && i < MIN(end, MAX_LABEL_WORDS); i++)
        label = word_is_label(words->at[i]) ? words->at[i] : label;
    return !*label || follow_label(reader, label) || add_stream(reader, label);
}

/* ---- Runs ---- */

static nccl_run *current(const log_reader *reader)
{
    return &reader->runs->items[reader->stream->run];
}

static bool is_in_run(const log_reader *reader)
{
    return reader->stream->section != NOTHING && reader->stream->section != FOOTER;
}

/* Stores the row if it is whole or, if `is_over`, whatever half of it is. */
static bool take_row(log_reader *reader, bool is_over)
{
    log_stream *stream = reader->stream;
    if (!stream->row.call.line)
        return true;
    nccl_run *run = current(reader);
    nccl_timing halves[2];
    const int whole = nccl_row_read(&stream->row, &stream->table, halves);
    const bool is_broken = whole < nccl_table_halves(&stream->table);
    if (is_broken && !is_over)
        return true;
    if (is_broken && run->broken_lines++ == 0)
        run->first_broken_line = stream->row.call.line;
    stream->row.call.line = 0;
    run->gives_differences = stream->table.gives_differences;
    for (int i = 0; i < whole; i++, reader->timings++)
        if (!array_append(&run->timings, halves[i]))
            return false;
    return true;
}

/* Moves on to a section of the output. One that is out of order, or `is_new_run`, begins a run. */
static bool enter_section(log_reader *reader, log_section section, bool is_new_run)
{
    log_stream *stream = reader->stream;
    if (!take_row(reader, true))
        return false;
    if (is_new_run || !is_in_run(reader) || section < stream->section) {
        if (stream->section != NOTHING)
            nccl_echo_finish(&reader->echo);
        if (!array_append(reader->runs, (nccl_run){.line = reader->line}))
            return false;
        *stream = (struct log_stream){reader->runs->count - 1, .banner = stream->banner};
        nccl_echo_take(&reader->echo, current(reader));
    }
    if (stream->section < DEVICES && section >= DEVICES)
        current(reader)->line = reader->line;
    if (section >= RESULTS)
        nccl_echo_finish(&reader->echo);
    /* Whatever took the heading may have taken the last devices too. */
    current(reader)->seems_cut |= stream->section == DEVICES && section == RESULTS;
    stream->section = section;
    return true;
}

static void read_name(log_reader *reader, const char *line)
{
    char program[NCCL_NAME_BYTES];
    if (!nccl_find_program(line, program))
        return;
    if (strcmp(current(reader)->program, program) != 0) /* then the echo is of another run */
        current(reader)->launched_processes = 0;
    memcpy(current(reader)->program, program, sizeof program);
    current(reader)->is_program_guessed = false;
}

/* "nThread 1 nGpus 8 ... warmup iters: 5 iters: 20 agg iters: 1". Older rccl-tests has "nThreads: 1
 * nGpus: 8 nRanks: 1 ... warmupIters: 5 iters: 20". */
static void read_parameters(nccl_run *run, const words *words)
{
    const int64_t threads =
        MAX(words_number_after(words, "nThread"), words_number_after(words, "nThreads"));
    run->gpus_per_process =
        (int)MAX(MIN(threads * words_number_after(words, "nGpus"), MAX_RANKS), 0);
    run->ranks_per_gpu = MIN(words_number_after(words, "nRanks"), MAX_GPUS_PER_NODE);
    for (int at = 1; (at = words_find(words, at, "iters:")) > 0 && at + 1 < words->count; at++) {
        const int number = nccl_read_int(words->at[at + 1]);
        if (strcmp(words->at[at - 1], "agg") == 0)
            nccl_note_aggregation(run, number);
        else if (strcmp(words->at[at - 1], "warmup") != 0)
            run->iterations = number;
    }
}

static bool is_device(const words *words)
{
    const int rank = words_find(words, 0, "Rank");
    return rank >= 0 && words_find(words, rank, "device") > 0 &&
           word_is_count(words->at[rank + 1]) &&
           (words_find(words, rank, "Pid") > 0 || words_find(words, rank, "on") == rank + 2);
}

/* "#  Rank 0 Group 0 Pid 77 on node1 device 0 [0x10] NVIDIA A100". Older ones have no group, and
 * the oldest no process. */
static bool read_device(log_reader *reader, const char *line, const words *words)
{
    nccl_device device = {words_number_after(words, "Rank"), words_number_after(words, "Group"),
                          words_number_after(words, "Pid"),
                          .index = words_number_after(words, "device")};
    const int on = words_find(words, words_find(words, 0, "Rank"), "on");
    if (on > 0 && on + 1 < words->count)
        sscanf(words->at[on + 1], "%255[!-~]", device.host);
    if (!enter_section(reader, DEVICES,
                       reader->stream->section == DEVICES && device.rank == 0 &&
                           current(reader)->devices.items[0].rank == 0))
        return false;
    nccl_run *run = current(reader);
    const char *bus = strchr(strstr(strstr(line, "Rank"), "device"), '[');
    if (bus && sscanf(bus, "[%19[^]]] %127[ -{]", device.bus, run->hardware) == 2)
        text_trim(run->hardware);
    reader->stream->last_device_line = reader->line;
    reader->devices++;
    return array_append(&run->devices, device);
}

static bool read_heading(log_reader *reader, const words *words)
{
    if (!enter_section(reader, HEADING, false))
        return false;
    log_stream *stream = reader->stream;
    stream->table = stream->banner;
    stream->banner = (nccl_table){0};
    nccl_table_read_heading(&stream->table, words);
    current(reader)->gives_launch_times = stream->table.gives_launch_times;
    return true;
}

/* Whether a line stands for others that somebody has left out. */
static bool is_ellipsis(const char *line, const words *words)
{
    bool found = strstr(line, ". . .") || strcasestr(line, "snip") || strcasestr(line, "omitted") ||
                 strcasestr(line, "truncated");
    for (int i = 0; i < words->count; i++)
        found |= strncmp(words->at[i] + strspn(words->at[i], "[(<"), "..", 2) == 0 &&
                 !strchr(words->at[i], '/');
    return found;
}

/* ---- NCCL's messages ---- */

/* Only the first devices are looked at, so that a long list costs no more than a short one. */
static bool lists_process(const nccl_run *run, int process)
{
    for (int i = 0; i < MIN(run->devices.count, MAX_GPUS_PER_NODE); i++)
        if (run->devices.items[i].process == process)
            return true;
    return false;
}

/* NCCL reports most variables between a run's devices and its results, and a few later. */
static void read_message(log_reader *reader, const char *message, int process)
{
    nccl_run *run = is_in_run(reader) ? current(reader) : NULL;
    const bool is_of_rank_0 = run && run->devices.count && run->devices.items[0].process == process;
    const char *ranks = strstr(message, " nranks ");
    if (ranks && run && reader->stream->section < RESULTS && lists_process(run, process))
        run->reported_ranks = nccl_read_int(ranks + strlen(" nranks "));

    nccl_env report;
    const int variable = nccl_read_report(message, &report);
    if (variable < 0)
        return;
    if (run && (reader->stream->section < RESULTS || is_of_rank_0 ||
                strcmp(run->reported.values[variable], report.values[variable]) == 0)) {
        nccl_env_add(&run->reported, &report, variable);
    } else {
        nccl_echo_finish(&reader->echo);
        nccl_env_add(&reader->echo.reported, &report, variable);
    }
    nccl_echo_leave_to_nccl(&reader->echo, variable);
}

/* ---- Lines ---- */

static bool read_row(log_reader *reader, const words *words, int start)
{
    if (!enter_section(reader, RESULTS, false))
        return false;
    nccl_row_begin(&reader->stream->row, words, start);
    reader->stream->row.call.line = reader->line;
    return take_row(reader, false);
}

static bool read_other_line(log_reader *reader, char *line, const words *words)
{
    log_stream *stream = reader->stream;
    /* What is left of the next device's line also shows a cut. */
    if (stream->section == DEVICES && reader->line <= stream->last_device_line + 2 &&
        (is_ellipsis(line, words) ||
         words_number_after(words, "Rank") == current(reader)->devices.count))
        current(reader)->seems_cut = true;
    if (strstr(line, "test concluded:") && stream->section >= HEADING &&
        current(reader)->is_program_guessed)
        read_name(reader, line);
    if (strstr(line, "test concluded:") || strstr(line, "Out of bounds values") ||
        strstr(line, "Avg bus bandwidth"))
        return !is_in_run(reader) || enter_section(reader, FOOTER, false);
    nccl_table_read_banner(&stream->banner, words);
    nccl_echo_read(&reader->echo, line);
    if (stream->row.call.line)
        nccl_row_continue(&stream->row, words);
    return take_row(reader, false);
}

static bool read_words(log_reader *reader, const char *tag, char *line, const words *words)
{
    const log_section section = reader->stream->section;
    const int start = nccl_find_row(words, section == HEADING || section == RESULTS);
    if (start >= 0)
        return read_row(reader, words, start);
    if (strstr(line, "test starting:")) {
        if (!open_stream(reader, tag, words, words_find(words, 0, "Collective")) ||
            !enter_section(reader, NAME, true))
            return false;
        read_name(reader, line);
        return true;
    }
    if (strstr(line, "nThread") && strstr(line, "nGpus")) {
        const int threads = MAX(words_find(words, 0, "nThread"), words_find(words, 0, "nThreads:"));
        if ((section != NAME && !open_stream(reader, tag, words, threads)) ||
            !enter_section(reader, PARAMETERS, reader->stream->section == PARAMETERS))
            return false;
        read_parameters(current(reader), words);
        return true;
    }
    return is_device(words)         ? read_device(reader, line, words)
           : nccl_is_heading(words) ? read_heading(reader, words)
                                    : read_other_line(reader, line, words);
}

/* Reads what one process wrote on a line. `tag` is mpirun's name for it, or empty. */
static bool read_output(log_reader *reader, const char *tag, char *line)
{
    words words;
    words_split(&words, line);
    find_stream(reader, tag, &words);
    const bool has_devices = is_in_run(reader) && current(reader)->devices.count;
    int process;
    const char *message = line_cut_message(
        line, has_devices ? current(reader)->devices.items[0].host : NULL, &process);
    if (message)
        words_split(&words, line);
    if (!read_words(reader, tag, line, &words))
        return false;
    if (message)
        read_message(reader, message, process);
    return true;
}

static bool flush_partial_line(log_reader *reader)
{
    const bool read = !*reader->partial_line.tag ||
                      read_output(reader, reader->partial_line.tag, reader->partial_line.text);
    *reader->partial_line.tag = *reader->partial_line.text = '\0';
    return read;
}

/* mpirun tags each piece that it reads from a rank. A piece that does not end its line goes on in
 * that rank's next one. */
static bool read_piece(log_reader *reader, const char *tag, char *piece, bool ends_line)
{
    if (!ends_line && !*reader->partial_line.tag && !strstr(piece, "NCCL "))
        snprintf(reader->partial_line.tag, sizeof reader->partial_line.tag, "%s", tag);
    if (strcmp(reader->partial_line.tag, tag) != 0)
        return read_output(reader, tag, piece);
    text_append(reader->partial_line.text, sizeof reader->partial_line.text, "%s", piece);
    return !ends_line || flush_partial_line(reader);
}

static bool read_line(log_reader *reader, char *line)
{
    line_make_plain(line);
    mpirun_tag tag, next;
    if (!line_find_tag(line, &tag))
        return read_output(reader, "", line);
    for (; !is_full(reader) && line_find_tag(tag.end, &next); tag = next) {
        *next.start = '\0';
        if (!read_piece(reader, tag.name, tag.end, false))
            return false;
    }
    return read_piece(reader, tag.name, tag.end, true);
}

/* A log that is still growing may end inside a figure, such as the 5 of 5e-07. */
static void drop_cut_number(char *text)
{
    char *word = strchr(text, '\0');
    while (word > text && !isspace((unsigned char)word[-1]))
        word--;
    const bool is_whole_error = strlen(word) == strlen("5e-07") && word[1] == 'e';
    if (isdigit((unsigned char)*word) && strcmp(word, "0") != 0 && !is_whole_error)
        *word = '\0';
}

static bool finish(log_reader *reader)
{
    if (!flush_partial_line(reader))
        return false;
    /* These reports follow the last run, so they are its standard error. */
    if (reader->stream->section != NOTHING && !reader->echo.is_taken)
        nccl_env_override(&current(reader)->reported, &reader->echo.reported);
    for (int i = 0; i < reader->streams.count; i++) {
        reader->stream = &reader->streams.items[i];
        if (!take_row(reader, true))
            return false;
    }
    return true;
}

static bool read_lines(log_reader *reader, char *text, status *status)
{
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    for (reader->line = 1; text; reader->line++) {
        if (!read_line(reader, strsep(&text, line_end)))
            return out_of_memory(status);
        if (is_full(reader))
            return reject(status,
                          "line %d: a log may have at most %d runs, with %d devices and %d results "
                          "between them; split it",
                          reader->line, MAX_RUNS, MAX_RANKS, MAX_IMPORTED_ROWS);
    }
    return finish(reader) || out_of_memory(status);
}

bool nccl_read_text(char *text, nccl_runs *runs, status *status)
{
    log_reader reader = {.runs = runs, .labels = json_object()};
    drop_cut_number(text);
    const bool read = ((reader.labels && add_stream(&reader, "")) || out_of_memory(status)) &&
                      read_lines(&reader, text, status);
    json_decref(reader.labels);
    free(reader.streams.items);
    return read;
}
