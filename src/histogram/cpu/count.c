/* Counting on the CPU. Each worker keeps 32-bit counters for the layer it is in, and folds them
 * into the results when it moves on. Successive cells go to different copies of the counters, so
 * that a repeated value does not wait for its own last increment; interleaved channels are the same
 * thing with the copies kept apart. The rate of increments bounds the speed. */
#include "histogram/cpu/cpu.h"

enum {
    BYTE_COPIES = 8,
    BYTE_PITCH = 256 + 16,    /* counters; keeps the copies of a key from aliasing in the L1 */
    FOUR_COPY_KEYS = 1 << 11, /* beyond this, four copies would crowd the L1 cache, */
    TWO_COPY_KEYS = 1 << 14,  /* and two the L2 */
    CHANNEL_KEYS = 1 << 18,   /* of all channels together, unless they are colours: an L2 cache */
    WORD_CELLS = 1 << 18,     /* a worker's share of a layer that repays draining word counters */
    MOST_KEYS = 1 << 22,      /* beyond this, workers share the results rather than hold a copy */
    CELLS_PER_KEY = 2,        /* with fewer in a layer, folding would cost more than it saves */
    FOLD_KEYS = 1 << 12,      /* in one task of the last fold */
    MOST_PENDING = INT32_MAX  /* cells between folds, so that no counter overflows */
};

typedef struct worker_state {
    _Alignas(GW_LINE_BYTES) int64_t layer; /* that the counters hold */
    int64_t pending;                       /* cells in them */
    bool started;                          /* whether they have been zeroed */
} worker_state;

typedef struct counting {
    gw_scan scan;
    const gw_binning *binning;
    const gw_tallies *tallies;
    const gw_segment_kernels *kernels;
    bool by_byte; /* counters are indexed by plain bytes, not by keys */
    bool by_word; /* word counters come first, where the data suits them */
    int indices;  /* counters in use in one copy */
    int copies;   /* a multiple of the channels; 0 to count straight into the results */
    int64_t pitch, task_segments;
    bool whole_layers; /* no layer is shared between tasks */
    int threads;
    worker_state *workers;
    char *counters; /* for each worker: (copies, pitch), then any word counters */
    int64_t worker_bytes;
} counting;

static uint32_t *counters_of(const counting *work, int worker) {
    return (uint32_t *)(work->counters + worker * work->worker_bytes);
}

static gw_word_counters words_of(const counting *work, int worker) {
    uint32_t *totals = counters_of(work, worker);
    return (gw_word_counters){work->scan.channels,
                              (uint8_t *)(totals + work->copies * work->pitch),
                              totals,
                              work->pitch,
                              work->scan.of[GW_VALUES].swapped,
                              work->by_byte ? NULL : &work->binning->bits};
}

static void drain_task(void *data, int64_t index, int worker) {
    const counting *work = data;
    const gw_word_counters words = words_of(work, (int)index);
    (void)worker;
    if (work->by_word && work->workers[index].started)
        gw_drain_words(&words);
}

/* `alone` says that no other thread is adding to this layer, which saves a locked instruction. */
GW_INLINE void add_to_slot(const counting *work, int64_t layer, int slot, int64_t count,
                           bool alone) {
    int64_t *total = count ? gw_slot_address(work->tallies, layer, slot) : NULL;
    if (total && alone)
        *total += count;
    else if (total)
        __atomic_fetch_add(total, count, __ATOMIC_RELAXED);
}

/* Moves a worker's counters from `first` up to `end` into the results. */
static void fold(const counting *work, int worker, int first, int end) {
    const int channels = work->scan.channels;
    const bool alone = work->whole_layers && end - first == work->indices;
    uint32_t *counters = counters_of(work, worker);
    for (int copy = channels; copy < work->copies; copy++) {
        uint32_t *restrict from = counters + copy * work->pitch;
        uint32_t *restrict to = counters + copy % channels * work->pitch;
        for (int i = first; i < end; i++) {
            to[i] += from[i];
            from[i] = 0;
        }
    }
    for (int channel = 0; channel < channels; channel++, counters += work->pitch) {
        const int64_t layer = work->workers[worker].layer * channels + channel;
        int64_t sum = 0;
        int held = 0;
        for (int i = first; i < end; i++) {
            if (!counters[i])
                continue;
            const int key = work->by_byte ? gw_bits_key(&work->binning->bits, i) : i;
            const int slot = gw_key_slot(work->binning, key);
            if (slot != held) {
                add_to_slot(work, layer, held, sum, alone);
                held = slot;
                sum = 0;
            }
            sum += counters[i];
            counters[i] = 0;
        }
        add_to_slot(work, layer, held, sum, alone);
    }
}

/* Inlined with a constant number of copies. */
GW_INLINE void count_bytes(const uint8_t *bytes, int count, int copies, uint32_t *counters) {
    enum {
        TURN = 48 /* a multiple of 6 and 8 copies */
    };
    int x = 0;
    for (; x + TURN <= count; x += TURN) {
        __builtin_prefetch(bytes + x + GW_SEGMENT);
#pragma GCC unroll 48
        for (int i = 0; i < TURN; i++)
            counters[i % copies * BYTE_PITCH + bytes[x + i]]++;
    }
    for (; x < count; x++)
        counters[x % copies * BYTE_PITCH + bytes[x]]++;
}

/* Inlined with a constant period, 3 or 4. Meanwhile it fetches the segment that follows `cells`. */
GW_INLINE void count_keys(const counting *work, const uint32_t *keys, int count, int period,
                          const char *cells, uint32_t *counters) {
    enum {
        TURN = 12
    };
    const int64_t step = work->scan.of[GW_VALUES].step;
    uint32_t *copy[4];
    for (int i = 0; i < period; i++)
        copy[i] = counters + i % work->copies * work->pitch;
    int x = 0;
    for (; x + TURN <= count; x += TURN) {
        __builtin_prefetch(cells + (x + GW_SEGMENT) * step);
#pragma GCC unroll 12
        for (int i = 0; i < TURN; i++)
            copy[i % period][keys[x + i]]++;
    }
    for (; x < count; x++)
        counters[x % work->copies * work->pitch + keys[x]]++;
}

/* Any number of channels, with a copy of the counters for each. Inlined for bytes and for keys. */
GW_INLINE void count_channels(const counting *work, const void *indices, bool are_bytes, int count,
                              uint32_t *counters) {
    const int64_t channels = work->scan.channels, pitch = work->pitch;
    for (int64_t first = 0; first < count; first += channels) {
        uint32_t *copy = counters;
#pragma GCC unroll 4
        for (int64_t x = first; x < first + channels; x++, copy += pitch)
            copy[are_bytes ? ((const uint8_t *)indices)[x] : ((const uint32_t *)indices)[x]]++;
    }
}

static bool all_equal(const void *items, int count, size_t size) {
    return memcmp(items, (const char *)items + size, (count - 1) * size) == 0;
}

/* Whether the segment is a stretch of one value, as in a margin or a saturated area. */
static bool is_flat(const counting *work, const gw_segment *segment) {
    const gw_operand *values = &work->scan.of[GW_VALUES];
    return work->scan.channels == 1 && !segment->at[GW_MASK] &&
           (values->step == 0 || (values->step == gw_element_size(values->dtype) &&
                                  all_equal(segment->at[GW_VALUES], segment->count, values->step)));
}

static void count_segment(const counting *work, gw_segment segment, uint32_t *counters) {
    const int count = segment.count, channels = work->scan.channels;
    const bool flat = is_flat(work, &segment);
    if (work->by_byte) {
        const uint8_t *bytes = (const uint8_t *)segment.at[GW_VALUES];
        if (flat)
            counters[bytes[0]] += count;
        else if (channels > GW_MOST_COLOURS)
            count_channels(work, bytes, true, count, counters);
        else if (channels == 3)
            count_bytes(bytes, count, 6, counters);
        else
            count_bytes(bytes, count, BYTE_COPIES, counters);
        return;
    }
    _Alignas(GW_LINE_BYTES) uint32_t keys[GW_SEGMENT];
    segment.count = flat ? 1 : count;
    work->kernels->find_keys(&work->scan, &segment, work->binning, keys);
    if (channels == 1 && all_equal(keys, segment.count, sizeof *keys))
        counters[keys[0]] += count;
    else if (channels > GW_MOST_COLOURS)
        count_channels(work, keys, false, count, counters);
    else if (channels == 3)
        count_keys(work, keys, count, 3, segment.at[GW_VALUES], counters);
    else
        count_keys(work, keys, count, 4, segment.at[GW_VALUES], counters);
}

/* Takes what it counts off the front of the segment. */
static void count_words(const counting *work, int worker, gw_segment *segment) {
    const gw_word_counters words = words_of(work, worker);
    const int in_word = work->by_byte ? 2 : 1;
    const int counted = gw_count_words(&words, segment->at[GW_VALUES], segment->count / in_word);
    segment->at[GW_VALUES] += 2 * counted;
    segment->count -= in_word * counted;
}

static void count_into_results(const counting *work, const gw_segment *segment) {
    _Alignas(GW_LINE_BYTES) uint32_t keys[GW_SEGMENT];
    work->kernels->find_keys(&work->scan, segment, work->binning, keys);
    for (int x = 0, end; x < segment->count; x = end) {
        for (end = x + 1; end < segment->count && keys[end] == keys[x];)
            end++;
        if ((int)keys[x] != work->binning->keys)
            add_to_slot(work, segment->layer, gw_key_slot(work->binning, (int)keys[x]), end - x,
                        work->whole_layers);
    }
}

static void make_room(counting *work, int worker, const gw_segment *segment) {
    worker_state *state = &work->workers[worker];
    if (!state->started) {
        memset(counters_of(work, worker), 0, work->worker_bytes);
    } else if (state->layer != segment->layer || state->pending > MOST_PENDING) {
        drain_task(work, worker, worker);
        fold(work, worker, 0, work->indices);
        state->pending = 0;
    }
    state->started = true;
    state->layer = segment->layer;
    state->pending += segment->count;
}

static void count_task(void *data, int64_t index, int worker) {
    counting *work = data;
    const gw_scan *scan = &work->scan;
    const int64_t end =
        gw_min((index + 1) * work->task_segments, scan->layers * scan->layer_segments);
    for (int64_t i = index * work->task_segments; i < end; i++) {
        gw_segment segment =
            gw_scan_segment(scan, i / scan->layer_segments, i % scan->layer_segments);
        if (work->copies == 0) {
            count_into_results(work, &segment);
            continue;
        }
        make_room(work, worker, &segment);
        if (work->by_word)
            count_words(work, worker, &segment);
        if (segment.count > 0)
            count_segment(work, segment, counters_of(work, worker));
    }
}

/* The last fold is divided by keys, so that threads do not meet in the results. */
static void fold_task(void *data, int64_t index, int worker) {
    const counting *work = data;
    const int first = (int)index * FOLD_KEYS;
    (void)worker;
    for (int other = 0; other < work->threads; other++)
        if (work->workers[other].started)
            fold(work, other, first, (int)gw_min(first + FOLD_KEYS, work->indices));
}

static void choose_counters(const gw_job *job, counting *work, const gw_scan *scan) {
    const int keys = work->binning->keys;
    const int64_t cells = scan->rows * scan->length;
    const int64_t room = gw_counter_room(job) / job->threads / (int64_t)sizeof(uint32_t);
    if (keys > gw_min(MOST_KEYS, room) || cells < (int64_t)keys * CELLS_PER_KEY) {
        work->scan = gw_scan_cut(scan, GW_SEGMENT);
        return;
    }
    const gw_scan joined =
        gw_scan_interleave(scan, gw_clamp(CHANNEL_KEYS / (keys + 16), GW_MOST_COLOURS, GW_SEGMENT));
    const gw_operand *values = &joined.of[GW_VALUES];
    work->scan = gw_scan_cut(&joined, GW_SEGMENT - GW_SEGMENT % joined.channels);
    work->by_byte = work->binning->kind == GW_BY_BITS && gw_element_size(values->dtype) == 1 &&
                    values->step == 1 && !joined.of[GW_MASK].data && cells >= GW_SEGMENT;
    if (work->by_byte) {
        work->indices = 256;
        work->pitch = BYTE_PITCH;
        work->copies = joined.channels > GW_MOST_COLOURS ? joined.channels
                       : joined.channels == 3            ? 6
                                                         : BYTE_COPIES;
    } else {
        work->indices = keys;
        work->pitch =
            gw_round_up(keys + 1, GW_LINE_BYTES / sizeof(uint32_t)); /* one more for left out */
        work->copies = joined.channels;
        if (joined.channels != 3)
            work->copies = (int)gw_max(work->copies, keys <= FOUR_COPY_KEYS  ? 4
                                                     : keys <= TWO_COPY_KEYS ? 2
                                                                             : 1);
    }
}

static bool suits_words(const counting *work) {
    const gw_scan *scan = &work->scan;
    const gw_operand *values = &scan->of[GW_VALUES];
    const int64_t sharers = gw_divide_up(work->threads, scan->layers);
    const bool is_rgb = scan->channels == 3 && !work->by_byte && !values->swapped;
    const bool crowds_cache = work->copies > 0 && work->indices > FOUR_COPY_KEYS;
    return (work->by_byte || crowds_cache) && work->binning->kind == GW_BY_BITS &&
           (scan->channels == 1 || is_rgb) && values->step == gw_element_size(values->dtype) &&
           !scan->of[GW_MASK].data &&
           scan->rows * scan->length / sharers >= WORD_CELLS * scan->channels;
}

gw_status gw_cpu_count(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch) {
    counting work = {
        .binning = binning, .tallies = tallies, .kernels = gw_kernels_for_keys(job, scan, binning)};
    choose_counters(job, &work, scan);
    /* Where layers are many or small, a task takes whole ones, so that each is folded once. */
    const int64_t layer_segments = work.scan.layer_segments;
    work.task_segments = gw_task_segments(&work.scan, GW_TASK_CELLS);
    if (layer_segments < work.task_segments * (work.scan.layers >= 4 * job->threads ? 64 : 1))
        work.task_segments = gw_round_up(work.task_segments, layer_segments);
    work.whole_layers = work.task_segments % layer_segments == 0;
    const int64_t tasks = gw_divide_up(work.scan.layers * layer_segments, work.task_segments);

    work.threads = tasks == 1 ? 1 : job->threads;
    work.by_word = suits_words(&work);
    work.worker_bytes = work.copies * work.pitch * (int64_t)sizeof(uint32_t) +
                        (work.by_word ? work.scan.channels * GW_WORDS : 0);
    GW_TRY(gw_buffer_reserve(job, scratch, work.threads,
                             (int64_t)sizeof(worker_state) + work.worker_bytes));
    work.workers = memset(scratch->data, 0, work.threads * sizeof(worker_state));
    work.counters = (char *)(work.workers + work.threads);
    GW_TRY(gw_parallel_for(job, tasks, count_task, &work));
    gw_job unreported = *job;
    unreported.call.progress = NULL;
    unreported.threads = work.threads;
    GW_TRY(gw_parallel_for(&unreported, work.by_word ? work.threads : 0, drain_task, &work));
    return gw_parallel_for(&unreported, gw_divide_up(work.indices, FOLD_KEYS), fold_task, &work);
}
