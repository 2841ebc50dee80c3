/* main returns while the threads of a team are stopped at random instructions, as a busy scheduler stops
 * them. They go on when libomp's destructor has freed what they were about to use. */
#include "hostile.h"

#include <semaphore.h>
#include <signal.h>
#include <time.h>

enum { TEAM = 96 };

static sem_t has_frozen, may_thaw, turn;

static void freeze(int)
{
    sem_post(&has_frozen);
    sem_post(&turn);
    while (sem_wait(&may_thaw))
        ;
}

static void freeze_soon(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    timer_t timer;

    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) ||
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000}, NULL))
        _exit(98);
}

static void *team_forever(void *unused)
{
#pragma omp parallel num_threads(TEAM)
    {
        sem_wait(&turn);
#pragma omp flush
        freeze_soon();
        for (;;) {
#pragma omp flush
        }
    }
    return unused;
}

static void thaw(int, void *)
{
    for (int i = 0; i < TEAM; i++)
        sem_post(&may_thaw);
    usleep(100000);
}

/* A handler from this late runs when every library's destructor has. */
__attribute__((destructor)) static void thaw_after_the_destructors(void)
{
    on_exit(thaw, NULL);
}

int main(void)
{
    long checksum = ranges(100);
    sem_init(&has_frozen, 0, 0);
    sem_init(&may_thaw, 0, 0);
    sem_init(&turn, 0, 1);
    signal(SIGUSR1, freeze);
    pthread_detach(spawn(team_forever));
    for (int i = 0; i < TEAM; i++)
        sem_wait(&has_frozen);
    finish(checksum);
}
