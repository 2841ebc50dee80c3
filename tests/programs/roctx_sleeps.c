/* roctx_sleeps NAME MILLISECONDS...: sleeps in a range of each name. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2) {
		roctxRangePush(argv[i]);
		usleep(atoi(argv[i + 1]) * 1000);
		roctxRangePop();
	}
}
