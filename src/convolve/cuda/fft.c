/* The FFT method's tables, workspace and runs. */
#include "convolve/cuda/fft.h"

#include "cuda/runtime.h"

/* Blocks go through the workspace in batches of at most this size, or one by one. */
static const int64_t WORKSPACE_BYTES = (int64_t)1 << 30;

static int64_t block_bytes(const gw_fft_plan *plan, gw_dtype real) {
    return (int64_t)gw_cell_count(2 * (int64_t)gw_element_size(real), plan->blocks.size);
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

static gw_status upload_roots(const gw_job *job, gw_dtype real, gw_fft_plan *plan) {
    const int64_t side = plan->route == GW_FFT_TILES ? plan->blocks.size[GW_X] : 0;
    int64_t room = side, count = side;
    for (int i = 0; i < plan->passes; i++)
        room += plan->pass[i].length;
    double *table;
    GW_TRY(gw_table_allocate(2 * room, &table));
    write_roots(table, side, 1, side);
    for (int i = 0; i < plan->passes; i++)
        count = add_pass_roots(&plan->pass[i], table, count);
    const gw_status status = gw_table_upload(job, &plan->roots, real, table, 2 * count);
    free(table);
    return status;
}

/* Settles for smaller batches if memory is short. The spread's maps use the same workspace. */
static gw_status reserve_workspace(const gw_job *job, const gw_correlation *problem,
                                   gw_fft_plan *plan) {
    const int64_t blocks = problem->layers * gw_tiling_count(&plan->blocks.tiling);
    const int64_t bytes = plan->passes > 1 ? block_bytes(plan, problem->real) : 0;
    const int64_t maps = problem->weighting.interpolate ? 0 : gw_spread_bytes(problem);
    for (int64_t most = WORKSPACE_BYTES;; most /= 4) {
        const int64_t batches = bytes ? gw_divide_up(blocks, gw_max(most / bytes, 1)) : 1;
        plan->batch = gw_divide_up(blocks, batches);
        const gw_status status =
            gw_buffer_reserve(job, &plan->workspace, gw_max(plan->batch * bytes, maps), 1);
        if (status != GW_ERROR_MEMORY || most <= bytes || !bytes)
            return status;
    }
}

static gw_status run_batch(const gw_job *job, const gw_fft_plan *plan, gw_dtype real,
                           const gw_blocks *blocks, const gw_operands *operands,
                           const gw_batch *batch) {
    if (plan->route == GW_FFT_TILES)
        return gw_tiles_launch(job, blocks, operands, batch);
    for (int i = 0; i < plan->passes; i++) {
        const gw_pass *pass = &plan->pass[i];
        if (plan->route == GW_FFT_LIBRARY && pass->scatters) {
            GW_TRY(gw_cufft_run(job, plan->library, batch->workspace, false));
            if (batch->keeps)
                return gw_cuda_move(job->call.stream, batch->spectrum, batch->workspace,
                                    block_bytes(plan, real));
            GW_TRY(gw_multiply_launch(job, real, blocks, batch));
            GW_TRY(gw_cufft_run(job, plan->library, batch->workspace, true));
        }
        GW_TRY(gw_pass_launch(job, real, pass, blocks, operands, batch));
        if (batch->keeps && pass->multiplies)
            break;
    }
    return GW_OK;
}

static gw_batch batch_of(const gw_fft_plan *plan) {
    return (gw_batch){.workspace = plan->workspace.data,
                      .roots = plan->roots.data,
                      .spectrum = plan->spectrum.data,
                      .box_spectrum = plan->box_spectrum.data};
}

/* Transforms one block whose first tile holds the taps, or ones if `taps` is NULL, and waits. They
 * repeat along the axes that are not transformed. */
static gw_status make_spectrum(const gw_job *job, const gw_correlation *problem,
                               const gw_fft_plan *plan, const double *taps, gw_buffer *spectrum) {
    const double one = 1;
    const int64_t count = taps ? (int64_t)gw_cell_count(1, problem->kernel_size) : 1;
    gw_buffer uploaded = {0};
    GW_TRY(gw_buffer_reserve(job, spectrum, block_bytes(plan, problem->real), 1));
    /* The kernels that write it also read it, for a product that is not used. */
    GW_TRY(gw_cuda_zero(job->call.stream, spectrum->data, spectrum->bytes));
    gw_status status =
        gw_buffer_fill(job, &uploaded, taps ? taps : &one, count * (int64_t)sizeof one);

    gw_blocks blocks = plan->blocks;
    gw_operands operands = {.arrays.input =
                                gw_stack_dense(uploaded.data, GW_FLOAT64, 1, problem->kernel_size)};
    gw_stack *input = &operands.arrays.input;
    for (int axis = 0; axis < 3; axis++) {
        const bool repeats = problem->kernel_size[axis] == 1;
        operands.padding.reach[axis] = input->size[axis] =
            repeats ? blocks.size[axis] : input->size[axis];
        input->stride[axis] = repeats || !taps ? 0 : input->stride[axis];
        operands.padding.border.rule[axis] = GW_BOUNDARY_CONSTANT;
        blocks.apart[axis] = blocks.size[axis];
    }
    operands.sums = operands.arrays.output =
        gw_stack_dense(NULL, problem->real, 1, (int64_t[]){0, 0, 0});
    gw_batch batch = batch_of(plan);
    batch.count = 1;
    batch.spectrum = spectrum->data;
    batch.keeps = true;
    if (status == GW_OK)
        status = run_batch(job, plan, problem->real, &blocks, &operands, &batch);
    if (status == GW_OK)
        status = gw_cuda_wait(job->call.stream);
    gw_buffer_release(&uploaded);
    return status;
}

static gw_status plan_library(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan) {
    int first = GW_Z;
    while (problem->kernel_size[first] == 1)
        first++;
    /* cuFFT always transforms a whole batch, the blocks not in use included. */
    GW_TRY(gw_cuda_zero(job->call.stream, plan->workspace.data, plan->workspace.bytes));
    return gw_cufft_create(job, problem->real, 3 - first, plan->blocks.size + first, plan->batch,
                           &plan->library);
}

gw_status gw_fft_create(const gw_job *job, const gw_correlation *problem, gw_fft_plan *plan) {
    if (isinf(gw_fft_design(job, problem, plan)))
        return GW_FAIL(GW_ERROR_DEVICE, "the GPU has too little shared memory for method fft");
    GW_TRY(upload_roots(job, problem->real, plan));
    if (plan->route != GW_FFT_TILES)
        GW_TRY(reserve_workspace(job, problem, plan));
    else if (!problem->weighting.interpolate)
        GW_TRY(make_spectrum(job, problem, plan, NULL, &plan->box_spectrum));
    if (plan->route == GW_FFT_LIBRARY)
        GW_TRY(plan_library(job, problem, plan));
    return make_spectrum(job, problem, plan, problem->taps, &plan->spectrum);
}

static gw_status run_round(const gw_job *job, const gw_fft_plan *plan, gw_dtype real,
                           const gw_operands *operands, gw_round round) {
    gw_blocks blocks = plan->blocks;
    blocks.tiling.z_fastest = gw_stack_fast_axis(&operands->arrays.input) == GW_Z;
    const int64_t count = operands->arrays.input.layers * gw_tiling_count(&blocks.tiling);
    gw_batch batch = batch_of(plan);
    batch.round = round;
    for (; batch.first < count; batch.first += batch.count) {
        batch.count =
            plan->route == GW_FFT_TILES ? count : gw_min(plan->batch, count - batch.first);
        GW_TRY(run_batch(job, plan, real, &blocks, operands, &batch));
    }
    return GW_OK;
}

gw_status gw_fft_run(const gw_job *job, const gw_fft_plan *plan, const gw_correlation *problem,
                     const gw_operands *operands) {
    const gw_weighting *weighting = &operands->weighting;
    if (plan->route == GW_FFT_TILES)
        return run_round(job, plan, problem->real, operands,
                         weighting->masked ? GW_ROUND_VALUES : GW_ROUND_PLAIN);
    const bool finite =
        operands->arrays.observed.data || (!gw_dtype_is_float(operands->arrays.input.dtype) &&
                                           gw_fill_is_finite(&operands->padding.border));
    GW_TRY(run_round(job, plan, problem->real, operands,
                     finite && !weighting->masked ? GW_ROUND_PLAIN : GW_ROUND_VALUES));
    if (weighting->masked || (weighting->interpolate && !finite))
        GW_TRY(run_round(job, plan, problem->real, operands, GW_ROUND_WEIGHTS));
    if (!weighting->interpolate && !finite)
        GW_TRY(gw_spread(job, problem, operands, plan->workspace.data));
    return GW_OK;
}

size_t gw_fft_bytes(const gw_fft_plan *plan) {
    return plan->workspace.bytes + plan->roots.bytes + plan->spectrum.bytes +
           plan->box_spectrum.bytes + gw_cufft_bytes(plan->library);
}

void gw_fft_release(gw_fft_plan *plan) {
    gw_cufft_destroy(plan->library);
    gw_buffer_release(&plan->workspace);
    gw_buffer_release(&plan->roots);
    gw_buffer_release(&plan->spectrum);
    gw_buffer_release(&plan->box_spectrum);
}
