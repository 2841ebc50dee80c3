/* omp_threads ROUNDS: regions whose workers come and go. libgomp ends the workers that a smaller
 * team leaves over, and starts new ones for each nested team. */
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int parts;

static void region(int threads)
{
#pragma omp parallel num_threads(threads)
	parts++;
}

int main(int, char **argv)
{
	omp_set_max_active_levels(2);
	for (int round = 0; round < atoi(argv[1]); round++) {
		region(3);
		usleep(200);
#pragma omp parallel num_threads(2)
		region(2);
	}
	/* A child has none of the workers, so it can only run a region alone. */
	if (fork() == 0) {
		region(1);
		exit(0);
	}
	wait(NULL);
	printf("%d parts\n", parts);
}
