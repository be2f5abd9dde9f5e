/* The lifecycle suite is an application. It links libtutti alone, and every rank of
 * `tutti launch --layout 2+1/2+1` runs the same tests: for real, in virtual time, or on a GPU. */
#pragma once

#include "../check.h"

#include <tutti/tutti.h>

enum { RANKS = 6, STREAMS = 4, MAX_VALUES = 1 << 18 };

/* The world is on the host and never fails. Tests use it to keep in step. */
extern tutti_comm *world;
extern int rank;
extern tutti_backend backend;

bool check_result(tutti_result result, tutti_result expected, const char *words, const char *file,
                  int line);

/* The call must give the result and, unless that is TUTTI_OK, an error with these words. */
#define CHECK_GIVES(call, result, words) check_result(call, result, words, __FILE__, __LINE__)
#define CHECK_WORKS(call) CHECK_GIVES(call, TUTTI_OK, "")

/* Options for the backend under test. */
#define OPTIONS(...) TUTTI_OPTIONS(.backend = backend, __VA_ARGS__)

double now_s(void);
void pause_s(double seconds);
void keep_in_step(void);

/* A new id from one rank of the world, or from rank 0, on every rank. */
tutti_id id_made_by(int maker);
tutti_id shared_id(void);

/* A new communicator of all the ranks, which is ready. */
tutti_comm *fresh(double timeout_s);

/* Destroys it once no rank has any more use for it. */
void retire(tutti_comm *comm);

/* Polls until the communicator fails, or for 10 s. */
tutti_result await_failure(tutti_comm *comm);

/* Each stream has an input and an output, which both the backend and the test can reach. */
void *stream(int index);
int *input(int index);
int *output(int index);

/* Issues a sum of each rank's value + i, for i up to `count`. */
tutti_request start_sum(tutti_comm *comm, int index, int value, int count);
bool sum_is_right(tutti_comm *comm, int index, int total, int count);

/* Sums the world's ranks over the communicator. */
void check_sum(tutti_comm *comm, int total);

void check_culprit(tutti_comm *comm, int culprit);

/* What this process holds. */
typedef struct resources {
    int descriptors, sockets, threads;
    int64_t heap_bytes, mapped_bytes, gpu_bytes;
} resources;
resources measure_resources(void);
resources measure_resources_together(void);

/* Each list ends with CU_TEST_INFO_NULL. */
extern CU_TestInfo setting_up[], splitting[], operating[], averaging[], failing[], shrinking[],
    destroying[], holding[], streaming[];
