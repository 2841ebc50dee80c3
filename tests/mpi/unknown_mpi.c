/* With LIBRARY, this is an MPI of an ABI of its own. Without, it is a program that uses it. */
int MPI_Init(int *argc, char ***argv);
int MPI_Comm_rank(const char *comm, long *rank);

#ifdef LIBRARY
#pragma weak MPI_Init = PMPI_Init
#pragma weak MPI_Comm_rank = PMPI_Comm_rank

int PMPI_Init(int *argc, char ***argv)
{
	return !argc || !argv;
}

int PMPI_Comm_rank(const char *comm, long *rank)
{
	*rank = comm[0];
	return 0;
}
#else
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>

/* It makes a mark if it has an argument. */
int main(int argc, char **argv)
{
	long rank;

	if (MPI_Init(&argc, &argv) || MPI_Comm_rank("A", &rank))
		return 1;
	if (argc > 1)
		roctxMark(argv[1]);
	printf("rank %ld\n", rank);
}
#endif
