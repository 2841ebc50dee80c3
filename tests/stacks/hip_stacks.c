/* hip_stacks DIRECTORY MODE: makes HIP calls from unusual stacks, and prints a line before each. The
 * directory has kernels.hsaco and the libraries that are built from caller.c. */
#include "callers.h"
#include <alloca.h>
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)))
#define CHECK(call) REQUIRE((call) == hipSuccess)
#define TRACED(label, call) (print_callers(label, __LINE__), CHECK(call))
#define LAUNCH(groups) hipModuleLaunchKernel(kernel, groups, 1, 1, 64, 1, 1, 0, stream, arguments, NULL)

enum { PAGE = 4096, STACK_BYTES = 1 << 20 };

static const char *directory, *label;
static hipFunction_t kernel;
static hipStream_t stream;
static void *data;
static float factor = 2;
static void *arguments[] = {&data, &factor};
static volatile int sink;

FRAME void launch(void)
{
	TRACED(label, LAUNCH(1));
}

/* These two have frames of one size, so their launches have the same address and stack pointer. */
FRAME void left(void)
{
	launch();
	sink = 1;
}

FRAME void right(void)
{
	launch();
	sink = 2;
}

FRAME void recurse(int depth)
{
	depth ? recurse(depth - 1) : launch();
	sink = depth;
}

FRAME void with_alloca(int bytes, void (*next)(void))
{
	volatile char *buffer = alloca(bytes);

	buffer[0] = 1;
	next();
	sink = buffer[0];
}

FRAME void realigned(void)
{
	_Alignas(256) volatile char buffer[256];

	buffer[0] = 1;
	launch();
	sink = buffer[0];
}

static int compare(const void *one, const void *other)
{
	launch();
	return *(const int *)one - *(const int *)other;
}

FRAME void *in_thread(void *function)
{
	((void (*)(void))function)();
	return NULL;
}

static void run_thread(void (*function)(void), const pthread_attr_t *attributes)
{
	pthread_t thread;

	REQUIRE(!pthread_create(&thread, attributes, in_thread, function) && !pthread_join(thread, NULL));
}

FRAME void paths(void)
{
	label = "twins";
	for (int i = 0; i < 60; i++)
		(i % 3 ? left : right)();
	label = "recursion";
	for (int i = 0; i < 40; i++)
		recurse(i % 20);
	/* Each round crosses pages, so in the end the profiler looks up where the thread's stack is. */
	label = "alloca";
	for (int i = 0; i < 400; i++)
		with_alloca(2 * PAGE + 48 * (i % 5), i % 3 ? left : right);
	label = "realigned";
	for (int i = 0; i < 40; i++)
		with_alloca(16 + 16 * (i % 20), realigned);
	label = "callback";
	qsort((int[]){3, 1, 2, 0}, 4, sizeof(int), compare);
	/* A later thread may be given both the stack and the profiler's state of an earlier one. */
	label = "thread";
	for (int i = 0; i < 4; i++)
		run_thread(i % 2 ? left : right, NULL);
}

FRAME void on_signal(int number)
{
	launch();
	sink = number;
}

/* Returns memory for a stack, above which are a page that cannot be read and then a hole. */
static char *new_stack(void)
{
	char *memory = mmap(NULL, STACK_BYTES + 2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(memory != MAP_FAILED && !mprotect(memory + STACK_BYTES, PAGE, PROT_NONE));
	REQUIRE(!munmap(memory + STACK_BYTES + PAGE, PAGE));
	return memory;
}

static void run_fiber(void (*function)(void), char *stack)
{
	ucontext_t home, fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
	fiber.uc_link = &home;
	makecontext(&fiber, function, 0);
	REQUIRE(!swapcontext(&home, &fiber));
}

FRAME void foreign(void)
{
	/* push %rax; call *%rdi; pop %rax; ret */
	static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
	void *generated = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(generated, code, sizeof code);
	REQUIRE(!mprotect(generated, PAGE, PROT_READ | PROT_EXEC));
	for (int i = 0; i < 3; i++) {
		char *stack = new_stack();

		label = "deep";
		recurse(700);
		label = "generated";
		((void (*)(void (*)(void)))generated)(i % 2 ? left : right);
		label = "fiber";
		run_fiber(i % 2 ? left : right, stack);
		label = "signal";
		sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
		raise(SIGUSR1);
		label = "signal_stack";
		REQUIRE(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_BYTES}, NULL));
		sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
		raise(SIGUSR1);
		REQUIRE(!sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) && !munmap(stack, STACK_BYTES));
	}
}

static char *stack_end;

/* Launches while its callers' frames hold return addresses and pointers that lead astray. */
FRAME void scramble(void)
{
	enum { WORDS = 32 };
	volatile uintptr_t *frame = __builtin_frame_address(0);
	uintptr_t kept[WORDS], end = (uintptr_t)stack_end, caller = frame[1];
	const uintptr_t values[] = {
		0, 8, -8, 1ul << 63, end - 16, end - 8, end, end + PAGE, (uintptr_t)frame, (uintptr_t)frame + 3,
		(uintptr_t)(frame + 2), (uintptr_t)(frame + 6), caller, caller, caller, caller, caller, caller + 1,
		(uintptr_t)&sink, (uintptr_t)recurse + 9, (uintptr_t)qsort + 9, (uintptr_t)kernel,
	};

	for (int i = 0; i < WORDS; i++) {
		kept[i] = frame[i];
		frame[i] = values[random() % (sizeof values / sizeof *values)];
	}
	hipError_t status = LAUNCH(1);
	for (int i = 0; i < WORDS; i++)
		frame[i] = kept[i];
	CHECK(status);
}

FRAME void scramble_often(void)
{
	for (int i = 0; i < 2000; i++)
		with_alloca(1024, scramble);
	with_alloca(1024, launch);
}

FRAME void corrupt(void)
{
	pthread_attr_t attributes;
	char *stack = new_stack();

	label = "restored";
	stack_end = stack + STACK_BYTES;
	run_fiber(scramble_often, stack);
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK_BYTES);
	run_thread(scramble_often, &attributes);
}

FRAME void unloaded(void)
{
	void *previous = NULL;

	label = "library";
	for (const char *name = "abacadedb"; *name; name++) {
		char path[4096];
		snprintf(path, sizeof path, "%s/libcaller_%c.so", directory, *name);
		void *library = dlopen(path, RTLD_NOW);
		void (*call)(void (*)(void)) = library ? dlsym(library, "call") : NULL;

		REQUIRE(call);
		if (previous == call)
			fprintf(stderr, "at the same address\n");
		previous = call;
		for (int i = 0; i < 2; i++)
			call(launch);
		dlclose(library);
	}
}

/* Reaches one call by 2^depth paths. */
FRAME void branch(int depth)
{
	if (!depth) {
		CHECK(hipFree(NULL));
		return;
	}
	branch(depth - 1);
	sink = depth;
	branch(depth - 1);
}

/* An executable graph is replayed, updated from a capture that was made elsewhere, and replayed. */
FRAME void updated(void)
{
	hipGraph_t captured;
	hipGraphExec_t executable;
	hipGraphNode_t node;
	hipGraphExecUpdateResult result;

	label = "captured";
	for (int i = 0; i < 2; i++) {
		CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
		(i ? right : left)();
		recurse(i);
		CHECK(hipStreamEndCapture(stream, &captured));
		CHECK(i ? hipGraphExecUpdate(executable, captured, &node, &result) :
			  hipGraphInstantiate(&executable, captured, NULL, NULL, 0));
		CHECK(hipGraphLaunch(executable, stream));
		CHECK(hipStreamSynchronize(stream));
	}
}

FRAME void graph(void)
{
	hipGraph_t captured;
	hipGraphExec_t executable;

	label = "captured";
	CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
	left();
	TRACED(label, LAUNCH(2));
	right();
	recurse(3);
	CHECK(hipStreamEndCapture(stream, &captured));
	CHECK(hipGraphInstantiate(&executable, captured, NULL, NULL, 0));
	if (getenv("MANY_STACKS_BEFORE_REPLAY"))
		branch(17);
	for (int i = 0; i < 3; i++)
		CHECK(hipGraphLaunch(executable, stream));
}

static inline __attribute__((always_inline)) void inlined(void)
{
	TRACED("hipModuleLaunchKernel", LAUNCH(1));
}

FRAME void calls(void)
{
	enum { BYTES = 8 << 20 };
	void *device, *host;

	TRACED("hipMalloc", hipMalloc(&device, BYTES));
	TRACED("hipHostMalloc", hipHostMalloc(&host, BYTES, 0));
	TRACED("hipMemcpy", hipMemcpy(device, host, BYTES, hipMemcpyHostToDevice));
	inlined();
	TRACED("hipMemcpyAsync", hipMemcpyAsync(host, device, BYTES, hipMemcpyDeviceToHost, stream));
	TRACED("hipStreamSynchronize", hipStreamSynchronize(stream));
	TRACED("hipFree", hipFree(device));
}

FRAME void crash(void)
{
	char buffer[64];

	TRACED("hipMemcpy", hipMemcpy(buffer, new_stack() + STACK_BYTES, sizeof buffer, hipMemcpyHostToHost));
}

static long private_kibibytes(void)
{
	char line[256];
	long size = 0;
	FILE *status = fopen("/proc/self/status", "r");

	while (fgets(line, sizeof line, status) && sscanf(line, "RssAnon: %ld", &size) != 1)
		;
	fclose(status);
	return size;
}

FRAME void million(void)
{
	long before = private_kibibytes();

	branch(20);
	printf("%ld\n", private_kibibytes() - before);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{"paths", paths}, {"foreign", foreign}, {"corrupt", corrupt}, {"unloaded", unloaded},
		{"updated", updated},
		{"graph", graph}, {"calls", calls},     {"crash", crash},     {"million", million},
	};
	char path[4096];
	hipModule_t module;

	REQUIRE(argc == 3);
	directory = argv[1];
	snprintf(path, sizeof path, "%s/kernels.hsaco", directory);
	CHECK(hipModuleLoad(&module, path));
	CHECK(hipModuleGetFunction(&kernel, module, "scale"));
	CHECK(hipStreamCreate(&stream));
	CHECK(hipMallocPitch(&data, &(size_t){0}, PAGE, 1));
	for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
		if (!strcmp(argv[2], modes[i].name))
			modes[i].run();
	CHECK(hipDeviceSynchronize());
}
