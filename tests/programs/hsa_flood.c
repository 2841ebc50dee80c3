/* hsa_flood N RING: N dispatches with no signal and no wait, far faster than they run. */
#include "hsa_common.h"

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], atoi(argv[2]));

	for (long i = atol(argv[1]); i > 0; i--)
		launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);
}
