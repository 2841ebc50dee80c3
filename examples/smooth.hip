// Smooths a signal in many steps. It is slow on purpose, and docs/walkthrough.md finds out why.
#include <cstdio>
#include <cstdlib>
#include <hip/hip_runtime.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <utility>

constexpr int STEPS = 2000, VALUES = 1 << 18, THREADS = 256;
constexpr size_t BYTES = VALUES * sizeof(float);

static void check(hipError_t status)
{
    if (status != hipSuccess) {
        std::fprintf(stderr, "%s\n", hipGetErrorString(status));
        std::exit(1);
    }
}

__global__ void smooth(float *next, const float *now)
{
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    next[at] = (now[(at + VALUES - 1) % VALUES] + now[at] + now[(at + 1) % VALUES]) / 3;
}

static void solve(float *host, float *now, float *next)
{
    for (int step = 0; step < STEPS; step++) {
        check(hipMemcpy(now, host, BYTES, hipMemcpyHostToDevice));
        smooth<<<VALUES / THREADS, THREADS>>>(next, now);
        check(hipMemcpy(host, next, BYTES, hipMemcpyDeviceToHost));
    }
}

int main()
{
    float *host, *now, *next;
    check(hipHostMalloc(&host, BYTES));
    check(hipMalloc(&now, BYTES));
    check(hipMalloc(&next, BYTES));
    for (int at = 0; at < VALUES; at++)
        host[at] = at < VALUES / 2;

    roctxRangePush("solve");
    solve(host, now, next);
    roctxRangePop();
    std::printf("value at the edge: %g\n", host[VALUES / 2]);
}
