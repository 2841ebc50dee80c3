/* A program whose allocator serves only its one thread, marks what it does, and is gone after its
 * destructor. Like tcmalloc and mimalloc, it replaces glibc's own names for its functions too. */
#include "torture.h"

#include <sys/syscall.h>

static _Alignas(64) char arena[16 << 20];
static size_t used;
static bool is_gone, is_locked;
static struct worker *allocations;

void *aligned_alloc(size_t alignment, size_t bytes)
{
	if (gettid() != getpid())
		_exit(96);
	/* A real allocator would wait for its lock for ever. */
	if (is_gone || is_locked)
		syscall(SYS_exit_group, 96);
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

void *__libc_malloc(size_t bytes) { return malloc(bytes); }
void *__libc_calloc(size_t count, size_t bytes) { return calloc(count, bytes); }
void *__libc_realloc(void *old, size_t bytes) { return realloc(old, bytes); }
void __libc_free(void *) {}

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

/* As if a signal handler had interrupted `malloc`. */
static void exit_inside_malloc(void)
{
	work(1 + below(1000));
	is_locked = true;
	exit(7);
}

/* As if another thread had been in `malloc` at the fork. */
static void fork_while_allocating(void)
{
	work(below(2) * 10);
	pid_t child = fork();
	if (!child) {
		is_locked = true;
		work(100 + below(1000));
		exit(0);
	}
	EXPECT(status_of(child) == 0);
}

MAIN(SCENARIO(own_allocator), SCENARIO(exit_inside_malloc), SCENARIO(fork_while_allocating))
