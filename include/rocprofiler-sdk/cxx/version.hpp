// Unpacks a version, such as the one that rocprofiler_configure gets.
#ifndef ROCPROF_RS_SDK_CXX_VERSION_HPP
#define ROCPROF_RS_SDK_CXX_VERSION_HPP

#include "../rocprofiler.h"

namespace rocprofiler::sdk::version {

// Reads `packed` as three digits in that base, so 10402 is 1.4.2.
template <uint64_t base = 100>
constexpr rocprofiler_version_triplet_t compute_version_triplet(uint64_t packed)
{
	return {uint32_t(packed / base / base), uint32_t(packed / base % base), uint32_t(packed % base)};
}

} // namespace rocprofiler::sdk::version

#endif
