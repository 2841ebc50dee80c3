/* A client that says when it is started and ended. It is built under several names. */
#include "client.h"

static int marks;

static void on_call(call_t call, rocprofiler_user_data_t *, void *)
{
	marks += call.phase == EXIT;
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	MUST(configure_callback_tracing_service(context, CALLBACKS(MARKER_CORE_API), NULL, 0, on_call, NULL));
	MUST(start_context(context));
	printf("initialize %s %u\n", NAME, last_priority);
	return 0;
}

static void finalize(void *)
{
	printf("finalize %s %d\n", NAME, marks);
}

#ifdef FORCED
static CLIENT(configure, initialize, finalize, NULL)

[[gnu::constructor]] static void force(void)
{
	MUST(force_configure(configure));
}
#else
CLIENT(rocprofiler_configure, initialize, finalize, NULL)
#endif
