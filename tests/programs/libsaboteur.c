/* An HSA tool that sits between the profiler and ROCr, and breaks what SABOTAGE names. */
#include "../workloads/hsa_table.h"

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_ext_amd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { AGENT_INFO_SLOT = 6, DISPATCH_TIME_SLOT = 4, COPY_TIME_SLOT = 5, CONVERT_TICK_SLOT = 6, SHIFT_NANOS = 40000000 };
enum { SIGNAL_STORE_SLOT = 42 };

static __typeof__(hsa_agent_get_info) *agent_info;
static __typeof__(hsa_amd_profiling_get_dispatch_time) *dispatch_time;
static __typeof__(hsa_amd_profiling_get_async_copy_time) *copy_time;
static __typeof__(hsa_amd_profiling_convert_tick_to_system_domain) *convert_tick;
static __typeof__(hsa_signal_store_screlease) *signal_store;
static bool is_traced;

static bool is(const char *name)
{
	return !strcmp(getenv("SABOTAGE"), name);
}

static hsa_status_t wrong_dispatch_time(hsa_agent_t agent, hsa_signal_t signal, hsa_amd_profiling_dispatch_time_t *time)
{
	hsa_status_t status = dispatch_time(agent, signal, time);

	if (is("clock"))
		time->start -= SHIFT_NANOS, time->end -= SHIFT_NANOS;
	return status;
}

static hsa_status_t wrong_tick(hsa_agent_t agent, uint64_t tick, uint64_t *time)
{
	hsa_status_t status = convert_tick(agent, tick, time);

	/* Only the tracer asks for this. */
	is_traced = true;
	if (is("clock") || is("kernel_times"))
		*time -= SHIFT_NANOS;
	return status;
}

/* A GPU that fetches a valid packet beyond the doorbell's value, as HSA allows it to. */
static void ring_further(hsa_signal_t signal, hsa_signal_value_t value)
{
	signal_store(signal, value + (((amd_signal_t *)signal.handle)->kind == AMD_SIGNAL_KIND_DOORBELL));
}

static hsa_status_t wrong_copy_time(hsa_signal_t signal, hsa_amd_profiling_async_copy_time_t *time)
{
	hsa_status_t status = copy_time(signal, time);

	if (is("clock"))
		time->start -= SHIFT_NANOS, time->end -= SHIFT_NANOS;
	else if (is("copy_times") && is_traced)
		time->start -= SHIFT_NANOS;
	return status;
}

static hsa_status_t newer_agent_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value)
{
	hsa_status_t status = agent_info(agent, attribute, value);

	if (attribute == HSA_AGENT_INFO_NAME && !strncmp(value, "gfx", 3))
		strcpy(value, "gfx1300");
	return status;
}

static hsa_status_t pretend(void)
{
	return HSA_STATUS_SUCCESS;
}

static hsa_status_t refuse(void)
{
	return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

static void hang(void)
{
	for (;;)
		pause();
}

bool OnLoad(struct root_table *root)
{
	void **core = root->core->slots, **amd = root->amd->slots;
	void **intercept_register = &amd[intercept_create_slot(root->amd) + 1];

	dispatch_time = amd[DISPATCH_TIME_SLOT], amd[DISPATCH_TIME_SLOT] = wrong_dispatch_time;
	copy_time = amd[COPY_TIME_SLOT], amd[COPY_TIME_SLOT] = wrong_copy_time;
	convert_tick = amd[CONVERT_TICK_SLOT], amd[CONVERT_TICK_SLOT] = wrong_tick;
	if (is("eager_gpu"))
		signal_store = core[SIGNAL_STORE_SLOT], core[SIGNAL_STORE_SLOT - 1] = core[SIGNAL_STORE_SLOT] = ring_further;
	if (is("newer_gpu"))
		agent_info = core[AGENT_INFO_SLOT], core[AGENT_INFO_SLOT] = newer_agent_info;
	if (is("queues"))
		core[QUEUE_CREATE_SLOT] = refuse;
	if (is("interception"))
		*intercept_register = pretend;
	if (is("hang"))
		*intercept_register = hang;
	if (is("crash"))
		*intercept_register = abort;
	return true;
}
