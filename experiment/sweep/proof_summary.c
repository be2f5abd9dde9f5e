/* Counting proofs by algorithm and collective, and printing the counts. */
#include "proof_summary.h"

#include "text.h"
#include "verify/verify.h"

#include <stdlib.h>
#include <string.h>

bool proof_summary_add(proof_summary *summary, const outcome *outcome)
{
    const call *call = &outcome->call;
    if (!call->algorithm)
        return true;
    int i = 0;
    while (i < summary->count && (summary->items[i].algorithm != call->algorithm ||
                                  summary->items[i].collective != call->collective))
        i++;
    if (i == summary->count &&
        !array_append(summary, (proof_count){.algorithm = call->algorithm, call->collective}))
        return false;
    proof_count *count = &summary->items[i];
    count->proved += outcome->status.code == STATUS_OK;
    count->idempotent += outcome->status.code == STATUS_OK && call_is_idempotent(call);
    if (outcome->status.code == STATUS_UNSUPPORTED && count->unsupported++ == 0)
        text_append(count->reason, sizeof count->reason, "%s", outcome->status.message);
    if (*outcome->caveat)
        memcpy(count->caveat, outcome->caveat, sizeof count->caveat);
    return true;
}

static int compare_counts(const void *a, const void *b)
{
    const proof_count *first = a, *second = b;
    const int by_name = strcmp(first->algorithm->name, second->algorithm->name);
    return by_name ? by_name : (int)first->collective - (int)second->collective;
}

void proof_summary_print(proof_summary *summary, FILE *file)
{
    if (summary->count)
        qsort(summary->items, (size_t)summary->count, sizeof(proof_count), compare_counts);
    for (int i = 0; i < summary->count; i++) {
        const proof_count *count = &summary->items[i];
        fprintf(file, "%-16s %-14s ", count->algorithm->name,
                collective_name((int)count->collective));
        if (count->proved)
            fprintf(file, "proved in %d case%s", count->proved, count->proved == 1 ? "" : "s");
        else
            fprintf(file, "NOT PROVED");
        if (count->proved && count->idempotent == count->proved)
            fprintf(file, ", for min and max only");
        if (count->unsupported)
            fprintf(file, ", unsupported in %d (%s)", count->unsupported, count->reason);
        if (*count->caveat)
            fprintf(file, "; %s", count->caveat);
        fputc('\n', file);
    }
    fflush(file);
}
