/* Builds the experiment's fabrics with each fault, until one of them has the fault's target. */
#include "fault_check.h"

#include "plan/view.h"
#include "point.h"

static bool can_build(const fabric_config *config, status *status)
{
    fabric fabric = {0};
    const bool built = fabric_create(&fabric, config, status);
    fabric_free(&fabric);
    return built;
}

/* A cluster that cannot be built at all is no evidence of a typo, and its rows will say why. */
static bool lacks_target(const point *point, status *why)
{
    layout layout = {0};
    status other;
    bool lacks =
        layout_create(&layout, &point->shape, &other) && view_check_ranks(layout.ranks, &other);
    fabric_config config = point_fabric_config(point, &layout);
    lacks = lacks && !can_build(&config, why);
    config.faults = NULL;
    lacks = lacks && can_build(&config, &other);
    layout_free(&layout);
    return lacks;
}

static bool has_same_cluster(const point *one, const point *other)
{
    bool is_same = one->shape.nodes == other->shape.nodes;
    for (int i = 0; i < FIRST_PARAMETER; i++)
        is_same &= (i > OPTION_FAULT && i < FIRST_OVERRIDE) || one->values[i] == other->values[i];
    return is_same;
}

static bool check_fault(const experiment *experiment, const value *fault, status *status)
{
    point last = {0};
    for (int i = 0; i < experiment->points; i++) {
        if (experiment_choices(experiment, i).values[OPTION_FAULT] != fault)
            continue;
        const point point = experiment_point(experiment, i);
        if (!has_same_cluster(&point, &last) && !lacks_target(&point, status))
            return true;
        last = point;
    }
    status->code = STATUS_BAD_INPUT;
    return false;
}

bool experiment_check_faults(const experiment *experiment, status *status)
{
    /* A launcher's hosts make the cluster, so only its ranks can tell. */
    const value_list *faults = &experiment->settings.lists[OPTION_FAULT];
    for (int i = 0; !experiment->launched_ranks && i < faults->count; i++)
        if (faults->items[i].faults->count && !check_fault(experiment, &faults->items[i], status))
            return false;
    return true;
}
