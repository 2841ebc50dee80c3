/* A program with a plugin that misbehaves, beside the tracer. */
#include "../clients/client.h"
#include "torture.h"

static void (*in_delivery)(void), (*in_call)(void);

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **,
		       size_t count, void *, uint64_t)
{
	ledger->delivered_to_plugin += count;
	if (in_delivery)
		in_delivery();
}

static void on_call(call_t, rocprofiler_user_data_t *, void *) { in_call(); }

static int initialize(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	MUST(configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), NULL, 0,
					      new_buffer(context, 8192, on_records, NULL)));
	if (in_call)
		MUST(configure_callback_tracing_service(context, CALLBACKS(MARKER_CORE_API), NULL, 0, on_call, NULL));
	MUST(start_context(context));
	return 0;
}

static void finalize(void *) { puts("finalized"); }

static CLIENT(plugin, initialize, finalize, NULL)

static long turns_left;

static void exit_at_last(void)
{
	if (__atomic_fetch_sub(&turns_left, 1, __ATOMIC_SEQ_CST) == 0)
		exit(7);
}

static void work_until_the_exit(void)
{
	MUST(force_configure(plugin));
	spawn(work_until_stopped);
	work_until_stopped(NULL);
}

static void exit_from_a_call(void) { turns_left = below(2000), in_call = exit_at_last, work_until_the_exit(); }
static void exit_from_a_delivery(void) { turns_left = below(10), in_delivery = exit_at_last, work_until_the_exit(); }

/* Only marks, of which each is one record for the plugin too. */
static void *mark_a_while(void *)
{
	struct worker *worker = new_worker();

	for (long i = 700 + below(500); i > 0; i--)
		produce(worker, false);
	return NULL;
}

static void mark_on_two_threads(void)
{
	MUST(force_configure(plugin));
	pthread_t other = spawn(mark_a_while);
	mark_a_while(NULL);
	pthread_join(other, NULL);
}

static void dawdle(void) { usleep(below(500)); }

static void block(void)
{
	for (;;)
		pause();
}

static void slow_plugin(void) { in_delivery = dawdle, mark_on_two_threads(); }
static void blocked_plugin(void) { in_delivery = block, mark_on_two_threads(); }

MAIN(SCENARIO(exit_from_a_call), SCENARIO(exit_from_a_delivery), SCENARIO(slow_plugin), SCENARIO(blocked_plugin))
