/* tutti list */
#include "commands.h"
#include "machine.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "text.h"

#include <stdio.h>
#include <string.h>

static void list_algorithms(void)
{
    for (int i = 0; built_in_algorithms[i]; i++)
        printf("%-12s %s\n", built_in_algorithms[i]->name, built_in_algorithms[i]->summary);
}

/* A preset's first line is a comment that describes it. */
static void list_machines(void)
{
    for (const machine_preset *preset = machine_presets; preset->name; preset++) {
        const char *summary = preset->text + strspn(preset->text, "# ");
        printf("%-12s %.*s\n", preset->name, (int)strcspn(summary, "\n"), summary);
    }
}

static void list_parameters(void)
{
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        printf("%-20s %s\n", machine_parameter_name(i), machine_parameter_help(i));
}

static const struct {
    const char *name;
    void (*print)(void);
} lists[] = {
    {"algos", list_algorithms}, {"machines", list_machines}, {"parameters", list_parameters}};

static const char *list_name(int index)
{
    return index < COUNT_OF(lists) ? lists[index].name : NULL;
}

int list_main(int argc, char **argv)
{
    const bool wants_help = argc == 2 && name_matches(argv[1], "help");
    if (argc != 2 || wants_help) {
        fputs("Usage: tutti list algos|machines|parameters\n", wants_help ? stdout : stderr);
        return wants_help ? 0 : EXIT_BAD_INPUT;
    }
    int index;
    status status;
    if (!name_find("list", argv[1], list_name, &index, &status))
        return complain(&status);
    lists[index].print();
    return 0;
}
