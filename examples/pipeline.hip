// Two streams take turns on batches of data: upload, two kernels, download. ROCTx names the steps.
#include <cstdio>
#include <cstdlib>
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>

constexpr int STEPS = 4, STREAMS = 2, VALUES = 1 << 20, THREADS = 256;
constexpr size_t BYTES = VALUES * sizeof(float);

static void check(hipError_t status)
{
    if (status != hipSuccess) {
        std::fprintf(stderr, "%s\n", hipGetErrorString(status));
        std::exit(1);
    }
}

__global__ void scale(float *values, float factor)
{
    values[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

__global__ void fold(float *values, int half)
{
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    values[at] += values[at + half];
}

int main()
{
    struct {
        hipStream_t stream;
        float *host, *device;
    } batches[STREAMS];

    for (auto &batch : batches) {
        check(hipStreamCreate(&batch.stream));
        check(hipHostMalloc(&batch.host, BYTES));
        check(hipMalloc(&batch.device, BYTES));
        for (int at = 0; at < VALUES; at++)
            batch.host[at] = 1;
    }

    for (int step = 0; step < STEPS; step++) {
        roctxRangePush("step");
        roctxRangePush("solve");
        for (auto [stream, host, device] : batches) {
            check(hipMemcpyAsync(device, host, BYTES, hipMemcpyHostToDevice, stream));
            scale<<<VALUES / THREADS, THREADS, 0, stream>>>(device, 0.5f);
            fold<<<VALUES / 2 / THREADS, THREADS, 0, stream>>>(device, VALUES / 2);
            check(hipMemcpyAsync(host, device, BYTES / 2, hipMemcpyDeviceToHost, stream));
        }
        roctxRangePop();
        check(hipDeviceSynchronize());
        roctxRangePop();
    }
    std::printf("first value %g\n", batches[0].host[0]);
}
