/* `tutti doctor --test`. The first rank of each host tests that host, whatever started the ranks
 * and however many there are. These leaders work out the same plan, and all get all the results. */
#pragma once

#include "bench/launcher_job.h"
#include "paths.h"

typedef struct self_test {
    double timeout_s; /* for which a link may be silent */
    launcher_job job;
    launcher_job leaders; /* its ranks number the hosts, and it has no world on other ranks */
    host_survey *hosts;
    path_list paths;
} self_test;

/* Joins the job and, on a leader, surveys the hosts and plans the paths. The test starts as zeros
 * but for its timeout, and needs self_test_end() even after a failure. */
bool self_test_begin(self_test *test, status *status);

/* For the leaders. A link that fails is no failure of this, but losing another leader is. */
bool self_test_run(self_test *test, path *path, status *status);

/* Every rank waits here for the leaders, and learns whether all of them say that all works. */
bool self_test_end(self_test *test, bool works);

/* ---- Between self_test.c and probe_batch.c ---- */

/* The longest that processes may take to start and meet. Starting CUDA on eight GPUs at once takes
 * several timeouts. */
static inline double set_up_limit_s(const self_test *test, bool starts_gpus)
{
    return test->timeout_s * (starts_gpus ? 8 : 2);
}

/* An all-gather among the leaders, of which the last comes by `until_s`. */
bool leaders_exchange(self_test *test, const void *mine, void *all, size_t bytes, double until_s,
                      status *status);

/* Runs those of the batch's probes that are not settled and have not failed, and notes their
 * results. */
bool probe_batch_run(self_test *test, path *path, int batch, status *status);
