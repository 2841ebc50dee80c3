/* Pauses and resumes the profiler 10,000 times while four threads dispatch on two queues.
 * The toggling thread itself launches one workgroup count while paused, and another while not. */
#include "hsa_common.h"

#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdatomic.h>

enum { THREADS = 4, TOGGLES = 10000, WHILE_PAUSED = 2, WHILE_RESUMED = 3 };

static struct launcher launchers[2];
static atomic_int stop, batches;

static void *dispatch_until_stopped(void *launcher)
{
	hsa_signal_t done = create_signal();

	while (!stop) {
		hsa_signal_store_relaxed(done, 1);
		for (int i = 1; i <= 8; i++)
			launch(launcher, i == 8 ? done : NO_SIGNAL);
		wait_for_zero(done);
		batches++;
	}
	return NULL;
}

/* Lets the other threads run. Now and then it waits until one of them has ended two batches, the
 * second of which was then launched wholly in the present state. */
static void let_others_launch(int toggle)
{
	int enough = batches + THREADS + 1;

	usleep(toggle % 8 ? 0 : 20);
	while (toggle % 1000 == 0 && batches < enough)
		usleep(100);
}

int main(int, char **argv)
{
	pthread_t threads[THREADS];

	start_hsa();
	for (int i = 0; i < 2; i++)
		launchers[i] = prepare_launcher(argv[0], &gpus[0], 256);
	struct launcher own = prepare_launcher(argv[0], &gpus[0], 256);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, dispatch_until_stopped, &launchers[i % 2]));

	for (int i = 0; i < TOGGLES; i++) {
		roctxProfilerPause(0);
		dispatch(own.queue, own.kernel, own.arguments, WHILE_PAUSED, NO_SIGNAL);
		let_others_launch(i);
		roctxProfilerResume(0);
		dispatch(own.queue, own.kernel, own.arguments, WHILE_RESUMED, NO_SIGNAL);
		let_others_launch(i);
	}
	stop = 1;
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	finish_queue(own.queue);
}
