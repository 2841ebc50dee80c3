/* A plugin that counts the HSA and HIP calls for which it is called back. */
#include "../clients/client.h"

atomic_long hsa_calls, hip_calls;

static void count(call_t call, rocprofiler_user_data_t *, void *counter)
{
	*(atomic_long *)counter += call.phase == ENTER;
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	/* Another thread may now begin a `dlopen`, during which the runtimes are patched. */
	usleep(1000);
	MUST(configure_callback_tracing_service(context, CALLBACKS(HSA_CORE_API), NULL, 0, count, &hsa_calls));
	MUST(configure_callback_tracing_service(context, CALLBACKS(HIP_RUNTIME_API), NULL, 0, count, &hip_calls));
	MUST(start_context(context));
	return 0;
}

CLIENT(rocprofiler_configure, initialize, NULL, NULL)
