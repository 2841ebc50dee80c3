/* The library is not preloaded. The program opens it when it has threads and runtimes running. */
#include <rocprofiler-sdk-roctx/roctx.h>

static _Thread_local typeof(roctxMarkA) *mark;
static _Thread_local typeof(roctxRangePushA) *push;
static _Thread_local typeof(roctxRangePop) *pop;

#define roctxMarkA mark
#define roctxRangePushA push
#define roctxRangePop pop
#include "torture.h"

#include <dlfcn.h>

enum { THREADS = 3 };

static void *must_open(const char *name)
{
	void *library = dlopen(name, RTLD_NOW | RTLD_GLOBAL);

	EXPECT(library);
	return library;
}

static void open_the_profiler(void)
{
	void *library = must_open("librocprof_rs.so");

	mark = dlsym(library, "roctxMarkA");
	push = dlsym(library, "roctxRangePushA");
	pop = dlsym(library, "roctxRangePop");
}

static const char *plugin;
static long ready;

/* Each thread opens the library. They then make their first calls at the same moment. */
static void *arrive(void *)
{
	usleep(below(200));
	open_the_profiler();
	if (plugin)
		must_open(plugin);
	for (COUNT(ready); LOAD(ready) < THREADS;)
		sched_yield();
	work(100 + below(500));
	return NULL;
}

static void among_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		threads[i] = spawn(arrive);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static const char *reloaded;

static void *load_and_unload(void *)
{
	while (!LOAD(is_stopped)) {
		void *library = dlopen(reloaded, RTLD_NOW);
		EXPECT(library && !dlclose(library));
		usleep(1);
	}
	return NULL;
}

/* A plugin makes the profiler patch libomp, which another thread is loading. */
static void among_loads(void)
{
	plugin = "libtorture_plugin.so", reloaded = "libomp.so.5";
	pthread_t loader = spawn(load_and_unload);
	among_threads();
	stop(loader);
}

static void in_an_openmp_team(void)
{
	void (*parallel)(void *(*)(void *), void *, unsigned, unsigned) = dlsym(must_open("libomp.so.5"), "GOMP_parallel");

	parallel(arrive, NULL, THREADS, 0);
}

static void *read_for_ever(void *)
{
	int ends[2];

	EXPECT(!pipe(ends));
	getc(fdopen(ends[0], "r"));
	return NULL;
}

static void record_and_change_the_status(void)
{
	among_threads();
	puts("last words");
	exit(9);
}

/* The handler is older than the profiler's, and so runs after it. */
static void under_exit_handlers(void)
{
	atexit(record_and_change_the_status);
	spawn(read_for_ever);
	open_the_profiler();
	work(below(2) * 10);
}

static void *crash(void *) { abort(); }
static void wait_for_a_crash(void) { pthread_join(spawn(crash), NULL); }

static void before_a_crash_at_exit(void)
{
	atexit(wait_for_a_crash);
	spawn(read_for_ever);
	among_threads();
}

static int (*status_string)(int, const char **);
static const char *(*api_name)(unsigned);

static void *call_the_runtime(void *)
{
	for (const char *text; !LOAD(is_stopped); usleep(1))
		EXPECT(api_name ? !!api_name(1) : !status_string(0, &text));
	return NULL;
}

/* The profiler finds the runtime's table and takes it over, while a thread calls through it. */
static void to_hsa(void)
{
	void *hsa = must_open("libhsa-runtime64.so.1");
	const char *text;

	EXPECT(!((int (*)(void))dlsym(hsa, "hsa_init"))());
	plugin = "libtorture_plugin.so", status_string = dlsym(hsa, "hsa_status_string");
	pthread_t caller = spawn(call_the_runtime);
	among_threads();
	stop(caller);
	long *calls = dlsym(must_open(plugin), "hsa_calls"), before = *calls;
	EXPECT(!status_string(0, &text) && *calls == before + 1);
	EXPECT(!((int (*)(void))dlsym(hsa, "hsa_shut_down"))());
}

/* HIP 5 has no table, so each library that calls it is patched, and one is being loaded. */
static void to_hip(void)
{
	api_name = dlsym(must_open("libamdhip64.so"), "hipApiName");
	plugin = "libtorture_plugin.so", reloaded = "libtorture_hip_user.so";
	pthread_t caller = spawn(call_the_runtime), loader = spawn(load_and_unload);
	among_threads();
	stop(caller), stop(loader);
	long *calls = dlsym(must_open(plugin), "hip_calls"), before = *calls;
	((void (*)(void))dlsym(must_open(reloaded), "call_hip"))();
	EXPECT(*calls == before + 1);
}

MAIN(SCENARIO(among_threads), SCENARIO(among_loads), SCENARIO(in_an_openmp_team), SCENARIO(under_exit_handlers),
     SCENARIO(before_a_crash_at_exit), SCENARIO(to_hsa), SCENARIO(to_hip))
