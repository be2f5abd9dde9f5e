/* The mailbox for reports of progress. It has no lock, because a writer may be killed at any time.
 * A reader can therefore see parts of two reports, until it next looks. */
#include "progress_report.h"

#include <math.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>

struct progress_mailbox {
    _Atomic double fraction;
    const char *_Atomic advice;
    _Atomic char stage[PROGRESS_STAGE_BYTES];
};

static progress_mailbox *destination;

void progress_report(const char *stage, double fraction)
{
    if (!destination)
        return;
    atomic_store_explicit(&destination->fraction, fraction, memory_order_relaxed);
    for (int i = 0; i < PROGRESS_STAGE_BYTES && (i == 0 || stage[i - 1]); i++)
        atomic_store_explicit(&destination->stage[i], stage[i], memory_order_relaxed);
}

void progress_advise(const char *advice)
{
    if (destination)
        destination->advice = advice;
}

progress_mailbox *progress_mailbox_create(void)
{
    void *memory = mmap(NULL, sizeof(progress_mailbox), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void progress_mailbox_destroy(progress_mailbox *mailbox)
{
    if (destination == mailbox)
        destination = NULL;
    if (mailbox)
        munmap(mailbox, sizeof *mailbox);
}

void progress_report_to(progress_mailbox *mailbox)
{
    destination = mailbox;
}

progress_state progress_mailbox_read(const progress_mailbox *mailbox)
{
    progress_state state = {.fraction = 0};
    if (!mailbox)
        return state;
    state.advice = mailbox->advice;
    state.fraction = fmin(fmax(mailbox->fraction, 0), 1);
    for (int i = 0; i < PROGRESS_STAGE_BYTES - 1; i++)
        state.stage[i] = mailbox->stage[i];
    return state;
}
