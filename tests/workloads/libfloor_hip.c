/* The floor for a HIP call: one event as it begins, and one as it ends. */
#include "floor.h"
#include <dlfcn.h>

struct format {
    int parts[5];
};

static int (*real_peek)(void);
static struct format (*real_describe)(int, int, int, int, int);

__attribute__((constructor)) static void find_real_functions(void)
{
    real_peek = dlsym(RTLD_NEXT, "hipPeekAtLastError");
    real_describe = dlsym(RTLD_NEXT, "hipCreateChannelDesc");
}

int hipPeekAtLastError(void)
{
    on_event(1, 0, 1);
    int result = real_peek();
    on_event(1, result, 2);
    return result;
}

struct format hipCreateChannelDesc(int x, int y, int z, int w, int kind)
{
    on_event(2, x, 1);
    struct format result = real_describe(x, y, z, w, kind);
    on_event(2, 0, 2);
    return result;
}
