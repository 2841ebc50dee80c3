/* A plugin that prints each ROCTx range that takes more than a millisecond.
 *
 *   cc -shared -fPIC slow_ranges.c -o libslow_ranges.so -IPREFIX/include -LPREFIX/lib -lrocprofiler-sdk
 *   LD_PRELOAD=PREFIX/lib/librocprof_rs.so ROCP_TOOL_LIBRARIES=./libslow_ranges.so ./app
 */
#include <inttypes.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>
#include <stdio.h>

static void on_range(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t *began, void *data)
{
	const rocprofiler_callback_tracing_marker_api_data_t *range = record.payload;
	rocprofiler_timestamp_t now;

	(void)data;
	rocprofiler_get_timestamp(&now);
	if (record.phase == ROCPROFILER_CALLBACK_PHASE_ENTER)
		began->value = now;
	else if (now - began->value > 1000000)
		fprintf(stderr, "%s took %" PRIu64 " us\n", range->args.roctxThreadRangeA.message,
			(now - began->value) / 1000);
}

static int initialize(rocprofiler_client_finalize_t finalize_early, void *data)
{
	const rocprofiler_tracing_operation_t push_and_pop = ROCPROFILER_MARKER_CORE_RANGE_API_ID_roctxThreadRangeA;
	rocprofiler_context_id_t context = {0};
	rocprofiler_status_t status = rocprofiler_create_context(&context);

	(void)finalize_early, (void)data;
	if (!status)
		status = rocprofiler_configure_callback_tracing_service(
			context, ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_RANGE_API, &push_and_pop, 1, on_range, NULL);
	if (!status)
		status = rocprofiler_start_context(context);
	if (status)
		fprintf(stderr, "slow_ranges: %s\n", rocprofiler_get_status_string(status));
	return 0;
}

rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t version, const char *runtime_version,
							   uint32_t priority, rocprofiler_client_id_t *id)
{
	static rocprofiler_tool_configure_result_t result = {sizeof result, initialize, NULL, NULL};

	(void)version, (void)runtime_version, (void)priority;
	id->name = "slow_ranges";
	return &result;
}
