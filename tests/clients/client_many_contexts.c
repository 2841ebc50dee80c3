/* client_many_contexts exit|kill: takes every context that it can, and has each trace ranges with
 * its own IDs and user data. They start and stop in a different pattern around each range. */
#include "client.h"

#include <signal.h>

enum { ROOM = 200, RANGES = 60 };

static struct context {
	rocprofiler_context_id_t id;
	/* Each has a bit for each range. */
	uint64_t expected, entered, left, recorded;
} contexts[ROOM];
static int count, range;
static rocprofiler_buffer_id_t buffer;

static uint64_t external_id(const struct context *context)
{
	return (context - contexts) * 1000 + range;
}

static void on_call(call_t call, rocprofiler_user_data_t *own, void *data)
{
	struct context *context = data;
	uint64_t *seen = call.phase == ENTER ? &context->entered : &context->left;

	HOLDS(call.context_id.handle == context->id.handle && !(*seen >> range & 1));
	HOLDS(call.correlation_id.external.value == external_id(context));
	HOLDS(own->ptr == (call.phase == ENTER ? NULL : context));
	own->ptr = context;
	*seen |= 1ull << range;
}

static int on_request(rocprofiler_thread_id_t, rocprofiler_context_id_t,
		      rocprofiler_external_correlation_id_request_kind_t, int, uint64_t, rocprofiler_user_data_t *id, void *context)
{
	id->value = external_id(context);
	return 0;
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **headers,
		       size_t records, void *, uint64_t dropped)
{
	HOLDS(!dropped);
	while (records--) {
		uint64_t id = ((record_t *)headers[records]->payload)->correlation_id.external.value;

		HOLDS(!(contexts[id / 1000].recorded >> id % 1000 & 1));
		contexts[id / 1000].recorded |= 1ull << id % 1000;
	}
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	for (struct context *context = contexts; count < ROOM && !rocprofiler_create_context(&context->id); context++) {
		if (!count++)
			buffer = new_buffer(context->id, 65536, on_records, NULL);
		MUST(configure_callback_tracing_service(context->id, CALLBACKS(MARKER_CORE_RANGE_API), NULL, 0, on_call, context));
		MUST(configure_buffer_tracing_service(context->id, BUFFERED(MARKER_CORE_RANGE_API), NULL, 0, buffer));
		if (count % 2)
			MUST(configure_external_correlation_id_request_service(context->id, NULL, 0, on_request, context));
	}
	return 0;
}

static CLIENT(configure, initialize, NULL, NULL)

static bool is_on(int index)
{
	return (index + range) % (2 + range % 5) == 0;
}

/* Starts the contexts that are to get the range and stops the others, or the reverse. */
static void switch_contexts(bool is_reversed)
{
	for (int i = 0; i < count; i++)
		(is_on(i) != is_reversed ? rocprofiler_start_context : rocprofiler_stop_context)(contexts[i].id);
}

int main(int, char **argv)
{
	MUST(force_configure(configure));
	MUST(destroy_context(contexts[count - 1].id));
	for (range = 0; range < RANGES; range++) {
		for (int i = 0; i < count - 1; i++)
			contexts[i].expected |= (uint64_t)is_on(i) << range;
		for (int i = 1; i < count - 1; i += 2)
			MUST(push_external_correlation_id(contexts[i].id, gettid(), (rocprofiler_user_data_t){external_id(&contexts[i])}));
		switch_contexts(false);
		roctxRangePush("step");
		switch_contexts(true);
		roctxRangePop();
	}
	if (!strcmp(argv[1], "kill"))
		raise(SIGKILL);
	MUST(flush_buffer(buffer));
	for (struct context *context = contexts; context < contexts + count; context++)
		HOLDS(context->entered == context->expected && context->left == context->expected &&
		      context->recorded == context->expected);
	printf("%d contexts\n", count);
}
