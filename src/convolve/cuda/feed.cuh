/* What the marching separable kernels share: their loads, their two kinds of sum and their stores.
 *
 * A march reads the same places of each row or plane, so a thread resolves its own once, and a
 * border, an odd width or a stride then costs nothing. Taps are kernel arguments. */
#ifndef GW_CONVOLVE_CUDA_FEED_CUH
#define GW_CONVOLVE_CUDA_FEED_CUH

#include "convolve/cuda/direct.h"
#include "cuda/headroom.h"
#include "cuda/walk.cuh"

typedef gw_vector<float> gw_quad;

/* The first parameter of a marching kernel. */
struct gw_marching {
    gw_stack input, output;
    gw_padding padding;
    gw_tiling tiling;
    gw_headroom<float> headroom;
    bool stores_quads;
    gw_short_factors factors;
};

static inline gw_marching gw_marching_make(const gw_direct_step *step,
                                           const gw_operands *operands) {
    const gw_stack *output = &operands->arrays.output;
    return {operands->arrays.input,
            *output,
            operands->padding,
            {},
            gw_stage_headroom<float>(&step->stage),
            output->size[GW_X] % GW_QUAD == 0 &&
                gw_stack_has_plain_rows(output, GW_FLOAT32, sizeof(gw_quad)),
            step->factors};
}

/* The usual arrays have kernels of their own, which are spared every test of a type. */
static inline bool gw_marching_is_plain(const gw_marching &march) {
    return gw_is_native<float>(march.input) && march.stores_quads;
}

/* The outputs of one march, along an axis of `size` that `abreast` of them cover crosswise. Long
 * marches repeat the least lead-in, and whole waves of `slots` leave no processor idle. */
static inline int64_t gw_march_length(int64_t size, int64_t abreast, int64_t slots, int lead_in) {
    const int64_t fewest = gw_divide_up(abreast, slots), most_waves = 8;
    int64_t best = size, least = INT64_MAX;
    for (int64_t waves = fewest; waves < fewest + most_waves; waves++) {
        const int64_t length = gw_max(gw_divide_up(size, waves * slots / abreast), lead_in / 2);
        if (waves * (length + lead_in) < least) {
            least = waves * (length + lead_in);
            best = length;
        }
    }
    return best;
}

/* ---- Loading ---- */

/* The indices along the march that stand for up to REACH positions beyond either end. They are kept
 * in shared memory, since a call of the rules would spill the sums. */
template <int REACH>
struct gw_ends {
    int index[2 * REACH];

    __device__ __forceinline__ void resolve(const gw_marching &march, int axis) {
        const int64_t size = march.input.size[axis];
#pragma unroll 1
        for (int i = threadIdx.x; i < 2 * REACH; i += blockDim.x)
            index[i] = (int)gw_index_outside(march.padding.border.rule[axis],
                                             i - REACH + (i < REACH ? 0 : size), size);
    }

    __device__ __forceinline__ int at(int position, int size) const {
        if ((unsigned)position < (unsigned)size)
            return position;
        return index[position + REACH - (position < 0 ? 0 : size)];
    }
};

/* An offset that stands for the fill. */
constexpr int GW_UNREAD = INT32_MIN;

/* A thread's COUNT cells of each row or plane, which land APART cells apart. The places of the fill
 * are set once, before the march. */
template <int COUNT, int APART>
struct gw_feed {
    int offset[COUNT];
    bool fills;                /* some offset in the warp is GW_UNREAD */
    unsigned held[COUNT] = {}; /* cells of another type, between start() and finish() */

    /* Reads row or plane `index` of those that lie `stride` bytes apart, unless it is GW_OUTSIDE.
     */
    __device__ __forceinline__ void start(const gw_marching &march, bool native, const char *first,
                                          int index, int stride, float *to) {
        const char *from = first + (int64_t)index * stride;
        if (index < 0) {
            each([&](int i) { to[i * APART] = (float)march.padding.border.fill; });
        } else if (native && !fills) {
#pragma unroll
            for (int i = 0; i < COUNT; i++)
                gw_async_copy(to + i * APART, from + offset[i]);
        } else if (native) {
            each([&](int i) { gw_async_copy(to + i * APART, from + offset[i]); });
        } else {
            gw_with_decoder<float>(march.input, [&](auto decode) {
                each([&](int i) {
                    held[i] = __ldg((const typename decltype(decode)::Raw *)(from + offset[i]));
                });
            });
        }
    }

    /* Once the offsets are set. */
    __device__ __forceinline__ void settle() {
        bool any = false;
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            any |= offset[i] == GW_UNREAD;
        fills = __any_sync(~0U, any);
    }

    /* For a start() that was neither native nor outside. */
    __device__ __forceinline__ void finish(const gw_marching &march, float *to) const {
        gw_with_decoder<float>(march.input, [&](auto decode) {
            each([&](int i) { to[i * APART] = decode((typename decltype(decode)::Raw)held[i]); });
        });
    }

    template <typename Use>
    __device__ __forceinline__ void each(Use use) const {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (offset[i] != GW_UNREAD)
                use(i);
    }
};

/* Of input `i` of the tile at `corner`, along one axis. Those that no output needs repeat the last
 * that one does. */
GW_DEVICE int64_t gw_feed_index(const gw_marching &march, int axis, int64_t corner, int i) {
    const int64_t end = gw_min(corner + march.tiling.step[axis] + march.factors.count[axis] - 1,
                               march.padding.reach[axis]);
    return gw_padded_index(march.input, march.padding, axis, gw_min(corner + i, end - 1));
}

GW_DEVICE int gw_feed_offset(const gw_marching &march, int axis, int64_t corner, int i) {
    const int64_t index = gw_feed_index(march, axis, corner, i);
    return index == GW_OUTSIDE ? GW_UNREAD : (int)(index * march.input.stride[axis]);
}

/* ---- Summing ----
 *
 * Each takes LEAST to MOST taps. None is padded with zeros, which would widen the reach of a NaN.
 */

template <int MOST>
struct gw_window {
    gw_quad quads[(MOST + 2 * GW_QUAD - 2) / GW_QUAD];

    __device__ __forceinline__ explicit gw_window(const float *cells) {
#pragma unroll
        for (int i = 0; i < GW_COUNT_OF(quads); i++)
            quads[i] = ((const gw_quad *)cells)[i];
    }

    /* Four neighbouring outputs along x. */
    template <int LEAST>
    __device__ __forceinline__ gw_quad filter(const float *taps, int count) const {
        gw_quad sums = {{-0.0F, -0.0F, -0.0F, -0.0F}};
#pragma unroll
        for (int tap = 0; tap < MOST; tap++) {
            if (tap >= LEAST && tap >= count)
                break;
#pragma unroll
            for (int x = 0; x < GW_QUAD; x++)
                sums.at[x] += taps[tap] * quads[(x + tap) / GW_QUAD].at[(x + tap) % GW_QUAD];
        }
        return sums;
    }
};

/* A filter along the march in transposed form: each input is added to every output that it reaches,
 * and the multiply-add that does so also moves that sum one register nearer to the end. */
template <int MOST, int WIDTH>
struct gw_chain {
    float sums[MOST][WIDTH]; /* sums[0] is the output that the latest input completed */

    __device__ __forceinline__ gw_chain() {
#pragma unroll
        for (int i = 0; i < MOST * WIDTH; i++)
            sums[i / WIDTH][i % WIDTH] = -0.0F;
    }

    /* The taps run from the last to the first. */
    template <int LEAST>
    __device__ __forceinline__ void push(const float *cells, const float *taps, int count) {
#pragma unroll
        for (int tap = 0; tap < MOST; tap++) {
            if (tap >= LEAST && tap >= count)
                break;
#pragma unroll
            for (int x = 0; x < WIDTH; x++)
                sums[tap][x] =
                    taps[tap] * cells[x] + (tap + 1 < MOST ? sums[(tap + 1) % MOST][x] : -0.0F);
        }
    }
};

/* ---- Storing ---- */

/* Into the row at `to`, which has `width` cells, if the march stores quads. */
GW_DEVICE void gw_store_quad(int lane, const gw_quad &sums, char *to, int width) {
    if (lane * GW_QUAD < width)
        __stwb((uint4 *)to + lane, *(const uint4 *)&sums);
}

#endif
