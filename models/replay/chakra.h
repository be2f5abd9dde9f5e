/* Reads one rank's MLCommons Chakra execution trace. */
#pragma once

#include "rank_trace.h"
#include "trace_file.h"

/* The caller frees the trace in any case. */
bool chakra_read(trace_file *file, rank_trace *trace, status *status);
