/* A pair of tiles in shared memory, and its outliers: the cells so far above its sky that a float32
 * FFT would drown the sky in their round-off. They are taken out before the transform, and their
 * share is added directly after it. A pair with too many of them is summed directly altogether. */
#ifndef GW_CONVOLVE_CUDA_TILE_OUTLIERS_CUH
#define GW_CONVOLVE_CUDA_TILE_OUTLIERS_CUH

#include "convolve/cuda/contrast.cuh"

typedef gw_complex<float> point;

/* The rows, and the run of points along them, that the inner steps work on. */
enum {
    BAND = GW_TILE_BAND,
    RUN = GW_LAST_RADIX,
    RUN_PITCH = RUN + 2 /* so that 16-byte reads of successive runs miss each other's banks */
};

template <int N>
constexpr int PITCH = N / RUN *RUN_PITCH;

/* What the warps pool their ranges of. */
enum pooled {
    SEGMENTS,
    CAPS,
    WEIGHTS,
    RANGES
};

template <int N>
struct tile_memory {
    static constexpr int WARPS = BAND * N / GW_WARP;
    static constexpr int MOST_STRIPS = 3 * N * N / 64; /* as many as an A100 has room for */

    point points[N * PITCH<N>], roots[N];
    /* Stars are several cells wide, so outliers are listed in strips of BAND cells of a column. */
    gw_vector<float, BAND> strips[MOST_STRIPS];
    uint16_t places[MOST_STRIPS]; /* (y * N + x) * 2 + tile */
    gw_range ranges[RANGES][WARPS];
    int counts[WARPS];
    gw_corner corners[2]; /* of this pair and the next in turn, which are slow to work out */
};

template <int N>
GW_DEVICE tile_memory<N> &memory() {
    return *gw_shared<tile_memory<N>>();
}

template <int N>
GW_DEVICE point *point_at(unsigned y, unsigned x) {
    return memory<N>().points + y * PITCH<N> + x / RUN * RUN_PITCH + x % RUN;
}

/* The thread's first point. Its others follow BAND rows apart. */
template <int N>
GW_DEVICE point *own_slots() {
    return memory<N>().points + threadIdx.x / RUN * RUN_PITCH + threadIdx.x % RUN;
}

/* Replaces each value in the thread's slots by change(value). */
template <int N, typename Change>
GW_DEVICE void change_slots(Change change) {
    point *at = own_slots<N>();
#pragma unroll 4
    for (int i = 0; i < N / BAND; i++, at += BAND * PITCH<N>) {
        const point held = *at;
        *at = {change(held.re), change(held.im)};
    }
}

/* The block's range is there for pooled_range() after a barrier. */
template <int N>
GW_DEVICE void pool_range(pooled what, gw_range own) {
    own = gw_warp_range(own);
    if (threadIdx.x % GW_WARP == 0)
        memory<N>().ranges[what][threadIdx.x / GW_WARP] = own;
}

template <int N>
GW_DEVICE gw_range pooled_range(pooled what) {
    return gw_warp_range(memory<N>().ranges[what][threadIdx.x % tile_memory<N>::WARPS]);
}

/* The magnitude above which cells are outliers, from the least peak of any bin. `faintest` is that
 * of gw_fft_faintest() at a level of 1. */
template <int N>
GW_DEVICE float find_cap(const gw_contrast &contrast, float faintest) {
    const int height = (int)contrast.bins.step[GW_Y], width = (int)contrast.bins.step[GW_X];
    const int across = (N + width - 1) / width;
    gw_range caps = {};
    __syncthreads();
    for (int bin = threadIdx.x; bin / across * height < N; bin += BAND * N) {
        const int top = min(bin / across * height, N - height);
        const int left = min(bin % across * width, N - width);
        point peak = {};
        for (int x = left; x < left + width; x++) {
            const point *at = point_at<N>(top, x);
#pragma unroll 4
            for (int y = 0; y < height; y++, at += PITCH<N>)
                peak = {fmaxf(peak.re, fabsf(at->re)), fmaxf(peak.im, fabsf(at->im))};
        }
        gw_range_add(caps, gw_key(peak.re > 0 ? peak.re / faintest : (float)GW_OUTLIER_OVER_ZERO));
        gw_range_add(caps, gw_key(peak.im > 0 ? peak.im / faintest : (float)GW_OUTLIER_OVER_ZERO));
    }
    pool_range<N>(CAPS, caps);
    __syncthreads();
    return fminf(gw_range_least<float>(pooled_range<N>(CAPS)), (float)contrast.ceiling);
}

/* Returns the sum of `own` over the threads before this one, and sets `total`. */
template <int N>
GW_DEVICE int count_before(int own, int &total) {
    int through = own;
#pragma unroll
    for (int apart = 1; apart < GW_WARP; apart *= 2) {
        const int lower = __shfl_up_sync(~0U, through, apart);
        through += (int)(threadIdx.x % GW_WARP) >= apart ? lower : 0;
    }
    if (threadIdx.x % GW_WARP == GW_WARP - 1)
        memory<N>().counts[threadIdx.x / GW_WARP] = through;
    __syncthreads();
    total = 0;
    for (int warp = 0; warp < tile_memory<N>::WARPS; warp++) {
        total += memory<N>().counts[warp];
        through += warp < (int)(threadIdx.x / GW_WARP) ? memory<N>().counts[warp] : 0;
    }
    return through - own;
}

/* Moves the strips that hold outliers to the list, in a fixed order so that runs agree to the bit,
 * and returns their number. If that is above MOST_STRIPS, nothing has moved. */
template <int N>
GW_RARELY int take_outliers(const gw_contrast &contrast, float faintest) {
    const float cap = find_cap<N>(contrast, faintest);
    const unsigned x = threadIdx.x % N, first = threadIdx.x / N * BAND;
    unsigned found = 0;
#pragma unroll 2
    for (int i = 0; i < N / (BAND * BAND); i++) {
        const point *at = point_at<N>(first + i * BAND * BAND, x);
#pragma unroll
        for (int y = 0; y < BAND; y++, at += PITCH<N>)
            found |= ((fabsf(at->re) > cap) | (fabsf(at->im) > cap) << 1) << 2 * i;
    }
    int total, next = count_before<N>(__popc(found), total);
    for (; found && total <= tile_memory<N>::MOST_STRIPS; found &= found - 1, next++) {
        const unsigned bit = __ffs(found) - 1, top = first + bit / 2 * BAND * BAND;
        float *at = (float *)point_at<N>(top, x) + bit % 2;
        memory<N>().places[next] = (uint16_t)((top * N + x) * 2 + bit % 2);
#pragma unroll
        for (int y = 0; y < BAND; y++, at += 2 * PITCH<N>) {
            memory<N>().strips[next].at[y] = *at;
            *at = 0;
        }
    }
    __syncthreads();
    return total;
}

/* Adds a strip's share to a column of the band of sums that lies `y` rows above it. The column of
 * `taps` has zeros for BAND - 1 rows beyond either end. */
template <int N>
GW_DEVICE void add_strip(const gw_vector<float, BAND> &strip, const float *taps, int height,
                         int width, int y, float *sums) {
    float tap[2 * BAND - 1];
#pragma unroll
    for (int i = 0; i < 2 * BAND - 1; i++)
        tap[i] = __ldg(taps + min(y + i - (BAND - 1), height) * width);
#pragma unroll
    for (int row = 0; row < BAND; row++)
#pragma unroll
        for (int j = 0; j < BAND; j++)
            sums[row * 2 * PITCH<N>] += strip.at[j] * tap[BAND - 1 + j - row];
}

/* Adds the listed strips' share to the sums in the tiles, which are within the headroom. Each band
 * belongs to one warp. */
template <int N>
GW_RARELY void add_outliers(const gw_contrast &contrast, int count) {
    constexpr int WARPS = tile_memory<N>::WARPS;
    const int height = (int)contrast.kernel_size[GW_Y], width = (int)contrast.kernel_size[GW_X];
    const float *taps = (const float *)contrast.taps;
    __syncthreads();
    for (int i = 0; i < count; i++) {
        const gw_vector<float, BAND> strip = memory<N>().strips[i];
        const unsigned place = memory<N>().places[i];
        const int top = place / (2 * N), column = place / 2 % N;
        const int first = (int)((top / BAND - threadIdx.x / GW_WARP) % WARPS) * BAND;
        const int rows = min(height + BAND - 1, top + 1), columns = min(width, column + 1);
#pragma unroll 1
        for (int y = first; y < rows; y += WARPS * BAND)
#pragma unroll 1
            for (int x = threadIdx.x % GW_WARP; x < columns; x += GW_WARP)
                add_strip<N>(strip, taps + x, height, width, y,
                             (float *)point_at<N>(top - y, column - x) + place % 2);
        __syncwarp();
    }
    __syncthreads();
}

/* Replaces the inputs in the tiles by their direct sums. A thread's rows lie BAND apart, so each
 * point that it reads serves several taps that do too. */
template <int N>
GW_RARELY void sum_directly(const gw_contrast &contrast) {
    constexpr int TAPS = 4, ROWS = N / BAND;
    const int height = (int)contrast.kernel_size[GW_Y], width = (int)contrast.kernel_size[GW_X];
    const float *taps = (const float *)contrast.taps;
    point sums[ROWS] = {};
    for (int x = 0; x < width && (int)(threadIdx.x % N) + width <= N; x++) {
        for (int y = 0; y < height; y += y % BAND < BAND - 1 ? 1 : (TAPS - 1) * BAND + 1) {
            float tap[TAPS];
#pragma unroll
            for (int j = 0; j < TAPS; j++)
                tap[j] = y + j * BAND < height ? __ldg(taps + (y + j * BAND) * width + x) : 0;
#pragma unroll
            for (int i = 0; i < ROWS + TAPS - 1; i++) {
                const point cell =
                    *point_at<N>((threadIdx.x / N + y + i * BAND) % N, threadIdx.x % N + x);
#pragma unroll
                for (int j = 0; j < TAPS; j++)
                    if (i >= j && i - j < ROWS)
                        sums[i - j] = {sums[i - j].re + tap[j] * cell.re,
                                       sums[i - j].im + tap[j] * cell.im};
            }
        }
    }
    __syncthreads();
    gw_write_spaced(own_slots<N>(), BAND * PITCH<N>, sums);
}

#endif
