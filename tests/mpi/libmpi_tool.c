/* Another PMPI tool. It counts the calls of MPI_Allreduce, and prints the sum over all ranks. */
#include <mpi.h>
#include <stdio.h>

static int calls;

int MPI_Allreduce(const void *send, void *receive, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm)
{
	calls++;
	return PMPI_Allreduce(send, receive, count, type, op, comm);
}

int MPI_Finalize(void)
{
	int sum = 0;

	PMPI_Reduce(&calls, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
	if (sum)
		printf("the tool saw %d calls\n", sum);
	return PMPI_Finalize();
}
