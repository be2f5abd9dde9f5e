/* The root's part in the bootstrap. */
#include "bootstrap.h"

#include <errno.h>
#include <stdlib.h>

static void add_arrival(bootstrap *bootstrap, int number, const address *address,
                        uint64_t earlier_shrinks)
{
    bootstrap_peer *peer = &bootstrap->peers[number];
    send_stream_cut(&peer->probe);
    peer->state = ARRIVED;
    peer->address = *address;
    quorum_admit(bootstrap->quorum, number, earlier_shrinks);
    if (!array_append(&bootstrap->arrivals, number))
        control_out_of_memory(bootstrap->control);
}

void root_begin(bootstrap *bootstrap)
{
    add_arrival(bootstrap, bootstrap->control->rank, &bootstrap->control->address,
                quorum_check_in(bootstrap->quorum));
}

static void set_watch(bootstrap *bootstrap, int watcher, int watched)
{
    control_plane *control = bootstrap->control;
    const bootstrap_peer *peers = bootstrap->peers;
    const roster_entry entry = {peers[watched].address, watched};
    if (watcher == control->rank)
        overlay_add(control, watched, &entry.address);
    else
        send_streams_post(control->send_streams, &peers[watcher].address,
                          (frame){FRAME_WATCH, control->rank, control->id, 0, sizeof entry},
                          &entry);
}

/* Returns whether the rank may join. If not, the bootstrap has failed. */
static bool check_joiner(bootstrap *bootstrap, int number, const check_in *joiner)
{
    control_plane *control = bootstrap->control;
    const rank_list culprit = {&number, number >= 0 && number < control->ranks, 1};
    if (joiner->ranks != control->ranks || !culprit.count)
        control_fail(control, TUTTI_MISMATCH, &culprit,
                     "rank %d says that there are %d ranks, but rank %d says %d", number,
                     joiner->ranks, control->rank, control->ranks);
    else if (bootstrap->peers[number].state == ARRIVED)
        control_fail(control, TUTTI_MISMATCH, &culprit, "two ranks say that they are rank %d",
                     number);
    else if (bootstrap->peers[number].state == EXCLUDED)
        control_fail(control, TUTTI_MISMATCH, &culprit,
                     "rank %d called shrink, though rank %d excludes it", number, control->rank);
    return !control_has_failed(control);
}

void root_admit(bootstrap *bootstrap, int number, const check_in *joiner, uint64_t earlier_shrinks)
{
    if (!check_joiner(bootstrap, number, joiner)) {
        failure_post(bootstrap->control, &joiner->address, bootstrap->control->id);
        return;
    }
    const int watcher = bootstrap->arrivals.items[tree_parent(bootstrap->arrivals.count)];
    add_arrival(bootstrap, number, &joiner->address, earlier_shrinks);
    set_watch(bootstrap, number, watcher);
    set_watch(bootstrap, watcher, number);
}

/* A rank listens at its shrink address until it dies or destroys the parent. So one that refuses is
 * not coming, and a stream that breaks is worth another try. */
static void probe(bootstrap *bootstrap, int number)
{
    control_plane *control = bootstrap->control;
    bootstrap_peer *peer = &bootstrap->peers[number];
    const int error = peer->probe ? send_stream_error(peer->probe) : 0;
    if (error_means_gone(error))
        send_stream_drop(&peer->probe);
    else if (error)
        control_suspect_loss(control, number, error);

    if (error == ECONNREFUSED)
        peer->state = EXCLUDED;
    else if (!peer->probe &&
             !(peer->probe = send_stream_hold(control->send_streams, &peer->shrink_address)))
        control_out_of_memory(control);
}

static void make_roster(bootstrap *bootstrap)
{
    control_plane *control = bootstrap->control;
    const bootstrap_peer *peers = bootstrap->peers;
    roster_entry *roster = calloc((size_t)control->ranks, sizeof *roster);
    if (!roster) {
        control_out_of_memory(control);
        return;
    }
    int ranks = 0;
    for (int number = 0; number < control->ranks; number++)
        if (peers[number].state == ARRIVED)
            roster[ranks++] = (roster_entry){peers[number].address, number};
    if (bootstrap->has_relay)
        send_stream_post(bootstrap->to_root, (frame){.kind = FRAME_ROSTER}, NULL);
    bootstrap_take_roster(bootstrap, roster, ranks);
    free(roster);
}

void root_poll(bootstrap *bootstrap)
{
    control_plane *control = bootstrap->control;
    int absent = 0;
    for (int number = 0; number < control->ranks && absent < control->connect_peers; number++) {
        if (bootstrap->kind == OF_SURVIVORS && bootstrap->peers[number].state == ABSENT &&
            !control_has_failed(control))
            probe(bootstrap, number);
        absent += bootstrap->peers[number].state == ABSENT;
    }
    if (!absent && !control_has_failed(control) && quorum_is_reached(bootstrap->quorum, false))
        make_roster(bootstrap);
}

void root_give_up(bootstrap *bootstrap, double timeout_s)
{
    control_plane *control = bootstrap->control;
    if (!bootstrap->arrivals.count) {
        control_fail(control, TUTTI_TIMED_OUT, NULL,
                     "set-up timed out after %g s: the process that made the id does not answer at "
                     "%s",
                     timeout_s, address_format(&bootstrap->coordinator).text);
        return;
    }
    rank_list absent = {0};
    for (int number = 0; number < control->ranks; number++)
        if (bootstrap->peers[number].state == ABSENT && !array_append(&absent, number))
            break;
    if (absent.count)
        control_fail(control, TUTTI_TIMED_OUT, &absent, "%s timed out after %g s: %s never arrived",
                     control->is_child ? "shrink" : "set-up", timeout_s,
                     ranks_describe(&absent).text);
    else if (!control_has_failed(control) && quorum_is_reached(bootstrap->quorum, true))
        make_roster(bootstrap);
    free(absent.items);
}
