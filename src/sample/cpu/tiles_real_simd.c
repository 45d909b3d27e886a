/* Sampling on the CPU, one tile of output at a time.
 *
 * A few of the tile's positions give the box of input that it reads. If that is small, the tile
 * loader copies it, boundary rules applied, while the next tile's box is fetched from memory.
 * Otherwise the taps come from the input itself: in place if it is plain, else gathered and
 * converted a row of points at a time. A point whose taps lie in neither is "unheld", and they are
 * collected one by one. All go through the same arithmetic. */
#include "cpu/parallel.h"
#include "cpu/simd_overflow.h"
#include "sample/cpu/locate.h"

#define ROWS GW_REAL_NAME(gw_point_rows)
#define TILES GW_REAL_NAME(gw_tiles)

enum {
    STORED_CELLS = 512 /* of each layer at a time, so that stores overlap the arithmetic */
};

typedef struct scratch {
    union {
        _Alignas(GW_LINE_BYTES) real boxes[GW_BOXES_BYTES / GW_REAL_BYTES];
        double
            raw_taps[GW_POINT_ROW * GW_MOST_TAPS]; /* without a box: `taps` in the input's type */
    };
    real results[GW_SAMPLE_TILE_CELLS];
    real taps[GW_POINT_ROW * GW_MOST_TAPS]; /* point by point, in C order */
    int64_t tap_offsets[GW_POINT_ROW];
    real unheld_values[GW_POINT_ROW];
    int64_t served[GW_POINT_ROW]; /* offsets, with 0 for the points that are not */
    double picks[GW_POINT_ROW];
    gw_points points;
    bool rescales; /* the task is repeated because a sum overflowed */
} scratch;

typedef struct pass {
    const gw_sampling *work;
    gw_partition partition;
    bool picking;    /* the layer varies from point to point */
    bool plain;      /* the filter can read the input in place */
    bool holds_taps; /* no axis of the input is shorter than the filter */
    gw_tap_source input;
    bool narrow; /* points can be located in 32-bit lanes */
    scratch *scratch;
} pass;

/* ---- Finding a tile and its cells ---- */

static gw_sample_tile find_tile(const pass *run, int64_t index) {
    const gw_sampling *work = run->work;
    gw_sample_tile found = {0};
    found.output_layer = gw_partition_tile(&run->partition, index, &found.made);
    found.layer =
        work->map.picks.data && !run->picking ? gw_picked_layer(work, 0, 0, 0) : found.output_layer;
    found.matrix = gw_layer_matrix(&work->matrices, found.output_layer);
    return found;
}

static int taps_per_point(const gw_sampling *work) {
    return work->filter.taps * work->filter.taps * (work->dims == 3 ? work->filter.taps : 1);
}

static gw_tap_source load_box(const gw_sampling *work, const gw_sample_tile *at, real *boxes) {
    const gw_stack *input = &work->input;
    const gw_box *box = &at->box;
    if (at->pixels)
        gw_sample_copy_pixels(input, at, (char *)boxes);
    else
        TILES.load_box(input, gw_stack_layer(input, at->layer), &work->border, box, boxes);
    return gw_box_source(work, at);
}

/* ---- One row ---- */

static void read_picks(const pass *run, const int64_t first[3], scratch *own) {
    const gw_stack *picks = &run->work->map.picks, *input = &run->work->input;
    const double layers = (double)input->layers,
                 pitch = (double)gw_stack_layer_step(input) / (run->plain ? GW_REAL_BYTES : 1);
    GW_SIMD_NAME(gw_tiles_f64)
        .load_row(picks, picks->data + gw_stack_offset(picks, first[0], first[1], first[2]),
                  own->points.count, own->picks);
    for (int i = 0; i < own->points.count; i++) {
        const bool exists = own->picks[i] >= 0 && own->picks[i] < layers;
        own->points.layer_offset[i] = exists ? own->picks[i] * pitch : -INFINITY;
        own->picks[i] = exists ? own->picks[i] : GW_OUTSIDE;
    }
}

static void blend(const gw_sampling *work, const gw_tap_source *cells, const real *base,
                  const scratch *own, const int64_t *offsets, real *values) {
    ROWS.blend(work, cells, base, &own->points, offsets, values);
    if (own->rescales)
        ROWS.rescale(work, cells, base, &own->points, offsets, values);
}

/* Filters the scratch's `taps`. */
static void blend_taps(const gw_sampling *work, const scratch *own, real *values) {
    const gw_tap_source packed = {
        .pitch = {work->filter.taps * work->filter.taps, work->filter.taps, 1}};
    blend(work, &packed, own->taps, own, own->tap_offsets, values);
}

/* Filters one of a tile's layers at the offsets. */
static void blend_layer(const pass *run, const gw_sample_tile *at, const gw_tap_source *cells,
                        int layer, const int64_t *offsets, scratch *own, real *values) {
    const gw_sampling *work = run->work;
    if (at->kind == GW_TILE_BOXED) {
        blend(work, cells, own->boxes + layer * at->box.layer_pitch, own, offsets, values);
        return;
    }
    const char *first = gw_stack_layer(&work->input, at->layer + layer);
    if (run->plain) {
        blend(work, cells, (const real *)first - cells->start, own, offsets, values);
        return;
    }
    const int count = own->points.count, each = taps_per_point(work);
    gw_stack raw = {.dtype = work->input.dtype, .swapped = work->input.swapped};
    raw.stride[GW_X] = gw_element_size(raw.dtype);
    gw_sample_gather_taps(work, first - cells->start, offsets, count, (char *)own->raw_taps);
    TILES.load_row(&raw, (const char *)own->raw_taps, count * each, own->taps);
    for (int i = 0; i < gw_points_padded(&own->points, GW_LANES); i++)
        own->tap_offsets[i] = i < count ? i * each : 0;
    blend_taps(work, own, values);
}

/* Gives the unheld and blank points their values. */
static void complete_row(const pass *run, int64_t layer, scratch *own, real *values) {
    const gw_sampling *work = run->work;
    const gw_points *points = &own->points;
    const real fill = (real)work->border.fill;
    int64_t any = 0;
    for (int i = 0; i < points->count; i++) {
        values[i] = points->offset[i] == GW_BLANK ? fill : values[i];
        any |= points->offset[i] == GW_UNHELD;
    }
    if (!any)
        return;
    memset(own->tap_offsets, 0, sizeof own->tap_offsets);
    for (int i = 0, used = 0; i < points->count; i++) {
        if (points->offset[i] != GW_UNHELD)
            continue;
        const char *from =
            gw_stack_layer(&work->input, run->picking ? (int64_t)own->picks[i] : layer);
        own->tap_offsets[i] = used;
        used += gw_collect_taps(work, from, points, i, own->taps + used);
    }
    blend_taps(work, own, own->unheld_values);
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

/* Makes a row at `values`, its layers `pitch` apart. */
static void sample_row(const pass *run, const gw_sample_tile *at, const gw_tap_source *cells,
                       const int64_t first[3], scratch *own, real *values, int64_t pitch) {
    const gw_sampling *work = run->work;
    gw_points *points = &own->points;
    const bool blank = at->kind == GW_TILE_BLANK;
    if (run->picking && !blank)
        read_picks(run, first, own);
    const bool incomplete =
        !blank && gw_locate_row(work, run->narrow, at, cells, first, run->picking, points);
    if (incomplete)
        for (int i = 0, count = gw_points_padded(points, GW_LANES); i < count; i++)
            own->served[i] = gw_max(points->offset[i], 0);
    const int64_t *offsets = incomplete ? own->served : points->offset;
    if (at->pixels)
        ROWS.blend_pixels(cells, (const char *)own->boxes, at->made.layers, points, offsets, values,
                          pitch);
    for (int l = 0; l < at->made.layers; l++, values += pitch) {
        if (blank)
            for (int i = 0, count = gw_points_padded(points, GW_LANES); i < count; i++)
                values[i] = (real)work->border.fill;
        else if (!at->pixels && (at->kind == GW_TILE_BOXED || run->holds_taps))
            blend_layer(run, at, cells, l, offsets, own, values);
        if (incomplete)
            complete_row(run, at->layer + l, own, values);
        if (work->scaled)
            scale_row(run, at->layer + l, own, values);
        if (work->rounds_away)
            ROWS.round_away(work, points->count, values);
    }
}

/* ---- Passes ---- */

/* The part of a tile that is stored at a time: all of it if the output is transposed. */
static gw_box first_part(const pass *run, const gw_sample_tile *at) {
    gw_box part = at->made;
    part.row_pitch = gw_round_up(part.size[GW_X], GW_LINE_CELLS);
    if (gw_stack_fast_axis(&run->work->output) == GW_X) {
        part.size[GW_Z] = 1;
        part.size[GW_Y] = gw_min(part.size[GW_Y], STORED_CELLS / part.row_pitch);
    }
    part.plane_pitch = part.size[GW_Y] * part.row_pitch;
    part.layer_pitch = part.size[GW_Z] * part.plane_pitch + GW_LINE_CELLS;
    return part;
}

static void sample_tile(const pass *run, const gw_sample_tile *at, const gw_sample_tile *next,
                        scratch *own) {
    const gw_sampling *work = run->work;
    const int64_t *origin = at->made.origin, *size = at->made.size;
    const gw_tap_source cells =
        at->kind == GW_TILE_BOXED ? load_box(work, at, own->boxes) : run->input;
    gw_prefetch fetch = {0};
    if (next && next->kind == GW_TILE_BOXED)
        fetch = gw_prefetch_aim(&work->input, gw_stack_layer(&work->input, next->layer), &next->box,
                                size[GW_Z] * size[GW_Y]);
    gw_locate_tile(work, run->narrow, at, &own->points);
    const gw_box most = first_part(run, at);
    gw_box part = most;
    for (int64_t z = 0; z < size[GW_Z]; z += most.size[GW_Z])
        for (int64_t y = 0; y < size[GW_Y]; y += most.size[GW_Y]) {
            part.origin[GW_Z] = origin[GW_Z] + z;
            part.origin[GW_Y] = origin[GW_Y] + y;
            part.size[GW_Y] = gw_min(most.size[GW_Y], size[GW_Y] - y);
            for (int64_t k = 0; k < part.size[GW_Z]; k++)
                for (int64_t j = 0; j < part.size[GW_Y]; j++) {
                    const int64_t first[] = {part.origin[GW_Z] + k, part.origin[GW_Y] + j,
                                             origin[GW_X]};
                    gw_prefetch_part(&fetch);
                    sample_row(run, at, &cells, first, own,
                               own->results + k * part.plane_pitch + j * part.row_pitch,
                               part.layer_pitch);
                }
            TILES.store_box(&work->output, gw_stack_layer(&work->output, at->output_layer), &part,
                            own->results);
        }
}

static void sample_tiles(const pass *run, int64_t task, scratch *own) {
    const int64_t first = task * run->partition.per_task,
                  end = gw_partition_end(&run->partition, task);
    gw_sample_tile next = find_tile(run, first);
    gw_sample_find_box(run->work, run->picking, &next);
    for (int64_t index = first + 1; index <= end; index++) {
        const gw_sample_tile at = next;
        if (index < end) {
            next = find_tile(run, index);
            gw_sample_find_box(run->work, run->picking, &next);
        }
        sample_tile(run, &at, index < end ? &next : NULL, own);
    }
    gw_store_fence();
}

static void sample_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    scratch *own = &run->scratch[worker];
    own->rescales = false;
    gw_overflow_watch();
    sample_tiles(run, task, own);
    own->rescales = gw_overflow_seen();
    if (own->rescales)
        sample_tiles(run, task, own);
}

static gw_status sample(gw_job *job, const gw_sampling *work, gw_buffer *buffer) {
    const gw_stack *input = &work->input, *picks = &work->map.picks;
    pass run = {.work = work, .partition = gw_sample_partition(work, true), .holds_taps = true};
    run.plain = gw_stack_has_plain_rows(input, GW_REAL_DTYPE, GW_REAL_BYTES);
    int64_t pitch[3];
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        run.picking |= picks->data && picks->size[axis] > 1 && picks->stride[axis] != 0;
        run.holds_taps &= axis < 3 - work->dims || input->size[axis] >= work->filter.taps;
        pitch[axis] = input->stride[axis] / (run.plain ? GW_REAL_BYTES : 1);
    }
    run.input = gw_tap_source_of(work, (int64_t[3]){0}, input->size, pitch);
    run.narrow = gw_locates_narrowly(work) && !run.picking;
    GW_TRY(gw_buffer_reserve(job, buffer, job->threads, sizeof(scratch)));
    run.scratch = buffer->data;
    return gw_parallel_for(job, run.partition.tasks, sample_task, &run);
}

static void mask_tile(const pass *run, const gw_sample_tile *at) {
    const gw_sampling *work = run->work;
    const gw_stack *output = &work->output;
    gw_points points;
    real inside[GW_POINT_ROW];
    points.count = (int)at->made.size[GW_X];
    for (int64_t row = 0; row < at->made.size[GW_Z] * at->made.size[GW_Y]; row++) {
        int64_t first[3];
        gw_tile_row(&at->made, row, first);
        ROWS.position(work, at->matrix, first, &points);
        for (int i = 0; i < points.count; i++)
            inside[i] = 1;
        for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
            const double n = (double)work->input.size[axis];
            for (int i = 0; i < points.count; i++)
                inside[i] =
                    gw_position_is_inside(points.position[axis][i], n, work->slack) ? inside[i] : 0;
        }
        for (int l = 0; l < at->made.layers; l++)
            TILES.store_row(output,
                            gw_stack_layer(output, at->output_layer + l) +
                                gw_stack_offset(output, first[0], first[1], first[2]),
                            points.count, inside);
    }
}

static void mask_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    (void)worker;
    for (int64_t i = task * run->partition.per_task; i < gw_partition_end(&run->partition, task);
         i++) {
        const gw_sample_tile at = find_tile(run, i);
        mask_tile(run, &at);
    }
}

static gw_status mask(gw_job *job, const gw_sampling *work) {
    pass run = {.work = work, .partition = gw_sample_partition(work, true)};
    return gw_parallel_for(job, run.partition.tasks, mask_task, &run);
}

const gw_sample_kernels GW_REAL_NAME(gw_sample_tiles) = {sample, mask};
