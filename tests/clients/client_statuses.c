/* Every kind of bad input, in every phase. */
#include "client.h"

static rocprofiler_context_id_t context, spare;
static rocprofiler_buffer_id_t buffer;
static rocprofiler_client_finalize_t finalize_early;
static const rocprofiler_context_id_t no_context = {12345};
static const rocprofiler_buffer_id_t no_buffer = {12345};
static const rocprofiler_buffer_policy_t lossless = ROCPROFILER_BUFFER_POLICY_LOSSLESS;
static int flag, finalizations;

static void on_call(call_t, rocprofiler_user_data_t *, void *) {}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **, size_t,
		       void *, uint64_t)
{
}

static int on_request(rocprofiler_thread_id_t, rocprofiler_context_id_t,
		      rocprofiler_external_correlation_id_request_kind_t, int, uint64_t, rocprofiler_user_data_t *, void *)
{
	return 1;
}

static void on_table(rocprofiler_intercept_table_t, uint64_t, uint64_t, void **, uint64_t, void *) {}

static rocprofiler_status_t refuse_agents(rocprofiler_agent_version_t, const void **, size_t, void *)
{
	return ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND;
}

static int count_operation(rocprofiler_buffer_tracing_kind_t, int, void *count)
{
	return ++*(int *)count == 100;
}

static void bad_buffers(void)
{
	rocprofiler_buffer_id_t other = {0};
	rocprofiler_callback_thread_t thread = {777};

	MUST(create_buffer(no_context, 0, 0, ROCPROFILER_BUFFER_POLICY_NONE, NULL, NULL, &(rocprofiler_buffer_id_t){0}));
	GIVES(ERROR_OUT_OF_RESOURCES, create_buffer(context, SIZE_MAX, 0, lossless, on_records, NULL, &other));
	GIVES(ERROR_INVALID_ARGUMENT, create_buffer(context, 4096, 0, 9, on_records, NULL, &other));
	GIVES(ERROR_INVALID_ARGUMENT, create_buffer(context, 4096, 0, lossless, on_records, NULL, NULL));
	GIVES(ERROR_SERVICE_ALREADY_CONFIGURED, create_buffer(context, 4096, 0, lossless, on_records, NULL, &buffer));
	GIVES(ERROR_BUFFER_NOT_FOUND, flush_buffer(no_buffer));
	GIVES(ERROR_BUFFER_NOT_FOUND, destroy_buffer(other));
	MUST(create_buffer(context, 1, SIZE_MAX, lossless, on_records, NULL, &other));
	MUST(destroy_buffer(other));
	GIVES(ERROR_BUFFER_NOT_FOUND, flush_buffer(other));

	GIVES(ERROR_INVALID_ARGUMENT, create_callback_thread(NULL));
	GIVES(ERROR_THREAD_NOT_FOUND, assign_callback_thread(buffer, thread));
	MUST(create_callback_thread(&thread));
	GIVES(ERROR_BUFFER_NOT_FOUND, assign_callback_thread(no_buffer, thread));
}

static void bad_services(void)
{
	const int too_high = ROCPROFILER_MARKER_CORE_API_ID_LAST, negative = -1;
	const rocprofiler_external_correlation_id_request_kind_t no_request = 99;

	GIVES(ERROR_CONTEXT_NOT_FOUND, configure_callback_tracing_service(no_context, CALLBACKS(OMPT), NULL, 0, on_call, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, configure_callback_tracing_service(context, CALLBACKS(NONE), NULL, 0, on_call, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, configure_callback_tracing_service(context, CALLBACKS(LAST), NULL, 0, on_call, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, configure_buffer_tracing_service(context, -1, NULL, 0, buffer));
	GIVES(ERROR_BUFFER_NOT_FOUND, configure_buffer_tracing_service(context, BUFFERED(OMPT), NULL, 0, no_buffer));
	GIVES(ERROR_OPERATION_NOT_FOUND, configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), &too_high, 1, buffer));
	GIVES(ERROR_OPERATION_NOT_FOUND, configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), &negative, 1, buffer));
	GIVES(ERROR_INVALID_ARGUMENT, configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), NULL, 3, buffer));
	GIVES(ERROR_INVALID_ARGUMENT, configure_callback_tracing_service(context, CALLBACKS(OMPT), NULL, 0, NULL, NULL));
	/* None of those has used the service up. */
	MUST(configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), NULL, 0, buffer));
	GIVES(ERROR_SERVICE_ALREADY_CONFIGURED, configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), NULL, 0, buffer));
	GIVES(ERROR_NOT_IMPLEMENTED, configure_callback_tracing_service(context, CALLBACKS(KERNEL_REPLAY), NULL, 0, on_call, NULL));
	GIVES(ERROR_NOT_IMPLEMENTED, spm_query_agent_configurations((rocprofiler_agent_id_t){1}, NULL, NULL));
	GIVES(ERROR_INVALID_ARGUMENT, iterate_runtime_registration_info(NULL, NULL));
	MUST(configure_buffer_tracing_service(context, BUFFERED(KFD_PAGE_FAULT), NULL, 0, buffer));
	MUST(configure_buffer_tracing_service(context, BUFFERED(KFD_QUEUE), NULL, 0, buffer));
	MUST(configure_buffer_tracing_service(context, BUFFERED(ROCJPEG_API), NULL, 0, buffer));
	MUST(configure_callback_tracing_service(context, CALLBACKS(ROCJPEG_API), NULL, 0, on_call, NULL));

	GIVES(ERROR_INVALID_ARGUMENT, configure_external_correlation_id_request_service(context, NULL, 0, NULL, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, configure_external_correlation_id_request_service(context, &no_request, 1, on_request, NULL));
	MUST(configure_external_correlation_id_request_service(context, NULL, 0, on_request, NULL));
	GIVES(ERROR_SERVICE_ALREADY_CONFIGURED, configure_external_correlation_id_request_service(context, NULL, 0, on_request, NULL));
	GIVES(ERROR_INVALID_ARGUMENT, at_intercept_table_registration(NULL, 0, NULL));
	GIVES(ERROR_NOT_IMPLEMENTED, at_intercept_table_registration(on_table, 1 << 20, NULL));
	GIVES(ERROR_INVALID_ARGUMENT, configure_callback_dispatch_counting_service(context, NULL, NULL, NULL, NULL));
	GIVES(ERROR_NOT_AVAILABLE, query_pc_sampling_agent_configurations((rocprofiler_agent_id_t){1}, NULL, NULL));
}

static void queries(void)
{
	const char *name;
	uint64_t length;
	uint32_t major;
	int count = 0;

	MUST(query_buffer_tracing_kind_operation_name(BUFFERED(HSA_CORE_API), 0, &name, &length));
	HOLDS(!strcmp(name, "hsa_init") && length == 8);
	MUST(query_callback_tracing_kind_name(CALLBACKS(OMPT), NULL, NULL));
	MUST(query_intercept_table_name(ROCPROFILER_HIP_COMPILER_TABLE, &name, NULL));
	HOLDS(!strcmp(name, "HIP (compiler)"));
	MUST(query_external_correlation_id_request_kind_name(ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_OMPT, &name, NULL));
	HOLDS(!strcmp(name, "OMPT"));
	GIVES(ERROR_KIND_NOT_FOUND, query_intercept_table_name(3, &name, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, query_buffer_tracing_kind_name(BUFFERED(LAST), &name, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, query_callback_tracing_kind_operation_name(99, 0, &name, NULL));
	GIVES(ERROR_OPERATION_NOT_FOUND, query_callback_tracing_kind_operation_name(CALLBACKS(OMPT), 99, &name, NULL));
	GIVES(ERROR_INVALID_ARGUMENT, iterate_buffer_tracing_kinds(NULL, NULL));
	GIVES(ERROR_KIND_NOT_FOUND, iterate_buffer_tracing_kind_operations(99, count_operation, &count));
	MUST(iterate_buffer_tracing_kind_operations(BUFFERED(HIP_RUNTIME_API), count_operation, &count));
	HOLDS(count == 100);
	GIVES(ERROR_INVALID_ARGUMENT, iterate_callback_tracing_kind_operation_args((call_t){.kind = CALLBACKS(OMPT)}, NULL, 1, NULL));

	for (int status = 0; status < ROCPROFILER_STATUS_LAST; status++)
		HOLDS(rocprofiler_get_status_name(status) && rocprofiler_get_status_string(status));
	HOLDS(!strcmp(rocprofiler_get_status_name(ROCPROFILER_STATUS_ERROR_FINALIZED), "ROCPROFILER_STATUS_ERROR_FINALIZED"));
	HOLDS(strstr(rocprofiler_get_status_string(ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE), "not available"));
	HOLDS(!rocprofiler_get_status_name(ROCPROFILER_STATUS_LAST) && !rocprofiler_get_status_string(-1));
	MUST(get_version(&major, NULL, NULL));
	HOLDS(major == 1);
	GIVES(ERROR_INVALID_ARGUMENT, get_version_triplet(NULL));
	GIVES(ERROR_INVALID_ARGUMENT, get_timestamp(NULL));
	GIVES(ERROR_INVALID_ARGUMENT, get_thread_id(NULL));
	GIVES(ERROR_INVALID_ARGUMENT, is_initialized(NULL));
	GIVES(ERROR_INVALID_ARGUMENT, query_available_agents(7, refuse_agents, sizeof(rocprofiler_agent_t), NULL));
	GIVES(ERROR_INVALID_ARGUMENT, query_available_agents(1, NULL, sizeof(rocprofiler_agent_t), NULL));
	GIVES(ERROR_INCOMPATIBLE_ABI, query_available_agents(1, refuse_agents, sizeof(rocprofiler_agent_t) + 8, NULL));
	GIVES(ERROR_AGENT_NOT_FOUND, query_available_agents(1, refuse_agents, sizeof(rocprofiler_agent_t), NULL));
}

static void nothing_can_be_made(rocprofiler_status_t status)
{
	HOLDS(rocprofiler_create_context(&(rocprofiler_context_id_t){0}) == status);
	HOLDS(rocprofiler_create_buffer(context, 4096, 0, lossless, on_records, NULL, &(rocprofiler_buffer_id_t){0}) == status);
	HOLDS(rocprofiler_configure_callback_tracing_service(context, CALLBACKS(OMPT), NULL, 0, on_call, NULL) == status);
	HOLDS(rocprofiler_configure_buffer_tracing_service(context, BUFFERED(OMPT), NULL, 0, buffer) == status);
}

static int initialize(rocprofiler_client_finalize_t finalize, void *)
{
	rocprofiler_context_id_t doomed = new_context(), more = {0};

	finalize_early = finalize;
	context = new_context(), spare = new_context();
	buffer = new_buffer(context, 4096, on_records, NULL);
	GIVES(ERROR_INVALID_ARGUMENT, create_context(NULL));
	GIVES(ERROR_CONTEXT_ID_NOT_ZERO, create_context(&context));
	MUST(destroy_context(doomed));
	GIVES(ERROR_CONTEXT_NOT_FOUND, start_context(doomed));
	bad_buffers();
	bad_services();
	while (!rocprofiler_create_context(&more))
		more.handle = 0;
	GIVES(ERROR_OUT_OF_RESOURCES, create_context(&more));
	return -1;
}

static void finalize(void *)
{
	finalizations++;
	finalize_early(*last_id);
	MUST(is_finalized(&flag));
	HOLDS(flag == -1);
	MUST(stop_context(context));
	MUST(flush_buffer(buffer));
	GIVES(ERROR_CONFIGURATION_LOCKED, start_context(context));
}

static CLIENT(configure, initialize, finalize, NULL)

static void while_running(void)
{
	rocprofiler_user_data_t id = {1};

	nothing_can_be_made(ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED);
	GIVES(ERROR_CONFIGURATION_LOCKED, create_callback_thread(&(rocprofiler_callback_thread_t){0}));
	GIVES(ERROR_CONFIGURATION_LOCKED, at_intercept_table_registration(on_table, 0, NULL));
	MUST(configure_external_correlation_id_request_service(spare, NULL, 0, on_request, NULL));
	GIVES(ERROR_CONTEXT_NOT_FOUND, start_context(no_context));
	GIVES(ERROR_CONTEXT_NOT_FOUND, stop_context(context));
	GIVES(ERROR_CONTEXT_NOT_FOUND, context_is_valid(no_context, &flag));
	HOLDS(!flag);
	GIVES(ERROR_INVALID_ARGUMENT, context_is_active(context, NULL));
	MUST(start_context(context));
	MUST(start_context(context));
	MUST(context_is_active(context, &flag));
	HOLDS(flag);
	GIVES(ERROR_CONTEXT_NOT_FOUND, push_external_correlation_id(no_context, gettid(), id));
	GIVES(ERROR_INVALID_ARGUMENT, push_external_correlation_id(context, 0, id));
	GIVES(ERROR_INVALID_ARGUMENT, pop_external_correlation_id(context, UINT64_MAX, &id));
	MUST(pop_external_correlation_id(context, gettid(), &id));
	HOLDS(id.value == 0);
}

int main(void)
{
	MUST(is_initialized(&flag));
	HOLDS(flag == 0);
	nothing_can_be_made(ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED);
	queries();
	MUST(force_configure(configure));
	MUST(is_initialized(&flag));
	HOLDS(flag == 1);
	while_running();

	finalize_early(*last_id);
	finalize_early(*last_id);
	MUST(is_finalized(&flag));
	HOLDS(flag == 1 && finalizations == 1);
	nothing_can_be_made(ROCPROFILER_STATUS_ERROR_FINALIZED);
	GIVES(ERROR_FINALIZED, start_context(context));
	GIVES(ERROR_FINALIZED, flush_buffer(buffer));
	/* Clients make these calls from their destructors. */
	MUST(stop_context(context));
	MUST(context_is_active(context, &flag));
	HOLDS(!flag);
	MUST(context_is_valid(context, &flag));
	MUST(push_external_correlation_id(context, gettid(), (rocprofiler_user_data_t){1}));
	MUST(pop_external_correlation_id(context, gettid(), NULL));
	MUST(destroy_buffer(buffer));
	queries();
	puts("done");
}
