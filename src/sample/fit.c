/* gw_warp_fit(): the box of outputs that holds all of the input. */
#include "sample/sampler.h"

/* A corner this near a whole cell is on it, so that rounding adds no row. */
static const double ON_CELL = 1e-6;

/* Gauss-Jordan elimination with partial pivoting. False for a singular matrix. */
static bool invert(gw_matrix matrix, gw_matrix *inverse) {
    *inverse = gw_matrix_identity();
    gw_matrix *both[] = {&matrix, inverse};
    for (int column = 0; column < 4; column++) {
        int pivot = column;
        for (int row = column + 1; row < 4; row++)
            pivot = fabs(matrix.at[row][column]) > fabs(matrix.at[pivot][column]) ? row : pivot;
        const double largest = matrix.at[pivot][column];
        if (largest == 0)
            return false;
        for (int i = 0; i < 8; i++) {
            double(*at)[4] = both[i / 4]->at;
            const double scaled = at[pivot][i % 4] / largest;
            at[pivot][i % 4] = at[column][i % 4];
            at[column][i % 4] = scaled;
        }
        for (int row = 0; row < 4; row++) {
            const double factor = row == column ? 0 : matrix.at[row][column];
            for (int i = 0; i < 8; i++)
                both[i / 4]->at[row][i % 4] -= factor * both[i / 4]->at[column][i % 4];
        }
    }
    return true;
}

/* Widens `bounds` to the outputs that read the corners of an input of `size` cells. */
static gw_status add_corners(const gw_matrix_list *list, int64_t nth, const int64_t size[3],
                             double bounds[3][2]) {
    gw_matrix inverse;
    gw_region input = {0};
    memcpy(input.shape, size, 3 * sizeof *size);
    if (!invert(list->matrix[nth], &inverse))
        return GW_FAIL(GW_ERROR_VALUE, "shape is fit, but matrix %lld is singular; give the sizes",
                       (long long)nth);
    gw_matrix_add_bounds(&inverse, input.start, input.shape, bounds);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        if (!(bounds[axis][0] > -0x1p50 && bounds[axis][1] < 0x1p50))
            return GW_FAIL(GW_ERROR_VALUE,
                           "shape is fit, but matrix %lld sends part of the input to infinity; "
                           "give the sizes",
                           (long long)nth);
    return GW_OK;
}

static gw_status fit(const gw_matrix_list *list, const gw_view *input, const gw_axes *given,
                     int64_t rows, int64_t *sizes, double *fitted) {
    gw_axes axes;
    GW_TRY(gw_axes_for_positions(given, input->ndim, list->dims, &axes));
    const gw_stack stack = gw_stack_from_view(input, &axes);
    const int64_t count = gw_view_count(&list->leading);
    const bool empty = count == 0 || stack.size[GW_Z] * stack.size[GW_Y] * stack.size[GW_X] == 0;
    const int first = 3 - list->dims;
    double bounds[3][2] = {{INFINITY, -INFINITY}, {INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
    int64_t origin[3] = {0};
    for (int64_t nth = 0; nth < count && !empty; nth++)
        GW_TRY(add_corners(list, nth, stack.size, bounds));
    for (int axis = first; axis <= GW_X; axis++) {
        origin[axis] = empty ? 0 : (int64_t)floor(bounds[axis][0] + ON_CELL);
        sizes[axis - first] =
            empty ? 0 : (int64_t)ceil(bounds[axis][1] - ON_CELL) + 1 - origin[axis];
    }
    for (int64_t nth = 0; nth < count; nth++) {
        const gw_matrix moved = gw_matrix_from_origin(list->matrix[nth], origin);
        for (int row = 0; row < rows; row++, fitted += list->dims + 1)
            memcpy(fitted, &moved.at[first + row][first], (list->dims + 1) * sizeof *fitted);
    }
    return GW_OK;
}

gw_status gw_warp_fit(gw_context *context, const gw_view *input, const gw_view *matrix,
                      const gw_axes *axes, int64_t sizes[GW_MAX_SPATIAL_AXES], double *fitted,
                      const gw_call *call) {
    gw_matrix_list list = {0};
    GW_TRY(gw_data_check_form("input", input));
    GW_REQUIRE(sizes);
    GW_REQUIRE(fitted);
    gw_status status = gw_matrix_list_read(context, matrix, false, call, &list);
    if (status == GW_OK)
        status = fit(&list, input, axes, matrix->shape[matrix->ndim - 2], sizes, fitted);
    gw_matrix_list_release(&list);
    return status;
}
