/* Tasks that a worker runs after their range has ended. A region in each shows the range it has. */
#include <omp.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_int may_start, done;

static void show_range(void)
{
#pragma omp parallel num_threads(1)
	done++;
}

int main(void)
{
	roctxRangePushA("team");
#pragma omp parallel num_threads(2)
	if (omp_get_thread_num() == 0) {
		roctxRangePushA("task");
#pragma omp task
		{
			show_range();
#pragma omp task
			show_range();
		}
		roctxRangePop();
		may_start = 1;
		while (done < 2)
			sched_yield();
#pragma omp task
		show_range();
		while (done < 3)
			sched_yield();
	} else {
		while (!may_start)
			sched_yield();
	}
	roctxRangePop();
}
