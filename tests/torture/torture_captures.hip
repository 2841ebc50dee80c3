// Four threads launch kernels and one forks children, until a line of input arrives. It prints `done`
// when they have started, and again when they have ended. It fails if a call or a child does, if a
// call changes errno in a way that none does untraced, or if a copy comes back with other bytes.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : (dprintf(2, "line %d failed\n", __LINE__), _exit(1)))
#define CHECK(call) REQUIRE((call) == hipSuccess)

__global__ void work() {}

static std::atomic<bool> is_stopped;
static std::atomic<int> running;

static void launch_kernels()
{
	void *no_arguments[1] = {}, *memory;
	hipStream_t stream;

	CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	CHECK(hipMalloc(&memory, sizeof(long)));
	for (long round = 0; !is_stopped; running += ++round == 1) {
		long returned = round;

		errno = ENOTTY;
		roctxRangePush("round");
		REQUIRE(errno == ENOTTY);
		for (int kernel = 0; kernel < 4; kernel++)
			CHECK(hipLaunchKernel((const void *)work, 1, 64, no_arguments, 0, stream));
		if (round % 16 == 0) {
			returned = -1;
			CHECK(hipMemcpyAsync(memory, &round, sizeof round, hipMemcpyHostToDevice, stream));
			CHECK(hipMemcpyAsync(&returned, memory, sizeof round, hipMemcpyDeviceToHost, stream));
		}
		usleep(1000);
		CHECK(hipStreamSynchronize(stream));
		REQUIRE(returned == round && roctxRangePop() == 0);
	}
}

// Every other child is killed in the middle of its work.
static void fork_children()
{
	for (long number = 0; !is_stopped; number++) {
		int status, is_killed = number % 2;
		pid_t child = fork();

		if (!child) {
			for (int mark = 0; mark < 20 || is_killed; mark++) {
				roctxMark("child");
				usleep(500);
			}
			_exit(0);
		}
		usleep(20000);
		if (is_killed)
			kill(child, SIGKILL);
		REQUIRE(waitpid(child, &status, 0) == child && status == (is_killed ? SIGKILL : 0));
		usleep(100000);
	}
}

int main()
{
	std::vector<std::thread> threads;

	while (threads.size() < 4)
		threads.emplace_back(launch_kernels);
	while (running < 4)
		usleep(1000);
	threads.emplace_back(fork_children);
	dprintf(1, "done\n");
	getchar();
	is_stopped = true;
	for (std::thread &thread : threads)
		thread.join();
	dprintf(1, "done\n");
}
