/* Reads a trace's bytes through zlib, which passes a file that is not gzipped through as it is. */
#include "trace_file.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

bool trace_file_open(trace_file *file, const char *path, status *status)
{
    *file = (trace_file){gzopen(path, "rbe"), .offset = 0};
    return file->stream || reject(status, "%s", strerror(errno));
}

void trace_file_close(trace_file *file)
{
    if (file->stream)
        gzclose(file->stream);
}

bool trace_file_read(trace_file *file, void *buffer, size_t bytes, size_t *got, status *status)
{
    *got = gzfread(buffer, 1, bytes, file->stream);
    file->offset += (int64_t)*got;
    int error = Z_OK;
    gzerror(file->stream, &error);
    if (*got > 0 || error == Z_OK)
        return true;
    if (error == Z_ERRNO)
        return reject(status, "%s", strerror(errno));
    return reject(status,
                  "%s at byte %" PRId64 " of the gzipped file, byte %" PRId64 " of the trace",
                  error == Z_BUF_ERROR ? "truncated" : "damaged", (int64_t)gzoffset(file->stream),
                  file->offset);
}
