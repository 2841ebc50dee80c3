/* A client as it was built for version 1.0 of the ABI. It includes none of our headers: these are that
 * version's sizes and values. It prints how far it was made to index its arrays. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define HOLDS(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), _exit(99)))

enum { HSA_AMD_EXT_API = 2, HIP_RUNTIME_API = 5, RCCL_API = 14, RUNTIME_INITIALIZATION = 17 };
enum { AGENT_BYTES = 312, AGENT_TYPE_GPU = 2, COUNTER_INFO_V1_BYTES = 88 };

typedef struct {
	uint64_t context, thread, internal, external, ancestor;
	uint32_t kind;
	int32_t operation;
	uint32_t phase;
	void *payload;
} call_t;

typedef struct {
	size_t size;
	int (*initialize)(void *, void *);
	void (*finalize)(void *);
	void *data;
} tool_t;

int rocprofiler_get_version(uint32_t *, uint32_t *, uint32_t *);
int rocprofiler_create_context(uint64_t *);
int rocprofiler_start_context(uint64_t);
int rocprofiler_configure_callback_tracing_service(uint64_t, uint32_t, const int32_t *, size_t,
						   void (*)(call_t, void *, void *), void *);
int rocprofiler_iterate_callback_tracing_kinds(int (*)(uint32_t, void *), void *);
int rocprofiler_iterate_buffer_tracing_kinds(int (*)(uint32_t, void *), void *);
int rocprofiler_iterate_callback_tracing_kind_operations(uint32_t, int (*)(uint32_t, int32_t, void *), void *);
int rocprofiler_query_callback_tracing_kind_operation_name(uint32_t, int32_t, const char **, uint64_t *);
int rocprofiler_query_available_agents(uint32_t, int (*)(uint32_t, const void **, size_t, void *), size_t, void *);
int rocprofiler_iterate_agent_supported_counters(uint64_t, int (*)(uint64_t, uint64_t *, size_t, void *), void *);
int rocprofiler_query_counter_info(uint64_t, uint32_t, void *);

static int count_kind(uint32_t kind, void *count)
{
	HOLDS(kind == (*(uint32_t *)count)++);
	return 0;
}

static int count_operation(uint32_t, int32_t operation, void *count)
{
	return count_kind(operation, count);
}

static uint32_t operations_of(uint32_t kind)
{
	uint32_t count = 0;

	HOLDS(!rocprofiler_iterate_callback_tracing_kind_operations(kind, count_operation, &count));
	return count;
}

static void on_call(call_t call, void *, void *)
{
	const char *name;

	HOLDS((uint32_t)call.operation < operations_of(call.kind));
	HOLDS(!rocprofiler_query_callback_tracing_kind_operation_name(call.kind, call.operation, &name, NULL));
	if (call.phase == 1 && (call.kind == HIP_RUNTIME_API || call.operation >= 74))
		printf("%s\n", name);
}

static int describe_counter(uint64_t, uint64_t *counters, size_t count, void *)
{
	uint64_t info[COUNTER_INFO_V1_BYTES / 8 + 1];

	memset(info, 0xff, sizeof info);
	HOLDS(count > 0 && !rocprofiler_query_counter_info(counters[0], 2, info));
	printf("a counter's description has %lu bytes\n", info[0]);
	HOLDS(info[COUNTER_INFO_V1_BYTES / 8] == UINT64_MAX);
	return 0;
}

static int list_counters(uint32_t, const void **agents, size_t count, void *)
{
	const uint64_t *last = agents[count - 1];

	HOLDS(last[0] == AGENT_BYTES && (uint32_t)last[2] == AGENT_TYPE_GPU);
	return rocprofiler_iterate_agent_supported_counters(last[1], describe_counter, NULL);
}

static int initialize(void *, void *)
{
	uint32_t callback_kinds = 0, buffer_kinds = 0, major;
	uint64_t context = 0;

	HOLDS(!rocprofiler_get_version(&major, NULL, NULL) && major == 1);
	HOLDS(!rocprofiler_iterate_callback_tracing_kinds(count_kind, &callback_kinds));
	HOLDS(!rocprofiler_iterate_buffer_tracing_kinds(count_kind, &buffer_kinds));
	printf("kinds: %u by callback, %u by buffer\n", callback_kinds, buffer_kinds);
	printf("operations: %u of HIP, %u of HSA, %u of RCCL, %u runtimes\n", operations_of(HIP_RUNTIME_API),
	       operations_of(HSA_AMD_EXT_API), operations_of(RCCL_API), operations_of(RUNTIME_INITIALIZATION));
	HOLDS(!rocprofiler_query_available_agents(1, list_counters, AGENT_BYTES, NULL));
	HOLDS(!rocprofiler_create_context(&context));
	HOLDS(!rocprofiler_configure_callback_tracing_service(context, HIP_RUNTIME_API, NULL, 0, on_call, NULL));
	HOLDS(!rocprofiler_configure_callback_tracing_service(context, HSA_AMD_EXT_API, NULL, 0, on_call, NULL));
	return rocprofiler_start_context(context);
}

tool_t *rocprofiler_configure(uint32_t version, const char *, uint32_t, void *)
{
	static tool_t tool = {sizeof tool, initialize, NULL, NULL};

	return version / 10000 == 1 ? &tool : NULL;
}
