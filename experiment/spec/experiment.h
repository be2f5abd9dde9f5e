/* An experiment is the product of its options' lists, checked and with the defaults filled in. */
#pragma once

#include "plan/call.h"
#include "settings.h"

typedef struct experiment {
    enum command command;
    struct settings settings;
    const struct workload_source *source; /* NULL for lone collectives */
    bool given[OPTION_COUNT];             /* by the user, not by default */
    int points;                           /* including those that only repeat another */
    struct trace *trace;                  /* of its one point, or NULL */
    int launched_ranks;                   /* that mpirun or the like started, or 0 */
    bool skips_proofs;                    /* by --no-verify or TUTTI_VERIFY */
} experiment;

/* Takes over `settings`, fills in the defaults, and drops what the command has no use for.
 * It needs experiment_free() even after a failure. */
bool experiment_create(experiment *experiment, command command, settings *settings, status *status);
void experiment_free(experiment *experiment);

/* The value of an option that takes no list. */
static inline const value *experiment_value(const experiment *experiment, option_id option)
{
    return &experiment->settings.lists[option].items[0];
}

/* Whether the user said anything of nodes or racks. */
bool experiment_gives_shape(const experiment *experiment);

/* Rejects an experiment of several points. `what` names the flag or command that takes only one. */
bool experiment_check_one_point(const experiment *experiment, const char *what, status *status);

/* How many worker processes the experiment's points may use. */
int experiment_jobs(const experiment *experiment, int cores);
