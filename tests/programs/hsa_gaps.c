/* Leaves the first GPU idle for known reasons, and hides one copy of two behind a kernel. */
#include "hsa_common.h"

#include <rocprofiler-sdk-roctx/roctx.h>

enum { BYTES = 2 << 20, BURST = 100 };

static struct launcher first, second;
static char *host, *device;

static void run(const struct launcher *launcher, uint32_t workgroups)
{
	dispatch(launcher->queue, launcher->kernel, launcher->arguments, workgroups, NO_SIGNAL);
}

static void sleep_in(const char *range, int milliseconds)
{
	roctxRangePush(range);
	usleep(milliseconds * 1000);
	roctxRangePop();
}

static void copy(void *to, hsa_agent_t to_agent, const void *from, hsa_agent_t from_agent)
{
	hsa_signal_t done = create_signal();

	CHECK(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, BYTES, 0, NULL, done));
	wait_for_zero(done);
}

int main(int, char **argv)
{
	start_hsa();
	first = prepare_launcher(argv[0], &gpus[0], 256);
	second = first, second.queue = create_queue(gpus[0].handle, 256);
	host = allocate(&cpu, BYTES), device = allocate(&gpus[0], BYTES);
	hsa_signal_t gate = create_signal(), reached = create_signal();

	roctxRangePush("whole run");
	for (int i = 0; i < BURST; i++)
		run(i % 2 ? &first : &second, 1000 + 100 * i);
	finish_queue(first.queue), finish_queue(second.queue);

	sleep_in("load input", 300);

	/* The second kernel is launched at once, and kept from starting. */
	dispatch(first.queue, first.kernel, first.arguments, 1, reached);
	submit_barrier(first.queue, gate, NO_SIGNAL);
	run(&first, 2);
	wait_for_zero(reached);
	sleep_in("hold the gate", 200);
	hsa_signal_store_screlease(gate, 0);
	finish_queue(first.queue);

	run(&second, 5000000);
	copy(device, gpus[0].handle, host, cpu.handle);
	finish_queue(second.queue);
	copy(host, cpu.handle, device, gpus[0].handle);
	roctxRangePop();
}
