/* Checking, allocating and writing a command's outputs. */
#include "framework/process.h"
#include "framework/state.h"
#include "plot/preview.h"

#include <string.h>

static const int STOPS[] = {SIGINT, SIGTERM, CLI_HANG_UP};
static volatile sig_atomic_t stop_signal;

static void note_stop(int number) {
    stop_signal = number;
}

/* Where a draft cannot be nameless, dying in mid-write would leave it behind. So between these two
 * a stop cancels the write, and then takes effect. A signal that is ignored, or that the command
 * handles, stays so. */
static void defer_stops(void) {
    for (int i = 0; i < GW_COUNT_OF(STOPS); i++)
        if (cli_signal_handler(STOPS[i]) == SIG_DFL)
            cli_catch_once(STOPS[i], note_stop);
}

static gw_status allow_stops(gw_status status) {
    for (int i = 0; i < GW_COUNT_OF(STOPS); i++)
        if (cli_signal_handler(STOPS[i]) == note_stop)
            (void)signal(STOPS[i], SIG_DFL);
    if (stop_signal)
        (void)raise(stop_signal);
    return status;
}

bool cli_write_is_stopped(void) {
    return stop_signal;
}

static int is_stopped(void *data, double done) {
    const cli_run *run = data;
    return stop_signal || (run->is_stopped && run->is_stopped(NULL, done));
}

/* A side output, such as a mask, holds other values than the input and needs no notes. */
static gw_write_options options_for(cli_run *run, const char *path, const gw_write_options *given) {
    gw_write_options options = given ? *given : (gw_write_options){.size = sizeof options};
    const bool side = path != run->operands[1];
    options.history = run->state->history;
    options.filtered = !side && run->command->filters;
    options.rescaled = side || run->command->rescales;
    options.note = side ? NULL : cli_pass_note;
    options.note_data = options.progress_data = run;
    options.progress = is_stopped;
    options.compress = !side && cli_text(run, "compress");
    options.threads = gw_context_threads(run->context);
    return options;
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
    if (gw_dtype_is_complex(usual) && !gw_dtype_is_complex(view->dtype))
        return GW_FAIL(GW_ERROR_TYPE,
                       "--dtype is %s, but the values are %s; use complex64 or complex128",
                       gw_dtype_name(asked), gw_dtype_name(usual));
    gw_status status = cli_check_output(run, output, NULL);
    if (gw_dtype_is_complex(view->dtype))
        return status; /* no other type could stand in */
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
    if (!run->writes)
        return GW_OK;
    if (cli_view_bytes(&form) >= cli_least_mapped_bytes(run)) {
        const gw_write_options options = options_for(run, path, NULL);
        gw_output *file;
        const gw_status status = gw_output_open_image(path, output, &options, &file);
        if (status != GW_ERROR_TYPE)
            return status == GW_OK ? cli_watch_mapped(run, &output->view, file) : status;
    }
    GW_TRY(cli_claim_memory(run, path, &form));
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
    const gw_write_options full = options_for(run, run->operands[1], options);
    GW_TRY(gw_image_check_write(run->operands[1], &form, &full));
    return preview ? cli_write_preview(run, preview, &form) : GW_OK;
}

gw_status cli_save(cli_run *run, const char *path, const gw_image *output,
                   const gw_write_options *given) {
    if (!run->writes)
        return GW_OK;
    gw_output *mapped = cli_take_mapped(run, &output->view);
    const gw_write_options options = options_for(run, path, given);
    defer_stops();
    return allow_stops(mapped ? gw_output_commit(mapped) : gw_image_write(path, output, &options));
}

gw_status cli_write_output(cli_run *run, const gw_image *output, const gw_write_options *options) {
    const char *path = run->operands[1], *preview = cli_text(run, "preview");
    const gw_view *view = &output->view;
    if (preview && run->writes) /* first, so that a failed run has not replaced the output */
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
    defer_stops();
    write(stream, data);
    if (!stop_signal)
        return allow_stops(gw_output_commit(output));
    gw_output_discard(output);
    return allow_stops(GW_FAIL(GW_ERROR_CANCELLED, "cancelled"));
}
