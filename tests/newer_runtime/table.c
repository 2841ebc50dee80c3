/* The longer table, and the exported functions that call through it. */
#include "first_tool.h"
#include "newer_runtime.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

void *real_core[CORE_SLOTS], *real_amd[AMD_SLOTS];

struct {
	uint32_t major, bytes, step, reserved;
	void *slots[AMD_SLOTS];
} longer;

/* The runtime's exports go on calling through its own table, so each slot there jumps through ours. */
enum { JUMP_BYTES = 8 };
extern char jumps[];
__asm__(".text\n.balign 8\n.hidden jumps\njumps:\n"
	".set slot, 0\n.rept 92\n"
	"jmp *longer + 16 + 8 * slot(%rip)\n.balign 8\n"
	".set slot, slot + 1\n.endr\n");

EXPORT bool OnLoad(struct root_table *root)
{
	size_t slots = (root->amd->bytes - sizeof *root->amd) / 8;

	/* ROCm 5's table has another order, and a longer one needs nothing from us. */
	if (slots <= QUEUE_GET_INFO || slots > AMD_QUEUE_CREATE)
		abort();
	memcpy(real_core, root->core->slots, sizeof real_core);
	memcpy(real_amd, root->amd->slots, slots * 8);
	memset(&longer, 0, sizeof longer);
	memcpy(&longer, root->amd, root->amd->bytes);
	longer.bytes = sizeof longer;
	longer.slots[QUEUE_GET_INFO] = get_queue_info;
	longer.slots[COUNTED_QUEUE_ACQUIRE] = acquire_counted_queue;
	longer.slots[COUNTED_QUEUE_RELEASE] = release_counted_queue;
	longer.slots[MEMORY_ASYNC_BATCH_COPY] = copy_batch;
	longer.slots[AMD_QUEUE_CREATE] = create_queues;
	for (size_t slot = 0; slot < slots; slot++)
		root->amd->slots[slot] = jumps + slot * JUMP_BYTES;
	root->amd = (struct table *)&longer;
	return true;
}

static hsa_signal_t own_signals[4096];
static _Atomic size_t own_signal_count;

hsa_signal_t create_own_signal(void)
{
	size_t index = own_signal_count++;

	if (index == sizeof own_signals / sizeof *own_signals ||
	    CORE(SIGNAL_CREATE, hsa_signal_create)(1, 0, NULL, &own_signals[index]))
		abort();
	return own_signals[index];
}

EXPORT void OnUnload(void)
{
	destroy_shared_queues();
	while (own_signal_count)
		CORE(SIGNAL_DESTROY, hsa_signal_destroy)(own_signals[--own_signal_count]);
}

#define THROUGH_TABLE(slot, function) ((__typeof__(function) *)__atomic_load_n(&longer.slots[slot], __ATOMIC_ACQUIRE))

EXPORT hsa_status_t hsa_amd_counted_queue_acquire(hsa_agent_t agent, hsa_queue_type_t type,
						  hsa_amd_queue_priority_t priority,
						  void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
						  uint64_t flags, hsa_queue_t **queue)
{
	return THROUGH_TABLE(COUNTED_QUEUE_ACQUIRE, acquire_counted_queue)(agent, type, priority, callback, data, flags, queue);
}

EXPORT hsa_status_t hsa_amd_counted_queue_release(hsa_queue_t *queue)
{
	return THROUGH_TABLE(COUNTED_QUEUE_RELEASE, release_counted_queue)(queue);
}

EXPORT hsa_status_t hsa_amd_memory_async_batch_copy(const hsa_amd_memory_copy_op_t *operations, uint32_t count,
						    uint32_t dependency_count, const hsa_signal_t *dependencies)
{
	return THROUGH_TABLE(MEMORY_ASYNC_BATCH_COPY, copy_batch)(operations, count, dependency_count, dependencies);
}

EXPORT hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, hsa_amd_queue_create_desc_t *descriptors, uint32_t count)
{
	return THROUGH_TABLE(AMD_QUEUE_CREATE, create_queues)(agent, descriptors, count);
}

EXPORT hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t packets, hsa_queue_type32_t type,
				     void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
				     uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue)
{
	if (!getenv("NEWER_HIP")) {
		__typeof__(hsa_queue_create) *next = dlsym(RTLD_NEXT, "hsa_queue_create");

		return next(agent, packets, type, callback, data, private_bytes, group_bytes, queue);
	}
	hsa_amd_queue_create_desc_t descriptor = {
		.version = HSA_AMD_QUEUE_CREATE_DESC_VERSION,
		.flags = HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF,
		.queue_size_bytes = packets * sizeof(hsa_kernel_dispatch_packet_t),
		.priority = HSA_AMD_QUEUE_PRIORITY_NORMAL,
		.callback = callback,
		.callback_data = data,
		.engine.compute = {.type = type, .private_segment_size = private_bytes},
	};
	hsa_status_t status = hsa_amd_queue_create(agent, &descriptor, 1);

	*queue = descriptor.queue;
	return status;
}
