/* drain_rate [N] [THREADS]: N ranges under eight names, on each thread. It reports the CPU time of
 * the profiler's threads: the process's, less that of its own. */
#include "bench.h"
#include <rocprofiler-sdk-roctx/roctx.h>

/* Returns the CPU time that the calling thread has used. */
static uint64_t ranges(long n)
{
    static const char *const names[] = {"assemble", "solve", "exchange", "reduce", "pack", "unpack", "update", "check"};

    for (long i = 0; i < n; i++) {
        roctxRangePushA(names[i % 8]);
        roctxRangePop();
    }
    return cost_so_far().cpu_ns;
}

int main(int argc, char **argv)
{
    long n = positive_arg(argc, argv, 1, 1000000), threads = positive_arg(argc, argv, 2, 1);
    struct cost start = cost_so_far();
    uint64_t own_cpu_ns = on_threads(ranges, n, threads);
    struct cost cost = cost_since(start);

    cost.cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - own_cpu_ns;
    report("drain", n, threads, cost, 0);
}
