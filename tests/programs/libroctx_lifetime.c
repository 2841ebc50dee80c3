/* A library's constructor runs before the profiler's, and its destructor after. */
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>

static void before_fork(void) { roctxRangePush("forking"); }

static void after_fork(void)
{
	roctxMark("forked");
	roctxRangePop();
}

/* In a child, these handlers run before the profiler's. */
__attribute__((constructor)) static void first(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
	roctxRangePush("whole life");
}

__attribute__((destructor)) static void last(void)
{
	roctxMark("last destructor");
	roctxRangePop();
}

int linked(void) { return 0; }
