#include "rules/boundary.h"

#include "base/status.h"

gw_status gw_border_resolve(const gw_boundary given[GW_MAX_SPATIAL_AXES], int count,
                            gw_boundary usual, double fill, gw_border *border) {
    const gw_boundary last = usual == GW_BOUNDARY_FIXED ? usual : GW_BOUNDARY_REFLECT101;
    const gw_boundary first = given[0] ? given[0] : usual;
    *border = (gw_border){{GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP, GW_BOUNDARY_CLAMP}, fill};
    for (int i = count; i < GW_MAX_SPATIAL_AXES; i++)
        if (given[i] && given[i] != first)
            return GW_FAIL(GW_ERROR_VALUE, "boundary has %d rules; give one, or one for each of %d",
                           i + 1, count);
    for (int i = 0; i < count; i++) {
        const gw_boundary rule = given[i] ? given[i] : first;
        if (rule < GW_BOUNDARY_CONSTANT || rule > last)
            return GW_FAIL(GW_ERROR_VALUE,
                           "boundary is %s; use constant, clamp, wrap, symmetric or reflect101",
                           gw_boundary_name(rule));
        border->rule[GW_MAX_SPATIAL_AXES - count + i] = rule;
    }
    return GW_OK;
}
