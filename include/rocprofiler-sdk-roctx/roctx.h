/* ROCTx: name the parts of a program, for a profiler to show.
 *
 * Link with -lrocprofiler-sdk-roctx. With no profiler these functions record nothing, but return
 * the same values. Any thread may call them, from the first constructor to the last destructor. A
 * text is copied, up to 4096 bytes, and NULL counts as an empty text. */
#ifndef ROCPROF_RS_ROCTX_H
#define ROCPROF_RS_ROCTX_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t roctx_range_id_t;
/* Holds a thread's ID, as gettid() returns it. */
typedef uint64_t roctx_thread_id_t;

struct hsa_agent_s;
struct ihipStream_t;

/* Marks a moment. */
void roctxMarkA(const char *message);

/* Opens a range on this thread. Returns how many were open before it. */
int roctxRangePushA(const char *message);
/* Closes this thread's innermost range. Returns how many are left, or -1 if there was none. */
int roctxRangePop(void);

/* Opens a range that any thread may stop, in any order. The ID is never 0. */
roctx_range_id_t roctxRangeStartA(const char *message);
/* Closes a range that roctxRangeStartA opened. Ignores an ID that is not open. */
void roctxRangeStop(roctx_range_id_t id);

#define roctxMark(message) roctxMarkA(message)
#define roctxRangePush(message) roctxRangePushA(message)
#define roctxRangeStart(message) roctxRangeStartA(message)

/* The functions below return 0, or -1 for an argument that is null or out of range. */

/* Stops recording the work that one thread begins, or with 0, that any thread begins. A thread
 * records only while neither it nor the process is paused. What has begun is recorded whole. */
int roctxProfilerPause(roctx_thread_id_t tid);
int roctxProfilerResume(roctx_thread_id_t tid);
int roctxGetThreadId(roctx_thread_id_t *tid);

/* These name a thread, an agent, a device or a stream. The name appears only in the trace. */
int roctxNameOsThread(const char *name);
int roctxNameHsaAgent(const char *name, const struct hsa_agent_s *agent);
int roctxNameHipDevice(const char *name, int device_id);
int roctxNameHipStream(const char *name, const struct ihipStream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
