#include "isolate.h"

#include "watch.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Writing one rank's plan takes milliseconds. */
static const double watch_limit_s = 10;

typedef struct answer {
    struct watch watch;
    bool returned, succeeded;
    status status;
    max_align_t result[];
} answer;

static bool await_answer(const char *who, pid_t child, const answer *answer, status *status)
{
    int how = 0;
    if (child < 0 || waitpid(child, &how, 0) < 0)
        return fail(status, "cannot start %s: %s", who, strerror(errno));
    if (!answer->returned) {
        watch_explain(&answer->watch, who, how, status);
        return false;
    }
    *status = answer->succeeded ? (struct status){0} : answer->status;
    return answer->succeeded;
}

bool isolate(const char *who, isolated_work *work, const void *context, void *result,
             size_t result_bytes, status *status)
{
    const size_t bytes = sizeof(answer) + result_bytes;
    answer *answer = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return out_of_memory(status);
    memcpy(answer->result, result, result_bytes);

    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        watch_adopt(&answer->watch, watch_limit_s);
        answer->succeeded = work(context, answer->result, &answer->status);
        answer->returned = true;
        _exit(EXIT_SUCCESS);
    }
    const bool answered = await_answer(who, child, answer, status);
    memcpy(result, answer->result, result_bytes);
    munmap(answer, bytes);
    return answered;
}
