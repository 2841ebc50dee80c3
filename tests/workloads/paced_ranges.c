/* paced_ranges THREADS RANGES_PER_SECOND SECONDS: a job that does no I/O. Each thread makes a burst of
 * ranges and then sleeps for 10 ms. It prints how many seconds the work took. */
#include <pthread.h>
#include <rocprofiler-sdk-roctx/roctx.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BURSTS_PER_SECOND = 100 };

static long burst, bursts;

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *run(void *)
{
    for (long i = 0; i < bursts; i++) {
        for (long j = 0; j < burst; j++) {
            roctxRangePushA("step");
            roctxRangePop();
        }
        usleep(1000000 / BURSTS_PER_SECOND);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    int count = atoi(argv[1]);
    pthread_t threads[count];
    double start = now();

    burst = atol(argv[2]) / BURSTS_PER_SECOND;
    bursts = atof(argv[3]) * BURSTS_PER_SECOND;
    for (int i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run, NULL);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%.3f\n", now() - start);
}
