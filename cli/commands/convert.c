/* gridwave convert */
#include "framework/command.h"

static gw_status convert(cli_run *run) {
    gw_image *input, output;
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(cli_describe_output(run, input, input->view.dtype, NULL, &output));
    if (output.view.dtype == input->view.dtype) {
        output.view = input->view;
    } else {
        GW_TRY(cli_allocate_output(run, run->operands[1], &output));
        GW_TRY(gw_copy(run->context, &input->view, &output.view, &run->call));
    }
    return cli_write_output(run, &output, NULL);
}

const cli_command cli_convert_command = {
    .name = "convert",
    .summary = "write a file in another format or type",
    .operands = {"IN", "OUT"},
    .details = "Writes IN in the format that OUT's extension names. The values stay as they are, "
               "unless --dtype rounds them; gridwave contrast rescales them for viewing.",
    .example = "gridwave convert stack.tif stack.npy --dtype float32\n"
               "gridwave convert frame.raw frame.png --raw-shape 480,640 --raw-dtype uint16",
    .shared = CLI_READS | CLI_DTYPE | CLI_PREVIEW,
    .run = convert,
};
