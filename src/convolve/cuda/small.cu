/* Direct float32 correlation with 2D kernels of up to 9x9, in the frame of columns.cuh. The taps
 * are kernel arguments. Memory bounds it up to 7x7, and arithmetic beyond. */
#include "convolve/cuda/direct.h"
#include "cuda/columns.cuh"

typedef gw_columns_shape<float, GW_SMALL_SIDE> shape;

enum {
    HOLED_ROWS = shape::ROWS / 2 /* their sums and weights then fit the same registers */
};

/* Correlates what `value_of` makes of each cell. */
template <int ROWS, typename Map>
GW_DEVICE void correlate(const gw_columns &frame, const gw_small_taps &taps, const float *cells,
                         float (&sums)[ROWS], Map value_of) {
#pragma unroll
    for (int i = 0; i < ROWS; i++)
        sums[i] = -0.0F;
#pragma unroll 1
    for (int x = 0; x < frame.width; x++)
        gw_column_add<shape>(cells + x, taps.column[x], frame.height, sums, value_of);
}

/* Forms and stores the thread's outputs without their non-finite inputs. */
GW_DEVICE void interpolate(const gw_columns &frame, const gw_small_taps &taps,
                           const gw_headroom<float> &headroom, const gw_weighting &weighting,
                           const gw_column<shape> &own) {
    char *to = gw_cell_at(frame.output, own.first);
#pragma unroll 1
    for (int top = 0; top < own.count; top += HOLED_ROWS) {
        const float *cells = own.cells + top * shape::PITCH;
        float sums[HOLED_ROWS], weights[HOLED_ROWS];
        correlate(frame, taps, cells, sums,
                  [](float cell) { return gw_weighting_keeps(true, cell, 1.0F) ? cell : 0; });
        correlate(frame, taps, cells, weights,
                  [](float cell) { return (float)gw_weighting_keeps(true, cell, 1.0F); });
#pragma unroll
        for (int i = 0; i < HOLED_ROWS; i++, to += frame.output.stride[GW_Y])
            if (top + i < own.count)
                gw_store(frame.output, to,
                         headroom.restore(gw_weighting_result(sums[i], weights[i] * headroom.scale,
                                                              (float)weighting.total,
                                                              (float)weighting.least)));
    }
}

static __global__ void GW_BOUNDS(GW_COLUMNS_MOST_THREADS, 3)
    small_kernel(GW_PARAMETER gw_columns frame, GW_PARAMETER gw_small_taps taps,
                 GW_PARAMETER gw_headroom<float> headroom, GW_PARAMETER gw_weighting weighting,
                 int64_t first_tile) {
    const gw_column<shape> own = gw_column_load<shape>(frame, first_tile);
    float sums[shape::ROWS] = {};
    if (own.count > 0)
        correlate(frame, taps, own.cells, sums, gw_as_it_is());
    if (weighting.interpolate && __syncthreads_or(!gw_all_finite(sums)))
        return interpolate(frame, taps, headroom, weighting, own);
#pragma unroll
    for (int i = 0; i < shape::ROWS; i++)
        sums[i] = headroom.restore(sums[i]);
    gw_column_store(frame, own, sums);
}

gw_status gw_small_launch(const gw_job *job, const gw_small_taps *taps,
                          const gw_operands *operands) {
    const gw_columns frame = {operands->arrays.input, operands->arrays.output, operands->padding,
                              taps->height, taps->width};
    return gw_columns_launch<shape>(job, GW_SMALL_KERNEL, small_kernel, frame, *taps,
                                    gw_headroom<float>::from(taps->exponent), operands->weighting);
}
