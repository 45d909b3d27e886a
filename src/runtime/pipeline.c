/* Running pieces. On a GPU, while piece n computes, piece n + 1 goes up and piece n - 1 comes down,
 * so two sets of buffers take turns. The CPU reads and writes the arrays in place where it can. */
#include "runtime/pieces.h"

#include "cuda/runtime.h"

typedef struct pipeline {
    gw_job *job;
    const gw_piecework *work;
    gw_pieces *pieces;
    const gw_piece_arrays *whole;
    gw_job mover;      /* the job, on the stream for uploads */
    void *down_stream; /* on a GPU */
    int64_t index;     /* of the piece at work */
    gw_piece piece[2];
    gw_piece_arrays staged[2];
} pipeline;

static bool is_inside(const gw_view *view, const gw_region *region) {
    bool inside = true;
    for (int axis = 0; axis < view->ndim; axis++)
        inside &= region->start[axis] >= 0 &&
                  region->start[axis] + region->shape[axis] <= view->shape[axis];
    return inside;
}

/* The region of `view` itself if `in_place` allows and it lies on the device, else room for it. */
static gw_status stage(const gw_job *job, const gw_view *view, const gw_region *region,
                       bool in_place, int64_t most_cells, gw_buffer *buffer, gw_view *staged) {
    if (in_place && gw_device_equal(view->device, job->device)) {
        *staged = gw_view_region(view, region);
        return GW_OK;
    }
    GW_TRY(gw_buffer_reserve(job, buffer, most_cells, gw_element_size(view->dtype)));
    *staged = gw_view_dense(buffer->data, view->dtype, view->ndim, region->shape);
    staged->device = job->device;
    return GW_OK;
}

/* Copies a region, whose axes from `axis` on may wrap round. */
static gw_status gather(gw_job *job, gw_view from, const gw_region *region, int axis, gw_view to) {
    if (axis == from.ndim)
        return gw_job_copy(job, &from, &to);
    for (int64_t done = 0; done < region->shape[axis];) {
        const int64_t size = from.shape[axis];
        const int64_t at = gw_boundary_index(GW_BOUNDARY_WRAP, region->start[axis] + done, size);
        gw_view source = from, target = to;
        source.shape[axis] = target.shape[axis] = gw_min(region->shape[axis] - done, size - at);
        source.data = (char *)from.data + at * from.strides[axis];
        target.data = (char *)to.data + done * to.strides[axis];
        GW_TRY(gather(job, source, region, axis + 1, target));
        done += source.shape[axis];
    }
    return GW_OK;
}

/* Takes on a copy that is a plain run of bytes between the host and a GPU, if `run` is free. */
static bool claim(const gw_view *from, const gw_view *to, gw_cuda_run *run) {
    if (run->bytes > 0 || from->device.kind == to->device.kind || from->swapped || to->swapped ||
        !gw_view_is_dense(from) || !gw_view_is_dense(to))
        return false;
    run->to = to->data;
    run->from = from->data;
    run->bytes = gw_view_count(from) * gw_element_size(from->dtype);
    return true;
}

static gw_status store(pipeline *line, int set, gw_cuda_run *down) {
    gw_region kept = line->piece[set].kept;
    for (int axis = 0; axis < line->work->ndim; axis++)
        kept.start[axis] -= line->piece[set].made.start[axis];
    for (int i = 0; i < GW_PIECE_OUTPUTS && line->whole->output[i].data; i++) {
        const gw_view from = gw_view_region(&line->staged[set].output[i], &kept);
        const gw_view to = gw_view_region(&line->whole->output[i], &line->piece[set].kept);
        if (from.data != to.data && !(down && claim(&from, &to, down)))
            GW_TRY(gw_job_copy(&line->mover, &from, &to));
    }
    return GW_OK;
}

static gw_status load(pipeline *line, int set, gw_cuda_run *up) {
    const gw_piece *piece = &line->piece[set];
    gw_pieces *pieces = line->pieces;
    const bool inside = is_inside(line->whole->input, &piece->read);
    for (int i = 0; i < GW_PIECE_INPUTS; i++) {
        const gw_view *whole = &line->whole->input[i];
        gw_view *staged = &line->staged[set].input[i];
        if (!whole->data)
            continue;
        GW_TRY(stage(line->job, whole, &piece->read, inside, pieces->most_read,
                     &pieces->input[set][i], staged));
        const gw_view from = inside ? gw_view_region(whole, &piece->read) : *whole;
        if (from.data != staged->data && !(up && inside && claim(&from, staged, up)))
            GW_TRY(gather(&line->mover, *whole, &piece->read, 0, *staged));
    }
    const bool all_kept = memcmp(&piece->made, &piece->kept, sizeof piece->kept) == 0;
    for (int i = 0; i < GW_PIECE_OUTPUTS && line->whole->output[i].data; i++)
        GW_TRY(stage(line->job, &line->whole->output[i], &piece->made, all_kept, pieces->most_made,
                     &pieces->output[set][i], &line->staged[set].output[i]));
    return GW_OK;
}

static int report(void *data, double done) {
    pipeline *line = data;
    return gw_job_progress(line->job, ((double)line->index + done) / (double)line->pieces->count) !=
           GW_OK;
}

static gw_status compute(pipeline *line, int set) {
    gw_job job = *line->job;
    const bool reports = job.call.progress && job.device.kind == GW_DEVICE_CPU;
    job.call.progress = reports ? report : NULL;
    job.call.progress_data = line;
    job.progress_from = 0;
    job.progress_to = 1;
    GW_TRY(line->work->run(&job, line->work->operation, &line->piece[set], &line->staged[set]));
    return gw_job_progress(line->job, (double)(line->index + 1) / (double)line->pieces->count);
}

static gw_status run_on_cpu(pipeline *line) {
    for (; line->index < line->pieces->count; line->index++) {
        line->piece[0] = gw_piece_at(line->work, line->pieces->step, line->index);
        GW_TRY(load(line, 0, NULL));
        GW_TRY(compute(line, 0));
        GW_TRY(store(line, 0, NULL));
    }
    return GW_OK;
}

static gw_status run_on_gpu(pipeline *line) {
    const int64_t count = line->pieces->count;
    GW_TRY(gw_cuda_stream_create(&line->mover.call.stream));
    GW_TRY(gw_cuda_stream_create(&line->down_stream));
    GW_TRY(
        gw_cuda_wait(line->job->call.stream)); /* it may be making an array that lies on the GPU */
    for (; line->index < count + 2; line->index++) {
        const int set = (int)(line->index % 2);
        gw_cuda_run up = {.stream = line->mover.call.stream}, down = {.stream = line->down_stream};
        if (line->index >= 2)
            GW_TRY(store(line, set, &down));
        if (line->index < count) {
            line->piece[set] = gw_piece_at(line->work, line->pieces->step, line->index);
            GW_TRY(load(line, set, &up));
        }
        GW_TRY(gw_cuda_exchange(&line->mover, up, down));
        GW_TRY(gw_cuda_wait(line->job->call.stream));
        if (line->index < count)
            GW_TRY(compute(line, set));
    }
    return GW_OK;
}

gw_status gw_pieces_run(gw_job *job, const gw_piecework *work, gw_pieces *pieces,
                        const gw_piece_arrays *arrays) {
    pipeline line = {.job = job, .work = work, .pieces = pieces, .whole = arrays, .mover = *job};
    line.mover.call = (gw_call){.size = sizeof(gw_call)};
    if (job->device.kind == GW_DEVICE_CPU) {
        line.mover.call.stream = job->call.stream;
        return run_on_cpu(&line);
    }
    const gw_status status = run_on_gpu(&line);
    if (status != GW_OK) /* the next run must not meet this one's work in the buffers */
        (void)gw_cuda_wait(job->call.stream);
    gw_cuda_stream_destroy(line.mover.call.stream);
    gw_cuda_stream_destroy(line.down_stream);
    return status;
}
