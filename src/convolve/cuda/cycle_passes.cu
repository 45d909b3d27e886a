/* The passes of cycle.h. One along x transforms a few rows back, forms the ratio or the next
 * estimate in place, pads it and transforms it again; instruction issue bounds it. Memory bounds
 * those along y and z. */
#include "convolve/cuda/cycle.h"
#include "convolve/cuda/pass.cuh"

/* 80 registers a thread in float32, and 128 in float64. */
#define PASS_BOUNDS(Real)                                                                          \
    GW_BOUNDS(sizeof(Real) == sizeof(float) ? GW_PASS_MAX_THREADS : 512,                           \
              sizeof(Real) == sizeof(float) ? 2 : 1)

template <typename Point>
GW_DEVICE Point *workspace_at(const gw_cycle_pass &work, const gw_corner &at) {
    const int64_t *block = work.block;
    return (Point *)work.workspace + at.x +
           ((at.layer * block[GW_Z] + at.z) * block[GW_Y] + at.y) * block[GW_X];
}

/* ---- Along y and z ---- */

template <typename Real>
GW_DEVICE void load_padded(const gw_cycle_pass &work, bool adjoint, const gw_complex<Real> *from,
                           int64_t stride, gw_complex<Real> *points) {
    typedef point_vector<Real> Item;
    const gw_cycle_axis &along = work.along;
    visit_items<Item>(work.pass, work.pass.length, points, [&](int row, int column, Item *to) {
        if ((unsigned)(row - (adjoint ? 0 : along.before)) >= (unsigned)along.cells)
            row = adjoint ? -1 : __ldg(&along.slots[row].home);
        if (row < 0)
            *to = {};
        else
            gw_async_copy(to, from + (row - (adjoint ? 0 : along.before)) * stride + column);
    });
}

template <typename Real>
GW_DEVICE void store_folded(const gw_cycle_pass &work, gw_complex<Real> *to, int64_t stride,
                            gw_complex<Real> *points) {
    typedef point_vector<Real> Item;
    const gw_pass &pass = work.pass;
    const gw_cycle_axis &along = work.along;
    visit_items<Item>(pass, along.cells, points, [&](int row, int column, Item *) {
        const auto item_at = [&](int slot) {
            return *(const Item *)(points + slot_of(pass, (slot << pass.column_shift) + column));
        };
        int slot = row + along.before;
        Item sum = item_at(slot);
        while ((slot = __ldg(&along.slots[slot].next)) >= 0) {
            const Item image = item_at(slot);
#pragma unroll
            for (int i = 0; i < GW_COUNT_OF(sum.at); i++)
                sum.at[i] = {sum.at[i].re + image.at[i].re, sum.at[i].im + image.at[i].im};
        }
        *(Item *)(to + row * stride + column) = sum;
    });
}

template <typename Real>
static __global__ void PASS_BOUNDS(Real)
    columns_kernel(GW_PARAMETER gw_cycle_pass work, bool adjoint, int64_t first_layer) {
    typedef gw_complex<Real> Point;
    typedef point_vector<Real> Item;
    const gw_pass &pass = work.pass;
    const gw_corner part = gw_block_corner(pass.tiling, first_layer);
    Point *points = gw_shared<Point>(), *far = workspace_at<Point>(work, part);
    const int64_t stride = work.block[GW_X] * (pass.axis == GW_Y ? 1 : work.block[GW_Y]);
    const Point *spectrum =
        (const Point *)work.spectrum +
        ((part.y * work.block[GW_X] + part.x) >> pass.column_shift) * pass.points;
    if (pass.forward)
        load_padded(work, adjoint, far, stride, points);
    else
        move_items<false, Item>(pass, far, stride, pass.length, points);
    prefetch_items(pass, spectrum, pass.multiplies ? pass.points : 0);
    gw_async_wait_all();
    __syncthreads();

    if (pass.forward)
        run_radices<false>(pass, (const Point *)work.roots, points);
    run_middle(pass, pass.forward, pass.inverse, points, [&](auto &v, int i) {
        if (!pass.multiplies)
            return;
#pragma unroll
        for (int k = 0; k < GW_LAST_RADIX; k++) {
            const Point factor = spectrum[k * (pass.points / GW_LAST_RADIX) + i];
            v[k] = gw_times(v[k], {factor.re, adjoint ? factor.im : -factor.im});
        }
    });
    if (pass.inverse)
        run_radices<true>(pass, (const Point *)work.roots, points);

    if (pass.inverse && adjoint)
        store_folded(work, far, stride, points);
    else
        move_items<true, Item>(pass, far, stride, pass.inverse ? work.along.cells : pass.length,
                               points);
}

/* ---- Along x ---- */

/* One line in shared memory. */
template <typename Real>
struct line_of {
    Real *values;

    __device__ __forceinline__ Real &operator[](int slot) const {
        return values[slot + (slot >> (LAST_SHIFT + 1) << 1)];
    }
};

/* Calls visit(line, y, lane, lanes) for the lines that the thread shares. */
template <typename Real, typename Visit>
GW_DEVICE void visit_lines(const gw_pass &pass, int lines, gw_complex<Real> *points, Visit visit) {
    const int shift = lane_shift(pass);
#pragma unroll 1
    for (int y = threadIdx.x >> shift; y < lines; y += pass.threads >> shift)
        visit(line_of<Real>{(Real *)(points + slot_of(pass, y * pass.length))}, y,
              (int)threadIdx.x & ((1 << shift) - 1), 1 << shift);
}

template <typename Real>
GW_DEVICE void form_ratios(const gw_cycle_pass &work, const gw_cycle_rows &rows, gw_corner at,
                           Real roundoff, line_of<Real> line, int lane, int lanes) {
    const gw_stack &observed = rows.observed;
    const int cells = work.along.cells, half = (cells + 1) / 2;
    const char *row = gw_cell_at(observed, at);
#pragma unroll 1
    for (int part = 0; part < 2; part++) {
        Real *value = &line[2 * lane + part];
        gw_run_visit<float>(
            observed, row + (part * half + lane) * observed.stride[GW_X],
            lanes * observed.stride[GW_X],
            gw_small_quotient((part ? cells - half : half) - lane + lanes - 1, lanes),
            [&](Real cell) {
                *value = gw_deconvolve_ratio(cell, *value, (Real)rows.background, roundoff);
                value += 2 * (lanes + (lanes >> LAST_SHIFT));
            });
    }
}

/* `row` and `covered` count the cells before it: in all layers, and in its own. */
template <typename Real>
GW_DEVICE void form_estimates(const gw_cycle_axis &along, const gw_cycle_rows &rows, int64_t row,
                              int64_t covered, line_of<Real> line, int lane, int lanes) {
    constexpr int BATCH = 4;
    const gw_update &update = rows.update;
    const bool updates = rows.task == GW_CYCLE_UPDATE, extrapolates = updates && update.latest;
    const int half = (along.cells + 1) / 2;
    float *estimates = rows.estimate + row;
#pragma unroll 1
    for (int first = lane; first < along.cells; first += BATCH * lanes) {
        float estimate[BATCH], coverage[BATCH], previous[BATCH];
        int home[BATCH], next[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int x = min(first + i * lanes, along.cells - 1);
            home[i] = along.before + (x < half ? 2 * x : 2 * (x - half) + 1);
            next[i] = rows.task == GW_CYCLE_START ? -1 : __ldg(&along.slots[home[i]].next);
            estimate[i] = rows.task == GW_CYCLE_COVERAGE ? 0 : estimates[x];
            coverage[i] = updates ? __ldg((const float *)update.coverage + covered + x) : 0;
            previous[i] = extrapolates ? ((const float *)update.previous)[row + x] : 0;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int x = first + i * lanes;
            if (x >= along.cells)
                break;
            Real sum = line[home[i]];
            for (int slot = next[i]; slot >= 0; slot = __ldg(&along.slots[slot].next))
                sum += line[slot];
            float value = updates ? gw_deconvolve_update(estimate[i], (float)sum, coverage[i])
                          : rows.task == GW_CYCLE_START ? estimate[i]
                                                        : (float)sum;
            if (extrapolates) {
                ((float *)update.latest)[row + x] = value;
                value = gw_deconvolve_extrapolate(value, previous[i], (float)update.momentum);
            }
            if (rows.task != GW_CYCLE_START)
                estimates[x] = value;
            line[home[i]] = value;
        }
    }
}

/* Sets the slots that hold no cell, and all those of the lines beyond the layer's last. */
template <typename Real>
GW_DEVICE void pad_lines(const gw_cycle_pass &work, bool ratios, int lines,
                         gw_complex<Real> *points) {
    const gw_cycle_axis &along = work.along;
    visit_lines(work.pass, work.pass.lines, points, [&](auto line, int y, int lane, int lanes) {
        const int before = ratios ? 0 : along.before, cells = y < lines ? along.cells : 0;
#pragma unroll 4
        for (int i = lane; i < 2 * work.pass.length - cells; i += lanes) {
            const int slot = i < before ? i : i + cells;
            const int home = ratios || y >= lines ? -1 : __ldg(&along.slots[slot].home);
            line[slot] = home < 0 ? 0 : line[home];
        }
    });
}

GW_DEVICE void prefetch_rows(const gw_cycle_pass &work, const gw_cycle_rows &rows,
                             const gw_corner &at, int64_t row, int64_t covered, int lines) {
    const int cells = lines * work.along.cells;
    const gw_stack &observed = rows.observed;
    if (rows.task == GW_CYCLE_UPDATE) {
        prefetch_items(work.pass, rows.estimate + row, cells);
        prefetch_items(work.pass, (const float *)rows.update.coverage + covered, cells);
        if (rows.update.latest)
            prefetch_items(work.pass, (const float *)rows.update.previous + row, cells);
    } else if (rows.task == GW_CYCLE_RATIO &&
               observed.stride[GW_X] == gw_cell_bytes(observed.dtype) &&
               observed.stride[GW_Y] == work.along.cells * observed.stride[GW_X]) {
        prefetch_items(work.pass, gw_cell_at(observed, at), cells * (int)observed.stride[GW_X]);
    }
}

/* Blocks go backwards, and so start on what the last pass left in the cache. */
template <typename Real>
static __global__ void PASS_BOUNDS(Real)
    rows_kernel(GW_PARAMETER gw_cycle_pass work, GW_PARAMETER gw_cycle_rows rows,
                int64_t first_layer) {
    typedef gw_complex<Real> Point;
    const gw_pass &pass = work.pass;
    const int64_t *size = work.size;
    gw_corner at = gw_corner_of(pass.tiling, (uint32_t)(gridDim.x - 1 - blockIdx.x));
    at.layer += first_layer;
    Point *points = gw_shared<Point>(), *far = workspace_at<Point>(work, at);
    const int lines = (int)gw_min(size[GW_Y] - at.y, pass.lines);
    const int64_t covered = (at.z * size[GW_Y] + at.y) * size[GW_X];
    const int64_t row = at.layer * size[GW_Z] * size[GW_Y] * size[GW_X] + covered;
    const bool ratios = rows.task == GW_CYCLE_RATIO || rows.task == GW_CYCLE_ONES;
    gw_range *found = ratios ? &rows.ranges->ratio : &rows.ranges->estimate;
    const gw_range known = {__ldcg(&found->most), __ldcg(&found->negated_least)};
    const Real roundoff = (Real)(gw_fft_roundoff(GW_DTYPE_OF<Real>) *
                                 gw_magnitude<double>(__ldcg(&rows.ranges->estimate.most)));
    if (rows.task != GW_CYCLE_START && rows.task != GW_CYCLE_ONES) {
        move_items<false, Point>(pass, far, 1, lines * pass.length, points);
        prefetch_rows(work, rows, at, row, covered, lines);
        gw_async_wait_all();
        __syncthreads();
        run_middle(pass, false, true, points, [](auto &, int) {});
        run_radices<true>(pass, (const Point *)work.roots, points);
    }

    visit_lines(pass, lines, points, [&](auto line, int y, int lane, int lanes) {
        if (rows.task == GW_CYCLE_RATIO)
            form_ratios(work, rows, {at.layer, at.z, at.y + y, 0}, roundoff, line, lane, lanes);
        else if (!ratios)
            form_estimates(work.along, rows, row + y * size[GW_X], covered + y * size[GW_X], line,
                           lane, lanes);
        else
            for (int slot = lane; slot < work.along.cells; slot += lanes)
                line[slot] = 1;
    });
    if (rows.task == GW_CYCLE_COVERAGE)
        return;
    if (!ratios)
        __syncthreads();
    pad_lines(work, ratios, lines, points);
    __syncthreads();

    const int length = rows.long_segments ? GW_LAST_RADIX : 4;
    const int64_t start = ratios ? 0 : -work.along.before / 2;
    record_range<Real>(found, known,
                       screen(pass, length, {start, start + (size[GW_X] + 1) / 2},
                              gw_max(size[GW_X], 2 * length), points));
    __syncthreads();
    run_radices<false>(pass, (const Point *)work.roots, points);
    run_middle(pass, true, false, points, [](auto &, int) {});
    move_items<true, Point>(pass, far, 1, lines * pass.length, points);
}

/* ---- Launching ---- */

gw_status gw_cycle_rows_launch(const gw_job *job, gw_dtype real, const gw_cycle_pass *work,
                               const gw_cycle_rows *rows) {
    const gw_pass &pass = work->pass;
    return gw_launch_layers(
        job, GW_CYCLE_NAME, real == GW_FLOAT32 ? rows_kernel<float> : rows_kernel<double>,
        pass.tiling, work->layers, pass.threads, pass.shared_bytes, *work, *rows);
}

gw_status gw_cycle_columns_launch(const gw_job *job, gw_dtype real, const gw_cycle_pass *work,
                                  bool adjoint) {
    const gw_pass &pass = work->pass;
    return gw_launch_layers(
        job, GW_CYCLE_NAME, real == GW_FLOAT32 ? columns_kernel<float> : columns_kernel<double>,
        pass.tiling, work->layers, pass.threads, pass.shared_bytes, *work, adjoint);
}
