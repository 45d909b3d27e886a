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
 * runs on the calling thread without waking any other. */
gw_status gw_parallel_for(gw_job *job, int64_t count, gw_task *task, void *data);

/* $OMP_NUM_THREADS, else the cores that this process may use. */
int gw_parallel_default_threads(void);

GW_END_C

#endif
