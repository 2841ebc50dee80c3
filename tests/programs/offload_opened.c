/* offload_opened LIBRARY: opens a library with target regions for itself, as Python does. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
	int (*run)(void) = library ? (int (*)(void))dlsym(library, "main") : NULL;

	if (!run)
		return 2;
	printf("libomp is %s\n", dlsym(RTLD_DEFAULT, "omp_get_max_threads") ? "global" : "local");
	printf("libomp.so is %s\n", dlopen("libomp.so", RTLD_LAZY) ? "found" : "not found");
	return run();
}
