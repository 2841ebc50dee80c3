/* Stands in for AMD's librocprofiler-sdk-roctx, which no package has. It prints each range and mark. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>

void roctxMarkA(const char *message) { dprintf(1, "AMD's mark %s\n", message); }
int roctxRangePushA(const char *message) { return dprintf(1, "AMD's push %s\n", message) < 0; }
int roctxRangePop(void) { return dprintf(1, "AMD's pop\n") < 0; }
roctx_range_id_t roctxRangeStartA(const char *) { return 1; }
void roctxRangeStop(roctx_range_id_t) {}
int roctxProfilerPause(roctx_thread_id_t) { return 0; }
int roctxProfilerResume(roctx_thread_id_t) { return 0; }
int roctxNameOsThread(const char *) { return 0; }
int roctxNameHipDevice(const char *, int) { return 0; }
