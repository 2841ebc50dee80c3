// hip_service [REQUEST...]: does what each argument asks, or without any, what each line of its input
// asks. After each line it prints `done T`, with CLOCK_BOOTTIME. It prints that line first too.
//
//   first N, second N     launches that kernel N times, and waits for it
//   graph N               replays a graph of three kernels, which is made at the first request
//   copy                  copies a mebibyte to the GPU
//   push NAME, pop        opens or closes a range
//   mark NAME             leaves a marker
//   pause, resume         calls roctxProfilerPause or roctxProfilerResume
//   sleep MS              sleeps
//   steps N MS            takes N steps, each with a kernel, and MS milliseconds in the range "load"
//   loop MS, halt         takes such steps on another thread, or stops that
//   fork                  forks a child that leaves the marker "forked"
//   shell COMMAND         runs the command, in which $SERVICE is this program
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)))
#define CHECK(call) REQUIRE((call) == hipSuccess)

__global__ void first() {}
__global__ void second() {}

static hipStream_t stream;

static void launch(void (*kernel)(), long count)
{
	void *no_arguments[1] = {};

	while (count--)
		CHECK(hipLaunchKernel((const void *)kernel, 64, 64, no_arguments, 0, stream));
}

static void replay(long count)
{
	static hipGraphExec_t executable;
	hipGraph_t graph;

	if (!executable) {
		CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
		launch(second, 3);
		CHECK(hipStreamEndCapture(stream, &graph));
		CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	}
	while (count--)
		CHECK(hipGraphLaunch(executable, stream));
}

static void copy()
{
	std::vector<char> bytes(1 << 20);
	void *memory;

	CHECK(hipMalloc(&memory, bytes.size()));
	CHECK(hipMemcpy(memory, bytes.data(), bytes.size(), hipMemcpyHostToDevice));
	CHECK(hipFree(memory));
}

static void step(long milliseconds)
{
	static long number;

	roctxRangePush(("step " + std::to_string(++number)).c_str());
	roctxRangePush("load");
	usleep(1000 * milliseconds);
	roctxRangePop();
	launch(first, 1);
	CHECK(hipStreamSynchronize(stream));
	roctxRangePop();
}

static void fork_a_child()
{
	int status;
	pid_t child = fork();

	if (!child) {
		roctxMark("forked");
		_exit(0);
	}
	REQUIRE(waitpid(child, &status, 0) == child && !status);
}

static void serve(const std::string &request)
{
	static std::thread *looping;
	static std::atomic<bool> is_halted;
	std::string verb = request.substr(0, request.find(' ')), text = request.substr(request.find(' ') + 1);
	long number = 0, other = 0;

	std::istringstream(text) >> number >> other;
	if (verb == "first" || verb == "second" || verb == "graph") {
		verb == "graph" ? replay(number) : launch(verb == "first" ? first : second, number);
		CHECK(hipStreamSynchronize(stream));
	} else if (verb == "copy") {
		copy();
	} else if (verb == "push") {
		roctxRangePush(text.c_str());
	} else if (verb == "pop") {
		roctxRangePop();
	} else if (verb == "mark") {
		roctxMark(text.c_str());
	} else if (verb == "pause" || verb == "resume") {
		(verb == "pause" ? roctxProfilerPause : roctxProfilerResume)(0);
	} else if (verb == "sleep") {
		usleep(1000 * number);
	} else if (verb == "steps") {
		while (number--)
			step(other);
	} else if (verb == "loop") {
		is_halted = false;
		looping = new std::thread([=] {
			while (!is_halted)
				step(number);
		});
	} else if (verb == "halt") {
		is_halted = true;
		looping->join();
	} else if (verb == "fork") {
		fork_a_child();
	} else {
		REQUIRE(verb == "shell" && !system(text.c_str()));
	}
}

static void say_done()
{
	timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	dprintf(1, "done %ld\n", now.tv_sec * 1000000000 + now.tv_nsec);
}

int main(int count, char **words)
{
	setenv("SERVICE", words[0], 1);
	CHECK(hipStreamCreate(&stream));
	for (int index = 1; index < count; index++)
		serve(words[index]);
	if (count > 1)
		return 0;
	say_done();
	for (std::string line; std::getline(std::cin, line); say_done())
		serve(line);
}
