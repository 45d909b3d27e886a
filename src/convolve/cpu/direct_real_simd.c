/* The direct and separable methods.
 *
 * A task takes one box of outputs and marches through it along z. A ring keeps as many input planes
 * as the kernel is deep, already filtered along y and x if it is separable, and sized to stay in
 * the L2 cache. Sums are formed a band of rows at a time and stored while they are in L1. Weights
 * go through a second ring, but only near planes where something was left out.
 *
 * A box takes whole cache lines of any layout: all of a pixel's colours, or a slab of planes at a
 * time where z is the fastest axis. One whose sums overflow is done again, scaled down. */
#include "convolve/cpu/filter.h"
#include "convolve/cpu/line.h"
#include "convolve/cpu/rows.h"
#include "convolve/cpu/sweep.h"
#include "convolve/taps.h"
#include "cpu/parallel.h"
#include "cpu/simd_overflow.h"

enum {
    RING_BYTES = 384 << 10,
    DEEP_RING_BYTES = 4 << 20, /* where the planes of a deep kernel cannot stay in L2 anyway */
    TRANSPOSED_ROWS = 1024 / GW_REAL_BYTES, /* a run that is long enough to read at full speed */
    LINE = GW_LINE_CELLS,
    WIDEST = 4096 / GW_REAL_BYTES, /* a page, which hardware prefetchers do not look beyond */
};

/* ---- Tiling ---- */

/* Measured in float32 with AVX-512: a vector multiply-add within a block, one with its own load,
 * and loading or storing a cell. */
static const double BLOCK_SECONDS = 0.15e-9, LOADING_SECONDS = 0.30e-9, CELL_SECONDS = 0.12e-9;
static const double ROW_SECONDS = 12e-9; /* to set up loading or storing one */

static bool is_separable(gw_convolve_method method) {
    return method == GW_CONVOLVE_SEPARABLE;
}

static double multiply_add_seconds(const gw_correlation *problem, const gw_tiling *tiling,
                                   gw_convolve_method method) {
    const int64_t *taps = problem->kernel_size;
    const bool blocks = taps[GW_Y] > 1 && tiling->step[GW_Y] >= BLOCK_ROWS;
    const double each = blocks ? BLOCK_SECONDS * (1 + 0.5 / (double)taps[GW_X]) : LOADING_SECONDS;
    if (!is_separable(method)) /* each further plane of taps loads and stores the sums */
        return each * (double)gw_box_cells(taps) + 2 * LOADING_SECONDS * (double)(taps[GW_Z] - 1);
    const double planes = (double)tiling->size[GW_Z] / (double)tiling->step[GW_Z];
    const double along_y = taps[GW_Y] > 1 ? 0.75 * LOADING_SECONDS * (double)(taps[GW_Y] + 2) : 0;
    const double along_x = taps[GW_X] > 1 ? 0.9 * LOADING_SECONDS * (double)(taps[GW_X] + 2) : 0;
    /* The ring is read from L2. */
    const double along_z = taps[GW_Z] > 1 ? 1.5 * LOADING_SECONDS * (double)(taps[GW_Z] + 2) : 0;
    return planes * (along_y + along_x) + along_z;
}

/* Boxes of at most `most` that cut `size` evenly. */
static int64_t even_step(int64_t size, int64_t most, int64_t multiple) {
    return gw_min(size, gw_round_up(gw_even_part(size, most), multiple));
}

/* What the arrays' layout asks of a box. */
typedef struct grain {
    int64_t layers, slab; /* the layers and the planes that are loaded together */
    bool transposed;      /* rows lie closer together than the cells of one */
} grain;

static const grain C_ORDER = {1, 1, false};

static gw_tiling tile(const gw_correlation *problem, gw_convolve_method method, grain loads) {
    const int64_t *taps = problem->kernel_size, *outputs = problem->output_size;
    const int64_t plane = RING_BYTES / GW_REAL_BYTES / (taps[GW_Z] + loads.slab) / loads.layers;
    /* A halo costs only its loading, so a box need not be many kernels high. */
    const int64_t lowest = loads.layers * loads.slab > GW_MOST_COLOURS ? 16 : 32;
    const int64_t high =
        loads.transposed ? TRANSPOSED_ROWS : gw_clamp(4 * (taps[GW_Y] - 1), lowest, 128);
    const int64_t sheet = taps[GW_Z] * (WIDEST / 8 + taps[GW_X]) * GW_REAL_BYTES;
    const int64_t fitting =
        is_separable(method) ? gw_max(DEEP_RING_BYTES / sheet, BLOCK_ROWS) : high;
    const int64_t rows = gw_min(outputs[GW_Y], gw_min(high, fitting));
    const int64_t columns = gw_clamp(plane / (rows + taps[GW_Y] - 1) - taps[GW_X], WIDEST / 8,
                                     rows < BLOCK_ROWS ? 4 * WIDEST : WIDEST);
    const int64_t depth = taps[GW_Z] == 1 ? 1 : is_separable(method) ? 8 * taps[GW_Z] : 32;
    gw_tiling tiling = {
        .step = {even_step(outputs[GW_Z], gw_max(depth, loads.slab > 1 ? 8 * loads.slab : 1), 1),
                 even_step(outputs[GW_Y], rows, BLOCK_ROWS),
                 even_step(outputs[GW_X], columns, 2 * LINE)}};
    for (int axis = 0; axis < 3; axis++) {
        tiling.count[axis] = gw_divide_up(outputs[axis], tiling.step[axis]);
        tiling.size[axis] = tiling.step[axis] + taps[axis] - 1;
    }
    const double boxes = (double)problem->layers * (double)gw_box_cells(tiling.count);
    const double vectors = (double)(tiling.step[GW_Z] * tiling.step[GW_Y]) *
                           (double)(BLOCK_VECTORS * gw_divide_up(tiling.step[GW_X], BLOCK_COLUMNS));
    const double moved = (double)(gw_box_cells(tiling.size) + gw_box_cells(tiling.step));
    const double lines =
        (double)(tiling.size[GW_Z] * tiling.size[GW_Y] + tiling.step[GW_Z] * tiling.step[GW_Y]);
    tiling.seconds = boxes * (vectors * multiply_add_seconds(problem, &tiling, method) +
                              moved * CELL_SECONDS * GW_REAL_BYTES / 4 + lines * ROW_SECONDS);
    return tiling;
}

/* In a sweep, a long box costs what the shortest does. */
static double seconds(const gw_correlation *problem, gw_convolve_method method) {
    if (!is_separable(method) && (problem->odd[GW_Z] || problem->odd[GW_Y] || problem->odd[GW_X]))
        return INFINITY;
    gw_correlation alike = *problem;
    const bool sweeps =
        is_separable(method) && !gw_weighting_is_on(&problem->weighting) && !problem->deconvolving;
    for (int axis = 0; axis < 3 && sweeps; axis++)
        if (gw_taps_are_equal(problem->factors[axis], problem->kernel_size[axis]))
            alike.kernel_size[axis] = gw_min(problem->kernel_size[axis], FEWEST_BOX_TAPS);
    return tile(&alike, method, C_ORDER).seconds;
}

/* A worker's memory, in cells. Each channel, a layer's values or its weights, has the same parts.
 */
typedef struct layout {
    int64_t pitch, plane_pitch, loaded_pitch;
    int64_t slab, ring;            /* planes */
    int64_t loaded, halfway, sums; /* offsets, the ring being at 0 */
    int64_t channel, weights, worker;
} layout;

static layout lay_out(const gw_cpu_correlator *correlator, const gw_tiling *tiling, grain loads) {
    const gw_correlation *problem = &correlator->problem;
    const int64_t *taps = problem->kernel_size;
    const int64_t width =
        gw_round_up(tiling->step[GW_X], BLOCK_COLUMNS) + gw_round_up(taps[GW_X] - 1, BLOCK_COLUMNS);
    /* An odd number of lines spreads a column over the cache's sets. */
    const int64_t lines = gw_divide_up(width, LINE) | 1;
    const int64_t band = gw_min(BLOCK_ROWS, tiling->step[GW_Y]) * lines * LINE;
    const bool separable = is_separable(correlator->method);
    layout at = {.pitch = lines * LINE,
                 .loaded_pitch = (tiling->size[GW_Y] * lines | 1) * LINE,
                 .slab = loads.slab,
                 .ring = gw_round_up(taps[GW_Z] - 1, separable ? 1 : loads.slab) + loads.slab};
    at.plane_pitch = separable ? (tiling->step[GW_Y] * lines | 1) * LINE : at.loaded_pitch;
    at.loaded = separable && taps[GW_Z] == 1 ? 0 : at.ring * at.plane_pitch;
    at.halfway = at.loaded + (separable ? at.slab * at.loaded_pitch : 0);
    at.sums = at.halfway + (separable ? band : 0);
    at.channel = (at.sums + band) | LINE;
    at.weights = at.channel * loads.layers;
    at.worker = at.weights * (gw_weighting_is_on(&problem->weighting) ? 2 : 1);
    return at;
}

static gw_status reserve_scratch(gw_job *job, gw_cpu_correlator *correlator, const layout *at) {
    return gw_buffer_reserve(job, &correlator->scratch, at->worker,
                             job->threads * (int64_t)sizeof(real));
}

static gw_status prepare(gw_job *job, gw_cpu_correlator *correlator) {
    const gw_correlation *problem = &correlator->problem;
    const int64_t *size = problem->kernel_size;
    const bool separable = is_separable(correlator->method);
    const int64_t count = separable ? size[GW_Z] + size[GW_Y] + size[GW_X] : gw_box_cells(size);
    GW_TRY(gw_buffer_reserve(job, &correlator->taps, count, sizeof(real)));
    real *taps = correlator->taps.data;
    for (int axis = 0; axis < 3 && separable; axis++)
        for (int64_t i = 0; i < size[axis]; i++)
            *taps++ = (real)problem->factors[axis][i];
    for (int64_t i = 0; i < count && !separable; i++)
        taps[i] = (real)problem->taps[i];
    const gw_tiling tiling = tile(problem, correlator->method, C_ORDER);
    const layout at = lay_out(correlator, &tiling, C_ORDER);
    gw_job workers = *job;
    return gw_correlator_reserve_workers(&workers, correlator, at.worker * GW_REAL_BYTES);
}

/* ---- Running ---- */

typedef struct work {
    const gw_cpu_correlator *correlator;
    gw_rows rows;
    layout at;
    gw_partition boxes;
    int64_t fetches; /* the parts of a prefetch that the sums of one slab take */
} work;

/* One box under way. Planes of input are numbered from the box's first. */
typedef struct march {
    const work *shared;
    gw_patch patch;
    real *values, *weights; /* the first layer's channels */
    gw_prefetch *fetch;
    real gain;
    int64_t depth;      /* of the kernel */
    int64_t last_dirty; /* the latest plane in which something may have been left out */
    int64_t weighed;    /* the planes before this have their weights in the ring, if needed */
} march;

static gw_band band_at(const march *box, int64_t y) {
    const int64_t *size = box->patch.box.size;
    return (gw_band){gw_min(BLOCK_ROWS, size[GW_Y] - y), gw_round_up(size[GW_X], BLOCK_COLUMNS),
                     box->shared->at.pitch, box->fetch};
}

static real *ring_plane(const march *box, real *channel, int64_t z) {
    return channel + z % box->shared->at.ring * box->shared->at.plane_pitch;
}

/* Where plane z is loaded. */
static real *landing(const march *box, real *channel, int64_t z) {
    const layout *at = &box->shared->at;
    return is_separable(box->shared->correlator->method)
               ? channel + at->loaded + z % at->slab * at->loaded_pitch
               : ring_plane(box, channel, z);
}

/* Filters a band of a loaded plane along y, then x: the cheaper pass covers the halo. */
static void separate_band(const march *box, real *channel, int64_t z, int64_t y, real *out) {
    const layout *at = &box->shared->at;
    const int64_t *size = box->shared->correlator->problem.kernel_size;
    const real *factors = box->shared->correlator->taps.data;
    const bool *odd = box->shared->correlator->problem.odd;
    const gw_filter along_y = {factors + size[GW_Z], size[GW_Y], 1, odd[GW_Y]};
    const gw_filter along_x = {along_y.taps + size[GW_Y], 1, size[GW_X], odd[GW_X]};
    const real *in = landing(box, channel, z) + y * at->pitch;
    const gw_band band = band_at(box, y);
    if (size[GW_Y] == 1 || size[GW_X] == 1) {
        gw_filter_plane(size[GW_Y] == 1 ? &along_x : &along_y, &band, in, out, false);
        return;
    }
    gw_band wide = band;
    wide.columns = gw_round_up(box->patch.box.size[GW_X] + size[GW_X] - 1, BLOCK_COLUMNS);
    gw_filter_plane(&along_y, &wide, in, channel + at->halfway, false);
    for (int64_t row = 0; row < band.rows; row++)
        gw_rows_truncate(channel + at->halfway + row * at->pitch, wide.columns,
                         box->shared->correlator->problem.halfway_nudge);
    gw_filter_plane(&along_x, &band, channel + at->halfway, out, false);
}

/* Takes the loaded planes from..to of every layer into its ring. */
static void admit(const march *box, real *channel, int64_t from, int64_t to) {
    const layout *at = &box->shared->at;
    if (!is_separable(box->shared->correlator->method) || box->depth == 1)
        return;
    for (int layer = 0; layer < box->patch.box.layers; layer++, channel += at->channel)
        for (int64_t z = from; z < to; z++)
            for (int64_t y = 0; y < box->patch.box.size[GW_Y]; y += BLOCK_ROWS)
                separate_band(box, channel, z, y, ring_plane(box, channel, z) + y * at->pitch);
}

/* Gives weights of 1 to the planes before `end` that output plane `first` needs and lacks. */
static void catch_up_weights(march *box, const gw_box *slab, int64_t first, int64_t end) {
    for (int64_t z = gw_max(box->weighed, first); z < end; z++) {
        for (int layer = 0; layer < slab->layers; layer++)
            gw_rows_fill(landing(box, box->weights + layer * slab->layer_pitch, z),
                         slab->size[GW_Y] * slab->row_pitch, 1);
        admit(box, box->weights, z, z + 1);
    }
    box->weighed = end;
}

/* The inputs of a patch that are loaded together with plane z, the first of them. */
static gw_patch slab_at(const work *shared, const gw_patch *patch, int64_t z) {
    gw_patch slab = gw_patch_inputs(shared->rows.problem, *patch);
    slab.box.origin[GW_Z] += z;
    slab.box.size[GW_Z] = gw_min(shared->at.slab, slab.box.size[GW_Z] - z);
    return slab;
}

static void load_slab(march *box, const gw_patch *slab, int64_t z) {
    const gw_rows *rows = &box->shared->rows;
    const gw_weighting *weighting = &rows->problem->weighting;
    const int64_t first = z - box->depth + 1, end = z + slab->box.size[GW_Z];
    real *values = landing(box, box->values, z);
    bool dirty = weighting->masked;
    if (weighting->interpolate && !dirty)
        dirty = !isfinite(gw_rows_load_peak(rows, slab, values));
    else
        gw_rows_load(rows, slab, values);
    if (dirty) {
        catch_up_weights(box, &slab->box, first, z);
        gw_rows_weigh(rows, slab, values, landing(box, box->weights, z));
        admit(box, box->weights, z, end);
        box->last_dirty = end - 1;
        box->weighed = end;
    } else if (box->last_dirty >= first) {
        catch_up_weights(box, &slab->box, first, end);
    }
    gw_rows_restore(rows, &slab->box, values, NULL, box->gain);
    admit(box, box->values, z, end);
}

/* A channel's sums for the band at (z, y). */
static void sum_band(const march *box, real *channel, int64_t z, int64_t y) {
    const gw_cpu_correlator *correlator = box->shared->correlator;
    const layout *at = &box->shared->at;
    const int64_t *size = correlator->problem.kernel_size;
    const gw_band band = band_at(box, y);
    real *sums = channel + at->sums;
    if (!is_separable(correlator->method)) {
        gw_filter filter = {correlator->taps.data, size[GW_Y], size[GW_X], false};
        for (int64_t j = 0; j < box->depth; j++, filter.taps += size[GW_Y] * size[GW_X])
            gw_filter_plane(&filter, &band, ring_plane(box, channel, z + j) + y * at->pitch, sums,
                            j > 0);
    } else if (box->depth == 1) {
        separate_band(box, channel, z, y, sums);
    } else {
        const gw_ring ring = {channel + y * at->pitch, at->ring, at->plane_pitch};
        gw_filter_across(correlator->taps.data, box->depth, correlator->problem.odd[GW_Z], ring, z,
                         &band, sums);
    }
}

static void store_plane(const march *box, int64_t z) {
    const layout *at = &box->shared->at;
    const bool weighed = box->last_dirty >= z;
    for (int64_t y = 0; y < box->patch.box.size[GW_Y]; y += BLOCK_ROWS) {
        gw_patch band = box->patch;
        band.box.origin[GW_Z] += z;
        band.box.origin[GW_Y] += y;
        band.box.size[GW_Z] = 1;
        band.box.size[GW_Y] = band_at(box, y).rows;
        for (int layer = 0; layer < band.box.layers; layer++) {
            sum_band(box, box->values + layer * at->channel, z, y);
            if (weighed)
                sum_band(box, box->weights + layer * at->channel, z, y);
        }
        gw_rows_restore(&box->shared->rows, &band.box, box->values + at->sums,
                        weighed ? box->weights + at->sums : NULL, 1 / box->gain);
        gw_rows_store(&box->shared->rows, &band, box->values + at->sums, 0);
    }
}

static gw_patch patch_at(const work *shared, int64_t index) {
    const layout *at = &shared->at;
    gw_patch patch = {.box = {.row_pitch = at->pitch,
                              .plane_pitch = at->loaded_pitch,
                              .layer_pitch = at->channel}};
    patch.layer = gw_partition_tile(&shared->boxes, index, &patch.box);
    return patch;
}

/* The last slab's sums fetch the first of the box after it, if `has_next`. */
static void run_box(const work *shared, int64_t index, bool has_next, real *memory, real gain) {
    const int64_t depth = shared->rows.problem->kernel_size[GW_Z];
    gw_prefetch fetch = {0};
    march box = {.shared = shared,
                 .patch = patch_at(shared, index),
                 .values = memory,
                 .weights = memory + shared->at.weights,
                 .fetch = &fetch,
                 .gain = gain,
                 .depth = depth,
                 .last_dirty = -depth};
    const int64_t planes = box.patch.box.size[GW_Z] + depth - 1;
    for (int64_t z = 0, end; z < planes; z = end) {
        const gw_patch slab = slab_at(shared, &box.patch, z);
        end = z + slab.box.size[GW_Z];
        if (end < planes || has_next) {
            const gw_patch later = end < planes ? box.patch : patch_at(shared, index + 1);
            const gw_patch next = slab_at(shared, &later, end % planes);
            fetch = shared->fetches ? gw_rows_aim(&shared->rows, &next, shared->fetches) : fetch;
        }
        load_slab(&box, &slab, z);
        for (int64_t plane = gw_max(z - depth + 1, 0); plane <= end - depth; plane++)
            store_plane(&box, plane);
    }
}

/* A power of two under which no partial sum of finite inputs overflows. */
static real safe_gain(const gw_cpu_correlator *correlator) {
    const gw_correlation *problem = &correlator->problem;
    /* No tap exceeds 1 in the factors before the last. */
    const double growth = fmax(problem->norms.sum, (double)gw_box_cells(problem->kernel_size));
    return (real)ldexp(0.25, -ilogb(growth));
}

static void run_task(void *data, int64_t task, int worker) {
    const work *shared = data;
    real *memory = (real *)shared->correlator->scratch.data + worker * shared->at.worker;
    const int64_t end = gw_partition_end(&shared->boxes, task);
    for (int64_t index = task * shared->boxes.per_task; index < end; index++) {
        gw_overflow_watch();
        run_box(shared, index, index + 1 < end, memory, 1);
        if (!gw_overflow_seen())
            continue;
        /* Sums run on into the padding of rows, where old values must not overflow again. */
        memset(memory, 0, shared->at.worker * sizeof(real));
        run_box(shared, index, index + 1 < end, memory, safe_gain(shared->correlator));
    }
    gw_store_fence();
}

static int64_t fetches_per_plane(const gw_cpu_correlator *correlator, const int64_t step[3]) {
    const int64_t *taps = correlator->problem.kernel_size;
    const int64_t passes =
        is_separable(correlator->method)
            ? (taps[GW_Y] > 1) * gw_filter_passes(taps[GW_Y], 1) + (taps[GW_X] > 1)
            : taps[GW_Z] * gw_filter_passes(taps[GW_Y], taps[GW_X]);
    return passes * (step[GW_Y] / BLOCK_ROWS) *
           gw_divide_up(step[GW_X], BLOCKS_PER_FETCH * BLOCK_COLUMNS);
}

/* A box's layers must be evenly spaced in the mask too. */
static gw_partition partition_layers(const gw_correlation *problem,
                                     const gw_correlation_arrays *arrays) {
    gw_partition boxes = gw_partition_layers(&arrays->input, &arrays->output);
    if (problem->weighting.masked)
        boxes.run = gw_common_divisor(boxes.run, gw_stack_layer_run(&arrays->input, &arrays->mask));
    return boxes;
}

static grain grain_of(const work *shared, int64_t most) {
    const int fastest = gw_stack_fast_axis(&shared->rows.arrays->input);
    const bool deep = shared->rows.problem->kernel_size[GW_Z] > 1;
    if (shared->boxes.layers > 1)
        return (grain){.layers = gw_even_part(shared->boxes.run, most), .slab = 1};
    return (grain){1, fastest == GW_Z && deep ? most : 1, fastest == GW_Y && most > 1};
}

/* Sets the work's boxes and layout for up to `most` layers or planes at a time, and makes room. */
static gw_status arrange(gw_job *job, gw_cpu_correlator *correlator, int64_t most, work *shared) {
    const gw_correlation_arrays *arrays = shared->rows.arrays;
    const grain loads = grain_of(shared, most);
    const gw_tiling tiling = tile(&correlator->problem, correlator->method, loads);
    shared->at = lay_out(correlator, &tiling, loads);
    const bool plain = loads.layers * loads.slab == 1 && !loads.transposed;
    if (plain)
        GW_TRY(gw_correlator_reserve_workers(job, correlator, shared->at.worker * GW_REAL_BYTES));
    else if (shared->at.worker * GW_REAL_BYTES > GW_GATHER_BYTES ||
             reserve_scratch(job, correlator, &shared->at) != GW_OK)
        return arrange(job, correlator, most / 2, shared);
    /* The loader fetches ahead for itself as it transposes. */
    if (gw_stack_fast_axis(&arrays->input) == GW_X && loads.layers <= GW_MOST_COLOURS)
        shared->fetches = fetches_per_plane(correlator, tiling.step) * loads.layers;
    const int64_t boxes =
        gw_divide_up(correlator->problem.layers, loads.layers) * gw_box_cells(tiling.count);
    shared->boxes.layers = loads.layers;
    memcpy(shared->boxes.tile, tiling.step, sizeof tiling.step);
    gw_partition_cut(&shared->boxes, &arrays->output,
                     gw_tiling_group(job, &tiling, boxes) * loads.layers *
                         gw_box_cells(tiling.step));
    return GW_OK;
}

static gw_status run_boxes(gw_job *job, gw_cpu_correlator *correlator,
                           const gw_correlation_arrays *arrays) {
    bool done;
    GW_TRY(gw_sweep_run(job, correlator, arrays, safe_gain(correlator), &done));
    if (done)
        return GW_OK;
    work shared = {.correlator = correlator,
                   .rows = {&correlator->problem, arrays},
                   .boxes = partition_layers(&correlator->problem, arrays)};
    GW_TRY(arrange(job, correlator, GW_GATHERED, &shared));
    return gw_parallel_for(job, shared.boxes.tasks, run_task, &shared);
}

static gw_status run(gw_job *job, gw_cpu_correlator *correlator,
                     const gw_correlation_arrays *arrays) {
    const int threads = job->threads;
    const gw_status status = run_boxes(job, correlator, arrays);
    job->threads = threads;
    return status;
}

const gw_direct_kernels GW_REAL_NAME(gw_convolve_direct) = {seconds, prepare, run};
