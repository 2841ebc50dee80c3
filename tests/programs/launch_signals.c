/*
 * launch_signals: prints "ready PID", and then the number of each signal that it gets, with a mark
 * for each. After SIGTERM it lingers, marks "goodbye" and exits with 7.
 */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	sigset_t caught;
	int number = 0;

	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	sigaddset(&caught, SIGUSR1);
	/* These are queued, so a second copy cannot hide behind the first. */
	sigaddset(&caught, SIGRTMIN);
	sigaddset(&caught, SIGRTMIN + 1);
	sigprocmask(SIG_BLOCK, &caught, NULL);
	setlinebuf(stdout);
	roctxMark("ready");
	printf("ready %d\n", getpid());
	while (number != SIGTERM && sigwait(&caught, &number) == 0) {
		roctxMark("signal");
		printf("%d\n", number);
	}
	usleep(200000);
	roctxMark("goodbye");
	return 7;
}
