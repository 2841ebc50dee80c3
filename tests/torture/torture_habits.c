/* Things that programs do to their own process. */
#include "torture.h"

#include <dlfcn.h>
#include <glob.h>
#include <sys/stat.h>

static void *brief(void *) { return work(2), NULL; }

static void short_threads(void)
{
	for (int round = 0; round < 1250; round++) {
		pthread_t threads[8];
		for (int i = 0; i < 8; i++)
			threads[i] = spawn(brief);
		for (int i = 0; i < 8; i++)
			pthread_join(threads[i], NULL);
	}
}

/* With half of the stack in use, it makes the first record, fills its ring, and closes the trace. */
static void *live_on_a_small_stack(void *)
{
	volatile char in_use[32 << 10] = {0};

	work(1000 + below(1000));
	puts("exiting");
	exit(7 + in_use[below(sizeof in_use)]);
}

static void small_stacks(void)
{
	pthread_attr_t small;

	pthread_attr_init(&small);
	EXPECT(!pthread_attr_setstacksize(&small, 64 << 10) && !pthread_setattr_default_np(&small));
	pthread_join(spawn(live_on_a_small_stack), NULL);
}

static bool is_another_thread_awake(void)
{
	glob_t threads;
	int awake = 0;

	EXPECT(!glob("/proc/self/task/*/stat", 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		char state = 'S';
		FILE *file = fopen(threads.gl_pathv[i], "r");
		if (file)
			(void)!fscanf(file, "%*d %*s %c", &state), fclose(file);
		awake += state != 'S';
	}
	globfree(&threads);
	return awake > 1;
}

/* Afterwards each of the profiler's numbers is a file of the program's, which must stay open and empty. No
 * library can stand that between its look at a descriptor and its write, so it comes in a lull. */
static void closed_descriptors(void)
{
	struct stat status;

	work(1);
	int data = open("data", O_WRONLY | O_CREAT, 0666);
	pthread_t busy = spawn(work_until_stopped);
	for (int i = 0; i < 3; i++)
		work(below(500)), closefrom(data + 1);
	stop(busy);
	do
		usleep(5000);
	while (is_another_thread_awake());
	for (int descriptor = 700; descriptor < 1000; descriptor++)
		dup2(data, descriptor);
	work(2000);
	EXPECT(!fstat(data, &status) && !status.st_size);
	for (int descriptor = 700; descriptor < 1000; descriptor++)
		EXPECT(fcntl(descriptor, F_GETFD) == 0);
}

static void changed_directory(void)
{
	work(below(2) * 100);
	EXPECT(!mkdir("elsewhere", 0777) && !chdir("elsewhere") && !rmdir("../elsewhere"));
	work(1000);
}

static void close_and_go_on(const char *library, const char *function)
{
	for (int round = 0; round < 2; round++) {
		void *handle = dlopen(library, RTLD_NOW);
		EXPECT(handle);
		if (function)
			((int (*)(void))dlsym(handle, function))();
		work(below(300));
		EXPECT(!dlclose(handle));
		work(below(300));
	}
}

static void closed_plugin(void)
{
	char path[4096];

	snprintf(path, sizeof path, "%.*s/libcount_client.so", (int)(strrchr(program, '/') - program), program);
	close_and_go_on(path, NULL);
}

static void closed_openmp(void) { close_and_go_on("libomp.so.5", "omp_get_num_procs"); }

MAIN(SCENARIO(short_threads), SCENARIO(small_stacks), SCENARIO(closed_descriptors), SCENARIO(changed_directory),
     SCENARIO(closed_plugin), SCENARIO(closed_openmp))
