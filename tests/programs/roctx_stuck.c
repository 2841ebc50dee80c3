/* roctx_stuck: opens a range and sleeps in it until it is killed. The file `pushed` gets its pid,
 * and CLOCK_BOOTTIME before and after the push. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void)
{
	FILE *file = fopen("pushing", "w");

	roctxMark("started");
	long before = now();
	roctxRangePush("stuck here");
	fprintf(file, "%d %ld %ld", getpid(), before, now());
	fclose(file);
	rename("pushing", "pushed");
	sleep(120);
}
