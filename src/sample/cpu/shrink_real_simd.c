/* Resizing with widened filters, in one pass.
 *
 * A tile of output reads its input a stretch of columns at a time: in place if it is plain, else
 * through the tile loader. For each of a vector of output rows it sums the input rows (and planes)
 * under the filter, with lanes along x. Then it sums along x with one row in each lane, so that
 * every weight is a plain broadcast. Interleaved colours stay so until that last sum. */
#include "cpu/parallel.h"
#include "cpu/partition.h"
#include "cpu/simd_overflow.h"
#include "cpu/simd_transpose.h"
#include "sample/cpu/cpu.h"

#define TILES GW_REAL_NAME(gw_tiles)

enum {
    STRETCH = 512, /* input columns summed at once; a vector of such rows stays in the L1 cache */
    PITCH = STRETCH + GW_LINE_CELLS, /* so that rows fall in different cache sets */
    SHORTEST_STRETCH = 16,
    WIDTH = 256,          /* output columns of a tile, at most */
    BAND = 16,            /* its rows, unless the input or the output is transposed */
    DEPTH = 4,            /* its planes: those that two tiles read come from memory twice */
    TRANSPOSED_RUN = 128, /* cells that it then spans along their fastest axis */
    BOX_CELLS = 1 << 17,  /* of loaded input, which stay in the L2 cache */
    TRANSPOSED_VOLUME_CELLS = 1 << 20, /* long runs along both z and x matter more than that */
    TILE_CELLS = 1 << 16,
    MOST_HALVINGS = 4,   /* of these, which fit any case into a thread's room */
    TASK_CELLS = 1 << 17 /* of the input */
};

typedef struct pass {
    const gw_resizing *work;
    gw_partition partition;
    gw_stack input; /* with a pixel's `colours` as so many cells along x */
    int colours;
    int64_t stretch; /* in such cells: whole pixels */
    /* With ROWS, a stretch worth its while would be too large to load as a box. */
    enum {
        IN_PLACE,
        BOXES,
        ROWS
    } reading;
    int64_t box_cells, tile_cells; /* a worker's scratch: a box, and two tiles */
} pass;

/* A stretch of one layer of input. */
typedef struct source {
    const gw_stack *stack; /* if rows must still be loaded */
    const char *corner;
    int64_t stride[2]; /* bytes along z and y */
    const gw_box *box;
    real scale;
} source;

/* Sums the stretch over the windows of output row (z, y). */
static void sum_rows(const gw_resizing *work, const source *from, int64_t z, int64_t y,
                     real *restrict sums) {
    const gw_windows *deep = &work->axis[GW_Z], *down = &work->axis[GW_Y];
    const gw_window planes = deep->window[z], rows = down->window[y];
    const int64_t count = from->box->size[GW_X], *origin = from->box->origin;
    real converted[STRETCH];
    memset(sums, 0, gw_round_up(count, GW_LANES) * sizeof *sums);
    for (int64_t k = 0; k < planes.count; k++)
        for (int64_t j = 0; j < rows.count; j++) {
            const real weight = from->scale * (real)(deep->weights[z * deep->pitch + k] *
                                                     down->weights[y * down->pitch + j]);
            const char *at = from->corner + (planes.first + k - origin[GW_Z]) * from->stride[GW_Z] +
                             (rows.first + j - origin[GW_Y]) * from->stride[GW_Y];
            if (weight == 0)
                continue;
            if (from->stack)
                TILES.load_row(from->stack, at, count, converted);
            const real *row = from->stack ? converted : (const real *)at;
            for (int64_t i = 0; i < count; i++)
                sums[i] += weight * row[i];
        }
}

/* Adds the share of `count` input columns from `start` on, each a vector and `pitch` apart, to a
 * vector of the tile's rows. */
static void sum_columns(const gw_windows *across, const gw_box *tile, int64_t start, int64_t count,
                        const real *columns, int64_t pitch, real *results) {
    for (int64_t x = tile->origin[GW_X], end = x + tile->size[GW_X]; x < end;
         x++, results += GW_LANES) {
        const gw_window own = across->window[x];
        const double *weights = across->weights + x * across->pitch;
        const int64_t high = gw_min(own.count, start + count - own.first);
        vreal sum = vload(results);
        for (int64_t i = gw_max(start - own.first, 0); i < high; i++)
            if (weights[i] != 0)
                sum += (real)weights[i] * vload(columns + (own.first - start + i) * pitch);
        vstore(results, sum);
    }
}

/* Adds the stretch's share to a tile's vector of rows from (z, y) on, which has a vector for each
 * column. */
static void shrink_rows(const pass *run, const source *from, const gw_box *tile, int64_t z,
                        int64_t y, real *results) {
    const int64_t start = from->box->origin[GW_X], count = from->box->size[GW_X],
                  colours = run->colours;
    _Alignas(GW_LINE_BYTES) real sums[GW_LANES][PITCH], columns[STRETCH * GW_LANES];
    for (int lane = 0; lane < GW_LANES; lane++)
        if (y + lane < tile->origin[GW_Y] + tile->size[GW_Y])
            sum_rows(run->work, from, z, y + lane, sums[lane]);
        else
            memset(sums[lane], 0, gw_round_up(count, GW_LANES) * sizeof(real));
    for (int i = 0; i < count; i += GW_LANES)
        vtranspose_cells(&sums[0][i], PITCH, columns + i * GW_LANES, GW_LANES);
    for (int c = 0; c < colours; c++)
        sum_columns(&run->work->axis[GW_X], tile, start / colours, count / colours,
                    columns + c * GW_LANES, colours * GW_LANES, results + c * tile->layer_pitch);
}

/* Adds the share of the stretch `box` to a tile's sums. */
static void shrink_stretch(const pass *run, const gw_box *tile, int64_t layer, const gw_box *box,
                           real scale, real *loaded, real *sums) {
    const gw_stack *input = &run->input;
    const int64_t *origin = box->origin;
    source from = {run->reading == ROWS ? input : NULL,
                   NULL,
                   {input->stride[GW_Z], input->stride[GW_Y]},
                   box,
                   scale};
    if (run->reading == BOXES) {
        TILES.load_box(input, gw_stack_layer(input, layer), &(gw_border){0}, box, loaded);
        from.stride[GW_Z] = box->plane_pitch * GW_REAL_BYTES;
        from.stride[GW_Y] = box->row_pitch * GW_REAL_BYTES;
    }
    for (int l = 0; l < box->layers; l++) {
        from.corner = run->reading == BOXES
                          ? (const char *)(loaded + l * box->layer_pitch)
                          : gw_stack_layer(input, layer + l) +
                                gw_stack_offset(input, origin[GW_Z], origin[GW_Y], origin[GW_X]);
        for (int64_t k = 0; k < tile->size[GW_Z]; k++)
            for (int64_t j = 0; j < tile->size[GW_Y]; j += GW_LANES)
                shrink_rows(run, &from, tile, tile->origin[GW_Z] + k, tile->origin[GW_Y] + j,
                            sums + l * tile->layer_pitch + k * tile->plane_pitch +
                                j * tile->row_pitch);
    }
}

/* A tile's sums, with the weights times `scale`. Each vector of rows is left transposed. */
static void sum_tile(const pass *run, const gw_box *tile, int64_t layer, real scale, real *loaded,
                     real *sums) {
    gw_box box = {.layers = tile->layers / run->colours};
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const gw_window *first = run->work->axis[axis].window + tile->origin[axis];
        const gw_window *last = first + tile->size[axis] - 1;
        box.origin[axis] = first->first;
        box.size[axis] = last->first + last->count - first->first;
    }
    box.origin[GW_X] *= run->colours;
    box.size[GW_X] *= run->colours;
    box.row_pitch = gw_round_up(run->stretch, GW_LINE_CELLS) | GW_LINE_CELLS;
    box.plane_pitch = box.size[GW_Y] * box.row_pitch | GW_LINE_CELLS;
    box.layer_pitch = box.size[GW_Z] * box.plane_pitch;
    memset(sums, 0, tile->layers * tile->layer_pitch * sizeof *sums);
    for (const int64_t end = box.origin[GW_X] + box.size[GW_X]; box.origin[GW_X] < end;
         box.origin[GW_X] += run->stretch) {
        box.size[GW_X] = gw_min(end - box.origin[GW_X], run->stretch);
        shrink_stretch(run, tile, layer, &box, scale, loaded, sums);
    }
}

static void lay_out_tile(gw_box *tile) {
    tile->row_pitch = gw_round_up(tile->size[GW_X], GW_LINE_CELLS);
    tile->plane_pitch = gw_round_up(tile->size[GW_Y], GW_LANES) * tile->row_pitch;
    tile->layer_pitch = tile->size[GW_Z] * tile->plane_pitch;
}

static void shrink_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    const gw_stack *output = &run->work->output;
    real *loaded =
        (real *)run->work->scratch->data + worker * (run->box_cells + 2 * run->tile_cells);
    real *sums = loaded + run->box_cells, *results = sums + run->tile_cells;
    for (int64_t i = task * run->partition.per_task; i < gw_partition_end(&run->partition, task);
         i++) {
        gw_box tile;
        const int64_t layer = gw_partition_tile(&run->partition, i, &tile);
        lay_out_tile(&tile);
        const int64_t cells = tile.layers * tile.layer_pitch, pitch = tile.row_pitch;
        gw_overflow_watch();
        sum_tile(run, &tile, layer, 1, loaded, sums);
        if (gw_overflow_seen()) {
            sum_tile(run, &tile, layer, (real)GW_FILTER_SCALE, loaded, results);
            for (int64_t at = 0; at < cells; at += GW_LANES)
                vstore(sums + at,
                       vrescale(vload(sums + at), vload(results + at), (real)GW_FILTER_SCALE));
        }
        for (int64_t at = 0; at < cells; at += GW_LANES * pitch)
            for (int64_t x = 0; x < pitch; x += GW_LANES)
                vtranspose_cells(sums + at + x * GW_LANES, GW_LANES, results + at + x, pitch);
        TILES.store_box(output, gw_stack_layer(output, layer), &tile, results);
    }
    gw_store_fence();
}

/* The most input cells that so many outputs read along an axis. */
static int64_t reach_of(const gw_resizing *work, int axis, int64_t outputs) {
    const double ratio = (double)work->input.size[axis] / (double)work->output.size[axis];
    const int64_t cells = (int64_t)(ratio * (double)(outputs - 1)) + 2 + work->axis[axis].pitch;
    return gw_min(cells, work->input.size[axis]);
}

/* Returns a worker's bytes of scratch. `halvings` makes tiles and boxes smaller. */
static int64_t choose_tiles(pass *run, int halvings) {
    const gw_resizing *work = run->work;
    const int64_t *from = work->input.size, *to = work->output.size, layers = run->partition.layers;
    int64_t *tile = run->partition.tile;
    const int64_t long_run = TRANSPOSED_RUN >> halvings;
    run->reading =
        gw_stack_has_plain_rows(&run->input, GW_REAL_DTYPE, GW_REAL_BYTES) ? IN_PLACE : BOXES;
    tile[GW_Z] = DEPTH;
    tile[GW_Y] = BAND;
    const int reads = gw_stack_fast_axis(&work->input), writes = gw_stack_fast_axis(&work->output);
    if (writes != GW_X)
        tile[writes] = long_run / GW_MOST_COLOURS;
    if (reads != GW_X)
        tile[reads] = gw_clamp(long_run * to[reads] / from[reads], tile[reads], long_run * 2);
    tile[GW_Z] = gw_even_part(to[GW_Z], tile[GW_Z]);
    tile[GW_Y] = gw_min(gw_round_up(reads == GW_Z ? GW_LANES : tile[GW_Y], GW_LANES), to[GW_Y]);
    const int64_t planes = layers / run->colours * reach_of(work, GW_Z, tile[GW_Z]),
                  rows = reach_of(work, GW_Y, tile[GW_Y]);
    const int64_t fits =
        ((reads == GW_Z ? TRANSPOSED_VOLUME_CELLS : BOX_CELLS) >> halvings) / planes / rows;
    const bool contiguous = run->input.stride[GW_X] == gw_element_size(run->input.dtype);
    if (run->reading == BOXES && fits < (contiguous ? STRETCH / 2 : SHORTEST_STRETCH))
        run->reading = ROWS;
    const int pixels =
        (int)(run->reading == BOXES ? gw_min(fits, STRETCH) : STRETCH) / run->colours;
    run->stretch = gw_min(pixels, from[GW_X]) * run->colours;
    const int64_t widest =
        gw_clamp((TILE_CELLS >> halvings) / (layers * tile[GW_Z] * tile[GW_Y]), 1, WIDTH);
    tile[GW_X] = gw_min(pixels < from[GW_X] ? gw_stretch_cells(work, pixels, (int)widest) : widest,
                        to[GW_X]);
    gw_box largest = {.size = {tile[GW_Z], tile[GW_Y], tile[GW_X]}};
    lay_out_tile(&largest);
    run->tile_cells = layers * largest.layer_pitch;
    const int64_t plane_cells =
        rows * (gw_round_up(run->stretch, GW_LINE_CELLS) | GW_LINE_CELLS) + GW_LINE_CELLS;
    run->box_cells = run->reading == BOXES ? planes * plane_cells : 0;
    return (run->box_cells + 2 * run->tile_cells) * GW_REAL_BYTES;
}

static void join_colours(pass *run) {
    gw_stack *input = &run->input;
    const int64_t item = gw_element_size(input->dtype), layers = run->partition.layers;
    if (layers != run->partition.run || layers > GW_MOST_COLOURS ||
        gw_stack_layer_step(input) != item || input->stride[GW_X] != layers * item)
        return;
    run->colours = (int)layers;
    input->size[GW_X] *= layers;
    input->stride[GW_X] = item;
}

static gw_status resize(gw_job *job, const gw_resizing *work) {
    pass run = {.work = work,
                .partition = gw_partition_layers(&work->input, &work->output),
                .input = work->input,
                .colours = 1};
    join_colours(&run);
    int64_t bytes = choose_tiles(&run, 0);
    for (int halvings = 1; bytes > gw_job_tile_room(job) && halvings <= MOST_HALVINGS; halvings++)
        bytes = choose_tiles(&run, halvings);
    double task_cells = TASK_CELLS;
    for (int axis = GW_Z; axis <= GW_X; axis++)
        task_cells *= fmin((double)work->output.size[axis] / (double)work->input.size[axis], 1);
    gw_partition_cut(&run.partition, &work->output, (int64_t)task_cells);
    GW_TRY(gw_buffer_reserve(job, work->scratch, job->threads, bytes));
    return gw_parallel_for(job, run.partition.tasks, shrink_task, &run);
}

const gw_shrink_kernels GW_REAL_NAME(gw_shrink) = {resize};
