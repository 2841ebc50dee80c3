/* A plugin that uses up forty contexts, so that a later one gets none with a bit of its own. */
#include "client.h"

static int initialize(rocprofiler_client_finalize_t, void *)
{
	for (int i = 0; i < 40; i++)
		MUST(destroy_context(new_context()));
	return 0;
}

CLIENT(rocprofiler_configure, initialize, NULL, NULL)
