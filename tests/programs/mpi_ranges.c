/* Each rank sums the ranks, inside a range that is named for it. Rank 0 prints the sum. */
#include <mpi.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	int rank, sum;
	char name[32];

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	snprintf(name, sizeof name, "rank %d", rank);
	roctxRangePush(name);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	roctxRangePop();
	if (rank == 0)
		printf("sum %d\n", sum);
	return MPI_Finalize();
}
