/* The floor for an RCCL call: one event as it begins, and one as it ends. */
#include "floor.h"
#include <dlfcn.h>

static int (*real_count)(void *, int *);
static int (*real_all_reduce)(void *, void *, size_t, int, int, void *, void *);

__attribute__((constructor)) static void find_real_functions(void)
{
    real_count = dlsym(RTLD_NEXT, "ncclCommCount");
    real_all_reduce = dlsym(RTLD_NEXT, "ncclAllReduce");
}

int ncclCommCount(void *communicator, int *ranks)
{
    on_event(1, 0, 1);
    int result = real_count(communicator, ranks);
    on_event(1, result, 2);
    return result;
}

int ncclAllReduce(void *from, void *to, size_t count, int type, int op, void *communicator, void *stream)
{
    on_event(2, count, 1);
    int result = real_all_reduce(from, to, count, type, op, communicator, stream);
    on_event(2, result, 2);
    return result;
}
