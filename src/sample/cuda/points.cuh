/* For kernels in which each thread works alone on a few points of one output row, and on a group of
 * layers that share those points' positions.
 *
 * Nearly every point is an interior one, with all its taps in the input, or an exterior one, with
 * the fill value for all. Those take 32-bit arithmetic and no branches. The rest are border points,
 * which the thread makes again at its end, one at a time and by the full boundary rules. */
#ifndef GW_SAMPLE_CUDA_POINTS_CUH
#define GW_SAMPLE_CUDA_POINTS_CUH

#include "sample/cuda/filter.cuh"

enum {
    POINT_THREADS = 256
};

struct cell_range {
    int first;
    unsigned count;

    __device__ __forceinline__ bool holds(int cell) const {
        return (unsigned)cell - (unsigned)first < count;
    }
};

struct point_grid {
    gw_grouping grouping;
    int64_t slabs; /* the grid's blocks along its z for each group */
    bool deep;     /* threads and blocks follow one another along the output's z before its y */
    bool layered;  /* deep, with single layers in place of the output's planes */
    cell_range interior[3];      /* the cells of interior points */
    cell_range exterior[3];      /* wraps round from the highest cell to the lowest */
    cudaTextureObject_t texture; /* for a kernel that reads one layered array */
};

/* A thread's points are (z, y, x + i * blockDim.x) for i below `count`. */
struct point_thread {
    int64_t z, y, x;
    int count;
    gw_group group;
};

template <int POINTS, bool MAY_BE_DEEP = false>
GW_DEVICE point_thread find_thread(const gw_sampling &work, const point_grid &grid,
                                   gw_first_block first) {
    const int64_t *size = work.output.size, slice = first.z + blockIdx.z;
    const int64_t group = grid.slabs == 1 ? slice : slice < grid.slabs ? 0 : slice / grid.slabs;
    const int64_t outer = (slice - group * grid.slabs) * blockDim.z + threadIdx.z;
    point_thread thread;
    thread.group = gw_group_at(&work, &grid.grouping, group);
    thread.z = outer;
    thread.y = (first.y + blockIdx.y) * blockDim.y + threadIdx.y;
    thread.x = (int64_t)blockIdx.x * (blockDim.x * POINTS) + threadIdx.x;
    if (MAY_BE_DEEP && grid.deep) {
        thread.z = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
        thread.y = outer;
        thread.x = (first.y + blockIdx.y) * (blockDim.x * POINTS) + threadIdx.x;
        if (grid.layered && thread.z < work.output.layers) {
            thread.group = {thread.z, 1};
            thread.z = 0;
        }
    }
    const int left = (int)gw_min(size[GW_X] - thread.x, blockDim.x * POINTS);
    const bool inside = thread.z < size[GW_Z] && thread.y < size[GW_Y];
    thread.count = inside ? (left + (int)blockDim.x - 1) >> (31 - __clz(blockDim.x)) : 0;
    return thread;
}

GW_DEVICE char *output_cell(const gw_sampling &work, const point_thread &thread) {
    return gw_stack_layer(&work.output, thread.group.first) +
           gw_stack_offset(&work.output, thread.z, thread.y, thread.x);
}

GW_RARELY int64_t picked_layer(const gw_sampling &work, int64_t z, int64_t y, int64_t x) {
    return gw_picked_layer(&work, z, y, x);
}

GW_DEVICE int64_t pick_layer(const gw_sampling &work, const point_thread &thread, int point) {
    return picked_layer(work, thread.z, thread.y, thread.x + point * blockDim.x);
}

/* ---- Locating points ---- */

/* Axis a here is axis 3 - DIMS + a of the stacks. */
template <int DIMS, int POINTS, typename Real>
struct located {
    int cell[POINTS][DIMS];      /* saturated */
    Real fraction[POINTS][DIMS]; /* NaN if the position is */
    unsigned interior, border;   /* a bit for each point */
};

/* Rounds down, so that it stays below 1. */
template <typename Real>
GW_DEVICE Real narrow_fraction(double fraction) {
    return sizeof(Real) == sizeof(float) ? __double2float_rz(fraction) : (Real)fraction;
}

template <typename Real>
GW_DEVICE void locate(const gw_sampling &work, int taps, double position, int &cell,
                      Real &fraction) {
    position = work.coarse && taps > 1 ? gw_coarse_position(position, work.slack) : position;
    cell = __double2int_rd(position + gw_cell_bias(taps, work.slack));
    fraction = narrow_fraction<Real>(gw_cell_fraction(position, cell, work.slack));
}

template <typename Real>
GW_DEVICE void locate(int taps, float position, int &cell, Real &fraction) {
    cell = __float2int_rd(position);
    fraction = __fsub_rz(position, floorf(position));
    cell += taps == 1 && fraction >= 0.5F; /* a saturated cell has no fraction */
}

/* Points past the row's end read the last one's coordinate. A `Coordinate` of char is any type. */
template <typename Coordinate, int DIMS, int POINTS, typename Real>
GW_DEVICE void locate_in_map(const gw_sampling &work, const point_thread &thread, int taps,
                             located<DIMS, POINTS, Real> &points) {
    const gw_stack &coords = work.map.coords;
    const char *at = coords.data + gw_stack_offset(&coords, thread.z, thread.y, thread.x);
    const int64_t step = coords.stride[GW_X] * blockDim.x;
    const bool is_float = sizeof(Coordinate) == sizeof(float),
               is_double = sizeof(Coordinate) == sizeof(double);
    double wide[POINTS][DIMS];
    float narrow[POINTS][DIMS];
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
#pragma unroll
        for (int a = 0; a < DIMS; a++) {
            const char *own = at + a * coords.layer_stride[0];
            if (is_float)
                narrow[i][a] = __ldg((const float *)own);
            else
                wide[i][a] = is_double ? __ldg((const double *)own)
                                       : gw_load_any<double>(coords.dtype, coords.swapped, own);
        }
        at += i + 1 < thread.count ? step : 0;
    }
    /* A float32 coordinate in pixels needs no float64 arithmetic. */
    const bool as_read =
        is_float && sizeof(Real) == sizeof(float) && !work.map.scaled && !work.coarse;
#pragma unroll
    for (int i = 0; i < POINTS * DIMS && as_read; i++)
        locate(taps, narrow[i / DIMS][i % DIMS], points.cell[i / DIMS][i % DIMS],
               points.fraction[i / DIMS][i % DIMS]);
    if (as_read)
        return;
#pragma unroll
    for (int i = 0; i < POINTS; i++)
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            locate(work, taps,
                   (is_float ? narrow[i][a] : wide[i][a]) * work.map.scale[3 - DIMS + a] +
                       work.map.shift[3 - DIMS + a],
                   points.cell[i][a], points.fraction[i][a]);
}

template <int DIMS, int POINTS, typename Real>
GW_DEVICE void locate_by_matrix(const gw_sampling &work, const point_thread &thread, int taps,
                                located<DIMS, POINTS, Real> &points) {
    const gw_matrix *matrix = gw_layer_matrix(&work.matrices, thread.group.first);
    const double z = DIMS == 3 ? (double)thread.z : 0, y = (double)thread.y, x = (double)thread.x;
    if (sizeof(Real) == sizeof(float) && work.matrices.bounded) {
        const bool coarse = work.coarse && taps > 1;
        const double bias =
            gw_cell_bias(taps, GW_SLACK_FLOAT32) + (coarse ? 0.5 / GW_COARSE_STEPS : 0);
        const int64_t kept = coarse ? -(1LL << 32) / GW_COARSE_STEPS : -1;
#pragma unroll
        for (int a = 0; a < DIMS; a++) {
            uint64_t at = to_fixed(gw_matrix_row(matrix, 3 - DIMS + a, z, y, x) + bias);
            const int64_t step = to_fixed(matrix->at[3 - DIMS + a][GW_X] * blockDim.x);
#pragma unroll
            for (int i = 0; i < POINTS; i++, at += step) {
                points.cell[i][a] = fixed_cell(at);
                points.fraction[i][a] = fixed_fraction(at & kept);
            }
        }
        return;
    }
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        const double column = x + i * blockDim.x;
        const double scale =
            work.matrices.projective ? 1 / gw_matrix_row(matrix, GW_W, z, y, column) : 1;
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            locate(work, taps, gw_matrix_row(matrix, 3 - DIMS + a, z, y, column) * scale,
                   points.cell[i][a], points.fraction[i][a]);
    }
}

template <int DIMS, int POINTS, typename Real>
GW_DEVICE located<DIMS, POINTS, Real> locate_points(const gw_sampling &work, const point_grid &grid,
                                                    const point_thread &thread, int taps) {
    const gw_dtype dtype = work.map.coords.swapped ? GW_DTYPE_DEFAULT : work.map.coords.dtype;
    located<DIMS, POINTS, Real> points;
    if (!work.map.coords.data)
        locate_by_matrix(work, thread, taps, points);
    else if (dtype == GW_FLOAT32)
        locate_in_map<float>(work, thread, taps, points);
    else if (dtype == GW_FLOAT64)
        locate_in_map<double>(work, thread, taps, points);
    else
        locate_in_map<char>(work, thread, taps, points);
    points.interior = points.border = 0;
#pragma unroll
    for (int i = 0; i < POINTS; i++) {
        bool interior = true;
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            interior &= grid.interior[3 - DIMS + a].holds(points.cell[i][a]) &
                        !isnan(points.fraction[i][a]);
        points.interior |= interior << i;
    }
    const unsigned wanted = (1U << thread.count) - 1;
    points.interior &= wanted;
    if (points.interior == wanted)
        return points;
    points.border = wanted & ~points.interior;
#pragma unroll
    for (int i = 0; i < POINTS; i++)
#pragma unroll
        for (int a = 0; a < DIMS; a++)
            points.border &= ~(grid.exterior[3 - DIMS + a].holds(points.cell[i][a]) << i);
    return points;
}

/* ---- Storing ---- */

/* Applies a texture's gain and offset first: those of `layer`, or of the layers that points pick.
 */
template <int DIMS, int POINTS, typename Real>
GW_DEVICE void store_points(const gw_sampling &work, const point_thread &thread, int64_t layer,
                            char *to, Real (&values)[POINTS]) {
    if (DIMS == 2 && work.scaled) {
        const bool varies = work.map.picks.data && (work.gain.each || work.offset.each);
        Real gain = (Real)gw_layer_factor(&work.gain, layer),
             offset = (Real)gw_layer_factor(&work.offset, layer);
#pragma unroll
        for (int i = 0; i < POINTS; i++) {
            if (varies && i < thread.count) {
                layer = pick_layer(work, thread, i);
                gain = (Real)gw_layer_factor(&work.gain, layer);
                offset = (Real)gw_layer_factor(&work.offset, layer);
            }
            values[i] = fma(gain, values[i], offset);
        }
    }
    round_for_mode(work, values);
    store_values(work.output, to, work.output.stride[GW_X] * blockDim.x, thread.count, values);
}

/* ---- Border points ---- */

GW_RARELY double exact_position(const gw_sampling &work, int64_t layer, int axis, int64_t z,
                                int64_t y, int64_t x) {
    const double position = gw_limit_position(
        &work, axis, gw_position(&work, gw_layer_matrix(&work.matrices, layer), axis, z, y, x));
    return work.coarse && work.filter.taps > 1 ? gw_coarse_position(position, work.slack)
                                               : position;
}

GW_RARELY int64_t exact_cell(double cell, gw_boundary rule, int64_t n) {
    return gw_cell_index(cell, rule, n);
}

template <int TAPS, typename Real>
struct border_axis {
    int64_t index[TAPS];
    Real fraction;
};

/* False if the position gives the fill value. */
template <int TAPS, typename Real>
GW_DEVICE bool locate_border(const gw_sampling &work, const point_thread &point, int axis,
                             border_axis<TAPS, Real> &along) {
    const gw_boundary rule = work.border.rule[axis];
    const int64_t n = work.input.size[axis];
    const double position =
        exact_position(work, point.group.first, axis, point.z, point.y, point.x);
    if (!isfinite(position))
        return false;
    const double cell = floor(position + gw_cell_bias(TAPS, work.slack));
    const double fraction = gw_cell_fraction(position, cell, work.slack);
    along.fraction = narrow_fraction<Real>(fraction);
    const int64_t first = exact_cell(cell, rule, n) - gw_cells_before(&work, axis);
#pragma unroll
    for (int i = 0; i < TAPS; i++)
        along.index[i] = gw_index_outside(rule, first + i, n);
    return rule != GW_BOUNDARY_CONSTANT || (first > -TAPS && first < n);
}

/* `read(y, x)` gives a cell of the plane. */
template <int TAPS, typename Real, typename Reader>
GW_DEVICE Real blend_border_plane(const gw_sampling &work, gw_filter kind, bool outside,
                                  const border_axis<TAPS, Real> &y,
                                  const border_axis<TAPS, Real> &x, Real factor, Reader read) {
    const filter<TAPS, Real> across(kind, x.fraction, factor);
    Real taps[TAPS][TAPS], rows[TAPS];
#pragma unroll(TAPS > 4 ? 1 : TAPS)
    for (int j = 0; j < TAPS; j++) {
#pragma unroll
        for (int i = 0; i < TAPS; i++)
            taps[j][i] = outside || (y.index[j] | x.index[i]) < 0 ? (Real)work.border.fill
                                                                  : read(y.index[j], x.index[i]);
        rows[j] = across(taps[j]);
    }
    if constexpr (TAPS == 2 && sizeof(Real) == sizeof(float))
        if (work.coarse)
            return gw_coarse_blend(y.fraction, x.fraction, &taps[0][0]);
    return filter<TAPS, Real>(kind, y.fraction)(rows);
}

/* Makes the points whose bits are set in `points`. Source::with_plane(work, layer, z, use) calls
 * use(read) with a reader of that plane. */
template <int DIMS, int TAPS, typename Source, bool OTHERS = false, typename Real>
GW_RARELY void sample_border(const gw_sampling &work, const point_thread thread, unsigned points,
                             const filter_headroom<Real> headroom) {
    const gw_filter kind = OTHERS ? work.filter.kind : GW_FILTER_CUBIC;
    const Real factor = OVERSHOOTS<TAPS> ? headroom.factor : 1;
    for (; points; points &= points - 1) {
        point_thread point = thread;
        point.x += (__ffs(points) - 1) * blockDim.x;
        point.count = 1;
        const int64_t first =
            DIMS == 2 && work.map.picks.data ? pick_layer(work, point, 0) : point.group.first;
        border_axis<TAPS, Real> z, y, x;
        if (first == GW_OUTSIDE || (DIMS == 3 && !locate_border(work, point, GW_Z, z)) ||
            !locate_border(work, point, GW_Y, y) || !locate_border(work, point, GW_X, x))
            continue; /* it has the fill value already */
        char *to = output_cell(work, point);
#pragma unroll 1
        for (int l = 0; l < point.group.layers; l++, to += gw_stack_layer_step(&work.output)) {
            Real planes[TAPS], value[1];
#pragma unroll 1
            for (int k = 0; k < (DIMS == 3 ? TAPS : 1); k++) {
                const int64_t plane = DIMS == 3 ? z.index[k] : 0;
                Source::with_plane(work, first + l, plane, [&](auto read) {
                    planes[k] =
                        blend_border_plane(work, kind, plane == GW_OUTSIDE, y, x, factor, read);
                });
            }
            value[0] = DIMS == 3 ? filter<TAPS, Real>(kind, z.fraction)(planes) : planes[0];
            value[0] = OVERSHOOTS<TAPS> ? headroom.restore(value[0]) : value[0];
            store_points<DIMS>(work, point, first + l, to, value);
        }
    }
}

/* ---- Launching ---- */

/* An axis too long for 32 bits has border points beyond that. */
static point_grid plan_points(const gw_sampling *work) {
    const int64_t longest = INT32_MAX - 2 * GW_WIDEST_FILTER;
    point_grid grid = {};
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        const int64_t n = work->input.size[axis];
        const int before = gw_cells_before(work, axis);
        grid.interior[axis] = {before, (unsigned)gw_clamp(n - work->filter.taps + 1, 0, longest)};
        if (work->border.rule[axis] == GW_BOUNDARY_CONSTANT && n <= longest)
            grid.exterior[axis] = {(int)n + before, 0U - (unsigned)(n + work->filter.taps - 1)};
        if (work->limit[axis] == GW_LIMIT_FILL && n <= longest)
            grid.exterior[axis] = {(int)n, 0U - (unsigned)n};
        if (work->limit[axis] && work->filter.taps == 1) /* half of an end cell is beyond it */
            grid.interior[axis] = {1, (unsigned)gw_clamp(n - 2, 0, longest)};
    }
    return grid;
}

/* Launches kernel(work, grid, arguments..., first) with `points` points a thread. A warp is
 * `columns` wide, and a block is as near a square or cube as the output allows, so that its taps
 * share cache lines. */
template <typename Kernel, typename... Arguments>
static gw_status launch_points(const gw_job *job, const char *name, Kernel kernel,
                               const gw_sampling *work, point_grid grid, int points, int columns,
                               int most_layers, const Arguments &...arguments) {
    const int64_t *to = work->output.size;
    const int64_t size[3] = {grid.layered ? work->output.layers : to[GW_Z], to[GW_Y], to[GW_X]};
    const int64_t threads_across = gw_divide_up(size[GW_X], points);
    const int across = power_holding(threads_across, 1, columns);
    const int second = grid.deep ? GW_Z : GW_Y, third = GW_Z + GW_Y - second;
    dim3 block;
    block.z = power_holding(size[third], 1, 4);
    block.y = power_holding(size[second], 1, POINT_THREADS / (across * block.z));
    block.x = power_holding(threads_across, 1, POINT_THREADS / (block.y * block.z));
    const int64_t blocks_across = gw_divide_up(size[GW_X], block.x * points);
    const int64_t blocks_second = gw_divide_up(size[second], block.y);
    grid.grouping = gw_group_layers(work, most_layers);
    grid.slabs = gw_divide_up(size[third], block.z);
    const int64_t count[3] = {(grid.layered ? 1 : grid.grouping.count) * grid.slabs,
                              grid.deep ? blocks_across : blocks_second,
                              grid.deep ? blocks_second : blocks_across};
    return gw_launch_grid(job, name, kernel, count, block, 0, *work, grid, arguments...);
}

#endif
