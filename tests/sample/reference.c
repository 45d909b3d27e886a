#include "reference.h"

#include <gridwave/support.h>
#include <math.h>
#include <stdlib.h>

const test_target HOST = {.device = {GW_DEVICE_CPU, 0}};

double reference_weight(gw_filter filter, double distance) {
    const double d = fabs(distance);
    if (filter == GW_FILTER_NEAREST)
        return distance > -0.5 && distance <= 0.5;
    if (filter == GW_FILTER_LINEAR)
        return fmax(1 - d, 0);
    if (filter == GW_FILTER_LANCZOS3)
        return d >= 3 || d == rint(d) ? d == 0
                                      : 3 * sin(M_PI * d) * sin(M_PI * d / 3) / pow(M_PI * d, 2);
    if (d <= 1)
        return (1.5 * d - 2.5) * d * d + 1;
    return d < 2 ? -0.5 * (d - 1) * (d - 2) * (d - 2) : 0;
}

/* A position that means the same and is near enough to walk to. */
static double bring_near(double position, gw_boundary rule, int64_t n) {
    if (rule == GW_BOUNDARY_CONSTANT || rule == GW_BOUNDARY_CLAMP)
        return fmin(fmax(position, -9), (double)n + 9);
    return fmod(position, (double)(rule == GW_BOUNDARY_REFLECT101 && n > 1 ? 2 * n - 2 : 2 * n));
}

static double sum_taps(const reference *from, int64_t layer, const double *position, int axis,
                       int64_t cell) {
    if (axis == from->dims)
        return from->values[layer_index(from, from->size, layer, cell)];
    const int64_t n = from->size[axis];
    const double at = bring_near(position[axis], from->rule[axis], n);
    double sum = 0;
    for (int64_t tap = (int64_t)floor(at) - 1; tap <= (int64_t)floor(at) + 2; tap++) {
        const double weight = reference_weight(from->filter, (double)tap - at);
        if (weight == 0)
            continue;
        const int64_t index = test_boundary_index(from->rule[axis], tap, n);
        sum += weight * (index < 0 ? from->fill
                                   : sum_taps(from, layer, position, axis + 1, cell * n + index));
    }
    return sum;
}

/* ---- Splines and Lanczos, as a weight for every cell of an axis ---- */

enum {
    SPLINE_REACH = 45,
    LONGEST_AXIS = 200
};

/* As a sum of truncated powers. */
static double basis_spline(int order, double distance) {
    double sum = 0, factor = 1 / tgamma(order + 1);
    for (int k = 0; k <= order / 2; k++) {
        sum += factor * pow(fmax((order + 1) / 2.0 - k - fabs(distance), 0), order);
        factor *= -(order + 1.0 - k) / (k + 1);
    }
    return sum;
}

/* The coefficients of the spline through a 1 among zeros, by Gauss-Seidel sweeps. */
static const double *impulse_coefficients(int order) {
    static double solved[6][2 * SPLINE_REACH + 5];
    double *c = solved[order] + SPLINE_REACH + 2;
    if (c[0] != 0)
        return c;
    const double b[] = {basis_spline(order, 0), basis_spline(order, 1), basis_spline(order, 2)};
    for (int sweep = 0; sweep < 400; sweep++)
        for (int i = -SPLINE_REACH; i <= SPLINE_REACH; i++)
            c[i] = ((i == 0) - b[1] * (c[i - 1] + c[i + 1]) - b[2] * (c[i - 2] + c[i + 2])) / b[0];
    return c;
}

/* shares[0] is the fill's, and the cells' follow. */
static void share_out(const reference *from, int axis, double at, double *shares) {
    const int order = 2 + (int)from->filter - GW_FILTER_SPLINE2;
    const bool spline = from->filter != GW_FILTER_LANCZOS3;
    const double one = 1, *c = spline ? impulse_coefficients(order) : &one;
    const int64_t n = from->size[axis], cell = (int64_t)floor(at), reach = spline * SPLINE_REACH;
    double weights[6], sum = 0;
    assert_true(n <= LONGEST_AXIS);
    for (int i = 0; i < 6; i++) {
        const double distance = at - (double)(cell + i - 2);
        weights[i] =
            spline ? basis_spline(order, distance) : reference_weight(from->filter, distance);
        sum += weights[i];
    }
    for (int64_t tap = cell - 2 - reach; tap <= cell + 3 + reach; tap++) {
        double *share = &shares[1 + gw_max(test_boundary_index(from->rule[axis], tap, n), -1)];
        for (int i = 0; i < 6; i++)
            if (llabs(cell + i - 2 - tap) <= reach)
                *share += weights[i] / sum * c[cell + i - 2 - tap];
    }
}

static double sum_shares(const reference *from, int64_t layer, double shares[3][LONGEST_AXIS + 1],
                         int axis, int64_t cell) {
    if (axis == from->dims || axis == 3)
        return from->values[layer_index(from, from->size, layer, cell)];
    double sum = shares[axis][0] * from->fill;
    for (int64_t i = 0; i < from->size[axis]; i++)
        sum += shares[axis][1 + i] *
               sum_shares(from, layer, shares, axis + 1, cell * from->size[axis] + i);
    return sum;
}

/* For finite values and fill. */
static double sample_widely(const reference *from, int64_t layer, const double *position) {
    double shares[3][LONGEST_AXIS + 1] = {{0}};
    for (int axis = 0; axis < from->dims; axis++)
        share_out(from, axis, position[axis], shares[axis]);
    return sum_shares(from, layer, shares, 0, 0);
}

double reference_sample(const reference *from, int64_t layer, const double *position) {
    for (int axis = 0; axis < from->dims; axis++)
        if (!isfinite(position[axis]))
            return from->fill;
    if (from->filter > GW_FILTER_CUBIC)
        return sample_widely(from, layer, position);
    return layer < 0 || layer >= from->layers ? from->fill : sum_taps(from, layer, position, 0, 0);
}

/* The weighted mean over the axes from `axis` on. */
static double resized(const reference *from, const int64_t *size, int64_t layer,
                      const int64_t *cell, int axis, int64_t index) {
    if (axis == from->dims || axis == 3)
        return from->values[layer_index(from, from->size, layer, index)];
    const int64_t n = from->size[axis], m = size[axis];
    const int64_t centre = (2 * cell[axis] + 1) * n - m; /* in units of 1 / (2 * m) cells */
    const int64_t width = 2 * (from->filter == GW_FILTER_NEAREST || m > n ? m : n);
    double sum = 0, total = 0;
    for (int64_t tap = (centre - 2 * width) / (2 * m) - 1;
         tap <= (centre + 2 * width) / (2 * m) + 1; tap++) {
        const double weight =
            reference_weight(from->filter, (double)(2 * m * tap - centre) / (double)width);
        if (weight != 0)
            sum += weight * resized(from, size, layer, cell, axis + 1,
                                    index * n + test_boundary_index(GW_BOUNDARY_CLAMP, tap, n));
        total += weight;
    }
    return sum / total;
}

double reference_resize(const reference *from, const int64_t *size, int64_t layer,
                        const int64_t *cell) {
    return resized(from, size, layer, cell, 0, 0);
}

void reference_position(const double *matrix, int rows, int dims, const int64_t *cell,
                        double *position) {
    double sums[4] = {1, 1, 1, 1};
    for (int row = 0; row < rows; row++) {
        sums[row] = matrix[row * (dims + 1) + dims];
        for (int column = 0; column < dims; column++)
            sums[row] += matrix[row * (dims + 1) + column] * (double)cell[column];
    }
    for (int axis = 0; axis < dims; axis++)
        position[axis] = sums[axis] / sums[dims];
}

int64_t cell_count(int dims, const int64_t *size) {
    return size[0] * size[1] * (dims == 3 ? size[2] : 1);
}

void cell_at(int dims, const int64_t *size, int64_t index, int64_t *cell) {
    for (int axis = dims - 1; axis >= 0; axis--) {
        cell[axis] = index % size[axis];
        index /= size[axis];
    }
}

reference random_reference(test_random *random, int dims, int64_t longest) {
    static const double FILLS[] = {0, 0, 7, 7, -2.5, NAN};
    reference made = {.dims = dims};
    made.layers = test_integer(random, 1, 5);
    made.interleaved = test_integer(random, 0, 2) == 0;
    made.filter = (gw_filter)test_integer(random, GW_FILTER_NEAREST, GW_FILTER_CUBIC);
    made.fill = FILLS[test_integer(random, 0, 5)];
    for (int axis = 0; axis < dims; axis++) {
        made.size[axis] = test_side(random, longest);
        made.rule[axis] =
            axis > 0 && test_integer(random, 0, 1) ? made.rule[0] : test_boundary(random);
    }
    return made;
}

gw_sample_options options_for(const reference *from) {
    gw_sample_options options = {
        .size = sizeof options, .filter = from->filter, .fill = from->fill};
    for (int axis = 0; axis < from->dims; axis++)
        options.boundary[axis] = from->rule[axis];
    if (from->interleaved)
        options.axes = (gw_axes){from->dims, {0, 1, 2}};
    return options;
}

test_array make_layers(const test_target *target, const reference *like, const int64_t *size,
                       gw_dtype dtype, test_layout layout) {
    int64_t shape[4];
    shape[like->interleaved ? like->dims : 0] = like->layers;
    for (int axis = 0; axis < like->dims; axis++)
        shape[axis + !like->interleaved] = size[axis];
    return test_array_make(target, dtype, like->dims + 1, shape, layout);
}

int64_t layer_index(const reference *like, const int64_t *size, int64_t layer, int64_t cell) {
    return like->interleaved ? cell * like->layers + layer
                             : layer * cell_count(like->dims, size) + cell;
}

gw_dtype usual_dtype(test_random *random) {
    static const gw_dtype USUAL[] = {GW_FLOAT32, GW_FLOAT32, GW_UINT8,
                                     GW_UINT16,  GW_INT16,   GW_FLOAT64};
    const int64_t pick = test_integer(random, 0, 7);
    return pick < 6 ? USUAL[pick] : test_dtype(random);
}

gw_dtype output_dtype(test_random *random, gw_dtype input) {
    const int64_t pick = test_integer(random, 0, 5);
    return pick < 3 ? gw_dtype_result(input) : pick < 5 ? input : test_dtype(random);
}

void check_value(double got, double wanted, double slack, gw_dtype dtype, int round,
                 int64_t index) {
    const double low = test_stored(wanted - slack, dtype),
                 high = test_stored(wanted + slack, dtype);
    if (isnan(low) ? !isnan(got) : !(got >= low && got <= high))
        fail_msg("round %d, %s cell %lld: %.17g, not %.17g", round, gw_dtype_name(dtype),
                 (long long)index, got, wanted);
}

double slack_for(gw_dtype input, gw_dtype output) {
    return gw_dtype_result(input) == GW_FLOAT64 || gw_dtype_result(output) == GW_FLOAT64 ? 1e-8
                                                                                         : 3e-4;
}
