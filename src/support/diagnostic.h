/* Messages about the user's input. Assertions are for our own bugs. */
#ifndef NNC_SUPPORT_DIAGNOSTIC_H
#define NNC_SUPPORT_DIAGNOSTIC_H

#include "support/memory.h"

/* Where something came from. Any field may be zero. */
typedef struct {
    const char *file;
    int line, column;        /* from 1 */
    const char *node, *op;   /* the model's node */
    const char *source_line; /* shown with a caret at the column; ends at a newline or NUL */
} Origin;

/* A copy, strings included, that lasts as long as the process. It has no source line. */
NEVER_NULL const Origin *origin_keep(Origin origin);
/* The same, for as long as the arena. */
NEVER_NULL const Origin *origin_copy(Arena *arena, Origin origin);
#define IN_FILE(path) (&(Origin){.file = (path)})

/* Prints "FILE:LINE:COLUMN: error: node 'NAME' (OP): cause" and exits with status 1. */
_Noreturn void reject(const Origin *origin, const char *format, ...) PRINTF_LIKE(2, 3);
void warn(const Origin *origin, const char *format, ...) PRINTF_LIKE(2, 3);
void note(const Origin *origin, const char *format, ...) PRINTF_LIKE(2, 3);

/* For tests and fuzzers: runs `action`, and returns the message with which it rejected, or NULL.
 * The message lasts until the next call. What the action had allocated is lost. */
const char *catch_rejection(void (*action)(void *), void *argument);

#endif
