/* The parts of ROCr's API table that the tools here use, for any ROCm. */
#pragma once
#include <hsa/hsa.h>
#include <stdbool.h>

struct table {
    uint32_t major, bytes, step, reserved;
    void *slots[];
};

struct root_table {
    uint32_t major, bytes, step, reserved;
    struct table *core, *amd, *finalizer, *image;
};

enum { QUEUE_CREATE_SLOT = 7, SIGNAL_LOAD_RELAXED_SLOT = 39 };

/* hsa_amd_queue_intercept_register follows it. ROCm 5.6 inserted two slots before them. */
static inline int intercept_create_slot(const struct table *amd) { return amd->bytes < 456 ? 35 : 37; }
