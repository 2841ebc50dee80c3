/* omp_events parallel|task|lock [N] [THREADS]: N empty OpenMP constructs on each thread. */
#include "bench.h"
#include <omp.h>
#include <string.h>

static struct {
    _Alignas(128) uint64_t value;
} done[MAX_THREADS];

static void count_one(void) { done[omp_get_thread_num()].value++; }

static void parallel_regions(long n, int threads)
{
    for (long i = 0; i < n; i++) {
#pragma omp parallel num_threads(threads)
        count_one();
    }
}

static void explicit_tasks(long n, int threads)
{
#pragma omp parallel num_threads(threads)
    for (long i = 0; i < n; i++) {
#pragma omp task
        count_one();
    }
}

/* One lock per thread: any contention is the profiler's. */
static void lock_pairs(long n, int threads)
{
#pragma omp parallel num_threads(threads)
    {
        omp_lock_t lock;
        omp_init_lock(&lock);
        for (long i = 0; i < n; i++) {
            omp_set_lock(&lock);
            count_one();
            omp_unset_lock(&lock);
        }
        omp_destroy_lock(&lock);
    }
}

/* malloc takes no lock until a process has had a second thread. The profiler starts one, and so does
 * any real OpenMP program, so a bare run with a team of one must not have that advantage. */
static void *do_nothing(void *) { return NULL; }

static void start_another_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
        abort();
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    void (*run)(long, int) = !strcmp(mode, "parallel") ? parallel_regions
                             : !strcmp(mode, "task")   ? explicit_tasks
                             : !strcmp(mode, "lock")   ? lock_pairs
                                                       : NULL;
    long n = positive_arg(argc, argv, 2, 100000), threads = positive_arg(argc, argv, 3, 1);
    if (!run || threads > MAX_THREADS) {
        fprintf(stderr, "usage: omp_events parallel|task|lock [N] [THREADS <= %d]\n", MAX_THREADS);
        return 2;
    }
    start_another_thread();
    parallel_regions(1, (int)threads); /* starts the team and the profiler */
    memset(done, 0, sizeof done);

    pause_if_asked();
    begin_counting();
    struct cost start = cost_so_far();
    run(n, (int)threads);
    struct cost elapsed = cost_since(start);
    end_counting();
    uint64_t checksum = 0;
    for (long i = 0; i < threads; i++)
        checksum += done[i].value;
    report(mode, n, threads, elapsed, checksum);
}
