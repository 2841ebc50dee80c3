/* Each kind of offload on every device, in a range of its own. Tests find a line by its comment. */
#include <omp.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>

enum { COUNT = 1 << 16, RAW_BYTES = 3 << 12 };

static float x[COUNT], y[COUNT / 2];
static char raw[RAW_BYTES];

static void blocking(int device)
{
	roctxRangePushA("blocking");
#pragma omp target enter data map(to : x) device(device) /* enter */
#pragma omp target teams distribute parallel for num_teams(4) map(from : y) device(device) /* launch */
	for (int i = 0; i < COUNT / 2; i++)
		y[i] = 2 * x[i];
#pragma omp target update from(x) device(device) /* update */
#pragma omp target exit data map(delete : x) device(device) /* exit */
	roctxRangePop();
}

/* The range is over before the first region can start. */
static void deferred(int device)
{
	omp_event_handle_t gate = 0;

#pragma omp task detach(gate) depend(out : x)
	{
	}
	roctxRangePushA("deferred");
#pragma omp target enter data map(to : x) device(device) nowait depend(inout : x) /* enter later */
#pragma omp target teams distribute parallel for num_teams(8) device(device) nowait depend(inout : x) /* launch later */
	for (int i = 0; i < COUNT; i++)
		x[i] += 1;
#pragma omp target exit data map(from : x) device(device) nowait depend(inout : x) /* exit later */
	roctxRangePop();
	omp_fulfill_event(gate);
#pragma omp taskwait
}

/* Enough that a thread which had a range runs one of them. */
static void in_no_range(int device)
{
	for (int region = 0; region < 16; region++) {
#pragma omp target TWO_TEAMS device(device) nowait /* unranged */
		{
		}
	}
#pragma omp taskwait
}

static int by_hand(int device, int peer)
{
	int host = omp_get_initial_device(), failed = 0;

	roctxRangePushA("by hand");
	void *here = omp_target_alloc(RAW_BYTES, device); /* alloc */
	void *there = omp_target_alloc(RAW_BYTES / 3, peer); /* alloc on peer */
	failed |= omp_target_memcpy(here, raw, RAW_BYTES, 0, 0, device, host); /* copy in */
	failed |= omp_target_memcpy(there, here, RAW_BYTES / 3, 0, 0, peer, device); /* copy across */
	failed |= omp_target_associate_ptr(raw, here, RAW_BYTES, 0, device); /* associate */
	failed |= omp_target_disassociate_ptr(raw, device); /* disassociate */
	omp_target_free(here, device); /* free */
	omp_target_free(there, peer); /* free on peer */
	roctxRangePop();
	return failed;
}

int main(void)
{
	int devices = omp_get_num_devices(), failed = devices == 0;

#pragma omp parallel num_threads(2)
#pragma omp masked
	for (int device = 0; device < devices; device++) {
		blocking(device);
		deferred(device);
		in_no_range(device);
		failed |= by_hand(device, (device + 1) % devices);
	}
	printf("%d devices\n", devices);
	return failed;
}
