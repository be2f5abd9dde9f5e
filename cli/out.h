/* The file that --out or --trace names. It is replaced whole, and only if nothing is lost by that.
 */
#pragma once

#include "flags.h"

#include <limits.h>
#include <stdio.h>

typedef struct out_kind {
    const char *noun;   /* such as "a tuning table" */
    const char *marker; /* how each such file of Tutti's begins */
    bool is_editable;   /* people edit it, so it ends with a checksum in a # comment */
} out_kind;

typedef struct out {
    char path[PATH_MAX];
    const char *flag;
    const out_kind *kind;
    bool is_forced;
} out;

/* Before the work: refuses a file that cannot be written, or that must not be replaced. */
bool out_choose(out *out, const flags *flags, command command, const out_kind *kind,
                status *status);

/* The same for a path that another option gives. */
bool out_check(out *out, const flags *flags, option_id option, const char *path,
               const out_kind *kind, status *status);

typedef void out_writer(const void *context, FILE *file);

/* Whether the output can be written more than once, as a pipe or a device cannot. */
bool out_is_rewritable(const out *out);

/* The output itself if its file does not exist, and else one with a new name beside it, such as
 * calibrated.WORD-1.yaml. */
out out_beside(const out *out, const char *word);

/* Checks the file again, and replaces it. */
bool out_replace(const out *out, out_writer *write, const void *context, status *status);

/* The same, and says so on standard error. */
bool out_write(const out *out, out_writer *write, const void *context, status *status);
