/* roctx_numbered N [MICROSECONDS]: two threads each make N marks with distinct names.
 * With a time, the process is killed in their midst, after printing how many had returned.
 * NUMBER_PREFIX goes before each number, so that it does not read as a counter. */
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_long done[2];
static long limit;

static void *mark_all(void *index)
{
	const char *prefix = getenv("NUMBER_PREFIX") ?: "";
	char text[32];

	roctxRangePush("marking");
	for (atomic_long *count = &done[(long)index]; *count < limit; ++*count) {
		snprintf(text, sizeof text, "%ld %s%ld", (long)index, prefix, (long)*count);
		roctxMark(text);
	}
	roctxRangePop();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[2];

	limit = atol(argv[1]);
	for (long i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, mark_all, (void *)i);
	if (argc > 2) {
		while (!done[0] || !done[1])
			usleep(100);
		usleep(atoi(argv[2]));
		dprintf(STDOUT_FILENO, "%ld %ld\n", (long)done[0], (long)done[1]);
		raise(SIGKILL);
	}
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
}
