/* Lets a function use a known amount of CPU time, nearly all of it in its own code. */
#pragma once
#include <stdint.h>
#include <time.h>

/* Such a function has a frame of its own, and its calls stay calls. */
#define FRAME __attribute__((noinline, disable_tail_calls))

static inline int64_t clock_nanos(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

#define SPIN(milliseconds) \
	for (int64_t until = clock_nanos(CLOCK_THREAD_CPUTIME_ID) + (milliseconds) * 1000000LL; \
	     clock_nanos(CLOCK_THREAD_CPUTIME_ID) < until;) \
		for (int turn = 0; turn < 500000; turn++) \
			__asm__ volatile("")
