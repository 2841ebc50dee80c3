// Launches kernels for Python scripts. A kernel's grid has its number, by which tests find it.
#include <hip/hip_runtime.h>
#include <semaphore.h>

#include <atomic>
#include <thread>

#include "../workloads/bench.h"

#define CHECK(call) ((call) == hipSuccess ? (void)0 : abort())
#define EXPORTED extern "C" __attribute__((noinline, disable_tail_calls))

__global__ void numbered()
{
}

static std::atomic<int> launches;
static hipStream_t stream;
static hipGraphExec_t executable;
static sem_t is_waiting, may_launch, has_launched;

EXPORTED void start()
{
	CHECK(hipStreamCreate(&stream));
	for (sem_t *semaphore : {&is_waiting, &may_launch, &has_launched})
		sem_init(semaphore, 0, 0);
}

EXPORTED int launch()
{
	int number = ++launches;

	numbered<<<number, 1, 0, stream>>>();
	return number;
}

EXPORTED int last_number()
{
	return launches;
}

EXPORTED void finish()
{
	CHECK(hipStreamSynchronize(stream));
}

EXPORTED void copy_to_gpu()
{
	constexpr size_t bytes = 1 << 20;
	void *host, *device;

	CHECK(hipHostMalloc(&host, bytes));
	CHECK(hipMalloc(&device, bytes));
	CHECK(hipMemcpy(device, host, bytes, hipMemcpyHostToDevice));
}

EXPORTED void call_back(void (*function)())
{
	function();
}

EXPORTED void begin_capture()
{
	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
}

EXPORTED void end_capture()
{
	hipGraph_t graph;

	CHECK(hipStreamEndCapture(stream, &graph));
	CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
}

EXPORTED void replay()
{
	CHECK(hipGraphLaunch(executable, stream));
}

// Launches when another thread calls tell_to_launch, which waits for that launch.
EXPORTED int launch_when_told(int never_returns)
{
	sem_post(&is_waiting);
	sem_wait(&may_launch);
	int number = launch();
	finish();
	sem_post(&has_launched);
	while (never_returns)
		pause();
	return number;
}

EXPORTED void await_launcher()
{
	sem_wait(&is_waiting);
}

EXPORTED void tell_to_launch()
{
	sem_post(&may_launch);
	sem_wait(&has_launched);
}

// Takes the place of BLAS's product of matrices. So PyTorch's own operators launch a kernel, from
// C++ and in the backward pass too, as they do through rocBLAS.
EXPORTED void dgemm_(const char *transposes_a, const char *transposes_b, const int *m, const int *n,
		     const int *k, const double *alpha, const double *a, const int *lda, const double *b,
		     const int *ldb, const double *beta, double *c, const int *ldc)
{
	auto at = [](const double *matrix, int stride, char transposes, int row, int column) {
		return tolower(transposes) == 'n' ? matrix[row + column * stride] : matrix[column + row * stride];
	};

	launch();
	for (int row = 0; row < *m; row++) {
		for (int column = 0; column < *n; column++) {
			double sum = 0, &result = c[row + column * *ldc];

			for (int i = 0; i < *k; i++)
				sum += at(a, *lda, *transposes_a, row, i) * at(b, *ldb, *transposes_b, i, column);
			result = *alpha * sum + (*beta == 0 ? 0 : *beta * result);
		}
	}
}

// Returns the CPU time of that many calls that do little but find their stack.
EXPORTED uint64_t time_calls(long count)
{
	cost before = cost_so_far();

	for (long i = 0; i < count; i++)
		CHECK(hipFree(nullptr));
	return cost_since(before).cpu_ns;
}

// Does the same on a thread that Python does not know.
EXPORTED uint64_t time_calls_without_python(long count)
{
	uint64_t nanos = 0;

	std::thread([&] {
		time_calls(count / 10);
		nanos = time_calls(count);
	}).join();
	return nanos;
}

// Registers callbacks that do nothing with PyTorch, for operators and the backward pass.
EXPORTED void add_empty_callbacks(void *address_of_add_global_callback)
{
	struct callback {
		void **(*start)(void **context, void *function);
		void (*end)(void *function, void *context);
		double probability;
		bool scopes[10], needs[3];
	};
	auto start = [](void **context, void *) { return &(*context = nullptr); };
	auto add = reinterpret_cast<uint64_t (*)(callback)>(address_of_add_global_callback);

	add({start, [](void *, void *) {}, 1, {true, true}, {}});
}
