/* Each program prints a fixed checksum to stdout and, per process, its ROCTx call count to stderr. */
#pragma once
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* ROCTx calls that have returned: the trace must account for each. */
static atomic_long emitted;

static inline void mark(const char *text)
{
    roctxMarkA(text);
    emitted++;
}

static inline int push(const char *text)
{
    int level = roctxRangePushA(text);
    emitted++;
    return level;
}

static inline int pop(void)
{
    int level = roctxRangePop();
    emitted++;
    return level;
}

/* Returns 1 + 2 + ... + n if the nesting levels are right. */
static inline long ranges(long n)
{
    long sum = 0;
    for (long i = 1; i <= n; i++) {
        int level = push("step");
        sum += pop() == level ? i : 0;
    }
    return sum;
}

static inline void *ranges_forever(void *unused)
{
    for (;;)
        ranges(1);
    return unused;
}

static inline pthread_t spawn(void *(*body)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, NULL))
        _exit(98);
    return thread;
}

static inline void await_emitted(long count)
{
    while (emitted < count)
        usleep(200);
}

static inline void finish(long checksum)
{
    dprintf(STDERR_FILENO, "{\"pid\":%d,\"emitted\":%ld}\n", getpid(), (long)emitted);
    dprintf(STDOUT_FILENO, "checksum %ld\n", checksum);
}

/* Ends the program as its child ended, unless that was with status 0. */
static inline void expect_clean_exit(pid_t child)
{
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        _exit(98);
    if (status)
        _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

/* Returns the position of argv[1] in the NULL-terminated list. */
static inline int choose(int argc, char **argv, const char *const *variants)
{
    for (int i = 0; argc == 2 && variants[i]; i++)
        if (!strcmp(argv[1], variants[i]))
            return i;
    fprintf(stderr, "%s takes one of:", argv[0]);
    while (*variants)
        fprintf(stderr, " %s", *variants++);
    fputc('\n', stderr);
    _exit(2);
}
#define CHOOSE(...) choose(argc, argv, (const char *const[]){__VA_ARGS__, NULL})
