/* hsa_crossed WORKGROUPS: two queues of one GPU. The first kernel to be submitted waits for the
 * second. Then one of that many workgroups runs, and a short one is launched beside it. */
#include "hsa_common.h"

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	start_hsa();
	struct launcher one = prepare_launcher(argv[0], &gpus[0], 256), other = one;
	hsa_signal_t done = create_signal(), reached = create_signal();

	other.queue = create_queue(one.agent, 256);
	submit_barrier(one.queue, done, NO_SIGNAL);
	launch(&one, NO_SIGNAL);
	launch(&other, done);
	finish_queue(one.queue);

	submit_barrier(one.queue, NO_SIGNAL, reached);
	dispatch(one.queue, one.kernel, one.arguments, atoi(argv[1]), NO_SIGNAL);
	wait_for_zero(reached);
	usleep(100000);
	launch(&other, NO_SIGNAL);
	finish_queue(other.queue);
	finish_queue(one.queue);
	launch(&one, NO_SIGNAL);
	finish_queue(one.queue);
}
