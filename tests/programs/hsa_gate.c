/* Fills a whole queue behind a barrier, with a signal on each kernel, and only then opens it.
 * A tool that holds the submitter until its own packets fit never gets there. */
#include "hsa_common.h"

enum { RING = 4096 };

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], RING);
	hsa_signal_t gate = create_signal(), left = create_signal();

	for (int round = 0; round < 2; round++) {
		hsa_signal_store_relaxed(gate, 1);
		hsa_signal_store_relaxed(left, RING - 1);
		submit_barrier(gpu.queue, gate, NO_SIGNAL);
		for (int i = 1; i < RING; i++)
			launch(&gpu, left);
		REQUIRE(hsa_signal_load_relaxed(left) == RING - 1);
		hsa_signal_store_screlease(gate, 0);
		wait_for_zero(left);
	}
}
