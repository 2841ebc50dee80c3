/* hsa_in_flight destroy|exit|kill: three kernels run, and five never get to. */
#include "hsa_common.h"

#include <signal.h>

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);

	for (int i = 0; i < 3; i++)
		launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);
	submit_barrier(gpu.queue, create_signal(), NO_SIGNAL);
	for (int i = 0; i < 5; i++)
		launch(&gpu, NO_SIGNAL);

	if (!strcmp(argv[1], "destroy"))
		CHECK(hsa_queue_destroy(gpu.queue));
	if (!strcmp(argv[1], "kill"))
		raise(SIGKILL);
}
