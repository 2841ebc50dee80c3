/* Each OpenMP construct that has a callback, on two threads. It needs OMP_CANCELLATION=true. */
#include <omp.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdatomic.h>
#include <stdio.h>

static atomic_int total;

static void worksharing(void)
{
	int sum = 0;
#pragma omp parallel num_threads(2) reduction(+ : sum)
	{
#pragma omp for schedule(dynamic, 10) ordered
		for (int i = 0; i < 40; i++) {
#pragma omp ordered
			sum += i;
		}
#pragma omp sections
		{
#pragma omp section
			total++;
#pragma omp section
			total++;
		}
#pragma omp masked
		total++;
#pragma omp critical
		total++;
#pragma omp flush
#pragma omp barrier
	}
	total += sum;
}

static void tasks(void)
{
	static atomic_int is_created;
	int value = 0;
#pragma omp parallel num_threads(2)
#pragma omp single
	{
#pragma omp task depend(out : value) shared(value)
		{
			while (!is_created)
				;
			value = 1;
		}
#pragma omp task depend(in : value) shared(value)
		total += value;
		is_created = 1;
#pragma omp taskwait
#pragma omp taskgroup
#pragma omp task
		{
#pragma omp cancel taskgroup
		}
	}
}

static void locks(void)
{
	omp_lock_t lock;
	omp_nest_lock_t nest;

	omp_init_lock(&lock);
	omp_set_lock(&lock);
	for (int i = 0; i < 3; i++)
		total += omp_test_lock(&lock);
	omp_unset_lock(&lock);
	total += omp_test_lock(&lock);
	omp_unset_lock(&lock);
	omp_destroy_lock(&lock);

	omp_init_nest_lock(&nest);
	omp_set_nest_lock(&nest);
	omp_set_nest_lock(&nest);
	omp_unset_nest_lock(&nest);
	omp_unset_nest_lock(&nest);
	omp_destroy_nest_lock(&nest);
}

int main(void)
{
	roctxRangePush("solve");
	worksharing();
	roctxRangePop();
	tasks();
	locks();
#pragma omp error at(execution) severity(warning) message("mind the \"gap\"")
	printf("total %d\n", total);
}
