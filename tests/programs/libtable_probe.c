/* An HSA tool that comes after the profiler, and reports on the table that it finds.
 * With PROBE_NEWER it also plays a newer runtime: it hands over a padded copy of that table. */
#include "../workloads/hsa_table.h"

#include <dlfcn.h>
#include <hsa/hsa_ext_finalize.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ACQUIRE_SLOT = 76, RELEASE_SLOT = 77, UNKNOWN_SLOT = 92, PADDED_SLOTS = 94, FINALIZE_SLOT = 5 };

static void count_slots(const char *name, const struct table *table, int when_absent)
{
	int slots = table->bytes ? (int)(table->bytes - sizeof *table) / 8 : when_absent, ours = 0;
	Dl_info owner;

	for (int i = 0; i < slots; i++)
		ours += dladdr(table->slots[i], &owner) && strstr(owner.dli_fname, "librocprof_rs");
	printf("%s %d of %d\n", name, ours, slots);
}

static hsa_status_t acquire(hsa_agent_t agent, int type, int priority, void *on_error, void *data,
			    uint64_t flags, hsa_queue_t **queue)
{
	printf("acquire %lu %d %d %p %p %lu %p\n", agent.handle, type, priority, on_error, data, flags, (void *)queue);
	return 76;
}

static hsa_status_t release(hsa_queue_t *queue)
{
	printf("release %p\n", (void *)queue);
	return 77;
}

static void play_newer_runtime(const struct root_table *real)
{
	int (*hand_over)(const char *, uint64_t, uint64_t, void *, uint64_t) = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
	static struct root_table root;
	struct table *amd = calloc(1, sizeof *amd + PADDED_SLOTS * 8);

	memcpy(amd, real->amd, real->amd->bytes);
	amd->bytes = sizeof *amd + PADDED_SLOTS * 8;
	amd->slots[ACQUIRE_SLOT] = acquire;
	amd->slots[RELEASE_SLOT] = amd->slots[UNKNOWN_SLOT] = release;
	root = *real;
	root.bytes = sizeof root;
	root.amd = amd;

	/* Twice: a table can arrive by more than one route. */
	for (int i = 0; i < 2; i++)
		printf("hand-over %d\n", hand_over("hsa", 70300, 0, &(void *){&root}, 1));
	__typeof__(acquire) *traced_acquire = amd->slots[ACQUIRE_SLOT];
	__typeof__(release) *traced_release = amd->slots[RELEASE_SLOT];
	printf("returned %d\n", traced_acquire((hsa_agent_t){1}, 2, 3, (void *)4, (void *)5, 6, (void *)7));
	printf("returned %d\n", traced_release((void *)8));
	printf("later slot %s\n", amd->slots[UNKNOWN_SLOT] == (void *)release ? "untouched" : "changed");
}

bool OnLoad(struct root_table *root)
{
	if (getenv("PROBE_NEWER")) {
		play_newer_runtime(root);
		return true;
	}
	count_slots("core", root->core, 0);
	count_slots("amd", root->amd, 0);
	count_slots("finalizer", root->finalizer, 6);
	count_slots("image", root->image, 13);

	/* The one function that takes a large structure by value. */
	__typeof__(hsa_ext_program_finalize) *finalize = root->finalizer->slots[FINALIZE_SLOT];
	printf("finalize %#x\n", finalize((hsa_ext_program_t){0}, (hsa_isa_t){0}, 0,
					   (hsa_ext_control_directives_t){0}, NULL, 0, NULL));
	return true;
}
