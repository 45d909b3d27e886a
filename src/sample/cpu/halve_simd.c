/* Halving pictures of bytes under the area or the linear filter. Their weights are then eighths, so
 * 16-bit integers hold every sum exactly, and give the bits of float32 at twice its lanes.
 *
 * Sums along x are formed at every input pixel, which needs no shuffles, and every other is kept.
 * Plain means of 2 x 2 pixels have a shorter way, where bytes can be shuffled.
 */
#include "cpu/parallel.h"
#include "cpu/simd_pairs.h"
#include "sample/cpu/cpu.h"

enum {
    UNIT = 8, /* a weight of 1 */
    MOST_TAPS = 4,
    STRIP = 1024, /* output pixels; their sums stay in the L1 cache */
    STRIP_CELLS = (2 * STRIP + MOST_TAPS) * GW_MOST_COLOURS,
    TASK_CELLS = 1 << 17 /* of the output */
};

typedef struct pass {
    const gw_resizing *work;
    int colours;
    int64_t band, bands;
} pass;

typedef struct filter {
    int taps; /* 2 or 4, some of which may have no weight */
    uint16_t weight[MOST_TAPS];
} filter;

static filter filter_of(const gw_windows *windows, int64_t output) {
    const int64_t count = windows->window[output].count;
    filter made = {.taps = count > 2 ? MOST_TAPS : 2};
    for (int64_t i = 0; i < count; i++)
        made.weight[i] = (uint16_t)(windows->weights[output * windows->pitch + i] * UNIT);
    return made;
}

static bool is_mean(filter along) {
    return along.weight[0] == UNIT / 2 && along.weight[1] == UNIT / 2;
}

/* sum / UNIT^2, rounded half to even. */
GW_INLINE uint8_t rounded(uint16_t sum) {
    return (uint8_t)((uint16_t)(sum + 31 + (sum >> 6 & 1)) >> 6);
}

GW_INLINE void sum_down(const uint8_t *const *rows, filter down, int taps, int64_t cells,
                        uint16_t *restrict sums) {
    for (int64_t i = 0; i < cells; i++) {
        uint16_t sum = 0;
        GW_UNROLL
        for (int j = 0; j < taps; j++)
            sum += down.weight[j] * rows[j][i];
        sums[i] = sum;
    }
}

GW_INLINE void sum_across(const uint16_t *sums, filter across, int taps, int colours, int64_t cells,
                          uint8_t *restrict values) {
    for (int64_t i = 0; i < cells; i++) {
        uint16_t sum = 0;
        GW_UNROLL
        for (int j = 0; j < taps; j++)
            // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): all are set
            sum += across.weight[j] * sums[i + j * colours];
        values[i] = rounded(sum);
    }
}

/* RGB moves four bytes at a time, so it writes one past the last pixel. */
GW_INLINE void keep_even(const uint8_t *values, int colours, int64_t pixels, uint8_t *restrict to) {
    _Pragma("GCC unroll 4") for (int64_t x = 0; x < pixels; x++)
        memcpy(to + x * colours, values + 2 * x * colours, colours == 3 ? 4 : colours);
}

/* Makes `pixels` outputs from x on, which share a filter, and are not the last of their row. */
static void make_inner(const pass *run, const uint8_t *const rows[MOST_TAPS], filter down,
                       int64_t x, int64_t pixels, uint8_t *to) {
    _Alignas(GW_LINE_BYTES) uint16_t sums[STRIP_CELLS];
    _Alignas(GW_LINE_BYTES) uint8_t values[STRIP_CELLS];
    const gw_windows *windows = &run->work->axis[GW_X];
    const filter across = filter_of(windows, x);
    const int colours = run->colours;
    const int64_t first = windows->window[x].first * colours, cells = (2 * pixels - 1) * colours;
    const uint8_t *const from[] = {rows[0] + first, rows[1] + first, rows[2] + first,
                                   rows[3] + first};
    if (down.taps == 2)
        sum_down(from, down, 2, cells + (across.taps - 1) * colours, sums);
    else
        sum_down(from, down, MOST_TAPS, cells + (across.taps - 1) * colours, sums);
    if (across.taps == 2)
        sum_across(sums, across, 2, colours, cells, values);
    else
        sum_across(sums, across, MOST_TAPS, colours, cells, values);
    values[cells] = 0;
    switch (colours) {
    case 1: keep_even(values, 1, pixels, to); break;
    case 2: keep_even(values, 2, pixels, to); break;
    case 3: keep_even(values, 3, pixels, to); break;
    default: keep_even(values, 4, pixels, to); break;
    }
}

static void make_edge(const pass *run, const uint8_t *const rows[MOST_TAPS], filter down, int64_t x,
                      uint8_t *to) {
    const gw_window window = run->work->axis[GW_X].window[x];
    const filter across = filter_of(&run->work->axis[GW_X], x);
    for (int c = 0; c < run->colours; c++) {
        uint16_t sum = 0;
        for (int j = 0; j < down.taps; j++)
            for (int i = 0; i < window.count; i++)
                sum += down.weight[j] * across.weight[i] *
                       rows[j][(window.first + i) * run->colours + c];
        to[c] = rounded(sum);
    }
}

static void halve_task(void *data, int64_t task, int worker) {
    const pass *run = data;
    const gw_stack *input = &run->work->input, *output = &run->work->output;
    const int64_t layer = task / run->bands * run->colours, top = task % run->bands * run->band;
    const int64_t last = output->size[GW_X] - 1;
    const uint8_t *from = (const uint8_t *)gw_stack_layer(input, layer);
    const filter across = filter_of(&run->work->axis[GW_X], 1);
    const int64_t second = run->work->axis[GW_X].window[1].first * run->colours;
    (void)worker;
    for (int64_t y = top; y < gw_min(top + run->band, output->size[GW_Y]); y++) {
        const gw_window window = run->work->axis[GW_Y].window[y];
        const filter down = filter_of(&run->work->axis[GW_Y], y);
        uint8_t *to = (uint8_t *)gw_stack_layer(output, layer) + y * output->stride[GW_Y];
        const uint8_t *rows[MOST_TAPS];
        for (int j = 0; j < MOST_TAPS; j++)
            rows[j] = from + (window.first + gw_min(j, window.count - 1)) * input->stride[GW_Y];
        make_edge(run, rows, down, 0, to);
        int64_t x = 1;
        if (is_mean(across) && is_mean(down))
            x += vmean_quads(rows[0] + second, rows[1] + second, run->colours, last - 1,
                             to + run->colours);
        for (; x < last; x += STRIP)
            make_inner(run, rows, down, x, gw_min(STRIP, last - x), to + x * run->colours);
        make_edge(run, rows, down, last, to + last * run->colours);
    }
}

static bool has_eighths(const gw_windows *windows, int64_t outputs) {
    bool suits = windows->pitch <= MOST_TAPS + 1;
    for (int64_t i = 0; suits && i < outputs; i++)
        suits = windows->window[i].count <= MOST_TAPS;
    for (int64_t i = 0; suits && i < outputs * windows->pitch; i++)
        suits = windows->weights[i] >= 0 &&
                (int)(windows->weights[i] * UNIT) == windows->weights[i] * UNIT;
    return suits;
}

/* Whether the outputs between the first and the last have one filter, two cells apart. */
static bool is_regular(const gw_windows *windows, int64_t outputs) {
    bool suits = outputs > 2 && windows->window[1].count % 2 == 0;
    for (int64_t i = 2; suits && i < outputs - 1; i++) {
        const double *weights = windows->weights + i * windows->pitch;
        suits = windows->window[i].first == windows->window[i - 1].first + 2 &&
                windows->window[i].count == windows->window[1].count;
        for (int64_t tap = 0; tap < windows->pitch; tap++)
            suits &= weights[tap] == weights[tap - windows->pitch];
    }
    return suits;
}

static gw_status resize(gw_job *job, const gw_resizing *work, bool *done) {
    const int64_t *size = work->output.size;
    pass run = {.work = work, .colours = gw_row_colours(&work->input, &work->output)};
    *done = run.colours && work->input.dtype == GW_UINT8 && work->output.dtype == GW_UINT8 &&
            is_regular(&work->axis[GW_X], size[GW_X]) &&
            has_eighths(&work->axis[GW_X], size[GW_X]) &&
            has_eighths(&work->axis[GW_Y], size[GW_Y]);
    if (!*done)
        return GW_OK;
    run.band = gw_divide_up(TASK_CELLS, size[GW_X] * run.colours);
    run.bands = gw_divide_up(size[GW_Y], run.band);
    return gw_parallel_for(job, run.bands * (work->output.layers / run.colours), halve_task, &run);
}

const gw_row_resize_kernels GW_SIMD_NAME(gw_halve) = {resize};
