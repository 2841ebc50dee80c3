/* hsa_pauses none|all|thread: keeps the GPU busy in three ranges, and leaves it idle between them.
 *
 * In the second range, `skipped`, it pauses nothing, all threads or its own thread. It prints the
 * times that it slept in that range and in no range. */
#include "hsa_common.h"

#include <rocprofiler-sdk-roctx/roctx.h>
#include <time.h>

static struct launcher launcher;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void sleep_and_print(const char *name, int milliseconds)
{
	long start = now();

	usleep(milliseconds * 1000);
	printf("%s start %ld end %ld\n", name, start, now());
}

/* The grid tells the simulator's log of one range from that of another. */
static void compute(uint32_t workgroups)
{
	for (int i = 0; i < 4; i++)
		dispatch(launcher.queue, launcher.kernel, launcher.arguments, workgroups, NO_SIGNAL);
	finish_queue(launcher.queue);
}

int main(int, char **argv)
{
	bool pauses = strcmp(argv[1], "none") != 0;
	roctx_thread_id_t thread = strcmp(argv[1], "thread") == 0 ? gettid() : 0;

	start_hsa();
	launcher = prepare_launcher(argv[0], &gpus[0], 256);

	roctxRangePush("chosen");
	compute(100000);
	roctxRangePop();

	roctxRangePush("skipped");
	if (pauses)
		roctxProfilerPause(thread);
	compute(100001);
	sleep_and_print("skipped", 200);
	if (pauses)
		roctxProfilerResume(thread);
	roctxRangePop();

	roctxRangePush("chosen");
	compute(100002);
	roctxRangePop();

	sleep_and_print("untraced", 100);
	compute(100003);
}
