/* librocprofv3-list-avail.so, through which rocprof-compute lists the GPUs and their counters.
 *
 * It has those functions of AMD's library that rocprof-compute and avail.py call. Its agents are
 * the GPUs. It calls nothing in libc, so that it loads on every system that our library does. */
#include <rocprofiler-sdk/rocprofiler.h>

/* Receives handles. It counts them all, and stores as many as fit. */
struct handles {
	uint64_t *items;
	size_t capacity, count;
};

static void add(struct handles *list, uint64_t handle)
{
	if (list->count < list->capacity)
		list->items[list->count] = handle;
	list->count++;
}

static rocprofiler_status_t add_gpus(rocprofiler_agent_version_t version, const void **agents,
				     size_t count, void *list)
{
	(void)version;
	for (size_t i = 0; i < count; i++) {
		const rocprofiler_agent_v0_t *agent = agents[i];

		if (agent->type == ROCPROFILER_AGENT_TYPE_GPU)
			add(list, agent->id.handle);
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

static rocprofiler_status_t add_counters(rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *counters,
					 size_t count, void *list)
{
	(void)agent;
	for (size_t i = 0; i < count; i++)
		add(list, counters[i].handle);
	return ROCPROFILER_STATUS_SUCCESS;
}

static size_t list_gpus(struct handles list)
{
	rocprofiler_query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, add_gpus,
					   sizeof(rocprofiler_agent_v0_t), &list);
	return list.count;
}

static size_t list_counters(uint64_t agent, struct handles list)
{
	rocprofiler_iterate_agent_supported_counters((rocprofiler_agent_id_t){agent}, add_counters, &list);
	return list.count;
}

/* Returns what is known of a counter. An unknown one has empty texts. */
static rocprofiler_counter_info_v0_t info_of(uint64_t counter)
{
	rocprofiler_counter_info_v0_t info = {.name = "", .description = "", .block = "", .expression = ""};

	rocprofiler_query_counter_info((rocprofiler_counter_id_t){counter},
				       ROCPROFILER_COUNTER_INFO_VERSION_0, &info);
	return info;
}

size_t get_number_of_agents(void)
{
	return list_gpus((struct handles){0});
}

void agent_handles(uint64_t *agents, size_t capacity)
{
	list_gpus((struct handles){agents, capacity, 0});
}

size_t get_number_of_agent_counters(uint64_t agent)
{
	return list_counters(agent, (struct handles){0});
}

void agent_counter_handles(uint64_t *counters, uint64_t agent, size_t capacity)
{
	list_counters(agent, (struct handles){counters, capacity, 0});
}

void counter_info(uint64_t counter, const char **name, const char **description, uint8_t *is_derived,
		  uint8_t *is_constant)
{
	rocprofiler_counter_info_v0_t info = info_of(counter);

	*name = info.name;
	*description = info.description;
	*is_derived = info.is_derived;
	*is_constant = info.is_constant;
}

void counter_block(uint64_t counter, const char **block)
{
	*block = info_of(counter).block;
}

void counter_expression(uint64_t counter, const char **expression)
{
	*expression = info_of(counter).expression;
}

/* We have no PC sampling, so a GPU has no configuration of it. */
size_t get_number_of_pc_sample_configs(uint64_t agent)
{
	(void)agent;
	return 0;
}

/* rocprof-compute looks this name up, although there is no configuration to ask it about. */
void pc_sample_config(void)
{
}
