/* A client that numbers the nodes of graphs in the way that the ABI recommends. It prints each graph's
 * callbacks as they come, and the records when it is finalized. */
#include "client.h"

enum { NODES_PER_GRAPH = 100 };

static rocprofiler_buffer_id_t buffer;
static char records[4096];
/* The launch that this thread is in, and its next node. */
static _Thread_local uint64_t launched_graph, next_node;
static _Thread_local uint64_t current_call;

#define KEEP(...) sprintf(records + strlen(records), __VA_ARGS__)

static void on_hip_call(call_t call, rocprofiler_user_data_t *, void *)
{
	current_call = call.phase == ENTER ? call.correlation_id.internal : 0;
}

static void on_graph(call_t call, rocprofiler_user_data_t *user_data, void *)
{
	static uint64_t handles[4];
	const rocprofiler_callback_tracing_hip_graph_data_t *graph = call.payload;
	uint64_t id = graph->graph_exec_id.handle;
	const char *operation;

	MUST(query_callback_tracing_kind_operation_name(call.kind, call.operation, &operation, NULL));
	printf("%s %lu in phase %d\n", operation, id, call.phase);
	HOLDS(graph->size == sizeof *graph && id < 4 && call.correlation_id.internal == current_call);
	if (call.operation == ROCPROFILER_HIP_GRAPH_OPERATION_EXEC_CREATE)
		handles[id] = graph->graph_exec_value.value;
	HOLDS(handles[id] && handles[id] == graph->graph_exec_value.value);
	if (call.phase == ENTER)
		user_data->value = launched_graph = id, next_node = 0;
	if (call.phase == EXIT)
		HOLDS(user_data->value == id), launched_graph = 0;
}

static int number_node(rocprofiler_thread_id_t, rocprofiler_context_id_t,
		       rocprofiler_external_correlation_id_request_kind_t, int, uint64_t,
		       rocprofiler_user_data_t *external, void *)
{
	external->value = launched_graph ? launched_graph * NODES_PER_GRAPH + next_node++ : 0;
	return 0;
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **headers,
		       size_t count, void *, uint64_t)
{
	for (size_t i = 0; i < count; i++) {
		const rocprofiler_buffer_tracing_hip_graph_record_t *launch = headers[i]->payload;
		const rocprofiler_buffer_tracing_kernel_dispatch_record_t *kernel = headers[i]->payload;

		if (headers[i]->kind == BUFFERED(HIP_GRAPH)) {
			HOLDS(launch->size == sizeof *launch && launch->thread_id == (unsigned)getpid());
			HOLDS(launch->operation == ROCPROFILER_HIP_GRAPH_OPERATION_EXEC_LAUNCH);
			HOLDS(launch->start_timestamp < launch->end_timestamp && !launch->queue_id.handle);
			KEEP("launch of %lu with %lu kernels; call %lu on %lu\n", launch->graph_exec_id.handle,
			     launch->kernel_dispatch_count, launch->correlation_id.internal, launch->agent_id.handle);
		} else if (headers[i]->kind == BUFFERED(KERNEL_DISPATCH) && kernel->dispatch_info.workgroup_size.x == 1) {
			uint64_t node = kernel->correlation_id.external.value;

			KEEP("node %lu of %lu has the grid %u by %u; call %lu on %lu\n", node % NODES_PER_GRAPH,
			     node / NODES_PER_GRAPH, kernel->dispatch_info.grid_size.x, kernel->dispatch_info.grid_size.y,
			     kernel->correlation_id.internal, kernel->dispatch_info.agent_id.handle);
		}
	}
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	const rocprofiler_external_correlation_id_request_kind_t nodes[] = {
		ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH,
		ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY,
	};
	rocprofiler_context_id_t context = new_context();

	MUST(configure_callback_tracing_service(context, CALLBACKS(HIP_GRAPH), NULL, 0, on_graph, NULL));
	buffer = new_buffer(context, 16384, on_records, NULL);
	if (!getenv("ONLY_GRAPH_CALLBACKS")) {
		MUST(configure_callback_tracing_service(context, CALLBACKS(HIP_RUNTIME_API), NULL, 0, on_hip_call, NULL));
		MUST(configure_buffer_tracing_service(context, BUFFERED(HIP_GRAPH), NULL, 0, buffer));
		MUST(configure_buffer_tracing_service(context, BUFFERED(KERNEL_DISPATCH), NULL, 0, buffer));
		MUST(configure_buffer_tracing_service(context, BUFFERED(MEMORY_COPY), NULL, 0, buffer));
		MUST(configure_external_correlation_id_request_service(context, nodes, 2, number_node, NULL));
	}
	MUST(start_context(context));
	return 0;
}

static int print_runtime(rocprofiler_runtime_registration_info_t *info, void *)
{
	HOLDS(info->size == sizeof *info);
	printf("runtime %s of version %u with %lu tables\n", info->common_name, info->lib_version / 10000,
	       info->api_table_length);
	return 0;
}

static void finalize(void *)
{
	MUST(flush_buffer(buffer));
	fputs(records, stdout);
	MUST(iterate_runtime_registration_info(print_runtime, NULL));
}

CLIENT(rocprofiler_configure, initialize, finalize, NULL)
