/* What every suite shares: a list of tests under CUnit, and checks that say what they saw. */
#pragma once

#include "numbers.h"
#include "status.h"

#include <CUnit/CUnit.h>

/* CTest reports a suite that exits with this as skipped. */
enum { EXIT_SKIPPED = 77 };

#define TEST(function)      \
    {                       \
#function, function \
    }

/* Runs the tests, which end with CU_TEST_INFO_NULL, and returns the exit status. If $TUTTI_TEST
 * is set, it runs only those whose names match that pattern. */
int run_suite(const char *name, CU_TestInfo *tests);

/* The same, printing only failures. */
int run_suite_quietly(const char *name, CU_TestInfo *tests);

/* Names the case that the checks after it belong to, for when one fails. */
__attribute__((format(printf, 1, 2))) void in_case(const char *format, ...);

__attribute__((format(printf, 4, 5))) bool check_that(bool holds, const char *file, int line,
                                                      const char *format, ...);
bool check_between(double value, double least, double most, const char *text, const char *file,
                   int line);
bool check_contains(const char *text, const char *part, const char *file, int line);
bool check_ok(bool succeeded, const status *status, const char *file, int line);

#define CHECK(condition) check_that(condition, __FILE__, __LINE__, "%s", #condition)
#define CHECK_BETWEEN(value, least, most) \
    check_between((double)(value), (double)(least), (double)(most), #value, __FILE__, __LINE__)
#define CHECK_EQUAL(value, expected) CHECK_BETWEEN(value, expected, expected)
#define CHECK_NEAR(value, expected, fraction) \
    CHECK_BETWEEN(value, (expected) * (1 - (fraction)), (expected) * (1 + (fraction)))
#define CHECK_CONTAINS(text, part) check_contains(text, part, __FILE__, __LINE__)
#define CHECK_OK(succeeded, status) check_ok(succeeded, status, __FILE__, __LINE__)

/* The next of a fixed sequence of numbers from `least` to `most`. Each test starts it afresh. */
int draw(int least, int most);
