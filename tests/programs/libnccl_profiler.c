/* A profiler plugin of NCCL's, in version 4 of that interface. It prints each collective. */
#include <stdint.h>
#include <stdio.h>

enum { GROUP = 1, COLLECTIVE = 2 };

struct event {
	uint8_t type;
	void *parent;
	int rank;
	uint64_t sequence;
	const char *function;
};

static int initialize(void **context, int *mask)
{
	*context = NULL;
	*mask = GROUP | COLLECTIVE;
	return 0;
}

static int start_event(void *, void **handle, const struct event *event)
{
	static char any_event;

	*handle = &any_event;
	if (event->type == COLLECTIVE)
		printf("profiler: %s on rank %d\n", event->function, event->rank);
	return 0;
}

static int ignore(void)
{
	return 0;
}

const void *const ncclProfiler_v4[] = {"test", initialize, start_event, ignore, ignore, ignore};
