/* Opens the runtime as a Python extension would, out of sight of the global symbol table. */
#include <dlfcn.h>
#include <stddef.h>

int main(void)
{
	void *runtime = dlopen("libhsa-runtime64.so.1", RTLD_NOW | RTLD_LOCAL);
	if (!runtime)
		return 1;
	int (*init)(void) = dlsym(runtime, "hsa_init"), (*shut_down)(void) = dlsym(runtime, "hsa_shut_down");
	int (*status_string)(int, const char **) = dlsym(runtime, "hsa_status_string");
	const char *text;

	return init() || status_string(0, &text) || shut_down();
}
