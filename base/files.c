#include "files.h"

#include "numbers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static bool read_into(char *text, FILE *file, size_t most_bytes, size_t *bytes, status *status)
{
    *bytes = fread(text, 1, most_bytes + 1, file);
    if (ferror(file))
        return reject(status, "%s", strerror(errno));
    if (*bytes > most_bytes)
        return reject(status, "larger than the limit of %zu MiB", most_bytes / MIB);
    text[*bytes] = '\0';
    return strlen(text) == *bytes || reject(status, "not a UTF-8 text file");
}

char *file_read(const char *path, int64_t most_bytes, size_t *bytes, status *status)
{
    FILE *file = fopen(path, "rb");
    char *text = file ? malloc((size_t)most_bytes + 1) : NULL;
    const bool read = (text || reject(status, "%s", strerror(errno))) &&
                      read_into(text, file, (size_t)most_bytes, bytes, status);
    if (file)
        fclose(file);
    if (read)
        return text;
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
    uint64_t digest = 1;
    char block[BUFSIZ];
    for (size_t bytes; (bytes = fread(block, 1, sizeof block, file));)
        digest = hash_in(digest, hash_bytes(block, bytes));
    fclose(file);
    return digest;
}

bool file_create(const char *path, const char *text, status *status)
{
    FILE *file = fopen(path, "wx");
    if (!file)
        return reject(status, "%s: %s", path, strerror(errno));
    const bool written = fputs(text, file) >= 0;
    return (fclose(file) == 0 && written) || fail(status, "%s: %s", path, strerror(errno));
}
