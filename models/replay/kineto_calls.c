/* Gives each kernel of NCCL the calls that its thread has made since it last launched one. That is
 * one call, or all those of a batch such as batch_isend_irecv(). */
#include "kineto_profile.h"

#include "numbers.h"
#include "units.h"

#include <stdlib.h>

static const char how_to_record[] =
    "record with PyTorch 2.5 or later and activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]";

typedef struct thread_state {
    int next_record;        /* in `records`: the first that has not begun */
    int first_pending;      /* the first that no kernel has taken */
    double inside_until_us; /* the latest end of those that have begun */
} thread_state;

typedef struct attachment {
    struct profile *profile;
    comm_source source;         /* the best that the host's records have */
    ARRAY(comm_record) records; /* the host's, thread by thread in the order of their starts */
    thread_state *threads;
} attachment;

static int compare_records(const void *a, const void *b)
{
    const comm_record *first = a, *second = b;
    if (first->thread != second->thread)
        return first->thread - second->thread;
    if (first->start_us != second->start_us)
        return first->start_us < second->start_us ? -1 : 1;
    return (first->end_us < second->end_us) - (first->end_us > second->end_us);
}

static bool list_records(attachment *own)
{
    const profile *profile = own->profile;
    own->source = FROM_ANNOTATION;
    for (int i = 0; i < profile->comm_records.count; i++) {
        const comm_record *record = &profile->comm_records.items[i];
        own->source = MAX(own->source, record->call.in_bytes == UNKNOWN ? 0 : record->source);
        if (record->source != FROM_KERNEL && record->start_us >= 0 &&
            record->start_us < profile->last_us && !array_append(&own->records, *record))
            return false;
    }
    if (own->records.count)
        qsort(own->records.items, (size_t)own->records.count, sizeof(comm_record), compare_records);
    own->threads = calloc((size_t)profile->threads.count, sizeof *own->threads);
    for (int i = own->records.count - 1; own->threads && i >= 0; i--)
        own->threads[own->records.items[i].thread] = (thread_state){i, i, .inside_until_us = -1};
    return own->threads;
}

static void advance(const attachment *own, int thread, double to_us)
{
    thread_state *state = &own->threads[thread];
    for (; state->next_record < own->records.count; state->next_record++) {
        const comm_record *record = &own->records.items[state->next_record];
        if (record->thread != thread || record->start_us > to_us)
            break;
        state->inside_until_us = MAX(state->inside_until_us, record->end_us);
    }
}

/* Whether the record is of a call that needs a kernel. A barrier may be recorded around the
 * all-reduce that makes it. */
static bool needs_kernel(const attachment *own, int index)
{
    const rank_trace *trace = own->profile->trace;
    const comm_record *record = &own->records.items[index];
    if (record->source != own->source || record->call.kind == CALL_KINDS || trace->world == 1 ||
        (record->call.group != UNKNOWN && trace->groups.items[record->call.group].size == 1))
        return false;
    for (int i = index + 1; i < own->records.count; i++) {
        const comm_record *inner = &own->records.items[i];
        if (inner->thread != record->thread || inner->start_us >= record->end_us)
            break;
        if (inner->source == own->source && inner->call.kind != CALL_KINDS)
            return false;
    }
    return true;
}

static bool add_call(rank_trace *trace, traced_call call, status *status)
{
    if (call.kind == CALL_BARRIER)
        call.in_bytes = 0;
    if (call.kind == CALL_KINDS)
        return reject(status,
                      "it has no size or process group. Tutti knows those only for calls of "
                      "torch.distributed: %s",
                      how_to_record);
    if (call.in_bytes == UNKNOWN)
        return reject(status,
                      "its %s has no size or process group: %s, or an older version with "
                      "record_shapes=True",
                      call_kind_name((int)call.kind), how_to_record);
    if (MAX(call.in_bytes, call.out_bytes) > MAX_TRACE_BYTES)
        return decline(status, "its %s is larger than 1 TiB", call_kind_name((int)call.kind));
    if (call.kind == CALL_ALLTOALL && call.group == UNKNOWN)
        trace->assumptions |= ASSUMES_SPLITS;
    return (call.group != UNKNOWN || rank_trace_group(trace, "", &call.group, status)) &&
           (array_append(&trace->calls, call) || out_of_memory(status));
}

/* An operator holds its record of parameters, which holds its annotation. Each may say something
 * that the others do not. */
static traced_call merged_call(const attachment *own, int index)
{
    const comm_record *record = &own->records.items[index];
    traced_call call = record->call;
    for (int i = MAX(index - 1, 0); i <= index + 1 && i < own->records.count; i++) {
        const comm_record *other = &own->records.items[i];
        if (other->thread != record->thread || other->call.kind != call.kind ||
            other->start_us >= record->end_us || record->start_us >= other->end_us)
            continue;
        call.root = call.root == UNKNOWN ? other->call.root : call.root;
        call.out_bytes = call.out_bytes == UNKNOWN ? other->call.out_bytes : call.out_bytes;
    }
    return call;
}

static bool add_pending_calls(const attachment *own, const profile_event *kernel, status *status)
{
    thread_state *state = &own->threads[kernel->thread];
    for (; state->first_pending < state->next_record; state->first_pending++)
        if (needs_kernel(own, state->first_pending) &&
            !add_call(own->profile->trace, merged_call(own, state->first_pending), status))
            return false;
    return true;
}

/* One call may take several kernels. Those after the first get no calls. */
static bool attach(const attachment *own, profile_event *kernel, const profile_event *before,
                   status *status)
{
    rank_trace *trace = own->profile->trace;
    const traced_call described = own->profile->comm_records.items[kernel->first_call].call;
    kernel->first_call = trace->calls.count;
    if (kernel->is_in_graph && described.in_bytes == UNKNOWN)
        return reject(status, "it is part of a CUDA graph, whose collectives have no size or "
                              "process group in a trace. Record a few steps without CUDA graphs");
    const thread_state *thread = &own->threads[kernel->thread];
    const bool continues = before && before->kind == EVENT_NCCL && kernel->is_within_call &&
                           before->stream == kernel->stream && kernel->is_launched &&
                           thread->first_pending == thread->next_record;
    if (kernel->is_launched && !kernel->is_in_graph && !add_pending_calls(own, kernel, status))
        return false;
    if (trace->calls.count == kernel->first_call && !continues &&
        !add_call(trace, described, status))
        return false;
    kernel->calls = trace->calls.count - kernel->first_call;
    return true;
}

static bool attach_all(const attachment *own, status *status)
{
    profile *profile = own->profile;
    profile_event *before = NULL;
    int kept = 0;
    for (int i = 0; i < profile->events.count; i++) {
        profile_event event = profile->events.items[i];
        advance(own, event.thread, event.call_us);
        event.is_within_call = event.call_us < own->threads[event.thread].inside_until_us;
        if (event.kind == EVENT_NCCL && !attach(own, &event, before, status))
            return add_context(status, "NCCL's kernel %s into the steps",
                               format_time(MAX(event.start_us, 0)).text);
        if (event.kind == EVENT_NCCL && !event.calls && before) {
            before->end_us = MAX(before->end_us, event.end_us);
            continue;
        }
        before = is_gpu_work(&event) ? &profile->events.items[kept] : before;
        profile->events.items[kept++] = event;
    }
    profile->events.count = kept;
    return true;
}

/* A trace without marks may end anywhere, but whole steps have a kernel for each call. */
static bool check_nothing_pending(const attachment *own, status *status)
{
    const profile *profile = own->profile;
    if ((!profile->steps.count && profile->trace->calls.count) ||
        profile->trace->assumptions & ASSUMES_NO_HOST)
        return true;
    for (int i = 0; i < own->records.count; i++) {
        const comm_record *record = &own->records.items[i];
        if (i >= own->threads[record->thread].first_pending && record->call.in_bytes != 0 &&
            needs_kernel(own, i))
            return reject(status,
                          "the %s that was called %s into the steps has no kernel. The profiler "
                          "may have stopped before the GPU did; %s",
                          call_kind_name((int)record->call.kind),
                          format_time(record->start_us).text, how_to_record);
    }
    return true;
}

/* Counts the named groups that have all the ranks, and those that have several but not all. */
static void count_groups(const rank_trace *trace, int *worlds, int *smaller)
{
    for (int i = 0; i < trace->groups.count; i++) {
        const process_group *group = &trace->groups.items[i];
        *worlds += *group->name && group->size == trace->world;
        *smaller += *group->name && group->size != trace->world && group->size != 1;
    }
}

/* The two buffers of an all-gather or a reduce-scatter show how many ranks take part. */
static bool has_fewer_ranks(const rank_trace *trace, const traced_call *call)
{
    const int64_t part = MIN(call->in_bytes, call->out_bytes);
    return (call->kind == CALL_ALL_GATHER || call->kind == CALL_REDUCE_SCATTER) && part > 0 &&
           MAX(call->in_bytes, call->out_bytes) / part < trace->world;
}

static bool reject_unknown_group(const char *sign, status *status)
{
    return reject(status, "%s, but it does not say which ranks are in each call: %s", sign,
                  how_to_record);
}

/* A call that names no group is taken to span all ranks, unless anything speaks against that. Each
 * process group has its own stream in the versions that name none. */
static bool check_groups_are_known(const profile *profile, status *status)
{
    rank_trace *trace = profile->trace;
    int stream = UNKNOWN, worlds = 0, smaller = 0;
    count_groups(trace, &worlds, &smaller);
    if (worlds && !smaller)
        return true;
    for (int i = 0; i < profile->events.count; i++) {
        const profile_event *event = &profile->events.items[i];
        const traced_call *call =
            event->kind == EVENT_NCCL ? &trace->calls.items[event->first_call] : NULL;
        if (!call || *trace->groups.items[call->group].name)
            continue;
        if (smaller)
            return reject_unknown_group("it lists process groups that have only some ranks",
                                        status);
        if (has_fewer_ranks(trace, call))
            return reject_unknown_group("a call's buffers show that only some ranks take part",
                                        status);
        if (stream != UNKNOWN && stream != event->stream)
            return reject_unknown_group(
                "its collectives run on several streams, so it has several process groups", status);
        stream = event->stream;
        trace->assumptions |= ASSUMES_ONE_GROUP;
    }
    return true;
}

bool profile_attach_calls(profile *profile, status *status)
{
    attachment own = {.profile = profile};
    const bool attached = (list_records(&own) || out_of_memory(status)) &&
                          attach_all(&own, status) && check_nothing_pending(&own, status) &&
                          check_groups_are_known(profile, status);
    free(own.records.items);
    free(own.threads);
    return attached;
}
