/* Pushes a range inside one OpenMP region and pops it after 600 more, three times. The last stays open. */
#include <rocprofiler-sdk-roctx/roctx.h>

static volatile int work;

int main(void)
{
	for (int phase = 0; phase < 3; phase++) {
#pragma omp parallel num_threads(1)
		roctxRangePushA("phase");
		for (int i = 0; i < 600; i++) {
#pragma omp parallel num_threads(1)
			work = i;
		}
		if (phase < 2)
			roctxRangePop();
	}
}
