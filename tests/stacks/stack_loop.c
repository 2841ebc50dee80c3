/* stack_loop STACKS N THREADS: N cheap HIP calls that have stacks, each 30 frames below the loop, from
 * STACKS distinct stacks in turn. */
#include "../workloads/bench.h"
#include <hip/hip_runtime_api.h>

enum { FRAMES = 30 };

static long stacks;

/* Each bit of the path chooses between two calls. */
__attribute__((noinline, disable_tail_calls, nomerge)) static uint64_t descend(int frames, long path)
{
	if (frames == 1)
		return hipFree(NULL);
	if (path & 1)
		return descend(frames - 1, path >> 1) + 1;
	return descend(frames - 1, path >> 1) * 3;
}

static uint64_t calls(long n)
{
	uint64_t sum = 0;

	for (long i = 0, path = 0; i < n; i++, path = path + 1 == stacks ? 0 : path + 1)
		sum += descend(FRAMES, path);
	return sum;
}

int main(int argc, char **argv)
{
	stacks = positive_arg(argc, argv, 1, 1);
	run_loop("stacks", calls, positive_arg(argc, argv, 2, 100000), positive_arg(argc, argv, 3, 1));
}
