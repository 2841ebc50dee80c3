/* ending HOW: ends in a way that a profiler could change.
 *
 * With `timer`, `timer_thread`, `sleeper` or `spinner`, something of the program's would end it with
 * another status as soon as it has input. The test gives it that while the summary is being printed. */
#include <fcntl.h>
#include <omp.h>
#include <poll.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

static const char *how = "";
static pthread_t thread;
static omp_lock_t *volatile no_lock;

static int is(const char *name) { return !strcmp(how, name); }

static void fail_on_input(int milliseconds)
{
	if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, milliseconds)) {
		dprintf(STDOUT_FILENO, "too late\n");
		_exit(3);
	}
}

static void on_alarm(int) { fail_on_input(0); }
static void on_timer(union sigval) { fail_on_input(0); }

static void *watch(void *)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (;;)
		fail_on_input(is("sleeper") ? -1 : 0);
}

static void *crash_in_openmp(void *)
{
	omp_set_lock(no_lock);
	return NULL;
}

static void *crash(void *) { return *(void *volatile *)no_lock; }

static void await(void *(*body)(void *))
{
	pthread_create(&thread, NULL, body, NULL);
	pthread_join(thread, NULL);
}

static void before_the_destructors(void)
{
	if (is("crash_in_openmp"))
		await(crash_in_openmp);
}

static void last_handler(void)
{
	if (is("crash_in_a_thread"))
		await(crash);
	if (is("crash_in_a_handler"))
		*(volatile int *)no_lock = 1;
	if (is("flush_in_a_handler"))
		fflush(NULL), roctxMarkA("after the flush");
}

static void after_everything(int, void *) { last_handler(); }

/* This runs before any library's constructor, so its handler runs after the profiler's. */
static void register_first(void) { on_exit(after_everything, NULL); }
__attribute__((used, section(".preinit_array"))) static void (*const first)(void) = register_first;

static void fill_stderr(void)
{
	int flags = fcntl(STDERR_FILENO, F_GETFL);

	fcntl(STDERR_FILENO, F_SETFL, flags | O_NONBLOCK);
	while (write(STDERR_FILENO, "\n", 1) == 1)
		;
	fcntl(STDERR_FILENO, F_SETFL, flags);
}

int main(int, char **argv)
{
	const struct timeval period = {0, 5000};
	int ends[2];
	timer_t timer;

	how = argv[1];
	setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
	atexit(before_the_destructors);
#pragma omp parallel num_threads(2)
	roctxMarkA("working");
	if (is("timer") || is("timer_thread") || is("sleeper") || is("spinner"))
		fill_stderr();
	if (is("timer"))
		signal(SIGALRM, on_alarm), setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
	if (is("timer_thread")) {
		struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer};
		timer_create(CLOCK_MONOTONIC, &event, &timer);
		timer_settime(timer, 0, &(struct itimerspec){{0, 5000000}, {0, 5000000}}, NULL);
	}
	if (is("sleeper") || is("spinner"))
		pthread_create(&thread, NULL, watch, NULL);
	if (is("closed_pipe") && !pipe(ends))
		close(ends[0]), dup2(ends[1], STDOUT_FILENO);
	puts("the end");
	return 5;
}
