/* Two threads start the runtime at once, so a tool sees neither call. One shuts it down early. */
#include "hsa_common.h"

#include <pthread.h>

static pthread_barrier_t both;

static void *start_and_stop(void *)
{
	pthread_barrier_wait(&both);
	CHECK(hsa_init());
	pthread_barrier_wait(&both);
	CHECK(hsa_shut_down());
	return NULL;
}

int main(int, char **argv)
{
	pthread_t other;

	pthread_barrier_init(&both, NULL, 2);
	REQUIRE(!pthread_create(&other, NULL, start_and_stop, NULL));
	pthread_barrier_wait(&both);
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);
	pthread_barrier_wait(&both);
	pthread_join(other, NULL);

	launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);
	CHECK(hsa_queue_destroy(gpu.queue));
	CHECK(hsa_shut_down());
}
