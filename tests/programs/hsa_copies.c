/* The copies that a tool's own signal could spoil. Each that moves data has a size of its own. */
#include "hsa_common.h"

#include <dlfcn.h>

static char *host, *device;

static hsa_status_t upload(size_t bytes, hsa_signal_t done)
{
	return hsa_amd_memory_async_copy(device, gpus[0].handle, host, cpu.handle, bytes, 0, NULL, done);
}

/* Runs on the runtime's one handler thread, which cannot then complete the copy for a tool. */
static bool copy_and_wait(hsa_signal_value_t, void *finished)
{
	hsa_signal_t done = create_signal();

	CHECK(upload(4000, done));
	wait_for_zero(done);
	hsa_signal_store_screlease(*(hsa_signal_t *)finished, 0);
	return false;
}

static void copy_rectangle(hsa_signal_t done)
{
	hsa_pitched_ptr_t to = {host, 256, 4096}, from = {device, 256, 4096};
	hsa_dim3_t origin = {0}, range = {100, 5, 2};

	CHECK(hsa_amd_memory_async_copy_rect(&to, &origin, &from, &origin, &range, gpus[0].handle,
					     hsaDeviceToHost, 0, NULL, done));
	wait_for_zero(done);
}

/* From ROCm 5.6. */
static void copy_on_engine(hsa_signal_t done)
{
	hsa_status_t (*copy)(void *, hsa_agent_t, const void *, hsa_agent_t, size_t, uint32_t, void *,
			     hsa_signal_t, int, bool) = dlsym(RTLD_DEFAULT, "hsa_amd_memory_async_copy_on_engine");

	CHECK(copy ? copy(device, gpus[0].handle, host, cpu.handle, 2000, 0, NULL, done, 1, false) : upload(2000, done));
	wait_for_zero(done);
}

int main(void)
{
	start_hsa();
	host = allocate(&cpu, 1 << 16), device = allocate(&gpus[0], 1 << 16);
	hsa_signal_t done = create_signal(), finished = create_signal();

	/* Nothing to copy, and a refused copy, leave the signal alone. */
	CHECK(upload(0, done));
	REQUIRE(hsa_amd_memory_async_copy(NULL, gpus[0].handle, host, cpu.handle, 8, 0, NULL, done));
	REQUIRE(upload(8, NO_SIGNAL));
	usleep(10000);
	REQUIRE(hsa_signal_load_relaxed(done) == 1);

	/* Many copies count one signal down. */
	hsa_signal_store_relaxed(done, 200);
	for (int i = 0; i < 200; i++)
		CHECK(upload(64 + 4 * i, done));
	wait_for_zero(done);

	/* What counts is whether timing was on when the copy was submitted. */
	hsa_signal_t gate = create_signal(), timed = create_signal();
	CHECK(hsa_amd_profiling_async_copy_enable(true));
	CHECK(hsa_amd_memory_async_copy(device, gpus[0].handle, host, cpu.handle, 1200, 1, &gate, timed));
	CHECK(hsa_amd_profiling_async_copy_enable(false));
	hsa_signal_store_screlease(gate, 0);
	wait_for_zero(timed);
	print_copy_time(timed);

	copy_rectangle(create_signal());
	copy_on_engine(create_signal());

	hsa_signal_store_relaxed(done, 1);
	CHECK(hsa_amd_memory_async_copy(host + 8192, cpu.handle, host, cpu.handle, 3000, 0, NULL, done));
	wait_for_zero(done);

	CHECK(hsa_memory_copy(device, host, 5000));
	CHECK(hsa_memory_copy(host, device, 6000));
	CHECK(hsa_memory_copy(host, device, 0));
	REQUIRE(hsa_memory_copy(NULL, device, 8));

	CHECK(hsa_amd_signal_async_handler(done, HSA_SIGNAL_CONDITION_EQ, 0, copy_and_wait, &finished));
	wait_for_zero(finished);
}
