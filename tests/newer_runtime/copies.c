/*
 * Batched copies, made of the runtime's single ones.
 *
 * The copies of one operation run in a chain, and only the last has the operation's signal. So that signal
 * gets the times of the last. A swap is three copies, by way of a buffer of ours. An indirect address is read
 * at the call, not when the copy runs. The signals and buffers in between last until the runtime shuts down.
 */
#include "newer_runtime.h"

struct chain {
	uint32_t dependency_count;
	const hsa_signal_t *dependencies;
	hsa_signal_t latest;
};

struct side {
	void *address;
	hsa_agent_t agent;
};

static const hsa_signal_t NO_SIGNAL;

/* With NO_SIGNAL, the copy gets one of ours. */
static hsa_status_t append(struct chain *chain, struct side to, struct side from, size_t bytes, hsa_signal_t done)
{
	if (!done.handle)
		done = create_own_signal();
	hsa_status_t status = AMD(MEMORY_ASYNC_COPY, hsa_amd_memory_async_copy)(
		to.address, to.agent, from.address, from.agent, bytes, chain->dependency_count, chain->dependencies, done);
	*chain = (struct chain){1, &chain->latest, done};
	return status;
}

static hsa_status_t take_kernarg_region(hsa_region_t region, void *data)
{
	uint32_t flags = 0;

	CORE(REGION_GET_INFO, hsa_region_get_info)(region, HSA_REGION_INFO_GLOBAL_FLAGS, &flags);
	*(hsa_region_t *)data = region;
	return flags & HSA_REGION_GLOBAL_FLAG_KERNARG ? HSA_STATUS_INFO_BREAK : HSA_STATUS_SUCCESS;
}

hsa_region_t host_region(hsa_agent_t agent)
{
	hsa_region_t region;

	CORE(AGENT_ITERATE_REGIONS, hsa_agent_iterate_regions)(agent, take_kernarg_region, &region);
	return region;
}

static hsa_status_t swap(struct chain *chain, struct side one, struct side other, size_t bytes, hsa_signal_t done)
{
	struct side spare = {.agent = one.agent};
	hsa_status_t status = CORE(MEMORY_ALLOCATE, hsa_memory_allocate)(host_region(one.agent), bytes, &spare.address);

	status = status ?: append(chain, spare, one, bytes, NO_SIGNAL);
	status = status ?: append(chain, one, other, bytes, NO_SIGNAL);
	return status ?: append(chain, other, spare, bytes, done);
}

static hsa_status_t submit(const hsa_amd_memory_copy_op_t *op, struct chain *chain)
{
	bool has_lists = op->num_entries, is_broadcast = op->type == HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST;
	bool both_are_indirect = op->type == HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST;
	hsa_status_t status = HSA_STATUS_SUCCESS;

	for (int i = 0, count = op->num_entries ?: 1; i < count && !status; i++) {
		struct side from = {has_lists && !is_broadcast ? op->src_list[i] : op->src, op->src_agent};
		struct side to = has_lists ? (struct side){op->dst_list[i], op->dst_agent_list[i]}
					   : (struct side){op->dst, op->dst_agent};
		size_t bytes = has_lists && !is_broadcast ? op->size_list[i] : op->size;

		if (both_are_indirect || op->type == HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC)
			from.address = *(void **)from.address;
		if (both_are_indirect || op->type == HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST)
			to.address = *(void **)to.address;
		status = (op->type == HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP ? swap : append)(
			chain, to, from, bytes, i == count - 1 ? op->completion_signal : NO_SIGNAL);
	}
	return status;
}

/* A wait before the copy and a raw signal after it are not played. */
static bool is_valid(const hsa_amd_memory_copy_op_t *op)
{
	return op->version == HSA_AMD_MEMORY_COPY_OP_VERSION && op->completion_signal.handle && op->src && op->dst &&
	       op->type <= HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST &&
	       (op->num_entries || op->type != HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST) && !op->wait.function &&
	       !op->signal.operation;
}

hsa_status_t copy_batch(const hsa_amd_memory_copy_op_t *operations, uint32_t count, uint32_t dependency_count,
			const hsa_signal_t *dependencies)
{
	hsa_status_t status = operations && count ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;

	for (uint32_t i = 0; i < count && !status; i++)
		status = is_valid(&operations[i]) ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;
	for (uint32_t i = 0; i < count && !status; i++)
		status = submit(&operations[i], &(struct chain){dependency_count, dependencies, NO_SIGNAL});
	return status;
}
