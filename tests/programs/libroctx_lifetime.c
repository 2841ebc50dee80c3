/* A library's constructor runs before the profiler's, and its destructor after. */
#include <rocprofiler-sdk-roctx/roctx.h>

__attribute__((constructor)) static void first(void) { roctxRangePush("whole life"); }

__attribute__((destructor)) static void last(void)
{
	roctxMark("last destructor");
	roctxRangePop();
}

int linked(void) { return 0; }
