/* roctx_past_the_cap N [kill]: one early range, N steps, and then a mark and the range "allreduce", all
 * inside the range "training". With another argument it is killed in there. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	roctxRangePushA("training");
	roctxRangePushA("warm-up");
	roctxRangePop();
	for (long i = atol(argv[1]); i > 0; i--) {
		roctxRangePushA("step");
		roctxRangePop();
	}
	roctxMarkA("last words");
	roctxRangePushA("allreduce");
	if (argc > 2)
		raise(SIGKILL);
	roctxRangePop();
	roctxRangePop();
}
