/* The parts of the back ends' test program. */
#ifndef NNC_TESTS_BACKEND_SUITES_H
#define NNC_TESTS_BACKEND_SUITES_H

#include "backend/routes.h"
#include "common/test.h"

void add_loop_tests(TCase *tests);
void add_scalar_tests(TCase *tests);
void add_machine_tests(TCase *tests);
void add_output_tests(TCase *tests);
void add_thread_tests(TCase *tests);

#endif
