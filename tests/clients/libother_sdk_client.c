/* A client that looks its functions up in the copy of rocprofiler-sdk that OTHER_SDK names. */
#include "client.h"
#include <dlfcn.h>

static int initialize(rocprofiler_client_finalize_t, void *)
{
	const char *path = getenv("OTHER_SDK");
	int status;

	if (path) {
		int (*is_initialized)(int *) = dlsym(dlopen(path, RTLD_NOW), "rocprofiler_is_initialized");

		is_initialized(&status);
	}
	return 0;
}

CLIENT(rocprofiler_configure, initialize, NULL, NULL)
