/* Zooms and shifts by the nearest filter, between arrays of one type. Pixels are copied whole, and
 * a row that repeats the one before is copied from that. */
#include "cpu/parallel.h"
#include "sample/cpu/cpu.h"
#include "sample/grid.h"

enum {
    LEAST_SIDE = 16,     /* rows and columns, so that the tables are small beside the output */
    TASK_BYTES = 1 << 18 /* of the output */
};

typedef struct pass {
    const gw_sampling *work;
    int colours;
    int64_t *offsets[3]; /* for each output cell along an axis, its input's bytes */
    int64_t band, bands;
} pass;

/* Returns false if some output has the fill value. */
static bool find_offsets(const gw_sampling *work, int axis, int64_t *offsets) {
    for (int64_t i = 0; i < work->output.size[axis]; i++) {
        const gw_grid_place place = gw_grid_locate(work, axis, i);
        if (place.blank)
            return false;
        offsets[i] =
            work->input.stride[axis] *
            gw_boundary_index(work->border.rule[axis], place.first, work->input.size[axis]);
    }
    return true;
}

GW_INLINE void copy_pixels(const char *from, const int64_t *offsets, int64_t count, int64_t bytes,
                           char *restrict to) {
    _Pragma("GCC unroll 4") for (int64_t x = 0; x < count; x++)
        memcpy(to + x * bytes, from + offsets[x], bytes);
}

static void pick_row(const char *from, const int64_t *offsets, int64_t count, int64_t bytes,
                     char *to) {
    switch (bytes) {
    case 1: copy_pixels(from, offsets, count, 1, to); break;
    case 2: copy_pixels(from, offsets, count, 2, to); break;
    case 3: copy_pixels(from, offsets, count, 3, to); break;
    case 4: copy_pixels(from, offsets, count, 4, to); break;
    case 6: copy_pixels(from, offsets, count, 6, to); break;
    case 8: copy_pixels(from, offsets, count, 8, to); break;
    case 12: copy_pixels(from, offsets, count, 12, to); break;
    default: copy_pixels(from, offsets, count, bytes, to); break;
    }
}

/* Rows are numbered through the planes of a layer. */
static void pick_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    const gw_stack *output = &run->work->output;
    const int64_t *size = output->size, bytes = output->stride[GW_X];
    const int64_t layer = task / run->bands * run->colours, first = task % run->bands * run->band;
    const char *source = gw_stack_layer(&run->work->input, layer), *read = NULL, *written = NULL;
    char *target = gw_stack_layer(output, layer);
    (void)worker;
    for (int64_t row = first; row < gw_min(first + run->band, size[GW_Z] * size[GW_Y]); row++) {
        const int64_t z = row / size[GW_Y], y = row % size[GW_Y];
        const char *from = source + run->offsets[GW_Z][z] + run->offsets[GW_Y][y];
        char *to = target + gw_stack_offset(output, z, y, 0);
        if (written && from == read)
            memcpy(to, written, size[GW_X] * bytes);
        else
            pick_row(from, run->offsets[GW_X], size[GW_X], bytes, to);
        read = from;
        written = to;
    }
}

/* gw_row_colours(), for volumes too. */
static int colours_of(const gw_sampling *work) {
    gw_stack input = work->input, output = work->output;
    input.size[GW_Z] = output.size[GW_Z] = 1;
    return gw_row_colours(&input, &output);
}

static bool only_copies(const gw_sampling *work) {
    return work->filter.taps == 1 && work->matrices.diagonal && !work->scaled && !work->coarse &&
           work->input.dtype == work->output.dtype && work->input.swapped == work->output.swapped;
}

gw_status gw_sample_pick(gw_job *job, const gw_sampling *work, gw_buffer *scratch, bool *done) {
    const int64_t *size = work->output.size, rows = size[GW_Z] * size[GW_Y];
    pass run = {.work = work, .colours = only_copies(work) ? colours_of(work) : 0};
    *done = run.colours && rows >= LEAST_SIDE && size[GW_X] >= LEAST_SIDE;
    if (!*done)
        return GW_OK;
    GW_TRY(gw_buffer_reserve(job, scratch, size[GW_Z] + size[GW_Y] + size[GW_X], sizeof(int64_t)));
    int64_t *offsets = scratch->data;
    for (int axis = GW_Z; axis <= GW_X && *done; offsets += size[axis++]) {
        run.offsets[axis] = offsets;
        offsets[0] = 0;
        *done = axis < 3 - work->dims || find_offsets(work, axis, offsets);
    }
    if (!*done)
        return GW_OK;
    run.band = gw_divide_up(TASK_BYTES, size[GW_X] * work->output.stride[GW_X]);
    run.bands = gw_divide_up(rows, run.band);
    return gw_parallel_for(job, run.bands * (work->output.layers / run.colours), pick_task, &run);
}
