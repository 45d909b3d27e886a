/* The kernels that serve a separable stage of plain float32 sums: which one, its time and its taps.
 */
#include "convolve/cuda/direct.h"
#include "convolve/cuda/speed.h"
#include "convolve/taps.h"

enum {
    WARP = 32,
    STRIP = WARP * GW_QUAD,
    FEWEST_LINES = 16,
    FEWEST_LINE_TAPS = 8,
    FEWEST_SMOOTH_TAPS = 2 * GW_LINES_RUN,
    FEWEST_BOX_TAPS = 26 /* of the longer side; the sums in registers are faster below */
};

static const char *const KERNELS[] = {[GW_ROUTE_TILES] = "",
                                      [GW_ROUTE_PLANE] = GW_PLANE_KERNEL,
                                      [GW_ROUTE_BOX] = GW_BOX_KERNEL,
                                      [GW_ROUTE_VOLUME] = GW_VOLUME_KERNEL,
                                      [GW_ROUTE_LINES] = GW_LINES_KERNEL,
                                      [GW_ROUTE_BOX_LINES] = GW_BOX_LINES_KERNEL,
                                      [GW_ROUTE_SMOOTH_LINES] = GW_SMOOTH_LINES_KERNEL};

const char *gw_route_name(gw_route route) {
    return KERNELS[route];
}

int gw_lines_warps(const gw_job *job, const gw_correlation *part) {
    const int axis = gw_line_axis(part);
    const int64_t runs = gw_divide_up(part->output_size[axis], GW_LINES_RUN);
    int warps = (int)gw_divide_up(runs, gw_divide_up(runs, GW_LINES_WARPS));
    while (warps > 0 && gw_lines_bytes(part->kernel_size[axis], warps) > job->gpu.shared_bytes)
        warps--;
    return warps;
}

static bool goes_by_lines(gw_route route) {
    return route >= GW_ROUTE_LINES;
}

static bool is_flat(const gw_correlation *part, int axis) {
    return gw_taps_are_equal(part->factors[axis], part->kernel_size[axis]);
}

static gw_route route_of_line(const gw_job *job, const gw_correlation *part) {
    const int axis = gw_line_axis(part);
    const int64_t taps = part->kernel_size[axis];
    if (taps < FEWEST_LINE_TAPS || part->output_size[GW_Y + GW_X - axis] < FEWEST_LINES ||
        gw_lines_warps(job, part) == 0)
        return GW_ROUTE_TILES;
    if (taps >= GW_LINES_RUN && is_flat(part, axis))
        return GW_ROUTE_BOX_LINES;
    /* A nudge covers only the rounding of a plain sum. */
    return taps >= FEWEST_SMOOTH_TAPS && part->nudge == 0 &&
                   gw_factor_is_smooth(part->factors[axis], taps)
               ? GW_ROUTE_SMOOTH_LINES
               : GW_ROUTE_LINES;
}

static gw_route route_of(const gw_job *job, const gw_correlation *part) {
    const int64_t *taps = part->kernel_size, side = gw_max(taps[GW_Y], taps[GW_X]);
    if (taps[GW_Z] > 1)
        return gw_max(side, taps[GW_Z]) <= GW_VOLUME_SIDE && part->output_size[GW_X] >= WARP &&
                       part->output_size[GW_Y] >= FEWEST_LINES
                   ? GW_ROUTE_VOLUME
                   : GW_ROUTE_TILES;
    if (taps[GW_Y] == 1 || taps[GW_X] == 1)
        return route_of_line(job, part);
    if (part->output_size[GW_X] < GW_NARROWEST_STRIP)
        return GW_ROUTE_TILES;
    if (side >= FEWEST_BOX_TAPS && side <= GW_PLANE_BOX_SIDE && taps[GW_X] >= GW_BOX_LEAST_WIDTH &&
        is_flat(part, GW_Y) && is_flat(part, GW_X))
        return GW_ROUTE_BOX;
    return side <= GW_PLANE_SIDE ? GW_ROUTE_PLANE : GW_ROUTE_TILES;
}

static double route_seconds(const gw_job *job, const gw_correlation *part, gw_route route) {
    const int64_t *size = part->output_size;
    const double taps =
        (double)(part->kernel_size[GW_Z] + part->kernel_size[GW_Y] + part->kernel_size[GW_X]);
    const bool box = route == GW_ROUTE_BOX || route == GW_ROUTE_BOX_LINES;
    const int64_t covered[3] = {
        size[GW_Z], size[GW_Y],
        gw_round_up(size[GW_X], route == GW_ROUTE_PLANE || route == GW_ROUTE_BOX ? STRIP : WARP)};
    const int threads = WARP * GW_LINES_WARPS, cells = threads * GW_QUAD;
    const double summed =
        route == GW_ROUTE_SMOOTH_LINES ? GW_LINES_RUN + taps * GW_LINES_NODES / GW_LINES_RUN : taps;
    const double each = GW_ROUTE_CELL_OPERATIONS +
                        summed * (box ? GW_ROUTE_BOX_OPERATIONS : GW_ROUTE_TAP_OPERATIONS);
    return gw_work_seconds(
        job, &(gw_work){.blocks = gw_cell_count(part->layers, covered) / cells,
                        .threads = threads,
                        .operations = cells * each,
                        .bytes = 2 * sizeof(float) * gw_cell_count(part->layers, size)});
}

double gw_route_choose(const gw_job *job, gw_direct_step *step, double tiles_seconds) {
    const gw_correlation *part = &step->problem;
    const bool plain =
        part->real == GW_FLOAT32 && !gw_weighting_is_on(&part->weighting) && !part->deconvolving;
    const gw_route route = plain && isfinite(tiles_seconds) ? route_of(job, part) : GW_ROUTE_TILES;
    step->route = gw_probe_bars(job->probe, KERNELS[route]) ? GW_ROUTE_TILES : route;
    return step->route ? route_seconds(job, part, route) : tiles_seconds;
}

/* With its headroom; 1 along an axis that the stage leaves to another. */
static double tap_of(const gw_correlation *part, const int exponent[3], int axis, int64_t i) {
    return part->factors[axis] ? ldexp(part->factors[axis][i], -exponent[axis]) : 1;
}

gw_status gw_route_keep_taps(const gw_job *job, gw_direct_step *step, const int exponent[3]) {
    const gw_correlation *part = &step->problem;
    /* The factors of one tap are ones, but for their headroom. */
    double rest = 1;
    for (int axis = 0; axis < 3; axis++)
        if (part->kernel_size[axis] == 1)
            rest *= tap_of(part, exponent, axis, 0);
    if (goes_by_lines(step->route)) {
        const int axis = gw_line_axis(part);
        double *table;
        GW_TRY(gw_table_allocate(part->kernel_size[axis], &table));
        for (int64_t i = 0; i < part->kernel_size[axis]; i++)
            table[i] = rest * tap_of(part, exponent, axis, i);
        const gw_status status =
            gw_table_upload(job, &step->line_taps, GW_FLOAT32, table, part->kernel_size[axis]);
        free(table);
        return status;
    }
    for (int axis = step->route == GW_ROUTE_VOLUME ? GW_Z : GW_Y; axis < 3; axis++) {
        const int count = step->factors.count[axis] = (int)part->kernel_size[axis];
        for (int i = 0; i < count; i++)
            step->factors.taps[axis][axis == GW_X ? i : count - 1 - i] =
                (float)tap_of(part, exponent, axis, i);
    }
    return GW_OK;
}

bool gw_suits_march(const gw_stack *stack, bool planes) {
    const double span =
        fabs((double)stack->stride[GW_X]) * (double)stack->size[GW_X] +
        (planes ? fabs((double)stack->stride[GW_Y]) * (double)stack->size[GW_Y] : 0);
    return span < INT32_MAX / 2 && llabs(stack->stride[planes ? GW_Z : GW_Y]) < INT32_MAX &&
           gw_max(stack->size[GW_Z], gw_max(stack->size[GW_Y], stack->size[GW_X])) < INT32_MAX / 2;
}

static bool has_rows(const gw_stack *stack) {
    return gw_stack_fast_axis(stack) == GW_X && gw_stack_colours(stack) == 1 &&
           gw_suits_march(stack, false);
}

gw_route_launch *gw_route_for(const gw_direct_step *step, const gw_operands *operands) {
    const gw_stack *input = &operands->arrays.input, *output = &operands->arrays.output;
    if (step->route == GW_ROUTE_TILES)
        return NULL;
    if (goes_by_lines(step->route))
        return gw_stack_colours(input) == 1 && gw_stack_colours(output) == 1 ? gw_lines_launch
                                                                             : NULL;
    if (gw_dtype_result(input->dtype) != GW_FLOAT32)
        return NULL;
    if (step->route == GW_ROUTE_VOLUME)
        return gw_suits_march(input, true) && gw_suits_march(output, true) ? gw_volume_launch
                                                                           : NULL;
    if (step->route == GW_ROUTE_BOX)
        return has_rows(input) && has_rows(output) ? gw_box_launch : NULL;
    return gw_plane_suits(step, operands) ? gw_plane_launch : NULL;
}
