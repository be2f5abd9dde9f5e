/* The slowest stage runs all its microbatches, after one has crossed the other stages. What the
 * first forward and last backward passes cannot hide of data parallelism is added. */
#include "step_estimate.h"

#include "numbers.h"
#include "training/buckets.h"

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

/* From the links' rates and latencies alone. A ring waits for each NVLink domain in turn. */
static double transfer_us(const training *training, traffic_costs *costs, const transfer *transfer)
{
    if (!transfer_exists(training, transfer))
        return 0;
    const machine *machine = training->machine;
    const group_layout group = training_group(training, transfer->group);
    const bool is_exchange = collective_is_all_to_all(transfer->collective);
    const traffic_cost cost =
        traffic_cost_of(costs, is_exchange ? TRAFFIC_EXCHANGE : TRAFFIC_RING, group);
    const int in_domain =
        MIN(MAX(machine->gpus * machine->domain_nodes / group.stride, 1), group.size);
    const double further_hops = is_exchange ? 0 : fmax((double)group.size / in_domain - 2, 0),
                 bytes = transfer->elements * type_bytes(transfer->type) *
                         (is_exchange ? training->expert_skew : 1 - 1.0 / group.size),
                 links_us = cost.latency_us + further_hops * machine->nic_latency_us +
                            bytes * cost.us_per_byte;
    return machine->launch_us + fmax(transfer_load_us(training, transfer),
                                     (transfer->collective == ALL_REDUCE ? 2 : 1) * links_us);
}

static void add_transfer(transfer_times *times, const training *training, traffic_costs *costs,
                         transfer transfer)
{
    times->time_us += transfer_us(training, costs, &transfer);
    times->load_us += transfer_load_us(training, &transfer);
}

/* Each pass through each kind of block, on GPUs that are slower by `slowdown`. */
typedef struct block_times {
    double slowdown;
    double us[BLOCK_KINDS][PASS_KINDS];
} block_times;

static block_times time_blocks(const training *training, const block_work *blocks,
                               traffic_costs *costs, double slowdown)
{
    block_times times = {.slowdown = slowdown};
    for (block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        for (pass_kind pass = 0; pass < PASS_KINDS; pass++) {
            const task_list *tasks = &blocks[kind].passes[pass];
            for (const task *task = tasks->items; task < tasks->items + tasks->count; task++)
                times.us[kind][pass] += fmax(slowdown * task->compute_us,
                                             transfer_us(training, costs, &task->transfer));
        }
    }
    return times;
}

/* A stage goes at the pace of its slowest GPU. One that is down is for the simulation to report. */
static double stage_slowdown(const training *training, const fabric *fabric, int stage)
{
    const int ranks = training->gpus / training->pipeline;
    double slowdown = 1;
    for (int rank = stage * ranks; fabric->gpu_effects && rank < (stage + 1) * ranks; rank++)
        if (!is_down(fabric->gpu_effects[rank]))
            slowdown = fmax(slowdown, fabric->gpu_effects[rank].slowdown);
    return slowdown;
}

/* What collectives add to the computing beside them. */
static double added_us(const training *training, transfer_times beside, double compute_us)
{
    return fmax(overlap_loss_us(training, beside.load_us, compute_us), beside.time_us - compute_us);
}

static stage_times time_stage(const training *training, const block_work *blocks,
                              const block_times *block_times, traffic_costs *costs, int stage)
{
    stage_times times = {0};
    for (int i = 0; i < training->virtual_stages; i++) {
        block_range rest = training_chunk(training, stage, i);
        for (int block = rest.first; block < rest.end; block++)
            for (pass_kind pass = 0; pass < PASS_KINDS; pass++) {
                times.pass_us[pass] += block_times->us[training_block_kind(training, block)][pass];
                times.total_us += block_times->us[training_block_kind(training, block)][pass];
            }
        for (bucket bucket; rest.first < rest.end; rest.first = bucket.blocks.end) {
            bucket = bucket_at(training, blocks, rest);
            for (weight_kind kind = 0; kind < WEIGHT_KINDS; kind++) {
                add_transfer(&times.gathers, training, costs,
                             bucket_gather(training, &bucket, kind));
                add_transfer(&times.reductions, training, costs,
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

/* Of the activations that a microbatch takes from one stage to the next. */
static double pipeline_send_us(const training *training, traffic_costs *costs)
{
    const group_layout stages = {.size = training->pipeline,
                                 .stride = training->gpus / training->pipeline};
    const traffic_cost cost = traffic_cost_of(costs, TRAFFIC_PIPELINE, stages);
    return cost.latency_us + cost.us_per_byte * training_activations(training).elements *
                                 VALUE_BYTES / training->tensor;
}

double step_rough_us(const training *training, const block_work *blocks, traffic_costs *costs)
{
    block_times block_times = {0};
    const double stages = training->pipeline, chunks = training->virtual_stages,
                 microbatches = training->microbatches;
    /* With fewer microbatches than stages, a stage idles between its chunks. */
    const double turns = microbatches + (chunks - 1) / chunks * fmax(stages - microbatches, 0);
    double slowest_us = 0, crossing_us = 0, data_us = 0;
    for (int stage = 0; stage < training->pipeline; stage++) {
        const double slowdown = stage_slowdown(training, costs->fabric, stage);
        if (slowdown != block_times.slowdown)
            block_times = time_blocks(training, blocks, costs, slowdown);
        const stage_times times = time_stage(training, blocks, &block_times, costs, stage);
        const bucket totals = stage_totals(training, blocks, stage);
        slowest_us = fmax(slowest_us, times.total_us);
        crossing_us += fmax(times.total_us - 2 * times.pass_us[WEIGHT_PASS], 0) / chunks;
        data_us = fmax(data_us, data_parallel_us(training, &times) +
                                    slowdown * optimizer_us(training, &totals));
    }
    const double send_us = pipeline_send_us(training, costs);
    const double sends_us = stages > 1 ? chunks * send_us : 0;
    return turns * fmax(slowest_us, sends_us) + (1 - 1 / stages) * crossing_us +
           2 * (stages - 1) * send_us + data_us + training->machine->compute.host_us;
}
