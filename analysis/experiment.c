#include "experiment.h"

#include "plan/algorithms.h"

static bool fill_in(experiment *experiment, status *status)
{
    settings *settings = &experiment->settings;
    for (int i = 0; i < SETTING_COUNT; i++) {
        const option_id option = i < OPTION_COUNT ? (option_id)i : OPTION_SET;
        const char *initial = option == OPTION_NAME ? "default" : options[option].initial;
        if (!option_applies(option, experiment->command))
            settings_clear(settings, i);
        else if (!settings->lists[i].count && initial &&
                 !settings_add(settings, option, initial, status))
            return false;
    }
    return true;
}

bool experiment_create(experiment *experiment, command command, settings *settings, status *status)
{
    *experiment =
        (struct experiment){command, *settings, settings->lists[OPTION_MACHINE].count > 0, 0};
    *settings = (struct settings){0};
    if (!fill_in(experiment, status))
        return false;

    double points = 1;
    for (int i = 0; i < SETTING_COUNT; i++)
        if (experiment->settings.lists[i].count)
            points *= experiment->settings.lists[i].count;
    if (points > MOST_POINTS)
        return reject(status, "the lists multiply to %.0f points, past the limit of %d", points,
                      MOST_POINTS);
    experiment->points = (int)points;
    return true;
}

void experiment_free(experiment *experiment)
{
    settings_free(&experiment->settings);
}

/* Takes one list's choice off `index`, as a digit off a number. */
static void choose(point *point, int setting, int *index)
{
    const value_list *list = &point->experiment->settings.lists[setting];
    if (list->count) {
        point->values[setting] = &list->items[*index % list->count];
        *index /= list->count;
    }
}

static int count_or(const point *point, option_id option, int otherwise)
{
    return point->values[option] ? (int)point->values[option]->number : otherwise;
}

point experiment_point(const experiment *experiment, int index)
{
    point point = {.experiment = experiment};
    for (int option = OPTION_COUNT - 1; option >= 0; option--) {
        choose(&point, option, &index);
        for (int i = SETTING_COUNT - 1; option == OPTION_SET && i >= OPTION_COUNT; i--)
            choose(&point, i, &index);
    }
    const value *const *values = point.values;

    point.machine = *values[OPTION_MACHINE]->machine;
    for (int i = 0; i < MACHINE_PARAMETERS; i++)
        if (values[OPTION_COUNT + i]) /* which was checked when it was read */
            machine_set(&point.machine, i, values[OPTION_COUNT + i]->text, &(status){0});

    point.shape = (shape){
        .text = values[OPTION_LAYOUT] ? values[OPTION_LAYOUT]->text : NULL,
        .nodes = (int)values[OPTION_NODES]->number,
        .gpus_per_node = count_or(&point, OPTION_GPUS_PER_NODE, point.machine.gpus),
        .nodes_per_rack = count_or(&point, OPTION_NODES_PER_RACK, point.machine.nodes_per_rack),
        .placement = (placement)values[OPTION_PLACEMENT]->number,
        .seed = values[OPTION_SEED]->number,
    };
    const int64_t algo = values[OPTION_ALGO]->number;
    const data_type type = (data_type)values[OPTION_DTYPE]->number;
    point.call = (call){
        .collective = (collective)values[OPTION_COLLECTIVE]->number,
        .type = type,
        .op = (reduction)values[OPTION_OP]->number,
        .count = values[OPTION_SIZE]->number / type_bytes(type),
        .in_place = values[OPTION_IN_PLACE]->number,
        .algorithm = algo == ALGO_AUTO ? NULL : built_in_algorithms[algo - ALGO_BUILT_IN],
        .channels = (int)values[OPTION_CHANNELS]->number,
        .chunk_bytes = values[OPTION_CHUNK]->number,
    };
    return point;
}
