/* The five boundary rules. */
#ifndef GW_RULES_BOUNDARY_H
#define GW_RULES_BOUNDARY_H

#include "base/inline.h"
#include "gridwave/core.h"

/* What gw_boundary_index() gives where the fill value applies. */
#define GW_OUTSIDE (-1)

/* The rules of a (z, y, x) stack. */
typedef struct gw_border {
    gw_boundary rule[3];
    double fill;
} gw_border;

GW_BEGIN_C

/* Places the rules given for `count` axes at the end of (z, y, x), the others being clamp.
 * GW_BOUNDARY_FIXED is allowed only where it is the `usual` rule. */
gw_status gw_border_resolve(const gw_boundary given[GW_MAX_SPATIAL_AXES], int count,
                            gw_boundary usual, double fill, gw_border *border);

GW_END_C

/* The distance at which a rule repeats on an axis of n >= 1 cells; 0 if it does not repeat. */
GW_INLINE int64_t gw_boundary_period(gw_boundary rule, int64_t n) {
    switch (rule) {
    case GW_BOUNDARY_WRAP: return n;
    case GW_BOUNDARY_SYMMETRIC: return 2 * n;
    case GW_BOUNDARY_REFLECT101: return n > 1 ? 2 * n - 2 : 1;
    default: return 0;
    }
}

/* The cell in 0..n-1 that stands at any index i, or GW_OUTSIDE. */
GW_INLINE int64_t gw_boundary_index(gw_boundary rule, int64_t i, int64_t n) {
    if (i >= 0 && i < n)
        return i;
    if (rule == GW_BOUNDARY_CONSTANT)
        return GW_OUTSIDE;
    const int64_t period = gw_boundary_period(rule, n);
    if (period == 0)
        return i < 0 ? 0 : n - 1;
    /* A 64-bit remainder is slow, most of all on a GPU, and a halo seldom reaches this far. */
    if (i < -period || i >= 2 * period)
        i %= period;
    i += i < 0 ? period : i >= period ? -period : 0;
    if (i < n)
        return i;
    return rule == GW_BOUNDARY_SYMMETRIC ? period - 1 - i : period - i;
}

#endif
