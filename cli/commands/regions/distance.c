/* gridwave distance */
#include "commands/regions/regions.h"

static gw_status distance(cli_run *run) {
    cli_regions regions;
    gw_image output;
    gw_view mask;
    GW_TRY(cli_regions_begin(run, true, &regions));
    const gw_regions_options *options = &regions.options;
    GW_TRY(cli_make_output(run, regions.input, gw_dtype_result(regions.input->view.dtype), NULL,
                           &output));
    GW_TRY(cli_regions_mask(run, &regions, &mask));
    GW_TRY(gw_distance(run->context, &mask, &output.view, NULL, options, &run->call));
    if (regions.unit[0])
        cli_note(run, "distances are in %s", regions.unit);
    cli_json_numbers(run, "spacing", options->spacing, options->axes.count);
    cli_json_text(run, "unit", regions.unit);
    return cli_write_output(run, &output, NULL);
}

const cli_command cli_distance_command = {
    .name = "distance",
    .summary = "measure how far each cell is from the background",
    .operands = {"IN", "OUT"},
    .details = "Writes the exact Euclidean distance to the nearest 0, along the last 3 axes in "
               "space. It is in the file's unit of length, or in cells if there is none. A channel "
               "or time point without background is infinite.",
    .example = "gridwave distance mask.tif depth.tif\n"
               "gridwave distance scan.nii.gz depth.nii.gz --threshold 200",
    .options = (const cli_option[]){CLI_THRESHOLD_OPTION, CLI_SPACING_OPTION, {0}},
    .shared = CLI_FILTER,
    .rescales = true,
    .run = distance,
};
