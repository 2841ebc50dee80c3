/* What a tortured program has produced, in a file that survives it. tests/e2e/reliability/ledger.rs
 * holds the trace against it. All of this is safe in a signal handler, once the ledger is open. */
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

/* A run of records, numbered from zero. The trace owes those that were promised. */
struct worker {
	long pid, begun, promised;
};

static struct ledger {
	long workers, delivered_to_plugin;
	struct worker kernels, worker[MAX_WORKERS];
} *ledger;

static bool is_exiting;

/* The last of the program's code. Threads that outlive it are promised nothing more. */
__attribute__((destructor(101))) static void stop_promising(void) { STORE(is_exiting, true); }

static inline void open_ledger(void)
{
	int file = open("ledger", O_RDWR | O_CREAT, 0666);

	if (file < 0 || ftruncate(file, sizeof *ledger))
		_exit(98);
	ledger = (struct ledger *)mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	close(file);
}

static inline struct worker *new_worker(void)
{
	struct worker *worker = &ledger->worker[COUNT(ledger->workers)];

	worker->pid = getpid();
	return worker;
}

static inline void promise(struct worker *worker)
{
	if (!LOAD(is_exiting))
		COUNT(worker->promised);
}

static inline char *digits_before(char *end, long number)
{
	do
		*--end = '0' + number % 10;
	while (number /= 10);
	return end;
}

/* The worker's next record, named "WORKER NUMBER". */
static inline void produce(struct worker *worker, bool is_range)
{
	char text[48] = "", *name = digits_before(text + sizeof text - 1, COUNT(worker->begun));

	*--name = ' ';
	name = digits_before(name, worker - ledger->worker);
	if (!is_range)
		roctxMarkA(name);
	else if (roctxRangePushA(name) != roctxRangePop())
		_exit(97);
	promise(worker);
}

/* Marks and ranges by turns. */
static inline void work(long records)
{
	struct worker *worker = new_worker();

	for (long i = 0; i < records; i++)
		produce(worker, i % 2);
}
