/* Threads that wait for known reasons. It prints, in nanoseconds, what it measured itself. */
#include <omp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 3 };

static double sleep_ms(int milliseconds)
{
	double start = omp_get_wtime();

	usleep(milliseconds * 1000);
	return omp_get_wtime() - start;
}

static void print(const char *name, double seconds)
{
	printf("%s %.0f\n", name, seconds * 1e9);
}

/* Each thread is the slow one once, so their sums are equal and only each run is uneven. */
__attribute__((noinline)) static void take_turns(void)
{
	double all = 0, imbalance = 0;

	for (int slow = 0; slow < THREADS; slow++) {
		double sum = 0, longest = 0;

#pragma omp parallel num_threads(THREADS) reduction(+ : sum) reduction(max : longest)
		sum = longest = sleep_ms(omp_get_thread_num() == slow ? 150 : 30);
		all += sum, imbalance += longest - sum / THREADS;
	}
	print("take_turns_work", all);
	print("take_turns_imbalance", imbalance);
}

/* The tasks run while their threads are in a barrier. */
__attribute__((noinline)) static void run_tasks(void)
{
	double slept[4 * THREADS], all = 0;

#pragma omp parallel num_threads(THREADS)
#pragma omp single
	for (int i = 0; i < 4 * THREADS; i++) {
#pragma omp task
		slept[i] = sleep_ms(40);
	}
	for (int i = 0; i < 4 * THREADS; i++)
		all += slept[i];
	print("run_tasks_work", all);
}

__attribute__((noinline)) static void queue_up(omp_lock_t *lock)
{
	static atomic_bool is_taken;
	double wait = 0, held = 0;

#pragma omp parallel num_threads(2)
	{
		while (omp_get_thread_num() == 1 && !is_taken)
			usleep(100);
		double start = omp_get_wtime();

		omp_set_lock(lock);
		if (atomic_exchange(&is_taken, true))
			wait = omp_get_wtime() - start;
		else
			held = sleep_ms(250);
		omp_unset_lock(lock);
	}
	print("queue_up_wait", wait);
	print("queue_up_held", held);
}

__attribute__((noinline)) static void lock_alone(omp_lock_t *lock)
{
	for (volatile int i = 0; i < 1000; i++) {
		omp_set_lock(lock);
		omp_unset_lock(lock);
	}
}

int main(void)
{
	omp_lock_t lock;

	omp_init_lock(&lock);
	take_turns();
	run_tasks();
	queue_up(&lock);
	lock_alone(&lock);
}
