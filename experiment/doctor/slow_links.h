/* Finding the links that are much slower than their peers.
 *
 * The first pass over a path times all its links. Later passes time again only those that still
 * seem slow, and one usual link as a control. A link is slow only if it is so in every pass against
 * the control, and also at its best against the control's best. So noise would have to strike the
 * same link each time, and spare the control. */
#pragma once

#include "paths.h"

/* Judges the pass that has just ended, and chooses the probes of the next. Returns whether there is
 * to be one. */
bool slow_links_judge(path *path);

bool link_works(const path *path, const path_link *link);

static inline bool link_is_slow(const path *path, const path_link *link)
{
    return link->seems_slow && link_works(path, link);
}

/* The best rates, in bytes per µs, of the links that work. Each is 0 if there is none. */
typedef struct rate_spread {
    double least, median, most;
    double usual; /* the upper quartile, since one bad host of three spoils two links in three */
} rate_spread;

rate_spread path_rates(const path *path);
