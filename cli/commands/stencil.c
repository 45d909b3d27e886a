/* gridwave stencil */
#include "gridwave/stencil.h"
#include "framework/command.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_COEFFICIENTS = GW_STENCIL_MAX_RADIUS + 1
};

/* Numbers, as opposed to a file's name, which may also start with a digit. */
static bool is_list(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return end != text && strchr(",; ", *end);
}

static gw_status read_file(cli_run *run, const char *path, gw_view *table) {
    GW_TRY(cli_read_doubles(run, path, (gw_table_options){.unit = ""}, table));
    if (table->ndim == 2 && (table->shape[0] == 1 || table->shape[1] == 1))
        *table = gw_view_dense(table->data, table->dtype, 1, &(int64_t){gw_view_count(table)});
    return GW_OK;
}

/* Each use of the flag is a row, which is kept in `values`. */
static gw_status read_coefficients(cli_run *run, double *values, gw_view *table) {
    GW_TRY(cli_require(run, "coefficients"));
    const char *text = cli_text_at(run, "coefficients", 0);
    if (!is_list(text) && !cli_text_at(run, "coefficients", 1))
        return read_file(run, text, table);
    int rows = 0, length = 0;
    for (; text; text = cli_text_at(run, "coefficients", ++rows)) {
        int count;
        if (rows == GW_MAX_SPATIAL_AXES)
            return CLI_USAGE(run, "give --coefficients once, or once for each of 2 or 3 axes");
        GW_TRY(cli_parse_numbers(run, "coefficients", text, 2, MOST_COEFFICIENTS,
                                 values + rows * length, &count));
        if (rows > 0 && count != length)
            return CLI_USAGE(run, "--coefficients has %d numbers and then %d; pad them with zeros",
                             length, count);
        length = count;
    }
    const int64_t shape[] = {rows, length};
    *table = rows == 1 ? gw_view_dense(values, GW_FLOAT64, 1, shape + 1)
                       : gw_view_dense(values, GW_FLOAT64, 2, shape);
    return GW_OK;
}

static void warn_if_all_shell(cli_run *run, const gw_view *input, int64_t radius,
                              const gw_stencil_options *options) {
    for (int i = 0; i < options->axes.count; i++) {
        const gw_boundary rule = options->boundary[i] ? options->boundary[i] : options->boundary[0];
        const int64_t size = input->shape[options->axes.index[i]];
        if ((rule == GW_BOUNDARY_DEFAULT || rule == GW_BOUNDARY_FIXED) && size <= 2 * radius) {
            cli_warn(run,
                     "nothing changed: axis %d, of length %lld, lies wholly in the fixed shell, "
                     "which is %lld thick; choose another --boundary or --axes",
                     options->axes.index[i], (long long)size, (long long)radius);
            return;
        }
    }
}

/* Whether the steps leave a flat field as it is, as diffusion does. */
static bool averages(const gw_view *table, int axes, int64_t steps) {
    const int64_t length = table->ndim ? table->shape[table->ndim - 1] : 1;
    const int neighbours = table->ndim == 1 ? 2 * axes : 2;
    double sum = 0;
    for (int64_t i = 0; i < gw_view_count(table); i++)
        sum += ((const double *)table->data)[i] * (i % length ? neighbours : 1);
    return fabs(pow(sum, (double)steps) - 1) < 1e-3; /* under a step of 8-bit alpha */
}

static gw_status stencil(cli_run *run) {
    gw_stencil_options options = {.size = sizeof options, .team = run->team};
    double values[GW_MAX_SPATIAL_AXES * MOST_COEFFICIENTS];
    int64_t steps = 1;
    gw_view table;
    gw_image *input, output;
    GW_TRY(cli_integer(run, "steps", 0, GW_STENCIL_MAX_STEPS, &steps));
    GW_TRY(cli_boundary(run, options.boundary));
    GW_TRY(cli_number(run, "fill", &options.fill));
    GW_TRY(read_coefficients(run, values, &table));
    GW_TRY(cli_read_input(run, &input));
    GW_TRY(cli_axes(run, input, 2, GW_MAX_SPATIAL_AXES, &options.axes));
    GW_TRY(cli_make_output(run, input, gw_dtype_result(input->view.dtype), NULL, &output));
    cli_mixing mix = {.gain = averages(&table, options.axes.count, steps),
                      .fill = options.fill,
                      .copies = steps == 0};
    GW_TRY(cli_mixing_begin(run, input, &options.axes, &output.view, &mix));
    GW_TRY(gw_stencil(run->context, &mix.input, &table, steps, &mix.output, &options, &run->call));
    GW_TRY(cli_mixing_end(run, &mix));
    if (table.ndim == 2)
        cli_note_axis_order(run, input, &options.axes);
    const int64_t radius = table.shape[table.ndim - 1] - 1;
    warn_if_all_shell(run, &input->view, radius, &options);
    cli_json_integer(run, "radius", radius);
    cli_json_integer(run, "steps", steps);
    return cli_write_output(run, &output, NULL);
}

const cli_command cli_stencil_command = {
    .name = "stencil",
    .summary = "repeat a star stencil in 2D or 3D, such as a diffusion step",
    .operands = {"IN", "OUT"},
    .details =
        "Each step sets a cell to C0 times itself, plus C1 times each neighbour 1 away along "
        "an axis, plus C2 times each one 2 away, up to a radius of 10. It works along the "
        "last 3 axes in space, or 2 if there are no more. By default the outer shell, as "
        "thick as the radius, keeps its values.",
    .example = "gridwave stencil stack.tif smooth.tif --coefficients 0.4,0.1 --steps 20\n"
               "gridwave stencil photo.png soft.png --coefficients 0.2,0.2 --steps 50 --boundary "
               "symmetric",
    .options =
        (const cli_option[]){
            {.name = "coefficients",
             .value = "C0,C1,...",
             .help = "the weights, or a file of them; repeat it, or give rows, for each axis's own",
             .kind = CLI_INPUT,
             .repeats = true},
            {.name = "steps", .value = "N", .help = "how many steps to take (default 1)"},
            {.name = "boundary", .value = "B", .help = "fixed (the default), " CLI_BOUNDARY_HELP},
            {.name = "fill", .value = "V", .help = "the value outside under constant (default 0)"},
            {0},
        },
    .shared = CLI_FILTER,
    .filters = true,
    .shared_by_ranks = true,
    .run = stencil,
};
