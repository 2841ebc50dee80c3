// hip_graphs: instantiates three graphs, and launches them in another order.
//
// The first has 2 kernels. The second has a kernel, a copy and a kernel. The third has 1 kernel, and
// is instantiated after the first is destroyed. A kernel's grid is its node by its graph, both from 1.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call) \
	do { \
		if (hipError_t error = (call)) \
			exit(fprintf(stderr, "%s: error %d\n", #call, error) > 0); \
	} while (0)

// HIP before 7 gives a copy of this size to a copy engine.
static const size_t COPY_BYTES = 8 << 20;

__global__ void step() {}

static hipGraph_t capture(hipStream_t stream, unsigned graph, unsigned nodes, void *to, void *from)
{
	hipGraph_t captured;

	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	for (unsigned node = 1; node <= nodes; node++)
		if (to && node == 2)
			CHECK(hipMemcpyAsync(to, from, COPY_BYTES, hipMemcpyHostToDevice, stream));
		else
			step<<<dim3(node, graph), 1, 0, stream>>>();
	CHECK(hipStreamEndCapture(stream, &captured));
	return captured;
}

int main()
{
	hipGraphExec_t first, second, third;
	hipStream_t stream;
	void *host, *device;

	CHECK(hipStreamCreate(&stream));
	CHECK(hipHostMalloc(&host, COPY_BYTES));
	CHECK(hipMalloc(&device, COPY_BYTES));
	CHECK(hipGraphInstantiate(&first, capture(stream, 1, 2, nullptr, nullptr), nullptr, nullptr, 0));
	CHECK(hipGraphInstantiateWithFlags(&second, capture(stream, 2, 3, device, host), 0));
	for (hipGraphExec_t executable : {second, first, second}) {
		CHECK(hipGraphLaunch(executable, stream));
		CHECK(hipStreamSynchronize(stream));
	}
	if (hipGraphLaunch(nullptr, stream) == hipSuccess || hipGraphExecDestroy(nullptr) == hipSuccess)
		return 1;
	CHECK(hipGraphExecDestroy(first));
	CHECK(hipGraphInstantiate(&third, capture(stream, 3, 1, nullptr, nullptr), nullptr, nullptr, 0));
	CHECK(hipGraphLaunch(third, stream));
	CHECK(hipStreamSynchronize(stream));
	return 0;
}
