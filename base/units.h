/* Quantities as people type them. */
#pragma once

#include "status.h"

#include <stdint.h>

/* A whole number from `least` to `most`. */
bool parse_count(const char *text, int64_t least, int64_t most, int64_t *count, status *status);

/* The same for what is always counted in powers of two, so that 8k is 8192. */
bool parse_binary_count(const char *text, int64_t least, int64_t most, int64_t *count,
                        status *status);

/* Bytes: 4096, 64K, 1.5m, 4GiB. The prefixes are binary, as in nccl-tests. */
bool parse_size(const char *text, int64_t least, int64_t most, int64_t *bytes, status *status);

/* 400Gb/s, 50GB/s, or "unlimited". The prefixes are decimal. */
bool parse_rate(const char *text, double *bytes_per_us, status *status);

/* 500ns, 2us, 30s. */
bool parse_time(const char *text, double *time_us, status *status);

/* A positive number, which may be written 4:1. */
bool parse_ratio(const char *text, double *ratio, status *status);

/* From 0 to 100, with or without a % sign. */
bool parse_percent(const char *text, double *percent, status *status);

bool parse_switch(const char *text, bool *on, status *status);

/* A size in the shortest form that parse_size() reads back exactly. */
typedef struct size_text {
    char text[24];
} size_text;
size_text format_size(int64_t bytes);

/* To three digits or so: 1.5 MiB, and 27.3 µs. */
size_text format_size_for_people(double bytes);
size_text format_time(double time_us);
