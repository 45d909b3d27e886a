#include "commands/convolve/kernel.h"

#include <math.h>
#include <string.h>

gw_status cli_as_usage(cli_run *run, gw_status status) {
    return status == GW_OK ? GW_OK : CLI_USAGE(run, "--%s", gw_last_error());
}

const char *cli_text_or(const cli_run *run, const char *name, const char *usual) {
    return cli_text(run, name) ? cli_text(run, name) : usual;
}

static gw_status read_sizes(cli_run *run, const char *text, cli_kernel_flags *flags) {
    GW_TRY(cli_parse_numbers(run, flags->name, text, 1,
                             flags->kind == CLI_DISK ? 1 : GW_MAX_SPATIAL_AXES, flags->sizes,
                             &flags->count));
    for (int i = 0; i < flags->count && flags->kind == CLI_BOX; i++)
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

gw_status cli_read_kernel_flags(cli_run *run, cli_kernel_flags *flags) {
    static const char *const prefixes[] = {"gaussian:", "disk:", "box:"};
    GW_TRY(cli_integer(run, "ndim", 1, GW_MAX_SPATIAL_AXES, &flags->ndim));
    GW_TRY(cli_as_usage(
        run, gw_convolve_method_parse(cli_text_or(run, "method", "auto"), &flags->method)));
    const char *anchor = cli_text(run, "anchor"), *text = cli_text(run, flags->name);
    if (anchor)
        flags->anchor.kind = strcmp(anchor, "peak") == 0 ? GW_ANCHOR_PEAK : GW_ANCHOR_INDEX;
    if (flags->anchor.kind == GW_ANCHOR_INDEX)
        GW_TRY(cli_integers(run, "anchor", 1, GW_MAX_SPATIAL_AXES, flags->anchor.index,
                            &flags->anchor.count));
    for (flags->kind = CLI_GAUSSIAN; flags->kind < CLI_FROM_FILE; flags->kind++)
        if (text && strncmp(text, prefixes[flags->kind], strlen(prefixes[flags->kind])) == 0)
            return read_sizes(run, strchr(text, ':') + 1, flags);
    if (flags->ndim)
        return CLI_USAGE(run, "--ndim is for a gaussian, disk or box; a file has its own axes");
    return GW_OK;
}

bool cli_has_factors(const cli_kernel_flags *flags) {
    return flags->factors && (flags->kind == CLI_GAUSSIAN || flags->kind == CLI_BOX);
}

static gw_status make_factors(const cli_kernel_flags *flags, int count, const int64_t *sides,
                              gw_view *form) {
    int64_t shape[GW_MAX_SPATIAL_AXES];
    GW_TRY(flags->kind == CLI_BOX
               ? gw_factors_box(count, sides, flags->factors)
               : gw_factors_gaussian(count, flags->sizes, NULL, 4, flags->factors));
    for (int i = 0; i < count; i++)
        shape[i] = flags->factors->along[i].shape[0];
    *form = gw_view_dense(NULL, GW_FLOAT64, count, shape);
    return GW_OK;
}

static gw_status make_kernel(cli_run *run, const cli_kernel_flags *flags, const gw_image *input,
                             gw_axes *axes, gw_view *kernel) {
    const int ndim = (int)flags->ndim, usual = cli_text(run, "axes") ? GW_MAX_SPATIAL_AXES : 2;
    GW_TRY(cli_axes(run, input, ndim ? ndim : 1, ndim ? ndim : usual, axes));
    gw_view *made = cli_allocate(run, 1, sizeof *made);
    if (!made)
        return GW_ERROR_MEMORY;
    const double *sizes = flags->sizes;
    int64_t sides[GW_MAX_SPATIAL_AXES] = {0};
    for (int i = 0; i < GW_MAX_SPATIAL_AXES && flags->kind == CLI_BOX; i++)
        sides[i] = (int64_t)sizes[i];
    gw_status status;
    if (cli_has_factors(flags))
        status = make_factors(flags, axes->count, sides, made);
    else if (flags->kind == CLI_GAUSSIAN)
        status = gw_kernel_gaussian(axes->count, sizes, made);
    else if (flags->kind == CLI_DISK)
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

void cli_report_kernel(cli_run *run, const gw_view *kernel, const gw_axes *axes) {
    int64_t numbers[GW_MAX_SPATIAL_AXES];
    for (int i = 0; i < axes->count; i++)
        numbers[i] = axes->index[i];
    cli_json_integers(run, "kernel_shape", kernel->shape, kernel->ndim);
    cli_json_integers(run, "kernel_axes", numbers, axes->count);
}

gw_status cli_get_kernel(cli_run *run, const cli_kernel_flags *flags, const gw_image *input,
                         gw_axes *axes, gw_view *kernel) {
    GW_TRY(flags->kind == CLI_FROM_FILE ? cli_read_kernel(run, cli_text(run, flags->name), "kernel",
                                                          input, axes, kernel, flags->layered)
                                        : make_kernel(run, flags, input, axes, kernel));
    char letters[GW_MAX_SPATIAL_AXES + 1] = "";
    for (int i = 0; i < axes->count; i++)
        letters[i] = input->axes[axes->index[i]];
    cli_report_kernel(run, kernel, axes);
    if (axes->count < input->view.ndim && strpbrk(input->axes, "ZI") && !cli_text(run, "axes") &&
        !flags->ndim && flags->kind != CLI_FROM_FILE && strcmp(letters, "YX") == 0)
        cli_note(run, "each plane is done on its own; --ndim 3 works through the depth too");
    if (flags->kind == CLI_FROM_FILE || flags->count > 1 || flags->anchor.kind == GW_ANCHOR_INDEX)
        cli_note_axis_order(run, input, axes);
    return GW_OK;
}
