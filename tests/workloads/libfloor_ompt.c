/* The floor for OMPT: one event for each host callback. */
#include "floor.h"
#include <omp-tools.h>

static int on_initialize(ompt_function_lookup_t lookup, int, ompt_data_t *)
{
    static const ompt_callbacks_t events[] = {
        ompt_callback_thread_begin,   ompt_callback_thread_end,       ompt_callback_parallel_begin,
        ompt_callback_parallel_end,   ompt_callback_task_create,      ompt_callback_task_schedule,
        ompt_callback_implicit_task,  ompt_callback_sync_region_wait, ompt_callback_sync_region,
        ompt_callback_mutex_acquire,  ompt_callback_mutex_acquired,   ompt_callback_mutex_released,
        ompt_callback_dependences,    ompt_callback_task_dependence,  ompt_callback_work,
        ompt_callback_masked,         ompt_callback_lock_init,        ompt_callback_lock_destroy,
        ompt_callback_nest_lock,      ompt_callback_flush,            ompt_callback_cancel,
        ompt_callback_reduction,      ompt_callback_dispatch,
    };
    ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
    /* One signature fits all: on x86-64 their first arguments arrive in integer registers. */
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        set(events[i], (ompt_callback_t)(void *)on_event);
    return 1;
}

static void on_finalize(ompt_data_t *) {}

ompt_start_tool_result_t *ompt_start_tool(unsigned, const char *)
{
    static ompt_start_tool_result_t tool = {.initialize = on_initialize, .finalize = on_finalize};
    return &tool;
}
