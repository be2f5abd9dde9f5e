#include "team_board.h"

#include "numbers.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* How late a sleeper may notice a deadline, an abort or a dead rank. */
static const struct timespec longest_sleep = {.tv_nsec = 20L * 1000 * 1000};

/* Ranks start their clocks after a barrier. Those with a core of their own spin through it, for
 * about a millisecond, so that they leave together. */
enum { BARRIER_SPINS = 1 << 20 };

static double now_s(const environment *self)
{
    (void)self;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void sleep_on(const environment *self, atomic_uint *word, unsigned expected)
{
    (void)self;
    syscall(SYS_futex, word, FUTEX_WAIT, expected, &longest_sleep, NULL, 0);
}

static void wake(const environment *self, atomic_uint *word)
{
    (void)self;
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static bool aborted(const environment *self)
{
    return ((board *)self->context)->aborted;
}

static int first_absent(const board *board, int ranks, unsigned barrier)
{
    int rank = 0;
    while (rank + 1 < ranks && board->seats[rank].barriers != barrier)
        rank++;
    return rank;
}

static bool barrier(const environment *self, double timeout_s, status *status)
{
    board *board = self->context;
    const unsigned open = board->seats[self->rank].barriers++;
    if (++board->arrivals == (unsigned)self->ranks) {
        board->arrivals = 0;
        board->barriers++;
        wake(self, &board->barriers);
    }

    const double deadline_s = now_s(self) + timeout_s;
    for (int spins = self->crowded ? 0 : BARRIER_SPINS; board->barriers == open;) {
        if (spins > 0)
            spins--;
        else if (aborted(self))
            return fail(status, "another rank failed");
        else if (now_s(self) > deadline_s)
            return fail(status, "timed out after %g s, waiting for rank %d to get ready", timeout_s,
                        first_absent(board, self->ranks, open));
        else
            sleep_on(self, &board->barriers, open);
    }
    return true;
}

static bool all_gather(const environment *self, const void *mine, void *all, size_t bytes,
                       double timeout_s, status *status)
{
    board *board = self->context;
    for (size_t at = 0; at < bytes; at += BOARD_MAILBOX_BYTES) {
        const size_t part = MIN(bytes - at, (size_t)BOARD_MAILBOX_BYTES);
        memcpy(board->seats[self->rank].mailbox, (const char *)mine + at, part);
        if (!barrier(self, timeout_s, status))
            return false;
        for (int rank = 0; rank < self->ranks; rank++)
            memcpy((char *)all + (size_t)rank * bytes + at, board->seats[rank].mailbox, part);
        if (!barrier(self, timeout_s, status))
            return false;
    }
    return bytes > 0 || barrier(self, timeout_s, status);
}

environment board_environment(board *board, int rank, int ranks)
{
    cpu_set_t cores;
    const bool crowded =
        sched_getaffinity(0, sizeof cores, &cores) == 0 && ranks > CPU_COUNT(&cores);
    return (environment){rank, ranks, crowded, board, now_s, sleep_on, wake, aborted, all_gather};
}

void board_fail(board *board, const status *failure)
{
    if (atomic_compare_exchange_strong(&board->has_failure, &(int){FAILURE_NONE},
                                       FAILURE_CLAIMED)) {
        board->failure = *failure;
        board->has_failure = FAILURE_WRITTEN;
    }
    if (failure->code != STATUS_UNSUPPORTED)
        board->aborted = true;
}
