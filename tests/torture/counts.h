/* Counts the records that a program produces, in a file that survives the program's death.
 * tests/e2e/reliability/accounting.rs compares the trace with it. Once the file is open, all of this is
 * safe in a signal handler. */
#pragma once
#include <fcntl.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_WORKERS = 10240 };

#define COUNT(counter) __atomic_fetch_add(&(counter), 1, __ATOMIC_SEQ_CST)
#define LOAD(counter) __atomic_load_n(&(counter), __ATOMIC_SEQ_CST)
#define STORE(counter, value) __atomic_store_n(&(counter), value, __ATOMIC_SEQ_CST)

/* Counts one series of records, numbered from zero. The trace must account for each finished one. */
struct worker {
	long pid, begun, finished;
};

static struct counts {
	long workers, delivered_to_plugin;
	struct worker kernels, worker[MAX_WORKERS];
} *counts;

static bool is_exiting;

/* This is the last of the program's code to run. Later records of other threads may be missing. */
__attribute__((destructor(101))) static void stop_counting(void) { STORE(is_exiting, true); }

static inline void open_counts(void)
{
	int file = open("counts", O_RDWR | O_CREAT, 0666);

	if (file < 0 || ftruncate(file, sizeof *counts))
		_exit(98);
	counts = (struct counts *)mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
}

static inline struct worker *new_worker(void)
{
	struct worker *worker = &counts->worker[COUNT(counts->workers)];

	worker->pid = getpid();
	return worker;
}

static inline void count_finished(struct worker *worker)
{
	if (!LOAD(is_exiting))
		COUNT(worker->finished);
}

static inline char *digits_before(char *end, long number)
{
	do
		*--end = '0' + number % 10;
	while (number /= 10);
	return end;
}

/* Produces the worker's next record, named "WORKER NUMBER". */
static inline void produce(struct worker *worker, bool is_range)
{
	char text[48] = "", *name = digits_before(text + sizeof text - 1, COUNT(worker->begun));

	*--name = ' ';
	name = digits_before(name, worker - counts->worker);
	if (!is_range)
		roctxMarkA(name);
	else if (roctxRangePushA(name) != roctxRangePop())
		_exit(97);
	count_finished(worker);
}

/* Produces marks and ranges alternately. */
static inline void work(long records)
{
	struct worker *worker = new_worker();

	for (long i = 0; i < records; i++)
		produce(worker, i % 2);
}
