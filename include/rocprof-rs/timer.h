/* Stream timers, and markers that wait for the GPU. Link with -lrocprof_rs.
 *
 * These use the HIP runtime that the program has loaded, even with RTLD_LOCAL. They leave errno,
 * hipGetLastError() and the current device as they were, and put nothing into a stream that is
 * being captured. Any thread may call them. A stream is a live hipStream_t, or NULL for the null
 * stream. */
#ifndef ROCPROF_RS_TIMER_H
#define ROCPROF_RS_TIMER_H

#include "../rocprofiler-sdk-roctx/roctx.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A status is one of the following or, if it is positive, the hipError_t of a call that failed. */
typedef int32_t rocprof_rs_status_t;
enum {
	ROCPROF_RS_OK = 0,
	ROCPROF_RS_INVALID_ARGUMENT = -1,
	ROCPROF_RS_NO_HIP = -2,
	ROCPROF_RS_CAPTURING = -3,
	ROCPROF_RS_INTERNAL_ERROR = -4
};

/* Returns a text for a status. It is never NULL, and must not be freed. */
const char *rocprof_rs_status_text(rocprof_rs_status_t status);

/* A timer adds up intervals: each is the GPU's time between two points of a stream. Intervals may
 * overlap, and be on different streams and devices. It works whether or not anything is traced. */
typedef struct rocprof_rs_timer rocprof_rs_timer_t;

typedef struct {
	uint64_t count;   /* intervals that have been measured; the times are of these */
	uint64_t pending; /* ended, but not yet reached by the GPU */
	uint64_t failed;  /* not measured */
	uint64_t total_ns, min_ns, max_ns;
	uint64_t last_ns;            /* the time of the interval that was ended last */
	rocprof_rs_status_t failure; /* why the latest failed interval was not measured */
	uint32_t reserved[9];
} rocprof_rs_reading_t;

/* Creates a timer. HIP need not be loaded yet. */
rocprof_rs_timer_t *rocprof_rs_timer_create(void);
/* Destroys a timer without waiting. It is safe after HIP has shut down, and ignores NULL. */
void rocprof_rs_timer_destroy(rocprof_rs_timer_t *timer);

/* These begin and end an interval, and neither waits for the GPU. If the beginning fails, it sets
 * `interval` to 0, and ending that does nothing. */
rocprof_rs_status_t rocprof_rs_timer_begin(rocprof_rs_timer_t *timer, struct ihipStream_t *stream,
					   uint64_t *interval);
rocprof_rs_status_t rocprof_rs_timer_end(rocprof_rs_timer_t *timer, uint64_t interval);

/* Reads the totals of the intervals that have finished so far, without waiting. */
rocprof_rs_status_t rocprof_rs_timer_poll(rocprof_rs_timer_t *timer, rocprof_rs_reading_t *reading);
/* Waits for the intervals that were ended before this call, and reads the totals. */
rocprof_rs_status_t rocprof_rs_timer_wait(rocprof_rs_timer_t *timer, rocprof_rs_reading_t *reading);

/* Chooses the GPU work that a marker waits for. */
typedef int32_t rocprof_rs_sync_t;
enum {
	ROCPROF_RS_SYNC_NONE = 0,
	ROCPROF_RS_SYNC_STREAM = 1,
	/* Waits for the current device, unless HIP reports that `stream` or, from HIP 6, a blocking
	 * stream is being captured. From HIP 6 the wait invalidates a capture on any other stream. */
	ROCPROF_RS_SYNC_DEVICE = 2
};

/* These wait, and then act as roctxMarkA, roctxRangePop and roctxRangeStop. They wait only if the
 * marker will be recorded. They return the wait's status, and make the marker even if it failed. */
rocprof_rs_status_t rocprof_rs_mark_after(const char *message, rocprof_rs_sync_t sync,
					  struct ihipStream_t *stream);
rocprof_rs_status_t rocprof_rs_range_pop_after(rocprof_rs_sync_t sync, struct ihipStream_t *stream);
rocprof_rs_status_t rocprof_rs_range_stop_after(roctx_range_id_t id, rocprof_rs_sync_t sync,
						struct ihipStream_t *stream);

#ifdef __cplusplus
}
#endif

#endif
