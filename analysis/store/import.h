/* Logs of nccl-tests as rows of the store. */
#pragma once

#include "status.h"

#include <jansson.h>
#include <stdio.h>

typedef struct import {
    const char *experiment;
    const char *collective; /* of runs that do not name theirs, or NULL */
    FILE *remarks;          /* is told what was found, and what was skipped */
    json_t *rows;           /* an array, which grows */
} import;

/* The collectives that can be imported, and NULL past the last. */
const char *import_collective_name(int index);

bool import_log(const import *import, const char *path, status *status);
