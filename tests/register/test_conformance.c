/* Registration of scenes that are sums of waves, and so are known exactly at any shift. */
#include "gridwave/register.h"
#include "support/support.h"

#include <math.h>
#include <stdlib.h>

enum {
    WAVES = 12,
    MOST_FRAMES = 6
};

typedef struct movie {
    int64_t shape[4]; /* (frames, z, y, x) */
    bool deep;        /* z is an axis of space; otherwise it counts layers */
    gw_dtype dtype;
    double missing; /* the share of NaNs */
    int flat;       /* the frame that is, or -1 */
    double shifts[MOST_FRAMES][3];
} movie;

/* Adds one wave to a frame, as the real part of a product of a factor for each axis. */
static void add_wave(const movie *of, int frame, const double k[3], double phase, double *cells) {
    const double *shift = of->shifts[frame];
    const int64_t width = of->shape[3];
    double(*along)[2] = test_allocate(width, sizeof *along);
    for (int64_t x = 0; x < width; x++) {
        along[x][0] = cos(k[2] * ((double)x + shift[2]));
        along[x][1] = sin(k[2] * ((double)x + shift[2]));
    }
    for (int64_t z = 0; z < of->shape[1]; z++) {
        for (int64_t y = 0; y < of->shape[2]; y++) {
            const double angle =
                phase + k[0] * ((double)z + shift[0]) + k[1] * ((double)y + shift[1]);
            const double c = cos(angle), s = sin(angle);
            for (int64_t x = 0; x < width; x++)
                *cells++ += c * along[x][0] - s * along[x][1];
        }
    }
    free(along);
}

/* Each frame has its own gain and offset, and noise of 3% of the scene's deviation. */
static test_array film(const test_target *target, test_random *random, movie *of) {
    test_array frames = test_array_make(target, of->dtype, 4, of->shape, test_any_layout(random));
    const int64_t cells = frames.count / of->shape[0];
    double *values = test_allocate(frames.count, sizeof *values);
    for (int frame = 1; frame < of->shape[0]; frame++)
        for (int axis = !of->deep; axis < 3; axis++)
            of->shifts[frame][axis] = test_uniform(random, -0.1, 0.1) * (double)of->shape[axis + 1];
    for (int wave = 0; wave < WAVES; wave++) {
        const double most = wave % 2 ? 0.9 : 0.15, phase = test_uniform(random, 0, 7);
        const double k[] = {test_uniform(random, -0.9, 0.9), test_uniform(random, -most, most),
                            test_uniform(random, -most, most)};
        for (int frame = 0; frame < of->shape[0]; frame++)
            add_wave(of, frame, k, phase, values + frame * cells);
    }
    for (int64_t i = 0; i < frames.count; i++) {
        const int frame = (int)(i / cells);
        const double value = (values[i] + test_uniform(random, -0.13, 0.13)) * (9 - frame);
        values[i] = test_uniform(random, 0, 1) < of->missing ? NAN
                    : frame == of->flat                      ? 7
                                                             : value + 120 + 3 * frame;
    }
    test_array_set(&frames, values);
    free(values);
    return frames;
}

/* A flat frame is expected where its predecessor is. */
static void check(const test_target *target, test_random *random, movie of, gw_reference kind) {
    const gw_register_options options = {
        sizeof options, of.deep ? (gw_axes){0} : (gw_axes){2, {2, 3}}, .reference = kind};
    const int count = (int)of.shape[0], axes = 2 + of.deep;
    test_array frames = film(target, random, &of);
    int64_t shape[GW_MAX_AXES];
    int ndim;
    bool flat[MOST_FRAMES];
    assert_ok(gw_register_shape(&frames.view, &options, &ndim, shape));
    assert_int_equal(ndim, 5 - axes);
    test_array shifts = test_array_make(target, GW_FLOAT64, ndim, shape, test_any_layout(random));
    assert_ok(gw_register(target->context, &frames.view, NULL, &shifts.view, flat, &options, NULL));
    const double *found = test_array_read(&shifts);
    for (int i = 0; i < axes; i++) {
        double mean = 0;
        for (int frame = 0; frame < count && kind == GW_REFERENCE_MEAN; frame++)
            mean += frame == of.flat ? 0 : of.shifts[frame][3 - axes + i] / (count - (of.flat > 0));
        for (int frame = 0; frame < count; frame++) {
            assert_int_equal(flat[frame], frame == of.flat);
            assert_float_equal(found[frame * axes + i],
                               of.shifts[frame - flat[frame]][3 - axes + i] - mean, 0.02);
        }
    }
    test_array_free(&frames);
    test_array_free(&shifts);
}

static void images_of_every_type_are_laid_on_each_reference(void **state) {
    static const gw_dtype TYPES[] = {GW_UINT8,   GW_INT16, GW_FLOAT32,
                                     GW_FLOAT64, GW_INT32, GW_FLOAT16};
    const test_target *target = test_begin(state);
    test_random random = {1};
    for (int turn = 0; turn < 6; turn++) {
        const movie of = {
            {4, 1 + turn % 2, test_integer(&random, 50, 80), test_integer(&random, 50, 90)},
            .dtype = TYPES[turn],
            .missing = turn / 2 == 1 ? 0.03 : 0,
            .flat = turn < 3 ? 2 : -1};
        check(target, &random, of, (gw_reference)(turn % 3));
    }
}

static void large_images_go_through_a_pyramid(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {2};
    check(target, &random, (movie){{2, 1, 131, 1101}, false, GW_FLOAT32, 0.05, .flat = -1}, 0);
    check(target, &random, (movie){{2, 1, 190, 181}, false, GW_FLOAT64, 0, .flat = -1}, 0);
}

static void volumes_are_shifted_along_three_axes(void **state) {
    const test_target *target = test_begin(state);
    test_random random = {3};
    check(target, &random, (movie){{2, 33, 35, 34}, true, GW_FLOAT32, 0.05, .flat = -1}, 0);
    check(target, &random, (movie){{2, 17, 22, 70}, true, GW_FLOAT64, 0, .flat = -1}, 0);
}

/* The budget leaves room for one frame at a time, so the reference is carried between batches. */
static void host_frames_beyond_the_budget_are_streamed(void **state) {
    test_target small = *test_begin(state);
    test_random random = {4};
    small.options.memory_bytes = 400 << 10;
    small.device = (gw_device){GW_DEVICE_CPU, 0};
    assert_ok(gw_context_create(&small.options, &small.context));
    for (int kind = GW_REFERENCE_FIRST; kind <= GW_REFERENCE_MEAN; kind++)
        check(&small, &random, (movie){{5, 1, 60, 62}, false, GW_UINT16, 0, .flat = 1 + kind},
              (gw_reference)kind);
    gw_context_destroy(small.context);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(images_of_every_type_are_laid_on_each_reference),
        cmocka_unit_test(large_images_go_through_a_pyramid),
        cmocka_unit_test(volumes_are_shifted_along_three_axes),
        cmocka_unit_test(host_frames_beyond_the_budget_are_streamed)};
    return TEST_ON_EVERY_TARGET(tests);
}
