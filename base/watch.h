/* Keeping an eye on users' code in a child process, so that if it crashes or never returns, the
 * parent can say what it was doing. */
#pragma once

#include "status.h"

/* In memory that the parent shares. */
typedef struct watch {
    double limit_s;
    char doing[160];
} watch;

/* In the child. What it prints from now on goes to standard error, clear of the results. */
void watch_adopt(watch *shared, double limit_s);

/* The child dies if the time between these passes the limit. Elsewhere they do nothing. */
__attribute__((format(printf, 1, 2))) void watch_begin(const char *format, ...);
void watch_end(void);

/* In the parent: why `who` ended, given its status from waitpid(). */
void watch_explain(const watch *shared, const char *who, int how, status *status);
