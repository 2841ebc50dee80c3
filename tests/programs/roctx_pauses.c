/* roctx_pauses WORD...: pauses at each "pause", resumes at each "resume", and marks any other word. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <string.h>

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "pause"))
			roctxProfilerPause(0);
		else if (!strcmp(argv[i], "resume"))
			roctxProfilerResume(0);
		else
			roctxMark(argv[i]);
	}
}
