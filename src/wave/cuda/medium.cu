/* The step with density or loss, forward and transposed, for any number of shots. A thread takes
 * one cell of each plane and marches along z, with its column of the field and the density in
 * registers; its neighbours within the plane come through the first cache. Sources join afterwards,
 * in points.cu, which is the same as the step is linear. What needs the final field comes last.
 *
 * On paper memory, the first cache and arithmetic bound it about equally: with density and one
 * mechanism a cell moves 8 values, and at order 8 reads 32 more from the cache. */
#include "wave/cuda/lines.cuh"

enum {
    ROWS = 8,
    THREADS = GW_WARP * ROWS,
    LONGEST_MARCH = 64,
    THREADS_PER_MULTIPROCESSOR = 4096 /* marches are shortened to give this many */
};

template <typename Real>
struct medium : gw_wave_scheme<Real> {
    Real rate[GW_WAVE_MAX_MECHANISMS], share[GW_WAVE_MAX_MECHANISMS];
    int across, planes; /* warps to a row, and planes to a march */
};

/* What changes from step to step. The history's arrays are NULL in a step that has no row. */
template <typename Real>
struct moment {
    int parity;
    Real *kept, *kept_field;
};

/* Sets a thread's first cell, and returns the end of its planes. blockIdx.y counts shots. */
template <typename Real>
GW_DEVICE int find_march(const medium<Real> &scheme, gw_wave_at &at) {
    const gw_wave_grid &grid = scheme.grid;
    const unsigned row = blockIdx.x / scheme.across * ROWS + threadIdx.x / GW_WARP;
    at = {grid.updated[0] + (int)(row / grid.size[GW_Y]) * scheme.planes,
          (int)(row % grid.size[GW_Y]),
          (int)(blockIdx.x % scheme.across * GW_WARP + threadIdx.x % GW_WARP), (int)blockIdx.y};
    return at.x < grid.size[GW_X] ? min(at.z + scheme.planes, grid.updated[1]) : 0;
}

/* ---- The step ---- */

/* One axis's part of the Laplacian. `own` points at the cell in the field. */
template <int AXIS, bool BACK, typename Real, int R>
GW_DEVICE Real along(const medium<Real> &scheme, gw_wave_at at, int parity, const Real *own,
                     gw_wave_line<Real, R> p, const gw_wave_line<Real, R> &rho) {
    const Real *weight = scheme.second[AXIS];
    const int i = gw_wave_along<AXIS>(at);
    if (gw_wave_near_free_face<AXIS, R>(scheme.grid, i))
        gw_wave_mirror_line<AXIS>(scheme.grid, gw_wave_along<AXIS>(gw_wave_afresh(at)), own, p);
    const Real slope = BACK ? gw_wave_hear_line<AXIS>(scheme, at, parity, p) : 0;
    const Real d2 = scheme.grid.density ? gw_wave_dense_difference<BACK>(weight, p, rho)
                                        : gw_wave_plain_difference(weight, p);
    if (BACK)
        return d2 - slope;
    return gw_wave_edges(scheme, AXIS, i, 1) ? gw_wave_absorb_line<AXIS>(scheme, at, p, d2) : d2;
}

template <int AXIS, bool BACK, int R, typename Real>
GW_DEVICE Real within_plane(const medium<Real> &scheme, gw_wave_at at, int parity, const Real *own,
                            int64_t model) {
    const int stride = (int)gw_wave_stride<AXIS>(scheme.grid);
    gw_wave_line<Real, R> rho = {};
    if (scheme.grid.density)
        rho = gw_wave_load_line<R>((const Real *)scheme.grid.density + model, stride);
    return along<AXIS, BACK>(scheme, at, parity, own, gw_wave_load_line<R>(own, stride), rho);
}

/* Returns what is left of e, the factor times the Laplacian. */
template <typename Real>
GW_DEVICE Real relax(const medium<Real> &scheme, int64_t model, int64_t state, Real e) {
    const gw_wave_grid &grid = scheme.grid;
    const Real driven = grid.strength ? ((const Real *)grid.strength)[model] * e : 0;
#pragma unroll
    for (int l = 0; l < GW_WAVE_MAX_MECHANISMS; l++) {
        if (l >= grid.relaxation.count)
            break;
        Real *memory = (Real *)grid.relaxed[l] + state;
        const Real m = *memory, r = m + scheme.rate[l] * (scheme.share[l] * driven - m);
        *memory = r + r - m;
        e -= r;
    }
    return e;
}

/* Blocks for each multiprocessor that the lines' registers leave room for. */
constexpr int resident_blocks(int line_bytes) {
    return line_bytes <= 16 ? 3 : line_bytes <= 32 ? 2 : 1;
}

template <typename Real, int R, bool BACK>
static __global__ void GW_BOUNDS(THREADS, resident_blocks((1 + BACK) * R * sizeof(Real)))
    step_kernel(GW_PARAMETER medium<Real> scheme, GW_PARAMETER moment<Real> now) {
    const gw_wave_grid &grid = scheme.grid;
    const Real *field = (const Real *)grid.field[now.parity], *density = (const Real *)grid.density;
    gw_wave_at at;
    const int end = find_march(scheme, at);
    if (at.z >= end)
        return;
    const int64_t first = gw_wave_cell(&grid, at.z, at.y, at.x);
    int64_t model = first + at.shot * grid.apart[GW_WAVE_MODEL];
    int64_t state = first + at.shot * grid.apart[BACK ? GW_WAVE_ADJOINT : GW_WAVE_STATE];
    gw_wave_line<Real, R> p = gw_wave_load_line<R>(field + state, grid.plane), rho = {};
    if (density)
        rho = gw_wave_load_line<R>(density + model, grid.plane);
#pragma unroll 1
    for (;; at.z++, model += grid.plane, state += grid.plane) {
        Real *next = (Real *)grid.field[!now.parity] + state;
        const Real older = *next, factor = ((const Real *)grid.factor)[model];
        Real sum = within_plane<GW_X, BACK, R>(scheme, at, now.parity, field + state, model);
        if (grid.ndim == 3)
            sum += within_plane<GW_Y, BACK, R>(scheme, at, now.parity, field + state, model);
        sum += along<GW_Z, BACK>(scheme, at, now.parity, field + state, p, rho);
        const Real e = gw_product(factor, sum);
        const Real value = (p[0] + p[0] - older) + relax(scheme, model, state, e);
        *next = value;
        if (!isfinite(value))
            *grid.not_finite = 1;
        if (!BACK && now.kept)
            now.kept[at.shot * gw_wave_kept_cells(&grid) + gw_wave_cell(&grid, at.z, at.y, at.x)] =
                e;
        if (at.z + 1 == end)
            break;
#pragma unroll
        for (int r = -R; r < R; r++) {
            p[r] = p[r + 1];
            rho[r] = rho[r + 1];
        }
        p[R] = field[state + (R + 1) * grid.plane];
        if (density)
            rho[R] = density[model + (R + 1) * grid.plane];
    }
}

/* ---- The density's image ---- */

template <int AXIS, int R, typename Real>
GW_DEVICE Real image_along(const medium<Real> &scheme, const moment<Real> &now, gw_wave_at at) {
    const gw_wave_grid &grid = scheme.grid;
    const int i = gw_wave_along<AXIS>(at);
    const int64_t cell = gw_wave_cell(&grid, at.z, at.y, at.x), stride = gw_wave_stride<AXIS>(grid);
    const Real *back =
        (const Real *)grid.field[now.parity] + at.shot * grid.apart[GW_WAVE_ADJOINT] + cell;
    const Real *forward = now.kept_field + at.shot * gw_wave_kept_field_cells(&grid) + cell;
    const Real *density = (const Real *)grid.density + at.shot * grid.apart[GW_WAVE_MODEL] + cell;
    gw_wave_line<Real, R> q = gw_wave_load_line<R>(back, stride);
    gw_wave_line<Real, R> p = gw_wave_load_line<R>(forward, stride);
    if (gw_wave_near_free_face<AXIS, R>(grid, i)) {
        gw_wave_mirror_line<AXIS>(grid, i, back, q);
        gw_wave_mirror_line<AXIS>(grid, i, forward, p);
    }
    gw_wave_hear_line<AXIS>(scheme, at, now.parity, q);
    return gw_wave_image_line(scheme.second[AXIS], gw_wave_shares_at(&grid, AXIS, i), q, p,
                              gw_wave_load_line<R>(density, stride));
}

template <typename Real, int R>
static __global__ void __launch_bounds__(THREADS)
    image_kernel(GW_PARAMETER medium<Real> scheme, GW_PARAMETER moment<Real> now) {
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
#pragma unroll 1
    for (const int end = find_march(scheme, at); at.z < end; at.z++) {
        Real sum = image_along<GW_X, R>(scheme, now, gw_wave_afresh(at));
        if (grid.ndim == 3)
            sum += image_along<GW_Y, R>(scheme, now, gw_wave_afresh(at));
        sum += image_along<GW_Z, R>(scheme, now, gw_wave_afresh(at));
        ((Real *)grid.density_image)[at.shot * grid.apart[GW_WAVE_ADJOINT] +
                                     gw_wave_cell(&grid, at.z, at.y, at.x)] += sum;
    }
}

/* ---- Once the new field is final ---- */

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    keep_kernel(GW_PARAMETER medium<Real> scheme, GW_PARAMETER moment<Real> now, bool adds_energy) {
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
    for (const int end = find_march(scheme, at); at.z < end; at.z++) {
        const int64_t cell = gw_wave_cell(&grid, at.z, at.y, at.x);
        const Real p =
            ((const Real *)grid.field[!now.parity])[at.shot * grid.apart[GW_WAVE_STATE] + cell];
        if (now.kept_field)
            now.kept_field[at.shot * gw_wave_kept_field_cells(&grid) + cell] = p;
        if (adds_energy)
            ((Real *)grid.energy)[at.shot * grid.apart[GW_WAVE_SUMMARY] + cell] += p * p;
    }
}

template <int AXIS, typename Real>
GW_DEVICE void answer(const gw_wave_grid &grid, gw_wave_at at, int parity, Real q) {
    for (int side = 0; side < 2; side++) {
        const gw_wave_slab &slab = grid.slab[AXIS][side];
        if (!gw_wave_slab_holds(&slab, gw_wave_along<AXIS>(at)))
            continue;
        const Real *profile = gw_wave_profile_at<AXIS, Real>(grid, side, at);
        const int64_t apart = gw_wave_echo_width(&grid, AXIS, side);
        Real *state = gw_wave_echo_at<AXIS, Real>(grid, side, at);
        const Real a = profile[GW_WAVE_A * slab.size], b = profile[GW_WAVE_B * slab.size];
        const Real older = state[GW_WAVE_CHI * apart];
        const Real psi =
            a * state[GW_WAVE_PSI * apart] + profile[GW_WAVE_A_SLOPE * slab.size] * older;
        const Real zeta = a * state[GW_WAVE_ZETA * apart] + q, chi = a * older + q + b * zeta;
        state[GW_WAVE_PSI * apart] = psi;
        state[GW_WAVE_CHI * apart] = chi;
        state[GW_WAVE_ZETA * apart] = zeta;
        state[(GW_WAVE_U + parity) * apart] = b * (zeta + chi);
        state[(GW_WAVE_V + parity) * apart] = profile[GW_WAVE_B_SLOPE * slab.size] * chi + b * psi;
    }
}

/* The recursion of the strength's image in transposed.h. Returns z. */
template <typename Real>
GW_DEVICE Real unwind(const medium<Real> &scheme, int64_t own, Real b, Real q) {
    const gw_wave_grid &grid = scheme.grid;
    Real held = 0, at_once = 0;
    for (int l = 0; l < grid.relaxation.count; l++) {
        held += (1 - scheme.rate[l]) * ((const Real *)grid.unwound[l])[own];
        at_once += scheme.rate[l] * scheme.share[l];
    }
    const Real y = (q + b * held) / (1 - b * at_once);
    for (int l = 0; l < grid.relaxation.count; l++) {
        Real *memory = (Real *)grid.unwound[l] + own;
        *memory += 2 * scheme.rate[l] * (scheme.share[l] * y - *memory);
    }
    return held + at_once * y;
}

template <typename Real>
static __global__ void __launch_bounds__(THREADS)
    answer_kernel(GW_PARAMETER medium<Real> scheme, GW_PARAMETER moment<Real> now) {
    const gw_wave_grid &grid = scheme.grid;
    gw_wave_at at;
    for (const int end = find_march(scheme, at); at.z < end; at.z++) {
        const int64_t cell = gw_wave_cell(&grid, at.z, at.y, at.x);
        const int64_t own = at.shot * grid.apart[GW_WAVE_ADJOINT] + cell;
        const Real q = ((const Real *)grid.field[!now.parity])[own];
        const Real change = now.kept ? now.kept[at.shot * gw_wave_kept_cells(&grid) + cell] : 0;
        answer<GW_X>(grid, at, !now.parity, q);
        answer<GW_Y>(grid, at, !now.parity, q);
        answer<GW_Z>(grid, at, !now.parity, q);
        if (now.kept)
            ((Real *)grid.image)[own] += q * change;
        if (!grid.strength_image || !grid.history.kept)
            continue;
        const Real b = ((const Real *)grid.strength)[at.shot * grid.apart[GW_WAVE_MODEL] + cell];
        ((Real *)grid.strength_image)[own] += unwind(scheme, own, b, q) * change;
    }
}

/* ---- Launching ---- */

template <typename Real>
static medium<Real> medium_from(const gw_job *job, const gw_wave_grid *grid) {
    const int64_t planes = grid->updated[1] - grid->updated[0];
    const int64_t cells = grid->shots * planes * grid->size[GW_Y] * grid->size[GW_X];
    medium<Real> scheme = {};
    static_cast<gw_wave_scheme<Real> &>(scheme) = gw_wave_scheme_from<Real>(grid);
    for (int axis = 0; axis < 3; axis++)
        for (int r = 0; r <= grid->reach; r++)
            scheme.second[axis][r] = (Real)gw_wave_medium_weight(grid, axis, r);
    for (int l = 0; l < grid->relaxation.count; l++) {
        scheme.rate[l] = (Real)grid->relaxation.rate[l];
        scheme.share[l] = (Real)grid->relaxation.share[l];
    }
    scheme.across = (int)gw_divide_up(grid->size[GW_X], GW_WARP);
    scheme.planes = (int)gw_clamp(cells / THREADS_PER_MULTIPROCESSOR / job->gpu.multiprocessors, 1,
                                  LONGEST_MARCH);
    return scheme;
}

template <typename Real>
static moment<Real> moment_of(const gw_wave_grid *grid, int64_t step) {
    const gw_wave_history &history = grid->history;
    const int64_t row = gw_wave_history_row(grid, step);
    return {(int)(step % 2), row >= 0 ? (Real *)history.kept + row * history.pitch : NULL,
            row >= 0 && history.fields ? (Real *)history.fields + row * history.pitch : NULL};
}

template <typename Real, int R>
static gw_status launch(const gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                        int64_t first, int64_t last) {
    const medium<Real> scheme = medium_from<Real>(job, grid);
    const int64_t marches = gw_divide_up(grid->updated[1] - grid->updated[0], scheme.planes);
    const dim3 blocks((unsigned)gw_divide_up(marches * grid->size[GW_Y], ROWS) * scheme.across,
                      grid->shots);
    const bool back = grid->transposed;
    for (int64_t step = first; step < last; step++) {
        const moment<Real> now = moment_of<Real>(grid, step);
        const bool adds_energy = gw_wave_energy_due(grid, points, step + 1);
        GW_TRY(gw_launch(job, back ? GW_WAVE_MEDIUM_TRANSPOSED : GW_WAVE_MEDIUM,
                         back ? step_kernel<Real, R, true> : step_kernel<Real, R, false>, blocks,
                         THREADS, 0, scheme, now));
        GW_TRY(gw_wave_gpu_points(job, grid, points, step, true, step > first));
        if (back && now.kept_field)
            GW_TRY(gw_launch(job, "wave density image", image_kernel<Real, R>, blocks, THREADS, 0,
                             scheme, now));
        if (back)
            GW_TRY(gw_launch(job, "wave echoes", answer_kernel<Real>, blocks, THREADS, 0, scheme,
                             now));
        else if (adds_energy || now.kept_field)
            GW_TRY(gw_launch(job, "wave history", keep_kernel<Real>, blocks, THREADS, 0, scheme,
                             now, adds_energy));
        if (points->fired)
            GW_TRY(gw_wave_gpu_image_sources(job, grid, points->fired, step));
    }
    return gw_wave_gpu_points(job, grid, points, last, false, true);
}

gw_status gw_wave_gpu_medium(const gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_points *points, int64_t first, int64_t last) {
    return GW_WAVE_DISPATCH(launch, grid, job, grid, points, first, last);
}
