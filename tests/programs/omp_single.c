/* Many `single` constructs in one region. Compiled by GCC, the one that runs reports no end. */
#include <stdio.h>

int main(void)
{
	int count = 0;
#pragma omp parallel num_threads(2)
	for (int i = 0; i < 20000; i++) {
#pragma omp single
		count++;
	}
	printf("count %d\n", count);
}
