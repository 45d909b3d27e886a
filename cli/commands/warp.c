/* gridwave warp */
#include "framework/command.h"
#include "gridwave/sample.h"

#include <math.h>
#include <string.h>

typedef enum warp_kind {
    ROTATE,
    SHIFT,
    RESIZE,
    MATRIX,
    SHIFTS,
    MAP,
    DESKEW
} warp_kind;

static const char *const KINDS[] = {"rotate", "shift", "resize", "matrix",
                                    "shifts", "map",   "deskew"};

typedef struct request {
    warp_kind kind;
    const char *text; /* the value of the kind's flag */
    gw_sample_options options;
    int dims;
    double numbers[GW_MAX_SPATIAL_AXES]; /* degrees or offsets */
    int64_t sizes[GW_MAX_SPATIAL_AXES];  /* of the output */
    int size_count;                      /* 0 for the input's */
    bool fits;                           /* the sizes are to follow from the matrices */
    double squeeze; /* the new spacing of a deskewed stack's planes, over the old */
    gw_view array;  /* the map, or the matrices or offsets as float64 */
} request;

/* ---- Flags ---- */

static gw_status refuse_flag(cli_run *run, const request *asked, const char *name) {
    if (cli_text(run, name))
        return CLI_USAGE(run, "--%s does not go with --%s", name, KINDS[asked->kind]);
    return GW_OK;
}

static gw_status read_sizes(cli_run *run, const char *name, request *asked) {
    GW_TRY(cli_integers(run, name, 2, GW_MAX_SPATIAL_AXES, asked->sizes, &asked->size_count));
    for (int i = 0; i < asked->size_count; i++)
        if (asked->sizes[i] < 1)
            return CLI_USAGE(run, "--%s has size %lld; each must be 1 or more", name,
                             (long long)asked->sizes[i]);
    return GW_OK;
}

static gw_status read_flags(cli_run *run, request *asked) {
    int kind;
    GW_TRY(cli_one_of(run, KINDS, GW_COUNT_OF(KINDS), &kind));
    *asked = (request){.kind = (warp_kind)kind,
                       .text = cli_text(run, KINDS[kind]),
                       .options.size = sizeof asked->options,
                       .dims = 2};
    const char *filter = cli_text(run, "filter");
    if (filter && gw_filter_parse(filter, &asked->options.filter) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    if (asked->options.filter == GW_FILTER_AREA && kind != RESIZE)
        return CLI_USAGE(run, "--filter area goes only with --resize");
    if (kind != MATRIX)
        GW_TRY(refuse_flag(run, asked, "shape"));
    if (kind != DESKEW)
        GW_TRY(refuse_flag(run, asked, "spacing"));
    if (kind == RESIZE || kind == MAP)
        GW_TRY(refuse_flag(run, asked, "return-mask"));
    if (kind == RESIZE) {
        GW_TRY(refuse_flag(run, asked, "boundary"));
        GW_TRY(refuse_flag(run, asked, "fill"));
    }
    GW_TRY(cli_boundary(run, asked->options.boundary));
    GW_TRY(cli_number(run, "fill", &asked->options.fill));
    GW_TRY(cli_number(run, "rotate", asked->numbers));
    GW_TRY(cli_number(run, "deskew", asked->numbers));
    GW_TRY(cli_numbers(run, "shift", 2, GW_MAX_SPATIAL_AXES, asked->numbers, &asked->dims));
    for (int i = 0; i < asked->dims; i++)
        if (!isfinite(asked->numbers[i]))
            return CLI_USAGE(run, "--%s is %s; it must be finite", KINDS[kind], asked->text);
    const char *shape = cli_text(run, "shape");
    asked->fits = kind == DESKEW || (shape && strcmp(shape, "fit") == 0);
    if (!asked->fits)
        GW_TRY(read_sizes(run, kind == RESIZE ? "resize" : "shape", asked));
    asked->dims = kind == RESIZE ? asked->size_count : kind == DESKEW ? 3 : asked->dims;
    if (kind == DESKEW && remainder(asked->numbers[0], 180) == 0)
        return CLI_USAGE(
            run, "--deskew is %s, so the sheet lies along the scan; give the angle between them",
            asked->text);
    return GW_OK;
}

/* ---- Files. Each leaves `array` with one leading axis, which counts its rows. ---- */

static const gw_table_options BY_FRAME = {.unit = "px", .ordered = true};

static gw_status read_matrices(cli_run *run, request *asked) {
    const gw_view *view = &asked->array;
    GW_TRY(cli_read_doubles(run, asked->text, BY_FRAME, &asked->array));
    const int64_t columns = view->ndim > 0 ? view->shape[view->ndim - 1] : 0;
    const bool flat = columns > 4; /* a whole matrix in each row */
    const int64_t entries =
        flat || view->ndim < 2 ? columns : columns * view->shape[view->ndim - 2];
    asked->dims = entries > 9 ? 3 : 2;
    if ((entries != 6 && entries != 9 && entries != 12 && entries != 16) ||
        (!flat && columns != asked->dims + 1))
        return GW_FAIL(
            GW_ERROR_VALUE,
            "%s is %s; give a 2 x 3, 3 x 3, 3 x 4 or 4 x 4 matrix, or a row of its 6, 9, "
            "12 or 16 numbers for each frame",
            asked->text, cli_shape_text(view).text);
    const int64_t shape[] = {gw_view_count(view) / entries, entries / (asked->dims + 1),
                             asked->dims + 1};
    asked->array = gw_view_dense(asked->array.data, GW_FLOAT64, 3, shape);
    return GW_OK;
}

/* A header may give the columns in any order, among others. */
static gw_status read_shift_table(cli_run *run, const gw_image *input, request *asked) {
    gw_table_options options = BY_FRAME;
    const gw_table_options probe = {.names = "dz,dy,dx"};
    const bool deep = cli_read_table(run, asked->text, probe, &asked->array) == GW_OK;
    /* A damaged dz column must not pass for none. */
    if (!deep && cli_spatial_axes(input, GW_MAX_SPATIAL_AXES).count == 3)
        GW_TRY(cli_read_table(run, asked->text, (gw_table_options){0}, &asked->array));
    options.names = deep ? probe.names : "dy,dx";
    return cli_read_table(run, asked->text, options, &asked->array);
}

static gw_status read_shifts(cli_run *run, const gw_image *input, request *asked) {
    GW_TRY(cli_names_a_table(asked->text)
               ? read_shift_table(run, input, asked)
               : cli_read_doubles(run, asked->text, BY_FRAME, &asked->array));
    const gw_view *view = &asked->array;
    if (view->ndim != 2 || view->shape[1] < 2 || view->shape[1] > 3)
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; give a row of dy,dx or dz,dy,dx for each frame",
                       asked->text, cli_shape_text(view).text);
    asked->dims = (int)view->shape[1];
    return GW_OK;
}

static gw_status read_map(cli_run *run, request *asked) {
    gw_image *file;
    GW_TRY(cli_read_array(run, asked->text, &file));
    const gw_view *map = &file->view;
    if (map->ndim < 3 || map->ndim > 4 || map->shape[0] != map->ndim - 1)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is %s; a map is 2 x H x W, holding y and then x, or 3 x D x H x W",
                       asked->text, cli_shape_text(map).text);
    asked->array = *map;
    asked->dims = asked->size_count = map->ndim - 1;
    memcpy(asked->sizes, &map->shape[1], asked->dims * sizeof *asked->sizes);
    return GW_OK;
}

/* ---- Deskewing ---- */

/* The step between planes, in pixels along x. */
static gw_status read_scan_step(cli_run *run, const gw_image *input, const gw_axes *axes,
                                double *step) {
    const gw_spacing z = gw_image_spacing(input, axes->index[0]),
                     x = gw_image_spacing(input, axes->index[2]);
    double given[] = {fabs(z.size), fabs(x.size)};
    int count = 0;
    GW_TRY(cli_numbers(run, "spacing", 2, 2, given, &count));
    *step = given[0] / given[1];
    if (count && !(given[0] > 0 && given[1] > 0 && isnormal(*step)))
        return CLI_USAGE(run, "--spacing is %s; both must be positive", cli_text(run, "spacing"));
    if (!isnormal(*step) || (!count && strcmp(z.unit, x.unit) != 0))
        return GW_FAIL(
            GW_ERROR_VALUE,
            "%s does not give its spacing along z and x in one unit; give --spacing DZ,DX",
            run->operands[0]);
    return GW_OK;
}

static gw_status make_shear(cli_run *run, const gw_image *input, request *asked) {
    double step, turn[2 * 3];
    GW_TRY(read_scan_step(run, input, &asked->options.axes, &step));
    GW_TRY(gw_rotation_matrix(asked->numbers[0], 1, 1, turn));
    double(*rows)[4] = cli_allocate(run, 3, sizeof *rows);
    if (!rows)
        return GW_ERROR_MEMORY;
    const double shear[3][4] = {{1, 0, 0, 0}, {0, 1, 0, 0}, {-step * turn[0], 0, 1, 0}};
    memcpy(rows, shear, sizeof shear);
    asked->array = gw_view_dense(rows, GW_FLOAT64, 2, (int64_t[]){3, 4});
    asked->squeeze = fabs(turn[1]);
    return GW_OK;
}

/* ---- Rows and layers ---- */

/* Gives the rows the shape that broadcasts to the layers. They stand for the time points if there
 * are as many, and otherwise for the leading layer axes; colours then move together. */
static gw_status deal_rows(const gw_image *input, request *asked) {
    const gw_view *rows = &asked->array;
    const char *time = strchr(input->axes, 'T');
    const int time_axis = time ? (int)(time - input->axes) : -1;
    const bool by_time = time && !cli_has_axis(&asked->options.axes, time_axis) &&
                         input->view.shape[time_axis] == rows->shape[0];
    int64_t shape[GW_MAX_AXES + 2], dealt = 1, frames = 0;
    int ndim = 0;
    for (int axis = 0; axis < input->view.ndim; axis++) {
        if (cli_has_axis(&asked->options.axes, axis))
            continue;
        const bool varies = by_time ? axis == time_axis : dealt < rows->shape[0];
        shape[ndim] = varies ? input->view.shape[axis] : 1;
        dealt *= shape[ndim++];
        if (input->axes[axis] != 'S' && (frames == 0 || axis == time_axis))
            frames = input->view.shape[axis];
    }
    if (dealt != rows->shape[0])
        return GW_FAIL(
            GW_ERROR_VALUE,
            "%s has %lld rows for %d axes; the input (%s, %s) needs 1, or %lld for its frames",
            asked->text, (long long)rows->shape[0], asked->dims, input->axes,
            cli_shape_text(&input->view).text, (long long)gw_max(frames, 1));
    for (int axis = 1; axis < rows->ndim; axis++)
        shape[ndim++] = rows->shape[axis];
    asked->array = gw_view_dense(rows->data, GW_FLOAT64, ndim, shape);
    return GW_OK;
}

/* Moves the matrices to the box of outputs that holds all of the input. */
static gw_status fit(cli_run *run, const gw_view *input, request *asked) {
    double *fitted = cli_allocate(run, gw_view_count(&asked->array), sizeof *fitted);
    if (!fitted)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_warp_fit(run->context, input, &asked->array, &asked->options.axes, asked->sizes,
                       fitted, NULL));
    asked->array.data = fitted;
    asked->size_count = asked->dims;
    return GW_OK;
}

/* The output as gw_sample() orders it: the layers' axes, then the map's. */
static gw_view layers_first(const gw_view *output, const gw_axes *axes) {
    gw_view ordered = *output;
    int layer_axes = 0;
    for (int axis = 0; axis < output->ndim; axis++) {
        int place = layer_axes;
        for (int i = 0; i < axes->count; i++)
            place = axes->index[i] == axis ? output->ndim - axes->count + i : place;
        layer_axes += !cli_has_axis(axes, axis);
        ordered.shape[place] = output->shape[axis];
        ordered.strides[place] = output->strides[axis];
    }
    return ordered;
}

/* ---- The run ---- */

/* Those of a resize, or of each shift. */
static gw_status make_matrices(cli_run *run, const request *asked, const gw_view *input,
                               const gw_view *output, int64_t count, const double **matrices) {
    const int dims = asked->dims;
    double *row = cli_allocate(run, count * dims, (dims + 1) * sizeof *row);
    *matrices = row;
    if (!row)
        return GW_ERROR_MEMORY;
    for (int64_t i = 0; i < count * dims; i++, row += dims + 1) {
        const int axis = asked->options.axes.index[i % dims];
        const double scale = (double)input->shape[axis] / (double)output->shape[axis];
        row[i % dims] = scale;
        row[dims] =
            asked->kind == RESIZE ? (scale - 1) / 2 : -((const double *)asked->array.data)[i];
    }
    return GW_OK;
}

/* Pixel sizes and world coordinates follow the warp, as far as all layers agree on them. */
static gw_status move_metadata(cli_run *run, const request *asked, const gw_image *input,
                               gw_image *output) {
    const gw_axes *axes = &asked->options.axes;
    const gw_view *array = &asked->array;
    double rotation[2 * 3], upright[3 * 4];
    const double *matrices = NULL;
    int rows = asked->dims;
    int64_t count = 1;
    if (asked->kind == ROTATE) {
        GW_TRY(gw_rotation_matrix(asked->numbers[0], input->view.shape[axes->index[0]],
                                  input->view.shape[axes->index[1]], rotation));
        matrices = rotation;
    } else if (asked->kind == DESKEW) { /* the file's axes were never at right angles; these are */
        memcpy(upright, array->data, sizeof upright);
        upright[0] = asked->squeeze;
        upright[2 * 4] = 0;
        matrices = upright;
    } else if (asked->kind == MATRIX) {
        rows = (int)array->shape[array->ndim - 2];
        count = gw_view_count(array) / rows / (asked->dims + 1);
        matrices = array->data;
    } else if (asked->kind != MAP) {
        for (int axis = 0; axis < array->ndim - 1; axis++)
            count *= array->shape[axis];
        GW_TRY(make_matrices(run, asked, &input->view, &output->view, count, &matrices));
    }
    const char *dropped = NULL;
    GW_TRY(gw_image_warp_metadata_layers(output, axes, matrices, rows, count, &dropped));
    if (dropped)
        cli_note(run, "%s cannot follow this warp, and is left out", dropped);
    return GW_OK;
}

static void report_axes(cli_run *run, const gw_image *input, const gw_axes *axes) {
    int64_t numbers[GW_MAX_AXES];
    for (int i = 0; i < axes->count; i++)
        numbers[i] = axes->index[i];
    cli_json_integers(run, "warp_axes", numbers, axes->count);
    cli_note_axis_order(run, input, axes);
}

static gw_status apply(cli_run *run, const request *asked, const gw_view *input,
                       const gw_view *output, const gw_view *mask) {
    const gw_sample_options *options = &asked->options;
    const gw_resize_options resizing = {sizeof resizing, options->axes, options->filter};
    const gw_view ordered = layers_first(output, &options->axes);
    switch (asked->kind) {
    case ROTATE:
        return gw_rotate(run->context, input, asked->numbers[0], output, mask, options, &run->call);
    case RESIZE: return gw_resize(run->context, input, output, &resizing, &run->call);
    case DESKEW:
    case MATRIX:
        return gw_warp(run->context, input, &asked->array, output, mask, options, &run->call);
    case MAP: return gw_sample(run->context, input, &asked->array, &ordered, options, &run->call);
    default: return gw_shift(run->context, input, &asked->array, output, mask, options, &run->call);
    }
}

static gw_status warp(cli_run *run) {
    request asked;
    gw_image *stored, upright, output, mask;
    const gw_image *input = &upright;
    GW_TRY(read_flags(run, &asked));
    GW_TRY(cli_read_input(run, &stored));
    if (gw_image_orientation(stored) > 1)
        cli_note(run, "%s has orientation %d, and is turned upright first", run->operands[0],
                 gw_image_orientation(stored));
    GW_TRY(gw_image_upright(stored, &upright));
    asked.array = gw_view_dense(asked.numbers, GW_FLOAT64, 1, (int64_t[]){asked.dims});
    GW_TRY(asked.kind == MATRIX   ? read_matrices(run, &asked)
           : asked.kind == SHIFTS ? read_shifts(run, input, &asked)
           : asked.kind == MAP    ? read_map(run, &asked)
                                  : GW_OK);
    GW_TRY(cli_axes(run, input, asked.dims, asked.dims, &asked.options.axes));
    if (asked.kind == MATRIX || asked.kind == SHIFTS)
        GW_TRY(deal_rows(input, &asked));
    if (asked.kind == DESKEW)
        GW_TRY(make_shear(run, input, &asked));
    if (asked.fits)
        GW_TRY(fit(run, &input->view, &asked));
    int64_t shape[GW_MAX_AXES];
    if (asked.size_count)
        GW_TRY(
            gw_warp_shape(&input->view, &asked.options.axes, asked.size_count, asked.sizes, shape));
    GW_TRY(cli_describe_output(run, input, gw_dtype_result(input->view.dtype),
                               asked.size_count ? shape : NULL, &output));
    GW_TRY(move_metadata(run, &asked, input, &output));
    const char *mask_path = cli_text(run, "return-mask");
    if (mask_path) {
        mask = output;
        mask.view.dtype = GW_UINT8;
        GW_TRY(gw_image_check_write(mask_path, &mask, NULL));
        GW_TRY(cli_allocate_output(run, mask_path, &mask));
    }
    GW_TRY(cli_allocate_output(run, run->operands[1], &output));
    cli_mixing mix = {
        .gain = 1, .fill = asked.options.fill, .copies = asked.options.filter == GW_FILTER_NEAREST};
    GW_TRY(cli_mixing_begin(run, input, &asked.options.axes, &output.view, &mix));
    GW_TRY(apply(run, &asked, &mix.input, &mix.output, mask_path ? &mask.view : NULL));
    GW_TRY(cli_mixing_end(run, &mix));
    report_axes(run, input, &asked.options.axes);
    if (mask_path)
        GW_TRY(cli_save(run, mask_path, &mask, NULL));
    return cli_write_output(run, &output, NULL);
}

const cli_command cli_warp_command = {
    .name = "warp",
    .summary = "rotate, shift, resize, remap or deskew",
    .operands = {"IN", "OUT"},
    .details = "Give one of --rotate, --shift, --resize, --matrix, --shifts, --map and --deskew. "
               "Coordinates "
               "go slowest axis first, (y, x) or (z, y, x), with pixel centres at whole numbers. A "
               "matrix or a map says where in IN each pixel of OUT comes from. A table with a row "
               "for each frame treats each frame differently, and its colours alike. A SEG-Y "
               "section takes sizes and shifts as samples, then traces.",
    .example = "gridwave warp photo.png turned.png --rotate 30 --filter cubic\n"
               "gridwave warp movie.tif steady.tif --shifts drift.csv --dtype uint16\n"
               "gridwave warp stack.tif small.tif --resize 20,100,50",
    .options =
        (const cli_option[]){
            {.name = "rotate", .value = "DEG", .help = "turn anticlockwise about the centre"},
            {.name = "shift", .value = "[DZ,]DY,DX", .help = "move the content down and right"},
            {.name = "resize", .value = "[D,]H,W", .help = "scale to this size, without aliasing"},
            {.name = "matrix",
             .value = "FILE",
             .help = "a 2x3, 3x3, 3x4 or 4x4 matrix, or one flattened row for each frame",
             .kind = CLI_INPUT},
            {.name = "shifts",
             .value = "FILE",
             .help = "a row of [dz,]dy,dx for each frame",
             .kind = CLI_INPUT},
            {.name = "map",
             .value = "FILE",
             .help = "coordinates, as 2 x H x W or 3 x D x H x W",
             .kind = CLI_INPUT},
            {.name = "deskew",
             .value = "DEG",
             .help =
                 "straighten a light-sheet stack, given the angle between the sheet and the scan"},
            {.name = "spacing",
             .value = "DZ,DX",
             .help = "the scan's step and the pixel's width for --deskew (default: from IN)"},
            {.name = "shape",
             .value = "[D,]H,W",
             .help = "the output's size under --matrix, or fit to hold all of IN"},
            {.name = "filter",
             .value = "F",
             .help = "nearest, linear (the default), cubic, spline2 to spline5, lanczos3, or area "
                     "for --resize"},
            {.name = "boundary", .value = "B", .help = CLI_BOUNDARY_HELP " (default constant)"},
            {.name = "fill",
             .value = "V",
             .help = "what lies outside a constant boundary (default 0)"},
            {.name = "return-mask",
             .value = "FILE",
             .help = "also write 1 where a pixel comes from inside IN, and 0 elsewhere",
             .kind = CLI_OUTPUT},
            {0},
        },
    .shared = CLI_FILTER,
    .run = warp,
};
