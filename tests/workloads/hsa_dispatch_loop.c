/* hsa_dispatch_loop plain|signal [N]: N launches, without or with a completion signal each.
 * Only the launching is measured. The waits for the GPU, between bursts, are not. */
#include "../programs/hsa_common.h"
#include "bench.h"

enum { RING = 4096, BURST = 1000 };

int main(int argc, char **argv)
{
    long n = positive_arg(argc, argv, 2, 100000) / BURST * BURST;
    int has_signal = argc > 1 && !strcmp(argv[1], "signal");
    start_hsa();
    struct launcher gpu = prepare_launcher(argv[0], &gpus[0], RING);
    hsa_signal_t done = create_signal(), each = has_signal ? create_signal() : (hsa_signal_t){0};
    struct cost total = {0};

    launch(&gpu, each); /* starts the profiler */
    finish_queue(gpu.queue);
    pause_if_asked();
    begin_counting();
    for (long launched = 0; launched < n; launched += BURST) {
        struct cost before = cost_so_far();
        for (int i = 0; i < BURST; i++)
            launch(&gpu, each);
        total = add_cost(total, cost_since(before));
        CALLGRIND_TOGGLE_COLLECT;
        hsa_signal_store_relaxed(done, 1);
        launch(&gpu, done);
        wait_for_zero(done);
        CALLGRIND_TOGGLE_COLLECT;
    }
    end_counting();
    report(argv[1], n, 1, total, 0);
}
