/* Sampling on the CPU, one tile of output at a time.
 *
 * A few of the tile's positions give the box of input that it reads. If that is small, the tile
 * loader copies it, boundary rules applied, while the next tile's box is fetched from memory.
 * Otherwise the taps come from the input itself, if it is plain. A point that neither serves is a
 * unheld, whose taps are collected one by one. All three go through the same arithmetic. */
#include "cpu/parallel.h"
#include "cpu/simd.h"
#include "cpu/tile.h"
#include "sample/cpu/boxes.h"
#include "sample/cpu/cpu.h"

#define ROWS GW_REAL_NAME(gw_point_rows)
#define NARROW GW_SIMD_NAME(gw_narrow_rows)
#define TILES GW_REAL_NAME(gw_tiles)

enum {
    GROUP_LAYERS = 4, /* the colours of a pixel */
    TASK_CELLS = 1 << 17,
    STREAM_BYTES = 1 << 24, /* an output this large would only push the input out of the caches */
    LINE = 64
};

typedef struct scratch {
    _Alignas(LINE) real boxes[GROUP_LAYERS * GW_BOX_CELLS];
    real unheld_taps[GW_POINT_ROW * GW_MOST_TAPS];
    real unheld_values[GW_POINT_ROW];
    real values[GROUP_LAYERS][GW_POINT_ROW];
    real interleaved[GROUP_LAYERS * GW_POINT_ROW];
    int64_t served[GW_POINT_ROW]; /* offsets, with 0 for the points that are not */
    double picks[GW_POINT_ROW];
    int64_t unheld_offsets[GW_POINT_ROW];
    gw_points points;
} scratch;

typedef struct pass {
    const gw_sampling *work;
    gw_grouping grouping;
    int64_t tile[3], tiles[3], count, per_task;
    int64_t lead; /* cells by which the first column of tiles is short, to align the others */
    bool picking; /* the layer varies from point to point */
    bool plain;   /* taps can be read from the input itself */
    bool narrow;  /* points can be located in 32-bit lanes */
    bool streams;
    scratch *scratch;
} pass;

/* ---- Finding a tile and its cells ---- */

static gw_sample_tile find_tile(const pass *run, int64_t index) {
    const gw_sampling *work = run->work;
    gw_sample_tile found;
    for (int axis = GW_X; axis >= GW_Z; axis--) {
        const int64_t start =
            index % run->tiles[axis] * run->tile[axis] - (axis == GW_X ? run->lead : 0);
        found.origin[axis] = gw_max(start, 0);
        found.size[axis] =
            gw_min(start + run->tile[axis], work->output.size[axis]) - found.origin[axis];
        index /= run->tiles[axis];
    }
    found.group = gw_group_at(work, &run->grouping, index);
    found.layer =
        work->map.picks.data && !run->picking ? gw_picked_layer(work, 0, 0, 0) : found.group.first;
    found.matrix = gw_layer_matrix(&work->matrices, found.group.first);
    return found;
}

/* Makes the tile's cells readable at `bases`, one for each layer. False if there are none. */
static bool open_cells(const pass *run, const gw_sample_tile *at, scratch *own,
                       gw_tap_source *cells, const real **bases) {
    const gw_sampling *work = run->work;
    const gw_stack *input = &work->input;
    const bool boxed = at->kind == GW_TILE_BOXED,
               any = boxed || (at->kind == GW_TILE_SCATTERED && run->plain);
    const int64_t box_pitch[] = {at->box.plane_pitch, at->box.row_pitch, 1};
    cells->complete = boxed && work->matrices.bounded;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const int64_t origin = boxed ? at->box.origin[axis] : 0;
        const int64_t size = boxed ? at->box.size[axis] : any ? input->size[axis] : 0;
        cells->pitch[axis] = boxed ? box_pitch[axis] : input->stride[axis] / GW_REAL_BYTES;
        cells->low[axis] = (double)(origin + gw_taps_before(work->taps));
        cells->high[axis] = cells->low[axis] + (double)(size - work->taps);
        if (work->border.rule[axis] == GW_BOUNDARY_CONSTANT)
            cells->complete &=
                origin > -work->taps && origin + size < input->size[axis] + work->taps;
    }
    if (at->pixels)
        gw_sample_copy_pixels(input, at, (char *)own->boxes);
    for (int l = 0; l < at->group.layers && any && !at->pixels; l++) {
        const char *layer = gw_stack_layer(input, at->layer + l);
        real *box = own->boxes + l * box_pitch[GW_Z] * at->box.size[GW_Z];
        if (boxed)
            TILES.load_box(input, layer, &work->border, &at->box, box);
        bases[l] = boxed ? box : (const real *)layer;
    }
    return any;
}

/* ---- One row ---- */

static void read_picks(const pass *run, const int64_t first[3], scratch *own) {
    const gw_stack *picks = &run->work->map.picks, *input = &run->work->input;
    const double layers = (double)input->layers,
                 pitch = (double)gw_stack_layer_step(input) / GW_REAL_BYTES;
    GW_SIMD_NAME(gw_tiles_f64)
        .load_row(picks, picks->data + gw_stack_offset(picks, first[0], first[1], first[2]),
                  own->points.count, own->picks);
    for (int i = 0; i < own->points.count; i++) {
        const bool exists = own->picks[i] >= 0 && own->picks[i] < layers;
        own->points.layer_offset[i] = exists ? own->picks[i] * pitch : -INFINITY;
        own->picks[i] = exists ? own->picks[i] : GW_OUTSIDE;
    }
}

/* Copies the taps of point i in C order. */
static void collect_taps(const gw_sampling *work, const char *layer, const gw_points *points, int i,
                         real *taps) {
    const gw_stack *input = &work->input;
    const int planes = work->dims == 3 ? work->taps : 1;
    int64_t index[3][4] = {{0}};
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const gw_boundary rule = work->border.rule[axis];
        const double cell =
            floor(points->position[axis][i] + gw_cell_bias(work->taps, work->slack));
        const int64_t first =
            gw_cell_index(cell, rule, input->size[axis]) - gw_taps_before(work->taps);
        for (int tap = 0; tap < work->taps; tap++)
            index[axis][tap] = gw_boundary_index(rule, first + tap, input->size[axis]);
    }
    for (int k = 0; k < planes; k++)
        for (int j = 0; j < work->taps; j++)
            for (int tap = 0; tap < work->taps; tap++) {
                const int64_t z = index[GW_Z][k], y = index[GW_Y][j], x = index[GW_X][tap];
                *taps++ =
                    (real)((z | y | x) < 0 ? work->border.fill
                                           : gw_load_double(layer + gw_stack_offset(input, z, y, x),
                                                            input->dtype, input->swapped));
            }
}

/* Gives the unheld and blank points their values. */
static void complete_row(const pass *run, int64_t layer, scratch *own, real *values) {
    const gw_sampling *work = run->work;
    const gw_points *points = &own->points;
    const int taps = work->taps, each = taps * taps * (work->dims == 3 ? taps : 1);
    const real fill = (real)work->border.fill;
    int64_t any = 0;
    for (int i = 0; i < points->count; i++) {
        values[i] = points->offset[i] == GW_BLANK ? fill : values[i];
        any |= points->offset[i] == GW_UNHELD;
    }
    if (!any)
        return;
    memset(own->unheld_offsets, 0, sizeof own->unheld_offsets);
    for (int i = 0, used = 0; i < points->count; i++) {
        if (points->offset[i] != GW_UNHELD)
            continue;
        const char *from =
            gw_stack_layer(&work->input, run->picking ? (int64_t)own->picks[i] : layer);
        collect_taps(work, from, points, i, own->unheld_taps + used);
        own->unheld_offsets[i] = used;
        used += each;
    }
    const gw_tap_source packed = {.pitch = {taps * taps, taps, 1}};
    ROWS.blend(work, &packed, own->unheld_taps, points, own->unheld_offsets, own->unheld_values);
    for (int i = 0; i < points->count; i++)
        values[i] = points->offset[i] == GW_UNHELD ? own->unheld_values[i] : values[i];
}

static void scale_row(const pass *run, int64_t layer, const scratch *own, real *values) {
    const gw_factor *gains = &run->work->gain, *offsets = &run->work->offset;
    const real gain = (real)gw_layer_factor(gains, layer),
               offset = (real)gw_layer_factor(offsets, layer);
    if (run->picking)
        for (int i = 0; i < own->points.count; i++)
            values[i] = (real)gw_layer_factor(gains, (int64_t)own->picks[i]) * values[i] +
                        (real)gw_layer_factor(offsets, (int64_t)own->picks[i]);
    else
        for (int i = 0; i < own->points.count; i++)
            values[i] = gain * values[i] + offset;
}

static void store_cells(const pass *run, const gw_stack *output, char *to, int count,
                        const real *values) {
    if (run->streams && (uintptr_t)to % LINE == 0 && count * GW_REAL_BYTES % LINE == 0)
        for (int i = 0; i < count; i += GW_LANES)
            vstream((real *)to + i, vload(values + i));
    else
        TILES.store_row(output, to, count, values);
}

GW_INLINE void interleave(scratch *own, int colours) {
    for (int i = 0; i < own->points.count; i++)
        for (int c = 0; c < colours; c++)
            own->interleaved[i * colours + c] = own->values[c][i];
}

static void store_row(const pass *run, const gw_sample_tile *at, const int64_t first[3],
                      scratch *own) {
    const gw_stack *output = &run->work->output;
    const int size = gw_element_size(output->dtype), layers = at->group.layers;
    char *to = gw_stack_layer(output, at->group.first) +
               gw_stack_offset(output, first[0], first[1], first[2]);
    if (layers >= 3 && gw_stack_layer_step(output) == size &&
        output->stride[GW_X] == layers * size) {
        const gw_stack cells = {
            .dtype = output->dtype, .swapped = output->swapped, .stride = {0, 0, size}};
        if (layers == 3)
            interleave(own, 3);
        else
            interleave(own, 4);
        TILES.store_row(&cells, to, own->points.count * layers, own->interleaved);
        return;
    }
    for (int l = 0; l < layers; l++)
        store_cells(run, output, to + l * gw_stack_layer_step(output), own->points.count,
                    own->values[l]);
}

/* Returns whether any point is unheld or blank. */
static bool locate_row(const pass *run, const gw_sample_tile *at, const gw_tap_source *cells,
                       const int64_t first[3], scratch *own) {
    const gw_sampling *work = run->work;
    const gw_located located =
        run->narrow ? NARROW.locate(work, at->matrix, cells, first, &own->points) : GW_NOT_LOCATED;
    if (located != GW_NOT_LOCATED)
        return located == GW_SOME_BLANK;
    (run->narrow && work->matrices.bounded ? NARROW.position : ROWS.position)(work, at->matrix,
                                                                              first, &own->points);
    if (run->picking)
        read_picks(run, first, own);
    return ROWS.locate(work, cells, run->picking, &own->points);
}

static void sample_row(const pass *run, const gw_sample_tile *at, const gw_tap_source *cells,
                       const real **bases, const int64_t first[3], scratch *own) {
    const gw_sampling *work = run->work;
    gw_points *points = &own->points;
    const bool incomplete = locate_row(run, at, cells, first, own);
    if (incomplete)
        for (int i = 0; i < GW_POINT_ROW; i++)
            own->served[i] = gw_max(points->offset[i], 0);
    const int64_t *offsets = incomplete ? own->served : points->offset;
    if (at->pixels)
        ROWS.blend_pixels(cells, (const char *)own->boxes, at->group.layers, points, offsets,
                          own->values);
    for (int l = 0; l < at->group.layers; l++) {
        if (bases && !at->pixels)
            ROWS.blend(work, cells, bases[l], points, offsets, own->values[l]);
        if (incomplete)
            complete_row(run, at->layer + l, own, own->values[l]);
        if (work->scaled)
            scale_row(run, at->layer + l, own, own->values[l]);
    }
}

static void fill_rows(const pass *run, const gw_sample_tile *at, scratch *own) {
    for (int l = 0; l < at->group.layers; l++) {
        for (int i = 0; i < GW_POINT_ROW; i++)
            own->values[l][i] = (real)run->work->border.fill;
        scale_row(run, at->layer + l, own, own->values[l]);
    }
}

/* ---- Passes ---- */

static void sample_tile(const pass *run, const gw_sample_tile *at, const gw_sample_tile *next,
                        scratch *own) {
    gw_tap_source cells = {0};
    const real *bases[GROUP_LAYERS];
    const bool readable = open_cells(run, at, own, &cells, bases);
    own->points.count = (int)at->size[GW_X];
    if (at->kind == GW_TILE_BLANK)
        fill_rows(run, at, own);
    else if (run->narrow && run->work->matrices.bounded)
        NARROW.begin_tile(run->work, at->matrix, at->origin[GW_X], &own->points);
    for (int64_t k = 0; k < at->size[GW_Z]; k++)
        for (int64_t j = 0; j < at->size[GW_Y]; j++) {
            const int64_t first[] = {at->origin[GW_Z] + k, at->origin[GW_Y] + j, at->origin[GW_X]};
            if (next)
                gw_sample_prefetch_box(&run->work->input, next, k * at->size[GW_Y] + j,
                                       at->size[GW_Z] * at->size[GW_Y]);
            if (at->kind != GW_TILE_BLANK)
                sample_row(run, at, &cells, readable ? bases : NULL, first, own);
            store_row(run, at, first, own);
        }
}

static void sample_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    const int64_t first = task * run->per_task, end = gw_min(first + run->per_task, run->count);
    gw_sample_tile next = find_tile(run, first);
    gw_sample_find_box(run->work, run->picking, &next);
    for (int64_t index = first + 1; index <= end; index++) {
        const gw_sample_tile at = next;
        if (index < end) {
            next = find_tile(run, index);
            gw_sample_find_box(run->work, run->picking, &next);
        }
        sample_tile(run, &at, index < end ? &next : NULL, &run->scratch[worker]);
    }
    vstream_fence();
}

static pass plan_pass(const gw_sampling *work) {
    /* A longer row spreads the cost of each step; a squarer tile has a tighter box. */
    static const int64_t LAYER_TILE[] = {1, 64, GW_POINT_ROW}, VOLUME_TILE[] = {16, 16, 32};
    const gw_stack *output = &work->output;
    pass run = {.work = work, .grouping = gw_group_layers(work, GROUP_LAYERS)};
    run.streams = gw_stack_has_plain_rows(output, GW_REAL_DTYPE, GW_REAL_BYTES) &&
                  output->layers * output->size[GW_Z] * output->size[GW_Y] * output->size[GW_X] >=
                      STREAM_BYTES / GW_REAL_BYTES;
    if (run.streams && output->size[GW_X] > 4 * GW_POINT_ROW)
        run.lead = (int64_t)((uintptr_t)output->data % LINE / GW_REAL_BYTES);
    int64_t cells = run.grouping.size;
    run.count = run.grouping.count;
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const int64_t size = output->size[axis] + (axis == GW_X ? run.lead : 0);
        run.tile[axis] =
            work->dims == 3 && output->size[GW_Z] > 1 ? VOLUME_TILE[axis] : LAYER_TILE[axis];
        run.tiles[axis] = gw_divide_up(size, run.tile[axis]);
        run.count *= run.tiles[axis];
        cells *= gw_min(size, run.tile[axis]);
    }
    run.per_task = gw_divide_up(TASK_CELLS / work->taps, cells);
    return run;
}

static gw_status sample(gw_job *job, const gw_sampling *work, gw_buffer *buffer) {
    const gw_stack *input = &work->input, *picks = &work->map.picks;
    pass run = plan_pass(work);
    run.plain = gw_stack_has_plain_rows(input, GW_REAL_DTYPE, GW_REAL_BYTES);
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        run.picking |= picks->data && picks->size[axis] > 1 && picks->stride[axis] != 0;
        run.plain &=
            axis < 3 - work->dims || (input->stride[axis] >= 0 && input->size[axis] >= work->taps);
    }
    const bool plain_map = work->map.coords.data && work->map.shift == 0 &&
                           gw_stack_has_plain_rows(&work->map.coords, GW_FLOAT32, sizeof(float));
    run.narrow = (work->matrices.bounded || plain_map) && !run.picking && !work->coarse &&
                 GW_REAL_BYTES == 4;
    GW_TRY(gw_buffer_reserve(job, buffer, job->threads, sizeof(scratch)));
    run.scratch = buffer->data;
    return gw_parallel_for(job, gw_divide_up(run.count, run.per_task), sample_task, &run);
}

static void mask_tile(const pass *run, const gw_sample_tile *at) {
    const gw_sampling *work = run->work;
    const gw_stack *output = &work->output;
    gw_points points;
    real inside[GW_POINT_ROW];
    points.count = (int)at->size[GW_X];
    for (int64_t row = 0; row < at->size[GW_Z] * at->size[GW_Y]; row++) {
        const int64_t first[] = {at->origin[GW_Z] + row / at->size[GW_Y],
                                 at->origin[GW_Y] + row % at->size[GW_Y], at->origin[GW_X]};
        ROWS.position(work, at->matrix, first, &points);
        for (int i = 0; i < points.count; i++)
            inside[i] = 1;
        for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
            const double n = (double)work->input.size[axis];
            for (int i = 0; i < points.count; i++)
                inside[i] =
                    gw_position_is_inside(points.position[axis][i], n, work->slack) ? inside[i] : 0;
        }
        for (int l = 0; l < at->group.layers; l++)
            TILES.store_row(output,
                            gw_stack_layer(output, at->group.first + l) +
                                gw_stack_offset(output, first[0], first[1], first[2]),
                            points.count, inside);
    }
}

static void mask_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    (void)worker;
    for (int64_t i = task * run->per_task; i < gw_min((task + 1) * run->per_task, run->count);
         i++) {
        const gw_sample_tile at = find_tile(run, i);
        mask_tile(run, &at);
    }
}

static gw_status mask(gw_job *job, const gw_sampling *work) {
    pass run = plan_pass(work);
    return gw_parallel_for(job, gw_divide_up(run.count, run.per_task), mask_task, &run);
}

const gw_sample_kernels GW_REAL_NAME(gw_sample_tiles) = {sample, mask};
