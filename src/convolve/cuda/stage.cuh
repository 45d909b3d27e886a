/* What the kernels of the direct and separable methods share: a tile's rounds, loads and stores. */
#ifndef GW_CONVOLVE_CUDA_STAGE_CUH
#define GW_CONVOLVE_CUDA_STAGE_CUH

#include "convolve/cuda/direct.h"
#include "convolve/cuda/rounds.cuh"
#include "cuda/headroom.h"
#include "cuda/tile.cuh"

/* The table of a layer's kernel. */
template <typename Real>
GW_DEVICE const Real *gw_stage_taps(const gw_stage &stage, int64_t layer) {
    if (!stage.kernel_taps)
        return (const Real *)stage.taps;
    gw_take_digit(layer, stage.kernel_run);
    return (const Real *)stage.taps + gw_take_digit(layer, stage.kernels) * stage.kernel_taps;
}

/* Starts to copy a slice's taps to the start of shared memory. */
template <typename Real>
GW_DEVICE void gw_stage_load_taps(const gw_stage &stage, int slice, int64_t layer = 0) {
    const Real *taps = gw_stage_taps<Real>(stage, layer) + (int64_t)slice * stage.slice_taps;
#pragma unroll 1
    for (int i = threadIdx.x; i < stage.slice_taps && threadIdx.z == 0; i += blockDim.x)
        gw_async_copy(gw_shared<Real>() + i, taps + i);
}

/* Loads what the round correlates. Holds a barrier. */
template <bool WALKS, typename Real>
GW_DEVICE void gw_stage_load(const gw_stage &stage, const gw_operands &operands, gw_round round,
                             const gw_tile<Real> &tile) {
    gw_tile_load<WALKS>(operands.arrays.input, operands.padding, stage.reading, tile);
    if (round != GW_ROUND_PLAIN)
        gw_tile_revise(tile, [&](const gw_walk &walk, Real *cells, int step) {
            gw_round_prepare(operands, walk, round, false, cells, step);
        });
    gw_async_wait_all();
    __syncthreads();
}

template <typename Real>
GW_DEVICE void gw_stage_store(const gw_stage &stage, const gw_operands &operands, gw_round round,
                              const gw_tile<Real> &tile) {
    if (round == GW_ROUND_PLAIN && !operands.arrays.observed.data && !tile.fold)
        return gw_tile_store(operands.arrays.output, stage.writing, tile);
    gw_tile_store(operands.arrays.output, stage.writing, tile,
                  [&](const gw_walk &walk, Real *sums, int step) {
                      return gw_round_finish(operands, walk, round, (Real)0, sums, step);
                  });
}

/* Takes the block's tiles through the rounds that each needs. correlate(corner, round) returns
 * whether the thread's sums are finite, and store(corner, round) then stores them. */
template <typename Correlate, typename Store>
GW_DEVICE void gw_stage_run(const gw_stage &stage, const gw_operands &operands,
                            gw_round first_round, int64_t tiles, Correlate correlate, Store store) {
    if (first_round == GW_ROUND_WEIGHTS && !gw_flag_is_up(operands))
        return;
    gw_round round = first_round;
    unsigned turn = 0;
    const auto index = [&] { return blockIdx.x + (int64_t)gw_fresh(turn) * gridDim.x; };
    const auto corner = [&] {
        gw_corner at = gw_tiling_corner(stage.tiling, index());
        at.layer *= blockDim.z;
        return at;
    };
    for (;; __syncthreads()) {
        const bool finite = correlate(corner(), stage.first ? round : GW_ROUND_PLAIN);
        if (round == GW_ROUND_PLAIN && stage.first && operands.weighting.interpolate &&
            __syncthreads_or(!finite)) {
            gw_flag_raise(operands);
            round = GW_ROUND_VALUES;
            continue;
        }
        store(corner(), stage.last ? round : GW_ROUND_PLAIN);
        if (round == GW_ROUND_VALUES && stage.first && stage.last) {
            round = GW_ROUND_WEIGHTS;
            continue;
        }
        round = first_round;
        turn++;
        if (index() >= tiles)
            return;
    }
}

#endif
