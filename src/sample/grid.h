/* Warps under which each axis maps to itself, as in a zoom or a shift. The outputs then lie on a
 * grid, and the filter runs along one axis after another: 4 + 4 + 4 taps in place of 64. */
#ifndef GW_SAMPLE_GRID_H
#define GW_SAMPLE_GRID_H

#include "sample/backend.h"

/* One output's place along one axis. */
typedef struct gw_grid_place {
    int64_t first; /* its first tap, before the boundary rule */
    double fraction;
    bool blank; /* it has the fill value */
} gw_grid_place;

/* Only this route breaks the nearest filter's ties as SciPy does, so such work must take it. */
GW_INLINE bool gw_grid_is_needed(const gw_sampling *work) {
    return work->matrices.diagonal && work->mode && work->filter.taps == 1;
}

GW_INLINE bool gw_grid_can_serve(const gw_sampling *work) {
    return work->matrices.diagonal && !work->scaled &&
           (work->filter.order || (work->mode && work->filter.taps <= 2));
}

GW_INLINE gw_grid_place gw_grid_locate(const gw_sampling *work, int axis, int64_t output) {
    const gw_axis_map *map = &work->matrices.along[axis];
    const int taps = work->filter.taps;
    /* The product is rounded on its own, which a plain one that is then added to need not be. */
    const double scaled = fma((double)output + map->before, map->scale, 0.0);
    const double at = gw_limit_position(work, axis, scaled + map->after - (double)map->origin);
    gw_grid_place place = {0, 0, true};
    if (isnan(at))
        return place;
    const double cell =
        floor(at + (taps == 1 && work->mode ? 0.5 : gw_cell_bias(taps, work->slack)));
    place.first = (int64_t)cell - gw_cells_before(work, axis);
    place.fraction = gw_cell_fraction(at, cell, work->slack);
    place.blank = work->border.rule[axis] == GW_BOUNDARY_CONSTANT &&
                  (place.first <= -taps || place.first >= work->input.size[axis]);
    return place;
}

#endif
