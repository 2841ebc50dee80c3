/* Kernels in flight when their queue, their runtime or their process ends. */
#include "../clients/client.h"
#include "../programs/hsa_common.h"
#include "seccomp.h"

/* With SIMGPU_WORKGROUP_NS=10000, ten minutes. */
enum { ENDLESS = 60000000 };

static struct launcher gpu;

static void start(void)
{
	start_hsa();
	gpu = prepare_launcher(program, &gpus[0], 256);
}

static void launch_counted(uint32_t workgroups, hsa_signal_t done)
{
	COUNT(counts->kernels.begun);
	dispatch(gpu.queue, gpu.kernel, gpu.arguments, workgroups, done);
	count_finished(&counts->kernels);
}

static void launch_some(void)
{
	hsa_signal_t done = create_signal();

	for (long i = 1 + below(60); i > 0; i--)
		launch_counted(1 + below(8), below(2) ? done : NO_SIGNAL);
}

static void repeated_init(void)
{
	for (int round = 0; round < 3; round++) {
		start();
		CHECK(hsa_init());
		launch_some();
		CHECK(hsa_shut_down());
		finish_queue(gpu.queue);
		if (below(2))
			CHECK(hsa_queue_destroy(gpu.queue));
		CHECK(hsa_shut_down());
	}
}

static void destroyed_queue(void)
{
	start();
	for (int round = 0; round < 3; round++) {
		launch_some();
		usleep(below(1000));
		CHECK(hsa_queue_destroy(gpu.queue));
		gpu.queue = create_queue(gpu.agent, 256);
	}
}

static void exit_in_flight(void) { start(), launch_some(), usleep(below(1000)); }

static void endless_kernel(void)
{
	start();
	launch_some();
	finish_queue(gpu.queue);
	roctxRangePushA("working");
	launch_counted(ENDLESS, create_signal());
	launch_some();
}

static bool count_down(hsa_signal_value_t, void *signal)
{
	hsa_signal_subtract_screlease(*(hsa_signal_t *)signal, 1);
	return false;
}

/* It fills its queue behind a gate when no thread can be started. A handler of its own opens the gate. */
static void gated_without_threads(void)
{
	start();
	hsa_signal_t gate = create_signal(), left = create_signal(), cue = create_signal();
	launch_counted(1, NO_SIGNAL);
	finish_queue(gpu.queue);
	refuse_threads();
	hsa_signal_store_relaxed(left, gpu.queue->size - 1);
	submit_barrier(gpu.queue, gate, NO_SIGNAL);
	for (uint32_t i = 1; i < gpu.queue->size; i++)
		launch_counted(1, left);
	CHECK(hsa_amd_signal_async_handler(cue, HSA_SIGNAL_CONDITION_EQ, 0, count_down, &gate));
	hsa_signal_store_screlease(cue, 0);
	wait_for_zero(left);
	if (below(2))
		CHECK(hsa_queue_destroy(gpu.queue));
	if (below(2))
		CHECK(hsa_shut_down());
}

static void killed_in_flight(void) { endless_kernel(), usleep(below(2000)), raise(SIGKILL); }

static void *wait_for_the_gpu(void *)
{
	roctxNameOsThread("waiter");
	finish_queue(gpu.queue);
	return NULL;
}

/* For a test to look at, and then to kill. */
static void hang(void)
{
	endless_kernel();
	roctxRangeStartA("epoch 3");
	roctxRangePushA("step\n41");
	roctxMarkA("about to wait");
	pthread_join(spawn(wait_for_the_gpu), NULL);
}

static rocprofiler_buffer_id_t buffer;
static long launches_from_callback;

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **,
		       size_t count, void *, uint64_t)
{
	counts->delivered_to_plugin += count;
	if (LOAD(launches_from_callback) < 5) {
		hsa_signal_t done = create_signal();
		launch_counted(1, done);
		wait_for_zero(done);
		COUNT(launches_from_callback);
	}
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	buffer = new_buffer(context, 4096, on_records, NULL);
	MUST(configure_buffer_tracing_service(context, BUFFERED(KERNEL_DISPATCH), NULL, 0, buffer));
	MUST(start_context(context));
	return 0;
}

static CLIENT(launching, initialize, NULL, NULL)

static void launching_plugin(void)
{
	MUST(force_configure(launching));
	start();
	while (LOAD(launches_from_callback) < 5) {
		launch_some();
		if (below(2))
			finish_queue(gpu.queue), MUST(flush_buffer(buffer));
	}
	finish_queue(gpu.queue);
}

MAIN(SCENARIO(repeated_init), SCENARIO(destroyed_queue), SCENARIO(exit_in_flight), SCENARIO(endless_kernel),
     SCENARIO(killed_in_flight), SCENARIO(hang), SCENARIO(launching_plugin), SCENARIO(gated_without_threads))
