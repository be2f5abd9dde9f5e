/* The fuzz targets for traces, which take what they accept all the way to a workload. */
#include "targets.h"

#include "numbers.h"
#include "replay/replay.h"

#include <math.h>
#include <unistd.h>

/* A larger job would only be slow. */
enum { MOST_FILES = 8, MOST_RANKS = 64 };

static void fill_call(const void *nothing, collective collective, data_type type, int64_t bytes,
                      operation_spec *spec)
{
    (void)nothing;
    spec->call.collective = collective;
    spec->call.type = type;
    call_set_bytes(&spec->call, bytes);
}

static void check_comms(const comm_set *comms, int world)
{
    bool is_taken[MOST_RANKS] = {0};
    REQUIRE(comms->count > 0);
    for (int i = 0; i < comms->count * comms->size; i++) {
        REQUIRE(comms->ranks[i] >= 0 && comms->ranks[i] < world && !is_taken[comms->ranks[i]]);
        is_taken[comms->ranks[i]] = true;
    }
}

static void check_workload(const workload *workload, int world)
{
    for (int i = 0; i < workload->comm_sets.count; i++)
        check_comms(&workload->comm_sets.items[i], world);
    for (int i = 0; i < workload->operations.count; i++) {
        REQUIRE(isfinite(operation_local_us(workload, i)) && operation_local_us(workload, i) >= 0);
        if (!operation_communicates(workload, i))
            continue;
        const call *call = &operation_spec_of(workload, i)->call;
        REQUIRE(call->ranks == operation_comms(workload, i)->size && call_bytes(call) >= 0);
        REQUIRE(call_check(call, &(status){0}));
    }
}

static bool replay(const recording *recording, bool keeps_recorded_times, status *status)
{
    const int highest = recording->ranks.items[recording->ranks.count - 1].trace.rank,
              world = recording->world == UNKNOWN ? highest + 2 : recording->world;
    if (world > MOST_RANKS)
        return true;
    workload workload = {0};
    const bool added =
        replay_add_job(&workload, recording, (job){.ranks = world},
                       &(replay_options){1, keeps_recorded_times, fill_call}, status);
    if (added)
        check_workload(&workload, world);
    workload_free(&workload);
    return added || (keeps_recorded_times && status->code == STATUS_UNSUPPORTED);
}

static bool read_traces(input input, const char *extension, status *status)
{
    char folder[] = "/tmp/tutti-fuzz-XXXXXX", paths[MOST_FILES][64];
    REQUIRE(mkdtemp(folder));
    int files = 0;
    for (const char *at = input.data, *end = at + input.bytes; at && files < MOST_FILES; files++) {
        const char *stop = memmem(at, (size_t)(end - at), RANK_BREAK, strlen(RANK_BREAK));
        snprintf(paths[files], sizeof paths[files], "%s/rank.%d.%s", folder, files, extension);
        FILE *file = fopen(paths[files], "wb");
        REQUIRE(file);
        fwrite(at, 1, (size_t)((stop ? stop : end) - at), file);
        REQUIRE(fclose(file) == 0);
        at = stop ? stop + strlen(RANK_BREAK) : NULL;
    }
    recording recording;
    const bool read = recording_read(&recording, folder, status) &&
                      replay(&recording, false, status) && replay(&recording, true, status);
    recording_clear(&recording);
    while (files)
        unlink(paths[--files]);
    rmdir(folder);
    return read;
}

bool read_kineto(input input, status *status)
{
    return read_traces(input, "json", status);
}

bool read_chakra(input input, status *status)
{
    return read_traces(input, "et", status);
}
