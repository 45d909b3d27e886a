/* Binary morphology against a loop over the structure, on random shapes, types and layouts. */
#include "gridwave/binary.h"
#include "reference.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_CELLS = 3 * 4 * 40
};

typedef struct problem {
    const int64_t *shape; /* layers of (z, y, x) */
    int64_t size[3], anchor[3];
    uint8_t cells[MOST_CELLS];
    bool border;
} problem;

/* `way` is 1 for an erosion, and -1 for a dilation. */
static bool stepped(const problem *p, const double *a, int64_t cell, int way) {
    for (int64_t j = 0; j < p->size[0] * p->size[1] * p->size[2]; j++) {
        int64_t other = cell, stride = 1, rest = j;
        bool inside = true;
        for (int axis = 2; axis >= 0; rest /= p->size[axis], stride *= p->shape[1 + axis--]) {
            const int64_t offset = way * (rest % p->size[axis] - p->anchor[axis]);
            const int64_t at = cell / stride % p->shape[1 + axis] + offset;
            inside &= at >= 0 && at < p->shape[1 + axis];
            other += offset * stride;
        }
        if (p->cells[j] && (inside ? a[other] != 0 : p->border) != (way > 0))
            return way < 0;
    }
    return way > 0;
}

static void take_steps(const problem *p, const test_array *mask, int way, int64_t steps,
                       double *a) {
    double *last = test_allocate(mask->count, sizeof *last);
    for (int64_t step = 0; step != steps; step++) {
        memcpy(last, a, mask->count * sizeof *a);
        for (int64_t i = 0; i < mask->count; i++)
            a[i] = mask->values[i] != 0 ? stepped(p, last, i, way) : last[i];
        if (memcmp(last, a, mask->count * sizeof *a) == 0)
            break;
    }
    free(last);
}

/* The structure holds its anchor, so that steps come to an end. */
static void choose_structure(test_random *random, double share, problem *p) {
    const bool wide = test_integer(random, 0, 3) == 0;
    int64_t anchor = 0;
    for (int axis = 0; axis < 3; axis++) {
        p->size[axis] =
            test_integer(random, 1, (const int64_t[]){wide ? 1 : 3, 4, wide ? 40 : 5}[axis]);
        p->anchor[axis] = test_integer(random, 0, p->size[axis] - 1);
        anchor = anchor * p->size[axis] + p->anchor[axis];
    }
    for (int i = 0; i < MOST_CELLS; i++)
        p->cells[i] = i == anchor || test_uniform(random, 0, 1) < share;
}

static void check(const test_target *target, test_random *random, const problem *p,
                  gw_binary_kind kind, int64_t steps, bool masked) {
    const int way = kind == GW_BINARY_ERODE || kind == GW_BINARY_OPENING ? 1 : -1;
    test_array input = make_mask(target, random, p->shape, way > 0 ? 0.98 : 0.02);
    test_array mask = make_mask(target, random, p->shape, masked ? 0.7 : 2);
    test_array output =
        test_array_make(target, test_dtype(random), 4, p->shape, test_any_layout(random));
    const gw_view cells = gw_view_dense(p->cells, GW_UINT8, 3, p->size);
    gw_structure structure = {&cells, {0}};
    for (int axis = 0; axis < 3; axis++)
        structure.shift[axis] = p->anchor[axis] - p->size[axis] / 2;
    const gw_binary_options options = {.size = sizeof options, .border = p->border};
    assert_ok(gw_binary(target->context, &input.view, kind, &structure, steps,
                        masked ? &mask.view : NULL, &output.view, &options, NULL));
    double *wanted = input.values;
    for (int64_t i = 0; i < input.count; i++)
        wanted[i] = wanted[i] != 0;
    take_steps(p, &mask, way, steps, wanted);
    if (kind >= GW_BINARY_OPENING)
        take_steps(p, &mask, -way, steps, wanted);
    assert_memory_equal(test_array_read(&output), wanted, input.count * sizeof *wanted);
    test_array_free(&input);
    test_array_free(&mask);
    test_array_free(&output);
}

static void steps_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int turn = 0; turn < 60; turn++) {
        const int64_t shape[] = {test_integer(&random, 1, 2), test_side(&random, 3),
                                 test_side(&random, 9), test_side(&random, 140)};
        problem p = {.shape = shape, .border = test_integer(&random, 0, 1)};
        choose_structure(&random, turn % 3 ? 0.6 : 1, &p);
        check(target, &random, &p, (gw_binary_kind)(turn % 4), turn % 5 - 1, turn % 7 < 3);
    }
}

static void bad_calls_are_refused(void **state) {
    gw_context *context = test_begin(state)->context;
    uint8_t in[6] = {1}, out[6];
    const gw_view a = gw_view_dense(in, GW_UINT8, 2, (int64_t[]){2, 3});
    const gw_view b = gw_view_dense(out, GW_UINT8, 2, a.shape);
    const gw_structure good = {&a, {0}}, shifted = {&a, {0, 2}};
    assert_refused(gw_binary(context, &a, GW_BINARY_ERODE, NULL, 1, NULL, &b, NULL, NULL),
                   GW_ERROR_VALUE, "structure");
    assert_refused(gw_binary(context, &a, GW_BINARY_ERODE, &shifted, 1, NULL, &b, NULL, NULL),
                   GW_ERROR_VALUE, "structure is shifted by (0, 2)");
    assert_refused(gw_binary(context, &a, GW_BINARY_ERODE, &good, -2, NULL, &b, NULL, NULL),
                   GW_ERROR_VALUE, "iterations is -2");
    assert_refused(gw_binary(context, &a, GW_BINARY_FILL_HOLES, &good, 1, &a, &b, NULL, NULL),
                   GW_ERROR_VALUE, "mask is given");
    assert_refused(gw_binary(context, &a, GW_BINARY_HIT_OR_MISS, &good, 1, NULL, &b, NULL, NULL),
                   GW_ERROR_VALUE, "misses");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(steps_match_the_reference),
                                       cmocka_unit_test(bad_calls_are_refused)};
    return TEST_ON_EVERY_TARGET(tests);
}
