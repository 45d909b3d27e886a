/* The model of gridwave wave: its arrays, and where their nodes lie. */
#include "commands/wave/wave.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

gw_image cli_wave_like_model(const cli_wave_setup *setup, gw_dtype dtype) {
    gw_image like = *setup->file;
    like.view = gw_view_dense(NULL, dtype, like.view.ndim, like.view.shape);
    like.metadata = setup->own_spacing ? like.metadata : NULL;
    return like;
}

/* ---- Density and loss ---- */

static const char *ending_of(const char *path) {
    return strrchr(path, '.') ? strrchr(path, '.') : "";
}

/* Beside a raw velocity, a file with its ending, or with any but an array's or a table's, is raw.
 */
static bool is_raw(const char *path, const char *model) {
    return strcasecmp(ending_of(path), ending_of(model)) == 0 ||
           (strcasecmp(ending_of(path), ".npy") != 0 && !cli_names_a_table(path));
}

static gw_status read_beside(cli_run *run, const char *flag, const gw_image *velocity,
                             const gw_view **view) {
    const char *model = run->operands[0], *path = cli_text(run, flag);
    if (!cli_text(run, "raw-shape") || !is_raw(path, model))
        return cli_read_companion(run, flag, velocity, view);
    gw_image *raw;
    run->operands[0] = path;
    const gw_status status = cli_read_input(run, &raw);
    run->operands[0] = model;
    *view = status == GW_OK ? &raw->view : NULL;
    return status;
}

/* Points `option` at `array` if the flag is given. */
static gw_status read_property(cli_run *run, const cli_wave_setup *setup, const char *flag,
                               gw_view *array, const gw_view **option) {
    const char *text = cli_text(run, flag);
    const gw_view *stored, *like = &setup->file->view;
    char *end;
    if (!text)
        return GW_OK;
    *option = array;
    const double number = strtod(text, &end);
    if (end > text && !*end) {
        GW_TRY(cli_allocate_view(run, GW_FLOAT64, 0, like->shape, array));
        *(double *)array->data = number;
        return GW_OK;
    }
    if (read_beside(run, flag, setup->file, &stored) != GW_OK)
        return GW_FAIL(GW_ERROR_FILE, "--%s takes a number or a file: %s", flag, gw_last_error());
    if (stored->ndim != like->ndim ||
        memcmp(stored->shape, like->shape, like->ndim * sizeof *like->shape) != 0)
        return GW_FAIL(GW_ERROR_VALUE, "%s is %s; --%s needs the shape of %s, %s", text,
                       cli_shape_text(stored).text, flag, run->operands[0],
                       cli_shape_text(like).text);
    *array = cli_wave_depth_first(setup, stored);
    return GW_OK;
}

/* ---- The nodes ---- */

static gw_status read_per_axis(cli_run *run, const char *name, int ndim, double *values) {
    int count = 1;
    GW_TRY(cli_numbers(run, name, 1, GW_MAX_SPATIAL_AXES, values, &count));
    if (count != 1 && count != ndim)
        return CLI_USAGE(run, "--%s has %d numbers; give one, or one for each of %s", name, count,
                         cli_wave_axis_names(ndim));
    for (int axis = count; axis < ndim; axis++)
        values[axis] = values[0];
    return GW_OK;
}

static gw_status read_spacing(cli_run *run, cli_wave_setup *setup) {
    double *spacing = setup->options.spacing;
    if (cli_text(run, "spacing"))
        return read_per_axis(run, "spacing", setup->axes.count, spacing);
    for (int i = 0; i < setup->axes.count; i++) {
        const gw_spacing own = gw_image_spacing(setup->file, setup->axes.index[i]);
        spacing[i] = gw_spacing_metres(own);
        if (!own.size)
            return CLI_USAGE(run, "%s does not say how far apart its nodes are; give --spacing",
                             run->operands[0]);
        if (!spacing[i])
            return CLI_USAGE(run, "%s has a spacing of %g in %s%s; give --spacing in metres",
                             run->operands[0], own.size, *own.unit ? "the unit " : "no unit",
                             own.unit);
    }
    setup->own_spacing = true;
    if (setup->axes.count == 2)
        cli_note(run, "spacing %g, %g m, as the file says", spacing[0], spacing[1]);
    else
        cli_note(run, "spacing %g, %g, %g m, as the file says", spacing[0], spacing[1], spacing[2]);
    return GW_OK;
}

gw_status cli_wave_read_model(cli_run *run, cli_wave_setup *setup) {
    gw_wave_options *options = &setup->options;
    GW_TRY(read_velocity(run, setup));
    GW_TRY(read_spacing(run, setup));
    GW_TRY(read_per_axis(run, "origin", setup->axes.count, options->origin));
    GW_TRY(read_property(run, setup, "density", &setup->density, &options->density));
    GW_TRY(read_property(run, setup, "q", &setup->loss, &options->q));
    return read_property(run, setup, "attenuation", &setup->loss, &options->attenuation);
}
