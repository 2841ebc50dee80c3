/*
 * A ring in device memory. On hardware it is write-combined, so each read by the host crosses the bus.
 * Here such a read aborts.
 *
 * x86 has no write-only pages. So the ring is inaccessible, and a write that faults is let through for
 * the length of one instruction.
 */
#include "simgpu.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { FAULT_IS_WRITE = 2, TRAP_FLAG = 0x100 };

static struct ring {
	char *_Atomic start;
	size_t bytes;
} rings[256];
static struct sigaction earlier_fault_action;
static _Thread_local __attribute__((tls_model("initial-exec"))) struct ring *being_written;

static void on_fault(int, siginfo_t *info, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	for (struct ring *ring = rings; ring < rings + COUNT(rings); ring++) {
		char *start = ring->start;

		if (!start || (size_t)((char *)info->si_addr - start) >= ring->bytes)
			continue;
		if (!(registers[REG_ERR] & FAULT_IS_WRITE))
			fatal("the host read a ring in device memory, at %p", info->si_addr);
		mprotect(start, ring->bytes, PROT_READ | PROT_WRITE);
		being_written = ring;
		registers[REG_EFL] |= TRAP_FLAG;
		return;
	}
	/* It is not ours, and will happen again on return. */
	sigaction(SIGSEGV, &earlier_fault_action, NULL);
}

static void after_write(int, siginfo_t *, void *context)
{
	if (!being_written)
		fatal("SIGTRAP");
	((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
	mprotect(being_written->start, being_written->bytes, PROT_NONE);
	being_written = NULL;
}

static void install_handlers(void)
{
	static bool are_installed;

	if (are_installed)
		return;
	are_installed = true;
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, &earlier_fault_action);
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = after_write, .sa_flags = SA_SIGINFO}, NULL);
}

/* Returns a second mapping of the ring. Private memory has to be replaced with shared memory for that. */
static char *map_again(char *ring, size_t bytes, char *ours)
{
	if (ours != ring)
		return mremap(ours, 0, bytes, MREMAP_MAYMOVE);
	char *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		return shared;
	memcpy(shared, ring, bytes);
	return mremap(shared, 0, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, ring) == MAP_FAILED ? MAP_FAILED : shared;
}

/* For a test that plays a runtime newer than any that we can install. The queue must still be unused. */
EXPORT void simgpu_move_ring_to_device(void *start)
{
	struct ring *ring = rings;

	engine_lock();
	struct queue *queue = queue_with_ring((uint64_t)start);
	while (ring < rings + COUNT(rings) && ring->start)
		ring++;
	if (!queue || ring == rings + COUNT(rings))
		fatal("%p is no ring, or one too many", start);
	install_handlers();
	ring->bytes = queue->ring_bytes;
	ring->start = start;
	queue->device_ring = map_again(start, ring->bytes, memory_at(queue->device, queue->ring, ring->bytes, "AQL ring"));
	if (queue->device_ring == MAP_FAILED || mprotect(start, ring->bytes, PROT_NONE))
		fatal("cannot protect the ring at %p: %s", start, strerror(errno));
	engine_unlock();
}

void device_ring_release(struct queue *queue)
{
	if (!queue->device_ring)
		return;
	mprotect((void *)queue->ring, queue->ring_bytes, PROT_READ | PROT_WRITE);
	munmap(queue->device_ring, queue->ring_bytes);
	for (size_t i = 0; i < COUNT(rings); i++)
		if (rings[i].start == (char *)queue->ring)
			rings[i].start = NULL;
}
