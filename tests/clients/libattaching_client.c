/* A client that can be attached. It prints how many kernels it has got when it is detached. */
#include "client.h"

static rocprofiler_context_id_t context;
static rocprofiler_buffer_id_t buffer;
static atomic_long kernels;
static int own_data;

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **, size_t count,
		       void *, uint64_t dropped)
{
	HOLDS(!dropped);
	kernels += count;
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	context = new_context();
	buffer = new_buffer(context, 1 << 16, on_records, NULL);
	MUST(configure_buffer_tracing_service(context, BUFFERED(KERNEL_DISPATCH), NULL, 0, buffer));
	MUST(start_context(context));
	return 0;
}

static void finalize(void *)
{
	MUST(flush_buffer(buffer));
	dprintf(1, "finalized with %ld kernels\n", kernels);
}

static int attach(rocprofiler_client_detach_t, rocprofiler_context_id_t *contexts, uint64_t count, void *data)
{
	HOLDS(data == &own_data && count == 1 && contexts[0].handle == context.handle);
	dprintf(1, "attached\n");
	return 0;
}

static void detach(void *data)
{
	HOLDS(data == &own_data);
	MUST(flush_buffer(buffer));
	dprintf(1, "detached with %ld kernels\n", atomic_exchange(&kernels, 0));
}

CLIENT(rocprofiler_configure, initialize, finalize, NULL)

rocprofiler_tool_configure_attach_result_t *rocprofiler_configure_attach(uint32_t, const char *, uint32_t,
									 rocprofiler_client_id_t *id)
{
	static rocprofiler_tool_configure_attach_result_t result = {sizeof result, attach, detach, &own_data};

	HOLDS(id == last_id);
	return &result;
}
