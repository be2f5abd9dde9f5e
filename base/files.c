/* Reading, hashing and creating whole files. */
#include "files.h"

#include "array.h"
#include "numbers.h"
#include "text.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

typedef struct file_id {
    dev_t device;
    ino_t inode;
} file_id;

static pthread_mutex_t read_files_lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(file_id) read_files;

/* Returns whether the file is among those that were read, and then adds it if asked to. */
static bool look_up_read_file(const char *path, bool adds)
{
    struct stat about;
    if (stat(path, &about) != 0 || !S_ISREG(about.st_mode))
        return false;
    bool found = false;
    pthread_mutex_lock(&read_files_lock);
    for (int i = 0; !found && i < read_files.count; i++)
        found =
            read_files.items[i].device == about.st_dev && read_files.items[i].inode == about.st_ino;
    if (adds && !found)
        (void)array_append(&read_files, (file_id){about.st_dev, about.st_ino});
    pthread_mutex_unlock(&read_files_lock);
    return found;
}

bool file_was_read(const char *path)
{
    return look_up_read_file(path, false);
}

static bool resize(char **text, size_t bytes, status *status)
{
    char *moved = realloc(*text, bytes);
    *text = moved ? moved : *text;
    return moved || out_of_memory(status);
}

/* A pipe does not say how long it is. */
static bool read_all(FILE *file, size_t max_bytes, char **text, size_t *bytes, status *status)
{
    struct stat about;
    size_t known = fstat(fileno(file), &about) == 0 ? (size_t)about.st_size : 0;
    for (*bytes = 0; known <= max_bytes; known = *bytes) {
        const size_t room = MIN(MAX(known, 2 * *bytes + BUFSIZ), max_bytes) + 1;
        if (!resize(text, room, status))
            return false;
        *bytes += fread(*text + *bytes, 1, room - *bytes, file);
        if (ferror(file))
            return reject(status, "%s", strerror(errno));
        if (*bytes < room) {
            (*text)[*bytes] = '\0';
            return (strlen(*text) == *bytes ||
                    reject(status, "not a UTF-8 text file; if it is compressed or in UTF-16, "
                                   "convert it first")) &&
                   resize(text, *bytes + 1, status);
        }
    }
    return reject(status, "larger than the limit of %zu MiB", max_bytes / MIB);
}

char *file_read(const char *path, int64_t max_bytes, size_t *bytes, status *status)
{
    FILE *file = fopen(path, "rb");
    char *text = NULL;
    const bool read = (file || reject(status, "%s", strerror(errno))) &&
                      read_all(file, (size_t)max_bytes, &text, bytes, status);
    if (file)
        fclose(file);
    if (read) {
        look_up_read_file(path, true);
        const char *start = text_after_mark(text);
        *bytes -= (size_t)(start - text);
        return memmove(text, start, *bytes + 1);
    }
    status_prefix(status, "%s", path);
    free(text);
    return NULL;
}

uint64_t file_digest(const char *path)
{
    struct stat kind;
    FILE *file = stat(path, &kind) == 0 && S_ISREG(kind.st_mode) ? fopen(path, "rb") : NULL;
    if (!file)
        return hash_in((uint64_t)getpid(), (uint64_t)time(NULL));
    look_up_read_file(path, true);
    uint64_t digest = 1;
    uint64_t words[BUFSIZ / sizeof(uint64_t)];
    for (size_t bytes; (bytes = fread(words, 1, sizeof words, file));) {
        const size_t whole = bytes / sizeof *words;
        for (size_t i = 0; i < whole; i++)
            digest = mix_in(digest, words[i]);
        digest = hash_in(digest, hash_bytes(words + whole, bytes % sizeof *words) + bytes);
    }
    fclose(file);
    return digest;
}

bool file_is_same(const char *path, const char *other)
{
    struct stat first, second;
    return stat(path, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool file_create(const char *path, const char *text, status *status)
{
    FILE *file = fopen(path, "wx");
    if (!file)
        return reject(status, "%s: %s", path, strerror(errno));
    const bool written = fputs(text, file) >= 0;
    if (fclose(file) == 0 && written)
        return true;
    status_set(status, STATUS_FAILED, "%s: %s", path, strerror(errno));
    unlink(path);
    return false;
}
