/* The list of the sources of workloads, and what they share. */
#include "workload_source.h"

#include "model_source.h"
#include "numbers.h"
#include "replay_source.h"
#include "scenario_source.h"

#include <math.h>

enum { MAX_SOURCES = 3 };

static int list_sources(const settings *settings, const workload_source **sources)
{
    int count = 0;
    if (settings->workload_spec)
        sources[count++] = &scenario_source;
    if (settings->lists[OPTION_MODEL].count)
        sources[count++] = &model_source;
    if (settings->lists[OPTION_REPLAY].count)
        sources[count++] = &replay_source;
    return count;
}

const workload_source *source_of(const settings *settings)
{
    const workload_source *sources[MAX_SOURCES];
    return list_sources(settings, sources) ? sources[0] : NULL;
}

bool source_decides(option_id option)
{
    return is_workload_option(option) || option == OPTION_COLLECTIVE || option == OPTION_SIZE ||
           option == OPTION_ROOT || option == OPTION_DTYPE || option == OPTION_OP;
}

/* The sources that take a workload's option. */
static const char *takers_of(option_id option)
{
    return option < OPTION_MODEL     ? "--replay"
           : option < OPTION_TENSOR  ? "--model"
           : option <= OPTION_EXPERT ? "a scenario that has a step, or for --model"
           : option < OPTION_SCALE   ? "a scenario that has a step"
                                     : "a scenario that has a step or jobs, --model or --replay";
}

bool source_check(const settings *settings, const bool *given, status *status)
{
    const workload_source *sources[MAX_SOURCES];
    const int count = list_sources(settings, sources);
    if (count > 1)
        return reject(status, "the work can come from %s or from %s, but not from both",
                      sources[0]->noun, sources[1]->noun);
    for (option_id id = FIRST_WORKLOAD_OPTION; id <= LAST_WORKLOAD_OPTION; id++)
        if (given[id] && !(count && sources[0]->uses(settings, id)))
            return reject(status, "--%s is for %s", options[id].name, takers_of(id));
    for (option_id id = 0; count && sources[0]->describes_calls && id < OPTION_COUNT; id++)
        if (given[id] && source_decides(id) && !is_workload_option(id))
            return reject(status, "--%s is not for %s, which has collectives of its own%s",
                          options[id].name, sources[0]->noun,
                          id == OPTION_DTYPE && sources[0] == &model_source ? "; give --precision"
                                                                            : "");
    return true;
}

double point_scale(const point *point)
{
    return point->values[OPTION_SCALE] ? point->values[OPTION_SCALE]->real : 1;
}

void point_choose_algorithm(const point *point, operation_spec *spec)
{
    const value *const *values = point->values;
    const tutti_algorithm *algorithm = values[OPTION_ALGO]->algorithm;
    call *call = &spec->call;
    call->seed = point->call.seed;
    call->algorithm = algorithm && algorithm_writer(algorithm, call->collective) ? algorithm : NULL;
    call->protocol = (protocol)values[OPTION_PROTO]->number;
    call->channels = (int)values[OPTION_CHANNELS]->number;
    call->chunk_bytes = values[OPTION_CHUNK]->number;
    call->skips_proof = point->call.skips_proof;
    point_set_parameters(point, call);
    spec->follows_nccl = value_is_nccl(values[OPTION_ALGO]);
}

void point_fill_call(const point *point, collective collective, data_type type, int64_t bytes,
                     operation_spec *spec)
{
    spec->call = (call){collective, spec->call.ranks, .type = type, .op = OP_SUM};
    point_choose_algorithm(point, spec);
    call_set_bytes(&spec->call, (int64_t)fmin((double)bytes * point_scale(point), (double)TIB));
}
