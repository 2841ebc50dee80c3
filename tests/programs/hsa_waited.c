/* hsa_waited wait|load|any|group|handler|kernel: learns in that way that its work is over, and is killed at once.
 * It waits only for the end of a chain: kernels on one queue, a copy, and kernels on another queue.
 * With `kernel` it waits for the last kernel of the first queue, by that kernel's own signal. */
#include "hsa_common.h"

#include <signal.h>

enum { KERNELS = 50 };

static bool die(hsa_signal_value_t, void *)
{
	return raise(SIGKILL);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	start_hsa();
	struct launcher first = prepare_launcher(argv[0], &gpus[0], 256), second = first;
	hsa_signal_t computed = create_signal(), copied = create_signal(), done = create_signal(), found;
	hsa_signal_condition_t is_equal = HSA_SIGNAL_CONDITION_EQ;
	hsa_signal_value_t zero = 0, value;
	hsa_signal_group_t group;

	second.queue = create_queue(second.agent, 256);
	CHECK(hsa_signal_group_create(1, &done, 1, &cpu.handle, &group));
	/* The tracer then has nothing to do, and looks for finished work only now and then. */
	usleep(300000);

	for (int i = 1; i <= KERNELS; i++)
		launch(&first, i == KERNELS ? computed : NO_SIGNAL);
	if (!strcmp(argv[1], "kernel")) {
		wait_for_zero(computed);
		raise(SIGKILL);
	}
	CHECK(hsa_amd_memory_async_copy(allocate(&gpus[0], 4096), first.agent, allocate(&cpu, 4096), cpu.handle, 4000, 1,
					&computed, copied));
	submit_barrier(second.queue, copied, NO_SIGNAL);
	for (int i = 0; i < KERNELS; i++)
		launch(&second, NO_SIGNAL);
	submit_barrier(second.queue, NO_SIGNAL, done);

	if (!strcmp(argv[1], "wait")) {
		wait_for_zero(done);
	} else if (!strcmp(argv[1], "load")) {
		while (hsa_signal_load_scacquire(done))
			sched_yield();
	} else if (!strcmp(argv[1], "any")) {
		while (hsa_amd_signal_wait_any(1, &done, &is_equal, &zero, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, &value))
			;
	} else if (!strcmp(argv[1], "group")) {
		CHECK(hsa_signal_group_wait_any_scacquire(group, &is_equal, &zero, HSA_WAIT_STATE_BLOCKED, &found, &value));
	} else {
		CHECK(hsa_amd_signal_async_handler(done, is_equal, zero, die, NULL));
		pause();
	}
	raise(SIGKILL);
}
