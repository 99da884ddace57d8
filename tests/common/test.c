#include "common/test.h"

#include "support/diagnostic.h"

#include <string.h>

/* Only a hang should reach this, even under sanitizers and emulators on a busy machine. */
enum { TIMEOUT_SECONDS = 600 };

void assert_rejects(void (*action)(void *), void *argument, const char *expected)
{
    const char *message = catch_rejection(action, argument);

    ck_assert_msg(message && strstr(message, expected), "expected \"%s\", got \"%.2000s\"",
                  expected, message ? message : "no error");
}

int main(int argc, char **argv)
{
    Suite *suite = suite_create(argc ? argv[0] : "nnc");
    TCase *tests = tcase_create("all");

    tcase_set_timeout(tests, TIMEOUT_SECONDS);
    add_tests(tests);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
