#include "reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct drawn {
    const problem *p;
    gw_rank_options options;
    uint8_t *cells;
    int64_t count, volume;
} drawn;

static int nans_last(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return isnan(a) || isnan(b) ? !isnan(b) - !isnan(a) : (a > b) - (a < b);
}

/* `direction` is -1 to mirror the window. */
static double value_at(const drawn *d, const double *a, int64_t output, int64_t cell,
                       int direction) {
    const int64_t *shape = d->p->shape, *window = d->p->window;
    int64_t offset = 0, stride = 1;
    for (int axis = 2; axis >= 0; axis--) {
        const int64_t step = direction * (cell % window[axis] - d->options.anchor[axis]);
        const int64_t i = test_boundary_index(d->options.boundary[axis],
                                              output % shape[axis] + step, shape[axis]);
        if (i < 0)
            return d->options.fill;
        offset += i * stride;
        stride *= shape[axis];
        output /= shape[axis];
        cell /= window[axis];
    }
    return a[offset];
}

/* One median, rank, erosion or dilation, in place. */
static void step(const drawn *d, gw_rank_kind kind, double *a) {
    double *values = test_allocate(d->volume, sizeof *values),
           *b = test_allocate(d->count, sizeof *b);
    for (int64_t i = 0; i < d->count; i++) {
        int64_t all = 0, numbers = 0;
        for (int64_t cell = 0; cell < d->volume; cell++)
            if (d->cells[cell]) {
                values[all] = value_at(d, a, i, cell, kind == GW_RANK_DILATE ? -1 : 1);
                numbers += !isnan(values[all++]);
            }
        qsort(values, all, sizeof *values, nans_last);
        const int64_t rank = kind == GW_RANK_MEDIAN   ? numbers / 2
                             : kind == GW_RANK_NTH    ? d->p->n
                             : kind == GW_RANK_DILATE ? numbers - 1
                                                      : 0;
        b[i] = numbers == 0 || (numbers < all && !d->options.omit_nan) ? NAN : values[rank];
    }
    memcpy(a, b, d->count * sizeof *a);
    free(values);
    free(b);
}

static double *reference(const drawn *d, const double *input) {
    const gw_rank_kind kind = d->p->kind;
    const int64_t n = d->p->n;
    double *a = test_allocate(d->count, sizeof *a);
    memcpy(a, input, d->count * sizeof *a);
    if (kind <= GW_RANK_NTH) {
        step(d, kind, a);
        return a;
    }
    const bool erodes_first = kind != GW_RANK_DILATE && kind != GW_RANK_CLOSING;
    for (int64_t i = 0; i < (kind >= GW_RANK_OPENING ? 2 * n : n); i++)
        step(d, erodes_first == (i < n) ? GW_RANK_ERODE : GW_RANK_DILATE, a);
    for (int64_t i = 0; kind == GW_RANK_TOP_HAT && i < d->count; i++)
        a[i] = input[i] <= a[i] ? 0 : test_stored(input[i] - a[i], d->p->dtype);
    return a;
}

static drawn draw(test_random *random, const problem *p) {
    drawn d = {
        .p = p, .options = {.size = sizeof d.options, .anchor_count = 3}, .count = 1, .volume = 1};
    const bool centred = test_integer(random, 0, 1) || p->usual;
    for (int axis = 0; axis < 3; axis++) {
        d.count *= p->shape[axis];
        d.volume *= p->window[axis];
        d.options.boundary[axis] = test_boundary(random);
        d.options.anchor[axis] =
            centred ? p->window[axis] / 2 : test_integer(random, 0, p->window[axis] - 1);
    }
    d.options.fill = (double)test_integer(random, 0, 1);
    d.options.omit_nan = p->kind != GW_RANK_NTH && test_integer(random, 0, 1) && !p->usual;
    d.cells = test_allocate(d.volume, 1);
    for (int64_t i = 0; i < d.volume; i++)
        d.cells[i] = test_uniform(random, 0, 1) <= p->density || i == d.volume / 2;
    return d;
}

void check_problem(const test_target *target, test_random *random, const problem *p) {
    const drawn d = draw(random, p);
    test_array input = test_array_make(target, p->dtype, 3, p->shape, p->layout);
    test_array output = test_array_make(target, p->dtype, 3, p->shape,
                                        p->usual ? p->layout : test_any_layout(random));
    double *values = test_allocate(d.count, sizeof *values);
    test_array_fill(&input, random, -20000, 20000);
    const bool holes = test_integer(random, 0, 2) == 0;
    for (int64_t i = 0; i < d.count; i++)
        values[i] = holes && test_integer(random, 0, 200) == 0 ? NAN : input.values[i];
    test_array_set(&input, values);
    const gw_view cells = gw_view_dense(d.cells, GW_BOOL, 3, p->window);
    assert_ok(gw_rank_filter(target->context, &input.view, p->kind, &(gw_window){.cells = &cells},
                             p->n, &output.view, &d.options, NULL));
    double *wanted = reference(&d, input.values);
    const double *got = test_array_read(&output);
    for (int64_t i = 0; i < d.count; i++)
        if (nans_last(&got[i], &wanted[i]) != 0)
            fail_msg("kind %d of %s, window %d x %d x %d: cell %lld is %g, not %g", p->kind,
                     gw_dtype_name(p->dtype), (int)p->window[0], (int)p->window[1],
                     (int)p->window[2], (long long)i, got[i], wanted[i]);
    free(wanted);
    free(values);
    free(d.cells);
    test_array_free(&input);
    test_array_free(&output);
}
