/*
 * Hands ROCr's table to the real rocprofiler-register, as AMD's builds of ROCr do and the packaged ones do not.
 * Those go on to call each tool's OnLoad unless the status is success, so that must never be the status.
 */
#include "../newer_runtime/first_tool.h"
#include "../workloads/hsa_table.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { VERSION = 11800 };

static uint32_t import(void)
{
	return VERSION;
}

bool OnLoad(struct root_table *root)
{
	void *library = dlopen("librocprofiler-register.so.0", RTLD_NOW | RTLD_GLOBAL);
	uint64_t id;

	if (!library)
		abort();
	int (*hand_over)(const char *, uint32_t (*)(void), uint32_t, void **, uint64_t, uint64_t *) =
		dlsym(library, "rocprofiler_register_library_api_table");
	printf("registered with status %d\n", hand_over("hsa", import, VERSION, &(void *){root}, 1, &id));
	return true;
}
