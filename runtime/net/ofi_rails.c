/* Opening a rank's NICs through libfabric, and posting requests to them. */
#include "ofi_rails.h"

#include "numbers.h"
#include "ofi_ports.h"
#include "rdma_network.h"

#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <sys/mman.h>

/* ---- Opening ---- */

static bool open_rail(ofi_rails *rails, const network *network, struct fi_info *entries,
                      const rdma_port *port, status *status)
{
    const struct fi_info *entry = ofi_entry_of(entries, port);
    if (!entry)
        return decline(status, "libfabric's provider %s no longer offers %s%s", port->provider,
                       port->name, network->reaches_device ? " when asked for a GPU's memory" : "");
    const int rail = rails->count++;
    ofi_nic *nic = &rails->nics[rail];
    const region own = {(char *)rails, sizeof *rails, NO_DESCRIPTOR};
    if (!ofi_nic_open(nic, entry, network, port->name, status) ||
        !ofi_nic_register(nic, own, false, false, status) ||
        !ofi_nic_add_peer(nic, &nic->own_name, &rails->selves[rail], status))
        return false;
    rails->descriptors[rail] = ofi_nic_memory(nic, own, rails).descriptor;
    for (size_t i = 0; i < MIN(entry->rx_attr->size, OFI_RECEIVES_PER_RAIL); i++) {
        rails->receives[rail][i] = (ofi_request){.kind = RECEIVE, .stripe.rail = rail};
        ofi_request_queue(rails, &rails->receives[rail][i]);
    }
    return true;
}

ofi_rails *ofi_rails_open(const network *network, const port_list *ports, status *status)
{
    ofi_rails *rails = pages_for_nic(sizeof *rails);
    if (!rails) {
        (void)out_of_memory(status);
        return NULL;
    }
    rails->queue_end = &rails->queued;
    for (int i = 0; i < OFI_SENDS; i++)
        ofi_request_release(rails, &rails->sends[i]);
    struct fi_info *entries = ofi_query(network->reaches_device, status);
    bool opened = entries;
    for (int i = 0; opened && i < ports->count; i++)
        opened = open_rail(rails, network, entries, &ports->items[i], status);
    if (entries)
        libfabric.freeinfo(entries);
    if (opened)
        return rails;
    ofi_rails_close(rails);
    return NULL;
}

void ofi_rails_close(ofi_rails *rails)
{
    for (int rail = 0; rail < rails->count; rail++)
        ofi_nic_close(&rails->nics[rail]);
    munmap(rails, sizeof *rails);
}

/* ---- Requests ---- */

ofi_request *ofi_request_take(ofi_rails *rails, ofi_request request)
{
    ofi_request *taken = rails->spare;
    rails->spare = taken->next;
    rails->spare_count--;
    *taken = request;
    return taken;
}

void ofi_request_release(ofi_rails *rails, ofi_request *request)
{
    request->next = rails->spare;
    rails->spare = request;
    rails->spare_count++;
}

void ofi_request_queue(ofi_rails *rails, ofi_request *request)
{
    request->next = NULL;
    *rails->queue_end = request;
    rails->queue_end = &request->next;
}

static ssize_t post_message(ofi_rails *rails, ofi_request *request, fi_addr_t peer)
{
    const int rail = request->stripe.rail;
    struct fid_ep *endpoint = rails->nics[rail].endpoint;
    const struct fi_msg message = {.msg_iov =
                                       &(struct iovec){&request->message, sizeof request->message},
                                   .desc = &rails->descriptors[rail],
                                   .iov_count = 1,
                                   .addr = peer,
                                   .context = &request->context};
    /* A send is complete only when it no longer depends on this process, which may then leave. */
    return request->kind == RECEIVE
               ? fi_recvmsg(endpoint, &message, FI_COMPLETION)
               : fi_sendmsg(endpoint, &message, FI_COMPLETION | FI_TRANSMIT_COMPLETE);
}

static ssize_t post_write(const ofi_nic *nic, ofi_request *request)
{
    ofi_connection *connection = request->connection;
    const stripe *stripe = &request->stripe;
    struct ofi_link *link = &connection->links[stripe->rail];
    const struct fi_msg_rma write = {
        .msg_iov =
            &(struct iovec){connection->rdma.endpoint->slots + stripe->offset, stripe->bytes},
        .desc = &link->slots.descriptor,
        .iov_count = 1,
        .addr = link->peer,
        .rma_iov = &(struct fi_rma_iov){link->far_slots.address + stripe->offset, stripe->bytes,
                                        link->far_slots.key},
        .rma_iov_count = 1,
        .context = &request->context,
        .data = cq_data_of(connection->far_number, request->slot)};
    return fi_writemsg(nic->endpoint, &write,
                       FI_COMPLETION | (nic->has_cq_data ? FI_REMOTE_CQ_DATA | FI_TRANSMIT_COMPLETE
                                                         : FI_DELIVERY_COMPLETE));
}

static ssize_t post_flush(ofi_rails *rails, ofi_request *request)
{
    const int rail = request->stripe.rail;
    const ofi_memory *slots = &request->connection->links[rail].slots;
    return fi_read(rails->nics[rail].endpoint, &rails->flushed_word, sizeof rails->flushed_word,
                   rails->descriptors[rail], rails->selves[rail],
                   slots->address + request->stripe.offset, slots->key, &request->context);
}

/* A provider also says "try again" while it connects to a peer, which must not hold up others. */
static ssize_t post(ofi_rails *rails, ofi_request *request)
{
    ofi_connection *connection = request->connection;
    const int rail = request->stripe.rail;
    if (!connection)
        return post_message(rails, request, FI_ADDR_UNSPEC);
    if (connection->rdma.is_broken)
        return -FI_ECANCELED;
    if (connection->refused_in_round == rails->round)
        return -FI_EAGAIN;
    const ssize_t result = request->kind == WRITE ? post_write(&rails->nics[rail], request)
                           : request->kind == FLUSH
                               ? post_flush(rails, request)
                               : post_message(rails, request, connection->links[rail].peer);
    if (result == -FI_EAGAIN)
        connection->refused_in_round = rails->round;
    return result;
}

void ofi_rails_post(ofi_rails *rails, ofi_completion_handler *handle, network *network)
{
    ofi_request *request = rails->queued;
    rails->queued = NULL;
    rails->queue_end = &rails->queued;
    rails->round++;
    for (ofi_request *next; request; request = next) {
        next = request->next;
        const int error = (int)-post(rails, request);
        if (error == FI_EAGAIN)
            ofi_request_queue(rails, request);
        else if (error && request->kind == RECEIVE)
            ofi_nic_fail(&rails->nics[request->stripe.rail], network, error);
        else if (error)
            handle(network, &(ofi_completion){request, .error = libfabric.strerror(error)});
    }
}
