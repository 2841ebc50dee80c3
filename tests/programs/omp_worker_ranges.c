/* Each thread of a region launches a kernel in the range around the region, and one in its own. */
#include "hsa_common.h"

#include <rocprofiler-sdk-roctx/roctx.h>

int main(int, char **argv)
{
	start_hsa();
	struct launcher launcher = prepare_launcher(argv[0], &gpus[0], 256);

	for (int step = 0; step < 4; step++) {
		roctxRangePush("step");
#pragma omp parallel num_threads(3)
#pragma omp critical
		{
			launch(&launcher, NO_SIGNAL);
#pragma omp taskgroup
			{
				roctxRangePush("tile");
				launch(&launcher, NO_SIGNAL);
				roctxRangePop();
			}
		}
		roctxRangePop();
	}
	finish_queue(launcher.queue);
}
