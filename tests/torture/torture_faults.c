/* The system fails, before the first record or after some. */
#include "seccomp.h"

#include <ftw.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>

static pthread_barrier_t fault_has_come;

/* More than a ring of 64 KiB holds. */
static void *work_after_the_fault(void *)
{
	pthread_barrier_wait(&fault_has_come);
	errno = EDOM;
	work(1000);
	EXPECT(errno == EDOM);
	return NULL;
}

static void suffer(void (*fault)(void), long records_before)
{
	pthread_barrier_init(&fault_has_come, NULL, 2);
	pthread_t other = spawn(work_after_the_fault);
	work(records_before);
	fault();
	work_after_the_fault(NULL);
	pthread_join(other, NULL);
}

static long none_or_some(void) { return below(3) ? 1 + below(1000) : 0; }

static void fill_the_disk(void)
{
	struct statfs disk;

	bar(SYS_pwrite64, 0, 0, FAIL(ENOSPC));
	bar(SYS_pwritev, 0, 0, FAIL(ENOSPC));
	/* Elsewhere the live file is on another disk. */
	EXPECT(!statfs(".", &disk));
	if (disk.f_type == EXT4_SUPER_MAGIC || disk.f_type == XFS_SUPER_MAGIC)
		bar(SYS_fallocate, 0, 0, FAIL(ENOSPC));
}

static void protect_the_disk(void)
{
	bar(SYS_mkdir, 0, 0, FAIL(EROFS));
	bar(SYS_openat, 2, O_CREAT, FAIL(EROFS));
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) { return remove(path); }
static void remove_the_directory(void) { EXPECT(!nftw("trace", remove_entry, 4, FTW_DEPTH | FTW_PHYS)); }

static void limit_file_size(void)
{
	rlim_t bytes = 1000 + below(100000);

	EXPECT(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}));
}

static void refuse_mappings(void) { bar(SYS_mmap, 0, 0, FAIL(ENOMEM)); }
static void refuse_shared_mappings(void) { bar(SYS_mmap, 3, MAP_SHARED, FAIL(ENODEV)); }

static void use_all_memory(void)
{
	EXPECT(!setrlimit(RLIMIT_AS, &(struct rlimit){0, 0}));
	for (size_t bytes = 1 << 16; bytes; bytes /= 2)
		for (void *volatile block = &bytes; block;)
			block = malloc(bytes);
}

static void forbid_membarrier(void) { bar(SYS_membarrier, 0, 0, SECCOMP_RET_KILL_PROCESS); }

/* Rust panics if the monotonic clock fails, so this makes a real panic, on any thread of the profiler's
 * choosing. The program itself never reads that clock. */
static long good_readings = -1;

int clock_gettime(clockid_t clock, struct timespec *time)
{
	if (clock == CLOCK_MONOTONIC && LOAD(good_readings) >= 0 && __atomic_fetch_sub(&good_readings, 1, __ATOMIC_SEQ_CST) == 0)
		return errno = EINVAL, -1;
	return syscall(SYS_clock_gettime, clock, time);
}

static void break_the_clock(void) { STORE(good_readings, below(3)); }

static void full_disk(void) { suffer(fill_the_disk, none_or_some()); }
static void full_disk_later(void) { suffer(fill_the_disk, 1); }
static void read_only_directory(void) { suffer(protect_the_disk, 0); }
static void file_size_limit(void) { suffer(limit_file_size, none_or_some()); }
static void failed_mmap(void) { suffer(refuse_mappings, none_or_some()); }
static void failed_shared_mmap(void) { suffer(refuse_shared_mappings, none_or_some()); }
static void no_memory(void) { suffer(use_all_memory, none_or_some()); }
static void failed_thread_creation(void) { suffer(refuse_threads, 0); }
static void barred_membarrier(void) { suffer(forbid_membarrier, none_or_some()); }
static void panic(void) { suffer(break_the_clock, none_or_some()); }

static void vanished_directory(void)
{
	/* Without the profiler there would be none. */
	mkdir("trace", 0777);
	suffer(remove_the_directory, 1 + below(1000));
}

MAIN(SCENARIO(full_disk), SCENARIO(read_only_directory), SCENARIO(vanished_directory), SCENARIO(file_size_limit),
     SCENARIO(failed_mmap), SCENARIO(failed_shared_mmap), SCENARIO(no_memory), SCENARIO(failed_thread_creation),
     SCENARIO(barred_membarrier), SCENARIO(panic), SCENARIO(full_disk_later))
