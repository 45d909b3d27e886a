/* Registering a series of frames by the flags of align and stack. */
#include "commands/frames/frames.h"
#include "gridwave/rank.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAMED_FLAT_FRAMES = 10
};

/* In pixels. Two ways to find a step agree this well if both have found the scene. */
static const double JUMP = 2;

/* In pixels. Shifts below it may be those of the camera's own pattern. */
static const double STILL = 0.25;

/* ---- Axes ---- */

static int find_letter(const gw_image *image, char letter) {
    const char *found = strchr(image->axes, letter);
    return found ? (int)(found - image->axes) : -1;
}

static gw_status read_axis_flag(cli_run *run, const gw_image *image, const char *text, int *axis) {
    const int ndim = image->view.ndim;
    int64_t number = 0;
    if (!isalpha((unsigned char)text[0])) {
        GW_TRY(cli_integer(run, "axis", -ndim, ndim - 1, &number));
        *axis = (int)(number < 0 ? number + ndim : number);
        return GW_OK;
    }
    const char letter = (char)toupper((unsigned char)text[0]);
    *axis = find_letter(image, letter);
    if (*axis < 0 && (letter == 'Z' || letter == 'T'))
        *axis = find_letter(image, 'I');
    if (*axis < 0 || text[1])
        return CLI_USAGE(run, "--axis is %s, but the input's axes are %s; --layout names them",
                         text, image->axes);
    return GW_OK;
}

gw_status cli_frame_axis(cli_run *run, const gw_image *image, int *axis) {
    const gw_axes space = cli_spatial_axes(image, GW_MAX_AXES);
    const int time = find_letter(image, 'T');
    if (cli_text(run, "axis"))
        return read_axis_flag(run, image, cli_text(run, "axis"), axis);
    *axis = time >= 0 ? time : space.count >= 3 ? space.index[0] : find_letter(image, 'C');
    if (*axis < 0)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is a single image (%s, %s), with no axis that counts frames",
                       run->operands[0], image->axes, cli_shape_text(&image->view).text);
    return GW_OK;
}

gw_view cli_frame_at(const gw_view *view, int axis, int64_t index) {
    gw_view frame = cli_slice(view, axis, index, 1);
    frame.ndim--;
    memmove(frame.shape + axis, frame.shape + axis + 1, (frame.ndim - axis) * sizeof(int64_t));
    memmove(frame.strides + axis, frame.strides + axis + 1, (frame.ndim - axis) * sizeof(int64_t));
    return frame;
}

static gw_status choose_moving_axes(cli_run *run, const gw_image *frames, int axis, gw_axes *axes) {
    gw_image others = *frames;
    if (!cli_text(run, "axes"))
        others.axes[axis] = 'T';
    GW_TRY(cli_axes(run, &others, 2, GW_MAX_SPATIAL_AXES, axes));
    if (cli_has_axis(axes, axis))
        return CLI_USAGE(run, "--axes names the axis that counts the frames; --axis chooses that");
    return GW_OK;
}

/* ---- Flags ---- */

gw_status cli_alignment_begin(cli_run *run, cli_alignment *alignment) {
    const char *reference = cli_text(run, "reference"), *filter = cli_text(run, "filter");
    gw_register_options *finding = &alignment->finding;
    gw_filter *kind = &alignment->moving.filter;
    *alignment = (cli_alignment){.finding.size = sizeof *finding,
                                 .moving.size = sizeof alignment->moving,
                                 .reference_frame = -1,
                                 .channel = -1};
    if (reference && *reference && !reference[strspn(reference, "-0123456789")])
        GW_TRY(cli_integer(run, "reference", 0, INT32_MAX, &alignment->reference_frame));
    else if (reference && strpbrk(reference, "./"))
        alignment->reference_path = reference;
    else if (reference && gw_reference_parse(reference, &finding->reference) != GW_OK)
        return CLI_USAGE(run, "--%s, or give a frame's number or a file", gw_last_error());
    if (filter && gw_filter_parse(filter, kind) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    if (*kind == GW_FILTER_AREA)
        return CLI_USAGE(run, "--filter area goes only with warp --resize");
    GW_TRY(cli_numbers(run, "max-shift", 1, GW_MAX_SPATIAL_AXES, finding->max_shift,
                       &finding->max_shift_count));
    for (int i = 0; i < finding->max_shift_count; i++)
        if (!(finding->max_shift[i] >= 0))
            return CLI_USAGE(run, "--max-shift is %s; it must be 0 or more",
                             cli_text(run, "max-shift"));
    return cli_integer(run, "channel", 0, INT32_MAX, &alignment->channel);
}

/* ---- Finding the shifts ---- */

/* The part of the frames' channels or colours that is registered. Opacity has no say. */
typedef struct guide {
    int axis; /* or -1 for all of the frames */
    int64_t first, count;
} guide;

static gw_status choose_guide(cli_run *run, const gw_image *frames, int axis, int64_t channel,
                              guide *chosen) {
    const int channels = find_letter(frames, 'C') == axis ? -1 : find_letter(frames, 'C');
    const int colours = cli_sample_axis(frames) == axis ? -1 : cli_sample_axis(frames);
    const int along = channels >= 0 ? channels : colours;
    const int64_t count = along < 0 ? 1 : frames->view.shape[along];
    int alpha;
    *chosen = (guide){along, gw_max(channel, 0), 1};
    if (channel >= count)
        return GW_FAIL(GW_ERROR_VALUE, "--channel is %lld, but %s has %lld, counted from 0",
                       (long long)channel, run->operands[0], (long long)count);
    if (channel < 0 && channels < 0)
        chosen->count = gw_image_alpha(frames, &alpha) ? alpha : count;
    if (channel < 0 && channels >= 0 && count > 1)
        cli_note(run, "all %lld channels follow channel 0; --channel chooses another",
                 (long long)count);
    return GW_OK;
}

/* A file holds one frame, or just its guiding channel. `frames` has all the channels. */
static gw_status read_reference(cli_run *run, const char *path, const gw_view *frames, int axis,
                                guide by, gw_view *reference) {
    const gw_view whole = cli_frame_at(frames, axis, 0);
    const int along = by.axis - (by.axis > axis);
    gw_image *file;
    GW_TRY(cli_read_array(run, path, &file));
    *reference = file->view;
    if (by.axis >= 0 && reference->ndim == whole.ndim - 1) {
        for (int i = reference->ndim++; i >= along; i--) {
            reference->shape[i] = i == along ? whole.shape[i] : reference->shape[i - 1];
            reference->strides[i] = i == along ? 0 : reference->strides[i - 1];
        }
    }
    cli_crop_like_input(run, reference);
    if (reference->ndim != whole.ndim ||
        memcmp(reference->shape, whole.shape, whole.ndim * sizeof(int64_t)) != 0)
        return GW_FAIL(GW_ERROR_VALUE, "--reference %s is %s, but a frame of %s is %s", path,
                       cli_shape_text(&file->view).text, run->operands[0],
                       cli_shape_text(&whole).text);
    if (by.axis >= 0)
        *reference = cli_slice(reference, along, by.first, by.count);
    return GW_OK;
}

static gw_view frames_first(const gw_view *view, int axis) {
    gw_view turned = *view;
    for (int i = 0; i <= axis; i++) {
        turned.shape[i] = view->shape[i == 0 ? axis : i - 1];
        turned.strides[i] = view->strides[i == 0 ? axis : i - 1];
    }
    return turned;
}

static void report(cli_run *run, const gw_view *shifts, const bool *flat,
                   const char *const *names) {
    const int64_t frames = shifts->shape[0], axes = shifts->shape[1];
    const double *table = shifts->data;
    int64_t flats = 0;
    double largest = 0;
    cli_json_open(run, "flat_frames", '[');
    for (int64_t i = 0; i < frames; i++) {
        if (flat[i])
            cli_json_integer(run, NULL, i);
        if (flat[i] && ++flats <= NAMED_FLAT_FRAMES)
            cli_warn(run, "frame %lld%s%s is flat, and is given the preceding frame's shift, or 0",
                     (long long)i, names ? ", " : "", names ? names[i] : "");
    }
    cli_json_close(run, ']');
    if (flats > NAMED_FLAT_FRAMES)
        cli_warn(run, "%lld more frames are flat", (long long)flats - NAMED_FLAT_FRAMES);
    cli_json_open(run, "shifts", '[');
    for (int64_t i = 0; i < frames; i++)
        cli_json_numbers(run, NULL, table + i * axes, axes);
    cli_json_close(run, ']');
    for (int64_t i = 0; i < frames * axes; i++)
        largest = fmax(largest, fabs(table[i]));
    cli_note(run, "registered %lld frames in %dD; the largest shift is %.2f pixels",
             (long long)frames, (int)axes, largest);
    if (frames > flats + 1 && largest < STILL && !cli_text(run, "despeckle"))
        cli_note(run, "if the scene does move, hot pixels may hold it in place: try --despeckle");
}

/* The scene may have moved further, or the frames may have nothing in common. */
static void warn_at_limit(cli_run *run, const gw_view *frames, const gw_register_options *finding,
                          const gw_view *shifts) {
    const int axes = finding->axes.count, given = finding->max_shift_count;
    const double *table = shifts->data;
    for (int64_t i = 0; i < shifts->shape[0] * axes; i++) {
        const double limit = given ? finding->max_shift[given > 1 ? i % axes : 0]
                                   : (double)frames->shape[finding->axes.index[i % axes]] / 4;
        const bool chained = finding->reference == GW_REFERENCE_PREVIOUS && i >= axes;
        if (limit > 0 && fabs(fabs(table[i] - (chained ? table[i - axes] : 0)) - limit) < 1e-9) {
            cli_warn(
                run,
                "frame %lld is at the limit of %g pixels, and may not be aligned; try a larger "
                "--max-shift, or another --reference",
                (long long)(i / axes), limit);
            return;
        }
    }
}

static gw_status choose_reference(cli_run *run, const cli_alignment *alignment,
                                  const gw_view *frames, int axis, guide by, gw_view *reference) {
    *reference = (gw_view){0};
    if (alignment->reference_path)
        return read_reference(run, alignment->reference_path, frames, axis, by, reference);
    if (alignment->reference_frame >= frames->shape[axis])
        return GW_FAIL(GW_ERROR_VALUE,
                       "--reference is %lld, but there are %lld frames, counted from 0",
                       (long long)alignment->reference_frame, (long long)frames->shape[axis]);
    const gw_view seen = by.axis < 0 ? *frames : cli_slice(frames, by.axis, by.first, by.count);
    if (alignment->reference_frame >= 0)
        *reference = cli_frame_at(&seen, axis, alignment->reference_frame);
    return GW_OK;
}

/* Replaces the view by its medians along the last two of `axes`, each less `before`. */
static gw_status despeckle(cli_run *run, const gw_axes *axes, int before, gw_view *view) {
    const int *last = axes->index + axes->count - 2;
    const gw_rank_options options = {
        sizeof options, {2, {last[0] - before, last[1] - before}}, .omit_nan = true};
    const gw_view given = *view;
    GW_TRY(cli_allocate_scratch(run, given.dtype, given.ndim, given.shape, view));
    return gw_rank_filter(run->context, &given, GW_RANK_MEDIAN, &(gw_window){2, .size = {3, 3}}, 0,
                          view, &options, &run->call);
}

/* The length of a frame's step from the one before, less the same step in `other` unless NULL. */
static double step_length(const gw_view *shifts, const gw_view *other, int64_t frame) {
    const int64_t axes = shifts->shape[shifts->ndim - 1];
    const double *a = shifts->data, *b = other ? other->data : NULL;
    double length = 0;
    for (int64_t i = frame * axes; i < (frame + 1) * axes; i++)
        length = hypot(length, a[i] - a[i - axes] - (b ? b[i] - b[i - axes] : 0));
    return length;
}

/* A scene that has changed matches the first frame only by chance, and its shifts jump where the
 * steps between neighbours do not. A real jump shows in both. */
static gw_status follow_changes(cli_run *run, const gw_view *frames, gw_register_options *finding,
                                gw_view *shifts) {
    gw_register_options chaining = *finding;
    gw_view chained;
    double longest = 0, disputed[2] = {0};
    int64_t lost = 0;
    for (int64_t i = 1; i < shifts->shape[0]; i++)
        longest = fmax(longest, step_length(shifts, NULL, i));
    if (longest <= JUMP)
        return GW_OK;
    chaining.reference = GW_REFERENCE_PREVIOUS;
    GW_TRY(cli_allocate_view(run, GW_FLOAT64, shifts->ndim, shifts->shape, &chained));
    GW_TRY(gw_register(run->context, frames, NULL, &chained, NULL, &chaining, &run->call));
    for (int64_t i = shifts->shape[0] - 1; i > 0; i--) {
        if (step_length(shifts, &chained, i) <= JUMP)
            continue;
        disputed[0] += step_length(shifts, NULL, i);
        disputed[1] += step_length(&chained, NULL, i);
        lost = i;
    }
    if (disputed[1] >= disputed[0] / 4)
        return GW_OK;
    cli_warn(run,
             "the scene changes, and frame %lld no longer matches the first, so each frame follows "
             "the previous one; --reference chooses",
             (long long)lost);
    *finding = chaining;
    *shifts = chained;
    return GW_OK;
}

gw_status cli_alignment_find(cli_run *run, const gw_image *frames, int axis,
                             const char *const *names, cli_alignment *alignment) {
    gw_register_options *finding = &alignment->finding;
    const gw_axes *axes = &alignment->moving.axes;
    gw_view seen = frames->view, reference;
    int64_t shape[GW_MAX_AXES];
    int ndim;
    guide by;
    GW_TRY(choose_moving_axes(run, frames, axis, &alignment->moving.axes));
    GW_TRY(choose_guide(run, frames, axis, alignment->channel, &by));
    by.axis = cli_has_axis(axes, by.axis) ? -1 : by.axis;
    GW_TRY(choose_reference(run, alignment, &seen, axis, by, &reference));
    if (by.axis >= 0)
        seen = cli_slice(&seen, by.axis, by.first, by.count);
    seen = frames_first(&seen, axis);
    finding->axes = *axes;
    for (int i = 0; i < axes->count; i++)
        finding->axes.index[i] += axes->index[i] < axis;
    GW_TRY(gw_register_shape(&seen, finding, &ndim, shape));
    if (cli_text(run, "despeckle"))
        GW_TRY(despeckle(run, &finding->axes, 0, &seen));
    if (cli_text(run, "despeckle") && reference.ndim)
        GW_TRY(despeckle(run, &finding->axes, 1, &reference));
    gw_view shifts;
    GW_TRY(cli_allocate_view(run, GW_FLOAT64, ndim, shape, &shifts));
    bool *flat = cli_allocate(run, shape[0], sizeof *flat);
    if (!flat)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_register(run->context, &seen, reference.ndim ? &reference : NULL, &shifts, flat,
                       finding, &run->call));
    if (alignment->follows_changes)
        GW_TRY(follow_changes(run, &seen, finding, &shifts));
    alignment->shifts =
        gw_view_dense(shifts.data, GW_FLOAT64, 2, (int64_t[]){shape[0], axes->count});
    warn_at_limit(run, &seen, finding, &alignment->shifts);
    report(run, &alignment->shifts, flat, names);
    return GW_OK;
}

/* ---- Using them ---- */

gw_status cli_alignment_apply(cli_run *run, const cli_alignment *alignment, const gw_image *frames,
                              int axis, const gw_view *output) {
    const gw_sample_options *moving = &alignment->moving;
    int64_t shape[GW_MAX_AXES];
    int ndim = 0;
    for (int i = 0; i < frames->view.ndim; i++)
        if (!cli_has_axis(&moving->axes, i))
            shape[ndim++] = i == axis ? frames->view.shape[i] : 1;
    shape[ndim++] = moving->axes.count;
    const gw_view offsets = gw_view_dense(alignment->shifts.data, GW_FLOAT64, ndim, shape);
    cli_mixing mix = {
        .gain = 1, .fill = moving->fill, .copies = moving->filter == GW_FILTER_NEAREST};
    GW_TRY(cli_mixing_begin(run, frames, &moving->axes, output, &mix));
    GW_TRY(gw_shift(run->context, &mix.input, &offsets, &mix.output, NULL, moving, &run->call));
    return cli_mixing_end(run, &mix);
}

gw_status cli_alignment_move_metadata(cli_run *run, const cli_alignment *alignment, int64_t frames,
                                      const gw_axes *axes, gw_image *image) {
    const int dims = axes->count;
    const char *dropped = NULL;
    double *matrices = cli_allocate(run, frames * dims, (dims + 1) * sizeof *matrices);
    if (!matrices)
        return GW_ERROR_MEMORY;
    for (int64_t row = 0; row < frames * dims; row++) {
        matrices[row * (dims + 1) + row % dims] = 1;
        matrices[row * (dims + 1) + dims] = -((const double *)alignment->shifts.data)[row];
    }
    GW_TRY(gw_image_warp_metadata_layers(image, axes, matrices, dims, frames, &dropped));
    if (dropped)
        cli_note(run, "%s cannot follow the shifts, and is left out", dropped);
    return GW_OK;
}

static void write_shifts(FILE *stream, const void *data) {
    const gw_view *shifts = data;
    const double *next = shifts->data;
    (void)fputs(shifts->shape[1] == 3 ? "frame,dz,dy,dx\n" : "frame,dy,dx\n", stream);
    for (int64_t frame = 0; frame < shifts->shape[0]; frame++) {
        (void)fprintf(stream, "%lld", (long long)frame);
        for (int64_t i = 0; i < shifts->shape[1]; i++)
            (void)fprintf(stream, ",%s", cli_number_text(*next++).text);
        (void)fputc('\n', stream);
    }
}

gw_status cli_alignment_save(cli_run *run, const cli_alignment *alignment) {
    const char *path = cli_text(run, "save-shifts");
    return path ? cli_write_text(path, write_shifts, &alignment->shifts) : GW_OK;
}
