#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for sched_getaffinity() */
#include "system/threads.h"

#include "base/status.h"

#include <sched.h>
#include <signal.h>
#include <unistd.h>

int gw_system_cores(void) {
#if defined(__linux__)
    cpu_set_t mask[8192 / CPU_SETSIZE]; /* the most that Linux can be built for */
    return sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask) : 1;
#elif defined(_WIN32)
    return pthread_num_processors_np();
#else
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

static bool start(pthread_t *thread, const pthread_attr_t *attributes, void *run(void *),
                  void *data) {
#ifdef _WIN32
    return pthread_create(thread, attributes, run, data) == 0;
#else
    static const int own[] = {SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV};
    sigset_t blocked, callers;
    (void)sigfillset(&blocked);
    for (int i = 0; i < GW_COUNT_OF(own); i++)
        (void)sigdelset(&blocked, own[i]);
    (void)pthread_sigmask(SIG_SETMASK, &blocked, &callers);
    const bool started = pthread_create(thread, attributes, run, data) == 0;
    (void)pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return started;
#endif
}

bool gw_thread_start(pthread_t *thread, size_t stack_bytes, void *run(void *), void *data) {
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    (void)pthread_attr_setstacksize(&attributes, stack_bytes);
    const bool started = start(thread, &attributes, run, data);
    (void)pthread_attr_destroy(&attributes);
    return started;
}

void gw_alarm_wait(gw_alarm *alarm) {
    (void)pthread_mutex_lock(&alarm->lock);
    while (!alarm->rung)
        (void)pthread_cond_wait(&alarm->changed, &alarm->lock);
    alarm->rung = false;
    (void)pthread_mutex_unlock(&alarm->lock);
}

/* Signalling after the lock is free spares the sleeper a second wait. */
void gw_alarm_ring(gw_alarm *alarm) {
    (void)pthread_mutex_lock(&alarm->lock);
    alarm->rung = true;
    (void)pthread_mutex_unlock(&alarm->lock);
    (void)pthread_cond_signal(&alarm->changed);
}

void gw_alarm_release(gw_alarm *alarm) {
    (void)pthread_cond_destroy(&alarm->changed);
    (void)pthread_mutex_destroy(&alarm->lock);
}
