/* usage: pool_caller WORKERS
 *
 * Drives the network of threads.c, which should start that many threads. */
#include <dirent.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PARTS = 7, COUNT = PARTS * 32, STEPS = 5, CALLERS = 3, RUNS = 300 };

int net_run(const int32_t *x, int32_t *y, void *workspace);
void net_use_pool(void (*run)(void *, void (*)(void *, int), void *, int), void *pool);

static void require(int holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "pool_caller: %s\n", problem);
        _exit(1);
    }
}

static void run_and_check(int32_t start)
{
    _Alignas(64) int32_t workspace[COUNT], x[COUNT], y[COUNT] = {0};

    for (int i = 0; i < COUNT; i++)
        x[i] = start + i;
    require(net_run(x, y, workspace) == 0, "the run failed");
    for (int i = 0; i < COUNT; i++)
        require(y[i] == start + COUNT - 1 - i + STEPS, "an element is wrong");
}

static void *run_often(void *unused)
{
    for (int i = 0; i < RUNS; i++)
        run_and_check(i);
    return unused;
}

static long count_threads(void)
{
    DIR *folder = opendir("/proc/self/task");
    long count = 0;

    if (!folder)
        return -1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void run_backwards(void *calls, void (*task)(void *, int), void *context, int parts)
{
    for (; parts > 0; ++*(int *)calls)
        task(context, --parts);
}

static void check_own_pool(void)
{
    int calls = 0;
    long before = count_threads();

    net_use_pool(run_backwards, &calls);
    run_and_check(0);
    net_use_pool(NULL, NULL);
    require(calls == STEPS * PARTS && count_threads() == before, "the pool was not replaced");
}

/* ThreadSanitizer has a thread of its own, and allows none after a fork. */
static void check_workers_and_fork(long workers)
{
#if __has_feature(thread_sanitizer)
    (void)workers;
#else
    int status;

    run_and_check(0);
    require(count_threads() == 1 + workers, "the number of workers is wrong");
    if (fork() == 0) {
        run_often(NULL);
        exit(count_threads() != 1 + workers);
    }
    require(wait(&status) > 0 && status == 0, "a child process failed");
#endif
}

int main(int argc, char **argv)
{
    pthread_t callers[CALLERS];

    require(argc == 2, "usage: pool_caller WORKERS");
    check_own_pool();
    check_workers_and_fork(strtol(argv[1], NULL, 10));
    for (int i = 0; i < CALLERS; i++)
        require(pthread_create(&callers[i], NULL, run_often, NULL) == 0, "cannot start a thread");
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    /* The pauses let the workers fall asleep: before more work, and before the exit. */
    for (int i = 0; i < 2; i++) {
        run_often(NULL);
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    }
    return 0;
}
