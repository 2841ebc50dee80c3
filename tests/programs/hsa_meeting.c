/* hsa_meeting KERNELS [PIPE PIPE]: runs the kernels on its first GPU, between two meetings. */
#include "hsa_common.h"
#include "meeting.h"

#include <rocprofiler-sdk-roctx/roctx.h>

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 || argc == 4);
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);

	roctxRangePush("together");
	meet(argv[2]);
	for (int i = atoi(argv[1]); i > 0; i--)
		launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);
	meet(argv[argc == 4 ? 3 : 2]);
	roctxRangePop();
}
