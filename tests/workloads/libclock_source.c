/* Preloaded, it makes the kernel seem to keep time by $CLOCK_SOURCE, whatever this machine's does.
 * With the source "steps", CLOCK_BOOTTIME advances by the same amount at each reading of the first thread. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int open64(const char *path, int flags, ...)
{
    if (!strcmp(path, "/sys/devices/system/clocksource/clocksource0/current_clocksource")) {
        int file = memfd_create("clock source", MFD_CLOEXEC);
        if (dprintf(file, "%s\n", getenv("CLOCK_SOURCE")) < 0 || lseek(file, 0, SEEK_SET))
            abort();
        return file;
    }
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return ((__typeof__(open64) *)dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    enum { STEP_NS = 40, SECOND_NS = 1000000000 };
    static long long nanos;

    if (clock != CLOCK_BOOTTIME || strcmp(getenv("CLOCK_SOURCE"), "steps") || gettid() != getpid())
        return syscall(SYS_clock_gettime, clock, time);
    if (!nanos && !syscall(SYS_clock_gettime, clock, time))
        nanos = time->tv_sec * SECOND_NS + time->tv_nsec;
    nanos += STEP_NS;
    *time = (struct timespec){nanos / SECOND_NS, nanos % SECOND_NS};
    return 0;
}
