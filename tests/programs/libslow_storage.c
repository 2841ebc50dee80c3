/* Preloaded, it makes the trace's directory behave like one on a file server.
 *
 * STORAGE_WRITE_US   Each write takes this long for every MiB that it begins.
 * STORAGE_OUTAGE     "START LENGTH", in seconds since the process began: nothing answers for that time.
 *
 * Nothing answers either while the working directory has a file named "outage". */
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static double outage_start, outage_length;
static long write_microseconds;

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((constructor)) static void configure(void)
{
	const char *latency = getenv("STORAGE_WRITE_US"), *outage = getenv("STORAGE_OUTAGE");

	write_microseconds = latency ? atol(latency) : 0;
	if (outage && sscanf(outage, "%lf %lf", &outage_start, &outage_length) == 2)
		outage_start += now();
}

static void wait_for_the_server(void)
{
	while ((now() >= outage_start && now() < outage_start + outage_length) || !access("outage", F_OK))
		usleep(2000);
}

static void wait_for_write(size_t bytes)
{
	wait_for_the_server();
	if (write_microseconds)
		usleep(write_microseconds * (1 + bytes / (1 << 20)));
}

int mkdir(const char *path, mode_t mode)
{
	wait_for_the_server();
	return syscall(SYS_mkdir, path, mode);
}

int statfs(const char *path, struct statfs *system)
{
	wait_for_the_server();
	int result = syscall(SYS_statfs, path, system);
	system->f_type = NFS_SUPER_MAGIC;
	return result;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off_t offset)
{
	wait_for_write(count);
	return syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t pwritev(int file, const struct iovec *pieces, int count, off_t offset)
{
	size_t bytes = 0;

	for (int i = 0; i < count; i++)
		bytes += pieces[i].iov_len;
	wait_for_write(bytes);
	return syscall(SYS_pwritev, file, pieces, count, offset, 0);
}
