/* Takes the place of the simulator in a build without SimGrid. */
#include "sim.h"

bool simulate(const call *call, const tutti_view *view, const fabric *fabric, engine engine,
              prediction *prediction, status *status)
{
    (void)view, (void)fabric;
    *prediction = (struct prediction){.call = *call, .engine = engine};
    return decline(status, "this Tutti was built without SimGrid; install libsimgrid-dev and "
                           "build afresh");
}
