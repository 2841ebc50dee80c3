/* Spends its time in known places. The first argument chooses which, as the end of this file says. */
#include "../torture/seccomp.h"
#include "spin.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

FRAME static void long_work(void)
{
	SPIN(300);
}

FRAME static void short_work(void)
{
	SPIN(120);
}

/* Asking for the frame's address makes the function keep a frame pointer. The kernel does not show
 * that register of a blocked thread, and no callee saves it here. */
FRAME static void wait_for_input(void)
{
	struct timespec length = {.tv_nsec = 600000000};
	long call = SYS_nanosleep;

	__asm__ volatile("syscall"
			 : "+a"(call)
			 : "D"(&length), "S"(0), "r"(__builtin_frame_address(0))
			 : "rcx", "r11", "memory");
	EXPECT(call == 0);
}

/* Runs a function on a thread of that name, and prints the name, its CPU time and its wall time. */
struct named_work {
	const char *name;
	void (*work)(void);
	pthread_t thread;
};

FRAME static void *run_worker(void *argument)
{
	struct named_work *worker = argument;
	int64_t start = clock_nanos(CLOCK_BOOTTIME);

	pthread_setname_np(pthread_self(), worker->name);
	worker->work();
	printf("%s %ld %ld\n", worker->name, clock_nanos(CLOCK_THREAD_CPUTIME_ID),
	       clock_nanos(CLOCK_BOOTTIME) - start);
	return NULL;
}

/* Two threads compete for one core, and a third sleeps. */
static void threads(void)
{
	struct named_work workers[] = {
		{.name = "long", .work = long_work},
		{.name = "short", .work = short_work},
		{.name = "sleeper", .work = wait_for_input},
	};
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	EXPECT(!sched_setaffinity(0, sizeof one, &one));
	for (int i = 0; i < 3; i++)
		EXPECT(!pthread_create(&workers[i].thread, NULL, run_worker, &workers[i]));
	for (int i = 0; i < 3; i++)
		pthread_join(workers[i].thread, NULL);
}

static const char *path_name;

/* Prints the name of the path that has led here, and each caller as FILE+OFFSET. */
FRAME static void leaf(void)
{
	static void *frames[400];
	int count = backtrace(frames, 400);
	Dl_info object;

	printf("%s", path_name);
	for (int i = 1; i < count && dladdr(frames[i], &object); i++)
		printf(" %s+%ld", basename(object.dli_fname), (char *)frames[i] - (char *)object.dli_fbase);
	printf("\n");
	SPIN(40);
}

FRAME static void one_way(void)
{
	path_name = "one", leaf();
}

FRAME static void other_way(void)
{
	path_name = "other", leaf();
}

FRAME static void recurse(int depth, int bytes)
{
	volatile char room[bytes];

	room[0] = 0;
	depth ? recurse(depth - 1, bytes) : leaf();
	(void)room[0];
}

static void on_signal(int)
{
	leaf();
	__asm__ volatile("");
}

static void in_handler(const char *name, int flags)
{
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};

	path_name = name;
	EXPECT(!sigaction(SIGUSR1, &action, NULL) && !raise(SIGUSR1));
}

static void in_library(const char *name, const char *file)
{
	void *library = dlopen(file, RTLD_NOW);
	EXPECT(library);
	void (*call)(void (*)(void)) = dlsym(library, "call_from_library");

	path_name = name;
	call(leaf);
	dlclose(library);
}

static void in_generated_code(void)
{
	/* This is `again: dec rdi; jnz again; ret`. */
	const unsigned char code[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(page, code, sizeof code);
	EXPECT(!mprotect(page, 4096, PROT_READ | PROT_EXEC));
	((void (*)(long))page)(150000000);
}

static void stacks(char **libraries)
{
	static char signal_stack[1 << 16], fiber_stack[1 << 16];
	static ucontext_t fiber, home;

	one_way(), other_way();
	path_name = "recursion", recurse(50, 16);
	path_name = "deep", recurse(100, 1000);
	in_library("first_library", libraries[0]);
	in_library("second_library", libraries[1]);
	EXPECT(!sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL));
	in_handler("handler", 0);
	in_handler("signal_stack", SA_ONSTACK);
	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
	fiber.uc_link = &home;
	makecontext(&fiber, leaf, 0);
	path_name = "fiber", swapcontext(&home, &fiber);
	in_generated_code();
}

/* A forked child works, and then the parent does after an exec. */
static void children(const char *program)
{
	if (!fork())
		short_work(), _exit(0);
	wait(NULL);
	EXPECT(!execlp(program, program, "traced", NULL));
}

static void paused(void)
{
	roctxMark("before");
	roctxProfilerPause(0);
	long_work();
	roctxProfilerResume(0);
	short_work();
	roctxMark("after");
}

/* Works while the launcher, which takes the samples, is stopped. */
static void unobserved(void)
{
	kill(getppid(), SIGSTOP);
	long_work();
	kill(getppid(), SIGCONT);
}

int main(int argc, char **argv)
{
	EXPECT(argc > 1);
	if (!strcmp(argv[1], "threads"))
		threads();
	else if (!strcmp(argv[1], "stacks"))
		stacks(argv + 2);
	else if (!strcmp(argv[1], "children"))
		children(argv[0]);
	else if (!strcmp(argv[1], "traced"))
		roctxMark("traced"), long_work();
	else if (!strcmp(argv[1], "paused"))
		paused();
	else if (!strcmp(argv[1], "unobserved"))
		unobserved();
	else if (!strcmp(argv[1], "hang"))
		long_work(), pause();
	else if (!strcmp(argv[1], "long"))
		long_work(), long_work(), long_work(), short_work();
	else if (!strcmp(argv[1], "refusing"))
		bar(SYS_perf_event_open, 0, 0, FAIL(EPERM)), execv(argv[2], argv + 2);
	else
		EXPECT(!"a known mode");
}
