/* client_late_to_hip LIBRARY: becomes a client when HIP is already in use, as PyTorch's profiler does. */
#include "client.h"

#include <dlfcn.h>

typedef int allocator(void **, size_t);

static allocator *displaced;

static int replacement(void **memory, size_t bytes)
{
	printf("replaced hipMalloc of %zu\n", bytes);
	return displaced(memory, bytes);
}

static void on_table(rocprofiler_intercept_table_t, uint64_t, uint64_t, void **tables, uint64_t, void *)
{
	allocator **slot = (allocator **)tables[0] + 1 + ROCPROFILER_HIP_RUNTIME_API_ID_hipMalloc;

	puts("table");
	displaced = *slot, *slot = replacement;
}

static void on_call(call_t call, rocprofiler_user_data_t *, void *)
{
	const rocprofiler_callback_tracing_hip_api_data_t *hip = call.payload;

	if (call.phase == ENTER && call.operation == ROCPROFILER_HIP_RUNTIME_API_ID_hipMalloc)
		printf("traced hipMalloc of %zu\n", hip->args.hipMalloc.size);
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	MUST(at_intercept_table_registration(on_table, ROCPROFILER_HIP_RUNTIME_TABLE, NULL));
	MUST(configure_callback_tracing_service(context, CALLBACKS(HIP_RUNTIME_API), NULL, 0, on_call, NULL));
	MUST(start_context(context));
	return 0;
}

static CLIENT(configure, initialize, NULL, NULL)

int main(int, char **argv)
{
	void *hip = dlopen(argv[1], RTLD_NOW), *memory;

	HOLDS(hip && !((allocator *)dlsym(hip, "hipMalloc"))(&memory, 1));
	MUST(force_configure(configure));
	HOLDS(!((allocator *)dlsym(hip, "hipMalloc"))(&memory, 2));
}
