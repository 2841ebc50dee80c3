/* The wheel's bin/rocprof-rs, where a link to the prefix's command would be. A script would not do:
 * shells and Python change the variables and signal actions that the profiled program inherits. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char COMMAND[] = "/../" PREFIX "/bin/rocprof-rs";

int main(int count, char **words)
{
	char path[PATH_MAX + sizeof COMMAND] = "/proc/self/exe", own[PATH_MAX] = "";

	(void)count;
	if (readlink(path, own, sizeof own - 1) > 0) {
		*strrchr(own, '/') = '\0';
		snprintf(path, sizeof path, "%s%s", own, COMMAND);
		execv(path, words);
	}
	fprintf(stderr, "rocprof-rs: cannot run %s: %m; install the wheel again\n", path);
	return 125;
}
