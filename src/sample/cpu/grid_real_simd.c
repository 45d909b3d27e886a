/* Zooms and shifts on the CPU (sample/grid.h).
 *
 * A task makes a band of rows of a strip of columns, in some planes. Each input row that it needs
 * is loaded and filtered along x once, and kept in a ring while output rows are formed from it. In
 * a volume those go to a ring of planes in turn. Memory bounds the speed. */
#include "cpu/parallel.h"
#include "cpu/partition.h"
#include "cpu/simd_gather.h"
#include "cpu/simd_overflow.h"
#include "sample/cpu/cpu.h"
#include "sample/grid.h"

#if GW_REAL_BYTES == 4
#include "cpu/simd_pixels.h"
#endif

#include <stdatomic.h>

#define ROWS GW_REAL_NAME(gw_point_rows)
#define TILES GW_REAL_NAME(gw_tiles)

enum {
    STRIP = 2048,         /* cells of a row in all its layers; the ring stays near the L1 cache */
    BAND_CELLS = 1 << 14, /* of one plane of a volume; the ring stays in the L2 cache */
    MOST_ROWS = 128,      /* of a band */
    TASK_CELLS = 1 << 20,
    /* Input cells for each output along x. Past this, rows are not worth loading whole. */
    STEEPEST = 8,
    SPARE = 2 * GW_LANES + GW_WIDEST_FILTER /* cells past a loaded row that vectors may read */
};

/* Consecutive input cells of a loaded row. There are several where positions jump. */
typedef struct stretch {
    int64_t first, count;
} stretch;

/* How a vector of outputs finds its taps in a loaded row. */
typedef enum access {
    CONSECUTIVE,
    NEAR, /* within two vectors of `least` */
    FAR
} access;

typedef struct columns {
    _Alignas(GW_LINE_BYTES) real weights[GW_WIDEST_FILTER][STRIP];
    real_int blank[STRIP], lane[STRIP]; /* a mask; offset - least */
    int64_t offset[STRIP], least[STRIP / GW_LANES];
    access access[STRIP / GW_LANES];
    stretch stretch[STRIP];
    int64_t left, count, stretches, cells; /* `left` is -1 before the first strip */
    bool any_blank;
} columns;

/* The taps of an output row or plane that have a weight; none if it is blank. */
typedef struct taps {
    int count;
    int64_t index[GW_WIDEST_FILTER];
    real weight[GW_WIDEST_FILTER];
} taps;

/* Rows or planes, each in the slot of its index modulo the filter's taps. */
typedef struct ring {
    real *cells;
    int64_t pitch, held[GW_WIDEST_FILTER];
} ring;

typedef struct scratch {
    columns across;
    taps down[MOST_ROWS];
    _Alignas(GW_LINE_BYTES) real cells[]; /* a loaded row, an output row, and the rings */
} scratch;

typedef struct pass {
    const gw_sampling *work;
    gw_partition partition;
    int64_t pitch, loaded_pitch; /* between layers, in an output row and in a loaded one */
    int64_t gap;                 /* the most cells that an output adds to a stretch */
    char *scratch;
    int64_t scratch_bytes;
    atomic_bool overflowed;
} pass;

typedef struct task {
    const pass *run;
    const gw_sampling *work;
    const columns *across;
    gw_box made;
    const char *from;
    real *loaded;
    ring rows, planes;
} task;

/* ---- Taps ---- */

/* Gives the columns from `begin` to `end` their offsets in the stretch that ends there. */
static void close_stretch(columns *across, int64_t begin, int64_t end, stretch cells) {
    for (int64_t i = begin; i < end; i++)
        across->offset[i] =
            across->cells + (across->blank[i] ? 0 : across->offset[i] - cells.first);
    across->stretch[across->stretches++] = cells;
    across->cells += cells.count;
}

static void choose_access(columns *across, int64_t i) {
    const int64_t *offset = across->offset + i;
    int64_t least = offset[0], most = offset[0];
    bool consecutive = true;
    for (int lane = 0; lane < GW_LANES; lane++) {
        least = gw_min(least, offset[lane]);
        most = gw_max(most, offset[lane]);
        consecutive &= offset[lane] == offset[0] + lane;
    }
    for (int lane = 0; lane < GW_LANES; lane++)
        across->lane[i + lane] = (real_int)(offset[lane] - least);
    across->least[i / GW_LANES] = least;
    across->access[i / GW_LANES] = consecutive                   ? CONSECUTIVE
                                   : most - least < 2 * GW_LANES ? NEAR
                                                                 : FAR;
}

static void find_columns(const pass *run, int64_t left, int64_t count, columns *across) {
    const gw_interpolant filter = run->work->filter;
    const int64_t padded = gw_round_up(count, GW_LANES);
    stretch cells = {0};
    int64_t begin = 0;
    across->left = left;
    across->count = count;
    across->stretches = across->cells = across->any_blank = 0;
    for (int64_t i = 0; i < padded; i++) {
        const gw_grid_place place = gw_grid_locate(run->work, GW_X, left + gw_min(i, count - 1));
        double weights[GW_WIDEST_FILTER];
        gw_weigh_taps(filter, place.fraction, weights);
        for (int tap = 0; tap < filter.taps; tap++)
            across->weights[tap][i] = (real)weights[tap];
        across->offset[i] = place.first;
        across->blank[i] = -(real_int)place.blank;
        across->any_blank |= place.blank;
        if (place.blank)
            continue;
        const int64_t first = gw_min(cells.first, place.first);
        const int64_t end = gw_max(cells.first + cells.count, place.first + filter.taps);
        const bool joins = cells.count && end - first <= cells.count + run->gap;
        if (cells.count && !joins) {
            close_stretch(across, begin, i, cells);
            begin = i;
        }
        cells = joins ? (stretch){first, end - first} : (stretch){place.first, filter.taps};
    }
    close_stretch(across, begin, padded, cells.count ? cells : (stretch){0, filter.taps});
    for (int64_t i = 0; i < padded; i += GW_LANES)
        choose_access(across, i);
}

static taps find_taps(const gw_sampling *work, int axis, int64_t output) {
    const gw_grid_place place = gw_grid_locate(work, axis, output);
    double weights[GW_WIDEST_FILTER];
    taps found = {0};
    gw_weigh_taps(work->filter, place.fraction, weights);
    for (int tap = 0; tap < work->filter.taps && !place.blank; tap++) {
        found.index[found.count] = place.first + tap;
        found.weight[found.count] = (real)weights[tap];
        found.count += (real)weights[tap] != 0;
    }
    return found;
}

/* ---- Along x ---- */

GW_INLINE void fetch_taps(const columns *across, const real *row, int64_t i, int count,
                          vreal *cells) {
    const real *near = row + across->least[i / GW_LANES];
    if (across->access[i / GW_LANES] == CONSECUTIVE) {
        GW_UNROLL for (int tap = 0; tap < count; tap++) cells[tap] = vload(near + tap);
        return;
    }
#if GW_REAL_BYTES == 4 && GW_VECTOR_BYTES > 16
    if (across->access[i / GW_LANES] == NEAR) {
        const vint lanes = (vint)vload((const real *)across->lane + i);
        GW_UNROLL for (int tap = 0; tap < count; tap++) cells[tap] = vpick(near + tap, lanes, 2);
        return;
    }
#endif
    vgather_runs(row, across->offset + i, count < 4 ? count : 4, cells);
    if (count > 4)
        vgather_runs(row + 4, across->offset + i, 2, cells + 4);
}

GW_INLINE void filter_across(const columns *across, const real *row, int count, real *to) {
    for (int64_t i = 0, end = across->count; i < end; i += GW_LANES) {
        vreal cells[GW_WIDEST_FILTER];
        fetch_taps(across, row, i, count, cells);
        vreal sum = count == 1 ? cells[0] : vload(across->weights[0] + i) * cells[0];
        GW_UNROLL
        for (int tap = 1; tap < count; tap++) {
            const vreal weight = vload(across->weights[tap] + i);
            sum = count == 2 ? vadd_product_if(weight, sum, weight, cells[tap])
                             : sum + weight * cells[tap];
        }
        vstore(to + i, sum);
    }
}

/* For the nearest filter, where each stretch is about one cell. */
static void load_sparsely(const task *own, int64_t z, int64_t y) {
    const gw_stack *input = &own->work->input;
    const gw_boundary *rule = own->work->border.rule;
    const int64_t start =
        gw_stack_offset(input, gw_boundary_index(rule[GW_Z], z, input->size[GW_Z]),
                        gw_boundary_index(rule[GW_Y], y, input->size[GW_Y]), 0);
    for (int l = 0; l < own->made.layers; l++) {
        const char *row = own->from + start + l * gw_stack_layer_step(input);
        for (int64_t i = 0; i < own->across->stretches; i++) {
            const int64_t x =
                gw_boundary_index(rule[GW_X], own->across->stretch[i].first, input->size[GW_X]);
            own->loaded[l * own->run->loaded_pitch + i] =
                (real)gw_load_double(row + x * input->stride[GW_X], input->dtype, input->swapped);
        }
    }
}

static void make_row(const task *own, int64_t z, int64_t y, real *to) {
    const gw_sampling *work = own->work;
    const columns *across = own->across;
    gw_box box = {
        {z, y}, {1, 1}, .layers = own->made.layers, .layer_pitch = own->run->loaded_pitch};
    if (own->run->gap == 0)
        load_sparsely(own, z, y);
    for (int64_t i = 0, at = 0; own->run->gap && i < across->stretches; i++, at += box.size[GW_X]) {
        box.origin[GW_X] = across->stretch[i].first;
        box.size[GW_X] = across->stretch[i].count;
        TILES.load_box(&work->input, own->from, &work->border, &box, own->loaded + at);
    }
    for (int l = 0; l < own->made.layers; l++, to += own->run->pitch) {
        const real *row = own->loaded + l * own->run->loaded_pitch;
        switch (work->filter.taps) {
        case 1: filter_across(across, row, 1, to); break;
        case 2: filter_across(across, row, 2, to); break;
        case 4: filter_across(across, row, 4, to); break;
        default: filter_across(across, row, 6, to); break;
        }
    }
}

/* ---- Along y and z ---- */

GW_INLINE void add_rows(const real *const *rows, const real *weights, int count, int64_t cells,
                        real *to) {
    const real *from[GW_WIDEST_FILTER];
    vreal weight[GW_WIDEST_FILTER];
    GW_UNROLL for (int tap = 0; tap < count; tap++) {
        from[tap] = rows[tap];
        weight[tap] = vsplat(weights[tap]);
    }
    for (int64_t i = 0; i < cells; i += GW_LANES) {
        vreal sum = weight[0] * vload(from[0] + i);
        GW_UNROLL for (int tap = 1; tap < count; tap++) sum += weight[tap] * vload(from[tap] + i);
        vstore(to + i, sum);
    }
}

static void blend_rows(const task *own, const taps *along, const real *const *rows, real *to) {
    const int64_t cells = own->made.layers * own->run->pitch;
    switch (along->count) {
    case 0:
        for (int64_t i = 0; i < cells; i += GW_LANES)
            vstore(to + i, vsplat((real)own->work->border.fill));
        break;
    case 1: add_rows(rows, along->weight, 1, cells, to); break;
    case 2: add_rows(rows, along->weight, 2, cells, to); break;
    case 3: add_rows(rows, along->weight, 3, cells, to); break;
    case 4: add_rows(rows, along->weight, 4, cells, to); break;
    case 5: add_rows(rows, along->weight, 5, cells, to); break;
    case 6: add_rows(rows, along->weight, 6, cells, to); break;
    default: break;
    }
}

static void empty_ring(ring *lines) {
    for (int slot = 0; slot < GW_WIDEST_FILTER; slot++)
        lines->held[slot] = INT64_MIN;
}

/* Returns whether the slot holds that index already. It will from now on. */
GW_INLINE bool claim(ring *lines, int slots, int64_t index, real **cells) {
    const int rest = (int)index % slots, slot = rest < 0 ? rest + slots : rest;
    const bool held = lines->held[slot] == index;
    lines->held[slot] = index;
    *cells = lines->cells + slot * lines->pitch;
    return held;
}

static void filter_down(task *own, int64_t z, const taps *down, real *to) {
    real *rows[GW_WIDEST_FILTER];
    for (int tap = 0; tap < down->count; tap++)
        if (!claim(&own->rows, own->work->filter.taps, down->index[tap], &rows[tap]))
            make_row(own, z, down->index[tap], rows[tap]);
    blend_rows(own, down, (const real *const *)rows, to);
}

static void store_row(const task *own, char *layer, int64_t z, int64_t y, real *values) {
    const gw_sampling *work = own->work;
    const vreal fill = vsplat((real)work->border.fill);
    const int64_t pitch = own->run->pitch;
    const gw_box row = {{z, y, own->made.origin[GW_X]},
                        {1, 1, own->made.size[GW_X]},
                        .layers = own->made.layers,
                        .layer_pitch = pitch};
    for (int l = 0; l < row.layers && own->across->any_blank; l++)
        for (int64_t i = 0; i < row.size[GW_X]; i += GW_LANES) {
            const vint blank = (vint)vload((const real *)own->across->blank + i);
            vstore(values + l * pitch + i, vselect(blank, fill, vload(values + l * pitch + i)));
        }
    if (work->rounds_away)
        ROWS.round_away(work, row.layers * pitch, values);
    TILES.store_box(&work->output, layer, &row, values);
}

static void make_plane(task *own, const taps *down, char *layer, int64_t z, real *values) {
    static const taps NONE = {0};
    const taps deep = find_taps(own->work, GW_Z, z);
    const int64_t height = own->made.size[GW_Y];
    real *planes[GW_WIDEST_FILTER];
    for (int tap = 0; tap < deep.count; tap++) {
        if (claim(&own->planes, own->work->filter.taps, deep.index[tap], &planes[tap]))
            continue;
        empty_ring(&own->rows);
        for (int64_t j = 0; j < height; j++)
            filter_down(own, deep.index[tap], &down[j], planes[tap] + j * own->rows.pitch);
    }
    for (int64_t j = 0; j < height; j++) {
        blend_rows(own, down[j].count ? &deep : &NONE, (const real *const *)planes, values);
        store_row(own, layer, z, own->made.origin[GW_Y] + j, values);
        for (int tap = 0; tap < deep.count; tap++)
            planes[tap] += own->rows.pitch;
    }
}

/* ---- Tasks ---- */

/* Tasks go down one strip after another, so that a thread seldom finds new columns. */
static void grid_task(void *data, int64_t index, int worker) {
    pass *run = data;
    const gw_sampling *work = run->work;
    const gw_partition *partition = &run->partition;
    scratch *space = (scratch *)(run->scratch + worker * run->scratch_bytes);
    const int64_t each = partition->tiles / partition->count[GW_X];
    task own = {.run = run, .work = work, .across = &space->across, .loaded = space->cells};
    const int64_t first = gw_partition_tile(
        partition, index % each * partition->count[GW_X] + index / each, &own.made);
    const int64_t *origin = own.made.origin, *size = own.made.size;
    char *layer = gw_stack_layer(&work->output, first);
    real *values = own.loaded + partition->layers * run->loaded_pitch;
    own.from = gw_stack_layer(&work->input, first);
    own.rows.pitch = partition->layers * run->pitch;
    own.rows.cells = values + own.rows.pitch;
    own.planes.pitch = partition->tile[GW_Y] * own.rows.pitch;
    own.planes.cells = own.rows.cells + work->filter.taps * own.rows.pitch;
    empty_ring(&own.rows);
    empty_ring(&own.planes);
    if (space->across.left < 0) /* spare lanes are computed too, and must not overflow */
        memset(space->cells, 0, (own.planes.cells - space->cells) * sizeof(real));
    if (space->across.left != origin[GW_X])
        find_columns(run, origin[GW_X], size[GW_X], &space->across);
    for (int64_t j = 0; j < size[GW_Y]; j++)
        space->down[j] = find_taps(work, GW_Y, origin[GW_Y] + j);
    gw_overflow_watch();
    for (int64_t k = 0; k < size[GW_Z] && work->dims == 3; k++)
        make_plane(&own, space->down, layer, origin[GW_Z] + k, values);
    for (int64_t j = 0; j < size[GW_Y] && work->dims == 2; j++) {
        filter_down(&own, 0, &space->down[j], values);
        store_row(&own, layer, 0, origin[GW_Y] + j, values);
    }
    if (work->filter.taps > 1 && gw_overflow_seen())
        run->overflowed = true;
    gw_store_fence();
}

static gw_partition cut_tiles(const gw_sampling *work) {
    const int64_t *size = work->output.size;
    const int colours =
        (int)gw_max(gw_stack_colours(&work->input), gw_stack_colours(&work->output));
    gw_partition partition = {.run = work->run, .layers = gw_even_part(work->run, colours)};
    int64_t *tile = partition.tile;
    const int64_t widest =
        (work->dims == 3 ? STRIP / 4 : STRIP) / partition.layers & -GW_LINE_CELLS;
    tile[GW_X] = gw_round_up(gw_even_part(size[GW_X], widest), GW_LINE_CELLS);
    const int64_t row = tile[GW_X] * partition.layers;
    tile[GW_Y] =
        gw_even_part(size[GW_Y], gw_min(work->dims == 3 ? BAND_CELLS / row : MOST_ROWS, MOST_ROWS));
    tile[GW_Z] = gw_even_part(size[GW_Z], TASK_CELLS / (row * tile[GW_Y]));
    gw_partition_cut(&partition, &work->output, 1);
    return partition;
}

/* Whether whole rows are worth loading, and share their columns' weights. */
static bool is_faster(const gw_sampling *work) {
    const gw_stack *output = &work->output;
    return fabs(work->matrices.along[GW_X].scale) <= STEEPEST &&
           output->layers * output->size[GW_Z] * output->size[GW_Y] >= 16 &&
           work->input.stride[GW_X] <= GW_MOST_COLOURS * gw_element_size(work->input.dtype) &&
           output->stride[GW_X] <= GW_MOST_COLOURS * gw_element_size(output->dtype);
}

static gw_status sample(gw_job *job, const gw_sampling *work, gw_buffer *buffer, bool *done) {
    *done = gw_grid_is_needed(work) || (gw_grid_can_serve(work) && is_faster(work));
    if (!*done)
        return GW_OK;
    const double slope = fabs(work->matrices.along[GW_X].scale);
    const int count = work->filter.taps;
    pass run = {.work = work, .partition = cut_tiles(work)};
    const int64_t *tile = run.partition.tile;
    run.gap = slope > STEEPEST ? 0 : (int64_t)slope + 1;
    run.pitch = tile[GW_X];
    run.loaded_pitch = gw_round_up(run.pitch * gw_max(run.gap, count) + SPARE, GW_LINE_CELLS);
    const int64_t rows = 1 + count + (work->dims == 3 ? count * tile[GW_Y] : 0);
    run.scratch_bytes = (int64_t)sizeof(scratch) + run.partition.layers *
                                                       (run.loaded_pitch + rows * run.pitch) *
                                                       GW_REAL_BYTES;
    GW_TRY(gw_buffer_reserve(job, buffer, job->threads, run.scratch_bytes));
    run.scratch = buffer->data;
    for (int worker = 0; worker < job->threads; worker++)
        ((scratch *)(run.scratch + worker * run.scratch_bytes))->across.left = -1;
    GW_TRY(gw_parallel_for(job, run.partition.tiles, grid_task, &run));
    *done = !run.overflowed; /* the general kernel knows how to avoid that */
    return GW_OK;
}

const gw_grid_kernels GW_REAL_NAME(gw_sample_grid) = {sample};
