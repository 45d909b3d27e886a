/* gridwave convolve and gridwave deconvolve */
#include "framework/command.h"
#include "gridwave/smooth.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define KERNEL_HELP "an array or number table, or gaussian:SIGMA, disk:RADIUS or box:SIZE"
#define NDIM_HELP "the axes of a gaussian, disk or box: 1 to 3 (default 2, or as many as listed)"
#define ANCHOR_HELP "the kernel's index that lies over the output, or peak (default: size / 2)"
#define METHOD_HELP "direct, separable or fft, if not the fastest"

typedef enum kernel_kind {
    GAUSSIAN,
    DISK,
    BOX,
    FROM_FILE
} kernel_kind;

/* What the flags that both commands take have said. */
typedef struct kernel_flags {
    const char *name; /* "kernel" or "psf" */
    kernel_kind kind;
    double sizes[GW_MAX_SPATIAL_AXES];
    int count;
    int64_t ndim; /* 0 if it is left open */
    gw_anchor anchor;
    gw_convolve_method method;
    gw_factors *factors; /* if set, a gaussian or box goes here, and the kernel has only a shape */
    gw_view *layered;    /* if set, a file's kernels for each channel or time go here */
} kernel_flags;

/* A name that the library refuses is wrong usage. */
static gw_status as_usage(cli_run *run, gw_status status) {
    return status == GW_OK ? GW_OK : CLI_USAGE(run, "--%s", gw_last_error());
}

static const char *text_or(const cli_run *run, const char *name, const char *usual) {
    return cli_text(run, name) ? cli_text(run, name) : usual;
}

static gw_status read_sizes(cli_run *run, const char *text, kernel_flags *flags) {
    GW_TRY(cli_parse_numbers(run, flags->name, text, 1,
                             flags->kind == DISK ? 1 : GW_MAX_SPATIAL_AXES, flags->sizes,
                             &flags->count));
    for (int i = 0; i < flags->count && flags->kind == BOX; i++)
        if (flags->sizes[i] != floor(flags->sizes[i]) || fabs(flags->sizes[i]) > 0x1p62)
            return CLI_USAGE(run, "--%s has a box of size %g; it must be a whole number of cells",
                             flags->name, flags->sizes[i]);
    if (flags->count > 1 && flags->ndim && flags->ndim != flags->count)
        return CLI_USAGE(run,
                         "--%s lists %d sizes but --ndim is %d; give one, or one for each axis",
                         flags->name, flags->count, (int)flags->ndim);
    flags->ndim = flags->count > 1 ? flags->count : flags->ndim;
    for (int i = flags->count; i < GW_MAX_SPATIAL_AXES; i++)
        flags->sizes[i] = flags->sizes[0];
    return GW_OK;
}

static gw_status read_kernel_flags(cli_run *run, kernel_flags *flags) {
    static const char *const prefixes[] = {"gaussian:", "disk:", "box:"};
    GW_TRY(cli_require(run, flags->name));
    GW_TRY(cli_integer(run, "ndim", 1, GW_MAX_SPATIAL_AXES, &flags->ndim));
    GW_TRY(as_usage(run, gw_convolve_method_parse(text_or(run, "method", "auto"), &flags->method)));
    const char *anchor = cli_text(run, "anchor"), *text = cli_text(run, flags->name);
    if (anchor)
        flags->anchor.kind = strcmp(anchor, "peak") == 0 ? GW_ANCHOR_PEAK : GW_ANCHOR_INDEX;
    if (flags->anchor.kind == GW_ANCHOR_INDEX)
        GW_TRY(cli_integers(run, "anchor", 1, GW_MAX_SPATIAL_AXES, flags->anchor.index,
                            &flags->anchor.count));
    for (flags->kind = GAUSSIAN; flags->kind < FROM_FILE; flags->kind++)
        if (strncmp(text, prefixes[flags->kind], strlen(prefixes[flags->kind])) == 0)
            return read_sizes(run, strchr(text, ':') + 1, flags);
    if (flags->ndim)
        return CLI_USAGE(run, "--ndim is for a gaussian, disk or box; a file has its own axes");
    return GW_OK;
}

static void free_factors(void *factors) {
    gw_factors_free(factors);
}

static bool has_factors(const kernel_flags *flags) {
    return flags->factors && (flags->kind == GAUSSIAN || flags->kind == BOX);
}

static gw_status make_factors(const kernel_flags *flags, int count, const int64_t *sides,
                              gw_view *form) {
    int64_t shape[GW_MAX_SPATIAL_AXES];
    GW_TRY(flags->kind == BOX ? gw_factors_box(count, sides, flags->factors)
                              : gw_factors_gaussian(count, flags->sizes, NULL, 4, flags->factors));
    for (int i = 0; i < count; i++)
        shape[i] = flags->factors->along[i].shape[0];
    *form = gw_view_dense(NULL, GW_FLOAT64, count, shape);
    return GW_OK;
}

static gw_status make_kernel(cli_run *run, const kernel_flags *flags, const gw_image *input,
                             gw_axes *axes, gw_view *kernel) {
    const int ndim = (int)flags->ndim, usual = cli_text(run, "axes") ? GW_MAX_SPATIAL_AXES : 2;
    GW_TRY(cli_axes(run, input, ndim ? ndim : 1, ndim ? ndim : usual, axes));
    gw_view *made = cli_allocate(run, 1, sizeof *made);
    if (!made)
        return GW_ERROR_MEMORY;
    const double *sizes = flags->sizes;
    int64_t sides[GW_MAX_SPATIAL_AXES] = {0};
    for (int i = 0; i < GW_MAX_SPATIAL_AXES && flags->kind == BOX; i++)
        sides[i] = (int64_t)sizes[i];
    gw_status status;
    if (has_factors(flags))
        status = make_factors(flags, axes->count, sides, made);
    else if (flags->kind == GAUSSIAN)
        status = gw_kernel_gaussian(axes->count, sizes, made);
    else if (flags->kind == DISK)
        status = gw_kernel_disk(axes->count, sizes[0], made);
    else
        status = gw_kernel_box(axes->count, sides, made);
    if (status == GW_ERROR_VALUE)
        return CLI_USAGE(run, "--%s: %s", flags->name, gw_last_error());
    GW_TRY(status);
    *kernel = *made;
    GW_TRY(cli_own(run, made, cli_free_view));
    return kernel->dtype == GW_FLOAT64 ? GW_OK : cli_to_doubles(run, kernel);
}

/* Gives the kernel, as dense float64 or complex128, and the input's axes that it lies along, and
 * reports both. */
static gw_status get_kernel(cli_run *run, const kernel_flags *flags, const gw_image *input,
                            gw_axes *axes, gw_view *kernel) {
    GW_TRY(flags->kind == FROM_FILE ? cli_read_kernel(run, cli_text(run, flags->name), "kernel",
                                                      input, axes, kernel, flags->layered)
                                    : make_kernel(run, flags, input, axes, kernel));
    char letters[GW_MAX_SPATIAL_AXES + 1] = "";
    int64_t numbers[GW_MAX_SPATIAL_AXES];
    for (int i = 0; i < axes->count; i++) {
        letters[i] = input->axes[axes->index[i]];
        numbers[i] = axes->index[i];
    }
    cli_json_integers(run, "kernel_shape", kernel->shape, kernel->ndim);
    cli_json_integers(run, "kernel_axes", numbers, axes->count);
    if (axes->count < input->view.ndim && strpbrk(input->axes, "ZI") && !cli_text(run, "axes") &&
        !flags->ndim && flags->kind != FROM_FILE && strcmp(letters, "YX") == 0)
        cli_note(run, "each plane is done on its own; --ndim 3 works through the depth too");
    if (flags->kind == FROM_FILE || flags->count > 1 || flags->anchor.kind == GW_ANCHOR_INDEX)
        cli_note_axis_order(run, input, axes);
    return GW_OK;
}

/* ---- convolve ---- */

static gw_status read_convolve_flags(cli_run *run, gw_convolve_options *options) {
    GW_TRY(cli_boundary(run, options->boundary));
    GW_TRY(cli_number(run, "fill", &options->fill));
    GW_TRY(as_usage(run, gw_extent_parse(text_or(run, "extent", "same"), &options->extent)));
    GW_TRY(as_usage(run, gw_nan_rule_parse(text_or(run, "nan", "propagate"), &options->nan)));
    GW_TRY(cli_number(run, "min-weight", &options->min_weight));
    if (!(options->min_weight >= 0 && options->min_weight <= 1))
        return CLI_USAGE(run, "--min-weight is %g; it must be from 0 to 1", options->min_weight);
    if (cli_text(run, "min-weight") && options->min_weight == 0) /* which would mean the default */
        options->min_weight = DBL_MIN;
    options->normalize = cli_text(run, "normalize") != NULL;
    options->correlate = cli_text(run, "correlate") != NULL;
    return GW_OK;
}

/* The kernel's sum; or 0 where its taps nearly cancel, and dividing by alpha would make noise. */
static double gain_of(const gw_view *kernel, bool normalized) {
    double sum = 0, magnitude = 0;
    for (int64_t i = 0, count = gw_view_count(kernel); i < count; i++) {
        sum += ((const double *)kernel->data)[i];
        magnitude += fabs(((const double *)kernel->data)[i]);
    }
    return fabs(sum) < 0.01 * magnitude ? 0 : normalized ? 1 : sum;
}

/* A full or valid extent moves the first cell, and with it any coordinates in the metadata. */
static gw_status move_metadata(cli_run *run, const gw_convolve_options *options,
                               const gw_view *kernel, gw_image *output) {
    const int count = kernel->ndim;
    double matrix[GW_MAX_SPATIAL_AXES * (GW_MAX_SPATIAL_AXES + 1)] = {0};
    const char *dropped = NULL;
    for (int i = 0; i < count; i++) {
        const int64_t centre = kernel->shape[i] / 2, rest = kernel->shape[i] - 1 - centre;
        const int64_t before = options->correlate ? centre : rest;
        matrix[i * (count + 1) + i] = 1;
        matrix[i * (count + 1) + count] =
            (double)(options->extent == GW_EXTENT_VALID ? before : before + 1 - kernel->shape[i]);
    }
    GW_TRY(gw_image_warp_metadata(output, &options->axes, matrix, count, &dropped));
    if (dropped)
        cli_note(run, "%s cannot follow the new extent, and is left out", dropped);
    return GW_OK;
}

static gw_status convolve(cli_run *run) {
    gw_view layered = {0};
    kernel_flags flags = {
        .name = "kernel", .layered = &layered, .factors = cli_allocate(run, 1, sizeof(gw_factors))};
    gw_convolve_options options = {.size = sizeof options};
    if (!flags.factors)
        return GW_ERROR_MEMORY;
    GW_TRY(cli_own(run, flags.factors, free_factors));
    GW_TRY(read_kernel_flags(run, &flags));
    GW_TRY(read_convolve_flags(run, &options));
    options.anchor = flags.anchor;
    options.method = flags.method;
    gw_image *input, output;
    gw_view kernel;
    int64_t shape[GW_MAX_AXES];
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(get_kernel(run, &flags, input, &options.axes, &kernel));
    GW_TRY(cli_read_companion(run, "mask", input, &options.mask));
    GW_TRY(gw_convolve_shape(&input->view, &kernel, &options, shape));
    GW_TRY(cli_describe_output(run, input, gw_convolve_dtype(input->view.dtype, kernel.dtype),
                               shape, &output));
    if (options.extent != GW_EXTENT_SAME)
        GW_TRY(move_metadata(run, &options, &kernel, &output));
    GW_TRY(cli_allocate_output(run, run->operands[1], &output));
    cli_mixing mix = {.gain = has_factors(&flags) ? 1 : gain_of(&kernel, options.normalize),
                      .fill = options.fill};
    GW_TRY(cli_mixing_begin(run, input, &options.axes, &output.view, &mix));
    GW_TRY(has_factors(&flags)
               ? gw_separable(run->context, &mix.input, flags.factors, &mix.output, &options,
                              &run->call)
               : gw_convolve(run->context, &mix.input, layered.ndim ? &layered : &kernel,
                             &mix.output, &options, &run->call));
    GW_TRY(cli_mixing_end(run, &mix));
    return cli_write_output(run, &output, NULL);
}

const cli_command cli_convolve_command = {
    .name = "convolve",
    .summary = "blur, sharpen or filter with any kernel",
    .operands = {"IN", "OUT"},
    .details = "Computes out[i] = the sum of kernel[j] * in[i + anchor - j]. The kernel lies along "
               "the last axes in space, and the others are done one by one. A gaussian or box "
               "takes one size, or one for each axis with the slowest first. Those and the disk "
               "sum to 1; a file is used as it is, unless --normalize.",
    .example = "gridwave convolve photo.png soft.png --kernel gaussian:2\n"
               "gridwave convolve stack.tif smooth.tif --kernel gaussian:1,2,2\n"
               "gridwave convolve sky.fits filled.fits --kernel disk:4 --nan interpolate",
    .options =
        (const cli_option[]){
            {.name = "kernel", .value = "KERNEL", .help = KERNEL_HELP, .kind = CLI_INPUT},
            {.name = "ndim", .value = "N", .help = NDIM_HELP},
            {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default clamp)"},
            {.name = "fill",
             .value = "V",
             .help = "what lies outside a constant boundary (default 0)"},
            {.name = "anchor", .value = "[Z,]Y,X", .help = ANCHOR_HELP},
            {.name = "extent", .value = "E", .help = "same (the default), full or valid"},
            {.name = "normalize", .help = "scale the kernel to sum 1"},
            {.name = "correlate", .help = "correlate: do not reverse the kernel"},
            {.name = "nan",
             .value = "N",
             .help = "propagate (the default); interpolate to leave NaN out; preserve to keep the "
                     "holes too"},
            {.name = "mask",
             .value = "FILE",
             .help = "leave out the cells where this is 0",
             .kind = CLI_INPUT},
            {.name = "min-weight",
             .value = "W",
             .help = "give NaN where less of the kernel than this is left (default 0.001)"},
            {.name = "method", .value = "M", .help = METHOD_HELP},
            {0},
        },
    .shared = CLI_FILTER,
    .filters = true,
    .run = convolve,
};

/* ---- deconvolve ---- */

static void release_plan(void *plan) {
    gw_deconvolve_plan_destroy(plan);
}

static gw_status deconvolve(cli_run *run) {
    kernel_flags flags = {.name = "psf"};
    gw_deconvolve_options options = {.size = sizeof options};
    int64_t iterations = 20;
    GW_TRY(read_kernel_flags(run, &flags));
    GW_TRY(cli_integer(run, "iterations", 0, GW_DECONVOLVE_MAX_ITERATIONS, &iterations));
    GW_TRY(cli_boundary(run, options.boundary));
    GW_TRY(cli_number(run, "background", &options.background));
    GW_TRY(cli_number(run, "psf-background", &options.psf_background));
    options.anchor = flags.anchor;
    options.method = flags.method;
    gw_image *input, output;
    gw_view psf;
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(get_kernel(run, &flags, input, &options.axes, &psf));
    GW_TRY(cli_make_output(run, input, gw_dtype_result(input->view.dtype), NULL, &output));
    cli_mixing mix = {.gain = 1, .background = options.background};
    GW_TRY(cli_mixing_begin(run, input, &options.axes, &output.view, &mix));
    gw_deconvolve_plan *plan;
    options.dtype = mix.output.dtype;
    GW_TRY(gw_deconvolve_plan_create(run->context, &mix.input, &psf, iterations, &options, &plan));
    GW_TRY(cli_own(run, plan, release_plan));
    cli_json_open(run, "warnings", '[');
    const char *text;
    for (int i = 0; (text = gw_deconvolve_plan_warning(plan, i)); i++) {
        cli_warn(run, "%s", text);
        cli_json_text(run, NULL, text);
    }
    cli_json_close(run, ']');
    GW_TRY(gw_deconvolve_plan_run(plan, &mix.input, &mix.output, &run->call));
    GW_TRY(cli_mixing_end(run, &mix));
    return cli_write_output(run, &output, NULL);
}

const cli_command cli_deconvolve_command = {
    .name = "deconvolve",
    .summary = "undo a known blur, by Richardson-Lucy",
    .operands = {"IN", "OUT"},
    .details = "The PSF may be larger than the image. It has --psf-background taken off, and is "
               "then clipped at 0 and scaled to sum 1. A measured one is seldom centred: "
               "--anchor peak keeps the result from shifting. More iterations sharpen more, and "
               "raise the noise.",
    .example = "gridwave deconvolve stack.tif sharp.tif --psf bead.tif --anchor peak "
               "--psf-background 160",
    .options =
        (const cli_option[]){
            {.name = "psf", .value = "PSF", .help = KERNEL_HELP, .kind = CLI_INPUT},
            {.name = "ndim", .value = "N", .help = NDIM_HELP},
            {.name = "iterations", .value = "N", .help = "steps to take (default 20)"},
            {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default symmetric)"},
            {.name = "anchor", .value = "[Z,]Y,X", .help = ANCHOR_HELP},
            {.name = "background",
             .value = "V",
             .help = "the image's level without light (default 0)"},
            {.name = "psf-background",
             .value = "V",
             .help = "the PSF's level without light (default 0)"},
            {.name = "method", .value = "M", .help = METHOD_HELP},
            {0},
        },
    .shared = CLI_FILTER,
    .filters = true,
    .run = deconvolve,
};
