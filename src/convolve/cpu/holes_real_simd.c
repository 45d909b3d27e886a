/* Puts back the holes that a correlation filled. */
#include "convolve/cpu/rows.h"
#include "cpu/parallel.h"

enum {
    TILE_CELLS = (16 << 10) / GW_REAL_BYTES,
    TASK_CELLS = 16 * TILE_CELLS
};

typedef struct work {
    gw_rows rows;
    gw_partition tiles;
} work;

/* The cells under the anchor for a patch of outputs. `outside` stands under the constant rule. */
static void load_centres(const gw_correlation *problem, const gw_stack *stack, gw_patch patch,
                         double outside, real *cells) {
    gw_border border = problem->border;
    border.fill = outside;
    for (int axis = 0; axis < 3; axis++)
        patch.box.origin[axis] += problem->centre[axis];
    GW_REAL_NAME(gw_tiles).load_box(stack, gw_stack_layer(stack, patch.layer), &border, &patch.box,
                                    cells);
}

static void mark_tile(const gw_rows *rows, const gw_patch *patch, real *values, real *valid) {
    const gw_stack *output = &rows->arrays->output;
    const int64_t *origin = patch->box.origin, width = patch->box.size[GW_X];
    const int64_t count = patch->box.size[GW_Y] * width;
    load_centres(rows->problem, &rows->arrays->input, *patch, 0, values);
    if (rows->problem->weighting.masked) {
        load_centres(rows->problem, &rows->arrays->mask, *patch, 1, valid);
        for (int64_t i = 0; i < count; i++)
            values[i] = valid[i] != 0 ? values[i] : (real)NAN;
    }
    gw_rows_fill(values + count, GW_LANES, 0);
    char *corner = gw_stack_layer(output, patch->layer) +
                   gw_stack_offset(output, origin[GW_Z], origin[GW_Y], origin[GW_X]);
    for (int64_t first = 0; first < count; first += GW_LANES) {
        if (!vany(vload(values + first) * 0 != 0))
            continue;
        for (int64_t i = first; i < first + GW_LANES; i++)
            if (!isfinite(values[i]))
                gw_store_double(corner + gw_stack_offset(output, 0, i / width, i % width),
                                output->dtype, output->swapped, NAN);
    }
}

static void run_task(void *data, int64_t task, int worker) {
    const work *shared = data;
    real values[TILE_CELLS + GW_LANES], valid[TILE_CELLS];
    (void)worker;
    for (int64_t index = task * shared->tiles.per_task;
         index < gw_partition_end(&shared->tiles, task); index++) {
        gw_patch patch = {0};
        patch.layer = gw_partition_tile(&shared->tiles, index, &patch.box);
        patch.box.row_pitch = patch.box.size[GW_X];
        mark_tile(&shared->rows, &patch, values, valid);
    }
}

static gw_status mark(gw_job *job, const gw_correlation *problem,
                      const gw_correlation_arrays *arrays) {
    const int64_t width = gw_min(arrays->output.size[GW_X], TILE_CELLS);
    work shared = {{problem, arrays}, gw_partition_layers(&arrays->input, &arrays->output)};
    shared.tiles.layers = 1;
    shared.tiles.tile[GW_Z] = 1;
    shared.tiles.tile[GW_Y] = gw_min(arrays->output.size[GW_Y], TILE_CELLS / width);
    shared.tiles.tile[GW_X] = width;
    gw_partition_cut(&shared.tiles, &arrays->output, TASK_CELLS);
    return gw_parallel_for(job, shared.tiles.tasks, run_task, &shared);
}

const gw_holes_kernels GW_REAL_NAME(gw_convolve_holes) = {mark};
