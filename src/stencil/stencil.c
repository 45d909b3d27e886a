/* The stencil's front end: checks, the choice of device, and staging or streaming a run. */
#include "stencil/plan.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

/* ---- Checks ---- */

static gw_status resolve_axes(const gw_view *like, const gw_axes *given, gw_axes *axes) {
    if (like->ndim < 2)
        return GW_FAIL(GW_ERROR_VALUE, "input has shape %s; a stencil needs 2 or more axes",
                       gw_shape_text(like->ndim, like->shape).text);
    if (given->count != 0 && given->count != 2 && given->count != 3)
        return GW_FAIL(GW_ERROR_VALUE, "axes has length %d; a stencil works along 2 or 3 axes",
                       given->count);
    return gw_axes_resolve(given, like->ndim, (int)gw_min(like->ndim, 3), axes);
}

static gw_status check_table(const gw_view *table, int axes) {
    GW_TRY(gw_view_check_form("coefficients", table));
    if (table->ndim != 1 && (table->ndim != 2 || table->shape[0] != axes))
        return GW_FAIL(GW_ERROR_VALUE,
                       "coefficients has shape %s; give one list, or a row for each of the %d axes",
                       gw_shape_text(table->ndim, table->shape).text, axes);
    const int64_t length = table->shape[table->ndim - 1];
    if (length < 2 || length > GW_STENCIL_MAX_RADIUS + 1)
        return GW_FAIL(GW_ERROR_VALUE,
                       "coefficients has length %lld; give 2 to %d: the centre's, then one for "
                       "each distance",
                       (long long)length, GW_STENCIL_MAX_RADIUS + 1);
    return GW_OK;
}

static gw_status set_weights(gw_star *star, const double *values, int rows) {
    const int length = star->radius + 1;
    for (int i = 0; i < rows * length; i++)
        if (!(fabs(values[i]) <= (star->real == GW_FLOAT32 ? FLT_MAX : DBL_MAX)))
            return GW_FAIL(GW_ERROR_VALUE, "coefficients holds %g; each must be finite in %s",
                           values[i], gw_dtype_name(star->real));
    star->centre = 0;
    for (int row = 0; row < rows; row++)
        star->centre += values[row * length];
    for (int i = 0; i < star->axes; i++)
        for (int r = 1; r < length; r++)
            star->along[3 - star->axes + i][r] = values[i % rows * length + r];
    return GW_OK;
}

static gw_status read_weights(gw_context *context, const gw_view *table, const gw_call *call,
                              gw_star *star) {
    double *values;
    GW_TRY(gw_view_read_doubles(context, "coefficients", table, call, &values));
    const gw_status status = set_weights(star, values, table->ndim == 2 ? star->axes : 1);
    free(values);
    return status;
}

/* Of one cell while it is worked on. */
static int computed_bytes(const gw_stencil_plan *plan) {
    return gw_element_size(plan->star.real) * (gw_dtype_is_complex(plan->like.dtype) ? 2 : 1);
}

static gw_cost estimate(const gw_stencil_plan *plan) {
    const double cells = (double)gw_view_count(&plan->like), steps = (double)plan->steps;
    /* Seconds for a cell and step, growing with the radius and the size of the type. */
    const double work = (double)computed_bytes(plan) / 4 * (plan->star.radius + 1);
    const double launch_seconds = 3e-6;
    return (gw_cost){
        .cpu_seconds = steps * cells * work * 1e-10,
        .gpu_seconds = steps * (launch_seconds + cells * work * 2e-12),
        .moved_bytes = cells * (gw_element_size(plan->like.dtype) + gw_element_size(plan->dtype))};
}

/* Fills in all of a plan but its buffers and the values of its coefficients. */
static gw_status describe(gw_context *context, const gw_view *like, const gw_view *coefficients,
                          int64_t steps, const gw_stencil_options *options, gw_stencil_plan *plan) {
    GW_REQUIRE(context);
    GW_TRY(gw_data_check_form("input", like));
    if (steps < 0 || steps > GW_STENCIL_MAX_STEPS)
        return GW_FAIL(GW_ERROR_VALUE, "steps is %lld; it must be from 0 to %lld", (long long)steps,
                       (long long)GW_STENCIL_MAX_STEPS);
    *plan = (gw_stencil_plan){.context = context, .like = *like, .steps = steps};
    plan->dtype = options->dtype ? options->dtype : gw_dtype_result(like->dtype);
    GW_TRY(gw_dtype_check_output("output", plan->dtype, like->dtype));
    GW_TRY(gw_team_read(options->team, &plan->team));
    GW_TRY(resolve_axes(like, &options->axes, &plan->axes));
    gw_star *star = &plan->star;
    star->axes = plan->axes.count;
    star->real = gw_compute_type(like->dtype, plan->dtype);
    GW_TRY(gw_border_resolve(options->boundary, star->axes, GW_BOUNDARY_FIXED, options->fill,
                             &star->border));
    GW_TRY(check_table(coefficients, star->axes));
    plan->table = *coefficients;
    star->radius = (int)coefficients->shape[coefficients->ndim - 1] - 1;
    for (int axis = 0; axis < 3; axis++) /* the same one cell out, and it lets steps be fused */
        if (star->radius == 1 && star->border.rule[axis] == GW_BOUNDARY_CLAMP)
            star->border.rule[axis] = GW_BOUNDARY_SYMMETRIC;
    plan->device = gw_device_choose(context, like, estimate(plan));
    return GW_OK;
}

/* ---- Running ---- */

/* A piece takes all its steps at once, on a halo of the radius times the steps. */
static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const gw_stencil_plan *plan = operation;
    const int64_t halo = plan->star.radius * plan->steps;
    gw_reach reach[GW_MAX_AXES] = {0};
    for (int i = 0; i < plan->axes.count; i++)
        reach[plan->axes.index[i]] = (gw_reach){
            halo, halo, plan->star.border.rule[3 - plan->axes.count + i] == GW_BOUNDARY_WRAP};
    gw_piece_place_window(&plan->like, plan->like.shape, reach, step, piece);
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    (void)piece;
    return gw_stencil_run_passes(operation, job, arrays->input, arrays->output, true, false);
}

static gw_piecework piecework_of(gw_stencil_plan *plan) {
    const int real = computed_bytes(plan);
    const bool converts = plan->dtype != plan->star.real;
    return (gw_piecework){.operation = plan,
                          .ndim = plan->like.ndim,
                          .shape = plan->like.shape,
                          .input_bytes = gw_element_size(plan->like.dtype),
                          .output_bytes = gw_element_size(plan->dtype),
                          .scratch_bytes = plan->steps > 1 || converts ? 2 * real : real,
                          .place = place_piece,
                          .run = run_piece};
}

/* A march may go along any of a star's axes, so its tiles span the one with the least stride. */
static gw_axes tiled_axes(const gw_stencil_plan *plan, const gw_view *input) {
    const gw_stack stack = gw_stack_from_view(input, &plan->axes);
    return (gw_axes){1, {plan->axes.index[gw_stack_fast_axis(&stack) - 3 + plan->axes.count]}};
}

static gw_status run_job(gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *output, bool once) {
    const gw_piecework work = piecework_of(plan);
    gw_view from, to;
    if (plan->steps == 0 || gw_view_count(input) == 0)
        return plan->team.rank == 0 ? gw_job_copy(job, input, output) : GW_OK;
    if (plan->team.ranks)
        return gw_stencil_run_shared(plan, job, input, output);
    if (once)
        GW_TRY(gw_pieces_cut(job, input, &work, &plan->pieces));
    if (plan->pieces.count)
        return gw_pieces_run(job, &work, &plan->pieces,
                             &(gw_piece_arrays){.input = {*input}, .output = {*output}});
    const bool gpu = job->device.kind == GW_DEVICE_CUDA;
    const bool to_host = output->device.kind == GW_DEVICE_CPU;
    const gw_axes tiled = tiled_axes(plan, input);
    if (once)
        gw_stage_reserve_reordered(job, input, &tiled, &plan->staged_input);
    GW_TRY(gw_stage_reordered(job, input, &tiled, &plan->staged_input, &from));
    GW_TRY(gw_stage_output(job, output, &plan->staged_output, &to));
    GW_TRY(gw_stencil_run_passes(plan, job, &from, &to, once || to_host,
                                 gpu && to_host && job->call.progress));
    job->progress_from = 1;
    return gw_stage_finish(job, &to, output);
}

/* Reads a run's coefficients into the star, unless they lie on the GPU of its input: then `unread`
 * is they, and otherwise NULL. The caller restores the star. */
static gw_status take_operand(gw_stencil_plan *plan, const gw_view *table, const gw_call *call,
                              const gw_view **unread) {
    GW_TRY(gw_view_check("coefficients", table));
    GW_TRY(gw_view_check_shape("coefficients", table, plan->table.ndim, plan->table.shape));
    const bool stays = table->device.kind == GW_DEVICE_CUDA && !plan->team.ranks &&
                       gw_device_equal(table->device, plan->like.device);
    *unread = stays ? table : NULL;
    return stays ? GW_OK : read_weights(plan->context, table, call, &plan->star);
}

/* `unread` is NULL if the star has the coefficients. */
static gw_status check_and_run(gw_stencil_plan *plan, const gw_view *input, const gw_view *unread,
                               const gw_view *output, const gw_call *call, bool once) {
    gw_job job;
    GW_TRY(gw_view_check_like("input", input, &plan->like));
    GW_TRY(gw_data_check_form("output", output));
    if (plan->team.rank == 0) {
        GW_TRY(gw_data_check_output("output", output, input->dtype, input->ndim, input->shape));
        GW_TRY(gw_view_check_apart("output", output, input));
    }
    if (output->dtype != plan->dtype)
        return GW_FAIL(GW_ERROR_TYPE, "output is %s; the options' dtype asks for %s",
                       gw_dtype_name(output->dtype), gw_dtype_name(plan->dtype));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    if (unread && plan->steps > 0 && gw_view_count(input) > 0)
        return gw_job_end(&job, gw_stencil_run_unread(plan, &job, input, unread, output));
    return gw_job_end(&job, run_job(plan, &job, input, output, once));
}

static gw_status run_adjoint(gw_stencil_plan *plan, const gw_adjoint_arrays *arrays,
                             const gw_call *call) {
    const gw_view *unread;
    gw_job job;
    if (plan->team.ranks)
        return GW_FAIL(GW_ERROR_VALUE, "the options have a team, which the transposes do not take");
    GW_TRY(gw_adjoint_arrays_check(arrays, "coefficients", &plan->like, &plan->like));
    GW_TRY(take_operand(plan, arrays->operand, call, &unread));
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, gw_stencil_run_adjoint(plan, &job, arrays, unread));
}

/* Reserves what a run of the whole, from `like` to an array in C order, needs. */
static gw_status reserve_on(gw_stencil_plan *plan, const gw_job *job) {
    const gw_view output = gw_view_dense(NULL, plan->dtype, plan->like.ndim, plan->like.shape);
    const gw_piecework piecework = piecework_of(plan);
    const gw_axes tiled = tiled_axes(plan, &plan->like);
    GW_TRY(gw_pieces_cut(job, &plan->like, &piecework, &plan->pieces));
    gw_stage_reserve_reordered(job, &plan->like, &tiled, &plan->staged_input);
    return plan->pieces.count ? GW_OK : gw_stencil_reserve_passes(plan, job, &plan->like, &output);
}

static gw_status reserve(gw_stencil_plan *plan) {
    gw_job job;
    if (plan->steps == 0 || gw_view_count(&plan->like) == 0 || plan->team.ranks)
        return GW_OK;
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, NULL));
    return gw_job_end(&job, reserve_on(plan, &job));
}

/* ---- The interface ---- */

gw_status gw_stencil(gw_context *context, const gw_view *input, const gw_view *coefficients,
                     int64_t steps, const gw_view *output, const gw_stencil_options *options,
                     const gw_call *call) {
    gw_stencil_options full;
    gw_stencil_plan plan;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_data_check_form("output", output));
    if (!full.dtype)
        full.dtype = output->dtype;
    GW_TRY(describe(context, input, coefficients, steps, &full, &plan));
    GW_TRY(read_weights(context, coefficients, call, &plan.star));
    const gw_status status = check_and_run(&plan, input, NULL, output, call, true);
    gw_stencil_release(&plan);
    return status;
}

gw_status gw_stencil_adjoint(gw_context *context, const gw_adjoint_arrays *arrays, int64_t steps,
                             const gw_stencil_options *options, const gw_call *call) {
    gw_stencil_options full;
    gw_adjoint_arrays given;
    gw_stencil_plan plan;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_adjoint_arrays_read(arrays, "coefficients", &given));
    if (!full.dtype && gw_last_part(given.cotangent) == gw_last_part(given.input))
        full.dtype = given.cotangent->dtype;
    GW_TRY(describe(context, given.input, given.operand, steps, &full, &plan));
    const gw_status status = run_adjoint(&plan, &given, call);
    gw_stencil_release(&plan);
    return status;
}

gw_status gw_stencil_plan_create(gw_context *context, const gw_view *like,
                                 const gw_view *coefficients, int64_t steps,
                                 const gw_stencil_options *options, gw_stencil_plan **plan) {
    gw_stencil_options full;
    gw_stencil_plan described;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(describe(context, like, coefficients, steps, &full, &described));
    described.weighted = coefficients->data != NULL;
    if (described.weighted)
        GW_TRY(read_weights(context, coefficients, NULL, &described.star));
    gw_stencil_plan *made = malloc(sizeof *made);
    if (!made)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a stencil plan");
    *made = described;
    const gw_status status = reserve(made);
    if (status == GW_OK)
        *plan = made;
    else
        gw_stencil_plan_destroy(made);
    return status;
}

void gw_stencil_plan_destroy(gw_stencil_plan *plan) {
    if (plan)
        gw_stencil_release(plan);
    free(plan);
}

gw_status gw_stencil_plan_run(gw_stencil_plan *plan, const gw_view *input, const gw_view *output,
                              const gw_call *call) {
    GW_REQUIRE(plan);
    if (!plan->weighted)
        return GW_FAIL(GW_ERROR_VALUE,
                       "the plan's coefficients had no data; use gw_stencil_plan_run_with()");
    return check_and_run(plan, input, NULL, output, call, false);
}

gw_status gw_stencil_plan_run_with(gw_stencil_plan *plan, const gw_view *input,
                                   const gw_view *coefficients, const gw_view *output,
                                   const gw_call *call) {
    const gw_view *unread;
    GW_REQUIRE(plan);
    const gw_star own = plan->star;
    gw_status status = take_operand(plan, coefficients, call, &unread);
    if (status == GW_OK)
        status = check_and_run(plan, input, unread, output, call, false);
    plan->star = own;
    return status;
}

gw_status gw_stencil_plan_adjoint(gw_stencil_plan *plan, const gw_adjoint_arrays *arrays,
                                  const gw_call *call) {
    gw_adjoint_arrays given;
    GW_REQUIRE(plan);
    GW_TRY(gw_adjoint_arrays_read(arrays, "coefficients", &given));
    const gw_star own = plan->star;
    const gw_status status = run_adjoint(plan, &given, call);
    plan->star = own;
    return status;
}

gw_device gw_stencil_plan_device(const gw_stencil_plan *plan) {
    return plan->device;
}

size_t gw_stencil_plan_workspace_bytes(const gw_stencil_plan *plan) {
    return gw_stencil_bytes(plan);
}
