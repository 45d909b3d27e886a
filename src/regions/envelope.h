/* The rules of the distance transform. It takes one pass for each axis, from x back. A cell's cost
 * is its squared distance within the axes passed so far, so a pass gives cell p of a line the least
 * of cost[q] + weight (p - q)^2, and q is then its site.
 *
 * Most cells lie near a zero, so a pass first searches within a reach, many lines at once. Only a
 * line where that leaves a doubt takes the lower envelope of its parabolas, in linear time. */
#ifndef GW_REGIONS_ENVELOPE_H
#define GW_REGIONS_ENVELOPE_H

#include "regions/mask.h"
#include "rules/element.h"

/* Costs are uint32 if the weights are whole and all sums fit, else float64. This one stands for
 * infinity, and leaves room to add a step of the near search. */
#define GW_NO_COST 0xF0000000U

enum {
    GW_MOST_WHOLE_WEIGHT = 1024,
    /* In float64 the two methods may round differently, so every device has this reach. */
    GW_REACH = 64
};

typedef struct gw_pass {
    int64_t outer, length, inner; /* the array's shape, with the lines along the middle */
    double weight;
    double scale; /* a distance is this times the root of a cost */
    bool whole;   /* costs are uint32 */
    bool last;    /* distances are written, and not costs */
    int to_bytes;
    const void *from; /* not for the pass along x, which reads the mask */
    void *to;
    int32_t *sites; /* may be NULL; -1 for none */
} gw_pass;

typedef struct gw_transform {
    gw_mask mask;
    gw_pass passes[GW_MAX_AXES]; /* mask.axes of them */
    int32_t *
        nearest[GW_MAX_AXES]; /* the coordinates along each pass's axis, if the passes have sites */
} gw_transform;

/* A product that is never fused with a sum, which a GPU's compiler would do and the CPU's not. */
GW_INLINE double gw_product(double a, double b) {
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

GW_INLINE double gw_step_cost(double weight, double cells) {
    return gw_product(weight, cells * cells);
}

/* Stores a cost, which may be infinite, or in the last pass its distance. */
GW_INLINE void gw_pass_store(const gw_pass *pass, int64_t cell, double cost) {
    char *at = (char *)pass->to + cell * pass->to_bytes;
    const double value = pass->last ? sqrt(cost) * pass->scale : cost;
    if (pass->to_bytes == 8)
        gw_store_double(at, GW_FLOAT64, false, value);
    else if (pass->last)
        gw_store_double(at, GW_FLOAT32, false, value);
    else
        *(uint32_t *)at = cost < GW_NO_COST ? (uint32_t)cost : GW_NO_COST;
}

typedef struct gw_parabola {
    int32_t site;
    double cost;
} gw_parabola;

GW_INLINE gw_parabola gw_parabola_at(const gw_pass *pass, int64_t first, int32_t site) {
    const int64_t cell = first + site * pass->inner;
    gw_parabola parabola = {site, INFINITY};
    if (!pass->whole)
        parabola.cost = ((const double *)pass->from)[cell];
    else if (((const uint32_t *)pass->from)[cell] != GW_NO_COST)
        parabola.cost = ((const uint32_t *)pass->from)[cell];
    return parabola;
}

GW_INLINE double gw_parabola_height(const gw_pass *pass, gw_parabola parabola, double at) {
    return parabola.cost + gw_step_cost(pass->weight, at - parabola.site);
}

/* The first cell, from `least` on, where the later parabola is the lower. */
GW_INLINE double gw_parabola_start(const gw_pass *pass, gw_parabola earlier, gw_parabola later,
                                   int32_t least) {
    const double apart = gw_product(pass->weight, later.site - earlier.site);
    const double rise =
        later.cost - earlier.cost + gw_product(apart, (double)later.site + earlier.site);
    const double start = floor(rise / (2 * apart)) + 1;
    return start > least ? start : least;
}

/* The envelope's sites are stacked in the line's own output. The k-th is not the lowest before cell
 * k, so the results, which are written from the end, overwrite only sites that are done with. */
GW_INLINE char *gw_stacked_site(const gw_pass *pass, int64_t first, int32_t k) {
    return (char *)pass->to + (first + k * pass->inner) * pass->to_bytes;
}

GW_INLINE gw_parabola gw_stacked_parabola(const gw_pass *pass, int64_t first, int32_t k) {
    const char *at = gw_stacked_site(pass, first, k > 0 ? k : 0);
    return gw_parabola_at(pass, first, gw_element_read(at, GW_INT32, false).i32);
}

/* Stacks the parabolas that are the lowest at some cell, and returns the place of the last, or -1.
 */
GW_INLINE int32_t gw_envelope_build(const gw_pass *pass, int64_t first) {
    const int32_t length = (int32_t)pass->length;
    gw_parabola top = {0, 0}, below = top, ahead = gw_parabola_at(pass, first, 0);
    double start = 0; /* of `top` */
    int32_t k = -1;
    for (int32_t site = 0; site < length; site++) {
        const gw_parabola next = ahead;
        ahead = gw_parabola_at(pass, first, site + 1 < length ? site + 1 : site);
        if (next.cost == INFINITY)
            continue;
        while (k >= 0 &&
               gw_parabola_height(pass, next, start) < gw_parabola_height(pass, top, start)) {
            top = below;
            below = gw_stacked_parabola(pass, first, --k - 1);
            start = k > 0 ? gw_parabola_start(pass, below, top, k) : 0;
        }
        const double next_start = k >= 0 ? gw_parabola_start(pass, top, next, k + 1) : 0;
        if (next_start < length) {
            below = top;
            top = next;
            start = next_start;
            gw_element_write(gw_stacked_site(pass, first, ++k), GW_INT32, false,
                             gw_element_from_double(site, GW_INT32));
        }
    }
    return k;
}

/* The pass on the line that starts at cell `first`. Of equal heights the earlier site wins. */
GW_INLINE void gw_envelope_line(const gw_pass *pass, int64_t first) {
    int32_t k = gw_envelope_build(pass, first);
    gw_parabola top = {-1, INFINITY}, below = top;
    if (k >= 0) {
        top = gw_stacked_parabola(pass, first, k);
        below = gw_stacked_parabola(pass, first, k - 1);
    }
    for (int32_t at = (int32_t)pass->length - 1; at >= 0; at--) {
        while (k > 0 && (k > at || gw_parabola_height(pass, below, at) <=
                                       gw_parabola_height(pass, top, at))) {
            top = below;
            below = gw_stacked_parabola(pass, first, --k - 1);
        }
        gw_pass_store(pass, first + at * pass->inner, gw_parabola_height(pass, top, at));
        if (pass->sites)
            pass->sites[first + at * pass->inner] = top.site;
    }
}

/* Follows the passes' sites from a cell at (z, y, x) back to its nearest zero. */
GW_INLINE void gw_trace_nearest(const gw_transform *work, int64_t cell, int64_t z, int64_t y) {
    int64_t via = cell;
    int32_t site = 0;
    for (int i = work->mask.axes - 1; i >= 0; i--) {
        const gw_pass *pass = &work->passes[i];
        site = site < 0 ? -1 : pass->sites[via];
        work->nearest[i][cell] = site;
        via += (site - (i > 2 ? cell / pass->inner % pass->length : i == 2 ? z : y)) * pass->inner;
    }
}

#endif
