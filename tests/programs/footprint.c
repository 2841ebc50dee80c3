/* footprint size|lock|cpus|last_thread: what a profiler takes from a small program that records. */
#include <dirent.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void record(void)
{
	for (int i = 0; i < 100000; i++)
		roctxRangePushA("step"), roctxRangePop();
}

/* In KiB: the most address space that the process has had, and the part that is the profiler's file. */
static void print_sizes(void)
{
	FILE *status = fopen("/proc/self/status", "r"), *maps = fopen("/proc/self/maps", "r");
	unsigned long start, end, library = 0;

	for (char line[256]; fgets(line, sizeof line, status);)
		if (!strncmp(line, "VmPeak:", 7))
			printf("%ld\n", atol(line + 7));
	for (char line[4096]; fgets(line, sizeof line, maps);)
		if (strstr(line, "/librocprof_rs.so") && sscanf(line, "%lx-%lx", &start, &end) == 2)
			library += (end - start) / 1024;
	printf("%lu\n", library);
}

/* The number of CPUs that each thread may use, the main thread first. */
static void print_cpus(void)
{
	DIR *threads = opendir("/proc/self/task");
	cpu_set_t cpus;

	for (struct dirent *entry; (entry = readdir(threads));)
		if (atoi(entry->d_name) && !sched_getaffinity(atoi(entry->d_name), sizeof cpus, &cpus))
			printf("%d\n", CPU_COUNT(&cpus));
}

static void use_a_large_stack(void)
{
	volatile char frame[2 << 20];

	for (size_t i = sizeof frame; i; i -= 1024)
		frame[i - 1] = 1;
	puts("handled");
}

int main(int, char **argv)
{
	static _Alignas(4096) char old[4096];

	record();
	if (!strcmp(argv[1], "lock")) {
		if (mlockall(MCL_CURRENT | MCL_FUTURE))
			return perror("mlockall"), 1;
		record();
		/* `madvise` fails for memory that is locked, whether that is old or new. */
		char *new = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (new == MAP_FAILED || !madvise(new, 4096, MADV_DONTNEED) || !madvise(old, 4096, MADV_DONTNEED))
			return 2;
	}
	if (!strcmp(argv[1], "size"))
		print_sizes();
	if (!strcmp(argv[1], "cpus"))
		print_cpus();
	if (!strcmp(argv[1], "last_thread"))
		atexit(use_a_large_stack), pthread_exit(NULL);
}
