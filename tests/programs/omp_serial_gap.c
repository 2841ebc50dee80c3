/* omp_serial_gap [kill]: the worker waits 50 ms in each region, and 400 ms of serial work follow.
 * The second region is followed by smaller ones, which leave that worker asleep. */
#include <omp.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <unistd.h>

static void region(int threads, int microseconds)
{
#pragma omp parallel num_threads(threads)
	if (omp_get_thread_num() == 0)
		usleep(microseconds);
}

int main(int argc, char **)
{
	region(2, 50000);
	usleep(400000);
	region(3, 50000);
	for (int i = 0; i < 100; i++)
		region(2, 0);
	usleep(400000);
	roctxMark("end");
	if (argc > 1)
		raise(SIGKILL);
}
