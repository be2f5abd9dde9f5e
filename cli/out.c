/* Checking and writing the files that --out and --trace name. */
#include "out.h"

#include "atomic_file.h"
#include "files.h"
#include "numbers.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHECKSUM_LINE "# Tutti replaces this file only while it is unchanged. Checksum: "

/* ---- Files that the command reads ---- */

/* The files need not exist yet. */
static bool is_same_path(const char *path, const char *other)
{
    if (!other)
        return false;
    char folders[2][PATH_MAX], names[2][PATH_MAX];
    for (int i = 0; i < 2; i++) {
        snprintf(folders[i], PATH_MAX, "%s", i ? other : path);
        snprintf(names[i], PATH_MAX, "%s", i ? other : path);
    }
    return file_is_same(path, other) || (strcmp(basename(names[0]), basename(names[1])) == 0 &&
                                         file_is_same(dirname(folders[0]), dirname(folders[1])));
}

/* ---- Files that hold something else ---- */

static bool has_been_edited(const char *path)
{
    char *text = file_read(path, 64 * MIB, &(size_t){0}, &(status){0}), *end = NULL;
    const char *line = text ? strstr(text, CHECKSUM_LINE) : NULL;
    const bool is_edited = !line ||
                           strtoull(line + strlen(CHECKSUM_LINE), &end, 16) !=
                               hash_bytes(text, (size_t)(line - text)) ||
                           strcmp(end, "\n") != 0;
    free(text);
    return is_edited;
}

/* Nothing is lost in an empty file, a pipe or a device. */
static bool check_replaceable(const out *out, status *status)
{
    struct stat file;
    if (stat(out->path, &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0 ||
        file_is_output_stream(out->path))
        return true;
    if (access(out->path, R_OK) != 0)
        return reject(status, "--%s: %s: %s", out->flag, out->path, strerror(errno));
    if (file_is_database(out->path))
        return reject(
            status,
            "%s is a store or another SQLite database, which is never replaced; give another --%s",
            out->path, out->flag);
    if (out->is_forced)
        return true;
    if (!file_starts_with(out->path, out->kind->marker))
        return reject(status,
                      "%s exists, and is not %s that Tutti wrote; give another --%s, or --force to "
                      "replace it",
                      out->path, out->kind->noun, out->flag);
    return !out->kind->is_editable || !has_been_edited(out->path) ||
           reject(status,
                  "%s has been edited, or lacks Tutti's checksum; give another --%s, or --force to "
                  "replace it",
                  out->path, out->flag);
}

bool out_check(out *out, const flags *flags, option_id option, const char *path,
               const out_kind *kind, status *status)
{
    const value_list *force = &flags->settings.lists[OPTION_FORCE];
    const char *flag = options[option].name;
    *out = (struct out){
        .flag = flag, .kind = kind, .is_forced = force->count && force->items[0].number};
    char folder[PATH_MAX];
    struct stat file;
    snprintf(folder, sizeof folder, "%s", path);
    snprintf(out->path, sizeof out->path, "%s", path);
    const bool exists = stat(path, &file) == 0;
    if (exists ? S_ISDIR(file.st_mode) : strchr(path, '\0')[-1] == '/')
        return reject(status, "--%s: %s is a folder; name a file", flag, path);
    const bool needs_folder = !exists || (S_ISREG(file.st_mode) && !file_is_output_stream(path));
    if ((exists ? access(path, W_OK) != 0 : errno != ENOENT) ||
        (needs_folder && access(dirname(folder), W_OK) != 0))
        return reject(status, "--%s: %s: %s", flag, path, strerror(errno));
    const char *store = settings_text(&flags->settings, OPTION_DB);
    if (is_same_path(path, store))
        return reject(status, "%s is the store, which is never replaced; give another --%s", path,
                      flag);
    if (is_same_path(path, flags->scenario) || settings_reads_file(&flags->settings, path))
        return reject(status, "%s is an input, so it is not replaced; give another --%s", path,
                      flag);
    return check_replaceable(out, status);
}

bool out_choose(out *out, const flags *flags, command command, const out_kind *kind, status *status)
{
    const char *given = settings_text(&flags->settings, OPTION_OUT);
    return out_check(out, flags, OPTION_OUT, given ? given : option_initial(OPTION_OUT, command),
                     kind, status);
}

/* ---- Writing ---- */

static bool write_with_checksum(out_writer *write, const void *context, FILE *file, status *status)
{
    char *text = NULL;
    size_t bytes = 0;
    FILE *memory = open_memstream(&text, &bytes);
    if (memory)
        write(context, memory);
    const bool is_whole = memory && fclose(memory) == 0;
    if (is_whole)
        fprintf(file, "%s" CHECKSUM_LINE "%016llx\n", text,
                (unsigned long long)hash_bytes(text, bytes));
    free(text);
    return is_whole || out_of_memory(status);
}

bool out_is_rewritable(const out *out)
{
    struct stat file;
    return stat(out->path, &file) != 0 ||
           (S_ISREG(file.st_mode) && !file_is_output_stream(out->path));
}

out out_beside(const out *out, const char *word)
{
    struct out beside = *out;
    const char *dot = strrchr(out->path, '.');
    const char *ending = dot && !strchr(dot, '/') ? dot : strchr(out->path, '\0');
    for (int number = 1; access(beside.path, F_OK) == 0; number++)
        text_format(beside.path, sizeof beside.path, "%.*s.%s-%d%s", (int)(ending - out->path),
                    out->path, word, number, ending);
    return beside;
}

bool out_replace(const out *out, out_writer *write, const void *context, status *status)
{
    fflush(stdout);
    replacement replacement;
    if (!check_replaceable(out, status) || !replacement_begin(&replacement, out->path, status))
        return false;
    bool is_whole = true;
    if (out->kind->is_editable)
        is_whole = write_with_checksum(write, context, replacement.file, status);
    else
        write(context, replacement.file);
    return replacement_end(&replacement, is_whole, status);
}

bool out_write(const out *out, out_writer *write, const void *context, status *status)
{
    if (!out_replace(out, write, context, status))
        return false;
    fprintf(stderr, "tutti: wrote %s\n", out->path);
    return true;
}
