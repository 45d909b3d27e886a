/* The history, the energy, and the parts of a transposed step that the forward step lacks. */
#include "cpu/simd.h"
#include "cpu/simd_denormal.h"
#include "wave/cpu/cpu.h"

/* Declares z and y. */
#define FOR_ROWS(rows)                                                                             \
    for (int z = (rows).first[GW_Z]; z < (rows).end[GW_Z]; z++)                                    \
        for (int y = (rows).first[GW_Y]; y < (rows).end[GW_Y]; y++)

static void keep_older(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows, void *kept) {
    FOR_ROWS(rows) {
        const int64_t cell = gw_wave_cell(grid, z, y, 0);
        memcpy((real *)kept + cell, (const real *)grid->field[(step + 1) % 2] + cell,
               grid->width * sizeof(real));
    }
}

static void keep_change(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows, void *kept) {
    const uint64_t mode = gw_denormals_flush();
    const real *field = grid->field[step % 2], *next = grid->field[(step + 1) % 2];
    real *change = kept;
    FOR_ROWS(rows) {
        const int64_t first = gw_wave_cell(grid, z, y, 0), end = first + grid->width;
        for (int64_t i = first; i < end; i += GW_LANES)
            vstore(change + i,
                   (vload(next + i) - vload(field + i)) - (vload(field + i) - vload(change + i)));
    }
    gw_denormals_restore(mode);
}

/* sum += a * b, over one row. */
GW_INLINE void add_products(const gw_wave_grid *grid, int z, int y, const real *a, const real *b,
                            real *sum) {
    const int64_t first = gw_wave_cell(grid, z, y, 0), end = first + grid->width;
    for (int64_t i = first; i < end; i += GW_LANES)
        vstore(sum + i, vload(sum + i) + vload(a + i) * vload(b + i));
}

static void add_energy(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows) {
    const uint64_t mode = gw_denormals_flush();
    FOR_ROWS(rows) {
        add_products(grid, z, y, grid->field[step % 2], grid->field[step % 2], grid->energy);
    }
    gw_denormals_restore(mode);
}

/* ---- The transposed step ---- */

static void feed(const gw_wave_grid *grid, const gw_wave_points *points, int64_t step,
                 int64_t first, int64_t end) {
    real *older = grid->field[(step + 1) % 2];
    for (int64_t nth = first; nth < end && gw_wave_has_terms(points, nth); nth++) {
        const int64_t cell = gw_wave_source_cell(points, nth);
        older[cell] -= (real)(((const real *)grid->factor)[cell] *
                              gw_wave_residual(GW_REAL_DTYPE, points, nth, step));
    }
}

/* The weights of u and v at distances -reach to reach. */
typedef struct taps {
    real u[2 * GW_WAVE_MAX_REACH + 1], v[2 * GW_WAVE_MAX_REACH + 1];
} taps;

/* A row beside or in one layer. */
typedef struct row {
    const gw_wave_grid *grid;
    const real *factor;
    real *next;
    int at[2], parity;
} row;

/* The cells from `first` up to `end` along x, whose neighbours `low` to `high` lie `stride` apart.
 */
GW_INLINE void add_echoes(const row *here, const taps *weight, int axis, int side, int first,
                          int end, int low, int high, int64_t stride) {
    const gw_wave_grid *grid = here->grid;
    const int64_t apart = gw_wave_echo_width(grid, axis, side);
    const real *echo = grid->echo[axis][side], *factor = here->factor;
    const real *of_u = weight->u + grid->reach, *of_v = weight->v + grid->reach;
    const int64_t u = gw_wave_echo_cell(grid, axis, side, here->at[GW_Z], here->at[GW_Y], 0) +
                      (GW_WAVE_U + here->parity) * apart;
    const int64_t v = u + (GW_WAVE_V - GW_WAVE_U) * apart;
    real *next = here->next;
    for (int x = first; x < end; x += GW_LANES) {
        vreal second = {0}, slope = {0};
        for (int r = low; r <= high; r++) {
            second += of_u[r] * vload(echo + (u + x + r * stride));
            slope += of_v[r] * vload(echo + (v + x + r * stride));
        }
        vstore(next + x, vload(next + x) + vload(factor + x) * (second + slope));
    }
}

GW_INLINE void hear(const row *here, const taps *weight, int axis, int side) {
    const gw_wave_grid *grid = here->grid;
    const gw_wave_slab *slab = &grid->slab[axis][side];
    const int reach = grid->reach, heard = grid->layer[axis][side] + reach;
    if (axis == GW_X) {
        const int first = side ? (int)gw_max(grid->size[GW_X] - heard, 0) / GW_LANES * GW_LANES : 0;
        const int end = (int)gw_min(side ? INT32_MAX : heard, grid->size[GW_X]);
        add_echoes(here, weight, axis, side, first, end, -reach, reach, 1);
    } else if (gw_wave_hears(grid, axis, side, here->at[axis], 1)) {
        const int to_first = slab->first - here->at[axis];
        add_echoes(here, weight, axis, side, 0, grid->size[GW_X], (int)gw_max(to_first, -reach),
                   (int)gw_min(to_first + slab->size - 1, reach), gw_wave_echo_stride(grid, axis));
    }
}

/* The recursion in transposed.h. */
GW_INLINE void answer(const row *here, int axis, int side) {
    const gw_wave_grid *grid = here->grid;
    const gw_wave_slab slab = grid->slab[axis][side];
    if (axis != GW_X && !gw_wave_slab_holds(&slab, here->at[axis]))
        return;
    const int first = axis == GW_X ? slab.first : 0, parity = !here->parity;
    const int count = axis == GW_X ? slab.size : grid->size[GW_X];
    const int64_t apart = gw_wave_echo_width(grid, axis, side);
    const real *field = here->next + first, *table = slab.profile;
    real *state = (real *)grid->echo[axis][side] +
                  gw_wave_echo_cell(grid, axis, side, here->at[GW_Z], here->at[GW_Y], first);
    vreal profile[GW_WAVE_PROFILES] = {0};
    for (int k = 0; k < GW_WAVE_PROFILES && axis != GW_X; k++)
        profile[k] = vsplat(table[k * slab.size + here->at[axis] - slab.first]);
    for (int x = 0; x < count; x += GW_LANES) {
        for (int k = 0; k < GW_WAVE_PROFILES && axis == GW_X; k++)
            profile[k] = vload(table + k * slab.size + x);
        real *own = state + x;
        const vreal a = profile[GW_WAVE_A], b = profile[GW_WAVE_B], q = vload(field + x);
        const vreal older = vload(own + GW_WAVE_CHI * apart);
        const vreal psi = a * vload(own + GW_WAVE_PSI * apart) + profile[GW_WAVE_A_SLOPE] * older;
        const vreal zeta = a * vload(own + GW_WAVE_ZETA * apart) + q;
        const vreal chi = a * older + q + b * zeta;
        vstore(own + GW_WAVE_PSI * apart, psi);
        vstore(own + GW_WAVE_CHI * apart, chi);
        vstore(own + GW_WAVE_ZETA * apart, zeta);
        vstore(own + (GW_WAVE_U + parity) * apart, b * (zeta + chi));
        vstore(own + (GW_WAVE_V + parity) * apart, profile[GW_WAVE_B_SLOPE] * chi + b * psi);
    }
}

GW_INLINE void answer_all(const row *here) {
    GW_UNROLL
    for (int axis = 0; axis < 3; axis++)
        for (int side = 0; side < 2; side++)
            if (here->grid->layer[axis][side])
                answer(here, axis, side);
}

static void finish(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows, const void *kept) {
    const uint64_t mode = gw_denormals_flush();
    taps weight[3];
    for (int axis = 0; axis < 3; axis++) {
        for (int r = -grid->reach; r <= grid->reach; r++) {
            weight[axis].u[grid->reach + r] = (real)grid->second[axis][r < 0 ? -r : r];
            weight[axis].v[grid->reach + r] =
                (real)(r < 0 ? grid->first[axis][-r] : -grid->first[axis][r]);
        }
    }
    real *next = grid->field[(step + 1) % 2];
    FOR_ROWS(rows) {
        const int64_t cell = gw_wave_cell(grid, z, y, 0);
        const row here = {
            grid, (const real *)grid->factor + cell, next + cell, {z, y}, step % 2 == 1};
        GW_UNROLL
        for (int axis = 0; axis < 3; axis++)
            for (int side = 0; side < 2; side++)
                if (grid->layer[axis][side])
                    hear(&here, &weight[axis], axis, side);
        answer_all(&here);
        if (kept)
            add_products(grid, z, y, kept, next, grid->image);
    }
    gw_denormals_restore(mode);
}

static void answer_rows(const gw_wave_grid *grid, int64_t step, gw_wave_rows rows) {
    const uint64_t mode = gw_denormals_flush();
    real *next = grid->field[(step + 1) % 2];
    FOR_ROWS(rows) {
        const row here = {grid, NULL, next + gw_wave_cell(grid, z, y, 0), {z, y}, step % 2 == 1};
        answer_all(&here);
    }
    gw_denormals_restore(mode);
}

static void image_sources(const gw_wave_grid *grid, const gw_wave_points *fired, int64_t step,
                          int64_t first, int64_t end) {
    const real *next = grid->field[(step + 1) % 2];
    for (int64_t nth = first; nth < end && gw_wave_has_terms(fired, nth); nth++) {
        const int64_t cell = gw_wave_source_cell(fired, nth);
        ((real *)grid->source_image)[cell] +=
            (real)(next[cell] * gw_wave_forcing(fired, nth, grid->history.steps - 1 - step));
    }
}

const gw_wave_gradient_kernels GW_REAL_NAME(gw_wave_gradients) = {
    keep_older, keep_change, add_energy, feed, finish, answer_rows, image_sources};
