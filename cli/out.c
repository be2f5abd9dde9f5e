#include "out.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_same_file(const char *path, const char *other)
{
    struct stat first, second;
    return other && (strcmp(path, other) == 0 ||
                     (stat(path, &first) == 0 && stat(other, &second) == 0 &&
                      first.st_dev == second.st_dev && first.st_ino == second.st_ino));
}

static bool is_read(const flags *flags, const char *path)
{
    bool found = is_same_file(path, flags->scenario) ||
                 is_same_file(path, settings_text(&flags->settings, OPTION_DB));
    for (int id = 0; id < OPTION_COUNT; id++) {
        const value_list *list = &flags->settings.lists[id];
        for (int i = 0; i < list->count; i++)
            found |= value_is_path(&options[id], list->items[i].text) &&
                     is_same_file(path, list->items[i].text);
    }
    return found;
}

bool out_check(out *out, const flags *flags, option_id option, const char *path, status *status)
{
    const char *flag = options[option].name;
    char folder[PATH_MAX];
    struct stat file;
    snprintf(folder, sizeof folder, "%s", path);
    snprintf(out->path, sizeof out->path, "%s", path);
    const bool exists = stat(path, &file) == 0;
    if (exists ? S_ISDIR(file.st_mode) : strchr(path, '\0')[-1] == '/')
        return reject(status, "--%s: %s is a folder; name a file", flag, path);
    if ((!exists && errno != ENOENT) || access(exists ? path : dirname(folder), W_OK) != 0)
        return reject(status, "--%s: %s: %s", flag, path, strerror(errno));
    return !is_read(flags, path) ||
           reject(status, "%s is an input, so it is not replaced; give another --%s", path, flag);
}

bool out_choose(out *out, const flags *flags, command command, status *status)
{
    const char *given = settings_text(&flags->settings, OPTION_OUT);
    return out_check(out, flags, OPTION_OUT, given ? given : option_initial(OPTION_OUT, command),
                     status);
}

bool out_write(const out *out, out_writer *write, const void *context, status *status)
{
    fflush(stdout);
    FILE *file = fopen(out->path, "w");
    if (file)
        write(context, file);
    const bool written = file && !ferror(file);
    if (!file || fclose(file) != 0 || !written)
        return fail(status, "%s: %s", out->path, strerror(errno));
    fprintf(stderr, "tutti: wrote %s\n", out->path);
    return true;
}
