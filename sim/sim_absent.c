/* Takes the place of the simulator in a build without SimGrid. */
#include "sim.h"
#include "virtual/virtual.h"

bool sim_is_present(status *status)
{
    return decline(status, "this Tutti was built without SimGrid; install libsimgrid-dev and "
                           "build afresh");
}

bool simulate(const call *call, const tutti_view *view, const fabric *fabric, engine engine,
              prediction *prediction, status *status)
{
    (void)view, (void)fabric;
    *prediction = (struct prediction){.call = *call, .engine = engine};
    return sim_is_present(status);
}

bool virtual_run(troupe *troupe, const tutti_view *view, const fabric *fabric, status *status)
{
    (void)troupe, (void)view, (void)fabric;
    return sim_is_present(status);
}
