// Each way in which GCC's code passes a region, a task or a wait to libgomp. It prints the results,
// which depend on the data of each region and task having arrived whole.
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <omp.h>

static std::atomic<long> sum, copies_alive;

struct alignas(256) Object {
    long value = 5;
    Object() { copies_alive++; }
    Object(const Object &other) : value(other.value) { copies_alive++; }
    ~Object() { copies_alive--; }

    // The compiler must not see the address, or it would take the alignment for granted.
    [[gnu::noipa]] long if_aligned() const { return (uintptr_t)this % 256 == 0 ? value : -1000; }
};

static void print(const char *name, long value = sum.exchange(0)) { printf("%s %ld\n", name, value); }

[[gnu::noipa]] static void loops(long n)
{
#pragma omp parallel for num_threads(2) schedule(dynamic, 3)
    for (long i = 3; i < 40; i += 2)
        sum += i;
#pragma omp parallel for num_threads(2) schedule(runtime)
    for (long i = 0; i < 10; i++)
        sum += i;
#pragma omp parallel sections num_threads(2)
    {
        sum += 1000;
#pragma omp section
        sum += 2000;
    }
    long digits = 0;
    long double total = 0;
#pragma omp parallel num_threads(2)
    {
#pragma omp for ordered schedule(dynamic)
        for (long i = 1; i <= n; i++) {
#pragma omp ordered
            digits = 10 * digits + i;
        }
        long given = 0;
#pragma omp single copyprivate(given)
        given = 7;
#pragma omp atomic
        total += given;
#pragma omp critical(named)
        digits++;
    }
    print("loops", sum.exchange(0) + digits + (long)total);
}

// Scalars are copied with the data, of which these make a few hundred bytes and a few thousand.
#define FOUR(each, name) each(name##0) each(name##1) each(name##2) each(name##3)
#define SIXTEEN(each, name) FOUR(each, name##0) FOUR(each, name##1) FOUR(each, name##2) FOUR(each, name##3)
#define MANY(each, name) SIXTEEN(each, name##0) SIXTEEN(each, name##1) SIXTEEN(each, name##2) SIXTEEN(each, name##3)
#define DECLARE(name) long double name = ++n;
#define ADD(name) sum += (long)name;

[[gnu::noipa]] static void tasks(long n, bool is_deferred)
{
    Object object;
    SIXTEEN(DECLARE, a) MANY(DECLARE, b)
#pragma omp task if (is_deferred)
    sum += 1;
#pragma omp task if (is_deferred)
    { SIXTEEN(ADD, a) }
#pragma omp task if (is_deferred)
    { MANY(ADD, b) }
#pragma omp task if (is_deferred) firstprivate(object)
    sum += object.if_aligned();
#pragma omp taskwait
    print("tasks");

    long value = 0;
#pragma omp task if (is_deferred) shared(value) depend(out : value)
    value = n;
#pragma omp taskwait depend(in : value)
    print("dependence", value);

    omp_event_handle_t plain, copied;
#pragma omp taskgroup
    {
#pragma omp task if (is_deferred) detach(plain)
        sum += n, omp_fulfill_event(plain);
#pragma omp task if (is_deferred) detach(copied) firstprivate(object)
        sum += object.if_aligned(), omp_fulfill_event(copied);
    }
    print("detached");

    long reduced = 0;
#pragma omp taskloop if (is_deferred) num_tasks(3) reduction(+ : reduced)
    for (long i = 0; i < n; i++)
        reduced += i;
#pragma omp taskloop if (is_deferred) num_tasks(3) firstprivate(object) reduction(+ : reduced)
    for (unsigned long long i = n; i > 2; i--)
        reduced += i * object.if_aligned();
    print("taskloops", reduced);
}

[[gnu::noipa]] static void cancellation()
{
    long reduced = 0;
#pragma omp parallel num_threads(2) reduction(task, + : reduced)
    {
#pragma omp task in_reduction(+ : reduced)
        reduced += 21;
    }
    print("task reduction", reduced);

    // A thread that is alone runs its tasks only when it waits, and by then they are cancelled.
#pragma omp parallel num_threads(1)
#pragma omp taskgroup
    {
#pragma omp task
        sum += 1;
#pragma omp task if (0)
        {
#pragma omp cancel taskgroup
        }
    }
#pragma omp parallel num_threads(2)
    {
#pragma omp cancel parallel if (omp_get_thread_num() == 1)
#pragma omp barrier
        sum += 10;
    }
    print("cancelled");
}

int main()
{
    loops(6);
#pragma omp parallel num_threads(2)
#pragma omp masked
    for (int is_deferred = 0; is_deferred < 2; is_deferred++)
        tasks(6, is_deferred);
    cancellation();
    print("copies alive", copies_alive);
}
