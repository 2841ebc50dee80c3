// A client that throws from the callback that THROW_IN names.
#include <rocprofiler-sdk/rocprofiler.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>

namespace {

// what() is not at the start of this object, so the pointer to it must be adjusted.
struct Padding {
	virtual ~Padding() = default;
};

struct Failure : Padding, std::runtime_error {
	using std::runtime_error::runtime_error;
};

const std::string place = getenv("THROW_IN");
int batches;

void pass(const char *here)
{
	if (place == here)
		throw Failure("trouble in " + place);
}

void on_call(rocprofiler_callback_tracing_record_t call, rocprofiler_user_data_t *, void *kind)
{
	pass(call.phase == ROCPROFILER_CALLBACK_PHASE_NONE ? "completion" : static_cast<const char *>(kind));
}

void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **, size_t, void *,
		uint64_t)
{
	if (std::uncaught_exceptions() || std::current_exception())
		abort();
	batches++;
	pass("buffer");
	if (place == "buffer_with_a_number")
		throw 5;
}

int initialize(rocprofiler_client_finalize_t, void *)
{
	static const struct {
		rocprofiler_callback_tracing_kind_t kind;
		const char *name;
	} kinds[] = {
		{ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, "code_object"},
		{ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, "call"},
		{ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, "launch"},
		{ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, "copy"},
	};
	rocprofiler_context_id_t context{};
	rocprofiler_buffer_id_t buffer{};

	pass("initialize");
	rocprofiler_at_internal_thread_create([](auto, void *) { pass("thread"); }, nullptr, ROCPROFILER_LIBRARY, nullptr);
	rocprofiler_at_intercept_table_registration([](auto, auto, auto, auto, auto, auto) { pass("table"); },
						    ROCPROFILER_HSA_TABLE, nullptr);
	rocprofiler_create_context(&context);
	for (auto &[kind, name] : kinds)
		rocprofiler_configure_callback_tracing_service(context, kind, nullptr, 0, on_call, const_cast<char *>(name));
	rocprofiler_create_buffer(context, 4096, 0, ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_records, nullptr, &buffer);
	rocprofiler_configure_buffer_tracing_service(context, ROCPROFILER_BUFFER_TRACING_HIP_RUNTIME_API, nullptr, 0, buffer);
	return rocprofiler_start_context(context);
}

void finalize(void *)
{
	pass("finalize");
	printf("%d batches\n", batches);
}

} // namespace

extern "C" rocprofiler_tool_configure_result_t *rocprofiler_configure(uint32_t, const char *, uint32_t,
								      rocprofiler_client_id_t *)
{
	static rocprofiler_tool_configure_result_t result{sizeof result, initialize, finalize, nullptr};

	pass("configure");
	return &result;
}
