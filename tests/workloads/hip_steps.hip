// hip_steps STEPS WORKGROUPS: a solver's time steps. Each is a range, in which it copies parameters in,
// launches 20 kernels of that size, and waits for a result. The size sets how long a kernel runs.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include "bench.h"

#define CHECK(call) ((call) == hipSuccess ? (void)0 : abort())

constexpr int kernels_per_step = 20, workgroup = 64;
constexpr size_t copied_bytes = 4096;

__global__ void relax(float *cells, float rate)
{
	cells[blockIdx.x * workgroup + threadIdx.x] *= rate;
}

int main(int argc, char **argv)
{
	long steps = positive_arg(argc, argv, 1, 1000), workgroups = positive_arg(argc, argv, 2, 1);
	float *host, *cells;
	hipStream_t stream;

	CHECK(hipStreamCreate(&stream));
	CHECK(hipHostMalloc(&host, copied_bytes));
	CHECK(hipMalloc(&cells, copied_bytes + workgroups * workgroup * sizeof *cells));
	cost start = cost_so_far();
	for (long step = 0; step < steps; step++) {
		roctxRangePushA("step");
		CHECK(hipMemcpyAsync(cells, host, copied_bytes, hipMemcpyHostToDevice, stream));
		for (int i = 0; i < kernels_per_step; i++)
			relax<<<workgroups, workgroup, 0, stream>>>(cells, 0.5f);
		CHECK(hipMemcpyAsync(host, cells, copied_bytes, hipMemcpyDeviceToHost, stream));
		CHECK(hipStreamSynchronize(stream));
		roctxRangePop();
	}
	report("steps", steps, 1, cost_since(start), 0);
}
