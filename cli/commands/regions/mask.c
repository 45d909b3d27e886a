/* From a file to a mask and its spacing. */
#include "commands/regions/regions.h"
#include "gridwave/histogram.h"

#include <math.h>
#include <string.h>

enum {
    PART_CELLS = 1 << 18 /* compared with a threshold at once */
};

/* An axis of one cell has no bearing on distances, so it may lack a size. */
static void take_files_spacing(cli_run *run, cli_regions *regions) {
    const gw_axes *axes = &regions->options.axes;
    double sizes[GW_MAX_SPATIAL_AXES] = {0};
    gw_spacing known = {0};
    bool agree = true;
    for (int i = 0; i < axes->count; i++) {
        const gw_spacing own = gw_image_spacing(regions->input, axes->index[i]);
        known = known.size > 0 ? known : own;
        sizes[i] = own.size > 0 ? own.size : 1;
        agree &= own.size > 0 ? strcmp(own.unit, known.unit) == 0
                              : regions->input->view.shape[axes->index[i]] == 1;
    }
    if (known.size > 0 && agree) {
        memcpy(regions->options.spacing, sizes, sizeof sizes);
        memcpy(regions->unit, known.unit, sizeof known.unit);
    } else if (known.size > 0) {
        cli_warn(run,
                 "%s does not give a size in one unit for all %d axes, so lengths are in cells; "
                 "give --spacing, or choose other --axes",
                 run->operands[0], axes->count);
    }
}

static gw_status read_flags(cli_run *run, cli_regions *regions, int *spacings) {
    const char *threshold = cli_text(run, "threshold");
    double *spacing = regions->options.spacing;
    regions->has_threshold = threshold != NULL;
    regions->is_otsu = threshold && strcmp(threshold, "otsu") == 0;
    if (!regions->is_otsu &&
        (cli_number(run, "threshold", &regions->threshold) != GW_OK || isnan(regions->threshold)))
        return CLI_USAGE(run, "--threshold is \"%s\"; give a number or otsu", threshold);
    GW_TRY(cli_numbers(run, "spacing", 1, GW_MAX_SPATIAL_AXES, spacing, spacings));
    for (int i = 0; i < GW_MAX_SPATIAL_AXES; i++) {
        spacing[i] = i < *spacings ? spacing[i] : spacing[0];
        if (!(spacing[i] > 0 && isfinite(spacing[i])))
            return CLI_USAGE(run, "--spacing is %s; give positive numbers",
                             cli_text(run, "spacing"));
    }
    return GW_OK;
}

gw_status cli_regions_begin(cli_run *run, bool measures, cli_regions *regions) {
    *regions =
        (cli_regions){.options = {.size = sizeof regions->options, .spacing = {1}}, .unit = "px"};
    gw_axes *axes = &regions->options.axes;
    int spacings = 0;
    GW_TRY(read_flags(run, regions, &spacings));
    GW_TRY(cli_read_input(run, &regions->input));
    const gw_dtype dtype = regions->input->view.dtype;
    if (dtype == GW_COMPLEX64 || dtype == GW_COMPLEX128)
        return GW_FAIL(GW_ERROR_TYPE, "%s is %s; regions need real numbers", run->operands[0],
                       gw_dtype_name(dtype));
    GW_TRY(cli_axes(run, regions->input, 1, GW_MAX_SPATIAL_AXES, axes));
    if (spacings > 1 && spacings != axes->count)
        return CLI_USAGE(run, "--spacing has %d numbers; give one, or one for each of the %d axes",
                         spacings, axes->count);
    if (spacings > 1)
        cli_note_axis_order(run, regions->input, axes);
    if (spacings)
        regions->unit[0] = '\0';
    else if (measures)
        take_files_spacing(run, regions);
    if (axes->count == 3 && regions->input->axes[axes->index[0]] == 'I' && !cli_text(run, "axes"))
        cli_note(run, "the pages of %s are taken as depth; --axes YX takes each on its own",
                 run->operands[0]);
    const int colour = cli_sample_axis(regions->input);
    if (colour >= 0 && !cli_has_axis(axes, colour))
        cli_warn(run, "each of a pixel's %lld samples in %s is taken as an image of its own",
                 (long long)regions->input->view.shape[colour], run->operands[0]);
    return GW_OK;
}

/* Halves the array until a part fits `values`, and moves `*mask` on. */
static gw_status compare(cli_run *run, const gw_view *part, double threshold, double *values,
                         bool **mask) {
    const int64_t count = gw_view_count(part);
    if (count > PART_CELLS) {
        int axis = 0;
        while (part->shape[axis] == 1)
            axis++;
        const int64_t half = part->shape[axis] / 2;
        const gw_view first = cli_slice(part, axis, 0, half);
        const gw_view second = cli_slice(part, axis, half, part->shape[axis] - half);
        GW_TRY(compare(run, &first, threshold, values, mask));
        return compare(run, &second, threshold, values, mask);
    }
    const gw_view dense = gw_view_dense(values, GW_FLOAT64, part->ndim, part->shape);
    GW_TRY(gw_copy(run->context, part, &dense, NULL));
    bool *const above = *mask;
    for (int64_t i = 0; i < count; i++)
        above[i] = values[i] > threshold;
    *mask += count;
    return GW_OK;
}

gw_status cli_regions_mask(cli_run *run, const cli_regions *regions, gw_view *mask) {
    const gw_view *input = &regions->input->view;
    *mask = *input;
    if (!regions->has_threshold)
        return GW_OK;
    GW_TRY(cli_allocate_scratch(run, GW_BOOL, input->ndim, input->shape, mask));
    const gw_contrast_options options = {.size = sizeof options, .axes = regions->options.axes};
    if (regions->is_otsu)
        return gw_binarize(run->context, input, NULL, mask, &options, &run->call);
    double *values = cli_allocate(run, PART_CELLS, sizeof *values);
    bool *next = mask->data;
    /* As in NumPy, a float32 0.1 is not above a threshold typed as 0.1. */
    const double threshold =
        input->dtype == GW_FLOAT32 ? (float)regions->threshold : regions->threshold;
    return values ? compare(run, input, threshold, values, &next) : GW_ERROR_MEMORY;
}
