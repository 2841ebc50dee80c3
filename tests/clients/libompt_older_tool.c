/* An OMPT tool with the target callbacks of OpenMP 5.0, which counts them. */
#include <omp-tools.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int regions, data_ops, submits, strays;
static _Thread_local ompt_id_t open_region;

static void on_region(ompt_target_t, ompt_scope_endpoint_t endpoint, int, ompt_data_t *, ompt_id_t id, const void *)
{
	regions += endpoint == ompt_scope_begin;
	strays += endpoint == ompt_scope_end && id != open_region;
	open_region = id;
}

static void on_data_op(ompt_id_t region, ompt_id_t, ompt_target_data_op_t, void *, int, void *, int, size_t,
		       const void *)
{
	data_ops++;
	strays += region != open_region;
}

static void on_submit(ompt_id_t region, ompt_id_t id, unsigned)
{
	submits++;
	strays += region != open_region || region == 0 || id == region;
}

static int initialize(ompt_function_lookup_t lookup, int, ompt_data_t *)
{
	ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");

	set(ompt_callback_target, (ompt_callback_t)on_region);
	set(ompt_callback_target_data_op, (ompt_callback_t)on_data_op);
	set(ompt_callback_target_submit, (ompt_callback_t)on_submit);
	return 1;
}

static void finalize(ompt_data_t *)
{
	printf("%d regions, %d data operations, %d submits, %d strays\n", regions, data_ops, submits, strays);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned, const char *)
{
	static ompt_start_tool_result_t result = {initialize, finalize, {0}};

	return &result;
}
