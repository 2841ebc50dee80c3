/* Each program here is run as `PROGRAM SCENARIO SEED`. The seed moves things in time; the output and
 * the exit status do not depend on it. */
#pragma once
#include "counts.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#define EXPECT(condition) \
	((condition) ? (void)0 : (dprintf(2, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), _exit(99)))

static char *program, *seed_text;
static bool is_stopped;

/* From 0 to `limit` - 1. */
static inline long below(long limit)
{
	static unsigned long calls;
	unsigned long mixed = (strtoul(seed_text, NULL, 10) * 1000 + COUNT(calls)) * 0x9e3779b97f4a7c15;

	return ((mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9 >> 33) % limit;
}

static inline pthread_t spawn(void *(*body)(void *))
{
	pthread_t thread;

	EXPECT(!pthread_create(&thread, NULL, body, NULL));
	return thread;
}

static inline void *work_a_while(void *)
{
	work(100 + below(1000));
	return NULL;
}

/* It slows down in the end, so that a loaded machine gets no huge trace. */
static inline void *work_until_stopped(void *)
{
	struct worker *worker = new_worker();

	for (long i = 0; !LOAD(is_stopped); i++) {
		produce(worker, i % 2);
		if (i > 1500)
			usleep(20);
	}
	return NULL;
}

static inline void stop(pthread_t thread)
{
	STORE(is_stopped, true);
	pthread_join(thread, NULL);
}

/* The handler interrupts one of the program's threads, at any instruction. */
static inline void set_alarm(void (*handler)(int), long first_microseconds, long period_microseconds)
{
	struct itimerval timer = {{0, period_microseconds}, {0, 1 + first_microseconds}};

	signal(SIGALRM, handler);
	setitimer(ITIMER_REAL, &timer, NULL);
}

static inline int status_of(pid_t child)
{
	int status;

	EXPECT(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

struct scenario {
	const char *name;
	void (*run)(void);
};

static inline int play(const struct scenario *scenario, int argc, char **argv)
{
	const struct rlimit no_core = {0, 0};

	EXPECT(argc == 3);
	program = argv[0], seed_text = argv[2];
	while (scenario->name && strcmp(scenario->name, argv[1]))
		scenario++;
	EXPECT(scenario->name);
	setrlimit(RLIMIT_CORE, &no_core);
	open_counts();
	dprintf(STDOUT_FILENO, "%s begins\n", scenario->name);
	scenario->run();
	/* It stays in the buffer until the very end of `exit`. */
	printf("%s ends\n", scenario->name);
	return 0;
}

#define SCENARIO(function) {#function, function}
#define MAIN(...)                                                                       \
	int main(int argc, char **argv)                                                 \
	{                                                                               \
		static const struct scenario scenarios[] = {__VA_ARGS__, {NULL, NULL}}; \
		return play(scenarios, argc, argv);                                     \
	}
