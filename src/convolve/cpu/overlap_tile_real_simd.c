/* One tile of overlap-save.
 *
 * Boxes are loaded a chunk at a time and examined while the chunk is in L1. Non-finite values
 * become 0; their places are dilated by the kernel's box and turn those outputs into NaN. Two
 * boxes of unlike magnitude are scaled by powers of two, so that neither drowns in the other's
 * rounding errors. Where something is left out, the weights go through a second tile. A tile whose
 * sky would drown in the round-off of its peak is left for a safer route. */
#include "convolve/cpu/contrast.h"
#include "convolve/cpu/overlap.h"
#include "cpu/parallel.h"

#include <stdlib.h>

enum {
    CHUNKS_PER_TASK = 8,
    LINE_ROWS = 16, /* of a transposed input, in one cache line */
    /* Binary exponents that can neither overflow in a transform nor lose bits to denormals. */
    SAFE_EXPONENT = 48,
    MOST_EXPONENT = GW_REAL_BYTES == 8 ? 1022 : 126
};

/* The real or the imaginary part of a tile. */
typedef struct half {
    gw_patch outputs, inputs; /* empty if there is no second box */
    real *values, *weights;
    uint8_t *marks; /* 1 at a non-finite input, and later at each output that covers one */
    finding *chunks, found;
    real gain, inverse_gain;
    double least_share; /* of the taps that are valid, for the round-off to be harmless */
    gw_outliers outliers;
} half;

typedef struct tile tile;

/* Some rows of one plane of a half. */
typedef struct chunk {
    int64_t index, z, y, rows;
    int64_t start, points; /* in the half */
} chunk;

typedef void chunk_action(const tile *pair, const half *box, const chunk *part);

struct tile {
    const work *shared;
    gw_job *team; /* NULL if one thread does it all */
    half halves[2];
    bool weighed, stores;
    chunk_action *action; /* of the present phase */
    int64_t chunks_per_task;
};

static void chunks_task(void *data, int64_t task, int worker) {
    const tile *pair = data;
    const layout *at = &pair->shared->at;
    const int64_t *size = pair->shared->correlator->tiling.size;
    const int64_t end = gw_min(at->chunks, (task + 1) * pair->chunks_per_task);
    (void)worker;
    for (int64_t index = task * pair->chunks_per_task; index < end; index++) {
        chunk part = {.index = index,
                      .z = index / at->chunks_per_plane,
                      .y = index % at->chunks_per_plane * at->chunk_rows};
        part.rows = gw_min(at->chunk_rows, size[GW_Y] - part.y);
        part.start = (part.z * size[GW_Y] + part.y) * size[GW_X];
        part.points = part.rows * size[GW_X];
        pair->action(pair, &pair->halves[0], &part);
        pair->action(pair, &pair->halves[1], &part);
    }
    if (pair->team)
        gw_store_fence();
}

static gw_status for_each_chunk(tile *pair, chunk_action *action) {
    const int64_t chunks = pair->shared->at.chunks;
    pair->action = action;
    pair->chunks_per_task = pair->team ? CHUNKS_PER_TASK : chunks;
    if (pair->team)
        return gw_parallel_for(pair->team, gw_divide_up(chunks, pair->chunks_per_task), chunks_task,
                               pair);
    chunks_task(pair, 0, 0);
    return GW_OK;
}

/* The cells of a patch that lie in a chunk; there are none if it has no rows. */
static gw_patch within(gw_patch patch, const chunk *part) {
    gw_box *box = &patch.box;
    box->origin[GW_Z] += part->z;
    box->origin[GW_Y] += part->y;
    box->size[GW_Y] =
        part->z < box->size[GW_Z] ? gw_clamp(box->size[GW_Y] - part->y, 0, part->rows) : 0;
    box->size[GW_Z] = 1;
    return patch;
}

static void zero_around(const gw_box *box, const chunk *part, real *cells) {
    const int64_t pitch = box->row_pitch, width = box->size[GW_X], rows = box->size[GW_Y];
    for (int64_t y = 0; y < rows && width < pitch; y++)
        gw_rows_fill(cells + y * pitch + width, pitch - width, 0);
    gw_rows_fill(cells + rows * pitch, (part->rows - rows) * pitch, 0);
}

static void mark_non_finite(real *restrict values, uint8_t *restrict marks, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const bool finite = values[i] - values[i] == 0;
        marks[i] = !finite;
        values[i] = finite ? values[i] : 0;
    }
}

static void load_chunk(const tile *pair, const half *box, const chunk *part) {
    const gw_rows *rows = &pair->shared->rows;
    const gw_weighting *weighting = &rows->problem->weighting;
    const gw_patch cells = within(box->inputs, part);
    real *values = box->values + part->start;
    finding *found = &box->chunks[part->index];
    *found = (finding){0};
    zero_around(&cells.box, part, values);
    if (cells.box.size[GW_Y] == 0)
        return;
    found->peak = pair->shared->gathers ? gw_rows_peak(&cells.box, values)
                                        : gw_rows_load_peak(rows, &cells, values);
    if (weighting->masked || (weighting->interpolate && !isfinite(found->peak))) {
        zero_around(&cells.box, part, box->weights + part->start);
        gw_rows_weigh(rows, &cells, values, box->weights + part->start);
        *found = (finding){.peak = gw_rows_peak(&cells.box, values), .weighed = true};
    }
    if (!isfinite(found->peak)) {
        mark_non_finite(values, box->marks + part->start, part->points);
        found->peak = gw_rows_peak(&cells.box, values);
        found->non_finite = true;
    }
}

static void sum_up_findings(tile *pair) {
    for (half *box = pair->halves; box < pair->halves + 2; box++) {
        box->found = (finding){0};
        for (int64_t index = 0; index < pair->shared->at.chunks; index++) {
            const finding *found = &box->chunks[index];
            box->found.peak = found->peak > box->found.peak ? found->peak : box->found.peak;
            box->found.weighed |= found->weighed;
            box->found.non_finite |= found->non_finite;
        }
        pair->weighed |= box->found.weighed;
    }
}

/* The power of two that brings a peak near 1. */
static real unit_gain(real peak) {
    int exponent;
    (void)frexp(peak, &exponent);
    return (real)ldexp(1, (int)gw_clamp(-exponent, -MOST_EXPONENT, MOST_EXPONENT));
}

/* Returns whether either differs from 1. */
static bool choose_gains(tile *pair) {
    const real a = pair->halves[0].found.peak, b = pair->halves[1].found.peak;
    const real peak = a > b ? a : b;
    const bool scale =
        (a > 0 && b > 0 && (a > 2 * b || b > 2 * a)) || abs(ilogb(unit_gain(peak))) > SAFE_EXPONENT;
    for (half *box = pair->halves; box < pair->halves + 2; box++) {
        box->gain = scale ? unit_gain(box->found.peak) : 1;
        /* An empty box stays exactly empty, whatever its partner leaks into it. */
        box->inverse_gain = box->found.peak > 0 ? 1 / box->gain : 0;
    }
    return scale;
}

/* Does for each chunk what only other chunks showed to be needed. */
static void complete_chunk(const tile *pair, const half *box, const chunk *part) {
    const finding *found = &box->chunks[part->index];
    gw_rows_amplify(box->values + part->start, part->points, box->gain);
    if (pair->weighed && !found->weighed)
        gw_rows_fill(box->weights + part->start, part->points, 1);
    if (box->found.non_finite && !found->non_finite)
        memset(box->marks + part->start, 0, part->points);
}

/* Each mark comes to cover the kernel's box, the covered length doubling with every pass. Passes
 * run on from one row into the next, but that reaches only cells which are not outputs, or fill. */
static void dilate_marks(const work *shared, uint8_t *marks) {
    const int64_t *size = shared->correlator->tiling.size;
    const int64_t points = shared->correlator->fft.points;
    int64_t stride = 1;
    for (int axis = GW_X; axis >= GW_Z; stride *= size[axis--]) {
        const int64_t taps = shared->correlator->problem.kernel_size[axis];
        for (int64_t covered = 1; covered < taps; covered *= 2) {
            const int64_t shift = gw_min(covered, taps - covered) * stride;
            int64_t i = 0;
            for (; i + shift + GW_VECTOR_BYTES <= points; i += GW_VECTOR_BYTES) {
                vint here, there;
                memcpy(&here, marks + i, sizeof here);
                memcpy(&there, marks + i + shift, sizeof there);
                here |= there;
                memcpy(marks + i, &here, sizeof here);
            }
            for (; i + shift < points; i++)
                marks[i] |= marks[i + shift];
        }
    }
}

static void set_nans(real *restrict sums, const uint8_t *restrict marks, int64_t count) {
    for (int64_t x = 0; x < count; x++)
        sums[x] = marks[x] ? (real)NAN : sums[x];
}

static void store_chunk(const tile *pair, const half *box, const chunk *part) {
    const gw_rows *rows = &pair->shared->rows;
    const gw_patch cells = within(box->outputs, part);
    const int64_t width = cells.box.size[GW_X];
    const real *weights = box->found.weighed ? box->weights + part->start : NULL;
    real *sums = box->values + part->start;
    if (cells.box.size[GW_Y] == 0)
        return;
    gw_rows_restore(rows, &cells.box, sums, weights, box->inverse_gain);
    if (isfinite(box->outliers.least))
        gw_outliers_add(rows, &box->outliers, &cells.box, part->start, weights, sums);
    for (int64_t y = 0; y < cells.box.size[GW_Y] && box->found.non_finite; y++)
        set_nans(sums + y * cells.box.row_pitch, box->marks + part->start + y * cells.box.row_pitch,
                 width);
    if (pair->stores)
        gw_rows_store(
            rows, &cells, sums,
            (real)(gw_fft_roundoff(GW_REAL_DTYPE) * box->found.peak * rows->problem->norms.sum));
}

static gw_status correlate(const tile *pair, real *cells, gw_prefetch *fetches) {
    const gw_cpu_correlator *correlator = pair->shared->correlator;
    return GW_REAL_NAME(gw_ffts).correlate(pair->team, &correlator->fft, cells,
                                           correlator->taps.data, fetches);
}

/* ---- Contrast ---- */

/* Sets the least valid share whose results this type resolves, and any outliers' least magnitude.
 * Returns false if the box needs a safer route whatever its shares. */
static bool measure_contrast(const work *shared, half *box) {
    const gw_correlation *problem = shared->rows.problem;
    const double peak = box->found.peak;
    box->outliers.least = INFINITY;
    if (peak == 0)
        return true;
    if (GW_REAL_BYTES == 8) {
        if (!problem->deconvolving)
            box->outliers.least =
                gw_outliers_find(problem, &box->inputs.box, box->values, (real)peak);
        return shared->outliers || isinf(box->outliers.least);
    }
    const double share =
        box->found.weighed ? problem->weighting.least / problem->weighting.total : 1;
    const real faintest = (real)gw_fft_faintest(peak, share),
               certain = (real)gw_fft_faintest(peak, 1);
    const double sky = gw_contrast_sky(problem, &box->inputs.box, box->values, faintest) +
                       shared->rows.arrays->background;
    box->least_share = sky < faintest ? certain / sky : 0;
    return sky >= certain;
}

/* Whether dividing by some weight would magnify the round-off too much. */
static bool has_thin_share(const gw_weighting *weighting, const half *box) {
    const real from = (real)weighting->least, to = (real)(box->least_share * weighting->total);
    int thin = 0;
    if (box->least_share == 0)
        return false;
    FOR_EACH_ROW(at, &box->outputs.box) {
        for (int64_t x = at; x < at + box->outputs.box.size[GW_X]; x++)
            thin |= (box->weights[x] >= from) & (box->weights[x] < to);
    }
    return thin;
}

static void split_chunk(const tile *pair, const half *box, const chunk *part) {
    const gw_box cells = {.size = {1, 1, part->points}};
    (void)pair;
    gw_outliers_split(&box->outliers, part->start, part->points, box->values + part->start);
    box->chunks[part->index].peak = gw_rows_peak(&cells, box->values + part->start);
}

static gw_status correlate_outliers(tile *pair) {
    for (int i = 0; i < 2; i++)
        pair->halves[i].outliers.gain = unit_gain(pair->halves[i].found.peak);
    GW_TRY(for_each_chunk(pair, split_chunk));
    sum_up_findings(pair);
    for (int i = 0; i < 2; i++)
        dilate_marks(pair->shared, pair->halves[i].outliers.covered);
    return correlate(pair, pair->halves[0].outliers.sums, NULL);
}

/* ---- The whole tile ---- */

/* Part i of a tile, in a worker's memory. */
static half place_half(const work *shared, int64_t index, int i, char *memory) {
    const layout *at = &shared->at;
    const gw_fft *fft = &shared->correlator->fft;
    const int64_t *size = shared->correlator->tiling.size;
    real *outliers = (real *)(memory + at->outliers) + i * fft->imaginary;
    half box = {.outputs = outputs_of(shared, 2 * index + i),
                .values = (real *)memory + (index % at->batch * 2 + i) * fft->imaginary,
                .weights = (real *)(memory + at->weights) + i * fft->imaginary,
                .marks = (uint8_t *)memory + at->marks + i * fft->points,
                .chunks = (finding *)(memory + at->findings) + i * at->chunks};
    box.inputs = inputs_of(shared, box.outputs);
    if (shared->outliers)
        box.outliers = (gw_outliers){.size = size,
                                     .sums = outliers,
                                     .cells = outliers + fft->tile_cells,
                                     .covered = (uint8_t *)memory + at->covered + i * fft->points};
    return box;
}

/* Some rows of every plane of a shared tile. */
static void gather_task(void *data, int64_t task, int worker) {
    const tile *pair = data;
    const int64_t y = task * LINE_ROWS;
    (void)worker;
    for (const half *box = pair->halves; box < pair->halves + 2; box++) {
        gw_patch band = box->inputs;
        band.box.origin[GW_Y] += y;
        band.box.size[GW_Y] = gw_min(band.box.size[GW_Y] - y, LINE_ROWS);
        if (band.box.size[GW_Y] > 0)
            gw_rows_load(&pair->shared->rows, &band, box->values + y * band.box.row_pitch);
    }
}

gw_status gw_overlap_run_tile(const work *shared, gw_job *team, int64_t index, char *memory,
                              bool stores, gw_prefetch *fetches) {
    const gw_weighting *weighting = &shared->rows.problem->weighting;
    tile pair = {
        .shared = shared,
        .team = team,
        .stores = stores,
        .halves = {place_half(shared, index, 0, memory), place_half(shared, index, 1, memory)}};
    half *first = &pair.halves[0], *second = &pair.halves[1];
    if (team && shared->gathers)
        GW_TRY(gw_parallel_for(team, gw_divide_up(shared->correlator->tiling.size[GW_Y], LINE_ROWS),
                               gather_task, &pair));
    GW_TRY(for_each_chunk(&pair, load_chunk));
    sum_up_findings(&pair);
    if (!measure_contrast(shared, first) || !measure_contrast(shared, second))
        return GW_OK;
    if (shared->outliers)
        GW_TRY(correlate_outliers(&pair));
    if (choose_gains(&pair) || pair.weighed || first->found.non_finite || second->found.non_finite)
        GW_TRY(for_each_chunk(&pair, complete_chunk));
    if (pair.weighed)
        GW_TRY(correlate(&pair, first->weights, NULL));
    if (has_thin_share(weighting, first) || has_thin_share(weighting, second))
        return GW_OK;
    GW_TRY(correlate(&pair, first->values, fetches));
    for (int i = 0; i < 2; i++)
        if (pair.halves[i].found.non_finite)
            dilate_marks(shared, pair.halves[i].marks);
    shared->pending[index] = 0;
    return for_each_chunk(&pair, store_chunk);
}
