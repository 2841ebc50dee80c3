// hip_ranges [held]: launches in nested ranges, with no synchronizing before the end. The number of
// workgroups shows in which range a kernel was launched. With `held`, the steps' kernels cannot
// start until the last range has ended.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <unistd.h>

static void check(hipError_t status)
{
	if (status != hipSuccess)
		exit(1);
}

namespace mesh {
template <int block, class Body> __global__ void launch(Body body)
{
	body(threadIdx.x);
}

template <class Body> void for_each(int workgroups, Body body)
{
	launch<64><<<workgroups, 64>>>([=] __device__(int cell) { body(cell); });
}
} // namespace mesh

__global__ void narrow(_Float16 *halves)
{
	halves[threadIdx.x] = 0;
}

struct Range {
	explicit Range(const char *name) { roctxRangePush(name); }
	~Range() { roctxRangePop(); }
};

static void solve(int workgroups, float *cells)
{
	Range range("solve");

	mesh::for_each(workgroups, [=] __device__(int cell) { cells[cell] = 1; });
}

static std::atomic<bool> is_released;

static void hold(hipStream_t, hipError_t, void *)
{
	while (!is_released)
		usleep(200);
}

int main(int argc, char **argv)
{
	constexpr size_t bytes = 8 << 20;
	float *cells, *pinned;

	check(hipMalloc(&cells, bytes));
	check(hipHostMalloc(&pinned, bytes));
	narrow<<<1, 64>>>((_Float16 *)cells);
	check(hipDeviceSynchronize());
	{
		Range range("setup");

		check(hipMemcpyAsync(cells, pinned, bytes, hipMemcpyHostToDevice));
		solve(2, cells);
	}
	if (argc > 1 && !strcmp(argv[1], "held"))
		check(hipStreamAddCallback(nullptr, hold, nullptr, 0));
	for (int step = 0; step < 5; step++) {
		Range range("step");

		mesh::for_each(3, [=] __device__(int cell) { cells[cell] += 2; });
		solve(4, cells);
		solve(4, cells);
	}
	is_released = true;
	check(hipDeviceSynchronize());
}
