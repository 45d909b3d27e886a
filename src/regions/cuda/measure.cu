/* Measuring on a GPU. Lanes lie along x, and each thread walks down its column, gathering the cells
 * of one label before it touches the record. The memory bounds large regions, and the rate of
 * atomic operations small ones. */
#include "regions/cuda/words.cuh"

enum {
    WALK = 64, /* cells of a thread; in a low plane, it takes several columns */
    COPIES = 64,
    SAMPLES = 4096,
    COPIED_BYTES = 4 << 20 /* of all copies: they stay in the L2 cache */
};

struct sweeping {
    gw_tally tally;
    int row_shift;            /* a warp's tile has 2^this rows */
    gw_divisor across, along; /* tiles of a plane */
};

/* A label is common if it comes twice among a warp's cells, which lie a golden ratio apart. */
static __global__ void __launch_bounds__(GW_WORD_THREADS)
    sample_kernel(GW_PARAMETER gw_tally tally) {
    const uint64_t cell = __umul64hi(gw_thread_item() * 0x9E3779B97F4A7C15ULL,
                                     tally.planes * tally.height * tally.width);
    const long long label = gw_row_of(&tally, gw_label_at(&tally, cell));
    if (__popc(__match_any_sync(GW_ALL_LANES, label)) > 1 && label > 0)
        *gw_common_word(&tally, label) = label;
}

template <gw_sweep SWEEP>
static __global__ void __launch_bounds__(GW_WORD_THREADS) sweep_kernel(GW_PARAMETER sweeping all) {
    const gw_tally &tally = all.tally;
    const int rows = 1 << all.row_shift, copy = (int)threadIdx.x % COPIES;
    int64_t plane = gw_thread_item() / GW_WARP;
    const int64_t left = gw_take_digit(plane, all.across) * (WALK >> all.row_shift) * GW_WARP +
                         threadIdx.x % GW_WARP;
    const int64_t top = gw_take_digit(plane, all.along) * rows;
    const int64_t right = gw_min(left + (WALK >> all.row_shift) * GW_WARP, tally.width);
    const int count = plane < tally.planes ? (int)gw_min(tally.height - top, rows) : 0;
    const int bytes = gw_cell_bytes(tally.value_dtype);
    gw_batch batch = gw_batch_begin(&tally, SWEEP, 0);
    for (int64_t x = left; x < right && count; x += GW_WARP) {
        int64_t cell = (plane * tally.height + top) * tally.width + x,
                ahead = gw_label_at(&tally, cell);
        for (int row = 0; row < count; row++, cell += tally.width) {
            const int64_t label = gw_row_of(&tally, ahead);
            ahead = row + 1 < count ? gw_label_at(&tally, cell + tally.width) : 0;
            if (label == 0)
                continue;
            const double value =
                bytes ? gw_load_double(tally.values + cell * bytes, tally.value_dtype, false) : 0;
            if (label != batch.label) {
                if (batch.label)
                    gw_batch_end(&tally, SWEEP, &batch, plane, copy, true);
                batch = gw_batch_begin(&tally, SWEEP, label);
            }
            gw_batch_add_run(&batch, top + row, x, 1);
            gw_batch_add_value(&batch, SWEEP, value,
                               gw_place_of(&tally, SWEEP, plane, top + row, x));
        }
    }
    if (batch.label)
        gw_batch_end(&tally, SWEEP, &batch, plane, copy, true);
}

static __global__ void __launch_bounds__(GW_WORD_THREADS)
    settle_kernel(GW_PARAMETER gw_tally tally, gw_sweep sweep) {
    if (gw_thread_item() < tally.count)
        gw_settle(&tally, sweep, gw_thread_item() + 1);
}

void gw_gpu_choose_copies(const gw_job *, gw_tally *tally) {
    const int64_t cells = tally->planes * tally->height * tally->width;
    tally->copies = cells > SAMPLES ? COPIES : 1;
    tally->only_common =
        cells > SAMPLES && tally->count * tally->record_words > COPIED_BYTES / (8 * COPIES);
}

gw_status gw_gpu_sweep(gw_job *job, const gw_tally *tally, gw_sweep sweep) {
    const int row_shift = gw_shift_for(gw_min(tally->height, WALK));
    const int64_t across = gw_divide_up(tally->width, (WALK >> row_shift) * GW_WARP);
    const int64_t along = gw_divide_up(tally->height, 1 << row_shift);
    const sweeping all = {*tally, row_shift, gw_divisor_make(gw_max(across, 1)),
                          gw_divisor_make(gw_max(along, 1))};
    if (sweep == GW_SWEEP_EXTENT)
        GW_TRY(gw_cuda_zero(job->call.stream, tally->words, gw_tally_bytes(tally)));
    if (sweep == GW_SWEEP_EXTENT && tally->only_common)
        GW_TRY(gw_launch_each(job, "sample of labels", sample_kernel, SAMPLES, *tally));
    GW_TRY(gw_launch_each(job, "sweep of labels",
                          sweep == GW_SWEEP_EXTENT   ? sweep_kernel<GW_SWEEP_EXTENT>
                          : sweep == GW_SWEEP_SUM    ? sweep_kernel<GW_SWEEP_SUM>
                          : sweep == GW_SWEEP_SPREAD ? sweep_kernel<GW_SWEEP_SPREAD>
                          : sweep == GW_SWEEP_MOMENT ? sweep_kernel<GW_SWEEP_MOMENT>
                                                     : sweep_kernel<GW_SWEEP_PLACE>,
                          tally->planes * along * across * GW_WARP, all));
    return gw_launch_each(job, "settling of labels", settle_kernel, tally->count, *tally, sweep);
}
