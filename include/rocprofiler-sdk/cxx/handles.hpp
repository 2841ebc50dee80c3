// Lists the types that hold nothing but a `handle`, for operators.hpp and hash.hpp.
#ifndef ROCPROF_RS_SDK_CXX_HANDLES_HPP
#define ROCPROF_RS_SDK_CXX_HANDLES_HPP

#include "../rocprofiler.h"

#ifdef ROCPROF_RS_HAS_HSA_HEADER
#include <hsa/hsa_ext_amd.h>
#define ROCPROF_RS_AMD_HSA_HANDLES(each) each(hsa_amd_memory_pool_s)
#else
#define ROCPROF_RS_AMD_HSA_HANDLES(each)
#endif

#define ROCPROF_RS_HANDLES(each)                    \
	each(rocprofiler_address_t)                 \
	each(rocprofiler_agent_id_t)                \
	each(rocprofiler_buffer_id_t)               \
	each(rocprofiler_callback_thread_t)         \
	each(rocprofiler_context_id_t)              \
	each(rocprofiler_counter_config_id_t)       \
	each(rocprofiler_counter_id_t)              \
	each(rocprofiler_graph_exec_id_t)           \
	each(rocprofiler_graph_node_id_t)           \
	each(rocprofiler_queue_id_t)                \
	each(rocprofiler_stream_id_t)               \
	each(rocprofiler_thread_trace_decoder_id_t) \
	each(hsa_agent_s)                           \
	each(hsa_executable_s)                      \
	each(hsa_region_s)                          \
	each(hsa_signal_s)                          \
	ROCPROF_RS_AMD_HSA_HANDLES(each)

#endif
