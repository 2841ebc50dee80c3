/* Three regions of three threads, of which the second is in a range. */
#include <rocprofiler-sdk-roctx/roctx.h>

int main(void)
{
	int count = 0;

	for (int round = 0; round < 3; round++) {
		roctxRangePush(round == 1 ? "chosen" : "other");
#pragma omp parallel num_threads(3)
#pragma omp critical
		count++;
		roctxRangePop();
	}
	return count != 9;
}
