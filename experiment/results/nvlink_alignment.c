/* Finds a step's groups that straddle NVLink domains needlessly, and the flags to align them. */
#include "nvlink_alignment.h"

#include "text.h"

/* Groups are interleaved, so a domain must hold this many consecutive ranks to hold any whole. */
static int span_of(const comm_set *comms)
{
    return comms->size * (comms->size > 1 ? comms->ranks[1] - comms->ranks[0] : 1);
}

static int domain_of(const fabric *fabric, int rank)
{
    return fabric->node_domains[fabric->gpus[rank].node];
}

static int count_straddling(const fabric *fabric, const comm_set *comms)
{
    int straddling = 0;
    for (const int *group = comms->ranks;
         group < comms->ranks + (size_t)comms->count * (size_t)comms->size; group += comms->size) {
        int place = 1;
        while (place < comms->size && domain_of(fabric, group[place]) == domain_of(fabric, *group))
            place++;
        straddling += place < comms->size;
    }
    return straddling;
}

static void append_suggestion(const point *point, const layout *layout, const job *job, int span,
                              job_result *found)
{
    const shape *shape = &point->shape;
    char *text = found->recommendation;
    const size_t size = sizeof found->recommendation;
    int nodes = point->machine.domain_nodes;
    while (nodes && nodes * layout->largest_node % span)
        nodes--;
    text_append(text, size, "; to align them, give each domain a multiple of %d of the job's ranks",
                span);
    if (shape->text || shape->topology || job->first_rank % span)
        return;
    if (nodes)
        text_append(text, size, ", as with --nodes-per-rack %d%s", nodes,
                    shape->placement == PLACEMENT_BLOCK ? "" : " --placement block");
    else if (span < layout->largest_node)
        text_append(text, size, ", as with --gpus-per-node %d", layout->largest_node / span * span);
}

/* Wider groups are made of whole narrower ones, so aligning the widest aligns them all. */
static void check_step(const point *point, const fabric *fabric, const workload *workload,
                       int index, const workload_result *result)
{
    const job *job = &workload->jobs.items[index];
    job_result *found = &result->jobs[index];
    const int domain_ranks = point->machine.domain_nodes * fabric->layout->largest_node;
    int widest = 0;
    for (int i = job->first_spec; i < job->first_spec + job->specs; i++) {
        const operation_spec *spec = &workload->specs.items[i];
        const comm_set *comms = NULL;
        int groups = 0, straddling = 0;
        for (int at = spec->first_class; spec->kind == OPERATION_COLLECTIVE && at != NO_CLASS;
             at = workload->classes.items[at].next) {
            comms = &workload->comm_sets.items[workload->classes.items[at].comms];
            groups += comms->count;
            straddling += span_of(comms) <= domain_ranks ? count_straddling(fabric, comms) : 0;
        }
        result->specs[i].straddles_domains = straddling > 0;
        if (!straddling || span_of(comms) <= widest)
            continue;
        widest = span_of(comms);
        *found->recommendation = '\0';
        text_append(found->recommendation, sizeof found->recommendation,
                    "%d of the %d '%s' groups straddle%s NVLink domains, though a domain has room "
                    "for %d ranks",
                    straddling, groups, comms->name, straddling == 1 ? "s" : "", domain_ranks);
        append_suggestion(point, fabric->layout, job, widest, found);
    }
}

void find_misalignments(const point *point, const fabric *fabric, const workload *workload,
                        const workload_result *result)
{
    for (int job = 0; job < workload->jobs.count; job++)
        if (workload->jobs.items[job].steps)
            check_step(point, fabric, workload, job, result);
}
