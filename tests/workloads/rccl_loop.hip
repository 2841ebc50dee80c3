// rccl_loop query|collective [ITERATIONS] [THREADS]: RCCL's cheapest calls, each thread on a communicator of one
// rank. RCCL launches no kernel for its all-reduce, so little but the call itself is timed.
#include "../programs/rccl_check.h"
#include "bench.h"

#include <atomic>
#include <cstring>

static ncclComm_t communicators[MAX_THREADS];
static std::atomic<int> threads_seen;
static float *data;

static ncclComm_t own_communicator()
{
	static thread_local int index = threads_seen++;

	return communicators[index];
}

static uint64_t query(long iterations)
{
	ncclComm_t communicator = own_communicator();
	int ranks = 0;

	for (long i = 0; i < iterations; i++)
		CHECK(ncclCommCount(communicator, &ranks));
	return ranks;
}

static uint64_t collective(long iterations)
{
	ncclComm_t communicator = own_communicator();

	for (long i = 0; i < iterations; i++)
		CHECK(ncclAllReduce(data, data, 1, ncclFloat, ncclSum, communicator, nullptr));
	return iterations;
}

int main(int count, char **words)
{
	long iterations = positive_arg(count, words, 2, 1000), threads = positive_arg(count, words, 3, 1);

	if (count < 2 || threads > MAX_THREADS)
		return fprintf(stderr, "usage: rccl_loop query|collective [ITERATIONS] [THREADS]\n") > 0;
	CHECK(hipMalloc(&data, sizeof *data));
	for (long thread = 0; thread < threads; thread++)
		CHECK(ncclCommInitAll(&communicators[thread], 1, nullptr));
	run_loop(words[1], strcmp(words[1], "query") ? collective : query, iterations, threads);
	for (long thread = 0; thread < threads; thread++)
		CHECK(ncclCommDestroy(communicators[thread]));
}
