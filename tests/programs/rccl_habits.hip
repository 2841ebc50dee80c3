// rccl_habits [PART...]: the ways in which programs use RCCL, from one thread that drives two GPUs.
//
// Each part is a range. The program prints what RCCL answers to its wrong calls. If no part is named,
// it runs all of them.
#include "rccl_check.h"

#include <rocprofiler-sdk-roctx/roctx.h>

#include <cstring>
#include <unistd.h>

// RCCL gives a kernel one workgroup for the small count, and two for the large one.
enum { RANKS = 2, SMALL = 16, LARGE = 262144 };

using Ranks = ncclComm_t[RANKS];

static Ranks world, reversed;
static hipStream_t streams[RANKS];
static float *data[RANKS];

static void synchronize()
{
	for (hipStream_t stream : streams)
		CHECK(hipStreamSynchronize(stream));
}

template <typename Call> static void in_group(Call call)
{
	CHECK(ncclGroupStart());
	for (int gpu = 0; gpu < RANKS; gpu++)
		call(gpu);
	CHECK(ncclGroupEnd());
}

static ncclResult_t all_reduce(Ranks ranks, int gpu, size_t count)
{
	return ncclAllReduce(data[gpu], data[gpu], count, ncclFloat, ncclSum, ranks[gpu], streams[gpu]);
}

static void all_reduce_on_both(Ranks ranks, size_t count)
{
	in_group([&](int gpu) { CHECK(all_reduce(ranks, gpu, count)); });
}

static void every_operation()
{
	const size_t counts[RANKS][RANKS] = {{1, 2}, {3, 4}}, received[RANKS][RANKS] = {{1, 3}, {2, 4}}, places[] = {0, 8};

#define ON_BOTH(function, ...) in_group([&](int gpu) { CHECK(function(data[gpu], __VA_ARGS__, world[gpu], streams[gpu])); })
	ON_BOTH(ncclAllGather, data[gpu] + LARGE, 10, ncclHalf);
	ON_BOTH(ncclReduceScatter, data[gpu] + LARGE, 11, ncclDouble, ncclSum);
	ON_BOTH(ncclBroadcast, data[gpu], 12, ncclInt8, 1);
	ON_BOTH(ncclBcast, 13, ncclInt, 0);
	ON_BOTH(ncclReduce, data[gpu], 14, ncclBfloat16, ncclSum, 1);
	ON_BOTH(ncclGather, data[gpu] + LARGE, 15, ncclUint64, 0);
	ON_BOTH(ncclScatter, data[gpu] + LARGE, 16, ncclUint8, 1);
	ON_BOTH(ncclAllToAll, data[gpu] + LARGE, 17, ncclFloat);
	ON_BOTH(ncclAllToAllv, counts[gpu], places, data[gpu] + LARGE, received[gpu], places, ncclFloat);
}

static void messages()
{
	for (size_t count : {20, 21})
		in_group([&](int gpu) {
			CHECK(ncclSend(data[gpu], count, ncclChar, 1 - gpu, world[gpu], streams[gpu]));
			CHECK(ncclRecv(data[gpu] + LARGE, count, ncclChar, 1 - gpu, world[gpu], streams[gpu]));
		});
}

static void nested_groups()
{
	CHECK(ncclGroupStart());
	all_reduce_on_both(world, SMALL);
	all_reduce_on_both(world, 2 * SMALL);
	CHECK(ncclGroupEnd());
}

static void split()
{
	Ranks alone;

	in_group([&](int gpu) { CHECK(ncclCommSplit(world[gpu], 0, -gpu, &reversed[gpu], nullptr)); });
	in_group([&](int gpu) { CHECK(ncclCommSplit(world[gpu], gpu, 0, &alone[gpu], nullptr)); });
	all_reduce_on_both(reversed, SMALL);
	all_reduce_on_both(alone, SMALL);
	synchronize();
	for (ncclComm_t communicator : alone)
		CHECK(ncclCommDestroy(communicator));
}

// Each group has two communicators on one stream.
static void mixed_groups()
{
	for (bool is_world_large : {false, true})
		in_group([&](int gpu) {
			CHECK(all_reduce(world, gpu, is_world_large ? LARGE : SMALL));
			CHECK(all_reduce(reversed, gpu, is_world_large ? SMALL : LARGE));
		});
}

static void graphs()
{
	hipGraphExec_t replays[RANKS];

	for (hipStream_t stream : streams)
		CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
	mixed_groups();
	for (int gpu = 0; gpu < RANKS; gpu++) {
		hipGraph_t graph;
		CHECK(hipSetDevice(gpu));
		CHECK(hipStreamEndCapture(streams[gpu], &graph));
		CHECK(hipGraphInstantiate(&replays[gpu], graph, nullptr, nullptr, 0));
		CHECK(hipGraphDestroy(graph));
	}
	for (int replay = 0; replay < 3; replay++) {
		for (int gpu = 0; gpu < RANKS; gpu++) {
			// One rank's second replay is not traced.
			bool is_paused = replay == 1 && gpu == 1;
			CHECK(hipSetDevice(gpu));
			if (is_paused)
				roctxProfilerPause(0);
			CHECK(hipGraphLaunch(replays[gpu], streams[gpu]));
			if (is_paused)
				roctxProfilerResume(0);
		}
		synchronize();
	}
	for (hipGraphExec_t replay : replays)
		CHECK(hipGraphExecDestroy(replay));
}

// Only one rank makes these calls, and the all-reduce after them has the same number on both.
static void wrong_calls()
{
	Ranks none = {};
	int count;

	printf("count of none: %d\n", ncclCommCount(nullptr, &count));
	printf("end of no group: %d\n", ncclGroupEnd());
	printf("bad root: %d\n", ncclBroadcast(data[0], data[0], 1, ncclFloat, 7, world[0], streams[0]));
	printf("bad peer: %d\n", ncclSend(data[0], 1, ncclFloat, -5, world[0], streams[0]));
	CHECK(ncclGroupStart());
	printf("good call in a bad group: %d\n", all_reduce(world, 0, SMALL));
	printf("bad type: %d\n", ncclReduce(data[0], data[0], 1, ncclNumTypes, ncclSum, 0, world[0], streams[0]));
	printf("bad group: %s\n", ncclGetErrorString(ncclGroupEnd()));
	printf("destruction of none: %d\n", ncclCommDestroy(none[0]));
	printf("bad rank: %d\n", ncclCommInitRank(none, 2, ncclUniqueId{}, 2));
	all_reduce_on_both(world, SMALL);
}

// The other rank never comes, so the kernel ends only through the abort.
static void abort_in_collective()
{
	printf("lone call: %d\n", all_reduce(world, 0, SMALL));
	for (ncclComm_t &communicator : world) {
		printf("abort: %d\n", ncclCommAbort(communicator));
		communicator = nullptr;
	}
}

static void nonblocking()
{
	ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
	ncclUniqueId id;
	Ranks ranks;
	auto in_group_and_wait = [&](auto call) {
		CHECK(ncclGroupStart());
		for (int gpu = 0; gpu < RANKS; gpu++) {
			CHECK(hipSetDevice(gpu));
			CHECK(call(gpu) % ncclInProgress);
		}
		CHECK(ncclGroupEnd() % ncclInProgress);
		for (ncclComm_t communicator : ranks) {
			ncclResult_t state = ncclInProgress;
			for (; state == ncclInProgress; usleep(2000))
				CHECK(ncclCommGetAsyncError(communicator, &state));
			CHECK(state);
		}
	};

	config.blocking = 0;
	CHECK(ncclGetUniqueId(&id));
	in_group_and_wait([&](int gpu) { return ncclCommInitRankConfig(&ranks[gpu], RANKS, id, gpu, &config); });
	for (size_t count : {SMALL, LARGE})
		in_group_and_wait([&](int gpu) { return all_reduce(ranks, gpu, count); });
	// A first message needs a connection, so RCCL launches its kernel from a thread of its own.
	in_group_and_wait([&](int gpu) {
		return gpu ? ncclRecv(data[1], SMALL, ncclFloat, 0, ranks[1], streams[1])
			   : ncclSend(data[0], SMALL, ncclFloat, 1, ranks[0], streams[0]);
	});
	synchronize();
	for (ncclComm_t communicator : ranks)
		CHECK(ncclCommAbort(communicator));
}

static void first()
{
	all_reduce_on_both(world, SMALL);
}

static void part(char **chosen, const char *name, void (*run)())
{
	for (char **word = chosen; *chosen && strcmp(*word, name);)
		if (!*++word)
			return;
	roctxRangePush(name);
	run();
	synchronize();
	roctxRangePop();
}

int main(int, char **words)
{
	int version;

	CHECK(ncclGetVersion(&version));
	for (int gpu = 0; gpu < RANKS; gpu++) {
		CHECK(hipSetDevice(gpu));
		CHECK(hipStreamCreate(&streams[gpu]));
		CHECK(hipMalloc(&data[gpu], 2 * LARGE * sizeof(float)));
	}
	CHECK(ncclCommInitAll(world, RANKS, nullptr));
#define PART(name) part(words + 1, #name, name)
	PART(first);
	PART(every_operation);
	PART(messages);
	PART(nested_groups);
	PART(split);
	PART(mixed_groups);
	PART(graphs);
	PART(nonblocking);
	PART(wrong_calls);
	PART(abort_in_collective);
	for (ncclComm_t communicator : {reversed[0], reversed[1], world[0], world[1]})
		if (communicator)
			CHECK(ncclCommDestroy(communicator));
	return 0;
}
