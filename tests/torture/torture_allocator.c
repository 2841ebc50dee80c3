/* A program whose allocator serves only its one thread, marks what it does, and is gone after its
 * destructor. */
#include "torture.h"

static _Alignas(64) char arena[16 << 20];
static size_t used;
static bool is_gone;
static struct worker *allocations;

void *aligned_alloc(size_t alignment, size_t bytes)
{
	if (gettid() != getpid())
		_exit(96);
	if (is_gone)
		abort();
	used = (used + sizeof bytes + alignment - 1) / alignment * alignment;
	char *block = arena + used;
	if ((used += bytes) > sizeof arena)
		_exit(95);
	memcpy(block - sizeof bytes, &bytes, sizeof bytes);
	if (allocations)
		produce(allocations, false);
	return block;
}

void *malloc(size_t bytes) { return aligned_alloc(64, bytes); }
void *calloc(size_t count, size_t bytes) { return aligned_alloc(64, count * bytes); }
void free(void *) {}

int posix_memalign(void **block, size_t alignment, size_t bytes)
{
	return *block = aligned_alloc(alignment, bytes), 0;
}

void *realloc(void *old, size_t bytes)
{
	size_t old_bytes = old ? ((size_t *)old)[-1] : 0;
	void *new = aligned_alloc(64, bytes);

	return old ? memcpy(new, old, old_bytes < bytes ? old_bytes : bytes) : new;
}

__attribute__((destructor)) static void take_the_allocator_down(void) { is_gone = true; }

static void own_allocator(void)
{
	allocations = new_worker();
	for (int i = 0; i < 20; i++) {
		work(below(200));
		void *volatile block = malloc(below(1000));
		free(block);
	}
}

MAIN(SCENARIO(own_allocator))
