/* What nccl-tests prints, among all else that a job's log holds. */
#include "nccl_log.h"

#include "plan/view.h"
#include "text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_RUNS = 10000, MOST_WORDS = 48, LINE_BYTES = 512 };
enum { TIME, ALGBW, BUSBW, ERROR, LEAST_CELLS }; /* of half a line */

typedef struct words {
    char text[LINE_BYTES];
    const char *at[MOST_WORDS];
    int count;
} words;

typedef struct reader {
    nccl_runs *runs;
    nccl_run coming; /* what has been said of a run whose devices have yet to be listed */
    bool is_in_run;
    int line;
    int devices, timings; /* of all the runs */
    struct {
        bool has_op, has_root;
        int cells; /* in each half, or 0 before the heading */
    } table;
    char begun[LINE_BYTES]; /* a line of results that other output cut into */
    int begun_line;
} reader;

/* ---- Lines and words ---- */

/* Drops a terminal's colours, and makes spaces of the no-break ones of a web page. */
static void make_plain(char *line)
{
    char *kept = line;
    while (*line) {
        if (line[0] == '\033' && line[1] == '[') {
            line += 2 + strspn(line + 2, "0123456789;");
            line += *line != '\0';
        } else if (strncmp(line, "\u00a0", 2) == 0) {
            *kept++ = ' ';
            line += 2;
        } else {
            *kept++ = *line++;
        }
    }
    *kept = '\0';
}

/* Skips srun's "3: " or mpirun's "[1,3]<stdout>:". */
static char *after_label(char *line)
{
    int length = 0;
    sscanf(line, " %*[0-9]:%n", &length);
    if (!length || !isspace((unsigned char)line[length]))
        length = 0;
    char *tag = strstr(line, "<stdout>:");
    return tag ? tag + strlen("<stdout>:") : line + length;
}

static void split(const char *line, words *words)
{
    snprintf(words->text, sizeof words->text, "%s", line);
    words->count = 0;
    char *rest = words->text;
    for (char *word; words->count < MOST_WORDS && (word = strtok_r(rest, " \t\r", &rest));)
        words->at[words->count++] = word;
}

static int find(const words *words, int from, const char *word)
{
    for (int i = from; i < words->count; i++)
        if (strcmp(words->at[i], word) == 0)
            return i;
    return -1;
}

static bool read_real(const char *word, double *number)
{
    char *end;
    *number = strtod(word, &end);
    return end > word && !*end;
}

static bool is_count(const char *word)
{
    enum { MOST_DIGITS = 18 };
    return strlen(word) <= MOST_DIGITS && !word[strspn(word, "0123456789")];
}

/* A line of results starts with a size, a count and a type, after any label. -1 for other lines. */
static int find_results(const words *words)
{
    for (int i = 0; i + 2 < words->count; i++)
        if (is_count(words->at[i]) && is_count(words->at[i + 1]) &&
            nccl_type_named(words->at[i + 2]))
            return i;
    return -1;
}

/* ---- Runs ---- */

static nccl_run *current(const reader *reader)
{
    return &reader->runs->items[reader->runs->count - 1];
}

static bool begin_run(reader *reader)
{
    reader->coming.line = reader->line;
    reader->is_in_run = array_append(reader->runs, reader->coming);
    reader->coming = (nccl_run){0};
    reader->table.cells = 0;
    return reader->is_in_run;
}

static void note_broken(const reader *reader, int line)
{
    if (current(reader)->broken_lines++ == 0)
        current(reader)->first_broken_line = line;
}

static void give_up_begun(reader *reader)
{
    if (*reader->begun)
        note_broken(reader, reader->begun_line);
    *reader->begun = '\0';
}

static int number_after(const words *words, const char *word)
{
    const int at = find(words, 0, word);
    return at >= 0 && at + 1 < words->count ? nccl_read_int(words->at[at + 1]) : 0;
}

/* "#  Rank 0 Group 0 Pid 77 on node1 device 0 [0x10] NVIDIA A100", where the group is new. */
static bool read_device(reader *reader, const char *line, const words *words)
{
    nccl_device device = {number_after(words, "Rank"), number_after(words, "Group"),
                          number_after(words, "Pid"), ""};
    sscanf(strstr(line, "Pid"), "Pid %*s on %255[!-~]", device.host);
    if ((device.rank == 0 || !reader->is_in_run) && !begin_run(reader))
        return false;
    sscanf(strstr(line, "device"), "%*[^]]] %127[ -~]", current(reader)->hardware);
    text_trim(current(reader)->hardware);
    reader->devices++;
    return array_append(&current(reader)->devices, device);
}

static bool read_heading(reader *reader, const words *words)
{
    if (!reader->is_in_run && !begin_run(reader))
        return false;
    const int first = find(words, 0, "algbw"), second = find(words, first + 1, "algbw");
    reader->table.has_op = find(words, 0, "redop") >= 0;
    reader->table.has_root = find(words, 0, "root") >= 0;
    reader->table.cells = second - first >= LEAST_CELLS ? second - first : 0;
    current(reader)->gives_differences = find(words, 0, "error") >= 0;
    current(reader)->gives_launch_times = find(words, 0, "cputime") >= 0;
    return true;
}

/* A job script may echo the command. Several that differ say nothing of the next run. */
static void read_echo(reader *reader, const char *line)
{
    nccl_run *coming = &reader->coming;
    char program[NCCL_NAME_BYTES];
    if (!strstr(line, " -b ") || !nccl_find_program(line, program) ||
        (*coming->program && !coming->is_program_guessed))
        return;
    const bool agrees = !coming->is_program_guessed || strcmp(program, coming->program) == 0;
    snprintf(coming->program, sizeof coming->program, "%s", agrees ? program : "");
    coming->is_program_guessed = true;
}

static bool read_comment(reader *reader, const char *line, const words *words)
{
    const char *iterations = strstr(line, "warmup iters:");
    if (strstr(line, "Collective test starting:")) {
        reader->coming.is_program_guessed = !nccl_find_program(line, reader->coming.program);
    } else if (iterations) {
        iterations = strstr(iterations + strlen("warmup iters:"), "iters:");
        reader->coming.iterations = iterations ? nccl_read_int(iterations + strlen("iters:")) : 0;
        reader->is_in_run = false;
    } else if (find(words, 0, "Rank") >= 0 && find(words, 0, "Pid") >= 0 &&
               find(words, 0, "device") >= 0) {
        return read_device(reader, line, words);
    } else if (find(words, 0, "size") >= 0 && find(words, 0, "algbw") >= 0) {
        return read_heading(reader, words);
    }
    return true;
}

/* ---- Results ---- */

static bool read_half(const char *const *cells, nccl_timing *timing)
{
    timing->checked = strcmp(cells[ERROR], "N/A") != 0;
    timing->error = 0;
    return read_real(cells[TIME], &timing->time_us) && isfinite(timing->time_us) &&
           read_real(cells[BUSBW], &timing->busbw_gbs) &&
           (!timing->checked || (read_real(cells[ERROR], &timing->error) && !(timing->error < 0)));
}

/* Returns how many halves are whole. */
static int read_halves(const reader *reader, const words *words, nccl_timing halves[2])
{
    int at = find_results(words);
    if (at < 0 || !reader->table.cells)
        return 0;
    nccl_timing timing = {.root = -1};
    timing.bytes = strtoll(words->at[at++], NULL, 10);
    timing.count = strtoll(words->at[at++], NULL, 10);
    snprintf(timing.type, sizeof timing.type, "%s", words->at[at++]);
    /* Some programs leave the operator blank. */
    if (reader->table.has_op && at < words->count)
        at += sscanf(words->at[at], "%31[a-z]", timing.op) == 1;
    if (reader->table.has_root && at < words->count)
        timing.root = nccl_read_int(words->at[at++]);

    int whole = 0;
    for (; whole < 2 && at + reader->table.cells <= words->count;
         whole++, at += reader->table.cells) {
        halves[whole] = timing;
        halves[whole].in_place = whole == 1;
        if (!read_half(&words->at[at], &halves[whole]))
            break;
    }
    return whole;
}

/* NCCL's own "node1:77:78 [0] NCCL INFO ..." can start in the middle of a line, with no space. */
static bool cut_off_message(const reader *reader, char *line)
{
    char *cut = strstr(line, " NCCL ");
    if (!cut)
        return false;
    *cut = '\0';
    cut = strrchr(line, ' ');
    *(cut ? cut : line) = '\0';
    char *word = strrchr(line, ' ');
    word = word ? word : line;
    /* It is nearly always rank 0's, whose host may have a longer name here than in the list. */
    cut = reader->is_in_run && current(reader)->devices.count
              ? strstr(word, current(reader)->devices.items[0].host)
              : NULL;
    *(cut ? cut : word) = '\0';
    return true;
}

/* `goes_on` says that the rest of the line may yet come. */
static bool read_results(reader *reader, const char *line, bool goes_on)
{
    words words;
    split(line, &words);
    if (find_results(&words) >= 0) {
        give_up_begun(reader);
        if (!reader->is_in_run && !begin_run(reader))
            return false;
        reader->begun_line = reader->line;
    } else if (!*reader->begun || !words.count || !read_real(words.at[0], &(double){0})) {
        return true;
    }
    text_append(reader->begun, sizeof reader->begun, " %s", line);
    split(reader->begun, &words);

    nccl_timing halves[2];
    const int whole = read_halves(reader, &words, halves);
    if (whole < 2 && goes_on)
        return true;
    if (whole < 2)
        note_broken(reader, reader->begun_line);
    *reader->begun = '\0';
    /* If a word was lost where the line was cut, those after it are in the wrong columns. */
    const bool is_trusted = whole == 2 || reader->begun_line == reader->line;
    for (int i = 0; is_trusted && i < whole; i++, reader->timings++)
        if (!array_append(&current(reader)->timings, halves[i]))
            return false;
    return true;
}

static bool read_line(reader *reader, char *line)
{
    make_plain(line);
    line = after_label(line);
    const bool was_cut = cut_off_message(reader, line);
    read_echo(reader, line);
    if (!strchr(line, '#'))
        return read_results(reader, line, was_cut);
    words words;
    split(line, &words);
    give_up_begun(reader);
    return read_comment(reader, line, &words);
}

/* A log that is still growing may end inside a figure, such as the 5 of 5e-07. */
static void drop_unended_word(char *text)
{
    char *word = strchr(text, '\0');
    while (word > text && !isspace((unsigned char)word[-1]))
        word--;
    if (strcmp(word, "0") != 0 && strcmp(word, "N/A") != 0)
        *word = '\0';
}

bool nccl_read_text(char *text, nccl_runs *runs, status *status)
{
    reader reader = {.runs = runs};
    drop_unended_word(text);
    const char *line_end = strchr(text, '\n') ? "\n" : "\r";
    for (reader.line = 1; text; reader.line++) {
        if (!read_line(&reader, strsep(&text, line_end)))
            return out_of_memory(status);
        if (runs->count > MOST_RUNS || reader.devices > MOST_RANKS ||
            reader.timings > MOST_IMPORTED_ROWS)
            return reject(status,
                          "line %d: a log may have at most %d runs, with %d devices and %d results "
                          "between them; split it",
                          reader.line, MOST_RUNS, MOST_RANKS, MOST_IMPORTED_ROWS);
    }
    give_up_begun(&reader);
    return true;
}
