/* The progress line, with its estimate of the time left and the stage of a long point. */
#include "progress.h"

#include "text.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

/* A point that ends sooner than the first needs no line of its own, and one that ends sooner than
 * the second no advice. */
static const double long_point_s = 2, slow_point_s = 3;

/* A log gets a line this often, and its first line about a long point sooner. */
static const double log_interval_s = 60, first_log_s = 10;

typedef struct progress_line {
    char text[128 + PROGRESS_STAGE_BYTES];
} progress_line;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

progress progress_begin(int points, const char *unit)
{
    const double began_s = now_s();
    return (progress){.unit = unit, .points = points, .began_s = began_s, .printed_s = began_s};
}

void progress_restart_clock(progress *progress)
{
    progress->untimed = progress->done;
    progress->began_s = now_s();
}

double progress_left_s(const progress *progress)
{
    const int timed = progress->done - progress->untimed;
    return timed > 0 ? (now_s() - progress->began_s) / timed * (progress->points - progress->done)
                     : NAN;
}

static void append_duration(progress_line *line, double seconds)
{
    if (seconds < 100)
        text_append(line->text, sizeof line->text, "%.0f s", seconds);
    else if (seconds < 100 * 60)
        text_append(line->text, sizeof line->text, "%.0f min", seconds / 60);
    else
        text_append(line->text, sizeof line->text, "%.1f h", seconds / 3600);
}

static void append_count(progress_line *line, const progress *progress)
{
    text_append(line->text, sizeof line->text, "%d of %d %s", progress->done, progress->points,
                progress->unit);
    const double left_s = progress_left_s(progress);
    if (isnan(left_s))
        return;
    text_append(line->text, sizeof line->text, ", about ");
    append_duration(line, ceil(left_s));
    text_append(line->text, sizeof line->text, " left");
}

/* A line that wrapped could not be erased, so it is cut to the terminal's width. */
static void print_line(progress *progress, const progress_line *line, double log_quiet_s)
{
    const bool is_terminal = isatty(STDERR_FILENO);
    if (!is_terminal && now_s() - progress->printed_s < log_quiet_s)
        return;
    struct winsize window = {0};
    const bool has_width = is_terminal && ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0;
    progress_hide(progress);
    fprintf(stderr, "%.*s%s", has_width && window.ws_col ? window.ws_col - 1 : (int)sizeof *line,
            line->text, is_terminal ? "" : "\n");
    progress->is_drawn = is_terminal;
    progress->has_printed = true;
    progress->printed_s = now_s();
}

void progress_show(progress *progress)
{
    if (progress->done >= progress->points)
        return;
    progress_line line = {"tutti: "};
    append_count(&line, progress);
    print_line(progress, &line, log_interval_s);
}

void progress_hide(progress *progress)
{
    if (progress->is_drawn)
        fputs("\r\033[K", stderr);
    progress->is_drawn = false;
}

/* ---- One point ---- */

point_progress point_progress_begin(void)
{
    return (point_progress){progress_mailbox_create(), now_s()};
}

void point_progress_end(point_progress *point)
{
    progress_mailbox_destroy(point->mailbox);
    point->mailbox = NULL;
}

/* Once is enough for a command, however many of its points are slow. */
static void print_advice(progress *progress, const char *advice)
{
    static const char *printed;
    if (!advice || advice == printed)
        return;
    progress_hide(progress);
    fprintf(stderr, "tutti: a point is slow; %s\n", advice);
    printed = advice;
}

void progress_show_point(progress *progress, const point_progress *point)
{
    const double elapsed_s = now_s() - point->began_s;
    if (elapsed_s < long_point_s)
        return;
    progress_line line = {"tutti: "};
    if (progress->points > 1) {
        append_count(&line, progress);
        text_append(line.text, sizeof line.text, "; ");
    }
    append_duration(&line, floor(elapsed_s));
    text_append(line.text, sizeof line.text, " into a point");
    const progress_state state = progress_mailbox_read(point->mailbox);
    if (elapsed_s >= slow_point_s)
        print_advice(progress, state.advice);
    if (*state.stage)
        text_append(line.text, sizeof line.text, ": %s", state.stage);
    if (state.fraction > 0)
        text_append(line.text, sizeof line.text, ", %.0f%%", floor(100 * state.fraction));
    print_line(progress, &line, progress->has_printed ? log_interval_s : first_log_s);
}

bool run_with_progress(subprocess subprocess, subprocess_function *work, const void *context,
                       status *status)
{
    progress progress = progress_begin(1, "points");
    point_progress point = point_progress_begin();
    subprocess.mailbox = point.mailbox;
    const bool began = subprocess_begin(&subprocess, work, context, status);
    while (began && await_child(subprocess.child, PROGRESS_INTERVAL_S) == 0)
        progress_show_point(&progress, &point);
    progress_hide(&progress);
    point_progress_end(&point);
    return began && subprocess_end(&subprocess, status);
}
