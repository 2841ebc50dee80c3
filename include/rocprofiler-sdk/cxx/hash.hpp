// Lets handles be the keys of unordered containers, together with operators.hpp.
#ifndef ROCPROF_RS_SDK_CXX_HASH_HPP
#define ROCPROF_RS_SDK_CXX_HASH_HPP

#include "handles.hpp"

#include <functional>

#define ROCPROF_RS_HASH(Type)                                                  \
	template <> struct std::hash<Type> {                                   \
		size_t operator()(Type key) const noexcept { return key.handle; } \
	};
ROCPROF_RS_HANDLES(ROCPROF_RS_HASH)
#undef ROCPROF_RS_HASH

#endif
