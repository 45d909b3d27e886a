/* Sampling along any number of axes, one output cell at a time and in float64, on either device. */
#ifndef GW_SAMPLE_ND_H
#define GW_SAMPLE_ND_H

#include "sample/backend.h"

typedef struct gw_nd_sampling {
    gw_view input, output;
    gw_view coords; /* without data, `matrix` gives the positions */
    double matrix[GW_MAX_AXES][GW_MAX_AXES + 1];
    gw_interpolant filter;
    gw_boundary rule;
    gw_limit limit;
    int margin; /* cells that the input has before position 0 */
    double fill, slack;
} gw_nd_sampling;

GW_BEGIN_C
gw_status gw_sample_nd_cuda(const gw_job *job, const gw_nd_sampling *work);
GW_END_C

/* The taps along one axis that lie inside the input and have a weight. */
typedef struct gw_nd_taps {
    int count;
    int64_t offset[GW_WIDEST_FILTER];
    double weight[GW_WIDEST_FILTER];
} gw_nd_taps;

GW_INLINE double gw_nd_position(const gw_nd_sampling *work, int axis, const int64_t *index) {
    const gw_view *coords = &work->coords;
    const int ndim = work->output.ndim;
    if (!coords->data) {
        double position = work->matrix[axis][ndim];
        for (int i = 0; i < ndim; i++)
            position += work->matrix[axis][i] * (double)index[i];
        return position;
    }
    const char *at = (const char *)coords->data + axis * coords->strides[0];
    for (int i = 0; i < ndim; i++)
        at += index[i] * coords->strides[i + 1];
    return gw_load_double(at, coords->dtype, coords->swapped);
}

/* Returns the weight of the taps that have the fill value. */
GW_INLINE double gw_nd_find_taps(const gw_nd_sampling *work, int axis, double position,
                                 gw_nd_taps *taps) {
    const int64_t n = work->input.shape[axis];
    const double at = gw_apply_limit(work->limit, work->rule, n, position, work->slack);
    taps->count = 0;
    if (!isfinite(at))
        return 1;
    const double cell = floor(at + gw_cell_bias(work->filter.taps, work->slack));
    const int64_t first =
        gw_cell_index(cell, work->rule, n) - gw_taps_before(work->filter.taps) + work->margin;
    double weights[GW_WIDEST_FILTER], outside = 0;
    gw_weigh_taps(work->filter, gw_cell_fraction(at, cell, work->slack), weights);
    for (int i = 0; i < work->filter.taps; i++) {
        const int64_t index = gw_boundary_index(work->rule, first + i, n);
        outside += index == GW_OUTSIDE ? weights[i] : 0;
        taps->offset[taps->count] = index * work->input.strides[axis];
        taps->weight[taps->count] = weights[i];
        taps->count += index != GW_OUTSIDE && weights[i] != 0;
    }
    return outside;
}

/* Steps through the rows of taps as an odometer does, with a partial sum for each axis. */
GW_INLINE double gw_nd_blend(const gw_view *input, int last, gw_dtype dtype,
                             const gw_nd_taps *taps) {
    const char *row = (const char *)input->data;
    int tap[GW_MAX_AXES] = {0};
    double sums[GW_MAX_AXES] = {0};
    for (int axis = 0;;) {
        for (; axis < last; axis++)
            row += taps[axis].offset[tap[axis]];
        double sum = 0;
        for (int i = 0; i < taps[last].count; i++)
            sum += taps[last].weight[i] *
                   gw_load_double(row + taps[last].offset[i], dtype, input->swapped);
        for (axis = last - 1; axis >= 0; axis--) {
            sums[axis] += taps[axis].weight[tap[axis]] * sum;
            row -= taps[axis].offset[tap[axis]];
            if (++tap[axis] < taps[axis].count)
                break;
            sum = sums[axis];
            sums[axis] = 0;
            tap[axis] = 0;
        }
        if (axis < 0)
            return sum;
    }
}

GW_INLINE double gw_nd_value(const gw_nd_sampling *work, const int64_t *index) {
    gw_nd_taps taps[GW_MAX_AXES];
    const int last = work->input.ndim > 1 ? work->input.ndim - 1 : 0;
    double filled = 0;
    for (int axis = 0; axis <= last; axis++) {
        const double position = gw_nd_position(work, axis, index);
        filled += (1 - filled) * gw_nd_find_taps(work, axis, position, &taps[axis]);
        if (taps[axis].count == 0)
            return work->fill;
    }
    const gw_dtype dtype = work->input.dtype;
    const double sum = dtype == GW_FLOAT32   ? gw_nd_blend(&work->input, last, GW_FLOAT32, taps)
                       : dtype == GW_FLOAT64 ? gw_nd_blend(&work->input, last, GW_FLOAT64, taps)
                                             : gw_nd_blend(&work->input, last, dtype, taps);
    return filled != 0 ? sum + filled * work->fill : sum;
}

/* Makes the output's nth cell in C order. */
GW_INLINE void gw_nd_make_cell(const gw_nd_sampling *work, int64_t nth) {
    const gw_view *output = &work->output;
    char *to = (char *)output->data;
    int64_t index[GW_MAX_AXES];
    for (int axis = output->ndim - 1; axis >= 0; nth /= output->shape[axis--]) {
        index[axis] = nth % output->shape[axis];
        to += index[axis] * output->strides[axis];
    }
    const double value = gw_nd_value(work, index);
    gw_store_double(to, output->dtype, output->swapped,
                    gw_dtype_is_float(output->dtype)
                        ? value
                        : gw_round_away_f64(value, output->dtype == GW_BOOL));
}

#endif
