/* tutti merge */
#include "commands.h"
#include "flags.h"
#include "store/store.h"

#include <stdio.h>

static int act(command command, flags *flags)
{
    (void)command;
    status status;
    intake intake;
    const char *path = settings_text(&flags->settings, OPTION_DB);
    store *store = flags->files.count || reject(&status, "name the stores to merge into --db")
                       ? store_open(path, &status)
                       : NULL;
    bool merged = store;
    for (int i = 0; merged && i < flags->files.count; i++) {
        merged = store_merge(store, flags->files.items[i], &intake, &status);
        if (merged) {
            print_intake(&intake, path);
            fprintf(stderr, " (from %s)\n", flags->files.items[i]);
        }
    }
    store_close(store);
    return merged ? 0 : complain(&status);
}

int merge_main(int argc, char **argv)
{
    return flags_main(COMMAND_MERGE, argc, argv, act);
}
