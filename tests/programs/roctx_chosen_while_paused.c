/* Ranges that begin or end while tracing is paused. Each mark says whether it is in one named "chosen". */
#include <rocprofiler-sdk-roctx/roctx.h>

int main(void)
{
	roctx_range_id_t range;

	roctxProfilerPause(0);
	roctxRangePush("chosen");
	roctxProfilerResume(0);
	roctxMark("inside a pushed range");
	roctxProfilerPause(0);
	roctxRangePop();
	roctxProfilerResume(0);
	roctxMark("outside, after the pop");

	roctxProfilerPause(0);
	roctxRangePush("other");
	roctxProfilerResume(0);
	roctxMark("outside, at the same depth");
	roctxRangePop();

	roctxProfilerPause(0);
	range = roctxRangeStart("chosen");
	roctxProfilerResume(0);
	roctxMark("inside a started range");
	roctxProfilerPause(0);
	roctxRangeStop(range);
	roctxProfilerResume(0);
	roctxMark("outside, after the stop");
	return 0;
}
