/* Joining the ranks that a launcher started. */
#include "launcher.h"

tutti_result tutti_comm_join(tutti_comm **comm, const tutti_options *options)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the place for the communicator is NULL");
    *comm = NULL;
    const launcher *launcher = launcher_find();
    admission admission = {.ranks = 1};
    config config;
    status status;
    if (!config_read(&config, options, NULL, &status) ||
        !(launcher ? launcher->admit(&admission, &config, &status)
                   : invitation_create_local(&admission.invitation, &status)))
        return refuse_for(&status);
    return comm_create(comm, &admission.invitation, admission.rank, admission.ranks, &config);
}
