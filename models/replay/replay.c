/* Joins the members' tasks into one graph at their transfers, and adds it to a workload.
 *
 * A transfer starts when all its parties' kernels could start, or for an eager send, when the
 * sender's could. A kernel ends when it could start and all its transfers have ended.
 *
 * With recorded times a transfer takes none, and only joins its parties. Each kernel then takes
 * what it took after the last of them had come, or its whole time if it did not wait for that. */
#include "replay.h"

#include "numbers.h"
#include "replay_comms.h"
#include "replay_note.h"
#include "replay_specs.h"
#include "topological_order.h"
#include "transfer_call.h"

#include <math.h>
#include <stdlib.h>

/* The graph has, for each member, a node for its start and then its tasks; and then the transfers.
 */
typedef struct replay_builder {
    const replay_options *options;
    bool keeps_recorded_times;
    struct workload *workload;
    traced_job job;
    replay_comms comms;
    replay_specs specs;
    dependency_graph graph;
    ARRAY(int) starts;  /* by member: its first node */
    ARRAY(int) members; /* by node, up to the transfers */
    int *operations;    /* by node */
    int compute_spec;
} replay_builder;

/* ---- The graph ---- */

static bool add_dependencies(replay_builder *builder, int member, const task *task)
{
    const rank_trace *trace = builder->job.members.items[member].trace;
    const int start = builder->starts.items[member];
    bool added = task->dependencies || dependency_graph_add_edge(&builder->graph, start);
    for (int i = 0; added && i < task->dependencies; i++)
        added = dependency_graph_add_edge(
            &builder->graph, start + 1 + trace->dependencies.items[task->first_dependency + i]);
    return added;
}

/* Operations come roughly in the order of their times, and a delay just before what needs it. */
static double priority_of(const member *member, int index)
{
    const task *task = &member->trace->tasks.items[index];
    return task->kind == TASK_DELAY      ? INFINITY
           : member->trace->has_timeline ? member->offset_us + task->start_us
                                         : (double)index;
}

static const transfer *transfer_of(const traced_job *job, int party)
{
    return &job->transfers.items[job->parties.items[party].transfer];
}

/* Whether the party's transfer can start without it. */
static bool is_optional(const replay_builder *builder, int party)
{
    const traced_job *job = &builder->job;
    return party_call(job, party)->kind == CALL_RECV &&
           !(builder->keeps_recorded_times && party_member(job, party)->trace->has_timeline) &&
           transfer_is_eager(job, transfer_of(job, party));
}

static bool waits_for_transfer(const replay_builder *builder, int party)
{
    const traced_job *job = &builder->job;
    return !builder->keeps_recorded_times ||
           transfer_of(job, party)->last_start_us <= party_end_us(job, party);
}

/* A kernel's own dependencies are left out if a transfer of its has them. */
static bool add_task_node(replay_builder *builder, int number, int index, int first_transfer)
{
    const traced_job *job = &builder->job;
    const member *member = &job->members.items[number];
    const task *task = &member->trace->tasks.items[index];
    bool added = dependency_graph_add_node(&builder->graph, priority_of(member, index)) &&
                 array_append(&builder->members, number),
         has_dependencies = false;
    for (int i = 0; added && i < task->calls; i++) {
        const int party = member->first_party + task->first_call + i;
        if (!waits_for_transfer(builder, party))
            continue;
        has_dependencies |= !is_optional(builder, party);
        added = dependency_graph_add_edge(&builder->graph,
                                          first_transfer + job->parties.items[party].transfer);
    }
    return added && (has_dependencies || add_dependencies(builder, number, task));
}

static bool add_transfer_node(replay_builder *builder, const transfer *transfer)
{
    const traced_job *job = &builder->job;
    bool added = dependency_graph_add_node(&builder->graph, INFINITY);
    FOR_EACH_PARTY (at, job, transfer)
        added = added &&
                (is_optional(builder, at) ||
                 add_dependencies(builder, job->parties.items[at].member, party_task(job, at)));
    return added;
}

static bool build_graph(replay_builder *builder, status *status)
{
    const traced_job *job = &builder->job;
    int64_t nodes = 0;
    bool built = true;
    for (int i = 0; built && i < job->members.count && nodes <= MAX_OPERATIONS; i++) {
        built = array_append(&builder->starts, (int)nodes);
        nodes += 1 + job->members.items[i].trace->tasks.count;
    }
    if (nodes > MAX_OPERATIONS)
        return decline(status, "the traces make more than %d operations; give fewer ranks or steps",
                       MAX_OPERATIONS);
    for (int i = 0; built && i < job->members.count; i++) {
        built = dependency_graph_add_node(&builder->graph, -INFINITY) &&
                array_append(&builder->members, i);
        for (int task = 0; built && task < job->members.items[i].trace->tasks.count; task++)
            built = add_task_node(builder, i, task, (int)nodes);
    }
    for (int i = 0; built && i < job->transfers.count; i++)
        built = add_transfer_node(builder, &job->transfers.items[i]);
    return built || out_of_memory(status);
}

/* A member's own tasks form no cycle, so the highest node of one is a transfer. */
static bool sort_graph(replay_builder *builder, status *status)
{
    int in_cycle = -1;
    if (!dependency_graph_sort(&builder->graph, &in_cycle, status))
        return false;
    if (in_cycle < 0)
        return true;
    const traced_job *job = &builder->job;
    const int party = job->transfers.items[in_cycle - builder->members.count].first_party;
    return reject(status,
                  "the ranks would wait for each other for ever at call %d of rank %d (%s). The "
                  "traces must be of the same steps of one run",
                  party - party_member(job, party)->first_party + 1, party_member(job, party)->rank,
                  call_kind_name((int)party_call(job, party)->kind));
}

/* ---- Operations ---- */

/* What stays within one rank takes as long as it did. */
static bool describe_transfer(replay_builder *builder, const transfer *transfer,
                              workload_op *operation, status *status)
{
    const traced_job *job = &builder->job;
    const int member = job->parties.items[transfer->first_party].member;
    const bool is_local = is_point_to_point(party_call(job, transfer->first_party)->kind)
                              ? job->parties.items[transfer->last_party].member == member
                              : job->groups.items[transfer->group].size == 1;
    if (!(is_local ? comms_of_stream(&builder->comms, member, UNKNOWN, &operation->comms, status)
                   : comms_of_transfer(&builder->comms, transfer, &operation->comms, status)))
        return false;
    if (builder->keeps_recorded_times)
        return true;
    if (!is_local)
        return spec_of_transfer(&builder->specs, transfer,
                                builder->workload->comm_sets.items[operation->comms].name,
                                &operation->spec, status);
    operation->delay_us =
        party_task(job, transfer->first_party)->length_us * builder->options->scale;
    return true;
}

/* Without a timeline, the kernel that took the least is the one that came last. */
static double recorded_kernel_us(const replay_builder *builder, int first_party, int parties)
{
    const traced_job *job = &builder->job;
    double length_us = party_task(job, first_party)->length_us;
    for (int party = first_party; party < first_party + parties; party++) {
        const transfer *transfer = transfer_of(job, party);
        if (!party_member(job, party)->trace->has_timeline)
            FOR_EACH_PARTY (at, job, transfer)
                length_us = MIN(length_us, party_task(job, at)->length_us);
        else if (waits_for_transfer(builder, party))
            length_us = MIN(length_us, party_end_us(job, party) - transfer->last_start_us);
    }
    return length_us;
}

/* `task` is NULL for the member's start. */
static double task_length_us(const replay_builder *builder, const member *member, const task *task)
{
    if (!task)
        return member->offset_us;
    if (task->kind != TASK_CALLS)
        return task->length_us;
    return builder->keeps_recorded_times
               ? recorded_kernel_us(builder, member->first_party + task->first_call, task->calls)
               : 0;
}

static bool describe_task(replay_builder *builder, int member, const task *task,
                          workload_op *operation, status *status)
{
    const double length_us = builder->options->scale *
                             task_length_us(builder, &builder->job.members.items[member], task);
    const bool computes = task && task->kind == TASK_COMPUTE && length_us > 0;
    operation->spec = computes ? builder->compute_spec : NO_SPEC;
    operation->is_recorded_call = builder->keeps_recorded_times && task && task->kind == TASK_CALLS;
    *(computes ? &operation->compute_factor : &operation->delay_us) = length_us;
    return comms_of_stream(&builder->comms, member, computes ? task->stream : UNKNOWN,
                           &operation->comms, status);
}

/* A kernel that ends with its only transfer needs no operation of its own. */
static bool add_operation(replay_builder *builder, int index, status *status)
{
    const graph_node *node = &builder->graph.nodes.items[index];
    const int *edges = builder->graph.edges.items, tasks = builder->members.count;
    workload_op operation = {NO_SPEC, .microbatch = -1, .layer = -1};
    bool added = true;
    if (index >= tasks) {
        added = describe_transfer(builder, &builder->job.transfers.items[index - tasks], &operation,
                                  status);
    } else if (!builder->keeps_recorded_times && node->edges == 1 &&
               edges[node->first_edge] >= tasks) {
        builder->operations[index] = builder->operations[edges[node->first_edge]];
        return true;
    } else {
        const int member = builder->members.items[index],
                  task = index - builder->starts.items[member] - 1;
        const rank_trace *trace = builder->job.members.items[member].trace;
        added = describe_task(builder, member, task < 0 ? NULL : &trace->tasks.items[task],
                              &operation, status);
    }
    for (int i = 0; added && i < node->edges; i++)
        added = workload_depend_on(builder->workload,
                                   builder->operations[edges[node->first_edge + i]], status);
    return added && workload_add_operation(builder->workload, operation,
                                           &builder->operations[index], status);
}

/* ---- The job ---- */

static bool has_recorded_times(const traced_job *job)
{
    bool has_times = !job->parties.count;
    for (int i = 0; i < job->parties.count; i++)
        has_times |= party_task(job, i)->length_us > 0;
    return has_times;
}

/* The steps are timed from when the last rank began them to when the last rank ended them. */
static bool add_job(replay_builder *builder, const recording *recording, job job, status *status)
{
    const traced_job *traced = &builder->job;
    double begin_us = 0, end_us = 0;
    for (int i = 0; i < traced->members.count; i++) {
        const member *member = &traced->members.items[i];
        begin_us = MAX(begin_us, member->offset_us + member->trace->begin_us);
        end_us = MAX(end_us, member->offset_us + member->trace->end_us);
    }
    job.start_us = begin_us * builder->options->scale;
    job.steps = traced->members.items[0].trace->steps;
    job.parallelism = (parallelism){1, 1, 1, 1, 1};
    note_recording(&job, recording, (end_us - begin_us) / job.steps);
    builder->compute_spec = builder->workload->specs.count;
    return (!builder->keeps_recorded_times || has_recorded_times(traced) ||
            decline(status, "the trace has no recorded times for its communication")) &&
           workload_add_job(builder->workload, job, status) &&
           workload_add_spec(builder->workload,
                             (operation_spec){"compute", OPERATION_COMPUTE, .compute_us = 1},
                             status);
}

static bool join_traces(replay_builder *builder, const recording *recording, int world,
                        status *status)
{
    return traced_job_create(&builder->job, recording, world, status) &&
           build_graph(builder, status) && sort_graph(builder, status);
}

static void free_builder(replay_builder *builder)
{
    traced_job_free(&builder->job);
    replay_comms_free(&builder->comms);
    dependency_graph_free(&builder->graph);
    replay_specs_free(&builder->specs);
    free(builder->starts.items);
    free(builder->members.items);
    free(builder->operations);
}

bool replay_add_job(workload *workload, const recording *recording, job job,
                    const replay_options *options, status *status)
{
    replay_builder builder = {options, options->keeps_recorded_times, .workload = workload};
    builder.specs = (replay_specs){&builder.job, options, .workload = workload};
    bool added = join_traces(&builder, recording, job.ranks, status) &&
                 replay_comms_create(&builder.comms, &builder.job, workload, status) &&
                 add_job(&builder, recording, job, status) &&
                 ((builder.operations = calloc((size_t)builder.graph.nodes.count, sizeof(int))) ||
                  out_of_memory(status));
    for (int i = 0; added && i < builder.graph.nodes.count; i++)
        added = add_operation(&builder, builder.graph.order[i], status);
    if (added && builder.specs.has_merged_sizes)
        note_merged_sizes(&workload->jobs.items[workload->jobs.count - 1]);
    free_builder(&builder);
    return added;
}

bool replay_check(const recording *recording, status *status)
{
    replay_builder builder = {0};
    const bool fits = join_traces(&builder, recording, recording->world, status);
    free_builder(&builder);
    return fits;
}
