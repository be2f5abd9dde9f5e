/* Makes the rows of a workload's jobs and collectives from its outcome. */
#include "job_rows.h"

#include "numbers.h"
#include "text.h"
#include "training/gpu_memory.h"

#include <math.h>
#include <stdio.h>

typedef struct job_row_source {
    const struct point *point;
    const struct layout *layout;
    const struct outcome *outcome;
    const struct workload *workload;
    json_t *whole; /* the row that the point would have as a lone collective */
} job_row_source;

static void set_real(json_t *row, const char *column, double number, bool is_known)
{
    json_object_set_new(row, column, is_known ? json_real(number) : json_null());
}

static void set_text(json_t *row, const char *column, const char *text)
{
    json_object_set_new(row, column, text ? json_string(text) : json_null());
}

static const job_result *result_of(const job_row_source *source, const job *job)
{
    return &source->outcome->workload_result.jobs[job - source->workload->jobs.items];
}

/* `part` has the call and its results. */
static json_t *row_of_part(const job_row_source *source, const job *job, outcome *part,
                           double alone_us)
{
    const char *failure = result_of(source, job)->failure;
    if (*failure) {
        status_set(&part->status, STATUS_FAILED, "%s", failure);
        part->measured = false;
    } else if (part->wrong) {
        status_set(&part->status, STATUS_FAILED, "wrong elements");
    }
    json_t *row = row_create(source->point, source->layout, part);
    json_object_set(row, "command", json_object_get(source->whole, "command"));
    set_text(row, "job", job->name);
    json_object_set_new(row, "nodes", json_integer(job->nodes));
    json_object_set_new(row, "ranks", json_integer(part->call.ranks));
    for (const char *const *column =
             (const char *[]){"time_min_us", "time_median_us", "time_max_us", "bound_us", NULL};
         *column; column++)
        json_object_set_new(row, *column, json_null());
    const bool has_both = part->measured && alone_us > 0;
    set_real(row, "alone_us", alone_us, has_both);
    set_real(row, "slowdown", part->time_us / alone_us, has_both);
    return row;
}

static json_t *row_of_collective(const job_row_source *source, const job *job, int index,
                                 double alone_us)
{
    const operation_spec *spec = &source->workload->specs.items[index];
    const spec_result *result = &source->outcome->workload_result.specs[index];
    outcome part = *source->outcome;
    part.call = result->call.algorithm ? result->call : spec->call;
    part.call.proof = result->call.proof;
    part.time_us = result->time_us;
    part.error_percent = result->error_percent;
    part.cross_rack_bytes = result->cross_rack_bytes / result->calls;
    part.wrong = result->wrong;
    json_t *row = row_of_part(source, job, &part, alone_us);
    const call *call = &part.call;
    json_object_set_new(row, "calls", json_integer(divide_up(result->calls, MAX(job->steps, 1))));
    json_object_set_new(row, "root",
                        collective_has_root(call->collective) ? json_integer(call->root)
                                                              : json_null());
    set_text(row, "dtype", type_name((int)call->type));
    set_text(row, "op", collective_reduces(call->collective) ? op_name((int)call->op) : NULL);
    const tutti_algorithm *given = spec->call.algorithm;
    char by_nccl[LABEL_BYTES] = "nccl";
    if (given)
        text_append(by_nccl, sizeof by_nccl, ":%s", given->name);
    set_text(row, "chosen_by", spec->follows_nccl ? by_nccl : given ? NULL : "auto");
    if (job->steps) {
        if (result->straddles_domains)
            row_add_note(row, result_of(source, job)->recommendation);
        set_text(row, "operation", spec->name);
        set_text(row, "communicator", spec_comms(source->workload, spec)->name);
        set_real(row, "exposed_us", result->exposed_us / job->steps, part.measured);
    }
    return row;
}

/* A step is no one call, so what the flags say of a call does not describe it. */
static void make_step(json_t *row)
{
    set_text(row, "collective", "step");
    json_object_set_new(row, "bytes", json_integer(0));
    for (const char *const *column =
             (const char *[]){"count", "algbw_gbs", "busbw_gbs", "dtype", "op", NULL};
         *column; column++)
        json_object_set_new(row, *column, json_null());
}

static json_t *row_of_step(const job_row_source *source, const job *job, const job_result *result)
{
    outcome part = *source->outcome;
    part.call = (call){.ranks = job->ranks};
    part.time_us = result->time_us / job->steps;
    part.error_percent = result->error_percent;
    part.cross_rack_bytes = part.wrong = 0;
    for (int i = job->first_spec; i < job->first_spec + job->specs; i++) {
        part.cross_rack_bytes += source->outcome->workload_result.specs[i].cross_rack_bytes;
        part.wrong += source->outcome->workload_result.specs[i].wrong;
        part.call.proof =
            weaker_proof(part.call.proof, source->outcome->workload_result.specs[i].call.proof);
    }
    part.cross_rack_bytes /= job->steps;
    json_t *row = row_of_part(source, job, &part, result->alone_us / job->steps);
    make_step(row);
    const value *asked = source->point->values[OPTION_ALGO];
    set_text(row, "algo",
             asked->algorithm && !value_is_nccl(asked) ? asked->algorithm->name : NULL);
    set_text(row, "params", *job->params ? job->params : NULL);
    row_add_note(row, job->note);
    row_add_note(row, result_of(source, job)->recommendation);
    set_real(row, "exposed_us", result->exposed_us / job->steps, part.measured);
    set_real(row, "compute_us", result->compute_us / job->steps, part.measured);
    set_real(row, "bubble_us", result->idle_us / job->steps, part.measured);
    set_real(row, "tokens_per_s", 1e6 * job->tokens / part.time_us,
             part.measured && job->tokens > 0);
    set_real(row, "mfu", job->ideal_us / part.time_us, part.measured && job->tokens > 0);
    if (job->memory_bytes > 0) {
        const bool fits = job->memory_bytes <= usable_memory_bytes(&source->point->machine);
        json_object_set_new(row, "memory_bytes",
                            json_integer((json_int_t)fmin(job->memory_bytes, 0x1p62)));
        json_object_set_new(row, "fits_memory", json_integer(fits));
    }
    return row;
}

static bool add_job(const job_row_source *source, int index, json_t *rows)
{
    const job *job = &source->workload->jobs.items[index];
    const job_result *result = &source->outcome->workload_result.jobs[index];
    if (!job->steps)
        return json_array_append_new(
                   rows, row_of_collective(source, job, job->first_spec,
                                           result->alone_us / job->parallelism.layers)) == 0;
    bool added = json_array_append_new(rows, row_of_step(source, job, result)) == 0;
    for (int i = job->first_spec; added && !*result->failure && i < job->first_spec + job->specs;
         i++) {
        const spec_result *own = &source->outcome->workload_result.specs[i];
        added = !own->calls ||
                json_array_append_new(rows, row_of_collective(source, job, i, own->alone_us)) == 0;
    }
    return added;
}

json_t *rows_create(const point *point, const layout *layout, const outcome *outcome)
{
    json_t *whole = row_create(point, layout, outcome);
    if (!point->experiment->source || !outcome->measured) {
        if (point->experiment->source)
            make_step(whole);
        return json_pack("[o]", whole);
    }
    const job_row_source source = {point, layout, outcome, &outcome->workload, whole};
    json_t *rows = json_array();
    bool added = whole;
    for (int job = 0; added && job < outcome->workload.jobs.count; job++)
        added = add_job(&source, job, rows);
    json_decref(whole);
    if (added)
        return rows;
    json_decref(rows);
    return NULL;
}
