/* Asks for kernels' times in the ways that a tool's own signals could spoil. */
#include "hsa_common.h"

#include <rocprofiler-sdk-roctx/roctx.h>

static void run(const struct launcher *gpu, hsa_signal_t done)
{
	hsa_signal_store_relaxed(done, 1);
	launch(gpu, done);
	wait_for_zero(done);
}

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256), other = gpu;
	hsa_signal_t done = create_signal();

	roctxRangePush("first");
	run(&gpu, done);
	roctxRangePop();
	print_dispatch_time(gpu.agent, done);

	/* Long after, when the tool has used its own signal again. */
	for (int i = 0; i < 5000; i++)
		launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);
	print_dispatch_time(gpu.agent, done);

	/* The same signal, on a kernel that is not traced. */
	roctxProfilerPause(0);
	run(&gpu, done);
	roctxProfilerResume(0);
	print_dispatch_time(gpu.agent, done);

	/* And on the queue that the runtime shares between callers. */
	run(&gpu, done);
	usleep(1000);
	CHECK(hsa_queue_create(gpu.agent, 256, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, 0, 0, &other.queue));
	CHECK(hsa_amd_profiling_set_profiler_enabled(other.queue, 1));
	run(&other, done);
	print_dispatch_time(gpu.agent, done);

	/* The program's wish for no timestamps must not take the tool's. */
	CHECK(hsa_amd_profiling_set_profiler_enabled(gpu.queue, 0));
	run(&gpu, done);
}
