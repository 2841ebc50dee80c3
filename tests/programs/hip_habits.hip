// hip_habits MODE [ARGUMENT]: ways of using HIP. A kernel's grid says who launched it.
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <string>
#include <thread>
#include <vector>

#define REQUIRE(condition)                                                              \
	do {                                                                            \
		if (!(condition)) {                                                     \
			fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #condition); \
			exit(1);                                                        \
		}                                                                       \
	} while (0)
#define CHECK(call) REQUIRE((call) == hipSuccess)

constexpr size_t copy_bytes = 4 << 20;

__global__ void step()
{
}

static void launch(unsigned x, unsigned y, hipStream_t stream)
{
	step<<<dim3(x, y), 1, 0, stream>>>();
}

static hipStream_t new_stream()
{
	hipStream_t stream;

	CHECK(hipStreamCreate(&stream));
	return stream;
}

static void make_calls(const char *code_object)
{
	std::string path = code_object, name = "scale";
	hipFunction_t function;
	hipModule_t module;
	float factor = 2;
	void *memory;

	CHECK(hipMalloc(&memory, 4096));
	printf("memory %p\n", memory);
	REQUIRE(hipSetDevice(-7) == hipErrorInvalidDevice);
	REQUIRE(hipGetLastError() == hipErrorInvalidDevice);
	errno = 1234;
	CHECK(hipGetLastError());
	REQUIRE(errno == 1234);
	REQUIRE(!strcmp(hipGetErrorName(hipErrorOutOfMemory), "hipErrorOutOfMemory"));
	REQUIRE(hipCreateChannelDesc(8, 16, 24, 32, hipChannelFormatKindFloat).w == 32);

	CHECK(hipModuleLoad(&module, path.data()));
	CHECK(hipModuleGetFunction(&function, module, name.data()));
	path.assign(path.size(), 'x');
	name.assign(name.size(), 'x');

	void *arguments[] = {&memory, &factor};
	roctxRangePush("solve");
	CHECK(hipModuleLaunchKernel(function, 3, 2, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
	roctxRangePop();
	CHECK(hipDeviceSynchronize());
	CHECK(hipFree(memory));
}

// Thread t launches grids of t by 1, 2, ... There are more streams than HIP has queues.
static void use_streams(unsigned launches)
{
	auto work = [launches](unsigned number, hipStream_t stream) {
		void *device, *host;

		CHECK(hipMalloc(&device, copy_bytes + number));
		CHECK(hipHostMalloc(&host, copy_bytes + number));
		roctxRangePush(std::to_string(number).c_str());
		for (unsigned i = 1; i <= launches; i++)
			launch(number, i, stream);
		CHECK(hipMemcpyAsync(device, host, copy_bytes + number, hipMemcpyHostToDevice, stream));
		roctxRangePop();
		CHECK(hipStreamSynchronize(stream));
	};
	std::vector<hipStream_t> streams;
	std::vector<std::thread> threads;

	for (int i = 0; i < 6; i++)
		streams.push_back(new_stream());
	streams.insert(streams.end(), {hipStreamPerThread, hipStreamPerThread, nullptr});
	// A thread's own stream goes with it, and HIP 7.2 crashes if the null stream was waiting for that.
	pthread_barrier_t all_done;
	pthread_barrier_init(&all_done, nullptr, streams.size());
	for (hipStream_t stream : streams)
		threads.emplace_back([&, stream, number = threads.size() + 1] {
			work(number, stream);
			pthread_barrier_wait(&all_done);
		});
	for (std::thread &thread : threads)
		thread.join();
	for (int i = 0; i < 6; i++)
		CHECK(hipStreamDestroy(streams[i]));
	// It may get the address of one that is gone.
	work(10, new_stream());
}

// Node n has a grid of n by `row`. Each follows the one that is `width` before it.
static hipGraphExec_t new_graph(unsigned nodes, unsigned width, unsigned row)
{
	std::vector<hipGraphNode_t> added(nodes);
	hipGraphExec_t executable;
	void *no_arguments[1] = {};
	hipGraph_t graph;

	CHECK(hipGraphCreate(&graph, 0));
	for (unsigned n = 0; n < nodes; n++) {
		hipKernelNodeParams node = {};

		node.func = (void *)step, node.gridDim = dim3(n + 1, row), node.blockDim = 1;
		node.kernelParams = no_arguments;
		CHECK(hipGraphAddKernelNode(&added[n], graph, n < width ? nullptr : &added[n - width],
					    n >= width, &node));
	}
	CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	return executable;
}

static void replay_graphs(unsigned nodes, unsigned width)
{
	hipGraphExec_t chain = new_graph(nodes, 1, 1), branches = new_graph(9, width, 2);
	hipStream_t stream = new_stream();

	for (int replay = 0; replay < 3; replay++) {
		CHECK(hipGraphLaunch(chain, stream));
		launch(1, 3, stream);
		CHECK(hipGraphLaunch(branches, stream));
		CHECK(hipDeviceSynchronize());
	}
}

// Only the grids of 1 by n are under a range whose name begins with "keep".
static void nest_ranges()
{
	hipStream_t stream = new_stream();

	launch(2, 1, stream);
	roctxRangePush("outer");
	launch(2, 2, stream);
	roctxRangePush("keep, this");
	launch(1, 1, stream);
	std::thread(launch, 1, 5, stream).join();
	roctxRangePush("inner");
	launch(1, 2, stream);
	roctxRangePop();
	roctxRangePush("keep, this");
	roctxRangePop();
	launch(1, 3, stream);
	roctxRangePop();
	launch(2, 4, stream);
	roctxRangePop();
	CHECK(hipStreamSynchronize(stream));

	roctx_range_id_t other = roctxRangeStart("Keep"), kept = roctxRangeStart("keep all");
	std::thread(launch, 1, 4, stream).join();
	CHECK(hipStreamSynchronize(stream));
	std::thread(roctxRangeStop, kept).join();
	launch(2, 5, stream);
	roctxRangeStop(other);
	CHECK(hipStreamSynchronize(stream));
}

int main(int argc, char **argv)
{
	std::string mode = argc > 1 ? argv[1] : "";

	if (mode == "calls")
		make_calls(argv[2]);
	else if (mode == "streams")
		use_streams(atoi(argv[2]));
	else if (mode == "graphs")
		replay_graphs(atoi(argv[2]), atoi(argv[3]));
	else if (mode == "ranges")
		nest_ranges();
	else
		return 2;
	return 0;
}
