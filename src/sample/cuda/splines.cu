/* Splines of four taps, from native coefficients read through the cache. A point keeps a 32-bit
 * offset for each tap of each axis, so a mirrored tap costs no more than another. The cache lines
 * that a warp's taps touch bound the speed.
 *
 * A thread takes one point. But where many layers are interleaved, as when a volume turns about its
 * last axis, a warp takes one point of 128 layers, and reads whole lines. */
#include "sample/cuda/points.cuh"
#include "sample/cuda/splines.h"
#include "sample/spline.h"

enum {
    TAPS = 4,
    WARP_COLUMNS = 16,
    GROUP_LAYERS = 8,
    LANE_LAYERS = 4,
    PATCH = 4 /* the side of a block's points, if layers are interleaved */
};

template <typename Real>
struct native_source {
    template <typename Use>
    GW_DEVICE void with_plane(const gw_sampling &work, int64_t layer, int64_t z, Use use) {
        const char *plane = gw_stack_layer(&work.input, layer) + z * work.input.stride[GW_Z];
        use([&](int64_t y, int64_t x) {
            return __ldg((const Real *)(plane + gw_stack_offset(&work.input, 0, y, x)));
        });
    }
};

/* The taps of an interior point. */
template <int DIMS, typename Real>
struct spline_taps {
    int offset[DIMS][TAPS];
    filter<TAPS, Real> along[DIMS];

    __device__ __forceinline__ spline_taps(const gw_sampling &work,
                                           const located<DIMS, 1, Real> &point, Real factor) {
        const gw_filter kind =
            work.filter.kind == GW_FILTER_SPLINE3 ? GW_FILTER_SPLINE3 : GW_FILTER_SPLINE2;
#pragma unroll
        for (int a = 0; a < DIMS; a++) {
            const int axis = 3 - DIMS + a, last = (int)work.input.size[axis] - 1;
            const int step = (int)(work.input.stride[axis] / (int)sizeof(Real));
            const int first = point.cell[0][a] - gw_cells_before(&work, axis);
            const int edge = work.border.rule[axis] == GW_BOUNDARY_SYMMETRIC;
#pragma unroll
            for (int i = 0; i < TAPS; i++) {
                const int cell = max(first + i, -(first + i) - edge);
                offset[a][i] = min(cell, 2 * last + edge - cell) * step;
            }
            along[a] = filter<TAPS, Real>(kind, point.fraction[0][a], a == DIMS - 1 ? factor : 1);
        }
    }

    /* Filters along axis A and those after it. */
    template <int A = 0>
    __device__ __forceinline__ Real blend(const Real *at) const {
        if constexpr (A == DIMS) {
            return __ldg(at);
        } else {
            Real taps[TAPS];
#pragma unroll
            for (int i = 0; i < TAPS; i++)
                taps[i] = blend<A + 1>(at + offset[A][i]);
            return along[A](taps);
        }
    }
};

/* For a point that is not an interior one. Its layers are `count` groups, GW_WARP apart. */
template <int DIMS, typename Real>
GW_RARELY void sample_outside(const gw_sampling &work, point_thread thread, int count, bool border,
                              const filter_headroom<Real> headroom) {
    Real fill[1] = {(Real)work.border.fill};
    round_for_mode(work, fill);
    for (; count > 0; count--, thread.group.first += GW_WARP) {
        char *to = output_cell(work, thread);
#pragma unroll 1
        for (int l = 0; l < thread.group.layers; l++, to += gw_stack_layer_step(&work.output))
            store_values(work.output, to, 0, 1, fill);
        if (border)
            sample_border<DIMS, TAPS, native_source<Real>, true>(work, thread, 1, headroom);
    }
}

/* A volume's groups are of one layer: a loop would keep the address of each tap in registers. */
template <typename Real, int DIMS>
static __global__ void GW_BOUNDS(POINT_THREADS, sizeof(Real) == 4 ? 4 : 2)
    points_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid,
                  filter_headroom<Real> headroom, gw_first_block first) {
    const point_thread thread = find_thread<1>(work, grid, first);
    if (thread.count <= 0)
        return;
    const located<DIMS, 1, Real> point = locate_points<DIMS, 1, Real>(work, grid, thread, TAPS);
    if (!point.interior)
        return sample_outside<DIMS>(work, thread, 1, point.border, headroom);
    const spline_taps<DIMS, Real> taps(work, point, headroom.factor);
    const char *from = gw_stack_layer(&work.input, thread.group.first);
    char *to = output_cell(work, thread);
#pragma unroll 1
    for (int l = 0; l < (DIMS == 3 ? 1 : thread.group.layers); l++) {
        Real value[1] = {headroom.restore(taps.blend((const Real *)from))};
        round_for_mode(work, value);
        store_values(work.output, to, 0, 1, value);
        from += gw_stack_layer_step(&work.input);
        to += gw_stack_layer_step(&work.output);
    }
}

/* The grid's x runs along the layers. */
template <typename Real>
static __global__ void GW_BOUNDS(GW_WARP *PATCH *PATCH, sizeof(Real) == 4 ? 2 : 1)
    layers_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid,
                  filter_headroom<Real> headroom, gw_first_block first) {
    const point_thread thread = {0,
                                 (first.z + blockIdx.z) * PATCH + threadIdx.z,
                                 (first.y + blockIdx.y) * PATCH + threadIdx.y,
                                 1,
                                 {(int64_t)blockIdx.x * (GW_WARP * LANE_LAYERS) + threadIdx.x, 1}};
    const int64_t left = work.output.layers - thread.group.first;
    if (thread.y >= work.output.size[GW_Y] || thread.x >= work.output.size[GW_X] || left <= 0)
        return;
    const int count = (int)gw_min(gw_divide_up(left, GW_WARP), LANE_LAYERS);
    const located<2, 1, Real> point = locate_points<2, 1, Real>(work, grid, thread, TAPS);
    if (!point.interior)
        return sample_outside<2>(work, thread, count, point.border, headroom);
    const spline_taps<2, Real> taps(work, point, headroom.factor);
    const Real *from = (const Real *)work.input.data + thread.group.first;
    char *to = output_cell(work, thread);
    Real values[LANE_LAYERS];
#pragma unroll
    for (int i = 0; i < LANE_LAYERS; i++)
        values[i] = i < count ? headroom.restore(taps.blend(from + i * GW_WARP)) : 0;
    round_for_mode(work, values);
    store_values(work.output, to, GW_WARP * gw_stack_layer_step(&work.output), count, values);
}

/* ---- Launching ---- */

/* Points whose taps are mirrored once at most are interior ones too, unless a limit moves them. */
static point_grid plan_mirrored_points(const gw_sampling *work) {
    point_grid grid = plan_points(work);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++) {
        const gw_boundary rule = work->border.rule[axis];
        cell_range &interior = grid.interior[axis];
        const int more = work->limit[axis] ? 1 : (int)work->input.size[axis] - 1;
        if (interior.count > 0 && (rule == GW_BOUNDARY_REFLECT101 || rule == GW_BOUNDARY_SYMMETRIC))
            interior = {interior.first - more, interior.count + 2 * more};
    }
    return grid;
}

static bool suits(const gw_job *job, const gw_sampling *work, const char *name) {
    const gw_stack *input = &work->input;
    const int64_t most = INT32_MAX / 4, cell = gw_element_size(work->real);
    bool fits = work->filter.order && work->filter.taps == TAPS && input->dtype == work->real &&
                !input->swapped && !work->scaled && !work->coarse && !work->map.picks.data;
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        fits &= input->size[axis] <= most &&
                llabs(input->stride[axis]) / cell <= INT32_MAX / gw_max(input->size[axis], 1);
    return fits && !gw_probe_bars(job->probe, name);
}

template <typename Real>
static gw_status launch_by_points(const gw_job *job, const char *name, const gw_sampling *work) {
    return launch_points(job, name,
                         work->dims == 3 ? points_kernel<Real, 3> : points_kernel<Real, 2>, work,
                         plan_mirrored_points(work), 1, WARP_COLUMNS,
                         work->dims == 3 ? 1 : GROUP_LAYERS, filter_headroom<Real>::make());
}

gw_status gw_sample_spline_points(const gw_job *job, const gw_sampling *work, bool *done) {
    const char *name = "spline by points";
    *done = suits(job, work, name) && gw_stack_fast_axis(&work->input) == GW_X;
    if (!*done)
        return GW_OK;
    return work->real == GW_FLOAT32 ? launch_by_points<float>(job, name, work)
                                    : launch_by_points<double>(job, name, work);
}

template <typename Real>
static gw_status launch_by_layers(const gw_job *job, const char *name, const gw_sampling *work) {
    const gw_stack *output = &work->output;
    const int64_t count[3] = {gw_divide_up(output->size[GW_Y], PATCH),
                              gw_divide_up(output->size[GW_X], PATCH),
                              gw_divide_up(output->layers, GW_WARP * LANE_LAYERS)};
    return gw_launch_grid(job, name, layers_kernel<Real>, count, dim3(GW_WARP, PATCH, PATCH), 0,
                          *work, plan_mirrored_points(work), filter_headroom<Real>::make());
}

gw_status gw_sample_spline_layers(const gw_job *job, const gw_sampling *work, bool *done) {
    const char *name = "spline across layers";
    const gw_stack *output = &work->output;
    *done = suits(job, work, name) && work->dims == 2 && output->size[GW_Z] == 1 &&
            output->layers >= GW_INTERLEAVED_LAYERS && work->run == output->layers &&
            gw_stack_layer_step(&work->input) == gw_element_size(work->real) &&
            work->input.layer_axes == 1 && output->layer_axes == 1;
    if (!*done)
        return GW_OK;
    return work->real == GW_FLOAT32 ? launch_by_layers<float>(job, name, work)
                                    : launch_by_layers<double>(job, name, work);
}
