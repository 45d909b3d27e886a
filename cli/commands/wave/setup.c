/* The flags and files of gridwave wave, turned into the library's arguments. */
#include "commands/wave/wave.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

static const char *const SOURCE_FLAGS[] = {"source", "sources", "shots"};
static const char *const WAVELET_FLAGS[] = {"ricker", "tone-burst", "wavelet"};

/* ---- The model ---- */

static gw_status read_velocity_table(cli_run *run, const char *unit, gw_image **image) {
    const char *layout = cli_text(run, "layout") ? cli_text(run, "layout") : "YX";
    if (strlen(layout) != 2)
        return CLI_USAGE(run, "--layout is \"%s\"; a table has 2 axes, such as ZX or XZ", layout);
    *image = cli_allocate(run, 1, sizeof **image);
    if (!*image)
        return GW_ERROR_MEMORY;
    for (int axis = 0; axis < 2; axis++)
        (*image)->axes[axis] = (char)toupper((unsigned char)layout[axis]);
    return cli_read_table(run, run->operands[0], (gw_table_options){.unit = unit}, &(*image)->view);
}

gw_view cli_wave_depth_first(const cli_wave_setup *setup, const gw_view *stored) {
    gw_view model = *stored;
    model.ndim = setup->axes.count;
    for (int i = 0; i < model.ndim; i++) {
        model.shape[i] = stored->shape[setup->axes.index[i]];
        model.strides[i] = stored->strides[setup->axes.index[i]];
    }
    return model;
}

static gw_status read_velocity(cli_run *run, cli_wave_setup *setup) {
    static const char *const units[] = {"m/s", "km/s"};
    int in_km = 0;
    GW_TRY(cli_choice(run, "velocity-unit", units, GW_COUNT_OF(units), &in_km));
    const bool typed = cli_names_a_table(run->operands[0]) && !cli_text(run, "raw-shape") &&
                       strcasecmp(strrchr(run->operands[0], '.'), ".dat") != 0;
    GW_TRY(typed ? read_velocity_table(run, units[in_km], &setup->file)
                 : cli_read_input(run, &setup->file));
    GW_TRY(cli_axes(run, setup->file, 2, 3, &setup->axes));
    const gw_view stored = setup->file->view;
    setup->options.velocity_unit = in_km ? 1000 : 1;
    setup->velocity = cli_wave_depth_first(setup, &stored);
    if (gw_view_count(&setup->velocity) != gw_view_count(&stored))
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s (%s, %s) has more than one value at each node; give one model, or name "
                       "its axes with --layout",
                       run->operands[0], setup->file->axes, cli_shape_text(&stored).text);
    return GW_OK;
}

/* ---- Options ---- */

static const char *position_names(int ndim) {
    return ndim == 2 ? "z,x" : "z,y,x";
}

static gw_status read_per_axis(cli_run *run, const char *name, int ndim, double *values) {
    int count = 1;
    GW_TRY(cli_numbers(run, name, 1, GW_MAX_SPATIAL_AXES, values, &count));
    if (count != 1 && count != ndim)
        return CLI_USAGE(run, "--%s has %d numbers; give one, or one for each of %s", name, count,
                         position_names(ndim));
    for (int axis = count; axis < ndim; axis++)
        values[axis] = values[0];
    return GW_OK;
}

static gw_status read_absorb(cli_run *run, cli_wave_setup *setup) {
    const int faces = 2 * setup->velocity.ndim;
    int count = 0;
    GW_TRY(cli_integers(run, "absorb", 1, GW_COUNT_OF(setup->absorb), setup->absorb, &count));
    if (count > 1 && count != faces)
        return CLI_USAGE(run, "--absorb has %d numbers; give one, or two for each of %s", count,
                         position_names(setup->velocity.ndim));
    for (int face = count; face < faces; face++)
        setup->absorb[face] = setup->absorb[0];
    setup->options.absorb = count ? setup->absorb : NULL;
    return GW_OK;
}

static gw_status read_maps(cli_run *run, unsigned *maps) {
    for (const char *text = cli_text(run, "maps"); text;) {
        char name[32];
        gw_wave_map_kind kind;
        text += strspn(text, " ");
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(text, ","), text);
        if (gw_wave_map_parse(name, &kind) != GW_OK)
            return CLI_USAGE(run, "--maps: %s", gw_last_error());
        *maps |= kind;
        text = strchr(text, ',') ? strchr(text, ',') + 1 : NULL;
    }
    return GW_OK;
}

static gw_status read_positive(cli_run *run, const char *name, double *value) {
    GW_TRY(cli_number(run, name, value));
    if (cli_text(run, name) && !(*value > 0 && isfinite(*value)))
        return CLI_USAGE(run, "--%s is %g; use a positive number of seconds", name, *value);
    return GW_OK;
}

/* Those that do not depend on the model's number of axes. */
static gw_status read_scheme(cli_run *run, cli_wave_setup *setup) {
    gw_wave_options *options = &setup->options;
    int64_t order = 0;
    double duration = 0;
    GW_TRY(read_positive(run, "dt", &options->dt));
    GW_TRY(read_positive(run, "step", &options->step));
    GW_TRY(cli_number(run, "max-velocity", &options->max_velocity));
    if (cli_text(run, "max-velocity") && !(options->max_velocity > 0))
        return CLI_USAGE(run, "--max-velocity is %g; use a positive speed in m/s",
                         options->max_velocity);
    GW_TRY(read_positive(run, "duration", &duration));
    if (duration / options->dt > CLI_WAVE_MOST_SAMPLES)
        return CLI_USAGE(run, "--duration over --dt is %.3g samples; both are in seconds",
                         duration / options->dt);
    setup->samples = duration ? llround(duration / options->dt) + 1 : 0;
    GW_TRY(cli_integer(run, "order", 2, GW_WAVE_MAX_ORDER, &order));
    if (order % 2)
        return CLI_USAGE(run, "--order is %d; use an even number", (int)order);
    options->order = (int)order;
    options->free_surface = cli_text(run, "free-surface");
    options->uncorrected = cli_text(run, "no-correct");
    GW_TRY(cli_dtype(run, "dtype", &options->dtype));
    return read_maps(run, &options->maps);
}

/* ---- The shot ---- */

static gw_status read_positions(cli_run *run, const char *flag, int ndim, gw_view *positions) {
    const gw_table_options options = {.names = position_names(ndim), .unit = "m"};
    const char *path = cli_text(run, flag), *ending = strrchr(path, '.');
    const bool is_array = ending && strcasecmp(ending, ".npy") == 0;
    GW_TRY((is_array ? cli_read_doubles : cli_read_table)(run, path, options, positions));
    if (positions->ndim != 2 || positions->shape[0] < 1 || positions->shape[1] != ndim)
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; --%s needs a row of %s for each point", path,
                       cli_shape_text(positions).text, flag, position_names(ndim));
    return GW_OK;
}

static gw_status read_source_flags(cli_run *run, int ndim, gw_view *sources) {
    int count = 0;
    while (cli_text_at(run, "source", count))
        count++;
    GW_TRY(cli_allocate_view(run, GW_FLOAT64, 2, (int64_t[]){count, ndim}, sources));
    for (int i = 0; i < count; i++)
        if (cli_parse_numbers(run, "source", cli_text_at(run, "source", i), ndim, ndim,
                              (double *)sources->data + (int64_t)i * ndim, NULL) != GW_OK)
            return CLI_USAGE(run, "%s, as %s", gw_last_error(), position_names(ndim));
    return GW_OK;
}

static gw_status read_delays(cli_run *run, cli_wave_setup *setup) {
    const char *path = cli_text(run, "delays");
    const int64_t count = setup->sources.shape[0];
    gw_view table;
    if (!path)
        return GW_OK;
    GW_TRY(cli_read_doubles(run, path, (gw_table_options){.unit = "s"}, &table));
    if (gw_view_count(&table) != count ||
        (table.ndim > 1 && table.shape[0] != count && table.shape[0] != 1))
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; --delays needs a time for each of %lld sources",
                       path, cli_shape_text(&table).text, (long long)count);
    setup->delays = gw_view_dense(table.data, GW_FLOAT64, 1, &count);
    return GW_OK;
}

gw_status cli_wave_read_setup(cli_run *run, cli_wave_setup *setup) {
    int source_flag, wavelet_flag;
    *setup =
        (cli_wave_setup){.options.size = sizeof setup->options, .separate = cli_text(run, "shots")};
    GW_TRY(cli_require(run, "spacing"));
    GW_TRY(cli_one_of(run, SOURCE_FLAGS, GW_COUNT_OF(SOURCE_FLAGS), &source_flag));
    GW_TRY(cli_require(run, "receivers"));
    GW_TRY(cli_one_of(run, WAVELET_FLAGS, GW_COUNT_OF(WAVELET_FLAGS), &wavelet_flag));
    GW_TRY(cli_require(run, "dt"));
    if (!cli_text(run, "wavelet"))
        GW_TRY(cli_require(run, "duration"));
    GW_TRY(read_scheme(run, setup));
    GW_TRY(read_velocity(run, setup));
    const int ndim = setup->velocity.ndim;
    GW_TRY(read_per_axis(run, "spacing", ndim, setup->options.spacing));
    GW_TRY(read_per_axis(run, "origin", ndim, setup->options.origin));
    GW_TRY(read_absorb(run, setup));
    GW_TRY(cli_text(run, "source")
               ? read_source_flags(run, ndim, &setup->sources)
               : read_positions(run, SOURCE_FLAGS[source_flag], ndim, &setup->sources));
    GW_TRY(read_positions(run, "receivers", ndim, &setup->receivers));
    GW_TRY(read_delays(run, setup));
    return cli_wave_read_wavelet(run, setup);
}
