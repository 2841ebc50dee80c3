/* hsa_queue_habits HABIT: the ways of filling a queue that a tool which holds its write index could spoil. */
#include "hsa_common.h"

#include <dlfcn.h>
#include <hsa/amd_hsa_queue.h>
#include <pthread.h>

enum { RING = 256, ROUNDS = 200, THREADS = 4, DOORBELL_ADDRESS = 1 };

static struct launcher gpu;

static void write_kernel(uint64_t index, uint32_t workgroups)
{
	hsa_kernel_dispatch_packet_t packet = kernel_packet(gpu.kernel, gpu.arguments, workgroups, NO_SIGNAL);

	write_packet(gpu.queue, index, &packet);
}

static uint64_t reserve(uint64_t slots)
{
	return hsa_queue_add_write_index_screlease(gpu.queue, slots);
}

static void ring(uint64_t index)
{
	hsa_signal_store_screlease(gpu.queue->doorbell_signal, index);
}

/* The thread loses its core between the header and the doorbell. */
static void pausing(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t index = reserve(1);

		write_kernel(index, 1);
		usleep(300);
		ring(index);
	}
}

/* Of two producers, the later one rings first. */
static void reversed(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t first = reserve(1), second = reserve(1);

		write_kernel(second, 2);
		ring(second);
		usleep(100);
		write_kernel(first, 1);
		usleep(100);
		ring(first);
	}
}

/* As HIP launches a graph: one reservation, larger than the ring, rung in parts. */
static void in_parts(void)
{
	for (int lap = 0; lap < 4; lap++) {
		uint64_t count = 1000, first = reserve(count);

		for (uint64_t i = 0; i < count; i++) {
			write_kernel(first + i, 500);
			if (i % 64 == 63 || i == count - 1)
				ring(first + i);
		}
	}
}

/* Every way of moving the index, and a doorbell value that is one too high. */
static void other_functions(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t index = hsa_queue_load_write_index_relaxed(gpu.queue);

		write_kernel(index, 1);
		hsa_queue_store_write_index_screlease(gpu.queue, index + 1);
		hsa_signal_store_relaxed(gpu.queue->doorbell_signal, index++);

		REQUIRE(hsa_queue_cas_write_index_relaxed(gpu.queue, index - 1, index + 5) == index);
		REQUIRE(hsa_queue_cas_write_index_scacq_screl(gpu.queue, index, index + 1) == index);
		REQUIRE(hsa_queue_load_write_index_scacquire(gpu.queue) == index + 1);
		write_kernel(index, 2);
		ring(index + 1);

		REQUIRE(hsa_queue_add_write_index_relaxed(gpu.queue, 1) == ++index);
		write_kernel(index, 3);
		hsa_queue_store_write_index_relaxed(gpu.queue, index + 1);
		ring(index);
	}
}

static void *launch_many(void *)
{
	for (int i = 0; i < 10 * ROUNDS; i++)
		launch(&gpu, NO_SIGNAL);
	return NULL;
}

static void threads(void)
{
	pthread_t team[THREADS];

	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&team[i], NULL, launch_many, NULL));
	for (int i = 0; i < THREADS; i++)
		pthread_join(team[i], NULL);
}

/* Two callers get the one cooperative queue. It outlives the first, and is made again after the last. */
static void cooperative(void)
{
	for (int round = 0; round < 3; round++) {
		struct launcher users[2] = {gpu, gpu};

		for (int i = 0; i < 2; i++)
			CHECK(hsa_queue_create(gpu.agent, RING, HSA_QUEUE_TYPE_COOPERATIVE, NULL, NULL, 0, 0, &users[i].queue));
		for (int i = 0; i < ROUNDS; i++)
			launch(&users[i % 2], NO_SIGNAL);
		CHECK(hsa_queue_destroy(users[0].queue));
		launch(&users[1], NO_SIGNAL);
		finish_queue(users[1].queue);
		CHECK(hsa_queue_destroy(users[1].queue));

		/* One of these gets the memory of its doorbell. */
		for (int i = 0; i < 8; i++) {
			hsa_signal_t signal = create_signal();

			hsa_signal_store_screlease(signal, 7);
			REQUIRE(hsa_signal_load_relaxed(signal) == 7);
		}
	}
}

/* Eight kernels with signals and no barrier bit, as libomptarget's are, and many short ones beside them. */
static void overlapping(void)
{
	hsa_signal_t gate = create_signal(), signals[8];

	submit_barrier(gpu.queue, gate, NO_SIGNAL);
	for (int i = 0; i < 8 + ROUNDS; i++) {
		hsa_signal_t done = i < 8 ? signals[i] = create_signal() : NO_SIGNAL;
		uint32_t workgroups = i <= 8 ? 8000000 - 500000 * i : 1;
		hsa_kernel_dispatch_packet_t packet = kernel_packet(gpu.kernel, gpu.arguments, workgroups, done);

		packet.header &= ~(1 << HSA_PACKET_HEADER_BARRIER);
		submit(gpu.queue, &packet);
	}
	hsa_signal_store_screlease(gate, 0);
	for (int i = 0; i < 8; i++)
		wait_for_zero(signals[i]);
}

/* A producer that takes its slots from the descriptor itself. Its kernels have two workgroups. */
static void bypassing(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t index = __atomic_fetch_add(&((amd_queue_t *)gpu.queue)->write_dispatch_id, 1, __ATOMIC_SEQ_CST);

		write_kernel(index, 2);
		ring(index);
	}
}

static void bypassing_later(void)
{
	launch(&gpu, NO_SIGNAL);
	bypassing();
	dispatch(gpu.queue, gpu.kernel, gpu.arguments, 2, NO_SIGNAL);
}

/* As HIP does under DEBUG_CLR_DIRECT_DOORBELL=1. It needs ROCm 6.2. */
static void direct_doorbell(void)
{
	hsa_status_t (*get_info)(hsa_queue_t *, int, void *) = dlsym(RTLD_DEFAULT, "hsa_amd_queue_get_info");
	uint64_t *doorbell = NULL;

	launch(&gpu, NO_SIGNAL);
	get_info(gpu.queue, DOORBELL_ADDRESS, &doorbell);
	for (int i = 0; i < ROUNDS; i++) {
		uint64_t index = reserve(1);

		write_kernel(index, 2);
		if (doorbell)
			__atomic_store_n(doorbell, index, __ATOMIC_RELEASE);
		else
			ring(index);
	}
}

/* The slot is rung for first, and filled later with no ring, as a kernel might fill it. */
static void written_late(void)
{
	hsa_signal_t done = create_signal();
	hsa_kernel_dispatch_packet_t packet = kernel_packet(gpu.kernel, gpu.arguments, 2, done);
	uint64_t index = reserve(1);

	ring(index);
	write_packet(gpu.queue, index, &packet);
	wait_for_zero(done);
	launch(&gpu, NO_SIGNAL);
}

/* The earlier of two producers relies on the later one's ring. */
static void never_rung(void)
{
	hsa_signal_t done = create_signal();
	hsa_kernel_dispatch_packet_t packet = kernel_packet(gpu.kernel, gpu.arguments, 2, done);
	uint64_t first = reserve(1), second = reserve(1);

	write_kernel(second, 1);
	ring(second);
	write_packet(gpu.queue, first, &packet);
	wait_for_zero(done);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} habits[] = {
		{"pausing", pausing}, {"reversed", reversed}, {"in_parts", in_parts},
		{"other_functions", other_functions}, {"threads", threads}, {"cooperative", cooperative},
		{"overlapping", overlapping}, {"bypassing", bypassing}, {"bypassing_later", bypassing_later},
		{"direct_doorbell", direct_doorbell}, {"written_late", written_late}, {"never_rung", never_rung},
	};
	size_t chosen = 0;

	REQUIRE(argc == 2);
	while (strcmp(habits[chosen].name, argv[1]))
		REQUIRE(++chosen < sizeof habits / sizeof *habits);
	start_hsa();
	gpu = prepare_launcher(argv[0], &gpus[0], RING);
	habits[chosen].run();
	finish_queue(gpu.queue);
	printf("%lu packets\n", hsa_queue_load_write_index_relaxed(gpu.queue));
}
