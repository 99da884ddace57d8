/* Running other programs, without a shell. */
#ifndef NNC_SUPPORT_PROCESS_H
#define NNC_SUPPORT_PROCESS_H

#include "support/text.h"

#include <stdbool.h>

bool tool_exists(const char *name);
/* `argv` ends with NULL. Standard output and error go to `output` unless it is NULL. Returns the
 * exit status, or 128 plus the signal. A program that cannot start is rejected. */
int run_tool(const char *const *argv, Text *output);

#endif
