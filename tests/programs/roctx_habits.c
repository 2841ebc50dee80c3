/* roctx_habits HABIT: things that programs do, and that a library with a thread, a file and an
 * exit handler could spoil. Each makes the mark "before" and the mark "after". */
#include <fcntl.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *mark_after(void *)
{
	roctxMark("after");
	return NULL;
}

/* The process must end with its last thread. */
static void pthread_exit_from_main(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, mark_after, NULL);
	pthread_exit(NULL);
}

/* Every descriptor, stderr too, becomes a data file that must stay empty. */
static void reuse_descriptors(void)
{
	usleep(100000);
	closefrom(STDERR_FILENO);
	int data = open("data", O_WRONLY | O_CREAT, 0666);
	for (int descriptor = data + 1; descriptor < 1000; descriptor++)
		dup2(data, descriptor);
	if (chdir("/"))
		abort();
}

static void fork_in_range(void)
{
	roctxRangePush("open at the fork");
	pid_t child = fork();
	if (roctxRangePop() != 0 || child < 0)
		abort();
	if (!child)
		exit(0);
	waitpid(child, NULL, 0);
}

static void on_child(int) { _exit(9); }

/* No child of the profiler's may reach this handler. */
static void watch_children(void) { signal(SIGCHLD, on_child); }

static volatile int *volatile freed_at_exit = &(int){0};

/* It crashes once the profiler has a child. Without one, the process is long gone by then. */
static void *straggle(void *)
{
	while (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0)
		;
	++*freed_at_exit;
	return NULL;
}

__attribute__((destructor)) static void free_at_exit(void) { freed_at_exit = NULL; }

/* With glibc's allocator's lock held, as when a signal handler calls exit inside malloc. */
static atomic_int is_stuck;
static pthread_t main_thread;
void *__libc_calloc(size_t, size_t);

void *__libc_malloc(size_t bytes)
{
	while (is_stuck && pthread_equal(pthread_self(), main_thread))
		pause();
	return __libc_calloc(1, bytes);
}

static void exit_inside_malloc(void)
{
	mark_after(NULL);
	printf("buffered\n");
	main_thread = pthread_self();
	is_stuck = 1;
	exit(0);
}

int main(int argc, char **argv)
{
	const char *habit = argc > 1 ? argv[1] : "";

	roctxMark("before");
	if (!strcmp(habit, "pthread_exit"))
		pthread_exit_from_main();
	else if (!strcmp(habit, "descriptors"))
		reuse_descriptors();
	else if (!strcmp(habit, "fork"))
		fork_in_range();
	else if (!strcmp(habit, "sigchld"))
		watch_children();
	else if (!strcmp(habit, "straggler"))
		pthread_create(&(pthread_t){0}, NULL, straggle, NULL);
	else if (!strcmp(habit, "exit_in_malloc"))
		exit_inside_malloc();
	else
		return 2;
	mark_after(NULL);
}
