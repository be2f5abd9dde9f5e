/* Telling whether this host has AWS's EFA or HPE's Slingshot, and preparing for their providers. */
#include "ofi_hardware.h"

#include "numbers.h"
#include "system/variables.h"

#include <glob.h>
#include <pthread.h>
#include <stdlib.h>

const char *ofi_native_provider(void)
{
    static const struct {
        const char *provider, *devices;
    } kinds[] = {{"efa", "/sys/bus/pci/drivers/efa/*:*"}, {"cxi", "/sys/class/cxi/cxi*"}};
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        glob_t found;
        const int error = glob(kinds[i].devices, 0, NULL, &found);
        globfree(&found);
        if (!error)
            return kinds[i].provider;
    }
    return NULL;
}

static void set_default(const char *name)
{
    setenv(name, "1", false);
}

static void set_defaults(void)
{
    const char *provider = ofi_native_provider();
    if (!provider)
        return;
    /* Without it, an older EFA aborts a process that forks. With huge pages it aborts at once. */
    if (strcmp(provider, "efa") == 0 && !variable("FI_EFA_USE_HUGE_PAGE"))
        set_default("FI_EFA_FORK_SAFE");
    if (strcmp(provider, "cxi") == 0) {
        set_default("CXI_FORK_SAFE");
        set_default("CXI_FORK_SAFE_HP");
        /* Otherwise the proxy would call CUDA whenever the provider needs another buffer. */
        set_default("FI_CXI_DISABLE_HOST_REGISTER");
        /* The usual monitor takes a lock inside munmap(), which CUDA calls with its own lock held.
         * The provider holds the first while it asks CUDA about a pointer. */
        setenv("FI_MR_CACHE_MONITOR", "userfaultfd", false);
    }
}

void ofi_prepare_environment(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_defaults);
}
