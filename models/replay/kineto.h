/* Reads the trace that PyTorch's profiler wrote for one rank. */
#pragma once

#include "rank_trace.h"
#include "trace_file.h"

/* Only the steps in `wanted` are kept. `is_trace` says, even after a failure, whether the file is
 * a profiler's trace of work on a GPU. The caller frees the trace in any case. */
bool kineto_read(trace_file *file, step_range wanted, rank_trace *trace, bool *is_trace,
                 status *status);
