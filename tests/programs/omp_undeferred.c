/* Undeferred tasks with the kinds of dependence that libomp misreports. The last of them must not
 * wait for a sibling in its own set, which it has yet to fulfil. */
#include <omp.h>
#include <stdio.h>

int main(void)
{
	int x = 0, y = 0, many[20] = {0};

#pragma omp parallel num_threads(2)
#pragma omp single
	{
		for (int i = 0; i < 3; i++) {
#pragma omp task if (0) depend(mutexinoutset : x)
			x++;
		}
#pragma omp task if (0) depend(in : y) depend(iterator(i = 0 : 20), mutexinoutset : many[i])
		x += y + many[0];
#ifdef __clang__
#pragma omp task if (0) depend(out : omp_all_memory)
		x++;
		omp_event_handle_t event;
#pragma omp task detach(event) depend(inoutset : y)
		{}
#pragma omp task if (0) depend(inoutset : y)
		omp_fulfill_event(event);
#endif
	}
	printf("x=%d\n", x);
}
