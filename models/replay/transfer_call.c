/* Works out a transfer's size from what its parties recorded. Gathers, scatters and uneven
 * all-to-alls become all-to-all-vs, as NCCL makes them all of sends and receives. */
#include "transfer_call.h"

#include "numbers.h"

#include <math.h>
#include <stdlib.h>

/* A table of counts for so many ranks has 128 MiB. */
enum { MAX_UNEVEN_RANKS = 4096 };

/* What NCCL's buffers hold between two ranks on one channel across a network: 8 slots of 128 KiB.
 */
static const int64_t eager_bytes = MIB;

/* ---- Sends ---- */

int transfer_sender(const traced_job *job, const transfer *transfer)
{
    return party_call(job, transfer->first_party)->kind == CALL_SEND ? transfer->first_party
                                                                     : transfer->last_party;
}

/* Chakra's sends never wait for their receives. */
bool transfer_is_eager(const traced_job *job, const transfer *transfer)
{
    const int sender = transfer_sender(job, transfer),
              receiver = transfer->first_party + transfer->last_party - sender;
    return party_call(job, sender)->kind == CALL_SEND &&
           (!party_member(job, sender)->trace->has_timeline ||
            party_call(job, sender)->in_bytes <= eager_bytes ||
            party_end_us(job, sender) < party_start_us(job, receiver));
}

/* ---- Sizes ---- */

/* One side of a rank's all-to-all. */
typedef struct side {
    double bytes;          /* or UNKNOWN */
    const int64_t *splits; /* or NULL */
    double sum;            /* of those */
} side;

typedef struct exchange {
    int ranks;
    side *sent, *received; /* by place */
    double all_received;   /* or 0, unless every rank says what it received */
} exchange;

static side side_of(const rank_trace *trace, int64_t bytes, int first_split, int ranks)
{
    side side = {(double)bytes, first_split == UNKNOWN ? NULL : &trace->splits.items[first_split],
                 .sum = 0};
    for (int i = 0; side.splits && i < ranks; i++)
        side.sum += (double)side.splits[i];
    return side;
}

static double bytes_for_peer(const side *side, int peer, int ranks)
{
    return side->bytes *
           (side->splits && side->sum > 0 ? (double)side->splits[peer] / side->sum : 1.0 / ranks);
}

/* UNKNOWN if neither rank has a trace. Without splits, a rank's data is shared out in proportion to
 * what the ranks receive. */
static double bytes_between(const exchange *exchange, int from, int to)
{
    const side *sent = &exchange->sent[from], *received = &exchange->received[to];
    if (sent->bytes == UNKNOWN)
        return received->bytes == UNKNOWN ? UNKNOWN
                                          : bytes_for_peer(received, from, exchange->ranks);
    if (!sent->splits && exchange->all_received > 0)
        return sent->bytes * received->bytes / exchange->all_received;
    return bytes_for_peer(sent, to, exchange->ranks);
}

static void describe_exchange(const traced_job *job, const transfer *transfer, exchange *exchange)
{
    const int ranks = exchange->ranks;
    bool all_say = transfer->parties == ranks;
    for (int i = 0; i < ranks; i++)
        exchange->sent[i].bytes = exchange->received[i].bytes = UNKNOWN;
    FOR_EACH_PARTY (at, job, transfer) {
        const rank_trace *trace = party_member(job, at)->trace;
        const traced_call *call = party_call(job, at);
        const int place = party_place(job, at);
        exchange->sent[place] = side_of(trace, call->in_bytes, call->in_splits, ranks);
        exchange->received[place] = side_of(trace, call->out_bytes, call->out_splits, ranks);
        exchange->all_received += (double)call->out_bytes;
        all_say &= call->out_bytes != UNKNOWN;
    }
    exchange->all_received *= all_say;
}

/* A rank that has no trace sends another such rank the mean of what the traced ranks send it. */
static bool count_all_to_all(const traced_job *job, const transfer *transfer, double per_byte,
                             counts *counts)
{
    const int ranks = counts->ranks;
    side *sides = calloc(2 * (size_t)ranks, sizeof *sides);
    if (!sides)
        return false;
    exchange exchange = {ranks, sides, .received = sides + ranks};
    describe_exchange(job, transfer, &exchange);
    for (int to = 0; to < ranks; to++) {
        double mean = 0;
        FOR_EACH_PARTY (at, job, transfer)
            mean += bytes_between(&exchange, party_place(job, at), to) / transfer->parties;
        for (int from = 0; from < ranks; from++) {
            const double bytes = bytes_between(&exchange, from, to);
            counts->from_to[from * ranks + to] = llround((bytes < 0 ? mean : bytes) * per_byte);
        }
    }
    free(sides);
    return true;
}

static void count_with_root(const traced_job *job, const transfer *transfer, int root,
                            double per_byte, counts *counts)
{
    const int ranks = counts->ranks;
    const bool gathers = party_call(job, transfer->first_party)->kind == CALL_GATHER;
    int64_t bytes = 0;
    FOR_EACH_PARTY (at, job, transfer) {
        const traced_call *call = party_call(job, at);
        bytes = MAX(bytes, gathers                      ? call->in_bytes
                           : call->out_bytes != UNKNOWN ? call->out_bytes
                                                        : call->in_bytes / ranks);
    }
    for (int i = 0; i < ranks; i++)
        counts->from_to[gathers ? i * ranks + root : root * ranks + i] =
            llround((double)bytes * per_byte);
}

static bool count_elements(const traced_job *job, const transfer *transfer, double scale,
                           transfer_call *call, status *status)
{
    const int ranks = call->ranks;
    const double per_byte = scale / type_bytes(call->type);
    const call_kind kind = party_call(job, transfer->first_party)->kind;
    if (ranks > MAX_UNEVEN_RANKS)
        return decline(status, "a %s of %d ranks has its own size for each pair; the limit is %d",
                       call_kind_name((int)kind), ranks, MAX_UNEVEN_RANKS);
    counts *counts = calloc(1, sizeof *counts + (size_t)ranks * (size_t)ranks * sizeof(int64_t));
    if (!(call->counts = counts))
        return out_of_memory(status);
    counts->ranks = ranks;
    if (kind != CALL_ALLTOALL)
        count_with_root(job, transfer, call->root, per_byte, counts);
    else if (!count_all_to_all(job, transfer, per_byte, counts))
        return out_of_memory(status);
    counts_find_largest(counts);
    call->root = 0;
    return true;
}

static bool has_equal_splits(const rank_trace *trace, int first, int ranks)
{
    for (int i = 1; first != UNKNOWN && i < ranks; i++)
        if (trace->splits.items[first + i] != trace->splits.items[first])
            return false;
    return true;
}

static bool is_even(const traced_job *job, const transfer *transfer, int ranks)
{
    const int64_t bytes = party_call(job, transfer->first_party)->in_bytes;
    FOR_EACH_PARTY (at, job, transfer) {
        const traced_call *call = party_call(job, at);
        if (call->in_bytes != bytes || (call->out_bytes != UNKNOWN && call->out_bytes != bytes) ||
            !has_equal_splits(party_member(job, at)->trace, call->in_splits, ranks))
            return false;
    }
    return true;
}

bool transfer_call_of(const traced_job *job, const transfer *transfer, double scale,
                      transfer_call *call, status *status)
{
    /* PyTorch's barrier is an all-reduce of one element. */
    static const collective collectives[CALL_KINDS] = {
        [CALL_REDUCE_SCATTER] = REDUCE_SCATTER,
        [CALL_ALL_REDUCE] = ALL_REDUCE,
        [CALL_ALL_GATHER] = ALL_GATHER,
        [CALL_ALLTOALL] = ALLTOALLV,
        [CALL_BROADCAST] = BROADCAST,
        [CALL_GATHER] = ALLTOALLV,
        [CALL_SCATTER] = ALLTOALLV,
        [CALL_REDUCE] = REDUCE,
        [CALL_BARRIER] = ALL_REDUCE,
        [CALL_SEND] = BROADCAST,
        [CALL_RECV] = BROADCAST,
    };
    const traced_call *first = party_call(job, transfer->first_party);
    const int ranks = is_point_to_point(first->kind) ? 2 : job->groups.items[transfer->group].size;
    *call = (transfer_call){collectives[first->kind], first->type, ranks, .bytes = first->in_bytes};
    if (is_point_to_point(first->kind)) {
        const int sender = transfer_sender(job, transfer);
        const member *member = party_member(job, sender);
        call->root = member->rank > peer_rank(job, member, party_call(job, sender));
    } else if (first->kind == CALL_BARRIER) {
        call->bytes = type_bytes(call->type);
    } else if (first->kind == CALL_ALL_GATHER || first->kind == CALL_REDUCE_SCATTER) {
        /* The ranks' parts may differ in size, and each rank records the call as if all were its
         * own. */
        int64_t bytes = 0;
        FOR_EACH_PARTY (at, job, transfer)
            bytes += party_call(job, at)->in_bytes;
        call->bytes = first->kind == CALL_ALL_GATHER ? bytes / transfer->parties * ranks
                                                     : bytes / transfer->parties;
    } else if (first->kind == CALL_ALLTOALL && is_even(job, transfer, ranks)) {
        call->collective = ALLTOALL;
    } else if (collective_has_root(call->collective) || call->collective == ALLTOALLV) {
        call->root = first->root >= 0 && first->root < ranks ? first->root : 0;
    }
    return call->collective != ALLTOALLV || count_elements(job, transfer, scale, call, status);
}
