/* gridwave align */
#include "commands/frames/frames.h"

static gw_status align(cli_run *run) {
    cli_alignment alignment;
    gw_image *input, output;
    int axis;
    GW_TRY(cli_alignment_begin(run, &alignment));
    alignment.follows_changes = !cli_text(run, "reference");
    GW_TRY(cli_boundary(run, alignment.moving.boundary));
    GW_TRY(cli_number(run, "fill", &alignment.moving.fill));
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(cli_frame_axis(run, input, &axis));
    GW_TRY(cli_describe_output(run, input, gw_dtype_result(input->view.dtype), NULL, &output));
    GW_TRY(cli_alignment_find(run, input, axis, NULL, &alignment));
    GW_TRY(cli_alignment_move_metadata(run, &alignment, input->view.shape[axis],
                                       &alignment.moving.axes, &output));
    GW_TRY(cli_allocate_output(run, run->operands[1], &output));
    GW_TRY(cli_alignment_apply(run, &alignment, input, axis, &output.view));
    GW_TRY(cli_alignment_save(run, &alignment));
    return cli_write_output(run, &output, NULL);
}

static const cli_option options[] = {
    CLI_ALIGNMENT_OPTIONS,
    {.name = "axis",
     .value = "A",
     .help = "the axis that counts the frames (default: time, else the pages or planes)"},
    {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default constant)"},
    {.name = "fill", .value = "V", .help = "what lies outside a constant boundary (default 0)"},
    {0},
};

const cli_command cli_align_command = {
    .name = "align",
    .summary = "remove the drift from a series of frames",
    .operands = {"IN", "OUT"},
    .details =
        "Finds each frame's shift to a fraction of a pixel, and moves it onto the reference. "
        "Frames that are volumes move in 3D, or with --axes YX only sideways. They may differ in "
        "brightness, and NaNs are left out. --reference previous adds up the steps from frame to "
        "frame. Without --reference, that is done, with a warning, if the scene changes until it "
        "no longer matches the first frame. For noisy frames, use mean.",
    .example = "gridwave align movie.tif steady.tif --save-shifts drift.csv\n"
               "gridwave align movie.tif steady.tif --reference previous --dtype uint16",
    .options = options,
    .shared = CLI_FILTER,
    .run = align,
};
