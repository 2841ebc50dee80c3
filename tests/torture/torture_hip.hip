// HIP programs that end with kernels in flight.
#include <hip/hip_runtime.h>

#include "torture.h"

__global__ void step(int *count) { ++*count; }

static void launch_some(void)
{
	hipStream_t stream;
	int *count;

	EXPECT(hipStreamCreate(&stream) == hipSuccess && hipMalloc(&count, sizeof *count) == hipSuccess);
	roctxRangePushA("working");
	for (long i = 1 + below(40); i > 0; i--) {
		COUNT(counts->kernels.begun);
		step<<<1 + below(2000), 64, 0, below(2) ? stream : nullptr>>>(count);
		count_finished(&counts->kernels);
	}
}

static void *launch_and_quit(void *)
{
	launch_some();
	exit(7);
}

static void exit_in_flight(void) { launch_some(); }
static void exit_from_a_worker(void) { spawn(launch_and_quit), work_until_stopped(nullptr); }

MAIN(SCENARIO(exit_in_flight), SCENARIO(exit_from_a_worker))
