/* Puts functions of its own in the tables of HSA and ROCTx, over the runtime's tracing. */
#include "../programs/hsa_common.h"
#include "../workloads/hsa_table.h"
#include "client.h"

enum { ITERATE_AGENTS_SLOT = 5 };

static __typeof__(hsa_iterate_agents) *next_iterate;
static roctxMarkA_fn_t next_mark;

static hsa_status_t iterate(hsa_status_t (*callback)(hsa_agent_t, void *), void *data)
{
	puts("intercepted hsa_iterate_agents");
	return next_iterate(callback, data);
}

static void mark(const char *message)
{
	printf("intercepted %s\n", message);
	next_mark(message);
}

static void on_table(rocprofiler_intercept_table_t table, uint64_t version, uint64_t instance, void **tables,
		     uint64_t count, void *data)
{
	HOLDS(version >= 10000 && count == 1 && data == &next_mark);
	printf("table %d instance %lu\n", table, instance);
	if (table == ROCPROFILER_HSA_TABLE) {
		void **slot = &((struct root_table *)*tables)->core->slots[ITERATE_AGENTS_SLOT];
		next_iterate = *slot, *slot = iterate;
	} else {
		roctxCoreApiTable_t *roctx = *tables;
		HOLDS(roctx->size == sizeof *roctx);
		next_mark = roctx->roctxMarkA_fn, roctx->roctxMarkA_fn = mark;
	}
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	MUST(at_intercept_table_registration(on_table, ROCPROFILER_HSA_TABLE | ROCPROFILER_MARKER_CORE_TABLE, &next_mark));
	return 0;
}

CLIENT(rocprofiler_configure, initialize, NULL, NULL)

int main(void)
{
	for (int i = 0; i < 2; i++) {
		start_hsa();
		roctxMark("the mark");
		CHECK(hsa_shut_down());
	}
}
