/* A client of RCCL's calls. It prints each callback at the call's end, and the records when it is finalized. */
#include "client.h"

static rocprofiler_buffer_id_t buffer;
static char records[4096];

static int print_argument(rocprofiler_callback_tracing_kind_t, int32_t, uint32_t, const void *, int32_t, const char *,
			  const char *name, const char *value, int32_t, void *)
{
	if (!strcmp(name, "count"))
		printf("argument %s=%s\n", name, value);
	return 0;
}

static void on_call(call_t call, rocprofiler_user_data_t *user_data, void *)
{
	const rocprofiler_callback_tracing_rccl_api_data_t *data = call.payload;
	const char *name;

	HOLDS(data->size == sizeof *data);
	if (call.phase == ENTER) {
		user_data->value = call.correlation_id.internal;
		return;
	}
	HOLDS(user_data->value == call.correlation_id.internal);
	MUST(query_callback_tracing_kind_operation_name(call.kind, call.operation, &name, NULL));
	printf("callback %s %lu\n", name, call.correlation_id.internal);
	HOLDS(!data->retval.ncclResult_t_retval);
	if (call.operation == ROCPROFILER_RCCL_API_ID_ncclAllReduce) {
		HOLDS(data->args.ncclAllReduce.count == 16 && data->args.ncclAllReduce.datatype == 7);
		MUST(iterate_callback_tracing_kind_operation_args(call, print_argument, 0, NULL));
	}
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **headers,
		       size_t count, void *, uint64_t)
{
	for (size_t i = 0; i < count; i++) {
		const rocprofiler_buffer_tracing_rccl_api_record_t *record = headers[i]->payload;
		const char *name;

		HOLDS(record->size == sizeof *record && record->start_timestamp < record->end_timestamp);
		MUST(query_buffer_tracing_kind_operation_name(record->kind, record->operation, &name, NULL));
		sprintf(records + strlen(records), "record %s %lu\n", name, record->correlation_id.internal);
	}
}

static void on_table(rocprofiler_intercept_table_t, uint64_t, uint64_t, void **tables, uint64_t, void *)
{
	printf("table of %lu bytes\n", *(uint64_t *)tables[0]);
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	buffer = new_buffer(context, 16384, on_records, NULL);
	MUST(configure_callback_tracing_service(context, CALLBACKS(RCCL_API), NULL, 0, on_call, NULL));
	MUST(configure_buffer_tracing_service(context, BUFFERED(RCCL_API), NULL, 0, buffer));
	MUST(start_context(context));
	return 0;
}

static void finalize(void *)
{
	MUST(flush_buffer(buffer));
	fputs(records, stdout);
}

rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t, const char *, uint32_t, rocprofiler_client_id_t *)
{
	static rocprofiler_tool_configure_result_t result = {sizeof result, initialize, finalize, NULL};

	MUST(at_intercept_table_registration(on_table, ROCPROFILER_RCCL_TABLE, NULL));
	return &result;
}
