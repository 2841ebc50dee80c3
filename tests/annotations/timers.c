/* timers CASE: stream timers and synchronizing markers. It exits with 1 at a broken promise. */
#include <errno.h>
#include <hip/hip_runtime_api.h>
#include <inttypes.h>
#include <pthread.h>
#include <rocprof-rs/timer.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(truth) ((truth) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #truth), _exit(1)))
#define OK(call) EXPECT((call) == 0)

/* At a millisecond for each workgroup, longer than any test may take. */
enum { ENDLESS = 1000000, THREADS = 4, ROUNDS = 200 };

hipStream_t make_stream(void);
void launch(hipStream_t stream, int workgroups);

static rocprof_rs_timer_t *timer;
static rocprof_rs_reading_t reading;

static void time_launch(hipStream_t stream, int workgroups)
{
	uint64_t interval;

	OK(rocprof_rs_timer_begin(timer, stream, &interval));
	launch(stream, workgroups);
	OK(rocprof_rs_timer_end(timer, interval));
}

/* The Rust and Python programs do the same. */
static void measure(void)
{
	hipStream_t stream = make_stream();

	launch(stream, 1);
	for (const int *workgroups = (int[]){30, 10, 20, 0}; *workgroups; workgroups++) {
		time_launch(stream, *workgroups);
		launch(stream, 5);
	}
	OK(rocprof_rs_timer_wait(timer, &reading));
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
	       reading.count, reading.pending, reading.failed, reading.total_ns, reading.min_ns,
	       reading.max_ns, reading.last_ns);

	roctxRangePush("pop after stream");
	launch(stream, 21);
	OK(rocprof_rs_range_pop_after(ROCPROF_RS_SYNC_STREAM, stream));
	roctx_range_id_t range = roctxRangeStart("stop after device");
	launch(stream, 22);
	OK(rocprof_rs_range_stop_after(range, ROCPROF_RS_SYNC_DEVICE, NULL));
	launch(stream, 23);
	OK(rocprof_rs_mark_after("mark after stream", ROCPROF_RS_SYNC_STREAM, stream));
}

/* Any call that waited for the endless kernel would hang. */
static void no_waiting(void)
{
	hipStream_t stuck = make_stream(), moving = make_stream();

	time_launch(stuck, ENDLESS);
	for (int i = 0; i < 9; i++)
		time_launch(stuck, 1);
	time_launch(moving, 1);
	OK(rocprof_rs_mark_after("only its own stream", ROCPROF_RS_SYNC_STREAM, moving));
	OK(hipStreamSynchronize(moving));
	OK(rocprof_rs_timer_poll(timer, &reading));
	EXPECT(reading.count == 1 && reading.pending == 10 && reading.failed == 0);

	roctxProfilerPause(0);
	roctxRangePush("not recorded");
	OK(rocprof_rs_range_pop_after(ROCPROF_RS_SYNC_DEVICE, NULL));
	OK(rocprof_rs_mark_after("not recorded", ROCPROF_RS_SYNC_STREAM, stuck));
	rocprof_rs_timer_destroy(timer);
	_exit(0);
}

static void keep_state(void)
{
	hipStream_t first = make_stream();
	int device;
	uint64_t interval;

	OK(hipSetDevice(1));
	EXPECT(hipSetDevice(99) == hipErrorInvalidDevice);
	errno = EDOM;
	OK(rocprof_rs_timer_begin(timer, first, &interval));
	OK(rocprof_rs_timer_end(timer, interval));
	OK(rocprof_rs_timer_begin(timer, NULL, &interval));
	OK(rocprof_rs_timer_end(timer, interval));
	OK(rocprof_rs_timer_wait(timer, &reading));
	OK(rocprof_rs_mark_after("mark", ROCPROF_RS_SYNC_DEVICE, NULL));
	EXPECT(errno == EDOM && reading.count == 2 && reading.failed == 0);
	EXPECT(hipGetLastError() == hipErrorInvalidDevice);
	OK(hipGetDevice(&device));
	EXPECT(device == 1);

	/* Nor does an interval that is not ready leave an error. */
	time_launch(NULL, 100);
	OK(rocprof_rs_timer_poll(timer, &reading));
	OK(hipGetLastError());
	OK(rocprof_rs_timer_wait(timer, &reading));

	OK(hipSetDevice(0));
	time_launch(first, 20);
	OK(hipStreamDestroy(first));
	OK(rocprof_rs_timer_wait(timer, &reading));
	EXPECT(reading.count == 4 && reading.failed == 0 && reading.last_ns >= 19000000);
}

static void capture(void)
{
	hipStream_t stream = make_stream(), other;
	hipGraph_t graph;
	size_t nodes;
	uint64_t straddling, inside;

	OK(hipStreamCreateWithFlags(&other, hipStreamNonBlocking));
	time_launch(stream, 20);
	OK(rocprof_rs_timer_begin(timer, stream, &straddling));
	OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	launch(stream, 1);
	EXPECT(rocprof_rs_timer_end(timer, straddling) == ROCPROF_RS_CAPTURING);
	EXPECT(rocprof_rs_timer_begin(timer, stream, &inside) == ROCPROF_RS_CAPTURING && inside == 0);
	OK(rocprof_rs_timer_end(timer, inside));
	EXPECT(rocprof_rs_mark_after("stream", ROCPROF_RS_SYNC_STREAM, stream) == ROCPROF_RS_CAPTURING);
	/* HIP 5 neither tells the null stream of a capture nor minds this wait. */
	rocprof_rs_status_t status = rocprof_rs_mark_after("device", ROCPROF_RS_SYNC_DEVICE, NULL);
	EXPECT(status == ROCPROF_RS_CAPTURING || status == ROCPROF_RS_OK);
	OK(rocprof_rs_mark_after("other", ROCPROF_RS_SYNC_STREAM, other));
	time_launch(other, 1);
	OK(rocprof_rs_timer_wait(timer, &reading));
	EXPECT(reading.count == 2 && reading.failed == 2 && reading.failure == ROCPROF_RS_CAPTURING);
	OK(hipStreamEndCapture(stream, &graph));
	OK(hipGraphGetNodes(graph, NULL, &nodes));
	EXPECT(nodes == 1);
}

static void *time_many(void *stream)
{
	for (int i = 0; i < ROUNDS; i++)
		time_launch(stream, 1);
	return NULL;
}

static void share(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, time_many, make_stream()));
	for (int i = 0; i < THREADS; i++) {
		OK(rocprof_rs_timer_poll(timer, &reading));
		OK(pthread_join(threads[i], NULL));
	}
	OK(rocprof_rs_timer_wait(timer, &reading));
	EXPECT(reading.count == THREADS * ROUNDS && reading.pending == 0 && reading.failed == 0);
}

static void misuse(void)
{
	uint64_t interval;

	EXPECT(rocprof_rs_timer_begin(NULL, NULL, &interval) == ROCPROF_RS_INVALID_ARGUMENT);
	EXPECT(rocprof_rs_timer_begin(timer, NULL, NULL) == ROCPROF_RS_INVALID_ARGUMENT);
	EXPECT(rocprof_rs_timer_poll(timer, NULL) == ROCPROF_RS_INVALID_ARGUMENT);
	EXPECT(rocprof_rs_timer_wait(NULL, &reading) == ROCPROF_RS_INVALID_ARGUMENT);
	OK(rocprof_rs_timer_begin(timer, NULL, &interval));
	OK(rocprof_rs_timer_end(timer, interval));
	EXPECT(rocprof_rs_timer_end(timer, interval) == ROCPROF_RS_INVALID_ARGUMENT);
	EXPECT(rocprof_rs_mark_after("made anyway", 7, NULL) == ROCPROF_RS_INVALID_ARGUMENT);
	OK(strcmp(rocprof_rs_status_text(hipErrorInvalidDevice), "hipErrorInvalidDevice"));
	rocprof_rs_timer_destroy(NULL);
}

/* With no driver, HIP's own error comes through. */
static void no_gpu(void)
{
	uint64_t interval;

	EXPECT(rocprof_rs_timer_begin(timer, NULL, &interval) > 0 && interval == 0);
	OK(rocprof_rs_timer_wait(timer, &reading));
	EXPECT(reading.count == 0 && reading.failed == 1);
	puts(rocprof_rs_status_text(reading.failure));
}

int main(int count, char **arguments)
{
#define CASE(name) {#name, name}
	const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {CASE(measure), CASE(no_waiting), CASE(keep_state), CASE(capture),
		     CASE(share),   CASE(misuse),     CASE(no_gpu)};

	timer = rocprof_rs_timer_create();
	for (size_t i = 0; count == 2 && i < sizeof cases / sizeof *cases; i++) {
		if (strcmp(cases[i].name, arguments[1]) == 0) {
			cases[i].run();
			rocprof_rs_timer_destroy(timer);
			return 0;
		}
	}
	return 2;
}
