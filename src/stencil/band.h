/* The seam for steps that read their weights from memory on the job's device: the transposed steps,
 * and steps whose coefficients the host has not seen. Stacks are plain (z, y, x), without the
 * march's turn.
 *
 * Along one axis a step is a band matrix, and so is its transpose. That differs from the star only
 * within 2R cells of an end, where the shell gives nothing and the rule folds the outside back. */
#ifndef GW_STENCIL_BAND_H
#define GW_STENCIL_BAND_H

#include "stencil/backend.h"

enum {
    GW_BAND_WIDTH = 2 * GW_STENCIL_MAX_RADIUS + 1,
    GW_BAND_ROWS = 4 * GW_STENCIL_MAX_RADIUS + 1
};

typedef struct gw_band {
    double centre;
    /* [axis][gw_band_row()][R + d]: the weight of the cell d further on, without the centre. */
    double weight[3][GW_BAND_ROWS][GW_BAND_WIDTH];
} gw_band;

/* Part of the gradient in the coefficients, by axis and distance. The centre's is at[GW_X][0]. */
typedef struct gw_star_sums {
    double at[3][GW_STENCIL_MAX_RADIUS + 1];
} gw_star_sums;

typedef struct gw_banded {
    gw_star star;     /* its weights count only if `table` has no data */
    gw_stack table;   /* the caller's coefficients, on the job's GPU */
    int table_row[3]; /* each axis's, if there is one for each */
    int64_t size[3];
    gw_band *band;
    gw_buffer *scratch;
    gw_buffer *sums; /* a list of gw_star_sums */
    int64_t partials;
} gw_banded;

typedef struct gw_band_backend {
    gw_status (*prepare)(gw_job *job, const gw_banded *work); /* fills the band */
    int (*most_steps)(const gw_star *star);
    /* The CPU, which always knows the coefficients, takes only transposed steps. */
    gw_status (*steps)(gw_job *job, const gw_banded *work, bool transposed, int steps,
                       const gw_stack *input, const gw_stack *output);
    /* Adds the gradient of one step from `state`. With no partials yet, it starts them. */
    gw_status (*products)(gw_job *job, gw_banded *work, const gw_stack *state,
                          const gw_stack *cotangent);
    gw_status (*collect)(gw_job *job, const gw_banded *work, const gw_stack *gradient);
    bool reads_any; /* otherwise only rows of the star's own type */
    /* Makes one plain step a transposed one, by writing the cells near the ends again. May be NULL.
     */
    gw_status (*edges)(gw_job *job, const gw_banded *work, const gw_stack *input,
                       const gw_stack *output);
} gw_band_backend;

GW_BEGIN_C
extern const gw_band_backend gw_band_cpu, gw_band_cuda;
GW_END_C

/* Whether the transpose is the star itself, on the array as the rule extends it. */
GW_INLINE bool gw_band_is_uniform(gw_boundary rule) {
    return rule == GW_BOUNDARY_WRAP || rule == GW_BOUNDARY_SYMMETRIC;
}

/* Row 2R is the star, and serves every cell but the 2R at each end. */
GW_INLINE int gw_band_row(const gw_banded *work, int axis, int64_t cell) {
    const int edge = 2 * work->star.radius;
    const int64_t left = work->size[axis] - 1 - cell;
    if (gw_band_is_uniform(work->star.border.rule[axis]))
        return edge;
    return cell < edge ? (int)cell : left < edge ? 2 * edge - (int)left : edge;
}

GW_INLINE bool gw_band_is_live(const gw_banded *work, int axis, int64_t cell) {
    const gw_live live = gw_star_live(&work->star, axis, work->size[axis]);
    return cell >= live.low && cell < live.high;
}

/* One entry of the band, from the axis's coefficients by distance. */
GW_INLINE double gw_band_weight(const gw_banded *work, int axis, const double *along, int row,
                                int distance) {
    const int radius = work->star.radius;
    const int64_t n = work->size[axis], cell = row < 2 * radius ? row : n - 1 - (4 * radius - row);
    const int64_t source = cell + distance;
    if (row == 2 * radius)
        return distance ? along[distance < 0 ? -distance : distance] : 0;
    if (source < 0 || source >= n || !gw_band_is_live(work, axis, source))
        return 0;
    double sum = 0;
    for (int r = -radius; r <= radius; r++)
        if (r != 0 && gw_boundary_index(work->star.border.rule[axis], source + r, n) == cell)
            sum += along[r < 0 ? -r : r];
    return sum;
}

/* Stores the gradient in the shape of the caller's table. */
GW_INLINE void gw_band_store(const gw_banded *work, const gw_star_sums *sums, int r,
                             const gw_stack *gradient) {
    const bool shared = gradient->size[GW_Y] == 1;
    double sum = 0;
    for (int axis = 3 - work->star.axes; axis <= GW_X; axis++) {
        sum = r == 0 ? sums->at[GW_X][0] : (shared ? sum : 0) + sums->at[axis][r];
        gw_store_double(gradient->data +
                            gw_stack_offset(gradient, 0, shared ? 0 : work->table_row[axis], r),
                        gradient->dtype, gradient->swapped, sum);
    }
}

#endif
