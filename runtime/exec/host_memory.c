#include "host_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct mapping {
    void *start;
    size_t bytes;
    int file; /* while peers may open it */
} mapping;

/* The words of a handle. */
enum { PROCESS, DESCRIPTOR, INODE, FILE_SYSTEM };

static bool map(mappings *mappings, int file, size_t bytes, void **memory)
{
    *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                   file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, file, 0);
    if (*memory == MAP_FAILED)
        return false;
    if (array_append(mappings, (mapping){*memory, bytes, -1}))
        return true;
    munmap(*memory, bytes);
    return false;
}

bool mappings_reserve(mappings *mappings, bool shared, size_t bytes, void **memory,
                      memory_handle *handle, status *status)
{
    const int file = shared ? memfd_create("tutti", MFD_CLOEXEC) : -1;
    struct stat about = {0};
    if ((shared && (file < 0 || fchmod(file, S_IRUSR | S_IWUSR) != 0 ||
                    ftruncate(file, (off_t)bytes) != 0 || fstat(file, &about) != 0)) ||
        !map(mappings, file, bytes, memory)) {
        status_set(status, STATUS_FAILED, "cannot allocate %zu bytes: %s", bytes, strerror(errno));
        if (file >= 0)
            close(file);
        return false;
    }
    mappings->items[mappings->count - 1].file = file;
    if (shared)
        *handle = (memory_handle){{(uint64_t)getpid(), (uint64_t)file, about.st_ino, about.st_dev}};
    return true;
}

static void seal(mapping *mapping)
{
    if (mapping->file >= 0)
        close(mapping->file);
    mapping->file = -1;
}

void mappings_seal(mappings *mappings, const void *memory)
{
    for (int i = mappings->count - 1; i >= 0; i--)
        if (mappings->items[i].start == memory)
            seal(&mappings->items[i]);
}

/* An owner that has given up may by now use the descriptor for something else. */
static bool is_the_file(const struct stat *about, const memory_handle *handle)
{
    errno = ESTALE;
    return about->st_ino == handle->words[INODE] && about->st_dev == handle->words[FILE_SYSTEM];
}

bool mappings_attach(mappings *mappings, const memory_handle *handle, void **memory, status *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)handle->words[PROCESS],
             (int)handle->words[DESCRIPTOR]);
    struct stat about;
    const int file = stat(path, &about) == 0 && is_the_file(&about, handle)
                         ? open(path, O_RDWR | O_CLOEXEC)
                         : -1;
    const bool attached =
        (file >= 0 && fstat(file, &about) == 0 && is_the_file(&about, handle) &&
         map(mappings, file, (size_t)about.st_size, memory)) ||
        fail(status, "cannot attach a peer's memory, %s: %s", path, strerror(errno));
    if (file >= 0)
        close(file);
    return attached;
}

void mappings_free(mappings *mappings)
{
    for (int i = 0; i < mappings->count; i++) {
        seal(&mappings->items[i]);
        munmap(mappings->items[i].start, mappings->items[i].bytes);
    }
    free(mappings->items);
}
