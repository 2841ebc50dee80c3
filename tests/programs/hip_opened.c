/* hip_opened module LIBRARY ARGUMENT...: opens a library that is linked with HIP, as Python opens
 * a wheel's, and runs its main.
 * hip_opened runtime LIBRARY: opens HIP itself and looks its functions up, as Triton does. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	if (argc < 3 || dlsym(RTLD_DEFAULT, "hipMalloc"))
		return 2;
	void *library = dlopen(argv[2], RTLD_NOW | RTLD_LOCAL), *memory;
	if (!library)
		return fprintf(stderr, "%s\n", dlerror());
	if (!strcmp(argv[1], "module"))
		return ((int (*)(int, char **))dlsym(library, "main"))(argc - 2, argv + 2);

	int (*allocate)(void **, size_t) = dlsym(library, "hipMalloc");
	int (*release)(void *) = dlsym(library, "hipFree");
	return allocate(&memory, 4096) || release(memory) || dlclose(library);
}
