/* Filtering pictures that have an opacity. Colours are multiplied by alpha before pixels are mixed
 * and divided by the mixed alpha afterwards (premultiplied alpha: Porter and Duff, "Compositing
 * Digital Images", 1984), so that the colour of a transparent pixel does not show. */
#include "framework/command.h"

#include <math.h>
#include <string.h>

/* Of the largest alpha. A float32 sum errs by about this much. */
static const double ROUNDING = 1e-6;

/* A dense float32 or float64 array, as pixels of several samples. */
typedef struct pixels {
    gw_view view;
    int64_t count, samples;
    int64_t step; /* from a sample to the next, in values */
} pixels;

int cli_sample_axis(const gw_image *image) {
    const char *letter = strchr(image->axes, 'S');
    return letter ? (int)(letter - image->axes) : -1;
}

gw_view cli_slice(const gw_view *view, int axis, int64_t first, int64_t count) {
    gw_view part = *view;
    part.data = view->data ? (char *)view->data + first * view->strides[axis] : NULL;
    part.shape[axis] = count;
    return part;
}

static pixels pixels_of(const gw_view *view, int axis) {
    return (pixels){*view, gw_view_count(view) / view->shape[axis], view->shape[axis],
                    view->strides[axis] / (int64_t)gw_dtype_size(view->dtype)};
}

static int64_t first_sample(const pixels *all, int64_t pixel) {
    return all->step == 1 ? pixel * all->samples
                          : pixel / all->step * all->step * all->samples + pixel % all->step;
}

static double get(const pixels *all, int64_t at) {
    return all->view.dtype == GW_FLOAT32 ? ((const float *)all->view.data)[at]
                                         : ((const double *)all->view.data)[at];
}

static void set(const pixels *all, int64_t at, double value) {
    if (all->view.dtype == GW_FLOAT32)
        ((float *)all->view.data)[at] = (float)value;
    else
        ((double *)all->view.data)[at] = value;
}

static void premultiply(cli_mixing *mix) {
    const pixels all = pixels_of(&mix->input, mix->axis);
    const int64_t to_alpha = mix->colours * all.step;
    for (int64_t pixel = 0; pixel < all.count; pixel++) {
        const double alpha = get(&all, first_sample(&all, pixel) + to_alpha);
        mix->opaque = alpha > mix->opaque ? alpha : mix->opaque;
    }
    /* The division cancels any unit of alpha. With this one, a pixel whose samples are all `fill`
     * is its own premultiplied form. */
    mix->unit = mix->gain != 0 && mix->fill > 0 && isfinite(mix->fill) ? mix->fill : mix->opaque;
    for (int64_t pixel = 0; pixel < all.count; pixel++) {
        const int64_t first = first_sample(&all, pixel);
        const double alpha = get(&all, first + to_alpha), level = mix->background;
        for (int64_t at = first; at < first + to_alpha; at += all.step)
            set(&all, at, level + (alpha > 0 ? (get(&all, at) - level) * (alpha / mix->unit) : 0));
        set(&all, first + to_alpha, level + alpha);
    }
}

static void divide(const cli_mixing *mix) {
    const pixels all = pixels_of(&mix->output, mix->axis);
    const int64_t to_alpha = mix->colours * all.step;
    for (int64_t pixel = 0; pixel < all.count; pixel++) {
        const int64_t first = first_sample(&all, pixel);
        double alpha = mix->gain != 0 ? get(&all, first + to_alpha) / mix->gain : mix->opaque;
        if (fabs(alpha - mix->opaque) <= ROUNDING * mix->opaque)
            alpha = mix->opaque; /* so that an opaque picture comes out as it would without alpha */
        const double factor = alpha <= ROUNDING * mix->opaque ? 0 : mix->unit / alpha;
        for (int64_t at = first; at < first + to_alpha; at += all.step)
            set(&all, at, get(&all, at) * factor);
        set(&all, first + to_alpha, alpha);
    }
}

gw_status cli_mixing_begin(cli_run *run, const gw_image *input, const gw_axes *axes,
                           const gw_view *output, cli_mixing *mix) {
    mix->source = mix->input = input->view;
    mix->target = mix->output = *output;
    mix->axis = cli_sample_axis(input);
    mix->weighted = !mix->copies && gw_image_alpha(input, &mix->colours) == GW_ALPHA_STRAIGHT &&
                    !cli_has_axis(axes, mix->axis) && gw_view_count(output) > 0;
    if (!mix->weighted)
        return GW_OK;
    const gw_dtype real = gw_dtype_result(output->dtype) == GW_FLOAT64
                              ? GW_FLOAT64
                              : gw_dtype_result(input->view.dtype);
    GW_TRY(cli_allocate_scratch(run, real, output->ndim, input->view.shape, &mix->input));
    GW_TRY(cli_allocate_scratch(run, real, output->ndim, output->shape, &mix->output));
    GW_TRY(gw_copy(run->context, &input->view, &mix->input, NULL));
    premultiply(mix);
    return GW_OK;
}

gw_status cli_mixing_end(cli_run *run, const cli_mixing *mix) {
    if (!mix->weighted || !run->writes)
        return GW_OK;
    divide(mix);
    GW_TRY(gw_copy(run->context, &mix->output, &mix->target, NULL));
    const gw_view from = cli_slice(&mix->source, mix->axis, mix->colours, 1);
    const gw_view to = cli_slice(&mix->target, mix->axis, mix->colours, 1);
    const bool alike = memcmp(from.shape, to.shape, from.ndim * sizeof *from.shape) == 0;
    return mix->gain == 0 && alike ? gw_copy(run->context, &from, &to, NULL) : GW_OK;
}
