/* Launches kernels among marks and ranges. A kernel's number of workgroups is its place in the order. */
#include "hsa_common.h"

#include <rocprofiler-sdk-roctx/roctx.h>

static struct launcher gpu;

static void launch_next(void)
{
	static uint32_t count;

	dispatch(gpu.queue, gpu.kernel, gpu.arguments, ++count, NO_SIGNAL);
}

int main(int, char **argv)
{
	start_hsa();
	gpu = prepare_launcher(argv[0], &gpus[0], 256);

	launch_next();
	roctxMark("outer mark");
	launch_next();
	for (int i = 0; i < 2; i++) {
		roctxRangePush("range");
		launch_next();
		roctxMark("inner mark");
		launch_next();
		roctxRangePop();
	}
	launch_next();
	roctxProfilerPause(0);
	roctxMark("paused mark");
	roctxProfilerResume(0);
	launch_next();
	finish_queue(gpu.queue);
}
