/* The search for whole cells on a GPU, in float32. cuFFT transforms every round of every layer of a
 * batch at once, and then a few blocks find each frame's best lag. The top of a pyramid is so
 * small that this takes a fraction of the time of the levels below. */
#include "fft/cuda/butterfly.cuh"
#include "fft/cuda/cufft.h"
#include "register/cuda/gpu.cuh"

enum {
    THREADS = 256,
    MOST_BLOCKS = 1 << 16
};

typedef gw_complex<float> point;
typedef unsigned long long key;

/* Each side has tiles of shape (pairs, rounds, points). */
struct searching {
    gw_search search;
    const gw_pair *pairs;
    int64_t count, points;
    point *tiles[2];
};

/* cuFFT's plan is for a full batch, so the tiles past the last pair are zeroed. */
template <typename Real>
static __global__ void GW_BOUNDS(THREADS, 4)
    fill_kernel(GW_PARAMETER searching work, int64_t tiles) {
    const int64_t *size = work.search.size, *padded = work.search.padded;
    const int side = blockIdx.y;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x; i < tiles * work.points;
         i += gridDim.x * THREADS) {
        const int64_t pair = i / work.points, place = i - pair * work.points;
        const int64_t row = place / padded[GW_X], x = place - row * padded[GW_X];
        const int64_t z = row / padded[GW_Y], y = row - z * padded[GW_Y];
        float value = NAN;
        if (pair < work.count && z < size[GW_Z] && y < size[GW_Y] && x < size[GW_X]) {
            const gw_side of = work.pairs[pair].side[side];
            const Real cell = ((const Real *)of.data)[(z * size[GW_Y] + y) * size[GW_X] + x];
            value = (float)((cell - (Real)of.centre) * (Real)of.scale);
        }
        const float known = isfinite(value) ? 1 : 0;
        value = isfinite(value) ? value : 0;
#pragma unroll
        for (int round = 0; round < GW_SEARCH_ROUNDS; round++)
            work.tiles[side][(pair * GW_SEARCH_ROUNDS + round) * work.points + place] = {
                GW_ROUND_REAL(side, round, value, known),
                GW_ROUND_IMAGINARY(side, round, value, known)};
    }
}

static __global__ void GW_BOUNDS(THREADS, 4) multiply_kernel(GW_PARAMETER searching work) {
    const float unscale = 1 / (float)work.points;
    for (int64_t i = blockIdx.x * THREADS + threadIdx.x;
         i < work.count * GW_SEARCH_ROUNDS * work.points; i += gridDim.x * THREADS) {
        const point product = gw_times<true>(work.tiles[GW_MOVING][i], work.tiles[GW_FIXED][i]);
        work.tiles[GW_MOVING][i] = {product.re * unscale, product.im * unscale};
    }
}

GW_DEVICE gw_overlap overlap_at(const searching &work, int64_t frame, int64_t lag) {
    const point *at = work.tiles[GW_MOVING] + gw_search_place(&work.search, lag) +
                      frame * work.search.layers * GW_SEARCH_ROUNDS * work.points;
    gw_overlap overlap = {};
    for (int64_t layer = 0; layer < work.search.layers; layer++) {
        float sums[GW_OVERLAP_SUMS];
#pragma unroll
        for (int round = 0; round < GW_SEARCH_ROUNDS; round++, at += work.points) {
            sums[2 * round] = at->re;
            sums[2 * round + 1] = at->im;
        }
        gw_overlap_add(&overlap, sums);
    }
    return overlap;
}

/* A merit is not negative, so its bits sort as it does. Below them, lag 0 and then earlier lags
 * rank higher. */
static __global__ void GW_BOUNDS(THREADS, 2) peak_kernel(GW_PARAMETER searching work, key *peaks) {
    const int64_t centre = work.search.lags / 2;
    const gw_overlap whole = overlap_at(work, blockIdx.x, centre);
    const auto greater = [](key a, key b) { return a > b ? a : b; };
    key best = 0;
    for (int64_t lag = blockIdx.y * THREADS + threadIdx.x; lag < work.search.lags;
         lag += gridDim.y * THREADS) {
        const gw_overlap at = overlap_at(work, blockIdx.x, lag);
        const float merit = gw_overlap_merit(gw_overlap_fit(&work.search, at, whole), at.cells);
        const unsigned rank = ~(unsigned)(lag == centre ? 0 : lag + 1);
        best = greater(best, (key)__float_as_uint(fabsf(merit)) << 32 | rank);
    }
    best = gw_block_join(best, gw_shared<key>(), greater);
    if (threadIdx.x == 0)
        atomicMax(peaks + blockIdx.x, best);
}

/* Replaces each frame's key by its lag. */
static __global__ void lag_kernel(key *peaks, int64_t centre) {
    const unsigned after = ~(unsigned)peaks[blockIdx.x];
    peaks[blockIdx.x] = after == 0 ? centre : after - 1;
}

static gw_status find_peaks(gw_job *job, const searching &work, int64_t frames, key *peaks) {
    const int64_t parts =
        gw_register_parts(job, frames, 1, gw_divide_up(work.search.lags, 4 * THREADS));
    GW_TRY(gw_cuda_zero(job->call.stream, peaks, frames * sizeof *peaks));
    GW_TRY(gw_launch(job, "search peaks", peak_kernel, dim3((unsigned)frames, (unsigned)parts),
                     THREADS, THREADS / GW_WARP * sizeof(key), work, peaks));
    return gw_launch(job, "search lags", lag_kernel, (unsigned)frames, 1, 0, peaks,
                     work.search.lags / 2);
}

static gw_status plan_transforms(gw_job *job, gw_register_room *room, int64_t tiles) {
    const int flat = room->search.padded[GW_Z] == 1;
    const gw_status status = gw_cufft_create(job, GW_FLOAT32, 3 - flat, room->search.padded + flat,
                                             tiles * GW_SEARCH_ROUNDS, &room->cufft);
    if (status != GW_OK) {
        gw_cufft_destroy(room->cufft);
        room->cufft = nullptr;
    }
    return status;
}

static unsigned blocks_for(int64_t cells) {
    return (unsigned)gw_min(gw_divide_up(cells, THREADS), MOST_BLOCKS);
}

gw_status gw_register_cuda_search(gw_job *job, gw_register_room *room, const gw_pairs *pairs) {
    const gw_search &search = room->search;
    const int64_t points = search.padded[GW_Z] * search.padded[GW_Y] * search.padded[GW_X];
    const int64_t tiles = room->most_frames * search.layers, frames = pairs->count / search.layers;
    const int64_t side_points = tiles * GW_SEARCH_ROUNDS * points;
    GW_TRY(gw_buffer_reserve(job, &room->tiles, side_points, 2 * sizeof(point)));
    GW_TRY(gw_buffer_reserve(job, &room->results, frames, sizeof(int64_t)));
    if (!room->cufft)
        GW_TRY(plan_transforms(job, room, tiles));
    point *start = (point *)room->tiles.data;
    const searching work = {search, pairs->at, pairs->count, points, {start, start + side_points}};
    GW_TRY(gw_launch(job, "search tiles",
                     room->real == GW_FLOAT32 ? fill_kernel<float> : fill_kernel<double>,
                     dim3(blocks_for(tiles * points), 2), THREADS, 0, work, tiles));
    for (point *side : work.tiles)
        GW_TRY(gw_cufft_run(job, room->cufft, side, false));
    GW_TRY(gw_launch(job, "search products", multiply_kernel,
                     blocks_for(pairs->count * GW_SEARCH_ROUNDS * points), THREADS, 0, work));
    GW_TRY(gw_cufft_run(job, room->cufft, work.tiles[GW_MOVING], true));
    return find_peaks(job, work, frames, (key *)room->results.data);
}
