/* One step of a 2D stencil, in the frame of columns.cuh: a column of taps through the centre, then
 * a single tap at each distance to either side. Memory bounds it up to radius 4, and reads of
 * shared memory beyond. */
#include "cuda/columns.cuh"
#include "stencil/cuda/gpu.cuh"

enum {
    SIDE = 2 * GW_STENCIL_MAX_RADIUS + 1
};

template <typename Real>
struct cross {
    int radius;
    Real column[SIDE], row[SIDE]; /* the centre is in the column */
    gw_headroom<Real> headroom;
    gw_live rows, columns;
};

template <typename Real>
static __global__ void GW_BOUNDS(GW_COLUMNS_MOST_THREADS, sizeof(Real) == 4 ? 3 : 2)
    flat_kernel(GW_PARAMETER gw_columns frame, GW_PARAMETER cross<Real> star, int64_t first_layer) {
    typedef gw_columns_shape<Real, SIDE> T;
    const gw_corner first = gw_column_first<T>(gw_column_corner(frame, first_layer));
    const bool moves = first.x >= star.columns.low && first.x < star.columns.high;
    const int low = moves ? (int)gw_clamp(star.rows.low - first.y, 0, T::ROWS) : T::ROWS;
    const int high = (int)gw_clamp(star.rows.high - first.y, 0, T::ROWS);
    const gw_column<T> own = gw_column_load<T>(frame, first_layer);
    const Real *centre = own.cells + star.radius * (T::PITCH + 1);
    Real sums[T::ROWS] = {};
    if (own.count > 0) {
        gw_column_add<T>(own.cells + star.radius, star.column, frame.height, sums, gw_as_it_is());
#pragma unroll 1
        for (int r = -star.radius; r <= star.radius; r += r == -1 ? 2 : 1)
            gw_column_add<T, 1>(centre + r, star.row + star.radius + r, 1, sums, gw_as_it_is());
    }
    star.headroom.restore(sums);
    if (low > 0 || high < T::ROWS) { /* the fixed shell */
#pragma unroll
        for (int i = 0; i < T::ROWS; i++)
            if (i < low || i >= high)
                sums[i] = centre[i * T::PITCH];
    }
    gw_column_store(frame, own, sums);
}

/* The stacks' rows are their z. */
template <typename Real>
static gw_status launch(const gw_job *job, const gw_star *star, const gw_stack *input,
                        const gw_stack *output) {
    const int radius = star->radius, exponent = gw_star_exponent(star);
    const int64_t rows = input->size[GW_Z], columns = input->size[GW_X];
    const gw_boundary *rule = star->border.rule;
    gw_columns frame = {*input,
                        *output,
                        {{{GW_BOUNDARY_CLAMP, rule[GW_Z], rule[GW_X]}, star->border.fill},
                         {0, -radius, -radius},
                         {1, rows + 2 * radius, columns + 2 * radius},
                         0},
                        2 * radius + 1,
                        2 * radius + 1};
    gw_stack_swap_axes(&frame.input, GW_Z, GW_Y);
    gw_stack_swap_axes(&frame.output, GW_Z, GW_Y);
    const bool turned = gw_columns_turn(&frame);
    const int down = turned ? GW_X : GW_Z, along = turned ? GW_Z : GW_X;
    cross<Real> taps = {radius,
                        {},
                        {},
                        gw_star_headroom<Real>(star),
                        gw_star_live(star, down, input->size[down]),
                        gw_star_live(star, along, input->size[along])};
    for (int r = -radius; r <= radius; r++) {
        taps.column[radius + r] =
            (Real)ldexp(r ? star->along[down][abs(r)] : star->centre, -exponent);
        taps.row[radius + r] = (Real)ldexp(star->along[along][abs(r)], -exponent);
    }
    return gw_columns_launch<gw_columns_shape<Real, SIDE>>(job, GW_FLAT_STENCIL, flat_kernel<Real>,
                                                           frame, taps);
}

gw_status gw_stencil_flat(const gw_job *job, const gw_star *star, const gw_stack *input,
                          const gw_stack *output) {
    return star->real == GW_FLOAT32 ? launch<float>(job, star, input, output)
                                    : launch<double>(job, star, input, output);
}
