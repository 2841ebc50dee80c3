// Kernels for programs in any language. The number of workgroups tells the launches apart.
#include <hip/hip_runtime.h>

#include <cstdlib>

__global__ void work() {}

extern "C" hipStream_t make_stream()
{
	hipStream_t stream;

	if (hipStreamCreate(&stream) != hipSuccess)
		abort();
	return stream;
}

extern "C" void launch(hipStream_t stream, int workgroups)
{
	work<<<workgroups, 1, 0, stream>>>();
}
