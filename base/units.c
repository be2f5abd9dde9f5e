/* Parsing and printing counts, sizes, rates and times. */
#include "units.h"

#include "numbers.h"
#include "text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Outside these, the simulator's clock could no longer tell one event from the next. */
static const double least_bytes_per_us = 1e-3, max_bytes_per_us = 1e9, max_time_us = 1e10;
static const double least_ratio = 1e-3, max_ratio = 1e6;

static const char prefixes[] = "KMGT";

/* Reads the decimal number that `text` starts with, and points `unit` at what follows. */
static bool read_number(const char *text, double *number, const char **unit)
{
    char *end;
    *number = strtod(text, &end);
    if (end == text || strspn(text, "0123456789.eE+-") < (size_t)(end - text))
        return false;
    *unit = end + strspn(end, " ");
    return true;
}

/* Takes K, M, G or T off the front of `unit`, and returns `base` to the matching power. */
static double read_prefix(const char **unit, double base)
{
    const char *prefix = **unit ? strchr(prefixes, toupper((unsigned char)**unit)) : NULL;
    if (!prefix)
        return 1;
    ++*unit;
    return pow(base, (double)(prefix - prefixes + 1));
}

bool parse_count(const char *text, int64_t least, int64_t most, int64_t *count, status *status)
{
    double number;
    const char *unit;
    const bool is_number = read_number(text, &number, &unit);
    if (is_number && strcasecmp(unit, "k") == 0)
        return reject(status, "'%s' could be %.0f or %.0f; write the number out", text,
                      1000 * number, KIB * number);
    if (!is_number || *unit || number != floor(number))
        return reject(status, "'%s' is not a whole number", text);
    if (number < (double)least || number > (double)most)
        return reject(status, "%s is out of range; it must be from %lld to %lld", text,
                      (long long)least, (long long)most);
    *count = (int64_t)number;
    return true;
}

bool parse_binary_count(const char *text, int64_t least, int64_t most, int64_t *count,
                        status *status)
{
    double number;
    const char *unit;
    if (!read_number(text, &number, &unit))
        return parse_count(text, least, most, count, status);
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", number * read_prefix(&unit, KIB));
    return parse_count(*unit ? text : digits, least, most, count, status);
}

bool parse_size(const char *text, int64_t least, int64_t most, int64_t *bytes, status *status)
{
    double number;
    const char *unit;
    if (!read_number(text, &number, &unit))
        return reject(status, "'%s' is not a size, such as 4096, 64K or 1G", text);

    const char *suffix = unit;
    const double scale = read_prefix(&suffix, 1024);
    if (scale > 1 && strcasecmp(suffix, "B") == 0)
        return reject(status, "'%s' could be decimal or binary; write %g%c or %g%ciB for binary",
                      text, number, toupper(*unit), number, toupper(*unit));
    if (*suffix && strcasecmp(suffix, scale > 1 ? "iB" : "B") != 0 &&
        (scale == 1 || strcmp(suffix, "i") != 0))
        return reject(status, "unknown unit '%s' in '%s'; did you mean '%c'? (one of: K, M, G, T)",
                      unit, text,
                      scale > 1               ? toupper(*unit)
                      : strchr("PpEe", *unit) ? 'T'
                                              : 'K');

    number *= scale;
    if (number < (double)least || number > (double)most)
        return reject(status, "%s is out of range; it must be from %s to %s", text,
                      format_size(least).text, format_size(most).text);
    if (number != floor(number))
        return reject(status, "%s is not a whole number of bytes", text);
    *bytes = (int64_t)number;
    return true;
}

static bool is_per_second(const char *unit)
{
    return strcasecmp(unit, "/s") == 0 || strcasecmp(unit, "ps") == 0;
}

bool parse_rate(const char *text, double *bytes_per_us, status *status)
{
    double number;
    const char *unit;
    if (name_matches(text, "unlimited")) {
        *bytes_per_us = INFINITY;
        return true;
    }
    if (!read_number(text, &number, &unit) || !*unit)
        return reject(status, "'%s' is not a rate with a unit, such as 400Gb/s or 50GB/s", text);

    const char *suffix = unit;
    number *= read_prefix(&suffix, 1000);
    const bool bits = suffix[0] == 'b';
    const size_t letters = strncmp(suffix, "bit", 3) == 0 ? 3 : 1;
    if ((!bits && suffix[0] != 'B') || !is_per_second(suffix + letters))
        return reject(status,
                      "unknown unit '%s' in '%s'; did you mean 'Gb/s' (bits) or "
                      "'GB/s' (bytes)?",
                      unit, text);
    *bytes_per_us = number / (bits ? 8e6 : 1e6);
    if (*bytes_per_us < least_bytes_per_us || *bytes_per_us > max_bytes_per_us)
        return reject(status,
                      "%s is out of range; it must be from 1KB/s to 1000TB/s, or "
                      "'unlimited'",
                      text);
    return true;
}

static const struct {
    const char *name;
    double us;
} time_units[] = {{"ns", 1e-3}, {"us", 1},     {"µs", 1},     {"μs", 1}, {"ms", 1e3},
                  {"s", 1e6},   {"min", 60e6}, {"h", 3600e6}, {NULL, 0}};

static const char *time_unit_name(int index)
{
    return time_units[index].name;
}

bool parse_time(const char *text, double *time_us, status *status)
{
    double number;
    const char *unit;
    int index = 0;
    if (!read_number(text, &number, &unit) || (!*unit && number != 0))
        return reject(status, "'%s' is not a time with a unit, such as 2us or 30s", text);
    if (*unit && !name_find("unit", unit, time_unit_name, &index, status))
        return false;
    *time_us = number * time_units[index].us;
    if (*time_us < 0 || *time_us > max_time_us)
        return reject(status, "%s is out of range; it must be from 0 to %gs", text,
                      max_time_us / 1e6);
    return true;
}

bool parse_ratio(const char *text, double *ratio, status *status)
{
    double divisor = 1;
    const char *rest;
    if (!read_number(text, ratio, &rest) ||
        (*rest == ':' && !read_number(rest + 1 + strspn(rest + 1, " "), &divisor, &rest)) || *rest)
        return reject(status, "'%s' is not a number or a ratio, such as 4 or 3:2", text);
    *ratio /= divisor;
    if (!(*ratio >= least_ratio && *ratio <= max_ratio))
        return reject(status, "%s is out of range; it must be from %g to %.0f", text, least_ratio,
                      max_ratio);
    return true;
}

bool parse_percent(const char *text, double *percent, status *status)
{
    const char *rest;
    if (!read_number(text, percent, &rest) || (*rest && strcmp(rest, "%") != 0))
        return reject(status, "'%s' is not a percentage, such as 5 or 0.5%%", text);
    return (*text != '-' && *percent <= 100) ||
           reject(status, "%s is out of range; it must be from 0 to 100", text);
}

static const char *switch_name(int index)
{
    static const char *const names[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    return names[index];
}

bool parse_switch(const char *text, bool *on, status *status)
{
    const int index = name_index(text, switch_name);
    *on = index % 2 == 1;
    return index >= 0 || reject(status, "'%s' is neither true nor false", text);
}

size_text format_size(int64_t bytes)
{
    int power = 0;
    for (; bytes && bytes % KIB == 0 && prefixes[power]; power++)
        bytes /= KIB;
    size_text size;
    snprintf(size.text, sizeof size.text, "%lld%.*s", (long long)bytes, power > 0,
             &prefixes[MAX(power - 1, 0)]);
    return size;
}

static size_text format_in(double number, double step, const char *const *units)
{
    for (; number >= step - 0.5 && units[1]; units++)
        number /= step;
    size_text text;
    snprintf(text.text, sizeof text.text, number < 999.5 ? "%.3g %s" : "%.0f %s", number, *units);
    return text;
}

size_text format_size_for_people(double bytes)
{
    return format_in(bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

size_text format_time(double time_us)
{
    return format_in(time_us * 1e3, 1000, (const char *[]){"ns", "µs", "ms", "s", NULL});
}
