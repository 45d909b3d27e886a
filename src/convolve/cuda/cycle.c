/* The tables and the order of work of cycle.h. A run starts in float32, and goes on in float64 from
 * the first step whose contrast is too high. */
#include "convolve/cuda/cycle.h"

#include "cuda/runtime.h"

/* Whole layers may make poorer blocks than a correlation would choose. Up to this many times as
 * slow, the passes that are spared make up for it. */
static const double MOST_SLOWDOWN = 1.5;

typedef struct cycle {
    gw_correlation problem;
    gw_fft_plan fft;             /* its redo is the scheme in float64, which is made on need */
    const gw_fft_scheme *scheme; /* in use */
    gw_cycle_axis axis[3];
    gw_buffer slots[3], ranges;
} cycle;

/* ---- Setting up ---- */

static void fill_slots(const gw_correlation *problem, int axis, int count, gw_slot *slots) {
    const int parts = axis == GW_X ? 2 : 1;
    const int64_t cells = problem->input_size[axis], each = gw_divide_up(cells, parts);
    const int64_t before = -problem->origin[axis], reach = problem->kernel_size[axis] - 1;
    for (int i = 0; i < count; i++) {
        const int64_t padded = i / parts + i % parts * each;
        const int64_t cell = gw_boundary_index(problem->border.rule[axis], padded - before, cells);
        const bool needed = i / parts < each + reach && padded < cells + reach && cell >= 0;
        slots[i] = (gw_slot){needed ? (int)((cell % each + before) * parts + cell / each) : -1, -1};
    }
    for (int i = 0; i < count; i++)
        if (slots[i].home >= 0 && slots[i].home != i) {
            slots[i].next = slots[slots[i].home].next;
            slots[slots[i].home].next = i;
        }
}

static gw_status upload_slots(const gw_job *job, cycle *work, int axis) {
    const gw_correlation *problem = &work->problem;
    const int parts = axis == GW_X ? 2 : 1, count = parts * (int)work->fft.usual.blocks.size[axis];
    gw_slot *slots = calloc(count, sizeof *slots);
    if (!slots)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a table of %d slots", count);
    fill_slots(problem, axis, count, slots);
    const gw_status status =
        gw_buffer_fill(job, &work->slots[axis], slots, count * (int64_t)sizeof *slots);
    free(slots);
    work->axis[axis] = (gw_cycle_axis){(int)problem->input_size[axis],
                                       parts * (int)-problem->origin[axis], work->slots[axis].data};
    return status;
}

static bool design(const gw_job *job, const gw_correlation *problem, gw_fft_plan *fft) {
    gw_fft_scheme apart;
    if (problem->real != GW_FLOAT32 || gw_probe_bars(job->probe, GW_CYCLE_NAME))
        return false;
    const double seconds = gw_fft_design_whole(job, problem, GW_FLOAT32, &fft->usual);
    if (isinf(seconds) || isinf(gw_fft_design_whole(job, problem, GW_FLOAT64, &fft->redo)))
        return false;
    for (int i = 1; i < fft->usual.passes - 1; i++)
        if (fft->usual.pass[i].column_shift == 0) /* its rows hold no whole vector */
            return false;
    return seconds <= MOST_SLOWDOWN * gw_fft_design(job, problem, &apart) &&
           apart.route == GW_FFT_PASSES;
}

/* ---- Passes ---- */

static gw_cycle_pass pass_of(const cycle *work, int index, int64_t layers) {
    const gw_fft_scheme *scheme = work->scheme;
    gw_cycle_pass made = {.pass = scheme->pass[index],
                          .along = work->axis[scheme->pass[index].axis],
                          .layers = layers,
                          .workspace = work->fft.workspace.data,
                          .roots = scheme->roots.data,
                          .spectrum = scheme->spectrum.data};
    /* The slower axes are not yet padded. */
    int64_t extent[3], step[3];
    for (int axis = 0; axis < 3; axis++) {
        made.block[axis] = scheme->blocks.size[axis];
        made.size[axis] = work->problem.input_size[axis];
        extent[axis] = axis < made.pass.axis ? made.size[axis] : made.block[axis];
        step[axis] = made.pass.tiling.step[axis];
    }
    made.pass.tiling = gw_tiling_make(extent, step);
    return made;
}

static gw_status run_rows(const gw_job *job, const cycle *work, int64_t layers, gw_cycle_task task,
                          gw_cycle_rows rows) {
    const gw_cycle_pass pass = pass_of(work, 0, layers);
    rows.task = task;
    rows.ranges = work->ranges.data;
    rows.long_segments = work->fft.contrast.long_segments;
    return gw_cycle_rows_launch(job, work->scheme->real, &pass, &rows);
}

static gw_status run_columns(const gw_job *job, const cycle *work, int64_t layers, bool adjoint) {
    for (int i = 1; i < work->scheme->passes - 1; i++) {
        const gw_cycle_pass pass = pass_of(work, i, layers);
        GW_TRY(gw_cycle_columns_launch(job, work->scheme->real, &pass, adjoint));
    }
    return GW_OK;
}

static gw_status clear_ranges(const gw_job *job, const cycle *work) {
    return gw_cuda_zero(job->call.stream, work->ranges.data, sizeof(gw_cycle_ranges));
}

/* ---- Contrast ---- */

static double magnitude_of(uint32_t key) {
    const uint64_t bits = (uint64_t)key << 32;
    double magnitude;
    memcpy(&magnitude, &bits, sizeof magnitude);
    return magnitude;
}

/* The taps' magnitudes sum to 1. */
static bool is_resolved(gw_range range) {
    const double sky = range.negated_least ? magnitude_of(-range.negated_least) : INFINITY;
    return !gw_passes_need_float64(magnitude_of(range.most), sky, 1, 1);
}

/* Waits for the ratio, unless it is in float64. */
static gw_status check_contrast(const gw_job *job, const cycle *work, bool *resolved) {
    gw_cycle_ranges ranges;
    *resolved = true;
    if (work->scheme->real == GW_FLOAT64)
        return GW_OK;
    GW_TRY(gw_cuda_move(job->call.stream, &ranges, work->ranges.data, sizeof ranges));
    GW_TRY(gw_cuda_wait(job->call.stream));
    *resolved = is_resolved(ranges.estimate) && is_resolved(ranges.ratio);
    return GW_OK;
}

/* ---- The back end ---- */

static gw_status create(gw_job *job, const gw_correlation *problem, float *coverage, void **state) {
    gw_fft_plan fft = {0};
    if (!design(job, problem, &fft))
        return GW_OK;
    cycle *work = *state = calloc(1, sizeof *work);
    if (!work)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a deconvolution plan");
    *work = (cycle){.problem = *problem, .fft = fft, .scheme = &work->fft.usual};
    for (int axis = 0; axis < 3; axis++)
        GW_TRY(upload_slots(job, work, axis));
    GW_TRY(gw_buffer_reserve(job, &work->ranges, 1, sizeof(gw_cycle_ranges)));
    GW_TRY(clear_ranges(job, work));
    GW_TRY(gw_fft_create_whole(job, problem, &work->fft, &work->fft.usual));
    GW_TRY(run_rows(job, work, 1, GW_CYCLE_ONES, (gw_cycle_rows){0}));
    GW_TRY(run_columns(job, work, 1, true));
    return run_rows(job, work, 1, GW_CYCLE_COVERAGE, (gw_cycle_rows){.estimate = coverage});
}

static gw_status advance(const gw_job *job, cycle *work, const gw_cycle_rows *rows, bool starts) {
    const int64_t layers = work->problem.layers;
    bool resolved;
    if (starts) {
        GW_TRY(clear_ranges(job, work));
        GW_TRY(run_rows(job, work, layers, GW_CYCLE_START, *rows));
    }
    GW_TRY(run_columns(job, work, layers, false));
    GW_TRY(run_rows(job, work, layers, GW_CYCLE_RATIO, *rows));
    GW_TRY(check_contrast(job, work, &resolved));
    if (!resolved) {
        if (!work->fft.redo.spectrum.data)
            GW_TRY(gw_fft_create_whole(job, &work->problem, &work->fft, &work->fft.redo));
        work->scheme = &work->fft.redo;
        return advance(job, work, rows, true);
    }
    GW_TRY(clear_ranges(job, work));
    GW_TRY(run_columns(job, work, layers, true));
    return run_rows(job, work, layers, GW_CYCLE_UPDATE, *rows);
}

static gw_status step(gw_job *job, void *state, const gw_correlation_arrays *arrays,
                      const gw_update *update, bool first) {
    cycle *work = state;
    const gw_cycle_rows rows = {.estimate = (float *)arrays->input.data,
                                .update = *update,
                                .observed = arrays->observed,
                                .background = arrays->background};
    work->scheme = first ? &work->fft.usual : work->scheme;
    return advance(job, work, &rows, first);
}

static size_t workspace_bytes(const void *state) {
    const cycle *work = state;
    size_t bytes = gw_fft_bytes(&work->fft) + work->ranges.bytes;
    for (int axis = 0; axis < 3; axis++)
        bytes += work->slots[axis].bytes;
    return bytes;
}

static void destroy(void *state) {
    cycle *work = state;
    gw_fft_release(&work->fft);
    gw_buffer_release(&work->ranges);
    for (int axis = 0; axis < 3; axis++)
        gw_buffer_release(&work->slots[axis]);
    free(work);
}

const gw_cycle_backend gw_cycle_cuda = {create, step, workspace_bytes, destroy};
