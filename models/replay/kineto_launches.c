/* Puts work on the GPU in the order in which the host launched it. */
#include "kineto_profile.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* Finds an item of an array by a key that it has. The first of several counts. */
typedef struct key_index {
    index_map keys;
    ARRAY(int) items;
} key_index;

static bool key_index_add(key_index *index, int64_t key, int item)
{
    if (key <= 0)
        return true;
    const int number = index_map_get(&index->keys, (uint64_t)key);
    return number >= 0 && (number < index->items.count || array_append(&index->items, item));
}

static int key_index_find(const key_index *index, int64_t key)
{
    const int number = index_map_find(&index->keys, (uint64_t)key);
    return number < 0 || !index->items.count ? UNKNOWN : index->items.items[number];
}

static void key_index_free(key_index *index)
{
    index_map_free(&index->keys);
    free(index->items.items);
}

static int compare_times(double first, double second)
{
    return (first > second) - (first < second);
}

/* A launch follows the work that it launches, since it may wait for that. */
static int compare_calls(const void *a, const void *b)
{
    const profile_event *first = a, *second = b;
    int order = compare_times(first->call_us, second->call_us);
    order = order ? order : compare_times((double)first->correlation, (double)second->correlation);
    order = order ? order : is_gpu_work(second) - is_gpu_work(first);
    return order ? order : compare_times(first->start_us, second->start_us);
}

static void sort_events(profile *profile)
{
    qsort(profile->events.items, (size_t)profile->events.count, sizeof(profile_event),
          compare_calls);
}

static void take_launch(profile_event *work, const profile_event *launch)
{
    work->is_launched = true;
    work->is_in_graph = launch->kind == EVENT_GRAPH_LAUNCH;
    work->may_block |= launch->may_block;
    work->thread = launch->thread;
    work->call_us = launch->call_us;
    work->return_us = launch->return_us;
}

static bool join_by_correlation(profile *profile, bool *has_launches)
{
    profile_event *events = profile->events.items;
    key_index calls = {0};
    bool joined = true;
    for (int i = 0; joined && i < profile->events.count; i++)
        joined = is_gpu_work(&events[i]) || key_index_add(&calls, events[i].correlation, i);
    for (int i = 0; joined && i < profile->events.count; i++) {
        const int launch = key_index_find(&calls, events[i].correlation);
        if (is_gpu_work(&events[i]) && launch != UNKNOWN)
            take_launch(&events[i], &events[launch]);
        *has_launches |= events[i].is_launched;
    }
    for (int i = 0; joined && i < profile->sync_records.count; i++) {
        const int call = key_index_find(&calls, profile->sync_records.items[i].correlation);
        if (call != UNKNOWN) {
            events[call].sync_record = i;
            events[call].stream = profile->sync_records.items[i].stream;
        }
    }
    key_index_free(&calls);
    return joined;
}

/* Some versions leave out the driver's call that launches NCCL's kernel. The operator that made the
 * call then gives the kernel its launch and, if it has none, its description. */
static bool join_by_operator(profile *profile, bool has_launches)
{
    comm_record *records = profile->comm_records.items;
    key_index operators = {0};
    bool joined = true;
    for (int i = 0; joined && i < profile->comm_records.count; i++)
        joined = records[i].source == FROM_KERNEL ||
                 key_index_add(&operators, records[i].operator_id, i);
    for (int i = 0; joined && i < profile->events.count; i++) {
        profile_event *kernel = &profile->events.items[i];
        if (kernel->kind != EVENT_NCCL || kernel->is_launched)
            continue;
        comm_record *own = &records[kernel->first_call];
        const int found = key_index_find(&operators, own->operator_id);
        if (found == UNKNOWN)
            continue;
        const double launch_us = MIN(records[found].end_us, kernel->start_us);
        if (has_launches)
            take_launch(kernel, &(profile_event){EVENT_LAUNCH, records[found].thread,
                                                 .call_us = launch_us, launch_us});
        if (own->call.in_bytes == UNKNOWN)
            own->call = records[found].call;
    }
    key_index_free(&operators);
    return joined;
}

/* Work whose launch is missing goes right after the work before it on its stream. If it precedes
 * all the stream's launches, it was launched before the trace began. The events are in the order of
 * their starts. */
static void place_unlaunched_work(profile *profile)
{
    bool has_launches[MAX_STREAMS] = {0};
    const profile_event *last[MAX_STREAMS] = {0};
    for (int i = 0; i < profile->events.count; i++)
        if (profile->events.items[i].is_launched)
            has_launches[profile->events.items[i].stream] = true;
    for (int i = 0; i < profile->events.count; i++) {
        profile_event *work = &profile->events.items[i];
        if (!is_gpu_work(work))
            continue;
        if (!work->is_launched && has_launches[work->stream])
            work->call_us = last[work->stream] ? last[work->stream]->call_us : -INFINITY;
        if (!work->is_launched)
            work->return_us = work->call_us;
        last[work->stream] = work;
    }
}

bool profile_join_launches(profile *profile, status *status)
{
    bool has_launches = false;
    sort_events(profile);
    if (!join_by_correlation(profile, &has_launches) || !join_by_operator(profile, has_launches))
        return out_of_memory(status);
    if (!has_launches)
        profile->trace->assumptions |= ASSUMES_NO_HOST;
    place_unlaunched_work(profile);
    sort_events(profile);
    return true;
}
