/* gridwave deconvolve */
#include "commands/convolve/kernel.h"
#include "gridwave/psf.h"

#include <math.h>
#include <string.h>

typedef enum psf_source {
    GIVEN,
    BEAD,
    OPTICS
} psf_source;

typedef struct settings {
    int source; /* a psf_source */
    cli_kernel_flags kernel;
    gw_deconvolve_options options;
    int64_t iterations;
    gw_optics optics;
    double spacing[GW_MAX_SPATIAL_AXES]; /* in metres */
    int spacings;
} settings;

/* Of the voxels of the bead and the image, as a share. */
static const double SAME_SPACING = 0.02;

/* ---- Flags ---- */

static gw_status check_unused(cli_run *run, const char *const *names, const char *with) {
    for (; *names; names++)
        if (cli_text(run, *names))
            return CLI_USAGE(run, "--%s goes only with --%s", *names, with);
    return GW_OK;
}

static gw_status read_optics(cli_run *run, settings *wanted) {
    gw_optics *optics = &wanted->optics;
    GW_TRY(cli_require(run, "wavelength"));
    GW_TRY(cli_require(run, "index"));
    GW_TRY(cli_number(run, "na", &optics->na));
    GW_TRY(cli_number(run, "wavelength", &optics->wavelength));
    GW_TRY(cli_number(run, "index", &optics->index));
    GW_TRY(cli_number(run, "sample-index", &optics->sample_index));
    GW_TRY(cli_number(run, "depth", &optics->depth));
    GW_TRY(cli_numbers(run, "spacing", 2, GW_MAX_SPATIAL_AXES, wanted->spacing, &wanted->spacings));
    if (!(optics->wavelength >= 100 && optics->wavelength <= 20000))
        return CLI_USAGE(run, "--wavelength is %g; it is in nm, from 100 to 20000",
                         optics->wavelength);
    optics->wavelength *= 1e-9;
    optics->depth *= 1e-6;
    for (int i = 0; i < wanted->spacings; i++)
        wanted->spacing[i] *= 1e-6;
    return GW_OK;
}

static gw_status read_flags(cli_run *run, settings *wanted) {
    static const char *const sources[] = {[GIVEN] = "psf", [BEAD] = "bead", [OPTICS] = "na"};
    static const char *const given[] = {"ndim", "anchor", "psf-background", NULL};
    static const char *const optics[] = {"wavelength", "index",   "sample-index",
                                         "depth",      "spacing", NULL};
    gw_deconvolve_options *options = &wanted->options;
    GW_TRY(cli_one_of(run, sources, GW_COUNT_OF(sources), &wanted->source));
    GW_TRY(wanted->source == GIVEN ? GW_OK : check_unused(run, given, "psf"));
    GW_TRY(wanted->source == OPTICS ? read_optics(run, wanted) : check_unused(run, optics, "na"));
    GW_TRY(cli_read_kernel_flags(run, &wanted->kernel));
    GW_TRY(cli_integer(run, "iterations", 0, GW_DECONVOLVE_MAX_ITERATIONS, &wanted->iterations));
    GW_TRY(cli_boundary(run, options->boundary));
    GW_TRY(cli_number(run, "background", &options->background));
    GW_TRY(cli_number(run, "psf-background", &options->psf_background));
    options->accelerate = cli_text(run, "accelerate") != NULL;
    options->anchor = wanted->kernel.anchor;
    options->method = wanted->kernel.method;
    return GW_OK;
}

/* ---- The PSF ---- */

static gw_status distil_bead(cli_run *run, const gw_image *input, gw_axes *axes, gw_view *psf) {
    const char *path = cli_text(run, "bead");
    gw_image *bead;
    GW_TRY(cli_read_array(run, path, &bead));
    const int ndim = bead->view.ndim;
    if (strpbrk(bead->axes, "SCT") || ndim < 2 || ndim > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is %s (%s); a bead has 2 or 3 axes, none of them colour or time", path,
                       cli_shape_text(&bead->view).text, bead->axes);
    GW_TRY(cli_axes(run, input, ndim, ndim, axes));
    const gw_axes own = cli_spatial_axes(bead, ndim); /* a NIfTI file's run x, y, z */
    gw_view stack = bead->view;
    for (int i = 0; i < own.count; i++) {
        const double theirs = gw_spacing_metres(gw_image_spacing(bead, own.index[i]));
        const double ours = gw_spacing_metres(gw_image_spacing(input, axes->index[i]));
        stack.shape[i] = bead->view.shape[own.index[i]];
        stack.strides[i] = bead->view.strides[own.index[i]];
        if (theirs > 0 && ours > 0 && fabs(theirs / ours - 1) > SAME_SPACING)
            cli_warn(run,
                     "along %c the bead's cells are %.4g µm apart and the image's %.4g, but it "
                     "is used as it is; resize it with gridwave warp --resize",
                     input->axes[axes->index[i]], theirs * 1e6, ours * 1e6);
    }
    const gw_status status = gw_kernel_from_bead(run->context, &stack, psf, &run->call);
    return status == GW_OK ? GW_OK : GW_FAIL(status, "%s: %s", path, gw_last_error());
}

static gw_status model_optics(cli_run *run, settings *wanted, const gw_image *input, gw_axes *axes,
                              gw_view *psf) {
    const int given = wanted->spacings;
    int64_t sizes[GW_MAX_SPATIAL_AXES], shape[GW_MAX_SPATIAL_AXES];
    GW_TRY(cli_axes(run, input, given ? given : 2, given ? given : GW_MAX_SPATIAL_AXES, axes));
    for (int i = 0; i < axes->count; i++) {
        sizes[i] = input->view.shape[axes->index[i]];
        if (!given)
            wanted->spacing[i] = gw_spacing_metres(gw_image_spacing(input, axes->index[i]));
        if (!given && wanted->spacing[i] == 0)
            return GW_FAIL(
                GW_ERROR_VALUE,
                "%s does not say how far apart its cells are along %c; give --spacing in µm",
                run->operands[0], input->axes[axes->index[i]]);
    }
    GW_TRY(gw_widefield_shape(axes->count, sizes, wanted->spacing, &wanted->optics, shape));
    return gw_kernel_widefield(axes->count, shape, wanted->spacing, &wanted->optics, psf);
}

static gw_status get_psf(cli_run *run, settings *wanted, const gw_image *input, gw_view *psf) {
    gw_axes *axes = &wanted->options.axes;
    if (wanted->source == GIVEN)
        return cli_get_kernel(run, &wanted->kernel, input, axes, psf);
    gw_view *made = cli_allocate(run, 1, sizeof *made);
    if (!made)
        return GW_ERROR_MEMORY;
    GW_TRY(cli_own(run, made, cli_free_view));
    GW_TRY(wanted->source == BEAD ? distil_bead(run, input, axes, made)
                                  : model_optics(run, wanted, input, axes, made));
    *psf = *made;
    cli_note(run, "the PSF is %s", cli_shape_text(psf).text);
    cli_report_kernel(run, psf, axes);
    return GW_OK;
}

/* ---- The command ---- */

static void release_plan(void *plan) {
    gw_deconvolve_plan_destroy(plan);
}

static void report_warnings(cli_run *run, const gw_deconvolve_plan *plan) {
    const char *text;
    cli_json_open(run, "warnings", '[');
    for (int i = 0; (text = gw_deconvolve_plan_warning(plan, i)); i++) {
        cli_warn(run, "%s", text);
        cli_json_text(run, NULL, text);
    }
    cli_json_close(run, ']');
}

static gw_status deconvolve(cli_run *run) {
    settings wanted = {.kernel.name = "psf",
                       .options.size = sizeof wanted.options,
                       .iterations = 20,
                       .optics.size = sizeof wanted.optics};
    gw_image *input, output;
    gw_view psf;
    GW_TRY(read_flags(run, &wanted));
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(get_psf(run, &wanted, input, &psf));
    GW_TRY(cli_make_output(run, input, gw_dtype_result(input->view.dtype), NULL, &output));
    cli_mixing mix = {.gain = 1, .background = wanted.options.background};
    GW_TRY(cli_mixing_begin(run, input, &wanted.options.axes, &output.view, &mix));
    wanted.options.dtype = mix.output.dtype;
    gw_deconvolve_plan *plan = cli_kept_plan(run, input, mix.output.dtype);
    if (!plan) {
        GW_TRY(gw_deconvolve_plan_create(run->context, &mix.input, &psf, wanted.iterations,
                                         &wanted.options, &plan));
        cli_keep_plan(run, plan, release_plan);
    }
    report_warnings(run, plan);
    GW_TRY(gw_deconvolve_plan_run(plan, &mix.input, &mix.output, &run->call));
    GW_TRY(cli_mixing_end(run, &mix));
    return cli_write_output(run, &output, NULL);
}

static const cli_option OPTIONS[] = {
    {.name = "bead",
     .value = "FILE",
     .help = "take the PSF from this picture of one bead or star",
     .kind = CLI_INPUT},
    {.name = "psf", .value = "PSF", .help = CLI_KERNEL_HELP, .kind = CLI_INPUT},
    {.name = "ndim", .value = "N", .help = CLI_NDIM_HELP},
    {.name = "anchor", .value = "[Z,]Y,X", .help = CLI_ANCHOR_HELP},
    {.name = "psf-background", .value = "V", .help = "the PSF's level without light (default 0)"},
    {.name = "na",
     .value = "NA",
     .help = "model a widefield microscope of this numerical aperture"},
    {.name = "wavelength", .value = "NM", .help = "of the emitted light, in nm"},
    {.name = "index",
     .value = "N",
     .help = "the immersion's refractive index, such as 1.515 for oil"},
    {.name = "sample-index", .value = "N", .help = "the sample's (default: the immersion's)"},
    {.name = "depth",
     .value = "UM",
     .help = "of the specimen from the coverslip, in µm (default 0)"},
    {.name = "spacing",
     .value = "[Z,]Y,X",
     .help = "the size of a cell in µm (default: the file's)"},
    {.name = "iterations", .value = "N", .help = "steps to take (default 20)"},
    {.name = "accelerate", .help = "extrapolate between steps, so that 20 do the work of 50"},
    {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default symmetric)"},
    {.name = "background", .value = "V", .help = "the image's level without light (default 0)"},
    {.name = "method", .value = "M", .help = CLI_METHOD_HELP},
    {0},
};

const cli_command cli_deconvolve_command = {
    .name = "deconvolve",
    .summary = "undo a known blur, by Richardson-Lucy",
    .operands = {"IN", "OUT"},
    .details =
        "Give the blur by --bead, by --psf, or by --na, --wavelength and --index. A bead has "
        "the camera's offset taken off, and is centred and cropped. A --psf only has "
        "--psf-background taken off, and is then clipped at 0 and scaled to sum 1. More "
        "iterations sharpen more, and raise the noise.",
    .example = "gridwave deconvolve stack.tif sharp.tif --bead bead.tif --accelerate\n"
               "gridwave deconvolve stack.tif sharp.tif --na 1.4 --wavelength 520 --index 1.515 "
               "--spacing 0.3,0.1,0.1",
    .options = OPTIONS,
    .shared = CLI_FILTER,
    .filters = true,
    .run = deconvolve,
};
