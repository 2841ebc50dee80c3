/* The floor for an MPI call: a PMPI wrapper with one event as it begins, and one as it ends. */
#include "../workloads/floor.h"
#include <mpi.h>

#define WRAP(name, parameters, ...) \
	int name parameters \
	{ \
		on_event(__LINE__, 0, 1); \
		int result = P##name(__VA_ARGS__); \
		on_event(__LINE__, result, 2); \
		return result; \
	}

#define MESSAGE int count, MPI_Datatype type, int peer, int tag, MPI_Comm comm

WRAP(MPI_Send, (const void *data, MESSAGE), data, count, type, peer, tag, comm)
WRAP(MPI_Recv, (void *data, MESSAGE, MPI_Status *status), data, count, type, peer, tag, comm, status)
WRAP(MPI_Isend, (const void *data, MESSAGE, MPI_Request *request), data, count, type, peer, tag, comm, request)
WRAP(MPI_Irecv, (void *data, MESSAGE, MPI_Request *request), data, count, type, peer, tag, comm, request)
WRAP(MPI_Waitall, (int count, MPI_Request *requests, MPI_Status *statuses), count, requests, statuses)
WRAP(MPI_Test, (MPI_Request * request, int *flag, MPI_Status *status), request, flag, status)
WRAP(MPI_Allreduce, (const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm),
     in, out, count, type, op, comm)
