#include "convolve/cpu/rows.h"

enum {
    SEGMENT = 512 /* cells of observed data converted, or of sums mended, at a time */
};

/* Taps that sum to 1 may come to this much more once they and their sum are rounded. */
static const double ROUNDING = 1e-5;

void gw_rows_load(const gw_rows *rows, const gw_patch *inputs, real *values) {
    const gw_stack *input = &rows->arrays->input;
    GW_REAL_NAME(gw_tiles).load_box(input, gw_stack_layer(input, inputs->layer),
                                    &rows->problem->border, &inputs->box, values);
}

/* Magnitudes are ordered as their bits are, with infinity and then NaN on top. */
GW_INLINE vint larger_bits(vint peak, vreal values) {
    const vint bits = (vint)values & ~(vint)vsplat((real)-0.0);
    vint larger;
    for (int lane = 0; lane < GW_LANES; lane++)
        larger[lane] = peak[lane] > bits[lane] ? peak[lane] : bits[lane];
    return larger;
}

GW_INLINE vint visit(vint peak, const real *from, real *copy, int64_t x) {
    const vreal values = vload(from + x);
    if (copy)
        vstore(copy + x, values);
    return larger_bits(peak, values);
}

/* Takes a row into `peak`, copying it too if there is a `copy`; that needs a whole vector. */
GW_INLINE vint scan_row(vint peak, const real *from, real *copy, int64_t width) {
    vint second = {0}; /* two chains keep up with the loads */
    int64_t x = 0;
    for (; x + 2 * GW_LANES <= width; x += 2 * GW_LANES) {
        peak = visit(peak, from, copy, x);
        second = visit(second, from, copy, x + GW_LANES);
    }
    for (; x < width && width >= GW_LANES; x += GW_LANES)
        peak = visit(peak, from, copy, gw_min(x, width - GW_LANES));
    for (; x < width; x++)
        peak = larger_bits(peak, vsplat(from[x]));
    return larger_bits(peak, (vreal)second);
}

static vint scan_box(vint peak, const gw_box *box, const real *values) {
    FOR_EACH_ROW(at, box) {
        peak = scan_row(peak, values + at, NULL, box->size[GW_X]);
    }
    return peak;
}

static real largest_lane(vint peak) {
    real_int bits = 0;
    for (int lane = 0; lane < GW_LANES; lane++)
        bits = peak[lane] > bits ? peak[lane] : bits;
    real magnitude;
    memcpy(&magnitude, &bits, sizeof bits);
    return magnitude;
}

real gw_rows_peak(const gw_box *box, const real *values) {
    return largest_lane(scan_box((vint){0}, box, values));
}

/* Loads and scans columns from..to of a patch. */
static vint load_columns(const gw_rows *rows, gw_patch inputs, int64_t from, int64_t to,
                         real *values, vint peak) {
    if (from == to)
        return peak;
    inputs.box.origin[GW_X] += from;
    inputs.box.size[GW_X] = to - from;
    gw_rows_load(rows, &inputs, values + from);
    return scan_box(peak, &inputs.box, values + from);
}

real gw_rows_load_peak(const gw_rows *rows, const gw_patch *inputs, real *values) {
    const gw_stack *input = &rows->arrays->input;
    const gw_box *box = &inputs->box;
    const int64_t *at = box->origin, width = box->size[GW_X];
    const int64_t first = gw_max(-at[GW_X], 0), end = gw_min(input->size[GW_X] - at[GW_X], width);
    const bool one_plane = box->layers <= 1 && box->size[GW_Z] == 1;
    const bool rows_inside = at[GW_Z] >= 0 && at[GW_Z] < input->size[GW_Z] && at[GW_Y] >= 0 &&
                             at[GW_Y] + box->size[GW_Y] <= input->size[GW_Y];
    vint peak = {0};
    if (!one_plane || !rows_inside || end - first < 8 * GW_LANES ||
        !gw_stack_has_plain_rows(input, GW_REAL_DTYPE, sizeof(real)))
        return largest_lane(load_columns(rows, *inputs, 0, width, values, peak));
    const char *corner = gw_stack_layer(input, inputs->layer) +
                         gw_stack_offset(input, at[GW_Z], at[GW_Y], at[GW_X] + first);
    for (int64_t y = 0; y < box->size[GW_Y]; y++)
        peak = scan_row(peak, (const real *)(corner + y * input->stride[GW_Y]),
                        values + y * box->row_pitch + first, end - first);
    peak = load_columns(rows, *inputs, 0, first, values, peak);
    return largest_lane(load_columns(rows, *inputs, end, width, values, peak));
}

GW_INLINE void weigh_row(bool interpolate, bool masked, int64_t count, real *restrict values,
                         real *restrict weights) {
    for (int64_t x = 0; x < count; x++) {
        const real value = values[x];
        const bool kept = RULE(gw_weighting_keeps)(interpolate, value, masked ? weights[x] : 1);
        values[x] = kept ? value : 0;
        weights[x] = kept ? 1 : 0;
    }
}

void gw_rows_weigh(const gw_rows *rows, const gw_patch *inputs, real *values, real *weights) {
    const gw_box *box = &inputs->box;
    const gw_weighting *weighting = &rows->problem->weighting;
    if (weighting->masked) {
        const gw_stack *mask = &rows->arrays->mask;
        gw_border border = rows->problem->border;
        border.fill = 1;
        GW_REAL_NAME(gw_tiles).load_box(mask, gw_stack_layer(mask, inputs->layer), &border, box,
                                        weights);
    }
    FOR_EACH_ROW(at, box) {
        if (!weighting->masked)
            weigh_row(true, false, box->size[GW_X], values + at, weights + at);
        else if (weighting->interpolate)
            weigh_row(true, true, box->size[GW_X], values + at, weights + at);
        else
            weigh_row(false, true, box->size[GW_X], values + at, weights + at);
    }
}

static void divide_by_weights(const gw_weighting *weighting, int64_t count, real *restrict sums,
                              const real *restrict weights) {
    const real total = (real)weighting->total, least = (real)weighting->least;
    for (int64_t x = 0; x < count; x++)
        sums[x] = RULE(gw_weighting_result)(sums[x], weights[x], total, least);
}

/* A result that passes the limit of the problem's type only by rounding stops at it. */
static void rescale(const gw_correlation *problem, int64_t count, real *sums, real scale) {
    const real limit = problem->real == GW_FLOAT64 ? (real)DBL_MAX : FLT_MAX;
    const real reach = (real)(limit / scale * (1 + ROUNDING));
    for (int64_t x = 0; x < count; x++) {
        const real sum = sums[x], result = sum * scale;
        const real stopped = result > limit ? limit : result < -limit ? -limit : result;
        sums[x] = ((sum <= reach) & (sum >= -reach)) ? stopped : result;
    }
}

void gw_rows_restore(const gw_rows *rows, const gw_box *box, real *sums, const real *weights,
                     real scale) {
    if (!weights && scale == 1)
        return;
    FOR_EACH_ROW(at, box) {
        if (weights)
            divide_by_weights(&rows->problem->weighting, box->size[GW_X], sums + at, weights + at);
        if (scale > 1)
            rescale(rows->problem, box->size[GW_X], sums + at, scale);
        else
            gw_rows_amplify(sums + at, box->size[GW_X], scale);
    }
}

static void take_ratios(const gw_correlation_arrays *arrays, const char *at, int64_t count,
                        real *sums, real roundoff) {
    const gw_stack *stack = &arrays->observed;
    const real background = (real)arrays->background;
    real observed[SEGMENT];
    for (int64_t from = 0; from < count; from += SEGMENT, sums += SEGMENT) {
        const int64_t length = gw_min(SEGMENT, count - from);
        GW_REAL_NAME(gw_tiles).load_row(stack, at + from * stack->stride[GW_X], length, observed);
        for (int64_t x = 0; x < length; x++)
            sums[x] = RULE(gw_deconvolve_ratio)(observed[x], sums[x], background, roundoff);
    }
}

/* Adds a row of up to SEGMENT taps, but for its zeros. `inputs` are those under its first. */
static void add_without_zeros(const gw_rows *rows, gw_patch inputs, const double *taps,
                              int64_t count, real *restrict sums) {
    const int64_t width = inputs.box.size[GW_X];
    real cells[2 * SEGMENT];
    bool loaded = false;
    inputs.box.size[GW_X] += count - 1;
    for (int64_t i = 0; i < count; i++) {
        if (taps[i] == 0)
            continue;
        if (!loaded)
            gw_rows_load(rows, &inputs, cells);
        loaded = true;
        for (int64_t x = 0; x < width; x++)
            sums[x] += (real)taps[i] * cells[x + i];
    }
}

/* Forms the non-finite sums of up to SEGMENT outputs in a row again, without the zero taps. */
static void mend_segment(const gw_rows *rows, gw_patch outputs, real *sums) {
    const gw_correlation *problem = rows->problem;
    const int64_t *size = problem->kernel_size;
    int64_t first = 0, end = outputs.box.size[GW_X];
    while (first < end && isfinite(sums[first]))
        first++;
    while (first < end && isfinite(sums[end - 1]))
        end--;
    real fresh[SEGMENT] = {0};
    outputs.box.size[GW_X] = end - first;
    for (int64_t row = 0; row < size[GW_Z] * size[GW_Y] && first < end; row++) {
        for (int64_t i = 0; i < size[GW_X]; i += SEGMENT) {
            const int64_t offset[3] = {row / size[GW_Y], row % size[GW_Y], first + i};
            gw_patch inputs = outputs;
            for (int axis = 0; axis < 3; axis++)
                inputs.box.origin[axis] += problem->origin[axis] + offset[axis];
            add_without_zeros(rows, inputs, problem->taps + row * size[GW_X] + i,
                              gw_min(SEGMENT, size[GW_X] - i), fresh);
        }
    }
    for (int64_t x = first; x < end; x++)
        sums[x] = isfinite(sums[x]) ? sums[x] : fresh[x - first];
}

static void mend(const gw_rows *rows, const gw_patch *outputs, real *results) {
    const gw_box *box = &outputs->box;
    const int64_t *at = box->origin, *size = box->size;
    for (int64_t row = 0; row < gw_max(box->layers, 1) * size[GW_Z] * size[GW_Y]; row++) {
        const int64_t y = row % size[GW_Y], z = row / size[GW_Y] % size[GW_Z];
        const int64_t layer = row / size[GW_Y] / size[GW_Z];
        real *sums = results + layer * box->layer_pitch + z * box->plane_pitch + y * box->row_pitch;
        for (int64_t x = 0; x < size[GW_X]; x += SEGMENT) {
            const gw_box segment = {.origin = {at[GW_Z] + z, at[GW_Y] + y, at[GW_X] + x},
                                    .size = {1, 1, gw_min(SEGMENT, size[GW_X] - x)}};
            if (!isfinite(gw_rows_peak(&segment, sums + x)))
                mend_segment(rows, (gw_patch){outputs->layer + layer, segment}, sums + x);
        }
    }
}

static void flush(const gw_box *box, real *results, real roundoff) {
    FOR_EACH_ROW(at, box) {
        for (int64_t x = 0; x < box->size[GW_X]; x++)
            results[at + x] = RULE(gw_flush)(results[at + x], roundoff);
    }
}

void gw_rows_store(const gw_rows *rows, const gw_patch *outputs, real *results, real roundoff) {
    const gw_stack *observed = &rows->arrays->observed, *output = &rows->arrays->output;
    const gw_box *box = &outputs->box;
    const int64_t *at = box->origin;
    if (rows->problem->flushes && roundoff > 0)
        flush(box, results, roundoff);
    if (rows->problem->skips_zeros && !isfinite(gw_rows_peak(box, results)))
        mend(rows, outputs, results);
    for (int layer = 0; observed->data && layer < box->layers; layer++)
        for (int64_t y = 0; y < box->size[GW_Y]; y++)
            take_ratios(rows->arrays,
                        gw_stack_layer(observed, outputs->layer + layer) +
                            gw_stack_offset(observed, at[GW_Z], at[GW_Y] + y, at[GW_X]),
                        box->size[GW_X], results + layer * box->layer_pitch + y * box->row_pitch,
                        roundoff);
    GW_REAL_NAME(gw_tiles).store_box(output, gw_stack_layer(output, outputs->layer), box, results);
}
