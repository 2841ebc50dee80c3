// rccl_ranks threads|processes|rank [NAME=NUMBER...]: a training loop with one rank on each GPU.
//
// The ranks are threads or child processes, or with `rank` each is a process that a launcher of MPI has
// started. Each step is a range "step", with a kernel, an all-reduce of floats and a synchronization.
// A rank prints `rank R step S called T`, with CLOCK_BOOTTIME just before its all-reduce.
//
//   ranks=2 steps=5 count=262144   the size of the job
//   slow=R slow_ms=100             rank R spends that long in the range "load" in each step
//   slow_step=S                    it does so only in that step
//   gate=N                         after every N steps, a rank makes the file at.STEP.RANK and waits for go.STEP
//   graph=1                        the all-reduce is captured once, and replayed in each step
//
// Each of these makes the job hang. The first three do so in its last step.
//
//   missing=R     rank R leaves the all-reduce out, and stays in the range "checkpoint"
//   mismatch=R    rank R gives twice the count
//   other=R       rank R broadcasts instead
//   absent=R      rank R never joins the communicator, and stays in the range "checkpoint"
//
// A job that hangs runs the shell command in WHEN_STUCK, if there is one, and then gets SIGKILL. With
// `processes`, only the ranks get it.
#include "rccl_check.h"

#include <rocprofiler-sdk-roctx/roctx.h>

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

static char **arguments;

static long option(const char *name, long fallback = -1)
{
	for (char **word = arguments + 2; *word; word++)
		if (!strncmp(*word, name, strlen(name)) && (*word)[strlen(name)] == '=')
			return atol(*word + strlen(name) + 1);
	return fallback;
}

static bool hangs()
{
	return option("missing") >= 0 || option("mismatch") >= 0 || option("other") >= 0 || option("absent") >= 0;
}

static void wait_for_file(const std::string &name)
{
	while (access(name.c_str(), F_OK))
		usleep(2000);
}

// Says that the rank's next call is the one that never returns.
static void announce_hang(int rank)
{
	close(creat(("stuck." + std::to_string(rank)).c_str(), 0666));
}

static void wait_until_stuck()
{
	for (int rank = 0; rank < option("ranks", 2); rank++)
		wait_for_file("stuck." + std::to_string(rank));
	usleep(500000);
	if (const char *command = getenv("WHEN_STUCK"))
		CHECK(system(command));
}

[[noreturn]] static void write_checkpoint(int rank)
{
	roctxRangePush("checkpoint");
	announce_hang(rank);
	for (;;)
		pause();
}

static ncclUniqueId shared_id(int rank)
{
	ncclUniqueId id;

	if (rank == 0) {
		CHECK(ncclGetUniqueId(&id));
		FILE *file = fopen("id.new", "w");
		CHECK(fwrite(&id, sizeof id, 1, file) != 1 || fclose(file) || rename("id.new", "id"));
	}
	wait_for_file("id");
	FILE *file = fopen("id", "r");
	CHECK(fread(&id, sizeof id, 1, file) != 1 || fclose(file));
	return id;
}

__global__ void gradients() {}

__attribute__((noinline)) static void load_batch()
{
	roctxRangePush("load");
	usleep(1000 * option("slow_ms", 100));
	roctxRangePop();
}

static void run_rank(int rank)
{
	long steps = option("steps", 5), count = option("count", 262144);
	ncclComm_t communicator;
	hipStream_t stream;
	hipGraphExec_t replay = nullptr;
	float *data;

	CHECK(hipSetDevice(rank));
	CHECK(hipStreamCreate(&stream));
	CHECK(hipMalloc(&data, 2 * count * sizeof *data));
	ncclUniqueId id = shared_id(rank);
	if (rank == option("absent"))
		write_checkpoint(rank);
	if (option("absent") >= 0)
		announce_hang(rank);
	CHECK(ncclCommInitRank(&communicator, option("ranks", 2), id, rank));
	if (rank == 0)
		unlink("id");
	if (option("graph") == 1) {
		hipGraph_t graph;
		CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
		CHECK(ncclAllReduce(data, data, count, ncclFloat, ncclSum, communicator, stream));
		CHECK(hipStreamEndCapture(stream, &graph));
		CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
		CHECK(hipGraphDestroy(graph));
	}

	for (long step = 1; step <= steps; step++) {
		auto is_planted = [&](const char *fault) { return step == steps && rank == option(fault); };
		timespec now;

		roctxRangePush("step");
		if (rank == option("slow") && step == option("slow_step", step))
			load_batch();
		gradients<<<64, 64, 0, stream>>>();
		if (is_planted("missing"))
			write_checkpoint(rank);
		clock_gettime(CLOCK_BOOTTIME, &now);
		dprintf(1, "rank %d step %ld called %ld\n", rank, step, now.tv_sec * 1000000000 + now.tv_nsec);
		if (is_planted("other"))
			CHECK(ncclBroadcast(data, data, count, ncclFloat, 0, communicator, stream));
		else if (is_planted("mismatch"))
			CHECK(ncclAllReduce(data, data, 2 * count, ncclFloat, ncclSum, communicator, stream));
		else if (replay)
			CHECK(hipGraphLaunch(replay, stream));
		else
			CHECK(ncclAllReduce(data, data, count, ncclFloat, ncclSum, communicator, stream));
		if (step == steps && hangs())
			announce_hang(rank);
		CHECK(hipStreamSynchronize(stream));
		roctxRangePop();
		if (step % option("gate", steps + 1) == 0) {
			close(creat(("at." + std::to_string(step) + "." + std::to_string(rank)).c_str(), 0666));
			wait_for_file("go." + std::to_string(step));
		}
	}
	if (replay)
		CHECK(hipGraphExecDestroy(replay));
	CHECK(ncclCommDestroy(communicator));
}

static void run_threads(int first, int count)
{
	std::vector<std::thread> threads;

	for (int rank = first; rank < first + count; rank++)
		threads.emplace_back(run_rank, rank);
	if (hangs()) {
		wait_until_stuck();
		raise(SIGKILL);
	}
	for (std::thread &thread : threads)
		thread.join();
}

// Starts the ranks as torchrun would.
static void run_processes()
{
	std::vector<pid_t> children(option("ranks", 2));

	arguments[1] = const_cast<char *>("child");
	setenv("WORLD_SIZE", std::to_string(children.size()).c_str(), 1);
	setenv("TORCHELASTIC_RUN_ID", std::to_string(getpid()).c_str(), 1);
	for (size_t rank = 0; rank < children.size(); rank++) {
		setenv("RANK", std::to_string(rank).c_str(), 1);
		CHECK(posix_spawn(&children[rank], arguments[0], nullptr, nullptr, arguments, environ));
	}
	unsetenv("RANK");
	if (hangs()) {
		wait_until_stuck();
		for (pid_t child : children)
			kill(child, SIGKILL);
	}
	for (pid_t child : children) {
		int status;
		CHECK(waitpid(child, &status, 0) != child || status != (hangs() ? SIGKILL : 0));
	}
}

int main(int count, char **words)
{
	std::string layout = count > 1 ? words[1] : "";

	arguments = words;
	if (layout == "threads")
		run_threads(0, option("ranks", 2));
	else if (layout == "processes")
		run_processes();
	else if (layout == "child")
		run_rank(atoi(getenv("RANK")));
	else if (layout == "rank")
		run_threads(atoi(getenv("OMPI_COMM_WORLD_RANK") ?: getenv("PMI_RANK")), 1);
	else
		return fprintf(stderr, "usage: rccl_ranks threads|processes|rank [NAME=NUMBER...]\n") > 0;
}
