/* Counts the launching thread's allocations in steady state. Creating a signal makes one too. */
#include "hsa_common.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static __thread long allocations;

void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);
	long before = allocations;
	hsa_signal_t done = create_signal();

	REQUIRE(allocations > before);
	for (int round = 0; round < 200; round++) {
		if (round == 1)
			before = allocations;
		hsa_signal_store_relaxed(done, 50);
		for (int i = 0; i < 100; i++)
			launch(&gpu, i % 2 ? done : NO_SIGNAL);
		while (hsa_signal_load_scacquire(done))
			sched_yield();
	}
	printf("%ld allocations\n", allocations - before);
}
