/* The bootstrap, as every rank takes part in it. */
#include "bootstrap.h"

#include "health/diagnosis.h"
#include "numbers.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* How often a rank tries again to check in where nobody listens yet. */
static const double check_in_retry_s = 0.05;

/* The coordinator knows who is missing, but may have to finish a diagnosis first. */
static const double coordinator_s = DIAGNOSIS_S + 0.2;

/* A relay ends when its root does, whose own report of the cause should come first. */
static const double root_report_s = 0.25;

static bool allocate_peers(bootstrap *bootstrap, status *status)
{
    bootstrap->peers = calloc((size_t)bootstrap->control->ranks, sizeof(bootstrap_peer));
    return bootstrap->peers || out_of_memory(status);
}

static void send_check_in(bootstrap *bootstrap)
{
    control_plane *control = bootstrap->control;
    const rank_list dead = bootstrap->quorum ? voter_dead_ranks(bootstrap->record) : (rank_list){0};
    const size_t bytes = sizeof(check_in) + (size_t)dead.count * sizeof(int32_t);
    check_in *self = malloc(bytes);
    send_stream_drop(&bootstrap->to_root);
    bootstrap->retry_s = 0;
    if (self) {
        *self = (check_in){control->address, control->ranks};
        for (int i = 0; i < dead.count; i++)
            self->dead[i] = dead.items[i];
        bootstrap->to_root = send_stream_hold(control->send_streams, &bootstrap->coordinator);
        send_stream_post(bootstrap->to_root,
                         (frame){FRAME_CHECK_IN, control->rank, control->id,
                                 quorum_check_in(bootstrap->quorum), bytes},
                         self);
    } else {
        control_out_of_memory(control);
    }
    free(self);
    free(dead.items);
}

/* The id's listener passes to the worker, so the id cannot be used again. */
static bool take_listener(int *listener, const unique_id *unique_id, status *status)
{
    address address_of_root = unique_id->address;
    if (unique_id->listener == NO_DESCRIPTOR) {
        *listener = env->listen(&address_of_root);
    } else if (env->listens_at(unique_id->listener, &address_of_root)) {
        *listener = env->duplicate(unique_id->listener);
        env->close(unique_id->listener);
    } else {
        return reject(status, "the id has been used, or was made for another process to be rank 0");
    }
    return *listener != NO_DESCRIPTOR ||
           fail(status, "cannot listen at %s: %s", address_format(&address_of_root).text,
                strerror(errno));
}

bool bootstrap_by_unique_id(bootstrap *bootstrap, const unique_id *unique_id, status *status)
{
    control_plane *control = bootstrap->control;
    bootstrap->kind = BY_UNIQUE_ID;
    bootstrap->coordinator = unique_id->address;
    bootstrap->coordinator_id = control->id;
    bootstrap->may_listen_later = unique_id->listener == NO_DESCRIPTOR;
    bootstrap->has_relay = unique_id->listener == LISTENER_OF_RELAY;
    const bool listens = control->rank == 0 && !bootstrap->has_relay;
    if ((control->rank == 0 && !allocate_peers(bootstrap, status)) ||
        (listens && !take_listener(bootstrap->listener, unique_id, status)))
        return false;
    (listens ? root_begin : send_check_in)(bootstrap);
    return true;
}

/* The first survivor is the root. */
static void find_root(bootstrap *bootstrap)
{
    while (bootstrap->peers[bootstrap->root].state == EXCLUDED)
        bootstrap->root++;
    bootstrap->coordinator = bootstrap->peers[bootstrap->root].shrink_address;
    send_stream_drop(&bootstrap->to_root);
    (bootstrap->root == bootstrap->control->rank ? root_begin : send_check_in)(bootstrap);
}

bool bootstrap_of_survivors(bootstrap *bootstrap, const control_plane *parent, int parent_listener,
                            tutti_group excluded, status *status)
{
    bootstrap->kind = OF_SURVIVORS;
    bootstrap->coordinator_id = bootstrap->control->id;
    if (!allocate_peers(bootstrap, status))
        return false;
    for (int rank = 0; rank < bootstrap->control->ranks; rank++)
        bootstrap->peers[rank].shrink_address = parent->members[rank].shrink_address;
    for (int i = 0; i < excluded.size; i++)
        bootstrap->peers[excluded.members[i]].state = EXCLUDED;
    const rank_list dead = voter_dead_ranks(bootstrap->record);
    for (int i = 0; i < dead.count; i++)
        bootstrap->peers[dead.items[i]].state = EXCLUDED;
    quorum_note_dead(bootstrap->quorum, dead.items, (size_t)dead.count);
    free(dead.items);

    int *listener = bootstrap->listener;
    *listener = env->duplicate(parent_listener);
    if (*listener == NO_DESCRIPTOR)
        return fail(status, "cannot open a descriptor: %s", strerror(errno));
    /* Ranks in the backlog may have given up since. The others will check in again. */
    for (int early; (early = env->accept(*listener)) != NO_DESCRIPTOR;)
        env->close(early);
    find_root(bootstrap);
    return true;
}

void bootstrap_after_split(bootstrap *bootstrap, const control_plane *parent)
{
    bootstrap->kind = AFTER_SPLIT;
    bootstrap->root = TUTTI_NOBODY;
    bootstrap->coordinator = parent->address;
    bootstrap->coordinator_id = parent->id;
    bootstrap->coordinator_sequence = parent->history.latest + 1;
}

static void drop_streams(bootstrap *bootstrap)
{
    send_stream_drop(&bootstrap->to_root);
    for (int i = 0; bootstrap->peers && i < bootstrap->control->ranks; i++)
        send_stream_cut(&bootstrap->peers[i].probe);
}

void bootstrap_end(bootstrap *bootstrap)
{
    drop_streams(bootstrap);
    free(bootstrap->peers);
    free(bootstrap->arrivals.items);
    *bootstrap = (struct bootstrap){.control = bootstrap->control,
                                    .listener = bootstrap->listener,
                                    .quorum = bootstrap->quorum};
}

void bootstrap_fail(bootstrap *bootstrap, bool is_found_here)
{
    control_plane *control = bootstrap->control;
    if (bootstrap->kind == BOOTSTRAP_OVER)
        return;
    for (int i = 1; i < bootstrap->arrivals.count; i++)
        failure_post(control, &bootstrap->peers[bootstrap->arrivals.items[i]].address, control->id);
    if (is_found_here && bootstrap->kind != AFTER_SPLIT && bootstrap->root != control->rank)
        failure_post(control, &bootstrap->coordinator, control->id);
    /* Survivors who come late should find the next attempt, and not this one. */
    if (bootstrap->kind == OF_SURVIVORS)
        descriptor_close(bootstrap->listener);
    drop_streams(bootstrap);
}

void bootstrap_take_roster(bootstrap *bootstrap, const roster_entry *roster, int ranks)
{
    control_plane *control = bootstrap->control;
    int rank = 0;
    while (rank < ranks && roster[rank].parent_rank != control->rank)
        rank++;
    for (int i = 0; i < ranks; i++)
        rank = roster[i].parent_rank < 0 || roster[i].parent_rank >= control->ranks ? ranks : rank;
    if (rank == ranks)
        return;
    if (!(control->members = calloc((size_t)ranks, sizeof(rank_info)))) {
        control_out_of_memory(control);
        return;
    }
    for (int i = 0; i < ranks; i++)
        control->members[i] = (rank_info){roster[i].address, .parent_rank = roster[i].parent_rank,
                                          .peer = TUTTI_NOBODY};

    int unwanted = TUTTI_NOBODY;
    for (int i = 0; bootstrap->kind == OF_SURVIVORS && i < ranks; i++)
        unwanted = bootstrap->peers[roster[i].parent_rank].state == EXCLUDED ? i : unwanted;
    const bool floods = bootstrap->kind != AFTER_SPLIT;
    bootstrap_end(bootstrap);
    control->rank = rank;
    control->ranks = ranks;
    control->phase = EXCHANGING_TOPOLOGY;
    control->suspicion.failure.result = TUTTI_OK;
    overlay_build(control);
    if (floods) {
        descriptor_close(bootstrap->listener);
        overlay_flood(control, FRAME_ROSTER, 0, roster, (size_t)ranks * sizeof *roster);
    }
    if (unwanted != TUTTI_NOBODY)
        control_fail(control, TUTTI_MISMATCH, &(rank_list){&unwanted, 1, 1},
                     "rank %d called shrink, though rank %d excludes it",
                     roster[unwanted].parent_rank, roster[rank].parent_rank);
    quorum_check_roster(bootstrap->quorum);
    if (!control_has_failed(control))
        control->hooks->on_roster(control->owner);
}

bool bootstrap_on_frame(bootstrap *bootstrap, const frame *frame, const void *payload)
{
    control_plane *control = bootstrap->control;
    const bool is_root = bootstrap->root == control->rank, failed = control_has_failed(control);
    if (frame->kind == FRAME_CHECK_IN && frame->bytes >= sizeof(check_in)) {
        quorum_note_dead(bootstrap->quorum, ((const check_in *)payload)->dead,
                         (frame->bytes - sizeof(check_in)) / sizeof(int32_t));
        if (failed && bootstrap->kind == BY_UNIQUE_ID)
            failure_post(control, &((const check_in *)payload)->address, control->id);
        else if (!failed && is_root && !bootstrap->arrivals.count)
            root_begin(bootstrap); /* its own check-in is back from the relay */
        else if (!failed && is_root)
            root_admit(bootstrap, frame->from, payload, frame->detail);
        return failed || is_root;
    }
    if (failed)
        return true;
    if (frame->kind == FRAME_WATCH && frame->bytes == sizeof(roster_entry)) {
        const roster_entry *watched = payload;
        bootstrap->is_answered = true;
        send_stream_drop(&bootstrap->to_root);
        overlay_add(control, watched->parent_rank, &watched->address);
    } else if (frame->kind == FRAME_ROSTER) {
        bootstrap_take_roster(bootstrap, payload, (int)(frame->bytes / sizeof(roster_entry)));
    } else if (frame->kind == FRAME_OVERDUE && frame->bytes == sizeof(double) && is_root) {
        root_give_up(bootstrap, *(const double *)payload);
    }
    return true;
}

/* Handles a lost stream to the root, and returns its next deadline. */
static double watch_root(bootstrap *bootstrap, double now_s)
{
    const int error = bootstrap->to_root ? send_stream_error(bootstrap->to_root) : 0;
    if (!error)
        return INFINITY;
    if (bootstrap->kind == OF_SURVIVORS && error == ECONNREFUSED) {
        bootstrap->peers[bootstrap->root].state = EXCLUDED;
        find_root(bootstrap);
        return now_s;
    }
    if (bootstrap->has_relay && error_means_gone(error)) {
        control_suspect(bootstrap->control, root_report_s, TUTTI_RANK_LOST, TUTTI_NOBODY,
                        "the id has been used, or rank 0 or the process that made the id has died "
                        "or left");
        return INFINITY;
    }
    if (!error_means_gone(error) ||
        (bootstrap->kind == BY_UNIQUE_ID && !bootstrap->may_listen_later)) {
        control_suspect_loss(bootstrap->control, bootstrap->root, error);
        return INFINITY;
    }
    bootstrap->retry_s = bootstrap->retry_s > 0 ? bootstrap->retry_s : now_s + check_in_retry_s;
    if (now_s < bootstrap->retry_s)
        return bootstrap->retry_s;
    send_check_in(bootstrap);
    return now_s;
}

static double check_timeout(bootstrap *bootstrap, double timeout_s, double now_s)
{
    control_plane *control = bootstrap->control;
    if (bootstrap->overdue_s == 0 && now_s < control->created_s + timeout_s)
        return control->created_s + timeout_s;
    if (bootstrap->root == control->rank) {
        root_give_up(bootstrap, timeout_s);
        return INFINITY;
    }
    if (bootstrap->overdue_s == 0) {
        bootstrap->overdue_s = now_s;
        send_streams_post(control->send_streams, &bootstrap->coordinator,
                          (frame){FRAME_OVERDUE, control->rank, bootstrap->coordinator_id,
                                  bootstrap->coordinator_sequence, sizeof timeout_s},
                          &timeout_s);
    }
    if (now_s < bootstrap->overdue_s + coordinator_s)
        return bootstrap->overdue_s + coordinator_s;
    if (bootstrap->kind == AFTER_SPLIT)
        control_fail(control, TUTTI_TIMED_OUT, NULL, "split timed out after %g s", timeout_s);
    else
        control_fail(control, TUTTI_TIMED_OUT, &(rank_list){&bootstrap->root, 1, 1},
                     "set-up timed out after %g s: rank %d %s at %s", timeout_s, bootstrap->root,
                     bootstrap->is_answered ? "no longer answers"
                                            : "never arrived, or does not answer",
                     address_format(&bootstrap->coordinator).text);
    return INFINITY;
}

double bootstrap_poll(bootstrap *bootstrap, double timeout_s, double now_s)
{
    control_plane *control = bootstrap->control;
    if (bootstrap->kind == BOOTSTRAP_OVER)
        return INFINITY;
    const double due_s = watch_root(bootstrap, now_s);
    if (bootstrap->root == control->rank && !control_has_failed(control))
        root_poll(bootstrap);
    return bootstrap->kind != BOOTSTRAP_OVER && !control_has_failed(control)
               ? fmin(due_s, check_timeout(bootstrap, timeout_s, now_s))
               : INFINITY;
}
