/* Telling whether this host has AWS's EFA or HPE's Slingshot. */
#include "ofi_hardware.h"

#include "numbers.h"

#include <glob.h>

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
