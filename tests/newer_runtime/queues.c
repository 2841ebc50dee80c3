/* Queues from descriptors, and counted queues. */
#include "newer_runtime.h"

#include <dlfcn.h>
#include <hsa/amd_hsa_signal.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { PAGE = 4096, PACKET_BYTES = 64, COUNTED_PACKETS = 16384, MAX_QUEUES = 64, QUEUE_INFO_AGENT = 0 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* The queues behind the counted ones. They last until the runtime shuts down. */
static struct shared_queue {
	hsa_queue_t *queue;
	hsa_agent_t agent;
	hsa_amd_queue_priority_t priority;
	uint32_t users;
} shared[MAX_QUEUES];
static size_t shared_count;

void destroy_shared_queues(void)
{
	while (shared_count)
		CORE(QUEUE_DESTROY, hsa_queue_destroy)(shared[--shared_count].queue);
}

/* ---- SDMA queues ---- */

/*
 * It counts bytes, and its doorbell looks like any other. But it is a soft queue that nothing consumes, so a
 * test can see exactly what reached the ring, the write index and the doorbell's value.
 */
static hsa_status_t create_sdma_queue(hsa_agent_t agent, hsa_amd_queue_create_desc_t *wanted)
{
	hsa_signal_t doorbell = create_own_signal();
	hsa_status_t status = CORE(SOFT_QUEUE_CREATE, hsa_soft_queue_create)(
		host_region(agent), wanted->queue_size_bytes / PACKET_BYTES, HSA_QUEUE_TYPE_SINGLE,
		HSA_QUEUE_FEATURE_AGENT_DISPATCH, doorbell, &wanted->queue);

	if (status)
		return status;
	wanted->queue->size = wanted->queue_size_bytes;
	((amd_signal_t *)doorbell.handle)->kind = AMD_SIGNAL_KIND_DOORBELL;
	((amd_signal_t *)doorbell.handle)->queue_ptr = (amd_queue_t *)wanted->queue;
	((amd_signal_t *)doorbell.handle)->start_ts = agent.handle;
	return HSA_STATUS_SUCCESS;
}

/* The agent of an SDMA queue, or 0 for any other. A doorbell has no use for its timestamps. */
static uint64_t agent_if_sdma(const hsa_queue_t *queue)
{
	return ((amd_signal_t *)queue->doorbell_signal.handle)->start_ts;
}

/* ---- Compute queues ---- */

static hsa_status_t create_compute_queue(hsa_agent_t agent, hsa_amd_queue_create_desc_t *wanted)
{
	const hsa_amd_compute_queue_params_t *compute = &wanted->engine.compute;
	hsa_status_t status = CORE(QUEUE_CREATE_SLOT, hsa_queue_create)(
		agent, wanted->queue_size_bytes / PACKET_BYTES, compute->type, wanted->callback, wanted->callback_data,
		compute->private_segment_size, UINT32_MAX, &wanted->queue);

	/* The runtime has one cooperative queue for all who ask, so that keeps its ring and its settings. */
	if (status || compute->type == HSA_QUEUE_TYPE_COOPERATIVE)
		return status;
	if (wanted->flags & HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF) {
		void (*move_to_device)(void *) = dlsym(RTLD_DEFAULT, "simgpu_move_ring_to_device");

		move_to_device(wanted->queue->base_address);
	}
	status = AMD(QUEUE_SET_PRIORITY, hsa_amd_queue_set_priority)(wanted->queue, wanted->priority);
	if (!status && compute->cu_mask_count)
		status = AMD(QUEUE_CU_SET_MASK, hsa_amd_queue_cu_set_mask)(wanted->queue, compute->cu_mask_count,
									   compute->cu_mask);
	return status;
}

static hsa_status_t create_queue(hsa_agent_t agent, hsa_amd_queue_create_desc_t *wanted)
{
	uint32_t bytes = wanted->queue_size_bytes;

	wanted->queue = NULL;
	if (wanted->version != HSA_AMD_QUEUE_CREATE_DESC_VERSION || bytes < PACKET_BYTES || bytes & (bytes - 1) ||
	    wanted->priority > HSA_AMD_QUEUE_PRIORITY_HIGH)
		return HSA_STATUS_ERROR_INVALID_ARGUMENT;
	switch (wanted->engine_type) {
	case HSA_AMD_QUEUE_ENGINE_COMPUTE:
		return wanted->engine.compute.cu_mask_count % 32 ? HSA_STATUS_ERROR_INVALID_ARGUMENT
								 : create_compute_queue(agent, wanted);
	case HSA_AMD_QUEUE_ENGINE_SDMA:
		return create_sdma_queue(agent, wanted);
	case HSA_AMD_QUEUE_ENGINE_AIE:
		return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
	}
	return HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

/* Makes all that it can, and returns the first error. */
hsa_status_t create_queues(hsa_agent_t agent, hsa_amd_queue_create_desc_t *descriptors, uint32_t count)
{
	hsa_status_t first_error = descriptors && count ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;

	for (uint32_t i = 0; descriptors && i < count; i++) {
		hsa_status_t status = create_queue(agent, &descriptors[i]);

		first_error = first_error ?: status;
	}
	return first_error;
}

/* ---- Counted queues ---- */

static struct shared_queue *shared_behind(const hsa_queue_t *handle)
{
	for (size_t i = 0; i < shared_count; i++)
		if (shared[i].queue->doorbell_signal.handle == handle->doorbell_signal.handle)
			return &shared[i];
	return NULL;
}

/* The least used queue of that agent and priority, or NULL while there may be more of them. */
static struct shared_queue *queue_to_share(hsa_agent_t agent, hsa_amd_queue_priority_t priority)
{
	struct shared_queue *best = NULL;
	int room = atoi(getenv("GPU_MAX_HW_QUEUES") ?: "4");

	for (size_t i = 0; i < shared_count; i++) {
		if (shared[i].agent.handle != agent.handle || shared[i].priority != priority)
			continue;
		room--;
		if (!best || shared[i].users < best->users)
			best = &shared[i];
	}
	return room > 0 ? NULL : best;
}

hsa_status_t acquire_counted_queue(hsa_agent_t agent, hsa_queue_type_t type, hsa_amd_queue_priority_t priority,
				   void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data, uint64_t,
				   hsa_queue_t **handle)
{
	hsa_status_t status = HSA_STATUS_SUCCESS;

	if (type != HSA_QUEUE_TYPE_MULTI)
		return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
	pthread_mutex_lock(&lock);
	struct shared_queue *chosen = queue_to_share(agent, priority);
	if (!chosen) {
		hsa_amd_queue_create_desc_t wanted = {
			.version = HSA_AMD_QUEUE_CREATE_DESC_VERSION,
			.queue_size_bytes = COUNTED_PACKETS * PACKET_BYTES,
			.priority = priority,
			.callback = callback,
			.callback_data = data,
			.engine.compute.type = type,
		};

		status = shared_count < MAX_QUEUES ? create_queue(agent, &wanted) : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
		if (!status)
			*(chosen = &shared[shared_count++]) = (struct shared_queue){wanted.queue, agent, priority, 0};
	}
	if (chosen) {
		/*
		 * The handle is a copy of the descriptor, whose indices go stale. The descriptor's page also has the
		 * runtime's pointer to its own object, so the runtime's functions act on the real queue.
		 */
		*handle = memcpy(aligned_alloc(PAGE, PAGE), chosen->queue, PAGE - (uintptr_t)chosen->queue % PAGE);
		chosen->users++;
	}
	pthread_mutex_unlock(&lock);
	return status;
}

hsa_status_t release_counted_queue(hsa_queue_t *handle)
{
	pthread_mutex_lock(&lock);
	struct shared_queue *queue = shared_behind(handle);
	if (queue) {
		queue->users--;
		/* So that any later use of the handle shows. */
		explicit_bzero(handle, PAGE);
		free(handle);
	}
	pthread_mutex_unlock(&lock);
	return queue ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR;
}

hsa_status_t get_queue_info(hsa_queue_t *queue, int attribute, void *value)
{
	if (attribute == HSA_AMD_QUEUE_INFO_ENGINE_TYPE) {
		*(hsa_amd_queue_engine_t *)value = agent_if_sdma(queue) ? HSA_AMD_QUEUE_ENGINE_SDMA : HSA_AMD_QUEUE_ENGINE_COMPUTE;
	} else if (attribute == QUEUE_INFO_AGENT && agent_if_sdma(queue)) {
		((hsa_agent_t *)value)->handle = agent_if_sdma(queue);
	} else if (attribute == HSA_AMD_QUEUE_INFO_READ_POINTER || attribute == HSA_AMD_QUEUE_INFO_WRITE_POINTER) {
		amd_queue_t *real = ((amd_signal_t *)queue->doorbell_signal.handle)->queue_ptr;

		*(volatile uint64_t **)value =
			attribute == HSA_AMD_QUEUE_INFO_READ_POINTER ? &real->read_dispatch_id : &real->write_dispatch_id;
	} else {
		return AMD(QUEUE_GET_INFO, get_queue_info)(queue, attribute, value);
	}
	return HSA_STATUS_SUCCESS;
}
