#include "sample/cpu/boxes.h"

enum {
    BOX_PER_POINT = 12 /* cells; a sparser tile is not worth copying */
};

/* The least and greatest finite positions among the corners of an `affine` tile, before any limit;
 * or else among evenly spread cells, after a limit that moves them. Those that a limit blanks still
 * count, since their neighbours reach the edge. */
static void survey(const gw_sampling *work, const gw_sample_tile *at, bool affine, int axis,
                   double *low, double *high) {
    const int steps = affine ? 1 : work->output.size[GW_Z] > 1 ? 2 : 4;
    const bool as_given = affine || work->limit[axis] == GW_LIMIT_FILL;
    int along[3];
    for (int i = GW_Z; i <= GW_X; i++)
        along[i] = (int)gw_min(at->made.size[i] - 1, steps);
    *low = INFINITY;
    *high = -INFINITY;
    for (int k = 0; k <= along[GW_Z]; k++)
        for (int j = 0; j <= along[GW_Y]; j++)
            for (int i = 0; i <= along[GW_X]; i++) {
                const int index[] = {k, j, i};
                int64_t cell[3];
                for (int a = GW_Z; a <= GW_X; a++)
                    cell[a] = at->made.origin[a] +
                              (index[a] ? (at->made.size[a] - 1) * index[a] / along[a] : 0);
                double found = gw_position(work, at->matrix, axis, cell[0], cell[1], cell[2]);
                found = as_given ? found : gw_limit_position(work, axis, found);
                *low = isfinite(found) && found < *low ? found : *low;
                *high = isfinite(found) && found > *high ? found : *high;
            }
}

/* Whether the box lies inside an RGB or RGBA picture of bytes, and the filter is the linear one. */
static bool holds_pixels(const gw_sampling *work, const gw_sample_tile *at) {
    const gw_stack *input = &work->input;
    bool suits = at->kind == GW_TILE_BOXED && input->dtype == GW_UINT8 && at->made.layers >= 3 &&
                 at->made.layers <= GW_MOST_COLOURS && gw_stack_layer_step(input) == 1 &&
                 input->stride[GW_X] == at->made.layers && work->dims == 2 &&
                 work->filter.taps == 2 && !work->coarse;
    for (int axis = GW_Y; axis <= GW_X; axis++)
        suits &= at->box.origin[axis] >= 0 &&
                 at->box.origin[axis] + at->box.size[axis] <= input->size[axis];
    return suits;
}

static bool meets_limit(const gw_sampling *work, const gw_sample_tile *at) {
    if (!work->limit[GW_X] || !work->matrices.bounded)
        return work->limit[GW_X];
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const double n = (double)work->input.size[axis];
        double low, high;
        survey(work, at, true, axis, &low, &high);
        if (!gw_position_is_inside(low, n, work->slack) ||
            !gw_position_is_inside(high, n, work->slack))
            return true;
    }
    return false;
}

void gw_sample_find_box(const gw_sampling *work, bool picking, gw_sample_tile *at) {
    at->meets_limit = meets_limit(work, at);
    const bool affine =
        work->matrices.bounded && (!at->meets_limit || work->limit[GW_X] == GW_LIMIT_FILL);
    /* An affine tile lies within its corners, but for rounding; the survey of others is a guess. */
    const double margin = affine ? 0.01 : 4, bias = gw_cell_bias(work->filter.taps, 0);
    double cells = 1;
    at->box = (gw_box){.size = {1, 1, 1}, .layers = at->made.layers};
    at->kind = at->layer == GW_OUTSIDE ? GW_TILE_BLANK
               : picking               ? GW_TILE_SCATTERED
                                       : GW_TILE_BOXED;
    for (int axis = 3 - work->dims; axis <= GW_X && at->kind == GW_TILE_BOXED; axis++) {
        const int before = gw_cells_before(work, axis);
        double low, high;
        survey(work, at, affine, axis, &low, &high);
        low = floor(low + bias - margin) - before;
        high = floor(high + bias + margin) - before + work->filter.taps - 1;
        const double n = (double)work->input.size[axis];
        const bool fills =
            work->border.rule[axis] == GW_BOUNDARY_CONSTANT || work->limit[axis] == GW_LIMIT_FILL;
        if (fills && affine && (high < 0 || low >= n))
            at->kind = GW_TILE_BLANK;
        low = fills && low < -work->filter.taps ? -work->filter.taps : low;
        high = fills && high > n + work->filter.taps ? n + work->filter.taps : high;
        if (at->kind == GW_TILE_BOXED &&
            !(high - low + 1 >= work->filter.taps && low > -0x1p50 && high < 0x1p50))
            at->kind = GW_TILE_SCATTERED;
        if (at->kind == GW_TILE_BOXED) {
            at->box.origin[axis] = (int64_t)low;
            at->box.size[axis] = (int64_t)(high - low) + 1;
            cells *= high - low + 1;
        }
    }
    const int64_t points = at->made.size[GW_Z] * at->made.size[GW_Y] * at->made.size[GW_X];
    if (at->kind == GW_TILE_BOXED &&
        cells > (double)gw_min(points * BOX_PER_POINT + GW_MOST_TAPS,
                               gw_min(GW_BOX_CELLS, GW_BOXES_BYTES / gw_element_size(work->real) /
                                                        at->made.layers)))
        at->kind = GW_TILE_SCATTERED;
    at->box.row_pitch = at->box.size[GW_X];
    at->box.plane_pitch = at->kind == GW_TILE_BOXED ? at->box.row_pitch * at->box.size[GW_Y] : 0;
    at->box.layer_pitch = at->box.plane_pitch * at->box.size[GW_Z];
    at->pixels = holds_pixels(work, at);
}

void gw_sample_copy_pixels(const gw_stack *input, const gw_sample_tile *at, char *to) {
    const int64_t bytes = at->box.size[GW_X] * input->stride[GW_X], *origin = at->box.origin;
    const char *from =
        gw_stack_layer(input, at->layer) + gw_stack_offset(input, 0, origin[GW_Y], origin[GW_X]);
    for (int64_t y = 0; y < at->box.size[GW_Y]; y++)
        memcpy(to + y * bytes, from + y * input->stride[GW_Y], bytes);
}

/* The same row of taps for every point: few instructions, so that many cache misses overlap. */
GW_INLINE void gather_row(const char *base, const int64_t *offsets, int count, int64_t step,
                          int taps, int size, int64_t apart, char *restrict to) {
    if (step == size)
        for (int i = 0; i < count; i++)
            memcpy(to + i * apart, base + offsets[i], taps * size);
    else
        for (int i = 0; i < count; i++)
            for (int tap = 0; tap < taps; tap++)
                memcpy(to + i * apart + tap * size, base + offsets[i] + tap * step, size);
}

GW_INLINE void gather_sized(const gw_sampling *work, const char *base, const int64_t *offsets,
                            int count, int size, char *to) {
    const int taps = work->filter.taps, planes = work->dims == 3 ? taps : 1;
    const int64_t step = work->input.stride[GW_X], apart = (int64_t)planes * taps * taps * size;
    for (int k = 0; k < planes; k++)
        for (int j = 0; j < taps; j++, to += taps * size) {
            const char *row = base + gw_stack_offset(&work->input, k, j, 0);
            if (taps == 1)
                gather_row(row, offsets, count, size, 1, size, apart, to);
            else if (taps == 2)
                gather_row(row, offsets, count, step, 2, size, apart, to);
            else if (taps == 4)
                gather_row(row, offsets, count, step, 4, size, apart, to);
            else
                gather_row(row, offsets, count, step, GW_WIDEST_FILTER, size, apart, to);
        }
}

void gw_sample_gather_taps(const gw_sampling *work, const char *base, const int64_t *offsets,
                           int count, char *to) {
    switch (gw_element_size(work->input.dtype)) {
    case 1: gather_sized(work, base, offsets, count, 1, to); break;
    case 2: gather_sized(work, base, offsets, count, 2, to); break;
    case 4: gather_sized(work, base, offsets, count, 4, to); break;
    default: gather_sized(work, base, offsets, count, 8, to); break;
    }
}
