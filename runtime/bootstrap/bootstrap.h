/* How a new communicator's ranks learn each other's addresses: the roster.
 *
 * Ranks check in with a root, which floods the roster once all have. Meanwhile the root has them
 * watch each other in a tree, so that a death is noticed though nobody holds a stream to everyone.
 * The check-ins may come by way of a relay. A split needs none of this: its child gets the roster
 * from its parent. */
#pragma once

#include "health/quorum.h"
#include "unique_id.h"

/* Until the roster comes, a rank goes by its rank in the parent or, with no parent, by its own. */
typedef struct roster_entry {
    struct address address;
    int32_t parent_rank;
} roster_entry;

typedef struct bootstrap_peer {
    enum { ABSENT, ARRIVED, EXCLUDED } state;
    struct address shrink_address; /* where it would listen as a shrink's root */
    struct address address;        /* once it has arrived */
    struct send_stream *probe;
} bootstrap_peer;

typedef struct bootstrap {
    control_plane *control;
    int *listener; /* where the worker accepts check-ins */

    enum { BOOTSTRAP_OVER, BY_UNIQUE_ID, OF_SURVIVORS, AFTER_SPLIT } kind;
    struct quorum *quorum; /* of a shrink, or NULL */
    const voter_record *record;
    bootstrap_peer *peers; /* on the root, and on every survivor */
    int root;
    ARRAY(int) arrivals;

    /* Who is told when this rank times out: the root or its relay, or a split's parent. */
    struct address coordinator;
    uint64_t coordinator_id, coordinator_sequence;

    struct send_stream *to_root; /* until the root has answered */
    bool may_listen_later;       /* so a refusal does not mean that the root has gone */
    bool has_relay;              /* `to_root` leads to a relay, and the root checks in there too */
    bool is_answered;
    double retry_s, overdue_s;
} bootstrap;

/* Each begins a bootstrap whose `control` and `listener` are set, and for a shrink its `quorum` and
 * `record` too. */
bool bootstrap_by_unique_id(bootstrap *bootstrap, const unique_id *unique_id, status *status);
bool bootstrap_of_survivors(bootstrap *bootstrap, const control_plane *parent, int parent_listener,
                            tutti_group excluded, status *status);
void bootstrap_after_split(bootstrap *bootstrap, const control_plane *parent);

/* `on_frame` returns false to defer the frame. `poll` returns its next deadline. */
bool bootstrap_on_frame(bootstrap *bootstrap, const frame *frame, const void *payload);
double bootstrap_poll(bootstrap *bootstrap, double timeout_s, double now_s);

/* Passes the communicator's failure on to the ranks that are not yet in its overlay. */
void bootstrap_fail(bootstrap *bootstrap, bool is_found_here);
void bootstrap_end(bootstrap *bootstrap);

/* ---- Between bootstrap.c and bootstrap_root.c ---- */

typedef struct check_in {
    struct address address;
    int32_t ranks;
    int32_t dead[]; /* in a shrink, the ranks that this one knows to be dead */
} check_in;

void root_begin(bootstrap *bootstrap);
void root_admit(bootstrap *bootstrap, int number, const check_in *joiner, uint64_t earlier_shrinks);
void root_poll(bootstrap *bootstrap);
void root_give_up(bootstrap *bootstrap, double timeout_s);
void bootstrap_take_roster(bootstrap *bootstrap, const roster_entry *roster, int ranks);
