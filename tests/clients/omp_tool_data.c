/* Regions in regions, and tasks that run at the last barrier and wait on dependences there. */
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>

int main(void)
{
	atomic_int total = 0;

	omp_set_max_active_levels(2);
	for (int round = 0; round < 50; round++) {
#pragma omp parallel num_threads(2)
		{
#pragma omp parallel num_threads(1 + round % 2)
			total++;
#pragma omp masked
			for (int i = 0; i < 40; i++) {
#pragma omp task
				{
					int value = 0;
#pragma omp task depend(out : value) shared(value)
					value = 1;
#pragma omp taskwait depend(in : value)
					total += value;
				}
			}
		}
	}
	omp_control_tool(omp_control_tool_flush, 0, NULL);
	printf("total %d\n", total);
}
