/* Opens a GPU runtime, uses it, closes it and goes on, twice. */
#include "torture.h"

#include <dlfcn.h>

#define CALL(library, name, type, ...) EXPECT(!((int (*) type)dlsym(library, name))(__VA_ARGS__))

static void use_hsa(void *library)
{
	const char *text;

	CALL(library, "hsa_init", (void));
	CALL(library, "hsa_status_string", (int, const char **), 0, &text);
	CALL(library, "hsa_shut_down", (void));
}

static void use_hip(void *library)
{
	void *memory;

	CALL(library, "hipMalloc", (void **, size_t), &memory, 4096);
	CALL(library, "hipMemset", (void *, int, size_t), memory, 1, 4096);
	CALL(library, "hipFree", (void *), memory);
}

static void use_and_close(const char *name, void (*use)(void *))
{
	for (int round = 0; round < 2; round++) {
		void *library = dlopen(name, RTLD_NOW);
		EXPECT(library);
		work(below(2) * 10);
		use(library);
		EXPECT(!dlclose(library));
		work(100);
		usleep(below(3000));
	}
}

static void closed_hsa(void) { use_and_close("libhsa-runtime64.so.1", use_hsa); }
static void closed_hip(void) { use_and_close("libamdhip64.so", use_hip); }

MAIN(SCENARIO(closed_hsa), SCENARIO(closed_hip))
