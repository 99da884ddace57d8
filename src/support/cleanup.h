/* What must not outlive the process, whether it exits or is ended by a signal. */
#ifndef NNC_SUPPORT_CLEANUP_H
#define NNC_SUPPORT_CLEANUP_H

#include <signal.h>
#include <sys/types.h>

/* A file or an empty folder to remove, newest first. */
typedef struct Leftover {
    struct Leftover *older;
    pid_t owner; /* a forked child leaves its parent's files alone */
    volatile sig_atomic_t keep;
    char path[];
} Leftover;

/* The record lasts as long as the process. */
Leftover *cleanup_add(const char *path);
/* A program to end first, since it may be writing those files; 0 for none. */
void cleanup_set_child(pid_t child);

/* Between these two, Ctrl-C and its like wait. */
sigset_t signals_hold(void);
void signals_resume(const sigset_t *held);

#endif
