/* The fast engine on one collective. Replays at static rates (static_replay.h) give a range for the
 * time. Where that is too wide, the messages are followed through time (aggregate_flows.h): all of
 * them if that is affordable, and else those of a shortened plan, whose time shows where in the
 * range the whole plan's lies.
 *
 * The fractions in the errors are fitted to the cases of tests/bench/engines.py, to cover 95%. */
#include "aggregate_flows.h"
#include "collective_time.h"
#include "graph_network.h"
#include "messages.h"
#include "numbers.h"
#include "static_replay.h"

#include <math.h>

/* Following a million steps' messages takes 1 to 10 seconds. This many steps are always followed.
 */
static const double cheap_steps = 2e4;

/* This many steps may be followed to come within the tolerance. */
static const double usual_steps = 1.3e6;

/* This many steps may be followed while the error is also above `poor_percent`. */
static const double most_steps = 1.03e7, poor_percent = 3.5;

typedef struct fast_engine {
    shortened_plan plan;
    static_replay *statics;
    static_times whole; /* the plan's, before it is shortened */
    timing_method method;
} fast_engine;

static double percent_of(double part_us, double whole_us)
{
    return whole_us > 0 ? 100 * part_us / whole_us : 0;
}

/* ---- From static rates ---- */

/* Most times lie in the upper half of the range. One can lie above it where levels collide: while
 * the pipeline fills, which matters less the more batches there are, and once it is full. Along a
 * very deep chain of levels, such delays add up. */
static time_estimate estimate_from_range(const fast_engine *fast)
{
    const double usual_fraction_of_range = 0.7, range_error = 0.5, filling_error = 0.3,
                 steady_error = 0.7;
    const double mean_sizes_percent = 0.1, extrapolation_percent = 0.3, deep_levels = 50;
    const static_times *whole = &fast->whole;
    const double levels = static_replay_levels(fast->statics);
    const double range_us = whole->shared_us - whole->least_us;
    const double filling_us = static_replay_overlap_us(fast->statics) *
                              fmin(levels / (double)fast->plan.whole.batches, 1) *
                              fmax(levels / deep_levels, 1);
    const double time_us = whole->least_us + usual_fraction_of_range * range_us;
    const double error_us = range_error * range_us + filling_error * filling_us +
                            steady_error * (whole->steady_us - whole->shared_us);
    return (time_estimate){time_us, percent_of(error_us, time_us) + mean_sizes_percent +
                                        extrapolation_percent * (1 - whole->replayed)};
}

/* ---- From messages ---- */

static bool follow_once(const fast_engine *fast, double start_us, time_estimate *estimate,
                        status *status)
{
    const shortened_plan *plan = &fast->plan;
    replay replay = {
        .graph = plan->graph,
        .mode = is_whole(plan) ? REPLAY_EXACT_SIZES : REPLAY_MEAN_SIZES,
        .steps = plan->steps,
        .batches = plan->length.batches,
        .start_us = start_us,
        .progress = &(replay_progress){"following messages", .expected_steps = plan->steps_run}};
    flow_model *flows = aggregate_flows_create(plan->steps_run, fast->method);
    const bool timed = (flows || out_of_memory(status)) && replay_messages(&replay, flows, status);
    if (timed)
        *estimate = (time_estimate){replay.end_us - start_us, aggregate_flows_error_percent(flows)};
    aggregate_flows_free(flows);
    replay_free(&replay);
    return timed;
}

/* Levels that hold each other up in a full pipeline can be chaotic: the last bits of a time decide
 * which of several patterns they fall into, in the exact engine too. Starting the clock elsewhere
 * changes only those bits. So a few such runs show the times that the exact engine could give. */
static bool follow_messages(const fast_engine *fast, time_estimate *estimate, status *status)
{
    enum { RUNS = 5 };
    const double wide_range = 1.05, start_step_us = 1000.0 / 3, negligible_spread = 1.001,
                 chaotic_spread = 1.005;
    const double chaos_error = 0.2; /* of the range, for the rare patterns that the runs miss */
    if (!follow_once(fast, 0, estimate, status))
        return false;
    if (!is_whole(&fast->plan) || fast->whole.steady_us < wide_range * fast->whole.shared_us ||
        RUNS * fast->plan.steps_run > usual_steps * fast->method.effort)
        return true;
    double least_us = estimate->time_us, most_us = least_us;
    for (int run = 1; run < RUNS && (run == 1 || most_us > negligible_spread * least_us); run++) {
        time_estimate other;
        if (!follow_once(fast, run * start_step_us, &other, status))
            return false;
        estimate->time_us += (other.time_us - estimate->time_us) / (run + 1);
        least_us = fmin(least_us, other.time_us);
        most_us = fmax(most_us, other.time_us);
    }
    const bool is_chaotic = most_us > chaotic_spread * least_us;
    const double range_us = fast->whole.steady_us - fast->whole.least_us;
    estimate->error_percent += percent_of(
        fmax(most_us - least_us, is_chaotic ? chaos_error * range_us : 0), estimate->time_us);
    return true;
}

/* How many steps may be followed to be rid of this error. */
static double affordable_steps(timing_method method, double error_percent)
{
    if (error_percent <= method.tolerance_percent)
        return cheap_steps;
    return error_percent > method.required_percent
               ? max_required_steps
               : fmax(method.effort * (error_percent > poor_percent ? most_steps : usual_steps),
                      cheap_steps);
}

/* Shortens the plan as far as the error allows, or as the steps require. Returns the fraction of
 * the range's error that following its messages would leave, which is 1 if that is not worth it. */
static double choose_length(fast_engine *fast, double range_percent)
{
    const double left_by_shortest_plan = 0.9, least_left = 0.35,
                 most_left = range_percent > fmin(10, fast->method.required_percent) ? 0.9 : 0.6;
    shortened_plan *plan = &fast->plan;
    const int levels = static_replay_levels(fast->statics);
    const double least = shorten_to(plan, 0, levels);
    double error_left = 1;
    for (double steps = cheap_steps;
         error_left > 0 && steps <= affordable_steps(fast->method, error_left * range_percent);
         steps *= 2) {
        if (least <= steps)
            error_left =
                (1 - shorten_to(plan, steps, levels) / plan->whole_steps) *
                fmax(left_by_shortest_plan * pow(least / plan->steps_run, 0.4), least_left);
    }
    return error_left <= most_left ? error_left : 1;
}

static double fraction_between(double low_us, double high_us, double time_us)
{
    return time_us <= low_us ? 0 : time_us >= high_us ? 1 : (time_us - low_us) / (high_us - low_us);
}

/* The whole plan's time has the place among its static times that the shortened plan's has among
 * its own. Time above them all is spent while the pipeline fills, and so stays as it is. */
static double time_of_whole_plan(static_times whole, static_times part, double part_us)
{
    return whole.least_us +
           (whole.shared_us - whole.least_us) *
               fraction_between(part.least_us, part.shared_us, part_us) +
           (whole.steady_us - whole.shared_us) *
               fraction_between(part.shared_us, part.steady_us, part_us) +
           fmax(part_us - part.steady_us, 0);
}

/* Two things can settle into other phases than the exact engine's, after the smallest difference.
 * Pieces of mean size can stay in step where those that differ by a grain would drift apart. And
 * levels that hold each other up in a full pipeline can do so in more than one pattern. */
static double phase_percent(const fast_engine *fast, double time_us)
{
    const static_times *whole = &fast->whole;
    const bool is_sensitive =
        !fast->plan.graph->has_exact_sizes || whole->steady_us > 1.01 * whole->shared_us;
    return is_sensitive ? percent_of(phase_error * fmax(time_us - whole->least_us, 0), time_us) : 0;
}

static bool estimate_time(fast_engine *fast, time_estimate *estimate, status *status)
{
    if (!static_replay_time(fast->statics, &fast->whole, status))
        return false;
    *estimate = estimate_from_range(fast);
    double error_left =
        fast->plan.whole_steps > 0 ? choose_length(fast, estimate->error_percent) : 1;
    if (error_left < 1 && !confirm_length(&fast->plan))
        error_left = choose_length(fast, estimate->error_percent);
    if (error_left == 1)
        return true;

    time_estimate followed;
    static_times part;
    if (!follow_messages(fast, &followed, status) ||
        (!is_whole(&fast->plan) && !static_replay_time(fast->statics, &part, status)))
        return false;
    estimate->time_us = is_whole(&fast->plan)
                            ? fmax(followed.time_us, fast->plan.graph->bound_us)
                            : time_of_whole_plan(fast->whole, part, followed.time_us);
    estimate->error_percent = error_left * estimate->error_percent + followed.error_percent +
                              phase_percent(fast, estimate->time_us);
    return true;
}

typedef struct fast_request {
    const plan_graph *graph;
    timing_method method;
} fast_request;

static bool run_engine(const void *context, void *estimate, status *status)
{
    const fast_request *request = context;
    fast_engine fast = {.method = request->method};
    const bool timed =
        shortened_plan_create(&fast.plan, request->graph, status) &&
        (fast.statics = static_replay_create(&fast.plan, request->method.effort, status)) &&
        estimate_time(&fast, estimate, status);
    static_replay_free(fast.statics);
    shortened_plan_free(&fast.plan);
    return timed;
}

bool fast_collective_time(const plan_graph *graph, timing_method method, time_estimate *estimate,
                          status *status)
{
    return graph_network_use(graph, run_engine, &(fast_request){graph, method}, estimate,
                             sizeof *estimate, status);
}
