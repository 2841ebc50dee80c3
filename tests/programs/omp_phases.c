/* omp_phases serial|tail|helpers [kill]: spends most of its time outside parallel regions.
 *
 * Each sleep outside is nine times as long as the regions really took, so its share holds on a busy
 * machine too. It prints "NAME start N end N" around each region, inside it, and for each sleep. */
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_BOOTTIME, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static void sleep_and_print(const char *name, long nanoseconds)
{
	long start = now();

	usleep(nanoseconds / 1000);
	printf("%s start %ld end %ld\n", name, start, now());
}

/* Returns how long the region took. It is not inlined, so that OpenMP starts only here. */
__attribute__((noinline)) static long region(void)
{
	long start = now();

#pragma omp parallel num_threads(3)
	sleep_and_print(omp_get_thread_num() == 0 ? "inside" : "worker", 5000000);
	long end = now();

	printf("around start %ld end %ld\n", start, end);
	return end - start;
}

/* libomp starts its hidden helper team for this, even with no device. */
__attribute__((noinline)) static void use_helpers(void)
{
#pragma omp target nowait
	usleep(1000);
#pragma omp taskwait
}

int main(int argc, char **argv)
{
	if (strcmp(argv[1], "tail") == 0)
		sleep_and_print("input", 100000000);
	if (strcmp(argv[1], "helpers") == 0)
		use_helpers();
	for (int i = 0; i < (strcmp(argv[1], "serial") == 0 ? 3 : 1); i++)
		sleep_and_print("outside", 9 * region());
	fflush(stdout);
	if (argc > 2)
		raise(SIGKILL);
}
