/* Brings taps to a GPU and into a method's table. The arrays are small, so launches bound it. */
#include "convolve/cells.h"
#include "convolve/cuda/bank.h"
#include "cuda/block_sum.cuh"
#include "cuda/tiling.cuh"

enum {
    THREADS = 256,
    PARCEL_WORDS = 1000 /* a kernel's arguments hold 4 KB */
};

/* ---- From the host ---- */

struct parcel {
    uint32_t words[PARCEL_WORDS];
};

static __global__ void post_kernel(GW_PARAMETER parcel sent, uint32_t *to, int count) {
    if (const int i = blockIdx.x * blockDim.x + threadIdx.x; i < count)
        to[i] = sent.words[i];
}

bool gw_cuda_is_recording(const gw_job *job) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    return gw_cuda_check(cudaStreamIsCapturing((cudaStream_t)job->call.stream, &capture),
                         "cudaStreamIsCapturing") != GW_OK ||
           capture != cudaStreamCaptureStatusNone;
}

/* The driver stages pageable memory before a copy returns. A graph would keep only its address, so
 * there the words travel as arguments. */
gw_status gw_cuda_post(const gw_job *job, void *to, const void *from, size_t bytes) {
    if (!gw_cuda_is_recording(job))
        return gw_cuda_move(job->call.stream, to, from, bytes);
    parcel sent = {};
    for (int64_t done = 0, words = bytes / sizeof(uint32_t); done < words; done += PARCEL_WORDS) {
        const int count = (int)gw_min(words - done, PARCEL_WORDS);
        memcpy(sent.words, (const uint32_t *)from + done, count * sizeof(uint32_t));
        GW_TRY(gw_launch(job, "posting taps", post_kernel, (unsigned)gw_divide_up(count, GW_WARP),
                         GW_WARP, 0, sent, (uint32_t *)to + done, count));
    }
    return GW_OK;
}

gw_status gw_bank_send(const gw_job *job, const gw_correlation *problem, gw_buffer *buffer,
                       gw_bank *bank) {
    const int64_t count = gw_box_cells(problem->kernel_size);
    GW_TRY(gw_buffer_reserve(job, buffer, count, sizeof(double)));
    *bank = {(const double *)buffer->data, 1, 1, false, false};
    return gw_cuda_post(job, buffer->data, problem->taps, count * sizeof(double));
}

/* ---- Sums ---- */

static __global__ void sum_kernel(const double *values, int64_t taps, double *sums) {
    const double *own = values + blockIdx.x * taps;
    const double sum = gw_block_sum(taps, [&](int64_t i) { return own[i]; });
    if (threadIdx.x == 0)
        sums[blockIdx.x] = sum;
}

gw_status gw_bank_sum(const gw_job *job, const double *values, int64_t kernels, int64_t taps,
                      double *sums) {
    return gw_launch(job, "summing taps", sum_kernel, (unsigned)kernels, gw_sum_threads(taps),
                     GW_SUM_BYTES, values, taps, sums);
}

/* ---- Packing ---- */

struct pack_order {
    gw_bank bank;
    gw_packing packing;
    int64_t height, width, taps, cells;          /* `cells` of all kernels, without the margins */
    gw_divisor pitch, rows, across, down, depth; /* the digits of a cell's place */
    const double *total;                         /* which weighting needs to be positive, or NULL */
    const double *sums;                          /* to divide by, or NULL */
};

GW_DEVICE double packed_tap(const pack_order &order, int64_t place) {
    int64_t x = gw_take_digit(place, order.pitch), y = gw_take_digit(place, order.rows);
    const bool gap = x >= order.packing.slice_width;
    x += gw_take_digit(place, order.across) * order.packing.slice_width;
    y += gw_take_digit(place, order.down) * order.packing.slice_height;
    const int64_t z = gw_take_digit(place, order.depth), kernel = place;
    if (gap || x >= order.width || y >= order.height)
        return 0;
    const int64_t i = (z * order.height + y) * order.width + x;
    double tap =
        order.bank.taps[kernel * order.taps + (order.bank.reversed ? order.taps - 1 - i : i)];
    tap = order.sums ? tap / order.sums[kernel] : tap;
    return isfinite(tap) && !(order.total && *order.total <= 0) ? tap * order.packing.scale : NAN;
}

static __global__ void pack_kernel(GW_PARAMETER pack_order order, void *table) {
    const int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x, place = i - order.packing.margin;
    if (place >= order.cells + order.packing.margin)
        return;
    const double tap = place >= 0 && place < order.cells ? packed_tap(order, place) : 0;
    if (order.packing.real == GW_FLOAT32)
        ((float *)table)[i] = (float)tap;
    else
        ((double *)table)[i] = tap;
}

gw_status gw_bank_pack(const gw_job *job, const gw_correlation *problem, const gw_packing *packing,
                       gw_buffer *table) {
    const gw_bank *bank = &problem->bank;
    const int64_t *size = problem->kernel_size;
    const int64_t across = gw_divide_up(size[GW_X], packing->slice_width);
    const int64_t down = gw_divide_up(size[GW_Y], packing->slice_height);
    pack_order order = {*bank,
                        *packing,
                        size[GW_Y],
                        size[GW_X],
                        gw_box_cells(size),
                        bank->kernels * size[GW_Z] * down * across * packing->slice_height *
                            packing->pitch,
                        gw_divisor_make(packing->pitch),
                        gw_divisor_make(packing->slice_height),
                        gw_divisor_make(across),
                        gw_divisor_make(down),
                        gw_divisor_make(size[GW_Z]),
                        problem->weighting.unit,
                        NULL};
    const int64_t cells = order.cells + 2 * packing->margin;
    const int64_t bytes = gw_round_up(cells * gw_element_size(packing->real), sizeof(double));
    GW_TRY(gw_buffer_reserve(job, table, bytes + bank->kernels * (int64_t)sizeof(double), 1));
    if (bank->normalize) { /* the sums follow the table */
        double *sums = (double *)((char *)table->data + bytes);
        GW_TRY(gw_bank_sum(job, bank->taps, bank->kernels, order.taps, sums));
        order.sums = sums;
    }
    return gw_launch(job, "packing taps", pack_kernel, (unsigned)gw_divide_up(cells, THREADS),
                     THREADS, 0, order, table->data);
}
