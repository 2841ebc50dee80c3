/* The plugin interface of rocprof-rs, which is the C ABI of rocprofiler-sdk 1.4.
 *
 * Link with -lrocprofiler-sdk. docs/plugins.md has the model and the guarantees, and
 * docs/compatibility.md the state of each function. The headers under rocprofiler-sdk's other
 * names only include this one. */
#ifndef ROCPROF_RS_SDK_ROCPROFILER_H
#define ROCPROF_RS_SDK_ROCPROFILER_H

#include "defines.h"
#include "types.h"

#define ROCPROFILER_VERSION_MAJOR 1
#define ROCPROFILER_VERSION_MINOR 4
#define ROCPROFILER_VERSION_PATCH 1
#define ROCPROFILER_VERSION 10401
#define ROCPROFILER_VERSION_STRING "1.4.1"
#define ROCPROFILER_PUBLIC_API __attribute__((visibility("default")))

/* This ELF note gives the version above. It tells the library that the code in this file may be
 * given kinds and operations from after 1.0 without having asked for them by number. */
#if defined(__x86_64__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(__AMDGCN__) && !defined(__NVPTX__)
#define ROCPROF_RS_QUOTE(text) #text
#define ROCPROF_RS_NOTE(version)                                                    \
	__asm__(".pushsection .note.rocprof-rs,\"a\",@note; .balign 4; .long 11, 4, 1;" \
		".asciz \"rocprof-rs\"; .balign 4; .long " ROCPROF_RS_QUOTE(version) "; .popsection")
ROCPROF_RS_NOTE(ROCPROFILER_VERSION);
#endif

#ifdef __cplusplus
extern "C" {
#endif

struct ompt_start_tool_result_t;

/* --- Clients ------------------------------------------------------------------------------- */

/* A client defines this. It returns its initializer and finalizer, or NULL to take no part. */
ROCPROFILER_PUBLIC_API rocprofiler_tool_configure_result_t *
rocprofiler_configure(uint32_t version, const char *runtime_version, uint32_t priority,
		      rocprofiler_client_id_t *client_id);

/* A client may define this too. In a process on standby, it then records only during captures. */
ROCPROFILER_PUBLIC_API rocprofiler_tool_configure_attach_result_t *
rocprofiler_configure_attach(uint32_t version, const char *runtime_version, uint32_t priority,
			     rocprofiler_client_id_t *client_id);

/* Starts a client at any time, together with any others that can be found. `configure` may be NULL,
 * to start only those others. */
rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure);

/* These set `status` to 0 before that step, to -1 during it and to 1 after it. */
rocprofiler_status_t rocprofiler_is_initialized(int *status);
rocprofiler_status_t rocprofiler_is_finalized(int *status);

/* --- Contexts ------------------------------------------------------------------------------ */

/* Contexts, buffers and tracing services are made only in an initializer. `*context` must be 0. */
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *context);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context);
/* Stops a context. Work that has begun is still reported when it ends. */
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context);
rocprofiler_status_t rocprofiler_context_is_active(rocprofiler_context_id_t context, int *status);
rocprofiler_status_t rocprofiler_context_is_valid(rocprofiler_context_id_t context, int *status);
/* Destroys a context, so that no further callback of it begins. */
rocprofiler_status_t rocprofiler_destroy_context(rocprofiler_context_id_t context);

/* --- Callback tracing ---------------------------------------------------------------------- */

/* Calls `callback` on the thread of each event. An empty list selects all of the kind's operations. */
rocprofiler_status_t rocprofiler_configure_callback_tracing_service(
	rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
	const rocprofiler_tracing_operation_t *operations, size_t count,
	rocprofiler_callback_tracing_cb_t callback, void *data);

/* Passes each argument of a call to `callback` with its value as text, following at most
 * `max_dereferences` pointers. Use it only inside a tracing callback. */
rocprofiler_status_t rocprofiler_iterate_callback_tracing_kind_operation_args(
	rocprofiler_callback_tracing_record_t record,
	rocprofiler_callback_tracing_operation_args_cb_t callback, int32_t max_dereferences, void *data);

/* --- Buffer tracing ------------------------------------------------------------------------ */

/* Creates a buffer. `size` and `watermark` are in bytes. The callback runs on a callback thread. */
rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t context, size_t size,
					       size_t watermark, rocprofiler_buffer_policy_t policy,
					       rocprofiler_buffer_tracing_cb_t callback, void *data,
					       rocprofiler_buffer_id_t *buffer);
/* Returns when all earlier records are delivered. In a buffer's callback it does not wait. */
rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t buffer);
/* Destroys a buffer and discards the records in it, so flush it first. */
rocprofiler_status_t rocprofiler_destroy_buffer(rocprofiler_buffer_id_t buffer);

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(
	rocprofiler_context_id_t context, rocprofiler_buffer_tracing_kind_t kind,
	const rocprofiler_tracing_operation_t *operations, size_t count, rocprofiler_buffer_id_t buffer);

/* Passes each argument in a record of an _EXT kind to `callback`. */
rocprofiler_status_t
rocprofiler_iterate_buffer_tracing_record_args(rocprofiler_record_header_t record,
					       rocprofiler_buffer_tracing_operation_args_cb_t callback,
					       void *data);

/* A client's buffers share one thread, unless they are given another. */
rocprofiler_status_t rocprofiler_create_callback_thread(rocprofiler_callback_thread_t *thread);
rocprofiler_status_t rocprofiler_assign_callback_thread(rocprofiler_buffer_id_t buffer,
							rocprofiler_callback_thread_t thread);
/* Calls `before` and `after` around the creation of each of the profiler's threads, on the thread
 * that creates it. `libraries` is a mask of rocprofiler_runtime_library_t. */
rocprofiler_status_t
rocprofiler_at_internal_thread_create(rocprofiler_internal_thread_library_cb_t before,
				      rocprofiler_internal_thread_library_cb_t after, int libraries,
				      void *data);

/* --- External correlation ------------------------------------------------------------------ */

/* Each context has a stack of IDs for each thread. An empty stack defers to the main thread's. */
rocprofiler_status_t rocprofiler_push_external_correlation_id(rocprofiler_context_id_t context,
							      rocprofiler_thread_id_t thread,
							      rocprofiler_user_data_t id);
rocprofiler_status_t rocprofiler_pop_external_correlation_id(rocprofiler_context_id_t context,
							     rocprofiler_thread_id_t thread,
							     rocprofiler_user_data_t *id);
/* Asks `callback` for an ID at the start of each operation. Unless it returns 0, the stack is used. */
rocprofiler_status_t rocprofiler_configure_external_correlation_id_request_service(
	rocprofiler_context_id_t context, const rocprofiler_external_correlation_id_request_kind_t *kinds,
	size_t count, rocprofiler_external_correlation_id_request_cb_t callback, void *data);

/* --- Runtimes and agents ------------------------------------------------------------------- */

/* Passes each runtime's function table to `callback`. `tables` is a mask of
 * rocprofiler_intercept_table_t, or 0 for all. */
rocprofiler_status_t
rocprofiler_at_intercept_table_registration(rocprofiler_intercept_library_cb_t callback, int tables,
					    void *data);

/* Passes each runtime that the library has attached to, until `callback` returns anything but 0. */
rocprofiler_status_t
rocprofiler_iterate_runtime_registration_info(rocprofiler_runtime_registration_info_cb_t callback, void *data);

/* Passes the agents to `callback`, and returns its status. No runtime need have started, and the
 * agents stay valid until the process ends. */
rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
							rocprofiler_query_available_agents_cb_t callback,
							size_t agent_size, void *data);

/* A client that defines ompt_start_tool itself calls this from there. */
struct ompt_start_tool_result_t *rocprofiler_ompt_start_tool(unsigned int omp_version,
							     const char *runtime_version);
rocprofiler_status_t rocprofiler_ompt_is_initialized(int *status);
rocprofiler_status_t rocprofiler_ompt_is_finalized(int *status);

/* --- Queries. Names are never freed, and `name` or `length` may be NULL. ------------------- */

rocprofiler_status_t rocprofiler_get_version(uint32_t *major, uint32_t *minor, uint32_t *patch);
rocprofiler_status_t rocprofiler_get_version_triplet(rocprofiler_version_triplet_t *version);
/* Gives the time in nanoseconds of CLOCK_BOOTTIME, which is the clock of every record. */
rocprofiler_status_t rocprofiler_get_timestamp(rocprofiler_timestamp_t *now);
rocprofiler_status_t rocprofiler_get_thread_id(rocprofiler_thread_id_t *thread);
/* These return NULL for a number that is not a status. */
const char *rocprofiler_get_status_name(rocprofiler_status_t status);
const char *rocprofiler_get_status_string(rocprofiler_status_t status);

rocprofiler_status_t
rocprofiler_query_callback_tracing_kind_name(rocprofiler_callback_tracing_kind_t kind,
					     const char **name, uint64_t *length);
rocprofiler_status_t
rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t kind,
						       rocprofiler_tracing_operation_t operation,
						       const char **name, uint64_t *length);
rocprofiler_status_t rocprofiler_query_buffer_tracing_kind_name(rocprofiler_buffer_tracing_kind_t kind,
								const char **name, uint64_t *length);
rocprofiler_status_t
rocprofiler_query_buffer_tracing_kind_operation_name(rocprofiler_buffer_tracing_kind_t kind,
						     rocprofiler_tracing_operation_t operation,
						     const char **name, uint64_t *length);
rocprofiler_status_t rocprofiler_query_external_correlation_id_request_kind_name(
	rocprofiler_external_correlation_id_request_kind_t kind, const char **name, uint64_t *length);
rocprofiler_status_t rocprofiler_query_intercept_table_name(rocprofiler_intercept_table_t table,
							    const char **name, uint64_t *length);
const char *
rocprofiler_get_pc_sampling_instruction_type_name(rocprofiler_pc_sampling_instruction_type_t type);
const char *rocprofiler_get_pc_sampling_instruction_not_issued_reason_name(
	rocprofiler_pc_sampling_instruction_not_issued_reason_t reason);

/* These stop when the callback returns anything but 0. */
rocprofiler_status_t
rocprofiler_iterate_callback_tracing_kinds(rocprofiler_callback_tracing_kind_cb_t callback, void *data);
rocprofiler_status_t rocprofiler_iterate_callback_tracing_kind_operations(
	rocprofiler_callback_tracing_kind_t kind, rocprofiler_callback_tracing_kind_operation_cb_t callback,
	void *data);
rocprofiler_status_t rocprofiler_iterate_buffer_tracing_kinds(rocprofiler_buffer_tracing_kind_cb_t callback,
							      void *data);
rocprofiler_status_t rocprofiler_iterate_buffer_tracing_kind_operations(
	rocprofiler_buffer_tracing_kind_t kind, rocprofiler_buffer_tracing_kind_operation_cb_t callback,
	void *data);

static inline uint64_t rocprofiler_record_header_compute_hash(uint32_t category, uint32_t kind)
{
	return category | (uint64_t)kind << 32;
}

/* --- Counters ----------------------------------------------------------------------------- */

/* The callback gets every counter that the GPU can count. An ID is valid for one architecture. */
rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t agent,
								  rocprofiler_available_counters_cb_t callback,
								  void *data);
/* `info` is the rocprofiler_counter_info_vN_t of that version. What it points at is never freed.
 * Version 1 is filled up to `spm_support`, as its `size` says, since it ended there in ABI 1.0. */
rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t counter,
						    rocprofiler_counter_info_version_id_t version, void *info);
rocprofiler_status_t rocprofiler_iterate_counter_dimensions(rocprofiler_counter_id_t counter,
							    rocprofiler_available_dimensions_cb_t callback,
							    void *data);
/* Gives the number of records that one reading of a counter makes. */
rocprofiler_status_t rocprofiler_query_counter_instance_count(rocprofiler_agent_id_t agent,
							      rocprofiler_counter_id_t counter, size_t *count);
/* These get the counter, and the position in one dimension, from a record's `id`. */
rocprofiler_status_t rocprofiler_query_record_counter_id(rocprofiler_counter_instance_id_t id,
							 rocprofiler_counter_id_t *counter);
rocprofiler_status_t rocprofiler_query_record_dimension_position(rocprofiler_counter_instance_id_t id,
								 rocprofiler_counter_dimension_id_t dimension,
								 size_t *position);

/* Defines a metric, in the grammar of counter_defs.yaml. */
rocprofiler_status_t rocprofiler_create_counter(const char *name, size_t name_length, const char *expression,
						size_t expression_length, const char *description,
						size_t description_length, rocprofiler_agent_id_t agent,
						rocprofiler_counter_id_t *counter);
/* Replaces the definitions of counters, or with ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION adds to
 * them. Call it before any counter is listed. */
rocprofiler_status_t rocprofiler_load_counter_definition(const char *yaml, size_t length,
							 rocprofiler_counter_flag_t flags);

/* Creates a config of counters that must fit in one pass. If `*config` is already a config, the new
 * one has its counters too. */
rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t agent,
						       rocprofiler_counter_id_t *counters, size_t count,
						       rocprofiler_counter_config_id_t *config);
/* Destroys a config. Dispatches that already use it still get their values. */
rocprofiler_status_t rocprofiler_destroy_counter_config(rocprofiler_counter_config_id_t config);
/* These are the same two functions, under their names from before version 1.0. */
rocprofiler_status_t rocprofiler_create_profile_config(rocprofiler_agent_id_t agent,
						       rocprofiler_counter_id_t *counters, size_t count,
						       rocprofiler_profile_config_id_t *config);
rocprofiler_status_t rocprofiler_destroy_profile_config(rocprofiler_profile_config_id_t config);

/* `on_dispatch` picks a config, or none, for each kernel. The buffer gets a header, then its values. */
rocprofiler_status_t rocprofiler_configure_buffer_dispatch_counting_service(
	rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer,
	rocprofiler_dispatch_counting_service_cb_t on_dispatch, void *data);
/* As above, but `on_values` gets all of a kernel's values at once, on the client's callback thread. */
rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(
	rocprofiler_context_id_t context, rocprofiler_dispatch_counting_service_cb_t on_dispatch,
	void *dispatch_data, rocprofiler_dispatch_counting_record_cb_t on_values, void *values_data);
/* `on_start` picks the GPU's config each time the context starts. The buffer's handle may be 0. */
rocprofiler_status_t rocprofiler_configure_device_counting_service(
	rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer, rocprofiler_agent_id_t agent,
	rocprofiler_device_counting_service_cb_t on_start, void *data);
/* The values since the context started go to the buffer, and to `records` unless that is null.
 * `*count` gives the capacity of `records`, and is set to the number of values. */
rocprofiler_status_t rocprofiler_sample_device_counting_service(rocprofiler_context_id_t context,
								rocprofiler_user_data_t user_data,
								rocprofiler_counter_flag_t flags,
								rocprofiler_counter_record_t *records,
								size_t *count);

/* --- Streamed counters: ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED -------------------------- */

rocprofiler_status_t rocprofiler_configure_spm_service(rocprofiler_context_id_t, rocprofiler_buffer_id_t,
						       rocprofiler_counter_config_id_t, uint64_t);
rocprofiler_status_t rocprofiler_spm_query_agent_configurations(rocprofiler_agent_id_t,
								rocprofiler_spm_available_configurations_cb_t, void *);
rocprofiler_status_t rocprofiler_spm_iterate_agent_supported_counters(rocprofiler_agent_id_t,
								      rocprofiler_available_counters_cb_t, void *);
rocprofiler_status_t rocprofiler_spm_create_counter_config(rocprofiler_agent_id_t, rocprofiler_counter_id_t *, size_t,
							   rocprofiler_spm_parameters_t **, size_t,
							   rocprofiler_counter_config_id_t *);
rocprofiler_status_t rocprofiler_spm_destroy_counter_config(rocprofiler_counter_config_id_t);
rocprofiler_status_t rocprofiler_spm_configure_callback_dispatch_service(
	rocprofiler_context_id_t, rocprofiler_spm_dispatch_counting_service_cb_t, void *,
	rocprofiler_spm_dispatch_counting_record_cb_t, void *);
rocprofiler_status_t rocprofiler_spm_configure_buffer_dispatch_service(
	rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_spm_dispatch_counting_service_cb_t, void *);

/* --- PC sampling: ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE ----------------------------------- */

rocprofiler_status_t rocprofiler_query_pc_sampling_agent_configurations(
	rocprofiler_agent_id_t, rocprofiler_available_pc_sampling_configurations_cb_t, void *);
rocprofiler_status_t rocprofiler_configure_pc_sampling_service(
	rocprofiler_context_id_t, rocprofiler_agent_id_t, rocprofiler_pc_sampling_method_t,
	rocprofiler_pc_sampling_unit_t, uint64_t, rocprofiler_buffer_id_t, int);

/* --- Thread trace: ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED -------------------------------- */

rocprofiler_status_t rocprofiler_configure_device_thread_trace_service(
	rocprofiler_context_id_t, rocprofiler_agent_id_t, rocprofiler_thread_trace_parameter_t *, size_t,
	rocprofiler_thread_trace_shader_data_callback_t, rocprofiler_user_data_t);
rocprofiler_status_t rocprofiler_configure_dispatch_thread_trace_service(
	rocprofiler_context_id_t, rocprofiler_agent_id_t, rocprofiler_thread_trace_parameter_t *, size_t,
	rocprofiler_thread_trace_dispatch_callback_t, rocprofiler_thread_trace_shader_data_callback_t, void *);
rocprofiler_status_t rocprofiler_thread_trace_decoder_create(rocprofiler_thread_trace_decoder_id_t *,
							     const char *);
void rocprofiler_thread_trace_decoder_destroy(rocprofiler_thread_trace_decoder_id_t);
rocprofiler_status_t rocprofiler_thread_trace_decoder_codeobj_load(rocprofiler_thread_trace_decoder_id_t,
								   uint64_t, uint64_t, uint64_t, const void *,
								   uint64_t);
rocprofiler_status_t rocprofiler_thread_trace_decoder_codeobj_unload(rocprofiler_thread_trace_decoder_id_t,
								     uint64_t);
rocprofiler_status_t rocprofiler_trace_decode(rocprofiler_thread_trace_decoder_id_t,
					      rocprofiler_thread_trace_decoder_callback_t, void *, uint64_t,
					      void *);
const char *rocprofiler_thread_trace_decoder_info_string(rocprofiler_thread_trace_decoder_id_t,
							 rocprofiler_thread_trace_decoder_info_t);

#ifdef __cplusplus
}
#endif

#endif
