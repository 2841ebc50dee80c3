/* When a buffer is delivered, what it drops, and that an idle client leaves the process asleep. */
#include "client.h"

#include <dirent.h>

static rocprofiler_context_id_t context;
static rocprofiler_buffer_id_t eager, lossy;
static atomic_long eager_records, lossy_records, lossy_dropped;

static void on_eager(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **, size_t count,
		     void *, uint64_t)
{
	eager_records += count;
}

static void on_lossy(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t **, size_t count,
		     void *, uint64_t dropped)
{
	HOLDS((long)dropped >= lossy_dropped && count * sizeof(record_t) <= 4096);
	lossy_records += count, lossy_dropped = dropped;
	usleep(2000);
}

static int initialize(rocprofiler_client_finalize_t, void *)
{
	context = new_context();
	MUST(create_buffer(context, 65536, 10 * sizeof(record_t), ROCPROFILER_BUFFER_POLICY_LOSSLESS, on_eager, NULL, &eager));
	MUST(create_buffer(context, 4096, 4096, ROCPROFILER_BUFFER_POLICY_DISCARD, on_lossy, NULL, &lossy));
	MUST(configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_RANGE_API), &(int){ROCPROFILER_MARKER_CORE_RANGE_API_ID_roctxThreadRangeA}, 1, eager));
	MUST(configure_buffer_tracing_service(context, BUFFERED(MARKER_CORE_API), &(int){ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA}, 1, lossy));
	return 0;
}

CLIENT(rocprofiler_configure, initialize, NULL, NULL)

static int count_threads(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int count = -2;

	while (readdir(tasks))
		count++;
	closedir(tasks);
	return count;
}

static void ranges(int count)
{
	while (count--)
		roctxRangePush("range"), roctxRangePop();
}

int main(void)
{
	ranges(1000);
	HOLDS(count_threads() == 1);

	MUST(start_context(context));
	ranges(9);
	usleep(200000);
	HOLDS(eager_records == 0);
	ranges(1);
	while (eager_records != 10)
		usleep(1000);

	for (int i = 0; i < 100000; i++)
		roctxMark("mark");
	MUST(flush_buffer(lossy));
	roctxMark("one more, to be told the last count");
	MUST(flush_buffer(lossy));
	HOLDS(lossy_dropped > 0 && lossy_records + lossy_dropped == 100001);
	puts("done");
}
