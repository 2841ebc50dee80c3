/*
 * Plays a runtime that submits kernels by a route that no tool sees. It is preloaded, and takes every queue
 * after the first VISIBLE_QUEUES past the HSA table.
 */
#include "../newer_runtime/first_tool.h"
#include "../workloads/hsa_table.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { ADD_WRITE_INDEX_SLOT = 24, SIGNAL_STORE_SLOT = 42, MAX_HIDDEN = 64 };

static void *real[SIGNAL_STORE_SLOT + 1];
static _Atomic uint64_t hidden_doorbells[MAX_HIDDEN];
static _Atomic int queue_count;

#define CHOOSE(is_hidden, slot, function) \
	((__typeof__(function) *)((is_hidden) ? real[slot] : dlsym(RTLD_NEXT, #function)))

bool OnLoad(struct root_table *root)
{
	memcpy(real, root->core->slots, sizeof real);
	return true;
}

static bool is_hidden(hsa_signal_t doorbell)
{
	for (int i = 0; i < MAX_HIDDEN; i++)
		if (hidden_doorbells[i] == doorbell.handle)
			return true;
	return false;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
			      void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data, uint32_t private_bytes,
			      uint32_t group_bytes, hsa_queue_t **queue)
{
	int index = queue_count++ - atoi(getenv("VISIBLE_QUEUES"));
	hsa_status_t status = CHOOSE(index >= 0, QUEUE_CREATE_SLOT, hsa_queue_create)(agent, size, type, callback, data,
										      private_bytes, group_bytes, queue);

	if (!status && index >= 0)
		hidden_doorbells[index % MAX_HIDDEN] = (*queue)->doorbell_signal.handle;
	return status;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count)
{
	return CHOOSE(is_hidden(queue->doorbell_signal), ADD_WRITE_INDEX_SLOT, hsa_queue_add_write_index_screlease)(queue, count);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value)
{
	CHOOSE(is_hidden(signal), SIGNAL_STORE_SLOT, hsa_signal_store_screlease)(signal, value);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value)
{
	hsa_signal_store_screlease(signal, value);
}
