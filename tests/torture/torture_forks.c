/* Trees of processes, made while another thread records. */
#include "torture.h"

#include <spawn.h>

extern char **environ;

static void child(void) { work(below(200)); }

static void become(char *scenario)
{
	execl(program, program, scenario, seed_text, NULL);
	_exit(98);
}

static void fork_without_exec(void)
{
	pthread_t busy = spawn(work_until_stopped);

	for (int i = 0; i < 2; i++) {
		work(below(2) * below(200));
		pid_t pid = fork();
		if (!pid)
			child(), i ? _exit(0) : exit(0);
		EXPECT(!status_of(pid));
	}
	stop(busy);
}

static void fork_with_exec(void)
{
	pthread_t busy = spawn(work_until_stopped);
	pid_t pid;

	work(below(200));
	if (below(3) == 0)
		EXPECT(!posix_spawn(&pid, program, NULL, NULL, (char *[]){program, "child", seed_text, NULL}, environ));
	else if (!(pid = fork()))
		work(below(2) * 50), become("child");
	EXPECT(!status_of(pid));
	stop(busy);
}

static void on_interrupt(int) { STORE(is_stopped, true); }

static void interrupted_child(void)
{
	signal(SIGINT, on_interrupt);
	work_until_stopped(NULL);
}

/* A terminal sends the signal to the whole group. One process has no handler. */
static void control_c(void)
{
	pid_t forked, replaced, unprepared;

	signal(SIGINT, SIG_DFL);
	if (!(forked = fork()))
		interrupted_child(), exit(3);
	if (!(replaced = fork()))
		become("interrupted_child");
	if (!(unprepared = fork()))
		work_until_stopped(NULL);
	signal(SIGINT, on_interrupt);
	pthread_t busy = spawn(work_until_stopped);
	while (LOAD(counts->workers) < 4)
		usleep(100);
	usleep(below(1000));
	kill(0, SIGINT);
	pthread_join(busy, NULL);
	EXPECT(status_of(forked) == 3 << 8 && !status_of(replaced) && status_of(unprepared) == SIGINT);
}

MAIN(SCENARIO(fork_without_exec), SCENARIO(fork_with_exec), SCENARIO(control_c), SCENARIO(child),
     SCENARIO(interrupted_child))
