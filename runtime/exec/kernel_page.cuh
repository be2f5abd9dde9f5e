/* A page of the work list, filled in for this launch and these rounds, in shared memory. Whatever
 * can be worked out here, side by side, is not left to the work items, which follow one another. */
#pragma once

#include "kernel_wait.cuh"
#include "ll_packets.h"

enum : unsigned {
    WAITS = 1,
    CLEARS = 2,
    HAS_PACKETS = 4,
    HAS_MULTICAST = 8,
    NOT_GRAINS = 16, /* some address is not a multiple of 16, */
    NOT_WORDS = 32,  /* or of 4 */
    ENDS_SHORT = 64,
    DIVIDES = 128,
};

struct __align__(16) work_item
{
    int bytes;
    work_item_shape shape;
    unsigned traits;
    int skew; /* how far one of its buffers is from where a whole warp would be aligned */
};

struct __align__(16) operand
{
    char *address;
    uint32_t flag; /* of its packets, or 0 */
    uint16_t access;
    bool needs_encoding; /* it is an input of an average */
    bool gets_mean;      /* as a sink, in place of the sum */
};

struct page {
    work_item work_items[PAGE_WORK_OPERANDS];
    int work_item_count;
    page_position after;

    /* By work operand. */
    operand operands[PAGE_WORK_OPERANDS];
    wait_condition wait_conditions[PAGE_WORK_OPERANDS];
    doorbell doorbells[PAGE_WORK_OPERANDS];
    uint64_t
        *size_words[PAGE_WORK_OPERANDS]; /* where a proxy is told of a message's bytes, or NULL */
    int message_bytes[PAGE_WORK_OPERANDS];
    bool clears[PAGE_WORK_OPERANDS];
};

inline __device__ char *buffer_address(const kernel_arguments &launch, int operand)
{
    const buffer buffer = operand_buffer(operand);
    return operand_is_direct(operand)
               ? whereabouts_of(&launch.peers[buffer], operand_owner(operand))
               : launch.buffers[buffer];
}

/* Returns the traits that it gives its work item. */
inline __device__ unsigned fill_in_port(const kernel_arguments &launch,
                                        const work_operand &work_operand, const endpoint &end,
                                        bool is_first_round, int bytes, page &page)
{
    const uint64_t signature = launch.signature ^ work_operand.label;
    const bool is_flagged = end.access == ACCESS_FLAGGED;
    const doorbell_write doorbell_write = endpoint_doorbell_write(&end, signature);
    const bool clears = work_operand.opens && endpoint_needs_clearing(&end);
    bool waits = work_operand.opens && endpoint_waits(&end, launch.lanes_share_blocks);
    if (waits && end.sends)
        waits = !endpoint_is_ready(&end, load_count(endpoint_watched(&end), false), signature);

    page.operands[threadIdx.x] = {endpoint_slot(&end) + work_operand.start,
                                  is_flagged ? endpoint_flag(&end, signature) : 0, end.access};
    page.wait_conditions[threadIdx.x] = {waits ? endpoint_watched(&end) : nullptr,
                                         end.sends ? endpoint_credits_needed(&end)
                                                   : stamp_of(signature, end.count),
                                         end.peer, end.sends};
    /* Packets have their flags, and a credit says only that loads have ended. Before an opening
     * signal there were only earlier kernels, whose end has published their writes. */
    page.doorbells[threadIdx.x] = {
        work_operand.closes ? doorbell_write.where : nullptr, doorbell_write.what,
        end.sends && !is_flagged && !(work_operand.is_opening_signal && is_first_round)};
    page.size_words[threadIdx.x] = end.proxied && end.sends && work_operand.closes
                                       ? &end.outbox->bytes[end.count % MAX_SLOTS]
                                       : nullptr;
    page.message_bytes[threadIdx.x] = int(lesser(work_operand.start + bytes, end.slot_bytes));
    page.clears[threadIdx.x] = clears;
    return (waits || clears ? WAITS : 0) | (clears ? CLEARS : 0) | (is_flagged ? HAS_PACKETS : 0) |
           (end.access == ACCESS_ALL_LEGS ? HAS_MULTICAST : 0);
}

inline __device__ unsigned fill_in_buffer(char *address, const work_operand &work_operand,
                                          bool encodes_inputs, page &page)
{
    constexpr unsigned WARP_BYTES = WARP_THREADS * GRAIN_BYTES;
    const unsigned low_bits = unsigned(reinterpret_cast<uintptr_t>(address));
    atomicMax(&page.work_items[work_operand.work_item].skew, low_bits % WARP_BYTES);
    page.operands[threadIdx.x] = {address, 0, ACCESS_PLAIN,
                                  encodes_inputs && operand_is_input(work_operand.operand),
                                  work_operand.divides && operand_is_output(work_operand.operand)};
    page.wait_conditions[threadIdx.x].watched = nullptr;
    page.doorbells[threadIdx.x].where = nullptr;
    page.clears[threadIdx.x] = false;
    return (low_bits % GRAIN_BYTES ? NOT_GRAINS : 0) | (low_bits % 4 ? NOT_WORDS : 0);
}

/* All the lane's threads call this, and then wait for each other. */
inline __device__ void fill_in_page(const kernel_arguments &launch, page_position position,
                                    page &page)
{
    const work_entry *entries = &launch.entries[position.page];
    const page_head head = entries->head;
    const int first_batch = position.batch;
    const int batches = min(head.batches_here, head.batches - first_batch);
    const bool has_work_operand = threadIdx.x < batches * head.work_operands;
    work_operand work_operand = {};
    endpoint end = {};
    if (threadIdx.x < launch.widest_page) {
        work_operand = entries[1 + threadIdx.x].work_operand;
        page.work_items[threadIdx.x].traits = page.work_items[threadIdx.x].skew = 0;
    }
    if (has_work_operand && work_operand.operand >= 0)
        end = launch.endpoints[work_operand.operand];
    sync_lane();
    if (threadIdx.x == blockDim.x - 1) {
        page.work_item_count = batches * head.work_items;
        page.after = page_position_after(&head, first_batch);
    }
    if (!has_work_operand)
        return;

    const int round = first_batch * head.batch_rounds + work_operand.round;
    const extent piece =
        part_of({0, work_operand.share_bytes}, {work_operand.each, work_operand.extra}, round);
    const int bytes = int(piece.end - piece.start);
    unsigned traits = (work_operand.divides ? DIVIDES : 0) | (bytes % GRAIN_BYTES ? ENDS_SHORT : 0);
    if (work_operand.operand < 0) {
        traits |= fill_in_buffer(buffer_address(launch, work_operand.operand) + work_operand.start +
                                     piece.start,
                                 work_operand, launch.encodes_inputs, page);
    } else {
        end.count += work_operand.earlier;
        traits |= fill_in_port(launch, work_operand, end, round == 0, bytes, page);
        if (work_operand.closes)
            atomicAdd(reinterpret_cast<unsigned long long *>(
                          &launch.endpoints[work_operand.operand].count),
                      1);
    }
    if (threadIdx.x == work_operand.shape.first) {
        page.work_items[work_operand.work_item].bytes = bytes;
        page.work_items[work_operand.work_item].shape = work_operand.shape;
    }
    atomicOr(&page.work_items[work_operand.work_item].traits, traits);
}
