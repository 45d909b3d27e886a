/* gridwave info */
#include "framework/command.h"

#include <math.h>
#include <string.h>

enum {
    BLOCK = 4096, /* values converted at a time, and summed before joining the total */
    LANES = 8     /* independent running figures, so that the loop is not one chain */
};

typedef struct summary {
    double least, most, sum;
    int64_t nans;
} summary;

static void add_block(const double *values, int64_t count, summary *total) {
    summary lanes[LANES];
    for (int lane = 0; lane < LANES; lane++)
        lanes[lane] = (summary){INFINITY, -INFINITY, 0, 0};
    for (int64_t i = 0; i < count; i++) {
        summary *lane = &lanes[i % LANES];
        const double value = values[i];
        lane->least = value < lane->least ? value : lane->least;
        lane->most = value > lane->most ? value : lane->most;
        lane->sum += isnan(value) ? 0 : value;
        lane->nans += isnan(value) != 0;
    }
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++) {
        total->least = fmin(total->least, lanes[lane].least);
        total->most = fmax(total->most, lanes[lane].most);
        total->nans += lanes[lane].nans;
        sum += lanes[lane].sum;
    }
    total->sum += sum;
}

/* Of `count` values with no gaps, which start where the view does. */
static gw_status add_run(cli_run *run, const gw_view *view, int64_t count, summary *total) {
    const bool magnitudes = gw_dtype_is_complex(view->dtype);
    double values[2 * BLOCK] = {0};
    for (int64_t start = 0; start < count; start += BLOCK) {
        const int64_t length = gw_min(BLOCK, count - start);
        const char *data = (const char *)view->data + start * gw_dtype_size(view->dtype);
        gw_view from = gw_view_dense(data, view->dtype, 1, &length);
        from.swapped = view->swapped;
        const gw_view to =
            gw_view_dense(values, magnitudes ? GW_COMPLEX128 : GW_FLOAT64, 1, &length);
        GW_TRY(gw_copy(run->context, &from, &to, NULL));
        for (int64_t i = 0; magnitudes && i < length; i++) {
            const double *parts = &values[2 * i];
            values[i] = isunordered(parts[0], parts[1]) ? NAN : hypot(parts[0], parts[1]);
        }
        add_block(values, length, total);
    }
    return GW_OK;
}

/* Goes in the stored order, through the gaps that a crop leaves in a mapped file. */
static gw_status add_view(cli_run *run, const gw_view *view, summary *total) {
    const int64_t count = gw_view_count(view), size = (int64_t)gw_dtype_size(view->dtype);
    int64_t span = size;
    int slowest = -1;
    for (int axis = 0; axis < view->ndim; axis++) {
        span += (view->shape[axis] - 1) * view->strides[axis];
        if (view->shape[axis] > 1 && (slowest < 0 || view->strides[axis] > view->strides[slowest]))
            slowest = axis;
    }
    if (count == 0 || span == count * size)
        return add_run(run, view, count, total);
    if (count <= BLOCK) {
        double gathered[2 * BLOCK];
        const gw_view dense = gw_view_dense(gathered, view->dtype, view->ndim, view->shape);
        GW_TRY(gw_copy(run->context, view, &dense, NULL));
        return add_run(run, &dense, count, total);
    }
    const int64_t length = view->shape[slowest], step = gw_max(BLOCK / (count / length), 1);
    for (int64_t first = 0; first < length; first += step) {
        const gw_view part = cli_slice(view, slowest, first, gw_min(step, length - first));
        GW_TRY(add_view(run, &part, total));
    }
    return GW_OK;
}

static void report_word(cli_run *run, const char *key, const char *text) {
    cli_print(run, "%-8s%s\n", key, text);
    cli_json_text(run, key, text);
}

static void report_number(cli_run *run, const char *key, double value) {
    cli_print(run, "%-8s%.10g\n", key, isnan(value) ? NAN : value);
    cli_json_number(run, key, value);
}

/* Only if the file gives any. */
static void report_spacing(cli_run *run, const gw_image *image) {
    bool any = false;
    for (int axis = 0; axis < image->view.ndim; axis++) {
        const gw_spacing spacing = gw_image_spacing(image, axis);
        if (spacing.size == 0)
            continue;
        if (!any)
            cli_json_open(run, "spacing", '[');
        cli_print(run, "%s%c %.6g%s%s", any ? ", " : "spacing ", image->axes[axis], spacing.size,
                  *spacing.unit ? " " : "", spacing.unit);
        cli_json_open(run, NULL, '{');
        cli_json_integer(run, "axis", axis);
        cli_json_number(run, "size", spacing.size);
        cli_json_text(run, "unit", spacing.unit);
        cli_json_close(run, '}');
        any = true;
    }
    if (any) {
        cli_print(run, "\n");
        cli_json_close(run, ']');
    }
}

typedef struct part_list {
    int64_t count, chosen, paths;
} part_list;

static void count_part(void *data, const gw_part *part) {
    part_list *list = data;
    list->count++;
    list->chosen += part->chosen;
    list->paths += part->name[0] == '/';
}

static void print_question_mark(FILE *stream, unsigned character) {
    (void)character;
    fputc('?', stream);
}

static void report_part(void *data, const gw_part *part) {
    cli_run *run = data;
    gw_view form = {.ndim = part->ndim};
    memcpy(form.shape, part->shape, sizeof form.shape);
    cli_print(run, "part %-3lld", (long long)part->number);
    if (!run->json)
        cli_write_escaped(stdout, part->name, "", print_question_mark);
    cli_print(run, "%s%s%s%s%s\n", *part->name ? ": " : "", cli_shape_text(&form).text,
              part->dtype ? ", " : "", part->dtype ? gw_dtype_name(part->dtype) : "",
              part->chosen ? " (read)" : "");
    cli_json_open(run, NULL, '{');
    cli_json_integer(run, "number", part->number);
    cli_json_text(run, "name", part->name);
    cli_json_integers(run, "shape", part->shape, part->ndim);
    cli_json_text(run, "dtype", part->dtype ? gw_dtype_name(part->dtype) : NULL);
    cli_json_bool(run, "read", part->chosen);
    cli_json_close(run, '}');
}

static gw_status describe_array(cli_run *run) {
    gw_image *image;
    summary total = {INFINITY, -INFINITY, 0, 0};
    GW_TRY(cli_read_input(run, &image));
    const gw_view *view = &image->view;
    GW_TRY(add_view(run, view, &total));
    if (total.nans == gw_view_count(view))
        total.least = total.most = NAN;
    report_word(run, "format", gw_image_format(image) ? gw_image_format(image) : "raw");
    cli_print(run, "shape   %s\n", cli_shape_text(view).text);
    cli_json_integers(run, "shape", view->shape, view->ndim);
    report_word(run, "axes", image->axes);
    report_word(run, "dtype", gw_dtype_name(view->dtype));
    report_spacing(run, image);
    if (gw_dtype_is_complex(view->dtype))
        report_word(run, "of", "magnitudes");
    report_number(run, "min", total.least);
    report_number(run, "max", total.most);
    report_number(run, "mean", total.sum / (double)(gw_view_count(view) - total.nans));
    report_number(run, "nan", (double)total.nans);
    return GW_OK;
}

/* An HDF5 file's datasets are listed even if there is one, and are all that is shown of a file in
 * which none is the obvious one. */
static gw_status describe(cli_run *run) {
    part_list parts = {0};
    GW_TRY(cli_list_parts(run, count_part, &parts));
    if (parts.paths > 0 && parts.chosen == 0 && !cli_text(run, "part"))
        report_word(run, "format", "HDF5");
    else
        GW_TRY(describe_array(run));
    if (parts.count < 2 && parts.paths == 0)
        return GW_OK;
    cli_json_open(run, "parts", '[');
    GW_TRY(cli_list_parts(run, report_part, run));
    cli_json_close(run, ']');
    return GW_OK;
}

const cli_command cli_info_command = {
    .name = "info",
    .summary = "show a file's shape, axes, type and range of values",
    .operands = {"FILE"},
    .details =
        "Shows the file's format, shape, axes and type, the minimum, maximum and mean of "
        "its values (of their magnitudes, if complex), and how many are NaN, which the other "
        "figures leave out. The axes are "
        "T time, Z depth, C channel, I page, Y row, X column, S colour sample and ? unnamed. "
        "It also gives the spacing of the cells, and lists a file's parts, which --part picks "
        "from.",
    .example = "gridwave info stack.tif",
    .shared = CLI_READS,
    .run = describe,
};
