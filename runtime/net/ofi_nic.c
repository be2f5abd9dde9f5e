/* Opening a libfabric endpoint, registering memory with it, and reading its queues. */
#include "ofi_nic.h"

#include "numbers.h"
#include "system/log.h"

#undef reject /* which <rdma/fi_cm.h> has as a member */
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* The library that is loaded is often newer than the headers, which may lack these two options of
 * an endpoint. A library that lacks them refuses them. */
enum { OPTION_CUDA_API = 10, OPTION_SHARED_MEMORY = 11 };
#if FI_MAJOR_VERSION >= 2
_Static_assert((int)OPTION_CUDA_API == (int)FI_OPT_CUDA_API_PERMITTED &&
                   (int)OPTION_SHARED_MEMORY == (int)FI_OPT_SHARED_MEMORY_PERMITTED,
               "libfabric keeps its options' numbers");
#endif

/* Whether a call of libfabric's has succeeded. */
static bool did(const ofi_nic *nic, const char *action, int result, status *status)
{
    return result == 0 ||
           fail(status, "cannot %s on %s: %s%s", action, nic->name, libfabric.strerror(-result),
                result == -FI_ENOMEM ? "; try 'ulimit -l unlimited'" : "");
}

/* ---- Opening ---- */

/* EFA drops the completions that overflow its queue, and before libfabric 2.3 that holds only
 * 1,024. AWS's plugin for NCCL asks for this many. Other providers' own sizes are enough. */
enum { EFA_COMPLETIONS = 12288 };

/* A descriptor costs interrupts, and while a kernel runs the proxy polls anyway. EFA has none if it
 * could use shared memory. */
static int open_completions(ofi_nic *nic, bool wants_descriptor)
{
    const bool is_efa = strcmp(nic->info->fabric_attr->prov_name, "efa") == 0;
    struct fi_cq_attr shape = {
        .size = is_efa ? EFA_COMPLETIONS : 0, .format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
    if (wants_descriptor && fi_cq_open(nic->domain, &shape, &nic->completions, NULL) == 0)
        return fi_control(&nic->completions->fid, FI_GETWAIT, &nic->wait_fd);
    nic->completions = NULL;
    shape.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(nic->domain, &shape, &nic->completions, NULL);
}

static int forbid(const ofi_nic *nic, int option)
{
    return fi_setopt(&nic->endpoint->fid, FI_OPT_ENDPOINT, option, &(bool){false}, sizeof(bool));
}

/* A provider may copy small messages into a GPU with CUDA, which the proxy must never call. And a
 * flush that went through shared memory would flush nothing. */
static bool restrict_endpoint(const ofi_nic *nic, const network *network, status *status)
{
    forbid(nic, OPTION_SHARED_MEMORY);
    return !network->reaches_device ||
           did(nic, "keep libfabric from calling CUDA", forbid(nic, OPTION_CUDA_API), status);
}

/* Without an event queue, EFA aborts the process at an error that belongs to no operation. */
static int bind_queues(const ofi_nic *nic)
{
    int result = fi_ep_bind(nic->endpoint, &nic->events->fid, 0);
    result = result ? result : fi_ep_bind(nic->endpoint, &nic->peers->fid, 0);
    return result ? result
                  : fi_ep_bind(nic->endpoint, &nic->completions->fid, FI_TRANSMIT | FI_RECV);
}

bool ofi_nic_open(ofi_nic *nic, const struct fi_info *entry, const network *network,
                  const char *name, status *status)
{
    const device *device = network->config.device;
    snprintf(nic->name, sizeof nic->name, "%s", name);
    nic->wait_fd = NO_DESCRIPTOR;
    struct fi_info *info = nic->info = libfabric.dupinfo(entry);
    if (!info)
        return out_of_memory(status);
    /* Slingshot's CQ data is for sends. It refuses writes with it unless it is set up specially. */
    nic->has_cq_data = info->domain_attr->cq_data_size >= sizeof(uint32_t) &&
                       strcmp(info->fabric_attr->prov_name, "cxi") != 0;
    struct fi_eq_attr event_shape = {.wait_obj = FI_WAIT_NONE};
    struct fi_av_attr peers_shape = {.type = info->domain_attr->av_type};
    size_t name_bytes = sizeof nic->own_name;
    return (!network->reaches_device || device->backend->find(&(int){0}, &nic->gpu, status)) &&
           did(nic, "open libfabric's fabric",
               libfabric.fabric(info->fabric_attr, &nic->fabric, NULL), status) &&
           did(nic, "open libfabric's domain", fi_domain(nic->fabric, info, &nic->domain, NULL),
               status) &&
           did(nic, "create an event queue",
               fi_eq_open(nic->fabric, &event_shape, &nic->events, NULL), status) &&
           did(nic, "create a completion queue", open_completions(nic, !*device->bus_id), status) &&
           did(nic, "create an address vector",
               fi_av_open(nic->domain, &peers_shape, &nic->peers, NULL), status) &&
           did(nic, "create an endpoint", fi_endpoint(nic->domain, info, &nic->endpoint, NULL),
               status) &&
           did(nic, "bind an endpoint's queues", bind_queues(nic), status) &&
           restrict_endpoint(nic, network, status) &&
           did(nic, "enable an endpoint", fi_enable(nic->endpoint), status) &&
           did(nic, "get an endpoint's name",
               fi_getname(&nic->endpoint->fid, &nic->own_name, &name_bytes), status);
}

#define CLOSE(object) ((object) ? (void)fi_close(&(object)->fid) : (void)0)

static bool has_mode(const ofi_nic *nic, int mr_mode)
{
    return nic->info->domain_attr->mr_mode & mr_mode;
}

/* Memory that is bound to the endpoint must be closed before it. Any other must be closed after,
 * since the endpoint's receives still use it. */
void ofi_nic_close(ofi_nic *nic)
{
    if (!nic->info)
        return;
    if (!has_mode(nic, FI_MR_ENDPOINT))
        CLOSE(nic->endpoint);
    for (int i = 0; i < nic->registrations.count; i++)
        CLOSE(nic->registrations.items[i].key);
    if (has_mode(nic, FI_MR_ENDPOINT))
        CLOSE(nic->endpoint);
    CLOSE(nic->peers);
    CLOSE(nic->completions);
    CLOSE(nic->events);
    CLOSE(nic->domain);
    CLOSE(nic->fabric);
    libfabric.freeinfo(nic->info);
    free(nic->registrations.items);
}

bool ofi_nic_add_peer(ofi_nic *nic, const ofi_name *name, fi_addr_t *peer, status *status)
{
    const int added = fi_av_insert(nic->peers, name, 1, peer, 0, NULL);
    return added == 1 || did(nic, "add a peer's address", added ? added : -FI_EINVAL, status);
}

/* ---- Memory ---- */

/* EFA emulates a write with sends or reads where its device has none. */
static const uint64_t own_access = FI_SEND | FI_RECV | FI_READ | FI_WRITE;

static struct fid_mr *key_of(const ofi_nic *nic, region region)
{
    for (int i = nic->registrations.count - 1; i >= 0; i--)
        if (nic->registrations.items[i].start == region.start)
            return nic->registrations.items[i].key;
    return NULL;
}

/* Where the provider leaves the key to Tutti, it is all that keeps a stranger from the memory. */
static uint64_t random_key(const ofi_nic *nic)
{
    uint64_t key = 0;
    const size_t bytes = MIN(nic->info->domain_attr->mr_key_size, sizeof key);
    return getrandom(&key, bytes, 0) > 0 ? le64toh(key) : (uint64_t)nic->registrations.count;
}

/* The provider is given a GPU's address. Slingshot's and the newest of EFA's export it as a dma-buf
 * themselves, and EFA's up to libfabric 2.4 needs its peer-memory module. */
bool ofi_nic_register(ofi_nic *nic, region region, bool is_on_gpu, bool is_for_peers,
                      status *status)
{
    if (key_of(nic, region))
        return true;
    /* Slingshot's provider copies the whole of its own struct, which may be a later, longer one. */
    const struct {
        struct fi_mr_attr attributes;
        char later_ones[64];
    } request = {
        .attributes = {.mr_iov = &(struct iovec){region.start, region.bytes},
                       .iov_count = 1,
                       .access = own_access | (is_for_peers ? FI_REMOTE_WRITE | FI_REMOTE_READ : 0),
                       .requested_key = has_mode(nic, FI_MR_PROV_KEY) ? 0 : random_key(nic),
                       .iface = is_on_gpu ? FI_HMEM_CUDA : FI_HMEM_SYSTEM,
                       .device.cuda = is_on_gpu ? nic->gpu : 0}};
    struct fid_mr *key = NULL;
    if (!did(nic, "register memory", fi_mr_regattr(nic->domain, &request.attributes, 0, &key),
             status))
        return false;
    if ((!has_mode(nic, FI_MR_ENDPOINT) ||
         (did(nic, "bind memory", fi_mr_bind(key, &nic->endpoint->fid, 0), status) &&
          did(nic, "enable memory", fi_mr_enable(key), status))) &&
        (array_append(&nic->registrations, (ofi_registration){region.start, key}) ||
         out_of_memory(status)))
        return true;
    CLOSE(key);
    return false;
}

ofi_memory ofi_nic_memory(const ofi_nic *nic, region region, const void *place)
{
    struct fid_mr *key = key_of(nic, region);
    const uintptr_t base = has_mode(nic, FI_MR_VIRT_ADDR) ? 0 : (uintptr_t)region.start;
    return key ? (ofi_memory){fi_mr_desc(key), fi_mr_key(key), (uintptr_t)place - base}
               : (ofi_memory){0};
}

/* ---- Completions ---- */

void ofi_nic_fail(const ofi_nic *nic, network *network, int error)
{
    if (!network->error.code)
        status_set(&network->error, STATUS_FAILED, "%s says: %s", nic->name,
                   libfabric.strerror(error));
}

static bool take_error(ofi_nic *nic, ofi_completion_handler *handle, network *network)
{
    struct fi_cq_err_entry entry = {0};
    if (fi_cq_readerr(nic->completions, &entry, 0) != 1)
        return false;
    char text[384], details[256] = "";
    const char *said = entry.prov_errno ? fi_cq_strerror(nic->completions, entry.prov_errno,
                                                         entry.err_data, details, sizeof details)
                                        : NULL;
    snprintf(text, sizeof text, said ? "%s (%s)" : "%s", libfabric.strerror(entry.err), said);
    /* A peer whose write fails gets an error of its own. */
    if (entry.op_context && !(entry.flags & FI_REMOTE_WRITE))
        handle(network, &(ofi_completion){entry.op_context, .error = text});
    else
        log_line(LOG_INFO, network->config.rank, "%s says: %s", nic->name, text);
    return true;
}

void ofi_nic_complete(ofi_nic *nic, ofi_completion_handler *handle, network *network)
{
    struct fi_cq_data_entry done[32];
    ssize_t count;
    do {
        count = fi_cq_read(nic->completions, done, COUNT_OF(done));
        for (const struct fi_cq_data_entry *entry = done; entry < done + MAX(count, 0); entry++)
            handle(network,
                   &(ofi_completion){entry->flags & FI_REMOTE_WRITE ? NULL : entry->op_context,
                                     .data = (uint32_t)entry->data});
    } while (count == COUNT_OF(done) || (count == -FI_EAVAIL && take_error(nic, handle, network)));
    if (count < 0 && count != -FI_EAGAIN && count != -FI_EAVAIL)
        ofi_nic_fail(nic, network, (int)-count);
}

bool ofi_nic_watch(ofi_nic *nic, poll_set *list, network *network)
{
    struct fi_eq_err_entry entry = {0};
    if (fi_eq_readerr(nic->events, &entry, 0) > 0) {
        ofi_nic_fail(nic, network, entry.err);
        return false;
    }
    if (nic->wait_fd == NO_DESCRIPTOR)
        return true;
    poll_set_add(list, nic->wait_fd, POLLIN);
    const int result = fi_trywait(nic->fabric, &(struct fid *){&nic->completions->fid}, 1);
    if (result && result != -FI_EAGAIN)
        nic->wait_fd = NO_DESCRIPTOR; /* the provider cannot say when it is safe to sleep */
    return !result;
}
