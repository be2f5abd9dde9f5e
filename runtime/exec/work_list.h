/* A work list is a plan in the form that the kernel reads. A GPU thread takes longer to work out an
 * operand's address than a hop takes, so the host walks each lane through one batch of rounds, and
 * writes an entry for every operand of every piece. The kernel resolves the entries a page at a
 * time, with a thread for each. */
#pragma once

#include "plan/program.h"

enum { PAGE_WORK_OPERANDS = MAX_OPERANDS, NO_PAGE = -1 };

/* A work item is one piece of one run of a step. These are indices into its page's work operands.
 */
typedef struct work_item_shape {
    uint8_t first, sources, sinks, operands;
} work_item_shape;

typedef struct __attribute__((aligned(16))) work_operand {
    int64_t start;       /* in the buffer in round 0, or in the slot */
    int64_t share_bytes; /* that the rounds cut into pieces */
    uint64_t label;      /* for the signature */
    int each, extra;     /* that cut */
    int operand;
    struct work_item_shape shape;
    uint8_t work_item, round; /* counted from the page's first */
    uint8_t earlier;          /* messages of its port in the page */
    bool opens, closes;       /* its message */
    bool divides;
    bool is_opening_signal; /* the lane has done nothing before it, and it moves no data */
} work_operand;

/* A loop is the pages that run once for each batch of rounds. A short loop is a single page, which
 * holds several batches. A lane of a collective is one loop, and so is each transfer. */
typedef struct page_head {
    int work_operands, work_items; /* of one batch */
    int batches_here, batches;     /* in the page, and of the loop */
    int batch_rounds;
    int again, next; /* the loop's first page if this is its last, and the next page */
} page_head;

/* A page, and the batch at which it is entered. */
typedef struct page_position {
    int page, batch;
} page_position;

SHARED page_position page_position_after(const page_head *head, int batch)
{
    const page_position within = {head->next, batch},
                        again = {head->again, batch + head->batches_here}, beyond = {head->next, 0};
    return head->again == NO_PAGE                       ? within
           : head->batches - batch > head->batches_here ? again
                                                        : beyond;
}

/* A page is its head, and then its work operands. Its number is that of its first work entry. */
typedef union work_entry {
    struct page_head head;
    struct work_operand work_operand;
} work_entry;

typedef struct work_list {
    work_entry *entries;
    int count;
    int lane_stride; /* between the lanes' first pages */
    int widest_page; /* the most work operands that a page has */
} work_list;

struct status;

/* `entries` needs freeing even after a failure. */
bool work_list_write(work_list *work_list, const program *program, struct status *status);
