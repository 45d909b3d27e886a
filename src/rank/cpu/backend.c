/* The rank filters' CPU back end: the choice of route, and moving tiles in and out. */
#include "cpu/parallel.h"
#include "cpu/partition.h"
#include "rank/cpu/cpu.h"

enum {
    NETWORK,
    COUNTING,
    SLIDING,
    BINNING,
    RAISING
};

enum {
    BUFFER_BYTES = 48 << 10, /* a few fit the second cache */
    MOST_TILE_BYTES = 768 << 10,
    ROW_BYTES = 2048,        /* long enough for the hardware to prefetch */
    SLIDING_CELLS = 6 << 10, /* more would thin out the window's bits */
    BAND_BYTES = 200 << 10,  /* whole rows, for work that memory bounds */
    BAND_ROW_BYTES = 32 << 10,
    BINNED_PITCH = 256,    /* columns, whose histograms fill 64 KB */
    LONG_ROW_BYTES = 1024, /* a fold's overrun is a small part of such a row */
    TASK_CELLS = 1 << 16,
    HUGE_PAGE_BYTES = 2 << 20,
    SUBTRACTED_CELLS = 1024
};

static const gw_rank_kernels *kernels_of(const gw_job *job, gw_dtype dtype) {
    switch (gw_element_size(dtype)) {
    case 1: return GW_SIMD_TABLE(job->isa, gw_rank_keys8);
    case 2: return GW_SIMD_TABLE(job->isa, gw_rank_keys16);
    case 4: return GW_SIMD_TABLE(job->isa, gw_rank_keys32);
    default: return GW_SIMD_TABLE(job->isa, gw_rank_keys64);
    }
}

/* ---- Routes ---- */

static gw_tile_limits fold_limits(const gw_job *job, gw_dtype dtype) {
    const int bytes = gw_element_size(dtype);
    return (gw_tile_limits){.usual = 2 * BUFFER_BYTES / bytes,
                            .most = MOST_TILE_BYTES / bytes,
                            .least_pitch = ROW_BYTES / bytes,
                            .pitch_step = GW_LINE_BYTES / bytes,
                            .lanes = 1,
                            .band_pitch = BAND_ROW_BYTES / bytes,
                            .least_banded = (int64_t)4 * job->threads * BAND_BYTES / bytes};
}

static int choose_route(const gw_job *job, const gw_rank_pass *pass, int64_t chords) {
    const double bytes = gw_element_size(pass->dtype), cells = (double)pass->window.count;
    const double vector = job->isa == GW_ISA_AVX512 ? 64 : job->isa == GW_ISA_AVX2 ? 32 : 12;
    /* Cycles for an output. */
    const double counting = cells > GW_MOST_COUNTED ? INFINITY : 8 * bytes * cells * bytes / vector;
    const double sliding = 60 + 12 * bytes + 6 * (double)chords;
    const int64_t *size = pass->window.size;
    const double binning = (650 + 250 * (double)size[GW_Z]) / vector;
    if (pass->raised || gw_rank_network(pass))
        return pass->raised ? RAISING : NETWORK;
    if (bytes == 1 && !pass->window.cells && size[GW_Z] * size[GW_Y] <= UINT8_MAX &&
        cells <= UINT16_MAX && binning < fmin(counting, sliding))
        return BINNING;
    return counting <= sliding ? COUNTING : SLIDING;
}

static void choose_tile(const gw_job *job, gw_rank_pass *pass) {
    const int64_t *window = pass->window.size;
    gw_tile_limits limits = fold_limits(job, pass->dtype);
    const int bytes = gw_element_size(pass->dtype);
    int64_t cells = limits.usual / 2;
    if (pass->route == SLIDING) {
        limits.least_pitch = 64;
        limits.pitch_step = 1;
        cells = gw_max(SLIDING_CELLS, 6 * window[GW_Z] * window[GW_Y] * window[GW_X]);
    } else if (pass->route == BINNING) {
        limits.least_pitch = limits.good_pitch = BINNED_PITCH;
        cells = gw_max(cells, 8 * BINNED_PITCH * window[GW_Z] * window[GW_Y]);
    } else if (pass->route != NETWORK || window[GW_Z] > 1) {
        limits.least_pitch /= 8;
    } else if (gw_rank_network(pass) == GW_NETWORK_3X3 &&
               pass->size[GW_Y] * pass->size[GW_X] >= limits.least_banded) {
        limits.least_pitch = limits.band_pitch;
        cells = BAND_BYTES / bytes;
    }
    while (gw_rank_fit_tile(&limits, cells, pass->size, window, &pass->tile) == 0)
        cells *= 2;
}

static gw_status prepare(const gw_job *job, gw_rank_pass *pass) {
    const gw_rank_tile *tile = &pass->tile;
    int64_t chords = 0;
    for (gw_chord chord = {0}; gw_footprint_next(&pass->window, &chord);)
        chords++;
    pass->route = choose_route(job, pass, chords);
    choose_tile(job, pass);
    if (pass->route == RAISING || pass->route == BINNING)
        return GW_OK;
    pass->entries = pass->route == SLIDING ? 2 * chords : pass->window.count;
    GW_TRY(gw_buffer_reserve(job, &pass->table, pass->entries, sizeof(int32_t)));
    int32_t *entry = pass->table.data;
    for (gw_chord chord = {0}; gw_footprint_next(&pass->window, &chord);) {
        const int64_t first = (chord.z * tile->rows + chord.y) * tile->pitch + chord.x;
        if (pass->route == SLIDING) {
            *entry++ = (int32_t)first;
            *entry++ = (int32_t)(first + chord.length);
        }
        for (int64_t x = 0; x < chord.length && pass->route != SLIDING; x++)
            *entry++ = (int32_t)(first + x);
    }
    return GW_OK;
}

/* ---- Tiles ---- */

typedef struct work {
    const gw_rank_pass *pass;
    const gw_rank_kernels *kernels;
    const gw_rank_slider *slider;
    const gw_rank_binner *binner;
    const gw_stack *input, *output;
    gw_partition partition;
    gw_folds folds; /* the pass's, in keys */
    char *memory;
    int64_t worker_bytes, buffer_bytes;
    int bytes;                /* of a key */
    int colours;              /* layers that share a tile, with their keys side by side */
    const gw_rank_keys *keys; /* of the tile as it is loaded */
    gw_element fill;
    bool folds_rows; /* the last fold is taken as each row is stored, which stays in the first cache
                      */
    gw_rank_update update;
} work;

/* Under these a key is a cell's own bits. */
static const gw_rank_keys AS_THEY_ARE = {0};

/* Sets cells from..end of a tile's row, which stand at x + from and on, one at a time. `line` is
 * NULL for a row of fill. Like load(), it returns whether it met a NaN. */
static bool load_margin(const work *w, const char *line, int64_t x, int64_t from, int64_t end,
                        char *row) {
    const gw_stack *input = w->input;
    bool has_nan = false;
    for (int64_t i = from; i < end; i++) {
        const int64_t at = gw_boundary_index(w->pass->border.rule[GW_X], x + i, input->size[GW_X]);
        const bool inside = line && at != GW_OUTSIDE;
        has_nan |=
            w->kernels->load(w->keys, row + i * w->colours * w->bytes,
                             inside ? line + at * input->stride[GW_X] : (const char *)&w->fill,
                             inside * w->bytes, w->colours, inside && input->swapped);
    }
    return has_nan;
}

/* Fills the whole tile; what no output needs is 0. */
static bool load(const work *w, const char *layer, const gw_box *box, char *row) {
    const gw_rank_pass *pass = w->pass;
    const gw_stack *input = w->input;
    const int64_t *origin = pass->window.origin, x = box->origin[GW_X] + origin[GW_X];
    const int64_t bytes = (int64_t)w->bytes * w->colours;
    const int64_t width = box->size[GW_X] + pass->window.size[GW_X] - 1;
    const int64_t first = gw_clamp(-x, 0, width),
                  end = gw_clamp(input->size[GW_X] - x, first, width);
    bool has_nan = false;
    for (int64_t plane = 0; plane < pass->tile.planes; plane++) {
        const int64_t z = gw_boundary_index(
            pass->border.rule[GW_Z], box->origin[GW_Z] + origin[GW_Z] + plane, input->size[GW_Z]);
        for (int64_t i = 0; i < pass->tile.rows; i++, row += pass->tile.pitch * bytes) {
            const int64_t y = gw_boundary_index(
                pass->border.rule[GW_Y], box->origin[GW_Y] + origin[GW_Y] + i, input->size[GW_Y]);
            memset(row + width * bytes, 0, (pass->tile.pitch - width) * bytes);
            if (z == GW_OUTSIDE || y == GW_OUTSIDE) {
                has_nan |= w->kernels->load(w->keys, row, (const char *)&w->fill, 0,
                                            width * w->colours, false);
                continue;
            }
            const char *line = layer + gw_stack_offset(input, z, y, 0);
            has_nan |= load_margin(w, line, x, 0, first, row);
            if (end > first)
                has_nan |= w->kernels->load(
                    w->keys, row + first * bytes, line + (x + first) * input->stride[GW_X],
                    input->stride[GW_X] / w->colours, (end - first) * w->colours, input->swapped);
            has_nan |= load_margin(w, line, x, end, width, row);
        }
    }
    return has_nan;
}

static void store_row(const work *w, char *row, char *at, int64_t width, char *spare) {
    const gw_rank_keys *keys = &w->pass->keys;
    const int64_t stride = w->output->stride[GW_X] / w->colours;
    if (w->pass->merges) {
        const int32_t taps[] = {0, (int32_t)((row - spare) / w->bytes)};
        w->kernels->load(keys, spare, at, stride, width, w->output->swapped);
        w->kernels->fold(spare, taps, 2, 0, (int32_t)width, 0);
        row = spare;
    }
    w->kernels->store(keys, row, at, stride, width, w->output->swapped);
}

/* Takes a fold for `count` keys from `at`, and leaves them at the start of its buffer. */
static void take_fold(const work *w, int nth, char *tile, int64_t at, int64_t count,
                      uintptr_t ahead) {
    const gw_fold_step *step = &w->folds.step[nth];
    const int32_t first = nth ? step[-1].end : 0;
    w->kernels->fold(tile + at * w->bytes, w->folds.tap + first, step->end - first,
                     (int32_t)(step->to - at), (int32_t)count, ahead);
}

/* `next` is what inputs_of() gives for the tile that follows, or 0. */
static void store(const work *w, char *layer, const gw_box *box, char *tile, char *result,
                  uintptr_t next) {
    const gw_rank_tile *shape = &w->pass->tile;
    const int64_t width = box->size[GW_X] * w->colours, pitch = shape->pitch * w->colours;
    char *spare = tile + w->folds.buffers * shape->cells * w->colours * w->bytes;
    for (int64_t z = 0; z < box->size[GW_Z]; z++)
        for (int64_t y = 0; y < box->size[GW_Y]; y++) {
            const int64_t row = (z * shape->rows + y) * pitch;
            if (w->folds_rows)
                take_fold(w, w->folds.count - 1, tile, row, width,
                          next ? next + gw_stack_offset(w->input, z, y, 0) : 0);
            store_row(w, result + (w->folds_rows ? 0 : row * w->bytes),
                      layer + gw_stack_offset(w->output, box->origin[GW_Z] + z,
                                              box->origin[GW_Y] + y, box->origin[GW_X]),
                      width, spare);
        }
}

/* The address under the last row of a tile's first window, which may be outside the array. */
static uintptr_t inputs_of(const work *w, int64_t nth) {
    const gw_footprint *window = &w->pass->window;
    gw_box box;
    if (nth == w->partition.tiles || w->input->stride[GW_X] != w->bytes * w->colours)
        return 0;
    const char *layer = gw_stack_layer(w->input, gw_partition_tile(&w->partition, nth, &box));
    for (int axis = GW_Z; axis < GW_X; axis++)
        box.origin[axis] += window->origin[axis] + window->size[axis] - 1;
    return (uintptr_t)layer +
           gw_stack_offset(w->input, box.origin[GW_Z], box.origin[GW_Y], box.origin[GW_X]);
}

static void fold_tile(const work *w, char *layer, const gw_box *box, char *tile, uintptr_t next) {
    const gw_folds *folds = &w->folds;
    for (int i = 0; i < folds->count - w->folds_rows; i++)
        take_fold(w, i, tile, 0, folds->step[i].count, 0);
    store(w, layer, box, tile, tile + (int64_t)folds->step[folds->count - 1].to * w->bytes, next);
}

static void rank_tile(const work *w, char *layer, const gw_box *box, char *tile, bool has_nan) {
    const gw_rank_pass *pass = w->pass;
    char *result = tile + w->buffer_bytes;
    if (pass->route == SLIDING)
        w->slider->slide(pass, box->size, tile, result, result + w->buffer_bytes);
    else if (pass->route == BINNING)
        w->binner->bin(pass, box->size, tile, result, result + w->buffer_bytes);
    else if (pass->route == RAISING)
        w->kernels->raise(pass, w->colours, box->size, tile, result);
    else if (pass->route == NETWORK && !has_nan)
        w->kernels->network(pass, w->colours, box->size, tile, result);
    else
        w->kernels->count(pass, w->colours, box->size, has_nan, tile, result);
    store(w, layer, box, tile, result, 0);
}

static void run_task(void *data, int64_t task, int worker) {
    const work *w = data;
    char *tile = w->memory + worker * w->worker_bytes;
    for (int64_t i = task * w->partition.per_task; i < gw_partition_end(&w->partition, task); i++) {
        gw_box box;
        const int64_t first = gw_partition_tile(&w->partition, i, &box);
        for (int64_t layer = first; layer < first + box.layers; layer += w->colours) {
            const bool has_nan = load(w, gw_stack_layer(w->input, layer), &box, tile);
            if (w->pass->folds.count)
                fold_tile(w, gw_stack_layer(w->output, layer), &box, tile, inputs_of(w, i + 1));
            else
                rank_tile(w, gw_stack_layer(w->output, layer), &box, tile, has_nan);
        }
    }
}

/* Interleaved colours are filtered as they lie, as one row whose neighbours are some keys apart. */
static int shared_colours(const work *w) {
    const int colours = (int)w->partition.run;
    const gw_stack *stacks[] = {w->input, w->output};
    for (int i = 0; i < 2; i++)
        if (w->partition.run > GW_MOST_COLOURS || gw_stack_layer_step(stacks[i]) != w->bytes ||
            stacks[i]->stride[GW_X] != colours * w->bytes)
            return 1;
    return w->partition.layers == colours ? colours : 1;
}

static gw_folds scaled(gw_folds folds, int colours) {
    for (int i = 0; i < folds.count; i++) {
        folds.step[i].to *= colours;
        folds.step[i].count *= colours;
    }
    for (int i = 0; folds.count && i < folds.step[folds.count - 1].end; i++)
        folds.tap[i] *= colours;
    return folds;
}

/* The routes that need any take one colour at a time. */
static int64_t scratch_bytes(const gw_rank_pass *pass) {
    return pass->folds.count        ? 0
           : pass->route == SLIDING ? gw_rank_slide_bytes(&pass->tile)
           : pass->route == BINNING ? pass->tile.pitch * GW_RANK_BINS
                                    : 0;
}

/* Threads that first touch the same huge page of a new output would wait for each other. */
static int64_t task_cells(const gw_job *job, const gw_rank_pass *pass, const gw_stack *output) {
    const int64_t cells =
        output->layers * output->size[GW_Z] * output->size[GW_Y] * output->size[GW_X];
    if (!pass->folds.count && pass->route != NETWORK)
        return TASK_CELLS / 64;
    return gw_clamp(cells / (4 * job->threads), TASK_CELLS,
                    HUGE_PAGE_BYTES / gw_element_size(pass->dtype));
}

static gw_status run(gw_job *job, const gw_rank_pass *pass, const gw_stack *input,
                     const gw_stack *output, gw_buffer *workspace) {
    const gw_rank_tile *tile = &pass->tile;
    const int64_t scratch = scratch_bytes(pass);
    work w = {.pass = pass,
              .kernels = kernels_of(job, pass->dtype),
              .slider = GW_SIMD_TABLE(job->isa, gw_rank_sliding),
              .binner = GW_SIMD_TABLE(job->isa, gw_rank_binning),
              .input = input,
              .output = output,
              .partition = gw_partition_layers(input, output),
              .bytes = gw_element_size(pass->dtype)};
    w.keys = pass->raised ? &AS_THEY_ARE : &pass->keys;
    w.fill = gw_element_of_bits(pass->fill, pass->dtype);
    w.folds_rows = pass->folds.count && tile->pitch * w.bytes >= LONG_ROW_BYTES;
    w.colours = scratch ? 1 : shared_colours(&w);
    w.folds = scaled(pass->folds, w.colours);
    /* With room for what the kernels overrun. */
    w.buffer_bytes =
        gw_round_up(tile->cells + tile->pitch + GW_FOLD_CELLS, GW_LINE_BYTES) * w.bytes * w.colours;
    w.worker_bytes =
        gw_max(pass->folds.buffers, 2) * w.buffer_bytes + gw_round_up(scratch, GW_LINE_BYTES);
    GW_TRY(gw_buffer_reserve(job, workspace, job->threads, w.worker_bytes));
    w.memory = workspace->data;
    memcpy(w.partition.tile, tile->size, sizeof tile->size);
    gw_partition_cut(&w.partition, output, task_cells(job, pass, output));
    return gw_parallel_for(job, w.partition.tasks, run_task, &w);
}

/* ---- Sums and differences ---- */

static void accumulate_task(void *data, int64_t task, int worker) {
    const work *w = data;
    const gw_stack *input = w->input, *output = w->output;
    uint64_t a[SUBTRACTED_CELLS] = {0}, b[SUBTRACTED_CELLS] = {0};
    (void)worker;
    for (int64_t i = task * w->partition.per_task; i < gw_partition_end(&w->partition, task); i++) {
        gw_box box;
        const int64_t first = gw_partition_tile(&w->partition, i, &box), *at = box.origin;
        const int64_t width = box.size[GW_X];
        for (int64_t layer = first; layer < first + box.layers; layer++) {
            const char *from =
                gw_stack_layer(input, layer) + gw_stack_offset(input, at[GW_Z], at[GW_Y], at[GW_X]);
            char *to = gw_stack_layer(output, layer) +
                       gw_stack_offset(output, at[GW_Z], at[GW_Y], at[GW_X]);
            w->kernels->load(&AS_THEY_ARE, a, from, input->stride[GW_X], width, input->swapped);
            w->kernels->load(&AS_THEY_ARE, b, to, output->stride[GW_X], width, output->swapped);
            w->kernels->accumulate(w->update, input->dtype, a, b, width);
            w->kernels->store(&AS_THEY_ARE, b, to, output->stride[GW_X], width, output->swapped);
        }
    }
}

static gw_status accumulate(gw_job *job, gw_rank_update update, const gw_stack *input,
                            const gw_stack *output) {
    work w = {.update = update,
              .kernels = kernels_of(job, input->dtype),
              .input = input,
              .output = output,
              .partition = gw_partition_layers(input, output)};
    memcpy(w.partition.tile, (const int64_t[]){1, 1, SUBTRACTED_CELLS}, sizeof w.partition.tile);
    gw_partition_cut(&w.partition, output, TASK_CELLS);
    return gw_parallel_for(job, w.partition.tasks, accumulate_task, &w);
}

const gw_rank_backend gw_rank_cpu = {fold_limits, prepare, run, accumulate};
