#include "host_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A mapping starts with what it takes to undo it. */
typedef union header {
    struct {
        size_t bytes; /* with the header */
        int file;     /* the owner's descriptor, or -1 for private memory */
    };
    char page[4096];
} header;

bool host_allocate(device *device, size_t bytes, void **memory, memory_handle *handle,
                   status *status)
{
    (void)device;
    const size_t total = sizeof(header) + bytes;
    const int file = handle ? memfd_create("tutti", MFD_CLOEXEC) : -1;
    header *start = MAP_FAILED;
    if (!handle)
        start = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    else if (file >= 0 && ftruncate(file, (off_t)total) == 0)
        start = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (start == MAP_FAILED) {
        status_set(status, STATUS_FAILED, "cannot allocate %zu bytes: %s", bytes, strerror(errno));
        if (file >= 0)
            close(file);
        return false;
    }
    start->bytes = total;
    start->file = file;
    if (handle)
        snprintf(handle->bytes, sizeof handle->bytes, "/proc/%d/fd/%d", getpid(), file);
    *memory = start + 1;
    return true;
}

void host_release(device *device, void *memory)
{
    const int file = ((header *)memory - 1)->file;
    host_detach(device, memory);
    if (file >= 0)
        close(file);
}

bool host_attach(device *device, const memory_handle *handle, void **memory, status *status)
{
    (void)device;
    const int file = open(handle->bytes, O_RDWR | O_CLOEXEC);
    header *start = MAP_FAILED;
    if (file >= 0)
        start = mmap(NULL, (size_t)lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED,
                     file, 0);
    if (start == MAP_FAILED)
        status_set(status, STATUS_FAILED, "cannot attach a peer's memory, %s: %s", handle->bytes,
                   strerror(errno));
    else
        *memory = start + 1;
    if (file >= 0)
        close(file);
    return start != MAP_FAILED;
}

void host_detach(device *device, void *memory)
{
    (void)device;
    header *start = (header *)memory - 1;
    munmap(start, start->bytes);
}
