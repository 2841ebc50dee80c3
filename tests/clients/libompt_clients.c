/* Two clients that each keep their own numbers in OpenMP's ompt_data_t. */
#include "ompt_tool_data.h"

static struct party parties[] = {{.name = "first", .mark = 0x81}, {.name = "second", .mark = 0x02}};

static void on_event(call_t call, rocprofiler_user_data_t *, void *party)
{
	const rocprofiler_ompt_args_t *args = &((rocprofiler_callback_tracing_ompt_data_t *)call.payload)->args;

	switch (call.operation) {
	case ROCPROFILER_OMPT_ID_callback_functions:
		((struct party *)party)->get_thread_data = args->callback_functions.ompt_get_thread_data;
		((struct party *)party)->get_parallel_info = args->callback_functions.ompt_get_parallel_info;
		((struct party *)party)->get_task_info = args->callback_functions.ompt_get_task_info;
		break;
	case ROCPROFILER_OMPT_ID_thread_begin:
		thread_begins(party, args->thread_begin.thread_data);
		break;
	case ROCPROFILER_OMPT_ID_parallel_begin:
		region_begins(party, args->parallel_begin.encountering_task_data, args->parallel_begin.parallel_data);
		break;
	case ROCPROFILER_OMPT_ID_parallel_end:
		region_ends(party, args->parallel_end.parallel_data, args->parallel_end.encountering_task_data);
		break;
	case ROCPROFILER_OMPT_ID_implicit_task:
		implicit_task(party, args->implicit_task.endpoint, args->implicit_task.parallel_data,
			      args->implicit_task.task_data, args->implicit_task.flags);
		break;
	case ROCPROFILER_OMPT_ID_task_create:
		task_is_created(party, args->task_create.encountering_task_data, args->task_create.new_task_data);
		break;
	case ROCPROFILER_OMPT_ID_task_schedule:
		task_is_scheduled(party, args->task_schedule.prior_task_data, args->task_schedule.prior_task_status,
				  args->task_schedule.next_task_data);
		break;
	case ROCPROFILER_OMPT_ID_sync_region_wait:
		HOLDS(kind_of(party, args->sync_region_wait.task_data) >= IMPLICIT_TASK);
	}
}

static int initialize(rocprofiler_client_finalize_t, void *party)
{
	rocprofiler_context_id_t context = new_context();

	MUST(configure_callback_tracing_service(context, CALLBACKS(OMPT), NULL, 0, on_event, party));
	MUST(start_context(context));
	return 0;
}

static void finalize(void *party)
{
	report(party);
}

static CLIENT(second, initialize, finalize, &parties[1])
CLIENT(rocprofiler_configure, initialize, finalize, &parties[0])

[[gnu::constructor]] static void force(void)
{
	MUST(force_configure(second));
}

/* As rocprofiler-sdk's own tools do. */
ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime)
{
	return rocprofiler_ompt_start_tool(version, runtime);
}
