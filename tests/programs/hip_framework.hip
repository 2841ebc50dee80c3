// hip_framework threads|graphs|steps: launches work as frameworks do, away from the ranges that it
// belongs to. The number of workgroups tells the kernels apart.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <cstdlib>
#include <future>
#include <string>
#include <thread>

static hipStream_t stream;

static void check(hipError_t status)
{
	if (status != hipSuccess)
		exit(1);
}

__global__ void work() {}
__global__ void checkpoint() {}

struct Range {
	explicit Range(const std::string &name) { roctxRangePush(name.c_str()); }
	~Range() { roctxRangePop(); }
};

static void launch(int workgroups, hipStream_t on = stream)
{
	work<<<workgroups, 64, 0, on>>>();
}

static void launch_in(const char *name, int workgroups, hipStream_t on = stream)
{
	Range range(name);

	launch(workgroups, on);
}

static void launch_from_a_thread(int workgroups)
{
	std::thread(launch, workgroups, stream).join();
}

// Keeps a range open on a thread of its own.
struct Loader {
	std::promise<void> has_pushed, may_pop;
	std::thread thread{[this] {
		Range range("load");

		has_pushed.set_value();
		may_pop.get_future().wait();
	}};

	Loader() { has_pushed.get_future().wait(); }

	~Loader()
	{
		may_pop.set_value();
		thread.join();
	}
};

static void threads()
{
	launch_from_a_thread(1);
	{
		Range train("train");

		launch_from_a_thread(2);
		{
			// More than a thread's first stack holds.
			Range around[] = {
#define FOUR Range("layer"), Range("layer"), Range("layer"), Range("layer")
				FOUR, FOUR, FOUR, FOUR};
			Range backward("backward");

			launch_from_a_thread(3);
		}
		std::thread(launch_in, "own", 4, stream).join();
		Loader loader;
		launch_from_a_thread(5);
		launch(6);
	}
	Loader loader;
	launch(7);
	launch_from_a_thread(8);
	check(hipStreamSynchronize(stream));
}

static void graphs(bool has_branch)
{
	hipStream_t side = stream;
	hipEvent_t fork, join;
	hipGraph_t graph;
	hipGraphExec_t executable;
	char *memory;

	check(hipMalloc(&memory, 4096));
	if (has_branch)
		check(hipStreamCreate(&side));
	check(hipEventCreate(&fork));
	check(hipEventCreate(&join));
	{
		Range model("model");

		check(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
		launch(1);
		for (auto name : {"encoder", "decoder"}) {
			Range part(name);

			launch_in("attention", 2);
			check(hipMemsetAsync(memory, 0, 4096, stream));
			launch(name[0] == 'e' ? 3 : 4);
		}
		if (has_branch) {
			check(hipEventRecord(fork, stream));
			check(hipStreamWaitEvent(side, fork, 0));
		}
		launch_in("reduce", 5, side);
		{
			Range backward("backward");

			launch_from_a_thread(6);
		}
		if (has_branch) {
			check(hipEventRecord(join, side));
			check(hipStreamWaitEvent(stream, join, 0));
		}
		check(hipStreamEndCapture(stream, &graph));
	}
	check(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	check(hipGraphDestroy(graph));
	for (int replay = 0; replay < 2; replay++) {
		Range serve("serve");

		check(hipGraphLaunch(executable, stream));
		check(hipStreamSynchronize(stream));
	}
	check(hipGraphLaunch(executable, stream));
	check(hipStreamSynchronize(stream));
	check(hipGraphExecDestroy(executable));
}

// The host never waits in a step. The first has more work, and the twelfth has another kernel.
static void steps()
{
	launch(1);
	check(hipStreamSynchronize(stream));
	Range train("train");

	for (int step = 100; step < 120; step++) {
		Range range("ProfilerStep#" + std::to_string(step));

		launch(step == 100 ? 16 : 4);
		if (step == 111)
			checkpoint<<<200, 64, 0, stream>>>();
	}
	check(hipStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
	std::string mode = argv[1];

	check(hipStreamCreate(&stream));
	if (mode == "threads")
		threads();
	else if (mode == "graphs")
		graphs(argc > 2);
	else
		steps();
}
