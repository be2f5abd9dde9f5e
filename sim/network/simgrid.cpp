/* Implements network.h with SimGrid. No other file includes SimGrid's headers. */
#include "network.h"

#include <simgrid/kernel/Timer.hpp>
#include <simgrid/kernel/resource/Model.hpp>
#include <simgrid/kernel/routing/NetZoneImpl.hpp>
#include <simgrid/s4u.hpp>
#include <simgrid/version.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <utility>

namespace
{

namespace kernel = simgrid::kernel;
namespace s4u = simgrid::s4u;

/* Routing is Tutti's business, so the platform is two hosts with whatever route the next flow
 * asks for between them. */
class Zone : public kernel::routing::NetZoneImpl
{
public:
    Zone() : NetZoneImpl("tutti")
    {
    }

    std::vector<s4u::Link *> links;
    flow next = {};

    void get_local_route(const kernel::routing::NetPoint *, const kernel::routing::NetPoint *,
                         kernel::routing::Route *into, double *) override
    {
        for (int i = 0; i < next.link_count; i++)
            into->link_list_.push_back(links[static_cast<size_t>(next.links[i])]->get_impl());
    }
};

/* These last until the process exits. */
s4u::Engine *engine;
Zone *zone;
s4u::Host *source, *target;
kernel::resource::Model *model;

/* SimGrid does not keep a flow alive, not even while it reports that the flow has ended. */
struct Started {
    s4u::CommPtr comm;
    callback then;
    flow route;
    kernel::resource::Action *action;
    uint64_t number;
};
uint64_t flows_started;
std::unordered_map<const s4u::Activity *, Started> started;
s4u::CommPtr last_ended;
s4u::CommPtr rate_comm;

kernel::resource::Action *newest_action()
{
    return &model->get_started_action_set()->back();
}

/* Everything that differs between SimGrid 3.32 and 4.0. */
#if SIMGRID_VERSION_MAJOR >= 4
using Completing = s4u::Comm;
const char *const precision_setting = "precision/timing";
#define ADD(what) add_##what
#define START start

void adopt_zone()
{
    zone->set_parent(engine->get_netzone_root()->get_impl());
}

void add_actor(const std::function<void()> &body)
{
    s4u::Engine::add_actor("thread", source, body);
}
#else
using Completing = s4u::Activity;
const char *const precision_setting = "surf/precision";
#define ADD(what) create_##what
#define START vetoable_start

void adopt_zone()
{
}

void add_actor(const std::function<void()> &body)
{
    s4u::Actor::create("thread", source, body);
}
#endif

} // namespace

struct actor {
    s4u::SemaphorePtr alarm = s4u::Semaphore::create(0);
    bool is_resuming = false, has_ended = false;
};

void network_create(const double *bytes_per_us, int link_count, double precision_us)
{
    xbt_log_control_set("root.threshold:error");
    engine = new s4u::Engine("tutti");
    /* SimGrid's defaults describe TCP on a wide-area network. These leave plain max-min sharing.
     * One of its seconds stands for a microsecond, which keeps its fixed tolerances out of play. */
    for (const char *setting : {"network/model:CM02", "network/crosstraffic:0",
                                "network/TCP-gamma:0", "contexts/stack-size:128"})
        s4u::Engine::set_config(setting);
    s4u::Engine::set_config(precision_setting, precision_us);

    zone = new Zone();
    adopt_zone();
    zone->links.resize(static_cast<size_t>(link_count));
    source = zone->get_iface()->ADD(host)("source", 1.0)->seal();
    target = zone->get_iface()->ADD(host)("target", 1.0)->seal();
    for (kernel::resource::Model *candidate : engine->get_all_models())
        if (candidate->get_name() == "Network_CM02")
            model = candidate;
    for (int link = 0; link < link_count; link++)
        if (std::isnormal(bytes_per_us[link]))
            zone->links[static_cast<size_t>(link)] =
                zone->get_iface()->ADD(link)(std::to_string(link), bytes_per_us[link])->seal();
}

bool network_exists(void)
{
    return engine != nullptr;
}

/* A rate flow is an action that SimGrid's solver shares the links with, but that its clock ignores.
 * So its cost means nothing, and can hold the number. Each start of one communication makes a new
 * action and lets go of the last. That takes a third of the memory of a communication for each, and
 * an action is quick to remove, which a communication is not. */
rate_flow *network_add_rate_flow(const int *links, int link_count, int number)
{
    zone->next = {links, link_count, 0};
    if (rate_comm) {
        rate_comm->START();
    } else {
        engine->seal_platform();
        rate_comm = s4u::Comm::sendto_async(source, target, 1);
    }
    kernel::resource::Action *action = newest_action();
    action->set_cost(number);
    action->set_state(kernel::resource::Action::State::IGNORED);
    action->suspend();
    return reinterpret_cast<rate_flow *>(action);
}

void network_remove_rate_flow(rate_flow *rate_flow)
{
    reinterpret_cast<kernel::resource::Action *>(rate_flow)->unref();
}

void network_set_weight(rate_flow *rate_flow, double weight)
{
    auto *action = reinterpret_cast<kernel::resource::Action *>(rate_flow);
    if (weight == 0) {
        action->suspend();
        return;
    }
    action->set_sharing_penalty(1 / weight);
    if (!action->is_suspended())
        return;
    action->resume();
    /* Resuming tells the solver of the first link alone, which can leave the others overfilled.
     * Lifting the flow's bound tells it of all. */
    action->set_bound(-1);
}

void network_set_bound(rate_flow *rate_flow, double max_bytes_per_us)
{
    reinterpret_cast<kernel::resource::Action *>(rate_flow)->set_bound(max_bytes_per_us);
}

/* The full update leaves the list of the actions that it solved for, which the lazy one empties. */
void network_solve(void)
{
    model->next_occurring_event_full(s4u::Engine::get_clock());
}

int network_next_solved(void)
{
    kernel::resource::Action::ModifiedSet *solved = model->get_modified_set();
    if (solved->empty())
        return -1;
    const int number = static_cast<int>(solved->front().get_cost());
    solved->pop_front();
    return number;
}

double network_bytes_per_us(const rate_flow *rate_flow)
{
    return reinterpret_cast<const kernel::resource::Action *>(rate_flow)->get_rate();
}

void network_start_flow(flow flow, callback then)
{
    zone->next = flow;
    const auto bytes = static_cast<uint64_t>(std::ceil(flow.bytes));
    const s4u::CommPtr comm = s4u::Comm::sendto_async(source, target, bytes);
    started[comm.get()] = {comm, then, flow, newest_action(), flows_started++};
}

void network_change_rates(const double *bytes_per_us, void (*lost)(void *subject))
{
    for (size_t link = 0; link < zone->links.size(); link++) {
        s4u::Link *changing = zone->links[link];
        if (changing && bytes_per_us[link] > 0 && bytes_per_us[link] != changing->get_bandwidth())
            changing->set_bandwidth(bytes_per_us[link]);
    }
    /* In the order in which they started, so that results repeat. */
    std::map<uint64_t, Started *> cut;
    for (auto &[activity, one] : started)
        if (std::any_of(one.route.links, one.route.links + one.route.link_count,
                        [bytes_per_us](int link) { return bytes_per_us[link] == 0; }))
            cut[one.number] = &one;
    for (auto &[number, one] : cut) {
        one->action->suspend();
        one->route.link_count = 0;
        lost(one->then.subject);
    }
}

void network_set_timer(double at_us, callback then)
{
    kernel::timer::Timer::set(std::max(at_us, network_now_us()),
                              [then] { then.call(then.subject); });
}

void network_run(void)
{
    Completing::on_completion_cb([](const Completing &activity) {
        const Started ended = started.extract(&activity).mapped();
        last_ended = ended.comm;
        ended.then.call(ended.then.subject);
    });
    engine->run();
}

/* An actor that asks SimGrid for anything lets the others run, so these two ask from a timer. */

actor *network_spawn(callback body)
{
    auto *spawned = new actor;
    kernel::timer::Timer::set(network_now_us(), [body, spawned] {
        add_actor([body, spawned] {
            body.call(body.subject);
            spawned->has_ended = true;
            if (!spawned->is_resuming)
                delete spawned;
        });
    });
    return spawned;
}

void network_resume(actor *paused)
{
    if (std::exchange(paused->is_resuming, true))
        return;
    kernel::timer::Timer::set(network_now_us(), [paused] {
        paused->is_resuming = false;
        if (paused->has_ended)
            delete paused;
        else
            paused->alarm->release();
    });
}

void network_pause(actor *self, double until_us)
{
    self->alarm->acquire_timeout(until_us - network_now_us());
}

double network_now_us(void)
{
    return s4u::Engine::get_clock();
}
