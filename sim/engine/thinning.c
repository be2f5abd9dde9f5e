/* Chooses the connections that a thinned graph keeps, and scales its time up. */
#include "thinning.h"

#include "folding.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* A lane's ports are consecutive, in the order in which it first uses them. */
static int count_lane_ports(const tutti_plan *plan, int first)
{
    int end = first;
    while (end < plan->ports.count && plan->ports.items[end].lane == plan->ports.items[first].lane)
        end++;
    return end - first;
}

/* Its lanes must be equally long, and each of its steps must serve a peer or two. */
bool suits_thinning(const tutti_plan *plan, thinning thinning)
{
    bool suits = plan->ports.count > 0 && plan->widest <= plan->geometry.pieces_per_message;
    for (int i = 0; i < plan->steps.count; i++)
        suits &= step_weight(&plan->steps.items[i]) == 1;
    for (int i = 0; i < plan->ports.count; i++)
        suits &= !port_is_of_switch(&plan->ports.items[i]);
    for (int first = 0, ports; suits && first < plan->ports.count; first += ports) {
        ports = count_lane_ports(plan, first);
        suits = abs(ports - thinning.lane_ports) <= 4 + thinning.lane_ports / 16;
    }
    return suits;
}

/* A plan is thinned only if its messages are too many to follow. Rounds past the first few do not
 * count, since a plan can be shortened to those. A lane keeps a multiple of four ports, so that a
 * send stays with its receive in both graphs. */
thinning choose_thinning(const tutti_plan *plan, int ranks, graph_request request)
{
    enum { PORTS_TOGETHER = 4, FEWEST_PORTS = 8, LEAST_GAIN = 4 };
    const double most_messages = 4.5e6, wanted_messages = 4e5;
    const double connections = 0.5 * plan->ports.count * ranks;
    const double messages = connections * (double)MIN(plan->geometry.rounds, SLOTS);
    if (connections <= request.kept_connections || messages <= most_messages * request.effort)
        return (thinning){0};
    const int lane_ports = count_lane_ports(plan, 0);
    const int wanted_ports = (int)(lane_ports * wanted_messages * request.effort / messages);
    const thinning chosen = {lane_ports, lane_ports / 2 / PORTS_TOGETHER * PORTS_TOGETHER,
                             MAX(wanted_ports / PORTS_TOGETHER * PORTS_TOGETHER, FEWEST_PORTS),
                             true};
    return lane_ports >= LEAST_GAIN * chosen.kept_ports && suits_thinning(plan, chosen)
               ? chosen
               : (thinning){0};
}

void choose_ports(const tutti_plan *plan, thinning thinning, bool *is_chosen)
{
    for (int i = 0, place = 0; i < plan->ports.count; i++, place++) {
        if (i > 0 && plan->ports.items[i].lane != plan->ports.items[i - 1].lane)
            place = 0;
        is_chosen[i] =
            place >= thinning.first_port && place < thinning.first_port + thinning.kept_ports;
    }
}

/* There are two straight lines through the two graphs. One is that of their times, which errs high
 * under ECMP, where more connections spread more evenly. The other is that of their times beyond
 * their busiest links', added to the whole plan's busiest link, and it errs low. On 512 ranks their
 * mean is within THINNING_PERCENT of the whole graph's time in about 9 cases of 10. */
bool time_whole_plan(const plan_graph *graph, timing_method method, time_estimate thinned,
                     time_estimate *whole, status *status)
{
    const plan_graph *thinner = graph->thinner;
    plan_graph folded;
    time_estimate shorter;
    const bool timed = time_collective(fold_graph(thinner, &folded) ? &folded : thinner, method,
                                       NULL, &shorter, status);
    plan_graph_free(&folded);
    if (!timed)
        return false;
    const double times_more =
        graph->dropped_connections / MAX(graph->connections.count - thinner->connections.count, 1);
    const double bound_us = longest_busy_us(graph, graph->whole_loads),
                 rest_us = thinned.time_us - graph->bound_us;
    const double low_us =
        bound_us + rest_us + times_more * fmax(rest_us - (shorter.time_us - thinner->bound_us), 0);
    const double high_us =
        fmax(thinned.time_us + times_more * (thinned.time_us - shorter.time_us), bound_us);
    const double time_us = (low_us + high_us) / 2;
    *whole = (time_estimate){time_us, THINNING_PERCENT + thinned.error_percent +
                                          100 * fabs(high_us - time_us) / time_us};
    return true;
}
