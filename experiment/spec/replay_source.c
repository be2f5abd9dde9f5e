/* Builds a point's workload from a recorded trace. */
#include "replay_source.h"

#include <stdlib.h>

struct recording *recording_load(const char *path, uint64_t *digest, status *status)
{
    *digest = 0;
    status_set(status, STATUS_UNSUPPORTED, "%s: this build reads no traces", path);
    return NULL;
}

void recording_free(struct recording *recording)
{
    free(recording);
}

static bool uses(const settings *settings, option_id option)
{
    (void)settings;
    return option == OPTION_REPLAY || option == OPTION_RECORDED_TIMES || option == OPTION_SCALE;
}

const workload_source replay_source = {"a trace", .algorithm = "nccl", .uses = uses};
