/* Takes the place of pmix.c in a build without PMIx. */
#include "pmix_link.h"

bool pmix_is_present(status *status)
{
    return decline(status, "this Tutti was built without PMIx, which mpirun and srun need; install "
                           "libpmix-dev, and build afresh");
}

bool pmix_enter(int *rank, int *ranks, status *status)
{
    *rank = *ranks = 0;
    return pmix_is_present(status);
}

void pmix_leave(void)
{
}

bool pmix_broadcast(char *text, size_t size, double timeout_s, status *status)
{
    (void)text, (void)size, (void)timeout_s;
    return pmix_is_present(status);
}
