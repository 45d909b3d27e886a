/* The one parallel loop. */
#ifndef GW_CPU_PARALLEL_H
#define GW_CPU_PARALLEL_H

#include "base/job.h"

/* `worker` is below job->threads and picks the thread's scratch space. Results must not depend on
 * it, nor may the division into tasks change them. */
typedef void gw_task(void *data, int64_t index, int worker);

GW_BEGIN_C

/* Runs tasks 0..count-1, handed out in order as workers come free. Progress is reported and
 * cancellation noticed between tasks, so one should take from about 10 us to 20 ms. A single task
 * runs on the calling thread without waking any other. If threads cannot be started, fewer do the
 * work, so no task may wait for another. */
gw_status gw_parallel_for(gw_job *job, int64_t count, gw_task *task, void *data);

GW_END_C

#ifndef __cplusplus
/* The threads of a context, started as loops need them. Starts zeroed. */
typedef struct gw_pool {
    struct gw_crew *_Atomic crews;
} gw_pool;

/* Ends the threads. No loop may be running. */
void gw_pool_release(gw_pool *pool);
#endif

#endif
