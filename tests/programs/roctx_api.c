/* Each ROCTx function. What it prints must not depend on a profiler. */
#include <errno.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>
#include <time.h>

static pthread_barrier_t turn;
static roctx_thread_id_t helper_id;

static void *helper(void *range)
{
	roctxGetThreadId(&helper_id);
	pthread_barrier_wait(&turn);
	pthread_barrier_wait(&turn);
	roctxMark("hidden: its thread is paused");
	roctxProfilerResume(helper_id);
	roctxNameOsThread("helper \"one\"");
	roctxMark("from the helper");
	roctxRangeStop(*(roctx_range_id_t *)range);
	return NULL;
}

static void mark_between_clock_readings(void)
{
	struct timespec before, after;

	clock_gettime(CLOCK_BOOTTIME, &before);
	roctxMark("timed");
	clock_gettime(CLOCK_BOOTTIME, &after);
	fprintf(stderr, "timed start %ld%09ld end %ld%09ld\n", before.tv_sec, before.tv_nsec, after.tv_sec, after.tv_nsec);
}

int main(void)
{
	char reused[] = "text 0", overwritten[] = "inner";
	pthread_t thread;

	errno = EDOM;
	printf("%d", roctxRangePush("outer"));
	printf(" %d", roctxRangePush(overwritten));
	overwritten[0] = 'X';
	for (int i = 0; i < 3; i++, reused[5]++)
		roctxMark(reused);
	printf(" %d", roctxRangePop());

	/* A range is recorded if it began while the profiler was running. */
	roctxProfilerPause(0);
	printf(" %d", roctxRangePush("hidden: paused"));
	roctxProfilerResume(0);
	printf(" %d", roctxRangePop());
	roctxProfilerPause(0);
	printf(" %d", roctxRangePop());
	roctxProfilerResume(0);
	printf(" %d", roctxRangePop());
	for (int i = 0; i < 100000; i++)
		roctxMark("enough to fill the ring");
	printf(" errno %s\n", errno == EDOM ? "kept" : "changed");

	roctx_range_id_t first = roctxRangeStart("first"), second = roctxRangeStart("second");
	roctxRangeStop(first);
	pthread_barrier_init(&turn, NULL, 2);
	pthread_create(&thread, NULL, helper, &second);
	pthread_barrier_wait(&turn);
	roctxProfilerPause(helper_id);
	mark_between_clock_readings();
	pthread_barrier_wait(&turn);
	pthread_join(thread, NULL);
	return !first || first == second;
}
