/* From a tile of points to their taps, for the vector sources of sampling and of its transposes. */
#ifndef GW_SAMPLE_CPU_LOCATE_H
#define GW_SAMPLE_CPU_LOCATE_H

#include "cpu/simd.h"
#include "sample/cpu/boxes.h"
#include "sample/cpu/cpu.h"

enum {
    GW_SAMPLE_TILE_POINTS = 1 << 13,
    /* Of a tile in all its layers, each with a line to spare. */
    GW_SAMPLE_TILE_CELLS =
        GW_MOST_COLOURS * GW_SAMPLE_TILE_POINTS + GW_MOST_TILE_LAYERS * GW_LINE_CELLS
};

/* With `aligns`, tiles store whole lines of the output, and so depend on its address. */
static inline gw_partition gw_sample_partition(const gw_sampling *work, bool aligns) {
    /* A longer row spreads the cost of each step; a squarer tile has a tighter box. Many layers
     * take a smaller tile. */
    static const int64_t TILE[][3] = {{1, 64, GW_POINT_ROW}, {1, 32, 64}, {16, 16, 32}, {8, 8, 32}};
    const int64_t task_cells = 1 << 17;
    const bool volume = work->dims == 3 && work->output.size[GW_Z] > 1;
    const int64_t most =
        gw_max(gw_partition_layers(&work->input, &work->output).layers, GW_MOST_COLOURS);
    gw_partition partition = {
        .run = work->run, .layers = gw_even_part(work->run, most), .aligns = aligns};
    const bool many = partition.layers > GW_MOST_COLOURS;
    memcpy(partition.tile, TILE[2 * volume + many], sizeof partition.tile);
    gw_partition_cut(&partition, &work->output, task_cells / work->filter.taps);
    return partition;
}

/* A tile whose layers are those of the input, with its box. */
static inline gw_sample_tile gw_boxed_tile(const gw_sampling *work, const gw_partition *partition,
                                           int64_t index) {
    gw_sample_tile found = {0};
    found.layer = found.output_layer = gw_partition_tile(partition, index, &found.made);
    found.matrix = gw_layer_matrix(&work->matrices, found.layer);
    gw_sample_find_box(work, false, &found);
    return found;
}

/* The first cell of a box's nth row. */
static inline void gw_tile_row(const gw_box *box, int64_t row, int64_t first[3]) {
    first[GW_Z] = box->origin[GW_Z] + (int)row / (int)box->size[GW_Y];
    first[GW_Y] = box->origin[GW_Y] + (int)row % (int)box->size[GW_Y];
    first[GW_X] = box->origin[GW_X];
}

/* ---- Where taps lie ---- */

static inline gw_tap_source gw_tap_source_of(const gw_sampling *work, const int64_t origin[3],
                                             const int64_t size[3], const int64_t pitch[3]) {
    gw_tap_source cells = {0};
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        cells.pitch[axis] = pitch[axis];
        cells.low[axis] = (double)(origin[axis] + gw_cells_before(work, axis));
        cells.high[axis] = cells.low[axis] + (double)(size[axis] - work->filter.taps);
        cells.start -= gw_min(pitch[axis], 0) * (size[axis] - work->filter.taps);
    }
    return cells;
}

static inline gw_tap_source gw_box_source(const gw_sampling *work, const gw_sample_tile *at) {
    const gw_box *box = &at->box;
    gw_tap_source cells = gw_tap_source_of(work, box->origin, box->size,
                                           (int64_t[]){box->plane_pitch, box->row_pitch, 1});
    cells.complete = work->matrices.bounded && !at->meets_limit;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        if (work->border.rule[axis] == GW_BOUNDARY_CONSTANT)
            cells.complete &=
                box->origin[axis] > -work->filter.taps &&
                box->origin[axis] + box->size[axis] < work->input.size[axis] + work->filter.taps;
    return cells;
}

/* Leaves every point unheld or blank. */
static inline gw_tap_source gw_no_source(void) {
    return (gw_tap_source){.low = {1, 1, 1}};
}

/* Whether a tile's box, if it has one, is known to leave no point unheld. */
static inline bool gw_tiles_hold_points(const gw_sampling *work) {
    return work->matrices.bounded && work->limit[GW_X] <= GW_LIMIT_FILL;
}

/* ---- Locating ---- */

/* Whether points that pick no layer can be located in 32-bit lanes. */
static inline bool gw_locates_narrowly(const gw_sampling *work) {
    const bool plain_map = work->map.coords.data && !work->map.scaled &&
                           gw_stack_has_plain_rows(&work->map.coords, GW_FLOAT32, sizeof(float));
    return (work->matrices.bounded || plain_map) && !work->coarse && GW_REAL_BYTES == 4;
}

/* Before a tile's rows. */
static inline void gw_locate_tile(const gw_sampling *work, bool narrow, const gw_sample_tile *at,
                                  gw_points *points) {
    points->count = (int)at->made.size[GW_X];
    if (at->kind != GW_TILE_BLANK && narrow && work->matrices.bounded)
        GW_SIMD_NAME(gw_narrow_rows).begin_tile(work, at->matrix, at->made.origin[GW_X], points);
}

/* The same as gw_locate_row(), by way of the positions, which it leaves in `points`. */
static inline bool gw_locate_positions(const gw_sampling *work, bool narrow,
                                       const gw_sample_tile *at, const gw_tap_source *cells,
                                       const int64_t first[3], bool picking, gw_points *points) {
    const gw_point_kernels *rows = &GW_REAL_NAME(gw_point_rows);
    const bool fixed_point = narrow && work->matrices.bounded && !at->meets_limit;
    (fixed_point ? GW_SIMD_NAME(gw_narrow_rows).position : rows->position)(work, at->matrix, first,
                                                                           points);
    if (at->meets_limit)
        rows->limit(work, points);
    return rows->locate(work, cells, picking, points);
}

/* Returns whether any point is unheld or blank. An unheld one has its position. */
static inline bool gw_locate_row(const gw_sampling *work, bool narrow, const gw_sample_tile *at,
                                 const gw_tap_source *cells, const int64_t first[3], bool picking,
                                 gw_points *points) {
    const gw_located located =
        narrow ? GW_SIMD_NAME(gw_narrow_rows).locate(work, at->matrix, cells, first, points)
               : GW_NOT_LOCATED;
    return located == GW_NOT_LOCATED
               ? gw_locate_positions(work, narrow, at, cells, first, picking, points)
               : located == GW_SOME_BLANK;
}

/* The cell of each tap of point i, or GW_OUTSIDE. A layer has one along z. */
GW_INLINE void gw_point_taps(const gw_sampling *work, const gw_points *points, int i,
                             int64_t index[3][GW_WIDEST_FILTER]) {
    index[GW_Z][0] = 0;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const gw_boundary rule = work->border.rule[axis];
        const int64_t n = work->input.size[axis];
        const double cell =
            floor(points->position[axis][i] + gw_cell_bias(work->filter.taps, work->slack));
        const int64_t first = gw_cell_index(cell, rule, n) - gw_cells_before(work, axis);
        for (int tap = 0; tap < work->filter.taps; tap++)
            index[axis][tap] = gw_boundary_index(rule, first + tap, n);
    }
}

/* Copies the taps of point i in C order, and returns how many. */
static inline int gw_collect_taps(const gw_sampling *work, const char *layer,
                                  const gw_points *points, int i, real *taps) {
    const gw_stack *input = &work->input;
    const int side = work->filter.taps, planes = work->dims == 3 ? side : 1;
    int64_t index[3][GW_WIDEST_FILTER] = {{0}};
    gw_point_taps(work, points, i, index);
    for (int k = 0; k < planes; k++)
        for (int j = 0; j < side; j++)
            for (int tap = 0; tap < side; tap++) {
                const int64_t z = index[GW_Z][k], y = index[GW_Y][j], x = index[GW_X][tap];
                *taps++ =
                    (real)((z | y | x) < 0 ? work->border.fill
                                           : gw_load_double(layer + gw_stack_offset(input, z, y, x),
                                                            input->dtype, input->swapped));
            }
    return planes * side * side;
}

#endif
