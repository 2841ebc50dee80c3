/* Starts and shuts down the runtime ten times, with a nested start in each. Each time, two
 * different kernels run from code objects that are loaded one after the other. */
#include "hsa_common.h"

int main(int, char **argv)
{
	for (int round = 0; round < 10; round++) {
		start_hsa();
		CHECK(hsa_init());
		CHECK(hsa_shut_down());
		struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);

		launch(&gpu, NO_SIGNAL);
		finish_queue(gpu.queue);
		CHECK(hsa_executable_destroy(gpu.executable));
		gpu.kernel = find_kernel(load_kernels(argv[0], gpu.agent), gpu.agent, "offset.kd");
		launch(&gpu, NO_SIGNAL);
		finish_queue(gpu.queue);
		CHECK(hsa_queue_destroy(gpu.queue));
		CHECK(hsa_shut_down());
	}
}
