#include "team.h"

#include "numbers.h"
#include "team_board.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long ranks get to stop by themselves. Killing one in mid-kernel can disturb other users of
 * its GPU, so that is the last resort. */
static const double grace_s = 3;

enum { MOST_PROCESSES = 512 };

struct team {
    team_charter charter;
    environment leader;
    board *board;
    size_t shared_bytes;
    char *order, *reports; /* behind the board */
    int living, stopped;
    pid_t processes[]; /* by rank; 0 once reaped */
};

static size_t aligned(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, alignof(max_align_t));
}

static void *report_of(const team *team, int rank)
{
    return team->reports + (size_t)rank * aligned(team->charter.report_bytes);
}

/* ---- In a rank ---- */

static void reply(const environment *self, bool succeeded, status *status)
{
    board *board = self->context;
    if (!succeeded && status->code == STATUS_FAILED)
        status_prefix(status, "rank %d", self->rank);
    if (!succeeded)
        board_fail(board, status);
    if (++board->replies == (unsigned)self->ranks)
        self->wake(self, &board->replies);
}

static _Noreturn void serve(const team *team, int rank, pid_t leader)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != leader)
        _exit(EXIT_FAILURE);
    board *board = team->board;
    watch_adopt(&board->seats[rank].watch, team->charter.timeout_s);
    const environment self = board_environment(board, rank, team->charter.ranks);
    status status = {0};
    device *device = team->charter.backend->open(&self, &status);
    reply(&self, device != NULL, &status);

    for (unsigned served = 0; !board->dismissed;) {
        if (board->orders == served) {
            self.sleep(&self, &board->orders, served);
        } else {
            served++;
            reply(&self, team->charter.work(device, team->order, report_of(team, rank), &status),
                  &status);
        }
    }
    if (device)
        device->backend->close(device);
    _exit(EXIT_SUCCESS);
}

/* ---- In the leader ---- */

/* Collects the ranks that have ended, which is a failure unless they were dismissed. */
static void reap(team *team)
{
    for (int rank = 0; rank < team->charter.ranks; rank++) {
        int how = 0;
        if (!team->processes[rank] ||
            waitpid(team->processes[rank], &how, WNOHANG | WUNTRACED | WCONTINUED) == 0)
            continue;
        if (WIFSTOPPED(how) || WIFCONTINUED(how)) {
            team->stopped = MAX(team->stopped + (WIFSTOPPED(how) ? 1 : -1), 0);
            continue;
        }
        team->processes[rank] = 0;
        team->living--;
        status death;
        char who[24];
        snprintf(who, sizeof who, "rank %d", rank);
        watch_explain(&team->board->seats[rank].watch, who, how, &death);
        board_fail(team->board, &death);
    }
}

/* Ranks time each other out while they work. The leader's limit is for when they cannot: while they
 * are starting, once some have replied, and if all have been stopped. */
static bool await_replies(team *team, bool starting, status *status)
{
    const environment *leader = &team->leader;
    board *board = team->board;
    double deadline_s = INFINITY;

    for (unsigned replies; (replies = board->replies) < (unsigned)leader->ranks;) {
        if (starting || replies > 0 || team->stopped == leader->ranks)
            deadline_s = MIN(deadline_s, leader->now_s(leader) + team->charter.timeout_s);
        leader->sleep(leader, &board->replies, replies);
        reap(team);
        if (leader->now_s(leader) > deadline_s) {
            status_set(status, STATUS_FAILED, "timed out after %g s, waiting for the ranks to %s",
                       team->charter.timeout_s, starting ? "start" : "report");
            board_fail(board, status);
        }
        if (board->aborted && board->has_failure == FAILURE_WRITTEN)
            break;
    }
    *status = board->failure;
    if (board->aborted && !starting)
        status->code = STATUS_FAILED;
    return status->code == STATUS_OK;
}

static bool share_board(team *team, status *status)
{
    const size_t ranks = (size_t)team->charter.ranks;
    const size_t order_offset = aligned(sizeof(board) + ranks * sizeof(seat));
    const size_t reports_offset = order_offset + aligned(team->charter.order_bytes);
    team->shared_bytes = reports_offset + ranks * aligned(team->charter.report_bytes);
    void *shared =
        mmap(NULL, team->shared_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return out_of_memory(status);
    team->board = shared;
    team->order = (char *)shared + order_offset;
    team->reports = (char *)shared + reports_offset;
    team->leader = board_environment(team->board, TUTTI_NOBODY, team->charter.ranks);
    return true;
}

static bool fork_ranks(team *team, status *status)
{
    const pid_t leader = getpid();
    for (int rank = 0; rank < team->charter.ranks; rank++) {
        const pid_t process = fork();
        if (process < 0)
            return fail(status, "cannot start rank %d: %s", rank, strerror(errno));
        if (process == 0)
            serve(team, rank, leader);
        team->processes[rank] = process;
        team->living++;
    }
    return true;
}

team *team_start(const team_charter *charter, status *status)
{
    if (charter->ranks > MOST_PROCESSES) {
        status_set(status, STATUS_UNSUPPORTED, "%d ranks are past the limit of %d on one host",
                   charter->ranks, MOST_PROCESSES);
        return NULL;
    }
    team *team = calloc(1, sizeof *team + (size_t)charter->ranks * sizeof(pid_t));
    if (!team) {
        (void)out_of_memory(status);
        return NULL;
    }
    team->charter = *charter;
    if (share_board(team, status) && fork_ranks(team, status) && await_replies(team, true, status))
        return team;
    team_stop(team);
    return NULL;
}

bool team_work(team *team, const void *order, status *status)
{
    board *board = team->board;
    memcpy(team->order, order, team->charter.order_bytes);
    memset(team->reports, 0, (size_t)team->charter.ranks * aligned(team->charter.report_bytes));
    board->failure.code = STATUS_OK;
    board->has_failure = FAILURE_NONE;
    board->replies = 0;
    board->orders++;
    team->leader.wake(&team->leader, &board->orders);
    return await_replies(team, false, status);
}

const void *team_report(const team *team, int rank)
{
    return report_of(team, rank);
}

static void dismiss(team *team)
{
    const environment *leader = &team->leader;
    team->board->dismissed = true;
    leader->wake(leader, &team->board->orders);
    const double deadline_s = leader->now_s(leader) + grace_s;
    for (reap(team); team->living && leader->now_s(leader) < deadline_s; reap(team))
        usleep(1000);

    for (int rank = 0; rank < team->charter.ranks; rank++) {
        if (team->processes[rank]) {
            kill(team->processes[rank], SIGKILL);
            waitpid(team->processes[rank], NULL, 0);
        }
    }
}

void team_stop(team *team)
{
    if (team && team->board) {
        dismiss(team);
        munmap(team->board, team->shared_bytes);
    }
    free(team);
}
