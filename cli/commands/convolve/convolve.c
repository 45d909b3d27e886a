/* gridwave convolve */
#include "commands/convolve/kernel.h"

#include <float.h>
#include <math.h>

static gw_status read_convolve_flags(cli_run *run, gw_convolve_options *options) {
    GW_TRY(cli_boundary(run, options->boundary));
    GW_TRY(cli_number(run, "fill", &options->fill));
    GW_TRY(
        cli_as_usage(run, gw_extent_parse(cli_text_or(run, "extent", "same"), &options->extent)));
    GW_TRY(
        cli_as_usage(run, gw_nan_rule_parse(cli_text_or(run, "nan", "propagate"), &options->nan)));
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

static void free_factors(void *factors) {
    gw_factors_free(factors);
}

static void release_plan(void *plan) {
    gw_convolve_plan_destroy(plan);
}

/* A plan would hold on to its mask, which lasts for one input only. */
static gw_status apply(cli_run *run, const gw_image *input, const gw_factors *factors,
                       const gw_view *kernel, const gw_convolve_options *options,
                       const cli_mixing *mix) {
    const gw_view *from = &mix->input, *to = &mix->output;
    if (run->input_count == 1 || options->mask)
        return factors ? gw_separable(run->context, from, factors, to, options, &run->call)
                       : gw_convolve(run->context, from, kernel, to, options, &run->call);
    gw_convolve_plan *plan = cli_kept_plan(run, input, to->dtype);
    if (!plan) {
        gw_convolve_options typed = *options;
        typed.dtype = to->dtype;
        GW_TRY(factors ? gw_separable_plan_create(run->context, from, factors, &typed, &plan)
                       : gw_convolve_plan_create(run->context, from, kernel, &typed, &plan));
        cli_keep_plan(run, plan, release_plan);
    }
    return gw_convolve_plan_run(plan, from, to, &run->call);
}

static gw_status convolve(cli_run *run) {
    gw_view layered = {0};
    cli_kernel_flags flags = {
        .name = "kernel", .layered = &layered, .factors = cli_allocate(run, 1, sizeof(gw_factors))};
    gw_convolve_options options = {.size = sizeof options};
    if (!flags.factors)
        return GW_ERROR_MEMORY;
    GW_TRY(cli_own(run, flags.factors, free_factors));
    GW_TRY(cli_require(run, "kernel"));
    GW_TRY(cli_read_kernel_flags(run, &flags));
    GW_TRY(read_convolve_flags(run, &options));
    options.anchor = flags.anchor;
    options.method = flags.method;
    gw_image *input, output;
    gw_view kernel;
    int64_t shape[GW_MAX_AXES];
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(cli_get_kernel(run, &flags, input, &options.axes, &kernel));
    GW_TRY(cli_read_companion(run, "mask", input, &options.mask));
    GW_TRY(gw_convolve_shape(&input->view, &kernel, &options, shape));
    GW_TRY(cli_describe_output(run, input, gw_convolve_dtype(input->view.dtype, kernel.dtype),
                               shape, &output));
    if (options.extent != GW_EXTENT_SAME)
        GW_TRY(move_metadata(run, &options, &kernel, &output));
    GW_TRY(cli_allocate_output(run, run->operands[1], &output));
    cli_mixing mix = {.gain = cli_has_factors(&flags) ? 1 : gain_of(&kernel, options.normalize),
                      .fill = options.fill};
    GW_TRY(cli_mixing_begin(run, input, &options.axes, &output.view, &mix));
    GW_TRY(apply(run, input, cli_has_factors(&flags) ? flags.factors : NULL,
                 layered.ndim ? &layered : &kernel, &options, &mix));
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
            {.name = "kernel", .value = "KERNEL", .help = CLI_KERNEL_HELP, .kind = CLI_INPUT},
            {.name = "ndim", .value = "N", .help = CLI_NDIM_HELP},
            {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default clamp)"},
            {.name = "fill",
             .value = "V",
             .help = "what lies outside a constant boundary (default 0)"},
            {.name = "anchor", .value = "[Z,]Y,X", .help = CLI_ANCHOR_HELP},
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
            {.name = "method", .value = "M", .help = CLI_METHOD_HELP},
            {0},
        },
    .shared = CLI_FILTER,
    .filters = true,
    .run = convolve,
};
