/* by_handle LIBRARY: marks through a handle of its own, as language bindings do. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **arguments)
{
	void *library = dlopen(arguments[count - 1], RTLD_NOW | RTLD_LOCAL);

	if (!library) {
		fprintf(stderr, "%s\n", dlerror());
		return 1;
	}
	((void (*)(const char *))dlsym(library, "roctxMarkA"))("by handle");
	return 0;
}
