/* Warps in pieces. A box of the output reads the box around the images of its corners, through
 * matrices that are shifted to the two boxes. */
#include "sample/sampler.h"

#include <stdlib.h>

/* Cells beyond a position that the widest filter reads, and one for rounding. */
static const double MARGIN = 3;

typedef struct warping {
    const gw_warp_plan *plan;
    gw_view spread;     /* from gw_matrix_list_spread() */
    gw_sampler sampler; /* of the piece at work, with buffers of its own */
} warping;

/* The array's axis for z, y or x; -1 for the z of layers. */
static int axis_of(const gw_sampler *sampler, int along) {
    const int nth = along - (3 - sampler->axes.count);
    return nth < 0 ? -1 : sampler->axes.index[nth];
}

/* The matrices of a piece's layers. Layers that share one count once. */
static gw_view matrices_of(const warping *work, const gw_region *region) {
    const gw_sampler *sampler = &work->plan->sampler;
    gw_view starts = sampler->like, sizes = sampler->like;
    memcpy(starts.shape, region->start, sizeof starts.shape);
    memcpy(sizes.shape, region->shape, sizeof sizes.shape);
    starts = gw_layers_shape(&starts, &sampler->axes);
    sizes = gw_layers_shape(&sizes, &sampler->axes);
    gw_region layers;
    for (int axis = 0; axis < sizes.ndim; axis++) {
        layers.start[axis] = starts.shape[axis];
        layers.shape[axis] = work->spread.strides[axis] ? sizes.shape[axis] : 1;
    }
    return gw_view_region(&work->spread, &layers);
}

static const gw_matrix *nth_matrix(const warping *work, const gw_view *matrices, int64_t nth) {
    const gw_stack places = gw_stack_from_view(matrices, &(gw_axes){0});
    return &work->plan->list.matrix[gw_stack_layer(&places, nth) - (char *)work->spread.data];
}

/* Widens `bounds` to the positions of a box of outputs. With a horizon inside, they have none. */
static void add_bounds(const gw_sampler *sampler, const gw_matrix *matrix, const gw_region *box,
                       double bounds[3][2]) {
    double first_w = 0;
    for (int corner = 0; corner < 8; corner++) {
        double at[3] = {0};
        for (int along = 3 - sampler->axes.count; along < 3; along++) {
            const int axis = axis_of(sampler, along);
            at[along] = (double)(box->start[axis] + (corner >> along & 1) * (box->shape[axis] - 1));
        }
        const double w = gw_matrix_row(matrix, GW_W, at[GW_Z], at[GW_Y], at[GW_X]);
        first_w = corner == 0 ? w : first_w;
        for (int along = 0; along < 3; along++) {
            const double position = gw_matrix_row(matrix, along, at[GW_Z], at[GW_Y], at[GW_X]) / w;
            const bool bounded = w * first_w > 0 && isfinite(position);
            bounds[along][0] = bounded ? fmin(bounds[along][0], position - MARGIN) : -INFINITY;
            bounds[along][1] = bounded ? fmax(bounds[along][1], position + MARGIN) : INFINITY;
        }
    }
}

/* The cells of an axis that positions within `bounds` read. Where they pass an end, the cells reach
 * that end, so the rule works on the piece as on the whole. */
static void cover(gw_boundary rule, int64_t size, const double bounds[2], int64_t *start,
                  int64_t *count) {
    const double last = (double)size - 1;
    double low = bounds[0], high = bounds[1];
    if (rule == GW_BOUNDARY_WRAP && (low < 0 || high > last)) {
        low = 0;
        high = last;
    } else if (gw_boundary_period(rule, size) > 0) {
        low = fmin(low, 2 * last - bounds[1]);
        high = fmax(high, -bounds[0]);
    }
    *start = (int64_t)fmin(fmax(low, 0), last);
    *count = (int64_t)fmin(fmax(high, 0), last) + 1 - *start;
}

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const warping *work = operation;
    const gw_sampler *sampler = &work->plan->sampler;
    const gw_view matrices = matrices_of(work, &piece->kept);
    double bounds[3][2] = {{INFINITY, -INFINITY}, {INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
    (void)step;
    for (int64_t nth = 0; nth < gw_view_count(&matrices); nth++)
        add_bounds(sampler, nth_matrix(work, &matrices, nth), &piece->kept, bounds);
    for (int along = 3 - sampler->axes.count; along < 3; along++) {
        const int axis = axis_of(sampler, along);
        cover(sampler->work.border.rule[along], sampler->like.shape[axis], bounds[along],
              &piece->read.start[axis], &piece->read.shape[axis]);
    }
}

static gw_matrix shifted(const gw_sampler *sampler, gw_matrix matrix, const gw_piece *piece) {
    for (int along = 3 - sampler->axes.count; along < 3; along++)
        for (int row = 0; row < 4; row++)
            matrix.at[row][GW_W] +=
                matrix.at[row][along] * (double)piece->kept.start[axis_of(sampler, along)];
    for (int along = 3 - sampler->axes.count; along < 3; along++)
        for (int column = 0; column < 4; column++)
            matrix.at[along][column] -=
                matrix.at[GW_W][column] * (double)piece->read.start[axis_of(sampler, along)];
    return matrix;
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    warping *work = operation;
    gw_matrix_list list = work->plan->list;
    list.leading = matrices_of(work, &piece->kept);
    const int64_t count = gw_view_count(&list.leading);
    list.matrix = calloc(count, sizeof *list.matrix);
    if (!list.matrix)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld matrices", (long long)count);
    for (int64_t nth = 0; nth < count; nth++)
        list.matrix[nth] = shifted(&work->sampler, *nth_matrix(work, &list.leading, nth), piece);
    const gw_status status = gw_sampler_set_matrices(job, &work->sampler, &list, arrays->output);
    gw_matrix_list_release(&list);
    GW_TRY(status);
    GW_TRY(gw_sampler_stage(job, &work->sampler, arrays->input));
    return gw_sampler_warp(job, &work->sampler, arrays->output,
                           arrays->output[1].data ? &arrays->output[1] : NULL);
}

gw_status gw_warp_in_pieces(gw_job *job, gw_warp_plan *plan, const gw_piece_arrays *arrays,
                            bool *done) {
    const gw_sampler *whole = &plan->sampler;
    const gw_view *output = arrays->output;
    warping operation = {
        .plan = plan, .sampler = {.like = whole->like, .axes = whole->axes, .work = whole->work}};
    const gw_piecework work = {.operation = &operation,
                               .ndim = output->ndim,
                               .shape = output->shape,
                               .input_bytes = gw_element_size(whole->like.dtype),
                               .output_bytes = gw_element_size(output->dtype) +
                                               gw_traits_of(output[1].dtype).bytes,
                               .place = place_piece,
                               .run = run_piece};
    GW_TRY(gw_matrix_list_spread(&plan->list, output, &whole->axes, &operation.spread));
    GW_TRY(gw_pieces_cut(job, &whole->like, &work, &plan->pieces));
    *done = plan->pieces.count > 0;
    const gw_status status = *done ? gw_pieces_run(job, &work, &plan->pieces, arrays) : GW_OK;
    gw_sampler_release(&operation.sampler);
    return status;
}
