/* Surveys and probes run in child processes, which start this program afresh. A crash, or a driver
 * that hangs, then costs only one of them, and each can have its own NIC. */
#pragma once

#include "probe.h"

/* The flag after `tutti doctor` by which a child knows what it is. Two numbers follow it. */
#define CHILD_TASK_FLAG "--child-task"

typedef struct child_task {
    int ranks;                              /* of a probe, each in a thread; or 0 for a survey */
    char nic[sizeof((nic_survey){0}.name)]; /* the only one to use, or empty */
    probe_request requests[2];

    probe_report reports[2];
    host_survey survey;
    struct status status; /* why the child gave no result, if it did not */
    bool is_done;
} child_task;

/* Runs the tasks at once, and kills those that are not done by `until_s`. */
void child_tasks_run(child_task *tasks, int count, double until_s);

/* What the child does with the two numbers. */
bool child_task_main(const char *descriptor, const char *index, status *status);
