/* client_counters catalog|callback|buffer|device|beaten|unable [late]: its own client of the counter
 * services. The values that it expects are those of tests/simgpu/README.md. With `late`, it
 * configures its service only when the program has made its queues. */
#include "../programs/hsa_common.h"
#include "client.h"

enum { ENGINES = 8, CHANNELS = 32, RECORDS = ENGINES + CHANNELS + 1, KERNELS = 300 };

typedef rocprofiler_counter_record_t value_t;
typedef rocprofiler_dispatch_counting_service_data_t counted_t;

static const char *mode;
static bool is_late;
static rocprofiler_agent_id_t agent, host;
static rocprofiler_counter_id_t all[4096], waves, hits, per_wave;
static size_t counter_count;
static rocprofiler_counter_config_id_t config;
static rocprofiler_context_id_t context, rival;
static rocprofiler_buffer_id_t buffer;
static atomic_int dispatches, samples;

static bool is(const char *name)
{
	return !strcmp(mode, name);
}

static rocprofiler_status_t pick_agents(rocprofiler_agent_version_t, const void **agents, size_t count, void *)
{
	for (const rocprofiler_agent_t **next = (void *)agents; count--; next++)
		*((*next)->type == ROCPROFILER_AGENT_TYPE_GPU ? &agent : &host) = (*next)->id;
	return ROCPROFILER_STATUS_SUCCESS;
}

static rocprofiler_status_t keep_counters(rocprofiler_agent_id_t, rocprofiler_counter_id_t *ids, size_t count, void *)
{
	HOLDS(count <= sizeof all / sizeof *all);
	memcpy(all, ids, (counter_count = count) * sizeof *ids);
	return ROCPROFILER_STATUS_SUCCESS;
}

static rocprofiler_counter_info_v1_t about(rocprofiler_counter_id_t id)
{
	rocprofiler_counter_info_v1_t info;

	MUST(query_counter_info(id, ROCPROFILER_COUNTER_INFO_VERSION_1, &info));
	return info;
}

static rocprofiler_counter_id_t named(const char *name)
{
	for (size_t i = 0;; i++) {
		rocprofiler_counter_info_v0_t info;

		HOLDS(i < counter_count);
		MUST(query_counter_info(all[i], ROCPROFILER_COUNTER_INFO_VERSION_0, &info));
		if (!strcmp(info.name, name))
			return info.id;
	}
}

static size_t position(value_t value, rocprofiler_counter_id_t counter, const char *dimension)
{
	rocprofiler_counter_info_v1_t info = about(counter);
	size_t index;

	for (size_t i = 0;; i++) {
		HOLDS(i < info.dimensions_count);
		MUST(query_record_dimension_position(value.id, info.dimensions[i]->id, &index));
		if (!strcmp(info.dimensions[i]->name, dimension))
			return index;
	}
}

/* After so many kernels, each of that many workgroups of one wave. */
static void check_values(const value_t *values, size_t count, uint64_t kernels, uint64_t workgroups)
{
	uint64_t engines = 0, channels = 0;

	HOLDS(count == RECORDS);
	for (const value_t *value = values; value < values + count; value++) {
		rocprofiler_counter_id_t counter;

		MUST(query_record_counter_id(value->id, &counter));
		HOLDS(value->agent_id.handle == agent.handle);
		if (counter.handle == waves.handle) {
			size_t engine = position(*value, counter, "DIMENSION_SHADER_ENGINE");

			HOLDS(value->counter_value == kernels * ((workgroups + ENGINES - 1 - engine) / ENGINES));
			engines |= 1ull << engine;
		} else if (counter.handle == hits.handle) {
			size_t channel = position(*value, counter, "DIMENSION_INSTANCE");

			HOLDS(value->counter_value == 18 * kernels * workgroups + channel);
			channels |= 1ull << channel;
		} else {
			HOLDS(counter.handle == per_wave.handle && value->counter_value == (kernels ? 27 : 0));
		}
	}
	HOLDS(engines == (1ull << ENGINES) - 1 && channels == (1ull << CHANNELS) - 1);
}

static void on_dispatch(counted_t counted, rocprofiler_counter_config_id_t *chosen, rocprofiler_user_data_t *own, void *)
{
	own->value = 7 * counted.dispatch_info.dispatch_id;
	if (counted.dispatch_info.dispatch_id % 3)
		*chosen = config;
}

static void check_dispatch(rocprofiler_kernel_dispatch_info_t kernel, const value_t *values, size_t count)
{
	HOLDS(kernel.dispatch_id % 3 && values[count - 1].dispatch_id == kernel.dispatch_id);
	check_values(values, count, 1, kernel.grid_size.x / WORKGROUP);
	dispatches++;
}

static void on_values(counted_t counted, value_t *values, size_t count, rocprofiler_user_data_t own, void *data)
{
	HOLDS(data == &config && own.value == 7 * counted.dispatch_info.dispatch_id);
	HOLDS(counted.correlation_id.internal && counted.start_timestamp < counted.end_timestamp);
	check_dispatch(counted.dispatch_info, values, count);
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **headers,
		       size_t count, void *, uint64_t dropped)
{
	static rocprofiler_dispatch_counting_service_record_t head;
	static value_t values[RECORDS];
	static size_t filled;

	HOLDS(!dropped);
	for (size_t i = 0; i < count; i++) {
		HOLDS(headers[i]->category == ROCPROFILER_BUFFER_CATEGORY_COUNTERS);
		if (headers[i]->kind == ROCPROFILER_COUNTER_RECORD_PROFILE_COUNTING_DISPATCH_HEADER) {
			memcpy(&head, headers[i]->payload, sizeof head);
			HOLDS(!filled && head.num_records == RECORDS);
			continue;
		}
		HOLDS(headers[i]->kind == ROCPROFILER_COUNTER_RECORD_VALUE);
		memcpy(&values[filled], headers[i]->payload, sizeof *values);
		if ((filled = (filled + 1) % RECORDS))
			continue;
		if (is("device"))
			check_values(values, RECORDS, values[0].user_data.value, 11), samples++;
		else
			check_dispatch(head.dispatch_info, values, RECORDS);
	}
	/* A dispatch's header and values come in one batch. */
	HOLDS(is("device") || (!filled && count % (1 + RECORDS) == 0));
}

static void on_start(rocprofiler_context_id_t started, rocprofiler_agent_id_t gpu,
		     rocprofiler_device_counting_agent_cb_t choose, void *)
{
	HOLDS(gpu.handle == agent.handle && choose(started, config) == ROCPROFILER_STATUS_SUCCESS);
}

static rocprofiler_status_t multiply(rocprofiler_counter_id_t, const rocprofiler_counter_record_dimension_info_t *list,
				     size_t count, void *product)
{
	while (count--)
		*(size_t *)product *= list[count].instance_size;
	return ROCPROFILER_STATUS_SUCCESS;
}

static void check_catalog(void)
{
	for (size_t i = 0; i < counter_count; i++) {
		rocprofiler_counter_info_v1_t info = about(all[i]);
		size_t instances, product = 1;

		MUST(query_counter_instance_count(agent, all[i], &instances));
		MUST(iterate_counter_dimensions(all[i], multiply, &product));
		HOLDS(instances == product && instances == info.dimensions_instances_count && *info.description);
		HOLDS(info.is_constant + info.is_derived + !!*info.block == 1);
	}
	HOLDS(about(named("TA_TA_BUSY")).dimensions_instances_count == 14 * ENGINES);
	HOLDS(!strcmp(about(hits).block, "TCC") && about(named("simd_count")).is_constant);

	rocprofiler_counter_id_t own, too_many[] = {named("TA_TA_BUSY"), named("VFetchInsts"), named("VWriteInsts")};
	rocprofiler_counter_config_id_t refused = {0};

	MUST(create_counter("Twice", 5, "2*SQ_WAVES", 10, NULL, 0, agent, &own));
	HOLDS(about(own).is_derived && about(own).dimensions_instances_count == ENGINES);
	GIVES(ERROR_INVALID_ARGUMENT, create_counter("Twice", 5, "1", 1, NULL, 0, agent, &own));
	GIVES(ERROR_AST_GENERATION_FAILED, create_counter("Odd", 3, "2*NOTHING", 9, NULL, 0, agent, &own));
	GIVES(ERROR_EXCEEDS_HW_LIMIT, create_counter_config(agent, too_many, 3, &refused));
	GIVES(ERROR_COUNTER_NOT_FOUND, create_counter_config(agent, &(rocprofiler_counter_id_t){0}, 1, &refused));
	GIVES(ERROR_AGENT_ARCH_NOT_SUPPORTED, iterate_agent_supported_counters(host, keep_counters, NULL));
}

static void choose_nothing(counted_t, rocprofiler_counter_config_id_t *, rocprofiler_user_data_t *, void *) {}

static void configure_and_start(void)
{
	if (is("callback"))
		MUST(configure_callback_dispatch_counting_service(context, on_dispatch, NULL, on_values, &config));
	if (is("buffer")) {
		MUST(configure_buffer_dispatch_counting_service(context, buffer, choose_nothing, NULL));
		MUST(configure_buffer_dispatch_counting_service(context, buffer, on_dispatch, NULL));
	}
	if (is("device"))
		MUST(configure_device_counting_service(context, buffer, agent, on_start, NULL));
	MUST(start_context(context));
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	MUST(query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, pick_agents, sizeof(rocprofiler_agent_t), NULL));
	MUST(iterate_agent_supported_counters(agent, keep_counters, NULL));
	waves = named("SQ_WAVES"), hits = named("TCC_HIT"), per_wave = named("VALUInsts");
	if (is("unable")) {
		GIVES(ERROR_NOT_AVAILABLE, create_counter_config(agent, &waves, 1, &config));
		return 0;
	}
	MUST(create_counter_config(agent, &waves, 1, &config));
	MUST(create_counter_config(agent, (rocprofiler_counter_id_t[]){hits, per_wave}, 2, &config));

	context = new_context(), rival = new_context();
	buffer = new_buffer(context, 8192, on_records, NULL);
	HOLDS(last_priority == (is("beaten") || getenv("ROCP_TOOL_LIBRARIES")));
	if (is_late)
		return 0;
	MUST(configure_callback_dispatch_counting_service(rival, on_dispatch, NULL, on_values, NULL));
	GIVES(ERROR_AGENT_DISPATCH_CONFLICT, configure_device_counting_service(rival, (rocprofiler_buffer_id_t){0}, agent, on_start, NULL));
	configure_and_start();
	if (is("catalog"))
		check_catalog();
	else
		GIVES(ERROR_CONTEXT_CONFLICT, start_context(rival));
	return 0;
}

static void finalize(void *)
{
	if (buffer.handle)
		MUST(flush_buffer(buffer));
	printf("%d dispatches, %d samples\n", dispatches, samples);
}

CLIENT(rocprofiler_configure, initialize, finalize, NULL)

/* The counters have run through that many kernels. */
static void sample(uint64_t kernels)
{
	value_t values[RECORDS + 1];
	size_t count = RECORDS + 1;

	MUST(sample_device_counting_service(context, (rocprofiler_user_data_t){kernels}, 0, values, &count));
	check_values(values, count, kernels, 11);
}

/* The runtime may start the client before `main`. */
[[gnu::constructor(101)]] static void read_mode(int argc, char **argv)
{
	REQUIRE(argc >= 2);
	mode = argv[1], is_late = argc == 3;
}

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);
	hsa_queue_t *queues[] = {gpu.queue, create_queue(gpu.agent, 256)};

	if (is_late)
		configure_and_start();
	if (is("device"))
		sample(0);
	for (int i = 1; i <= KERNELS; i++) {
		dispatch(queues[i % 2], gpu.kernel, gpu.arguments, is("device") ? 11 : 1 + i % 19, NO_SIGNAL);
		if (i % (KERNELS / 2))
			continue;
		finish_queue(queues[0]), finish_queue(queues[1]);
		if (is("device"))
			sample(i);
	}
	if (is("device")) {
		MUST(stop_context(context));
		GIVES(ERROR_CONTEXT_NOT_STARTED, sample_device_counting_service(context, (rocprofiler_user_data_t){0}, 0, NULL, NULL));
		MUST(start_context(context));
		sample(0);
	}
}
