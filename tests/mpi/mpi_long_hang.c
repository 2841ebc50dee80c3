/*
 * Three ranks, of which rank 2 never enters a barrier for which rank 0 waits. Rank 1 starts the barrier
 * too, and then makes so many records that a trace which keeps only its end no longer has that call.
 */
#include <fcntl.h>
#include <mpi.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <unistd.h>

enum { RANGES = 1500000 };

int main(int argc, char **argv)
{
	MPI_Request request;
	int rank;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	if (rank != 2)
		MPI_Ibarrier(MPI_COMM_WORLD, &request);
	if (rank == 0)
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	for (int i = 0; rank == 1 && i < RANGES; i++) {
		roctxRangePush("work");
		roctxRangePop();
	}
	roctxRangePush(rank == 1 ? "idle" : "checkpoint");
	for (;;)
		pause();
}
