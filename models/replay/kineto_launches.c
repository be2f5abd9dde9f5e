/* Puts work on the GPU in the order in which the host launched it. */
#include "kineto_profile.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* An item of an array, to be found by a number that the trace gives it. */
typedef struct numbered_item {
    int64_t number;
    int index;
} numbered_item;

typedef ARRAY(numbered_item) item_index;

static int compare_numbers(const void *a, const void *b)
{
    const numbered_item *first = a, *second = b;
    return first->number != second->number ? (first->number > second->number ? 1 : -1)
                                           : first->index - second->index;
}

static void sort_index(item_index *index)
{
    if (index->count)
        qsort(index->items, (size_t)index->count, sizeof(numbered_item), compare_numbers);
}

/* The item with the highest number up to that one, or one whose fields are UNKNOWN. */
static numbered_item find_up_to(const item_index *index, int64_t number)
{
    int low = 0, high = index->count;
    while (low < high) {
        const int middle = low + (high - low) / 2;
        if (index->items[middle].number <= number)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? index->items[low - 1] : (numbered_item){UNKNOWN, UNKNOWN};
}

/* UNKNOWN unless an item has exactly that number. */
static int find_index(const item_index *index, int64_t number)
{
    const numbered_item found = find_up_to(index, number);
    return found.number == number ? found.index : UNKNOWN;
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

/* Some versions leave out some of the driver's launches. Such work was launched after the call that
 * has the number before its own, or if there is none, before the trace began. */
static void find_launch(const profile *profile, const item_index *calls, profile_event *work)
{
    const numbered_item found = find_up_to(calls, work->correlation);
    work->is_launched = true;
    if (found.index == UNKNOWN) {
        work->call_us = work->return_us = -INFINITY;
        return;
    }
    const profile_event *call = &profile->events.items[found.index];
    work->thread = call->thread;
    if (found.number != work->correlation) {
        work->call_us = work->return_us = call->return_us;
        return;
    }
    work->is_in_graph = call->kind == EVENT_GRAPH_LAUNCH;
    work->may_block |= call->may_block;
    work->call_us = call->call_us;
    work->return_us = call->return_us;
}

static void join_calls(const profile *profile, const item_index *calls)
{
    profile_event *events = profile->events.items;
    for (int i = 0; i < profile->events.count; i++)
        if (is_gpu_work(&events[i]) && events[i].correlation != UNKNOWN)
            find_launch(profile, calls, &events[i]);
    for (int i = 0; i < profile->sync_records.count; i++) {
        const int call = find_index(calls, profile->sync_records.items[i].correlation);
        if (call != UNKNOWN) {
            events[call].sync_record = i;
            events[call].stream = profile->sync_records.items[i].stream;
        }
    }
}

/* With no launches to go by, a kernel of NCCL is described by the operator whose id it has. */
static bool join_operators(const profile *profile)
{
    comm_record *records = profile->comm_records.items;
    item_index operators = {0};
    bool joined = true;
    for (int i = 0; joined && i < profile->comm_records.count; i++)
        joined = records[i].source == FROM_KERNEL || records[i].operator_id == UNKNOWN ||
                 array_append(&operators, (numbered_item){records[i].operator_id, i});
    sort_index(&operators);
    for (int i = 0; joined && i < profile->comm_records.count; i++) {
        const int found = find_index(&operators, records[i].operator_id);
        if (records[i].source == FROM_KERNEL && records[i].call.in_bytes == UNKNOWN &&
            found != UNKNOWN)
            records[i].call = records[found].call;
    }
    free(operators.items);
    return joined;
}

bool profile_join_launches(profile *profile, status *status)
{
    profile_event *events = profile->events.items;
    item_index calls = {0};
    bool joined = true, has_launches = false;
    for (int i = 0; joined && i < profile->events.count; i++) {
        if (is_gpu_work(&events[i]) || events[i].correlation == UNKNOWN)
            continue;
        has_launches |= events[i].kind <= EVENT_GRAPH_LAUNCH;
        joined = array_append(&calls, (numbered_item){events[i].correlation, i});
    }
    sort_index(&calls);
    if (has_launches) {
        join_calls(profile, &calls);
    } else {
        profile->trace->assumptions |= ASSUMES_NO_HOST;
        joined = joined && join_operators(profile);
    }
    free(calls.items);
    qsort(events, (size_t)profile->events.count, sizeof *events, compare_calls);
    return joined || out_of_memory(status);
}
