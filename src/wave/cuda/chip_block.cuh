/* What the workers and helpers of a block in chip.cu share. */
#ifndef GW_WAVE_CUDA_CHIP_BLOCK_CUH
#define GW_WAVE_CUDA_CHIP_BLOCK_CUH

#include "cuda/tiling.cuh"
#include "wave/cuda/cells.cuh"
#include "wave/cuda/chip.h"

enum {
    WORKERS = GW_WAVE_CHIP_WORKERS,
    HELPERS = 128,
    LANES = GW_WAVE_CHIP_LANES,
    STRIP = GW_WAVE_CHIP_STRIP
};

typedef gw_vector<float> Vector;
typedef gw_wave_chip_tile Tile;
typedef gw_wave_scheme<float> Scheme;

template <int R>
using shape = gw_march_shape<float, 2, R, 1, 1, 1>;

/* Blocks count tiles along x and z, and then shots from the first. */
struct launching {
    int first_shot, tiles;
    int64_t first, last;
};

/* A step's arrays in global memory, at the shot's cell 0. */
struct arrays {
    float *next, *kept;
    const float *fed;
    bool sums; /* its new field adds to the energy or the image */
};

/* What is the same for all threads, and so not worth their registers. */
struct head {
    Tile tile;
    arrays steps[2]; /* by parity */
};

static_assert(sizeof(head) <= GW_WAVE_CHIP_HEAD * sizeof(Vector), "the fields follow it");

/* __syncthreads(), for warps that come to it from different places. All meet twice in step s.
 * Between the two, helpers write the halo of field s, and workers read only their tile's own cells
 * and `steps` of s - 1. From the second to the next step's first, helpers write only `steps` of
 * s + 1, and workers read those of s. A transposed step has a third meeting, amid its layers. */
GW_DEVICE void meet_in_block() {
    __barrier_sync(0);
}

/* Where the field after `step` steps has the tile's vector (0, 0) in shared memory. */
template <int R>
GW_DEVICE Vector *held_field(const Tile &tile, int64_t step) {
    return gw_shared<Vector>() + GW_WAVE_CHIP_HEAD + ((int)step & 1) * tile.field + R * tile.pitch +
           1;
}

template <bool BACK>
GW_DEVICE float *global_field(const gw_wave_grid &grid, int shot, int64_t step) {
    return (float *)grid.field[step & 1] +
           shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
}

#endif
