/* Opens the library, whose path is the argument, only after a queue has run a kernel. */
#include "hsa_common.h"

#include <dlfcn.h>

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[0], 256);
	launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);

	void *library = dlopen(argv[1], RTLD_NOW);
	REQUIRE(library);
	void (*mark)(const char *) = dlsym(library, "roctxMarkA");
	mark("opened");

	for (int i = 0; i < 3; i++)
		launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);
}
