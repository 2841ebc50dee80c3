/* A client that registers callbacks, and then declines to take part. */
#include "client.h"

static void on_thread(rocprofiler_runtime_library_t, void *)
{
	puts("thread");
}

static void on_call(call_t, rocprofiler_user_data_t *, void *)
{
	puts("call");
}

rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t, const char *, uint32_t, rocprofiler_client_id_t *)
{
	rocprofiler_context_id_t context = new_context();

	MUST(at_internal_thread_create(on_thread, on_thread, ROCPROFILER_LIBRARY, NULL));
	MUST(configure_callback_tracing_service(context, CALLBACKS(MARKER_CORE_API), NULL, 0, on_call, NULL));
	MUST(start_context(context));
	puts("declined");
	return NULL;
}
