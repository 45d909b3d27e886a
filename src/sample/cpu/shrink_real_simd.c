/* Resizing with widened filters, in one pass and without workspace.
 *
 * A task makes a stretch of a band of output rows, a vector of rows at a time. For each row it sums
 * the input rows (and planes) under the filter, with lanes along x. Then it sums along x with one
 * row in each lane, so that every weight is a plain broadcast. */
#include "cpu/parallel.h"
#include "cpu/simd_gather.h"
#include "cpu/tile.h"
#include "sample/cpu/cpu.h"

#define TILES GW_REAL_NAME(gw_tiles)

enum {
    STRETCH = 512, /* input columns summed at once; a vector of such rows stays in the L1 cache */
    PITCH = STRETCH + 16, /* room for the last gather; rows also fall in different cache sets */
    WIDTH = 256,          /* output columns of a task, at most */
    BAND = 16             /* output rows of a task */
};

typedef struct pass {
    const gw_resizing *work;
    int64_t width, columns, bands;
    bool plain;
} pass;

/* Sums `count` columns from x on over the windows of output row (z, y). */
static void sum_rows(const pass *run, const char *layer, int64_t z, int64_t y, int64_t x, int count,
                     real *restrict sums) {
    const gw_stack *input = &run->work->input;
    const gw_windows *deep = &run->work->axis[GW_Z], *down = &run->work->axis[GW_Y];
    const gw_window planes = deep->window[z], rows = down->window[y];
    real converted[STRETCH];
    memset(sums, 0, gw_round_up(count, 4) * sizeof *sums);
    for (int64_t k = 0; k < planes.count; k++)
        for (int64_t j = 0; j < rows.count; j++) {
            const real weight =
                (real)(deep->weights[z * deep->pitch + k] * down->weights[y * down->pitch + j]);
            const char *at = layer + gw_stack_offset(input, planes.first + k, rows.first + j, x);
            if (weight == 0)
                continue;
            if (!run->plain)
                TILES.load_row(input, at, count, converted);
            const real *row = run->plain ? (const real *)at : converted;
            for (int i = 0; i < count; i++)
                sums[i] += weight * row[i];
        }
}

/* Makes output columns `left` to `right` of up to a vector of rows from (z, y) on. */
static void shrink_rows(const pass *run, int64_t layer, int64_t z, int64_t y, int64_t left,
                        int64_t right) {
    const gw_resizing *work = run->work;
    const gw_windows *across = &work->axis[GW_X];
    const int rows = (int)gw_min(GW_LANES, work->output.size[GW_Y] - y),
              width = (int)(right - left + 1);
    const int64_t end = across->window[right].first + across->window[right].count;
    _Alignas(64) real sums[GW_LANES][PITCH];
    vreal columns[STRETCH], results[WIDTH];
    int64_t offsets[GW_LANES];
    for (int lane = 0; lane < GW_LANES; lane++)
        offsets[lane] = lane < rows ? lane * PITCH : 0;
    memset(results, 0, width * sizeof *results);
    for (int64_t start = across->window[left].first; start < end; start += STRETCH) {
        const int count = (int)gw_min(end - start, STRETCH);
        for (int lane = 0; lane < rows; lane++)
            sum_rows(run, gw_stack_layer(&work->input, layer), z, y + lane, start, count,
                     sums[lane]);
        for (int i = 0; i < count; i += 4)
            vgather_runs(&sums[0][i], offsets, 4, &columns[i]);
        for (int x = 0; x < width; x++) {
            const gw_window own = across->window[left + x];
            const double *weights = across->weights + (left + x) * across->pitch;
            const int64_t high = gw_min(own.count, start + count - own.first);
            vreal sum = results[x];
            for (int64_t i = gw_max(start - own.first, 0); i < high; i++)
                if (weights[i] != 0)
                    sum += (real)weights[i] * columns[own.first - start + i];
            results[x] = sum;
        }
    }
    for (int lane = 0; lane < rows; lane++) {
        for (int x = 0; x < width; x++)
            sums[0][x] = results[x][lane];
        TILES.store_row(&work->output,
                        gw_stack_layer(&work->output, layer) +
                            gw_stack_offset(&work->output, z, y + lane, left),
                        width, sums[0]);
    }
}

static void shrink_task(void *data, int64_t index, int worker) {
    const pass *run = data;
    const int64_t *size = run->work->output.size;
    const int64_t left = index % run->columns * run->width,
                  top = index / run->columns % run->bands * BAND;
    const int64_t slice = index / run->columns / run->bands;
    (void)worker;
    for (int64_t y = top; y < gw_min(top + BAND, size[GW_Y]); y += GW_LANES)
        shrink_rows(run, slice / size[GW_Z], slice % size[GW_Z], y, left,
                    gw_min(left + run->width, size[GW_X]) - 1);
}

static gw_status resize(gw_job *job, const gw_resizing *work) {
    const int64_t *size = work->output.size;
    pass run = {.work = work,
                .width = gw_stretch_cells(work, STRETCH, WIDTH),
                .bands = gw_divide_up(size[GW_Y], BAND),
                .plain = gw_stack_has_plain_rows(&work->input, GW_REAL_DTYPE, GW_REAL_BYTES)};
    run.columns = gw_divide_up(size[GW_X], run.width);
    return gw_parallel_for(job, work->output.layers * size[GW_Z] * run.bands * run.columns,
                           shrink_task, &run);
}

const gw_shrink_kernels GW_REAL_NAME(gw_shrink) = {resize};
