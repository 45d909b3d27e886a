/* IN... --output-dir DIR: an IN OUT command, run on each input in turn in one context. */
#include "framework/state.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

bool cli_takes_batches(const cli_command *command) {
    return command->operands[1] && strcmp(command->operands[0], "IN") == 0;
}

/* ---- Names ---- */

static const char *base_name(const char *path) {
    return path + gw_folder_length(path);
}

/* The length of a name without its extension, which may have two parts. */
static int stem_length(const char *name) {
    static const char *const doubles[] = {".nii.gz", ".fits.gz", ".mrc.gz",
                                          ".map.gz", ".ome.tif", ".ome.tiff"};
    const size_t length = strlen(name);
    for (int i = 0; i < GW_COUNT_OF(doubles); i++)
        if (length > strlen(doubles[i]) &&
            strcasecmp(name + length - strlen(doubles[i]), doubles[i]) == 0)
            return (int)(length - strlen(doubles[i]));
    const char *dot = strrchr(name, '.');
    return (int)(dot && dot != name ? (size_t)(dot - name) : length);
}

/* FOLDER/STEM + joint + rest, where STEM is the input's. */
static gw_status name_after(cli_run *run, const char *input, const char *folder, int folder_length,
                            const char *joint, const char *rest, const char **path) {
    const char *name = base_name(input);
    const size_t bytes = folder_length + strlen(name) + strlen(joint) + strlen(rest) + 2;
    char *text = cli_allocate(run, (int64_t)bytes, 1);
    if (!text)
        return GW_ERROR_MEMORY;
    (void)snprintf(text, bytes, "%.*s%s%.*s%s%s", folder_length, folder,
                   strchr(GW_SEPARATORS, folder[folder_length - 1]) ? "" : "/", stem_length(name),
                   name, joint, rest);
    *path = text;
    return GW_OK;
}

/* Fills the input's row: OUT, and then for each flag its own file, or NULL if it names no output.
 */
static gw_status name_outputs(cli_run *run, const char *input, const char **row) {
    const char *folder = cli_text(run, "output-dir"), *extension = cli_text(run, "extension");
    const char *name = base_name(input);
    const int length = (int)strlen(folder);
    GW_TRY(name_after(run, input, folder, length, extension && *extension != '.' ? "." : "",
                      extension ? extension : name + stem_length(name), row));
    for (int i = 0; i < run->state->flag_count; i++) {
        const cli_flag *flag = &run->state->flags[i];
        const int own = gw_folder_length(flag->value);
        if (flag->option->kind == CLI_OUTPUT)
            GW_TRY(name_after(run, input, own ? flag->value : folder, own ? own : length, "_",
                              flag->value + own, &row[1 + i]));
    }
    return GW_OK;
}

static void remove_if_empty(void *folder) {
    (void)rmdir(folder);
}

/* With its parents. Those that are new go again if the run puts nothing in them. */
static gw_status make_folder(cli_run *run, const char *folder) {
    gw_file_facts facts;
    int first = 0; /* cause, of a step that was not there */
    for (size_t end = 0; folder[end];) {
        end += strspn(folder + end, GW_SEPARATORS);
        end += strcspn(folder + end, GW_SEPARATORS);
        char *step = cli_allocate(run, (int64_t)end + 1, 1);
        if (!step)
            return GW_ERROR_MEMORY;
        memcpy(step, folder, end);
        const int cause = gw_make_folder(step) ? 0 : errno;
        first = first || cause == EEXIST ? first : cause;
        if (!cause)
            GW_TRY(cli_own(run, step, remove_if_empty));
        /* A first step such as \\server is no folder, so only the last one counts. */
        else if (!folder[end] && (!gw_path_facts(step, &facts) || !facts.folder))
            return GW_FAIL(GW_ERROR_FILE, "--output-dir %s cannot be made: %s", folder,
                           strerror(first == 0 ? ENOTDIR : first));
    }
    return GW_OK;
}

/* ---- Plans ---- */

void cli_drop_plan(cli_state *state) {
    if (state->kept.plan)
        state->kept.release(state->kept.plan);
    state->kept.plan = NULL;
}

static bool are_alike(const gw_view *a, const gw_view *b) {
    return a->dtype == b->dtype && a->swapped == b->swapped && a->ndim == b->ndim &&
           memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) == 0 &&
           memcmp(a->strides, b->strides, a->ndim * sizeof *a->strides) == 0;
}

void *cli_kept_plan(cli_run *run, const gw_image *input, gw_dtype output) {
    cli_kept *kept = &run->state->kept;
    cli_kept wanted = {.input = *input, .output = output, .context = run->context};
    wanted.alpha = gw_image_alpha(input, NULL);
    bool fits = kept->plan && are_alike(&kept->input.view, &input->view) &&
                strcmp(kept->input.axes, input->axes) == 0 && kept->output == output &&
                kept->alpha == wanted.alpha && kept->context == run->context;
    for (int axis = 0; axis < input->view.ndim; axis++) {
        const gw_spacing *spacing = &wanted.spacing[axis];
        wanted.spacing[axis] = gw_image_spacing(input, axis);
        fits &= spacing->size == kept->spacing[axis].size &&
                strcmp(spacing->unit, kept->spacing[axis].unit) == 0;
    }
    if (!fits) {
        cli_drop_plan(run->state);
        *kept = wanted;
    }
    return kept->plan;
}

void cli_keep_plan(cli_run *run, void *plan, void (*release)(void *plan)) {
    cli_drop_plan(run->state);
    run->state->kept.plan = plan;
    run->state->kept.release = release;
}

/* ---- Running ---- */

static gw_status run_on_file(cli_run *run, const char *input, const char *const *row) {
    cli_state *state = run->state;
    const cli_owned *mark = cli_mark(run);
    run->operands[0] = input;
    run->operands[1] = row[0];
    for (int i = 0; i < state->flag_count; i++)
        if (row[1 + i])
            state->flags[i].value = row[1 + i];
    state->claimed = 0;
    state->blames_input = false;
    gw_status status = cli_check_paths(run);
    if (status == GW_OK)
        status = run->command->run(run);
    cli_release_since(run, mark);
    return status;
}

/* Fails only for a cause that every file would meet, such as a wrong flag or a missing kernel. */
static gw_status try_file(cli_run *run, const char *input, const char *const *row, int *failed) {
    cli_json_open(run, NULL, '{');
    cli_json_text(run, "input", input);
    const int64_t mark = cli_json_mark(run);
    const gw_status status = run_on_file(run, input, row);
    if (status != GW_OK && !run->state->blames_input)
        return status;
    if (status != GW_OK) {
        ++*failed;
        run->state->wrong_usage = false;
        cli_json_undo(run, mark);
        cli_json_text(run, "error", gw_last_error());
        cli_say(run, "failed: ", gw_last_error());
    }
    cli_json_close(run, '}');
    return GW_OK;
}

gw_status cli_run_batch(cli_run *run) {
    cli_state *state = run->state;
    const char *folder = cli_text(run, "output-dir");
    const int count = run->input_count;
    const int64_t columns = 1 + state->flag_count;
    const char **outputs = cli_allocate(run, count * columns, sizeof *outputs);
    if (!outputs)
        return GW_ERROR_MEMORY;
    for (int i = 0; i < count; i++)
        GW_TRY(name_outputs(run, run->inputs[i], outputs + i * columns));
    GW_TRY(make_folder(run, folder));
    GW_TRY(cli_check_batch_paths(run, outputs));
    int failed = 0;
    cli_json_open(run, "files", '[');
    for (state->file = 1; state->file <= count; state->file++) {
        const int i = state->file - 1;
        if (run->call.progress)
            cli_progress_draw(state, 0);
        GW_TRY(try_file(run, run->inputs[i], outputs + i * columns, &failed));
    }
    state->file = 0;
    cli_json_close(run, ']');
    cli_json_integer(run, "written", count - failed);
    cli_json_integer(run, "failed", failed);
    run->json_despite_failure = true;
    if (failed)
        return GW_FAIL(GW_ERROR_FILE, "%d of %d file%s failed; wrote %d in %s", failed, count,
                       count == 1 ? "" : "s", count - failed, folder);
    cli_note(run, "wrote %d file%s in %s", count, count == 1 ? "" : "s", folder);
    return GW_OK;
}
