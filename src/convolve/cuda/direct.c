/* Planning and running the stages of the direct and separable methods. */
#include "convolve/cuda/direct.h"
#include "convolve/cuda/speed.h"
#include "convolve/taps.h"
#include "cuda/headroom.h"

enum {
    STAGE_SHARED_BYTES = 36 * 1024, /* six blocks then share a multiprocessor of the largest GPUs */
    TAPS_PER_SUM = 256              /* keeps float32's rounding error under 3e-7 */
};

static int64_t pieces_along(const gw_stage *stage, int axis) {
    return gw_divide_up(stage->kernel_size[axis],
                        axis == GW_Y ? stage->piece_height : stage->piece_width);
}

static int64_t piece_count(const gw_stage *stage) {
    return stage->kernel_size[GW_Z] * pieces_along(stage, GW_Y) * pieces_along(stage, GW_X);
}

/* Returns the bytes. */
static int64_t lay_out_shared(gw_stage *stage, gw_dtype real) {
    const int tap_pitch = (int)gw_round_up(stage->piece_width, GW_QUAD);
    const int64_t rows = gw_round_up(stage->height + stage->piece_height - 1, GW_QUAD);
    stage->piece_taps = stage->separable ? tap_pitch + GW_QUAD * stage->piece_height
                                         : tap_pitch * stage->piece_height;
    stage->pitch =
        ((1 << stage->width_shift) + (int)gw_round_up(stage->piece_width - 1, GW_QUAD)) | GW_QUAD;
    stage->plane = gw_colour_plane((int)rows * stage->pitch);
    return (int64_t)(stage->piece_taps + stage->plane) * gw_element_size(real);
}

/* Halves the pieces until they fit. A separable stage cannot be cut. */
static bool cut_pieces(gw_stage *stage, gw_dtype real) {
    const int too_long = STAGE_SHARED_BYTES / 64;
    stage->piece_height = (int)gw_min(stage->kernel_size[GW_Y], too_long);
    stage->piece_width = (int)gw_min(stage->kernel_size[GW_X], too_long);
    while (lay_out_shared(stage, real) > STAGE_SHARED_BYTES) {
        int *longer =
            stage->piece_height >= stage->piece_width ? &stage->piece_height : &stage->piece_width;
        *longer = (*longer + 1) / 2;
    }
    const int64_t pieces = piece_count(stage);
    const int64_t per_sum = gw_divide_up(TAPS_PER_SUM, stage->piece_height * stage->piece_width);
    stage->pieces_per_sum = pieces > per_sum ? (int)per_sum : 0;
    return !stage->separable || pieces == 1;
}

static double stage_seconds(const gw_job *job, const gw_correlation *problem,
                            const gw_stage *stage) {
    const double width = 1 << stage->width_shift, height = stage->height;
    const double rows = height + stage->piece_height - 1, pieces = (double)piece_count(stage);
    const double taps =
        stage->separable
            ? (rows / height * stage->piece_width + stage->piece_height) * GW_SEPARABLE_TAP_WEIGHT
            : (double)problem->kernel_size[GW_Z] * (double)problem->kernel_size[GW_Y] *
                  (double)problem->kernel_size[GW_X];
    const double loads = pieces * rows * (width + stage->piece_width - 1);
    const gw_work work = {
        .blocks = (double)problem->layers * (double)gw_tiling_count(&stage->tiling),
        .threads = GW_DIRECT_THREADS,
        .operations =
            width * height *
                (GW_DIRECT_CELL_OPERATIONS +
                 GW_DIRECT_PLANE_OPERATIONS * (stage->kernel_size[GW_Z] - 1) +
                 GW_DIRECT_TAP_OPERATIONS * taps * gw_arithmetic_weight(job, problem->real)) +
            GW_DIRECT_LOAD_OPERATIONS * loads,
        .bytes = 2 * gw_cell_count(problem->layers, problem->output_size) *
                 gw_element_size(problem->real)};
    return gw_work_seconds(job, &work);
}

/* Chooses the tile: 32 to 128 cells wide, or folded for a few long rows. Returns its time. */
static double shape_stage(const gw_job *job, const gw_correlation *problem, bool separable,
                          gw_stage *best) {
    static const struct {
        int width_shift;
        bool folded;
    } SHAPES[] = {{7, false}, {6, false}, {5, false}, {7, true}};
    const int64_t *kernel = problem->kernel_size;
    double least = INFINITY;
    if (gw_cell_count(1, kernel) > INT32_MAX)
        return least;
    for (int i = 0; i < GW_COUNT_OF(SHAPES); i++) {
        gw_stage stage = {.kernel_size = {(int)kernel[GW_Z], (int)kernel[GW_Y], (int)kernel[GW_X]},
                          .separable = separable,
                          .width_shift = SHAPES[i].width_shift,
                          .folded = SHAPES[i].folded};
        stage.height = GW_DIRECT_THREADS * GW_QUAD * GW_QUAD >> stage.width_shift;
        if ((stage.folded && kernel[GW_Y] > 1) || !cut_pieces(&stage, problem->real))
            continue;
        const int64_t width = 1 << stage.width_shift, height = stage.height;
        stage.tiling =
            gw_tiling_make(problem->output_size, stage.folded ? (int64_t[]){1, 1, height * width}
                                                              : (int64_t[]){1, height, width});
        const double seconds = stage_seconds(job, problem, &stage);
        if (seconds < least) {
            least = seconds;
            *best = stage;
        }
    }
    return least;
}

/* Adds a stage that applies the factors along the axes `low` to `high`, those after being done. */
static double add_stage(const gw_job *job, const gw_correlation *problem, int low, int high,
                        gw_direct_plan *plan) {
    struct gw_direct_step *step = &plan->step[plan->stages++];
    gw_correlation *part = &step->problem;
    *part = *problem;
    for (int axis = 0; axis < 3; axis++) {
        if (axis >= low && axis <= high)
            continue;
        part->input_size[axis] = part->output_size[axis] =
            axis < low ? problem->input_size[axis] : problem->output_size[axis];
        part->kernel_size[axis] = 1;
        part->origin[axis] = 0;
        part->factors[axis] = NULL;
    }
    step->along_z = high == GW_Z;
    if (step->along_z)
        gw_correlation_swap_axes(part, GW_Z, GW_Y);
    return shape_stage(job, part, low != high, &step->stage);
}

static double add_separable_stages(const gw_job *job, const gw_correlation *problem, bool fused,
                                   gw_direct_plan *plan) {
    double seconds = fused ? add_stage(job, problem, GW_Y, GW_X, plan) : 0;
    for (int axis = fused ? GW_Z : GW_X; axis >= 0; axis--)
        if (problem->kernel_size[axis] > 1)
            seconds += add_stage(job, problem, axis, axis, plan);
    return seconds;
}

/* Sets out the stages, without their memory, and returns their time. */
static double design(const gw_job *job, const gw_correlation *problem, bool separable,
                     gw_direct_plan *plan) {
    const int64_t *kernel = problem->kernel_size;
    if (!separable || (kernel[GW_Z] > 1) + (kernel[GW_Y] > 1) + (kernel[GW_X] > 1) < 2) {
        plan->stages = 1;
        plan->step[0].problem = *problem;
        return shape_stage(job, problem, false, &plan->step[0].stage);
    }
    gw_direct_plan fused = {0};
    const double apart = add_separable_stages(job, problem, false, plan);
    const double together =
        kernel[GW_X] > 1 && kernel[GW_Y] > 1 && !gw_probe_bars(job->probe, GW_SEPARABLE_KERNEL)
            ? add_separable_stages(job, problem, true, &fused)
            : INFINITY;
    if (together < apart)
        *plan = fused;
    return GW_SEPARABLE_WEIGHT * fmin(together, apart);
}

static bool suits_small(const gw_job *job, const gw_correlation *problem, bool separable) {
    const int64_t *kernel = problem->kernel_size;
    return !separable && problem->real == GW_FLOAT32 && !problem->weighting.masked &&
           kernel[GW_Z] == 1 && kernel[GW_Y] <= GW_SMALL_SIDE && kernel[GW_X] <= GW_SMALL_SIDE &&
           problem->output_size[GW_Y] >= 2 * GW_QUAD && !gw_probe_bars(job->probe, GW_SMALL_KERNEL);
}

static void keep_small_taps(const gw_correlation *problem, gw_small_taps *taps) {
    taps->height = (int)problem->kernel_size[GW_Y];
    taps->width = (int)problem->kernel_size[GW_X];
    taps->exponent = gw_headroom_exponent(problem->norms.sum);
    for (int i = 0; i < taps->height * taps->width; i++)
        taps->column[i % taps->width][i / taps->width] =
            (float)ldexp(problem->taps[i], -taps->exponent);
}

double gw_direct_seconds(const gw_job *job, const gw_correlation *problem, bool separable) {
    gw_direct_plan plan = {0};
    if (!suits_small(job, problem, separable))
        return design(job, problem, separable, &plan);
    const int64_t *size = problem->output_size;
    const double cells = gw_cell_count(
        problem->layers, (int64_t[]){size[GW_Z], size[GW_Y], gw_round_up(size[GW_X], 32)});
    const gw_work work = {.blocks = cells / (GW_DIRECT_THREADS * GW_QUAD * GW_QUAD),
                          .threads = GW_DIRECT_THREADS,
                          .operations =
                              GW_DIRECT_THREADS * GW_QUAD * GW_QUAD *
                              (GW_SMALL_CELL_OPERATIONS +
                               GW_SMALL_TAP_OPERATIONS * gw_cell_count(1, problem->kernel_size)),
                          .bytes = 2 * sizeof(float) * cells};
    return gw_work_seconds(job, &work);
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
    for (int axis = 0; axis < 3 && factored; axis++)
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
    double *down = table + gw_round_up(stage->piece_width, GW_QUAD);
    for (int64_t x = 0; x < stage->piece_width; x++)
        table[x] = factor(taps, GW_X, x);
    for (int64_t y = 0; y < stage->piece_height; y++)
        down[y * GW_QUAD] = factor(taps, GW_Y, y);
}

static void pack_pieces(const scaled_taps *taps, const gw_stage *stage, double *table) {
    const int64_t *size = taps->part->kernel_size, pitch = gw_round_up(stage->piece_width, GW_QUAD);
    for (int64_t row = 0; row < size[GW_Z] * size[GW_Y]; row++) {
        const int64_t z = row / size[GW_Y], y = row % size[GW_Y];
        const int64_t band = z * pieces_along(stage, GW_Y) + y / stage->piece_height;
        double *to = table + band * pieces_along(stage, GW_X) * stage->piece_taps +
                     y % stage->piece_height * pitch;
        for (int64_t x = 0; x < size[GW_X]; x++)
            to[x / stage->piece_width * stage->piece_taps + x % stage->piece_width] =
                taps->factored
                    ? factor(taps, GW_Z, z) * factor(taps, GW_Y, y) * factor(taps, GW_X, x)
                    : ldexp(taps->part->taps[row * size[GW_X] + x], -taps->exponent[GW_X]);
    }
}

static gw_status upload_taps(const gw_job *job, bool factored, struct gw_direct_step *step) {
    const scaled_taps taps = scale_taps(&step->problem, factored || step->stage.separable);
    const int64_t count = piece_count(&step->stage) * step->stage.piece_taps;
    double *table;
    GW_TRY(gw_table_allocate(count, &table));
    if (step->stage.separable)
        pack_factors(&taps, &step->stage, table);
    else
        pack_pieces(&taps, &step->stage, table);
    const gw_status status = gw_table_upload(job, &step->taps, step->problem.real, table, count);
    free(table);
    step->stage.taps = step->taps.data;
    step->stage.exponent += taps.exponent[GW_Z] + taps.exponent[GW_Y] + taps.exponent[GW_X];
    step->gain = factor_sum(&taps, GW_Z) * factor_sum(&taps, GW_Y) * factor_sum(&taps, GW_X);
    return status;
}

gw_status gw_direct_create(const gw_job *job, const gw_correlation *problem, bool separable,
                           gw_direct_plan *plan) {
    if (isinf(design(job, problem, separable, plan)))
        return GW_FAIL(GW_ERROR_VALUE, "kernel has 2^31 taps or more; only method fft allows that");
    if (suits_small(job, problem, separable))
        keep_small_taps(problem, &plan->small);
    for (int i = 0; i < plan->stages; i++) {
        struct gw_direct_step *step = &plan->step[i];
        step->stage.first = i == 0;
        step->stage.exponent = i == 0 ? 0 : plan->step[i - 1].stage.exponent;
        step->stage.last = i == plan->stages - 1;
        GW_TRY(upload_taps(job, plan->stages > 1, step));
        if (!step->stage.last)
            GW_TRY(gw_buffer_reserve(job, &step->output, problem->layers,
                                     (int64_t)gw_cell_count(1, step->problem.output_size) *
                                         gw_element_size(problem->real)));
    }
    return GW_OK;
}

/* Each stage sees the whole run's operands with its own input, output and extent put in. */
static gw_status run_round(const gw_job *job, const gw_direct_plan *plan, const gw_operands *whole,
                           gw_round round) {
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
        if (!step->stage.last) {
            input = gw_stack_dense(step->output.data, part->real, input.layers, part->output_size);
            operands.sums = operands.arrays.output = input;
            operands.arrays.observed.data = NULL;
        }
        const bool late =
            !step->stage.first && round == GW_ROUND_PLAIN && whole->weighting.interpolate;
        GW_TRY(gw_stage_launch(job, part->real, &step->stage, &operands,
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

gw_status gw_direct_run(const gw_job *job, const gw_direct_plan *plan,
                        const gw_operands *operands) {
    const gw_weighting *weighting = &operands->weighting;
    if (plan->small.width && !operands->arrays.observed.data)
        return gw_small_launch(job, &plan->small, operands);
    GW_TRY(run_round(job, plan, operands, weighting->masked ? GW_ROUND_VALUES : GW_ROUND_PLAIN));
    if (plan->stages == 1 || !gw_weighting_is_on(weighting))
        return GW_OK;
    /* Only the first stage raises the flag, and it does not see the fill along the other axes. */
    gw_operands weights = *operands;
    if (weighting->masked || !gw_fill_is_finite(&operands->padding.border))
        weights.flag = NULL;
    return run_round(job, plan, &weights, GW_ROUND_WEIGHTS);
}

size_t gw_direct_bytes(const gw_direct_plan *plan) {
    size_t bytes = 0;
    for (int i = 0; i < plan->stages; i++)
        bytes += plan->step[i].taps.bytes + plan->step[i].output.bytes;
    return bytes;
}

void gw_direct_release(gw_direct_plan *plan) {
    for (int i = 0; i < plan->stages; i++) {
        gw_buffer_release(&plan->step[i].taps);
        gw_buffer_release(&plan->step[i].output);
    }
}
