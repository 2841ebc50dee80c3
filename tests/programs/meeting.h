/* Lets two ranks wait for each other, so that they are sure to run at the same time. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Returns when both ranks have opened the named pipe. With no pipe, it returns at once. */
static inline void meet(const char *pipe)
{
	if (pipe)
		close(open(pipe, atoi(getenv("PMI_RANK")) ? O_RDONLY : O_WRONLY));
}
