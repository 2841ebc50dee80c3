/* Shared by the test clients. A check that fails ends the process at once. */
#pragma once
#include <rocprofiler-sdk-roctx/roctx.h>
#include <rocprofiler-sdk/registration.h>
#include <rocprofiler-sdk/rocprofiler.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HOLDS(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition), _exit(99)))
#define GIVES(status, call) HOLDS(rocprofiler_##call == ROCPROFILER_STATUS_##status)
#define MUST(call) GIVES(SUCCESS, call)

#define CALLBACKS(kind) ROCPROFILER_CALLBACK_TRACING_##kind
#define BUFFERED(kind) ROCPROFILER_BUFFER_TRACING_##kind
#define ENTER ROCPROFILER_CALLBACK_PHASE_ENTER
#define EXIT ROCPROFILER_CALLBACK_PHASE_EXIT

typedef rocprofiler_callback_tracing_record_t call_t;
typedef rocprofiler_buffer_tracing_marker_api_record_t record_t;

#define CLIENT(function, initialize, finalize, data)                                                  \
	rocprofiler_tool_configure_result_t *function(uint32_t version, const char *runtime_version, \
						      uint32_t priority, rocprofiler_client_id_t *id) \
	{                                                                                             \
		static rocprofiler_tool_configure_result_t result = {sizeof result, initialize, finalize, data}; \
		HOLDS(version == 10401 && !strcmp(runtime_version, "1.4.1"));                         \
		id->name = #function;                                                                 \
		last_id = id, last_priority = priority;                                               \
		return &result;                                                                       \
	}

[[maybe_unused]] static rocprofiler_client_id_t *last_id;
[[maybe_unused]] static uint32_t last_priority;

static inline rocprofiler_context_id_t new_context(void)
{
	rocprofiler_context_id_t context = {0};

	MUST(create_context(&context));
	return context;
}

static inline rocprofiler_buffer_id_t new_buffer(rocprofiler_context_id_t context, size_t bytes,
						 rocprofiler_buffer_tracing_cb_t callback, void *data)
{
	rocprofiler_buffer_id_t buffer = {0};

	MUST(create_buffer(context, bytes, bytes / 2, ROCPROFILER_BUFFER_POLICY_LOSSLESS, callback, data, &buffer));
	return buffer;
}
