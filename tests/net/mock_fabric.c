/* The objects and operations of the mock libfabric. One lock guards them all. */
#include "mock_fabric.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "array.h"
#include "numbers.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The queues are short, so that they fill. */
enum { SEND_QUEUE = 24, RECEIVE_QUEUE = 4, MAX_DOMAINS = 256, MAX_KEYS = 16 };
enum { OPTION_CUDA_API = 10 };

mock_fabric mock;

typedef struct key {
    struct fid_mr fid;
    struct domain *domain;
    char *start;
    size_t bytes;
    uint64_t access;
    bool is_open, is_bound, is_enabled, is_on_gpu;
} key;

typedef struct operation {
    uint64_t flags, data, number; /* the flags say which kind it is */
    struct domain *from;
    void *context;
    char *source, *copy, *target;
    size_t bytes;
    bool is_to_gpu, has_landed, has_completed;
} operation;

/* A domain has one of everything. */
typedef struct domain {
    struct fid_domain fid;
    struct fid_ep endpoint;
    struct fid_cq queue;
    struct fid_av peers;
    int nic, sends, polls, key_count;
    bool is_enabled, may_call_cuda, has_events, knows[MAX_DOMAINS];
    key keys[MAX_KEYS];
    ARRAY(operation) receives, incoming;
    ARRAY(operation) unflushed; /* writes that the GPU cannot see until a read has followed them */
    ARRAY(struct fi_cq_err_entry) completions;
} domain;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static domain domains[MAX_DOMAINS];
static int domain_count;
static uint64_t draws, operations;

#define DOMAIN_OF(pointer, member) \
    ((struct domain *)((char *)(pointer)-offsetof(struct domain, member)))

static bool demand(bool holds, const char *rule)
{
    if (!holds && !*mock.violation)
        snprintf(mock.violation, sizeof mock.violation, "%s", rule);
    return holds;
}

static ssize_t unlocked(ssize_t result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

void mock_fabric_cut(void)
{
    pthread_mutex_lock(&lock);
    mock.is_cut = true;
    pthread_mutex_unlock(&lock);
}

/* ---- Memory ---- */

static bool covers(const key *key, const char *start, size_t bytes, uint64_t access)
{
    return key && key->is_open && key->is_enabled && (key->access & access) == access &&
           start >= key->start && start + bytes <= key->start + key->bytes;
}

static bool check_local(const domain *domain, const struct iovec *data, void **descriptor,
                        uint64_t access)
{
    const key *key = descriptor ? *descriptor : NULL;
    return demand(covers(key, data->iov_base, data->iov_len, access) && key->domain == domain,
                  "a buffer needs the descriptor of its own domain") &&
           demand(data->iov_len <= mock.provider.max_message_bytes, "a message is too long");
}

static bool find_target(const domain *to, const struct fi_rma_iov *place, uint64_t access,
                        operation *operation)
{
    for (const key *key = to->keys; key < to->keys + to->key_count; key++) {
        const uint64_t base = mock.provider.mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)key->start : 0;
        if (key->fid.key != place->key || place->addr - base >= key->bytes)
            continue;
        operation->target = key->start + (place->addr - base);
        operation->is_to_gpu = key->is_on_gpu;
        return demand(covers(key, operation->target, place->len, access), "it may not go there");
    }
    return demand(false, "a remote key or address is wrong");
}

static int close_key(struct fid *fid)
{
    pthread_mutex_lock(&lock);
    key *key = (struct key *)fid;
    demand(key->is_bound || !key->domain->is_enabled, "memory was closed under its receives");
    key->is_open = false;
    mock.open_objects--;
    return (int)unlocked(0);
}

static int bind_key(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    key *key = (struct key *)fid;
    key->is_bound = !flags && endpoint == &key->domain->endpoint.fid;
    return mock.provider.mr_mode & FI_MR_ENDPOINT ? 0 : -FI_ENOSYS;
}

static int enable_key(struct fid *fid, int command, void *argument)
{
    (void)argument;
    pthread_mutex_lock(&lock);
    key *key = (struct key *)fid;
    key->is_enabled = command == FI_ENABLE && key->is_bound;
    key->fid.key = key->is_enabled ? (uintptr_t)key->fid.fid.context : FI_KEY_NOTAVAIL;
    return (int)unlocked(key->is_enabled ? 0 : -FI_EINVAL);
}

/* Registering a GPU's memory calls CUDA, which can block until the proxy has done something. */
static void see_whether_polled(const domain *domain)
{
    const int before = domain->polls;
    for (int i = 0; before && domain->polls == before && i < 1000; i++) {
        pthread_mutex_unlock(&lock);
        usleep(1000);
        pthread_mutex_lock(&lock);
    }
    mock.polled_registrations += domain->polls != before;
}

static int register_memory(struct fid *fid, const struct fi_mr_attr *request, uint64_t flags,
                           struct fid_mr **registered)
{
    static struct fi_ops operations = {sizeof operations, close_key, bind_key, enable_key};
    pthread_mutex_lock(&lock);
    domain *domain = (struct domain *)fid;
    const bool is_on_gpu = request->iface == FI_HMEM_CUDA,
               waits = mock.provider.mr_mode & FI_MR_ENDPOINT;
    if (flags || domain->key_count == MAX_KEYS ||
        !demand(!is_on_gpu || !domain->may_call_cuda, "the provider may call CUDA") ||
        !demand(request->requested_key <= UINT32_MAX, "a key is too long"))
        return (int)unlocked(-FI_EINVAL);
    if (is_on_gpu)
        see_whether_polled(domain);
    const uint64_t value =
        mock.provider.mr_mode & FI_MR_PROV_KEY ? scramble(draws++) : request->requested_key;
    key *key = &domain->keys[domain->key_count++];
    *key = (struct key){
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it holds the key until that is enabled */
        {{.context = (void *)value, .ops = &operations}, key, waits ? FI_KEY_NOTAVAIL : value},
        domain,
        request->mr_iov->iov_base,
        request->mr_iov->iov_len,
        request->access,
        .is_open = true,
        .is_enabled = !waits,
        .is_on_gpu = is_on_gpu};
    *registered = &key->fid;
    mock.open_objects++;
    return (int)unlocked(0);
}

/* ---- Posting ---- */

static ssize_t post(domain *from, fi_addr_t peer, operation operation,
                    const struct fi_rma_iov *place)
{
    if (!demand(peer < MAX_DOMAINS && from->knows[peer], "an address was never inserted") ||
        !demand(operation.context, "an operation needs a context"))
        return -FI_EINVAL;
    domain *to = &domains[peer];
    if (from->sends == SEND_QUEUE || scramble(draws++) % 8 == 0) {
        mock.refusals++;
        return -FI_EAGAIN;
    }
    if (!to->is_enabled)
        return -FI_EHOSTUNREACH;
    if (place &&
        !find_target(to, place, operation.flags & FI_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE,
                     &operation))
        return -FI_EINVAL;
    memset(operation.context, 0xff, sizeof(struct fi_context2));
    operation.from = from;
    operation.number = operations++;
    from->sends++;
    mock.bytes[from->nic][to->nic] += operation.flags & FI_WRITE ? operation.bytes : 0;
    return array_append(&to->incoming, operation) ? 0 : -FI_ENOMEM;
}

static operation operation_of(const struct iovec *data, void *context, uint64_t flags)
{
    return (operation){flags, .context = context, .source = data->iov_base, .bytes = data->iov_len};
}

static ssize_t post_receive(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    pthread_mutex_lock(&lock);
    domain *domain = DOMAIN_OF(endpoint, endpoint);
    if (!check_local(domain, message->msg_iov, message->desc, FI_RECV) ||
        !demand(domain->receives.count < RECEIVE_QUEUE, "too many receives are posted"))
        return unlocked(-FI_EINVAL);
    memset(message->context, 0xff, sizeof(struct fi_context2));
    const operation receive = operation_of(message->msg_iov, message->context, flags);
    return unlocked(array_append(&domain->receives, receive) ? 0 : -FI_ENOMEM);
}

static ssize_t post_send(struct fid_ep *endpoint, const struct fi_msg *message, uint64_t flags)
{
    pthread_mutex_lock(&lock);
    domain *from = DOMAIN_OF(endpoint, endpoint);
    const operation send = operation_of(message->msg_iov, message->context, flags | FI_SEND);
    return unlocked(check_local(from, message->msg_iov, message->desc, FI_SEND)
                        ? post(from, message->addr, send, NULL)
                        : -FI_EINVAL);
}

static ssize_t post_write(struct fid_ep *endpoint, const struct fi_msg_rma *message, uint64_t flags)
{
    pthread_mutex_lock(&lock);
    domain *from = DOMAIN_OF(endpoint, endpoint);
    operation write = operation_of(message->msg_iov, message->context, flags | FI_WRITE);
    write.data = message->data;
    const bool takes_data = mock.provider.cq_data_bytes && !mock.provider.refuses_write_data;
    return unlocked(demand(takes_data || !(flags & FI_REMOTE_CQ_DATA), "writes have no CQ data") &&
                            demand(write.data <= UINT32_MAX, "CQ data is too long") &&
                            check_local(from, message->msg_iov, message->desc, FI_WRITE)
                        ? post(from, message->addr, write, message->rma_iov)
                        : -FI_EINVAL);
}

static ssize_t post_read(struct fid_ep *endpoint, void *start, size_t bytes, void *descriptor,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    pthread_mutex_lock(&lock);
    domain *from = DOMAIN_OF(endpoint, endpoint);
    const struct iovec data = {start, bytes};
    return unlocked(check_local(from, &data, &descriptor, FI_READ)
                        ? post(from, peer,
                               operation_of(&data, context, FI_READ | FI_DELIVERY_COMPLETE),
                               &(struct fi_rma_iov){address, bytes, key})
                        : -FI_EINVAL);
}

/* ---- Progress ---- */

static void report(domain *domain, struct fi_cq_err_entry entry)
{
    demand(!domain->is_enabled || array_append(&domain->completions, entry), "out of memory");
}

static void complete(operation *operation, int error)
{
    operation->has_completed = true;
    operation->from->sends--;
    report(operation->from, (struct fi_cq_err_entry){
                                operation->context,
                                operation->flags & (FI_SEND | FI_WRITE | FI_READ), .err = error});
}

static void flush(domain *to)
{
    for (operation *write = to->unflushed.items; write < to->unflushed.items + to->unflushed.count;
         write++) {
        if (to->is_enabled && !mock.loses_gpu_writes)
            memcpy(write->target, write->copy, write->bytes);
        free(write->copy);
    }
    to->unflushed.count = 0;
}

static void land(domain *to, operation *operation)
{
    operation->has_landed = true;
    if (operation->flags & FI_SEND) {
        const struct operation receive = to->receives.items[--to->receives.count];
        memcpy(receive.source, operation->copy, MIN(operation->bytes, receive.bytes));
        report(to, (struct fi_cq_err_entry){receive.context, FI_RECV, .len = operation->bytes});
    } else if (operation->flags & FI_READ) {
        mock.flushes++;
        if (operation->is_to_gpu)
            flush(to);
    } else if (operation->is_to_gpu && array_append(&to->unflushed, *operation)) {
        operation->copy = NULL;
    } else {
        memcpy(operation->target, operation->copy, operation->bytes);
    }
    if (operation->flags & FI_REMOTE_CQ_DATA)
        report(to, (struct fi_cq_err_entry){.flags = FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                            .data = operation->data});
}

/* Unless it asks for delivery, an operation is as likely to complete before it lands as after. Its
 * buffer is read as late as can be. */
static void advance(domain *to, int index)
{
    operation *operation = &to->incoming.items[index];
    if (!operation->copy && !operation->has_landed)
        operation->copy = copy_of(operation->source, operation->bytes, 1);
    if (!operation->has_completed && mock.is_cut) {
        complete(operation, FI_EHOSTUNREACH);
        operation->has_landed = true;
    } else if (!operation->has_completed &&
               (operation->has_landed ||
                (!(operation->flags & FI_DELIVERY_COMPLETE) && scramble(draws++) % 2))) {
        complete(operation, 0);
    } else if (!(operation->flags & FI_SEND) || to->receives.count) {
        for (int i = 0; i < to->incoming.count; i++)
            mock.overtakings += !to->incoming.items[i].has_landed &&
                                to->incoming.items[i].number < operation->number;
        land(to, operation);
    }
    if (operation->has_landed && operation->has_completed) {
        free(operation->copy);
        *operation = to->incoming.items[--to->incoming.count];
    }
}

static struct fi_cq_err_entry take_completion(domain *domain)
{
    return domain->completions.items[--domain->completions.count];
}

static ssize_t read_completions(struct fid_cq *queue, void *entries, size_t most)
{
    pthread_mutex_lock(&lock);
    domain *domain = DOMAIN_OF(queue, queue);
    domain->polls++;
    for (int steps = (domain->incoming.count + 1) / 2; steps && domain->incoming.count; steps--)
        advance(domain, (int)(scramble(draws++) % (uint64_t)domain->incoming.count));
    size_t count = 0;
    while (count < most && domain->completions.count &&
           !domain->completions.items[domain->completions.count - 1].err) {
        const struct fi_cq_err_entry entry = take_completion(domain);
        ((struct fi_cq_data_entry *)entries)[count++] =
            (struct fi_cq_data_entry){entry.op_context, entry.flags, entry.len, .data = entry.data};
    }
    return unlocked(count ? (ssize_t)count : domain->completions.count ? -FI_EAVAIL : -FI_EAGAIN);
}

static ssize_t read_error(struct fid_cq *queue, struct fi_cq_err_entry *entry, uint64_t flags)
{
    (void)flags;
    pthread_mutex_lock(&lock);
    domain *domain = DOMAIN_OF(queue, queue);
    int index = domain->completions.count - 1;
    while (!domain->completions.items[index].err)
        index--;
    *entry = domain->completions.items[index];
    domain->completions.items[index] = take_completion(domain);
    return unlocked(1);
}

/* ---- Objects ---- */

static int close_object(struct fid *fid)
{
    (void)fid;
    pthread_mutex_lock(&lock);
    mock.open_objects--;
    return (int)unlocked(0);
}

static struct fi_ops plain_object = {sizeof plain_object, close_object};

static int count_opened(void)
{
    pthread_mutex_lock(&lock);
    mock.open_objects++;
    return (int)unlocked(0);
}

/* What was on its way to the endpoint fails, and what it had yet to read is never sent. */
static int close_endpoint(struct fid *fid)
{
    pthread_mutex_lock(&lock);
    domain *closed = DOMAIN_OF(fid, endpoint);
    for (int i = 0; i < closed->key_count; i++)
        demand(!closed->keys[i].is_open || !closed->keys[i].is_bound, "memory is still bound");
    closed->is_enabled = false;
    for (domain *to = domains; to < domains + domain_count; to++) {
        for (int i = to->incoming.count - 1; i >= 0; i--) {
            operation *operation = &to->incoming.items[i];
            if (to != closed && (operation->from != closed || operation->has_completed))
                continue;
            if (!operation->has_completed)
                complete(operation, operation->has_landed ? 0 : FI_EHOSTUNREACH);
            free(operation->copy);
            *operation = to->incoming.items[--to->incoming.count];
        }
    }
    flush(closed);
    mock.open_objects--;
    return (int)unlocked(0);
}

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
    (void)flags;
    DOMAIN_OF(fid, endpoint)->has_events |= other->fclass == FI_CLASS_EQ;
    return 0;
}

static int enable_endpoint(struct fid *fid, int command, void *argument)
{
    (void)argument;
    pthread_mutex_lock(&lock);
    domain *domain = DOMAIN_OF(fid, endpoint);
    domain->is_enabled = command == FI_ENABLE && demand(domain->has_events, "it has no events");
    return (int)unlocked(0);
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t bytes)
{
    if (level != FI_OPT_ENDPOINT || name != OPTION_CUDA_API || bytes != sizeof(bool))
        return -FI_ENOPROTOOPT;
    if (mock.provider.needs_cuda)
        return -FI_EOPNOTSUPP;
    DOMAIN_OF(fid, endpoint)->may_call_cuda = *(const bool *)value;
    return 0;
}

static int get_name(struct fid *fid, void *name, size_t *bytes)
{
    const fi_addr_t number = (fi_addr_t)(DOMAIN_OF(fid, endpoint) - domains);
    memcpy(name, &number, *bytes = sizeof number);
    return 0;
}

static int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    (void)info, (void)context;
    static struct fi_ops object = {sizeof object, close_endpoint, bind_endpoint, enable_endpoint};
    static struct fi_ops_ep options = {sizeof options, .setopt = set_option};
    static struct fi_ops_cm names = {sizeof names, .getname = get_name};
    static struct fi_ops_msg messages = {sizeof messages, .recvmsg = post_receive,
                                         .sendmsg = post_send};
    static struct fi_ops_rma rma = {sizeof rma, .read = post_read, .writemsg = post_write};
    *endpoint = &((domain *)fid)->endpoint;
    **endpoint = (struct fid_ep){{.ops = &object}, &options, &names, &messages, &rma};
    return count_opened();
}

static int insert_peer(struct fid_av *peers, const void *name, size_t count, fi_addr_t *address,
                       uint64_t flags, void *context)
{
    (void)flags, (void)context;
    pthread_mutex_lock(&lock);
    memcpy(address, name, sizeof *address);
    bool *knows = &DOMAIN_OF(peers, peers)->knows[*address];
    demand(count == 1 && !*knows, "an address was inserted twice");
    *knows = true;
    return (int)unlocked(1);
}

static int open_peers(struct fid_domain *fid, struct fi_av_attr *shape, struct fid_av **peers,
                      void *context)
{
    (void)shape, (void)context;
    static struct fi_ops_av table = {sizeof table, .insert = insert_peer};
    *peers = &((domain *)fid)->peers;
    **peers = (struct fid_av){{.ops = &plain_object}, &table};
    return count_opened();
}

/* Like EFA with its shared memory, it has no descriptor to wait on. */
static int open_completions(struct fid_domain *fid, struct fi_cq_attr *shape, struct fid_cq **queue,
                            void *context)
{
    (void)context;
    static struct fi_ops_cq table = {sizeof table, .read = read_completions, .readerr = read_error};
    if (shape->wait_obj != FI_WAIT_NONE || shape->format != FI_CQ_FORMAT_DATA)
        return -FI_ENOSYS;
    *queue = &((domain *)fid)->queue;
    **queue = (struct fid_cq){{.ops = &plain_object}, &table};
    return count_opened();
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
                       void *context)
{
    (void)fabric, (void)context;
    static struct fi_ops_domain table = {sizeof table, .av_open = open_peers,
                                         .cq_open = open_completions, .endpoint = open_endpoint};
    static struct fi_ops_mr memory = {sizeof memory, .regattr = register_memory};
    pthread_mutex_lock(&lock);
    if (domain_count == MAX_DOMAINS)
        return (int)unlocked(-FI_ENOSPC);
    domain *domain = &domains[domain_count++];
    domain->fid = (struct fid_domain){{.ops = &plain_object}, &table, &memory};
    domain->nic = info->domain_attr->name[strlen("nic")] - '0';
    domain->may_call_cuda = true;
    *opened = &domain->fid;
    mock.open_objects++;
    return (int)unlocked(0);
}

static ssize_t read_event_error(struct fid_eq *queue, struct fi_eq_err_entry *entry, uint64_t flags)
{
    (void)queue, (void)entry, (void)flags;
    return -FI_EAGAIN;
}

static int open_events(struct fid_fabric *fabric, struct fi_eq_attr *shape, struct fid_eq **queue,
                       void *context)
{
    (void)fabric, (void)shape, (void)context;
    static struct fi_ops_eq table = {sizeof table, .readerr = read_event_error};
    static struct fid_eq events = {{FI_CLASS_EQ, .ops = &plain_object}, &table};
    *queue = &events;
    return count_opened();
}

/* ---- The library's functions ---- */

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    (void)attr, (void)context;
    static struct fi_ops_fabric table = {sizeof table, .domain = open_domain,
                                         .eq_open = open_events};
    static struct fid_fabric only = {{.ops = &plain_object}, &table};
    *fabric = &only;
    return count_opened();
}

/* An entry and its attributes in one allocation. */
typedef struct entry {
    struct fi_info info;
    struct fi_rx_attr receiving;
    struct fi_ep_attr endpoint;
    struct fi_domain_attr domain;
    struct fi_fabric_attr fabric;
    char name[8];
} entry;

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    entry *copy = info ? copy_of(info, 1, sizeof *copy) : calloc(1, sizeof *copy);
    if (!copy)
        return NULL;
    copy->info.next = NULL;
    copy->info.rx_attr = &copy->receiving;
    copy->info.ep_attr = &copy->endpoint;
    copy->info.domain_attr = &copy->domain;
    copy->info.fabric_attr = &copy->fabric;
    copy->domain.name = copy->name;
    copy->fabric.prov_name = info ? strdup(info->fabric_attr->prov_name) : NULL;
    return &copy->info;
}

void fi_freeinfo(struct fi_info *info)
{
    for (struct fi_info *next; info; info = next) {
        next = info->next;
        free(info->fabric_attr->prov_name);
        free(info);
    }
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    (void)version, (void)node, (void)service, (void)flags;
    const mock_provider *provider = &mock.provider;
    const char *wanted = hints->fabric_attr->prov_name;
    *info = NULL;
    if ((wanted && strcmp(wanted, provider->name) != 0) || provider->mode & ~hints->mode ||
        provider->mr_mode & ~hints->domain_attr->mr_mode)
        return -FI_ENODATA;
    for (int nic = 0; nic < MOCK_NICS; nic++) {
        entry entry = {.info = {.caps = hints->caps, .fabric_attr = &entry.fabric},
                       .receiving.size = RECEIVE_QUEUE,
                       .endpoint.max_msg_size = provider->max_message_bytes,
                       .domain = {.mr_mode = provider->mr_mode,
                                  .mr_key_size = sizeof(uint32_t),
                                  .cq_data_size = provider->cq_data_bytes},
                       .fabric.prov_name = (char *)provider->name};
        snprintf(entry.name, sizeof entry.name, "nic%d", nic);
        struct fi_info *copy = fi_dupinfo(&entry.info);
        if (!copy)
            return -FI_ENOMEM;
        copy->next = *info;
        *info = copy;
    }
    return 0;
}

uint32_t fi_version(void)
{
    return FI_VERSION(2, 1);
}

const char *fi_strerror(int errnum)
{
    return strerror(errnum);
}
