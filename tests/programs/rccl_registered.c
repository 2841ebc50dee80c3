/*
 * rccl_registered: opens RCCL, and calls it through dlsym. In between, it hands RCCL's table to the real
 * rocprofiler-register, as AMD's builds of RCCL do and the packaged one does not.
 */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { VERSION = 22707, LEAST_SLOTS = 37, MOST_SLOTS = 100 };

static uint32_t import(void)
{
	return VERSION;
}

static int is_in_rccl(void *address)
{
	Dl_info found;

	return dladdr(address, &found) && strstr(found.dli_fname, "librccl");
}

/* The table is in RCCL's zeroed data. It has its size, and then a function in each slot. */
static int find_table(struct dl_phdr_info *object, size_t, void *table)
{
	for (int i = 0; strstr(object->dlpi_name, "librccl") && i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		uintptr_t start = object->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;

		for (uintptr_t *word = (uintptr_t *)((start + segment->p_filesz) & ~7ul); (uintptr_t)(word + MOST_SLOTS) < end; word++)
			if (*word > 8 * LEAST_SLOTS && *word < 8 * MOST_SLOTS && is_in_rccl((void *)word[1]) &&
			    is_in_rccl((void *)word[*word / 8 - 1]))
				return *(void **)table = word, 1;
	}
	return 0;
}

int main(void)
{
	void *rccl = dlopen("librccl.so.1", RTLD_LAZY), *table = NULL;
	void *registry = dlopen("librocprofiler-register.so.0", RTLD_NOW | RTLD_GLOBAL);
	uint64_t id;
	int version;

	if (!rccl || !registry)
		return fprintf(stderr, "%s\n", dlerror());
	if (dlsym(RTLD_DEFAULT, "ncclGetVersion"))
		return fprintf(stderr, "another library exports RCCL's names\n");

	int (*get_version)(int *) = dlsym(rccl, "ncclGetVersion");
	int (*hand_over)(const char *, uint32_t (*)(void), uint32_t, void **, uint64_t, uint64_t *) =
		dlsym(registry, "rocprofiler_register_library_api_table");

	if (get_version(&version) || !dl_iterate_phdr(find_table, &table))
		return fprintf(stderr, "RCCL has no table\n");
	printf("registered with status %d\n", hand_over("rccl", import, VERSION, &table, 1, &id));
	return get_version(&version);
}
