/* --plot of gridwave wave. On the left is the gather in grey, receivers across and time down. On
 * the right is the pressure, red where positive and blue where negative, over the model to scale,
 * darker where faster. A map's red is in proportion to it. */
#include "plot/shot.h"

#include "gridwave/sample.h"

#include <math.h>
#include <string.h>

enum {
    HEIGHT = 480,
    GATHER_WIDTH = 480,
    MOST_MODEL_WIDTH = 1440,
    MARGIN = 12,
    COLOURS = 3
};

static gw_status make_panel(cli_run *run, int64_t height, int64_t width, gw_view *panel) {
    float *values = cli_allocate(run, height * width, sizeof *values);
    *panel = gw_view_dense(values, GW_FLOAT32, 2, (int64_t[]){height, width});
    return values ? GW_OK : GW_ERROR_MEMORY;
}

static gw_status draw_section(cli_run *run, const cli_wave_plot *plot, const gw_view *model,
                              const gw_view *panel) {
    gw_view section = *model;
    if (model->ndim == 3) {
        section.data = (char *)model->data + plot->y * model->strides[1];
        section.ndim = 2;
        section.shape[1] = model->shape[2];
        section.strides[1] = model->strides[2];
    }
    return gw_resize(run->context, &section, panel, NULL, NULL);
}

/* When the first wave is most of the way to the nearer of the far sides of the section. */
static int64_t choose_sample(const double *source, const gw_wave_options *options,
                             const gw_wave_info *info) {
    double distance = INFINITY;
    for (int axis = 0; axis < info->ndim; axis += info->ndim - 1) {
        const double before = source[axis] - options->origin[axis];
        const double whole = (double)(info->shape[axis] - 1) * options->spacing[axis];
        distance = fmin(distance, fmax(before, whole - before));
    }
    const double delay = info->peak_frequency > 0 ? 1.5 / info->peak_frequency : 0;
    const double time = delay + 0.8 * distance / sqrt(info->min_velocity * info->max_velocity);
    return llround(fmin(time / options->dt, (double)(info->samples - 1)));
}

gw_status cli_wave_plot_begin(cli_run *run, const gw_view *velocity, const double *source,
                              const gw_wave_options *options, const gw_wave_info *info,
                              const char *path, cli_wave_plot *plot) {
    const int x = info->ndim - 1;
    const double aspect = (double)info->shape[x] * options->spacing[x] /
                          ((double)info->shape[0] * options->spacing[0]);
    const int64_t width = llround(fmax(fmin(HEIGHT * aspect, MOST_MODEL_WIDTH), 1));
    const int64_t height = llround(fmax(fmin(MOST_MODEL_WIDTH / aspect, HEIGHT), 1));
    const int64_t left = info->receivers ? GATHER_WIDTH + MARGIN : 0;
    const int64_t shape[] = {(left ? HEIGHT : height) + 2 * MARGIN, left + width + 2 * MARGIN,
                             COLOURS};
    *plot = (cli_wave_plot){.sample = choose_sample(source, options, info), .picture.axes = "YXS"};
    if (info->ndim == 3) {
        const double y = source[1] - options->origin[1];
        plot->y = gw_clamp(llround(y / options->spacing[1]), 0, info->shape[1] - 1);
    }
    GW_TRY(cli_allocate_view(run, GW_UINT8, 3, shape, &plot->picture.view));
    GW_TRY(gw_image_check_write(path, &plot->picture, NULL));
    GW_TRY(make_panel(run, height, width, &plot->model));
    GW_TRY(make_panel(run, height, width, &plot->field));
    GW_TRY(make_panel(run, HEIGHT, GATHER_WIDTH, &plot->gather));
    return draw_section(run, plot, velocity, &plot->model);
}

gw_status cli_wave_plot_field(cli_run *run, cli_wave_plot *plot, const gw_view *field,
                              bool is_map) {
    plot->is_map = is_map;
    return draw_section(run, plot, field, &plot->field);
}

/* Each column shows one trace: mixing neighbours would blur those that differ. */
static gw_status draw_gather(cli_run *run, const cli_wave_plot *plot, const gw_view *traces) {
    gw_view stretched;
    GW_TRY(make_panel(run, traces->shape[0], HEIGHT, &stretched));
    GW_TRY(gw_resize(run->context, traces, &stretched, NULL, NULL));
    float *gather = plot->gather.data;
    for (int64_t i = 0; i < HEIGHT * GATHER_WIDTH; i++) {
        const int64_t trace = (2 * (i % GATHER_WIDTH) + 1) * traces->shape[0] / (2 * GATHER_WIDTH);
        gather[i] = ((const float *)stretched.data)[trace * HEIGHT + i / GATHER_WIDTH];
    }
    return GW_OK;
}

/* Brings values into -1..1, so that echoes show beside a direct wave a hundred times stronger. */
static void compress(const gw_view *panel) {
    float *values = panel->data;
    const int64_t count = gw_view_count(panel);
    double sum = 0, peak = 0, heard = 0;
    for (int64_t i = 0; i < count; i++)
        peak = fmax(peak, fabsf(values[i]));
    for (int64_t i = 0; i < count; i++) {
        sum += fabsf(values[i]);
        heard += fabsf(values[i]) > 1e-4 * peak;
    }
    for (int64_t i = 0; i < count && peak > 0; i++)
        values[i] = (float)(values[i] / (fabsf(values[i]) + sum / heard));
}

static void normalise(const gw_view *panel) {
    float *values = panel->data, peak = 0;
    const int64_t count = gw_view_count(panel);
    for (int64_t i = 0; i < count; i++)
        peak = fmaxf(peak, values[i]);
    for (int64_t i = 0; i < count && peak > 0; i++)
        values[i] /= peak;
}

static void paint_gather(const cli_wave_plot *plot, uint8_t *corner, int64_t pitch) {
    for (int64_t i = 0; i < HEIGHT * GATHER_WIDTH; i++)
        memset(corner + i / GATHER_WIDTH * pitch + i % GATHER_WIDTH * COLOURS,
               (int)(128 - 127 * ((const float *)plot->gather.data)[i]), COLOURS);
}

static void paint_model(const cli_wave_plot *plot, uint8_t *corner, int64_t pitch) {
    static const float warm[COLOURS] = {200, 20, 30}, cool[COLOURS] = {20, 70, 190};
    const float *model = plot->model.data, *field = plot->field.data;
    const int64_t width = plot->model.shape[1], count = gw_view_count(&plot->model);
    float least = INFINITY, most = 0;
    for (int64_t i = 0; i < count; i++) {
        least = fminf(least, model[i]);
        most = fmaxf(most, model[i]);
    }
    for (int64_t i = 0; i < count; i++) {
        const float grey = 238 - 110 * (model[i] - least) / fmaxf(most - least, 1e-3F * most);
        const float *tint = field[i] > 0 ? warm : cool;
        for (int colour = 0; colour < COLOURS; colour++)
            corner[i / width * pitch + i % width * COLOURS + colour] =
                (uint8_t)(grey + fabsf(field[i]) * (tint[colour] - grey));
    }
}

gw_status cli_wave_plot_write(cli_run *run, cli_wave_plot *plot, const gw_view *traces,
                              const char *path) {
    const gw_view *picture = &plot->picture.view;
    const int64_t pitch = picture->strides[0];
    uint8_t *corner = (uint8_t *)picture->data + MARGIN * (pitch + COLOURS);
    memset(picture->data, UINT8_MAX, gw_view_count(picture));
    if (traces->shape[0]) {
        GW_TRY(draw_gather(run, plot, traces));
        compress(&plot->gather);
        paint_gather(plot, corner, pitch);
        corner += (GATHER_WIDTH + MARGIN) * COLOURS;
    }
    (plot->is_map ? normalise : compress)(&plot->field);
    paint_model(plot, corner, pitch);
    return cli_save(run, path, &plot->picture, NULL);
}
