/* Any sampling, with taps read straight from memory through the cache; and the mask.
 *
 * A thread keeps the address and fractions of a few points in registers, and runs through a group
 * of layers that share them. The cache lines that a warp's taps touch bound the speed, and for a
 * coordinate map, memory. */
#include "sample/cuda/points.cuh"

enum {
    WARP_COLUMNS = 16,    /* 16 x 2 cells touch the fewest lines under a rotation */
    CROSSING_COLUMNS = 8, /* where the output's rows cross the input's; still a sector to store */
    GROUP_LAYERS = 8      /* enough to outweigh reading a map, few enough to stay in the cache */
};

static constexpr __host__ __device__ int points_per_thread(int dims, int taps) {
    return taps < 4 ? 4 : dims == 2 && taps == 4 ? 2 : 1;
}

/* Filters along axis A and those after it, from the first tap on. Of the widest filter only rows
 * are unrolled, which keeps its code small. */
template <int A, int TAPS, int DIMS, typename Real, typename Decoder>
GW_DEVICE Real blend(const gw_stack &input, const Decoder &decode,
                     const filter<TAPS, Real> (&along)[DIMS], const char *at) {
    if constexpr (A == DIMS) {
        return load_tap(decode, at);
    } else if constexpr (TAPS > 4 && A < DIMS - 1) {
        Real sum = 0;
#pragma unroll 1
        for (int i = 0; i < TAPS; i++, at += input.stride[3 - DIMS + A])
            sum = along[A].add(i, blend<A + 1>(input, decode, along, at), sum);
        return sum;
    } else {
        Real taps[TAPS];
#pragma unroll
        for (int i = 0; i < TAPS; i++)
            taps[i] = blend<A + 1>(input, decode, along, at + i * input.stride[3 - DIMS + A]);
        return along[A](taps);
    }
}

template <int TAPS, int DIMS, typename Real, typename Decoder>
GW_DEVICE Real blend_point(const gw_stack &input, const Decoder &decode, gw_filter kind,
                           const Real (&fractions)[DIMS], Real factor, const char *corner) {
    filter<TAPS, Real> along[DIMS];
#pragma unroll
    for (int a = 0; a < DIMS; a++)
        along[a] = filter<TAPS, Real>(kind, fractions[a], a == DIMS - 1 ? factor : 1);
    return blend<0>(input, decode, along, corner);
}

template <typename Real, bool PLAIN, typename Use>
GW_DEVICE void with_decoder(const gw_stack &input, Use use) {
    if constexpr (PLAIN)
        use(gw_native_decoder<Real>());
    else
        gw_with_tap_decoder<Real>(input, use);
}

template <typename Real, bool PLAIN>
struct memory_source {
    template <typename Use>
    GW_DEVICE void with_plane(const gw_sampling &work, int64_t layer, int64_t z, Use use) {
        const char *plane = gw_stack_layer(&work.input, layer) + z * work.input.stride[GW_Z];
        const auto read_with = [&](auto decode) {
            use([&](int64_t y, int64_t x) {
                return load_tap(decode, plane + gw_stack_offset(&work.input, 0, y, x));
            });
        };
        if constexpr (PLAIN)
            read_with(gw_native_decoder<Real>());
        else
            gw_with_decoder<Real>(work.input, read_with);
    }
};

/* A PLAIN kernel reads native cells, and its grid is not deep. It is for nearest, linear or cubic,
 * or with OTHERS for the rest of the filters of its taps. */
template <typename Real, int DIMS, int TAPS, bool PLAIN, bool OTHERS = false>
static __global__ void GW_BOUNDS(POINT_THREADS, sizeof(Real) == 4 ? 4 : 2)
    direct_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid,
                  filter_headroom<Real> headroom, gw_first_block first) {
    constexpr int POINTS = points_per_thread(DIMS, TAPS);
    const gw_filter kind = OTHERS ? work.filter.kind : GW_FILTER_CUBIC;
    const point_thread thread = find_thread<POINTS, !PLAIN>(work, grid, first);
    if (thread.count <= 0)
        return;
    const located<DIMS, POINTS, Real> points =
        locate_points<DIMS, POINTS, Real>(work, grid, thread, TAPS);
    const char *from = gw_stack_layer(&work.input, thread.group.first), *corners[POINTS];
    unsigned interior = points.interior;
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        corners[i] = from;
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            corners[i] += (int64_t)(points.cell[i][a] - gw_cells_before(&work, 3 - DIMS + a)) *
                          (int)work.input.stride[3 - DIMS + a];
        if (DIMS == 2 && work.map.picks.data && interior >> i & 1) {
            const int64_t layer = pick_layer(work, thread, i);
            corners[i] += layer * gw_stack_layer_step(&work.input);
            interior ^= (layer == GW_OUTSIDE) << i;
        }
        corners[i] =
            interior >> i & 1 ? corners[i] : from; /* loading anyway keeps the loads together */
    }
    char *to = output_cell(work, thread);
#pragma unroll 1
    for (int l = 0; l < thread.group.layers; l++, to += gw_stack_layer_step(&work.output)) {
        Real values[POINTS];
        if (interior)
            with_decoder<Real, PLAIN>(work.input, [&](auto decode) {
#pragma unroll
                for (int i = 0; i < POINTS; i++)
                    values[i] =
                        blend_point<TAPS>(work.input, decode, kind, points.fraction[i],
                                          OVERSHOOTS<TAPS> ? headroom.factor : 1, corners[i]);
            });
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            values[i] = OVERSHOOTS<TAPS> ? headroom.restore(values[i]) : values[i];
            values[i] = interior >> i & 1 ? values[i] : (Real)work.border.fill;
            corners[i] += gw_stack_layer_step(&work.input);
        }
        store_points<DIMS>(work, thread, thread.group.first + l, to, values);
    }
    if (points.border)
        sample_border<DIMS, TAPS, memory_source<Real, PLAIN>, OTHERS>(work, thread, points.border,
                                                                      headroom);
}

template <typename Real, int DIMS, bool PLAIN = false>
static auto kernel_for_filter(int taps) {
    return taps == 1   ? direct_kernel<Real, DIMS, 1, PLAIN>
           : taps == 2 ? direct_kernel<Real, DIMS, 2, PLAIN>
                       : direct_kernel<Real, DIMS, 4, PLAIN>;
}

template <typename Real, int DIMS>
static auto kernel_for_others(int taps) {
    return taps == 6 ? direct_kernel<Real, DIMS, 6, false, true>
                     : direct_kernel<Real, DIMS, 4, false, true>;
}

/* Only float32 layers and linear ones have so little work for each point that the branches cost
 * much. */
template <typename Real>
static auto kernel_for(const gw_sampling *work, bool deep) {
    if (work->filter.kind > GW_FILTER_CUBIC)
        return work->dims == 3 ? kernel_for_others<Real, 3>(work->filter.taps)
                               : kernel_for_others<Real, 2>(work->filter.taps);
    if (work->dims == 3)
        return kernel_for_filter<Real, 3>(work->filter.taps);
    const bool plain = gw_is_native<Real>(work->input) && !deep;
    if (plain && work->filter.taps == 2)
        return direct_kernel<Real, 2, 2, true>;
    if constexpr (sizeof(Real) == sizeof(float))
        if (plain)
            return kernel_for_filter<Real, 2, true>(work->filter.taps);
    return kernel_for_filter<Real, 2>(work->filter.taps);
}

/* The output axis that runs most nearly along the input's fastest. A map is taken to keep axes. */
static int axis_along_input(const gw_sampling *work) {
    const int fast = gw_stack_fast_axis(&work->input);
    const double *slope = work->matrices.steepest[fast];
    int along = work->map.coords.data ? fast : GW_X;
    for (int axis = GW_Y; axis >= 3 - work->dims; axis--)
        along = slope[axis] > slope[along] ? axis : along;
    return work->output.size[along] >= GW_WARP / CROSSING_COLUMNS ? along : GW_X;
}

/* As a stack in Fortran order has. Threads that are neighbours then take neighbouring layers. */
static bool has_many_interleaved_layers(const gw_sampling *work) {
    const gw_stack *input = &work->input;
    return work->output.size[GW_Z] == 1 && !work->map.picks.data &&
           gw_stack_layer_step(input) != 0 &&
           input->layer_size[input->layer_axes - 1] > GW_MOST_COLOURS &&
           llabs(gw_stack_layer_step(input)) < llabs(input->stride[gw_stack_fast_axis(input)]);
}

template <typename Real>
static gw_status launch(const gw_job *job, const gw_sampling *work) {
    point_grid grid = plan_points(work);
    grid.layered = has_many_interleaved_layers(work);
    const int along = grid.layered ? GW_Z : axis_along_input(work);
    grid.deep = along == GW_Z && !gw_needs_prefilter(work);
    for (int axis = 3 - work->dims; axis <= GW_X; axis++)
        if (llabs(work->input.stride[axis]) > INT32_MAX || (work->coarse && work->filter.taps > 1))
            grid.interior[axis].count = 0;
    return launch_points(job, "direct sampling", kernel_for<Real>(work, grid.deep), work, grid,
                         points_per_thread(work->dims, work->filter.taps),
                         along == GW_X ? WARP_COLUMNS : CROSSING_COLUMNS, GROUP_LAYERS,
                         filter_headroom<Real>::make());
}

gw_status gw_sample_direct(const gw_job *job, const gw_sampling *work) {
    return work->real == GW_FLOAT32 ? launch<float>(job, work) : launch<double>(job, work);
}

enum {
    MASK_POINTS = 4
};

static __global__ void __launch_bounds__(POINT_THREADS)
    mask_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER point_grid grid, gw_first_block first) {
    const point_thread thread = find_thread<MASK_POINTS>(work, grid, first);
    const gw_matrix *matrix = gw_layer_matrix(&work.matrices, thread.group.first);
    char *to = gw_layer_at(work.output, thread.group.first);
    for (int i = 0; i < thread.count; i++) {
        const int64_t x = thread.x + i * blockDim.x;
        bool inside = true;
        for (int axis = 3 - work.dims; axis <= GW_X; axis++)
            inside &= gw_position_is_inside(gw_position(&work, matrix, axis, thread.z, thread.y, x),
                                            (double)work.input.size[axis], work.slack);
        const gw_element element = gw_element_from_float(inside, work.output.dtype);
        char *at = to + gw_stack_offset(&work.output, thread.z, thread.y, x);
        for (int l = 0; l < thread.group.layers; l++, at += gw_stack_layer_step(&work.output))
            gw_element_write(at, work.output.dtype, work.output.swapped, element);
    }
}

gw_status gw_sample_mask(gw_job *job, const gw_sampling *work) {
    return launch_points(job, "mask", mask_kernel, work, plan_points(work), MASK_POINTS, GW_WARP,
                         GROUP_LAYERS);
}
