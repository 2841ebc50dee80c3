// hip_hazards MODE: what a HIP program does that a tool in the GPU's way would spoil or miss.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <hsa/hsa.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <string>

#define CHECK(call) ((call) == hipSuccess ? (void)0 : (fprintf(stderr, "failed: %s\n", #call), exit(1)))

constexpr size_t MiB = 1 << 20;

__global__ void step()
{
}

__global__ void together()
{
}

static hipStream_t stream;
static std::atomic<bool> is_held, is_released;

static void hold(hipStream_t, hipError_t, void *)
{
	is_held = true;
	while (!is_released)
		usleep(200);
}

// The thread that will release the stream first records many events behind the callback that holds it.
static void events()
{
	CHECK(hipStreamAddCallback(stream, hold, nullptr, 0));
	for (int i = 0; i < 200; i++) {
		hipEvent_t event;

		CHECK(hipEventCreate(&event));
		step<<<1, 1, 0, stream>>>();
		CHECK(hipEventRecord(event, stream));
	}
	is_released = true;
}

// A callback holds ROCr's handler thread, while another stream copies and computes.
static void beside_a_callback()
{
	char *device, *host;
	hipStream_t busy;

	CHECK(hipMalloc(&device, MiB));
	CHECK(hipHostMalloc(&host, MiB));
	CHECK(hipStreamCreateWithFlags(&busy, hipStreamNonBlocking));
	step<<<1, 1, 0, busy>>>();
	CHECK(hipDeviceSynchronize());
	CHECK(hipStreamAddCallback(stream, hold, nullptr, 0));
	while (!is_held)
		usleep(100);
	for (int i = 0; i < 50; i++) {
		CHECK(hipMemcpyAsync(device, host, MiB, hipMemcpyHostToDevice, busy));
		step<<<1, 1, 0, busy>>>();
		CHECK(hipStreamSynchronize(busy));
	}
	is_released = true;
}

static void cooperative()
{
	for (int i = 0; i < 10; i++) {
		step<<<1, 1, 0, stream>>>();
		CHECK(hipLaunchCooperativeKernel((void *)together, dim3(100), dim3(64), nullptr, 0, stream));
	}
}

// Each is in a range that is named for what it moves, and has a size of its own.
static void copies()
{
	char *a, *b, *pinned, *pageable = (char *)calloc(1, MiB);
	auto expect = [](const char *what, size_t bytes, auto call) {
		roctxRangePush((what + (" " + std::to_string(bytes))).c_str());
		CHECK(call(bytes));
		CHECK(hipDeviceSynchronize());
		roctxRangePop();
	};

	CHECK(hipMalloc(&a, 4 * MiB));
	CHECK(hipMalloc(&b, 4 * MiB));
	CHECK(hipHostMalloc(&pinned, 4 * MiB));
	expect("copy_device_to_device", 2 * MiB, [&](size_t n) { return hipMemcpy(b, a, n, hipMemcpyDeviceToDevice); });
	expect("copy_device_to_device", 1003, [&](size_t n) { return hipMemcpy(b + 5, a + 2, n, hipMemcpyDefault); });
	expect("copy_host_to_device", 96, [&](size_t n) { return hipMemcpy(a, pageable, n, hipMemcpyHostToDevice); });
	expect("copy_device_to_host", 8, [&](size_t n) { return hipMemcpy(pageable, a, n, hipMemcpyDeviceToHost); });
	expect("copy_host_to_device", 4096, [&](size_t n) { return hipMemcpyAsync(a, pinned, n, hipMemcpyDefault, stream); });
	expect("copy_device_to_host", 4000, [&](size_t n) { return hipMemcpyAsync(pinned, a, n, hipMemcpyDefault, stream); });
	expect("copy_host_to_device", 3 * MiB, [&](size_t n) { return hipMemcpy(a, pinned, n, hipMemcpyDefault); });
	expect("copy_device_to_device", 48 * 10, [&](size_t) { return hipMemcpy2D(b, 256, a, 128, 48, 10, hipMemcpyDefault); });
	expect("fill", MiB, [&](size_t n) { return hipMemset(a, 1, n); });
	expect("fill", 1001, [&](size_t n) { return hipMemsetAsync(a + 3, 1, n, stream); });
	expect("fill", 400, [&](size_t n) { return hipMemsetD32((hipDeviceptr_t)a, 7, n / 4); });
	expect("fill", 40 * 20, [&](size_t) { return hipMemset2D(a, 256, 1, 40, 20); });
	CHECK(hipFree(b));
}

// From mid-2026, HIP's graph launch reads its last packet back after the doorbell. These two do so for it.
static thread_local hsa_queue_t *last_queue;
static thread_local bool is_in_graph_launch;
static int signals_taken_for_own;

extern "C" uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count)
{
	static auto real = (decltype(&hsa_queue_add_write_index_screlease))dlsym(RTLD_NEXT, __func__);

	last_queue = (hsa_queue_t *)queue;
	return real(queue, count);
}

extern "C" void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t index)
{
	static auto real = (decltype(&hsa_signal_store_screlease))dlsym(RTLD_NEXT, __func__);

	if (!is_in_graph_launch || !last_queue || last_queue->doorbell_signal.handle != signal.handle)
		return real(signal, index);
	auto packet = (volatile hsa_kernel_dispatch_packet_t *)last_queue->base_address + index % last_queue->size;
	bool is_last = index + 1 == (int64_t)hsa_queue_load_write_index_relaxed(last_queue);
	uint64_t own = packet->completion_signal.handle;

	real(signal, index);
	signals_taken_for_own += is_last && packet->completion_signal.handle != own;
}

static void read_back()
{
	hipGraphExec_t executable;
	hipGraph_t graph;

	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	for (int i = 1; i <= 20; i++)
		step<<<i, 1, 0, stream>>>();
	CHECK(hipStreamEndCapture(stream, &graph));
	CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
	for (int i = 0; i < 5; i++) {
		is_in_graph_launch = true;
		CHECK(hipGraphLaunch(executable, stream));
		is_in_graph_launch = false;
	}
	printf("%d\n", signals_taken_for_own);
}

// It ends with no exit handler, as soon as it knows that its work is over.
static void waited(const std::string &how)
{
	char *device, *host;
	hipEvent_t event;

	CHECK(hipMalloc(&device, MiB));
	CHECK(hipHostMalloc(&host, MiB));
	CHECK(hipEventCreate(&event));
	usleep(300000);
	for (int i = 0; i < 100; i++) {
		step<<<1, 1, 0, stream>>>();
		if (i % 10 == 0)
			CHECK(hipMemcpyAsync(device, host, MiB, hipMemcpyHostToDevice, stream));
	}
	if (how == "device") {
		CHECK(hipDeviceSynchronize());
		raise(SIGKILL);
	} else if (how == "stream") {
		CHECK(hipStreamSynchronize(stream));
	} else if (how == "query") {
		CHECK(hipEventRecord(event, stream));
		while (hipEventQuery(event) == hipErrorNotReady)
			usleep(10);
	} else {
		CHECK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t, void *) { _exit(0); }, nullptr, 0));
		pause();
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	std::string mode = argc > 1 ? argv[1] : "";

	CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
	step<<<1, 1, 0, stream>>>();
	CHECK(hipStreamSynchronize(stream));
	if (mode == "events")
		events();
	else if (mode == "beside_a_callback")
		beside_a_callback();
	else if (mode == "cooperative")
		cooperative();
	else if (mode == "copies")
		copies();
	else if (mode == "read_back")
		read_back();
	else if (mode == "waited" && argc == 3)
		waited(argv[2]);
	else
		return 2;
	CHECK(hipStreamSynchronize(stream));
}
