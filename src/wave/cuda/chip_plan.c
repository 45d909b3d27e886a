/* Choosing the tiles of chip.cu. */
#include "wave/cuda/chip.h"

enum {
    VECTOR_BYTES = GW_WAVE_CHIP_LANES * sizeof(float),
    BARRIER_VECTORS = 3000 /* a tile of this many takes as long to update as its barrier does */
};

/* The lines of a layer and of the cells that its differences reach. */
static int reached_lines(const gw_wave_grid *grid, int axis, int side) {
    const int cells = grid->slab[axis][side].size + grid->reach;
    return axis == GW_X ? (int)gw_divide_up(cells, GW_WAVE_CHIP_LANES) : cells;
}

/* False unless each end lies whole in its tile, clear of the other end. */
static bool cut_axis(const gw_wave_grid *grid, bool transposed, int axis, int tiles,
                     gw_wave_cut *cut) {
    const int whole = axis == GW_X ? GW_WAVE_CHIP_LANES : 1;
    const int layer[] = {grid->slab[axis][0].size / whole, grid->slab[axis][1].size / whole};
    const int reached[] = {reached_lines(grid, axis, 0), reached_lines(grid, axis, 1)};
    cut->length = (int)gw_divide_up(grid->size[axis], whole);
    cut->tiles = tiles;
    cut->lead = layer[0] / 2;
    cut->step = (int)gw_divide_up(cut->length + cut->lead + layer[1] / 2, tiles);
    for (int side = 0; side < 2; side++)
        cut->edge[side] = transposed && layer[side] ? reached[side] : layer[side];
    if (tiles == 1)
        return cut->length >= reached[0] + reached[1];
    return cut->step - cut->lead >= reached[0] &&
           cut->length - ((tiles - 1) * cut->step - cut->lead) >= reached[1];
}

/* Sets `vectors`, from the first, second and last tiles along each axis. */
static bool fits(const gw_job *job, gw_wave_chip_plan *plan) {
    const int down = plan->cut[GW_Z].tiles, across = plan->cut[GW_X].tiles;
    plan->vectors = 0;
    for (int i = 0; i < 9; i++) {
        gw_wave_chip_tile tile;
        gw_wave_chip_place(plan, i / 3 < 2 ? i / 3 % down : down - 1,
                           i % 3 < 2 ? i % 3 % across : across - 1, &tile);
        if (tile.size[GW_Z] > GW_WAVE_CHIP_WORKERS / tile.size[GW_X] * GW_WAVE_CHIP_STRIP ||
            2 * (tile.size[GW_Z] + plan->reach * tile.size[GW_X]) > GW_WAVE_CHIP_HALO)
            return false;
        plan->vectors = (int)gw_max(plan->vectors, tile.vectors);
    }
    return (size_t)plan->vectors * VECTOR_BYTES <= job->gpu.shared_bytes;
}

gw_wave_chip_plan gw_wave_plan_chip(const gw_job *job, const gw_wave_grid *grid, bool transposed,
                                    int64_t shots) {
    const int blocks = job->gpu.multiprocessors;
    const int64_t room = (int64_t)blocks * GW_WAVE_CHIP_WORKERS * GW_WAVE_CHIP_STRIP;
    gw_wave_chip_plan best = {0}, plan = {.reach = grid->reach};
    if (grid->ndim != 2 || grid->dtype != GW_FLOAT32 || grid->reach > GW_WAVE_CHIP_LANES ||
        (int64_t)grid->size[GW_Z] * grid->width > room * GW_WAVE_CHIP_LANES ||
        gw_probe_bars(job->probe, GW_WAVE_CHIP))
        return best;
    plan.band_arrays = 1 + (transposed ? GW_WAVE_BAND_V : GW_WAVE_BAND_TERM);
    int64_t least = INT64_MAX;
    for (int down = 1; down <= blocks; down++) {
        if (!cut_axis(grid, transposed, GW_Z, down, &plan.cut[GW_Z]))
            continue;
        for (int across = 1; across * down <= blocks; across++) {
            if (!cut_axis(grid, transposed, GW_X, across, &plan.cut[GW_X]))
                continue;
            const int64_t launches = gw_divide_up(shots, blocks / (across * down));
            const int64_t vectors =
                (int64_t)(plan.cut[GW_Z].step + plan.reach) * (plan.cut[GW_X].step + 1);
            const int64_t cost = launches * (BARRIER_VECTORS + vectors);
            plan.shots = (int)gw_divide_up(shots, launches);
            if (cost < least && fits(job, &plan)) {
                least = cost;
                best = plan;
            }
        }
    }
    return best;
}
