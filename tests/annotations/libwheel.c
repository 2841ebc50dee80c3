/* Uses AMD's libraries as the ROCm wheels do: JAX's starts a client of the SDK as it is loaded, and
 * CuPy's call ROCTx and roctracer by their versioned symbols. */
#include <rocprofiler-sdk/rocprofiler.h>
#include <roctracer/roctracer_ext.h>
#include <stdio.h>

static rocprofiler_tool_configure_result_t *configure(uint32_t, const char *, uint32_t,
						      rocprofiler_client_id_t *)
{
	puts("configured");
	return NULL;
}

__attribute__((constructor)) static void load(void)
{
	rocprofiler_force_configure(configure);
	roctracer_stop();
	roctxMarkA("stopped");
	roctracer_start();
	roctxMarkA("started");
}
