/* hsa_batches RING BATCH: batches of packets, each with a signal, behind one ring of the doorbell.
 * They go round the ring three times, from an odd place. Each kernel's times are printed. */
#include "hsa_common.h"

int main(int argc, char **argv)
{
	REQUIRE(argc == 3);
	int ring = atoi(argv[1]), batch = atoi(argv[2]);
	hsa_signal_t *signals = calloc(batch, sizeof *signals);

	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], ring);
	for (int i = 0; i < batch; i++)
		signals[i] = create_signal();
	for (int i = 0; i < 7; i++)
		finish_queue(gpu.queue);

	for (int sent = 0; sent < 3 * ring; sent += batch) {
		uint64_t first = hsa_queue_add_write_index_scacq_screl(gpu.queue, batch);

		for (int i = 0; i < batch; i++) {
			hsa_kernel_dispatch_packet_t packet = kernel_packet(gpu.kernel, gpu.arguments, 1 + i % 9, signals[i]);

			hsa_signal_store_relaxed(signals[i], 1);
			write_packet(gpu.queue, first + i, &packet);
		}
		hsa_signal_store_screlease(gpu.queue->doorbell_signal, first + batch - 1);
		for (int i = 0; i < batch; i++) {
			wait_for_zero(signals[i]);
			print_dispatch_time(gpu.agent, signals[i]);
		}
	}
}
