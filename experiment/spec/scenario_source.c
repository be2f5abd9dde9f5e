/* Gives a workload spec the point's values and ranks, and adds its jobs to the graph. */
#include "scenario_source.h"

#include "workload_spec.h"

#include <stdio.h>
#include <stdlib.h>

/* An item's own keys take the place of the point's options. */
static void fill_item_call(const point *point, const workload_spec_item *item, operation_spec *spec)
{
    struct point own = *point;
    int64_t numbers[OPTION_COUNT] = {0};
    for (option_id id = 0; id < OPTION_COUNT; id++) {
        own.values[id] = item_value(item, id) ? item_value(item, id) : point->values[id];
        numbers[id] = own.values[id] && source_decides(id) ? own.values[id]->number : 0;
    }
    call *call = &spec->call;
    point_fill_call(&own, (collective)numbers[OPTION_COLLECTIVE], (data_type)numbers[OPTION_DTYPE],
                    numbers[OPTION_SIZE], spec);
    call->op = (reduction)numbers[OPTION_OP];
    call->root = collective_has_root(call->collective) ? (int)numbers[OPTION_ROOT] : 0;
    /* An algorithm that the item names is kept, to be declined if it lacks the collective. */
    if (item_value(item, OPTION_ALGO))
        call->algorithm = item_value(item, OPTION_ALGO)->algorithm;
}

static bool fill_line(const point *point, const workload_spec_item *item, const job *job,
                      step_line *line, status *status)
{
    *line = item->line;
    memcpy(line->spec.name, item->name, sizeof line->spec.name);
    line->spec.compute_us *= point_scale(point);
    if (line->spec.kind == OPERATION_COMPUTE)
        return true;
    if (grouping_spans_stages(line->grouping) && line->section != UPDATE &&
        job->parallelism.pipeline > 1)
        return decline(status, "%s: its group spans the stages, which only meet in the update",
                       item->name);
    line->spec.call.ranks = grouping_size(job, line->grouping);
    fill_item_call(point, item, &line->spec);
    return true;
}

/* Sends from each rank to its peer in the next stage, or back. */
static step_line activations_line(const point *point, section section)
{
    step_line line = {.spec = {.kind = OPERATION_SEND_RECV, .call.ranks = 2, .overlaps = true},
                      .section = section,
                      .grouping = section == FORWARD ? TO_NEXT_STAGE : TO_STAGE_BEFORE};
    snprintf(line.spec.name, sizeof line.spec.name, "%s.activations",
             section == FORWARD ? "forward" : "backward");
    point_fill_call(point, BROADCAST, point->call.type, point->values[OPTION_ACTIVATIONS]->number,
                    &line.spec);
    line.spec.call.root = section == BACKWARD;
    return line;
}

static void describe_step(const point *point, job *job)
{
    const parallelism by = job->parallelism;
    snprintf(job->params, sizeof job->params,
             "tensor=%d,pipeline=%d,data=%d,expert=%d,microbatches=%d,layers=%d", by.tensor,
             by.pipeline, job->ranks / by.tensor / by.pipeline, by.expert, by.microbatches,
             by.layers);
    if (by.pipeline > 1)
        text_append(job->params, sizeof job->params, ",activations=%s",
                    format_size(point->values[OPTION_ACTIVATIONS]->number).text);
    if (point_scale(point) != 1)
        text_append(job->params, sizeof job->params, ",scale=%g", point_scale(point));
}

static bool add_step_job(const point *point, job job, workload *workload, status *status)
{
    const workload_spec_items *step = &point->experiment->settings.workload_spec->step;
    const value *const *values = point->values;
    const parallelism by = {
        (int)values[OPTION_TENSOR]->number, (int)values[OPTION_PIPELINE]->number,
        (int)values[OPTION_EXPERT]->number, (int)values[OPTION_MICROBATCHES]->number,
        (int)values[OPTION_LAYERS]->number};
    if (job.ranks % ((int64_t)by.tensor * by.pipeline * by.expert))
        return decline(
            status,
            "%d ranks are not a multiple of --tensor %d times --pipeline %d times --expert %d",
            job.ranks, by.tensor, by.pipeline, by.expert);
    job.steps = 1;
    job.parallelism = by;
    describe_step(point, &job);
    step_line *lines = calloc((size_t)step->count + 2, sizeof *lines);
    bool added = lines || out_of_memory(status);
    int count = 0;
    for (; added && count < step->count; count++)
        added = fill_line(point, &step->items[count], &job, &lines[count], status);
    for (section section = FORWARD; added && by.pipeline > 1 && section <= BACKWARD; section++)
        lines[count++] = activations_line(point, section);
    added = added && workload_add_job(workload, job, status) &&
            workload_add_step(workload, lines, count, status);
    free(lines);
    return added;
}

static bool add_collective_job(const point *point, const workload_spec_item *item, job job,
                               workload *workload, status *status)
{
    operation_spec spec = {.call.ranks = job.ranks};
    fill_item_call(point, item, &spec);
    job.parallelism = (parallelism){1, 1, 1, 1, .layers = item->repeats};
    return workload_add_job(workload, job, status) &&
           workload_add_repeats(workload, spec, item->repeats, status);
}

static bool build(const point *point, const layout *layout, workload *workload, status *status)
{
    const workload_spec *spec = point->experiment->settings.workload_spec;
    if (!spec->jobs.count)
        return add_step_job(point, (job){"main", .ranks = (int)layout->ranks, layout->nodes},
                            workload, status);
    if (workload_spec_nodes(spec) > layout->nodes)
        return decline(status, "the jobs need %d nodes, and there are %d",
                       workload_spec_nodes(spec), layout->nodes);
    for (int i = 0, node = 0, rank = 0; i < spec->jobs.count; i++) {
        const workload_spec_item *item = &spec->jobs.items[i];
        job job = {.first_rank = rank,
                   .nodes = (int)item_value(item, OPTION_NODES)->number,
                   .start_us = item->start_us * point_scale(point)};
        memcpy(job.name, item->name, sizeof job.name);
        for (const int end = node + job.nodes; node < end; node++)
            job.ranks += layout->node_ranks[node];
        rank += job.ranks;
        if (!(job_takes_step(spec, item) ? add_step_job(point, job, workload, status)
                                         : add_collective_job(point, item, job, workload, status)))
            return add_context(status, "%s", item->name);
    }
    return true;
}

static bool uses(const settings *settings, option_id option)
{
    const workload_spec *spec = settings->workload_spec;
    switch (option) {
    case OPTION_TENSOR:
    case OPTION_PIPELINE:
    case OPTION_EXPERT:
    case OPTION_MICROBATCHES:
    case OPTION_LAYERS:
    case OPTION_ACTIVATIONS:
        return spec->step.count;
    case OPTION_COLLECTIVE:
    case OPTION_SIZE:
    case OPTION_ROOT:
        return workload_spec_leaves(spec, option);
    default:
        return option == OPTION_SCALE || option == OPTION_DTYPE || option == OPTION_OP;
    }
}

static int nodes(const point *point)
{
    return workload_spec_nodes(point->experiment->settings.workload_spec);
}

const workload_source scenario_source = {"a scenario's step or jobs", .uses = uses, .nodes = nodes,
                                         .build = build};
