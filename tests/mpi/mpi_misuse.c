/*
 * Makes calls that MPI refuses, on one rank, and prints what it gets. The argument is `handles`, or
 * `early` or `late` for a call before MPI_Init or after MPI_Finalize, or `abort`.
 */
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

static int handled, data[16];

static void count_error(MPI_Comm *comm, int *code, ...)
{
	(void)comm, (void)code;
	handled++;
}

static void show(const char *call, int code)
{
	int class;

	MPI_Error_class(code, &class);
	printf("%s: %s, class %d, %d handled\n", call, code ? "refused" : "accepted", class, handled);
}

#define SHOW(call) show(#call, call)

static void bad_handles(void)
{
	MPI_Comm comm, null = MPI_COMM_NULL;
	MPI_Datatype datatype;
	MPI_Errhandler handler;
	MPI_Request request = MPI_REQUEST_NULL;
	int flag;

	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
	SHOW(MPI_Barrier(MPI_COMM_NULL));
	SHOW(MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
	SHOW(MPI_Comm_dup(MPI_COMM_NULL, &comm));
	SHOW(MPI_Comm_free(&null));
	SHOW(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD));
	SHOW(MPI_Send(data, -1, MPI_INT, 0, 0, MPI_COMM_WORLD));
	SHOW(MPI_Send(data, 1, MPI_INT, 1 << 20, 0, MPI_COMM_WORLD));
	SHOW(MPI_Recv(data, 1, MPI_INT, -77, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
	SHOW(MPI_Bcast(data, 1, MPI_INT, 5, MPI_COMM_WORLD));
	SHOW(MPI_Wait(NULL, MPI_STATUS_IGNORE));
	SHOW(MPI_Test(&request, NULL, MPI_STATUS_IGNORE));
	SHOW(MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE));

	/* The copy of the handle is stale. MPI may or may not notice. */
	MPI_Comm_dup(MPI_COMM_WORLD, &comm);
	MPI_Comm stale = comm;
	MPI_Irecv(data, 1, MPI_INT, 0, 1, comm, &request);
	MPI_Send(data + 1, 1, MPI_INT, 0, 1, comm);
	MPI_Comm_free(&comm);
	SHOW(MPI_Barrier(comm));
	/* The request keeps the communicator's memory valid, so the result is the same in every run. */
	SHOW(MPI_Iprobe(0, 2, stale, &flag, MPI_STATUS_IGNORE));
	SHOW(MPI_Wait(&request, MPI_STATUS_IGNORE));

	MPI_Type_contiguous(2, MPI_INT, &datatype);
	SHOW(MPI_Send(data, 1, datatype, 0, 0, MPI_COMM_WORLD));
	MPI_Type_free(&datatype);

	/* A message that is too long for its buffer, and a receive that is cancelled. */
	MPI_Isend(data, 4, MPI_INT, 0, 3, MPI_COMM_WORLD, &request);
	SHOW(MPI_Recv(data + 8, 1, MPI_INT, 0, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Irecv(data, 1, MPI_INT, 0, 4, MPI_COMM_WORLD, &request);
	MPI_Cancel(&request);
	SHOW(MPI_Wait(&request, MPI_STATUS_IGNORE));

	/* The handler must run once for each call. After it, MPICH returns success. */
	MPI_Comm_create_errhandler(count_error, &handler);
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
	MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
	SHOW(MPI_Type_commit(&datatype));
	SHOW(MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, MPI_COMM_WORLD));
	SHOW(MPI_Comm_split(MPI_COMM_NULL, 0, 0, &comm));
	flag = 1 << 30;
	SHOW(MPI_Waitsome(1, NULL, &flag, data, MPI_STATUSES_IGNORE));

	errno = EDOM;
	MPI_Allreduce(MPI_IN_PLACE, data, 3, MPI_SHORT, MPI_SUM, MPI_COMM_WORLD);
	printf("errno %d\n", errno);
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];

	setvbuf(stdout, NULL, _IONBF, 0);
	puts("began");
	if (!strcmp(mode, "early"))
		printf("returned %d\n", MPI_Bcast(data, 1, MPI_INT, 0, MPI_COMM_WORLD) != 0);
	MPI_Init(&argc, &argv);
	if (!strcmp(mode, "handles"))
		bad_handles();
	if (!strcmp(mode, "abort"))
		MPI_Abort(MPI_COMM_WORLD, 3);
	MPI_Finalize();
	if (!strcmp(mode, "late"))
		printf("returned %d\n", MPI_Bcast(data, 1, MPI_INT, 0, MPI_COMM_WORLD) != 0);
}
