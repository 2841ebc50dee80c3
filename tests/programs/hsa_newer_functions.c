/* hsa_newer_functions queues|counted|copies|read: uses what ROCm 10's ROCr has gained, and checks the results. */
#include "../../hsa-sys/newer.h"
#include "hsa_common.h"

#include <dlfcn.h>
#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>

_Static_assert(sizeof(hsa_amd_queue_create_desc_t) == 96 && offsetof(hsa_amd_queue_create_desc_t, queue) == 32, "");
_Static_assert(sizeof(hsa_amd_memory_copy_op_t) == 128 && sizeof(hsa_amd_ext_kernel_dispatch_packet_t) == 64, "");

enum { BYTES = 4096 };

static hsa_amd_queue_create_desc_t descriptor(uint8_t engine, uint16_t flags, uint32_t bytes)
{
	return (hsa_amd_queue_create_desc_t){.version = HSA_AMD_QUEUE_CREATE_DESC_VERSION,
					     .flags = flags,
					     .engine_type = engine,
					     .queue_size_bytes = bytes,
					     .priority = HSA_AMD_QUEUE_PRIORITY_HIGH};
}

/* An SDMA queue's bytes may look like a kernel. They, the write index and the doorbell must arrive as they are. */
static void feed_sdma_queue(hsa_queue_t *queue, const struct launcher *launcher)
{
	hsa_kernel_dispatch_packet_t bytes = kernel_packet(launcher->kernel, launcher->arguments, 1, NO_SIGNAL);

	memcpy(queue->base_address, &bytes, sizeof bytes);
	REQUIRE(hsa_queue_add_write_index_screlease(queue, sizeof bytes) == 0);
	hsa_signal_store_screlease(queue->doorbell_signal, sizeof bytes);
	REQUIRE(((amd_queue_t *)queue)->write_dispatch_id == sizeof bytes);
	REQUIRE(((amd_signal_t *)queue->doorbell_signal.handle)->value == sizeof bytes);
	REQUIRE(!memcmp(queue->base_address, &bytes, sizeof bytes));
}

/* One call that partly fails. Then ten kernels, and one with clusters, on each of its two compute queues. */
static void queues(const struct launcher *launcher)
{
	hsa_amd_queue_create_desc_t wanted[] = {
		descriptor(HSA_AMD_QUEUE_ENGINE_COMPUTE, HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF, BYTES),
		descriptor(HSA_AMD_QUEUE_ENGINE_COMPUTE, 0, BYTES + 1),
		descriptor(HSA_AMD_QUEUE_ENGINE_SDMA, 0, BYTES),
		descriptor(HSA_AMD_QUEUE_ENGINE_COMPUTE, 0, BYTES),
	};
	hsa_amd_ext_kernel_dispatch_packet_t clustered = {
		.header = header_for(HSA_PACKET_TYPE_VENDOR_SPECIFIC),
		.amd_format = HSA_AMD_PACKET_TYPE_EXT_KERNEL_DISPATCH,
		.setup = 3,
		.workgroup_size_x = WORKGROUP, .workgroup_size_y = 2, .workgroup_size_z = 1,
		.cluster_count_x = 5, .cluster_count_y = 3, .cluster_count_z = 7,
		.cluster_size_x = 2, .cluster_size_y = 4, .cluster_size_z = 1,
		.kernel_object = launcher->kernel.object,
		.kernarg_address = launcher->arguments,
	};

	wanted[3].engine.compute.cu_mask = (uint32_t[]){0xff};
	wanted[3].engine.compute.cu_mask_count = 32;
	REQUIRE(hsa_amd_queue_create(launcher->agent, wanted, 4) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
	REQUIRE(wanted[0].queue && !wanted[1].queue && wanted[2].queue && wanted[3].queue);

	/* The driver is asked, since ROCr 7.2 reports the default mask even after it has set another. */
	uint32_t (*last_cu_mask)(void) = dlsym(RTLD_DEFAULT, "simgpu_last_cu_mask");
	uint32_t mask = last_cu_mask();
	printf("flags %d\nmask %#x\n", wanted[0].flags, mask);
	feed_sdma_queue(wanted[2].queue, launcher);
	CHECK(hsa_queue_destroy(wanted[2].queue));
	for (int i = 0; i < 4; i += 3) {
		for (int launch = 0; launch < 10; launch++)
			dispatch(wanted[i].queue, launcher->kernel, launcher->arguments, 1, NO_SIGNAL);
		submit(wanted[i].queue, &clustered);
		finish_queue(wanted[i].queue);
		CHECK(hsa_queue_destroy(wanted[i].queue));
	}
}

/* Reads a ring that was asked for in device memory. */
static void read_ring(const struct launcher *launcher)
{
	hsa_amd_queue_create_desc_t wanted = descriptor(HSA_AMD_QUEUE_ENGINE_COMPUTE, HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF, BYTES);

	CHECK(hsa_amd_queue_create(launcher->agent, &wanted, 1));
	printf("header %d\n", *(volatile uint16_t *)wanted.queue->base_address);
}

/* Six handles on at most four queues, with ten kernels each. */
static void counted(const struct launcher *launcher)
{
	hsa_queue_t *handles[6];

	for (int i = 0; i < 6; i++)
		CHECK(hsa_amd_counted_queue_acquire(launcher->agent, HSA_QUEUE_TYPE_MULTI, HSA_AMD_QUEUE_PRIORITY_NORMAL, NULL,
						    NULL, 0, &handles[i]));
	for (int i = 0; i < 60; i++)
		dispatch(handles[i % 6], launcher->kernel, launcher->arguments, 1, NO_SIGNAL);
	for (int i = 0; i < 6; i++) {
		finish_queue(handles[i]);
		CHECK(hsa_amd_counted_queue_release(handles[i]));
	}
}

/* Submits those with a signal each, waits for them, and fills in what they have in common. */
static void run_batch(hsa_amd_memory_copy_op_t *operations, int count)
{
	for (int i = 0; i < count; i++) {
		operations[i].version = HSA_AMD_MEMORY_COPY_OP_VERSION;
		operations[i].completion_signal = create_signal();
	}
	CHECK(hsa_amd_memory_async_batch_copy(operations, count, 0, NULL));
	for (int i = 0; i < count; i++) {
		wait_for_zero(operations[i].completion_signal);
		CHECK(hsa_signal_destroy(operations[i].completion_signal));
	}
}

/* Each type of operation. No two move the same number of bytes, but for the broadcast's two copies. */
static void copies(const struct launcher *launcher)
{
	hsa_agent_t gpu = launcher->agent, host = cpu.handle;
	char *device[3], *back[6], **pointers = allocate(&cpu, BYTES), *source = memset(allocate(&cpu, BYTES), 'a', BYTES);

	for (int i = 0; i < 3; i++)
		device[i] = allocate(&gpus[0], BYTES);
	for (int i = 0; i < 6; i++)
		back[i] = memset(allocate(&cpu, BYTES), 'b', BYTES);
	pointers[0] = device[1], pointers[1] = back[3], pointers[2] = back[4];

	run_batch((hsa_amd_memory_copy_op_t[]){
		{.src = source, .src_agent = host, .dst = device[0], .dst_agent = gpu, .size = 4096},
		{.num_entries = 2, .src_list = (void *[]){source, source}, .src_agent = host, .size_list = (size_t[]){2048, 1024},
		 .dst_list = (void *[]){device[1], device[2]}, .dst_agent_list = (hsa_agent_t[]){gpu, gpu}},
	}, 2);
	run_batch((hsa_amd_memory_copy_op_t[]){
		{.type = HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST, .num_entries = 2, .src = device[0], .src_agent = gpu, .size = 512,
		 .dst_list = (void *[]){back[0], back[1]}, .dst_agent_list = (hsa_agent_t[]){host, host}},
		{.type = HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRC, .src = &pointers[0], .src_agent = gpu, .dst = back[2],
		 .dst_agent = host, .size = 100},
		{.type = HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_DST, .src = device[1], .src_agent = gpu, .dst = &pointers[1],
		 .dst_agent = host, .size = 200},
		{.type = HSA_AMD_MEMORY_COPY_OP_LINEAR_INDIRECT_SRCDST, .src = &pointers[0], .src_agent = gpu, .dst = &pointers[2],
		 .dst_agent = host, .size = 300},
		{.type = HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP, .src = device[2], .src_agent = gpu, .dst = back[5], .dst_agent = host,
		 .size = 64, .dst_size = 64},
	}, 5);
	for (int i = 0; i < 6; i++)
		REQUIRE(strspn(back[i], "a") == ((size_t[]){512, 512, 100, 200, 300, 64}[i]));
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
	start_hsa();
	struct launcher launcher = prepare_launcher(argv[0], &gpus[0], 64);

	if (!strcmp(argv[1], "queues"))
		queues(&launcher);
	else if (!strcmp(argv[1], "counted"))
		counted(&launcher);
	else if (!strcmp(argv[1], "copies"))
		copies(&launcher);
	else
		read_ring(&launcher);
	CHECK(hsa_queue_destroy(launcher.queue));
	CHECK(hsa_shut_down());
}
