// Uses the C++ helpers and the macros as Kineto, rocmProfileData and rocprofiler-systems do.
#define __HIP_PLATFORM_AMD__
#include <rocprofiler-sdk/cxx/hash.hpp>
#include <rocprofiler-sdk/cxx/name_info.hpp>
#include <rocprofiler-sdk/cxx/operators.hpp>
#include <rocprofiler-sdk/cxx/version.hpp>
#include <rocprofiler-sdk/marker/api_id.h>

#include <iostream>
#include <set>
#include <stdexcept>
#include <unordered_set>

#if !ROCPROFILER_IS_ROCPROFILER_SDK || ROCPROFILER_SDK_VERSION < ROCPROFILER_SDK_COMPUTE_VERSION(1, 0, 0)
#error "the version macros do not work in the preprocessor"
#endif

static_assert(hipMemcpyHostToDevice == 1, "HIP's declarations come with the SDK's");

namespace sdk = rocprofiler::sdk;

int main()
{
	const sdk::callback_name_info calls = sdk::get_callback_tracing_names();
	const auto hip = ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API;
	std::cout << calls.at(hip) << ' ' << calls.at(hip, ROCPROFILER_HIP_RUNTIME_API_ID_hipMalloc) << '\n';
	for (const auto *kind : calls.items())
		for (auto [number, name] : kind->items())
			if (*name == "roctxRangePop")
				std::cout << (*kind)() << ' ' << (number == ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop) << '\n';

	auto records = sdk::get_buffer_tracing_names<const char *>();
	const auto copy = ROCPROFILER_BUFFER_TRACING_MEMORY_COPY;
	std::cout << records[copy][ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE] << ' ' << (records[copy].value == copy)
		  << (records.size() == ROCPROFILER_BUFFER_TRACING_LAST) << '\n';
	try {
		sdk::get_buffer_tracing_names<std::string>().at(copy, 1000);
	} catch (const std::out_of_range &) {
		std::cout << "out of range\n";
	}

	const std::unordered_set<rocprofiler_agent_id_t> agents{{7}, {8}, {7}};
	const std::set<rocprofiler_dim3_t> sizes{{2, 1, 1}, {1, 65536, 65536}, {1, 1, 3}, {2, 1, 1}};
	std::cout << agents.size() << agents.count({8}) << agents.count({9});
	for (rocprofiler_dim3_t size : sizes)
		std::cout << ' ' << size.z;

	constexpr auto version = sdk::version::compute_version_triplet(10402);
	static_assert(version.major == 1 && version.minor == 4 && version.patch == 2);
	std::cout << ' ' << (version < sdk::version::compute_version_triplet<1000>(1010000)) << '\n';
}
