/* ROCTx with no tracer: it only counts the depth. With FLOOR, a push and a pop are an event each. */
#include <rocprofiler-sdk-roctx/roctx.h>
#ifndef FLOOR
#define on_event(a, b, c) ((void)(a))
#endif

static __thread int depth __attribute__((tls_model("initial-exec")));

void roctxMarkA(const char *) {}

int roctxRangePushA(const char *message)
{
    on_event((uintptr_t)message, depth, 1);
    return depth++;
}

int roctxRangePop(void)
{
    on_event(0, depth, 2);
    return depth ? --depth : -1;
}
