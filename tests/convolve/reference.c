#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PRODUCTS = 1500000, /* that one check computes */
    LONGEST_KERNEL = 9000
};

static int64_t product(int count, const int64_t *sizes) {
    int64_t cells = 1;
    for (int i = 0; i < count; i++)
        cells *= sizes[i];
    return cells;
}

/* ---- Problems ---- */

static void draw_taps(test_random *random, problem *task) {
    const int axes = task->options.axes.count;
    const int64_t count = product(axes, task->kernel_shape);
    task->taps = test_allocate(count, sizeof(double));
    for (int64_t i = 0; i < count; i++)
        task->taps[i] = task->separable ? 1 : i % 7 == 3 ? 0 : test_uniform(random, 0.1, 1);
    for (int axis = 0; axis < axes && task->separable; axis++) {
        const int64_t size = task->kernel_shape[axis];
        const int64_t run = product(axes - axis - 1, task->kernel_shape + axis + 1);
        for (int64_t j = 0; j < size; j++) {
            const double factor = j % 7 == 3 ? 0 : test_uniform(random, 0.1, 1);
            for (int64_t start = j * run; start < count; start += size * run)
                for (int64_t i = 0; i < run; i++)
                    task->taps[start + i] *= factor;
        }
    }
}

problem problem_make(test_random *random, int ndim, const int64_t *shape, int kernel_ndim,
                     const int64_t *kernel_shape, gw_boundary rule, bool separable) {
    problem task = {.ndim = ndim,
                    .separable = separable,
                    .options = {.size = sizeof task.options,
                                .axes = {.count = kernel_ndim},
                                .anchor = {.kind = GW_ANCHOR_INDEX, .count = kernel_ndim}}};
    memcpy(task.shape, shape, ndim * sizeof *shape);
    for (int i = 0; i < kernel_ndim; i++) {
        task.kernel_shape[i] = kernel_shape[i];
        task.options.axes.index[i] = ndim - kernel_ndim + i;
        task.options.anchor.index[i] = kernel_shape[i] / 2;
        task.options.boundary[i] = rule;
    }
    draw_taps(random, &task);
    return task;
}

static void shuffle_axes(test_random *random, problem *task) {
    int order[GW_MAX_AXES] = {0};
    for (int i = 0; i < task->ndim; i++) {
        const int64_t j = test_integer(random, 0, i);
        order[i] = order[j];
        order[j] = i;
    }
    memcpy(task->options.axes.index, order, sizeof order);
}

problem problem_random(test_random *random, int64_t cells) {
    const int axes = (int)test_integer(random, 1, 3), ndim = axes + (int)test_integer(random, 0, 2);
    const int64_t longest_kernel[] = {0, 150, 20, 8};
    int64_t shape[GW_MAX_AXES], kernel_shape[GW_MAX_SPATIAL_AXES];
    for (int axis = ndim - 1; axis >= 0; axis--) {
        const double even = pow((double)cells, 1.0 / (axis + 1));
        shape[axis] = test_side(random, (int64_t)fmax(1, axis ? 2.5 * even : even));
        cells /= shape[axis];
    }
    for (int i = 0; i < axes; i++)
        kernel_shape[i] = test_side(random, longest_kernel[axes]);
    problem task = problem_make(random, ndim, shape, axes, kernel_shape, GW_BOUNDARY_CLAMP,
                                test_integer(random, 0, 2) == 0);
    gw_convolve_options *options = &task.options;
    if (test_integer(random, 0, 1))
        shuffle_axes(random, &task);
    options->extent = test_integer(random, 0, 1) ? GW_EXTENT_SAME : test_integer(random, 1, 2);
    options->correlate = test_integer(random, 0, 1);
    options->fill = (double)test_integer(random, 0, 2);
    for (int i = 0; i < axes; i++) {
        options->boundary[i] = test_boundary(random);
        options->anchor.index[i] = test_integer(random, 0, kernel_shape[i] - 1);
        if (options->extent == GW_EXTENT_VALID && kernel_shape[i] > shape[options->axes.index[i]])
            options->extent = GW_EXTENT_FULL;
    }
    return task;
}

void problem_free(problem *task) {
    free(task->taps);
}

gw_view problem_kernel(const problem *task) {
    return gw_view_dense(task->taps, GW_FLOAT64, task->options.axes.count, task->kernel_shape);
}

int64_t problem_output_shape(const problem *task, int64_t *shape) {
    const gw_convolve_options *options = &task->options;
    memcpy(shape, task->shape, sizeof task->shape);
    for (int i = 0; i < options->axes.count; i++) {
        if (options->extent == GW_EXTENT_FULL)
            shape[options->axes.index[i]] += task->kernel_shape[i] - 1;
        if (options->extent == GW_EXTENT_VALID)
            shape[options->axes.index[i]] -= task->kernel_shape[i] - 1;
    }
    return product(task->ndim, shape);
}

void problem_fail(const problem *task, const char *what, double error) {
    const gw_convolve_options *options = &task->options;
    print_error("%s, extent %d, nan %d, %s, fill %g, shape",
                gw_convolve_method_name(options->method), options->extent, options->nan,
                options->mask ? "masked" : "no mask", options->fill);
    for (int axis = 0; axis < task->ndim; axis++)
        print_error(" %lld", (long long)task->shape[axis]);
    for (int i = 0; i < options->axes.count; i++)
        print_error("; axis %d: %lld taps, anchor %lld, %s", options->axes.index[i],
                    (long long)task->kernel_shape[i], (long long)options->anchor.index[i],
                    gw_boundary_name(options->boundary[i]));
    print_error("\n");
    fail_msg("%s: error %g", what, error);
}

/* ---- The formula ---- */

/* The input under each tap, for one output: base + the three offsets, or the fill if one is -1. */
typedef struct window {
    int64_t base, taps, size[3], at[3], offsets[3][LONGEST_KERNEL];
} window;

static int64_t input_position(const problem *task, int i, int64_t output, int64_t tap) {
    const gw_convolve_options *options = &task->options;
    const int64_t last = task->kernel_shape[i] - 1;
    int64_t anchor = options->anchor.index[i];
    if (options->extent != GW_EXTENT_SAME)
        anchor = (options->extent == GW_EXTENT_FULL) == options->correlate ? last : 0;
    return options->correlate ? output - anchor + tap : output + anchor - tap;
}

static void place_window(const problem *task, int64_t index, window *box) {
    const gw_convolve_options *options = &task->options;
    int64_t shape[GW_MAX_AXES], stride = 1;
    problem_output_shape(task, shape);
    box->base = 0;
    for (int i = 0; i < 3; i++) {
        box->size[i] = i < options->axes.count ? task->kernel_shape[i] : 1;
        box->offsets[i][0] = box->at[i] = 0;
    }
    box->taps = product(3, box->size);
    for (int axis = task->ndim - 1; axis >= 0; stride *= task->shape[axis--]) {
        const int64_t position = index % shape[axis];
        index /= shape[axis];
        int i = 0;
        while (i < options->axes.count && options->axes.index[i] != axis)
            i++;
        if (i == options->axes.count) {
            box->base += position * stride;
            continue;
        }
        for (int64_t tap = 0; tap < box->size[i]; tap++) {
            const int64_t cell = test_boundary_index(
                options->boundary[i], input_position(task, i, position, tap), task->shape[axis]);
            box->offsets[i][tap] = cell < 0 ? -1 : cell * stride;
        }
    }
}

/* The input under the present tap, or -1. Moves on to the next tap in C order. */
static inline int64_t next_cell(window *box) {
    const int64_t first = box->offsets[0][box->at[0]], second = box->offsets[1][box->at[1]];
    const int64_t third = box->offsets[2][box->at[2]];
    for (int i = 2; i >= 0 && ++box->at[i] == box->size[i]; i--)
        box->at[i] = 0;
    return first < 0 || second < 0 || third < 0 ? -1 : box->base + first + second + third;
}

expected reference_output(const problem *task, const double *input, const double *mask,
                          int64_t index) {
    const gw_convolve_options *options = &task->options;
    const bool interpolate = options->nan == GW_NAN_INTERPOLATE;
    double sum = 0, weight = 0, total = 0, spoilt = 0;
    window box;
    place_window(task, index, &box);
    for (int64_t tap = 0; tap < box.taps; tap++) {
        const int64_t cell = next_cell(&box);
        const double value = cell < 0 ? options->fill : input[cell];
        total += task->taps[tap];
        if ((mask && cell >= 0 && mask[cell] == 0) || (interpolate && !isfinite(value)))
            continue;
        weight += task->taps[tap];
        if (isfinite(value))
            sum += task->taps[tap] * value;
        else
            spoilt += fabs(value);
    }
    const double share = mask || interpolate ? weight / total : 1;
    if (share < (options->min_weight > 0 ? options->min_weight : 1e-3))
        return (expected){NAN, share};
    return (expected){spoilt + sum / share / (options->normalize ? total : 1), share};
}

void reference_apply(const problem *task, const double *input, double *output) {
    problem linear = *task;
    int64_t shape[GW_MAX_AXES];
    linear.options.fill = 0;
    for (int64_t index = problem_output_shape(task, shape) - 1; index >= 0; index--)
        output[index] = reference_output(&linear, input, NULL, index).value;
}

void reference_transpose(const problem *task, const double *input, double *output) {
    int64_t shape[GW_MAX_AXES];
    window box;
    memset(output, 0, product(task->ndim, task->shape) * sizeof *output);
    for (int64_t index = problem_output_shape(task, shape) - 1; index >= 0; index--) {
        place_window(task, index, &box);
        for (int64_t tap = 0; tap < box.taps; tap++) {
            const int64_t cell = next_cell(&box);
            if (cell >= 0)
                output[cell] += task->taps[tap] * input[index];
        }
    }
}

/* ---- Checking ---- */

static double error_bound(const problem *task, gw_dtype input, gw_dtype output) {
    if (gw_dtype_result(input) == GW_FLOAT64 || gw_dtype_result(output) == GW_FLOAT64)
        return output == GW_FLOAT32 ? 1e-7 : 1e-13;
    const bool many = product(task->options.axes.count, task->kernel_shape) > 1000;
    return task->options.method == GW_CONVOLVE_DIRECT && many ? 1e-5 : 1e-6;
}

/* A narrow type holds the rounding of some value within the slack. */
static void check_rounded(const problem *task, double got, expected wanted, double slack,
                          gw_dtype dtype) {
    if (isinf(wanted.value)) /* NaN is right too, and is stored otherwise */
        return;
    const double low = test_stored(wanted.value - slack, dtype);
    const double high = test_stored(wanted.value + slack, dtype);
    if (isnan(low) ? !isnan(got) : !(got >= low && got <= high))
        problem_fail(task, gw_dtype_name(dtype), got - wanted.value);
}

static double largest_finite(const double *values, int64_t count, double at_least) {
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i]) && fabs(values[i]) > at_least)
            at_least = fabs(values[i]);
    return at_least;
}

void check_outputs(const problem *task, const test_array *input, const double *mask,
                   test_array *output) {
    const gw_dtype dtype = output->view.dtype;
    const double *got = test_array_read(output);
    const double bound = error_bound(task, input->view.dtype, dtype);
    const double least = task->options.min_weight > 0 ? task->options.min_weight : 1e-3;
    const int64_t taps = product(task->options.axes.count, task->kernel_shape);
    const int64_t step = 1 + output->count * (taps + 60) / MOST_PRODUCTS;
    const bool narrow = dtype < GW_FLOAT32;
    const double largest = narrow ? largest_finite(input->values, input->count, 2) : 0;
    double error = 0, size = 0;
    test_random random = {7};
    for (int64_t i = 0; i < output->count; i += test_integer(&random, 1, 2 * step - 1)) {
        const expected wanted = reference_output(task, input->values, mask, i);
        if (fabs(wanted.share - least) < 1e-5)
            continue;
        if (narrow) {
            check_rounded(task, got[i], wanted,
                          bound * largest * (double)taps / fmax(wanted.share, least), dtype);
        } else if (isfinite(wanted.value)) {
            /* Dividing by a small share magnifies the errors of the sums alike. */
            error += pow((got[i] - wanted.value) * wanted.share, 2);
            size += pow(wanted.value * wanted.share, 2);
        } else if (isnan(wanted.value) ? !isnan(got[i]) : isfinite(got[i])) {
            problem_fail(task, "a value where none should be", got[i]);
        }
    }
    /* An FFT's error follows the inputs, however few of them the outputs depend on. */
    const double floor = pow(largest_finite(input->values, input->count, 0), 2) *
                         (double)output->count / (double)step * 0.1;
    if (!(error <= bound * bound * fmax(size, floor)))
        problem_fail(task, gw_dtype_name(input->view.dtype), sqrt(error / size));
}

/* The layer of each cell, numbered by the first cell in it. */
static int64_t layer_of(const problem *task, int64_t index) {
    int64_t first = index;
    for (int i = 0; i < task->options.axes.count; i++) {
        int64_t stride = 1;
        for (int axis = task->ndim - 1; axis > task->options.axes.index[i]; axis--)
            stride *= task->shape[axis];
        first -= index / stride % task->shape[task->options.axes.index[i]] * stride;
    }
    return first;
}

/* The taps sum to 1. */
static double *richardson_lucy(const problem *task, const double *data, int64_t count,
                               int iterations, double background, bool accelerate) {
    double *x = test_allocate(count, sizeof *x), *memory = test_allocate(6 * count, sizeof *x);
    double *sum = memory, *cells = sum + count, *coverage = cells + count;
    double *ratio = coverage + count, *gathered = ratio + count, *previous = gathered + count;
    for (int64_t i = 0; i < count; i++) {
        const int64_t layer = layer_of(task, i);
        sum[layer] += fmax(data[i], 0);
        cells[layer] += !isnan(data[i]);
        ratio[i] = 1;
    }
    reference_transpose(task, ratio, coverage);
    for (int64_t i = 0; i < count; i++)
        x[i] = sum[layer_of(task, i)] / fmax(cells[layer_of(task, i)], 1);
    for (int step = 0; step < iterations; step++) {
        for (int64_t i = 0; i < count && accelerate; i++) {
            const double now = x[i];
            x[i] = fmax(now + step / (step + 3.0) * (now - previous[i]), now / 2);
            previous[i] = now;
        }
        reference_apply(task, x, ratio);
        for (int64_t i = 0; i < count; i++) {
            const double divisor = ratio[i] + background;
            ratio[i] = isnan(data[i]) ? 1 : data[i] > 0 ? data[i] / divisor : 0;
        }
        reference_transpose(task, ratio, gathered);
        for (int64_t i = 0; i < count; i++)
            x[i] = coverage[i] < 1e-6 ? 0 : fmax(x[i] * gathered[i] / coverage[i], 0);
    }
    free(memory);
    return x;
}

void problem_normalize(problem *task) {
    const gw_view kernel = problem_kernel(task);
    double total = 0;
    for (int64_t i = 0; i < gw_view_count(&kernel); i++)
        total += task->taps[i];
    for (int64_t i = 0; i < gw_view_count(&kernel); i++)
        task->taps[i] /= total;
}

void check_deconvolution(const test_target *target, problem *task, const test_array *input,
                         test_array *output, int iterations, double background, bool accelerate) {
    const gw_convolve_options *blur = &task->options;
    const gw_deconvolve_options options = {
        .size = sizeof options,
        .axes = blur->axes,
        .boundary = {blur->boundary[0], blur->boundary[1], blur->boundary[2]},
        .anchor = blur->anchor,
        .background = background,
        .accelerate = accelerate,
        .method = blur->method};
    const gw_view psf = problem_kernel(task);
    assert_ok(gw_deconvolve(target->context, &input->view, &psf, iterations, &output->view,
                            &options, NULL));
    problem_normalize(task);
    double *wanted =
        richardson_lucy(task, input->values, input->count, iterations, background, accelerate);
    const double error = test_relative_error(test_array_read(output), wanted, output->count);
    if (!(error < (output->view.dtype == GW_FLOAT64 ? 1e-11 : 1e-4)))
        problem_fail(task, "deconvolution", error);
    for (int64_t i = 0; i < output->count && background > 0; i++)
        if (!(fabs(output->values[i] - wanted[i]) < 1e-2 * (wanted[i] + background)))
            problem_fail(task, "one cell of a deconvolution", output->values[i] - wanted[i]);
    free(wanted);
}

void set_some(test_random *random, test_array *array, int count, double value) {
    double *values = test_allocate(array->count, sizeof *values);
    memcpy(values, array->values, array->count * sizeof *values);
    for (int i = 0; i < count; i++)
        values[test_integer(random, 0, array->count - 1)] = value;
    test_array_set(array, values);
    free(values);
}
