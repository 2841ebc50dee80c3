/*
 * libnewer_runtime.so makes ROCr 6 or 7 look like ROCm 10's, for which there is no package that we can install.
 *
 * It is an HSA tool that comes before all others. It gives them an AMD extension table of the newest
 * length, in which slots 76, 77, 78 and 86 work on top of the real runtime, past every tool's hooks.
 * A program links it to call those four functions. With NEWER_HIP=1, each call of hsa_queue_create
 * goes through slot 86 and asks for a ring in device memory, as ROCm 10's HIP does on an MI300.
 */
#ifndef NEWER_RUNTIME_H
#define NEWER_RUNTIME_H

#include "../../hsa-sys/newer.h"
#include "../workloads/hsa_table.h"

/* Slots of the AMD extension table. */
enum {
	QUEUE_CU_SET_MASK = 10,
	MEMORY_ASYNC_COPY = 15,
	QUEUE_SET_PRIORITY = 39,
	QUEUE_GET_INFO = 68,
	COUNTED_QUEUE_ACQUIRE = 76,
	COUNTED_QUEUE_RELEASE = 77,
	MEMORY_ASYNC_BATCH_COPY = 78,
	AMD_QUEUE_CREATE = 86,
	AMD_SLOTS = 92,
};
/* Slots of the core table. */
enum {
	SOFT_QUEUE_CREATE = 8,
	QUEUE_DESTROY = 9,
	AGENT_ITERATE_REGIONS = 27,
	REGION_GET_INFO = 28,
	MEMORY_ALLOCATE = 33,
	SIGNAL_CREATE = 37,
	SIGNAL_DESTROY = 38,
	CORE_SLOTS = 125,
};

/* The runtime's own functions. */
extern void *real_core[CORE_SLOTS], *real_amd[AMD_SLOTS];
#define CORE(slot, function) ((__typeof__(function) *)real_core[slot])
#define AMD(slot, function) ((__typeof__(function) *)real_amd[slot])

__typeof__(hsa_amd_counted_queue_acquire) acquire_counted_queue;
__typeof__(hsa_amd_counted_queue_release) release_counted_queue;
__typeof__(hsa_amd_memory_async_batch_copy) copy_batch;
__typeof__(hsa_amd_queue_create) create_queues;
hsa_status_t get_queue_info(hsa_queue_t *queue, int attribute, void *value);
void destroy_shared_queues(void);
/* Its value is 1, and it lasts until the runtime shuts down. */
hsa_signal_t create_own_signal(void);
hsa_region_t host_region(hsa_agent_t agent);

#endif
