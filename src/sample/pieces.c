/* Warps in pieces. A box of the output reads the box around the images of its corners, through
 * matrices that are shifted to the two boxes. */
#include "sample/sampler.h"

#include <stdlib.h>

typedef struct warping {
    const gw_warp_plan *plan;
    const gw_matrix_list *list;
    int reach;
    gw_view spread;     /* from gw_matrix_list_spread() */
    gw_sampler sampler; /* of the piece at work, with buffers of its own */
} warping;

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
    return &work->list->matrix[gw_stack_layer(&places, nth) - (char *)work->spread.data];
}

gw_piece_box gw_sampler_box(const gw_sampler *sampler, const gw_region *region) {
    gw_piece_box made = {.size = {1, 1, 1}};
    for (int along = 3 - sampler->axes.count; along < 3; along++) {
        made.start[along] = region->start[gw_sampler_axis(sampler, along)];
        made.size[along] = region->shape[gw_sampler_axis(sampler, along)];
    }
    return made;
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

void gw_sampler_cover(const gw_sampler *sampler, double bounds[3][2], int reach, gw_region *read) {
    for (int along = 3 - sampler->axes.count; along < 3; along++) {
        const int axis = gw_sampler_axis(sampler, along);
        const double wider[] = {bounds[along][0] - reach, bounds[along][1] + reach};
        const bool wraps = sampler->work.limit[along] == GW_LIMIT_WRAP;
        cover(wraps ? GW_BOUNDARY_WRAP : sampler->work.border.rule[along],
              sampler->like.shape[axis], wider, &read->start[axis], &read->shape[axis]);
    }
}

gw_piecework gw_sampler_piecework(const gw_sampler *whole, const gw_piece_arrays *arrays,
                                  gw_sampler *own, int *reach) {
    const gw_view *output = arrays->output;
    const gw_interpolant filter = whole->work.filter;
    const gw_dtype real = gw_sampler_real(whole, output);
    /* The scratch stands for the margin of a spline's coefficients. */
    const int coefficient_bytes = gw_prefilter_cell_bytes(&whole->work, real) *
                                  (gw_dtype_is_complex(whole->like.dtype) ? 2 : 1);
    *reach = (int)gw_max(filter.taps / 2, 2) + 1 + gw_prefilter_reach(filter, real);
    *own = (gw_sampler){.like = whole->like,
                        .axes = whole->axes,
                        .work = whole->work,
                        .imaginary_fill = whole->imaginary_fill};
    return (gw_piecework){.ndim = output->ndim,
                          .shape = output->shape,
                          .input_bytes = gw_element_size(whole->like.dtype) + coefficient_bytes,
                          .scratch_bytes = coefficient_bytes,
                          .output_bytes =
                              gw_element_size(output->dtype) + gw_traits_of(output[1].dtype).bytes};
}

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const warping *work = operation;
    const gw_sampler *sampler = &work->plan->sampler;
    const gw_view matrices = matrices_of(work, &piece->kept);
    double bounds[3][2] = {{INFINITY, -INFINITY}, {INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
    (void)step;
    const gw_piece_box kept = gw_sampler_box(sampler, &piece->kept);
    for (int64_t nth = 0; nth < gw_view_count(&matrices); nth++)
        gw_matrix_add_bounds(nth_matrix(work, &matrices, nth), kept.start, kept.size, bounds);
    gw_sampler_cover(sampler, bounds, work->reach, &piece->read);
}

static gw_matrix shifted(const gw_sampler *sampler, gw_matrix matrix, const gw_piece *piece) {
    matrix = gw_matrix_from_origin(matrix, gw_sampler_box(sampler, &piece->kept).start);
    for (int along = 3 - sampler->axes.count; along < 3; along++)
        for (int column = 0; column < 4; column++)
            matrix.at[along][column] -= matrix.at[GW_W][column] *
                                        (double)piece->read.start[gw_sampler_axis(sampler, along)];
    return matrix;
}

/* Positions along each axis are rounded as the whole's are. */
static void shift_axis_maps(warping *work, const gw_matrix *whole, const gw_piece *piece) {
    gw_matrices *matrices = &work->sampler.work.matrices;
    const gw_piece_box kept = gw_sampler_box(&work->sampler, &piece->kept),
                       read = gw_sampler_box(&work->sampler, &piece->read);
    matrices->diagonal &= gw_matrix_by_axes(whole, matrices->along);
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        matrices->along[axis].before += (double)kept.start[axis];
        matrices->along[axis].origin = read.start[axis];
    }
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    warping *work = operation;
    gw_matrix_list list = *work->list;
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
    shift_axis_maps(work, nth_matrix(work, &list.leading, 0), piece);
    GW_TRY(gw_sampler_stage(job, &work->sampler, arrays->input));
    return gw_sampler_warp(job, &work->sampler, arrays->output,
                           arrays->output[1].data ? &arrays->output[1] : NULL);
}

gw_status gw_warp_in_pieces(gw_job *job, gw_warp_plan *plan, const gw_matrix_list *list,
                            const gw_piece_arrays *arrays, bool *done) {
    const gw_sampler *whole = &plan->sampler;
    warping operation = {.plan = plan, .list = list};
    gw_piecework work = gw_sampler_piecework(whole, arrays, &operation.sampler, &operation.reach);
    work.operation = &operation;
    work.place = place_piece;
    work.run = run_piece;
    GW_TRY(gw_matrix_list_spread(list, arrays->output, &whole->axes, &operation.spread));
    GW_TRY(gw_pieces_cut(job, &whole->like, &work, &plan->pieces));
    *done = plan->pieces.count > 0;
    const gw_status status = *done ? gw_pieces_run(job, &work, &plan->pieces, arrays) : GW_OK;
    gw_sampler_release(&operation.sampler);
    return status;
}
