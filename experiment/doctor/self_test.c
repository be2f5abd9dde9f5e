/* Joining the job, choosing the leaders, and taking a path through its passes. */
#include "self_test.h"

#include "child_tasks.h"
#include "numbers.h"
#include "slow_links.h"
#include "system/host.h"

#include <stdlib.h>

/* How long the other ranks wait for the leaders: far longer than a test in which every link hangs.
 */
static const double whole_test_timeouts = 360;

/* The library's message would name the leaders' ranks, which the user does not know. */
static bool name_lost_hosts(const self_test *test, tutti_result result, status *status)
{
    const tutti_group lost = tutti_comm_culprits(test->leaders.world);
    const bool is_silent = result == TUTTI_TIMED_OUT;
    if (!lost.size || !(is_silent || result == TUTTI_RANK_LOST))
        return false;
    status_set(status, STATUS_FAILED, "%s lost touch with %s, %s",
               test->hosts[test->leaders.rank].name.text, test->hosts[lost.members[0]].name.text,
               is_silent ? "which no longer answers over TCP"
                         : "whose rank has died or cannot be reached");
    if (lost.size > 1)
        text_append(status->message, sizeof status->message, ", and with %d more", lost.size - 1);
    return false;
}

bool leaders_exchange(self_test *test, const void *mine, void *all, size_t bytes, double until_s,
                      status *status)
{
    comm_set_timeout(test->leaders.world, MAX(until_s - env->now_s(), 0) + test->timeout_s);
    const tutti_result result = comm_exchange(test->leaders.world, mine, all, bytes);
    return succeeded(result, status) || name_lost_hosts(test, result, status);
}

static bool choose_leaders(self_test *test, status *status)
{
    tutti_comm *world = test->job.world;
    const tutti_view *view = tutti_comm_view(world);
    const bool leads = view->place_of[test->job.rank] == 0;
    test->leaders.rank = view->node_of[test->job.rank];
    test->leaders.ranks = view->nodes;
    return succeeded(
        tutti_comm_split(&test->leaders.world, world, leads ? 0 : TUTTI_NO_COLOR, 0, NULL), status);
}

/* Containers and pretended nodes may have one name. Those get their hosts' numbers too. */
static void tell_names_apart(host_survey *hosts, int count)
{
    for (int host = 0; host < count; host++) {
        const host_name name = hosts[host].name;
        for (int later = host + 1, namesakes = 0; later < count; later++) {
            if (strcmp(hosts[later].name.text, name.text) != 0)
                continue;
            if (!namesakes++)
                text_append(hosts[host].name.text, sizeof name.text, "#%d", host);
            text_append(hosts[later].name.text, sizeof name.text, "#%d", later);
        }
    }
}

static bool survey_hosts(self_test *test, status *status)
{
    const double until_s = env->now_s() + set_up_limit_s(test, true);
    const tutti_view *view = tutti_comm_view(test->job.world);
    child_task task = {0};
    child_tasks_run(&task, 1, until_s);
    host_survey *own = &task.survey;
    own->name = own_host_name();
    own->machine = identify_host().machine;
    if (task.status.code)
        status_set(&own->fault, STATUS_FAILED, "cannot look at its GPUs and NICs: %s",
                   task.status.message);
    if (!(test->hosts = calloc((size_t)test->leaders.ranks, sizeof *own)))
        return out_of_memory(status);
    for (int host = 0; host < test->leaders.ranks; host++)
        test->hosts[host].name = test->job.hosts[view->ranks_of[host].members[0]];
    if (!leaders_exchange(test, own, test->hosts, sizeof *own, until_s, status))
        return false;
    tell_names_apart(test->hosts, test->leaders.ranks);
    return true;
}

bool self_test_begin(self_test *test, status *status)
{
    if (env->is_virtual)
        return decline(status, "virtual time has no hardware to test");
    return launcher_job_join(&test->job, set_up_limit_s(test, true), status) &&
           choose_leaders(test, status) &&
           (!test->leaders.world ||
            (survey_hosts(test, status) &&
             paths_plan(&test->paths, test->hosts, test->leaders.ranks, status)));
}

bool self_test_run(self_test *test, path *path, status *status)
{
    do {
        for (int batch = 0; batch < path->batches; batch++)
            if (!probe_batch_run(test, path, batch, status))
                return false;
    } while (slow_links_judge(path));
    return true;
}

static bool all_say_so(const self_test *test, bool works)
{
    bool *all = calloc((size_t)test->job.ranks + 1, sizeof *all);
    comm_set_timeout(test->job.world,
                     test->timeout_s * (test->leaders.world ? 1 : whole_test_timeouts));
    works = all && !comm_exchange(test->job.world, &works, all, sizeof works);
    for (int rank = 0; works && rank < test->job.ranks; rank++)
        works = all[rank];
    free(all);
    return works;
}

bool self_test_end(self_test *test, bool works)
{
    works = test->job.ranks && all_say_so(test, works);
    tutti_comm_destroy(test->leaders.world);
    launcher_job_leave(&test->job);
    paths_free(&test->paths);
    free(test->hosts);
    return works;
}
