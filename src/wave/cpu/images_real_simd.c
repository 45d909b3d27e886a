/* What a transposed step adds to the images of density and loss; see transposed.h. */
#include "wave/cpu/medium_run.h"

/* gw_wave_shares_at() for a vector from cell i: those beyond, then its own. False if it needs none.
 */
static bool weigh_faces(const gw_wave_grid *grid, int axis, int i, vreal share[3]) {
    if (i > 0 && i + (axis == GW_X ? GW_LANES : 1) < grid->size[axis])
        return false;
    for (int lane = 0; lane < GW_LANES; lane++) {
        const gw_wave_face_shares one = gw_wave_shares_at(grid, axis, axis == GW_X ? i + lane : i);
        share[0][lane] = one.beyond[0];
        share[1][lane] = one.beyond[1];
        share[2][lane] = one.own;
    }
    return true;
}

/* `share` is NULL away from the faces. */
GW_INLINE vreal image_vector(int reach, const real *weight, lines q, lines p, lines rho, int x,
                             const vreal *share) {
    vreal w[LINES], value[LINES], total[LINES]; /* the last is T from the middle */
    GW_UNROLL
    for (int r = -reach; r <= reach; r++) {
        w[reach + r] = vload(rho.at + x + r * rho.stride) * vload(q.at + x + r * q.stride);
        value[reach + r] = vload(p.at + x + r * p.stride);
    }
    total[reach] = vsplat(0);
    GW_UNROLL
    for (int i = 2; i < 2 * reach + 2; i++) {
        const int way = i % 2 ? 1 : -1, r = way * (i / 2);
        total[reach + r] = total[reach + r - way] + vload(rho.at + x + r * rho.stride) +
                           vload(rho.at + x + (r - way) * rho.stride);
    }
    vreal sum = {0}, difference = {0}, beyond[2] = {0};
    GW_UNROLL
    for (int k = 1; k <= reach; k++) {
        GW_UNROLL
        for (int after = 0; after <= k; after++) {
            const int before = k - after, low = reach - before, high = reach + after;
            const vreal inverse = 1 / (total[low] + total[high]);
            const vreal flux = weight[k] * (value[high] - value[low]) * inverse;
            const vreal term = flux * ((w[high] - w[low]) * inverse);
            sum += (real)(before && after ? 2 : 1) * term;
            if (!before || !after)
                difference += before ? -flux : flux;
            if (share) {
                beyond[0] += (real)gw_wave_share_beyond(before) * term;
                beyond[1] += (real)gw_wave_share_beyond(after) * term;
            }
        }
    }
    if (share)
        sum = share[2] * sum + share[0] * beyond[0] + share[1] * beyond[1];
    return sum + vload(q.at + x) * difference;
}

GW_INLINE void image_run(const run *here, int reach, int axis, lines q, lines p) {
    const gw_wave_grid *grid = here->grid;
    const lines rho = {(const real *)grid->density + here->cell, stride_of(grid, axis)};
    const real *weight = here->weight.second[axis];
    real *image = (real *)grid->density_image + here->cell;
    for (int x = 0; x < here->count; x += GW_LANES) {
        const int i = here->at[axis] + (axis == GW_X ? x : 0);
        vreal share[3] = {vsplat(0), vsplat(0), vsplat(1)};
        const bool at_face = weigh_faces(grid, axis, i, share) || reach != 4;
        vstore(image + x,
               vload(image + x) + (at_face ? image_vector(reach, weight, q, p, rho, x, share)
                                           : image_vector(reach, weight, q, p, rho, x, NULL)));
    }
}

void gw_wave_image_density(const run *here, int axis, lines q, lines p) {
    if (here->grid->reach == 4)
        image_run(here, 4, axis, q, p);
    else
        image_run(here, any_reach(here->grid), axis, q, p);
}

void gw_wave_image_strength(const run *here, const real *q) {
    const gw_wave_grid *grid = here->grid;
    const weights *weight = &here->weight;
    const int mechanisms = grid->relaxation.count;
    real *image = grid->strength_image, at_once = 0;
    for (int l = 0; l < mechanisms; l++)
        at_once += weight->rate[l] * weight->share[l];
    for (int64_t i = here->cell; i < here->cell + here->count; i += GW_LANES) {
        const vreal b = vload((const real *)grid->strength + i);
        vreal held = {0};
        for (int l = 0; l < mechanisms; l++)
            held += (1 - weight->rate[l]) * vload((const real *)grid->unwound[l] + i);
        const vreal y = (vload(q + i) + b * held) / (1 - b * at_once);
        for (int l = 0; l < mechanisms; l++) {
            real *memory = (real *)grid->unwound[l] + i;
            vstore(memory,
                   vload(memory) + 2 * weight->rate[l] * (weight->share[l] * y - vload(memory)));
        }
        if (here->kept)
            vstore(image + i, vload(image + i) + (held + at_once * y) * vload(here->kept + i));
    }
}
