/* OpenMP constructs in inlined and outlined code. The tests find each by the comment on its line. */
#include <omp.h>

static volatile int count;
static omp_lock_t lock;

static inline __attribute__((always_inline)) void add_one(void)
{
	omp_set_lock(&lock); /* the lock */
	count = count + 1;
	omp_unset_lock(&lock);
	count = count + 0;
}

static __attribute__((noinline)) void spawn(void)
{
#pragma omp task /* the outer task */
	{
#pragma omp task /* the inner task */
		add_one();
		count = count + 0;
	}
	count = count + 0;
}

int main(void)
{
	omp_init_lock(&lock);
#pragma omp parallel num_threads(2) /* the first region */
	spawn();
#pragma omp parallel num_threads(2) /* the second region */
	{
#pragma omp critical /* the critical section */
		count = count + 1;
		count = count + 0;
	}
	return count == 0;
}
