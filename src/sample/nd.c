/* gw_sample_nd() and gw_warp_nd(). */
#include "sample/nd.h"

#include "cpu/parallel.h"
#include "sample/sampler.h"

#include <stdlib.h>

enum {
    TASK_CELLS = 1 << 10
};

typedef struct operation {
    gw_nd_sampling work;
    int pad;
    bool prefilters;
    double imaginary_fill;
    gw_buffer input, coords, output, coefficients[2];
} operation;

static void make_cells(void *data, int64_t task, int worker) {
    const gw_nd_sampling *work = data;
    const int64_t end = gw_min((task + 1) * TASK_CELLS, gw_view_count(&work->output));
    (void)worker;
    for (int64_t nth = task * TASK_CELLS; nth < end; nth++)
        gw_nd_make_cell(work, nth);
}

static gw_status run_backend(gw_job *job, gw_nd_sampling *work) {
#if GW_CUDA
    if (job->device.kind == GW_DEVICE_CUDA)
        return gw_sample_nd_cuda(job, work);
#endif
    return gw_parallel_for(job, gw_divide_up(gw_view_count(&work->output), TASK_CELLS), make_cells,
                           work);
}

/* Copies work->input to `padded`, which becomes the input. */
static gw_status add_pad(gw_job *job, gw_nd_sampling *work, int pad, const gw_view *padded) {
    gw_nd_sampling copy = {.input = work->input,
                           .output = *padded,
                           .filter = gw_interpolant_of(GW_FILTER_NEAREST),
                           .rule = work->rule,
                           .fill = work->fill};
    for (int axis = 0; axis < padded->ndim; axis++) {
        copy.matrix[axis][axis] = 1;
        copy.matrix[axis][padded->ndim] = -pad;
    }
    work->input = *padded;
    work->margin = pad;
    return run_backend(job, &copy);
}

/* Turns work->input into a spline's coefficients, three axes at a time. */
static gw_status prefilter(gw_job *job, operation *all, gw_nd_sampling *work) {
    const gw_dtype real = gw_compute_type(work->input.dtype, work->output.dtype);
    const gw_call call = {.size = sizeof call, .stream = job->call.stream};
    const int ndim = work->input.ndim;
    gw_view made[2] = {work->input};
    for (int axis = 0; axis < ndim; axis++)
        made->shape[axis] += 2 * all->pad;
    made[0] = gw_view_dense(NULL, real, ndim, made->shape);
    made[0].device = job->device;
    GW_TRY(gw_view_check_form("the padded input", made));
    made[1] = made[0];
    for (int i = 0; i < 2; i++) {
        GW_TRY(gw_buffer_reserve(job, &all->coefficients[i], gw_view_count(made),
                                 gw_element_size(real)));
        made[i].data = all->coefficients[i].data;
    }
    if (all->pad)
        GW_TRY(add_pad(job, work, all->pad, &made[1]));
    double taps[GW_MAX_SPLINE_TAPS];
    int count;
    GW_TRY(gw_spline_taps(work->filter.kind, real, &count, taps));
    for (int first = 0, turn = 0; first < ndim; first += GW_MAX_SPATIAL_AXES, turn ^= 1) {
        gw_convolve_options options = {.size = sizeof options,
                                       .boundary = {gw_rule_after_padding(work->rule)}};
        gw_factors factors = {.count = (int)gw_min(ndim - first, GW_MAX_SPATIAL_AXES)};
        options.axes.count = factors.count;
        for (int i = 0; i < factors.count; i++) {
            options.axes.index[i] = first + i;
            factors.along[i] = gw_view_dense(taps, GW_FLOAT64, 1, (int64_t[]){count});
        }
        GW_TRY(gw_separable(job->context, &work->input, &factors, &made[turn], &options, &call));
        work->input = made[turn];
    }
    return GW_OK;
}

static gw_status run_part(gw_job *job, void *data, gw_part part, const gw_view *input,
                          const gw_view *output) {
    operation *all = data;
    gw_nd_sampling work = all->work;
    work.input = *input;
    work.output = *output;
    work.fill = part == GW_IMAGINARY_PART ? all->imaginary_fill : work.fill;
    if (all->prefilters)
        GW_TRY(prefilter(job, all, &work));
    return run_backend(job, &work);
}

static gw_status stage_and_run(gw_job *job, operation *all, const gw_view *input,
                               const gw_view *coords, const gw_view *output) {
    gw_view from, to;
    GW_TRY(gw_stage_input(job, input, &all->input, &from));
    if (coords)
        GW_TRY(gw_stage_input(job, coords, &all->coords, &all->work.coords));
    GW_TRY(gw_stage_output(job, output, &all->output, &to));
    const double apart = 1; /* a fill under which the parts go one at a time */
    GW_TRY(gw_run_parts(job, run_part, all, &from, &to, apart));
    GW_TRY(gw_stage_finish(job, &to, output));
    return gw_device_synchronize(job->device, &job->call); /* before the buffers go */
}

/* The options are checked as those of a line are. */
static gw_status read_options(gw_context *context, const gw_view *input, const gw_view *output,
                              const gw_sample_options *options, operation *all, gw_device *device) {
    gw_sampler line;
    GW_TRY(gw_sampler_init(&line, context, input, 1, options, GW_BOUNDARY_CONSTANT));
    const gw_sampling *work = &line.work;
    if (!work->mode || options->axes.count ||
        (work->filter.kind > GW_FILTER_LINEAR && !work->filter.order))
        return GW_FAIL(GW_ERROR_VALUE, "sampling along all axes needs a mode, no axes, and the "
                                       "filter nearest, linear or spline2 to spline5");
    all->work.filter = work->filter;
    all->work.rule = work->border.rule[GW_X];
    all->work.limit = work->limit[GW_X];
    all->work.fill = work->border.fill;
    all->imaginary_fill = line.imaginary_fill;
    all->pad = work->pad;
    all->prefilters = gw_needs_prefilter(work);
    GW_TRY(gw_sampler_place(&line, gw_view_count(output), false));
    *device = line.device;
    return GW_OK;
}

static gw_status run(gw_context *context, operation *all, const gw_view *input,
                     const gw_view *coords, const gw_view *output, const gw_sample_options *options,
                     const gw_call *call) {
    gw_device device;
    gw_job job;
    GW_TRY(read_options(context, input, output, options, all, &device));
    if (gw_view_count(output) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, context, device, call));
    const gw_status status = stage_and_run(&job, all, input, coords, output);
    gw_buffer *buffers[] = {&all->input, &all->coords, &all->output, &all->coefficients[0],
                            &all->coefficients[1]};
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
    return gw_job_end(&job, status);
}

static gw_status check_arrays(const gw_view *input, const gw_view *output) {
    GW_TRY(gw_data_check("input", input));
    GW_REQUIRE(output);
    GW_TRY(gw_data_check_output("output", output, input->dtype, output->ndim, output->shape));
    return gw_view_check_apart("output", output, input);
}

gw_status gw_sample_nd(gw_context *context, const gw_view *input, const gw_view *coords,
                       const gw_view *output, const gw_sample_options *options,
                       const gw_call *call) {
    GW_TRY(check_arrays(input, output));
    GW_TRY(gw_view_check("coords", coords));
    if (coords->ndim == 0 || coords->shape[0] != input->ndim)
        return GW_FAIL(GW_ERROR_VALUE, "coords has shape %s; its first axis must have length %d",
                       gw_shape_text(coords->ndim, coords->shape).text, input->ndim);
    GW_TRY(gw_view_check_shape("output", output, coords->ndim - 1, coords->shape + 1));
    GW_TRY(gw_view_check_apart("output", output, coords));
    return run(context, &(operation){0}, input, coords, output, options, call);
}

gw_status gw_warp_nd(gw_context *context, const gw_view *input, const gw_view *matrix,
                     const gw_view *output, const gw_sample_options *options, const gw_call *call) {
    operation all = {.work.slack = GW_SLACK_FLOAT64};
    double *values;
    GW_REQUIRE(context);
    GW_TRY(check_arrays(input, output));
    const int columns = output->ndim + 1;
    GW_TRY(gw_view_check("matrix", matrix));
    GW_TRY(gw_view_check_shape("matrix", matrix, 2, (int64_t[]){input->ndim, columns}));
    GW_TRY(gw_view_read_doubles(context, "matrix", matrix, call, &values));
    for (int row = 0; row < input->ndim; row++)
        memcpy(all.work.matrix[row], values + row * columns, columns * sizeof *values);
    free(values);
    return run(context, &all, input, NULL, output, options, call);
}
