/* What the kernels of the transposes share: a block's points, and each point's taps.
 *
 * A block takes PASSES times as many points as it has room for at once, in a patch 16 wide where
 * the cotangent has rows enough, so that a warp's taps share sectors at any angle. Where many
 * layers are interleaved, neighbouring lanes take the layers of one point instead. */
#ifndef GW_SAMPLE_CUDA_ADJOINT_CUH
#define GW_SAMPLE_CUDA_ADJOINT_CUH

#include "cuda/cells.cuh"
#include "cuda/tiling.cuh"
#include "rules/slope.h"
#include "sample/adjoint.h"

#include <type_traits>

enum {
    THREADS = 256,
    PASSES = 8,
    PATCH_COLUMNS = 16,
    LAYERS_PER_THREAD = 4 /* that share a point's weights, unless all must */
};

struct point_patches {
    gw_tiling tiling;
    gw_grouping grouping;
    bool all_layers;  /* are one group */
    int lane_shift;   /* 2 to this many lanes share a point */
    int column_shift; /* of a patch's width */
};

/* Of points of this size. A thread takes up to `layers` layers, or for 0 its share of them all. */
static inline point_patches plan_patches(const gw_sampling *work, const int64_t size[3],
                                         int layers) {
    const gw_stack *input = &work->input;
    const bool interleaved = llabs(gw_stack_layer_step(input)) < llabs(input->stride[GW_X]);
    point_patches plan = {};
    while (interleaved && 1 << plan.lane_shift < gw_min(work->run, GW_WARP))
        plan.lane_shift++;
    plan.lane_shift = work->run > GW_MOST_COLOURS ? plan.lane_shift : 0;
    const int points = PASSES * THREADS >> plan.lane_shift;
    const int row_shift = gw_shift_for(gw_min(size[GW_Y], points / PATCH_COLUMNS));
    const int64_t step[3] = {1, 1 << row_shift, points >> row_shift};
    plan.column_shift = gw_shift_for(step[GW_X]);
    plan.tiling = gw_tiling_make(size, step);
    plan.grouping = gw_group_layers(work, (int)gw_max(layers, 1) << plan.lane_shift);
    plan.all_layers = layers == 0;
    plan.grouping.count = plan.all_layers ? 1 : plan.grouping.count;
    return plan;
}

/* A thread's layers are first, first + step and so on, below `end`. */
struct point_layers {
    int64_t first, end;
    int step;
    const gw_matrix *matrix;
};

GW_DEVICE point_layers layers_of(const gw_sampling &work, const point_patches &plan,
                                 const gw_corner &corner) {
    const gw_group group = gw_group_at(&work, &plan.grouping, corner.layer);
    const int step = 1 << plan.lane_shift;
    return {group.first + (threadIdx.x & (step - 1)),
            plan.all_layers ? work.output.layers : group.first + group.layers, step,
            gw_layer_matrix(&work.matrices, group.first)};
}

GW_DEVICE int2 place_in_patch(const point_patches &plan, int pass) {
    const int nth = (pass * THREADS + (int)threadIdx.x) >> plan.lane_shift;
    return make_int2(nth & ((1 << plan.column_shift) - 1), nth >> plan.column_shift);
}

/* Sets the thread's point in a pass. Returns whether there is one. */
GW_DEVICE bool point_of(const gw_sampling &work, const point_patches &plan, const gw_corner &corner,
                        int pass, int64_t (&cell)[3]) {
    const int2 place = place_in_patch(plan, pass);
    cell[GW_Z] = corner.z;
    cell[GW_Y] = corner.y + place.y;
    cell[GW_X] = corner.x + place.x;
    return cell[GW_Y] < work.output.size[GW_Y] && cell[GW_X] < work.output.size[GW_X];
}

/* The types of mixed-precision training stay in line. */
template <typename Real>
GW_DEVICE Real load_cell(const gw_stack &stack, const char *at) {
    if (sizeof(Real) == sizeof(float) && !stack.swapped && stack.dtype == GW_FLOAT16)
        return gw_load_float(at, GW_FLOAT16, false);
    if (sizeof(Real) == sizeof(float) && !stack.swapped && stack.dtype == GW_BFLOAT16)
        return gw_load_float(at, GW_BFLOAT16, false);
    return gw_load<Real>(stack, at);
}

template <typename Real>
GW_DEVICE Real cotangent_at(const gw_sampling &work, int64_t layer, const int64_t (&cell)[3]) {
    return load_cell<Real>(work.output,
                           gw_cell_at(work.output, {layer, cell[GW_Z], cell[GW_Y], cell[GW_X]}));
}

GW_RARELY int64_t outer_cell(gw_boundary rule, int64_t index, int64_t n) {
    return gw_boundary_index(rule, index, n);
}

GW_RARELY int64_t far_cell(double cell, gw_boundary rule, int64_t n) {
    return gw_cell_index(cell, rule, n);
}

GW_RARELY double limited_position(const gw_sampling &work, int axis, double position) {
    return gw_limit_position(&work, axis, position);
}

/* A point's filter along one axis. The nearest filter has a second tap of weight 0. */
template <typename Real, int TAPS>
struct axis_taps {
    int64_t first;
    Real weights[GW_WIDEST_FILTER], slopes[GW_WIDEST_FILTER];

    /* For loops that are not unrolled, where an index would move the array to local memory. */
    static __device__ __forceinline__ Real pick(const Real (&values)[GW_WIDEST_FILTER], int tap) {
        Real value = values[0];
#pragma unroll
        for (int other = 1; other < TAPS; other++)
            value = tap == other ? values[other] : value;
        return value;
    }
};

/* A tap's cell, or GW_OUTSIDE. */
GW_DEVICE int64_t tap_cell(const gw_sampling &work, int axis, int64_t index) {
    const int64_t n = work.input.size[axis];
    return (uint64_t)index < (uint64_t)n ? index : outer_cell(work.border.rule[axis], index, n);
}

/* Returns false for a point that gives the fill value. A layer has one tap along z. */
template <typename Real, int TAPS>
GW_DEVICE bool find_taps(const gw_sampling &work, const gw_matrix *matrix, const int64_t (&cell)[3],
                         axis_taps<Real, TAPS> (&taps)[3]) {
    bool counts = true;
    taps[GW_Z] = {0, {1}, {}};
#pragma unroll
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        if (axis == GW_Z && work.dims == 2)
            continue;
        const gw_boundary rule = work.border.rule[axis];
        const int64_t n = work.input.size[axis];
        double at = gw_position(&work, matrix, axis, cell[GW_Z], cell[GW_Y], cell[GW_X]);
        at = work.limit[axis] ? limited_position(work, axis, at) : at;
        counts &= isfinite(at);
        at = counts ? at : 0;
        const double whole = floor(at + gw_cell_bias(work.filter.taps, work.slack));
        const Real fraction =
            work.filter.taps > 1 ? (Real)gw_cell_fraction(at, whole, work.slack) : 0;
        axis_taps<Real, TAPS> &own = taps[axis];
        own.first = (fabs(whole) < 0x1p62 ? (int64_t)whole : far_cell(whole, rule, n)) -
                    gw_cells_before(&work, axis);
        counts &= rule != GW_BOUNDARY_CONSTANT || (own.first > -TAPS && own.first < n);
        if constexpr (sizeof(Real) == sizeof(float))
            gw_weights_and_slopes_f32(work.filter.kind, TAPS, fraction, own.weights, own.slopes);
        else
            gw_weights_and_slopes_f64(work.filter.kind, TAPS, fraction, own.weights, own.slopes);
    }
    return counts;
}

/* Calls use(Real(), std::integral_constant<int, TAPS>()) for the work's arithmetic and filter. */
template <typename Use>
static gw_status with_filter(const gw_sampling *work, Use use) {
    const auto with_real = [&](auto real) {
        return work->filter.taps <= 2   ? use(real, std::integral_constant<int, 2>())
               : work->filter.taps == 4 ? use(real, std::integral_constant<int, 4>())
                                        : use(real, std::integral_constant<int, 6>());
    };
    return work->real == GW_FLOAT32 ? with_real(0.0F) : with_real(0.0);
}

/* Of the table that gw_sample_gather() needs; 0 if it does not serve the work. */
int64_t gw_gather_bytes(const gw_job *job, const gw_sampling *work);

/* Writes work->input. The table's first int then says if that is the gradient, or only zeros. */
gw_status gw_sample_gather(const gw_job *job, const gw_sampling *work, void *table);

gw_status gw_sample_spread(gw_job *job, const gw_sampling *work, const gw_view *whole,
                           bool deterministic, gw_buffer *scratch);

#endif
