/* Counts the launching thread's allocations in steady state, of which creating a signal makes one.
 * With an argument, it counts the profiler's on every thread instead. */
#include "hsa_common.h"

#include <dlfcn.h>

static __thread long allocations;
static _Atomic long profilers;

/* The runtime allocates by the usual names, and the profiler by glibc's own. */
#define COUNTED(name, parameters, arguments)                               \
	void *name parameters                                              \
	{                                                                  \
		static void *(*real) parameters;                           \
		if (!real)                                                 \
			real = dlsym(RTLD_NEXT, "__libc_" #name);          \
		return allocations++, real arguments;                      \
	}                                                                  \
	void *__libc_##name parameters                                     \
	{                                                                  \
		return profilers++, name arguments;                        \
	}

COUNTED(malloc, (size_t bytes), (bytes))
COUNTED(calloc, (size_t count, size_t bytes), (count, bytes))
COUNTED(realloc, (void *old, size_t bytes), (old, bytes))

int main(int argc, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);
	long before = allocations;
	hsa_signal_t signals[50];

	for (int i = 0; i < 50; i++)
		signals[i] = create_signal();
	REQUIRE(allocations > before);
	for (int round = 0; round < 200; round++) {
		/* The drain prepares itself some time after the first kernel. */
		if (round == (argc > 1 ? 100 : 1))
			before = argc > 1 ? profilers : allocations;
		/* The first round has the most in flight, since it runs only when all are launched. */
		hsa_signal_t gate = round ? NO_SIGNAL : create_signal();

		submit_barrier(gpu.queue, gate, NO_SIGNAL);
		for (int i = 0; i < 50; i++) {
			hsa_signal_store_relaxed(signals[i], 1);
			launch(&gpu, NO_SIGNAL);
			launch(&gpu, signals[i]);
		}
		if (!round) {
			hsa_signal_wait_relaxed(signals[49], HSA_SIGNAL_CONDITION_EQ, 0, 0, HSA_WAIT_STATE_ACTIVE);
			hsa_signal_store_screlease(gate, 0);
		}
		while (hsa_signal_load_scacquire(signals[49]))
			sched_yield();
	}
	printf("%ld allocations\n", (argc > 1 ? profilers : allocations) - before);
}
