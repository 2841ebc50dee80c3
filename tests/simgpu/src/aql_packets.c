/* What each kind of AQL packet does when it starts, and when it completes. */
#include "simgpu.h"

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <string.h>

enum { VENDOR_PM4 = 1, VENDOR_BARRIER_VALUE = 2, VENDOR_EXTENDED_DISPATCH = 3 };
/* Requests to ROCr, made through the queue's inactive signal. */
enum { SCRATCH_WANTED = 1, SCRATCH_RELEASED = 512 };

union packet {
	struct {
		uint16_t header;
		uint8_t vendor_format;
		uint8_t body[53];
		uint64_t completion_signal;
	};
	hsa_kernel_dispatch_packet_t dispatch;
	hsa_barrier_and_packet_t barrier; /* barrier-OR has the same layout */
	struct {
		uint64_t header, signal;
		int64_t value, mask;
		uint32_t condition;
	} barrier_value;
	/* The segment sizes, the kernel object and the arguments are where `dispatch` has them. */
	struct {
		uint16_t header, format, workgroup[3], reserved;
		uint32_t clusters_x;
		uint16_t clusters_y, clusters_z;
		uint8_t workgroups_in_cluster[3], hint;
		uint64_t as_in_dispatch[3], dependency;
	} extended;
	struct {
		uint32_t header, jump[4];
	} pm4;
};
_Static_assert(sizeof(union packet) == AQL_PACKET_BYTES, "AQL packet size");

static union packet packet_of(const struct fetched_packet *fetched)
{
	union packet packet;

	memcpy(&packet, fetched->bytes, sizeof packet);
	return packet;
}

static bool is_vendors(const union packet *packet, unsigned format)
{
	return (packet->header & 0xff) == HSA_PACKET_TYPE_VENDOR_SPECIFIC && packet->vendor_format == format;
}

static bool is_kernel(const union packet *packet)
{
	return (packet->header & 0xff) == HSA_PACKET_TYPE_KERNEL_DISPATCH ||
	       is_vendors(packet, VENDOR_EXTENDED_DISPATCH);
}

/* The driver is told only where the read index is; the descriptor surrounds it. */
amd_queue_t *aql_descriptor(const struct queue *queue)
{
	return memory_at(queue->device, queue->read_pointer - offsetof(amd_queue_t, read_dispatch_id),
			 sizeof(amd_queue_t), "queue descriptor");
}

static amd_signal_t *signal_at(const struct queue *queue, uint64_t handle)
{
	return memory_at(queue->device, handle, sizeof(amd_signal_t), "signal");
}

static int64_t signal_value(const struct queue *queue, uint64_t handle)
{
	return __atomic_load_n(&signal_at(queue, handle)->value, __ATOMIC_ACQUIRE);
}

static void signal_add(const struct queue *queue, amd_signal_t *signal, int64_t amount)
{
	/* Read first: the owner may reuse the signal as soon as its value changes. */
	uint64_t mailbox = signal->event_mailbox_ptr;
	uint32_t event = signal->event_id;

	__atomic_fetch_add(&signal->value, amount, __ATOMIC_SEQ_CST);
	if (mailbox) {
		*(uint64_t *)memory_at(queue->device, mailbox, 8, "event mailbox") = event;
		event_set(event);
	}
}

static void ask_runtime(struct queue *queue, int64_t request)
{
	queue->aql.waits_for_runtime = true;
	signal_add(queue, signal_at(queue, aql_descriptor(queue)->queue_inactive_signal.handle), request);
}

static bool runtime_is_busy(struct queue *queue)
{
	if (queue->aql.waits_for_runtime)
		queue->aql.waits_for_runtime = signal_value(queue, aql_descriptor(queue)->queue_inactive_signal.handle);
	return queue->aql.waits_for_runtime;
}

/* Asks for more scratch memory if the queue has too little for this kernel. */
static bool scratch_is_ready(struct queue *queue, uint32_t private_bytes)
{
	if (private_bytes <= aql_descriptor(queue)->scratch_wave64_lane_byte_size)
		return true;
	ask_runtime(queue, SCRATCH_WANTED);
	return false;
}

static bool barrier_is_open(struct queue *queue, const hsa_barrier_and_packet_t *barrier, bool any)
{
	unsigned wanted = 0;

	for (size_t i = 0; i < COUNT(barrier->dep_signal); i++) {
		uint64_t handle = barrier->dep_signal[i].handle;

		if (!handle)
			continue;
		wanted |= 1u << i;
		if (!(queue->aql.satisfied >> i & 1) && signal_value(queue, handle) == 0)
			queue->aql.satisfied |= 1u << i;
	}
	return queue->aql.satisfied == wanted || (any && queue->aql.satisfied);
}

static bool barrier_value_is_open(const struct queue *queue, const union packet *packet)
{
	if (!packet->barrier_value.signal)
		return true;
	int64_t value = signal_value(queue, packet->barrier_value.signal) & packet->barrier_value.mask;
	int64_t reference = packet->barrier_value.value;

	switch (packet->barrier_value.condition) {
	case HSA_SIGNAL_CONDITION_EQ:
		return value == reference;
	case HSA_SIGNAL_CONDITION_NE:
		return value != reference;
	case HSA_SIGNAL_CONDITION_LT:
		return value < reference;
	case HSA_SIGNAL_CONDITION_GTE:
		return value >= reference;
	}
	fatal("barrier-value packet with condition %u", packet->barrier_value.condition);
}

/* Returns how long the kernel runs, apart from any wait for other ranks. */
static uint64_t launch(struct queue *queue, const union packet *packet, uint64_t now, struct meeting **meeting)
{
	const hsa_kernel_dispatch_packet_t *kernel = &packet->dispatch;
	struct dispatch dispatch = {
		.name = kernel_name(queue->device, kernel->kernel_object),
		.queue_id = aql_descriptor(queue)->hsa_queue.id,
		.packet_index = queue->aql.started,
		.kernel_object = kernel->kernel_object,
		.grid = {kernel->grid_size_x, kernel->grid_size_y, kernel->grid_size_z},
		.workgroup = {kernel->workgroup_size_x, kernel->workgroup_size_y, kernel->workgroup_size_z},
		.private_bytes = kernel->private_segment_size,
		.group_bytes = kernel->group_segment_size,
		.start = now,
	};
	uint32_t clusters[] = {packet->extended.clusters_x, packet->extended.clusters_y, packet->extended.clusters_z};
	uint64_t workgroups = 1, lanes = 1;

	for (int i = 0; i < 3; i++) {
		if (is_vendors(packet, VENDOR_EXTENDED_DISPATCH))
			dispatch.grid[i] = clusters[i] * packet->extended.workgroups_in_cluster[i] * dispatch.workgroup[i];
		if (!dispatch.workgroup[i])
			continue;
		workgroups *= (dispatch.grid[i] + (dispatch.workgroup[i] - 1ull)) / dispatch.workgroup[i];
		lanes *= dispatch.workgroup[i];
	}
	dispatch.transfer = kernel_emulate(queue->device, dispatch.name, (uint64_t)kernel->kernarg_address);

	uint64_t duration = dispatch.transfer.bytes
				    ? transfer_ns(dispatch.transfer.bytes)
				    : clock_round_up(config.kernel_ns + config.workgroup_ns * workgroups);
	dispatch.end = now + duration;
	if (queue->aql.is_counted)
		counters_add_kernel(queue->device, workgroups, (lanes + WAVE_SIZE - 1) / WAVE_SIZE, duration);
	*meeting = meeting_begin(queue->device, &dispatch, (uint64_t)kernel->kernarg_address);
	if (!*meeting)
		log_dispatch(queue->device, &dispatch);
	return duration;
}

/* Returns the packet's duration, or 0 if it has to wait. */
static uint64_t start(struct queue *queue, const union packet *packet, uint64_t now, struct meeting **meeting)
{
	unsigned type = packet->header & 0xff;

	if (is_vendors(packet, VENDOR_EXTENDED_DISPATCH) && packet->extended.dependency &&
	    signal_value(queue, packet->extended.dependency))
		return 0;
	if (is_kernel(packet))
		return scratch_is_ready(queue, packet->dispatch.private_segment_size) ? launch(queue, packet, now, meeting) : 0;
	if (type == HSA_PACKET_TYPE_BARRIER_AND || type == HSA_PACKET_TYPE_BARRIER_OR)
		return barrier_is_open(queue, &packet->barrier, type == HSA_PACKET_TYPE_BARRIER_OR) ? GPU_TICK_NS : 0;
	if (is_vendors(packet, VENDOR_BARRIER_VALUE))
		return barrier_value_is_open(queue, packet) ? GPU_TICK_NS : 0;
	if (is_vendors(packet, VENDOR_PM4)) {
		pm4_run(queue, packet->pm4.jump, COUNT(packet->pm4.jump));
		return GPU_TICK_NS;
	}
	fatal("queue %d, packet %lu: unknown type %u (vendor format %u)", queue->id, queue->aql.started, type,
	      packet->vendor_format);
}

bool aql_may_overlap(const struct fetched_packet *earlier, const struct fetched_packet *next)
{
	union packet running = packet_of(earlier), packet = packet_of(next);

	/* ROCr answers a scratch request for the packet at the read index, so that one must be next. */
	return is_kernel(&running) && !earlier->releases_scratch && !(packet.header >> HSA_PACKET_HEADER_BARRIER & 1) &&
	       !(is_kernel(&packet) && packet.dispatch.private_segment_size &&
		 packet.dispatch.private_segment_size != running.dispatch.private_segment_size);
}

uint64_t aql_start(struct queue *queue, struct fetched_packet *fetched, uint64_t now)
{
	union packet packet = packet_of(fetched);
	uint64_t duration = runtime_is_busy(queue) ? 0 : start(queue, &packet, now, &fetched->meeting);

	if (!duration)
		return 0;
	queue->aql.satisfied = 0;
	fetched->releases_scratch = is_kernel(&packet) && packet.dispatch.private_segment_size &&
				    aql_descriptor(queue)->queue_properties & AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE;
	if (packet.completion_signal && queue->aql.is_profiling)
		signal_at(queue, packet.completion_signal)->start_ts = clock_to_gpu(queue->device, now);
	return duration;
}

void aql_end(struct queue *queue, const struct fetched_packet *fetched)
{
	uint64_t signal = packet_of(fetched).completion_signal;

	if (fetched->releases_scratch)
		ask_runtime(queue, SCRATCH_RELEASED);
	if (signal && queue->aql.is_profiling)
		__atomic_store_n(&signal_at(queue, signal)->end_ts, clock_to_gpu(queue->device, fetched->end),
				 __ATOMIC_RELEASE);
}

bool aql_has_signal(const struct fetched_packet *fetched)
{
	return packet_of(fetched).completion_signal;
}

void aql_lower_signal(struct queue *queue, const struct fetched_packet *fetched)
{
	signal_add(queue, signal_at(queue, packet_of(fetched).completion_signal), -1);
}
