/* Preloaded, it makes a process look like pid 4242 on the host that HOST names. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

pid_t getpid(void)
{
	return 4242;
}

int gethostname(char *name, size_t length)
{
	snprintf(name, length, "%s", getenv("HOST"));
	return 0;
}
