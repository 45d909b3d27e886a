/* Reading callers' matrices and offsets, and dealing them out to layers. */
#include "sample/sampler.h"

#include <stdlib.h>

gw_matrix gw_matrix_identity(void) {
    return (gw_matrix){{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}}};
}

static gw_status allocate_matrices(int64_t count, gw_matrix **matrices) {
    *matrices = calloc(gw_max(count, 1), sizeof **matrices);
    if (!*matrices)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for %lld matrices", (long long)count);
    return GW_OK;
}

/* Makes a list of identities with the shape of all but the view's last `own_axes` axes, and reads
 * the view's values, which the caller frees. */
static gw_status start_list(gw_context *context, const gw_view *view, int own_axes,
                            const gw_call *call, gw_matrix_list *list, double **values) {
    list->leading = gw_view_dense(NULL, GW_UINT8, view->ndim - own_axes, view->shape);
    const int64_t count = gw_view_count(&list->leading);
    GW_TRY(gw_view_read_doubles(context, list->name, view, call, values));
    for (int64_t i = 0, all = gw_view_count(view); i < all; i++)
        if (!isfinite((*values)[i]))
            return GW_FAIL(GW_ERROR_VALUE,
                           "%s holds %g in entry %lld of %lld; values must be finite", list->name,
                           (*values)[i], (long long)(i / (all / count)), (long long)count);
    GW_TRY(allocate_matrices(count, &list->matrix));
    for (int64_t i = 0; i < count; i++)
        list->matrix[i] = gw_matrix_identity();
    return GW_OK;
}

gw_status gw_matrix_list_read(gw_context *context, const gw_view *matrix, const gw_call *call,
                              gw_matrix_list *list) {
    GW_TRY(gw_view_check("matrix", matrix));
    const int64_t rows = matrix->ndim >= 2 ? matrix->shape[matrix->ndim - 2] : 0;
    const int64_t columns = matrix->ndim >= 2 ? matrix->shape[matrix->ndim - 1] : 0;
    if (columns < 3 || columns > 4 || rows < columns - 1 || rows > columns)
        return GW_FAIL(GW_ERROR_VALUE,
                       "matrix has shape %s; it must end in (2, 3) or (3, 3) for layers, or in "
                       "(3, 4) or (4, 4) for volumes",
                       gw_shape_text(matrix->ndim, matrix->shape).text);
    *list = (gw_matrix_list){.name = "matrix", .dims = (int)columns - 1};
    double *values = NULL;
    const gw_status status = start_list(context, matrix, 2, call, list, &values);
    const int first = 3 - list->dims;
    for (int64_t i = 0; status == GW_OK && i < gw_view_count(&list->leading) * rows; i++)
        memcpy(&list->matrix[i / rows].at[first + i % rows][first], values + i * columns,
               columns * sizeof *values);
    free(values);
    return status;
}

gw_status gw_matrix_list_from_offsets(gw_context *context, const gw_view *offsets,
                                      const gw_call *call, gw_matrix_list *list) {
    GW_TRY(gw_view_check("offsets", offsets));
    const int64_t dims = offsets->ndim >= 1 ? offsets->shape[offsets->ndim - 1] : 0;
    if (dims < 2 || dims > 3)
        return GW_FAIL(GW_ERROR_VALUE,
                       "offsets has shape %s; its last axis must hold (dy, dx) or (dz, dy, dx)",
                       gw_shape_text(offsets->ndim, offsets->shape).text);
    *list = (gw_matrix_list){.name = "offsets", .dims = (int)dims};
    double *values = NULL;
    const gw_status status = start_list(context, offsets, 1, call, list, &values);
    for (int64_t i = 0; status == GW_OK && i < gw_view_count(offsets); i++)
        list->matrix[i / dims].at[3 - dims + i % dims][GW_W] = -values[i];
    free(values);
    return status;
}

void gw_matrix_list_release(gw_matrix_list *list) {
    free(list->matrix);
    list->matrix = NULL;
}

void gw_matrix_list_to_pixels(gw_matrix_list *list, const int64_t input[2],
                              const int64_t output[2]) {
    for (int64_t i = 0; i < gw_view_count(&list->leading); i++) {
        double(*at)[4] = list->matrix[i].at;
        for (int row = GW_Y; row <= GW_W; row++) { /* u = (x + 0.5) / n in the output */
            at[row][GW_Y] /= (double)output[0];
            at[row][GW_X] /= (double)output[1];
            at[row][GW_W] += (at[row][GW_Y] + at[row][GW_X]) / 2;
        }
        for (int row = GW_Y; row <= GW_X; row++) /* x = u * n - 0.5 in the input */
            for (int column = GW_Y; column <= GW_W; column++)
                at[row][column] =
                    at[row][column] * (double)input[row - GW_Y] - at[GW_W][column] / 2;
    }
}

/* What back ends need to know of all the matrices to choose a kernel and its tiles. */
static void survey(const gw_matrix_list *list, const int64_t size[3], gw_matrices *matrices) {
    bool near = true;
    for (int64_t i = 0; i < gw_view_count(&list->leading); i++) {
        const gw_matrix *matrix = &list->matrix[i];
        matrices->projective |= matrix->at[GW_W][GW_W] != 1;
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
    const gw_view own =
        gw_view_dense(list->matrix, GW_UINT8, list->leading.ndim, list->leading.shape);
    if (gw_view_broadcast(list->name, &own, layers.ndim, layers.shape, spread) != GW_OK)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s has leading shape %s, which does not broadcast to the layers' shape %s",
                       list->name, gw_shape_text(list->leading.ndim, list->leading.shape).text,
                       gw_shape_text(layers.ndim, layers.shape).text);
    return GW_OK;
}

gw_status gw_sampler_set_matrices(const gw_job *job, gw_sampler *sampler,
                                  const gw_matrix_list *list, const gw_view *output) {
    gw_view spread;
    GW_TRY(gw_matrix_list_spread(list, output, &sampler->axes, &spread));
    if (gw_view_count(output) == 0)
        return GW_OK;
    gw_matrices *matrices = &sampler->work.matrices;
    *matrices = (gw_matrices){.first = list->matrix[0], .layers_each = 1};
    int64_t size[3] = {1, 1, 1};
    for (int i = 0; i < list->dims; i++)
        size[3 - list->dims + i] = output->shape[sampler->axes.index[i]];
    survey(list, size, matrices);
    while (spread.ndim > 0 && spread.strides[spread.ndim - 1] == 0)
        matrices->layers_each *= spread.shape[--spread.ndim];
    if (spread.ndim == 0)
        return GW_OK;
    GW_TRY(upload_table(job, list, &spread, &sampler->matrices));
    matrices->table = sampler->matrices.data;
    return GW_OK;
}
