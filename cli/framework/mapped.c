/* Arrays that stay in their files. The system pages them in as they are touched and would keep
 * them resident, so a thread hands the pages back whenever they pass a share of the budget. */
#include "framework/state.h"
#include "platform/pages.h"

#include <unistd.h>

enum {
    PAUSE_MICROSECONDS = 2000,
    BUDGET_SHARES = 4,     /* of which these pages get one */
    USUAL_BYTES = 64 << 20 /* for them without a budget */
};

struct cli_mapped {
    gw_view view;
    gw_output *output; /* NULL for an input, and once it is committed */
    cli_mapped *earlier;
    cli_state *state;
};

/* A mapped array's strides are positive. */
static size_t span_bytes(const gw_view *view) {
    size_t bytes = gw_dtype_size(view->dtype);
    for (int axis = 0; axis < view->ndim; axis++)
        bytes += (view->shape[axis] - 1) * view->strides[axis];
    return bytes;
}

static void evict(const gw_view *view) {
    gw_pages_evict(view->data, span_bytes(view));
}

void cli_evict(const cli_run *run, const gw_view *part) {
    for (const cli_mapped *mapped = run->state->mapped; mapped; mapped = mapped->earlier)
        if ((uintptr_t)part->data - (uintptr_t)mapped->view.data < span_bytes(&mapped->view))
            evict(part);
}

static void *keep_evicting(void *data) {
    cli_state *state = data;
    const int64_t most = state->budget ? (int64_t)state->budget / BUDGET_SHARES : USUAL_BYTES;
    for (int64_t least = gw_pages_resident(); !state->evictor_stops; usleep(PAUSE_MICROSECONDS)) {
        if (gw_pages_resident() - least < most)
            continue;
        for (const cli_mapped *mapped = state->mapped; mapped; mapped = mapped->earlier)
            evict(&mapped->view);
        /* What stays is libraries' code, or was touched meanwhile; so it is believed bit by bit. */
        least = gw_min(gw_pages_resident(), least + most / 8);
    }
    return NULL;
}

/* The list changes only while the thread is stopped. */
static void stop_evictor(cli_state *state) {
    state->evictor_stops = true;
    if (state->evictor_runs)
        pthread_join(state->evictor, NULL);
    state->evictor_runs = false;
    state->evictor_stops = false;
}

static void start_evictor(cli_state *state) {
    state->evictor_runs =
        state->mapped && pthread_create(&state->evictor, NULL, keep_evicting, state) == 0;
}

static void forget(cli_mapped *mapped) {
    cli_state *state = mapped->state;
    stop_evictor(state);
    for (cli_mapped **link = &state->mapped; *link; link = &(*link)->earlier) {
        if (*link == mapped) {
            *link = mapped->earlier;
            break;
        }
    }
    start_evictor(state);
}

static void release(void *thing) {
    cli_mapped *mapped = thing;
    forget(mapped);
    gw_output_discard(mapped->output);
}

gw_status cli_watch_mapped(cli_run *run, const gw_view *view, gw_output *output) {
    cli_state *state = run->state;
    cli_mapped *mapped = cli_allocate(run, 1, sizeof *mapped);
    if (!mapped) {
        gw_output_discard(output);
        return GW_ERROR_MEMORY;
    }
    stop_evictor(state);
    *mapped = (cli_mapped){*view, output, state->mapped, state};
    state->mapped = mapped;
    start_evictor(state);
    GW_TRY(cli_own(run, mapped, release));
    return state->evictor_runs ? GW_OK : GW_FAIL(GW_ERROR_MEMORY, "no thread could be started");
}

gw_output *cli_take_mapped(cli_run *run, const gw_view *view) {
    for (cli_mapped *mapped = run->state->mapped; mapped; mapped = mapped->earlier) {
        gw_output *output = mapped->output;
        if (output && mapped->view.data == view->data) {
            forget(mapped);
            mapped->output = NULL;
            return output;
        }
    }
    return NULL;
}
