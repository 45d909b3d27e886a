/* What the kernels that march down strips of a plane share. */
#ifndef GW_CONVOLVE_CUDA_STRIP_CUH
#define GW_CONVOLVE_CUDA_STRIP_CUH

#include "convolve/cuda/feed.cuh"

enum {
    GW_STRIP = GW_WARP * GW_QUAD /* columns */
};

/* The cells of a row that each lane loads, under up to MOST taps. */
template <int MOST>
constexpr int GW_STRIP_LOADS = (GW_STRIP + MOST - 1 + GW_WARP - 1) / GW_WARP;

/* A block's part of a strip. */
struct gw_stretch {
    const char *input; /* the plane's first cell */
    char *output;      /* the first of its own */
    int top, rows;     /* of the input; `top` may lie outside it */
    int width;
};

GW_DEVICE gw_stretch gw_stretch_at(const gw_marching &march, const gw_corner &corner) {
    const int64_t *size = march.output.size;
    return {gw_cell_at(march.input, {corner.layer, corner.z, 0, 0}),
            gw_cell_at(march.output, corner), (int)(corner.y + march.padding.origin[GW_Y]),
            march.factors.count[GW_Y] - 1 +
                min((int)march.tiling.step[GW_Y], (int)(size[GW_Y] - corner.y)),
            min((int)(size[GW_X] - corner.x), GW_STRIP)};
}

/* Brings a lane's cells of ROWS rows to shared memory by way of its registers, from any type. Where
 * the fill stands, a cell is loaded all the same, so that no load needs a test. */
template <int ROWS, int LOADS>
struct gw_strip_feed {
    int column[LOADS];
    unsigned held[ROWS][LOADS];
    unsigned filled_columns = 0, filled_rows; /* a bit for each */

    __device__ __forceinline__ gw_strip_feed(const gw_marching &march, const gw_corner &corner,
                                             int lane) {
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            const int index = (int)gw_feed_index(march, GW_X, corner.x, lane + i * GW_WARP);
            filled_columns |= (index == GW_OUTSIDE) << i;
            column[i] = max(index, 0);
        }
    }

    /* Rows beyond either end of the stretch repeat that end. */
    template <typename Ends>
    __device__ __forceinline__ void start(const gw_marching &march, const gw_stretch &stretch,
                                          const Ends &ends, int first) {
        const int height = (int)march.input.size[GW_Y], top = stretch.top + first;
        int row[ROWS];
        filled_rows = 0;
#pragma unroll
        for (int y = 0; y < ROWS; y++)
            row[y] = top + y;
        if (top < 0 || top + ROWS > height) {
#pragma unroll
            for (int y = 0; y < ROWS; y++) {
                const int index =
                    ends.at(stretch.top + min(max(first + y, 0), stretch.rows - 1), height);
                filled_rows |= (index == GW_OUTSIDE) << y;
                row[y] = max(index, 0);
            }
        }
        gw_with_decoder<float>(march.input, [&](auto decode) {
#pragma unroll
            for (int y = 0; y < ROWS; y++) {
                const char *from = stretch.input + (int64_t)row[y] * (int)march.input.stride[GW_Y];
                asm volatile("" : "+l"(from)); /* so that each address is one multiply-add */
#pragma unroll
                for (int i = 0; i < LOADS; i++)
                    held[y][i] = __ldg((
                        const typename decltype(decode)::Raw *)(from +
                                                                (int64_t)(int)gw_fresh(column[i]) *
                                                                    (int)march.input.stride[GW_X]));
            }
        });
    }

    /* `to` is the place of the lane's first cell. */
    __device__ __forceinline__ void finish(const gw_marching &march, float *to, int pitch) const {
        const auto each = [&](auto use) {
#pragma unroll
            for (int i = 0; i < ROWS * LOADS; i++)
                use(i / LOADS, i % LOADS, to[i / LOADS * pitch + i % LOADS * GW_WARP]);
        };
        gw_with_tap_decoder<float>(march.input, [&](auto decode) {
            each([&](int y, int i, float &cell) {
                typename decltype(decode)::Raw raw;
                __builtin_assume(sizeof raw == 4 || held[y][i] < 1U << 8 * sizeof raw % 32);
                memcpy(&raw, &held[y][i], sizeof raw);
                cell = decode(raw);
            });
        });
        if (filled_rows | filled_columns)
            each([&](int y, int i, float &cell) {
                if ((filled_rows >> y | filled_columns >> i) & 1)
                    cell = (float)march.padding.border.fill;
            });
    }
};

/* Cuts the strips into stretches of a multiple of `unit` rows. A block takes `colours` layers, and
 * `blocks` fit a multiprocessor's registers. `lead_in` counts rows beyond the taps' own. */
static inline void gw_strips_divide(const gw_job *job, int colours, int blocks, size_t shared_bytes,
                                    int lead_in, int unit, gw_marching *march) {
    const size_t reserved = 1024; /* of shared memory, that each block costs beyond its own */
    const int64_t *size = march->output.size;
    const int64_t resident = gw_clamp(
        (int64_t)((job->gpu.shared_bytes + reserved) / (shared_bytes + reserved)), 1, blocks);
    const int64_t abreast =
        march->output.layers / colours * size[GW_Z] * gw_divide_up(size[GW_X], GW_STRIP);
    const int64_t length = gw_march_length(size[GW_Y], abreast, resident * job->gpu.multiprocessors,
                                           march->factors.count[GW_Y] + lead_in);
    const int64_t step[3] = {1, gw_round_up(length, unit), GW_STRIP};
    march->tiling = gw_tiling_make(size, step);
}

#endif
