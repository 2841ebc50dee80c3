/* omp_meeting THREADS PIPE PIPE: runs a region of that many threads, between two meetings. */
#include "meeting.h"

#include <rocprofiler-sdk-roctx/roctx.h>

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	roctxRangePush("together");
	meet(argv[2]);
#pragma omp parallel num_threads(atoi(argv[1]))
	usleep(50000);
	meet(argv[3]);
	roctxRangePop();
}
