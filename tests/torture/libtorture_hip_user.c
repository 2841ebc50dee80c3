/* A library that calls HIP, and whose loading pauses when its address of a HIP function has been filled
 * in. The loader then writes to the same page, which it makes read-only only afterwards. */
#include <sys/syscall.h>
#include <time.h>

const char *hipApiName(unsigned);

static void nothing(void) {}

/* libc cannot be called while the library is being relocated. */
static typeof(nothing) *resolve_slowly(void)
{
	long call = SYS_nanosleep;

	__asm__ volatile("syscall" : "+a"(call) : "D"(&(struct timespec){0, 25000000}), "S"(0) : "rcx", "r11", "memory");
	return nothing;
}

static void slow(void) __attribute__((ifunc("resolve_slowly")));

const struct {
	const char *(*hip)(unsigned);
	void (*slow)(void);
} functions __attribute__((aligned(16))) = {hipApiName, slow};

void call_hip(void) { (*(const char *(*const volatile *)(unsigned))&functions.hip)(1); }
