// hip_memory MODE: twenty steps with a planted use of memory, or with kernels of known shapes.
//
//   pageable, pinned, registered  each step copies 4 MiB and then 1 KiB of that sort of host memory to
//                                 the GPU, and the 4 MiB back
//   leak                          each step allocates 64 MiB in the range "grow" and keeps them, and
//                                 allocates 32 MiB in "scratch" that another thread frees
//   steady                        the same, but the 64 MiB are allocated before the first step
//   paused                        as leak, with the frees made while collection is paused
//   shapes                        kernels whose occupancy is limited in different ways
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <cstdlib>
#include <string>
#include <thread>

static const int STEPS = 20;
static const size_t MIB = 1 << 20;

static void check(hipError_t status)
{
	if (status != hipSuccess)
		exit(1);
}

extern "C" __global__ void plain() {}
extern "C" __global__ void with_lds() {}
extern "C" __global__ void small_grid() {}

// Naming a register makes the compiler reserve all up to it.
extern "C" __global__ __launch_bounds__(256) void with_registers()
{
#ifdef __HIP_DEVICE_COMPILE__
	asm volatile("" ::: "v127");
#endif
}

static void *allocate(const char *range, size_t bytes)
{
	void *memory;

	roctxRangePush(range);
	check(hipMalloc(&memory, bytes));
	roctxRangePop();
	return memory;
}

static void copy(const std::string &mode)
{
	void *device = allocate("buffers", 4 * MIB), *host = calloc(4, MIB);

	if (mode == "pinned")
		check(hipHostMalloc(&host, 4 * MIB));
	if (mode == "registered")
		check(hipHostRegister(host, 4 * MIB, 0));
	for (int step = 0; step < STEPS; step++) {
		check(hipMemcpy(device, host, 4 * MIB, hipMemcpyHostToDevice));
		check(hipMemcpyAsync(device, (char *)host + 4096, 1024, hipMemcpyDefault, 0));
		plain<<<1, 64>>>();
		check(hipMemcpyDtoH(host, device, 4 * MIB));
	}
}

static void grow(const std::string &mode)
{
	// HIP allocates memory of its own at the first launch.
	plain<<<1, 64>>>();
	for (int step = 0; step < STEPS && mode == "steady"; step++)
		allocate("grow", 64 * MIB);
	for (int step = 0; step < STEPS; step++) {
		if (mode != "steady")
			allocate("grow", 64 * MIB);
		void *scratch = allocate("scratch", 32 * MIB);

		plain<<<1, 64>>>();
		check(hipDeviceSynchronize());
		if (mode == "paused")
			roctxProfilerPause(0);
		std::thread([=] { check(hipFree(scratch)); }).join();
		if (mode == "paused")
			roctxProfilerResume(0);
	}
}

static void launch_shapes()
{
	plain<<<dim3(64, 32), dim3(64, 4)>>>();
	plain<<<1, 64>>>();
	with_lds<<<2048, 256, 20000>>>();
	with_registers<<<2048, 256>>>();
	small_grid<<<26, 256>>>();
}

int main(int argc, char **argv)
{
	std::string mode = argc > 1 ? argv[1] : "";

	if (mode == "shapes")
		launch_shapes();
	else if (mode == "leak" || mode == "steady" || mode == "paused")
		grow(mode);
	else
		copy(mode);
	check(hipDeviceSynchronize());
}
