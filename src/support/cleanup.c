#include "support/cleanup.h"

#include "support/memory.h"

#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM,
                                    SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,  SIGILL,  SIGFPE};

static Leftover *volatile newest;
static volatile sig_atomic_t running_child;

static void remove_leftovers(void)
{
    for (const Leftover *l = newest; l; l = l->older)
        if (!l->keep && l->owner == getpid() && unlink(l->path) != 0)
            (void)rmdir(l->path);
}

static void on_fatal_signal(int number)
{
    if (running_child && kill(running_child, SIGTERM) == 0)
        (void)waitpid(running_child, NULL, 0);
    remove_leftovers();
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void install_handlers(void)
{
    static bool installed;
    struct sigaction handler = {.sa_handler = on_fatal_signal}, old;

    if (installed)
        return;
    installed = true;
    (void)atexit(remove_leftovers);
    (void)sigfillset(&handler.sa_mask);
    /* A signal that our parent ignores, or that a sanitizer handles, stays that way. */
    for (int i = 0; i < COUNT_OF(fatal_signals); i++)
        if (sigaction(fatal_signals[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            (void)sigaction(fatal_signals[i], &handler, NULL);
    /* A limit on file size then fails the write, as a full disk does. */
    (void)signal(SIGXFSZ, SIG_IGN);
}

Leftover *cleanup_add(const char *path)
{
    size_t bytes = strlen(path) + 1;
    Leftover *leftover = allocate(1, sizeof *leftover + bytes);

    install_handlers();
    memcpy(leftover->path, path, bytes);
    leftover->owner = getpid();
    leftover->older = newest;
    newest = leftover;
    return leftover;
}

void cleanup_set_child(pid_t child)
{
    install_handlers();
    running_child = child;
}

sigset_t signals_hold(void)
{
    sigset_t all, held;

    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, &all, &held);
    return held;
}

void signals_resume(const sigset_t *held)
{
    (void)pthread_sigmask(SIG_SETMASK, held, NULL);
}
