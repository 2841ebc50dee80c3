/* drain_rate [N]: N ranges under eight names. It reports the CPU time of the profiler's threads:
 * the process's, less its own. */
#include "bench.h"
#include <rocprofiler-sdk-roctx/roctx.h>

int main(int argc, char **argv)
{
    static const char *const names[] = {"assemble", "solve", "exchange", "reduce", "pack", "unpack", "update", "check"};
    long n = positive_arg(argc, argv, 1, 1000000);
    struct cost start = cost_so_far();

    for (long i = 0; i < n; i++) {
        roctxRangePushA(names[i % 8]);
        roctxRangePop();
    }
    struct cost cost = cost_since(start);
    cost.cpu_ns = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cost_so_far().cpu_ns;
    report("drain", n, 1, cost, 0);
}
