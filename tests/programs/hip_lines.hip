// hip_lines [stuck]: launches work from several lines, and prints each line's number by its name.
// The number of workgroups tells the kernels apart. If stuck, its last wait never ends.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <unistd.h>

#define AT(name, ...)                                   \
	do {                                            \
		printf("%s %d\n", name, __LINE__);      \
		fflush(stdout);                         \
		__VA_ARGS__;                            \
		if (hipGetLastError() != hipSuccess)    \
			exit(1);                        \
	} while (0)

__global__ void relax() {}
__global__ void reduce() {}

static inline __attribute__((always_inline)) void sweep(int workgroups)
{
	AT("sweep", relax<<<workgroups, 64>>>());
}

__attribute__((noinline)) void step()
{
	for (int i = 0; i < 3; i++) {
		AT("step", sweep(1));
	}
	AT("residual", reduce<<<2, 64>>>());
}

static void block(hipStream_t, hipError_t, void *)
{
	for (;;)
		pause();
}

int main(int argc, char **)
{
	AT("warm_up", sweep(3));
	for (int i = 0; i < 5; i++) {
		AT("loop", step());
	}
	if (argc > 1)
		AT("block", (void)hipStreamAddCallback(nullptr, block, nullptr, 0));
	AT("wait", (void)hipDeviceSynchronize());
}
