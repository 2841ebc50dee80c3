/* Threads that wait for known reasons.
 *
 * It prints lines of the form "NAME LEAST MOST": bounds in nanoseconds on what a profiler should
 * measure. They come from the program's own clock readings just inside and just outside each span,
 * so they hold however the threads are scheduled, and are close together on an idle machine. */
#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { THREADS = 3, MILLISECOND = 1000000 };

static long read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000 + time.tv_nsec;
}

static long now(void)
{
	return read_clock(CLOCK_BOOTTIME);
}

/* Returns how long it really slept. */
static long sleep_ms(int milliseconds)
{
	long start = now();

	usleep(milliseconds * 1000);
	return now() - start;
}

static void print_bounds(const char *name, long least, long most)
{
	printf("%s %ld %ld\n", name, least < 0 ? 0 : least, most);
}

/* A thread fills this in as its last step before it waits in a barrier or for a lock. */
struct waiter {
	clockid_t cpu_clock;
	atomic_int tid;
};

static void announce_wait(struct waiter *waiter)
{
	pthread_getcpuclockid(pthread_self(), &waiter->cpu_clock);
	waiter->tid = gettid();
}

static bool is_asleep(int tid)
{
	char path[64], state = 0;

	snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
	FILE *file = fopen(path, "r");
	bool is_read = fscanf(file, "%*d (%*[^)]) %c", &state) == 1;
	fclose(file);
	return is_read && state == 'S';
}

/* Returns once that thread is inside its wait. It is then asleep, or has spun for far more CPU time
 * than it needs to get there. */
static void await_waiting(struct waiter *waiter)
{
	while (!waiter->tid)
		usleep(100);
	long spent = read_clock(waiter->cpu_clock);

	while (!is_asleep(waiter->tid) && read_clock(waiter->cpu_clock) < spent + MILLISECOND)
		usleep(100);
}

/* Each thread is the slow one once, so their sums are equal and only each run is uneven. */
__attribute__((noinline)) static void take_turns(void)
{
	long least_work = 0, most_work = 0, least_imbalance = 0, most_imbalance = 0;

	for (int slow = 0; slow < THREADS; slow++) {
		struct waiter waiters[THREADS] = {0};
		long work[THREADS], waited = 0, start = now();

#pragma omp parallel num_threads(THREADS)
		{
			int own = omp_get_thread_num();
			long begun = now();

			sleep_ms(30);
			if (own == slow) {
				await_waiting(&waiters[(slow + 1) % THREADS]);
				await_waiting(&waiters[(slow + 2) % THREADS]);
				waited = sleep_ms(120);
			}
			work[own] = now() - begun;
			announce_wait(&waiters[own]);
		}
		/* No thread works for longer than the region, and the two others wait for `waited`. */
		long region = now() - start, others = 2 * (region - waited);

		least_work += work[0] + work[1] + work[2];
		most_work += region + others;
		/* The imbalance is the longest work less the mean. */
		least_imbalance += (2 * work[slow] - others) / THREADS;
		most_imbalance += (2 * region - 2 * 30 * MILLISECOND) / THREADS;
	}
	print_bounds("take_turns_work", least_work, most_work);
	print_bounds("take_turns_imbalance", least_imbalance, most_imbalance);
}

/* One region has two loops that are uneven in opposite ways, so the threads' sums are equal. */
__attribute__((noinline)) static void alternate(void)
{
	enum { LOOPS = 4 };
	struct waiter waiters[LOOPS] = {0};
	/* For each loop: when the slow thread began, saw the other wait, and ended. */
	long begun[LOOPS + 1], seen[LOOPS], ended[LOOPS + 1] = {now()}, least = 0, most = 0;

#pragma omp parallel num_threads(2)
	for (int loop = 0; loop < LOOPS; loop++) {
		if (omp_get_thread_num() == loop % 2) {
			begun[loop] = now();
			await_waiting(&waiters[loop]);
			seen[loop] = now();
			sleep_ms(60);
			ended[loop + 1] = now();
		} else {
			announce_wait(&waiters[loop]);
		}
#pragma omp barrier
	}
	begun[LOOPS] = now();
	/* An even split saves half of the difference. No work begins before the last has ended. */
	for (int loop = 0; loop < LOOPS; loop++) {
		least += (ended[loop + 1] - begun[loop] - (seen[loop] - ended[loop])) / 2;
		most += (begun[loop + 1] - ended[loop]) / 2;
	}
	/* The region's own barrier follows with no work before it. */
	print_bounds("alternate_imbalance", least, most + (begun[LOOPS] - ended[LOOPS]) / 2);
}

/* The tasks run while their threads are in a barrier. */
__attribute__((noinline)) static void run_tasks(void)
{
	atomic_long slept = 0;
	long start = now();

#pragma omp parallel num_threads(THREADS)
#pragma omp single
	for (int i = 0; i < 4 * THREADS; i++) {
#pragma omp task
		slept += sleep_ms(40);
	}
	print_bounds("run_tasks_work", slept, THREADS * (now() - start));
}

/* The first thread holds the lock while the second waits for it. */
__attribute__((noinline)) static void queue_up(omp_lock_t *lock)
{
	static atomic_bool is_taken;
	struct waiter second = {0};
	atomic_long most_wait = 0, most_held = 0;
	long slept = 0;

#pragma omp parallel num_threads(2)
	{
		while (omp_get_thread_num() == 1 && !is_taken)
			usleep(100);
		if (is_taken)
			announce_wait(&second);
		long asked = now();

		omp_set_lock(lock);
		most_wait += now() - asked;
		if (!atomic_exchange(&is_taken, true)) {
			await_waiting(&second);
			slept = sleep_ms(250);
		}
		omp_unset_lock(lock);
		most_held += now() - asked;
	}
	print_bounds("queue_up_wait", slept, most_wait);
	/* The second thread did not hold it while the first slept. */
	print_bounds("queue_up_held", slept, most_held - slept);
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
	alternate();
	run_tasks();
	queue_up(&lock);
	lock_alone(&lock);
}
