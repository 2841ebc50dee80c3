/* Eight clients with overlapping selections, under four busy threads.
 * Client N takes the calls whose bit is in N + 1, by callback and into one buffer, and retirements
 * into another, on another thread. Each thread numbers its calls through the external IDs. */
#include "client.h"

#include <pthread.h>

enum { CLIENTS = 8, THREADS = 4, ROUNDS = 20000, OPERATIONS = 4, MAX_ID = 1 << 21 };

static const int operations[OPERATIONS] = {
	ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA, ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA,
	ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop, ROCPROFILER_MARKER_CORE_API_ID_roctxGetThreadId};

static struct client {
	int selection;
	rocprofiler_context_id_t context;
	rocprofiler_buffer_id_t records, retirements;
	atomic_long calls[THREADS], delivered[THREADS], threads_announced;
	long latest_round[THREADS], latest_end[THREADS];
	atomic_char is_seen[MAX_ID], retired[MAX_ID];
} clients[CLIENTS];

static _Thread_local long own_thread;

static bool selects(const struct client *client, int operation)
{
	for (int i = 0; i < OPERATIONS; i++)
		if (operations[i] == operation)
			return client->selection >> i & 1;
	return false;
}

static void on_call(call_t call, rocprofiler_user_data_t *user_data, void *data)
{
	struct client *client = data;

	HOLDS(selects(client, call.operation) && call.context_id.handle == client->context.handle);
	HOLDS(user_data->ptr == (call.phase == ENTER ? NULL : client));
	HOLDS(!client->retired[call.correlation_id.internal]);
	user_data->ptr = client;
	client->calls[own_thread] += call.phase == EXIT;
}

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t buffer,
		       rocprofiler_record_header_t **headers, size_t count, void *data, uint64_t dropped)
{
	struct client *client = data;

	HOLDS(!dropped && client->threads_announced > 0);
	for (size_t i = 0; i < count; i++) {
		const record_t *record = headers[i]->payload;
		long thread = record->correlation_id.external.value % THREADS, round = record->correlation_id.external.value / THREADS;

		HOLDS(selects(client, record->operation) && !client->retired[record->correlation_id.internal]);
		HOLDS(round >= client->latest_round[thread] && (long)record->end_timestamp >= client->latest_end[thread]);
		HOLDS(!client->is_seen[record->correlation_id.internal]++);
		client->latest_round[thread] = round, client->latest_end[thread] = record->end_timestamp;
		client->delivered[thread]++;
	}
	if (count % 7 == 0)
		MUST(flush_buffer(buffer));
}

static void on_retirements(rocprofiler_context_id_t, rocprofiler_buffer_id_t,
			   rocprofiler_record_header_t **headers, size_t count, void *data, uint64_t dropped)
{
	struct client *client = data;

	HOLDS(!dropped);
	for (size_t i = 0; i < count; i++) {
		const rocprofiler_buffer_tracing_correlation_id_retirement_record_t *record = headers[i]->payload;
		HOLDS(!client->retired[record->internal_correlation_id]++);
	}
}

static void on_new_thread(rocprofiler_runtime_library_t library, void *client)
{
	HOLDS(library == ROCPROFILER_LIBRARY);
	((struct client *)client)->threads_announced++;
}

static int initialize(rocprofiler_client_finalize_t, void *data)
{
	struct client *client = data;
	rocprofiler_callback_thread_t thread;
	int chosen[OPERATIONS], count = 0;

	HOLDS(last_priority == client - clients);
	client->selection = client - clients + 1;
	for (int i = 0; i < OPERATIONS; i++)
		if (selects(client, operations[i]))
			chosen[count++] = operations[i];
	client->context = new_context();
	client->records = new_buffer(client->context, 4096 * client->selection, on_records, client);
	client->retirements = new_buffer(client->context, 8192, on_retirements, client);
	MUST(create_callback_thread(&thread));
	if (client->selection % 2)
		MUST(assign_callback_thread(client->retirements, thread));
	MUST(at_internal_thread_create(on_new_thread, NULL, ROCPROFILER_LIBRARY, client));
	MUST(configure_callback_tracing_service(client->context, CALLBACKS(MARKER_CORE_API), chosen, count, on_call, client));
	MUST(configure_buffer_tracing_service(client->context, BUFFERED(MARKER_CORE_API), chosen, count, client->records));
	MUST(configure_buffer_tracing_service(client->context, BUFFERED(CORRELATION_ID_RETIREMENT), NULL, 0, client->retirements));
	MUST(start_context(client->context));
	return 0;
}

static void finalize(void *data)
{
	struct client *client = data;
	long expected = ROUNDS * __builtin_popcount(client->selection);

	for (int thread = 0; thread < THREADS; thread++)
		HOLDS(client->calls[thread] == expected && client->delivered[thread] == expected);
	for (int id = 0; id < MAX_ID; id++)
		HOLDS(client->retired[id] >= client->is_seen[id]);
	printf("%ld ", client - clients);
}

#define NUMBERED(n) static CLIENT(client_##n, initialize, finalize, &clients[n])
NUMBERED(0) NUMBERED(1) NUMBERED(2) NUMBERED(3) NUMBERED(4) NUMBERED(5) NUMBERED(6) NUMBERED(7)

static void *work(void *index)
{
	roctx_thread_id_t tid = gettid();

	own_thread = (long)index;
	for (long round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < CLIENTS; i++)
			MUST(push_external_correlation_id(clients[i].context, tid, (rocprofiler_user_data_t){round * THREADS + own_thread}));
		roctxRangePush("round");
		roctxMark("mark");
		roctxRangePop();
		roctxGetThreadId(&tid);
		for (int i = 0; i < CLIENTS; i++)
			MUST(pop_external_correlation_id(clients[i].context, tid, NULL));
		if (round % 97 == 0) {
			struct client *client = &clients[round % CLIENTS];
			MUST(flush_buffer(client->records));
			HOLDS(client->delivered[own_thread] == client->calls[own_thread]);
		}
	}
	return NULL;
}

int main(void)
{
	const rocprofiler_configure_func_t all[] = {client_0, client_1, client_2, client_3, client_4, client_5, client_6, client_7};
	pthread_t threads[THREADS];

	for (int i = 0; i < CLIENTS; i++)
		MUST(force_configure(all[i]));
	for (long i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, (void *)i);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}
