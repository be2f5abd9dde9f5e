/* Opening an RDMA port, registering memory with it, and polling its completion queues. */
#include "nic.h"

#include "numbers.h"
#include "rdma_network.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* A queue pair that fails completes all that it holds: its receives, and two requests a message. */
enum { COMPLETIONS_A_QUEUE_PAIR = 3 * MAX_SLOTS };

/* The completion of the notification that follows a message is what orders it. Only a loopback
 * queue pair allows reads. */
static const unsigned slot_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                    IBV_ACCESS_REMOTE_READ | IBV_ACCESS_RELAXED_ORDERING;

static bool cannot(const nic *nic, const char *action, status *status)
{
    return fail(status, "cannot %s on %s: %s%s", action, nic->port.name, strerror(errno),
                errno == ENOMEM ? "; try 'ulimit -l unlimited'" : "");
}

/* The verbs library keeps its own queues from children if it is asked before anything in the
 * process is registered. */
static void protect_from_forks(void)
{
    ibv_fork_init();
}

bool nic_open(nic *nic, status *status)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, protect_from_forks);
    struct ibv_device **devices = ibv_get_device_list(NULL);
    errno = ENODEV;
    for (int i = 0; devices && devices[i] && !nic->context; i++)
        if (strcmp(ibv_get_device_name(devices[i]), nic->port.device) == 0)
            nic->context = ibv_open_device(devices[i]);
    const bool opened = (nic->context && (nic->domain = ibv_alloc_pd(nic->context)) &&
                         (nic->events = ibv_create_comp_channel(nic->context)) &&
                         fcntl(nic->events->fd, F_SETFL, O_NONBLOCK) == 0) ||
                        cannot(nic, "start verbs", status);
    if (devices)
        ibv_free_device_list(devices);
    return opened;
}

static void free_cq_group(cq_group *cq_group)
{
    if (cq_group->completions)
        ibv_destroy_cq(cq_group->completions);
    if (cq_group->key)
        ibv_dereg_mr(cq_group->key);
    munmap(cq_group, sizeof *cq_group);
}

void nic_close(nic *nic)
{
    for (int i = 0; i < nic->cq_groups.count; i++)
        free_cq_group(nic->cq_groups.items[i]);
    for (int i = 0; i < nic->registrations.count; i++)
        ibv_dereg_mr(nic->registrations.items[i].key);
    free(nic->cq_groups.items);
    free(nic->registrations.items);
    if (nic->events)
        ibv_destroy_comp_channel(nic->events);
    if (nic->domain)
        ibv_dealloc_pd(nic->domain);
    if (nic->context)
        ibv_close_device(nic->context);
}

/* ---- Memory ---- */

/* With nvidia-peermem, a GPU's address is registered like any other. */
static struct ibv_mr *pin(nic *nic, region region)
{
    const uint64_t start = (uintptr_t)region.start;
    struct ibv_mr *key = region.dma_buf == NO_DESCRIPTOR
                             ? NULL
                             : ibv_reg_dmabuf_mr(nic->domain, 0, region.bytes, start,
                                                 region.dma_buf, (int)slot_access);
    nic->uses_dma_buf = key;
    return key ? key
               : ibv_reg_mr_iova2(nic->domain, region.start, region.bytes, start, slot_access);
}

const struct ibv_mr *nic_key(const nic *nic, region region)
{
    for (int i = nic->registrations.count - 1; i >= 0; i--)
        if (nic->registrations.items[i].start == region.start)
            return nic->registrations.items[i].key;
    return NULL;
}

bool nic_register(nic *nic, region region, status *status)
{
    if (nic_key(nic, region))
        return true;
    struct ibv_mr *key = pin(nic, region);
    if (key && array_append(&nic->registrations, (registration){region.start, key}))
        return true;
    cannot(nic, "register memory", status);
    if (key)
        ibv_dereg_mr(key);
    return false;
}

/* ---- Completions ---- */

static bool add_cq_group(nic *nic, status *status)
{
    cq_group *cq_group = pages_for_nic(sizeof *cq_group);
    if (!cq_group)
        return out_of_memory(status);
    if ((cq_group->key = ibv_reg_mr(nic->domain, cq_group->notifications,
                                    sizeof cq_group->notifications, IBV_ACCESS_LOCAL_WRITE)) &&
        (cq_group->completions =
             ibv_create_cq(nic->context, CQ_GROUP_QUEUE_PAIRS * COMPLETIONS_A_QUEUE_PAIR, cq_group,
                           nic->events, 0)) &&
        array_append(&nic->cq_groups, cq_group))
        return true;
    cannot(nic, "create a completion queue", status);
    free_cq_group(cq_group);
    return false;
}

cq_group *nic_make_room(nic *nic, status *status)
{
    const int count = nic->cq_groups.count;
    if ((!count || nic->cq_groups.items[count - 1]->taken == CQ_GROUP_QUEUE_PAIRS) &&
        !add_cq_group(nic, status))
        return NULL;
    cq_group *last = nic->cq_groups.items[nic->cq_groups.count - 1];
    last->taken++;
    return last;
}

void nic_watch(nic *nic, poll_set *list)
{
    struct ibv_cq *completions;
    for (void *cq_group; ibv_get_cq_event(nic->events, &completions, &cq_group) == 0;) {
        ibv_ack_cq_events(completions, 1);
        ((struct cq_group *)cq_group)->is_armed = false;
    }
    for (int i = 0; i < nic->cq_groups.count; i++) {
        cq_group *cq_group = nic->cq_groups.items[i];
        cq_group->is_armed =
            cq_group->is_armed || ibv_req_notify_cq(cq_group->completions, false) == 0;
    }
    poll_set_add(list, nic->events->fd, POLLIN);
}

bool nic_complete(nic *nic, completion_handler *handle, network *network)
{
    bool found = false;
    struct ibv_wc done[32];
    for (int i = 0; i < nic->cq_groups.count; i++) {
        struct ibv_cq *completions = nic->cq_groups.items[i]->completions;
        for (int count; (count = ibv_poll_cq(completions, COUNT_OF(done), done)) > 0; found = true)
            for (int j = 0; j < count; j++)
                handle(network, &done[j]);
    }
    return found;
}
