/* What every test program shares. */
#ifndef NNC_TESTS_COMMON_TEST_H
#define NNC_TESTS_COMMON_TEST_H

#include <check.h>

/* Each test program defines this; main() is in test.c. */
void add_tests(TCase *tests);

/* Fails unless action(argument) rejects with a message that holds `expected`. */
void assert_rejects(void (*action)(void *), void *argument, const char *expected);

#endif
