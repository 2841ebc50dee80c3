/* A plain OMPT tool, which knows nothing of rocprofiler-sdk. */
#include "ompt_tool_data.h"

static struct party tool = {.name = "tool", .mark = 0xc1};
static ompt_get_callback_t get_callback;

static void on_thread(ompt_thread_t, ompt_data_t *thread)
{
	thread_begins(&tool, thread);
}

static void on_region(ompt_data_t *task, const ompt_frame_t *, ompt_data_t *region, unsigned, int, const void *)
{
	region_begins(&tool, task, region);
}

static void on_region_end(ompt_data_t *region, ompt_data_t *task, int, const void *)
{
	region_ends(&tool, region, task);
}

static void on_implicit_task(ompt_scope_endpoint_t endpoint, ompt_data_t *region, ompt_data_t *task, unsigned,
			     unsigned, int flags)
{
	implicit_task(&tool, endpoint, region, task, flags);
}

static void on_create(ompt_data_t *parent, const ompt_frame_t *, ompt_data_t *task, int, int, const void *)
{
	task_is_created(&tool, parent, task);
}

static void on_schedule(ompt_data_t *prior, ompt_task_status_t status, ompt_data_t *next)
{
	task_is_scheduled(&tool, prior, status, next);
}

static int on_control(uint64_t command, uint64_t, void *, const void *)
{
	ompt_callback_t known;

	HOLDS(get_callback(ompt_callback_task_create, &known) && known == (ompt_callback_t)on_create);
	printf("tool: command %lu\n", command);
	return 0;
}

static int initialize(ompt_function_lookup_t lookup, int, ompt_data_t *data)
{
	ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");

	tool.get_thread_data = (ompt_get_thread_data_t)lookup("ompt_get_thread_data");
	tool.get_parallel_info = (ompt_get_parallel_info_t)lookup("ompt_get_parallel_info");
	tool.get_task_info = (ompt_get_task_info_t)lookup("ompt_get_task_info");
#define SET(event, callback) HOLDS(set(ompt_callback_##event, (ompt_callback_t)callback) == ompt_set_always)
	SET(thread_begin, on_thread), SET(parallel_begin, on_region), SET(parallel_end, on_region_end);
	SET(implicit_task, on_implicit_task), SET(task_create, on_create), SET(task_schedule, on_schedule);
	SET(control_tool, on_control);
	get_callback = (ompt_get_callback_t)lookup("ompt_get_callback");
	HOLDS(data->value == 5);
	return 1;
}

static void finalize(ompt_data_t *)
{
	report(&tool);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned, const char *)
{
	static ompt_start_tool_result_t result = {initialize, finalize, {5}};

	return &result;
}
