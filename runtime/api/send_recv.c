/* Sends and receives, and the all-to-all-v that is made of them. */
#include "internal.h"
#include "numbers.h"

#include <stdlib.h>

static bool make_transfer(const tutti_comm *comm, transfer *transfer, size_t count, tutti_type type,
                          status *status)
{
    if (!check_elements(count, 1, type, status))
        return false;
    transfer->type = (data_type)type;
    transfer->bytes = (int64_t)count * type_bytes(transfer->type);
    if (transfer->peer < 0 || transfer->peer >= comm->ranks)
        return reject(status, "the peer is %d, but the ranks are 0 to %d", transfer->peer,
                      comm->ranks - 1);
    return transfer->address || !count ||
           reject(status, "the %s is NULL", transfer->sends ? "input" : "output");
}

static bool add_to_group(call_group *group, transfer transfer, void *stream, bool has_request,
                         status *status)
{
    if (has_request)
        return reject(status, "a call in a group takes no request; the group's end does");
    if (group->transfers.count && group->stream != stream)
        return reject(status, "a group's sends and receives must be on one stream");
    group->stream = stream;
    return array_append(&group->transfers, transfer) || out_of_memory(status);
}

/* A send or receive outside a group is a group of its own. */
static tutti_result issue(tutti_comm *comm, transfer transfer, size_t count, tutti_type type,
                          void *stream, tutti_request *request)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL");
    const char *name = transfer.sends ? "send" : "recv";
    call_group *group = &comm->group;
    status status;
    worker_lock(comm->worker);
    tutti_result result = comm_admit(comm, name);
    if (!result) {
        const bool is_alone = !group->depth;
        if (!make_transfer(comm, &transfer, count, type, &status) ||
            !add_to_group(group, transfer, comm->config.backend->has_streams ? stream : NULL,
                          request && !is_alone, &status)) {
            status_prefix(&status, "%s", name);
            result = comm_submit(comm, &(operation){0}, &status, NULL);
        } else if (is_alone) {
            group->depth = 1;
            group->owner = pthread_self();
            result = group_end(comm, request);
        }
    }
    worker_unlock(comm->worker);
    return result;
}

tutti_result tutti_send(tutti_comm *comm, const void *input, size_t count, tutti_type type,
                        int peer, void *stream, tutti_request *request)
{
    return issue(comm, (transfer){true, peer, .address = (uintptr_t)input}, count, type, stream,
                 request);
}

tutti_result tutti_recv(tutti_comm *comm, void *output, size_t count, tutti_type type, int peer,
                        void *stream, tutti_request *request)
{
    return issue(comm, (transfer){false, peer, .address = (uintptr_t)output}, count, type, stream,
                 request);
}

typedef struct blocks {
    const void *buffer;
    const size_t *counts, *offsets;
} blocks;

static bool list_blocks(const tutti_comm *comm, blocks blocks, bool sends, tutti_type type,
                        transfer *transfers, status *status)
{
    if (!blocks.counts || !blocks.offsets)
        return reject(status, "an array of counts or offsets is NULL");
    for (int peer = 0; peer < comm->ranks; peer++) {
        transfers[peer] = (transfer){sends, peer, .address = (uintptr_t)blocks.buffer};
        if (!make_transfer(comm, &transfers[peer], blocks.counts[peer], type, status) ||
            !check_elements(blocks.offsets[peer], 1, type, status))
            return false;
        transfers[peer].address += blocks.offsets[peer] * (size_t)type_bytes((data_type)type);
    }
    return true;
}

static uintptr_t end_of(const transfer *transfer)
{
    return transfer->address + (uintptr_t)transfer->bytes;
}

static int compare_addresses(const void *a, const void *b)
{
    const uintptr_t first = ((const transfer *)a)->address, second = ((const transfer *)b)->address;
    return (first > second) - (first < second);
}

/* Only blocks that are sent may overlap each other. This puts them in another order. */
static bool check_apart(transfer *transfers, size_t count, status *status)
{
    qsort(transfers, count, sizeof *transfers, compare_addresses);
    uintptr_t used_to = 0, written_to = 0;
    for (const transfer *block = transfers; block < transfers + count; block++) {
        if (block->bytes && block->address < (block->sends ? written_to : used_to))
            return reject(status, "a block of the output overlaps another, or one of the input");
        used_to = MAX(used_to, end_of(block));
        written_to = block->sends ? written_to : MAX(written_to, end_of(block));
    }
    return true;
}

static prepared *prepare_blocks(tutti_comm *comm, blocks input, blocks output, tutti_type type,
                                void *buffers[BUFFER_SCRATCH], status *status)
{
    transfer *transfers = calloc(2 * (size_t)comm->ranks, sizeof *transfers);
    const bool listed = (transfers || out_of_memory(status)) &&
                        list_blocks(comm, input, true, type, transfers, status) &&
                        list_blocks(comm, output, false, type, transfers + comm->ranks, status) &&
                        check_apart(transfers, 2 * (size_t)comm->ranks, status);
    prepared *prepared = listed ? prepare_transfers(comm, transfers, 2 * comm->ranks,
                                                    TAG_OF_ALLTOALLV, buffers, status)
                                : NULL;
    if (!prepared)
        status_prefix(status, "alltoallv");
    free(transfers);
    return prepared;
}

tutti_result tutti_alltoallv(tutti_comm *comm, const void *input, const size_t *input_counts,
                             const size_t *input_offsets, void *output, const size_t *output_counts,
                             const size_t *output_offsets, tutti_type type, void *stream,
                             tutti_request *request)
{
    if (!comm)
        return refuse(TUTTI_INVALID, "the communicator is NULL");
    worker_lock(comm->worker);
    tutti_result result = comm_admit(comm, "alltoallv");
    if (!result) {
        status status;
        void *buffers[BUFFER_SCRATCH] = {0};
        prepared *prepared =
            prepare_blocks(comm, (blocks){input, input_counts, input_offsets},
                           (blocks){output, output_counts, output_offsets}, type, buffers, &status);
        const operation operation = {.prepared = prepared,
                                     .call_signature = {.kind = ALLTOALLV, .type = (uint8_t)type},
                                     .input = buffers[BUFFER_INPUT],
                                     .output = buffers[BUFFER_OUTPUT],
                                     .stream = stream};
        result = comm_submit(comm, &operation, &status, request);
    }
    worker_unlock(comm->worker);
    return result;
}
