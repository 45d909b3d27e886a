/* Choosing the stages and tiles of the direct and separable methods. */
#include "convolve/cuda/direct.h"
#include "convolve/cuda/speed.h"

enum {
    WARP = 32,
    STAGE_SHARED_BYTES = 36 * 1024, /* six blocks then share a multiprocessor of the largest GPUs */
    /* A larger workspace would crowd other plans out of a cache, and lower bands repeat more halo.
     */
    WORKSPACE_BYTES = 512 << 20,
    LEAST_BAND_ROWS = 128,
    TAPS_PER_SUM = 256 /* keeps float32's rounding error under 3e-7 */
};

/* Returns the bytes. */
static int64_t lay_out_shared(gw_stage *stage, gw_dtype real) {
    const int64_t rows = stage->height + stage->slice_height - 1;
    stage->slice_taps = (int)gw_round_up(stage->slice_width, GW_QUAD) * stage->slice_height;
    stage->pitch =
        ((1 << stage->width_shift) + (int)gw_round_up(stage->slice_width - 1, GW_QUAD)) | GW_QUAD;
    stage->plane = gw_colour_plane((int)rows * stage->pitch);
    return (int64_t)(stage->slice_taps + stage->plane) * gw_element_size(real);
}

/* Halves the slices until they fit. */
static void cut_slices(gw_stage *stage, gw_dtype real) {
    const int too_long = STAGE_SHARED_BYTES / 64;
    stage->slice_height = (int)gw_min(stage->kernel_size[GW_Y], too_long);
    stage->slice_width = (int)gw_min(stage->kernel_size[GW_X], too_long);
    while (lay_out_shared(stage, real) > STAGE_SHARED_BYTES) {
        int *longer =
            stage->slice_height >= stage->slice_width ? &stage->slice_height : &stage->slice_width;
        *longer = (*longer + 1) / 2;
    }
    const int64_t slices = gw_slice_count(stage);
    const int64_t per_sum = gw_divide_up(TAPS_PER_SUM, stage->slice_height * stage->slice_width);
    stage->slices_per_sum = slices > per_sum ? (int)per_sum : 0;
}

static double stage_seconds(const gw_job *job, const gw_correlation *problem,
                            const gw_stage *stage) {
    const double width = 1 << stage->width_shift, height = stage->height;
    const double rows = height + stage->slice_height - 1, slices = (double)gw_slice_count(stage);
    const double taps = gw_cell_count(1, problem->kernel_size);
    const double loads = slices * rows * (width + stage->slice_width - 1);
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
static double shape_stage(const gw_job *job, const gw_correlation *problem, gw_stage *best) {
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
                          .width_shift = SHAPES[i].width_shift,
                          .folded = SHAPES[i].folded};
        stage.height = GW_DIRECT_THREADS * GW_QUAD * GW_QUAD >> stage.width_shift;
        if (stage.folded && kernel[GW_Y] > 1)
            continue;
        cut_slices(&stage, problem->real);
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

static int factor_room(int height, int width) {
    return (int)gw_round_up(height + width + 1, GW_QUAD);
}

/* A wide tile filters the least halo, and a narrow one lets more blocks take turns. */
gw_sweep_shape gw_sweep_shape_for(const gw_job *job, gw_dtype real, int height, int width,
                                  int64_t columns, int colours) {
    const int bytes = gw_element_size(real), rows = GW_SEPARABLE_ROW_BYTES / bytes;
    const int pixel = (int)gw_max(colours, 1), halo = (width - 1) * pixel;
    const double tap = GW_SEPARABLE_TAP_OPERATIONS * gw_arithmetic_weight(job, real);
    gw_sweep_shape best = {.operations = INFINITY};
    double least = INFINITY;
    for (int cells = WARP * pixel; cells + halo <= GW_SEPARABLE_MOST_THREADS;
         cells += WARP * pixel) {
        gw_sweep_shape shape = {.threads = (int)gw_round_up(cells + halo, WARP),
                                .width = cells,
                                .pitch = (int)gw_round_up(cells + halo + GW_QUAD - 1, GW_QUAD) |
                                         GW_QUAD};
        shape.shared_bytes =
            (size_t)(factor_room(height, width) + (rows + height - 1) * shape.pitch) * bytes;
        const double across = (double)gw_divide_up(columns, cells);
        const double down = (double)columns + across * (shape.threads - cells);
        shape.operations = rows * (down * (GW_SEPARABLE_CELL_OPERATIONS + tap * height) +
                                   (double)columns * (GW_SEPARABLE_CELL_OPERATIONS + tap * width));
        const int64_t blocks = gw_min(2 * GW_SEPARABLE_MOST_THREADS / shape.threads,
                                      (int64_t)(job->gpu.shared_bytes / shape.shared_bytes));
        const double working = (double)blocks * (double)columns / across;
        const double cost = shape.operations * (1 + GW_SEPARABLE_WAIT / (double)gw_max(blocks, 1)) *
                            fmax(1, GW_BUSY_THREADS / working);
        if (blocks > 0 && cost < least) {
            least = cost;
            best = shape;
            best.operations = cost;
        }
    }
    return best;
}

static double shape_separable_stage(const gw_job *job, const gw_correlation *problem,
                                    gw_stage *stage) {
    const int height = (int)gw_min(problem->kernel_size[GW_Y], INT16_MAX);
    const int width = (int)gw_min(problem->kernel_size[GW_X], INT16_MAX);
    const int64_t *size = problem->output_size, bytes = gw_element_size(problem->real);
    const gw_sweep_shape shape =
        gw_sweep_shape_for(job, problem->real, height, width, size[GW_X], 1);
    *stage = (gw_stage){.kernel_size = {1, height, width},
                        .slice_height = height,
                        .slice_width = width,
                        .slice_taps = factor_room(height, width),
                        .separable = true};
    if (!shape.threads)
        return INFINITY;
    const int64_t across = gw_divide_up(size[GW_X], shape.width);
    const int64_t tiles[3] = {size[GW_Z], gw_divide_up(size[GW_Y], GW_SEPARABLE_ROW_BYTES / bytes),
                              across};
    return gw_work_seconds(job,
                           &(gw_work){.blocks = gw_cell_count(problem->layers, tiles),
                                      .threads = shape.threads,
                                      .operations = shape.operations / (double)across,
                                      .bytes = gw_cell_count(2 * bytes * problem->layers, size)});
}

/* Adds a stage that applies the factors along the axes `low` to `high`. They come in the order y,
 * x, z, so that only the first stage reads beyond its band of rows. */
static double add_stage(const gw_job *job, const gw_correlation *problem, int low, int high,
                        gw_direct_plan *plan) {
    struct gw_direct_step *step = &plan->step[plan->stages++];
    gw_correlation *part = &step->problem;
    *part = *problem;
    for (int axis = 0; axis < 3; axis++) {
        if (axis >= low && axis <= high)
            continue;
        const bool done = high == GW_Z || axis == GW_Y;
        part->input_size[axis] = part->output_size[axis] =
            done ? problem->output_size[axis] : problem->input_size[axis];
        part->kernel_size[axis] = 1;
        part->origin[axis] = 0;
        part->factors[axis] = NULL;
    }
    step->along_z = high == GW_Z;
    if (step->along_z)
        gw_correlation_swap_axes(part, GW_Z, GW_Y);
    return gw_route_choose(job, step,
                           low == high ? GW_STAGED_WEIGHT * shape_stage(job, part, &step->stage)
                                       : shape_separable_stage(job, part, &step->stage));
}

static double add_separable_stages(const gw_job *job, const gw_correlation *problem, bool fused,
                                   gw_direct_plan *plan) {
    const int64_t *taps = problem->kernel_size, rows = problem->output_size[GW_Y];
    const int workspaces = (!fused && taps[GW_X] > 1) + (taps[GW_Z] > 1);
    const int64_t row[3] = {problem->input_size[GW_Z], 1, problem->input_size[GW_X]};
    const double row_bytes =
        gw_cell_count(problem->layers, row) * workspaces * gw_element_size(problem->real);
    const double room = gw_probe_bars(job->probe, "high bands") ? 1 : WORKSPACE_BYTES;
    const int64_t most = workspaces == 0
                             ? rows
                             : (int64_t)fmin(fmax(room / row_bytes, LEAST_BAND_ROWS), (double)rows);
    const int64_t bands = gw_divide_up(rows, most);
    gw_correlation band = *problem;
    band.output_size[GW_Y] = plan->band_rows = gw_divide_up(rows, bands);
    double seconds = add_stage(job, &band, GW_Y, fused ? GW_X : GW_Y, plan);
    if (!fused && taps[GW_X] > 1)
        seconds += add_stage(job, &band, GW_X, GW_X, plan);
    if (taps[GW_Z] > 1)
        seconds += add_stage(job, &band, GW_Z, GW_Z, plan);
    return seconds * (double)bands;
}

double gw_direct_design(const gw_job *job, const gw_correlation *problem, bool separable,
                        gw_direct_plan *plan) {
    const int64_t *kernel = problem->kernel_size;
    const int axes = (kernel[GW_Z] > 1) + (kernel[GW_Y] > 1) + (kernel[GW_X] > 1);
    if (!separable || axes < 2 || kernel[GW_Z] > 1) {
        gw_direct_step *whole = &plan->step[0];
        whole->problem = *problem;
        double seconds = shape_stage(job, problem, &whole->stage);
        seconds = separable ? gw_route_choose(job, whole, seconds) : seconds;
        plan->stages = !separable || axes < 2 || whole->route;
        if (plan->stages)
            return seconds;
    }
    if (problem->halfway_nudge > 0) { /* only the separable tiles truncate between their passes */
        const double seconds = add_separable_stages(job, problem, true, plan);
        plan->step[0].route = GW_ROUTE_TILES;
        plan->step[0].stage.halfway_nudge = problem->halfway_nudge;
        return seconds;
    }
    gw_direct_plan fused = {0};
    const double apart = add_separable_stages(job, problem, false, plan);
    const double together =
        kernel[GW_X] > 1 && kernel[GW_Y] > 1 && !gw_probe_bars(job->probe, GW_SEPARABLE_KERNEL)
            ? add_separable_stages(job, problem, true, &fused)
            : INFINITY;
    if (together < apart || (isfinite(together) && gw_probe_bars(job->probe, "unfused stages")))
        *plan = fused;
    return fmin(together, apart);
}

bool gw_small_suits(const gw_job *job, const gw_correlation *problem, bool separable) {
    const int64_t *kernel = problem->kernel_size;
    return !separable && !problem->bank.kernels && !problem->weighting.masked &&
           kernel[GW_Z] == 1 && kernel[GW_Y] <= GW_SMALL_SIDE && kernel[GW_X] <= GW_SMALL_SIDE &&
           problem->output_size[GW_Y] >= 2 * GW_QUAD && !gw_probe_bars(job->probe, GW_SMALL_KERNEL);
}

bool gw_cube_suits(const gw_job *job, const gw_correlation *problem, bool separable) {
    const int64_t side = problem->kernel_size[GW_X];
    bool suits = !separable && (problem->taps || problem->bank.kernels == 1) &&
                 problem->real == GW_FLOAT32 && problem->output_dtype == GW_FLOAT32 &&
                 !problem->deconvolving && !gw_weighting_is_on(&problem->weighting) &&
                 (side == 3 || side == 5);
    for (int axis = 0; axis < 3; axis++)
        suits &= problem->kernel_size[axis] == side && problem->origin[axis] == -side / 2 &&
                 problem->output_size[axis] == problem->input_size[axis];
    return suits && !gw_probe_bars(job->probe, GW_CUBE_KERNEL);
}

double gw_direct_seconds(const gw_job *job, const gw_correlation *problem, bool separable) {
    gw_direct_plan plan = {0};
    if (!gw_small_suits(job, problem, separable) && !gw_cube_suits(job, problem, separable))
        return gw_direct_design(job, problem, separable, &plan);
    const int64_t *size = problem->output_size;
    const double cells = gw_cell_count(
        problem->layers, (int64_t[]){size[GW_Z], size[GW_Y], gw_round_up(size[GW_X], 32)});
    const gw_work work = {.blocks = cells / (GW_DIRECT_THREADS * GW_QUAD * GW_QUAD),
                          .threads = GW_DIRECT_THREADS,
                          .operations =
                              GW_DIRECT_THREADS * GW_QUAD * GW_QUAD *
                              (GW_SMALL_CELL_OPERATIONS +
                               GW_SMALL_TAP_OPERATIONS * gw_arithmetic_weight(job, problem->real) *
                                   gw_cell_count(1, problem->kernel_size)),
                          .bytes = 2 * gw_element_size(problem->real) * cells};
    return gw_work_seconds(job, &work);
}
