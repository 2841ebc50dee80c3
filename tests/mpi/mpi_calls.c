/*
 * Makes each sort of call on two ranks, checks MPI's results, and says what each record must have.
 * `communicator=@NAME` stands for one ID, which is the same on both ranks and is no other name's.
 */
#include "expect.h"

#define WORLD MPI_COMM_WORLD

static int other, in[256], out[256];

static void point_to_point(void)
{
	MPI_Status status;
	MPI_Message message;
	int count;

	out[2] = 42;
	if (rank == 0) {
		CALL(MPI_Send(out, 3, MPI_INT, 1, 5, WORLD),
		     "operation=1 communicator=@world rank=0 size=2 peer=1 tag=5 bytes=12 sequence=1 datatype=MPI_INT");
		CALL(MPI_Ssend(out, 2, MPI_DOUBLE, 1, 6, WORLD), "bytes=16 sequence=2 datatype=MPI_DOUBLE");
		CALL(MPI_Send(out, 7, MPI_INT, 1, 8, WORLD), "sequence=3");
	} else {
		/* A receive has the size of its message, and not that of its buffer. */
		CALL(MPI_Recv(in, 100, MPI_INT, 0, 5, WORLD, MPI_STATUS_IGNORE),
		     "operation=2 communicator=@world rank=1 size=2 peer=0 tag=5 bytes=12 sequence=1");
		REQUIRE(in[2] == 42);
		CALL(MPI_Recv(in, 50, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status),
		     "peer=0 tag=6 bytes=16 sequence=2");
		MPI_Get_count(&status, MPI_DOUBLE, &count);
		REQUIRE(count == 2 && status.MPI_TAG == 6);
		CALL(MPI_Probe(0, MPI_ANY_TAG, WORLD, &status), "operation=4 peer=0 tag=8 bytes=28");
		CALL(MPI_Mprobe(MPI_ANY_SOURCE, 8, WORLD, &message, MPI_STATUS_IGNORE), "peer=0 bytes=28");
		CALL(MPI_Mrecv(in, 7, MPI_INT, &message, &status), "operation=2 peer=0 bytes=28 sequence=3");
	}
	CALL(MPI_Sendrecv(out, 1 + rank, MPI_INT, other, 9, in, 10, MPI_INT, other, 9, WORLD, MPI_STATUS_IGNORE),
	     "operation=3 peer=%d destination=%d bytes=%d sent_bytes=%d", other, other, 4 + 4 * other, 4 + 4 * rank);
	CALL(MPI_Send(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD), "operation=0 bytes=0 peer=-1");
}

static void requests(void)
{
	MPI_Request pair[2], many[100];
	MPI_Status statuses[2];
	int index, count, indices[2];

	CALL(MPI_Irecv(in, 10, MPI_INT, other, 1, WORLD, &pair[0]), "operation=2 nonblocking=1 peer=%d bytes=40", other);
	CALL(MPI_Issend(out, 4, MPI_INT, other, 1, WORLD, &pair[1]), "operation=1 nonblocking=1 bytes=16");
	CALL(MPI_Wait(&pair[0], MPI_STATUS_IGNORE), "operation=2 completes=1 nonblocking=0 peer=%d tag=1 bytes=16", other);
	CALL(MPI_Wait(&pair[1], MPI_STATUS_IGNORE), "operation=1 completes=1 peer=%d bytes=16", other);
	CALL(MPI_Wait(&pair[1], MPI_STATUS_IGNORE), "operation=0 completes=1 peer=-1");

	CALL(MPI_Isend(out, 5, MPI_INT, other, 2, WORLD, &pair[0]), "bytes=20");
	CALL(MPI_Irecv(in, 10, MPI_INT, other, 2, WORLD, &pair[1]));
	CALL(MPI_Waitall(2, pair, statuses), "operation=2 completes=1 requests=2 has_other_peers=0 bytes=20");

	/* A long list, in which only the last request is active. */
	for (int i = 0; i < 100; i++)
		many[i] = MPI_REQUEST_NULL;
	CALL(MPI_Irecv(in, 10, MPI_INT, other, 3, WORLD, &many[99]));
	CALL(MPI_Send(out, 6, MPI_INT, other, 3, WORLD));
	CALL(MPI_Waitany(100, many, &index, MPI_STATUS_IGNORE), "operation=2 requests=100 tag=3 bytes=24");
	REQUIRE(index == 99);

	CALL(MPI_Recv_init(in, 2, MPI_INT, other, 4, WORLD, &pair[0]), "operation=0");
	CALL(MPI_Send_init(out, 2, MPI_INT, other, 4, WORLD, &pair[1]), "operation=0");
	for (int round = 0; round < 2; round++) {
		/* Rank 0 has sent three messages more. */
		int sent = 5 + round + 3 * other, received = 5 + round + 3 * rank;

		CALL(MPI_Start(&pair[0]), "operation=2 nonblocking=1 bytes=8 sequence=%d", received);
		CALL(MPI_Startall(1, &pair[1]), "operation=1 nonblocking=1 bytes=8 sequence=%d", sent);
		CALL(MPI_Waitsome(1, pair, &count, indices, statuses), "operation=2 completes=1 sequence=%d", received);
		CALL(MPI_Wait(&pair[1], MPI_STATUS_IGNORE), "operation=1 sequence=%d", sent);
	}
	CALL(MPI_Request_free(&pair[0]));
	CALL(MPI_Request_free(&pair[1]));
}

static void collectives(void)
{
	int counts[2] = {1, 3}, offsets[2] = {0, 8}, own[2] = {1 + 2 * rank, 1 + 2 * rank}, sum = rank + 1;
	MPI_Datatype vector, unused = MPI_DATATYPE_NULL;
	MPI_Request request;

	CALL(MPI_Barrier(WORLD), "operation=32 communicator=@world sequence=1 bytes=0 peer=-1");
	CALL(MPI_Bcast(in, 5, MPI_INT, 1, WORLD), "operation=33 sequence=2 bytes=20 peer=1 sizes_vary=0");
	CALL(MPI_Reduce(out, in, 2, MPI_INT, MPI_SUM, 0, WORLD), "operation=34 bytes=8 peer=0");
	CALL(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD), "operation=35 bytes=4");
	REQUIRE(sum == 3);
	CALL(MPI_Reduce_scatter(out, in, counts, MPI_INT, MPI_SUM, WORLD), "operation=36 bytes=%d sizes_vary=1",
	     4 * counts[rank]);
	/* MPI ignores some arguments at the root and others elsewhere, so those are no good here. */
	if (rank == 0) {
		CALL(MPI_Gather(MPI_IN_PLACE, -1, unused, in, 3, MPI_INT, 0, WORLD), "operation=37 bytes=12");
		CALL(MPI_Scatterv(out, counts, offsets, MPI_INT, MPI_IN_PLACE, -1, unused, 0, WORLD), "operation=39 bytes=4");
	} else {
		CALL(MPI_Gather(out, 3, MPI_INT, NULL, -1, unused, 0, WORLD), "operation=37 bytes=12");
		CALL(MPI_Scatterv(NULL, (int *)8, (int *)8, unused, in, 3, MPI_INT, 0, WORLD), "operation=39 bytes=12");
	}
	CALL(MPI_Allgather(MPI_IN_PLACE, 0, unused, in, 2, MPI_INT, WORLD), "operation=38 bytes=8");
	CALL(MPI_Alltoallv(out, counts, offsets, MPI_INT, in, own, offsets, MPI_INT, WORLD),
	     "operation=40 bytes=8 sizes_vary=1");
	CALL(MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, WORLD), "operation=41 sequence=10");
	CALL(MPI_Iallreduce(out, in, 6, MPI_INT, MPI_MAX, WORLD, &request), "operation=35 nonblocking=1 sequence=11");
	CALL(MPI_Wait(&request, MPI_STATUS_IGNORE), "operation=35 completes=1 sequence=11 bytes=24");

	/* The second datatype usually gets the handle of the first. */
	for (int blocks = 3; blocks <= 4; blocks++) {
		MPI_Type_vector(blocks, 2, 5, MPI_INT, &vector);
		CALL(MPI_Type_commit(&vector));
		CALL(MPI_Bcast(in, 2, vector, 0, WORLD), "bytes=%d datatype=derived", 16 * blocks);
		CALL(MPI_Type_free(&vector));
	}
#if MPI_VERSION >= 4
	REQUIRE(MPI_Bcast_c(in, 9, MPI_INT, 0, WORLD) == MPI_SUCCESS);
	EXPECT(MPI_Bcast(), "bytes=36");
	CALL(MPI_Allreduce_init(out, in, 3, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request), "operation=43");
	for (int round = 1; round <= 2; round++) {
		CALL(MPI_Start(&request), "operation=35 communicator=@persistent sequence=%d bytes=12", round);
		CALL(MPI_Wait(&request, MPI_STATUS_IGNORE), "completes=1 sequence=%d", round);
	}
	CALL(MPI_Request_free(&request));
#endif
}

static void communicators(void)
{
	int dimensions[1] = {2}, periodic[1] = {1};
	MPI_Comm comm, inter;
	MPI_Group group;

	for (int copy = 0; copy < 2; copy++) {
		CALL(MPI_Comm_dup(WORLD, &comm), "operation=43 communicator=@world");
		CALL(MPI_Barrier(comm), "communicator=@copy%d sequence=1 rank=%d", copy, rank);
		CALL(MPI_Comm_free(&comm), "operation=0");
	}
	CALL(MPI_Comm_split(WORLD, 0, -rank, &comm));
	CALL(MPI_Barrier(comm), "communicator=@reversed rank=%d size=2", other);
	CALL(MPI_Comm_free(&comm));

	CALL(MPI_Comm_split(WORLD, rank, 0, &comm));
	CALL(MPI_Barrier(comm), "communicator=@alone%d rank=0 size=1", rank);
	CALL(MPI_Intercomm_create(comm, 0, WORLD, other, 0, &inter));
	CALL(MPI_Bcast(in, 1, MPI_INT, rank == 0 ? MPI_ROOT : 0, inter), "size=0 communicator=0x0");
	CALL(MPI_Comm_free(&inter));
	CALL(MPI_Comm_free(&comm));

	MPI_Comm_group(WORLD, &group);
	CALL(MPI_Comm_create_group(WORLD, group, 0, &comm));
	CALL(MPI_Barrier(comm), "communicator=@group size=2");
	CALL(MPI_Comm_free(&comm));
	MPI_Group_free(&group);

	CALL(MPI_Cart_create(WORLD, 1, dimensions, periodic, 0, &comm));
	CALL(MPI_Neighbor_alltoallv(out, (int[]){2, 2}, (int[]){0, 8}, MPI_INT, in, (int[]){2, 2}, (int[]){0, 8},
				    MPI_INT, comm),
	     "operation=42 communicator=@ring bytes=8");
	CALL(MPI_Comm_free(&comm));
}

static void one_sided(void)
{
	MPI_Win window;
	int *memory;

	out[0] = 10 + rank;
	CALL(MPI_Win_allocate(64, 4, MPI_INFO_NULL, WORLD, &memory, &window), "communicator=@world");
	CALL(MPI_Win_fence(0, window), "operation=43 communicator=@window sequence=1");
	CALL(MPI_Put(out, 3, MPI_INT, other, 0, 3, MPI_INT, window), "operation=5 peer=%d bytes=12 nonblocking=1", other);
	CALL(MPI_Win_fence(MPI_MODE_NOSUCCEED, window), "sequence=2");
	REQUIRE(memory[0] == 10 + other);
	CALL(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, window), "peer=%d", other);
	/* This function has more parameters than there are registers. */
	CALL(MPI_Get_accumulate(NULL, 0, MPI_INT, in, 2, MPI_INT, other, 0, 2, MPI_INT, MPI_NO_OP, window),
	     "operation=5 communicator=@window bytes=8");
	CALL(MPI_Win_unlock(other, window), "completes=1 peer=%d", other);
	REQUIRE(in[0] == 10 + rank);
	CALL(MPI_Win_free(&window), "sequence=3");
}

/* MPI communicates inside these calls, and none of that may have a record. */
static void files(void)
{
	MPI_Request request;
	MPI_File file;

	CALL(MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
	CALL(MPI_File_write_at_all(file, 40 * rank, out, 10, MPI_INT, MPI_STATUS_IGNORE),
	     "operation=7 communicator=@file bytes=40");
	CALL(MPI_File_sync(file));
	CALL(MPI_File_iread_at(file, 40 * rank, in, 5, MPI_INT, &request), "operation=6 bytes=20 nonblocking=1");
	CALL(MPI_Wait(&request, MPI_STATUS_IGNORE), "operation=6 bytes=20 completes=1");
	REQUIRE(in[0] == out[0]);
	CALL(MPI_File_close(&file), "communicator=@file");
}

int main(void)
{
	initialize();
	other = 1 - rank;
	point_to_point();
	requests();
	collectives();
	communicators();
	one_sided();
	files();
	CALL(MPI_Finalize(), "communicator=@world");
}
