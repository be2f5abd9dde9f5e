/* Long work says how far it has come, for a parent process to show. */
#pragma once

enum { PROGRESS_STAGE_BYTES = 48 };

/* `stage` is a few words such as "building the fabric", and is copied. `fraction` is how much of
 * the stage is done, from 0 to 1; work that cannot tell gives 0. This makes no system call, and
 * does nothing unless this process, or one that it was forked from, has chosen a mailbox. */
void progress_report(const char *stage, double fraction);

/* Says what the user could change to make the work quicker. `advice` must be a string literal, or
 * NULL, since the listener gets only its address. */
void progress_advise(const char *advice);

/* ---- Listening ---- */

/* Holds the latest report, in memory that forked children share. */
typedef struct progress_mailbox progress_mailbox;

typedef struct progress_state {
    char stage[PROGRESS_STAGE_BYTES]; /* empty before the first report */
    double fraction;
    const char *advice; /* or NULL */
} progress_state;

/* NULL if there is no memory. The other functions take that as a mailbox that stays empty. */
progress_mailbox *progress_mailbox_create(void);
void progress_mailbox_destroy(progress_mailbox *mailbox);

/* Sends the reports of this process, and of the children that it forks from now on, there. */
void progress_report_to(progress_mailbox *mailbox);

progress_state progress_mailbox_read(const progress_mailbox *mailbox);
