/* Saying on standard error how far a sweep has come, and how far a point that takes long: in a line
 * that is redrawn on a terminal, and else about once a minute. */
#pragma once

#include "progress_report.h"
#include "subprocess.h"

#include <stdbool.h>

/* How often a process that waits for a point looks at that point's progress. */
#define PROGRESS_INTERVAL_S 0.25

typedef struct progress {
    const char *unit; /* "points" */
    int points, done;
    int untimed; /* of those done, which were before `began_s` */
    double began_s, printed_s;
    bool is_drawn, has_printed;
} progress;

/* A point that a child process is working on. The child reports to the mailbox. */
typedef struct point_progress {
    progress_mailbox *mailbox;
    double began_s;
} point_progress;

progress progress_begin(int points, const char *unit);
void progress_show(progress *progress);

/* Leaves the points that are done out of the estimate, as those before the place where a sweep
 * resumes. */
void progress_restart_clock(progress *progress);

/* The time left, if the remaining points are like those since the clock began. NAN before any. */
double progress_left_s(const progress *progress);

/* Erases the line. It must be called before anything else is printed. */
void progress_hide(progress *progress);

point_progress point_progress_begin(void);
void point_progress_end(point_progress *point);

/* Shows the line with the point's time and stage, once it has run for a couple of seconds. */
void progress_show_point(progress *progress, const point_progress *point);

/* run_in_child() for one point, whose progress is shown meanwhile. */
bool run_with_progress(subprocess subprocess, subprocess_function *work, const void *context,
                       status *status);
