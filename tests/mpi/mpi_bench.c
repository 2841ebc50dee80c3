/*
 * mpi_bench LOOP N: times N rounds of MPI calls with 8 bytes. `ping-pong` needs two ranks. In the
 * others, one process that no launcher has started talks to itself.
 */
#include "../workloads/bench.h"
#include <mpi.h>
#include <string.h>

static double in, out = 1;
static int rank;

static uint64_t blocking(long n)
{
	for (long i = 0; i < n; i++) {
		MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
		MPI_Recv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	}
	return in;
}

static uint64_t nonblocking(long n)
{
	MPI_Request requests[2];

	for (long i = 0; i < n; i++) {
		MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[0]);
		MPI_Isend(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &requests[1]);
		MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
	}
	return in;
}

static uint64_t collective(long n)
{
	for (long i = 0; i < n; i++)
		MPI_Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	return in;
}

static uint64_t polling(long n)
{
	MPI_Request request;
	int is_done = 0;

	MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, &request);
	for (long i = 0; i < n; i++)
		MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
	MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	return in;
}

static uint64_t ping_pong(long n)
{
	for (long i = 0; i < n; i++) {
		if (rank == 0)
			MPI_Send(&out, 1, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD);
		MPI_Recv(&in, 1, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (rank == 1)
			MPI_Send(&out, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
	}
	return in;
}

int main(int argc, char **argv)
{
	const struct {
		const char *name;
		loop_fn loop;
	} loops[] = {{"blocking", blocking}, {"nonblocking", nonblocking}, {"collective", collective},
		     {"polling", polling},   {"ping-pong", ping_pong}};

	/* With these, Open MPI starts no daemon and uses no network. */
	setenv("OMPI_MCA_ess_singleton_isolated", "1", 1);
	setenv("OMPI_MCA_pml", "ob1", 1);
	setenv("OMPI_MCA_btl", "self,vader", 1);
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank != 0 && !freopen("/dev/null", "w", stdout))
		return 1;
	for (size_t i = 0; argc > 1 && i < sizeof loops / sizeof *loops; i++) {
		if (!strcmp(argv[1], loops[i].name)) {
			run_loop(argv[1], loops[i].loop, positive_arg(argc, argv, 2, 1000), 1);
			return MPI_Finalize();
		}
	}
	fputs("usage: mpi_bench blocking|nonblocking|collective|polling|ping-pong [N]\n", stderr);
	return 2;
}
