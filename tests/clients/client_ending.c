/* A client that ends while three threads call it, beside one that goes on.
 * client_ending finalize|exit main|call|delivery: how it ends, and from where. */
#include "client.h"

#include <errno.h>
#include <pthread.h>

enum { THREADS = 3, ENOUGH = 20000, MAX_ID = 1 << 26 };

static const char *how, *where;
static rocprofiler_client_finalize_t finalize_early;
static rocprofiler_client_id_t *own_id;
static rocprofiler_buffer_id_t buffer;
static atomic_long inside, calls, others_calls, finalizations, is_ending;
static atomic_char is_seen[MAX_ID], retired[MAX_ID];

static void end_once(const char *place)
{
	if (strcmp(where, place) || calls < ENOUGH || atomic_exchange(&is_ending, 1))
		return;
	if (!strcmp(how, "exit"))
		exit(7);
	finalize_early(*own_id);
	HOLDS(finalizations == 1);
}

static void on_call(call_t call, rocprofiler_user_data_t *, void *)
{
	roctx_thread_id_t thread;

	inside++, calls++;
	HOLDS(!finalizations && !retired[call.correlation_id.internal]);
	is_seen[call.correlation_id.internal] = 1;
	/* A traced call and a flush from inside. */
	if (call.operation == ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA && calls % 101 == 0) {
		roctxGetThreadId(&thread);
		HOLDS(!rocprofiler_flush_buffer(buffer) || is_ending);
	}
	errno = EIO;
	inside--;
	if (call.operation == ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA)
		end_once("call");
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **headers,
		       size_t count, void *, uint64_t)
{
	inside++;
	HOLDS(!finalizations);
	for (size_t i = 0; i < count; i++)
		HOLDS(!retired[((rocprofiler_buffer_tracing_correlation_id_retirement_record_t *)headers[i]->payload)->internal_correlation_id]++);
	inside--;
	end_once("delivery");
}

static int initialize(rocprofiler_client_finalize_t finalize, void *)
{
	rocprofiler_context_id_t context = new_context();

	finalize_early = finalize, own_id = last_id;
	buffer = new_buffer(context, 65536, on_records, NULL);
	MUST(configure_callback_tracing_service(context, CALLBACKS(MARKER_CORE_API), NULL, 0, on_call, NULL));
	MUST(configure_buffer_tracing_service(context, BUFFERED(CORRELATION_ID_RETIREMENT), NULL, 0, buffer));
	MUST(start_context(context));
	return 0;
}

static void finalize(void *)
{
	long unretired = 0;

	HOLDS(!inside && !finalizations++);
	for (int id = 0; id < MAX_ID / 16; id++)
		unretired += is_seen[id] && !retired[id];
	/* A buffer whose own callback ends the client gets no more; the one call that ends it is cut short. */
	HOLDS(!strcmp(where, "delivery") || unretired <= !strcmp(where, "call"));
	usleep(20000);
	puts("finalized");
}

static void on_others_call(call_t, rocprofiler_user_data_t *, void *)
{
	others_calls++;
}

static int initialize_other(rocprofiler_client_finalize_t, void *)
{
	rocprofiler_context_id_t context = new_context();

	MUST(configure_callback_tracing_service(context, CALLBACKS(MARKER_CORE_API), NULL, 0, on_others_call, NULL));
	MUST(start_context(context));
	return 0;
}

static void finalize_other(void *)
{
	puts("other finalized");
}

static CLIENT(ending, initialize, finalize, NULL)
static CLIENT(other, initialize_other, finalize_other, NULL)

static void *work(void *)
{
	for (long i = 0;; i++) {
		errno = EDOM;
		roctxMark("busy");
		HOLDS(errno == EDOM);
		if (i % 64 == 0)
			usleep(20);
	}
}

int main(int, char **argv)
{
	pthread_t thread;

	how = argv[1], where = argv[2];
	MUST(force_configure(ending));
	MUST(force_configure(other));
	for (int i = 0; i < THREADS; i++)
		pthread_create(&thread, NULL, work, NULL);
	while (!finalizations || !strcmp(how, "exit"))
		end_once("main"), usleep(100);
	while (rocprofiler_flush_buffer(buffer) != ROCPROFILER_STATUS_ERROR_FINALIZED)
		usleep(100);
	for (long before = others_calls; others_calls < before + 1000;)
		usleep(100);
	return 7;
}
