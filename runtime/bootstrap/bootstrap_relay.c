/* The thread that passes check-ins on to rank 0. */
#include "bootstrap_relay.h"

#include "bootstrap.h"
#include "net/recv_streams.h"
#include "system/log.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* After the roster, how long the ranks get to hang up. One that had yet to hear from rank 0 would
 * take a closed stream for a failure. */
static const double hang_up_s = 10;

typedef struct kept_frame {
    struct frame frame;
    void *payload;
} kept_frame;

typedef struct relay {
    struct recv_streams recv_streams;
    struct send_streams send_streams;
    struct send_stream *to_root; /* NULL until rank 0 has checked in */
    ARRAY(kept_frame) kept;
    double end_s; /* infinite until the roster has been made */
    struct status error;
} relay;

static void pass_on_kept(relay *relay)
{
    for (int i = 0; i < relay->kept.count; i++) {
        send_stream_post(relay->to_root, relay->kept.items[i].frame, relay->kept.items[i].payload);
        free(relay->kept.items[i].payload);
    }
    relay->kept.count = 0;
}

static void on_frame(void *context, const frame *frame, void *payload)
{
    relay *relay = context;
    if (frame->kind == FRAME_ROSTER) {
        descriptor_close(&relay->recv_streams.listeners[OWN_LISTENER]);
        relay->end_s = env->now_s() + hang_up_s;
    } else if (relay->to_root) {
        send_stream_post(relay->to_root, *frame, payload);
    } else if (frame->kind == FRAME_CHECK_IN && frame->from == 0 &&
               frame->bytes >= sizeof(check_in)) {
        relay->to_root = send_stream_hold(&relay->send_streams, &((check_in *)payload)->address);
        if (!relay->to_root)
            (void)out_of_memory(&relay->error);
        send_stream_post(relay->to_root, *frame, payload);
        pass_on_kept(relay);
    } else if (array_append(&relay->kept, (kept_frame){*frame, payload})) {
        return;
    } else {
        (void)out_of_memory(&relay->error);
    }
    free(payload);
}

static bool is_over(const relay *relay)
{
    if (isfinite(relay->end_s))
        return !relay->recv_streams.all.count || env->now_s() >= relay->end_s;
    return relay->error.code || (relay->to_root && send_stream_error(relay->to_root));
}

static void relay_free(relay *relay)
{
    recv_streams_close(&relay->recv_streams);
    send_streams_free(&relay->send_streams);
    for (int i = 0; i < relay->kept.count; i++)
        free(relay->kept.items[i].payload);
    free(relay->kept.items);
    free(relay);
}

static void *serve(void *context)
{
    relay *relay = context;
    poll_set list = {0};
    for (;;) {
        list.count = 0;
        recv_streams_watch(&relay->recv_streams, &list);
        send_streams_watch(&relay->send_streams, &list);
        if (is_over(relay))
            break;
        env->poll(list.items, list.count, relay->end_s);
        recv_streams_serve(&relay->recv_streams, &list, &relay->error);
        send_streams_serve(&relay->send_streams, &list);
    }
    if (relay->error.code)
        log_line(LOG_NONE, TUTTI_NOBODY, "the ranks cannot meet at this process's id: %s",
                 relay->error.message);
    free(list.items);
    relay_free(relay);
    return NULL;
}

bool relay_start(unique_id *unique_id, status *status)
{
    /* Unlike the id's own descriptor, a duplicate is closed in a forked child. */
    int listener = env->duplicate(unique_id->listener);
    relay *relay = listener == NO_DESCRIPTOR ? NULL : malloc(sizeof *relay);
    if (!relay)
        status_set(status, STATUS_FAILED, "cannot serve an id: %s", strerror(errno));
    env->close(unique_id->listener);
    unique_id->listener = LISTENER_OF_RELAY;
    if (!relay) {
        descriptor_close(&listener);
        return false;
    }
    *relay = (struct relay){.recv_streams = {.token = unique_id->token,
                                             .listeners = {listener, NO_DESCRIPTOR},
                                             .control = {.context = relay, .deliver = on_frame}},
                            .send_streams = {.token = unique_id->token},
                            .end_s = INFINITY};
    pthread_t thread;
    if (!env->spawn(&thread, serve, relay)) {
        status_set(status, STATUS_FAILED, "cannot start a thread: %s", strerror(errno));
        relay_free(relay);
        return false;
    }
    pthread_detach(thread);
    return true;
}
