/* Halving frames, and blending them into a mean. Memory bounds both. */
#include "cpu/simd_overflow.h"
#include "cpu/simd_transpose.h"
#include "register/cpu/cpu.h"

enum {
    /* Of the input, in one task. A tile stays in the L2 cache, and is fast to transpose. */
    TILE_ROWS = 32,
    TILE_COLUMNS = 1024,
    TILE_PITCH = TILE_COLUMNS + GW_LINE_CELLS,
    TILE_CELLS = 2 * TILE_ROWS * TILE_PITCH,
    BLEND_CELLS = 1 << 16
};

typedef struct halving {
    const gw_stack *input, *output;
    gw_register_room *room;
    int factor[3];
    int64_t step[3], across[3]; /* in the output */
} halving;

typedef struct tally {
    vreal low, high, sum, count;
} tally;

/* Each value is an eighth of itself, so that no sum of a block overflows. */
GW_INLINE void add_cells(vreal values, vreal *sum, vreal *count, tally *all) {
    const vint known = vis_finite(values);
    *sum += vselect(known, values, vsplat(0)) * (real)0.125;
    *count += vselect(known, vsplat((real)0.125), vsplat(0));
    all->low = vselect(known & (values < all->low), values, all->low);
    all->high = vselect(known & (values > all->high), values, all->high);
}

/* `rows` holds `height` rows, which are all one row's of the output. The means replace the first.
 */
GW_INLINE void halve_rows(real *const *rows, int height, int factor, int64_t width, tally *all) {
    for (int64_t x = 0; x < width; x += GW_LANES) {
        vreal sum[2] = {0}, count[2] = {0};
        for (int row = 0; row < height; row++)
            GW_UNROLL for (int i = 0; i < factor; i++)
                add_cells(vload(rows[row] + factor * x + i * GW_LANES), &sum[i], &count[i], all);
        if (factor == 2) {
            vdeinterleave(sum, 2);
            vdeinterleave(count, 2);
        }
        all->sum += sum[0] + sum[1];
        all->count += count[0] + count[1];
        vstore(rows[0] + x, (sum[0] + sum[1]) / (count[0] + count[1]));
    }
}

static gw_summary summarise(const tally *all) {
    gw_summary summary = {INFINITY, -INFINITY, 0, 0};
    for (int lane = 0; lane < GW_LANES; lane++)
        summary = (gw_summary){all->low[lane] < summary.low ? all->low[lane] : summary.low,
                               all->high[lane] > summary.high ? all->high[lane] : summary.high,
                               summary.sum + all->sum[lane], summary.count + all->count[lane]};
    return summary;
}

static void halve_task(void *data, int64_t index, int worker) {
    const halving *work = data;
    const gw_stack *output = work->output;
    const int *factor = work->factor;
    const int64_t layer = index / work->room->parts;
    const gw_border border = gw_clamped();
    real *tile = (real *)work->room->tiles.data + worker * TILE_CELLS;
    int64_t at[3];
    gw_tile_corner(work->across, work->step, index % work->room->parts, at);
    const int64_t height = gw_min(work->step[GW_Y], output->size[GW_Y] - at[GW_Y]);
    const int64_t width = gw_min(work->step[GW_X], output->size[GW_X] - at[GW_X]);
    const gw_box box = {
        {at[GW_Z] * factor[GW_Z], at[GW_Y] * factor[GW_Y], at[GW_X] * factor[GW_X]},
        {factor[GW_Z], height * factor[GW_Y], gw_round_up(width, GW_LANES) * factor[GW_X]},
        TILE_PITCH,
        .plane_pitch = TILE_ROWS * TILE_PITCH};
    GW_REAL_NAME(gw_tiles).load_box(work->input, gw_stack_layer(work->input, layer), &border, &box,
                                    tile);
    tally all = {vsplat(INFINITY), vsplat(-INFINITY), vsplat(0), vsplat(0)};
    for (int64_t y = 0; y < height; y++) {
        real *rows[4] = {tile};
        int count = 0;
        for (int k = 0; k < factor[GW_Z]; k++)
            for (int j = 0; j < factor[GW_Y]; j++)
                rows[count++] = tile + k * box.plane_pitch + (y * factor[GW_Y] + j) * TILE_PITCH;
        if (factor[GW_X] == 2)
            halve_rows(rows, count, 2, width, &all);
        else
            halve_rows(rows, count, 1, width, &all);
        memcpy(gw_stack_layer(output, layer) +
                   gw_stack_offset(output, at[GW_Z], at[GW_Y] + y, at[GW_X]),
               rows[0], width * sizeof(real));
    }
    ((gw_summary *)work->room->results.data)[index] = summarise(&all);
}

static gw_status halve(gw_job *job, gw_register_room *room, const gw_stack *input,
                       const gw_stack *output) {
    halving work = {.input = input, .output = output, .room = room};
    for (int axis = 0; axis < 3; axis++)
        work.factor[axis] = input->size[axis] == output->size[axis] ? 1 : 2;
    work.step[GW_Z] = 1;
    work.step[GW_Y] = TILE_ROWS / work.factor[GW_Y];
    work.step[GW_X] = TILE_COLUMNS / work.factor[GW_X];
    room->parts = gw_tile_grid(output->size, work.step, work.across);
    GW_TRY(gw_buffer_reserve(job, &room->tiles, job->threads, TILE_CELLS * sizeof(real)));
    GW_TRY(gw_buffer_reserve(job, &room->results, input->layers * room->parts, sizeof(gw_summary)));
    return gw_parallel_for(job, input->layers * room->parts, halve_task, &work);
}

typedef struct blending {
    const real *values;
    real *means, *counts;
    int64_t cells;
} blending;

static void blend_task(void *data, int64_t index, int worker) {
    const blending work = *(const blending *)data;
    const int64_t end = gw_min((index + 1) * BLEND_CELLS, work.cells);
    (void)worker;
    for (int64_t i = index * BLEND_CELLS; i < end && !work.values; i++) {
        work.means[i] = NAN;
        work.counts[i] = 0;
    }
    for (int64_t i = index * BLEND_CELLS; i < end && work.values; i++) {
        const real value = work.values[i], mean = work.means[i];
        const bool known = value - value == 0;
        const real count = work.counts[i] += known ? 1 : 0;
        work.means[i] = !known ? mean : count == 1 ? value : mean + (value - mean) / count;
    }
}

static gw_status blend(gw_job *job, const void *values, void *means, void *counts, int64_t cells) {
    return gw_parallel_for(job, gw_divide_up(cells, BLEND_CELLS), blend_task,
                           &(blending){values, means, counts, cells});
}

const gw_level_kernels GW_REAL_NAME(gw_register_levels) = {halve, blend};
