/* Starting a job on a device, its memory, and staging arrays there. A front end goes:
 *
 *     gw_device_choose(...)                    once for a plan
 *     gw_job_begin(&job, ...)
 *     gw_stage_input, gw_stage_output          nothing to do for arrays already on the device
 *     GW_BACKEND(job.device, name)->run(...)
 *     gw_stage_finish
 *     return gw_job_end(&job, status)
 */
#ifndef GW_RUNTIME_JOB_H
#define GW_RUNTIME_JOB_H

#include "base/job.h"
#include "rules/boundary.h"
#include "rules/element.h"

/* The table `name`_cpu or `name`_cuda. A build without CUDA never yields a CUDA job. */
#if GW_CUDA
#define GW_BACKEND(device, name) ((device).kind == GW_DEVICE_CUDA ? &name##_cuda : &name##_cpu)
#else
#define GW_BACKEND(device, name) ((void)(device), &name##_cpu)
#endif

/* Rough figures for weighing the GPU against the CPU for host data. */
typedef struct gw_cost {
    double cpu_seconds; /* on one core */
    double gpu_seconds; /* with the data resident */
    double moved_bytes; /* up and down */
    double held_bytes;  /* on the GPU at once; 0 for work that can go in pieces */
} gw_cost;

/* Memory on one device, owned by a plan or a call. Starts zeroed. */
typedef struct gw_buffer {
    void *data; /* aligned to 64 bytes on the host, 256 on a GPU */
    size_t bytes;
    gw_device device;
} gw_buffer;

GW_BEGIN_C

/* Where an operation on `input` runs: on its GPU if it lies on one, else as the context says. */
gw_device gw_device_choose(gw_context *context, const gw_view *input, gw_cost cost);

/* Makes a GPU current. After success, and only then, gw_job_end() must follow. */
gw_status gw_job_begin(gw_job *job, gw_context *context, gw_device device, const gw_call *call);

/* Returns `status`. */
gw_status gw_job_end(gw_job *job, gw_status status);

/* The bytes that the job may take on its device: the budget, within most of a GPU's free memory or
 * what the host's cgroups leave. SIZE_MAX if nothing limits it. */
gw_status gw_job_room(const gw_job *job, size_t *bytes);

/* Makes room for count * item_bytes on the job's device, checking the product and the budget.
 * A buffer that is large enough is kept; otherwise its contents are lost. */
gw_status gw_buffer_reserve(const gw_job *job, gw_buffer *buffer, int64_t count,
                            int64_t item_bytes);
/* The most that each CPU thread may reserve for its tiles. */
int64_t gw_job_tile_room(const gw_job *job);

/* Reserves and fills a buffer from host memory, and waits: for a plan's tables. */
gw_status gw_buffer_fill(const gw_job *job, gw_buffer *buffer, const void *host, int64_t bytes);
void gw_buffer_release(gw_buffer *buffer);

/* Gives `view` itself if it lies on the job's device, else a dense twin in `buffer`: a copy for an
 * input, room for an output. Broadcast axes of an input stay broadcast. */
gw_status gw_stage_input(gw_job *job, const gw_view *view, gw_buffer *buffer, gw_view *staged);
gw_status gw_stage_output(gw_job *job, const gw_view *view, gw_buffer *buffer, gw_view *staged);

/* A GPU's tiles span the last two of `axes`, and interleaved colours. An input whose neighbours lie
 * along another axis, as those of a Fortran-order stack do, is read faster from a copy in C order.
 * The first reserves that copy, if there is room for it. The second is gw_stage_input(), which also
 * makes the copy if it was reserved. */
void gw_stage_reserve_reordered(const gw_job *job, const gw_view *like, const gw_axes *axes,
                                gw_buffer *buffer);
gw_status gw_stage_reordered(gw_job *job, const gw_view *view, const gw_axes *axes,
                             gw_buffer *buffer, gw_view *staged);

/* Copies a staged output back if it is a twin, and waits for that. */
gw_status gw_stage_finish(gw_job *job, const gw_view *staged, const gw_view *view);

/* gw_copy() inside a job, without the checks. */
gw_status gw_job_copy(gw_job *job, const gw_view *input, const gw_view *output);

/* Reads a small array from any device, such as a kernel, into float64 values in C order. The
 * caller frees them with free(). */
gw_status gw_view_read_doubles(gw_context *context, const char *name, const gw_view *view,
                               const gw_call *call, double **values);

GW_END_C

#endif
