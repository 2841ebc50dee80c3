/* Prints the stack that glibc's backtrace() finds, for tests to compare the stored one with. */
#include <execinfo.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Keeps a function's frame on the stack while it calls another. */
#define FRAME __attribute__((noinline, disable_tail_calls)) static

static int print_offset(struct dl_phdr_info *object, size_t size, void *address)
{
	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		size_t offset = (size_t)address - object->dlpi_addr - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
			char *path = realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", NULL);
			printf(" %s+%zx", strrchr(path, '/') + 1, offset + segment->p_offset);
			free(path);
			return 1;
		}
	}
	return 0;
}

/* Prints a label, a source line, and the callers of the calling function as offsets in their files. */
FRAME void print_callers(const char *label, int line)
{
	static void *frames[1024];
	int count = backtrace(frames, 1024);

	printf("%s %d", label, line);
	for (int i = 2; i < count; i++)
		if (!dl_iterate_phdr(print_offset, frames[i]))
			printf(" ?+0");
	printf("\n");
	fflush(stdout);
}
