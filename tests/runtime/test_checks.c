/* What the core refuses, and how it says so. */
#include "support/support.h"

#include <stdlib.h>

static gw_context *context;

static void bad_views_are_refused(void **state) {
    float cells[24] = {0}, room[24];
    const gw_view good = gw_view_dense(cells, GW_FLOAT32, 2, (int64_t[]){4, 6});
    const gw_view output = gw_view_dense(room, GW_FLOAT32, 2, (int64_t[]){4, 6});
    gw_view bad = good;
    (void)state;
    bad.shape[0] = -4;
    assert_refused(gw_copy(context, &bad, &output, NULL), GW_ERROR_VALUE, "(-4, 6)");
    bad.shape[0] = bad.shape[1] = INT64_MAX / 2;
    assert_refused(gw_copy(context, &bad, &output, NULL), GW_ERROR_MEMORY, "beyond any memory");
    bad = good;
    bad.shape[1] = 5;
    assert_refused(gw_copy(context, &bad, &output, NULL), GW_ERROR_VALUE, "must be (4, 5)");
    bad = good;
    bad.dtype = GW_DTYPE_DEFAULT;
    assert_refused(gw_copy(context, &bad, &output, NULL), GW_ERROR_TYPE, "dtype 0");
    bad = good;
    bad.data = NULL;
    assert_refused(gw_copy(context, &bad, &output, NULL), GW_ERROR_VALUE, "NULL");
    bad = output;
    bad.strides[0] = 0;
    assert_refused(gw_copy(context, &good, &bad, NULL), GW_ERROR_VALUE, "broadcast");
}

static void overlap_is_refused_but_neighbours_are_not(void **state) {
    float cells[24] = {0};
    gw_view left = gw_view_dense(cells, GW_FLOAT32, 2, (int64_t[]){4, 6});
    (void)state;
    left.shape[1] = 3;
    gw_view right = left;
    for (int shift = 0; shift < 3; shift++) {
        right.data = cells + shift;
        assert_refused(gw_copy(context, &left, &right, NULL), GW_ERROR_VALUE, "overlaps");
    }
    cells[19] = 7;
    right.data = cells + 3;
    assert_ok(gw_copy(context, &left, &right, NULL));
    assert_true(cells[22] == 7);
}

static void names_are_read_or_the_choices_listed(void **state) {
    gw_boundary boundary;
    gw_device device;
    gw_dtype dtype;
    (void)state;
    assert_ok(gw_boundary_parse("reflect101", &boundary));
    assert_int_equal(boundary, GW_BOUNDARY_REFLECT101);
    assert_refused(gw_boundary_parse("mirror", &boundary), GW_ERROR_VALUE, "symmetric (b a");
    assert_refused(gw_dtype_parse("float128", &dtype), GW_ERROR_VALUE, "float32, float64");
    assert_ok(gw_device_parse("cuda:12", &device));
    assert_true(device.kind == GW_DEVICE_CUDA && device.index == 12);
    assert_refused(gw_device_parse("cuda:", &device), GW_ERROR_VALUE, "cuda:N");
    assert_refused(gw_device_parse("cuda:-1", &device), GW_ERROR_VALUE, "cuda:N");
}

static void options_from_other_releases_are_read_by_size(void **state) {
    struct {
        gw_context_options known;
        int later;
    } newer = {{.size = sizeof newer, .threads = 3}, 0};
    gw_context *made;
    (void)state;
    assert_ok(gw_context_create(&newer.known, &made));
    assert_int_equal(gw_context_threads(made), 3);
    gw_context_destroy(made);
    newer.later = 1;
    assert_refused(gw_context_create(&newer.known, &made), GW_ERROR_VALUE, "does not have");
    newer.known.threads = -1;
    newer.known.size = offsetof(gw_context_options, threads);
    assert_ok(gw_context_create(&newer.known, &made));
    gw_context_destroy(made);
    newer.known.size = 0;
    assert_refused(gw_context_create(&newer.known, &made), GW_ERROR_VALUE, "sizeof");
}

static void the_environment_sets_defaults(void **state) {
    gw_context *made;
    (void)state;
    setenv("GRIDWAVE_ISA", "baseline", 1);
    setenv("GRIDWAVE_DEVICE", "cpu", 1);
    assert_ok(gw_context_create(NULL, &made));
    assert_int_equal(gw_context_isa(made), GW_ISA_BASELINE);
    assert_int_equal(gw_context_device(made).kind, GW_DEVICE_CPU);
    gw_context_destroy(made);
    setenv("GRIDWAVE_DEVICE", "cuda:999", 1);
    assert_refused(gw_context_create(NULL, &made), GW_ERROR_DEVICE, "cuda");
    setenv("GRIDWAVE_DEVICE", "gpu", 1);
    assert_refused(gw_context_create(NULL, &made), GW_ERROR_VALUE, "GRIDWAVE_DEVICE");
    unsetenv("GRIDWAVE_ISA");
    unsetenv("GRIDWAVE_DEVICE");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_views_are_refused),
        cmocka_unit_test(overlap_is_refused_but_neighbours_are_not),
        cmocka_unit_test(names_are_read_or_the_choices_listed),
        cmocka_unit_test(options_from_other_releases_are_read_by_size),
        cmocka_unit_test(the_environment_sets_defaults),
    };
    if (gw_context_create(NULL, &context) != GW_OK)
        return 1;
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    gw_context_destroy(context);
    return failed;
}
