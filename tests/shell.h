/* Using the `tutti` command as a person does, in a scratch folder. */
#pragma once

#include <CUnit/CUnit.h>
#include <jansson.h>
#include <stdbool.h>

typedef struct transcript {
    int exit_status;
    char out[1 << 22], err[1 << 13];
} transcript;

/* Runs a shell command. The transcript lasts until the next call. */
__attribute__((format(printf, 1, 2))) const transcript *shell(const char *format, ...);

/* The rows that a command prints with --format json, which must succeed. They last until the next
 * call. */
const json_t *rows_of(const char *command);

/* The command must exit 2 with both texts in its message, and print and store nothing. */
void check_rejected(const char *command, const char *where, const char *why);

void write_file(const char *path, const char *text);

/* The first column of a query's first row, as text. It lasts until the next call. */
const char *query(const char *path, const char *sql);
#define CHECK_QUERY(path, sql, expected) CHECK(strcmp(query(path, sql), expected) == 0)

/* $SOURCE and $BUILD then name those trees. $TUTTI_BUILD says where a build has been moved to. */
bool put_tutti_on_path(void);

/* As run_suite(), in a scratch folder, with that done. */
int run_shell_suite(const char *name, CU_TestInfo *tests);
