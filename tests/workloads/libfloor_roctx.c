/* The floor for ROCTx. */
#define FLOOR
#include "floor.h"
#include "libbare_roctx.c"
