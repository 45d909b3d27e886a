/* The helpers of chip.cu: they feed, record, meet the shot's other blocks and fetch the halo. */
#ifndef GW_WAVE_CUDA_CHIP_HELPERS_CUH
#define GW_WAVE_CUDA_CHIP_HELPERS_CUH

#include "wave/cuda/chip_block.cuh"
#include "wave/cuda/points.cuh"

/* A helper's share of the vectors around the tile. */
struct halo {
    static constexpr int COPIES = GW_WAVE_CHIP_HALO / HELPERS;
    int from[COPIES], to[COPIES]; /* a cell of the shot, or -1; a vector of the held field */
};

template <int R>
GW_DEVICE halo find_halo(const gw_wave_grid &grid, const Tile &tile) {
    const int rows = tile.size[GW_Z], across = tile.size[GW_X];
    halo own;
#pragma unroll
    for (int k = 0; k < own.COPIES; k++) {
        const int i = threadIdx.x - WORKERS + k * HELPERS;
        int row = i / 2, column = i % 2 ? across : -1;
        if (row >= rows) {
            const int line = gw_small_quotient(i - 2 * rows, across);
            column = i - 2 * rows - line * across;
            row = line - R + (line < R ? 0 : rows);
        }
        const int z = tile.first[GW_Z] + row, x = (tile.first[GW_X] + column) * LANES;
        const bool wanted = row < rows + R && (unsigned)z < (unsigned)grid.size[GW_Z] &&
                            (unsigned)x < (unsigned)grid.width;
        own.from[k] = wanted ? z * (int)grid.plane + x : -1;
        own.to[k] = row * tile.pitch + column;
    }
    return own;
}

/* A barrier's two halves. All that a block wrote before the first, others see after the second. */
GW_DEVICE void arrive(unsigned *count) {
    asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(count) : "memory");
}

GW_DEVICE void await(const unsigned *count, unsigned expected) {
    for (unsigned seen = 0; seen < expected;)
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
}

/* The shot's row of the history for a step, or NULL. */
GW_DEVICE float *history_of(const gw_wave_grid &grid, int shot, int64_t step) {
    const int64_t row = gw_wave_history_row(&grid, step);
    return row < 0 ? NULL
                   : (float *)grid.history.kept + row * grid.history.pitch +
                         shot * gw_wave_kept_cells(&grid);
}

template <bool BACK>
GW_DEVICE arrays arrays_of(const gw_wave_grid &grid, const gw_wave_points &points, int shot,
                           int64_t step) {
    float *kept = history_of(grid, shot, step);
    return {global_field<BACK>(grid, shot, step + 1), kept,
            gw_wave_fed<float>(grid, points, shot, step),
            BACK ? kept != NULL : gw_wave_energy_due(&grid, &points, step + 1)};
}

template <int R, bool BACK>
GW_DEVICE void help(const gw_wave_grid &grid, const gw_wave_points &points, const Tile &tile,
                    const launching &run, int shot) {
    const int tiles = run.tiles, block = blockIdx.x % tiles;
    /* Warp by warp through the blocks. Feeding starts from the first, and recording the last. */
    const int warp = (threadIdx.x - WORKERS) / GW_WARP * tiles + block;
    const int lane = threadIdx.x % GW_WARP, threads = tiles * HELPERS;
    const gw_wave_crew feeders = {warp * GW_WARP + lane, threads, shot, 1};
    const gw_wave_crew recorders = {threads - (warp + 1) * GW_WARP + lane, threads, shot, 1};
    unsigned *arrivals = grid.arrivals + blockIdx.x / tiles * GW_WAVE_ARRIVALS_APART, expected = 0;
    const halo around = find_halo<R>(grid, tile);
    for (int64_t step = run.first;; step++) {
        if (threadIdx.x == WORKERS + GW_WARP)
            gw_shared<head>()->steps[step & 1] = arrays_of<BACK>(grid, points, shot, step);
        if (step < run.last)
            gw_wave_feed<float, BACK>(grid, points, feeders, step);
        if (step - 1 > run.first)
            gw_wave_record_shots<float, BACK>(grid, points, recorders, step - 1);
        if (step > run.last)
            break;
        const float *from = global_field<BACK>(grid, shot, step);
        Vector *to = held_field<R>(tile, step);
        meet_in_block();
        if (threadIdx.x == WORKERS)
            arrive(arrivals);
        /* Only the workers need this one, but racecheck misreads a barrier of some warps alone. */
        if (BACK && step < run.last)
            meet_in_block();
        expected += tiles;
        if (lane == 0)
            await(arrivals, expected);
        __syncwarp();
#pragma unroll
        for (int k = 0; k < around.COPIES; k++)
            if (around.from[k] >= 0)
                gw_async_copy(to + around.to[k], from + around.from[k]);
        gw_async_wait_all();
        meet_in_block();
    }
}

#endif
