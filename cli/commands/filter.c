/* gridwave filter */
#include "framework/command.h"
#include "gridwave/convolve.h"
#include "gridwave/rank.h"

#include <math.h>
#include <string.h>

static const char *const FLAGS[] = {"median", "erode", "dilate", "opening", "closing", "top-hat"};
static const gw_rank_kind KINDS[] = {GW_RANK_MEDIAN,  GW_RANK_ERODE,   GW_RANK_DILATE,
                                     GW_RANK_OPENING, GW_RANK_CLOSING, GW_RANK_TOP_HAT};
static const char DISK[] = "disk:";

typedef struct window_flag {
    const char *name, *text;
    enum {
        BOX,
        ROUND,
        FROM_FILE
    } kind;
    double sizes[GW_MAX_SPATIAL_AXES];
    int count;
    int64_t ndim; /* 0 if it is left open */
} window_flag;

static gw_status read_window_flag(cli_run *run, window_flag *flag) {
    const char *text = flag->text = cli_text(run, flag->name);
    flag->kind = strncmp(text, DISK, strlen(DISK)) == 0             ? ROUND
                 : strspn(text, "0123456789,+-. x") == strlen(text) ? BOX
                                                                    : FROM_FILE;
    GW_TRY(cli_integer(run, "ndim", 1, GW_MAX_SPATIAL_AXES, &flag->ndim));
    if (flag->kind == FROM_FILE)
        return flag->ndim ? CLI_USAGE(run, "--ndim is for a size or disk; a file has its own axes")
                          : GW_OK;
    if (flag->kind == ROUND)
        return cli_parse_numbers(run, flag->name, text + strlen(DISK), 1, 1, flag->sizes, NULL);
    GW_TRY(cli_parse_numbers(run, flag->name, text, 1, GW_MAX_SPATIAL_AXES, flag->sizes,
                             &flag->count));
    for (int i = 0; i < flag->count; i++)
        if (flag->sizes[i] != floor(flag->sizes[i]) || flag->sizes[i] < 1 ||
            flag->sizes[i] > 0x1p40)
            return CLI_USAGE(run, "--%s has a window of size %g; it must be 1 or more whole cells",
                             flag->name, flag->sizes[i]);
    if (flag->count > 1 && flag->ndim && flag->ndim != flag->count)
        return CLI_USAGE(run,
                         "--%s lists %d sizes but --ndim is %d; give one, or one for each axis",
                         flag->name, flag->count, (int)flag->ndim);
    flag->ndim = flag->count > 1 ? flag->count : flag->ndim;
    return GW_OK;
}

static gw_status get_window(cli_run *run, const window_flag *flag, const gw_image *input,
                            gw_axes *axes, gw_window *window) {
    const int ndim = (int)flag->ndim, usual = cli_text(run, "axes") ? GW_MAX_SPATIAL_AXES : 2;
    gw_view *cells = cli_allocate(run, 1, sizeof *cells);
    if (!cells)
        return GW_ERROR_MEMORY;
    window->cells = flag->kind == BOX ? NULL : cells;
    if (flag->kind == FROM_FILE)
        return cli_read_kernel(run, flag->text, "window", input, axes, cells, NULL);
    GW_TRY(cli_axes(run, input, ndim ? ndim : 1, ndim ? ndim : usual, axes));
    if (axes->count == 2 && strpbrk(input->axes, "ZI") && !ndim && !cli_text(run, "axes"))
        cli_note(run, "each plane is done on its own; --ndim 3 works through the depth too");
    window->ndim = axes->count;
    for (int i = 0; i < axes->count && flag->kind == BOX; i++)
        window->size[i] = (int64_t)flag->sizes[i % flag->count];
    if (flag->kind == BOX)
        return GW_OK;
    const gw_status status = gw_kernel_disk(axes->count, flag->sizes[0], cells);
    if (status == GW_ERROR_VALUE)
        return CLI_USAGE(run, "--%s: %s", flag->name, gw_last_error());
    GW_TRY(status);
    return cli_own(run, cells, cli_free_view);
}

static gw_status read_options(cli_run *run, gw_rank_kind kind, int64_t *iterations,
                              gw_rank_options *options) {
    int omit = 0;
    if (kind == GW_RANK_MEDIAN && cli_text(run, "iterations"))
        return CLI_USAGE(run, "--iterations does not go with --median");
    GW_TRY(cli_integer(run, "iterations", 0, GW_RANK_MAX_ITERATIONS, iterations));
    GW_TRY(cli_boundary(run, options->boundary));
    GW_TRY(cli_number(run, "fill", &options->fill));
    GW_TRY(cli_choice(run, "nan", (const char *const[]){"propagate", "omit"}, 2, &omit));
    options->omit_nan = omit;
    return cli_integers(run, "anchor", 1, GW_MAX_SPATIAL_AXES, options->anchor,
                        &options->anchor_count);
}

/* The top-hat of an even opacity is 0, which would hide the picture. */
static gw_status keep_alpha(cli_run *run, const gw_image *input, const gw_axes *axes,
                            const gw_view *output) {
    const int axis = cli_sample_axis(input);
    int colours;
    if (gw_image_alpha(input, &colours) == GW_ALPHA_NONE || cli_has_axis(axes, axis))
        return GW_OK;
    const gw_view from = cli_slice(&input->view, axis, colours, 1);
    const gw_view to = cli_slice(output, axis, colours, 1);
    return gw_copy(run->context, &from, &to, NULL);
}

static gw_status filter(cli_run *run) {
    gw_rank_options options = {.size = sizeof options};
    gw_window window = {0};
    gw_image *input, output;
    int64_t iterations = 1;
    int which;
    GW_TRY(cli_one_of(run, FLAGS, GW_COUNT_OF(FLAGS), &which));
    window_flag flag = {.name = FLAGS[which]};
    GW_TRY(read_window_flag(run, &flag));
    GW_TRY(read_options(run, KINDS[which], &iterations, &options));
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(get_window(run, &flag, input, &options.axes, &window));
    if (flag.kind == FROM_FILE || flag.count > 1 || options.anchor_count)
        cli_note_axis_order(run, input, &options.axes);
    cli_json_text(run, "filter", flag.name);
    cli_json_integers(run, "window_shape", window.cells ? window.cells->shape : window.size,
                      options.axes.count);
    GW_TRY(cli_make_output(run, input, input->view.dtype, NULL, &output));
    GW_TRY(gw_rank_filter(run->context, &input->view, KINDS[which], &window, iterations,
                          &output.view, &options, &run->call));
    if (KINDS[which] == GW_RANK_TOP_HAT)
        GW_TRY(keep_alpha(run, input, &options.axes, &output.view));
    return cli_write_output(run, &output, NULL);
}

#define WINDOW(flag, phrase)                                                                       \
    { .name = (flag), .value = "W", .help = (phrase), .kind = CLI_INPUT }

const cli_command cli_filter_command = {
    .name = "filter",
    .summary = "remove noise, specks or a background, by a median or morphology",
    .operands = {"IN", "OUT"},
    .details =
        "The window W is a size N, a size for each axis with the slowest first, disk:RADIUS, "
        "or an array or number table whose non-zero cells count. It lies along the last "
        "axes in space, and the others are done one by one. The output has the input's type.",
    .example = "gridwave filter photo.png clean.png --median 3\n"
               "gridwave filter cells.tif spots.tif --top-hat disk:15\n"
               "gridwave filter mask.nii grown.nii --dilate disk:1 --ndim 3 --iterations 5",
    .options =
        (const cli_option[]){
            WINDOW("median", "take the middle value of each window"),
            WINDOW("erode", "take the least"),
            WINDOW("dilate", "take the greatest"),
            WINDOW("opening", "erode, then dilate: removes small bright things"),
            WINDOW("closing", "dilate, then erode: fills small dark things"),
            WINDOW("top-hat", "subtract the opening: keeps only small bright things"),
            {.name = "ndim",
             .value = "N",
             .help = "the axes of a size or disk: 1 to 3 (default 2, or as many as listed)"},
            {.name = "iterations",
             .value = "N",
             .help = "repeat each erosion and dilation (default 1)"},
            {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default clamp)"},
            {.name = "fill",
             .value = "V",
             .help = "what lies outside a constant boundary (default 0)"},
            {.name = "anchor",
             .value = "[Z,]Y,X",
             .help = "the window's index that lies over the output (default: size / 2)"},
            {.name = "nan",
             .value = "N",
             .help = "propagate (the default), or omit to leave NaN out"},
            {0},
        },
    .shared = CLI_FILTER,
    .filters = true,
    .run = filter,
};
