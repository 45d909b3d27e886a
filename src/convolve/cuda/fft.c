/* The FFT method's tables, workspace and runs. */
#include "convolve/cuda/fft.h"

#include "convolve/cuda/bank.h"
#include "cuda/headroom.h"
#include "cuda/runtime.h"

static int64_t block_bytes(const gw_fft_scheme *scheme) {
    return (int64_t)gw_cell_count(2 * (int64_t)gw_element_size(scheme->real), scheme->blocks.size);
}

/* The most for a batch, unless one block is larger. The usual size fills a GPU, and lets plain
 * calls keep several plans. Two large blocks share each read of their spectrum. */
static int64_t workspace_bytes(const gw_fft_scheme *scheme) {
    const int64_t usual = 84 << 20, largest = 512 << 20;
    return gw_clamp(2 * block_bytes(scheme), usual, largest);
}

/* Writes the roots exp(-2 pi i j k / n) for j below `count`. */
static void write_roots(double *to, int64_t count, int64_t k, int64_t n) {
    for (int64_t j = 0; j < count; j++) {
        const double angle = -2 * M_PI * (double)(j * k) / (double)n;
        to[2 * j] = cos(angle);
        to[2 * j + 1] = sin(angle);
    }
}

/* Places a pass's roots from `start` on and returns their end, which is under `length` further. */
static int64_t add_pass_roots(gw_pass *pass, double *table, int64_t start) {
    int64_t span = pass->length;
    for (int i = 0; i < pass->radices; i++) {
        struct gw_radix *stage = &pass->stage[i];
        span /= stage->radix;
        stage->span = gw_divisor_make(span << pass->column_shift);
        stage->roots = start;
        for (int k = 1; k < stage->radix; k++, start += span)
            write_roots(table + 2 * start, span, k, span * stage->radix);
    }
    return start;
}

static gw_status upload_roots(const gw_job *job, gw_fft_scheme *scheme) {
    const int64_t side = scheme->route == GW_FFT_TILES ? scheme->blocks.size[GW_X] : 0;
    int64_t room = side, count = side;
    for (int i = 0; i < scheme->passes; i++)
        room += scheme->pass[i].length;
    double *table;
    GW_TRY(gw_table_allocate(2 * room, &table));
    write_roots(table, side, 1, side);
    for (int i = 0; i < scheme->passes; i++)
        count = add_pass_roots(&scheme->pass[i], table, count);
    const gw_status status = gw_table_upload(job, &scheme->roots, scheme->real, table, 2 * count);
    free(table);
    return status;
}

/* Queues the taps times `scale`, between two margins of zeros. A problem without taps has ones. */
static gw_status upload_taps(const gw_job *job, const gw_correlation *problem, double scale,
                             int64_t margin, gw_dtype real, gw_buffer *buffer) {
    const int64_t *size = problem->kernel_size, count = (int64_t)gw_cell_count(1, size);
    if (problem->bank.taps)
        return gw_bank_pack(job, problem,
                            &(gw_packing){size[GW_Y], size[GW_X], size[GW_X], margin, scale, real},
                            buffer);
    const double *taps = problem->taps;
    double *table;
    GW_TRY(gw_table_allocate(count + 2 * margin, &table));
    for (int64_t i = 0; i < count; i++)
        table[margin + i] = taps ? scale * taps[i] : 1;
    const gw_status status = gw_table_upload(job, buffer, real, table, count + 2 * margin);
    free(table);
    return status;
}

/* Shares the blocks evenly among batches of at most `most` bytes, and returns a batch's bytes. */
static int64_t choose_batch(const gw_correlation *problem, int64_t most, gw_fft_scheme *scheme) {
    const int64_t blocks = problem->layers * gw_tiling_count(&scheme->blocks.tiling);
    const int64_t bytes = scheme->passes > 1 ? block_bytes(scheme) : 0;
    scheme->batch = gw_divide_up(blocks, bytes ? gw_divide_up(blocks, gw_max(most / bytes, 1)) : 1);
    return scheme->batch * bytes;
}

/* Settles for smaller batches if memory is short. The redo and the spread's maps use the same
 * workspace. */
static gw_status reserve_workspace(const gw_job *job, const gw_correlation *problem,
                                   gw_fft_plan *plan) {
    const int64_t maps = problem->weighting.interpolate ? 0 : gw_spread_bytes(problem);
    for (int64_t most = workspace_bytes(&plan->usual);; most /= 4) {
        const int64_t usual = choose_batch(problem, most, &plan->usual);
        const int64_t bytes =
            gw_max(gw_max(usual, maps), choose_batch(problem, usual, &plan->redo));
        const gw_status status = gw_buffer_reserve(job, &plan->workspace, bytes, 1);
        if (status != GW_ERROR_MEMORY || most <= block_bytes(&plan->usual) || !usual)
            return status;
    }
}

static gw_status run_batch(const gw_job *job, const gw_fft_plan *plan, const gw_fft_scheme *scheme,
                           const gw_blocks *blocks, const gw_operands *operands,
                           const gw_batch *batch) {
    if (scheme->route == GW_FFT_TILES)
        return gw_tiles_launch(job, blocks, operands, batch, &plan->contrast);
    for (int i = 0; i < scheme->passes; i++) {
        const gw_pass *pass = &scheme->pass[i];
        if (scheme->route == GW_FFT_LIBRARY && pass->scatters) {
            gw_probe_launched(job->probe, GW_LIBRARY_NAME);
            GW_TRY(gw_cufft_run(job, plan->library, batch->workspace, false));
            if (batch->keeps)
                return gw_cuda_move(job->call.stream, batch->spectrum, batch->workspace,
                                    block_bytes(scheme));
            GW_TRY(gw_multiply_launch(job, blocks, batch));
            GW_TRY(gw_cufft_run(job, plan->library, batch->workspace, true));
        }
        GW_TRY(gw_pass_launch(job, scheme->real, pass, blocks, operands, batch, &plan->contrast));
        if (batch->keeps && pass->multiplies)
            break;
    }
    return GW_OK;
}

static gw_batch batch_of(const gw_fft_plan *plan, const gw_fft_scheme *scheme) {
    return (gw_batch){.workspace = plan->workspace.data,
                      .roots = scheme->roots.data,
                      .spectrum = scheme->spectrum.data,
                      .box_spectrum = plan->box_spectrum.data};
}

/* Transforms one block whose first tile holds the taps. They repeat along the axes that are not
 * transformed. */
static gw_status make_spectrum(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan,
                               const gw_fft_scheme *scheme, gw_buffer *spectrum) {
    if (!spectrum->data) {
        GW_TRY(gw_buffer_reserve(job, spectrum, block_bytes(scheme), 1));
        /* The kernels that write it also read it, for a product that is not used. */
        GW_TRY(gw_cuda_zero(job->call.stream, spectrum->data, spectrum->bytes));
    }
    /* Room for either type, since the redo's taps follow those in use. */
    GW_TRY(gw_buffer_reserve(job, &plan->unshrunk,
                             (int64_t)gw_cell_count(1, problem->kernel_size) + 1, sizeof(double)));
    GW_TRY(upload_taps(job, problem, 1, 0, scheme->real, &plan->unshrunk));

    gw_blocks blocks = scheme->blocks;
    gw_operands operands = {
        .arrays.input = gw_stack_dense(plan->unshrunk.data, scheme->real, 1, problem->kernel_size)};
    gw_stack *input = &operands.arrays.input;
    for (int axis = 0; axis < 3; axis++) {
        const bool repeats = problem->kernel_size[axis] == 1;
        operands.padding.reach[axis] = input->size[axis] =
            repeats ? blocks.size[axis] : input->size[axis];
        input->stride[axis] = repeats ? 0 : input->stride[axis];
        operands.padding.border.rule[axis] = GW_BOUNDARY_CONSTANT;
        blocks.apart[axis] = blocks.size[axis];
    }
    operands.sums = operands.arrays.output =
        gw_stack_dense(NULL, scheme->real, 1, (int64_t[]){0, 0, 0});
    gw_batch batch = batch_of(plan, scheme);
    batch.count = 1;
    batch.spectrum = spectrum->data;
    batch.keeps = true;
    return run_batch(job, plan, scheme, &blocks, &operands, &batch);
}

static gw_status plan_library(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan) {
    int first = GW_Z;
    while (problem->kernel_size[first] == 1)
        first++;
    /* cuFFT always transforms a whole batch, the blocks not in use included. */
    GW_TRY(gw_cuda_zero(job->call.stream, plan->workspace.data, plan->workspace.bytes));
    return gw_cufft_create(job, GW_FLOAT64, 3 - first, plan->usual.blocks.size + first,
                           plan->usual.batch, &plan->library);
}

/* Any box holds a whole bin, unless the kernel is tiny. Tiles find their sky in them too, so there
 * they are short, and no wider than the kernel's core. */
static gw_tiling choose_bins(const gw_correlation *problem, bool tiles) {
    const double core = gw_kernel_core(&problem->norms, problem->kernel_size);
    int64_t padded[3], step[3];
    for (int axis = 0; axis < 3; axis++) {
        const int64_t taps = problem->kernel_size[axis];
        const int64_t most = tiles ? gw_clamp((int64_t)(core * (double)taps), 4, 16) : taps;
        padded[axis] = problem->output_size[axis] + taps - 1;
        step[axis] = taps == 1 ? 1 : gw_clamp((taps + 1) / 3, 2, most);
    }
    return gw_tiling_make(padded, step);
}

/* Whether the kernel is sure to hold such a segment, and its core half of that. */
static bool has_long_segments(const gw_correlation *problem, bool tiles) {
    const double core = gw_kernel_core(&problem->norms, problem->kernel_size);
    return fmin(2 * core, 1) * (double)problem->kernel_size[tiles ? GW_Y : GW_X] >=
           (tiles ? 25 : 31);
}

static gw_status reserve_findings(const gw_job *job, gw_fft_plan *plan) {
    if (!plan->findings.data)
        GW_TRY(gw_buffer_fill(job, &plan->findings, &(gw_findings){0}, sizeof(gw_findings)));
    plan->contrast.findings = plan->findings.data;
    return GW_OK;
}

static gw_status plan_contrast(const gw_job *job, const gw_correlation *problem,
                               gw_fft_plan *plan) {
    const bool tiles = plan->usual.route == GW_FFT_TILES;
    const int64_t *size = problem->kernel_size, count = (int64_t)gw_cell_count(1, size);
    const int64_t margin = tiles ? (GW_TILE_BAND - 1) * size[GW_X] : 0;
    const int exponent = gw_headroom_exponent(problem->norms.sum);
    gw_contrast *contrast = &plan->contrast;
    /* A transform's values grow by at most the number of its points. */
    const double room = tiles ? FLT_MAX / (4.0 * GW_LARGE_TILE * GW_LARGE_TILE) : DBL_MAX / 0x1p64;
    *contrast = (gw_contrast){.kernel_size = {size[GW_Z], size[GW_Y], size[GW_X]},
                              .bins = choose_bins(problem, tiles),
                              .long_segments = has_long_segments(problem, tiles),
                              .norm = problem->norms.sum,
                              .ceiling = room / fmax(problem->norms.sum, 1),
                              .headroom_exponent = exponent,
                              .shrink = ldexp(1, -exponent),
                              .outputs = gw_tiling_make(problem->output_size, (int64_t[]){1, 1, 1}),
                              .seeks_gap = !problem->deconvolving,
                              .surveyed = plan->usual.route == GW_FFT_LIBRARY};
    GW_TRY(upload_taps(job, problem, contrast->shrink, margin, tiles ? GW_FLOAT32 : GW_FLOAT64,
                       &plan->taps));
    contrast->taps = (const float *)plan->taps.data + margin;
    if (tiles)
        return GW_OK;
    GW_TRY(gw_buffer_reserve(job, &plan->total, 1, sizeof(double)));
    GW_TRY(gw_bank_sum(job, plan->taps.data, 1, count, plan->total.data));
    contrast->total = plan->total.data;
    GW_TRY(reserve_findings(job, plan));
    GW_TRY(gw_buffer_reserve(job, &plan->peaks, problem->layers * gw_tiling_count(&contrast->bins),
                             sizeof *contrast->peaks));
    contrast->peaks = plan->peaks.data;
    return GW_OK;
}

/* All that does not depend on the taps' values. */
static gw_status set_up(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan) {
    gw_fft_scheme *usual = &plan->usual;
    if (isinf(gw_fft_design(job, problem, usual)) ||
        (usual->route == GW_FFT_PASSES && isinf(gw_fft_design_redo(job, problem, &plan->redo))))
        return GW_FAIL(GW_ERROR_DEVICE, "the GPU has too little shared memory for method fft");
    if (usual->route != GW_FFT_TILES)
        GW_TRY(reserve_workspace(job, problem, plan));
    if (usual->route == GW_FFT_LIBRARY)
        GW_TRY(plan_library(job, problem, plan));
    if (usual->route == GW_FFT_PASSES)
        GW_TRY(upload_roots(job, &plan->redo));
    return upload_roots(job, usual);
}

gw_status gw_fft_create(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan) {
    gw_fft_scheme *usual = &plan->usual;
    if (!usual->spectrum.data)
        GW_TRY(set_up(job, problem, plan));
    gw_correlation banked = *problem;
    if (usual->route != GW_FFT_TILES && !problem->bank.taps) /* a large kernel crosses once */
        GW_TRY(gw_bank_send(job, problem, &plan->sent, &banked.bank));
    problem = &banked;
    GW_TRY(plan_contrast(job, problem, plan));
    GW_TRY(make_spectrum(job, problem, plan, usual, &usual->spectrum));
    if (usual->route == GW_FFT_PASSES)
        return make_spectrum(job, problem, plan, &plan->redo, &plan->redo.spectrum);
    if (usual->route != GW_FFT_TILES || problem->weighting.interpolate || plan->box_spectrum.data)
        return GW_OK;
    gw_correlation box = *problem;
    box.taps = box.bank.taps = NULL;
    return make_spectrum(job, &box, plan, usual, &plan->box_spectrum);
}

gw_status gw_fft_create_whole(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan,
                              gw_fft_scheme *scheme) {
    GW_TRY(gw_buffer_reserve(job, &plan->workspace, problem->layers, block_bytes(scheme)));
    GW_TRY(reserve_findings(job, plan));
    plan->contrast.long_segments = has_long_segments(problem, false);
    GW_TRY(upload_roots(job, scheme));
    return make_spectrum(job, problem, plan, scheme, &scheme->spectrum);
}

static gw_status run_round(const gw_job *job, const gw_fft_plan *plan, const gw_fft_scheme *scheme,
                           const gw_operands *operands, gw_round round) {
    gw_blocks blocks = scheme->blocks;
    blocks.tiling.z_fastest = gw_stack_fast_axis(&operands->arrays.input) == GW_Z;
    blocks.colours = gw_divisor_make(gw_stack_colours(&operands->arrays.input));
    const int64_t count = operands->arrays.input.layers * gw_tiling_count(&blocks.tiling);
    gw_batch batch = batch_of(plan, scheme);
    batch.round = round;
    batch.count = count;
    if (scheme == &plan->redo)
        return gw_redo_launch(job, plan, &blocks, operands, &batch);
    for (; batch.first < count; batch.first += batch.count) {
        if (scheme->route != GW_FFT_TILES)
            batch.count = gw_min(scheme->batch, count - batch.first);
        GW_TRY(run_batch(job, plan, scheme, &blocks, operands, &batch));
    }
    return GW_OK;
}

gw_status gw_fft_run(const gw_job *job, const gw_fft_plan *plan, const gw_correlation *problem,
                     const gw_operands *operands) {
    const gw_weighting *weighting = &operands->weighting;
    if (plan->usual.route == GW_FFT_TILES)
        return run_round(job, plan, &plan->usual, operands,
                         weighting->masked ? GW_ROUND_VALUES : GW_ROUND_PLAIN);
    const bool finite =
        operands->arrays.observed.data || (!gw_dtype_is_float(operands->arrays.input.dtype) &&
                                           gw_fill_is_finite(&operands->padding.border));
    const gw_round first = finite && !weighting->masked ? GW_ROUND_PLAIN : GW_ROUND_VALUES;
    if (plan->contrast.surveyed)
        GW_TRY(gw_survey_launch(job, operands, &plan->contrast));
    GW_TRY(run_round(job, plan, &plan->usual, operands, first));
    if (weighting->masked || (weighting->interpolate && !finite))
        GW_TRY(run_round(job, plan, &plan->usual, operands, GW_ROUND_WEIGHTS));
    GW_TRY(run_round(job, plan, &plan->redo, operands, first));
    if (!weighting->interpolate && !finite)
        GW_TRY(gw_spread(job, problem, operands, plan->workspace.data));
    return GW_OK;
}

/* The addresses of a plan's buffers. */
#define BUFFERS_OF(plan)                                                                           \
    {                                                                                              \
        &(plan)->usual.roots, &(plan)->usual.spectrum, &(plan)->redo.roots,                        \
            &(plan)->redo.spectrum, &(plan)->workspace, &(plan)->box_spectrum, &(plan)->taps,      \
            &(plan)->total, &(plan)->sent, &(plan)->unshrunk, &(plan)->findings, &(plan)->peaks    \
    }

size_t gw_fft_bytes(const gw_fft_plan *plan) {
    const gw_buffer *buffers[] = BUFFERS_OF(plan);
    size_t bytes = gw_cufft_bytes(plan->library);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        bytes += buffers[i]->bytes;
    return bytes;
}

void gw_fft_release(gw_fft_plan *plan) {
    gw_buffer *buffers[] = BUFFERS_OF(plan);
    gw_cufft_destroy(plan->library);
    for (int i = 0; i < GW_COUNT_OF(buffers); i++)
        gw_buffer_release(buffers[i]);
}
