/*
 * Makes many calls on one rank, which sends to itself.
 *
 * polls    tests a receive and probes, in turn, before it sends the message; prints the number of
 *          calls and the nanoseconds that they took
 * threads  exchanges 5,000 messages on each of two threads at once
 */
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>
#include <string.h>

static void polls(void)
{
	int in, out = 0, flag = 0, calls = 0;
	MPI_Request request;
	double start = MPI_Wtime();

	MPI_Irecv(&in, 1, MPI_INT, 0, 9, MPI_COMM_WORLD, &request);
	for (; calls < 200000; calls += 2) {
		MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
		MPI_Iprobe(0, 10, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
		if (calls == 100000)
			roctxMark("halfway");
	}
	MPI_Send(&out, 1, MPI_INT, 0, 9, MPI_COMM_WORLD);
	for (; !flag; calls++)
		MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
	printf("%d %.0f\n", calls, 1e9 * (MPI_Wtime() - start));
}

static void *exchange(void *argument)
{
	int tag = (intptr_t)argument, in[2], out[2] = {0};
	MPI_Request request;

	for (int i = 0; i < 5000; i++) {
		MPI_Irecv(in, 2, MPI_INT, 0, tag, MPI_COMM_WORLD, &request);
		MPI_Send(out, tag, MPI_INT, 0, tag, MPI_COMM_WORLD);
		MPI_Wait(&request, MPI_STATUS_IGNORE);
	}
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;
	int provided;

	MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
	if (!strcmp(argv[1], "polls")) {
		polls();
	} else {
		pthread_create(&thread, NULL, exchange, (void *)1);
		exchange((void *)2);
		pthread_join(thread, NULL);
	}
	return MPI_Finalize() || provided != MPI_THREAD_MULTIPLE;
}
