/* gridwave contrast */
#include "framework/command.h"
#include "gridwave/histogram.h"

#include <math.h>
#include <string.h>

enum {
    STRETCH,
    EQUALIZE,
    OTSU,
    CLAHE
};

/* An integer type's largest value, and 1 for floats. */
static double white_of(gw_dtype dtype) {
    if (dtype == GW_BOOL || strstr(gw_dtype_name(dtype), "float"))
        return 1;
    return ldexp(1, 8 * (int)gw_dtype_size(dtype) - (gw_dtype_name(dtype)[0] != 'u')) - 1;
}

/* Floats where the format holds them, else the input's 16 bits, else 8. */
static gw_status make_output(cli_run *run, const gw_image *input, gw_image *output) {
    const gw_dtype dtype = input->view.dtype;
    const gw_dtype choices[] = {gw_dtype_result(dtype), dtype == GW_UINT16 ? dtype : GW_UINT8,
                                GW_UINT8};
    gw_image form = *input;
    for (int i = 0; i < GW_COUNT_OF(choices); i++) {
        form.view = gw_view_dense(NULL, choices[i], input->view.ndim, input->view.shape);
        if (gw_image_check_write(run->operands[1], &form, NULL) != GW_ERROR_TYPE)
            break;
    }
    return cli_make_output(run, input, form.view.dtype, NULL, output);
}

/* Alpha's index along S, or -1. An array file cannot say, so there it is the last of 2 or 4. */
static int find_alpha(const gw_image *input) {
    const int last = input->view.ndim - 1;
    int sample;
    if (gw_image_alpha(input, &sample))
        return sample;
    if (last < 0 || input->axes[last] != 'S' || strstr("TIFF JPEG", gw_image_format(input)))
        return -1;
    const int64_t samples = input->view.shape[last];
    return samples == 2 || samples == 4 ? (int)samples - 1 : -1;
}

/* Opacity is not a brightness: stretched, an opaque picture would vanish. */
static gw_status carry_alpha(cli_run *run, const gw_view *from, const gw_view *to) {
    gw_view between;
    GW_TRY(cli_allocate_scratch(run, GW_FLOAT64, from->ndim, from->shape, &between));
    GW_TRY(gw_copy(run->context, from, &between, NULL));
    const double factor = white_of(to->dtype) / white_of(from->dtype);
    for (int64_t i = 0, count = gw_view_count(&between); i < count; i++)
        ((double *)between.data)[i] *= factor;
    return gw_copy(run->context, &between, to, NULL);
}

/* Transparent pixels have no say in the statistics. Narrows `visible` by a mask, if there is one.
 */
static gw_status apply_mask(cli_run *run, const gw_view *mask, int axis, gw_view *visible) {
    if (!mask)
        return GW_OK;
    gw_view views[2] = {*visible, *visible}, dense[2];
    const int lead = visible->ndim - mask->ndim;
    views[1].data = mask->data;
    views[1].dtype = mask->dtype;
    views[1].swapped = mask->swapped;
    for (int i = 0; i < visible->ndim; i++) {
        const int64_t size = i < lead ? 1 : mask->shape[i - lead];
        if (lead < 0 || (size != 1 && size != visible->shape[i] && i != axis))
            return GW_FAIL(GW_ERROR_VALUE, "--mask is %s, which does not fit the input's %s",
                           cli_shape_text(mask).text, cli_shape_text(visible).text);
        views[1].strides[i] = size == 1 ? 0 : mask->strides[i - lead];
        if (i == axis) { /* a mask in colour has a say for each */
            views[0].shape[i] = views[1].shape[i] = gw_min(size, visible->shape[i]);
            views[0].strides[i] = 0;
        }
    }
    for (int i = 0; i < 2; i++) {
        GW_TRY(cli_allocate_scratch(run, GW_BOOL, visible->ndim, views[i].shape, &dense[i]));
        GW_TRY(gw_copy(run->context, &views[i], &dense[i], NULL));
    }
    for (int64_t i = 0, count = gw_view_count(dense); i < count; i++)
        ((bool *)dense[0].data)[i] &= ((const bool *)dense[1].data)[i];
    *visible = dense[0];
    return GW_OK;
}

typedef struct request {
    int way;
    double q[2];
    gw_contrast_options options;
    gw_clahe_options local;
} request;

static gw_status adjust(cli_run *run, const request *asked, gw_view from, const gw_view *mask,
                        gw_view to) {
    const gw_contrast_options *options = &asked->options;
    if (asked->way == CLAHE)
        return gw_clahe(run->context, &from, mask, &to, &asked->local, &run->call);
    if (asked->way == STRETCH)
        return gw_stretch(run->context, &from, mask, asked->q[0], asked->q[1], &to, options,
                          &run->call);
    return (asked->way == EQUALIZE ? gw_equalize : gw_binarize)(run->context, &from, mask, &to,
                                                                options, &run->call);
}

static gw_status adjust_around_alpha(cli_run *run, const request *asked, const gw_image *input,
                                     const gw_view *mask, const gw_view *to) {
    const gw_view *from = &input->view;
    const int axis = cli_sample_axis(input), sample = find_alpha(input);
    const gw_view alpha = cli_slice(from, axis, sample, 1),
                  carried = cli_slice(to, axis, sample, 1);
    /* The colours come before alpha, and a TIFF may have other samples after it. */
    const int64_t firsts[] = {0, sample + 1}, counts[] = {sample, from->shape[axis] - sample - 1};
    for (int i = 0; i < 2 && counts[i] > 0; i++) {
        gw_view visible = alpha;
        visible.shape[axis] = counts[i];
        visible.strides[axis] = 0;
        GW_TRY(apply_mask(run, mask, axis, &visible));
        GW_TRY(adjust(run, asked, cli_slice(from, axis, firsts[i], counts[i]), &visible,
                      cli_slice(to, axis, firsts[i], counts[i])));
    }
    return carry_alpha(run, &alpha, &carried);
}

static gw_status read_local_flags(cli_run *run, gw_clahe_options *local) {
    if (!cli_text(run, "clahe") && (cli_text(run, "tiles") || cli_text(run, "bins")))
        return CLI_USAGE(run, "--tiles and --bins go only with --clahe");
    GW_TRY(cli_number(run, "clahe", &local->clip));
    if (!(local->clip >= 0))
        return CLI_USAGE(run, "--clahe is %s; give a positive limit, such as 2, or 0 for none",
                         cli_text(run, "clahe"));
    local->clip = local->clip > 0 ? local->clip : INFINITY;
    GW_TRY(cli_integers(run, "tiles", 1, GW_MAX_SPATIAL_AXES, local->tiles, &local->tile_count));
    for (int i = 0; i < local->tile_count; i++)
        if (local->tiles[i] < 1)
            return CLI_USAGE(run, "--tiles is %s; each must be 1 or more", cli_text(run, "tiles"));
    return cli_integer(run, "bins", 1, 1 << 16, &local->bins);
}

/* Each plane has its own tiles, unless --tiles or --axes speaks of three axes. */
static gw_status choose_axes(cli_run *run, const gw_image *input, request *asked) {
    const int count = asked->local.tile_count;
    if (asked->way != CLAHE)
        return cli_axes(run, input, 1, GW_MAX_AXES, &asked->options.axes);
    return cli_axes(run, input, count > 1 ? count : 1,
                    count > 1 ? count : 2 + (cli_text(run, "axes") != NULL), &asked->local.axes);
}

static gw_status run_contrast(cli_run *run) {
    static const char *const ways[] = {"stretch", "equalize", "otsu", "clahe"};
    request asked = {
        .q = {0, 100}, .options.size = sizeof asked.options, .local.size = sizeof asked.local};
    double *q = asked.q;
    GW_TRY(cli_one_of(run, ways, GW_COUNT_OF(ways), &asked.way));
    GW_TRY(read_local_flags(run, &asked.local));
    GW_TRY(cli_numbers(run, "stretch", 2, 2, q, NULL));
    if (!(q[0] >= 0 && q[0] < q[1] && q[1] <= 100))
        return CLI_USAGE(
            run, "--stretch is %s; give two rising percentiles from 0 to 100, such as 0.5,99.5",
            cli_text(run, "stretch"));
    gw_image *input, output;
    const gw_view *mask;
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(choose_axes(run, input, &asked));
    GW_TRY(cli_read_companion(run, "mask", input, &mask));
    GW_TRY(make_output(run, input, &output));
    asked.options.white = asked.local.white = white_of(output.view.dtype);
    GW_TRY(find_alpha(input) < 0 ? adjust(run, &asked, input->view, mask, output.view)
                                 : adjust_around_alpha(run, &asked, input, mask, &output.view));
    return cli_write_output(run, &output, NULL);
}

static const cli_option options[] = {
    {.name = "stretch", .value = "LOW,HIGH", .help = "make these percentiles black and white"},
    {.name = "equalize", .help = "make every brightness equally common"},
    {.name = "otsu", .help = "make values above Otsu's threshold white, and the rest black"},
    {.name = "clahe",
     .value = "CLIP",
     .help = "equalize each neighbourhood, raising its contrast about CLIP times at most"},
    {.name = "tiles", .value = "N[,N[,N]]", .help = "--clahe's tiles along each axis (default 8)"},
    {.name = "bins", .value = "N", .help = "the bins of --clahe's histograms (default 256)"},
    {.name = "mask",
     .value = "FILE",
     .help = "take the statistics only where this array is not 0",
     .kind = CLI_INPUT},
    {0},
};

const cli_command cli_contrast_command = {
    .name = "contrast",
    .summary = "rescale an image's values so that it can be viewed",
    .operands = {"IN", "OUT"},
    .details =
        "Maps the values to 0..1, or to the whole positive range of an integer output such as "
        "a PNG's. Each colour, channel and time point is adjusted on its own; --axes YX does "
        "that for each plane of a volume too, and --axes YXS keeps a photo's colour balance. "
        "--clahe takes each plane on its own, or a volume with --axes ZYX. "
        "Opacity is kept, and transparent pixels are not counted. NaN stays NaN, or is black in an "
        "integer output.",
    .example = "gridwave contrast sky.fits sky.png --stretch 0.5,99.5\n"
               "gridwave contrast cells.tif even.tif --clahe 2\n"
               "gridwave contrast cells.tif mask.tif --otsu --dtype uint8",
    .options = options,
    .shared = CLI_FILTER,
    .rescales = true,
    .run = run_contrast,
};
