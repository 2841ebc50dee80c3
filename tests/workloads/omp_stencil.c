/* omp_stencil [STEPS] [CELLS]: heat flows along a rod. Each step is a parallel loop with a reduction, of a
 * few microseconds. */
#include "bench.h"
#include <omp.h>

int main(int argc, char **argv)
{
    long steps = positive_arg(argc, argv, 1, 100000), cells = positive_arg(argc, argv, 2, 16384);
    double *old = calloc(cells + 2, sizeof *old), *new = calloc(cells + 2, sizeof *new), heat = 0;
    struct cost start = cost_so_far();

    for (long i = 1; i <= cells; i++)
        old[i] = 1 + i % 7;
    for (long step = 0; step < steps; step++) {
        heat = 0;
#pragma omp parallel for reduction(+ : heat)
        for (long i = 1; i <= cells; i++) {
            new[i] = (old[i - 1] + 2 * old[i] + old[i + 1]) / 4;
            heat += new[i];
        }
        double *spare = old;
        old = new, new = spare;
    }
    report("stencil", steps, omp_get_max_threads(), cost_since(start), (uint64_t)heat);
}
