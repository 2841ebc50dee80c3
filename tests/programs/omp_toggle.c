/* Pauses and resumes the profiler from inside and outside regions, tasks and waits. */
#include <omp.h>
#include <rocprofiler-sdk-roctx/roctx.h>

static void toggle(unsigned step)
{
	(step * 2654435761u >> 16 & 1 ? roctxProfilerPause : roctxProfilerResume)(0);
}

int main(void)
{
	for (unsigned round = 0; round < 3000; round++) {
		toggle(round);
#pragma omp parallel num_threads(2)
		{
			toggle(round * 3 + omp_get_thread_num());
#pragma omp taskgroup
#pragma omp task untied
			{
				toggle(round * 5);
#pragma omp taskgroup
#pragma omp task
				toggle(round * 7);
			}
		}
	}
	roctxProfilerResume(0);
	roctxMark("after the regions");
}
