/* The transpose of a resize is a pass of the same kind, from the outputs to the inputs, with the
 * same weights listed the other way round. So it gathers, and the kernels of a resize run it. */
#include "sample/resize.h"

#include <stdlib.h>

/* One output's taps. */
typedef struct taps {
    gw_window window;
    const double *weights;
} taps;

static taps taps_of(gw_axis_scale scale, const gw_windows *forward, int64_t output) {
    static const double ONE = 1;
    if (forward->window) /* the nearest filter has no table */
        return (taps){forward->window[output], forward->weights + output * forward->pitch};
    /* The cell that holds the output's centre. A tie is a whole quotient, and so exact. */
    const double centre = ((double)output + 0.5) * (double)scale.from / (double)scale.to;
    return (taps){{gw_min((int64_t)centre, scale.from - 1), 1}, &ONE};
}

/* Returns the most outputs in any window. An input that none reads gets one of weight 0. */
static int64_t find_windows(gw_axis_scale scale, const gw_windows *forward, gw_window *windows) {
    int64_t first = 0, end = 0, most = 1;
    for (int64_t input = 0; input < scale.from; input++) {
        for (; first < scale.to - 1; first++) {
            const gw_window read = taps_of(scale, forward, first).window;
            if (read.first + read.count > input)
                break;
        }
        end = gw_max(end, first + 1);
        while (end < scale.to && taps_of(scale, forward, end).window.first <= input)
            end++;
        if (windows)
            windows[input] = (gw_window){first, end - first};
        most = gw_max(most, end - first);
    }
    return most;
}

static gw_status transpose(const gw_job *job, gw_axis_scale scale, const gw_windows *forward,
                           gw_axis_table *table) {
    const int64_t pitch = find_windows(scale, forward, NULL);
    const size_t each = sizeof(gw_window) + pitch * sizeof(double);
    gw_window *windows = calloc(scale.from, each); /* the weights follow them */
    if (!windows)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the filters of %lld cells",
                       (long long)scale.from);
    double *weights = (double *)(windows + scale.from);
    (void)find_windows(scale, forward, windows);
    for (int64_t output = 0; output < scale.to; output++) {
        const taps own = taps_of(scale, forward, output);
        for (int64_t i = 0, input = own.window.first; i < own.window.count; i++, input++)
            weights[input * pitch + output - windows[input].first] = own.weights[i];
    }
    const gw_status status =
        gw_buffer_fill(job, &table->buffer, windows, scale.from * (int64_t)each);
    free(windows);
    GW_TRY(status);
    const gw_window *placed = table->buffer.data;
    table->windows = (gw_windows){placed, (const double *)(placed + scale.from), pitch};
    return GW_OK;
}

gw_status gw_axis_table_transpose(const gw_job *job, gw_axis_scale scale, gw_axis_table *table) {
    gw_axis_table forward = {0};
    gw_job on_host = *job;
    if (table->windows.window)
        return GW_OK;
    on_host.device = (gw_device){GW_DEVICE_CPU, 0};
    gw_status status =
        scale.filter == GW_FILTER_NEAREST
            ? GW_OK
            : gw_axis_table_make(&on_host, scale, (gw_window){0, scale.to}, 0, &forward);
    if (status == GW_OK)
        status = transpose(job, scale, &forward.windows, table);
    gw_buffer_release(&forward.buffer);
    return status;
}
