/* A client in the executable, with another linked in. Each argument is a step:
 * mark, force, null, or a library to open and close again. */
#include "client.h"

#include <dlfcn.h>

static int initialize(rocprofiler_client_finalize_t, void *name)
{
	int status;

	MUST(is_initialized(&status));
	HOLDS(status == -1);
	printf("initialize %s\n", (char *)name);
	return 0;
}

static void finalize(void *name)
{
	printf("finalize %s\n", (char *)name);
}

CLIENT(rocprofiler_configure, initialize, finalize, "executable")
static CLIENT(forced, initialize, finalize, "forced")

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (!strcmp(argv[i], "mark")) {
			roctxMark("step");
		} else if (!strcmp(argv[i], "force") || !strcmp(argv[i], "null")) {
			MUST(force_configure(*argv[i] == 'f' ? forced : NULL));
		} else {
			void *library = dlopen(argv[i], RTLD_NOW);
			HOLDS(library);
			MUST(force_configure(NULL));
			dlclose(library);
		}
	}
}
