#include "sim.h"

#include "engines.h"
#include "numbers.h"
#include "plan/selector.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A slot of NCCL's Simple protocol. */
static const int64_t largest_auto_chunk_bytes = 512 * KIB;

/* `auto` runs the exact engine when that is about as quick as a reader of the table. */
static const double most_auto_exact_s = 1, most_exact_s = 3600;

static bool run_engine(const graph *graph, prediction *prediction, status *status)
{
    const double exact_s = exact_estimate_s(graph);
    if (prediction->engine == ENGINE_AUTO)
        prediction->engine = exact_s <= most_auto_exact_s ? ENGINE_EXACT : ENGINE_FAST;
    if (prediction->engine == ENGINE_FAST)
        return fast_engine(graph, &prediction->time_us, status);
    if (exact_s > most_exact_s)
        return decline(status,
                       "the exact engine would need about %.2g hours, past the limit of one; use "
                       "--engine fast",
                       exact_s / 3600);
    return exact_engine(graph, &prediction->time_us, status);
}

static bool predict(const tutti_view *view, const fabric *fabric, prediction *prediction,
                    status *status)
{
    const machine *machine = fabric->machine;
    if (fabric->layout->largest_node > machine->gpus)
        return decline(
            status,
            "a node has %d ranks, but this machine has %d GPUs a node; try --set node.gpus=%d",
            fabric->layout->largest_node, machine->gpus, fabric->layout->largest_node);

    const preferences preferences = {machine->channels, largest_auto_chunk_bytes};
    graph graph = {0};
    const bool predicted = call_settle(&prediction->call, view, preferences, status) &&
                           graph_create(&graph, &prediction->call, view, fabric, status) &&
                           run_engine(&graph, prediction, status);
    prediction->bound_us = graph.bound_us;
    prediction->cross_rack_bytes = graph.cross_rack_bytes;
    graph_free(&graph);
    return predicted;
}

typedef struct answer {
    prediction prediction;
    status status;
} answer;

static bool await_answer(pid_t child, const answer *answer, status *status)
{
    int how = 0;
    if (child < 0 || waitpid(child, &how, 0) < 0)
        return fail(status, "cannot start the simulator: %s", strerror(errno));
    if (how != 0)
        return fail(status, "the simulator died: %s",
                    WIFSIGNALED(how) ? strsignal(WTERMSIG(how)) : "it exited");
    *status = answer->status;
    return status->code == STATUS_OK;
}

bool simulate(const call *call, const tutti_view *view, const fabric *fabric, engine engine,
              prediction *prediction, status *status)
{
    *prediction = (struct prediction){.call = *call, .engine = engine};
    answer *answer =
        mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return out_of_memory(status);
    answer->prediction = *prediction;

    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        predict(view, fabric, &answer->prediction, &answer->status);
        _exit(EXIT_SUCCESS);
    }
    const bool answered = await_answer(child, answer, status);
    *prediction = answer->prediction;
    munmap(answer, sizeof *answer);
    return answered;
}
