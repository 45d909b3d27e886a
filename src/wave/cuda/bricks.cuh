/* How the kernels that read their neighbours through the caches divide a group of shots. A block
 * takes a brick of cells at a time: flat in 2D, and in 3D a few planes deep, so that the first
 * cache serves neighbours along z too. Planes are counted on through the shots. */
#ifndef GW_WAVE_CUDA_BRICKS_CUH
#define GW_WAVE_CUDA_BRICKS_CUH

#include "cuda/tiling.cuh"
#include "wave/cuda/cells.cuh"

enum {
    GW_WAVE_BRICK_SHIFT = 8,
    GW_WAVE_BRICK_THREADS = 1 << GW_WAVE_BRICK_SHIFT
};

struct gw_wave_bricks {
    gw_divisor across, down, planes; /* bricks along x and y, and planes to a shot */
    int shift_x, shift_y;            /* a brick has two to these powers of threads */
    unsigned count;
};

/* For threads with `lanes` cells each. */
static gw_wave_bricks gw_wave_bricks_of(const gw_wave_grid *grid, int lanes) {
    const int shift_x = lanes == 1 ? 5 : 4; /* narrower bricks waste part of each cache line */
    const int shift_y = grid->ndim == 2 ? 0 : 6 - shift_x;
    const int64_t planes = grid->updated[1] - grid->updated[0];
    const int64_t across = gw_divide_up(grid->size[GW_X], lanes << shift_x);
    const int64_t down = gw_divide_up(grid->size[GW_Y], 1 << shift_y);
    const int64_t deep =
        gw_divide_up(planes * grid->shots, GW_WAVE_BRICK_THREADS >> (shift_x + shift_y));
    return {gw_divisor_make(across),
            gw_divisor_make(down),
            gw_divisor_make(planes),
            shift_x,
            shift_y,
            (unsigned)(across * down * deep)};
}

/* Sets the thread's first cell in a brick. False if that lies outside the shots. */
template <int LANES>
GW_DEVICE bool gw_wave_find(const gw_wave_grid &grid, const gw_wave_bricks &bricks, unsigned brick,
                            gw_wave_at &at) {
    const unsigned row = threadIdx.x >> bricks.shift_x, plane = row >> bricks.shift_y;
    at.x = (((gw_take_digit(brick, bricks.across) - row) << bricks.shift_x) + threadIdx.x) * LANES;
    at.y = ((gw_take_digit(brick, bricks.down) - plane) << bricks.shift_y) + row;
    brick = (brick << (GW_WAVE_BRICK_SHIFT - bricks.shift_x - bricks.shift_y)) + plane;
    at.z = grid.updated[0] + gw_take_digit(brick, bricks.planes);
    at.shot = brick;
    return at.shot < grid.shots && at.y < grid.size[GW_Y] && at.x < grid.size[GW_X];
}

#endif
