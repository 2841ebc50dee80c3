/*
 * Makes the preloaded or linked library that includes this ROCr's first tool, so that it can play a part of the
 * runtime. A priority is not enough: the profiler puts itself at the front of HSA_TOOLS_LIB, which outranks all.
 */
#include <dlfcn.h>
#include <hsa/hsa.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((visibility("default"))) hsa_status_t hsa_init(void)
{
	static char tools[8192];
	__typeof__(hsa_init) *next = dlsym(RTLD_NEXT, "hsa_init");
	Dl_info self;

	if (!tools[0] && dladdr(tools, &self)) {
		snprintf(tools, sizeof tools, "%s %s", self.dli_fname, getenv("HSA_TOOLS_LIB") ?: "");
		setenv("HSA_TOOLS_LIB", tools, 1);
	}
	return next();
}
