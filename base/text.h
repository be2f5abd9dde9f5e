/* Names as people type them, and short messages built in place. */
#pragma once

#include "status.h"

#include <stdarg.h>
#include <stddef.h>

/* The name of each member of a set, and NULL past the last. */
typedef const char *name_list(int index);

/* Whether two names differ only in letter case, hyphens and underscores. */
bool name_matches(const char *typed, const char *name);

/* The index of `typed` in `names`, or -1. */
int name_index(const char *typed, name_list *names);

/* As name_index, but an unknown name is rejected with the nearest valid ones. `kind` is what the
 * names stand for: "algorithm", say. */
bool name_find(const char *kind, const char *typed, name_list *names, int *index, status *status);

/* What other tools call one of a set's names. A table of these ends with one that is all zeros. */
typedef struct alias {
    const char *spellings; /* with spaces between */
    const char *name;      /* NULL if they stand for no one name */
    const char *advice;    /* in that case, the rest of a sentence that begins with the spelling */
} alias;

/* NULL if the table, which may itself be NULL, lacks the spelling. */
const alias *alias_find(const char *typed, const alias *aliases);

/* Replaces an alias by its name, or rejects it with its advice. Any other text stays. */
bool alias_resolve(const char **typed, const alias *aliases, status *status);

/* Cuts the white space off both ends, in place. */
char *text_trim(char *text);

/* Whether a byte of UTF-8 is not the first of its character. */
static inline bool text_is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* How many characters the UTF-8 text has. */
int text_width(const char *text);

/* Skips a byte-order mark, for text that did not come through file_read(). */
char *text_after_mark(char *text);

/* The first line, from 1, that is not UTF-8, or 0. */
int text_line_not_utf8(const char *text);

/* Makes text from a file or a peer fit for a terminal and for JSON. A tab becomes a space. Bytes
 * that are not UTF-8, and control characters other than a line feed, become question marks. */
void text_make_printable(char *text);

/* As snprintf(), but text that does not fit keeps its start and its end, with "..." between. */
__attribute__((format(printf, 3, 4))) void text_format(char *text, size_t size, const char *format,
                                                       ...);
__attribute__((format(printf, 3, 0))) void text_vformat(char *text, size_t size, const char *format,
                                                        va_list arguments);

/* Adds to the string in `text`. If that does not fit in `size`, the string ends with "...". */
__attribute__((format(printf, 3, 4))) void text_append(char *text, size_t size, const char *format,
                                                       ...);
