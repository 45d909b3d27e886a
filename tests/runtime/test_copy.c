/* gw_copy(), and with it the element rules, the tile loader's rows and the transfers. */
#include "support/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const test_target host = {.device = {GW_DEVICE_CPU, 0}};

static void check_copy(const test_target *target, test_array *input, test_array *output) {
    assert_ok(gw_copy(target->context, &input->view, &output->view, NULL));
    const double *got = test_array_read(output);
    for (int64_t i = 0; i < input->count; i++) {
        const double wanted = test_stored(input->values[i], output->view.dtype);
        if (got[i] != wanted && !(isnan(got[i]) && isnan(wanted)))
            fail_msg("%s %.17g became %s %.17g, not %.17g", gw_dtype_name(input->view.dtype),
                     input->values[i], gw_dtype_name(output->view.dtype), got[i], wanted);
    }
}

static void random_arrays_copy_between_types_layouts_and_devices(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int round = 0; round < 400; round++) {
        const int ndim = (int)test_integer(&random, 0, 5);
        int64_t shape[GW_MAX_AXES];
        for (int axis = 0; axis < ndim; axis++)
            shape[axis] = test_side(&random, ndim == 1 ? 9000 : ndim == 2 ? 150 : 7);
        test_array arrays[2];
        for (int i = 0; i < 2; i++) {
            const gw_dtype dtype = test_dtype(&random);
            const test_layout layout = test_any_layout(&random);
            arrays[i] =
                test_array_make(round >> i & 1 ? target : &host, dtype, ndim, shape, layout);
        }
        test_array_fill(&arrays[0], &random, -300, round % 3 ? 300 : 70000);
        check_copy(target, &arrays[0], &arrays[1]);
        test_array_free(&arrays[0]);
        test_array_free(&arrays[1]);
    }
}

static void edge_values_round_half_to_even_and_saturate(void **state) {
    const test_target *target = test_begin(state);
    const double values[] = {0.5,    1.5,        2.5,      -0.5,      -1.5,      254.5,   255.5,
                             -128.5, 65519.99,   65520,    0x1p-24,   0x1p-25,   0x3p-25, 2049,
                             2051,   0x1p31,     -0x1p31,  0x1p32,    0x1p63,    -0x1p63, 0x1p64,
                             1e300,  NAN,        INFINITY, -INFINITY, -0.0,      6.1e-5,  257,
                             259,    257.000001, 0x1p-134, 0x3p-134,  0x1.ffp127};
    const int64_t count = sizeof values / sizeof *values;
    for (gw_dtype from = GW_BOOL; from <= GW_BFLOAT16; from++) {
        for (gw_dtype to = GW_BOOL; to <= GW_BFLOAT16; to++) {
            test_array input = test_array_make(target, from, 1, &count, TEST_DENSE);
            test_array output = test_array_make(target, to, 1, &count, TEST_DENSE);
            test_array_set(&input, values);
            check_copy(target, &input, &output);
            test_array_free(&input);
            test_array_free(&output);
        }
    }
    assert_true(test_stored(2.5, GW_UINT8) == 2 && test_stored(2051, GW_FLOAT16) == 2052);
    assert_true(test_stored(257, GW_BFLOAT16) == 256 && test_stored(259, GW_BFLOAT16) == 260);
}

static void large_integers_keep_every_digit(void **state) {
    const test_target *target = test_begin(state);
    const int64_t values[] = {INT64_MAX - 1, -5}, count = 2;
    uint64_t got[2] = {1, 1};
    gw_view between;
    assert_ok(gw_view_allocate(target->device, GW_UINT64, 1, &count, &between));
    const gw_view input = gw_view_dense(values, GW_INT64, 1, &count);
    const gw_view output = gw_view_dense(got, GW_UINT64, 1, &count);
    assert_ok(gw_copy(target->context, &input, &between, NULL));
    assert_ok(gw_copy(target->context, &between, &output, NULL));
    assert_true(got[0] == INT64_MAX - 1 && got[1] == 0);
    gw_view_free(&between);
}

/* Long enough for several turns of the pinned buffers, and not a multiple of them. */
static void a_large_array_goes_there_and_back(void **state) {
    const test_target *target = test_begin(state);
    const int64_t count = (19 << 20) + 3;
    uint32_t *sent = test_allocate(count, sizeof *sent), *got = test_allocate(count, sizeof *got);
    for (int64_t i = 0; i < count; i++)
        sent[i] = (uint32_t)i * 2654435761U;
    gw_view there;
    assert_ok(gw_view_allocate(target->device, GW_UINT32, 1, &count, &there));
    const gw_view input = gw_view_dense(sent, GW_UINT32, 1, &count);
    const gw_view output = gw_view_dense(got, GW_UINT32, 1, &count);
    assert_ok(gw_copy(target->context, &input, &there, NULL));
    assert_ok(gw_copy(target->context, &there, &output, NULL));
    assert_true(memcmp(sent, got, count * sizeof *got) == 0);
    gw_view_free(&there);
    free(sent);
    free(got);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_arrays_copy_between_types_layouts_and_devices),
        cmocka_unit_test(edge_values_round_half_to_even_and_saturate),
        cmocka_unit_test(large_integers_keep_every_digit),
        cmocka_unit_test(a_large_array_goes_there_and_back),
    };
    return TEST_ON_EVERY_TARGET(tests);
}
