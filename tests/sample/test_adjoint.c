/* The transposes of sampling, by dot products and central differences of the plain reference. */
#include "reference.h"

#include <gridwave/adjoint.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum operand_kind {
    MAP,
    AFFINE,
    PROJECTIVE,
    OFFSETS
} operand_kind;

typedef struct problem {
    reference from;
    operand_kind kind;
    bool own_matrices; /* one for each layer */
    int64_t size[3];   /* of the output */
    test_array input, operand, cotangent, input_gradient, operand_gradient;
} problem;

static int rows_of(const problem *p) {
    return p->kind == OFFSETS ? 1 : p->from.dims + (p->kind == PROJECTIVE);
}

static void position_of(const problem *p, const double *operand, int64_t layer, int64_t nth,
                        double *position) {
    const int dims = p->from.dims, columns = dims + (p->kind != OFFSETS);
    int64_t cell[3];
    cell_at(dims, p->size, nth, cell);
    operand += p->own_matrices ? layer * rows_of(p) * columns : 0;
    if (p->kind == AFFINE || p->kind == PROJECTIVE)
        reference_position(operand, rows_of(p), dims, cell, position);
    for (int axis = 0; axis < dims && (p->kind == MAP || p->kind == OFFSETS); axis++)
        position[axis] = p->kind == MAP ? operand[axis * cell_count(dims, p->size) + nth]
                                        : (double)cell[axis] - operand[axis];
}

/* The layout of the cotangent: a map's output has its layers first. */
static reference output_of(const problem *p) {
    reference like = p->from;
    like.interleaved &= p->kind != MAP;
    return like;
}

/* <f(input, operand), cotangent> */
static double product(const problem *p, const double *operand, double fill) {
    const reference like = output_of(p);
    reference from = p->from;
    double sum = 0, position[3];
    from.fill = fill;
    for (int64_t layer = 0; layer < from.layers; layer++)
        for (int64_t nth = 0; nth < cell_count(from.dims, p->size); nth++) {
            position_of(p, operand, layer, nth, position);
            sum += reference_sample(&from, layer, position) *
                   p->cotangent.values[layer_index(&like, p->size, layer, nth)];
        }
    return sum;
}

/* Near the identity, or scattered, and always reaching outside. */
static void fill_operand(problem *p, test_random *random) {
    const int dims = p->from.dims;
    const bool smooth = test_integer(random, 0, 2) > 0;
    double *values = test_allocate(p->operand.count, sizeof *values);
    for (int64_t i = 0; i < p->operand.count; i++) {
        const int64_t points = cell_count(dims, p->size), column = i % (dims + 1);
        const int64_t row = p->kind == MAP ? i / points : i / (dims + 1) % rows_of(p);
        int64_t cell[3];
        cell_at(dims, p->size, i % points, cell);
        if (p->kind == MAP)
            values[i] = smooth ? (double)cell[row] + test_uniform(random, -3, 3)
                               : test_uniform(random, -8, (double)p->from.size[row] + 8);
        else if (p->kind == OFFSETS || (column == dims && row < dims))
            values[i] = test_uniform(random, -4, 4);
        else
            values[i] = (row == column) + (row == dims ? test_uniform(random, 0, 0.01)
                                                       : test_uniform(random, -0.6, 0.6));
    }
    for (int64_t i = 0; i < p->operand.count && p->kind == MAP; i++)
        values[i] = (floor(values[i] * 64) + 0.3) / 64; /* clear of the filters' corners */
    if (p->kind == MAP && p->operand.count > 9)
        values[9] = NAN;
    test_array_set(&p->operand, values);
    free(values);
}

static test_array make_operand(const test_target *target, const problem *p, gw_dtype dtype,
                               test_layout layout) {
    int64_t shape[4] = {p->from.dims, p->size[0], p->size[1], p->size[2]};
    int ndim = p->kind == MAP ? p->from.dims + 1 : 0;
    if (p->own_matrices)
        shape[ndim++] = p->from.layers;
    if (p->kind == AFFINE || p->kind == PROJECTIVE)
        shape[ndim++] = rows_of(p);
    if (p->kind != MAP)
        shape[ndim++] = p->from.dims + (p->kind != OFFSETS);
    return test_array_make(target, dtype, ndim, shape, layout);
}

static problem make_problem(const test_target *target, test_random *random, reference from,
                            operand_kind kind, int64_t longest, gw_dtype dtype) {
    const gw_dtype real = gw_dtype_result(dtype);
    problem p = {.from = from, .kind = kind, .own_matrices = kind && test_integer(random, 0, 1)};
    p.from.fill = isnan(from.fill) ? 1 : from.fill;
    for (int axis = 0; axis < from.dims; axis++)
        p.size[axis] =
            kind == OFFSETS || longest == 0 ? from.size[axis] : test_side(random, longest);
    const reference like = output_of(&p);
    const test_target *operands = kind == MAP || test_integer(random, 0, 1) ? target : &HOST;
    p.input = make_layers(target, &from, from.size, dtype, test_any_layout(random));
    p.input_gradient = make_layers(target, &from, from.size, real, test_any_layout(random));
    p.cotangent = make_layers(target, &like, p.size, dtype, test_any_layout(random));
    p.operand = make_operand(operands, &p, real, test_any_layout(random));
    p.operand_gradient = make_operand(operands, &p, real, test_any_layout(random));
    test_array_fill(&p.input, random, -1, 1);
    test_array_fill(&p.cotangent, random, -1, 1);
    fill_operand(&p, random);
    p.from.values = p.input.values;
    return p;
}

static void free_problem(problem *p) {
    test_array *arrays[] = {&p->input, &p->operand, &p->cotangent, &p->input_gradient,
                            &p->operand_gradient};
    for (int i = 0; i < 5; i++)
        test_array_free(arrays[i]);
}

static gw_adjoint_arrays arrays_of(const problem *p, bool deterministic) {
    return (gw_adjoint_arrays){sizeof(gw_adjoint_arrays),
                               &p->input.view,
                               &p->operand.view,
                               &p->cotangent.view,
                               &p->input_gradient.view,
                               &p->operand_gradient.view,
                               deterministic};
}

static void run(gw_context *context, problem *p, bool deterministic) {
    const gw_adjoint_arrays arrays = arrays_of(p, deterministic);
    const gw_sample_options options = options_for(&p->from);
    assert_ok((p->kind == MAP       ? gw_sample_adjoint
               : p->kind == OFFSETS ? gw_shift_adjoint
                                    : gw_warp_adjoint)(context, &arrays, &options, NULL));
    (void)test_array_read(&p->input_gradient);
    (void)test_array_read(&p->operand_gradient);
}

static void check_near(const char *what, double got, double wanted, double slack, int round) {
    if (!(fabs(got - wanted) <= slack))
        fail_msg("round %d, %s: %.12g, not %.12g", round, what, got, wanted);
}

/* The operand moves along a random direction that shifts no point by much more than 1. */
static void check_gradients(const problem *p, test_random *random, int round) {
    const bool wide = p->input_gradient.view.dtype == GW_FLOAT64;
    const double scale = sqrt((double)p->cotangent.count), step = 1e-7;
    const double reach = (double)(p->size[0] + p->size[1] + p->size[2]);
    const int64_t count = p->operand.count;
    double *moved = test_allocate(2 * count, sizeof *moved), in_data = 0, in_operand = 0;
    for (int64_t i = 0; i < p->input.count; i++)
        in_data += p->input.values[i] * p->input_gradient.values[i];
    check_near("data", in_data, product(p, p->operand.values, 0), scale * (wide ? 1e-11 : 1e-5),
               round);
    for (int64_t i = 0; i < count; i++) {
        const bool matrix = p->kind == AFFINE || p->kind == PROJECTIVE;
        const bool last_row = matrix && i / (p->from.dims + 1) % rows_of(p) == p->from.dims;
        const double along = test_uniform(random, -1, 1) / pow(reach, matrix + last_row);
        moved[i] = p->operand.values[i] + step * along;
        moved[count + i] = p->operand.values[i] - step * along;
        in_operand += along * p->operand_gradient.values[i];
    }
    const double rise = product(p, moved, p->from.fill) - product(p, moved + count, p->from.fill);
    check_near("operand", in_operand, rise / (2 * step), scale * (wide ? 2e-6 : 5e-5), round);
    free(moved);
}

static void gradients_match_the_reference(void **state) {
    static const gw_dtype TYPES[] = {GW_FLOAT32, GW_FLOAT64, GW_FLOAT32, GW_FLOAT16, GW_BFLOAT16};
    const test_target *target = test_begin(state);
    test_random random = {19};
    for (int round = 0; round < 128; round++) {
        const gw_filter filter = (gw_filter)(GW_FILTER_NEAREST + round / 4 % 8);
        const int dims = (int)test_integer(&random, 2, 3);
        const int64_t longest = (filter > GW_FILTER_CUBIC ? 7 : 36) / (dims == 3 ? 2 : 1);
        reference from = random_reference(&random, dims, longest);
        from.filter = filter;
        from.layers *= round % 7 == 0 && filter <= GW_FILTER_SPLINE2 ? 4 : 1;
        problem p = make_problem(target, &random, from, (operand_kind)(round % 4), longest,
                                 TYPES[round % 5]);
        run(target->context, &p, round % 3 == 0);
        check_gradients(&p, &random, round);
        free_problem(&p);
    }
}

/* Large enough for many tiles, and on the CPU for slabs. */
static void results_repeat_on_any_threads(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {20};
    gw_context_options options = target->options;
    gw_context *contexts[2];
    for (int i = 0; i < 2; i++) {
        options.threads = i ? 5 : 1;
        assert_ok(gw_context_create(&options, &contexts[i]));
    }
    for (int round = 0; round < 8; round++) {
        reference from = random_reference(&random, 2 + round / 4, 1);
        memcpy(from.size, round < 4 ? (int64_t[3]){150, 170} : (int64_t[3]){35, 19, 40},
               sizeof from.size);
        from.filter = round == 1 ? GW_FILTER_CUBIC : GW_FILTER_LINEAR;
        from.layers = 2;
        problem p = make_problem(target, &random, from, (operand_kind)(round % 4), 0, GW_FLOAT32);
        test_array *results[] = {&p.input_gradient, &p.operand_gradient};
        double *first[2];
        run(contexts[0], &p, true);
        for (int i = 0; i < 2; i++)
            first[i] = memcpy(test_allocate(results[i]->count, sizeof(double)), results[i]->values,
                              results[i]->count * sizeof(double));
        run(contexts[1], &p, true);
        for (int i = 0; i < 2; i++) {
            assert_memory_equal(first[i], results[i]->values, results[i]->count * sizeof(double));
            free(first[i]);
        }
        check_gradients(&p, &random, round);
        free_problem(&p);
    }
    gw_context_destroy(contexts[0]);
    gw_context_destroy(contexts[1]);
}

static void a_resize_is_transposed(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {21};
    for (int round = 0; round < 90; round++) {
        const int dims = round % 3 ? 2 : 3;
        const int64_t longest = dims == 3 ? 12 : 70;
        reference from = random_reference(&random, dims, longest);
        problem p = make_problem(target, &random, from, AFFINE, longest,
                                 round % 2 ? GW_FLOAT32 : GW_FLOAT64);
        const gw_adjoint_arrays arrays = {sizeof arrays, &p.input.view, NULL, &p.cotangent.view,
                                          .input_gradient = &p.input_gradient.view};
        const gw_resize_options options = {
            sizeof options,
            {dims, {!from.interleaved, 1 + !from.interleaved, 2 + !from.interleaved}},
            from.filter};
        assert_ok(gw_resize_adjoint(target->context, &arrays, &options, NULL));
        double got = 0, wanted = 0;
        int64_t cell[3];
        const double *gradient = test_array_read(&p.input_gradient);
        for (int64_t i = 0; i < p.input.count; i++)
            got += p.input.values[i] * gradient[i];
        for (int64_t layer = 0; layer < from.layers; layer++)
            for (int64_t nth = 0; nth < cell_count(dims, p.size); nth++) {
                cell_at(dims, p.size, nth, cell);
                wanted += reference_resize(&p.from, p.size, layer, cell) *
                          p.cotangent.values[layer_index(&from, p.size, layer, nth)];
            }
        check_near("resize", got, wanted,
                   sqrt((double)p.cotangent.count) * (round % 2 ? 1e-5 : 1e-12), round);
        free_problem(&p);
    }
}

static void bad_arrays_are_refused(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {22};
    const reference from = {.dims = 2, .layers = 2, .size = {5, 6}};
    problem p = make_problem(target, &random, from, OFFSETS, 0, GW_FLOAT32);
    gw_context *context = target->context;
    gw_adjoint_arrays arrays = arrays_of(&p, false);
    gw_view odd = p.input_gradient.view;
    assert_refused(gw_shift_adjoint(context, NULL, NULL, NULL), GW_ERROR_VALUE, "cotangent");
    assert_refused(gw_resize_adjoint(context, &arrays, NULL, NULL), GW_ERROR_VALUE, "no operand");
    arrays.input_gradient = &p.cotangent.view;
    assert_refused(gw_shift_adjoint(context, &arrays, NULL, NULL), GW_ERROR_VALUE, "overlaps");
    arrays.input_gradient = &odd;
    odd.dtype = GW_INT32;
    assert_refused(gw_shift_adjoint(context, &arrays, NULL, NULL), GW_ERROR_TYPE, "floating-point");
    odd = p.cotangent.view;
    odd.shape[2]--;
    arrays = arrays_of(&p, false);
    arrays.cotangent = &odd;
    assert_refused(gw_shift_adjoint(context, &arrays, NULL, NULL), GW_ERROR_VALUE,
                   "cotangent has shape");
    odd = p.input.view;
    odd.data = NULL;
    arrays = arrays_of(&p, false);
    arrays.input = &odd;
    assert_refused(gw_shift_adjoint(context, &arrays, NULL, NULL), GW_ERROR_VALUE, "input");
    arrays.operand_gradient = NULL;
    assert_ok(gw_shift_adjoint(context, &arrays, NULL, NULL));
    (void)test_array_read(&p.input_gradient);
    free_problem(&p);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(gradients_match_the_reference),
                                       cmocka_unit_test(results_repeat_on_any_threads),
                                       cmocka_unit_test(a_resize_is_transposed),
                                       cmocka_unit_test(bad_arrays_are_refused)};
    return TEST_ON_EVERY_TARGET(tests);
}
