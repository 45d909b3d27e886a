/* SciPy's distances in an array without a zero: from index -1 of the first axis and 0 of the
 * others. They replace the infinities of a finished transform, so the host need not read it. */
#ifndef GW_REGIONS_CORNER_H
#define GW_REGIONS_CORNER_H

#include "regions/envelope.h"

/* Each array has an entry for each pass, so the fastest axis comes first. */
typedef struct gw_cornering {
    int axes;
    int64_t cells, length[GW_MAX_AXES];
    int32_t index[GW_MAX_AXES];
    double spacing[GW_MAX_AXES], *distances;
    int32_t *nearest[GW_MAX_AXES]; /* may be NULL */
} gw_cornering;

/* Takes every `step`-th cell from `first`. Either all distances are infinite, or none is. */
GW_INLINE void gw_corner_measure(const gw_cornering *corner, int64_t first, int64_t step) {
    for (int64_t cell = first; cell < corner->cells && corner->distances[cell] == INFINITY;
         cell += step) {
        double cost = 0;
        for (int64_t i = 0, rest = cell; i < corner->axes; rest /= corner->length[i++]) {
            const double way =
                (double)(rest % corner->length[i] - corner->index[i]) * corner->spacing[i];
            cost += gw_product(way, way);
            if (corner->nearest[i])
                corner->nearest[i][cell] = corner->index[i];
        }
        corner->distances[cell] = sqrt(cost);
    }
}

#endif
