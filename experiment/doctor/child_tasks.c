/* Starting children, and passing their tasks both ways through a file in memory. */
#include "child_tasks.h"

#include "numbers.h"
#include "process_set.h"
#include "units.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* How late the parent may notice that a child has ended. */
static const double poll_interval_s = 0.005;

static off_t offset_of(int64_t index)
{
    return (off_t)index * (off_t)sizeof(child_task);
}

/* ---- In the child ---- */

static void *run_second_rank(void *context)
{
    child_task *task = context;
    probe_run(&task->requests[1], &task->reports[1]);
    return NULL;
}

static bool run_ranks(child_task *task, status *status)
{
    pthread_t second;
    if (*task->nic)
        setenv("TUTTI_NICS", task->nic, true);
    if (task->ranks > 1 && !env->spawn(&second, run_second_rank, task))
        return fail(status, "cannot start a thread: %s", strerror(errno));
    probe_run(&task->requests[0], &task->reports[0]);
    if (task->ranks > 1)
        env->join(second);
    return true;
}

bool child_task_main(const char *descriptor, const char *index, status *status)
{
    int64_t file, number;
    child_task task;
    if (!parse_count(descriptor, 0, INT_MAX, &file, status) ||
        !parse_count(index, 0, MAX_PROCESSES, &number, status) ||
        pread((int)file, &task, sizeof task, offset_of(number)) != sizeof task)
        return reject(status, "only 'tutti doctor --test' itself may use " CHILD_TASK_FLAG);
    if (!task.ranks)
        survey_take(&task.survey);
    else if (!run_ranks(&task, status))
        return false;
    task.is_done = true;
    return pwrite((int)file, &task, sizeof task, offset_of(number)) == sizeof task ||
           fail(status, "cannot give the result: %s", strerror(errno));
}

/* ---- In the parent ---- */

/* One rank tests its whole host, though a launcher may have bound it to one core. */
static void allow_every_core(const void *context, int index)
{
    (void)context, (void)index;
    cpu_set_t cores;
    memset(&cores, UINT8_MAX, sizeof cores);
    sched_setaffinity(0, sizeof cores, &cores);
}

static bool start_all(process_set *children, int file, status *status)
{
    char descriptor[16], index[16];
    char *const program[] = {"/proc/self/exe", "doctor", CHILD_TASK_FLAG, descriptor, index, NULL};
    bool started = true;
    snprintf(descriptor, sizeof descriptor, "%d", file);
    children->program = program;
    for (int i = 0; started && i < children->ranks; i++) {
        snprintf(index, sizeof index, "%d", i);
        started = process_set_start(children, i, file, status);
    }
    children->program = NULL;
    return started;
}

static void await_all(process_set *children, double until_s)
{
    while (children->running && env->now_s() < until_s) {
        pause_until(env->now_s() + poll_interval_s);
        for (int i = 0; i < children->ranks; i++)
            process_set_poll(children, i, false);
    }
}

static void explain(const child_process *child, status *status)
{
    if (child->state != CHILD_ENDED)
        status_set(status, STATUS_FAILED, "its process hung, and was killed");
    else if (WIFSIGNALED(child->how))
        status_set(status, STATUS_FAILED, "its process died: %s", strsignal(WTERMSIG(child->how)));
    else
        status_set(status, STATUS_FAILED, "its process exited with status %d",
                   WEXITSTATUS(child->how));
}

void child_tasks_run(child_task *tasks, int count, double until_s)
{
    process_set children = {.prepare = allow_every_core};
    status status = {0};
    const size_t bytes = (size_t)count * sizeof *tasks;
    const int file = memfd_create("tutti-doctor", MFD_CLOEXEC);
    bool ran = ((file >= 0 && write(file, tasks, bytes) == (ssize_t)bytes) ||
                fail(&status, "cannot pass on a task: %s", strerror(errno))) &&
               process_set_create(&children, count, &status) && start_all(&children, file, &status);
    if (ran) {
        await_all(&children, until_s);
        ran = pread(file, tasks, bytes, 0) == (ssize_t)bytes ||
              fail(&status, "cannot read a result: %s", strerror(errno));
    }
    for (int i = 0; i < count; i++) {
        if (!ran)
            tasks[i].status = status;
        else if (!tasks[i].is_done)
            explain(&children.children[i], &tasks[i].status);
    }
    process_set_destroy(&children);
    if (file >= 0)
        close(file);
}
