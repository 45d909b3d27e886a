/* Keeping a run's arrays within its memory: which stay in files, and which are refused. */
#include "framework/state.h"

#include <unistd.h>

enum {
    /* An array is mapped if it would take more than this share of the memory. A command holds
     * several, and a float32 one is four times its 8-bit input. */
    MAPPED_SHARES = 16
};

size_t cli_view_bytes(const gw_view *view) {
    return gw_view_count(view) * gw_dtype_size(view->dtype);
}

size_t cli_least_mapped_bytes(const cli_run *run) {
    if (run->team)
        return 1; /* so that each rank reads only its slab */
    return (run->state->budget ? run->state->budget : gw_memory_available()) / MAPPED_SHARES + 1;
}

gw_status cli_claim_memory(cli_run *run, const char *path, const gw_view *view) {
    cli_state *state = run->state;
    const size_t bytes = cli_view_bytes(view);
    const size_t room = state->budget ? state->budget - state->claimed : gw_memory_available();
    if (bytes > room)
        return GW_FAIL(GW_ERROR_MEMORY,
                       "%s needs %s of memory, and %s is %s; only NPY, raw, TIFF, MRC and HDF5 "
                       "files are streamed",
                       path, gw_bytes_text((double)bytes).text, gw_bytes_text((double)room).text,
                       state->budget ? "left of the budget" : "free");
    if (state->budget && path == run->operands[0]) /* which is held to the end */
        state->claimed = bytes;
    return GW_OK;
}

gw_status cli_allocate_scratch(cli_run *run, gw_dtype dtype, int ndim, const int64_t *shape,
                               gw_view *view) {
    gw_image image = {.view = gw_view_dense(NULL, dtype, ndim, shape)};
    if (run->team || cli_view_bytes(&image.view) < cli_least_mapped_bytes(run))
        return cli_allocate_view(run, dtype, ndim, shape, view);
    /* An output that is never committed. */
    char path[GW_PATH_BYTES];
    gw_output *file;
    (void)snprintf(path, sizeof path, "%s/gridwave-scratch-%ld.raw", gw_temporary_folder(),
                   (long)getpid());
    const gw_status status = gw_output_open_image(path, &image, NULL, &file);
    if (status != GW_OK)
        return GW_FAIL(status, "%s; set TMPDIR to another folder, or raise --memory",
                       gw_last_error());
    *view = image.view;
    return cli_watch_mapped(run, view, file);
}
