/* hsa_dispatch_loop plain|signal|batch [N]: N launches. Each rings the doorbell, without or with a
 * completion signal of its own, or a whole burst goes behind one ring.
 * Only the launching is measured. The waits for the GPU, between bursts, are not. */
#include "../programs/hsa_common.h"
#include "bench.h"

enum { RING = 4096, BURST = 1000 };

static hsa_signal_t signals[BURST];

static void launch_each(const struct launcher *gpu)
{
    for (int i = 0; i < BURST; i++)
        launch(gpu, signals[i]);
}

static void launch_batch(const struct launcher *gpu)
{
    hsa_kernel_dispatch_packet_t packet = kernel_packet(gpu->kernel, gpu->arguments, 1, NO_SIGNAL);
    uint64_t first = hsa_queue_add_write_index_screlease(gpu->queue, BURST);

    for (int i = 0; i < BURST; i++)
        write_packet(gpu->queue, first + i, &packet);
    hsa_signal_store_screlease(gpu->queue->doorbell_signal, first + BURST - 1);
}

/* Waits for a burst, and makes its signals ready for the next. */
static void finish_burst(const struct launcher *gpu, hsa_signal_t done)
{
    hsa_signal_store_relaxed(done, 1);
    submit_barrier(gpu->queue, NO_SIGNAL, done);
    wait_for_zero(done);
    for (int i = 0; i < BURST && signals[i].handle; i++)
        hsa_signal_silent_store_relaxed(signals[i], 1);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    long n = positive_arg(argc, argv, 2, 100000) / BURST * BURST;
    void (*launch_burst)(const struct launcher *) = strcmp(argv[1], "batch") ? launch_each : launch_batch;
    start_hsa();
    struct launcher gpu = prepare_launcher(argv[0], &gpus[0], RING);
    hsa_signal_t done = create_signal(), gate = create_signal();
    struct cost total = {0};

    for (int i = 0; i < BURST && !strcmp(argv[1], "signal"); i++)
        CHECK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &signals[i]));
    /* With a whole burst in flight, the profiler has all the signals and records that it will need. */
    submit_barrier(gpu.queue, gate, NO_SIGNAL);
    launch_burst(&gpu);
    hsa_signal_store_screlease(gate, 0);
    finish_burst(&gpu, done);
    pause_if_asked();
    /* The profiler notices within 50 ms that it has nothing in flight. */
    usleep(100000);
    begin_counting();
    for (long launched = 0; launched < n; launched += BURST) {
        struct cost before = cost_so_far();
        launch_burst(&gpu);
        total = add_cost(total, cost_since(before));
        CALLGRIND_TOGGLE_COLLECT;
        finish_burst(&gpu, done);
        CALLGRIND_TOGGLE_COLLECT;
    }
    end_counting();
    report(argv[1], n, 1, total, 0);
}
