#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

gw_view table_view(const problem *p) {
    const int64_t shape[] = {p->rows, p->radius + 1};
    return p->rows == 1 ? gw_view_dense(p->table, GW_FLOAT64, 1, shape + 1)
                        : gw_view_dense(p->table, GW_FLOAT64, 2, shape);
}

/* ---- The reference ---- */

/* Adds the part of a step that lies along the problem's i-th axis, and marks its shell. */
static void add_axis(const problem *p, int i, const double *u, int64_t count, double *sum,
                     bool *shell) {
    const double *c = p->table + i % p->rows * (p->radius + 1);
    const gw_boundary rule = p->options.boundary[i];
    const int64_t n = p->shape[p->options.axes.index[i]];
    int64_t stride = 1;
    for (int axis = p->options.axes.index[i] + 1; axis < p->ndim; axis++)
        stride *= p->shape[axis];
    for (int64_t cell = 0; cell < count; cell++) {
        const int64_t at = cell / stride % n;
        if (rule == GW_BOUNDARY_FIXED && (at < p->radius || at >= n - p->radius)) {
            shell[cell] = true;
            continue;
        }
        for (int r = i < p->rows ? 0 : 1; r <= p->radius; r++) {
            for (int64_t to = at - r; to <= at + r; to += r ? 2 * r : 1) {
                const int64_t from = to >= 0 && to < n ? to : test_boundary_index(rule, to, n);
                sum[cell] += c[r] * (from < 0 ? p->options.fill : u[cell + (from - at) * stride]);
            }
        }
    }
}

double *reference(const problem *p, const test_array *input) {
    double *u = test_allocate(input->count, sizeof *u);
    memcpy(u, input->values, input->count * sizeof *u);
    for (int64_t step = 0; step < p->steps; step++) {
        double *sum = test_allocate(input->count, sizeof *sum);
        bool *shell = test_allocate(input->count, sizeof *shell);
        for (int i = 0; i < p->options.axes.count; i++)
            add_axis(p, i, u, input->count, sum, shell);
        for (int64_t cell = 0; cell < input->count; cell++)
            u[cell] = shell[cell] ? u[cell] : sum[cell];
        free(sum);
        free(shell);
    }
    return u;
}

/* ---- Problems ---- */

static gw_boundary any_rule(test_random *random) {
    return test_integer(random, 0, 2) == 0 ? GW_BOUNDARY_FIXED : test_boundary(random);
}

problem make_problem(test_random *random, int ndim, const int64_t *shape, int axes, int radius,
                     int64_t steps) {
    problem p = {.ndim = ndim,
                 .options = {.size = sizeof p.options, .axes.count = axes},
                 .radius = radius,
                 .rows = test_integer(random, 0, 2) ? axes : 1,
                 .steps = steps};
    memcpy(p.shape, shape, ndim * sizeof *shape);
    p.options.fill = test_uniform(random, 0, 100);
    for (int i = 0; i < axes; i++) {
        p.options.axes.index[i] = ndim - axes + i;
        p.options.boundary[i] = any_rule(random);
    }
    for (int i = 0; i < p.rows * (radius + 1); i++)
        p.table[i] = test_uniform(random, 0.2, 1.8) / (2 * axes * radius + p.rows);
    return p;
}

void set_rule(problem *p, gw_boundary rule) {
    for (int i = 0; i < p->options.axes.count; i++)
        p->options.boundary[i] = rule;
}

void shuffle_axes(test_random *random, problem *p) {
    int order[GW_MAX_AXES] = {0};
    for (int axis = 0; axis < p->ndim; axis++) {
        const int64_t other = test_integer(random, 0, axis);
        order[axis] = order[other];
        order[other] = axis;
    }
    memcpy(p->options.axes.index, order, p->options.axes.count * sizeof *order);
}

void compare(const problem *p, const test_array *input, test_array *output) {
    const gw_dtype dtype = output->view.dtype;
    const bool wide =
        gw_dtype_result(input->view.dtype) == GW_FLOAT64 || gw_dtype_result(dtype) == GW_FLOAT64;
    const double tolerance = wide ? 1e-13 : 3e-6;
    const double *got = test_array_read(output);
    double *wanted = reference(p, input);
    for (int64_t i = 0; i < input->count; i++) {
        const double slack = tolerance * fabs(wanted[i]);
        const bool near = got[i] >= test_stored(wanted[i] - slack, dtype) &&
                          got[i] <= test_stored(wanted[i] + slack, dtype);
        if (isnan(wanted[i]) ? !isnan(got[i]) : !near)
            fail_msg("cell %lld of (%lld, %lld, %lld, %lld) is %.9g, not %.9g: radius %d, %lld "
                     "steps, rules %d %d %d, %s to %s",
                     (long long)i, (long long)p->shape[0], (long long)p->shape[1],
                     (long long)p->shape[2], (long long)p->shape[3], got[i], wanted[i], p->radius,
                     (long long)p->steps, p->options.boundary[0], p->options.boundary[1],
                     p->options.boundary[2], gw_dtype_name(input->view.dtype),
                     gw_dtype_name(dtype));
    }
    free(wanted);
}

test_array make_array(const test_target *where, const problem *p, gw_dtype dtype,
                      test_layout layout) {
    return test_array_make(where, dtype, p->ndim, p->shape, layout);
}

void check(const test_target *target, const problem *p, test_array input, test_array output) {
    const gw_view table = table_view(p);
    assert_ok(gw_stencil(target->context, &input.view, &table, p->steps, &output.view, &p->options,
                         NULL));
    compare(p, &input, &output);
    test_array_free(&input);
    test_array_free(&output);
}

void check_random(const test_target *target, test_random *random, const problem *p, gw_dtype dtype,
                  test_layout layout) {
    test_array input = make_array(target, p, dtype, layout);
    test_array_fill(&input, random, 0, 100);
    check(target, p, input, make_array(target, p, gw_dtype_result(dtype), layout));
}
