/* The specs of a model's step, each added to the workload when it is first needed. A spec's call
 * has no algorithm or settings. */
#pragma once

#include "pipeline.h"
#include "transfer.h"
#include "workload/workload.h"

/* It starts as zeros after its first four fields, and needs step_specs_free(). */
typedef struct step_specs {
    struct workload *workload;
    const struct training *training;
    double scale; /* on every size and time */
    struct status *status;

    index_map keys;  /* whose numbers are those of the job's specs */
    index_map names; /* that the specs of collectives have taken */
} step_specs;

void step_specs_free(step_specs *specs);

/* What a spec's name begins with. */
typedef struct spec_prefix {
    const char *phase, *block;
} spec_prefix;

/* The spec computes for 1 µs, so that an operation's `compute_factor` is its time. */
bool find_compute_spec(step_specs *specs, const char *phase, const char *name, int *index);

/* `spec` has its kind, whether it overlaps, and its call's ranks and root. */
bool find_transfer_spec(step_specs *specs, spec_prefix prefix, const transfer *transfer,
                        operation_spec spec, int *index);
