/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef NNC_SUPPORT_PROGRESS_H
#define NNC_SUPPORT_PROGRESS_H

#include "support/memory.h"

#include <stdint.h>

typedef struct {
    const char *title; /* NULL if nothing is drawn */
    int64_t total;
    int percent; /* as last drawn */
} Progress;

Progress progress_begin(const char *title, int64_t total);
/* The formatted text follows the bar. */
void progress_show(Progress *progress, int64_t done, const char *format, ...) PRINTF_LIKE(3, 4);
/* Wipes the bar. */
void progress_end(Progress *progress);

#endif
