/* exits_like_go [kill]: it has the note of a Go executable, and ends as Go's runtime does, by a system
 * call of its own. With an argument it is killed instead. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

__asm__(".section .note.go.buildid, \"a\", @note\n"
	".balign 4\n"
	".long 4, 4, 4\n"
	".ascii \"Go\\0\\0test\"\n"
	".previous");

int main(int argc, char **)
{
	roctxMarkA("the only record");
	if (argc > 1)
		raise(SIGKILL);
	syscall(SYS_exit_group, 0);
}
