/* Reaches the runtime by its names. Built with LINKED, it also calls it directly. */
#include <dlfcn.h>
#include <stdio.h>

int rocprofiler_force_configure(void *);

int main(int argc, char **argv)
{
#ifdef LINKED
	printf("linked %d\n", rocprofiler_force_configure(NULL));
#endif
	for (int i = 1; i < argc; i++) {
		void *sdk = dlopen(argv[i], RTLD_NOW);
		int (*is_initialized)(int *) = dlsym(sdk, "rocprofiler_is_initialized");
		int (*force_configure)(void *) = dlsym(sdk, "rocprofiler_force_configure");
		int status = -9;

		is_initialized(&status);
		printf("%s %d\n", argv[i], status);
		force_configure(NULL);
	}
}
