/* Sets up OpenMP from `main`, which works only if libomp has yet to start. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
	omp_target_free(omp_target_alloc(64, 0), 0);
	setenv("OMP_NUM_THREADS", "37", 1);
#pragma omp target
	{
	}
	printf("%d threads\n", omp_get_max_threads());
}
