/*
 * Does to the HSA table what AMD's roctracer does, which no package here has. It comes after the profiler,
 * copies the core and the extension table, and puts a function of its own in every slot of both.
 */
#include "../workloads/hsa_table.h"

#include <stdio.h>

enum { SLOTS = 256, WRAPPER_BYTES = 16 };

const uint32_t HSA_AMD_TOOL_PRIORITY = 50;

__attribute__((visibility("hidden"))) void *saved[SLOTS];
__attribute__((visibility("hidden"))) uint64_t calls;

extern char wrappers[];
__asm__(".text\n.balign 16\n.hidden wrappers\nwrappers:\n"
	".set slot, 0\n.rept 256\n"
	"lock incq calls(%rip)\njmp *saved + 8 * slot(%rip)\n.balign 16\n"
	".set slot, slot + 1\n.endr\n");

static size_t wrap(struct table *table, size_t next)
{
	for (size_t slot = 0; slot < (table->bytes - sizeof *table) / 8; slot++, next++) {
		saved[next] = table->slots[slot];
		table->slots[slot] = wrappers + next * WRAPPER_BYTES;
	}
	return next;
}

bool OnLoad(struct root_table *root)
{
	calls = 0;
	wrap(root->amd, wrap(root->core, 0));
	return true;
}

void OnUnload(void)
{
	printf("the other tool saw %s\n", calls ? "calls" : "nothing");
}
