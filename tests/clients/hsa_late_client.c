/* Opens the runtime and a client only after kernels are loaded, and a queue is in use. It links neither. */
#include "../programs/hsa_common.h"

#include <dlfcn.h>

int main(int, char **argv)
{
	start_hsa();
	struct launcher gpu = prepare_launcher(argv[0], &gpus[gpu_count - 1], 256), later = gpu;
	launch(&gpu, NO_SIGNAL);
	finish_queue(gpu.queue);

	void *sdk = dlopen("librocprofiler-sdk.so", RTLD_NOW), *client = dlopen(argv[1], RTLD_NOW);
	REQUIRE(sdk && client);
	int (*force_configure)(void *) = dlsym(sdk, "rocprofiler_force_configure");
	REQUIRE(force_configure(dlsym(client, "rocprofiler_configure")) == 0);

	later.queue = create_queue(gpu.agent, 256);
	launch(&gpu, NO_SIGNAL);
	launch(&later, NO_SIGNAL);
	finish_queue(gpu.queue);
	finish_queue(later.queue);
	CHECK(hsa_executable_destroy(gpu.executable));
	CHECK(hsa_shut_down());
}
