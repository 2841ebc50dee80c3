/* Another HSA tool, whose intercept queues only pass packets on. */
#include "hsa_table.h"
#include <stdio.h>

typedef void writer(const void *packets, uint64_t count);
typedef void handler(const void *packets, uint64_t count, uint64_t index, void *data, writer *write);

static __typeof__(hsa_queue_create) *intercept_create;
static hsa_status_t (*intercept_register)(hsa_queue_t *, handler *, void *);
static uint64_t passed;

static void pass_on(const void *packets, uint64_t count, uint64_t, void *, writer *write)
{
    passed += count;
    write(packets, count);
}

static hsa_status_t create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                           void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                           uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue)
{
    hsa_status_t status = intercept_create(agent, size, type, on_error, data, private_bytes, group_bytes, queue);
    return status ? status : intercept_register(*queue, pass_on, NULL);
}

bool OnLoad(struct root_table *root)
{
    intercept_create = root->amd->slots[intercept_create_slot(root->amd)];
    intercept_register = root->amd->slots[intercept_create_slot(root->amd) + 1];
    root->core->slots[QUEUE_CREATE_SLOT] = create;
    return true;
}

void OnUnload(void) { fprintf(stderr, "passed on %lu packets\n", passed); }
