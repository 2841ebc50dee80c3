/* Stands where AMD's librocprofiler-sdk.so.1 would, and must never be called. */
#include <stdio.h>

int rocprofiler_force_configure(void *)
{
	puts("decoy");
	return 1;
}

int rocprofiler_is_initialized(int *)
{
	puts("decoy");
	return 1;
}
