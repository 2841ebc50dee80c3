/* The floor for an HSA call: one event as it begins, and one as it ends. */
#include "floor.h"
#include "hsa_table.h"

static hsa_signal_value_t (*real_load)(hsa_signal_t);

static hsa_signal_value_t load(hsa_signal_t signal)
{
    on_event(SIGNAL_LOAD_RELAXED_SLOT, signal.handle, 1);
    hsa_signal_value_t value = real_load(signal);
    on_event(SIGNAL_LOAD_RELAXED_SLOT, value, 2);
    return value;
}

bool OnLoad(struct root_table *root)
{
    real_load = root->core->slots[SIGNAL_LOAD_RELAXED_SLOT];
    root->core->slots[SIGNAL_LOAD_RELAXED_SLOT] = load;
    return true;
}
