/* A client that starts from its constructor, and says what happens to it at exit. */
#include "client.h"

static rocprofiler_context_id_t context;

static void say(const char *step)
{
	int is_active;

	MUST(context_is_active(context, &is_active));
	printf("%s, %s\n", step, is_active ? "active" : "stopped");
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **, size_t,
		       void *, uint64_t)
{
	say("records");
}

static void on_code_object(call_t call, rocprofiler_user_data_t *, void *)
{
	if (call.phase == ROCPROFILER_CALLBACK_PHASE_UNLOAD)
		say("unload");
}

static void handler(void)
{
	say("handler");
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	context = new_context();
	MUST(configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), NULL, 0, new_buffer(context, 65536, on_records, NULL)));
	MUST(configure_callback_tracing_service(context, CALLBACKS(CODE_OBJECT), NULL, 0, on_code_object, NULL));
	MUST(start_context(context));
	return atexit(handler);
}

static void finalize(void *)
{
	say("finalizer");
}

static CLIENT(configure, initialize, finalize, NULL)

[[gnu::constructor]] static void construct(void)
{
	MUST(force_configure(configure));
}

[[gnu::destructor]] static void destroy(void)
{
	say("destructor");
	MUST(stop_context(context));
}
