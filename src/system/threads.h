/* Threads and cores, on Linux, macOS and Windows. mingw-w64 brings POSIX threads to the last. */
#ifndef GW_SYSTEM_THREADS_H
#define GW_SYSTEM_THREADS_H

#include <pthread.h>
#include <stdbool.h>

/* Those that the process may run on. */
int gw_system_cores(void);

/* The program's own threads get its signals, but for those that this one causes itself. */
bool gw_thread_start(pthread_t *thread, size_t stack_bytes, void *run(void *), void *data);

/* What one thread sleeps on until another rings it, before or after. macOS has no unnamed
 * semaphores. */
typedef struct gw_alarm {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool rung;
} gw_alarm;

#define GW_ALARM_OFF                                                                               \
    { PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, false }

void gw_alarm_wait(gw_alarm *alarm);
void gw_alarm_ring(gw_alarm *alarm);
void gw_alarm_release(gw_alarm *alarm);

#endif
