/* Comparing and printing times that have errors. */
#include "bounded_time.h"

#include "row.h"

#include <math.h>
#include <stdio.h>

/* An error covers nearly all cases, and the estimates of one call on one cluster use much the same
 * share of theirs. Among trees on 72 and on 512 nodes, none used this much more than the first that
 * was refined. */
static const double share_spread = 0.4;

bounded_time row_time(const json_t *row)
{
    return (bounded_time){row_number(row, "time_us"), row_number(row, "error_percent")};
}

bool is_clearly_faster(bounded_time first, bounded_time second)
{
    return time_at_most_us(first) < time_at_least_us(second);
}

bool is_tie(bounded_time first, bounded_time second)
{
    return !is_clearly_faster(first, second) && !is_clearly_faster(second, first);
}

double error_share_used(bounded_time first, double refined_us)
{
    const double room_us = first.us - time_at_least_us(first);
    return room_us > 0 ? fmax((first.us - refined_us) / room_us, 0) : 0;
}

double time_likely_least_us(bounded_time estimate, double share_used)
{
    estimate.error_percent *= fmin(share_used + share_spread, 1);
    return time_at_least_us(estimate);
}

size_text format_fixed(double number, int decimals)
{
    size_text cell;
    snprintf(cell.text, sizeof cell.text, "%.*f", decimals, number);
    return cell;
}

size_text format_error(double error_percent)
{
    /* An error that is a whole number of tenths must not go up for the noise of rounding. */
    const double tenths = fmax(ceil(10 * error_percent - 1e-9), 1);
    size_text word = {""};
    if (error_percent > 0)
        snprintf(word.text, sizeof word.text, "±%.*f%%", tenths < 100,
                 tenths < 100 ? tenths / 10 : ceil(tenths / 10));
    return word;
}
