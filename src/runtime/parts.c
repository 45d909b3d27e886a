#include "runtime/parts.h"

gw_view gw_view_part(const gw_view *view, gw_part part) {
    gw_view real = *view;
    real.dtype = gw_dtype_part(view->dtype);
    const int64_t step = real.dtype == view->dtype ? 0 : gw_element_size(real.dtype);
    if (part == GW_BOTH_PARTS) {
        real.shape[real.ndim] = 2;
        real.strides[real.ndim++] = step;
    } else if (part == GW_IMAGINARY_PART && view->data) {
        real.data = (char *)view->data + step;
    }
    return real;
}

gw_view gw_view_move_parts(const gw_view *view, int axes) {
    gw_view moved = *view;
    const int last = view->ndim - 1, first = last - axes;
    for (int to = first; to <= last; to++) {
        moved.shape[to] = view->shape[to == first ? last : to - 1];
        moved.strides[to] = view->strides[to == first ? last : to - 1];
    }
    return moved;
}

gw_part gw_first_part(const gw_view *input, const gw_view *output, double fill) {
    const bool together = gw_dtype_is_complex(input->dtype) && fill == 0 &&
                          gw_max(input->ndim, output->ndim) < GW_MAX_AXES;
    return together ? GW_BOTH_PARTS : GW_REAL_PART;
}

static gw_status run_part(gw_job *job, gw_part_fn *run, void *operation, gw_part part,
                          const gw_view *input, const gw_view *output) {
    const gw_view from = gw_view_part(input, part), to = gw_view_part(output, part);
    return run(job, operation, part, &from, &to);
}

gw_status gw_clear_part(gw_job *job, const gw_view *output, gw_part which) {
    static const uint8_t zero = 0;
    const gw_view part = gw_view_part(output, which);
    gw_view zeros = {.dtype = GW_UINT8, .device = part.device, .ndim = part.ndim};
    memcpy(zeros.shape, part.shape, sizeof zeros.shape);
    /* To gw_cuda_convert(), no data means zeros. */
    zeros.data = part.device.kind == GW_DEVICE_CPU ? (void *)&zero : NULL;
    return part.data ? gw_job_copy(job, &zeros, &part) : GW_OK; /* a team has one output */
}

gw_status gw_run_parts(gw_job *job, gw_part_fn *run, void *operation, const gw_view *input,
                       const gw_view *output, double fill) {
    if (!gw_dtype_is_complex(output->dtype))
        return run(job, operation, GW_REAL_PART, input, output);
    if (gw_first_part(input, output, fill) == GW_BOTH_PARTS)
        return run_part(job, run, operation, GW_BOTH_PARTS, input, output);
    const double end = job->progress_to, middle = (job->progress_from + end) / 2;
    job->progress_to = middle;
    GW_TRY(run_part(job, run, operation, GW_REAL_PART, input, output));
    job->progress_from = middle;
    job->progress_to = end;
    return gw_dtype_is_complex(input->dtype)
               ? run_part(job, run, operation, GW_IMAGINARY_PART, input, output)
               : gw_clear_part(job, output, GW_IMAGINARY_PART);
}
