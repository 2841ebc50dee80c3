/* Storage that does not answer, workers that end abruptly, and a small /dev/shm. An outage needs
 * libslow_storage.so, and lasts until the program ends it, so a program that waited would hang. */
#include "torture.h"

#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <time.h>

enum { MANY_RECORDS = 30000, WORKERS = 200, TEAM = 192 };

static void begin_outage(void) { close(creat("outage", 0666)); }
static void end_outage(void) { unlink("outage"); }

/* Prints how much of /dev/shm is in use. */
static void report_shared_memory(void)
{
	struct statfs system;

	/* The library function would wait for the end of an outage. */
	EXPECT(!syscall(SYS_statfs, "/dev/shm", &system));
	dprintf(STDOUT_FILENO, "%ld KiB\n", (system.f_blocks - system.f_bfree) * system.f_bsize >> 10);
}

/* The first record may wait briefly for the files, so some seeds begin the outage before it. */
static void work_in_an_outage(long records)
{
	if (atol(seed_text) % 2)
		work(1 + below(1000));
	begin_outage();
	roctxRangePushA("working");
	work(records);
}

static void outage(void)
{
	work_in_an_outage(MANY_RECORDS);
	roctxRangePop();
	end_outage();
}

/* The name of the last range is first used while records are being dropped. */
static void name_from_an_outage(void)
{
	work_in_an_outage(MANY_RECORDS);
	roctxRangePushA("named in the outage");
	work(5000);
	end_outage();
}

static void killed_in_an_outage(void)
{
	work_in_an_outage(2000 + below(MANY_RECORDS));
	raise(SIGKILL);
}

/* The backlog outgrows the live file's share of a small /dev/shm. */
static void killed_in_a_long_outage(void)
{
	work_in_an_outage(4 * MANY_RECORDS);
	report_shared_memory();
	raise(SIGKILL);
}

/* The parent records nothing. */
static void run_workers(void (*end)(void))
{
	for (int i = 0; i < WORKERS; i++) {
		pid_t worker = fork();

		if (!worker)
			work(1), end();
		status_of(worker);
	}
	report_shared_memory();
}

static void call_exit(void) { _exit(0); }
static void get_killed(void) { raise(SIGKILL); }
static void exiting_workers(void) { run_workers(call_exit); }
static void killed_workers(void) { run_workers(get_killed); }

/* A child of `vfork` shares the parent's memory, and must not end the parent's trace. */
static void exit_after_vfork(void)
{
	work(10);
	pid_t child = vfork();
	if (!child)
		_exit(0);
	status_of(child);
	work(10);
}

static pthread_barrier_t team_has_worked;

static void *work_in_a_team(void *)
{
	work(atol(seed_text));
	pthread_barrier_wait(&team_has_worked);
	return NULL;
}

/* The seed is the number of records of each thread. Then the program fills most of /dev/shm itself. */
static void team_then_shared_memory(void)
{
	const size_t bytes = 56 << 20;
	pthread_t team[TEAM];

	pthread_barrier_init(&team_has_worked, NULL, TEAM);
	for (int i = 0; i < TEAM; i++)
		team[i] = spawn(work_in_a_team);
	for (int i = 0; i < TEAM; i++)
		pthread_join(team[i], NULL);
	report_shared_memory();
	int file = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
	EXPECT(!ftruncate(file, bytes));
	memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 1, bytes);
}

/* A stop, as the process sees it: while the main thread waits for room in its ring, the monotonic clock
 * jumps by 20 s, and the drain has not moved. Only such a wait reads that clock on the main thread. */
static bool is_drain_held;
static long readings_in_wait;

int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = syscall(SYS_clock_gettime, clock, time);
	char name[16] = "";

	prctl(PR_GET_NAME, name);
	while (!strcmp(name, "rocprof-drain") && LOAD(is_drain_held))
		usleep(1000);
	if (clock == CLOCK_MONOTONIC && gettid() == getpid() && LOAD(is_drain_held)) {
		time->tv_sec += ++readings_in_wait > 2 ? 20 : 0;
		STORE(is_drain_held, readings_in_wait < 6);
	}
	return result;
}

static void stopped_while_waiting(void)
{
	work(1);
	STORE(is_drain_held, true);
	work(MANY_RECORDS);
	STORE(is_drain_held, false);
}

MAIN(SCENARIO(outage), SCENARIO(name_from_an_outage), SCENARIO(killed_in_an_outage),
     SCENARIO(killed_in_a_long_outage), SCENARIO(exiting_workers), SCENARIO(killed_workers),
     SCENARIO(exit_after_vfork), SCENARIO(team_then_shared_memory), SCENARIO(stopped_while_waiting))
