/* The step with density or loss, forward and transposed; see medium.h. It takes a run of a row at a
 * time, which stays in the first cache: a pass for each axis adds up the Laplacian, the sources
 * join it, and a last pass relaxes and leaps.
 *
 * A pass sees its neighbours as lines a stride apart. Near a pressure-free face, or a layer of a
 * transposed step, they are first copied with their images or echoes, so one loop serves all. With
 * density, arithmetic bounds it on small grids and memory on large ones. */
#include "cpu/simd_denormal.h"
#include "cpu/simd_shift.h"
#include "wave/cpu/layer.h"
#include "wave/cpu/medium_run.h"

enum {
    RUN = 1024 / GW_REAL_BYTES, /* cells */
    PAD = 16,                   /* cells around a copied row: whole vectors, and any reach */
    AHEAD = RUN /* cells by which prefetches lead, so they are for the next run or rows */
};

typedef struct room {
    _Alignas(64) real cells[LINES * RUN];
} room;

/* ---- Neighbours ---- */

GW_INLINE void copy_cells(real *to, const real *from, real sign, int count) {
    for (int x = 0; x < count; x += GW_LANES)
        vstore(to + x, sign * vload(from + x));
}

GW_INLINE void add_cells(real *to, const real *from, real weight, int count) {
    for (int x = 0; x < count; x += GW_LANES)
        vstore(to + x, vload(to + x) + weight * vload(from + x));
}

/* The u or v of this step, at the run's first cell. */
GW_INLINE const real *echo_of(const run *here, int axis, int side, int which, int x) {
    const gw_wave_grid *grid = here->grid;
    return (const real *)grid->echo[axis][side] +
           (gw_wave_echo_cell(grid, axis, side, here->at[GW_Z], here->at[GW_Y], x) +
            (int64_t)(which + here->parity) * gw_wave_echo_width(grid, axis, side));
}

static lines copy_row(const run *here, const real *own, bool echoes, room *copy) {
    const gw_wave_grid *grid = here->grid;
    const int first = here->at[GW_X], end = first + here->count;
    real *row = copy->cells + PAD;
    copy_cells(row - PAD, own - PAD, 1, here->count + 2 * PAD);
    for (int side = 0; side < 2; side++) {
        const gw_wave_slab *slab = &grid->slab[GW_X][side];
        const int from = (int)gw_max(slab->first, first - PAD);
        const int count = (int)gw_min(slab->first + slab->size, end + PAD) - from;
        if (echoes && count > 0)
            add_cells(row + (from - first), echo_of(here, GW_X, side, GW_WAVE_U, from), 1, count);
    }
    for (int side = 0; side < 2; side++) {
        for (int r = 1; r <= grid->reach && gw_wave_is_free(grid, GW_X, side); r++) {
            const int x = side ? grid->size[GW_X] - 1 + r : -r;
            if (x >= first - PAD && x < end + PAD)
                row[x - first] = -own[gw_wave_mirrored(grid, GW_X, x) - first];
        }
    }
    return (lines){row, 1};
}

static lines copy_lines(const run *here, int axis, const real *own, bool echoes, room *copy) {
    const gw_wave_grid *grid = here->grid;
    const int i = here->at[axis];
    real *middle = copy->cells + grid->reach * RUN;
    for (int r = -grid->reach; r <= grid->reach; r++) {
        const int mirrored = gw_wave_mirrored(grid, axis, i + r);
        copy_cells(middle + r * RUN, own + (mirrored - i) * stride_of(grid, axis),
                   mirrored == i + r ? 1 : -1, here->count);
        for (int side = 0; echoes && side < 2; side++)
            if (gw_wave_slab_holds(&grid->slab[axis][side], i + r))
                add_cells(middle + r * RUN,
                          echo_of(here, axis, side, GW_WAVE_U, here->at[GW_X]) +
                              r * gw_wave_echo_stride(grid, axis),
                          1, here->count);
    }
    return (lines){middle, RUN};
}

/* The lines of a field, with mirror images, and with the layers' u if it `echoes`. */
GW_INLINE lines lines_of(const run *here, int axis, const real *field, bool echoes, room *copy) {
    const gw_wave_grid *grid = here->grid;
    const int i = here->at[axis], count = axis == GW_X ? here->count : 1;
    bool copies = false;
    for (int side = 0; side < 2; side++)
        copies |= grid->layer[axis][side]
                      ? echoes && gw_wave_hears(grid, axis, side, i, count)
                      : gw_wave_from_face(grid, axis, side, side ? i + count - 1 : i) < grid->reach;
    if (!copies)
        return (lines){field + here->cell, stride_of(grid, axis)};
    return axis == GW_X ? copy_row(here, field + here->cell, echoes, copy)
                        : copy_lines(here, axis, field + here->cell, echoes, copy);
}

/* ---- The Laplacian ---- */

/* What is fixed when a pass is compiled. Where `reach` is not, rows are not `joined`. */
typedef struct form {
    int reach;
    bool joined, dense, back;
} form;

GW_INLINE vreal neighbour(form is, const real *at, int64_t stride, int r) {
    return is.joined ? vload_shifted(at, r) : vload(at + r * stride);
}

GW_INLINE vreal plain_difference(form is, const real *weight, const real *p, int64_t stride) {
    vreal sum = weight[0] * vload(p);
    GW_UNROLL
    for (int r = 1; r <= is.reach; r++)
        sum += weight[r] * (neighbour(is, p, stride, r) + neighbour(is, p, stride, -r));
    return sum;
}

/* rho A p, or transposed, A (rho p). Four neighbours share a division. */
GW_INLINE vreal dense_difference(form is, const real *weight, const real *p, int64_t p_stride,
                                 const real *rho, int64_t rho_stride) {
    const vreal density = vload(rho), own = is.back ? density * vload(p) : vload(p);
    vreal sum = {0}, behind[2] = {density, density}; /* T, less the farthest density */
    GW_UNROLL
    for (int first = 1; first < is.reach; first += 2) {
        vreal above[2], below[2];
        GW_UNROLL
        for (int i = 0; i < 2; i++) {
            vreal total[2], rise[2];
            GW_UNROLL
            for (int side = 0; side < 2; side++) {
                const int r = side ? first + i : -first - i;
                const vreal there = neighbour(is, rho, rho_stride, r);
                const vreal value = neighbour(is, p, p_stride, r);
                total[side] = behind[side] + there;
                behind[side] = total[side] + there;
                rise[side] = (is.back ? there * value : value) - own;
            }
            above[i] = weight[first + i] * (rise[0] * total[1] + rise[1] * total[0]);
            below[i] = total[0] * total[1];
        }
        sum += (above[0] * below[1] + above[1] * below[0]) / (below[0] * below[1]);
    }
    return is.back ? sum : density * sum;
}

/* One layer that a run meets, from its cell `first` up to `end`. */
typedef struct meeting {
    int first, end;
    real *state;
    const real *profile;
    int apart, profiles_apart;
} meeting;

GW_INLINE meeting meet(const run *here, int axis, int side) {
    const gw_wave_grid *grid = here->grid;
    const gw_wave_slab *slab = &grid->slab[axis][side];
    const int depth = here->at[axis] - slab->first;
    meeting met = {.end = gw_wave_slab_holds(slab, here->at[axis]) ? here->count : 0};
    if (axis == GW_X) {
        met.first = (int)gw_max(-depth, 0);
        met.end = (int)gw_min(slab->size - depth, here->count);
    }
    if (met.first >= met.end)
        return met;
    met.state = (real *)slab->state + gw_wave_slab_cell(grid, axis, side, here->at[GW_Z],
                                                        here->at[GW_Y], here->at[GW_X] + met.first);
    met.profile = (const real *)slab->profile + depth + met.first;
    met.apart = gw_wave_slab_width(grid, axis, side);
    met.profiles_apart = slab->size;
    return met;
}

/* Takes the second differences `d2` through a layer's recursion. */
GW_INLINE void absorb_run(const run *here, int reach, int axis, meeting met, lines p, real *d2) {
    vreal profile[GW_WAVE_PROFILES] = {0};
    for (int k = 0; k < GW_WAVE_PROFILES && axis != GW_X; k++)
        profile[k] = vsplat(met.profile[k * met.profiles_apart]);
    for (int x = met.first; x < met.end; x += GW_LANES) {
        for (int k = 0; k < GW_WAVE_PROFILES && axis == GW_X; k++)
            profile[k] = vload(met.profile + k * met.profiles_apart + (x - met.first));
        prefetch_layer(met.state + (x - met.first), met.apart, axis);
        const vreal d1 = first_difference(here->weight.first[axis], p.at + x, p.stride, reach);
        vstore(d2 + x, absorb(met.state + (x - met.first), met.apart, profile, d1, vload(d2 + x)));
    }
}

/* Subtracts d1(v). */
GW_INLINE void hear_run(const run *here, int reach, int axis, int side, real *sum) {
    const gw_wave_grid *grid = here->grid;
    const real *weight = here->weight.first[axis];
    const int i = here->at[axis];
    for (int x = 0; axis == GW_X && x < here->count; x += GW_LANES)
        if (i + x < grid->size[GW_X] && gw_wave_hears(grid, GW_X, side, i + x, GW_LANES))
            vstore(sum + x, vload(sum + x) -
                                first_difference(
                                    weight, echo_of(here, GW_X, side, GW_WAVE_V, i + x), 1, reach));
    if (axis == GW_X || !gw_wave_hears(grid, axis, side, i, 1))
        return;
    for (int r = -reach; r <= reach; r++)
        if (r != 0 && gw_wave_slab_holds(&grid->slab[axis][side], i + r))
            add_cells(sum,
                      echo_of(here, axis, side, GW_WAVE_V, here->at[GW_X]) +
                          r * gw_wave_echo_stride(grid, axis),
                      r < 0 ? weight[-r] : -weight[r], here->count);
}

/* Sets `sum` along x, which comes first, and adds to it along the other axes. */
GW_INLINE void add_axis(const run *here, form is, int axis, lines p, real *sum) {
    const gw_wave_grid *grid = here->grid;
    const real *rho = is.dense ? (const real *)grid->density + here->cell : NULL;
    const int64_t stride = stride_of(grid, axis);
    const int count = here->count;
    const meeting met[] = {is.back ? (meeting){0} : meet(here, axis, 0),
                           is.back ? (meeting){0} : meet(here, axis, 1)};
    const bool adds = axis != GW_X && !met[0].state && !met[1].state;
    _Alignas(64) real apart[RUN];
    real *d2 = axis == GW_X || adds ? sum : apart, weight[GW_WAVE_MAX_REACH + 1];
    memcpy(weight, here->weight.second[axis], sizeof weight);
    const real *fresh[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        fresh[i] = here->fresh[axis == GW_X][i] + here->cell;
    for (int x = 0; x < count; x += GW_LANES) {
        for (int i = 0; i < STREAMS && axis != GW_Y; i++)
            __builtin_prefetch(fresh[i] + x);
        const vreal own = is.dense
                              ? dense_difference(is, weight, p.at + x, p.stride, rho + x, stride)
                              : plain_difference(is, weight, p.at + x, p.stride);
        vstore(d2 + x, adds ? vload(d2 + x) + own : own);
    }
    for (int side = 0; side < 2; side++) {
        if (met[side].state)
            absorb_run(here, is.reach, axis, met[side], p, d2);
        if (is.back && grid->layer[axis][side])
            hear_run(here, is.reach, axis, side, sum);
    }
    if (d2 != sum)
        add_cells(sum, d2, 1, count);
}

/* Its copy stays off the stack of the steps that do not need it. */
__attribute__((noinline)) static void image_density(const run *here, int axis, lines q) {
    room copy;
    gw_wave_image_density(here, axis, q, lines_of(here, axis, here->kept_field, false, &copy));
}

GW_INLINE void laplacian(const run *here, form is, real *sum) {
    const gw_wave_grid *grid = here->grid;
    const real *field = grid->field[here->parity];
    room copy;
    lines p = lines_of(here, GW_X, field, is.back, &copy);
    add_axis(here, is, GW_X, (lines){p.at, 1}, sum);
    if (is.back && here->kept_field)
        image_density(here, GW_X, p);
    is.joined = false;
    for (int left = grid->ndim - 1; left > 0; left--) {
        const int axis = left == 2 ? GW_Y : GW_Z;
        p = lines_of(here, axis, field, is.back, &copy);
        add_axis(here, is, axis, p, sum);
        if (is.back && here->kept_field)
            image_density(here, axis, p);
    }
}

/* Orders 6 and 8 have their loops unrolled. */
#define DEFINE_LAPLACIAN(name, dense, back)                                                        \
    static void name(const run *here, real *sum) {                                                 \
        if (here->grid->reach == 4)                                                                \
            laplacian(here, (form){4, true, dense, back}, sum);                                    \
        else                                                                                       \
            laplacian(here, (form){any_reach(here->grid), false, dense, back}, sum);               \
    }

DEFINE_LAPLACIAN(plain_forward, false, false)
DEFINE_LAPLACIAN(plain_back, false, true)
DEFINE_LAPLACIAN(dense_forward, true, false)
DEFINE_LAPLACIAN(dense_back, true, true)

/* ---- The leap ---- */

/* The first source cell from `nth` on that is not before `cell`. */
static int64_t skip_sources(const gw_wave_points *points, int64_t nth, int64_t cell) {
    for (int64_t end = points->cells, tried = nth; nth < end; tried = nth + (end - nth) / 2) {
        if (gw_wave_has_terms(points, tried) && gw_wave_source_cell(points, tried) < cell)
            nth = tried + 1;
        else
            end = tried;
    }
    return nth;
}

static int64_t add_sources(const run *here, const gw_wave_points *points, int64_t step, int64_t nth,
                           real *sum) {
    for (nth = skip_sources(points, nth, here->cell);
         nth < points->cells && gw_wave_has_terms(points, nth); nth++) {
        const int64_t x = gw_wave_source_cell(points, nth) - here->cell;
        if (x >= here->count)
            break;
        sum[x] += (real)(here->grid->transposed ? gw_wave_residual(GW_REAL_DTYPE, points, nth, step)
                                                : gw_wave_forcing(points, nth, step));
    }
    return nth;
}

/* Leaves the factor times the Laplacian in `sum`. Returns 0 if all that it wrote is finite. */
GW_INLINE vreal leap_run(const run *here, int mechanisms, real *sum) {
    const gw_wave_grid *grid = here->grid;
    const real *field = grid->field[here->parity], *factor = grid->factor;
    const real *strength = grid->strength;
    real *next = grid->field[!here->parity];
    real *const relaxed[] = {grid->relaxed[0], grid->relaxed[1], grid->relaxed[2]};
    const int64_t first = here->cell, end = first + here->count;
    vreal check = {0};
    for (int64_t i = first; i < end; i += GW_LANES) {
        const vreal e = vload(factor + i) * vload(sum + (i - first)), centre = vload(field + i);
        vreal change = e;
        GW_UNROLL
        for (int l = 0; l < mechanisms; l++) {
            const vreal m = vload(relaxed[l] + i);
            const vreal r =
                m + here->weight.rate[l] * (here->weight.share[l] * vload(strength + i) * e - m);
            vstore(relaxed[l] + i, r + r - m);
            change -= r;
        }
        const vreal value = (centre + centre - vload(next + i)) + change;
        vstore(next + i, value);
        vstore(sum + (i - first), e);
        check += value * 0;
    }
    return check;
}

static vreal leap(const run *here, real *sum) {
    switch (here->grid->relaxation.count) {
    case 0: return leap_run(here, 0, sum);
    case 1: return leap_run(here, 1, sum);
    case 2: return leap_run(here, 2, sum);
    default: return leap_run(here, 3, sum);
    }
}

/* Writes the history, or going back, reads it. */
static void use_history(const run *here, const real *change) {
    const gw_wave_grid *grid = here->grid;
    const real *next = grid->field[!here->parity];
    const int64_t first = here->cell;
    if (grid->transposed && grid->strength_image && grid->history.kept)
        gw_wave_image_strength(here, next);
    if (!here->kept)
        return;
    if (grid->transposed) {
        real *image = grid->image;
        for (int64_t i = first; i < first + here->count; i += GW_LANES)
            vstore(image + i, vload(image + i) + vload(next + i) * vload(here->kept + i));
        return;
    }
    copy_cells(here->kept + first, change, 1, here->count);
    if (here->kept_field)
        copy_cells(here->kept_field + first, next + first, 1, here->count);
}

/* ---- Rows ---- */

static run begin(const gw_wave_grid *grid, int64_t step) {
    const int64_t row = gw_wave_history_row(grid, step);
    run here = {.grid = grid, .parity = (int)(step % 2)};
    for (int axis = 0; axis < 3; axis++) {
        for (int r = 0; r <= grid->reach; r++) {
            here.weight.second[axis][r] = (real)gw_wave_medium_weight(grid, axis, r);
            here.weight.first[axis][r] = (real)grid->first[axis][r];
        }
    }
    for (int l = 0; l < grid->relaxation.count; l++) {
        here.weight.rate[l] = (real)grid->relaxation.rate[l];
        here.weight.share[l] = (real)grid->relaxation.share[l];
    }
    const real *field = grid->field[here.parity], *factor = grid->factor;
    const real *const streams[2][STREAMS] = {
        {factor, grid->strength, grid->relaxed[0]},
        {field + grid->reach * grid->plane, grid->field[!here.parity],
         grid->density ? (const real *)grid->density + grid->reach * grid->plane : NULL}};
    for (int i = 0; i < 2 * STREAMS; i++)
        here.fresh[i % 2][i / 2] = (streams[i % 2][i / 2] ? streams[i % 2][i / 2] : factor) + AHEAD;
    if (row >= 0)
        here.kept = (real *)grid->history.kept + row * grid->history.pitch;
    if (row >= 0 && grid->history.fields)
        here.kept_field = (real *)grid->history.fields + row * grid->history.pitch;
    return here;
}

static bool step_rows(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                      gw_wave_rows rows) {
    void (*const add_up)(const run *, real *) = grid->density
                                                    ? grid->transposed ? dense_back : dense_forward
                                                : grid->transposed ? plain_back
                                                                   : plain_forward;
    const uint64_t mode = gw_denormals_flush();
    const int width = (int)gw_round_up(grid->size[GW_X], GW_LANES);
    run here = begin(grid, step);
    _Alignas(64) real sum[RUN];
    int64_t source = 0;
    vreal check = {0};
    int *at = here.at;
    for (at[GW_Z] = rows.first[GW_Z]; at[GW_Z] < rows.end[GW_Z]; at[GW_Z]++) {
        for (at[GW_Y] = rows.first[GW_Y]; at[GW_Y] < rows.end[GW_Y]; at[GW_Y]++) {
            for (at[GW_X] = 0; at[GW_X] < width; at[GW_X] += RUN) {
                here.count = (int)gw_min(width - at[GW_X], RUN);
                here.cell = gw_wave_cell(grid, at[GW_Z], at[GW_Y], at[GW_X]);
                add_up(&here, sum);
                source = add_sources(&here, points, step, source, sum);
                check += leap(&here, sum);
                use_history(&here, sum);
            }
        }
    }
    gw_denormals_restore(mode);
    return !vany(check != 0);
}

const gw_wave_medium_kernels GW_REAL_NAME(gw_wave_medium) = {step_rows};
