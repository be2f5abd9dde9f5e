/* Searching for the best algorithm and settings of one collective on one cluster, size by size. */
#pragma once

#include "candidate.h"
#include "sweep/batch.h"

/* libtutti lacks a protocol, and NCCL most of the algorithms. */
typedef enum audience { FOR_NCCL, FOR_TUTTI, AUDIENCES } audience;

typedef struct finding {
    int64_t bytes; /* as asked for */
    candidate baseline, best[AUDIENCES];
    double own_chunk_us; /* of the best for NCCL, where NCCL is left to choose its chunk */
} finding;

typedef struct search search;

/* The experiment's lists of algorithms, protocols, channels, chunks and parameters say where to
 * look, and its last algorithm is nccl. `site` gives all else. NULL on failure. */
search *search_begin(const experiment *experiment, const choices *site, batch_terms terms,
                     status *status);

/* Sizes must go up. The finding's rows last until the next call. Declines if nothing serves. */
bool search_size(search *search, const value *size, finding *finding, status *status);

/* The first simulation that failed, whose algorithm was then left out. Else its code is STATUS_OK.
 */
const status *search_failure(const search *search);

void search_end(search *search);
