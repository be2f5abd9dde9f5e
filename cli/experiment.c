/* tutti sim, run and verify, which differ only in what they do with each point. */
#include "commands.h"
#include "flags.h"
#include "scenario.h"
#include "sweep.h"

static int summarise(const experiment *experiment, const tally *tally)
{
    const int rows = tally->ok + tally->unsupported + tally->failed;
    if (experiment->command != COMMAND_VERIFY) {
        fprintf(stderr, "tutti: added %d row%s to %s", rows, rows == 1 ? "" : "s",
                experiment_value(experiment, OPTION_DB)->text);
        if (rows > tally->ok)
            fprintf(stderr, ": %d ok, %d unsupported, %d failed", tally->ok, tally->unsupported,
                    tally->failed);
        fputc('\n', stderr);
    }
    /* A fault is a proof's result, and has been printed as one. */
    if (tally->failed && experiment->command == COMMAND_VERIFY)
        return EXIT_RUN_FAILED;
    if (tally->failed)
        return complain(&tally->first_failure);
    return tally->ok ? 0 : complain(&tally->unsupported_cause);
}

static int conduct(command command, flags *flags)
{
    settings settings = {0};
    experiment experiment = {0};
    tally tally;
    status status;

    const bool done = (!flags->scenario || scenario_read(&settings, flags->scenario, &status)) &&
                      settings_override(&settings, &flags->settings, &status) &&
                      experiment_create(&experiment, command, &settings, &status) &&
                      sweep(&experiment, stdout, &tally, &status);
    const int exit_status = done ? summarise(&experiment, &tally) : complain(&status);
    experiment_free(&experiment);
    settings_free(&settings);
    return exit_status;
}

int sim_main(int argc, char **argv)
{
    return flags_main(COMMAND_SIM, argc, argv, conduct);
}

int run_main(int argc, char **argv)
{
    return flags_main(COMMAND_RUN, argc, argv, conduct);
}

int verify_main(int argc, char **argv)
{
    return flags_main(COMMAND_VERIFY, argc, argv, conduct);
}
