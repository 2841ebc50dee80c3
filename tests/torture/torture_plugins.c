/* A program with a plugin that misbehaves, beside the tracer. */
#include "../clients/client.h"
#include "torture.h"

#include <sys/prctl.h>

static void (*in_delivery)(void), (*in_call)(void);
static rocprofiler_internal_thread_library_cb_t thread_hook;
static rocprofiler_context_id_t context;
static rocprofiler_buffer_id_t buffer;

static void on_records(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **,
		       size_t count, void *, uint64_t)
{
	counts->delivered_to_plugin += count;
	if (in_delivery)
		in_delivery();
}

static void on_call(call_t, rocprofiler_user_data_t *, void *) { in_call(); }

static int initialize(rocprofiler_client_finalize_t, void *)
{
	context = new_context();
	buffer = new_buffer(context, 8192, on_records, NULL);
	MUST(configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), NULL, 0, buffer));
	if (thread_hook)
		MUST(at_internal_thread_create(thread_hook, thread_hook, ROCPROFILER_LIBRARY, NULL));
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

static pthread_mutex_t plugins_lock = PTHREAD_MUTEX_INITIALIZER;
static long hook_calls;

static void take_the_lock(rocprofiler_runtime_library_t, void *)
{
	char name[16];

	prctl(PR_GET_NAME, name);
	EXPECT(strncmp(name, "rocprof-", 8));
	pthread_mutex_lock(&plugins_lock);
	hook_calls++;
	pthread_mutex_unlock(&plugins_lock);
}

/* The program holds the hook's lock over its first record, the first delivery and a flush. */
static void locking_thread_hook(void)
{
	thread_hook = take_the_lock;
	MUST(force_configure(plugin));
	pthread_mutex_lock(&plugins_lock);
	mark_a_while(NULL);
	usleep(below(2000));
	MUST(flush_buffer(buffer));
	/* Before and after the drain, and the callback thread. */
	EXPECT(hook_calls >= 4);
	pthread_mutex_unlock(&plugins_lock);
}

static long ticks;

static void push_and_pop(uint64_t value)
{
	rocprofiler_user_data_t id = {.value = value};

	MUST(push_external_correlation_id(context, gettid(), id));
	MUST(pop_external_correlation_id(context, gettid(), &id));
	EXPECT(id.value == value);
}

static void pause_and_resume(int)
{
	roctxProfilerPause(gettid());
	push_and_pop(2);
	roctxProfilerResume(gettid());
	COUNT(ticks);
}

static void pause_in_a_handler(void)
{
	MUST(force_configure(plugin));
	if (below(2))
		mark_a_while(NULL);
	push_and_pop(1);
	set_alarm(pause_and_resume, below(100), 200 + below(100));
	while (LOAD(ticks) < 100)
		push_and_pop(1);
	signal(SIGALRM, SIG_IGN);
	mark_a_while(NULL);
}

MAIN(SCENARIO(exit_from_a_call), SCENARIO(exit_from_a_delivery), SCENARIO(slow_plugin), SCENARIO(blocked_plugin),
     SCENARIO(locking_thread_hook), SCENARIO(pause_in_a_handler))
