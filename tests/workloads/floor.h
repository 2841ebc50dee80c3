/* The least a tracer can do for an event: read the TSC and store 32 bytes in a thread's own array.
 * The array wraps and nobody reads it. */
#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <x86intrin.h>

enum { RING_RECORDS = 2048 };

struct ring {
    struct record {
        uint64_t tsc, a, b, c;
    } records[RING_RECORDS];
    uint64_t written;
};

static __thread struct ring *own_ring __attribute__((tls_model("initial-exec")));

__attribute__((noinline, cold)) static struct ring *new_ring(void)
{
    if (!(own_ring = calloc(1, sizeof *own_ring)))
        abort();
    return own_ring;
}

static inline void on_event(uint64_t a, uint64_t b, uint64_t c)
{
    struct ring *ring = own_ring ? own_ring : new_ring();
    ring->records[ring->written++ % RING_RECORDS] = (struct record){__rdtsc(), a, b, c};
}
