/* Stream timers, and markers that wait for the GPU. Link with -lrocprof_rs.
 *
 * These use the HIP runtime that the program has loaded, in whichever scope. They leave errno,
 * hipGetLastError() and the current device as they were, and put nothing into a stream that is
 * being captured. Any thread may call them. A stream is a live hipStream_t, or NULL for the null
 * stream. */
#ifndef ROCPROF_RS_TIMER_H
#define ROCPROF_RS_TIMER_H

#include "../rocprofiler-sdk-roctx/roctx.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One of the following, or if it is positive, the hipError_t of a call that failed. */
typedef int32_t rocprof_rs_status_t;
enum {
	ROCPROF_RS_OK = 0,
	ROCPROF_RS_INVALID_ARGUMENT = -1,
	ROCPROF_RS_NO_HIP = -2,
	ROCPROF_RS_CAPTURING = -3,
	ROCPROF_RS_INTERNAL_ERROR = -4
};

/* Never NULL, and never to be freed. */
const char *rocprof_rs_status_text(rocprof_rs_status_t status);

/* A timer adds up intervals: each is the GPU's time between two points of a stream. Intervals may
 * overlap, and be on different streams and devices. It works whether or not anything is traced. */
typedef struct rocprof_rs_timer rocprof_rs_timer_t;

typedef struct {
	uint64_t count;   /* intervals that have been measured; the times are of these */
	uint64_t pending; /* ended, but not yet reached by the GPU */
	uint64_t failed;  /* not measured */
	uint64_t total_ns, min_ns, max_ns;
	uint64_t last_ns;            /* of the one that was ended last */
	rocprof_rs_status_t failure; /* why the latest one failed */
	uint32_t reserved[9];
} rocprof_rs_reading_t;

/* Needs no HIP. */
rocprof_rs_timer_t *rocprof_rs_timer_create(void);
/* Does not wait, and is safe after HIP has shut down. Ignores NULL. */
void rocprof_rs_timer_destroy(rocprof_rs_timer_t *timer);

/* Neither waits for the GPU. A begin that fails gives the interval 0, whose end does nothing. */
rocprof_rs_status_t rocprof_rs_timer_begin(rocprof_rs_timer_t *timer, struct ihipStream_t *stream,
					   uint64_t *interval);
rocprof_rs_status_t rocprof_rs_timer_end(rocprof_rs_timer_t *timer, uint64_t interval);

/* Reads what has finished so far, without waiting. */
rocprof_rs_status_t rocprof_rs_timer_poll(rocprof_rs_timer_t *timer, rocprof_rs_reading_t *reading);
/* Waits for the intervals that were ended before this call, and reads. */
rocprof_rs_status_t rocprof_rs_timer_wait(rocprof_rs_timer_t *timer, rocprof_rs_reading_t *reading);

/* What a marker waits for. */
typedef int32_t rocprof_rs_sync_t;
enum {
	ROCPROF_RS_SYNC_NONE = 0,
	ROCPROF_RS_SYNC_STREAM = 1,
	/* The current device, unless HIP tells of a capture: that of `stream`, or from HIP 6 that of
	 * a blocking stream. From HIP 6 this wait invalidates any other. */
	ROCPROF_RS_SYNC_DEVICE = 2
};

/* roctxMarkA, roctxRangePop and roctxRangeStop, after a wait. They wait only while the marker would
 * be recorded. The status is the wait's: the marker is made whatever it is. */
rocprof_rs_status_t rocprof_rs_mark_after(const char *message, rocprof_rs_sync_t sync,
					  struct ihipStream_t *stream);
rocprof_rs_status_t rocprof_rs_range_pop_after(rocprof_rs_sync_t sync, struct ihipStream_t *stream);
rocprof_rs_status_t rocprof_rs_range_stop_after(roctx_range_id_t id, rocprof_rs_sync_t sync,
						struct ihipStream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
