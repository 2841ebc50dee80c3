/* A thread that waits for a dependence runs a task that waits for one too. */
#include <omp.h>
#include <stdatomic.h>

int main(void)
{
	static atomic_int is_done;
	int outer = 0, inner = 0;
#pragma omp parallel num_threads(2)
	if (omp_get_thread_num() == 1) {
		while (!is_done)
			;
	} else {
#pragma omp task depend(out : outer) shared(outer, inner)
		{
#pragma omp task depend(out : inner) shared(inner)
			inner = 1;
#pragma omp taskwait depend(in : inner)
			outer = inner;
		}
#pragma omp taskwait depend(in : outer)
		is_done = 1;
	}
	return outer != 1;
}
