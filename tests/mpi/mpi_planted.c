/*
 * Ten steps of work and one MPI_Allreduce of 1,024 doubles each, with a fault that an argument plants:
 *
 * slow=R       rank R spends 20 ms more of each step, in the range "load data"
 * missing=R    in the sixth step rank R never leaves that range, and so never calls MPI_Allreduce
 * mismatch=R   in the sixth step rank R gives half the count
 * operation=R  in the sixth step rank R calls MPI_Barrier instead
 * cycle        in the sixth step each rank first receives from the next, with MPI_Recv
 * polling      does the same with MPI_Irecv and a loop on MPI_Test
 *
 * With gate=N, after every N steps each rank makes the file at.STEP.RANK, and waits for go.STEP.
 *
 * With no fault or a slow rank, each rank prints its own clock's times in nanoseconds:
 * "rank R allreduce N load N". The other faults hang. Each rank then makes the file stuck.R once it is
 * sure to be where it stays. When all have, the job kills itself, unless it has the argument `stay`.
 */
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 10, FAULTY_STEP = 5, COUNT = 1024 };

static char **arguments;
static int rank, size;
static clockid_t main_threads_clock;
static atomic_bool is_asleep;

static long nanos(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Returns the number in the argument that begins with `name`, or -1 if there is no such argument. */
static int argument(const char *name)
{
	for (char **word = arguments + 1; *word; word++)
		if (!strncmp(*word, name, strlen(name)))
			return atoi(*word + strlen(name));
	return -1;
}

/* MPI spins while it waits, so a thread that has used this much CPU time is inside its call. */
static void *watch(void *unused)
{
	long start = nanos(main_threads_clock);
	char name[32];

	while (!is_asleep && nanos(main_threads_clock) - start < 50000000)
		usleep(2000);
	snprintf(name, sizeof name, "stuck.%d", rank);
	close(creat(name, 0644));
	for (int other = 0; other < size; other++) {
		snprintf(name, sizeof name, "stuck.%d", other);
		while (access(name, F_OK))
			usleep(2000);
	}
	if (argument("stay") < 0)
		raise(SIGKILL);
	return unused;
}

static void hang(double *data)
{
	int next = (rank + 1) % size, is_done = 0;
	MPI_Request request;
	pthread_t watcher;

	/* A rank to which MPI reports the mismatch stays too, and does not end the job. */
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	pthread_getcpuclockid(pthread_self(), &main_threads_clock);
	pthread_create(&watcher, NULL, watch, NULL);
	if (argument("missing=") == rank) {
		roctxRangePush("load data");
	} else if (argument("operation=") == rank) {
		MPI_Barrier(MPI_COMM_WORLD);
	} else if (argument("cycle") >= 0) {
		MPI_Recv(data, 1, MPI_DOUBLE, next, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	} else if (argument("polling") >= 0) {
		MPI_Irecv(data, 1, MPI_DOUBLE, next, 7, MPI_COMM_WORLD, &request);
		while (!is_done)
			MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
	} else {
		int count = argument("mismatch=") == rank ? COUNT / 2 : COUNT;

		MPI_Allreduce(MPI_IN_PLACE, data, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	}
	is_asleep = true;
	for (;;)
		pause();
}

static void wait_at_gate(int step)
{
	char name[32];

	snprintf(name, sizeof name, "at.%d.%d", step, rank);
	close(creat(name, 0644));
	snprintf(name, sizeof name, "go.%d", step);
	while (access(name, F_OK))
		usleep(2000);
}

int main(int argc, char **argv)
{
	static double data[COUNT];
	const char *hangs[] = {"missing=", "mismatch=", "operation=", "cycle", "polling"};
	long in_allreduce = 0, in_load = 0;
	bool will_hang = false;
	int provided;

	arguments = argv;
	for (size_t i = 0; i < sizeof hangs / sizeof *hangs; i++)
		will_hang |= argument(hangs[i]) >= 0;
	/* A test hides MPICH's variable under this name, until the profiler has begun its trace. */
	if (getenv("HIDDEN_PMI_RANK")) {
		roctxMark("start");
		setenv("PMI_RANK", getenv("HIDDEN_PMI_RANK"), 1);
	}
	MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	for (int step = 0; step < STEPS; step++) {
		if (step > 0 && argument("gate=") > 0 && step % argument("gate=") == 0)
			wait_at_gate(step);
		roctxRangePush("step");
		if (will_hang && step == FAULTY_STEP)
			hang(data);
		in_load -= nanos(CLOCK_MONOTONIC);
		roctxRangePush("load data");
		usleep(argument("slow=") == rank ? 21000 : 1000);
		roctxRangePop();
		in_load += nanos(CLOCK_MONOTONIC);
		in_allreduce -= nanos(CLOCK_MONOTONIC);
		MPI_Allreduce(MPI_IN_PLACE, data, COUNT, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
		in_allreduce += nanos(CLOCK_MONOTONIC);
		roctxRangePop();
	}
	printf("rank %d allreduce %ld load %ld\n", rank, in_allreduce, in_load);
	return MPI_Finalize();
}
