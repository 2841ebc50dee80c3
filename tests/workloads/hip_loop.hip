// hip_loop call|arguments|stream|launch|graph N: N calls with no argument, with five or on a stream, N
// launches, or N / 4,096 launches of a graph of 4,096 kernels. The waits for the GPU are not measured.
// hip_loop sleep N: the CPU time of all threads, while it sleeps N ms after using five streams.
#include <hip/hip_runtime.h>

#include <string>

#include "bench.h"

#define CHECK(call) ((call) == hipSuccess ? (void)0 : abort())

constexpr long burst = 1000, nodes = 4096;

__global__ void step()
{
}

static uint64_t calls(long n)
{
	uint64_t sum = 0;

	for (long i = 0; i < n; i++)
		sum += hipPeekAtLastError();
	return sum;
}

static uint64_t calls_with_arguments(long n)
{
	uint64_t sum = 0;

	for (long i = 0; i < n; i++)
		sum += hipCreateChannelDesc(8, 8, 8, i & 8, hipChannelFormatKindFloat).w;
	return sum;
}

static uint64_t calls_on_a_stream(long n)
{
	hipStreamCaptureStatus status;
	uint64_t sum = 0;

	for (long i = 0; i < n; i++)
		sum += hipStreamIsCapturing(nullptr, &status);
	return sum;
}

template <typename Submit> static void time_bursts(const char *name, long n, long each, Submit submit)
{
	cost total = {};

	n = n / each * each;
	CHECK(hipDeviceSynchronize());
	pause_if_asked();
	begin_counting();
	for (long launched = 0; launched < n; launched += each) {
		cost before = cost_so_far();
		submit();
		total = add_cost(total, cost_since(before));
		CALLGRIND_TOGGLE_COLLECT;
		CHECK(hipDeviceSynchronize());
		CALLGRIND_TOGGLE_COLLECT;
	}
	end_counting();
	report(name, n, 1, total, 0);
}

static void sleep_after_work(long milliseconds)
{
	for (int i = 0; i < 4; i++) {
		hipStream_t stream;

		CHECK(hipStreamCreate(&stream));
		step<<<1, 1, 0, stream>>>();
	}
	CHECK(hipDeviceSynchronize());
	auto so_far = [] { return cost{read_clock(CLOCK_MONOTONIC), read_clock(CLOCK_PROCESS_CPUTIME_ID)}; };
	cost before = so_far();
	usleep(1000 * milliseconds);
	cost after = so_far();
	report("sleep", milliseconds, 1, {after.wall_ns - before.wall_ns, after.cpu_ns - before.cpu_ns}, 0);
}

int main(int argc, char **argv)
{
	std::string mode = argc > 1 ? argv[1] : "";
	long n = positive_arg(argc, argv, 2, 100000);
	hipGraphExec_t executable;
	hipStream_t stream;
	hipGraph_t graph;
	auto launch = [&](long count) {
		for (long i = 0; i < count; i++)
			step<<<1, 1, 0, stream>>>();
	};

	if (mode == "call" || mode == "arguments" || mode == "stream") {
		loop_fn loop = mode == "call" ? calls : mode == "stream" ? calls_on_a_stream : calls_with_arguments;

		run_loop(argv[1], loop, n, positive_arg(argc, argv, 3, 1));
		return 0;
	}
	CHECK(hipStreamCreate(&stream));
	launch(1); // starts the profiler
	if (mode == "sleep") {
		sleep_after_work(n);
	} else if (mode == "launch") {
		launch(burst);
		time_bursts("launch", n, burst, [&] { launch(burst); });
	} else {
		CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
		launch(nodes);
		CHECK(hipStreamEndCapture(stream, &graph));
		CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
		CHECK(hipGraphLaunch(executable, stream));
		time_bursts("graph", n, nodes, [&] { CHECK(hipGraphLaunch(executable, stream)); });
	}
}
