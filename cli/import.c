/* tutti import */
#include "store/import.h"
#include "commands.h"
#include "flags.h"
#include "store/store.h"
#include "text.h"

/* Every log is read before the store is touched. */
static bool import_all(const flags *flags, json_t *rows, status *status)
{
    const char *name = settings_text(&flags->settings, OPTION_NAME),
               *path = settings_text(&flags->settings, OPTION_DB);
    int index = 0;
    if (flags->collective &&
        !name_find("collective", flags->collective, import_collective_name, &index, status))
        return blame(status, "--collective");
    const import import = {name ? name : "default",
                           flags->collective ? import_collective_name(index) : NULL, stdout, rows};
    if (!flags->files.count)
        return reject(status, "name the logs to import");
    for (int i = 0; i < flags->files.count; i++)
        if (!import_log(&import, flags->files.items[i], status))
            return i > 0 && blame(status, "nothing is stored");
    fflush(stdout);
    if (!json_array_size(rows))
        return reject(status, "nothing was left to import");

    intake intake;
    store *store = store_open(path, status);
    const bool added = store && store_add_all(store, rows, &intake, status);
    store_close(store);
    if (added) {
        print_intake(&intake, path);
        fputc('\n', stderr);
    }
    return added;
}

static int act(command command, flags *flags)
{
    (void)command;
    status status;
    json_t *rows = json_array();
    const bool imported = import_all(flags, rows, &status);
    json_decref(rows);
    return imported ? 0 : complain(&status);
}

int import_main(int argc, char **argv)
{
    return flags_main(COMMAND_IMPORT, argc, argv, act);
}
