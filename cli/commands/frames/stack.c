/* gridwave stack */
#include "commands/frames/frames.h"
#include "gridwave/combine.h"

#include <math.h>
#include <string.h>

enum {
    FAR_BYTES = 4096 /* between frames: a page */
};

typedef struct request {
    gw_combine_method method;
    gw_combine_options options; /* its axis is that of `frames` */
    bool aligns;
    cli_alignment alignment;
    gw_image frames; /* of several files, the first's metadata describes one frame */
    gw_image result; /* the form of one frame */
} request;

static gw_status read_flags(cli_run *run, request *asked) {
    static const cli_option ALIGNING[] = {CLI_ALIGNMENT_OPTIONS, {.name = "axes"}};
    const char *method = cli_text(run, "method");
    *asked = (request){.options = {sizeof asked->options, .sigma = 3},
                       .aligns = cli_text(run, "align") != NULL};
    if (method && gw_combine_method_parse(method, &asked->method) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    if (cli_text(run, "sigma") && asked->method != GW_COMBINE_CLIPPED)
        return CLI_USAGE(run, "--sigma goes only with --method clipped");
    GW_TRY(cli_number(run, "sigma", &asked->options.sigma));
    if (!(asked->options.sigma > 0 && isfinite(asked->options.sigma)))
        return CLI_USAGE(run, "--sigma is %s; it must be positive", cli_text(run, "sigma"));
    if (cli_text(run, "axis") && run->input_count > 1)
        return CLI_USAGE(run, "--axis goes with one input; of several, each is one frame");
    for (int i = 0; i < GW_COUNT_OF(ALIGNING) && !asked->aligns; i++)
        if (cli_text(run, ALIGNING[i].name))
            return CLI_USAGE(run, "--%s goes only with --align", ALIGNING[i].name);
    GW_TRY(cli_alignment_begin(run, &asked->alignment));
    asked->alignment.moving.fill = NAN; /* which is then left out */
    return GW_OK;
}

static void show_progress(const cli_run *run, int64_t done, int64_t all) {
    if (run->call.progress)
        (void)run->call.progress(run->call.progress_data, (double)done / (double)all);
}

/* ---- Several files ---- */

static gw_status check_alike(const cli_run *run, int index, const gw_image *first,
                             const gw_image *other) {
    const gw_view *a = &first->view, *b = &other->view;
    const char *path = run->inputs[index];
    if (a->ndim != b->ndim || memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) != 0)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is %s, but %s is %s; frames must have one shape, which --crop can give",
                       path, cli_shape_text(b).text, run->inputs[0], cli_shape_text(a).text);
    if (gw_image_orientation(first) != gw_image_orientation(other))
        return GW_FAIL(
            GW_ERROR_VALUE,
            "%s and %s differ in orientation; gridwave warp --rotate 0 turns them upright", path,
            run->inputs[0]);
    if (gw_dtype_is_complex(b->dtype))
        return GW_FAIL(GW_ERROR_TYPE, "%s is %s; frames must be real", path,
                       gw_dtype_name(b->dtype));
    return GW_OK;
}

/* Before any value is read. Gives a type that holds them all. */
static gw_status check_files(cli_run *run, const gw_image *first, gw_dtype *dtype) {
    *dtype = first->view.dtype;
    for (int i = 0; i < run->input_count; i++) {
        const cli_owned *mark = cli_mark(run);
        gw_image *other;
        GW_TRY(cli_read_input_header(run, i, &other));
        GW_TRY(check_alike(run, i, first, other));
        const gw_dtype own = other->view.dtype;
        if (own != first->view.dtype)
            cli_warn(run, "%s is %s and %s is %s; their values are taken as they are",
                     run->inputs[i], gw_dtype_name(own), run->inputs[0],
                     gw_dtype_name(first->view.dtype));
        if (own != *dtype)
            *dtype = gw_dtype_result(own) == GW_FLOAT64 ? GW_FLOAT64 : gw_dtype_result(*dtype);
        cli_release_since(run, mark);
    }
    return GW_OK;
}

/* The frames have no values yet. */
static gw_status describe_files(cli_run *run, request *asked) {
    gw_image *first, *frames = &asked->frames;
    int64_t shape[GW_MAX_AXES] = {run->input_count};
    gw_dtype dtype;
    GW_TRY(cli_read_input_header(run, 0, &first));
    const int ndim = first->view.ndim;
    if (ndim == GW_MAX_AXES)
        return GW_FAIL(GW_ERROR_VALUE, "%s has %d axes; a frame may have %d", run->inputs[0], ndim,
                       GW_MAX_AXES - 1);
    GW_TRY(check_files(run, first, &dtype));
    memcpy(shape + 1, first->view.shape, ndim * sizeof *shape);
    *frames = (gw_image){gw_view_dense(NULL, dtype, ndim + 1, shape), "T", first->metadata};
    memcpy(frames->axes + 1, first->axes, ndim);
    asked->result = *first;
    return GW_OK;
}

static gw_status read_files(cli_run *run, gw_view *frames) {
    const gw_view form = *frames;
    GW_TRY(cli_allocate_scratch(run, form.dtype, form.ndim, form.shape, frames));
    for (int i = 0; i < run->input_count; i++) {
        const cli_owned *mark = cli_mark(run);
        const gw_view place = cli_frame_at(frames, 0, i);
        gw_image *file;
        GW_TRY(cli_read_input_at(run, i, &file));
        GW_TRY(gw_copy(run->context, &file->view, &place, NULL));
        cli_evict(run, &place);
        cli_release_since(run, mark);
        show_progress(run, i + 1, run->input_count);
    }
    return GW_OK;
}

/* ---- One file ---- */

static gw_status read_file(cli_run *run, request *asked) {
    gw_image *input;
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(cli_frame_axis(run, input, &asked->options.axis));
    asked->result = asked->frames = *input;
    char *letter = asked->result.axes + asked->options.axis;
    memmove(letter, letter + 1, strlen(letter));
    asked->result.view = cli_frame_at(&input->view, asked->options.axis, 0);
    return GW_OK;
}

/* ---- Combining ---- */

/* In a quarter of the memory. */
static bool fits(const cli_run *run, const gw_view *view) {
    const size_t budget = gw_context_memory_bytes(run->context);
    return gw_view_count(view) * gw_dtype_size(view->dtype) <=
           (budget ? budget : gw_memory_available()) / 4;
}

/* Copies the band a frame at a time, each of which is then handed back. */
static gw_status combine_band(cli_run *run, const request *asked, const gw_view *band,
                              const gw_view *output) {
    const int axis = asked->options.axis;
    const cli_owned *mark = cli_mark(run);
    gw_view held;
    GW_TRY(cli_allocate_view(run, band->dtype, band->ndim, band->shape, &held));
    for (int64_t i = 0; i < band->shape[axis]; i++) {
        const gw_view from = cli_frame_at(band, axis, i), to = cli_frame_at(&held, axis, i);
        GW_TRY(gw_copy(run->context, &from, &to, NULL));
        cli_evict(run, &from);
    }
    GW_TRY(gw_combine(run->context, &held, NULL, asked->method, output, &asked->options, NULL));
    cli_release_since(run, mark);
    return GW_OK;
}

/* Halves the band along its slowest axis until it fits. `done` counts the output's cells. */
static gw_status combine_bands(cli_run *run, const request *asked, const gw_view *band,
                               const gw_view *output, int64_t *done) {
    const int axis = asked->options.axis;
    int cut = -1;
    for (int i = 0; i < band->ndim; i++)
        if (i != axis && band->shape[i] > 1 && (cut < 0 || band->strides[i] > band->strides[cut]))
            cut = i;
    if (cut < 0 || fits(run, band)) {
        *done += gw_view_count(output);
        show_progress(run, *done, gw_view_count(&asked->result.view));
        return combine_band(run, asked, band, output);
    }
    const int64_t ends[] = {0, band->shape[cut] / 2, band->shape[cut]};
    for (int i = 0; i < 2; i++) {
        const gw_view half = cli_slice(band, cut, ends[i], ends[i + 1] - ends[i]);
        const gw_view to = cli_slice(output, cut - (cut > axis), ends[i], ends[i + 1] - ends[i]);
        GW_TRY(combine_bands(run, asked, &half, &to, done));
    }
    return GW_OK;
}

/* The library touches a little of every frame at once. Of frames far apart in a large file, the
 * system would read and map more around each touch than the memory holds. */
static gw_status combine(cli_run *run, const request *asked, const gw_view *output) {
    const gw_view *frames = &asked->frames.view;
    if (!fits(run, frames) && frames->strides[asked->options.axis] >= FAR_BYTES)
        return combine_bands(run, asked, frames, output, &(int64_t){0});
    return gw_combine(run->context, frames, NULL, asked->method, output, &asked->options,
                      &run->call);
}

/* ---- The run ---- */

static gw_status align_frames(cli_run *run, request *asked, gw_image *output) {
    gw_image *frames = &asked->frames;
    const gw_view given = frames->view;
    const int axis = asked->options.axis;
    gw_view moved;
    GW_TRY(cli_alignment_find(run, frames, axis, run->input_count > 1 ? run->inputs : NULL,
                              &asked->alignment));
    GW_TRY(
        cli_allocate_scratch(run, gw_dtype_result(given.dtype), given.ndim, given.shape, &moved));
    GW_TRY(cli_alignment_apply(run, &asked->alignment, frames, axis, &moved));
    frames->view = moved;
    gw_axes axes = asked->alignment.moving.axes;
    for (int i = 0; i < axes.count && run->input_count > 1; i++)
        axes.index[i] -= axes.index[i] > axis;
    return cli_alignment_move_metadata(run, &asked->alignment, 1, &axes, output);
}

static gw_status stack(cli_run *run) {
    request asked;
    gw_image output;
    const gw_view *frames = &asked.frames.view;
    GW_TRY(read_flags(run, &asked));
    GW_TRY(run->input_count > 1 ? describe_files(run, &asked) : read_file(run, &asked));
    const int axis = asked.options.axis;
    GW_TRY(cli_describe_output(run, &asked.result, gw_dtype_result(frames->dtype), NULL, &output));
    if (run->input_count > 1)
        GW_TRY(read_files(run, &asked.frames.view));
    if (asked.aligns)
        GW_TRY(align_frames(run, &asked, &output));
    GW_TRY(cli_allocate_output(run, run->operands[1], &output));
    GW_TRY(combine(run, &asked, &output.view));
    GW_TRY(cli_alignment_save(run, &asked.alignment));
    cli_json_integer(run, "frames", frames->shape[axis]);
    return cli_write_output(run, &output, NULL);
}

static const cli_option options[] = {
    {.name = "output", .value = "OUT", .help = "the file to write", .kind = CLI_OUTPUT},
    {.name = "method",
     .value = "M",
     .help = "mean (the default), median, clipped, max, min or sum"},
    {.name = "sigma",
     .value = "S",
     .help = "clipped keeps values within this many robust deviations of the median (default 3)"},
    {.name = "axis",
     .value = "A",
     .help =
         "the axis of one input that counts the frames (default: time, else the pages or planes)"},
    {.name = "align", .help = "first move the frames onto the reference, as gridwave align does"},
    CLI_ALIGNMENT_OPTIONS,
    {0},
};

const cli_command cli_stack_command = {
    .name = "stack",
    .summary = "combine frames into one, pixel by pixel",
    .operands = {"IN..."},
    .details =
        "The frames are several files of one shape, or lie along an axis of one file. NaNs are "
        "left out, as is what --align moves in from beyond a frame's edge; where no value remains "
        "the result is NaN. The methods clipped and median reject cosmic rays and trails; to align "
        "faint stars among those or among hot pixels, add --despeckle. The "
        "output has the first file's metadata.",
    .example = "gridwave stack m31-*.fits --output m31.fits --align --method clipped\n"
               "gridwave stack cells.tif --output projection.tif --axis Z --method max",
    .options = options,
    .shared = CLI_FILTER,
    .joins_inputs = true,
    .run = stack,
};
