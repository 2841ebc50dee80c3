/* Leaves the GPU idle while the host computes, and then while it sleeps. It computes for as long
 * again while the GPU is busy. */
#include "hsa_common.h"
#include "spin.h"

FRAME static void prepare_batch(void)
{
	SPIN(300);
}

FRAME static void wait_for_input(void)
{
	usleep(400000);
}

FRAME static void work_meanwhile(hsa_signal_t done)
{
	while (hsa_signal_load_scacquire(done))
		SPIN(1);
}

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);
	hsa_signal_t done = create_signal();

	dispatch(gpu.queue, gpu.kernel, gpu.arguments, 1, NO_SIGNAL);
	finish_queue(gpu.queue);
	prepare_batch();
	dispatch(gpu.queue, gpu.kernel, gpu.arguments, 7500000, done);
	work_meanwhile(done);
	wait_for_input();
	dispatch(gpu.queue, gpu.kernel, gpu.arguments, 1, NO_SIGNAL);
	finish_queue(gpu.queue);
}
