/* Reading a command's inputs. */
#include "framework/state.h"

#include <string.h>
#include <strings.h>

static void release_image(void *image) {
    gw_image_free(image);
}

static void release_table(void *table) {
    gw_table_free(table);
}

/* Before any value is read. */
static gw_status check_readable(cli_run *run, const char *path, const gw_read_options *options) {
    gw_image form;
    GW_TRY(gw_image_read_header(path, options, &form));
    const bool maps = options->map_bytes && strstr("NPY raw TIFF MRC HDF5", gw_image_format(&form));
    const gw_status status = maps ? GW_OK : cli_claim_memory(run, path, &form.view);
    gw_image_free(&form);
    return status;
}

static gw_status read_image(cli_run *run, const char *path, gw_read_options options,
                            gw_image **image) {
    if (run->state->budget)
        GW_TRY(check_readable(run, path, &options));
    options.note = cli_pass_note;
    options.note_data = run;
    *image = cli_allocate(run, 1, sizeof **image);
    if (!*image)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_image_read(path, &options, *image));
    GW_TRY(cli_own(run, *image, release_image));
    return gw_image_is_mapped(*image) ? cli_watch_mapped(run, &(*image)->view, NULL) : GW_OK;
}

static gw_status read_raw_flags(cli_run *run, gw_read_options *options) {
    const char *type = cli_text(run, "raw-dtype");
    GW_TRY(cli_integers(run, "raw-shape", 1, GW_MAX_AXES, options->raw_shape, &options->raw_ndim));
    if (!type != !options->raw_ndim)
        return CLI_USAGE(run, "a raw file needs both --raw-shape and --raw-dtype");
    if (!type)
        return GW_OK;
    char name[32];
    const int length = (int)strlen(type);
    const bool big_endian = length > 2 && strcmp(type + length - 2, "be") == 0;
    (void)snprintf(name, sizeof name, "%.*s", length - 2 * big_endian, type);
    if (gw_dtype_parse(name, &options->raw_dtype) != GW_OK)
        return CLI_USAGE(run, "--raw-%s", gw_last_error());
    options->raw_swapped = big_endian && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
    return GW_OK;
}

static gw_status read_input_flags(cli_run *run, gw_read_options *options) {
    *options = (gw_read_options){.size = sizeof *options,
                                 .layout = cli_text(run, "layout"),
                                 .map_bytes = cli_least_mapped_bytes(run),
                                 .part = cli_text(run, "part"),
                                 .threads = gw_context_threads(run->context)};
    if (cli_text(run, "crop") && gw_crop_parse(cli_text(run, "crop"), &options->crop) != GW_OK)
        return CLI_USAGE(run, "--%s", gw_last_error());
    return read_raw_flags(run, options);
}

static gw_status read_input(cli_run *run, const char *path, gw_image **image) {
    gw_read_options options;
    GW_TRY(read_input_flags(run, &options));
    run->state->blames_input = true;
    GW_TRY(read_image(run, path, options, image));
    run->state->box = gw_image_box(*image);
    run->state->input = (*image)->view;
    /* A wave's grid cannot go in pieces, so it may take all that there is. */
    const bool in_pieces = (run->command->shared & CLI_AXES) && !run->team;
    if (gw_image_is_mapped(*image) && !run->state->budget && in_pieces)
        return cli_set_budget(run, gw_memory_available());
    return GW_OK;
}

gw_status cli_read_input(cli_run *run, gw_image **image) {
    return read_input(run, run->operands[0], image);
}

gw_status cli_read_input_at(cli_run *run, int index, gw_image **image) {
    return read_input(run, run->inputs[index], image);
}

gw_status cli_list_parts(cli_run *run, gw_part_fn *list, void *data) {
    gw_read_options options;
    gw_image form;
    GW_TRY(read_input_flags(run, &options));
    options.list = list;
    options.list_data = data;
    (void)gw_image_read_header(run->operands[0], &options, &form);
    gw_image_free(&form);
    return GW_OK;
}

gw_status cli_read_input_header(cli_run *run, int index, gw_image **image) {
    gw_read_options options;
    GW_TRY(read_input_flags(run, &options));
    *image = cli_allocate(run, 1, sizeof **image);
    if (!*image)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_image_read_header(run->inputs[index], &options, *image));
    return cli_own(run, *image, release_image);
}

void cli_crop_like_input(const cli_run *run, gw_view *view) {
    const cli_state *state = run->state;
    for (int axis = view->ndim - 1, own = state->input.ndim - 1; axis >= 0 && own >= 0;
         axis--, own--)
        if (view->shape[axis] == state->box.whole[own])
            *view = cli_slice(view, axis, state->box.start[own], state->input.shape[own]);
}

/* Every input of a batch would fail alike for want of a file that a flag names. */
static gw_status blame_flag(cli_run *run, gw_status status) {
    run->state->blames_input &= status == GW_OK;
    return status;
}

bool cli_names_a_table(const char *path) {
    static const char *const endings[] = {".csv", ".tsv", ".txt", ".dat"};
    const char *ending = strrchr(path, '.');
    for (int i = 0; ending && i < GW_COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

gw_status cli_read_table(cli_run *run, const char *path, gw_table_options options, gw_view *view) {
    gw_table *table = cli_allocate(run, 1, sizeof *table);
    if (!table)
        return GW_ERROR_MEMORY;
    options.size = sizeof options;
    GW_TRY(blame_flag(run, gw_table_read(path, &options, table)));
    *view = gw_view_dense(table->values, GW_FLOAT64, 2, (int64_t[]){table->rows, table->columns});
    return cli_own(run, table, release_table);
}

gw_status cli_read_array(cli_run *run, const char *path, gw_image **image) {
    const gw_read_options options = {.size = sizeof options,
                                     .map_bytes = cli_least_mapped_bytes(run),
                                     .threads = gw_context_threads(run->context)};
    if (!cli_names_a_table(path))
        return blame_flag(run, read_image(run, path, options, image));
    *image = cli_allocate(run, 1, sizeof **image);
    if (!*image)
        return GW_ERROR_MEMORY;
    **image = (gw_image){.axes = "??"};
    return cli_read_table(run, path, (gw_table_options){.unit = ""}, &(*image)->view);
}

static gw_status convert_to(cli_run *run, gw_dtype dtype, gw_view *view) {
    const gw_view given = *view;
    if (gw_dtype_is_complex(given.dtype) && !gw_dtype_is_complex(dtype))
        return GW_FAIL(GW_ERROR_TYPE, "the %s array is %s where real numbers are needed",
                       cli_shape_text(view).text, gw_dtype_name(given.dtype));
    GW_TRY(cli_allocate_view(run, dtype, given.ndim, given.shape, view));
    return gw_copy(run->context, &given, view, NULL);
}

gw_status cli_to_doubles(cli_run *run, gw_view *view) {
    return convert_to(run, GW_FLOAT64, view);
}

gw_status cli_read_doubles(cli_run *run, const char *path, gw_table_options options,
                           gw_view *view) {
    gw_image *image;
    if (cli_names_a_table(path))
        return cli_read_table(run, path, options, view);
    const gw_read_options whole = {.size = sizeof whole};
    GW_TRY(blame_flag(run, read_image(run, path, whole, &image)));
    *view = image->view;
    return cli_to_doubles(run, view);
}

/* How many of a file's first axes count channels or times, each the same as the input's. */
static int count_layer_axes(const gw_image *file, const gw_image *input) {
    const int count = (int)strspn(file->axes, "CT");
    for (int i = 0; i < count; i++) {
        const char *found = strchr(input->axes, file->axes[i]);
        if (!found || input->view.shape[found - input->axes] != file->view.shape[i])
            return 0;
    }
    int sample;
    return gw_image_alpha(input, &sample) == GW_ALPHA_STRAIGHT ? 0 : count;
}

/* Takes a file's first `leading` axes off `kernel`, and matches them to the input's by name. */
static gw_status lay_over_layers(cli_run *run, const gw_image *file, int leading,
                                 const gw_image *input, gw_axes *axes, gw_view *kernel,
                                 gw_view *layered) {
    const gw_view all = *kernel;
    *kernel = gw_view_dense(all.data, all.dtype, all.ndim - leading, all.shape + leading);
    GW_TRY(cli_axes(run, input, kernel->ndim, kernel->ndim, axes));
    *layered = all;
    layered->ndim = 0;
    for (int axis = 0; axis < input->view.ndim; axis++) {
        const char *found = memchr(file->axes, input->axes[axis], leading);
        if (cli_has_axis(axes, axis) && found)
            return CLI_USAGE(run, "--axes names %c, but the kernel file has a kernel for each %c",
                             *found, *found);
        if (cli_has_axis(axes, axis))
            continue;
        layered->shape[layered->ndim] = found ? all.shape[found - file->axes] : 1;
        layered->strides[layered->ndim++] = found ? all.strides[found - file->axes] : 0;
    }
    for (int i = 0; i < kernel->ndim && layered->ndim < GW_MAX_AXES; i++) {
        layered->shape[layered->ndim] = kernel->shape[i];
        layered->strides[layered->ndim++] = kernel->strides[i];
    }
    return GW_OK;
}

gw_status cli_read_kernel(cli_run *run, const char *path, const char *noun, const gw_image *input,
                          gw_axes *axes, gw_view *kernel, gw_view *layered) {
    gw_image *file;
    GW_TRY(cli_read_array(run, path, &file));
    *kernel = file->view;
    const int leading = layered ? count_layer_axes(file, input) : 0, own = kernel->ndim - leading;
    if (strpbrk(file->axes + leading, "SCT") || own < 1 || own > GW_MAX_SPATIAL_AXES)
        return GW_FAIL(GW_ERROR_VALUE,
                       "%s is %s (%s); a %s has 1 to 3 axes, none of them colour or time%s", path,
                       cli_shape_text(kernel).text, file->axes, noun,
                       layered ? ", after any channels or times that match the input's" : "");
    GW_TRY(
        convert_to(run, gw_dtype_is_complex(kernel->dtype) ? GW_COMPLEX128 : GW_FLOAT64, kernel));
    if (leading > 0)
        return lay_over_layers(run, file, leading, input, axes, kernel, layered);
    /* A table always has two axes, so one row or column of it serves where one axis is wanted. */
    const bool line = kernel->ndim == 2 && (kernel->shape[0] == 1 || kernel->shape[1] == 1);
    GW_TRY(cli_axes(run, input, line ? 1 : kernel->ndim, kernel->ndim, axes));
    if (axes->count < kernel->ndim)
        *kernel = gw_view_dense(kernel->data, kernel->dtype, 1, (int64_t[]){gw_view_count(kernel)});
    return GW_OK;
}

gw_status cli_read_companion(cli_run *run, const char *flag, const gw_image *input,
                             const gw_view **view) {
    const char *path = cli_text(run, flag);
    gw_image *image;
    *view = NULL;
    if (!path)
        return GW_OK;
    GW_TRY(cli_read_array(run, path, &image));
    if (gw_image_orientation(image) != gw_image_orientation(input))
        cli_warn(run, "%s and %s differ in orientation; they are matched as stored, not as shown",
                 path, run->operands[0]);
    gw_view *own = cli_allocate(run, 1, sizeof *own);
    if (!own)
        return GW_ERROR_MEMORY;
    *own = image->view;
    const int last = input->view.ndim - 1;
    /* A grey picture serves every sample of a colour one. */
    if (last > 0 && input->axes[last] == 'S' && !strchr(image->axes, 'S') && own->ndim > 0 &&
        own->ndim <= last &&
        (own->shape[own->ndim - 1] == input->view.shape[last - 1] ||
         own->shape[own->ndim - 1] == 1))
        own->shape[own->ndim++] = 1;
    cli_crop_like_input(run, own);
    *view = own;
    return GW_OK;
}
