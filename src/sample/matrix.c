/* Reading callers' matrices and offsets, and dealing them out to layers. */
#include "sample/cuda/gpu.h"
#include "sample/sampler.h"

#include <stdlib.h>

gw_matrix gw_matrix_from_origin(gw_matrix matrix, const int64_t origin[3]) {
    for (int row = 0; row < 4; row++)
        for (int axis = GW_Z; axis <= GW_X; axis++)
            matrix.at[row][GW_W] += matrix.at[row][axis] * (double)origin[axis];
    return matrix;
}

void gw_matrix_add_bounds(const gw_matrix *matrix, const int64_t start[3], const int64_t size[3],
                          double bounds[3][2]) {
    double first_w = 0;
    for (int corner = 0; corner < 8; corner++) {
        double at[3];
        for (int axis = GW_Z; axis <= GW_X; axis++)
            at[axis] = (double)(start[axis] + (corner >> axis & 1) * (size[axis] - 1));
        const double w = gw_matrix_row(matrix, GW_W, at[GW_Z], at[GW_Y], at[GW_X]);
        first_w = corner == 0 ? w : first_w;
        for (int axis = GW_Z; axis <= GW_X; axis++) {
            const double position = gw_matrix_row(matrix, axis, at[GW_Z], at[GW_Y], at[GW_X]) / w;
            const bool bounded = w * first_w > 0 && isfinite(position);
            bounds[axis][0] = bounded ? fmin(bounds[axis][0], position) : -INFINITY;
            bounds[axis][1] = bounded ? fmax(bounds[axis][1], position) : INFINITY;
        }
    }
}

static const char *name_of(bool are_offsets) {
    return are_offsets ? "offsets" : "matrix";
}

static gw_status allocate_matrices(int64_t count, gw_matrix **matrices) {
    *matrices = calloc(gw_max(count, 1), sizeof **matrices);
    if (!*matrices)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld matrices", (long long)count);
    return GW_OK;
}

gw_status gw_matrix_list_form(const gw_view *given, bool are_offsets, gw_matrix_list *list) {
    GW_TRY(gw_view_check_form(name_of(are_offsets), given));
    const int64_t rows = given->ndim >= 2 ? given->shape[given->ndim - 2] : 0;
    const int64_t columns = given->ndim >= 1 ? given->shape[given->ndim - 1] : 0;
    if (are_offsets && (columns < 2 || columns > 3))
        return GW_FAIL(GW_ERROR_VALUE,
                       "offsets has shape %s; its last axis must hold (dy, dx) or (dz, dy, dx)",
                       gw_shape_text(given->ndim, given->shape).text);
    const bool line = rows == 1 && columns == 2;
    if (!are_offsets && !line &&
        (columns < 3 || columns > 4 || rows < columns - 1 || rows > columns))
        return GW_FAIL(GW_ERROR_VALUE,
                       "matrix has shape %s; it must end in (2, 3) or (3, 3) for layers, in "
                       "(3, 4) or (4, 4) for volumes, or in (1, 2) for lines",
                       gw_shape_text(given->ndim, given->shape).text);
    *list = (gw_matrix_list){
        .are_offsets = are_offsets,
        .dims = (int)columns - !are_offsets,
        .leading = gw_view_dense(NULL, GW_UINT8, given->ndim - 1 - !are_offsets, given->shape)};
    return GW_OK;
}

/* `values` holds `all` numbers, the same share for each matrix. */
static gw_status fill_list(gw_matrix_list *list, const double *values, int64_t all) {
    const int64_t count = gw_view_count(&list->leading);
    const int columns = list->dims + !list->are_offsets, each = (int)(all / gw_max(count, 1));
    GW_TRY(allocate_matrices(count, &list->matrix));
    for (int64_t nth = 0; nth < count; nth++) {
        list->matrix[nth] = gw_matrix_identity();
        for (int i = 0; i < each; i++, values++) {
            if (!isfinite(*values))
                return GW_FAIL(
                    GW_ERROR_VALUE, "%s holds %g in entry %lld of %lld; values must be finite",
                    name_of(list->are_offsets), *values, (long long)nth, (long long)count);
            gw_matrix_set(&list->matrix[nth], list->dims, list->are_offsets, i / columns,
                          i % columns, *values);
        }
    }
    return GW_OK;
}

gw_status gw_matrix_list_read(gw_context *context, const gw_view *given, bool are_offsets,
                              const gw_call *call, gw_matrix_list *list) {
    double *values;
    GW_TRY(gw_matrix_list_form(given, are_offsets, list));
    GW_TRY(gw_view_read_doubles(context, name_of(are_offsets), given, call, &values));
    const gw_status status = fill_list(list, values, gw_view_count(given));
    free(values);
    return status;
}

bool gw_matrix_list_equal(const gw_matrix_list *a, const gw_matrix_list *b) {
    const gw_view *form = &a->leading;
    /* The same bits give the same results, which is all that is asked. */
    return a->matrix && b->matrix && form->ndim == b->leading.ndim &&
           memcmp(form->shape, b->leading.shape, form->ndim * sizeof *form->shape) == 0 &&
           memcmp((const char *)a->matrix, (const char *)b->matrix,
                  gw_view_count(form) * sizeof *a->matrix) == 0;
}

void gw_matrix_list_release(gw_matrix_list *list) {
    free(list->matrix);
    list->matrix = NULL;
}

/* What back ends need to know of all the matrices to choose a kernel and its tiles. */
static void survey(const gw_matrix_list *list, const int64_t size[3], gw_matrices *matrices) {
    bool near = true, level = true;
    for (int64_t i = 0; i < gw_view_count(&list->leading); i++) {
        const gw_matrix *matrix = &list->matrix[i];
        matrices->projective |= matrix->at[GW_W][GW_W] != 1;
        for (int column = GW_Z; column <= GW_W; column++)
            level &= matrix->at[GW_Z][column] == (column == GW_Z);
        for (int row = GW_Z; row <= GW_X; row++) {
            double reach = fabs(matrix->at[row][GW_W]);
            for (int column = GW_Z; column <= GW_X; column++) {
                const double slope = fabs(matrix->at[row][column]);
                matrices->steepest[row][column] = fmax(matrices->steepest[row][column], slope);
                reach += slope * (double)(size[column] + GW_TILE_OVERHANG);
            }
            near &= reach < GW_BOUNDED_REACH;
            matrices->projective |= matrix->at[GW_W][row] != 0;
        }
    }
    matrices->bounded = near && !matrices->projective;
    matrices->keeps_planes = level && !matrices->projective;
}

/* A scaling that aligns the outer edges is taken about those, as SciPy's zoom is: the rounding of
 * its positions decides the nearest filter's ties. */
bool gw_matrix_by_axes(const gw_matrix *matrix, gw_axis_map along[3]) {
    bool diagonal = matrix->at[GW_W][GW_W] == 1;
    for (int row = GW_Z; row <= GW_X; row++) {
        const double scale = matrix->at[row][row], offset = matrix->at[row][GW_W];
        const bool by_edges = offset == (scale - 1) / 2;
        along[row] = (gw_axis_map){by_edges ? 0.5 : 0, scale, by_edges ? -0.5 : offset, 0};
        for (int other = GW_Z; other <= GW_W; other++)
            diagonal &= other == row || matrix->at[other][row] == 0;
    }
    return diagonal;
}

/* `spread` is the list's shape broadcast to the layers', with strides in matrices. */
static gw_status upload_table(const gw_job *job, const gw_matrix_list *list, const gw_view *spread,
                              gw_buffer *buffer) {
    const int64_t count = gw_view_count(spread);
    const gw_stack places = gw_stack_from_view(spread, &(gw_axes){0});
    gw_matrix *table;
    GW_TRY(allocate_matrices(count, &table));
    for (int64_t i = 0; i < count; i++)
        table[i] = list->matrix[gw_stack_layer(&places, i) - places.data];
    const gw_status status = gw_buffer_fill(job, buffer, table, count * (int64_t)sizeof *table);
    free(table);
    return status;
}

gw_status gw_matrix_list_spread(const gw_matrix_list *list, const gw_view *output,
                                const gw_axes *axes, gw_view *spread) {
    const gw_view layers = gw_layers_shape(output, axes);
    const char *name = name_of(list->are_offsets);
    const gw_view own = /* only distances from its start count, so any address will do */
        gw_view_dense(list, GW_UINT8, list->leading.ndim, list->leading.shape);
    if (gw_view_broadcast(name, &own, layers.ndim, layers.shape, spread) != GW_OK)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has leading shape %s, which does not broadcast to the layers' shape %s",
                       name, gw_shape_text(list->leading.ndim, list->leading.shape).text,
                       gw_shape_text(layers.ndim, layers.shape).text);
    return GW_OK;
}

int64_t gw_drop_shared_axes(gw_view *spread) {
    int64_t layers = 1;
    while (spread->ndim > 0 && spread->strides[spread->ndim - 1] == 0)
        layers *= spread->shape[--spread->ndim];
    return layers;
}

gw_status gw_sampler_set_matrices(const gw_job *job, gw_sampler *sampler,
                                  const gw_matrix_list *list, const gw_view *output) {
    gw_view spread;
    GW_TRY(gw_matrix_list_spread(list, output, &sampler->axes, &spread));
    if (gw_view_count(output) == 0)
        return GW_OK;
    gw_matrices *matrices = &sampler->work.matrices;
    *matrices =
        (gw_matrices){.first = list->matrix[0], .layers_each = gw_drop_shared_axes(&spread)};
    int64_t size[3] = {1, 1, 1};
    for (int i = 0; i < list->dims; i++)
        size[3 - list->dims + i] = output->shape[sampler->axes.index[i]];
    survey(list, size, matrices);
    matrices->diagonal =
        spread.ndim == 0 && matrices->bounded && gw_matrix_by_axes(list->matrix, matrices->along);
    if (spread.ndim == 0)
        return GW_OK;
    GW_TRY(upload_table(job, list, &spread, &sampler->matrices));
    matrices->table = sampler->matrices.data;
    return GW_OK;
}

#if GW_CUDA
/* Nothing is known of the values, so the kernels that take any matrix will run. */
gw_status gw_sampler_queue_matrices(const gw_job *job, gw_sampler *sampler,
                                    const gw_matrix_list *list, const gw_view *given,
                                    const gw_view *output) {
    gw_view spread, each = *given;
    GW_TRY(gw_matrix_list_spread(list, output, &sampler->axes, &spread));
    const int added = spread.ndim - list->leading.ndim;
    const int64_t layers_each = gw_drop_shared_axes(&spread);
    gw_axes own = {.count = given->ndim - list->leading.ndim};
    each.ndim = spread.ndim + own.count;
    for (int axis = 0; axis < spread.ndim; axis++) {
        each.shape[axis] = spread.shape[axis];
        each.strides[axis] =
            axis >= added && spread.strides[axis] ? given->strides[axis - added] : 0;
    }
    for (int i = 0; i < own.count; i++) {
        own.index[i] = spread.ndim + i;
        each.shape[own.index[i]] = given->shape[list->leading.ndim + i];
        each.strides[own.index[i]] = given->strides[list->leading.ndim + i];
    }
    const gw_stack stack = gw_stack_from_view(&each, &own);
    GW_TRY(gw_buffer_reserve(job, &sampler->matrices, stack.layers, sizeof(gw_matrix)));
    sampler->work.matrices = (gw_matrices){.table = sampler->matrices.data,
                                           .layers_each = layers_each,
                                           .projective = stack.size[GW_Y] > list->dims};
    return gw_sample_load_matrices(job, &stack, list->dims, list->are_offsets,
                                   sampler->matrices.data);
}
#endif
