/* Preparing and running the stages of the direct and separable methods. */
#include "convolve/cuda/direct.h"
#include "convolve/cuda/bank.h"
#include "convolve/taps.h"
#include "cuda/headroom.h"

static void keep_small_taps(const gw_correlation *problem, gw_small_taps *taps) {
    taps->height = (int)problem->kernel_size[GW_Y];
    taps->width = (int)problem->kernel_size[GW_X];
    taps->magnitude = problem->norms.sum;
    taps->exponent = gw_headroom_exponent(problem->norms.sum);
    for (int i = 0; i < taps->height * taps->width; i++)
        taps->column[i % taps->width][i / taps->width] = ldexp(problem->taps[i], -taps->exponent);
}

static void keep_cube_taps(const gw_correlation *problem, gw_cube_taps *taps) {
    taps->side = (int)problem->kernel_size[GW_X];
    taps->magnitude = problem->norms.sum;
    taps->exponent = gw_headroom_exponent(problem->norms.sum);
    for (int i = 0; problem->taps && i < taps->side * taps->side * taps->side; i++)
        taps->at[i] = (float)ldexp(problem->taps[i], -taps->exponent);
}

/* A stage's taps with headroom: the problem's own, or the product of its factors. */
typedef struct scaled_taps {
    const gw_correlation *part;
    bool factored;
    int exponent[3]; /* of each factor; for the problem's own taps, in x alone */
} scaled_taps;

static scaled_taps scale_taps(const gw_correlation *part, bool factored) {
    scaled_taps taps = {
        part, factored, {0, 0, factored ? 0 : gw_headroom_exponent(part->norms.sum)}};
    for (int axis = 0; axis < 3 && factored && part->halfway_nudge == 0; axis++)
        if (part->factors[axis])
            taps.exponent[axis] = gw_headroom_exponent(
                gw_taps_norms(part->factors[axis], part->kernel_size[axis]).sum);
    return taps;
}

static double factor(const scaled_taps *taps, int axis, int64_t i) {
    const double *factors = taps->part->factors[axis];
    return factors ? ldexp(factors[i], -taps->exponent[axis]) : 1;
}

static double factor_sum(const scaled_taps *taps, int axis) {
    double sum = 0;
    for (int64_t i = 0; i < taps->part->kernel_size[axis]; i++)
        sum += factor(taps, axis, i);
    return sum;
}

static void pack_factors(const scaled_taps *taps, const gw_stage *stage, double *table) {
    for (int64_t x = 0; x < stage->slice_width; x++)
        table[x] = factor(taps, GW_X, x);
    for (int64_t y = 0; y < stage->slice_height; y++)
        table[stage->slice_width + y] = factor(taps, GW_Y, y);
}

static void pack_slices(const scaled_taps *taps, const gw_stage *stage, double *table) {
    const int64_t *size = taps->part->kernel_size, pitch = gw_round_up(stage->slice_width, GW_QUAD);
    for (int64_t row = 0; row < size[GW_Z] * size[GW_Y]; row++) {
        const int64_t z = row / size[GW_Y], y = row % size[GW_Y];
        const int64_t band = z * gw_slices_along(stage, GW_Y) + y / stage->slice_height;
        double *to = table + band * gw_slices_along(stage, GW_X) * stage->slice_taps +
                     y % stage->slice_height * pitch;
        for (int64_t x = 0; x < size[GW_X]; x++)
            to[x / stage->slice_width * stage->slice_taps + x % stage->slice_width] =
                taps->factored
                    ? factor(taps, GW_Z, z) * factor(taps, GW_Y, y) * factor(taps, GW_X, x)
                    : ldexp(taps->part->taps[row * size[GW_X] + x], -taps->exponent[GW_X]);
    }
}

static gw_status upload_taps(const gw_job *job, bool factored, struct gw_direct_step *step) {
    const scaled_taps taps =
        scale_taps(&step->problem, factored || step->stage.separable || step->route);
    if (step->route)
        GW_TRY(gw_route_keep_taps(job, step, taps.exponent));
    const int64_t count = gw_slice_count(&step->stage) * step->stage.slice_taps;
    double *table;
    GW_TRY(gw_table_allocate(count, &table));
    if (step->stage.separable)
        pack_factors(&taps, &step->stage, table);
    else
        pack_slices(&taps, &step->stage, table);
    const gw_status status = gw_table_upload(job, &step->taps, step->problem.real, table, count);
    free(table);
    step->stage.taps = step->taps.data;
    step->stage.exponent += taps.exponent[GW_Z] + taps.exponent[GW_Y] + taps.exponent[GW_X];
    step->gain = factor_sum(&taps, GW_Z) * factor_sum(&taps, GW_Y) * factor_sum(&taps, GW_X);
    return status;
}

static gw_status pack_bank(const gw_job *job, struct gw_direct_step *step) {
    const gw_correlation *problem = &step->problem;
    gw_stage *stage = &step->stage;
    stage->exponent = gw_headroom_exponent(problem->norms.sum);
    const gw_packing packing = {.slice_height = stage->slice_height,
                                .slice_width = stage->slice_width,
                                .pitch = gw_round_up(stage->slice_width, GW_QUAD),
                                .scale = ldexp(1, -stage->exponent),
                                .real = problem->real};
    GW_TRY(gw_bank_pack(job, problem, &packing, &step->taps));
    stage->taps = step->taps.data;
    stage->kernel_run = gw_divisor_make(problem->bank.run);
    stage->kernels = gw_divisor_make(problem->bank.kernels);
    stage->kernel_taps = problem->bank.kernels > 1 ? gw_slice_count(stage) * stage->slice_taps : 0;
    return GW_OK;
}

/* Designs the plan afresh, with the memory that it has. */
static double design_again(const gw_job *job, const gw_correlation *problem, bool separable,
                           gw_direct_plan *plan) {
    gw_direct_plan fresh = {0};
    const double seconds = gw_direct_design(job, problem, separable, &fresh);
    for (int i = 0; i < GW_COUNT_OF(fresh.step); i++) {
        fresh.step[i].taps = plan->step[i].taps;
        fresh.step[i].line_taps = plan->step[i].line_taps;
        fresh.step[i].output = plan->step[i].output;
    }
    *plan = fresh;
    return seconds;
}

gw_status gw_direct_create(const gw_job *job, const gw_correlation *problem, bool separable,
                           gw_direct_plan *plan) {
    if (isinf(design_again(job, problem, separable, plan)))
        return GW_FAIL(GW_ERROR_VALUE, "kernel has 2^31 taps or more; only method fft allows that");
    if (gw_small_suits(job, problem, separable))
        keep_small_taps(problem, &plan->small);
    if (gw_cube_suits(job, problem, separable))
        keep_cube_taps(problem, &plan->cube);
    for (int i = 0; i < plan->stages; i++) {
        struct gw_direct_step *step = &plan->step[i];
        step->stage.first = i == 0;
        step->stage.exponent = i == 0 ? 0 : plan->step[i - 1].stage.exponent;
        step->stage.magnitude = problem->norms.sum;
        step->stage.last = i == plan->stages - 1;
        if (problem->bank.taps)
            GW_TRY(pack_bank(job, step));
        else if (!plan->small.width || problem->deconvolving)
            GW_TRY(upload_taps(job, plan->stages > 1 || !problem->taps, step));
        if (!step->stage.last)
            GW_TRY(gw_buffer_reserve(job, &step->output, problem->layers,
                                     (int64_t)gw_cell_count(1, step->problem.output_size) *
                                         gw_element_size(problem->real)));
    }
    plan->cube.packed = problem->bank.taps ? plan->step[0].taps.data : NULL;
    return GW_OK;
}

/* Each stage sees the whole run's operands with its own input, output and extent put in. Their
 * outputs are the band of rows from `top` on. */
static gw_status run_round(const gw_job *job, const gw_direct_plan *plan, const gw_operands *whole,
                           int64_t top, gw_round round) {
    gw_stack input = whole->arrays.input;
    double fill = whole->padding.border.fill;
    for (int i = 0; i < plan->stages; i++) {
        const struct gw_direct_step *step = &plan->step[i];
        const gw_correlation *part = &step->problem;
        gw_operands operands = *whole;
        operands.arrays.input = input;
        operands.padding.border.fill = fill;
        if (step->along_z)
            gw_operands_swap_axes(&operands, GW_Z, GW_Y);
        gw_operands_set_extent(&operands, part);
        operands.padding.origin[GW_Y] += step->stage.first ? top : 0;
        if (!step->stage.last) {
            input = gw_stack_dense(step->output.data, part->real, input.layers, part->output_size);
            operands.sums = operands.arrays.output = input;
            operands.arrays.observed.data = NULL;
        }
        const bool late =
            !step->stage.first && round == GW_ROUND_PLAIN && whole->weighting.interpolate;
        gw_stage_launch *launch = step->stage.separable ? gw_separable_launch : gw_direct_launch;
        gw_route_launch *route = gw_route_for(step, &operands);
        GW_TRY(route ? route(job, step, &operands)
                     : launch(job, part->real, &step->stage, &operands,
                              late ? GW_ROUND_VALUES : round));

        /* Later stages see what this one would make of the fill. */
        if (step->stage.first && gw_weighting_is_on(&whole->weighting)) {
            const bool kept = gw_weighting_keeps_double(whole->weighting.interpolate, fill, 1);
            fill = !kept ? 0 : round == GW_ROUND_WEIGHTS ? 1 : fill;
        }
        fill *= step->gain;
    }
    return GW_OK;
}

static gw_status run_band(const gw_job *job, const gw_direct_plan *plan, gw_operands operands,
                          int64_t top) {
    const gw_weighting *weighting = &operands.weighting;
    gw_stack *stacks[] = {&operands.arrays.output, &operands.arrays.observed, &operands.sums};
    for (int i = 0; i < GW_COUNT_OF(stacks); i++) {
        stacks[i]->size[GW_Y] = plan->band_rows;
        if (stacks[i]->data)
            stacks[i]->data += top * stacks[i]->stride[GW_Y];
    }
    GW_TRY(
        run_round(job, plan, &operands, top, weighting->masked ? GW_ROUND_VALUES : GW_ROUND_PLAIN));
    if (!gw_weighting_is_on(weighting))
        return GW_OK;
    /* Only the first stage raises the flag, and it does not see the fill along the other axes. */
    if (weighting->masked || !gw_fill_is_finite(&operands.padding.border))
        operands.flag = NULL;
    return run_round(job, plan, &operands, top, GW_ROUND_WEIGHTS);
}

gw_status gw_direct_run(const gw_job *job, const gw_direct_plan *plan,
                        const gw_operands *operands) {
    const gw_weighting *weighting = &operands->weighting;
    const gw_dtype real = plan->step[0].problem.real;
    if (plan->small.width && !operands->arrays.observed.data)
        return gw_strips_suit(job, real, operands)
                   ? gw_strips_launch(job, &plan->small, operands)
                   : gw_small_launch(job, real, &plan->small, operands);
    const gw_stack *output = &operands->arrays.output;
    if (plan->cube.side && output->dtype == GW_FLOAT32 && !output->swapped &&
        !operands->arrays.observed.data)
        return gw_cube_launch(job, &plan->cube, operands);
    if (gw_sheets_suit(job, &plan->step[0], operands))
        return gw_sheets_launch(job, &plan->step[0].stage, operands);
    if (plan->stages == 1)
        return run_round(job, plan, operands, 0,
                         weighting->masked ? GW_ROUND_VALUES : GW_ROUND_PLAIN);
    /* The stages are made for one height, so the last band overlaps the one before. */
    const int64_t rows = operands->arrays.output.size[GW_Y];
    for (int64_t top = 0; top < rows; top += plan->band_rows)
        GW_TRY(run_band(job, plan, *operands, gw_min(top, rows - plan->band_rows)));
    return GW_OK;
}

size_t gw_direct_bytes(const gw_direct_plan *plan) {
    size_t bytes = 0;
    for (int i = 0; i < GW_COUNT_OF(plan->step); i++)
        bytes +=
            plan->step[i].taps.bytes + plan->step[i].line_taps.bytes + plan->step[i].output.bytes;
    return bytes;
}

void gw_direct_release(gw_direct_plan *plan) {
    for (int i = 0; i < GW_COUNT_OF(plan->step); i++) {
        gw_buffer_release(&plan->step[i].taps);
        gw_buffer_release(&plan->step[i].line_taps);
        gw_buffer_release(&plan->step[i].output);
    }
}
