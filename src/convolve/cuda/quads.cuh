/* The inner loop of a direct correlation: a thread's 4x4 sums, from inputs and taps in shared
 * memory. */
#ifndef GW_CONVOLVE_CUDA_QUADS_CUH
#define GW_CONVOLVE_CUDA_QUADS_CUH

#include "convolve/cuda/direct.h"
#include "cuda/kernel.cuh"

template <typename Real>
struct alignas(GW_VECTOR_BYTES) gw_quad {
    Real at[GW_QUAD];
};

/* The taps of a row that one window serves: what fits in registers. */
template <typename Real>
constexpr int GW_WIDEST = sizeof(Real) == sizeof(float) ? 8 : 4;

template <int COUNT, typename Real>
GW_DEVICE void gw_read_quads(gw_quad<Real> (&to)[COUNT], const Real *from) {
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        to[i] = ((const gw_quad<Real> *)from)[i];
}

/* Adds `height` rows of WIDTH taps. The window's rows take turns as its top. */
template <int WIDTH, typename Real>
GW_DEVICE void gw_add_columns(const Real *inputs, int pitch, const Real *taps, int tap_pitch,
                              int height, gw_quad<Real> (&sums)[GW_QUAD]) {
    gw_quad<Real> window[GW_QUAD][(WIDTH + 2 * GW_QUAD - 2) / GW_QUAD];
    gw_quad<Real> weights[(WIDTH + GW_QUAD - 1) / GW_QUAD];
#pragma unroll
    for (int row = 0; row < GW_QUAD - 1; row++, inputs += pitch)
        gw_read_quads(window[row], inputs);
#pragma unroll 1
    for (;;) {
#pragma unroll
        for (int top = 0; top < GW_QUAD; top++, inputs += pitch, taps += tap_pitch) {
            gw_read_quads(weights, taps);
            gw_read_quads(window[(top + GW_QUAD - 1) % GW_QUAD], inputs);
#pragma unroll
            for (int row = 0; row < GW_QUAD; row++)
#pragma unroll
                for (int tap = 0; tap < WIDTH; tap++)
#pragma unroll
                    for (int x = 0; x < GW_QUAD; x++)
                        sums[row].at[x] += weights[tap / GW_QUAD].at[tap % GW_QUAD] *
                                           window[(top + row) % GW_QUAD][(x + tap) / GW_QUAD]
                                               .at[(x + tap) % GW_QUAD];
            if (--height == 0)
                return;
        }
    }
}

/* gw_add_columns() for a width from LEAST to MOST. */
template <int LEAST, int MOST, typename Real>
GW_DEVICE void gw_add_some_columns(int width, const Real *inputs, int pitch, const Real *taps,
                                   int tap_pitch, int height, gw_quad<Real> (&sums)[GW_QUAD]) {
    constexpr int HALF = (LEAST + MOST) / 2;
    if constexpr (LEAST == MOST)
        gw_add_columns<MOST>(inputs, pitch, taps, tap_pitch, height, sums);
    else if (width <= HALF)
        gw_add_some_columns<LEAST, HALF>(width, inputs, pitch, taps, tap_pitch, height, sums);
    else
        gw_add_some_columns<HALF + 1, MOST>(width, inputs, pitch, taps, tap_pitch, height, sums);
}

template <typename Real>
GW_DEVICE void gw_add_taps(const Real *inputs, int pitch, const Real *taps, int tap_pitch,
                           int height, int width, gw_quad<Real> (&sums)[GW_QUAD]) {
#pragma unroll 1
    for (int x = 0; x < width; x += GW_WIDEST<Real>)
        gw_add_some_columns<1, GW_WIDEST<Real>>(width - x, inputs + x, pitch, taps + x, tap_pitch,
                                                height, sums);
}

#endif
