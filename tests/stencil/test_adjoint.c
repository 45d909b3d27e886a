/* The stencil's transposes, by dot products and central differences of the plain reference, and its
 * runs with coefficients on the device. */
#include "reference.h"

#include <math.h>
#include <stdlib.h>

static const test_target HOST = {.device = {GW_DEVICE_CPU, 0}};

static test_array make_table(const test_target *where, const problem *p, test_layout layout) {
    const gw_view form = table_view(p);
    test_array table = test_array_make(where, GW_FLOAT64, form.ndim, form.shape, layout);
    test_array_set(&table, p->table);
    return table;
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

/* <stencil(input), cotangent>, with the table moved by `step` along `direction`. */
static double product(problem p, const test_array *input, const test_array *cotangent,
                      const double *direction, double step) {
    for (int i = 0; i < p.rows * (p.radius + 1); i++)
        p.table[i] += step * direction[i];
    double *result = reference(&p, input);
    const double sum = dot(result, cotangent->values, input->count);
    free(result);
    return sum;
}

static void check_near(const char *what, double got, double wanted, double slack, int round) {
    if (!(fabs(got - wanted) <= slack))
        fail_msg("round %d, %s: %.12g, not %.12g", round, what, got, wanted);
}

/* Rounds take turns in the type, in where the table lies, and in which gradients they want. */
static void check_gradients(const test_target *target, test_random *random, problem p, int round) {
    static const gw_dtype TYPES[] = {GW_FLOAT64, GW_FLOAT32, GW_FLOAT64, GW_FLOAT32, GW_FLOAT16};
    const gw_dtype dtype = TYPES[round % 5], real = gw_dtype_result(dtype);
    const test_target *where = round % 2 ? target : &HOST;
    p.options.fill /= 100;
    test_array all[] = {make_array(target, &p, dtype, test_any_layout(random)),
                        make_table(where, &p, test_any_layout(random)),
                        make_array(target, &p, dtype, test_any_layout(random)),
                        make_array(target, &p, real, test_any_layout(random)),
                        make_table(where, &p, test_any_layout(random))};
    test_array *input = &all[0], *cotangent = &all[2];
    const gw_adjoint_arrays arrays = {sizeof arrays,
                                      &all[0].view,
                                      &all[1].view,
                                      &all[2].view,
                                      round % 3 == 1 ? NULL : &all[3].view,
                                      .operand_gradient = round % 3 == 2 ? NULL : &all[4].view};
    test_array_fill(input, random, -1, 1);
    test_array_fill(cotangent, random, -1, 1);
    assert_ok(gw_stencil_adjoint(target->context, &arrays, p.steps, &p.options, NULL));
    const double scale = sqrt((double)input->count) * (double)(p.steps + 1), step = 1e-6;
    double direction[3 * (GW_STENCIL_MAX_RADIUS + 1)] = {0};
    for (int i = 0; i < all[1].count; i++)
        direction[i] = test_uniform(random, -1, 1) / p.radius;
    if (arrays.operand_gradient)
        check_near("coefficients", dot(test_array_read(&all[4]), direction, all[4].count),
                   (product(p, input, cotangent, direction, step) -
                    product(p, input, cotangent, direction, -step)) /
                       (2 * step),
                   scale * (real == GW_FLOAT64 ? 1e-6 : 2e-5), round);
    p.options.fill = 0;
    if (arrays.input_gradient)
        check_near("data", dot(test_array_read(&all[3]), input->values, input->count),
                   product(p, input, cotangent, direction, 0),
                   scale * (real == GW_FLOAT64 ? 1e-13 : 2e-6), round);
    for (int i = 0; i < 5; i++)
        test_array_free(&all[i]);
}

static problem random_problem(test_random *random) {
    const int axes = (int)test_integer(random, 2, 3), ndim = axes + (int)test_integer(random, 0, 1);
    const int radius = (int)test_integer(random, 1, test_integer(random, 0, 2) ? 3 : 10);
    int64_t shape[4];
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] =
            test_integer(random, 1, axis < ndim - 2 ? 9 : 4 * radius + (ndim == 4 ? 2 : 20));
    problem p = make_problem(random, ndim, shape, axes, radius, test_integer(random, 0, 4));
    if (test_integer(random, 0, 2) == 0)
        shuffle_axes(random, &p);
    return p;
}

static void gradients_match_the_reference(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {31};
    for (int round = 0; round < 120; round++)
        check_gradients(target, &random, random_problem(&random), round);
}

static void grids_of_many_tiles_match(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {32};
    for (int round = 0; round < 6; round++) {
        const int axes = 2 + round % 2;
        const int64_t *shape = axes == 2 ? (int64_t[]){67, 1030} : (int64_t[]){14, 18, 260};
        check_gradients(target, &random, make_problem(&random, axes, shape, axes, 1 + round / 4, 3),
                        round);
    }
}

static void states_beyond_the_checkpoints_are_recomputed(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {33};
    for (int round = 0; round < 2; round++) {
        problem p = make_problem(&random, 2, (int64_t[]){9, 11}, 2, 1, 150);
        p.rows = 1;
        p.table[0] = 0.96; /* slow enough that every step counts */
        p.table[1] = 0.01;
        check_gradients(target, &random, p, 15 * round);
    }
}

static void a_run_brings_its_own_coefficients(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {34};
    for (int round = 0; round < 40; round++) {
        problem p = random_problem(&random);
        const gw_dtype dtype = test_dtype(&random);
        test_array input = make_array(target, &p, dtype, test_any_layout(&random));
        test_array output =
            make_array(target, &p, gw_dtype_result(dtype), test_any_layout(&random));
        test_array table = make_table(target, &p, test_any_layout(&random));
        gw_view form = table.view;
        gw_stencil_plan *plan;
        form.data = NULL;
        test_array_fill(&input, &random, 0, 100);
        assert_ok(gw_stencil_plan_create(target->context, &input.view, &form, p.steps, &p.options,
                                         &plan));
        assert_refused(gw_stencil_plan_run(plan, &input.view, &output.view, NULL), GW_ERROR_VALUE,
                       "had no data");
        assert_ok(gw_stencil_plan_run_with(plan, &input.view, &table.view, &output.view, NULL));
        compare(&p, &input, &output);
        gw_stencil_plan_destroy(plan);
        test_array_free(&input);
        test_array_free(&output);
        test_array_free(&table);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gradients_match_the_reference),
        cmocka_unit_test(grids_of_many_tiles_match),
        cmocka_unit_test(states_beyond_the_checkpoints_are_recomputed),
        cmocka_unit_test(a_run_brings_its_own_coefficients)};
    return TEST_ON_EVERY_TARGET(tests);
}
