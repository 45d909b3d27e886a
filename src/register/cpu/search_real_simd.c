/* The search for whole cells. A task takes one frame through all its correlations, in two tiles. */
#include "cpu/simd.h"
#include "fft/cpu/fft.h"
#include "register/cpu/cpu.h"

typedef struct searching {
    const gw_pairs *pairs;
    gw_register_room *room;
    gw_fft fft;
    const int64_t *places; /* of the lags in a correlation */
    int64_t slot_bytes;
    bool slot_per_frame; /* there are fewer frames than threads */
} searching;

static void fill_tile(const searching *work, const gw_pair *pair, int side, int round,
                      real *restrict tile) {
    const gw_search *search = &work->room->search;
    const real *restrict from = (const real *)pair->side[side].data;
    const real centre = (real)pair->side[side].centre, scale = (real)pair->side[side].scale;
    const int64_t width = search->size[GW_X], imaginary = work->fft.imaginary;
    memset(tile, 0, work->fft.tile_cells * sizeof *tile);
    for (int64_t z = 0; z < search->size[GW_Z]; z++) {
        for (int64_t y = 0; y < search->size[GW_Y]; y++, from += width) {
            real *restrict re = tile + (z * search->padded[GW_Y] + y) * search->padded[GW_X];
            real *restrict im = re + imaginary;
            for (int64_t x = 0; x < width; x++) {
                const real scaled = (from[x] - centre) * scale;
                const real known = scaled - scaled == 0 ? 1 : 0, value = known ? scaled : 0;
                re[x] = GW_ROUND_REAL(side, round, value, known);
                im[x] = GW_ROUND_IMAGINARY(side, round, value, known);
            }
        }
    }
}

static void add_layer(const searching *work, const gw_pair *pair, real *tiles,
                      float (*sums)[GW_OVERLAP_SUMS], gw_overlap *overlaps) {
    const gw_fft_kernels *ffts = &GW_REAL_NAME(gw_ffts);
    const gw_fft *fft = &work->fft;
    const int64_t lags = work->room->search.lags;
    const real unscale = 1 / (real)fft->points;
    real *spectrum = tiles, *tile = tiles + fft->tile_cells;
    for (int round = 0; round < GW_SEARCH_ROUNDS; round++) {
        fill_tile(work, pair, GW_FIXED, round, spectrum);
        (void)ffts->forward(NULL, fft, spectrum);
        fill_tile(work, pair, GW_MOVING, round, tile);
        (void)ffts->correlate(NULL, fft, tile, spectrum, NULL);
        for (int64_t lag = 0; lag < lags; lag++) {
            sums[lag][2 * round] = (float)(tile[work->places[lag]] * unscale);
            sums[lag][2 * round + 1] = (float)(tile[work->places[lag] + fft->imaginary] * unscale);
        }
    }
    for (int64_t lag = 0; lag < lags; lag++)
        gw_overlap_add(&overlaps[lag], sums[lag]);
}

static int64_t best_lag(const gw_search *search, const gw_overlap *overlaps) {
    int64_t best = search->lags / 2;
    const gw_overlap whole = overlaps[best];
    float most = gw_overlap_merit(gw_overlap_fit(search, whole, whole), whole.cells);
    for (int64_t lag = 0; lag < search->lags; lag++) {
        const float fit = gw_overlap_fit(search, overlaps[lag], whole), cells = overlaps[lag].cells;
        /* -log(1 - fit) is below fit / (1 - fit), which spares most logarithms. */
        if (fit * sqrtf(cells) < most * (1 - fit))
            continue;
        const float merit = gw_overlap_merit(fit, cells);
        best = merit > most ? lag : best;
        most = fmaxf(merit, most);
    }
    return best;
}

static void search_task(void *data, int64_t frame, int worker) {
    const searching *work = data;
    const gw_search *search = &work->room->search;
    real *tiles = (real *)((char *)work->room->tiles.data +
                           (work->slot_per_frame ? frame : worker) * work->slot_bytes);
    gw_overlap *overlaps = (gw_overlap *)(tiles + 2 * work->fft.tile_cells);
    memset(overlaps, 0, search->lags * sizeof *overlaps);
    for (int64_t layer = 0; layer < search->layers; layer++)
        add_layer(work, &work->pairs->at[frame * search->layers + layer], tiles,
                  (void *)(overlaps + search->lags), overlaps);
    ((int64_t *)work->room->results.data)[frame] = best_lag(search, overlaps);
}

/* The twiddle factors, then the places. */
static gw_status make_tables(gw_job *job, searching *work) {
    gw_register_room *room = work->room;
    const int64_t bytes = gw_round_up(work->fft.twiddle_cells * GW_REAL_BYTES, GW_LINE_BYTES);
    const bool made = room->tables.data;
    GW_TRY(gw_buffer_reserve(job, &room->tables,
                             bytes + room->search.lags * (int64_t)sizeof(int64_t), 1));
    int64_t *places = (int64_t *)((char *)room->tables.data + bytes);
    work->fft.twiddles = room->tables.data;
    work->places = places;
    if (!made)
        GW_REAL_NAME(gw_ffts).set_twiddles(&work->fft, room->tables.data);
    for (int64_t lag = 0; lag < room->search.lags && !made; lag++)
        places[lag] = gw_search_place(&room->search, lag);
    return GW_OK;
}

static gw_status search(gw_job *job, gw_register_room *room, const gw_pairs *pairs) {
    const gw_search *form = &room->search;
    const int64_t frames = pairs->count / form->layers;
    const bool along[] = {true, true, true};
    searching work = {pairs, room, gw_fft_plan(form->padded, along, GW_LANES, GW_REAL_BYTES),
                      .slot_per_frame = frames < job->threads};
    const int64_t lag_bytes = sizeof(gw_overlap) + GW_OVERLAP_SUMS * sizeof(float);
    work.slot_bytes = gw_round_up(2 * work.fft.tile_cells * GW_REAL_BYTES + form->lags * lag_bytes,
                                  GW_LINE_BYTES);
    GW_TRY(make_tables(job, &work));
    GW_TRY(gw_buffer_reserve(job, &room->tiles, gw_min(frames, job->threads), work.slot_bytes));
    GW_TRY(gw_buffer_reserve(job, &room->results, frames, sizeof(int64_t)));
    return gw_parallel_for(job, frames, search_task, &work);
}

const gw_search_kernels GW_REAL_NAME(gw_register_searches) = {search};
