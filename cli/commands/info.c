/* gridwave info */
#include "framework/command.h"

#include <math.h>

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

/* `view` has no gaps. */
static gw_status summarise(cli_run *run, const gw_view *view, summary *total) {
    const int64_t count = gw_view_count(view);
    const bool magnitudes = gw_dtype_is_complex(view->dtype);
    double values[2 * BLOCK] = {0};
    *total = (summary){INFINITY, -INFINITY, 0, 0};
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
    if (total->nans == count)
        total->least = total->most = NAN;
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

static gw_status describe(cli_run *run) {
    gw_image *image;
    summary total;
    GW_TRY(cli_read_input(run, &image));
    const gw_view *view = &image->view;
    GW_TRY(summarise(run, view, &total));
    report_word(run, "format", gw_image_format(image) ? gw_image_format(image) : "raw");
    cli_print(run, "shape   %s\n", cli_shape_text(view).text);
    cli_json_integers(run, "shape", view->shape, view->ndim);
    report_word(run, "axes", image->axes);
    report_word(run, "dtype", gw_dtype_name(view->dtype));
    if (gw_dtype_is_complex(view->dtype))
        report_word(run, "of", "magnitudes");
    report_number(run, "min", total.least);
    report_number(run, "max", total.most);
    report_number(run, "mean", total.sum / (double)(gw_view_count(view) - total.nans));
    report_number(run, "nan", (double)total.nans);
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
        "T time, Z depth, C channel, I page, Y row, X column, S colour sample and ? unnamed.",
    .example = "gridwave info stack.tif",
    .shared = CLI_READS,
    .run = describe,
};
