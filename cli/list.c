/* `tutti list` prints the algorithms, the machines, their parameters, or the models. */
#include "commands.h"
#include "machine/machine.h"
#include "numbers.h"
#include "plan/algorithms.h"
#include "plan/call.h"
#include "text.h"
#include "training/model_config.h"

#include <stdio.h>
#include <string.h>

static void list_algorithms(void)
{
    for (int i = 0; built_in_algorithms[i]; i++) {
        const tutti_algorithm *algorithm = built_in_algorithms[i];
        printf("%-17s %s\n%-17s   %s", algorithm->name,
               algorithm->summary ? algorithm->summary : "", "",
               algorithm_collectives(algorithm).text);
        for (int j = 0; j < TUTTI_MOST_PARAMETERS && algorithm->parameters[j].name; j++)
            printf("; --param %s=%d", algorithm->parameters[j].name,
                   algorithm->parameters[j].initial);
        putchar('\n');
    }
}

/* A preset's first line is a comment that describes it. */
static void list_machines(void)
{
    for (const embedded_file *preset = machine_presets; preset->name; preset++) {
        const char *summary = preset->text + strspn(preset->text, "# ");
        printf("%-12s %.*s\n", preset->name, (int)strcspn(summary, "\n"), summary);
    }
}

static void list_parameters(void)
{
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        printf("%-20s %s\n", machine_parameter_name(i), machine_parameter_help(i));
}

static void list_models(void)
{
    for (int i = 0; model_preset_name(i); i++) {
        transformer model;
        transformer_load(&model, model_preset_name(i), &(uint64_t){0}, &(status){0});
        printf("%-16s %.4g billion parameters, %d layers of width %d", model_preset_name(i),
               transformer_parameters(&model) / 1e9, model.layers, model.hidden);
        if (model.experts)
            printf(", %d of %d experts for each token", model.active_experts, model.experts);
        putchar('\n');
    }
}

static const struct {
    const char *name;
    void (*print)(void);
} lists[] = {{"algos", list_algorithms},
             {"machines", list_machines},
             {"parameters", list_parameters},
             {"models", list_models}};

static const char *list_name(int index)
{
    return index < COUNT_OF(lists) ? lists[index].name : NULL;
}

int list_main(int argc, char **argv)
{
    const int usage_status =
        print_usage_unless_one(argc, argv, "list algos|machines|parameters|models");
    if (usage_status >= 0)
        return usage_status;
    int index;
    status status;
    if (!name_find("list", argv[1], list_name, &index, &status))
        return report_error(&status);
    lists[index].print();
    return 0;
}
