/* A timer in a program that has no HIP. It takes ROCTx from the path of before ROCm 5.2. */
#include <rocprof-rs/timer.h>
#include <roctx.h>
#include <stdio.h>

int main(void)
{
	rocprof_rs_timer_t *timer = rocprof_rs_timer_create();
	uint64_t interval;

	puts(rocprof_rs_status_text(rocprof_rs_timer_begin(timer, NULL, &interval)));
	rocprof_rs_timer_destroy(timer);
	roctxRangePush("no GPU");
	rocprof_rs_range_pop_after(ROCPROF_RS_SYNC_DEVICE, NULL);
	return 0;
}
