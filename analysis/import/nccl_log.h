/* What nccl-tests writes, as text or as JSON, read into runs. */
#pragma once

#include "array.h"
#include "nccl_env.h"
#include "status.h"

#include <stdint.h>

enum { NCCL_NAME_BYTES = 32 };

/* An import holds its rows in memory, at 3.6 KB each. A run has about 60. */
enum { MAX_IMPORTED_ROWS = 200000 };

typedef struct nccl_device {
    int rank, group, process;
    int index;    /* among those that its process sees, or -1 */
    char bus[20]; /* "0000:c3:00", or in older logs only "0xc3" */
    char host[256];
} nccl_device;

/* A number as it was printed. */
typedef struct nccl_figure {
    double value;
    double last_digit; /* what its last digit counts; 0 if the log lacks the figure */
} nccl_figure;

/* One half of a line: out of place, or in place. */
typedef struct nccl_timing {
    int line; /* or 0 in JSON */
    int64_t bytes, count;
    char type[NCCL_NAME_BYTES], op[NCCL_NAME_BYTES];
    int root; /* or -1 */
    bool in_place, checked;
    bool is_marked_wrong; /* by the asterisk of older rccl-tests */
    nccl_figure time_us, algbw_gbs, busbw_gbs;
    double error; /* wrong elements, or the largest difference if the run `gives_differences` */
} nccl_timing;

/* One start of one of the programs. */
typedef struct nccl_run {
    int line;                      /* of its first device or its heading, or 0 in JSON */
    char program[NCCL_NAME_BYTES]; /* without "_perf"; empty if the log does not say */
    bool is_program_guessed;       /* from a command that the log echoes */
    char hardware[128];
    int iterations, gpus_per_process, ranks_per_gpu; /* each is 0 if the log does not say */
    int reported_ranks;                              /* by NCCL's own messages, or 0 */
    int launched_processes; /* by the mpirun or srun that the log echoes, or 0 */
    bool seems_cut;         /* by what follows its list of devices, or by a mark in it */
    bool is_json;           /* which cannot be cut short and still be read */
    bool gives_differences, gives_launch_times;
    int broken_lines, first_broken_line;
    nccl_env env;      /* as the job's script shows it */
    nccl_env reported; /* as NCCL does, which counts for more */
    ARRAY(nccl_device) devices;
    ARRAY(nccl_timing) timings;
} nccl_run;

typedef ARRAY(nccl_run) nccl_runs;

/* Each adds to `runs`, which need nccl_runs_free() even after a failure. */
bool nccl_read_text(char *text, nccl_runs *runs, status *status);
bool nccl_read_json(const char *text, nccl_runs *runs, status *status);
void nccl_runs_free(nccl_runs *runs);

/* The number that `text` starts with, or the nearest that an int can hold. */
int nccl_read_int(const char *text);

/* Finds a word such as all_reduce_perf in `text`, and copies it without its ending. */
bool nccl_find_program(const char *text, char program[NCCL_NAME_BYTES]);

/* Notes in the run's variables that each timed group had this many calls. */
void nccl_note_aggregation(nccl_run *run, int calls);

typedef struct nccl_type {
    const char *name, *our_name;
    int bytes;
    double tolerance; /* the difference that old nccl-tests allows for each rank but the first */
} nccl_type;

/* NULL if there is no such type. */
const nccl_type *nccl_type_named(const char *name);
