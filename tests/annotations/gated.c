/* A program as AMReX writes it: ROCTx, roctracer_start and roctracer_stop, and no GPU. */
#include <roctracer/roctracer_ext.h>
#include <roctracer/roctx.h>
#include <stdio.h>

int main(void)
{
	roctxMark("before");
	roctracer_start();
	int outer = roctxRangePush("outer");
	roctx_range_id_t range = roctxRangeStart("started");
	roctracer_stop();
	int inner = roctxRangePush("stopped");
	roctxRangePop();
	roctxRangeStop(range);
	int left = roctxRangePop();
	roctracer_start();
	roctxMark("after");
	printf("%d %d %d roctx %u.%u roctracer %u.%u\n", outer, inner, left, roctx_version_major(),
	       roctx_version_minor(), roctracer_version_major(), roctracer_version_minor());
	return 0;
}
