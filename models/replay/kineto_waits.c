/* Works out what each kernel, and each call that blocks the host, waited for.
 *
 * By default a trace shows when cudaStreamWaitEvent() was called, but not for which streams. A wait
 * that held up a kernel shows in the times. One that did not is as important, because it will on a
 * slower network, and it is inferred from how PyTorch works:
 *   - A collective waits for the work that was launched last, which made its input.
 *   - A wait right after cudaEventRecord() is for the latest work of another stream.
 *   - Any other wait is for a collective: for one that has just been launched, or else for the
 *     oldest on its stream that has not been waited for.
 * Nothing is ever taken to wait for work that had not ended when it started. Where the trace has
 * CUDA's own record of a wait, that is used instead. */
#include "kineto_profile.h"

#include "numbers.h"

#include <limits.h>
#include <stdlib.h>

/* Old versions round to whole microseconds, and the GPU's clock is matched to the host's. */
static const double clock_error_us = 2;

/* Stream.wait_stream() makes its two calls about 5 µs apart, and Python code about 20. */
static const double paired_calls_us = 25;

/* A launch returns in 5 to 40 µs unless it has to wait. */
static const double blocked_launch_us = 50;

/* CUDA queues about a thousand launches. With fewer than this many pending, the queue has room. */
enum { DEEP_QUEUE = 256 };

typedef struct stream_state {
    ARRAY(int) events; /* which end in this order */
    int awaited;       /* how many of them have been waited for by a consumer */
    int producer;      /* the stream that made its last collective's input */
} stream_state;

typedef struct wait_finder {
    struct profile *profile;
    profile_event *events;
    stream_state streams[MAX_STREAMS];
    int stream_count, main_stream; /* which computes the most */
    bool *launches_kernels;        /* by thread; a data loader's only copies */
    bool has_wait_calls, has_records_of_waits;

    int last_in_group[MAX_GROUPS]; /* by group: its last kernel */
    int last_record, last_wait, last_queue_wait;
    int open_waits; /* for collectives; no kernel has taken them yet */
    bool has_paired_wait;
    int step;
    ARRAY(int) last_waits; /* by step: the last of those waits */
    ARRAY(int) work;       /* all that has been launched */
    bool is_out_of_memory;
} wait_finder;

/* ---- Streams ---- */

static int tail_of(const wait_finder *finder, int stream)
{
    const stream_state *state = &finder->streams[stream];
    return state->events.count ? state->events.items[state->events.count - 1] : NO_EVENT;
}

static double end_of(const profile_event *event)
{
    return event->end_us;
}

static double correlation_of(const profile_event *event)
{
    return (double)event->correlation;
}

/* The stream's last event whose key, which rises along the stream, is at most `most`. */
static int last_up_to(const wait_finder *finder, int stream, double (*key)(const profile_event *),
                      double most)
{
    const stream_state *state = &finder->streams[stream];
    int low = 0, high = state->events.count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (key(&finder->events[state->events.items[middle]]) <= most)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? state->events.items[low - 1] : NO_EVENT;
}

static void enqueue(wait_finder *finder, int index)
{
    profile_event *event = &finder->events[index];
    const int before = tail_of(finder, event->stream);
    if (before != NO_EVENT)
        event->end_us = MAX(event->end_us, finder->events[before].end_us);
    finder->is_out_of_memory |= !array_append(&finder->streams[event->stream].events, index);
}

/* ---- Waits ---- */

/* All that the event waited for had ended by then. */
static double deadline_us(const profile_event *event)
{
    return (is_gpu_work(event) ? event->start_us : event->return_us) + clock_error_us;
}

/* The main stream and the host use the results of collectives. */
static bool is_consumer(const wait_finder *finder, const profile_event *event)
{
    return is_gpu_work(event) ? event->stream == finder->main_stream : event->stream == UNKNOWN;
}

static void add_wait(wait_finder *finder, profile_event *event, int awaited)
{
    profile *profile = finder->profile;
    for (int i = 0; i < event->waits; i++)
        if (profile->waits.items[event->first_wait + i] == awaited)
            return;
    if (awaited == NO_EVENT)
        return;
    if (!array_append(&profile->waits, awaited)) {
        finder->is_out_of_memory = true;
        return;
    }
    event->waits++;
    finder->events[awaited].is_awaited = true;
    stream_state *state = &finder->streams[finder->events[awaited].stream];
    while (is_consumer(finder, event) && state->awaited < state->events.count &&
           state->events.items[state->awaited] <= awaited)
        state->awaited++;
}

/* When the event could have gone on, by the waits that it has so far. */
static double ready_us(const wait_finder *finder, const profile_event *event)
{
    const int before = is_gpu_work(event) ? tail_of(finder, event->stream) : NO_EVENT;
    double ready_us = event->is_launched || !is_gpu_work(event) ? event->call_us : 0;
    if (before != NO_EVENT)
        ready_us = MAX(ready_us, finder->events[before].end_us);
    for (int i = 0; i < event->waits; i++)
        ready_us = MAX(ready_us,
                       finder->events[finder->profile->waits.items[event->first_wait + i]].end_us);
    return ready_us;
}

/* If the event went on later than it could have, it waited for the work that ended last before. */
static void wait_for_what_held_it_up(wait_finder *finder, profile_event *event)
{
    int latest = NO_EVENT;
    double latest_us = ready_us(finder, event);
    if (latest_us + 2 * clock_error_us >= deadline_us(event))
        return;
    for (int stream = 0; stream < finder->stream_count; stream++) {
        const int ended = last_up_to(finder, stream, end_of, deadline_us(event));
        if (ended != NO_EVENT && finder->events[ended].end_us > latest_us)
            latest_us = finder->events[latest = ended].end_us;
    }
    add_wait(finder, event, latest);
}

/* Waits for the most recently launched of the streams' last work, of that which had ended. Returns
 * its stream. */
static int wait_for_latest_work(wait_finder *finder, profile_event *event, bool may_be_nccl)
{
    int latest = NO_EVENT;
    for (int stream = 0; stream < finder->stream_count; stream++) {
        const int tail = tail_of(finder, stream);
        if (tail > latest && finder->events[tail].end_us <= deadline_us(event) &&
            (may_be_nccl ? stream != event->stream : finder->events[tail].kind != EVENT_NCCL) &&
            finder->launches_kernels[finder->events[tail].thread])
            latest = tail;
    }
    if (latest != NO_EVENT && finder->events[latest].stream != event->stream)
        add_wait(finder, event, latest);
    return latest == NO_EVENT ? UNKNOWN : finder->events[latest].stream;
}

/* Waits for up to `most` of the stream's collectives that have not been waited for, and for the
 * kernels that follow each there. Returns how many it waited for. */
static int wait_for_oldest(wait_finder *finder, profile_event *event, int stream, int most)
{
    stream_state *state = &finder->streams[stream];
    int collectives = 0;
    for (; state->awaited < state->events.count; state->awaited++) {
        const profile_event *next = &finder->events[state->events.items[state->awaited]];
        if (next->end_us > deadline_us(event) || (next->kind == EVENT_NCCL && collectives == most))
            break;
        collectives += next->kind == EVENT_NCCL;
    }
    if (collectives)
        add_wait(finder, event, state->events.items[state->awaited - 1]);
    return collectives;
}

static bool may_wait_for(const wait_finder *finder, const profile_event *event, int stream)
{
    return stream != finder->main_stream && stream != event->stream &&
           (is_consumer(finder, event) || finder->streams[stream].producer == event->stream);
}

/* Gives the open waits to the event, if they can be its own. A step's last wait is for all that
 * remains. */
static void wait_for_collectives(wait_finder *finder, profile_event *event)
{
    const int own_last = tail_of(finder, is_gpu_work(event) ? event->stream : finder->main_stream);
    const bool is_last = finder->last_wait >= finder->last_waits.items[finder->step];
    for (int stream = 0; stream < finder->stream_count; stream++)
        if (may_wait_for(finder, event, stream) && tail_of(finder, stream) > own_last &&
            finder->events[tail_of(finder, stream)].end_us <= deadline_us(event))
            finder->open_waits -= wait_for_oldest(finder, event, stream, finder->open_waits);
    const int each = is_last ? INT_MAX : finder->open_waits;
    for (int stream = 0; each && stream < finder->stream_count; stream++)
        if (may_wait_for(finder, event, stream))
            finder->open_waits -= wait_for_oldest(finder, event, stream, each);
    finder->open_waits = is_consumer(finder, event) ? 0 : MAX(finder->open_waits, 0);
}

/* NCCL runs a communicator's kernels one at a time, whichever streams they are on. */
static void wait_for_group(wait_finder *finder, int index)
{
    profile_event *kernel = &finder->events[index];
    const traced_call *call = &finder->profile->trace->calls.items[kernel->first_call];
    if (kernel->calls == 1 && is_point_to_point(call->kind))
        return; /* which may have a communicator for each pair */
    const int last = finder->last_in_group[call->group];
    if (last != NO_EVENT && finder->events[last].stream != kernel->stream &&
        finder->events[last].end_us <= deadline_us(kernel))
        add_wait(finder, kernel, last);
    finder->last_in_group[call->group] = index;
}

/* ---- Events ---- */

static void on_gpu_work(wait_finder *finder, int index)
{
    profile_event *event = &finder->events[index];
    const bool is_nccl = event->kind == EVENT_NCCL;
    if (finder->launches_kernels[event->thread]) {
        if (finder->open_waits && (!is_nccl || is_consumer(finder, event)))
            wait_for_collectives(finder, event);
        if (is_nccl && !finder->has_records_of_waits)
            finder->streams[event->stream].producer = wait_for_latest_work(finder, event, false);
        else if (finder->has_paired_wait || event->is_in_graph)
            wait_for_latest_work(finder, event, true);
        finder->has_paired_wait = false;
    }
    if (is_nccl)
        wait_for_group(finder, index);
    if (is_nccl || event->is_in_graph || !finder->has_wait_calls ||
        finder->last_wait > tail_of(finder, event->stream))
        wait_for_what_held_it_up(finder, event);
    if (event->is_in_graph) /* whose branches join when it ends */
        finder->last_wait = index + 1;
    enqueue(finder, index);
    finder->is_out_of_memory |= !array_append(&finder->work, index);
}

/* What CUDA says that a call waited for, if it says. */
static const sync_record *record_of(const wait_finder *finder, const profile_event *event)
{
    const sync_record *record = event->sync_record == UNKNOWN
                                    ? NULL
                                    : &finder->profile->sync_records.items[event->sync_record];
    return record && record->awaited_stream != UNKNOWN && record->awaited_correlation != UNKNOWN
               ? record
               : NULL;
}

static void wait_as_recorded(wait_finder *finder, profile_event *event, const sync_record *record)
{
    add_wait(finder, event,
             last_up_to(finder, record->awaited_stream, correlation_of,
                        (double)record->awaited_correlation));
}

static bool follows_record(const wait_finder *finder, const profile_event *event)
{
    return finder->last_record != NO_EVENT && !finder->events[finder->last_record].is_within_call &&
           event->call_us - finder->events[finder->last_record].return_us <= paired_calls_us;
}

/* A wait that CUDA has recorded takes its place on its stream, and no time. */
static void on_stream_wait(wait_finder *finder, int index)
{
    profile_event *event = &finder->events[index];
    const sync_record *record = record_of(finder, event);
    if (record && event->stream != UNKNOWN) {
        wait_as_recorded(finder, event, record);
        if (!event->waits)
            return;
        event->end_us = finder->events[finder->profile->waits.items[event->first_wait]].end_us;
        enqueue(finder, index);
    } else if (!event->is_within_call) {
        finder->last_wait = index;
        finder->has_paired_wait |= follows_record(finder, event);
        finder->open_waits += !follows_record(finder, event);
    }
}

static void on_sync(wait_finder *finder, profile_event *event)
{
    const sync_record *record = record_of(finder, event);
    if (event->kind == EVENT_DEVICE_SYNC) {
        for (int stream = 0; stream < finder->stream_count; stream++)
            add_wait(finder, event, tail_of(finder, stream));
        finder->open_waits = 0;
    } else if (record) {
        wait_as_recorded(finder, event, record);
    } else if (event->kind == EVENT_STREAM_SYNC && event->stream != UNKNOWN) {
        add_wait(finder, event, tail_of(finder, event->stream));
    } else {
        if (event->kind == EVENT_STREAM_SYNC || follows_record(finder, event)) {
            if (finder->open_waits)
                wait_for_collectives(finder, event);
            wait_for_latest_work(finder, event, false);
        }
        wait_for_what_held_it_up(finder, event);
    }
}

/* A launch waits for its own copy to the host, or for room in a full queue. One wait now and then
 * is enough to keep the host from getting further ahead than it could. */
static void on_launch(wait_finder *finder, int index)
{
    profile_event *event = &finder->events[index];
    const int launched = finder->work.count;
    const int last = launched ? finder->work.items[launched - 1] : NO_EVENT;
    const profile_event *work = last == NO_EVENT ? NULL : &finder->events[last];
    const bool is_slow = event->return_us - event->call_us > blocked_launch_us;
    if (!work || work->correlation != event->correlation)
        return;
    if (work->kind == EVENT_COPY && (work->may_block || is_slow) &&
        work->end_us <= deadline_us(event)) {
        add_wait(finder, event, last);
        return;
    }
    event->has_full_queue =
        is_slow && event->kind == EVENT_LAUNCH && launched > DEEP_QUEUE &&
        finder->events[finder->work.items[launched - DEEP_QUEUE]].end_us > event->return_us;
    if (event->has_full_queue && launched - finder->last_queue_wait >= DEEP_QUEUE) {
        finder->last_queue_wait = launched;
        add_wait(finder, event, last_up_to(finder, work->stream, end_of, event->return_us));
    }
}

static void on_event(wait_finder *finder, int index)
{
    profile_event *event = &finder->events[index];
    event->first_wait = finder->profile->waits.count;
    if (is_gpu_work(event))
        on_gpu_work(finder, index);
    else if (!finder->launches_kernels[event->thread])
        return;
    else if (event->kind == EVENT_RECORD)
        finder->last_record = index;
    else if (event->kind == EVENT_STREAM_WAIT)
        on_stream_wait(finder, index);
    else if (event->kind >= EVENT_STREAM_SYNC)
        on_sync(finder, event);
    else
        on_launch(finder, index);
}

/* ---- The whole trace ---- */

static void follow_steps(wait_finder *finder, const profile_event *event)
{
    const profile *profile = finder->profile;
    while (finder->step + 1 < profile->steps.count &&
           profile->steps.items[finder->step + 1].start_us <= event->call_us)
        finder->step++;
}

/* A wait right before the launch of a collective is part of it, in any version. */
static bool survey(wait_finder *finder)
{
    const profile *profile = finder->profile;
    double busy_us[MAX_STREAMS] = {0};
    for (int i = 0; i < profile->trace->steps; i++)
        if (!array_append(&finder->last_waits, NO_EVENT))
            return false;
    for (int i = 0; i < profile->events.count; i++) {
        profile_event *event = &finder->events[i];
        follow_steps(finder, event);
        if (event->kind == EVENT_KERNEL || event->kind == EVENT_NCCL)
            finder->launches_kernels[event->thread] = true;
        if (event->kind == EVENT_KERNEL &&
            (busy_us[event->stream] += event->end_us - event->start_us) >
                busy_us[finder->main_stream])
            finder->main_stream = event->stream;
        if (event->kind != EVENT_STREAM_WAIT)
            continue;
        event->is_within_call |= i + 1 < profile->events.count && event[1].kind == EVENT_NCCL;
        finder->has_wait_calls = true;
        finder->has_records_of_waits |= record_of(finder, event) != NULL;
        if (!event->is_within_call)
            finder->last_waits.items[finder->step] = i;
    }
    finder->step = 0;
    return true;
}

bool profile_find_waits(profile *profile, status *status)
{
    wait_finder finder = {profile,
                          profile->events.items,
                          .stream_count = profile->trace->streams.count,
                          .launches_kernels = calloc((size_t)profile->threads.count, sizeof(bool)),
                          .last_record = NO_EVENT,
                          .last_wait = NO_EVENT};
    for (int i = 0; i < finder.stream_count; i++)
        finder.streams[i].producer = UNKNOWN;
    for (int i = 0; i < MAX_GROUPS; i++)
        finder.last_in_group[i] = NO_EVENT;
    finder.is_out_of_memory = !finder.launches_kernels || !survey(&finder);
    for (int i = 0; !finder.is_out_of_memory && i < profile->events.count; i++) {
        follow_steps(&finder, &finder.events[i]);
        on_event(&finder, i);
    }
    for (int i = 0; i < finder.stream_count; i++)
        free(finder.streams[i].events.items);
    free(finder.launches_kernels);
    free(finder.last_waits.items);
    free(finder.work.items);
    return !finder.is_out_of_memory || out_of_memory(status);
}
