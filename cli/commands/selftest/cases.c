/* The four cases of NVIDIA's samples. Each makes its input, works out the answer in float64 with a
 * plain loop that shares no code with the library, and hands its trials to selftest.c. */
#include "commands/selftest/selftest.h"

#include "gridwave/gridwave.h"

#include <math.h>

static double relative_error(double got, double wanted) {
    return got == wanted ? 0 : fabs(got / wanted - 1);
}

/* ---- 64 MiB of random bytes into 64 and 256 bins ---- */

static gw_status count_bytes(const selftest_trial *trial) {
    gw_histogram_plan *const *plan = trial->settings;
    return gw_histogram_plan_run(*plan, &trial->input, NULL, NULL, &trial->output, NULL, NULL);
}

static gw_status try_bins(selftest *test, const gw_view *input, int64_t bins, const char *variant) {
    const gw_histogram_options options = {.size = sizeof options, .bins = bins};
    const uint8_t *bytes = input->data;
    double counts[256] = {0};
    for (int64_t i = 0; i < input->shape[0]; i++)
        counts[bytes[i] * bins / 256]++;
    const gw_view wanted = gw_view_dense(counts, GW_FLOAT64, 1, &bins);
    for (int device = 0; device < test->devices; device++) {
        selftest_trial trial = {.name = "histogram",
                                .variant = variant,
                                .context = test->contexts[device],
                                .work = count_bytes,
                                .points = (double)input->shape[0],
                                .unit = "B",
                                .wanted = &wanted,
                                .error = selftest_absolute_error};
        gw_histogram_plan *plan;
        GW_TRY(selftest_place(test, input, GW_INT64, &trial));
        GW_TRY(gw_histogram_plan_create(trial.context, &trial.input, &options, &plan));
        MEASURE_AND_DESTROY(test, trial, plan, gw_histogram_plan_destroy);
    }
    return GW_OK;
}

gw_status selftest_histogram(selftest *test) {
    const int64_t count = 64 << 20;
    uint64_t seed = 1;
    gw_view input;
    GW_TRY(cli_allocate_view(test->run, GW_UINT8, 1, &count, &input));
    for (int64_t i = 0; i < count; i++)
        ((uint8_t *)input.data)[i] = (uint8_t)(selftest_random(&seed) >> 24);
    GW_TRY(try_bins(test, &input, 64, "64 bins"));
    return try_bins(test, &input, 256, "256 bins");
}

/* ---- 2000 x 2000 whole numbers below 16, with a 7 x 6 kernel anchored at (3, 4), clamped ---- */

enum {
    IMAGE_SIDE = 2000,
    KERNEL_HEIGHT = 7,
    KERNEL_WIDTH = 6,
    ANCHOR_Y = 3,
    ANCHOR_X = 4
};

static gw_status convolve_image(const selftest_trial *trial) {
    gw_convolve_plan *const *plan = trial->settings;
    return gw_convolve_plan_run(*plan, &trial->input, &trial->output, NULL);
}

static double convolved(const float *image, const float *kernel, int y, int x) {
    double sum = 0;
    for (int j = 0; j < KERNEL_HEIGHT; j++)
        for (int i = 0; i < KERNEL_WIDTH; i++)
            sum += (double)kernel[j * KERNEL_WIDTH + i] *
                   image[gw_clamp(y + ANCHOR_Y - j, 0, IMAGE_SIDE - 1) * IMAGE_SIDE +
                         gw_clamp(x + ANCHOR_X - i, 0, IMAGE_SIDE - 1)];
    return sum;
}

static gw_status small_numbers(selftest *test, int64_t height, int64_t width, gw_view *view) {
    uint64_t seed = (uint64_t)height;
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT32, 2, (int64_t[]){height, width}, view));
    for (int64_t i = 0; i < height * width; i++)
        ((float *)view->data)[i] = (float)(selftest_random(&seed) >> 28);
    return GW_OK;
}

gw_status selftest_convolution(selftest *test) {
    gw_view image, kernel, wanted;
    GW_TRY(small_numbers(test, IMAGE_SIDE, IMAGE_SIDE, &image));
    GW_TRY(small_numbers(test, KERNEL_HEIGHT, KERNEL_WIDTH, &kernel));
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT64, 2, image.shape, &wanted));
    for (int i = 0; i < IMAGE_SIDE * IMAGE_SIDE; i++)
        ((double *)wanted.data)[i] =
            convolved(image.data, kernel.data, i / IMAGE_SIDE, i % IMAGE_SIDE);
    for (int i = 0; i < 2 * test->devices; i++) {
        const gw_convolve_options options = {.size = sizeof options,
                                             .boundary = {GW_BOUNDARY_CLAMP},
                                             .anchor = {GW_ANCHOR_INDEX, 2, {ANCHOR_Y, ANCHOR_X}},
                                             .method = i < test->devices ? GW_CONVOLVE_FFT
                                                                         : GW_CONVOLVE_AUTO};
        selftest_trial trial = {.name = "convolutionFFT2D",
                                .variant = gw_convolve_method_name(options.method),
                                .context = test->contexts[i % test->devices],
                                .work = convolve_image,
                                .points = IMAGE_SIDE * IMAGE_SIDE,
                                .unit = "px",
                                .wanted = &wanted,
                                .tolerance = 1e-6};
        gw_convolve_plan *plan;
        GW_TRY(selftest_place(test, &image, GW_FLOAT32, &trial));
        GW_TRY(gw_convolve_plan_create(trial.context, &trial.input, &kernel, &options, &plan));
        MEASURE_AND_DESTROY(test, trial, plan, gw_convolve_plan_destroy);
    }
    return GW_OK;
}

/* ---- 5 layers of 512 x 512 that hold 0, 1, 2, ..., sampled at pixel centres as layer - value --
 */

enum {
    LAYERS = 5,
    LAYER_SIDE = 512,
    LAYER_PIXELS = LAYER_SIDE * LAYER_SIDE
};

static gw_status sample_layers(const selftest_trial *trial) {
    static const double minus_one = -1, each_layer[LAYERS] = {0, 1, 2, 3, 4};
    gw_texture *const *texture = trial->settings;
    const gw_view gain = gw_view_dense(&minus_one, GW_FLOAT64, 0, NULL);
    const gw_view offset = gw_view_dense(each_layer, GW_FLOAT64, 1, &(int64_t){LAYERS});
    const gw_texture_scaling scaling = {sizeof scaling, &gain, &offset};
    return gw_texture_sample(*texture, &trial->input, NULL, &trial->output, &scaling, NULL);
}

static void draw_layers(float *layers, float *coords, double *wanted) {
    for (int i = 0; i < LAYER_PIXELS; i++) {
        const int y = i / LAYER_SIDE, x = i % LAYER_SIDE;
        coords[i] = ((float)y + 0.5F) / LAYER_SIDE;
        coords[LAYER_PIXELS + i] = ((float)x + 0.5F) / LAYER_SIDE;
        for (int layer = 0; layer < LAYERS; layer++) {
            layers[layer * LAYER_PIXELS + i] = (float)i;
            wanted[layer * LAYER_PIXELS + i] = layer - i;
        }
    }
}

gw_status selftest_texture(selftest *test) {
    const int64_t shape[] = {LAYERS, LAYER_SIDE, LAYER_SIDE},
                  points[] = {2, LAYER_SIDE, LAYER_SIDE};
    gw_view layers, coords, wanted;
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT32, 3, shape, &layers));
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT32, 3, points, &coords));
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT64, 3, shape, &wanted));
    draw_layers(layers.data, coords.data, wanted.data);
    for (int i = 0; i < 2 * test->devices; i++) {
        const gw_texture_options options = {.size = sizeof options,
                                            .filter = GW_FILTER_LINEAR,
                                            .boundary = {GW_BOUNDARY_WRAP},
                                            .precision = i < test->devices ? GW_PRECISION_EXACT
                                                                           : GW_PRECISION_HARDWARE,
                                            .normalized = true};
        selftest_trial trial = {.name = "simpleLayeredTexture",
                                .variant = gw_precision_name(options.precision),
                                .context = test->contexts[i % test->devices],
                                .work = sample_layers,
                                .points = LAYERS * LAYER_PIXELS,
                                .unit = "px",
                                .wanted = &wanted,
                                .error = selftest_absolute_error,
                                .tolerance = 5e-3};
        gw_texture *texture;
        GW_TRY(selftest_place(test, &coords, GW_FLOAT32, &trial));
        GW_TRY(gw_texture_create(trial.context, &layers, &options, NULL, &texture));
        MEASURE_AND_DESTROY(test, trial, texture, gw_texture_destroy);
    }
    return GW_OK;
}

/* ---- 384^3 values from 0 to 1, radius 4, every coefficient 0.1, 5 steps ---- */

enum {
    CUBE_SIDE = 384,
    CUBE_PLANE = CUBE_SIDE * CUBE_SIDE,
    RADIUS = 4,
    STEPS = 5
};

static const double COEFFICIENT = 0.1;

static gw_status step_cube(const selftest_trial *trial) {
    gw_stencil_plan *const *plan = trial->settings;
    return gw_stencil_plan_run(*plan, &trial->input, &trial->output, NULL);
}

static void step_row(const double *restrict u, double *restrict next) {
    for (int x = RADIUS; x < CUBE_SIDE - RADIUS; x++) {
        double sum = u[x];
        for (int r = 1; r <= RADIUS; r++)
            sum += u[x - r] + u[x + r] + u[x - r * CUBE_SIDE] + u[x + r * CUBE_SIDE] +
                   u[x - r * CUBE_PLANE] + u[x + r * CUBE_PLANE];
        next[x] = COEFFICIENT * sum;
    }
}

static gw_status step_in_float64(selftest *test, const gw_view *input, const gw_view *wanted) {
    const cli_owned *mark = cli_mark(test->run);
    gw_view other;
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT64, 3, input->shape, &other));
    double *const steps[] = {wanted->data, other.data}; /* by the parity of the steps left */
    for (int i = 0; i < CUBE_SIDE * CUBE_PLANE; i++)
        steps[0][i] = steps[1][i] = ((const float *)input->data)[i];
    for (int left = STEPS; left > 0; left--)
        for (int64_t z = RADIUS; z < CUBE_SIDE - RADIUS; z++)
            for (int64_t y = RADIUS; y < CUBE_SIDE - RADIUS; y++)
                step_row(steps[left % 2] + z * CUBE_PLANE + y * CUBE_SIDE,
                         steps[(left - 1) % 2] + z * CUBE_PLANE + y * CUBE_SIDE);
    cli_release_since(test->run, mark);
    return GW_OK;
}

gw_status selftest_stencil(selftest *test) {
    const int64_t shape[] = {CUBE_SIDE, CUBE_SIDE, CUBE_SIDE};
    gw_view input, wanted;
    gw_view coefficients = gw_view_dense(&COEFFICIENT, GW_FLOAT64, 1, &(int64_t){RADIUS + 1});
    coefficients.strides[0] = 0;
    uint64_t seed = 4;
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT32, 3, shape, &input));
    GW_TRY(cli_allocate_view(test->run, GW_FLOAT64, 3, shape, &wanted));
    for (int i = 0; i < CUBE_SIDE * CUBE_PLANE; i++)
        ((float *)input.data)[i] = (float)(selftest_random(&seed) >> 8) * 0x1p-24F;
    GW_TRY(step_in_float64(test, &input, &wanted));
    for (int device = 0; device < test->devices; device++) {
        selftest_trial trial = {.name = "FDTD3d",
                                .variant = "radius 4",
                                .context = test->contexts[device],
                                .work = step_cube,
                                .points = (double)STEPS * CUBE_SIDE * CUBE_PLANE,
                                .unit = "pt",
                                .wanted = &wanted,
                                .error = relative_error,
                                .tolerance = 1e-4};
        gw_stencil_plan *plan;
        GW_TRY(selftest_place(test, &input, GW_FLOAT32, &trial));
        GW_TRY(
            gw_stencil_plan_create(trial.context, &trial.input, &coefficients, STEPS, NULL, &plan));
        MEASURE_AND_DESTROY(test, trial, plan, gw_stencil_plan_destroy);
    }
    return GW_OK;
}
