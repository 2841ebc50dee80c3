/* A client that writes every callback and record that it gets to client_log.jsonl, for a test to check.
 * LOGGED_KINDS lists the kinds, by name; it gets each both by callback and by buffer. */
#include "client.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>

enum { EXTERNAL_OFFSET = 1000000000 };

static int file;
static rocprofiler_context_id_t context;
static rocprofiler_buffer_id_t buffer;

struct line {
	char text[8192];
	int length;
};

[[gnu::format(printf, 2, 3)]] static void add(struct line *line, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	line->length += vsprintf(line->text + line->length, format, arguments);
	va_end(arguments);
}

static void add_text(struct line *line, const char *name, const char *text)
{
	add(line, ",\"%s\":\"", name);
	for (int i = 0; text[i] && i < 500; i++)
		add(line, strchr("\"\\", text[i]) || text[i] < ' ' ? "\\u%04x" : "%c", (unsigned char)text[i]);
	add(line, "\"");
}

#define NUMBER(name, value) add(line, ",\"" name "\":%ld", (long)(value))
#define FIELD(from, field) NUMBER(#field, (from)->field)

static void begin(struct line *line, const char *by, const char *kind, const char *operation)
{
	line->length = 0;
	add(line, "{\"by\":\"%s\",\"kind\":\"%s\",\"operation\":\"%s\",\"on\":%d", by, kind, operation, gettid());
}

static void finish(struct line *line)
{
	add(line, "}\n");
	HOLDS(write(file, line->text, line->length) == line->length);
}

static void add_dispatch(struct line *line, const rocprofiler_kernel_dispatch_info_t *info)
{
	FIELD(info, size), FIELD(info, kernel_id), FIELD(info, dispatch_id);
	FIELD(info, private_segment_size), FIELD(info, group_segment_size);
	NUMBER("agent", info->agent_id.handle), NUMBER("queue", info->queue_id.handle);
	NUMBER("grid_x", info->grid_size.x), NUMBER("grid_z", info->grid_size.z);
	NUMBER("workgroup_x", info->workgroup_size.x), NUMBER("workgroup_y", info->workgroup_size.y);
}

#define TIMES(from) NUMBER("start", (from)->start_timestamp), NUMBER("end", (from)->end_timestamp)
#define IDS(from)                                                                                      \
	NUMBER("id", (from)->correlation_id.internal), NUMBER("external", (from)->correlation_id.external.value), \
		NUMBER("thread", (from)->thread_id)
#define COPY(from) FIELD(from, bytes), NUMBER("from", (from)->src_agent_id.handle), NUMBER("to", (from)->dst_agent_id.handle)
#define MEMORY(from) \
	FIELD(from, allocation_size), NUMBER("agent", (from)->agent_id.handle), NUMBER("address", (from)->address.value)

static int add_argument(rocprofiler_callback_tracing_kind_t, int, uint32_t, const void *, int, const char *,
			const char *name, const char *value, int, void *line)
{
	char key[100];

	snprintf(key, sizeof key, "arg_%s", name);
	add_text(line, key, value);
	return 0;
}

static int add_recorded_argument(rocprofiler_buffer_tracing_kind_t, int, uint32_t, const void *, int, const char *,
				 const char *name, const char *value, void *line)
{
	return add_argument(0, 0, 0, NULL, 0, NULL, name, value, 0, line);
}

static void add_code_object(struct line *line, call_t call)
{
	if (call.operation == ROCPROFILER_CODE_OBJECT_LOAD) {
		const rocprofiler_callback_tracing_code_object_load_data_t *object = call.payload;
		FIELD(object, code_object_id), FIELD(object, load_base), FIELD(object, load_size);
		FIELD(object, storage_type), NUMBER("agent", object->agent_id.handle), add_text(line, "uri", object->uri);
	} else if (call.operation == ROCPROFILER_CODE_OBJECT_HOST_KERNEL_SYMBOL_REGISTER) {
		const rocprofiler_callback_tracing_code_object_host_kernel_symbol_register_data_t *host = call.payload;
		FIELD(host, kernel_id), add_text(line, "name", host->device_function);
	} else {
		const rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t *kernel = call.payload;
		FIELD(kernel, code_object_id), FIELD(kernel, kernel_id), FIELD(kernel, group_segment_size);
		FIELD(kernel, sgpr_count), FIELD(kernel, arch_vgpr_count), NUMBER("address", kernel->kernel_address.value);
		add_text(line, "name", kernel->kernel_name);
	}
}

static void on_call(call_t call, rocprofiler_user_data_t *user_data, void *)
{
	struct line *line = &(struct line){};
	const char *kind, *operation;

	MUST(query_callback_tracing_kind_name(call.kind, &kind, NULL));
	MUST(query_callback_tracing_kind_operation_name(call.kind, call.operation, &operation, NULL));
	HOLDS(call.context_id.handle == context.handle);
	begin(line, "callback", kind, operation);
	IDS(&call), FIELD(&call, phase), NUMBER("ancestor", call.correlation_id.ancestor), NUMBER("user_data", user_data->value);
	if (call.phase == ENTER)
		user_data->value = call.correlation_id.internal + 7;
	rocprofiler_iterate_callback_tracing_kind_operation_args(call, add_argument, 1, line);

	const rocprofiler_callback_tracing_hsa_api_data_t *hsa = call.payload;
	const rocprofiler_callback_tracing_marker_api_data_t *marker = call.payload;
	const rocprofiler_callback_tracing_kernel_dispatch_data_t *dispatch = call.payload;
	const rocprofiler_callback_tracing_memory_copy_data_t *copy = call.payload;
	const rocprofiler_callback_tracing_memory_allocation_data_t *memory = call.payload;
	const rocprofiler_callback_tracing_scratch_memory_data_t *scratch = call.payload;
	const rocprofiler_callback_tracing_runtime_initialization_data_t *runtime = call.payload;
	const rocprofiler_callback_tracing_hip_api_data_t *hip = call.payload;
	const rocprofiler_callback_tracing_hip_stream_data_t *stream = call.payload;
	switch (call.kind) {
	case CALLBACKS(HIP_RUNTIME_API):
		NUMBER("result", hip->retval.hipError_t_retval);
		break;
	case CALLBACKS(HIP_STREAM):
		NUMBER("stream", stream->stream_id.handle);
		break;
	case CALLBACKS(HSA_CORE_API) ... CALLBACKS(HSA_FINALIZE_EXT_API):
		FIELD(hsa, size), NUMBER("result", hsa->retval.uint64_t_retval);
		break;
	case CALLBACKS(MARKER_CORE_API):
		NUMBER("result", marker->retval.int64_t_retval);
		break;
	case CALLBACKS(KERNEL_DISPATCH):
		TIMES(dispatch), add_dispatch(line, &dispatch->dispatch_info);
		break;
	case CALLBACKS(MEMORY_COPY):
		TIMES(copy), COPY(copy);
		break;
	case CALLBACKS(MEMORY_ALLOCATION):
		TIMES(memory), MEMORY(memory);
		break;
	case CALLBACKS(SCRATCH_MEMORY):
		NUMBER("agent", scratch->agent_id.handle), NUMBER("queue", scratch->queue_id.handle), FIELD(scratch, args_kind);
		FIELD(scratch, flags);
		break;
	case CALLBACKS(RUNTIME_INITIALIZATION):
		FIELD(runtime, version), FIELD(runtime, instance);
		break;
	case CALLBACKS(CODE_OBJECT):
		add_code_object(line, call);
	default:
		break;
	}
	finish(line);
}

static void add_ompt(struct line *line, const rocprofiler_buffer_tracing_ompt_record_t *record)
{
	if (record->operation == ROCPROFILER_OMPT_ID_target_emi)
		NUMBER("device", record->target.device_num);
	if (record->operation == ROCPROFILER_OMPT_ID_target_data_op_emi)
		NUMBER("bytes", record->target_data_op.bytes);
	if (record->operation == ROCPROFILER_OMPT_ID_target_submit_emi)
		NUMBER("device", record->target_kernel.device_num), NUMBER("teams", record->target_kernel.requested_num_teams);
}

static void write_record(const rocprofiler_record_header_t *header)
{
	struct line *line = &(struct line){};
	const record_t *call = header->payload;
	const char *kind, *operation = "";

	HOLDS(header->hash == rocprofiler_record_header_compute_hash(ROCPROFILER_BUFFER_CATEGORY_TRACING, call->kind));
	MUST(query_buffer_tracing_kind_name(header->kind, &kind, NULL));
	rocprofiler_query_buffer_tracing_kind_operation_name(header->kind, call->operation, &operation, NULL);
	begin(line, "buffer", kind, operation);

	const rocprofiler_buffer_tracing_kernel_dispatch_record_t *dispatch = header->payload;
	const rocprofiler_buffer_tracing_memory_copy_record_t *copy = header->payload;
	const rocprofiler_buffer_tracing_memory_allocation_record_t *memory = header->payload;
	const rocprofiler_buffer_tracing_scratch_memory_record_t *scratch = header->payload;
	const rocprofiler_buffer_tracing_runtime_initialization_record_t *runtime = header->payload;
	const rocprofiler_buffer_tracing_correlation_id_retirement_record_t *retirement = header->payload;
	const rocprofiler_buffer_tracing_hip_api_ext_record_t *hip = header->payload;
	switch (header->kind) {
	case BUFFERED(HIP_RUNTIME_API_EXT):
		IDS(hip), TIMES(hip), NUMBER("result", hip->retval.hipError_t_retval);
		MUST(iterate_buffer_tracing_record_args(*header, add_recorded_argument, line));
		break;
	case BUFFERED(KERNEL_DISPATCH):
		IDS(dispatch), TIMES(dispatch), add_dispatch(line, &dispatch->dispatch_info);
		break;
	case BUFFERED(MEMORY_COPY):
		IDS(copy), TIMES(copy), COPY(copy);
		break;
	case BUFFERED(MEMORY_ALLOCATION):
		IDS(memory), TIMES(memory), MEMORY(memory);
		break;
	case BUFFERED(SCRATCH_MEMORY):
		IDS(scratch), TIMES(scratch), FIELD(scratch, allocation_size), FIELD(scratch, flags);
		NUMBER("agent", scratch->agent_id.handle), NUMBER("queue", scratch->queue_id.handle);
		break;
	case BUFFERED(RUNTIME_INITIALIZATION):
		FIELD(runtime, version), FIELD(runtime, instance);
		break;
	case BUFFERED(CORRELATION_ID_RETIREMENT):
		NUMBER("id", retirement->internal_correlation_id), NUMBER("end", retirement->timestamp);
		break;
	case BUFFERED(OMPT):
		add_ompt(line, header->payload);
		[[fallthrough]];
	default:
		IDS(call), TIMES(call), NUMBER("ancestor", call->correlation_id.ancestor);
	}
	finish(line);
}

static void on_records(rocprofiler_context_id_t owner, rocprofiler_buffer_id_t id,
		       rocprofiler_record_header_t **headers, size_t count, void *, uint64_t dropped)
{
	HOLDS(owner.handle == context.handle && id.handle == buffer.handle && count > 0 && !dropped);
	for (size_t i = 0; i < count; i++)
		write_record(headers[i]);
}

static int give_external_id(rocprofiler_thread_id_t thread, rocprofiler_context_id_t,
			    rocprofiler_external_correlation_id_request_kind_t, int, uint64_t id,
			    rocprofiler_user_data_t *external, void *)
{
	HOLDS(thread == (unsigned)gettid());
	external->value = id + EXTERNAL_OFFSET;
	return 0;
}

static rocprofiler_status_t write_agents(rocprofiler_agent_version_t, const void **agents, size_t count, void *)
{
	for (size_t i = 0; i < count; i++) {
		const rocprofiler_agent_v0_t *agent = agents[i];
		struct line *line = &(struct line){};

		begin(line, "query", "AGENT", agent->type == ROCPROFILER_AGENT_TYPE_GPU ? "gpu" : "cpu");
		NUMBER("agent", agent->id.handle), FIELD(agent, logical_node_type_id), FIELD(agent, cu_count);
		FIELD(agent, wave_front_size), FIELD(agent, mem_banks_count), NUMBER("in_hip", agent->runtime_visibility.hip);
		NUMBER("memory", agent->mem_banks_count ? agent->mem_banks[0].size_in_bytes : 0);
		add_text(line, "name", agent->name), add_text(line, "product", agent->product_name);
		finish(line);
	}
	return ROCPROFILER_STATUS_SUCCESS;
}

static bool is_listed(const char *name)
{
	char list[1000], entry[100];

	snprintf(list, sizeof list, " %s ", getenv("LOGGED_KINDS"));
	snprintf(entry, sizeof entry, " %s ", name);
	return strstr(list, entry);
}

static int listen_if_listed(rocprofiler_callback_tracing_kind_t kind, void *)
{
	const char *name;

	MUST(query_callback_tracing_kind_name(kind, &name, NULL));
	if (is_listed(name))
		MUST(configure_callback_tracing_service(context, kind, NULL, 0, on_call, NULL));
	return 0;
}

static int buffer_if_listed(rocprofiler_buffer_tracing_kind_t kind, void *)
{
	const char *name;

	MUST(query_buffer_tracing_kind_name(kind, &name, NULL));
	if (is_listed(name) || kind == BUFFERED(CORRELATION_ID_RETIREMENT))
		MUST(configure_buffer_tracing_service(context, kind, NULL, 0, buffer));
	return 0;
}

/* As rocprofv3 does it: a context of its own, which is never stopped. */
static void on_pause_or_resume(call_t call, rocprofiler_user_data_t *, void *)
{
	const rocprofiler_callback_tracing_marker_api_data_t *marker = call.payload;
	bool is_pause = call.operation == ROCPROFILER_MARKER_CONTROL_API_ID_roctxProfilerPause;

	if (marker->args.roctxProfilerPause.tid == 0 && call.phase == (is_pause ? ENTER : EXIT))
		HOLDS(!(is_pause ? rocprofiler_stop_context : rocprofiler_start_context)(context));
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t control = new_context();

	file = open("client_log.jsonl", O_WRONLY | O_CREAT | O_APPEND, 0666);
	MUST(query_available_agents(ROCPROFILER_AGENT_INFO_VERSION_0, write_agents, sizeof(rocprofiler_agent_t), NULL));
	MUST(configure_callback_tracing_service(control, CALLBACKS(MARKER_CONTROL_API), NULL, 0, on_pause_or_resume, NULL));
	context = new_context();
	buffer = new_buffer(context, 16384, on_records, NULL);
	MUST(iterate_callback_tracing_kinds(listen_if_listed, NULL));
	MUST(iterate_buffer_tracing_kinds(buffer_if_listed, NULL));
	MUST(configure_external_correlation_id_request_service(context, NULL, 0, give_external_id, NULL));
	MUST(start_context(control));
	MUST(start_context(context));
	return 0;
}

static void finalize(void *)
{
	struct line line;

	MUST(flush_buffer(buffer));
	begin(&line, "finalizer", "", "");
	finish(&line);
}

CLIENT(rocprofiler_configure, initialize, finalize, NULL)
