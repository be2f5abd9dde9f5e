/* Running a batch of probes. Each leader makes the ids of the probes that start on its host, starts
 * the ranks that belong there, and shares their reports. */
#include "child_tasks.h"
#include "numbers.h"
#include "self_test.h"

#include <stdlib.h>

/* The time for which a link is timed, unless the first pass over its path would then take longer
 * than the second. */
static const double usual_link_s = 0.1, most_pass_s = 5;

/* A link takes up to this much longer than that, for its growing sizes and its checks. */
static const double link_overhead_s = 2;

/* One rank of one probe. Those of a probe follow each other. */
typedef struct member {
    struct probe *probe;
    int rank;
    link_end end;
    int slot;         /* among its host's members */
    int task, thread; /* on its own host: where it runs */
} member;

typedef struct batch {
    self_test *test;
    struct path *path;
    ARRAY(member) members;
    int slots;      /* the most of any host */
    int most_ranks; /* of any probe */
    double link_s;
    unique_id *ids;        /* by host and slot, and then this host's again */
    probe_report *reports; /* likewise */
    ARRAY(child_task) tasks;
} batch;

static size_t index_of(const batch *batch, int host, int slot)
{
    return (size_t)host * (size_t)batch->slots + (size_t)slot;
}

static bool is_own(const batch *batch, const member *member)
{
    return member->end.host == batch->test->leaders.rank;
}

static bool is_due(const probe *probe, int batch)
{
    return probe->batch == batch && !probe->is_settled && !probe->status.code;
}

static bool list_members(batch *batch, int number)
{
    const path *path = batch->path;
    int *counts = calloc((size_t)batch->test->leaders.ranks, sizeof *counts);
    bool listed = counts;
    for (probe *probe = path->probes.items; probe < path->probes.items + path->probes.count;
         probe++) {
        for (int rank = 0; listed && is_due(probe, number) && rank < probe->ranks; rank++) {
            const link_end end = probe_end(path, probe, rank);
            listed = array_append(&batch->members,
                                  (member){probe, rank, end, .slot = counts[end.host]++});
            batch->slots = MAX(batch->slots, counts[end.host]);
            batch->most_ranks = MAX(batch->most_ranks, probe->ranks);
        }
    }
    free(counts);
    return listed;
}

static bool share_ids(batch *batch, status *status)
{
    self_test *test = batch->test;
    unique_id *own = &batch->ids[index_of(batch, test->leaders.ranks, 0)];
    for (int i = 0; i < batch->members.count; i++) {
        const member *member = &batch->members.items[i];
        if (is_own(batch, member) && member->rank == 0 &&
            !comm_create_unique_id(test->leaders.world, &own[member->slot], status))
            return false;
    }
    return leaders_exchange(test, own, batch->ids, (size_t)batch->slots * sizeof *own, 0, status);
}

/* Two ranks on one GPU share a process. They then run side by side without MPS, and even where the
 * GPU admits only one process. */
static bool add_to_task(batch *batch, member *member)
{
    const struct member *first = member - member->rank;
    const link_end end = member->end;
    member->thread = member->rank == 1 && end.gpu != NO_GPU && end.host == first->end.host &&
                     end.gpu == first->end.gpu;
    if (!member->thread && !array_append(&batch->tasks, (child_task){0}))
        return false;
    member->task = batch->tasks.count - 1;
    child_task *task = &batch->tasks.items[member->task];
    if (end.nic)
        text_append(task->nic, sizeof task->nic, "%s", end.nic);
    task->requests[task->ranks++] =
        (probe_request){batch->ids[index_of(batch, first->end.host, first->slot)],
                        batch->path->kind,
                        member->rank,
                        member->probe->ranks,
                        .is_on_gpu = end.gpu != NO_GPU,
                        .gpu = MAX(end.gpu, 0),
                        .net = batch->path->net,
                        .set_up_s = set_up_limit_s(batch->test, end.gpu != NO_GPU),
                        .timeout_s = batch->test->timeout_s,
                        .link_s = batch->link_s};
    return true;
}

static bool run_and_share_reports(batch *batch, status *status)
{
    self_test *test = batch->test;
    const int links = batch->most_ranks * (batch->most_ranks - 1);
    const double until_s = env->now_s() + set_up_limit_s(test, path_is_on_gpus(batch->path)) +
                           MIN(links * link_overhead_s, 8 * test->timeout_s) + 2 * test->timeout_s;
    for (int i = 0; i < batch->members.count; i++)
        if (is_own(batch, &batch->members.items[i]) &&
            !add_to_task(batch, &batch->members.items[i]))
            return out_of_memory(status);
    if (batch->tasks.count)
        child_tasks_run(batch->tasks.items, batch->tasks.count, until_s);

    probe_report *own = &batch->reports[index_of(batch, test->leaders.ranks, 0)];
    for (int i = 0; i < batch->members.count; i++) {
        const member *member = &batch->members.items[i];
        if (!is_own(batch, member))
            continue;
        const child_task *task = &batch->tasks.items[member->task];
        own[member->slot] = task->reports[member->thread];
        if (task->status.code)
            status_set(&own[member->slot].status, STATUS_FAILED, "rank %d: %s", member->rank,
                       task->status.message);
    }
    return leaders_exchange(test, own, batch->reports, (size_t)batch->slots * sizeof *own, until_s,
                            status);
}

/* ---- Noting the results ---- */

static bool count_route(path *path, const char *route)
{
    int i = 0;
    while (i < path->routes.count && strcmp(path->routes.items[i].route, route) != 0)
        i++;
    if (i == path->routes.count && !array_append(&path->routes, (route_count){0}))
        return false;
    memcpy(path->routes.items[i].route, route, sizeof path->routes.items[i].route);
    path->routes.items[i].ranks++;
    return true;
}

static void note_links(const path *path, const member *member, const probe_report *report)
{
    const int index = (int)(member->probe - path->probes.items);
    for (int i = member->probe->first_link;
         i < path->links.count && path->links.items[i].probe == index; i++) {
        path_link *link = &path->links.items[i];
        if (link->from != member->rank)
            continue;
        const link_result *result = &report->to[link->to];
        link->latest_per_us = result->bytes_per_us;
        link->best = (link_result){MAX(link->best.bytes_per_us, result->bytes_per_us),
                                   path->passes ? MIN(link->best.least_us, result->least_us)
                                                : result->least_us,
                                   MAX(link->best.wrong, result->wrong)};
    }
}

static bool note_report(const batch *batch, const member *member, int *gravest)
{
    const probe_report *report = &batch->reports[index_of(batch, member->end.host, member->slot)];
    probe *probe = member->probe;
    const int gravity = report->status.code ? 2 - report->is_secondary : 0;
    *gravest = member->rank ? *gravest : 0;
    if (gravity > *gravest) {
        *gravest = gravity;
        probe->status = report->status;
    }
    probe->shares_gpu |= report->shares_gpu;
    if (batch->path->kind == PROBE_NETWORK && *report->nics)
        memcpy(probe->nics[member->rank], report->nics, sizeof report->nics);
    note_links(batch->path, member, report);
    return batch->path->passes || !*report->route || count_route(batch->path, report->route);
}

bool probe_batch_run(self_test *test, path *path, int number, status *status)
{
    batch batch = {.test = test, .path = path};
    bool ran = list_members(&batch, number) || out_of_memory(status);
    if (ran && batch.slots) {
        const size_t count = index_of(&batch, test->leaders.ranks + 1, 0);
        const int links = path->batches * batch.most_ranks * (batch.most_ranks - 1);
        batch.link_s = path->passes ? usual_link_s : MIN(usual_link_s, most_pass_s / links);
        batch.ids = calloc(count, sizeof *batch.ids);
        batch.reports = calloc(count, sizeof *batch.reports);
        ran = ((batch.ids && batch.reports) || out_of_memory(status)) &&
              share_ids(&batch, status) && run_and_share_reports(&batch, status);
    }
    for (int i = 0, gravest = 0; ran && i < batch.members.count; i++)
        ran = note_report(&batch, &batch.members.items[i], &gravest) || out_of_memory(status);
    free(batch.members.items);
    free(batch.ids);
    free(batch.reports);
    free(batch.tasks.items);
    return ran;
}
