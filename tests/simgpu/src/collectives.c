/*
 * RCCL's kernels wait for each other, so that a late rank delays the others and a missing one stops them.
 *
 * They move no data. But they do talk through the buffers that RCCL has connected for that data, which
 * are shared memory, so ranks meet in the same way within a process and between processes.
 */
#include "simgpu.h"

#include <stdlib.h>
#include <string.h>

/* ---- What a kernel of RCCL 2.27 is given. The offsets are those in its debug information. ---- */

#define KERNEL_PREFIX "_Z23ncclDevKernel_Generic_"

enum { ARGUMENT_BYTES = 4096, CHANNEL_BYTES = 384, CONNECTION_BYTES = 168, CONNECTIONS = 3 };
enum { SIMPLE_PROTOCOL = 2, RING_CONNECTION = 0, WORK_IN_ARGUMENTS = 0 };
enum { WORK_P2P, WORK_COLLECTIVE, WORK_REGISTERED };
static const uint32_t WORK_BYTES[] = {[WORK_P2P] = 64, [WORK_COLLECTIVE] = 128, [WORK_REGISTERED] = 320};

struct batch {
	uint32_t jump_to_next : 14, extends : 1, work_type : 2, function : 15;
	uint32_t offset;
	uint64_t works; /* one bit for each structure from that offset on */
};

struct arguments {
	uint64_t communicator, channels[2];
	uint32_t storage, work_mask;
	uint64_t work, padding;
	struct batch batches[]; /* begins with the first of each channel */
};

struct communicator {
	int32_t rank, ranks, unused[10];
	uint64_t abort_flag, channels;
};

struct channel {
	uint64_t peers;
	int32_t previous, next;
};

struct p2p_work {
	uint64_t addresses[2], bytes[2];
	int32_t peer[2]; /* to send to, and to receive from */
	uint64_t unused[2];
	uint8_t all_channels, first_channel, channels[2];
};

struct collective_work {
	uint64_t unused[9], counts[3];
};

/* ---- What the simulated kernels put at the start of a connection's buffer ---- */

enum end { SENDER, RECEIVER };
enum { REMEMBERED_TRANSFERS = 64, MAX_WORKS = 256 };

struct mailbox {
	/* The sender's number of collectives, and the last two of them. It is never further ahead. */
	uint64_t collectives;
	struct news {
		_Atomic uint64_t number, signature, latest_start;
		_Atomic int ranks; /* that are known to have started it, counting back along the ring */
	} news[2];
	/* The sends and the receives that have started, and when. */
	_Atomic uint64_t transfers[2], starts[2][REMEMBERED_TRANSFERS];
};

/* A kernel that waits for its peers. Addresses are the GPU's. */
struct meeting {
	struct dispatch dispatch;
	int device, ranks;
	uint64_t abort_flag;
	bool is_logged_as_held;
	/* Its collectives, which count as one. The number is 0 if it has none. */
	uint64_t number, signature, ring[2];
	int transfer_count;
	struct {
		uint64_t mailbox, number;
		enum end end;
	} transfers[2 * MAX_WORKS];
};

static uint64_t word_at(int device, uint64_t address)
{
	return *(uint64_t *)memory_at(device, address, 8, "RCCL's state");
}

static struct mailbox *mailbox_at(int device, uint64_t address)
{
	return memory_at(device, address, sizeof(struct mailbox), "RCCL's buffer");
}

static const struct channel *channel_of(int device, const struct communicator *communicator, int index)
{
	return memory_at(device, communicator->channels + index * CHANNEL_BYTES, CHANNEL_BYTES, "RCCL's channel");
}

/* Returns the buffer of one end of a connection, or 0 if the channel has no such connection. */
static uint64_t buffer_of(int device, const struct channel *channel, int peer, enum end end, int connection)
{
	uint64_t connections = channel->peers ? word_at(device, channel->peers + 8 * peer) : 0;
	uint64_t offset = (end * CONNECTIONS + connection) * CONNECTION_BYTES + 8 * SIMPLE_PROTOCOL;

	return connections ? word_at(device, connections + offset) : 0;
}

static void start_transfer(struct meeting *meeting, const struct communicator *communicator, int peer, enum end end)
{
	uint64_t address = 0;

	/* Both ends have connected the same channels, so they agree on the first. */
	for (int channel = 0; channel < 128 && !address; channel++)
		address = buffer_of(meeting->device, channel_of(meeting->device, communicator, channel), peer, end, 1);
	if (!address)
		fatal("RCCL has no connection from rank %d to rank %d", communicator->rank, peer);

	struct mailbox *mailbox = mailbox_at(meeting->device, address);
	uint64_t number = mailbox->transfers[end] + 1;

	mailbox->starts[end][number % REMEMBERED_TRANSFERS] = meeting->dispatch.start;
	mailbox->transfers[end] = number;
	meeting->transfers[meeting->transfer_count++] = (typeof(*meeting->transfers)){address, number, end};
}

static void start_collective(struct meeting *meeting, const struct communicator *communicator)
{
	const struct channel *channel = channel_of(meeting->device, communicator, 0);

	meeting->ring[SENDER] = buffer_of(meeting->device, channel, channel->next, SENDER, RING_CONNECTION);
	meeting->ring[RECEIVER] = buffer_of(meeting->device, channel, channel->previous, RECEIVER, RING_CONNECTION);

	struct mailbox *mailbox = mailbox_at(meeting->device, meeting->ring[SENDER]);
	struct news *news = &mailbox->news[(meeting->number = ++mailbox->collectives) % 2];

	news->signature = meeting->signature;
	news->latest_start = meeting->dispatch.start;
	news->ranks = 1;
	news->number = meeting->number;
}

static void add_work(struct meeting *meeting, const struct communicator *communicator, const struct batch *batch,
		     const void *work)
{
	const struct p2p_work *p2p = work;
	const uint64_t *counts = ((const struct collective_work *)work)->counts;

	if (batch->work_type != WORK_P2P) {
		/* It is never 0, and is equal on ranks that have given the same function, type and count. */
		meeting->signature += 1 + ((counts[0] * 1000003 + counts[1]) * 1000003 + counts[2]) * 32768 + batch->function;
		return;
	}
	for (enum end end = SENDER; end <= RECEIVER; end++)
		if (p2p->channels[end] && p2p->peer[end] != communicator->rank)
			start_transfer(meeting, communicator, p2p->peer[end], end);
}

/* Adds each of the kernel's works once, although several channels may share it. */
static void add_works(struct meeting *meeting, const struct communicator *communicator, const struct arguments *arguments)
{
	int channels = __builtin_popcountl(arguments->channels[0]) + __builtin_popcountl(arguments->channels[1]);
	uint32_t seen[MAX_WORKS], seen_count = 0;

	for (int channel = 0; channel < channels; channel++) {
		for (const struct batch *batch = &arguments->batches[channel];; batch += batch->jump_to_next) {
			for (uint64_t works = batch->works; works; works &= works - 1) {
				uint32_t bytes = WORK_BYTES[batch->work_type], index = 0;
				uint32_t offset = (batch->offset + __builtin_ctzl(works) * bytes) & arguments->work_mask;

				while (index < seen_count && seen[index] != offset)
					index++;
				if (index < seen_count)
					continue;
				if (seen_count == MAX_WORKS)
					fatal("an RCCL kernel has more than %d works", MAX_WORKS);
				seen[seen_count++] = offset;
				add_work(meeting, communicator, batch,
					 arguments->storage == WORK_IN_ARGUMENTS
						 ? (const char *)arguments + offset
						 : memory_at(meeting->device, arguments->work + offset, bytes, "RCCL's work"));
			}
			if (!batch->jump_to_next)
				break;
		}
	}
}

struct meeting *meeting_begin(int device, const struct dispatch *dispatch, uint64_t kernarg)
{
	if (strncmp(dispatch->name, KERNEL_PREFIX, strlen(KERNEL_PREFIX)))
		return NULL;

	const struct arguments *arguments = memory_at(device, kernarg, ARGUMENT_BYTES, "kernel arguments");
	const struct communicator *communicator =
		memory_at(device, arguments->communicator, sizeof *communicator, "RCCL's communicator");
	struct meeting *meeting = calloc(1, sizeof *meeting);
	char *name = strdup(dispatch->name);

	if (!meeting || !name)
		fatal("out of memory");
	meeting->dispatch = *dispatch;
	meeting->dispatch.name = name;
	meeting->device = device;
	meeting->ranks = communicator->ranks;
	meeting->abort_flag = communicator->abort_flag;
	add_works(meeting, communicator, arguments);
	if (meeting->signature)
		start_collective(meeting, communicator);
	return meeting;
}

/* Passes on what the rank before this one knows. Ranks that disagree about the work never all meet. */
static bool all_ranks_have_started(const struct meeting *meeting, uint64_t *latest_start)
{
	struct news *heard = &mailbox_at(meeting->device, meeting->ring[RECEIVER])->news[meeting->number % 2];
	struct news *told = &mailbox_at(meeting->device, meeting->ring[SENDER])->news[meeting->number % 2];

	if (told->ranks < meeting->ranks && heard->number == meeting->number && heard->signature == meeting->signature) {
		int ranks = heard->ranks + 1;

		if (heard->latest_start > told->latest_start)
			told->latest_start = heard->latest_start;
		told->ranks = ranks;
	}
	raise_to(latest_start, told->latest_start);
	return told->ranks >= meeting->ranks;
}

static bool peers_have_started(const struct meeting *meeting, uint64_t *latest_start)
{
	bool have_started = !meeting->number || all_ranks_have_started(meeting, latest_start);

	for (int i = 0; have_started && i < meeting->transfer_count; i++) {
		const struct mailbox *mailbox = mailbox_at(meeting->device, meeting->transfers[i].mailbox);
		uint64_t number = meeting->transfers[i].number;
		enum end other = meeting->transfers[i].end == SENDER ? RECEIVER : SENDER;

		have_started = mailbox->transfers[other] >= number;
		if (have_started)
			raise_to(latest_start, mailbox->starts[other][number % REMEMBERED_TRANSFERS]);
	}
	return have_started;
}

bool meeting_end(struct meeting *meeting, uint64_t *end)
{
	struct dispatch *dispatch = &meeting->dispatch;
	uint64_t met = dispatch->start;

	if (!peers_have_started(meeting, &met)) {
		if (!meeting->is_logged_as_held)
			log_held(meeting->device, dispatch);
		meeting->is_logged_as_held = true;
		if (!*(volatile uint32_t *)memory_at(meeting->device, meeting->abort_flag, 4, "RCCL's abort flag"))
			return false;
		met = clock_now();
	}
	dispatch->waited = met - dispatch->start;
	*end = dispatch->end += dispatch->waited;
	log_dispatch(meeting->device, dispatch);
	free((char *)dispatch->name);
	free(meeting);
	return true;
}
