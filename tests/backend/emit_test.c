#include "backend/suites.h"

void add_tests(TCase *tests)
{
    add_loop_tests(tests);
    add_scalar_tests(tests);
    add_machine_tests(tests);
    add_output_tests(tests);
    add_thread_tests(tests);
}
