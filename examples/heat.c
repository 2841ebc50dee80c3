/* Heat spreads over a plate from one hot edge: Jacobi steps in OpenMP, with ROCTx ranges. */
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>

enum { SIDE = 1024, STEPS = 300, STEPS_PER_CHECK = 50 };

static double plates[2][SIDE][SIDE];

static void diffuse(double (*next)[SIDE], double (*now)[SIDE])
{
#pragma omp parallel for
    for (int y = 1; y < SIDE - 1; y++)
        for (int x = 1; x < SIDE - 1; x++)
            next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]) / 4;
}

static double total_heat(double (*plate)[SIDE])
{
    double total = 0;
#pragma omp parallel for reduction(+ : total) schedule(dynamic, 64)
    for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++)
            total += plate[y][x];
    return total;
}

int main(void)
{
    for (int x = 0; x < SIDE; x++)
        plates[0][0][x] = plates[1][0][x] = 100;

    for (int step = 1; step <= STEPS; step++) {
        roctxRangePush("diffuse");
        diffuse(plates[step % 2], plates[(step - 1) % 2]);
        roctxRangePop();

        if (step % STEPS_PER_CHECK == 0) {
            roctxRangePush("check");
            printf("step %3d: heat %.0f\n", step, total_heat(plates[step % 2]));
            roctxRangePop();
        }
    }
}
