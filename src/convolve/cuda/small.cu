/* Direct correlation with 2D kernels of up to 9x9, in the frame of columns.cuh. The taps are kernel
 * arguments. Memory bounds it up to 5x5, and arithmetic beyond. */
#include "convolve/cuda/direct.h"
#include "cuda/columns.cuh"

template <typename Real>
using shape = gw_columns_shape<Real, GW_SMALL_SIDE>;

template <typename Real>
struct small_filter {
    Real column[GW_SMALL_SIDE][GW_SMALL_SIDE];
    gw_headroom<Real> headroom;
    gw_weighting weighting;
};

/* Correlates what `value_of` makes of each cell. */
template <typename Real, int ROWS, typename Map>
GW_DEVICE void correlate(const gw_columns &frame, const small_filter<Real> &filter,
                         const Real *cells, Real (&sums)[ROWS], Map value_of) {
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        sums[i] = -(Real)0;
#pragma unroll 1
    for (int x = 0; x < frame.width; x++)
        gw_column_add<shape<Real>>(cells + x, filter.column[x], frame.height, sums, value_of);
}

/* The same for the cells as they are. A loop for every two heights spares a test at each tap. */
template <int HEIGHT = GW_SMALL_SIDE, typename Real, int ROWS>
GW_DEVICE void correlate_plainly(const gw_columns &frame, const small_filter<Real> &filter,
                                 const Real *cells, Real (&sums)[ROWS]) {
    if constexpr (HEIGHT > 3)
        if (frame.height <= HEIGHT - 2)
            return correlate_plainly<HEIGHT - 2>(frame, filter, cells, sums);
#pragma unroll 1
    for (int x = 0; x < frame.width; x++)
        gw_column_add<shape<Real>, HEIGHT, (HEIGHT > 3 ? HEIGHT - 1 : 1)>(
            cells + x, filter.column[x], frame.height, sums, gw_as_it_is());
}

/* Forms and stores the thread's outputs without their non-finite inputs, a few at a time so that
 * their sums and weights fit the same registers. */
template <typename Real>
GW_DEVICE void interpolate(const gw_columns &frame, const small_filter<Real> &filter,
                           const gw_column<shape<Real>> &own) {
    constexpr int ROWS = shape<Real>::ROWS / 4;
    const Real total = (Real)filter.weighting.total, least = (Real)filter.weighting.least;
    const gw_corner at =
        gw_column_first<shape<Real>>(gw_column_tile<shape<Real>>(frame, own.first_layer).corner);
    const int64_t stride = frame.output.stride[frame.turned ? GW_X : GW_Y];
    char *to = gw_cell_at(frame.output, frame.turned ? gw_corner{at.layer, at.z, at.x, at.y} : at);
#pragma unroll 1
    for (int top = 0; top < own.count; top += ROWS) {
        const Real *cells = own.cells + top * shape<Real>::PITCH;
        Real sums[ROWS], weights[ROWS];
        correlate(frame, filter, cells, sums, [](Real cell) { return isfinite(cell) ? cell : 0; });
        correlate(frame, filter, cells, weights, [](Real cell) { return (Real)isfinite(cell); });
#pragma unroll
        for (int i = 0; i < ROWS; i++, to += stride)
            if (top + i < own.count)
                gw_store(frame.output, to,
                         filter.headroom.restore(gw_weighting_result(
                             sums[i], weights[i] * filter.headroom.scale, total, least)));
    }
}

template <typename Real>
static __global__ void GW_BOUNDS(GW_COLUMNS_MOST_THREADS, sizeof(Real) == 4 ? 3 : 2)
    small_kernel(GW_PARAMETER gw_columns frame, GW_PARAMETER small_filter<Real> filter,
                 int64_t first_layer) {
    const auto own = gw_column_load<shape<Real>>(frame, first_layer);
    Real sums[shape<Real>::ROWS] = {};
    if (own.count > 0)
        correlate_plainly(frame, filter, own.cells, sums);
    if (filter.weighting.interpolate && __syncthreads_or(!gw_all_finite(sums)))
        return interpolate(frame, filter, own);
    filter.headroom.restore(sums);
    gw_column_store(frame, own, sums);
}

template <typename Real>
static gw_status launch(const gw_job *job, const gw_small_taps *taps, const gw_operands *operands) {
    gw_columns frame = {operands->arrays.input, operands->arrays.output, operands->padding,
                        taps->height, taps->width};
    small_filter<Real> filter = {
        {}, gw_headroom<Real>::from(taps->exponent, taps->magnitude), operands->weighting};
    const bool turned = gw_columns_turn(&frame);
    for (int x = 0; x < taps->width; x++)
        for (int y = 0; y < taps->height; y++)
            filter.column[turned ? y : x][turned ? x : y] = (Real)taps->column[x][y];
    return gw_columns_launch<shape<Real>>(job, GW_SMALL_KERNEL, small_kernel<Real>, frame, filter);
}

gw_status gw_small_launch(const gw_job *job, gw_dtype real, const gw_small_taps *taps,
                          const gw_operands *operands) {
    return real == GW_FLOAT32 ? launch<float>(job, taps, operands)
                              : launch<double>(job, taps, operands);
}
