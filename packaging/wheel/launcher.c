/* Runs COMMAND, a path from this program's directory, under the name that this program was given. A
 * wheel cannot hold a link, and a script would change the variables and signal actions that the
 * profiled program inherits. */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments)
{
	char path[PATH_MAX + sizeof COMMAND] = "/proc/self/exe", own[PATH_MAX] = "";

	(void)count;
	if (readlink(path, own, sizeof own - 1) > 0) {
		*strrchr(own, '/') = '\0';
		snprintf(path, sizeof path, "%s%s", own, COMMAND);
		execv(path, arguments);
	}
	fprintf(stderr, "rocprof-rs: cannot run %s: %m; install the wheel again\n", path);
	return 125;
}
