/* gridwave label */
#include "commands/regions/regions.h"

/* Numbers anew the regions that have `least` cells, and clears the rest. */
static gw_status drop_small(cli_run *run, const gw_view *labels, int64_t least, int64_t *count) {
    int64_t *renamed = cli_allocate(run, *count + 1, sizeof *renamed), kept = 0;
    if (!renamed)
        return GW_ERROR_MEMORY;
    const gw_view cells = gw_view_dense(renamed + 1, GW_INT64, 1, count);
    const gw_measures measures = {.size = sizeof measures, .cells = &cells};
    GW_TRY(gw_measure(run->context, labels, NULL, *count, &measures, &run->call));
    for (int64_t label = 1; label <= *count; label++)
        renamed[label] = renamed[label] >= least ? ++kept : 0;
    int32_t *narrow = labels->data;
    int64_t *wide = labels->data;
    for (int64_t i = 0, end = kept < *count ? gw_view_count(labels) : 0; i < end; i++) {
        if (labels->dtype == GW_INT32)
            narrow[i] = (int32_t)renamed[narrow[i]];
        else
            wide[i] = renamed[wide[i]];
    }
    *count = kept;
    return GW_OK;
}

static gw_status find_regions(cli_run *run, const cli_regions *regions, const gw_view *labels,
                              int64_t *count) {
    const cli_owned *mark = cli_mark(run);
    gw_view mask, filled;
    GW_TRY(cli_regions_mask(run, regions, &mask));
    if (cli_text(run, "fill-holes")) {
        gw_regions_options options = regions->options;
        options.connectivity = 1; /* a diagonal gap in a wall lets nothing out */
        GW_TRY(cli_allocate_scratch(run, GW_BOOL, mask.ndim, mask.shape, &filled));
        GW_TRY(gw_fill_holes(run->context, &mask, &filled, &options, &run->call));
        mask = filled;
    }
    GW_TRY(gw_label(run->context, &mask, labels, count, &regions->options, &run->call));
    cli_release_since(run, mark);
    return GW_OK;
}

/* 16 bits, which the most programs read, where they hold the labels. */
static gw_status describe_output(cli_run *run, const gw_image *input, int64_t count,
                                 gw_image *output) {
    const gw_view *view = &input->view;
    *output = *input;
    output->view = gw_view_dense(NULL, count <= UINT16_MAX ? GW_UINT16 : gw_label_dtype(view),
                                 view->ndim, view->shape);
    const gw_status status = cli_check_output(run, output, NULL);
    if (status == GW_ERROR_TYPE)
        return GW_FAIL(status, "%s; write the labels to a .tif or .npy file", gw_last_error());
    return status;
}

static gw_status label(cli_run *run) {
    int64_t connectivity = 1, least = 0, count;
    cli_regions regions;
    gw_image output;
    gw_view labels;
    GW_TRY(cli_integer(run, "connectivity", 1, GW_MAX_SPATIAL_AXES, &connectivity));
    GW_TRY(cli_integer(run, "min-size", 0, INT64_MAX, &least));
    GW_TRY(cli_regions_begin(run, cli_text(run, "table") != NULL, &regions));
    regions.options.connectivity = (int)connectivity;
    const gw_view *input = &regions.input->view;
    GW_TRY(describe_output(run, regions.input, 0, &output));
    GW_TRY(cli_allocate_scratch(run, gw_label_dtype(input), input->ndim, input->shape, &labels));
    GW_TRY(find_regions(run, &regions, &labels, &count));
    const int64_t found = count;
    if (least > 1)
        GW_TRY(drop_small(run, &labels, least, &count));
    GW_TRY(describe_output(run, regions.input, count, &output));
    GW_TRY(cli_allocate_output(run, run->operands[1], &output));
    GW_TRY(gw_copy(run->context, &labels, &output.view, &run->call));
    if (cli_text(run, "table"))
        GW_TRY(cli_regions_write_table(run, &regions, &labels, count));
    GW_TRY(cli_write_output(run, &output, NULL));
    if (found > count)
        cli_note(run, "left out %lld of fewer than %lld cells", (long long)(found - count),
                 (long long)least);
    cli_print(run, "%lld region%s\n", (long long)count, count == 1 ? "" : "s");
    cli_json_integer(run, "count", count);
    cli_json_integer(run, "too_small", found - count);
    return GW_OK;
}

static const cli_option options[] = {
    CLI_THRESHOLD_OPTION,
    {.name = "fill-holes", .help = "first add the background that has no path to the border"},
    {.name = "min-size", .value = "N", .help = "leave out regions of fewer than N cells"},
    {.name = "connectivity",
     .value = "N",
     .help = "the most axes along which two neighbours may differ (default 1)"},
    {.name = "table",
     .value = "CSV",
     .help = "write each region's size, centroid, box and statistics",
     .kind = CLI_OUTPUT,
     .ending = ".csv"},
    CLI_SPACING_OPTION,
    {0},
};

const cli_command cli_label_command = {
    .name = "label",
    .summary = "number, count and measure connected regions",
    .operands = {"IN", "OUT"},
    .details = "Regions span the last 3 axes in space, and their numbers run on through the "
               "channels and time points. The background is 0. Labels are written as uint16 if "
               "they fit, else as wider integers. The table's sizes and centroids are in the "
               "file's unit of length, and its statistics are of the values in IN. --preview "
               "gives each region a colour.",
    .example = "gridwave label cells.tif labels.tif --threshold otsu --fill-holes --min-size 30 "
               "--table cells.csv --preview cells.png",
    .options = options,
    .shared = CLI_READS | CLI_AXES | CLI_PREVIEW,
    .rescales = true,
    .writes_labels = true,
    .run = label,
};
