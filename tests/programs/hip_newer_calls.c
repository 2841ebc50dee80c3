/* hip_newer_calls HIP HSA: opens those two libraries of ROCm 7.1 or later, and calls functions that
 * rocprofiler-sdk 1.0 did not have between two that it had. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

struct location {
	int type, id;
};

#define CALL(library, name, types, ...) ((int(*) types)dlsym(library, #name))(__VA_ARGS__)

int main(int argc, char **argv)
{
	enum { HOST_TO_DEVICE = 1, ON_DEVICE = 1, PREFERRED_LOCATION = 3 };
	void *hsa = argc == 3 ? dlopen(argv[2], RTLD_NOW) : NULL, *hip = hsa ? dlopen(argv[1], RTLD_NOW) : NULL;
	unsigned long long stream_id;
	char host[64] = {0};
	void *device;

	if (!hip || CALL(hip, hipMalloc, (void **, size_t), &device, sizeof host))
		return 1;
	CALL(hip, hipStreamGetId, (void *, unsigned long long *), NULL, &stream_id);
	/* These two fail, since their addresses are null. */
	CALL(hip, hipMemAdvise_v2, (void *, size_t, int, struct location), NULL, 4096, PREFERRED_LOCATION,
	     (struct location){ON_DEVICE, 5});
	CALL(hsa, hsa_amd_ais_file_read, (int64_t, void *, uint64_t, int64_t, void *, void *), -1, NULL, 512, -8, NULL,
	     NULL);
	return CALL(hip, hipMemcpy, (void *, void *, size_t, int), device, host, sizeof host, HOST_TO_DEVICE);
}
