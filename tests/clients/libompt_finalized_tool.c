/* An OMPT tool that ends the process if it is called after its finalizer. It also stores values with
 * the top bit set in the ompt_data_t of target tasks, as a tool that keeps hashes there would. */
#include <omp-tools.h>
#include <stdio.h>
#include <unistd.h>

static int is_finalized, calls;

static void on_event(void)
{
	if (is_finalized)
		_exit(99);
	__atomic_fetch_add(&calls, 1, __ATOMIC_RELAXED);
}

static void on_target(ompt_target_t, ompt_scope_endpoint_t, int, ompt_data_t *, ompt_data_t *target_task)
{
	on_event();
	target_task->value = 0x8000000000000040;
}

static int initialize(ompt_function_lookup_t lookup, int, ompt_data_t *)
{
	ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");

	set(ompt_callback_parallel_begin, on_event), set(ompt_callback_flush, on_event);
	set(ompt_callback_device_finalize, on_event), set(ompt_callback_target_data_op, on_event);
	set(ompt_callback_target_emi, (ompt_callback_t)on_target);
	return 1;
}

static void finalize(ompt_data_t *)
{
	is_finalized = 1;
	printf("the tool is finalized after %d calls\n", calls);
}

ompt_start_tool_result_t *ompt_start_tool(unsigned, const char *)
{
	static ompt_start_tool_result_t result = {initialize, finalize, {0}};

	return &result;
}
