#include "robust/tasks.h"

#include <stdlib.h>
#include <string.h>

enum {
    LAYERS = 3,
    BINS = 50,
    STEPS = 5
};

static gw_status create_histogram(task *work) {
    const gw_histogram_options options = {.size = sizeof options,
                                          .axes = {2, {1, 2}},
                                          .bins = BINS,
                                          .has_range = true,
                                          .range = {work->numbers[0] - 1, 2}};
    return gw_histogram_plan_create(work->context, &work->input.view, &options, &work->histogram);
}

static gw_status run_histogram(task *work, const gw_call *call) {
    return gw_histogram_plan_run(work->histogram, &work->input.view, NULL, NULL, &work->output.view,
                                 NULL, call);
}

static gw_status run_stretch(task *work, const gw_call *call) {
    return gw_stretch(work->context, &work->input.view, NULL, work->numbers[0], 90,
                      &work->output.view, NULL, call);
}

static gw_status run_equalize(task *work, const gw_call *call) {
    return gw_equalize(work->context, &work->input.view, NULL, &work->output.view, NULL, call);
}

static gw_status run_binarize(task *work, const gw_call *call) {
    return gw_binarize(work->context, &work->input.view, NULL, &work->output.view, NULL, call);
}

static gw_status plan_convolution(task *work, gw_convolve_options options) {
    options.size = sizeof options;
    options.method = work->kind->variant;
    return gw_convolve_plan_create(work->context, &work->input.view, &work->kernel, &options,
                                   &work->convolve);
}

static gw_status create_convolve(task *work) {
    return plan_convolution(work, (gw_convolve_options){0});
}

static gw_status create_masked(task *work) {
    return plan_convolution(work, (gw_convolve_options){.mask = &work->input.view});
}

static gw_status create_adjoint(task *work) {
    return plan_convolution(work, (gw_convolve_options){.adjoint = true});
}

static gw_status run_convolve(task *work, const gw_call *call) {
    return gw_convolve_plan_run(work->convolve, &work->input.view, &work->output.view, call);
}

static gw_status run_adjoint(task *work, const gw_call *call) {
    return gw_convolve_plan_adjoint(work->convolve, &work->input.view, &work->output.view, call);
}

/* Each row's pairs of values as complex numbers. */
static gw_view as_complex(gw_view view) {
    view.dtype = view.dtype == GW_FLOAT32 ? GW_COMPLEX64 : GW_COMPLEX128;
    view.shape[view.ndim - 1] /= 2;
    view.strides[view.ndim - 1] *= 2;
    return view;
}

static gw_status create_complex(task *work) {
    const gw_view like = as_complex(work->input.view), kernel = as_complex(work->kernel);
    const gw_convolve_options options = {.size = sizeof options, .method = work->kind->variant};
    return gw_convolve_plan_create(work->context, &like, &kernel, &options, &work->convolve);
}

static gw_status run_complex(task *work, const gw_call *call) {
    const gw_view input = as_complex(work->input.view), output = as_complex(work->output.view);
    return gw_convolve_plan_run(work->convolve, &input, &output, call);
}

static gw_status run_deconvolve(task *work, const gw_call *call) {
    const gw_deconvolve_options options = {.size = sizeof options, .method = work->kind->variant};
    return gw_deconvolve(work->context, &work->input.view, &work->kernel, 2, &work->output.view,
                         &options, call);
}

static gw_status create_rank(task *work) {
    const gw_window window = {.cells = &work->kernel};
    return gw_rank_plan_create(work->context, &work->input.view, work->kind->variant, &window, 2,
                               NULL, &work->rank);
}

static gw_status run_rank(task *work, const gw_call *call) {
    return gw_rank_plan_run(work->rank, &work->input.view, &work->output.view, call);
}

static gw_status create_sample(task *work) {
    return gw_sample_plan_create(work->context, &work->input.view, &work->coords.view, NULL,
                                 &work->sample);
}

static gw_status run_sample(task *work, const gw_call *call) {
    return gw_sample_plan_run(work->sample, &work->input.view, &work->coords.view,
                              &work->output.view, call);
}

static gw_status create_rotate(task *work) {
    const gw_sample_options options = {.size = sizeof options, .filter = work->kind->variant};
    return gw_rotate_plan_create(work->context, &work->input.view, 90 * work->numbers[0], &options,
                                 &work->warp);
}

static gw_status create_shifts(task *work) {
    const gw_view offsets = gw_view_dense(work->numbers, GW_FLOAT64, 2, (int64_t[]){LAYERS, 2});
    return gw_shift_plan_create(work->context, &work->input.view, &offsets, NULL, &work->warp);
}

static gw_status run_warp(task *work, const gw_call *call) {
    return gw_warp_plan_run(work->warp, &work->input.view, &work->output.view, NULL, call);
}

static gw_status create_resize(task *work) {
    return gw_resize_plan_create(work->context, &work->input.view, &work->output.view, NULL,
                                 &work->resize);
}

static gw_status run_resize(task *work, const gw_call *call) {
    return gw_resize_plan_run(work->resize, &work->input.view, &work->output.view, call);
}

static gw_status create_texture(task *work) {
    const gw_texture_options options = {.size = sizeof options, .precision = work->kind->variant};
    return gw_texture_create(work->context, &work->input.view, &options, NULL, &work->texture);
}

static gw_status run_texture(task *work, const gw_call *call) {
    return gw_texture_sample(work->texture, &work->coords.view, NULL, &work->output.view, NULL,
                             call);
}

static gw_status create_stencil(task *work) {
    const gw_view weights = gw_view_dense(work->numbers, GW_FLOAT64, 1, (int64_t[]){2});
    const gw_stencil_options options = {.size = sizeof options, .boundary = {GW_BOUNDARY_WRAP}};
    return gw_stencil_plan_create(work->context, &work->input.view, &weights, STEPS, &options,
                                  &work->stencil);
}

static gw_status run_stencil(task *work, const gw_call *call) {
    return gw_stencil_plan_run(work->stencil, &work->input.view, &work->output.view, call);
}

static gw_status run_fill_holes(task *work, const gw_call *call) {
    return gw_fill_holes(work->context, &work->input.view, &work->output.view, NULL, call);
}

static gw_status create_clahe(task *work) {
    return gw_clahe_plan_create(work->context, &work->input.view, NULL, &work->clahe);
}

static gw_status run_clahe(task *work, const gw_call *call) {
    return gw_clahe_plan_run(work->clahe, &work->input.view, NULL, &work->output.view, call);
}

static gw_status create_combine(task *work) {
    return gw_combine_plan_create(work->context, &work->input.view, GW_COMBINE_CLIPPED, NULL,
                                  &work->combine);
}

static gw_status run_combine(task *work, const gw_call *call) {
    return gw_combine_plan_run(work->combine, &work->input.view, NULL, &work->output.view, call);
}

static gw_status run_register(task *work, const gw_call *call) {
    const gw_register_options options = {.size = sizeof options, .reference = GW_REFERENCE_MEAN};
    return gw_register(work->context, &work->input.view, NULL, &work->output.view, NULL, &options,
                       call);
}

static gw_status run_binary(task *work, const gw_call *call) {
    return gw_binary(work->context, &work->input.view, work->kind->variant,
                     &(gw_structure){&work->kernel, {0}}, 1, NULL, &work->output.view, NULL, call);
}

static gw_status run_chamfer(task *work, const gw_call *call) {
    return gw_chamfer(work->context, &work->input.view, &work->output.view, NULL, false, NULL,
                      call);
}

/* The input is the velocity, in km/s. */
static gw_status run_wave(task *work, const gw_call *call) {
    const double position[] = {10, 21, 32};
    const gw_view point = gw_view_dense(position, GW_FLOAT64, 2, (int64_t[]){1, 3});
    const gw_view wavelet = gw_view_dense(work->numbers, GW_FLOAT64, 1, (int64_t[]){STEPS});
    const bool lossy = work->kind->variant == 2;
    const gw_wave_transducer disc = {.kind = GW_WAVE_DISC, .diameter = 9};
    const gw_view q = gw_view_dense((double[]){30}, GW_FLOAT64, 0, point.shape);
    const gw_wave_shot shot = {.size = sizeof shot,
                               .sources = &point,
                               .wavelet = &wavelet,
                               .receivers = &point,
                               .source_transducers = lossy ? &disc : NULL,
                               .receiver_transducers = lossy ? &disc : NULL};
    const gw_wave_options options = {.size = sizeof options,
                                     .spacing = {10, 10, 10},
                                     .dt = 1e-3,
                                     .order = 2,
                                     .absorb = (int64_t[]){2, 2, 2, 2, 2, 2},
                                     .maps = GW_WAVE_PEAK,
                                     .velocity_unit = 1000,
                                     .density = lossy ? &work->input.view : NULL,
                                     .q = lossy ? &q : NULL,
                                     .frequency = lossy ? 50 : 0};
    if (!work->kind->variant)
        return gw_wave(work->context, &work->input.view, &shot, &work->output.view, &options, call);
    const gw_wave_gradient_options gradient = {.size = sizeof gradient};
    const gw_view observed = gw_view_dense(work->numbers, GW_FLOAT64, 2, (int64_t[]){1, STEPS});
    double of_wavelet[STEPS];
    const gw_view unused = gw_view_dense(of_wavelet, GW_FLOAT64, 1, wavelet.shape);
    const gw_wave_results results = {
        .size = sizeof results, .velocity = &work->output.view, .wavelet = &unused};
    gw_wave_batch *batch;
    gw_status status = gw_wave_batch_create(work->context, &work->input.view, &shot, &options,
                                            &gradient, call, &batch);
    if (status == GW_OK)
        status = gw_wave_gradient(batch, &observed, &results, NULL, call);
    gw_wave_batch_destroy(batch);
    return status;
}

const task_kind task_kinds[] = {
    {"histogram", create_histogram, run_histogram, 0},
    {"stretch", NULL, run_stretch, 0},
    {"equalize", NULL, run_equalize, 0},
    {"binarize", NULL, run_binarize, 0},
    {"direct", create_convolve, run_convolve, GW_CONVOLVE_DIRECT},
    {"separable", create_convolve, run_convolve, GW_CONVOLVE_SEPARABLE},
    {"fft", create_convolve, run_convolve, GW_CONVOLVE_FFT},
    {"masked", create_masked, run_convolve, GW_CONVOLVE_FFT},
    {"adjoint", create_adjoint, run_adjoint, GW_CONVOLVE_DIRECT},
    {"complex", create_complex, run_complex, GW_CONVOLVE_FFT},
    {"deconvolve", NULL, run_deconvolve, GW_CONVOLVE_FFT},
    {"sample", create_sample, run_sample, 0},
    {"rotate", create_rotate, run_warp, GW_FILTER_CUBIC},
    {"rotate by a spline", create_rotate, run_warp, GW_FILTER_SPLINE3},
    {"shifts", create_shifts, run_warp, 0},
    {"resize", create_resize, run_resize, 0},
    {"exact texture", create_texture, run_texture, GW_PRECISION_EXACT},
    {"hardware texture", create_texture, run_texture, GW_PRECISION_HARDWARE},
    {"median", create_rank, run_rank, GW_RANK_MEDIAN},
    {"top-hat", create_rank, run_rank, GW_RANK_TOP_HAT},
    {"stencil", create_stencil, run_stencil, 0},
    {"fill holes", NULL, run_fill_holes, 0},
    {"binary closing", NULL, run_binary, GW_BINARY_CLOSING},
    {"chamfer", NULL, run_chamfer, 0},
    {"clahe", create_clahe, run_clahe, 0},
    {"combine", create_combine, run_combine, 0},
    {"register", NULL, run_register, 0},
    {"wave", NULL, run_wave, 0},
    {"wave gradient", NULL, run_wave, 1},
    {"wave gradient in a medium", NULL, run_wave, 2},
};
const int task_kind_count = sizeof task_kinds / sizeof *task_kinds;

static test_array make_output(const task_kind *kind, const test_target *home,
                              const int64_t *shape) {
    if (kind->run == run_histogram)
        return test_array_make(home, GW_INT64, 2, (int64_t[]){LAYERS, BINS}, TEST_DENSE);
    if (kind->run == run_complex)
        return test_array_make(home, GW_FLOAT32, 3, (int64_t[]){LAYERS, shape[1], shape[2] / 2 * 2},
                               TEST_DENSE);
    if (kind->run == run_combine)
        return test_array_make(home, GW_FLOAT32, 2, shape + 1, TEST_DENSE);
    if (kind->run == run_register)
        return test_array_make(home, GW_FLOAT32, 2, (int64_t[]){LAYERS, 2}, TEST_DENSE);
    if (kind->run == run_resize)
        return test_array_make(home, GW_FLOAT32, 3, (int64_t[]){LAYERS, 5, 7}, TEST_DENSE);
    if (kind->run == run_wave && !kind->variant)
        return test_array_make(home, GW_FLOAT32, 2, (int64_t[]){1, STEPS}, TEST_DENSE);
    return test_array_make(home, GW_FLOAT32, 3, shape, TEST_DENSE);
}

void task_set_up(task *work, const task_kind *kind, const test_target *home, int side, int seed) {
    const int64_t shape[] = {LAYERS, side, side + 4}, points[] = {2, side, side + 4};
    test_random random = {seed};
    *work = (task){.kind = kind,
                   .context = home->context,
                   .input = test_array_make(home, GW_FLOAT32, 3, shape, TEST_DENSE),
                   .output = make_output(kind, home, shape),
                   .coords = test_array_make(home, GW_FLOAT32, 3, points, TEST_DENSE),
                   .kernel = gw_view_dense(work->numbers, GW_FLOAT64, 2, (int64_t[]){5, 5})};
    test_array_fill(&work->input, &random, 1, 2);
    test_array_fill(&work->coords, &random, -1, side);
    double factor[5];
    for (int i = 0; i < 5; i++)
        factor[i] = test_uniform(&random, 0.2, 1);
    for (int i = 0; i < TASK_TAPS; i++)
        work->numbers[i] = factor[i / 5] * factor[i % 5];
}

void task_tear_down(task *work) {
    task_destroy(work);
    test_array_free(&work->input);
    test_array_free(&work->output);
    test_array_free(&work->coords);
}

gw_status task_create(task *work) {
    return work->kind->create ? work->kind->create(work) : GW_OK;
}

void task_destroy(task *work) {
    gw_histogram_plan_destroy(work->histogram), work->histogram = NULL;
    gw_convolve_plan_destroy(work->convolve), work->convolve = NULL;
    gw_sample_plan_destroy(work->sample), work->sample = NULL;
    gw_warp_plan_destroy(work->warp), work->warp = NULL;
    gw_resize_plan_destroy(work->resize), work->resize = NULL;
    gw_texture_destroy(work->texture), work->texture = NULL;
    gw_rank_plan_destroy(work->rank), work->rank = NULL;
    gw_clahe_plan_destroy(work->clahe), work->clahe = NULL;
    gw_combine_plan_destroy(work->combine), work->combine = NULL;
    gw_stencil_plan_destroy(work->stencil), work->stencil = NULL;
}

gw_status task_create_run_destroy(task *work, const gw_call *call) {
    gw_status status = task_create(work);
    if (status == GW_OK)
        status = work->kind->run(work, call);
    if (status == GW_OK)
        status = gw_device_synchronize(work->output.view.device, call);
    task_destroy(work);
    return status;
}

double *task_take_output(task *work) {
    test_random random = {1};
    double *copy = test_allocate(work->output.count, sizeof *copy);
    memcpy(copy, test_array_read(&work->output), work->output.count * sizeof *copy);
    test_array_fill(&work->output, &random, -9, -1);
    return copy;
}

void task_check_output(task *work, const double *wanted) {
    double *got = task_take_output(work);
    const double error = test_relative_error(got, wanted, work->output.count);
    free(got);
    if (!(error < 1e-6))
        fail_msg("%s is off by %g", work->kind->name, error);
}
