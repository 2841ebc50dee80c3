/* Ten regions, with the runtime shut down after each. That resets its settings, as the output shows. */
#include <omp.h>
#include <stdio.h>

__attribute__((noinline)) static void region(void)
{
	omp_set_max_active_levels(7);
#ifdef OFFLOAD
	int x = 0;
#pragma omp target map(tofrom : x)
	x++;
#endif
#pragma omp parallel num_threads(2)
	{
#pragma omp flush
	}
}

int main(void)
{
	for (int i = 0; i < 10; i++) {
		region();
		printf("%d\n", omp_pause_resource_all(omp_pause_hard));
	}
	printf("%d\n", omp_get_max_active_levels());
}
