/* A rank's only way to the clock, to waiting and to its peers. Real processes supply one table
 * (team.c); with another, the same code runs in virtual time. */
#pragma once

#include "status.h"

#include <stdatomic.h>
#include <stddef.h>

typedef struct environment environment;
struct environment {
    int rank, ranks;
    bool crowded; /* there are more ranks than cores, so spinning keeps a peer from running */
    void *context;

    double (*now_s)(const environment *self);

    /* Returns when `word` is woken or does not hold `expected`, and in any case soon enough for
     * the caller to notice a deadline or an abort. */
    void (*sleep)(const environment *self, atomic_uint *word, unsigned expected);
    void (*wake)(const environment *self, atomic_uint *word);

    /* Whether another rank has failed, so that nobody should wait for it. */
    bool (*aborted)(const environment *self);

    /* Gives every rank everyone's `bytes`, in rank order. With no bytes it is a barrier. */
    bool (*all_gather)(const environment *self, const void *mine, void *all, size_t bytes,
                       double timeout_s, status *status);
};
