/* Each GPU's kernel waits for the one before it, round and round. The last is submitted first. */
#include "hsa_common.h"

enum { LAPS = 100 };

int main(int, char **argv)
{
	static hsa_signal_t batons[LAPS * MAX_GPUS + 1];
	struct launcher launchers[MAX_GPUS];

	start_hsa();
	int legs = LAPS * gpu_count;
	for (int i = 0; i < gpu_count; i++)
		launchers[i] = prepare_launcher(argv[0], &gpus[i], 256);
	for (int i = 0; i <= legs; i++)
		batons[i] = create_signal();

	for (int gpu = gpu_count - 1; gpu >= 0; gpu--) {
		for (int leg = gpu; leg < legs; leg += gpu_count) {
			submit_barrier(launchers[gpu].queue, batons[leg], NO_SIGNAL);
			launch(&launchers[gpu], batons[leg + 1]);
		}
	}
	hsa_signal_store_screlease(batons[0], 0);
	wait_for_zero(batons[legs]);
}
