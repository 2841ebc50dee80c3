// hip_launches streams|idle|paused|copies: launches that do and do not lead to a kernel.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)))
#define CHECK(call) REQUIRE((call) == hipSuccess)

__global__ void first() {}
__global__ void second() {}

static hipStream_t new_stream()
{
	hipStream_t stream;

	CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	return stream;
}

static hipError_t launch(void (*kernel)(), hipStream_t stream, unsigned blocks = 1, unsigned threads = 64)
{
	void *no_arguments[1] = {};

	return hipLaunchKernel((const void *)kernel, blocks, threads, no_arguments, 0, stream);
}

// Ten kernels on one stream and then seven on another, with the GPU mostly idle.
static void streams()
{
	for (int i = 0; i < 10; i++) {
		CHECK(launch(first, nullptr));
		usleep(2000);
	}
	hipStream_t stream = new_stream();
	for (int i = 0; i < 7; i++)
		CHECK(launch(second, stream));
}

// Launches that submit nothing: three that are refused, and three that a capture takes, on two streams.
static void idle()
{
	hipStream_t stream = new_stream(), joined = new_stream();
	hipEvent_t event;
	hipGraph_t graph;

	REQUIRE(launch(first, stream, 1, 1 << 20) != hipSuccess && launch(nullptr, stream) != hipSuccess);
	REQUIRE(launch(first, stream, 0) != hipSuccess);
	CHECK(hipEventCreate(&event));
	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	CHECK(launch(first, stream));
	CHECK(hipEventRecord(event, stream));
	CHECK(hipStreamWaitEvent(joined, event, 0));
	CHECK(launch(second, joined));
	CHECK(hipEventRecord(event, joined));
	CHECK(hipStreamWaitEvent(stream, event, 0));
	CHECK(launch(first, stream));
	CHECK(hipStreamEndCapture(stream, &graph));
	streams();
}

// The trace has a launch, and nothing of the capture that took it.
static void paused()
{
	hipStream_t stream = new_stream();
	hipGraph_t graph;

	roctxProfilerPause(0);
	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	roctxProfilerResume(0);
	CHECK(launch(first, stream));
	roctxProfilerPause(0);
	CHECK(hipStreamEndCapture(stream, &graph));
}

// HIP does the fill and the copy within the GPU with kernels of its own.
static void copies()
{
	void *one, *other;

	CHECK(hipMalloc(&one, 1 << 20));
	CHECK(hipMalloc(&other, 1 << 20));
	roctxRangePush("copies");
	CHECK(hipMemset(one, 1, 1 << 20));
	for (int i = 0; i < 3; i++)
		CHECK(hipMemcpy(other, one, 1 << 18, hipMemcpyDeviceToDevice));
	roctxRangePop();
	CHECK(launch(first, nullptr));
}

int main(int argc, char **argv)
{
	std::string mode = argc > 1 ? argv[1] : "";

	(mode == "streams" ? streams : mode == "idle" ? idle : mode == "paused" ? paused : copies)();
	CHECK(hipDeviceSynchronize());
}
