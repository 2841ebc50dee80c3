/* Has the name of PyTorch's library, and claims version 2.MINOR, but has no RecordFunction. */
#include <stdint.h>
#include <stdlib.h>

uint64_t aoti_torch_abi_version(void)
{
    return (uint64_t)2 << 56 | (uint64_t)MINOR << 48;
}

void _ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE(void)
{
    abort();
}
