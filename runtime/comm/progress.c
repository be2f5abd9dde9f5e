/* A worker's progress thread. It answers peers, opens connections, and watches for failures and
 * timeouts. Opening a connection calls CUDA and can block, so messages are left to the proxy. */
#include "comm.h"
#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* How soon to look again whether a halted executor has returned. */
static const double executor_stop_s = 0.01;

/* A peer that fails takes its memory with it. Its own report of the failure should come first. */
static const double explanation_s = 0.25;

typedef struct progress_loop {
    struct worker *worker;
    poll_set poll_set;
} progress_loop;

static void open_device(worker *worker)
{
    status status;
    device *device = worker->config.backend->open(worker->config.gpu, &status);
    struct status bad_setting = {0};
    const transport_states transports =
        worker->config.transport ? 0 : transports_survey(&bad_setting);
    const rank_nic nic =
        transport_find_nic(worker->config.transport, transports, device ? device->bus_id : "");
    worker_lock(worker);
    worker->transports = transports;
    worker->nic = nic;
    if (bad_setting.code)
        sync_fail_locally(&worker->sync, &bad_setting, 0);
    if (device) {
        device->wakeup_fd = worker->sync.wakeup_fd;
        worker->connections.device = worker->queue.device = worker->queue.captures.device = device;
        worker->device = device;
    } else {
        sync_fail_locally(&worker->sync, &status, 0);
    }
}

static bool deliver_handshake(worker *worker, const frame *frame, const void *payload)
{
    status status;
    if (worker->sync.failed || worker->sync.state != RUNNING)
        return true;
    if (!worker->connections.peers)
        return false;
    if (!connections_on_frame(&worker->connections, frame, payload, &status))
        sync_fail_locally(&worker->sync, &status, explanation_s);
    return true;
}

/* Returns false to defer the frame. */
static bool deliver(worker *worker, const pending_frame *pending_frame)
{
    const frame *frame = &pending_frame->frame;
    if (frame->kind == FRAME_OFFER || frame->kind == FRAME_JOINED)
        return deliver_handshake(worker, frame, pending_frame->payload);
    for (int i = 0; i < worker->comms.count; i++)
        if (worker->comms.items[i]->control.id == frame->subject)
            return comm_on_frame(worker->comms.items[i], frame, pending_frame->payload);
    return true;
}

/* One frame may make its recipient ready for an earlier one. */
static void deliver_pending(worker *worker)
{
    for (int before = -1; worker->pending_frames.count && worker->pending_frames.count != before;) {
        int kept = 0;
        before = worker->pending_frames.count;
        for (int i = 0; i < before; i++) {
            const pending_frame pending_frame = worker->pending_frames.items[i];
            if (deliver(worker, &pending_frame))
                free(pending_frame.payload);
            else
                worker->pending_frames.items[kept++] = pending_frame;
        }
        worker->pending_frames.count = kept;
    }
}

/* Fails the communicators that an error of the proxy concerns. */
static void check_network(worker *worker)
{
    int peer;
    status error;
    if (!worker->connections.proxy || worker->sync.failed ||
        !proxy_take_error(worker->connections.proxy, &peer, &error))
        return;
    if (peer == TUTTI_NOBODY)
        sync_fail_locally(&worker->sync, &error, 0);
    for (int i = 0; peer != TUTTI_NOBODY && i < worker->comms.count; i++) {
        tutti_comm *comm = worker->comms.items[i];
        const int rank = control_rank_of(&comm->control, peer);
        if (rank != TUTTI_NOBODY)
            control_suspect_path(&comm->control, rank, error.message);
    }
}

/* An executor that is still running may yet ring the proxy's doorbell. */
static bool leave_network(worker *worker)
{
    return !(worker->connections.proxy && worker->queue.is_launching) &&
           connections_leave(&worker->connections, !worker->sync.failed);
}

/* Streams open only some at a time. A frame that is still waiting for one may be what lets a peer's
 * destroy succeed, so the worker does not leave it behind. */
static bool has_unsent_frames(const worker *worker)
{
    for (int i = 0; i < worker->send_streams.all.count; i++)
        if (!send_stream_is_flushed(worker->send_streams.all.items[i]))
            return true;
    return false;
}

/* Does all that is due, and returns the next deadline. */
static double poll_all(progress_loop *progress, double now_s)
{
    worker *worker = progress->worker;
    double alarm_s = worker->sync.has_activity ? now_s + TICK_S : INFINITY;
    worker->sync.has_activity = false;

    deliver_pending(worker);
    queue_connect_next(&worker->queue);
    check_network(worker);
    const double queue_due_s = fmin(queue_poll(&worker->queue, now_s),
                                    graph_captures_poll(&worker->queue.captures, now_s));
    for (int i = 0; i < worker->comms.count; i++) {
        const double due_s = comm_poll(worker->comms.items[i], now_s);
        alarm_s = MIN(alarm_s, due_s);
    }
    return MIN(alarm_s, queue_due_s);
}

static void sleep_until(progress_loop *progress, double alarm_s)
{
    worker *worker = progress->worker;
    worker->sync.alarm_s = alarm_s;
    worker_unlock(worker);
    env->poll(progress->poll_set.items, progress->poll_set.count, alarm_s);
    worker->sync.doorbell = AWAKE;
    while (worker->sync.lock_waiters)
        env->yield();
    pthread_mutex_lock(&worker->sync.lock);
}

static void serve(progress_loop *progress, int wakeup_fd)
{
    worker *worker = progress->worker;
    const poll_set *list = &progress->poll_set;
    status status;
    if (poll_set_saw(list, wakeup_fd, POLLIN))
        env->receive(worker->sync.wakeup_fd, &(uint64_t){0}, sizeof(uint64_t));
    if (!recv_streams_serve(&worker->recv_streams, list, &status))
        sync_fail_locally(&worker->sync, &status, 0);
    send_streams_serve(&worker->send_streams, list);
}

void *worker_progress(void *context)
{
    worker *worker = context;
    progress_loop progress = {.worker = worker};
    poll_set *list = &progress.poll_set;
    open_device(worker);

    for (;;) {
        const double now_s = env->now_s();
        worker->sync.doorbell = ASLEEP;
        double alarm_s = poll_all(&progress, now_s);
        const bool leaves = worker->sync.state == STOPPING;
        const bool is_quiet = leaves && leave_network(worker);
        if (leaves && !is_quiet)
            alarm_s = MIN(alarm_s, now_s + executor_stop_s);

        list->count = 0;
        const int wakeup_fd = poll_set_add(list, worker->sync.wakeup_fd, POLLIN);
        recv_streams_watch(&worker->recv_streams, list);
        if (send_streams_watch(&worker->send_streams, list))
            alarm_s = now_s;
        if (is_quiet && !has_unsent_frames(worker))
            worker->stop_by_s = MIN(worker->stop_by_s, now_s + LINGER_S);
        if (leaves && (now_s >= worker->stop_by_s ||
                       (is_quiet && send_streams_are_done(&worker->send_streams))))
            break;
        sleep_until(&progress, leaves ? MIN(alarm_s, worker->stop_by_s) : alarm_s);
        serve(&progress, wakeup_fd);
    }
    recv_streams_close(&worker->recv_streams);
    send_streams_close(&worker->send_streams);
    worker_unlock(worker);
    free(list->items);
    return NULL;
}
