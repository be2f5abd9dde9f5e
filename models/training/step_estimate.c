/* The slowest stage runs all its microbatches, after one has crossed the other stages. What the
 * first forward and last backward passes cannot hide of data parallelism is added. */
#include "step_estimate.h"

#include "buckets.h"
#include "numbers.h"

#include <math.h>

/* Of some collectives. */
typedef struct transfer_times {
    double time_us, load_us;
} transfer_times;

/* One microbatch's way through a stage. */
typedef struct stage_times {
    double pass_us[PASS_KINDS], total_us;
    transfer_times gathers, reductions; /* of all its buckets */
} stage_times;

/* From the links' rates and latencies alone. A ring's traffic between NVLink domains is spread over
 * the NICs of all its ranks in each. */
static double transfer_us(const training *training, const transfer *transfer)
{
    if (!transfer_exists(training, transfer))
        return 0;
    const machine *machine = training->machine;
    const group_layout group = training_group(training, transfer->group);
    const int in_domain =
        MIN(MAX(machine->gpus * machine->domain_nodes / group.stride, 1), group.size);
    const bool is_exchange = transfer->collective == ALLTOALL || transfer->collective == ALLTOALLV;
    const double domains = (double)group.size / in_domain,
                 nic_bytes_per_us =
                     machine->nic_bytes_per_us * machine_nics(machine) / machine->gpus,
                 through_nic = transfer->elements * type_bytes(transfer->type) * (1 - 1 / domains) *
                               (is_exchange ? training->expert_skew : 1.0 / in_domain),
                 network_us = (is_exchange ? domains > 1 : domains - 1) * machine->nic_latency_us +
                              through_nic / nic_bytes_per_us;
    return machine->launch_us + fmax(transfer_load_us(training, transfer),
                                     (transfer->collective == ALL_REDUCE ? 2 : 1) * network_us);
}

static void add_transfer(transfer_times *times, const training *training, transfer transfer)
{
    times->time_us += transfer_us(training, &transfer);
    times->load_us += transfer_load_us(training, &transfer);
}

static double pass_us(const training *training, const task_list *tasks)
{
    double total_us = 0;
    for (int i = 0; i < tasks->count; i++)
        total_us +=
            fmax(tasks->items[i].compute_us, transfer_us(training, &tasks->items[i].transfer));
    return total_us;
}

/* What collectives add to the computing beside them. */
static double added_us(const training *training, transfer_times beside, double compute_us)
{
    return fmax(overlap_loss_us(training, beside.load_us, compute_us), beside.time_us - compute_us);
}

static stage_times time_stage(const training *training, const block_work *blocks,
                              double block_us[BLOCK_KINDS][PASS_KINDS], int stage)
{
    stage_times times = {0};
    for (int i = 0; i < training->virtual_stages; i++) {
        block_range rest = training_chunk(training, stage, i);
        for (int block = rest.first; block < rest.end; block++)
            for (pass_kind pass = 0; pass < PASS_KINDS; pass++) {
                times.pass_us[pass] += block_us[training_block_kind(training, block)][pass];
                times.total_us += block_us[training_block_kind(training, block)][pass];
            }
        for (bucket bucket; rest.first < rest.end; rest.first = bucket.blocks.end) {
            bucket = bucket_at(training, blocks, rest);
            for (weight_kind kind = 0; kind < WEIGHT_KINDS; kind++) {
                add_transfer(&times.gathers, training, bucket_gather(training, &bucket, kind));
                add_transfer(&times.reductions, training,
                             bucket_reduction(training, &bucket, kind));
            }
        }
    }
    return times;
}

static double data_parallel_us(const training *training, const stage_times *times)
{
    const double forward_us = times->pass_us[FORWARD_PASS], microbatches = training->microbatches;
    const bool is_sharded = training_shards_weights(training);
    transfer_times backward = times->reductions;
    if (is_sharded) {
        backward.time_us += times->gathers.time_us;
        backward.load_us += times->gathers.load_us;
    }
    return (is_sharded ? microbatches : 1) * added_us(training, times->gathers, forward_us) +
           (training_shards_gradients(training) ? microbatches : 1) *
               added_us(training, backward, times->total_us - forward_us);
}

double step_rough_us(const training *training, const block_work *blocks)
{
    double block_us[BLOCK_KINDS][PASS_KINDS];
    for (block_kind kind = 0; kind < BLOCK_KINDS; kind++)
        for (pass_kind pass = 0; pass < PASS_KINDS; pass++)
            block_us[kind][pass] = pass_us(training, &blocks[kind].passes[pass]);
    const double stages = training->pipeline, chunks = training->virtual_stages,
                 microbatches = training->microbatches;
    /* With fewer microbatches than stages, a stage idles between its chunks. */
    const double turns = microbatches + (chunks - 1) / chunks * fmax(stages - microbatches, 0);
    double slowest_us = 0, crossing_us = 0, data_us = 0;
    for (int stage = 0; stage < training->pipeline; stage++) {
        const stage_times times = time_stage(training, blocks, block_us, stage);
        const bucket totals = stage_totals(training, blocks, stage);
        slowest_us = fmax(slowest_us, times.total_us);
        crossing_us += fmax(times.total_us - 2 * times.pass_us[WEIGHT_PASS], 0) / chunks;
        data_us =
            fmax(data_us, data_parallel_us(training, &times) + optimizer_us(training, &totals));
    }
    const double send_us = training_activations(training).elements * VALUE_BYTES /
                           training->tensor / training->machine->nic_bytes_per_us;
    const double sends_us = stages > 1 ? chunks * send_us : 0;
    return turns * fmax(slowest_us, sends_us) + (1 - 1 / stages) * crossing_us +
           2 * (stages - 1) * send_us + data_us + training->machine->compute.host_us;
}
