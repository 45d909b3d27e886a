/* Laying out a block's counters, and dividing the work among blocks. */
#include "histogram/cuda/counters.cuh"

enum {
    SMALL_LAYER_BYTES = 1 << 20,
    SMALL_LAYER_BLOCKS = 4, /* on a multiprocessor: three count while one folds */
    WAVE_BYTES = 2 << 20,   /* a block's share, above which more waves even out the finish */
    MOST_WAVES = 4,
    MOST_SLICES = 8,           /* beyond this, adding straight into the results is faster */
    COPIED_WORDS = 1 << 15,    /* no more copies than fill this: loads in flight need the L1 too */
    SYSTEM_SHARED_BYTES = 1024 /* what each further block on a multiprocessor costs */
};

static int size_of(const gw_scan *scan) {
    return gw_element_size(scan->of[GW_VALUES].dtype);
}

/* For counts, in each of so many blocks on a multiprocessor. */
static int64_t room_words(const gw_job *job, int blocks) {
    const size_t bytes =
        (job->gpu.shared_bytes + SYSTEM_SHARED_BYTES) / blocks - SYSTEM_SHARED_BYTES;
    return (int64_t)(bytes / sizeof(unsigned)) - GW_WARP;
}

/* Many channels have few copies; an odd pitch then keeps their equal values in different banks. */
static int indices_of(const gw_scan *scan, const gw_binning *binning) {
    return (size_of(scan) == 1 ? 256 : binning->keys) | (scan->channels > GW_MOST_COLOURS);
}

static int halves_of(const gw_scan *scan, const gw_binning *binning) {
    return size_of(scan) == 2 ? 1 << 15 : (binning->keys + 1) / 2;
}

int gw_counters_slices(const gw_job *job, const gw_scan *scan, const gw_binning *binning) {
    const int64_t needed = (int64_t)indices_of(scan, binning) * scan->channels;
    const bool mostly_folding = scan->rows * scan->length < needed / 4;
    if (scan->of[GW_PAIRED].data || mostly_folding)
        return -1;
    if (needed <= room_words(job, 1))
        return 0;
    const int64_t slices =
        gw_divide_up(halves_of(scan, binning), room_words(job, 1) - GW_WRAP_LIST_WORDS);
    return gw_is_narrow(binning) && scan->channels == 1 && slices <= MOST_SLICES ? (int)slices : -1;
}

static gw_counters lay_out_packed(const gw_job *job, const gw_scan *scan, const gw_binning *binning,
                                  int slices) {
    gw_counters counters = {};
    counters.copies = 1;
    counters.halves = halves_of(scan, binning);
    counters.slices = slices;
    counters.words = (int)gw_divide_up(counters.halves, slices);
    counters.threads = GW_COUNT_THREADS;
    const int64_t blocks = job->gpu.multiprocessors / slices;
    counters.block_segments = gw_min(gw_block_segments(scan, gw_max(blocks, 1), binning->keys),
                                     GW_PACKED_BLOCK_CELLS / scan->segment_cells);
    return counters;
}

static gw_counters lay_out_plain(const gw_job *job, const gw_scan *scan,
                                 const gw_binning *binning) {
    gw_counters counters = {};
    counters.indices = indices_of(scan, binning);
    counters.slices = 1;
    const int64_t needed = (int64_t)counters.indices * scan->channels;
    const int64_t cells = scan->rows * scan->length, bytes = cells * size_of(scan);
    int resident = bytes <= SMALL_LAYER_BYTES ? SMALL_LAYER_BLOCKS : 1;
    while (resident > 1 && needed > room_words(job, resident))
        resident /= 2;
    counters.threads = GW_COUNT_THREADS / resident;
    const int64_t blocks = job->gpu.multiprocessors * resident;
    const int64_t waves =
        gw_clamp(scan->layers * bytes / blocks / gw_max(WAVE_BYTES, 256 * needed), 1, MOST_WAVES);
    counters.block_segments = gw_block_segments(
        scan, blocks * waves, gw_max(needed, counters.threads / GW_WARP * scan->segment_cells));
    counters.copies =
        gw_choose_copies(needed, gw_min(room_words(job, resident), COPIED_WORDS),
                         gw_min(cells, counters.block_segments * scan->segment_cells));
    counters.words = (int)needed * counters.copies;
    return counters;
}

gw_status gw_counters_launch(const gw_job *job, const char *name, void (*kernel)(gw_counting),
                             const gw_scan *given, int segment_cells, const gw_binning *binning,
                             const gw_tallies *tallies) {
    const gw_scan scan = gw_scan_cut(given, segment_cells);
    const int slices = gw_counters_slices(job, &scan, binning);
    gw_counters counters =
        slices ? lay_out_packed(job, &scan, binning, slices) : lay_out_plain(job, &scan, binning);
    counters.clears = tallies->stale && slices <= 1 && binning->bins <= scan.rows * scan.length &&
                      counters.block_segments % scan.layer_segments == 0;
    if (tallies->stale && !counters.clears)
        GW_TRY(gw_cuda_clear(job, tallies));
    const bool swapped = scan.of[GW_VALUES].swapped;
    const unsigned first = size_of(&scan) == 4 ? (swapped ? 0x0123 : 0x3210)
                           : swapped           ? 0x4401
                                               : 0x4410;
    const gw_counting all = {scan,
                             *binning,
                             gw_placer<float>(*binning),
                             gw_placer<double>(*binning),
                             gw_order_of(scan.of[GW_VALUES].dtype, false),
                             *tallies,
                             counters,
                             {first, swapped ? 0x4423U : 0x4432U}};
    const dim3 grid(gw_block_count(&scan, counters.block_segments), counters.slices);
    const int words = counters.words + (slices ? (int)GW_WRAP_LIST_WORDS : (int)GW_WARP);
    return gw_launch(job, name, kernel, grid, counters.threads, words * sizeof(unsigned), all);
}
