// Gives handles, agents, sizes, versions and counters' dimensions the six comparison operators.
#ifndef ROCPROF_RS_SDK_CXX_OPERATORS_HPP
#define ROCPROF_RS_SDK_CXX_OPERATORS_HPP

#include "handles.hpp"

#include <string_view>
#include <tuple>

#define ROCPROF_RS_OPERATOR(Type, sign)                                                  \
	inline bool operator sign(const Type &left, const Type &right)                   \
	{                                                                                \
		return rocprof_rs_sort_key(left) sign rocprof_rs_sort_key(right);        \
	}

// Compares values of a type by the listed expressions of `it`, in their order.
#define ROCPROF_RS_ORDER_BY(Type, ...)                                                           \
	inline auto rocprof_rs_sort_key(const Type &it) { return std::make_tuple(__VA_ARGS__); } \
	ROCPROF_RS_OPERATOR(Type, ==)                                                            \
	ROCPROF_RS_OPERATOR(Type, !=)                                                            \
	ROCPROF_RS_OPERATOR(Type, <)                                                             \
	ROCPROF_RS_OPERATOR(Type, <=)                                                            \
	ROCPROF_RS_OPERATOR(Type, >)                                                             \
	ROCPROF_RS_OPERATOR(Type, >=)

#define ROCPROF_RS_ORDER_BY_HANDLE(Type) ROCPROF_RS_ORDER_BY(Type, it.handle)

ROCPROF_RS_HANDLES(ROCPROF_RS_ORDER_BY_HANDLE)
ROCPROF_RS_ORDER_BY(rocprofiler_agent_v0_t, it.id.handle)
ROCPROF_RS_ORDER_BY(rocprofiler_dim3_t, uint64_t{it.x} * it.y * it.z, it.x, it.y, it.z)
ROCPROF_RS_ORDER_BY(rocprofiler_version_triplet_t, it.major, it.minor, it.patch)
ROCPROF_RS_ORDER_BY(rocprofiler_counter_dimension_info_t, std::string_view(it.dimension_name), it.index)
ROCPROF_RS_ORDER_BY(rocprofiler_counter_record_dimension_info_t, it.id, it.instance_size,
		    std::string_view(it.name))
ROCPROF_RS_ORDER_BY(rocprofiler_counter_record_dimension_instance_info_t, it.instance_id, it.counter_id)

#undef ROCPROF_RS_ORDER_BY_HANDLE
#undef ROCPROF_RS_ORDER_BY
#undef ROCPROF_RS_OPERATOR

#endif
