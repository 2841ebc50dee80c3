/* hsa_signal_habits HABIT: the uses of a signal that could lose the times that the GPU leaves in it.
 * It looks at the signals' memory, so that a tool cannot learn from a wait that work has ended. */
#include "hsa_common.h"

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <rocprofiler-sdk-roctx/roctx.h>

enum { ROUNDS = 200, SDMA_END_WORD = 12 };

static struct launcher gpu;
static char *host, *device;

static void spin_until(hsa_signal_t signal, int64_t value)
{
	while (__atomic_load_n(&((amd_signal_t *)signal.handle)->value, __ATOMIC_ACQUIRE) != value)
		usleep(10);
}

static void upload(size_t bytes, const hsa_signal_t *after, hsa_signal_t done)
{
	CHECK(hsa_amd_memory_async_copy(device, gpu.agent, host, cpu.handle, bytes, after != NULL, after, done));
}

/* One signal serves a kernel, a barrier, a copy and a kernel that is not traced, each as soon as it is free. */
static void reused(void)
{
	hsa_signal_t done = create_signal();

	for (int i = 0; i < 5 * ROUNDS; i++) {
		hsa_signal_store_relaxed(done, 1);
		if (i % 5 == 4)
			roctxProfilerPause(0);
		if (i % 5 == 1)
			submit_barrier(gpu.queue, NO_SIGNAL, done);
		else if (i % 5 == 2)
			upload(64 + i, NULL, done);
		else
			dispatch(gpu.queue, gpu.kernel, gpu.arguments, i % 5 == 4 ? 2 : 1, done);
		roctxProfilerResume(0);
		spin_until(done, 0);
	}
}

static void destroyed(void)
{
	for (int i = 0; i < 2 * ROUNDS; i++) {
		hsa_signal_t done = create_signal();

		if (i % 2)
			upload(64 + i, NULL, done);
		else
			launch(&gpu, done);
		spin_until(done, 0);
		CHECK(hsa_signal_destroy(done));
	}
}

/* A signal that counts down from many, and one that is raised for each piece of work. */
static void shared(void)
{
	hsa_signal_t left = create_signal();

	hsa_signal_store_relaxed(left, ROUNDS);
	for (int i = 0; i < ROUNDS; i++)
		launch(&gpu, left);
	spin_until(left, 0);
	print_dispatch_time(gpu.agent, left);
	for (int round = 0; round < 50; round++) {
		for (int i = 0; i < 4; i++) {
			hsa_signal_add_relaxed(left, 1);
			if (i == 1)
				submit_barrier(gpu.queue, NO_SIGNAL, left);
			else if (i == 2)
				upload(64 + round, NULL, left);
			else
				launch(&gpu, left);
		}
		spin_until(left, 0);
	}
}

/* Copies and kernels wait for each other. The GPU itself must complete each signal, and so stamp it. */
static void chained(void)
{
	hsa_signal_t computed[ROUNDS / 2 + 1] = {create_signal()}, copied[ROUNDS / 2];

	for (int i = 0; i < ROUNDS / 2; i++) {
		computed[i + 1] = create_signal(), copied[i] = create_signal();
		upload(4096, &computed[i], copied[i]);
		submit_barrier(gpu.queue, copied[i], NO_SIGNAL);
		launch(&gpu, computed[i + 1]);
	}
	hsa_signal_store_screlease(computed[0], 0);
	usleep(100000);
	spin_until(computed[ROUNDS / 2], 0);
	for (int i = 0; i < ROUNDS / 2; i++)
		REQUIRE(((uint64_t *)copied[i].handle)[SDMA_END_WORD] && ((amd_signal_t *)computed[i + 1].handle)->end_ts);
}

/* ROCr does these with a kernel, on a queue of its own that has run other packets before. */
static void within_one_gpu(void)
{
	char *other = allocate(&gpus[0], 4096);

	for (int i = 0; i < 3; i++) {
		hsa_signal_t done = create_signal();

		CHECK(hsa_amd_memory_async_copy(other, gpu.agent, device, gpu.agent, 1024 + i, 0, NULL, done));
		wait_for_zero(done);
	}
}

/* The queue's profiling is switched off behind the runtime's back, so the GPU writes no times. */
static void untimed(void)
{
	((amd_queue_t *)gpu.queue)->queue_properties &= ~AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
	launch(&gpu, NO_SIGNAL);
	launch(&gpu, create_signal());
	finish_queue(gpu.queue);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} habits[] = {
		{"reused", reused}, {"destroyed", destroyed}, {"shared", shared}, {"chained", chained},
		{"within_one_gpu", within_one_gpu}, {"untimed", untimed},
	};
	size_t chosen = 0;

	REQUIRE(argc == 2);
	while (strcmp(habits[chosen].name, argv[1]))
		REQUIRE(++chosen < sizeof habits / sizeof *habits);
	start_hsa();
	gpu = prepare_launcher(argv[0], &gpus[0], 1024);
	host = allocate(&cpu, 4096), device = allocate(&gpus[0], 4096);
	CHECK(hsa_amd_profiling_async_copy_enable(true));
	habits[chosen].run();
}
