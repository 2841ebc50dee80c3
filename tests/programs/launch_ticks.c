/*
 * launch_ticks MILLISECONDS [fork|resume|pthread_exit]: marks "first", then "tick" for that long,
 * then "last". After the first it can fork a child to do the rest, or resume the profiler.
 */
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	const char *way = argc > 2 ? argv[2] : "";

	roctxMark("first");
	if (strcmp(way, "fork") == 0 && fork() != 0)
		return wait(NULL) < 0;
	if (strcmp(way, "resume") == 0)
		roctxProfilerResume(0);
	for (int left = argc > 1 ? atoi(argv[1]) : 0; left > 0; left -= 10) {
		roctxMark("tick");
		usleep(10000);
	}
	roctxMark("last");
	if (strcmp(way, "pthread_exit") == 0)
		pthread_exit(NULL);
}
