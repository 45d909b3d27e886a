/* What a thread block does with the lines of a pass that it holds in shared memory. It transforms
 * them in place, a radix at a time. Radices are chosen at run time, so one kernel serves any length
 * and blocks fit the array closely. */
#ifndef GW_CONVOLVE_CUDA_PASS_CUH
#define GW_CONVOLVE_CUDA_PASS_CUH

#include "convolve/cuda/contrast.cuh"

enum {
    LAST_SHIFT = 4, /* of GW_LAST_RADIX */
    CACHE_LINE = 128
};

/* ---- Transforms ---- */

/* Where a point lies in shared memory. With under 16 columns, a row of them is skipped after every
 * 16 rows, which keeps the last radix free of bank conflicts. */
GW_DEVICE int slot_of(const gw_pass &pass, int point) {
    const int shift = pass.column_shift;
    return shift < LAST_SHIFT ? point + (point >> (shift + LAST_SHIFT) << shift) : point;
}

/* Root k of a butterfly is root k % 4 times root k - k % 4, which spares most of the loads. */
template <bool INVERSE, int RADIX, typename Point>
GW_DEVICE void turn(Point (&v)[RADIX], const Point (&roots)[RADIX]) {
#pragma unroll
    for (int k = 1; k < RADIX; k++)
        v[k] = gw_times<INVERSE>(
            v[k], k < 4 || k % 4 == 0 ? roots[k] : gw_times(roots[k % 4], roots[k - k % 4]));
}

template <bool INVERSE, int RADIX, typename Point>
GW_DEVICE void run_radix(const gw_pass &pass, const gw_pass::gw_radix &stage, const Point *table,
                         Point *points) {
    const int span = (int)stage.span.value, step = slot_of(pass, span);
    const int offsets = span >> pass.column_shift;
#pragma unroll 1
    for (int i = threadIdx.x; i * RADIX < pass.points; i += pass.threads) {
        const int group = gw_quotient(i, stage.span), offset = i - group * span;
        Point *own = points + slot_of(pass, group * span * RADIX + offset);
        Point v[RADIX], roots[RADIX];
#pragma unroll
        for (int k = 1; k < RADIX; k++)
            if (k < 4 || k % 4 == 0)
                roots[k] = table[(k - 1) * offsets + (offset >> pass.column_shift)];
        gw_read_spaced(v, own, step);
        if (INVERSE)
            turn<true>(v, roots);
        gw_dft<INVERSE>(v);
        if (!INVERSE)
            turn<false>(v, roots);
        gw_write_spaced(own, step, v);
    }
}

template <bool INVERSE, typename Point>
GW_DEVICE void run_radices(const gw_pass &pass, const Point *roots, Point *points) {
#pragma unroll 1
    for (int i = 0; i < pass.radices; i++) {
        const gw_pass::gw_radix &stage = pass.stage[INVERSE ? pass.radices - 1 - i : i];
        const Point *table = roots + stage.roots;
        switch (stage.radix) {
        case 2: run_radix<INVERSE, 2>(pass, stage, table, points); break;
        case 3: run_radix<INVERSE, 3>(pass, stage, table, points); break;
        case 4: run_radix<INVERSE, 4>(pass, stage, table, points); break;
        case 5: run_radix<INVERSE, 5>(pass, stage, table, points); break;
        case 6: run_radix<INVERSE, 6>(pass, stage, table, points); break;
        case 8: run_radix<INVERSE, 8>(pass, stage, table, points); break;
        case 10: run_radix<INVERSE, 10>(pass, stage, table, points); break;
        case 12: run_radix<INVERSE, 12>(pass, stage, table, points); break;
        default: run_radix<INVERSE, 16>(pass, stage, table, points);
        }
        __syncthreads();
    }
}

/* The last radix forward, between(v, i) on butterfly i, and the first radix back. A spectrum lies
 * in the order in which it is met here. */
template <typename Point, typename Between>
GW_DEVICE void run_middle(const gw_pass &pass, bool forward, bool inverse, Point *points,
                          Between between) {
    const int columns = 1 << pass.column_shift;
#pragma unroll 1
    for (int i = threadIdx.x; i < pass.points / GW_LAST_RADIX; i += pass.threads) {
        Point *own = points + slot_of(pass, (i & -columns) * GW_LAST_RADIX + (i & (columns - 1)));
        Point v[GW_LAST_RADIX];
        gw_read_spaced(v, own, columns);
        if (forward)
            gw_dft<false>(v);
        between(v, i);
        if (inverse)
            gw_dft<true>(v);
        gw_write_spaced(own, columns, v);
    }
    __syncthreads();
}

/* ---- Moving points ---- */

/* Calls visit(row, column, its place) for the thread's items in the first `rows` rows of a pass
 * along y or z. Along x, each point is a row. */
template <typename Item, typename Point, typename Visit>
GW_DEVICE void visit_items(const gw_pass &pass, int rows, Point *points, Visit visit) {
    constexpr int EACH = sizeof(Item) / sizeof(Point);
    const int shift = pass.column_shift, first = threadIdx.x * EACH, all = pass.threads * EACH;
    const int step = slot_of(pass, all);
    Point *near = points + slot_of(pass, first);
#pragma unroll 4
    for (int row = first >> shift; row < rows; row += all >> shift, near += step)
        visit(row, first & ((1 << shift) - 1), (Item *)near);
}

/* Neighbouring points of a row that move as one. */
template <typename Real>
using point_vector = gw_vector<gw_complex<Real>>;

/* Copies the first `rows` from or to the workspace, where they lie `stride` apart. */
template <bool STORES, typename Item, typename Point>
GW_DEVICE void move_items(const gw_pass &pass, Point *workspace, int64_t stride, int rows,
                          Point *points) {
    constexpr int EACH = sizeof(Item) / sizeof(Point);
    const int shift = pass.column_shift, first = threadIdx.x * EACH;
    workspace += (first >> shift) * stride + (first & ((1 << shift) - 1));
    stride *= pass.threads * EACH >> shift;
    visit_items<Item>(pass, rows, points, [&](int, int, Item *near) {
        if (STORES)
            *(Item *)workspace = *near;
        else
            gw_async_copy(near, workspace);
        workspace += stride;
    });
}

template <bool STORES, typename Real>
GW_DEVICE void move_points(const gw_pass &pass, gw_complex<Real> *workspace, int64_t stride,
                           int rows, gw_complex<Real> *points) {
    if (sizeof(Real) == sizeof(float) && pass.column_shift > 0)
        move_items<STORES, point_vector<Real>>(pass, workspace, stride, rows, points);
    else
        move_items<STORES, gw_complex<Real>>(pass, workspace, stride, rows, points);
}

/* Asks for what the thread block will read later, which then arrives in the cache meanwhile. */
template <typename Item>
GW_DEVICE void prefetch_items(const gw_pass &pass, const Item *items, int count) {
    constexpr int LINE = CACHE_LINE / sizeof(Item);
#pragma unroll 1
    for (int i = threadIdx.x * LINE; i < count; i += pass.threads * LINE)
        gw_prefetch(items + i);
}

/* Of the threads that share a line along x: a warp or more. */
GW_DEVICE int lane_shift(const gw_pass &pass) {
    return 31 - __clz(max(pass.threads / pass.lines, GW_WARP));
}

/* ---- Contrast ---- */

/* Any 31 cells of a row hold a long segment, and any 7 a short one. Padding says nothing of the
 * sky, so a segment counts for it only if neither end is 0, and if it lies within `width` cells
 * from the start of the input. `starts` are the positions there of the two tiles' lines. */
template <typename Real>
GW_DEVICE gw_range screen(const gw_pass &pass, int length, const int64_t (&starts)[2],
                          int64_t width, const gw_complex<Real> *points) {
    gw_range range = {};
    const auto add = [&](Real sum, Real first, Real last, int64_t start) {
        range.most = max(range.most, gw_key(sum));
        if (first != 0 && last != 0 && (uint64_t)start <= (uint64_t)(width - length))
            gw_range_add(range, gw_key(sum));
    };
#pragma unroll 1
    for (int i = threadIdx.x * length; i < pass.points; i += pass.threads * length) {
        const gw_complex<Real> *own = points + slot_of(pass, i);
        gw_complex<Real> sum = {}, v[4];
#pragma unroll 1
        for (int j = 0; j < length; j += 4) {
            gw_read_spaced(v, own + j, 1);
#pragma unroll
            for (int k = 0; k < 4; k++)
                sum = {sum.re + fabs(v[k].re), sum.im + fabs(v[k].im)};
        }
        const int x = i - gw_small_quotient(i, pass.length) * pass.length;
        add(sum.re, own->re, v[3].re, starts[0] + x);
        add(sum.im, own->im, v[3].im, starts[1] + x);
    }
    return range;
}

/* Adds a warp's findings to the run's. Most do not improve on what is `known`, and cost nothing. */
GW_DEVICE void record(unsigned *most, unsigned known, unsigned own) {
    own = gw_warp_max(own);
    if (threadIdx.x % GW_WARP == 0 && own > known)
        atomicMax(most, own);
}

/* The same for a screen's range, as keys of doubles. */
template <typename Real>
GW_DEVICE void record_range(gw_range *found, gw_range known, gw_range range) {
    /* A float32 sum that overflowed still has a level. */
    const double most = sizeof(Real) == sizeof(float)
                            ? fminf(gw_magnitude<float>(range.most), FLT_MAX)
                            : gw_magnitude<double>(range.most);
    record(&found->most, known.most, gw_key(most));
    record(&found->negated_least, known.negated_least,
           -gw_key((double)gw_range_least<Real>(range)));
}

#endif
