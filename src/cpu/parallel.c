/* A pool of threads, in crews. A loop has a crew to itself, so loops from several threads, or from
 * inside a progress callback, never wait for each other.
 *
 * The calling thread invites each worker, takes tasks itself, and then withdraws the invitations
 * that are still open. It waits only for workers that hold a task, so one that is slow to wake, or
 * that a busy machine does not schedule, costs nothing. */
#include "cpu/parallel.h"

#include "cpu/isa.h"
#include "system/memory.h"
#include "system/threads.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STACK_BYTES = 2 << 20, /* tasks keep only rows on the stack; the default takes 8 MiB */
    POLLS = 64             /* between looks at the clock: 1 to 3 us */
};

/* Waking a sleeping thread takes 5 to 50 us. Polling for this long bridges the gaps between the
 * steps of a simulation, and between calls in a loop. */
static const double POLL_SECONDS = 2e-3;

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): `next` has a cache line to itself */
typedef struct loop {
    gw_job *job;
    int64_t count;
    gw_task *task;
    void *data;
    gw_status status; /* written by worker 0 alone, which is the calling thread */
    _Alignas(GW_LINE_BYTES) atomic_int_fast64_t next;
} loop;

typedef enum worker_state {
    IDLE,
    ASLEEP, /* on `wake` */
    INVITED,
    WORKING,
    AWAITED, /* working, with the calling thread asleep on `done` */
    DISMISSED
} worker_state;

typedef struct worker {
    _Alignas(GW_LINE_BYTES) atomic_int state;
    int number; /* from 1 */
    loop *loop;
    struct worker *next;
    gw_alarm wake, done;
    pthread_t thread;
} worker;

typedef struct gw_crew {
    atomic_bool taken;
    bool full;     /* a thread has failed to start */
    pid_t process; /* a child of fork() inherits the crew but not its threads */
    worker *first;
    struct gw_crew *next;
} gw_crew;

static void take_tasks(loop *shared, int number) {
    for (;;) {
        const int64_t index = atomic_fetch_add_explicit(&shared->next, 1, memory_order_relaxed);
        if (index >= shared->count)
            return;
        shared->task(shared->data, index, number);
        if (number == 0 && shared->job->call.progress) {
            shared->status = gw_job_progress(shared->job, (double)index / (double)shared->count);
            if (shared->status != GW_OK)
                atomic_store(&shared->next, shared->count);
        }
    }
}

/* ---- Workers ---- */

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool change(worker *self, int from, worker_state to) {
    return atomic_compare_exchange_strong(&self->state, &from, to);
}

/* Waits while the state is `from`: by polling, and then in the state `asleep` until `alarm`. An
 * idle worker polls only with time that no other thread wants. */
static void wait_while(worker *self, worker_state from, worker_state asleep, gw_alarm *alarm) {
    for (double end = 0;;) {
        for (int i = 0; i < POLLS; i++, relax())
            if (atomic_load_explicit(&self->state, memory_order_acquire) != (int)from)
                return;
        const double now = gw_seconds_now();
        if (end == 0)
            end = now + POLL_SECONDS;
        else if (now > end)
            break;
        else if (from == IDLE)
            (void)sched_yield();
    }
    if (change(self, from, asleep))
        gw_alarm_wait(alarm);
}

static void *serve(void *data) {
    worker *self = data;
    while (atomic_load(&self->state) != DISMISSED) {
        wait_while(self, IDLE, ASLEEP, &self->wake);
        if (!change(self, INVITED, WORKING))
            continue;
        take_tasks(self->loop, self->number);
        if (atomic_exchange(&self->state, IDLE) == AWAITED)
            gw_alarm_ring(&self->done);
    }
    return NULL;
}

static void assign(worker *self, worker_state state) {
    if (atomic_exchange(&self->state, state) == ASLEEP)
        gw_alarm_ring(&self->wake);
}

static worker *start_worker(int number) {
    worker *self = gw_aligned_allocate(sizeof *self);
    if (!self)
        return NULL;
    *self = (worker){.number = number, .wake = GW_ALARM_OFF, .done = GW_ALARM_OFF};
    if (gw_thread_start(&self->thread, STACK_BYTES, serve, self))
        return self;
    gw_aligned_free(self);
    return NULL;
}

/* ---- Crews ---- */

/* NULL without the memory for one. The list only grows, so it needs no lock. */
static gw_crew *take_crew(gw_pool *pool) {
    const pid_t process = getpid();
    for (gw_crew *crew = atomic_load(&pool->crews); crew; crew = crew->next)
        if (crew->process == process && !atomic_exchange(&crew->taken, true))
            return crew;
    gw_crew *crew = malloc(sizeof *crew);
    if (!crew)
        return NULL;
    *crew = (gw_crew){.taken = true, .process = process};
    while (!atomic_compare_exchange_weak(&pool->crews, &crew->next, crew))
        continue;
    return crew;
}

/* Invites workers 1 to `wanted`, or as many as can be started. */
static void invite(gw_crew *crew, int wanted, loop *shared) {
    worker **link = &crew->first;
    for (int number = 1; number <= wanted; number++, link = &(*link)->next) {
        if (!*link && !crew->full)
            crew->full = (*link = start_worker(number)) == NULL;
        if (!*link)
            return;
        (*link)->loop = shared;
        assign(*link, INVITED);
    }
}

gw_status gw_parallel_for(gw_job *job, int64_t count, gw_task *task, void *data) {
    loop shared = {.job = job, .count = count, .task = task, .data = data};
    const int wanted = (int)gw_min(count, job->threads) - 1;
    gw_crew *crew = wanted > 0 ? take_crew(job->pool) : NULL;
    if (crew)
        invite(crew, wanted, &shared);
    take_tasks(&shared, 0);
    if (!crew)
        return shared.status;
    for (worker *one = crew->first; one && one->number <= wanted; one = one->next)
        if (!change(one, INVITED, IDLE))
            wait_while(one, WORKING, AWAITED, &one->done);
    atomic_store_explicit(&crew->taken, false, memory_order_release);
    return shared.status;
}

void gw_pool_release(gw_pool *pool) {
    for (gw_crew *crew = atomic_exchange(&pool->crews, NULL), *rest; crew; crew = rest) {
        const bool running = crew->process == getpid();
        for (worker *one = crew->first; running && one; one = one->next)
            assign(one, DISMISSED);
        for (worker *one = crew->first, *next; one; one = next) {
            if (running) {
                (void)pthread_join(one->thread, NULL);
                gw_alarm_release(&one->wake);
                gw_alarm_release(&one->done);
            }
            next = one->next;
            gw_aligned_free(one);
        }
        rest = crew->next;
        free(crew);
    }
}
