/* gw_resize() and its plan. Where nothing shrinks, or the filter is nearest, it is a warp.
 * Otherwise each axis gets a table of widened filters, one for each output cell. */
#include "sample/sampler.h"

#include <stdlib.h>

struct gw_resize_plan {
    gw_sampler sampler;
    gw_view output; /* its shape */
    bool widened;
    gw_resizing work;
    gw_buffer windows[3], weights[3];
};

/* The filter's value at a distance below taps / 2 from its centre. */
static double filter_value(int taps, double distance) {
    const int whole = (int)distance;
    const double fraction = distance - whole;
    double weights[4];
    GW_TAP_WEIGHTS(double, taps, fraction, weights);
    return weights[gw_taps_before(taps) - whole];
}

/* One output cell's taps. Those outside the input add their weight to its edge. */
static gw_window weigh(int taps, int64_t from, int64_t to, int64_t cell, double *weights) {
    /* In units of 1 / (2 * to) cells every distance is whole, so a weight of 0 is exactly that. */
    const double unit = 2 * (double)to, width = 2 * (double)gw_max(from, to);
    const double centre = (double)(2 * cell + 1) * (double)from - (double)to;
    const double radius = width * taps / 2;
    const int64_t low = (int64_t)floor((centre - radius) / unit) + 1;
    const int64_t high = (int64_t)ceil((centre + radius) / unit) - 1;
    gw_window window = {.first = gw_clamp(low, 0, from - 1)};
    window.count = gw_clamp(high, 0, from - 1) - window.first + 1;
    double sum = 0;
    for (int64_t i = low; i <= high; i++) {
        const double distance = fabs((double)i * unit - centre);
        const double weight = distance < radius ? filter_value(taps, distance / width) : 0;
        weights[gw_clamp(i, 0, from - 1) - window.first] += weight;
        sum += weight;
    }
    for (int64_t i = 0; i < window.count; i++)
        weights[i] /= sum;
    return window;
}

static gw_status make_windows(const gw_job *job, gw_resize_plan *plan, int axis, int64_t from,
                              int64_t to) {
    /* An axis that keeps its size has one tap under either filter. */
    const int taps = from == to ? 2 : plan->sampler.work.taps;
    const int64_t pitch = gw_min(taps * gw_divide_up(from, to) + 1, from);
    gw_window *windows = calloc(to, sizeof *windows);
    double *weights = calloc(to, pitch * sizeof *weights);
    gw_status status = GW_OK;
    if (!windows || !weights)
        status =
            GW_FAIL(GW_ERROR_MEMORY, "out of memory for the filters of %lld cells", (long long)to);
    for (int64_t cell = 0; status == GW_OK && cell < to; cell++)
        windows[cell] = weigh(taps, from, to, cell, weights + cell * pitch);
    if (status == GW_OK)
        status = gw_buffer_fill(job, &plan->windows[axis], windows, to * (int64_t)sizeof *windows);
    if (status == GW_OK)
        status = gw_buffer_fill(job, &plan->weights[axis], weights,
                                to * pitch * (int64_t)sizeof *weights);
    free(windows);
    free(weights);
    plan->work.axis[axis] = (gw_windows){plan->windows[axis].data, plan->weights[axis].data, pitch};
    return status;
}

static gw_status make_tables(const gw_job *job, gw_resize_plan *plan) {
    gw_sampler *sampler = &plan->sampler;
    const int dims = sampler->axes.count;
    int64_t from[3] = {1, 1, 1}, to[3] = {1, 1, 1};
    gw_matrix matrix = gw_matrix_identity();
    for (int i = 0; i < dims; i++) {
        const int axis = 3 - dims + i;
        from[axis] = sampler->like.shape[sampler->axes.index[i]];
        to[axis] = plan->output.shape[sampler->axes.index[i]];
        plan->widened |= to[axis] < from[axis] && sampler->work.taps > 1;
        matrix.at[axis][axis] = (double)from[axis] / (double)to[axis];
        matrix.at[axis][GW_W] = (matrix.at[axis][axis] - 1) / 2;
    }
    if (!plan->widened) {
        const gw_matrix_list list = {.name = "shape", .dims = dims, .matrix = &matrix};
        return gw_sampler_set_matrices(job, sampler, &list, &plan->output);
    }
    for (int axis = GW_Z; axis <= GW_X; axis++)
        GW_TRY(make_windows(job, plan, axis, from[axis], to[axis]));
    return GW_OK;
}

static gw_status prepare(gw_resize_plan *plan, gw_context *context, const gw_view *like,
                         const gw_view *output_like, const gw_resize_options *options) {
    gw_resize_options full;
    gw_job job;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    const int dims = full.axes.count ? full.axes.count : 2;
    if (dims < 2 || dims > 3)
        return GW_FAIL(GW_ERROR_VALUE, "axes names %d axes; resize works along 2 or 3", dims);
    const gw_sample_options shared = {
        .size = sizeof shared, .axes = full.axes, .filter = full.filter};
    GW_TRY(gw_sampler_init(&plan->sampler, context, like, dims, &shared, GW_BOUNDARY_CLAMP));
    GW_TRY(gw_sampler_check_grid(&plan->sampler, output_like));
    plan->output = *output_like;
    GW_TRY(gw_sampler_place(&plan->sampler, gw_view_count(output_like), false));
    if (gw_view_count(output_like) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, context, plan->sampler.device, NULL));
    return gw_job_end(&job, make_tables(&job, plan));
}

gw_status gw_resize_plan_create(gw_context *context, const gw_view *like,
                                const gw_view *output_like, const gw_resize_options *options,
                                gw_resize_plan **plan) {
    GW_REQUIRE(plan);
    *plan = calloc(1, sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    const gw_status status = prepare(*plan, context, like, output_like, options);
    if (status != GW_OK) {
        gw_resize_plan_destroy(*plan);
        *plan = NULL;
    }
    return status;
}

static gw_status run(gw_job *job, gw_resize_plan *plan, const gw_view *input,
                     const gw_view *output) {
    gw_sampler *sampler = &plan->sampler;
    gw_view staged;
    GW_TRY(gw_sampler_stage(job, sampler, input));
    if (!plan->widened)
        return gw_sampler_warp(job, sampler, output, NULL);
    GW_TRY(gw_stage_output(job, output, &sampler->output, &staged));
    plan->work.input = sampler->work.input;
    plan->work.output = gw_stack_from_view(&staged, &sampler->axes);
    plan->work.scratch = &sampler->scratch;
    plan->work.real = gw_sampler_real(sampler, output);
    GW_TRY(GW_BACKEND(job->device, gw_sample)->resize(job, &plan->work));
    return gw_stage_finish(job, &staged, output);
}

gw_status gw_resize_plan_run(gw_resize_plan *plan, const gw_view *input, const gw_view *output,
                             const gw_call *call) {
    gw_job job;
    GW_REQUIRE(plan);
    GW_TRY(
        gw_sampler_check_run(&plan->sampler, input, output, plan->output.ndim, plan->output.shape));
    if (gw_view_count(output) == 0)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, plan->sampler.context, plan->sampler.device, call));
    return gw_job_end(&job, run(&job, plan, input, output));
}

void gw_resize_plan_destroy(gw_resize_plan *plan) {
    if (!plan)
        return;
    gw_sampler_release(&plan->sampler);
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        gw_buffer_release(&plan->windows[axis]);
        gw_buffer_release(&plan->weights[axis]);
    }
    free(plan);
}

size_t gw_resize_plan_workspace_bytes(const gw_resize_plan *plan) {
    if (!plan)
        return 0;
    size_t bytes = gw_sampler_bytes(&plan->sampler);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        bytes += plan->windows[axis].bytes + plan->weights[axis].bytes;
    return bytes;
}

gw_status gw_resize(gw_context *context, const gw_view *input, const gw_view *output,
                    const gw_resize_options *options, const gw_call *call) {
    gw_resize_plan *plan;
    GW_TRY(gw_resize_plan_create(context, input, output, options, &plan));
    const gw_status status = gw_resize_plan_run(plan, input, output, call);
    gw_resize_plan_destroy(plan);
    return status;
}
