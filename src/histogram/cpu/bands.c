/* Equalizes a layer whose sorted keys would not fit in memory, still exactly. Counts of the keys'
 * leading digits cut their range into bands that do fit. For each band, one pass over the layer
 * gathers its keys to be sorted, and another stores the shares of the cells that lie in it. */
#include "histogram/cpu/cpu.h"

enum {
    DIGIT_BITS = 12,
    DIGITS = 1 << DIGIT_BITS,
    MOST_DEPTH = (64 + DIGIT_BITS - 1) / DIGIT_BITS
};

typedef struct banding banding;

/* The cells of a segment whose keys lie in the pass's range. */
typedef struct chosen {
    int count;
    uint16_t x[GW_SEGMENT];
    uint64_t key[GW_SEGMENT];
} chosen;

typedef void visitor(banding *work, const gw_segment *segment, const chosen *cells, int worker);

struct banding {
    gw_job *job;
    gw_scan read, written;
    gw_curves curves; /* of the band in hand */
    const gw_buffer *room;
    int key_bytes;
    int64_t capacity;
    uint64_t last_key; /* that of NaN, of masked cells, and of an integer type's greatest value */
    int64_t valid;
    int64_t *counters; /* (threads, DIGITS) */

    /* The band in hand starts at `low`. `at_top` more cells have its last key. */
    uint64_t low;
    int64_t below, within, at_top;

    /* The pass in hand. */
    const gw_scan *scan;
    visitor *visit;
    uint64_t first, last;
    int shift;
    int64_t tally;
};

static uint64_t key_at(const void *keys, int key_bytes, int64_t i) {
    return key_bytes == 8 ? ((const uint64_t *)keys)[i] : ((const uint32_t *)keys)[i];
}

static void pass_task(void *data, int64_t index, int worker) {
    banding *work = data;
    const gw_scan *scan = work->scan;
    const int64_t each = gw_task_segments(scan, GW_TASK_CELLS / 2);
    const uint64_t first = work->first, span = work->last - first;
    _Alignas(GW_LINE_BYTES) uint64_t keys[GW_SEGMENT];
    chosen cells;
    for (int64_t i = index * each; i < gw_min((index + 1) * each, scan->layer_segments); i++) {
        const gw_segment segment = gw_scan_segment(scan, 0, i);
        const int valid = gw_kernels_for_order(work->job, scan)->gather(scan, &segment, keys);
        int count = 0;
        for (int x = 0; x < segment.count; x++) {
            const uint64_t key = cells.key[count] = key_at(keys, work->key_bytes, x);
            cells.x[count] = (uint16_t)x;
            count += key - first <= span;
        }
        cells.count = count;
        work->visit(work, &segment, &cells, worker);
        if (work->valid < 0)
            __atomic_fetch_add(&work->tally, valid, __ATOMIC_RELAXED);
    }
}

static gw_status run_pass(banding *work, const gw_scan *scan, visitor *visit, uint64_t first,
                          uint64_t last) {
    work->scan = scan;
    work->visit = visit;
    work->first = first;
    work->last = last;
    work->tally = 0;
    return gw_parallel_for(
        work->job, gw_divide_up(scan->layer_segments, gw_task_segments(scan, GW_TASK_CELLS / 2)),
        pass_task, work);
}

/* ---- One band ---- */

static void keep_keys(banding *work, const gw_segment *segment, const chosen *cells, int worker) {
    const int64_t start = __atomic_fetch_add(&work->tally, cells->count, __ATOMIC_RELAXED);
    (void)segment, (void)worker;
    /* There are no more than were counted, unless the input is changing. */
    for (int64_t i = 0; i < gw_min(cells->count, work->within - start); i++) {
        if (work->key_bytes == 8)
            ((uint64_t *)work->room->data)[start + i] = cells->key[i];
        else
            ((uint32_t *)work->room->data)[start + i] = (uint32_t)cells->key[i];
    }
}

/* All the searches take each step together, so that their loads overlap. */
static void store_shares(banding *work, const gw_segment *segment, const chosen *cells,
                         int worker) {
    const gw_operand *output = &work->written.of[GW_PAIRED];
    const bool last_is_nan = gw_dtype_is_float(work->curves.dtype);
    int64_t ranks[GW_SEGMENT];
    (void)worker;
    memset(ranks, 0, cells->count * sizeof *ranks);
    for (int64_t left = work->within; left > 0; left /= 2) {
        const int64_t step = left - left / 2;
        for (int i = 0; i < cells->count; i++)
            ranks[i] += step & -(int64_t)(key_at(work->curves.sorted, work->key_bytes,
                                                 ranks[i] + step - 1) <= cells->key[i]);
    }
    for (int i = 0; i < cells->count; i++) {
        const bool is_last = cells->key[i] == work->last_key;
        const int64_t rank =
            is_last ? work->valid
                    : work->below + ranks[i] + (cells->key[i] == work->last ? work->at_top : 0);
        const double share = (double)rank / (double)work->valid * work->curves.white;
        gw_store_double(segment->at[GW_PAIRED] + cells->x[i] * output->step, output->dtype,
                        output->swapped, is_last && last_is_nan ? NAN : share);
    }
}

static gw_status finish_band(banding *work, uint64_t last, int64_t at_top) {
    const bool apart = at_top > 0 || last == work->last_key;
    work->curves.entries = work->within;
    work->at_top = at_top;
    if (work->within > 0) {
        GW_TRY(run_pass(work, &work->read, keep_keys, work->low, last - apart));
        GW_TRY(gw_cpu_sort_keys(work->job, &work->read, work->room, &work->curves));
    }
    GW_TRY(run_pass(work, &work->written, store_shares, work->low, last));
    work->low = last + 1;
    work->below += work->within + at_top;
    work->within = 0;
    return GW_OK;
}

/* ---- Cutting ---- */

static void count_digits(banding *work, const gw_segment *segment, const chosen *cells,
                         int worker) {
    int64_t *counters = work->counters + worker * DIGITS;
    (void)segment;
    for (int i = 0; i < cells->count; i++)
        counters[(cells->key[i] - work->first) >> work->shift] += cells->key[i] != work->last_key;
}

/* Adds the 2^bits keys from `first` to the bands. `counts` has room for every depth from here. */
static gw_status cut(banding *work, const gw_job *whole, uint64_t first, int bits,
                     int64_t *counts) {
    const int shift = work->shift = (int)gw_max(bits - DIGIT_BITS, 0), threads = whole->threads;
    memset(work->counters, 0, sizeof *counts * threads * DIGITS);
    GW_TRY(run_pass(work, &work->read, count_digits, first, first + (UINT64_MAX >> (64 - bits))));
    work->valid = work->valid < 0 ? work->tally : work->valid;
    memset(counts, 0, DIGITS * sizeof *counts);
    for (int i = 0; i < threads * DIGITS; i++)
        counts[i % DIGITS] += work->counters[i];
    for (int digit = 0; digit < 1 << (bits - shift); digit++) {
        const uint64_t key = first + ((uint64_t)digit << shift);
        const double done = (double)work->below / (double)gw_max(work->valid, 1);
        work->job->progress_from = work->job->progress_to =
            whole->progress_from + done * (whole->progress_to - whole->progress_from);
        if (counts[digit] > work->capacity) {
            GW_TRY(shift ? cut(work, whole, key, shift, counts + DIGITS)
                         : finish_band(work, key, counts[digit]));
            continue;
        }
        if (work->within + counts[digit] > work->capacity)
            GW_TRY(finish_band(work, key - 1, 0));
        work->within += counts[digit];
    }
    return GW_OK;
}

gw_status gw_cpu_equalize_in_bands(gw_job *job, const gw_scan *read, const gw_scan *written,
                                   const gw_curves *curves, const gw_buffer *room,
                                   gw_buffer *scratch) {
    GW_TRY(gw_buffer_reserve(job, scratch, job->threads + MOST_DEPTH, DIGITS * sizeof(int64_t)));
    const int key_bytes = gw_sort_key_bytes(curves->dtype);
    gw_job stage = *job;
    banding work = {&stage,
                    gw_scan_cut(read, GW_SEGMENT),
                    gw_scan_cut(written, GW_SEGMENT),
                    *curves,
                    room,
                    key_bytes,
                    .capacity = curves->entries,
                    .last_key = UINT64_MAX >> (64 - 8 * key_bytes),
                    .valid = -1,
                    .counters = scratch->data};
    stage.progress_to = stage.progress_from;
    GW_TRY(cut(&work, job, 0, 8 * key_bytes, work.counters + job->threads * DIGITS));
    GW_TRY(finish_band(&work, work.last_key, 0));
    job->reported_at = stage.reported_at;
    return GW_OK;
}
