/* The linear filter's transposes in float32. Nearly every point is an interior one, with all its
 * taps in the input, or has none there. Those take 32-bit offsets, and a thread works on a batch of
 * them at once, which keeps many loads in flight. The rest go one at a time, as for any filter. */
#ifndef GW_SAMPLE_CUDA_LINEAR_POINTS_CUH
#define GW_SAMPLE_CUDA_LINEAR_POINTS_CUH

#include "sample/cuda/adjoint.cuh"
#include "sample/cuda/filter.cuh"

static inline bool suits_linear_points(const gw_job *job, const gw_sampling *work) {
    bool suits = work->real == GW_FLOAT32 && work->filter.taps == 2 &&
                 gw_is_decodable<float>(work->input.dtype) &&
                 !gw_probe_bars(job->probe, "linear transposes");
    int64_t input = 0, output = 0; /* a layer's bytes */
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        suits &= work->input.size[axis] > 1 && work->margin[axis] == 0;
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        input += work->input.size[axis] * gw_max(llabs(work->input.stride[axis]), 1);
        output += work->output.size[axis] * gw_max(llabs(work->output.stride[axis]), 1);
    }
    return suits && gw_max(input, output) < INT32_MAX / 2;
}

template <int DIMS>
constexpr int BATCH = DIMS == 2 ? 4 : 2;

/* Axis a here is axis 3 - DIMS + a of the stacks. Offsets are 0 but for interior points. */
template <int DIMS>
struct linear_points {
    int y[BATCH<DIMS>], x[BATCH<DIMS>];
    int corner[BATCH<DIMS>], cotangent[BATCH<DIMS>]; /* bytes within a layer */
    float fraction[BATCH<DIMS>][DIMS];
    unsigned exists, interior, border; /* a bit for each point */
};

GW_RARELY double any_position(const gw_sampling &work, const gw_matrix *matrix, int axis, int z,
                              int y, int x) {
    return gw_position(&work, matrix, axis, z, y, x);
}

/* In fixed point, which saturates. NaN becomes the least. */
template <int DIMS>
GW_DEVICE void find_positions(const gw_sampling &work, const gw_matrix *matrix, int z,
                              const linear_points<DIMS> &points, int64_t (&at)[BATCH<DIMS>][DIMS]) {
    const gw_stack &coords = work.map.coords;
    const auto for_each = [&](auto position) {
#pragma unroll
        for (int i = 0; i < BATCH<DIMS>; i++)
#pragma unroll
            for (int a = 0; a < DIMS; a++)
                at[i][a] = position(3 - DIMS + a, points.y[i], points.x[i]);
    };
    if (coords.data && gw_is_native<float>(coords) && !work.map.scaled)
        for_each([&](int axis, int y, int x) {
            const char *own = coords.data + (axis - (3 - DIMS)) * coords.layer_stride[0];
            return __float2ll_rd(__ldg((const float *)(own + gw_stack_offset(&coords, z, y, x))) *
                                 0x1p32F);
        });
    else if (!coords.data && !work.matrices.projective)
        for_each([&](int axis, int y, int x) {
            return to_fixed(gw_matrix_row(matrix, axis, z, y, x) + work.slack);
        });
    else
        for_each([&](int axis, int y, int x) {
            return to_fixed(any_position(work, matrix, axis, z, y, x) + work.slack);
        });
}

/* The thread's points in the passes from `first` on. */
template <int DIMS>
GW_DEVICE linear_points<DIMS> find_points(const gw_sampling &work, const point_patches &plan,
                                          const gw_corner &corner, const gw_matrix *matrix,
                                          int first) {
    linear_points<DIMS> points = {};
    int64_t at[BATCH<DIMS>][DIMS];
#pragma unroll
    for (int i = 0; i < BATCH<DIMS>; i++) {
        const int2 place = place_in_patch(plan, first + i);
        const int y = (int)corner.y + place.y, x = (int)corner.x + place.x;
        const bool exists = y < (int)work.output.size[GW_Y] && x < (int)work.output.size[GW_X];
        points.exists |= exists << i;
        points.y[i] = exists ? y : 0;
        points.x[i] = exists ? x : 0;
        points.cotangent[i] = (int)corner.z * (int)work.output.stride[GW_Z] +
                              points.y[i] * (int)work.output.stride[GW_Y] +
                              points.x[i] * (int)work.output.stride[GW_X];
    }
    find_positions(work, matrix, (int)corner.z, points, at);
#pragma unroll
    for (int i = 0; i < BATCH<DIMS>; i++) {
        bool interior = points.exists >> i & 1, reaches = interior;
        unsigned offset = 0;
#pragma unroll
        for (int a = 0, axis = 3 - DIMS; a < DIMS; a++, axis++) {
            const unsigned cell = fixed_cell(at[i][a]), n = (unsigned)work.input.size[axis];
            interior &= cell < n - 1;
            reaches &= work.border.rule[axis] != GW_BOUNDARY_CONSTANT || cell + 1 <= n;
            offset += cell * (unsigned)work.input.stride[axis];
            points.fraction[i][a] = fixed_fraction(at[i][a]);
        }
        points.corner[i] = interior ? (int)offset : 0;
        points.interior |= interior << i;
        points.border |= (reaches & !interior) << i;
    }
    return points;
}

/* 0 but for interior points. */
template <int DIMS>
GW_DEVICE void load_cotangents(const gw_stack &stack, int64_t layer,
                               const linear_points<DIMS> &points, float (&values)[BATCH<DIMS>]) {
    const char *from = gw_layer_at(stack, layer);
    const auto load = [&](auto read) {
#pragma unroll
        for (int i = 0; i < BATCH<DIMS>; i++)
            values[i] = points.interior >> i & 1 ? read(from + points.cotangent[i]) : 0;
    };
    if (gw_is_native<float>(stack))
        load([](const char *at) { return __ldg((const float *)at); });
    else if (!stack.swapped && (stack.dtype == GW_FLOAT16 || stack.dtype == GW_BFLOAT16))
        load([&](const char *at) { return load_tap(gw_half_decoder{stack.dtype}, at); });
    else
        load([&](const char *at) { return gw_load_any<float>(stack.dtype, stack.swapped, at); });
}

/* The bytes from a point's corner to one of its taps, whose bits count the axes from the last. */
GW_DEVICE int tap_offset(const gw_stack &input, int tap) {
    return (tap >> 2) * (int)input.stride[GW_Z] + (tap >> 1 & 1) * (int)input.stride[GW_Y] +
           (tap & 1) * (int)input.stride[GW_X];
}

#endif
