/* Exits while threads record, and records after the end of `main`. */
#include "torture.h"

int __cxa_atexit(void (*)(void *), void *, void *), __cxa_thread_atexit_impl(void (*)(void *), void *, void *);
extern void *__dso_handle;

static void *quit(void *)
{
	work(below(1000));
	printf("quitting\n");
	exit(7);
}

static void exit_from_a_worker(void)
{
	spawn(work_until_stopped);
	spawn(quit);
	work_until_stopped(NULL);
}

static void detached_threads(void)
{
	for (int i = 0; i < 3; i++)
		pthread_detach(spawn(work_until_stopped));
	usleep(below(1000));
}

static void *work_and_leave(void *)
{
	work(below(300));
	pthread_exit(NULL);
}

static void main_leaves_first(void)
{
	spawn(work_and_leave);
	work_and_leave(NULL);
}

static bool records_in_fini;

static void last_words(void) { work(50), puts("last words"); }
static void destroy(void *) { last_words(); }

__attribute__((destructor)) static void at_fini(void)
{
	if (records_in_fini)
		last_words();
}

/* C++ registers the destructors of its static and thread_local objects by these calls. */
static void static_destructors(void)
{
	records_in_fini = true;
	__cxa_atexit(destroy, NULL, &__dso_handle);
	atexit(last_words);
	/* Half the time, a destructor makes the first record. */
	if (below(2))
		pthread_detach(spawn(work_until_stopped)), work(10);
	atexit(last_words);
}

static pthread_key_t key;

/* Sets the key again, and so runs in each round of destructors. */
static void destroy_key(void *rounds_left)
{
	work(10);
	pthread_setspecific(key, (char *)rounds_left - 1);
}

static void *use_thread_locals(void *)
{
	__cxa_thread_atexit_impl(destroy, NULL, &__dso_handle);
	pthread_setspecific(key, (void *)(1 + below(4)));
	work(below(2) * 100);
	return NULL;
}

static void tls_destructors(void)
{
	pthread_t threads[3];

	work(below(2));
	pthread_key_create(&key, destroy_key);
	for (int i = 0; i < 3; i++)
		threads[i] = spawn(use_thread_locals);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	use_thread_locals(NULL);
}

static struct worker *ticks;
static long handled;

static void on_tick(int) { produce(ticks, false); }

static void signal_handlers(void)
{
	struct worker *worker = new_worker();

	produce(worker, false);
	ticks = new_worker();
	set_alarm(on_tick, below(100), 50 + below(50));
	while (LOAD(ticks->finished) < 20)
		produce(worker, true);
	signal(SIGALRM, SIG_IGN);
}

static void start_and_stop(int)
{
	roctx_range_id_t ranges[100];

	for (int i = 0; i < 100; i++)
		ranges[i] = roctxRangeStartA("in a handler");
	for (int i = 0; i < 100; i++)
		roctxRangeStop(ranges[i]);
	COUNT(handled);
	set_alarm(start_and_stop, 200, 0);
}

/* The handler interrupts `malloc`, and needs room for more ranges than were ever open. */
static void ranges_in_handlers(void)
{
	work(10);
	set_alarm(start_and_stop, below(100), 0);
	while (LOAD(handled) < 5) {
		void *volatile block = malloc(2000 + below(50000));
		free(block);
	}
	sigset_t all;
	sigfillset(&all), sigprocmask(SIG_BLOCK, &all, NULL);
}

static void on_alarm(int) { exit(7); }

static void exit_from_a_handler(void)
{
	set_alarm(on_alarm, below(1500), 0);
	work_until_stopped(NULL);
}

/* A common slip: `exit` for `_exit`. The child runs the exit handlers, in its parent's memory. */
static void exit_from_a_vfork_child(void)
{
	work(below(2) * 10);
	for (int i = 0; i < 2; i++) {
		pid_t child = vfork();
		if (!child)
			exit(27);
		EXPECT(WEXITSTATUS(status_of(child)) == 27);
		STORE(is_exiting, false);
		work(100 + below(1000));
	}
}

MAIN(SCENARIO(exit_from_a_worker), SCENARIO(detached_threads), SCENARIO(main_leaves_first),
     SCENARIO(static_destructors), SCENARIO(tls_destructors), SCENARIO(signal_handlers),
     SCENARIO(exit_from_a_handler), SCENARIO(exit_from_a_vfork_child), SCENARIO(ranges_in_handlers))
