/* A trace's file as a stream of bytes, whether or not it is gzipped. */
#pragma once

#include "status.h"

#include <stddef.h>
#include <stdint.h>
#include <zlib.h>

typedef struct trace_file {
    gzFile stream;
    int64_t offset; /* of the next byte, after any decompression */
} trace_file;

bool trace_file_open(trace_file *file, const char *path, status *status);
void trace_file_close(trace_file *file);

/* `got` is 0 only at the end. A gzipped file that is cut short or damaged is
 * rejected with the place. */
bool trace_file_read(trace_file *file, void *buffer, size_t bytes, size_t *got, status *status);
