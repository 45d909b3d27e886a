/* Fitting a pass to a tile, and writing a minimum as folds.
 *
 * Minima over 4, 16, 64... cells in a row each take four of the last, and any length is at most
 * four of the longest that fits, overlapping. A box does so along one axis after another. Any
 * other window keeps the tables along x, and takes its chords from them in one last fold. */
#include "rank/backend.h"

enum {
    RADIX = 4,
    LONGEST_DIRECT = 7 /* taps that cost no more than a table's fold and two of its own */
};

/* A smaller share of outputs is worth a larger tile. */
static const double GOOD_SHARE = 0.7;

/* The halo, as a part of the outputs, that is borne before rows grow past their good length. */
static const double LONG_ROW_PENALTY = 0.4;

static gw_rank_tile tile_of(int64_t planes, int64_t rows, int64_t pitch, const int64_t layer[3],
                            const int64_t window[3]) {
    const int64_t held[] = {planes, rows, pitch};
    gw_rank_tile tile = {.pitch = pitch, .rows = rows, .planes = planes};
    for (int axis = 0; axis < 3; axis++)
        tile.size[axis] = gw_min(held[axis] - window[axis] + 1, layer[axis]);
    tile.cells = gw_round_up(planes * rows * pitch, GW_FOLD_CELLS);
    return tile;
}

static double share_of(const gw_rank_tile *tile, const int64_t window[3]) {
    double share = 1;
    for (int axis = 0; axis < 3; axis++)
        share *= (double)tile->size[axis] / (double)(tile->size[axis] + window[axis] - 1);
    return share;
}

/* Twice the pitch, or a quarter more outputs along z or y. */
static gw_rank_tile grown(const gw_rank_tile *tile, int axis, const int64_t layer[3],
                          const int64_t window[3]) {
    const int64_t more = gw_min(tile->size[axis] / 4 + 1, layer[axis] - tile->size[axis]);
    return tile_of(tile->planes + (axis == GW_Z ? more : 0), tile->rows + (axis == GW_Y ? more : 0),
                   tile->pitch * (axis == GW_X ? 2 : 1), layer, window);
}

/* Grows along the axis whose halo is the greatest part of it; among equals the fastest, unless the
 * rows are as long as is good. */
static bool grow(gw_rank_tile *tile, const gw_tile_limits *limits, int64_t cells,
                 const int64_t layer[3], const int64_t window[3]) {
    gw_rank_tile best = *tile;
    double greatest = -1;
    for (int axis = GW_X; axis >= GW_Z; axis--) {
        const gw_rank_tile next = grown(tile, axis, layer, window);
        double halo = (double)(window[axis] - 1) / (double)tile->size[axis];
        if (axis == GW_X && limits->good_pitch && tile->pitch >= limits->good_pitch)
            halo -= LONG_ROW_PENALTY;
        if (tile->size[axis] < layer[axis] && next.cells <= cells && halo > greatest) {
            greatest = halo;
            best = next;
        }
    }
    *tile = best;
    return greatest > -1;
}

double gw_rank_fit_tile(const gw_tile_limits *limits, int64_t cells, const int64_t layer[3],
                        const int64_t window[3], gw_rank_tile *tile) {
    const int64_t part[] = {layer[GW_Z], gw_divide_up(layer[GW_Y], limits->lanes), layer[GW_X]};
    const int64_t halo = window[GW_X] - 1;
    int64_t pitch = 8, held[3];
    while (pitch < gw_min(gw_max(limits->least_pitch, 2 * halo), part[GW_X] + halo))
        pitch *= 2;
    *tile = tile_of(window[GW_Z], window[GW_Y], pitch, part, window);
    if (tile->cells > cells)
        return 0;
    while (grow(tile, limits, cells, part, window))
        continue;
    bool whole = true;
    for (int axis = 0; axis < 3; axis++) { /* equal parts, so that the last is no sliver */
        const int64_t parts = gw_divide_up(part[axis], tile->size[axis]);
        held[axis] = gw_divide_up(part[axis], parts) + window[axis] - 1;
        whole &= parts == 1;
    }
    pitch = limits->pitch_step ? gw_round_up(held[GW_X], limits->pitch_step) : tile->pitch;
    *tile = tile_of(held[GW_Z], held[GW_Y], pitch, part, window);
    return whole ? 1 : share_of(tile, window);
}

/* ---- Folds ---- */

typedef struct writer {
    gw_folds *folds;
    int64_t buffer_cells, stride[3];
    int64_t count; /* the cells of the latest result that are right */
    int taps;
    bool full;
} writer;

/* Taps that cover `length` cells from `first`, on a table of minima over `span` of them. */
static void cover(writer *w, int64_t first, int64_t stride, int64_t length, int64_t span) {
    for (int64_t at = 0; at < length && !w->full; at += span) {
        w->full = w->taps == GW_MOST_FOLD_TAPS;
        if (!w->full)
            w->folds->tap[w->taps++] = (int32_t)(first + gw_min(at, length - span) * stride);
    }
}

static void end_fold(writer *w, int buffer, int64_t count) {
    w->full |= w->folds->count == GW_MOST_FOLDS;
    w->count = count;
    if (!w->full)
        w->folds->step[w->folds->count++] =
            (gw_fold_step){(int32_t)(buffer * w->buffer_cells), (int32_t)count, w->taps};
}

static void fold_box(writer *w, const gw_footprint *window) {
    int from = 0;
    for (int axis = GW_Z; axis <= GW_X; axis++) /* the slowest first, as it sheds the most cells */
        for (int64_t span = 1, size = window->size[axis]; span < size; from ^= 1) {
            const int64_t length = size <= LONGEST_DIRECT * span ? size : RADIX * span;
            cover(w, from * w->buffer_cells, w->stride[axis], length, span);
            end_fold(w, from ^ 1, w->count - (length - span) * w->stride[axis]);
            span = length;
        }
}

/* The table that a chord reads: minima over RADIX to this power. */
static int level_of(int64_t length) {
    int level = 0;
    for (int64_t span = RADIX; span <= length && length > LONGEST_DIRECT; span *= RADIX)
        level++;
    return level;
}

static int top_level(const gw_footprint *window) {
    int64_t longest = 0;
    for (gw_chord chord = {0}; gw_footprint_next(window, &chord);)
        longest = gw_max(longest, chord.length);
    return level_of(longest);
}

/* Table 0 is the buffer `from`, which must be the first unless `top` is 0. */
static void fold_chords(writer *w, const gw_footprint *window, int top, int from) {
    int64_t count = w->count, span[GW_MOST_FOLDS] = {1};
    for (int level = 0; level < top; level++) {
        span[level + 1] = RADIX * span[level];
        cover(w, level * w->buffer_cells, 1, span[level + 1], span[level]);
        end_fold(w, level + 1, count - span[level + 1] + 1);
    }
    for (gw_chord chord = {0}; gw_footprint_next(window, &chord);) {
        const int level = level_of(chord.length);
        const int64_t first = chord.z * w->stride[GW_Z] + chord.y * w->stride[GW_Y] + chord.x;
        cover(w, (from + level) * w->buffer_cells + first, 1, chord.length, span[level]);
    }
    for (int axis = 0; axis < 3; axis++)
        count -= (window->size[axis] - 1) * w->stride[axis];
    end_fold(w, top ? top + 1 : from ^ 1, count);
}

/* Memory bounds a few folds, and moves long rows fastest. */
static double fit_buffers(const gw_tile_limits *limits, int buffers, gw_rank_pass *pass) {
    const int64_t *layer = pass->size, *reach = pass->window.size;
    const bool banded = reach[GW_Z] == 1 && layer[GW_Y] * layer[GW_X] >= limits->least_banded;
    gw_tile_limits band = *limits;
    double share = 0;
    for (band.least_pitch = banded ? limits->band_pitch : 0;
         band.least_pitch > limits->least_pitch && share < GOOD_SHARE; band.least_pitch /= 2)
        share = gw_rank_fit_tile(&band, limits->most / buffers, layer, reach, &pass->tile);
    if (share < GOOD_SHARE)
        share = gw_rank_fit_tile(limits, limits->usual / buffers, layer, reach, &pass->tile);
    if (share < GOOD_SHARE)
        share = gw_rank_fit_tile(limits, limits->most / buffers, layer, reach, &pass->tile);
    return share;
}

double gw_rank_fit_folds(const gw_tile_limits *limits, int steps, gw_rank_pass *pass) {
    const gw_footprint window = pass->window;
    const bool box = !window.cells && window.count > 1;
    const int top = box ? 0 : top_level(&window);
    gw_rank_tile *tile = &pass->tile;
    if (top && steps > 1)
        return 0;
    for (int axis = 0; axis < 3; axis++) {
        pass->window.origin[axis] *= steps;
        pass->window.size[axis] = (window.size[axis] - 1) * steps + 1;
        if (pass->window.size[axis] > limits->most)
            return 0;
    }
    const int buffers = top + 2;
    const double share = fit_buffers(limits, buffers, pass);
    if (share == 0)
        return 0;
    pass->folds = (gw_folds){.buffers = buffers};
    writer w = {.folds = &pass->folds,
                .buffer_cells = tile->cells,
                .stride = {tile->rows * tile->pitch, tile->pitch, 1},
                .count = tile->planes * tile->rows * tile->pitch};
    if (box)
        fold_box(&w, &window);
    for (int step = 0; step < steps && !box; step++)
        fold_chords(&w, &window, top, step % 2);
    return w.full ? 0 : share;
}

gw_network gw_rank_network(const gw_rank_pass *pass) {
    const int64_t *size = pass->window.size, side = size[GW_X];
    if (pass->raised || pass->window.cells || pass->rank != pass->window.count / 2 ||
        size[GW_Y] != side)
        return GW_NETWORK_NONE;
    if (size[GW_Z] > 1)
        return size[GW_Z] == 3 && side == 3 ? GW_NETWORK_3X3X3 : GW_NETWORK_NONE;
    return side == 3   ? GW_NETWORK_3X3
           : side == 5 ? GW_NETWORK_5X5
           : side == 7 ? GW_NETWORK_7X7
                       : GW_NETWORK_NONE;
}
