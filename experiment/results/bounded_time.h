/* A time with its estimated error, and the one rule for when a time is less than another. */
#pragma once

#include "units.h"

#include <jansson.h>
#include <stdbool.h>

typedef struct bounded_time {
    double us;
    double error_percent; /* either way */
} bounded_time;

/* A row without an error, such as a measured one, gives an error of 0. */
bounded_time row_time(const json_t *row);

static inline double time_at_least_us(bounded_time time)
{
    return time.us * (1 - time.error_percent / 100);
}

static inline double time_at_most_us(bounded_time time)
{
    return time.us * (1 + time.error_percent / 100);
}

/* Whether `first` is the faster wherever each time lies within its error. Nothing else may be
 * called a gain. The report's SQL calls this too. */
bool is_clearly_faster(bounded_time first, bounded_time second);

/* Whether neither is clearly faster. */
bool is_tie(bounded_time first, bounded_time second);

/* How much of a first estimate's error its refined time used, downwards: 1 at the least time that
 * the error allowed, and 0 at the estimate or above it. */
double error_share_used(bounded_time first, double refined_us);

/* For a search: the least that an estimate is likely to come to, where the refined estimates of
 * like points have used at most `share_used` of their errors. No claim of a gain may rest on this.
 */
double time_likely_least_us(bounded_time estimate, double share_used);

/* Such as "±1.3%", rounded up. It is empty for an error of 0. */
size_text format_error(double error_percent);

/* A number with so many digits after the point. */
size_text format_fixed(double number, int decimals);
