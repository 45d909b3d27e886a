/* Reading a command's inputs and writing its outputs. */
#include "team.h"

#include "base/view.h"

#include <signal.h>
#include <string.h>
#include <strings.h>

enum {
    /* An array is mapped if it would take more than this share of the memory. A command holds
     * several, and a float32 one is four times its 8-bit input. */
    MAPPED_SHARES = 16
};

static size_t least_mapped_bytes(const cli_run *run) {
    if (cli_team())
        return 1;
    return (run->state->budget ? run->state->budget : cli_free_memory()) / MAPPED_SHARES + 1;
}

static size_t bytes_of(const gw_view *view) {
    return gw_view_count(view) * gw_dtype_size(view->dtype);
}

static gw_status check_fits(const cli_run *run, const char *path, const gw_view *view) {
    if (!run->state->budget || bytes_of(view) <= run->state->budget)
        return GW_OK;
    return GW_FAIL(
        GW_ERROR_MEMORY,
        "%s needs %s of memory, and the budget is %s; only NPY, raw and TIFF files are streamed",
        path, gw_bytes_text((double)bytes_of(view)).text,
        gw_bytes_text((double)run->state->budget).text);
}

static void release_image(void *image) {
    gw_image_free(image);
}

static void release_table(void *table) {
    gw_table_free(table);
}

static gw_status read_image(cli_run *run, const char *path, const gw_read_options *options,
                            gw_image **image) {
    *image = cli_allocate(run, 1, sizeof **image);
    if (!*image)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_image_read(path, options, *image));
    GW_TRY(cli_own(run, *image, release_image));
    return gw_image_is_mapped(*image) ? cli_watch_mapped(run, &(*image)->view, NULL) : GW_OK;
}

/* Before any value is read. */
static gw_status check_readable(const cli_run *run, const gw_read_options *options) {
    gw_image form;
    GW_TRY(gw_image_read_header(run->operands[0], options, &form));
    const char *format = gw_image_format(&form);
    const bool maps = strstr("NPY raw TIFF", format);
    const gw_status status = maps ? GW_OK : check_fits(run, run->operands[0], &form.view);
    gw_image_free(&form);
    return status;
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

gw_status cli_read_input(cli_run *run, gw_image **image) {
    gw_read_options options = {.size = sizeof options, .layout = cli_text(run, "layout")};
    GW_TRY(read_raw_flags(run, &options));
    options.map_bytes = least_mapped_bytes(run);
    if (run->state->budget)
        GW_TRY(check_readable(run, &options));
    GW_TRY(read_image(run, run->operands[0], &options, image));
    /* A wave's grid cannot go in pieces, so it may take all that there is. */
    const bool in_pieces = (run->command->shared & CLI_AXES) && !cli_team();
    if (gw_image_is_mapped(*image) && !run->state->budget && in_pieces)
        return cli_set_budget(run, cli_free_memory());
    return GW_OK;
}

gw_status cli_read_image(cli_run *run, const char *path, gw_image **image) {
    return read_image(run, path, NULL, image);
}

gw_status cli_read_table(cli_run *run, const char *path, const gw_table_options *options,
                         gw_table **table) {
    *table = cli_allocate(run, 1, sizeof **table);
    if (!*table)
        return GW_ERROR_MEMORY;
    GW_TRY(gw_table_read(path, options, *table));
    return cli_own(run, *table, release_table);
}

bool cli_names_a_table(const char *path) {
    static const char *const endings[] = {".csv", ".tsv", ".txt", ".dat"};
    const char *ending = strrchr(path, '.');
    for (int i = 0; ending && i < GW_COUNT_OF(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0)
            return true;
    return false;
}

gw_status cli_read_array(cli_run *run, const char *path, gw_image **image) {
    if (!cli_names_a_table(path))
        return cli_read_image(run, path, image);
    gw_table *table;
    GW_TRY(cli_read_table(run, path, NULL, &table));
    *image = cli_allocate(run, 1, sizeof **image);
    if (!*image)
        return GW_ERROR_MEMORY;
    const int64_t shape[] = {table->rows, table->columns};
    **image = (gw_image){gw_view_dense(table->values, GW_FLOAT64, 2, shape), "??", NULL};
    return GW_OK;
}

static bool is_picture_type(gw_dtype dtype) {
    return dtype == GW_UINT8 || dtype == GW_UINT16;
}

gw_status cli_describe_output(cli_run *run, const gw_image *input, gw_dtype usual,
                              const int64_t *shape, gw_image *output) {
    gw_dtype asked = GW_DTYPE_DEFAULT;
    GW_TRY(cli_dtype(run, "dtype", &asked));
    *output = *input;
    gw_view *view = &output->view;
    *view = gw_view_dense(NULL, asked ? asked : usual, input->view.ndim,
                          shape ? shape : input->view.shape);
    gw_status status = cli_check_output(run, output, NULL);
    if (status == GW_ERROR_TYPE && !asked && is_picture_type(input->view.dtype)) {
        view->dtype = input->view.dtype;
        status = cli_check_output(run, output, NULL);
    }
    if (status == GW_ERROR_TYPE && !asked)
        return GW_FAIL(status,
                       "%s; round the values with --dtype, or rescale them with gridwave contrast",
                       gw_last_error());
    *view = gw_view_dense(NULL, view->dtype, view->ndim, shape ? shape : input->view.shape);
    return status;
}

gw_status cli_allocate_output(cli_run *run, const char *path, gw_image *output) {
    const gw_view form = output->view;
    output->view = gw_view_dense(NULL, form.dtype, form.ndim, form.shape);
    if (!run->state->writes)
        return GW_OK;
    if (bytes_of(&form) >= least_mapped_bytes(run)) {
        gw_output *file;
        const gw_status status = gw_output_open_image(path, output, NULL, &file);
        if (status != GW_ERROR_TYPE)
            return status == GW_OK ? cli_watch_mapped(run, &output->view, file) : status;
    }
    GW_TRY(check_fits(run, path, &form));
    return cli_allocate_view(run, form.dtype, form.ndim, form.shape, &output->view);
}

gw_status cli_make_output(cli_run *run, const gw_image *input, gw_dtype usual, const int64_t *shape,
                          gw_image *output) {
    GW_TRY(cli_describe_output(run, input, usual, shape, output));
    return cli_allocate_output(run, run->operands[1], output);
}

gw_status cli_check_output(cli_run *run, const gw_image *output, const gw_write_options *options) {
    const char *preview = cli_text(run, "preview");
    gw_image form = *output;
    form.view.data = NULL;
    if (preview && strcmp(preview, run->operands[1]) == 0)
        return CLI_USAGE(run, "--preview names the output, %s; give it a file of its own", preview);
    GW_TRY(gw_image_check_write(run->operands[1], &form, options));
    return preview ? cli_write_preview(run, preview, &form) : GW_OK;
}

static volatile sig_atomic_t held_signal;

static void hold_signal(int number) {
    held_signal = number;
}

/* Being stopped while writing would leave the temporary file behind, so a stop waits for the
 * write. A second one does not. */
gw_status cli_save(cli_run *run, const char *path, const gw_image *output,
                   const gw_write_options *options) {
    if (!run->state->writes)
        return GW_OK;
    gw_output *mapped = cli_take_mapped(run, &output->view);
    static const int stops[] = {SIGINT, SIGTERM, SIGHUP};
    const struct sigaction hold = {.sa_handler = hold_signal,
                                   .sa_flags = SA_RESTART | SA_RESETHAND};
    struct sigaction before[GW_COUNT_OF(stops)];
    for (int i = 0; i < GW_COUNT_OF(stops); i++)
        sigaction(stops[i], &hold, &before[i]);
    const gw_status status =
        mapped ? gw_output_commit(mapped) : gw_image_write(path, output, options);
    for (int i = 0; i < GW_COUNT_OF(stops); i++)
        sigaction(stops[i], &before[i], NULL);
    if (held_signal)
        (void)raise(held_signal);
    return status;
}

gw_status cli_write_output(cli_run *run, const gw_image *output, const gw_write_options *options) {
    const char *path = run->operands[1], *preview = cli_text(run, "preview");
    const gw_view *view = &output->view;
    if (preview && run->state->writes) /* first, so that a failed run has not replaced the output */
        GW_TRY(cli_write_preview(run, preview, output));
    GW_TRY(cli_save(run, path, output, options));
    cli_json_text(run, "output", path);
    cli_json_integers(run, "shape", view->shape, view->ndim);
    cli_json_text(run, "axes", output->axes);
    cli_json_text(run, "dtype", gw_dtype_name(view->dtype));
    cli_note(run, "wrote %s: %s, %s", path, cli_shape_text(view).text, gw_dtype_name(view->dtype));
    return GW_OK;
}

gw_status cli_write_text(const char *path, void (*write)(FILE *stream, const void *data),
                         const void *data) {
    gw_output *output;
    FILE *stream;
    GW_TRY(gw_output_open(path, &output, &stream));
    write(stream, data);
    return gw_output_commit(output);
}
