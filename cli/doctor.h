/* What the two parts of `tutti doctor` share. */
#pragma once

#include <stdbool.h>

/* Prints a line about a topic. An empty topic carries on the last. */
__attribute__((format(printf, 2, 3))) void say(const char *topic, const char *format, ...);

/* `tutti doctor --test`. Returns the exit status. */
int doctor_test(double timeout_s, bool lists_links);
