/* roctx_tree shapes|killed|fork|deep|many [STEPS]: ranges that are hard to make a tree of. */
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void nest(const char *name, int depth, int microseconds)
{
	for (int level = 0; level < depth; level++)
		roctxRangePush(name);
	if (microseconds)
		usleep(microseconds);
	for (int level = 0; level < depth; level++)
		roctxRangePop();
}

static void *read_file(void *)
{
	roctxRangePush("read");
	nest("wait", 1, 1000);
	roctxRangePop();
	return NULL;
}

static void shapes(void)
{
	roctx_range_id_t crossing = roctxRangeStart("crossing");
	pthread_t threads[3];

	roctxRangePush("solve");
	roctxRangeStop(crossing);
	usleep(3000);
	nest("wait", 1, 2000);
	nest("solve", 2, 1000);
	for (int i = 0; i < 3; i++)
		pthread_create(&threads[i], NULL, read_file, NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	roctxRangePop();
}

int main(int, char **argv)
{
	if (!strcmp(argv[1], "shapes")) {
		shapes();
		return 0;
	}
	roctxRangePush("main");
	if (!strcmp(argv[1], "killed")) {
		roctxRangePush("step");
		nest("done", 1, 1000);
		roctxRangePush("stuck");
		raise(SIGKILL);
	} else if (!strcmp(argv[1], "fork")) {
		nest("before", 1, 50000);
		nest(fork() ? "parent" : "child", 1, 1000);
		wait(NULL);
	} else if (!strcmp(argv[1], "deep")) {
		nest("level", 16000, 0);
	} else {
		for (long step = atol(argv[2]); step > 0; step--)
			nest("step", 2, 0);
	}
	roctxRangePop();
}
