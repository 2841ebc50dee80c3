/* roctx_lifetime [fork]: all its markers are in libroctx_lifetime.c. */
#include <sys/wait.h>
#include <unistd.h>

int linked(void);

int main(int argc, char **)
{
	if (argc > 1 && fork())
		wait(NULL);
	return linked();
}
