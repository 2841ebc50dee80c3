/* Two threads record, each inside the range "working", until the process dies at a random moment. */
#include "torture.h"

#include <time.h>

static long full_speed_records = 3000;

static void *work_for_ever(void *)
{
	struct worker *worker = new_worker();

	roctxRangePushA("working");
	for (long i = 0;; i++) {
		produce(worker, i % 2);
		if (i > full_speed_records)
			usleep(20);
	}
}

static void work_on_two_threads(void)
{
	spawn(work_for_ever);
	work_for_ever(NULL);
}

/* Under Valgrind, the death would come before the first record. */
static void take_head_start(void)
{
	const char *records = getenv("HEAD_START_RECORDS");

	if (records)
		work(atol(records));
}

static void signal_soon(int signal)
{
	timer_t timer;

	take_head_start();
	EXPECT(!timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = signal}, &timer));
	timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + below(3000000)}, NULL);
}

static void die_in(void (*handler)(int))
{
	take_head_start();
	set_alarm(handler, below(3000), 0);
	work_on_two_threads();
}

static void crash(int) { *(volatile int *)8 = 0; }
static void call_abort(int) { abort(); }
static void call_exit(int) { _exit(5); }
static void call_exec(int) { execl(program, program, "successor", seed_text, NULL); }

static void by_sigkill(void) { signal_soon(SIGKILL), work_on_two_threads(); }
static void by_sigterm(void) { signal_soon(SIGTERM), work_on_two_threads(); }
static void by_sigsegv(void) { die_in(crash); }
static void by_abort(void) { die_in(call_abort); }
static void by_exit(void) { die_in(call_exit); }
static void by_exec(void) { die_in(call_exec); }
static void successor(void) { work(10); }

static void until_killed(void) { full_speed_records = 30000, work_on_two_threads(); }

/* Long enough for a bounded trace to be replaced, often several times. */
static void after_a_long_run(void)
{
	full_speed_records = 1000000;
	spawn(work_for_ever);
	roctxRangePushA("working");
	work(20000 + below(30000));
	signal_soon(SIGKILL);
	for (;;)
		pause();
}

/* The drain cannot keep up with so many threads, so after 25 ms they empty their own rings. */
static void die_among_busy_threads(void (*handler)(int))
{
	full_speed_records = 100000;
	set_alarm(handler, 60000 + below(20000), 0);
	spawn(work_for_ever), spawn(work_for_ever);
	work_on_two_threads();
}

static void send_sigkill(int) { kill(getpid(), SIGKILL); }
static void busy_by_sigkill(void) { die_among_busy_threads(send_sigkill); }
static void busy_by_exit(void) { die_among_busy_threads(call_exit); }

MAIN(SCENARIO(by_sigkill), SCENARIO(by_sigterm), SCENARIO(by_sigsegv), SCENARIO(by_abort), SCENARIO(by_exit),
     SCENARIO(by_exec), SCENARIO(successor), SCENARIO(until_killed), SCENARIO(after_a_long_run),
     SCENARIO(busy_by_sigkill), SCENARIO(busy_by_exit))
