/* Packing a mask, joining its runs and painting them. Between the first and the last, the work goes
 * with the words and the runs, not with the cells. */
#include "regions/cpu/words.h"

/* ---- Packing ---- */

static void pack(void *data, int64_t task, int worker) {
    const gw_bits bits = *(const gw_bits *)data;
    (void)worker;
    EACH_WORD(at, &bits, task) {
        bits.words[at.word] = read_word(&bits.mask, &at, bits.of_zeros);
    }
}

/* ---- Numbering the runs ---- */

/* The cells left of a word's. */
GW_INLINE uint64_t left_of(const uint64_t *word, bool starts_row) {
    return *word << 1 | (starts_row ? 0 : word[-1] >> 63);
}

static void count(void *data, int64_t task, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    int64_t runs = 0;
    (void)worker;
    EACH_WORD(at, &forest.bits, task) {
        const uint64_t *word = forest.bits.words + at.word;
        forest.runs_before[at.word] = runs;
        runs += __builtin_popcountll(*word & ~left_of(word, at.x == 0));
    }
    forest.totals[task] = runs;
}

static void number(void *data, int64_t task, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    const cursor at = cursor_begin(&forest.bits, task);
    const int64_t first = forest.totals[task];
    const int64_t end = task + 1 < forest.bits.tasks ? forest.totals[task + 1] : forest.runs;
    (void)worker;
    for (int64_t word = at.word; word < at.end; word++)
        forest.runs_before[word] += first;
    for (int64_t run = first; run < end; run++)
        forest.parents[run] = run;
}

/* ---- Joining ---- */

/* Halves the path. A racing thread can only store another ancestor. */
GW_INLINE int64_t find_root(int64_t *parents, int64_t run) {
    for (;;) {
        const int64_t parent = __atomic_load_n(&parents[run], __ATOMIC_RELAXED);
        const int64_t above = __atomic_load_n(&parents[parent], __ATOMIC_RELAXED);
        if (above == parent)
            return parent;
        __atomic_store_n(&parents[run], above, __ATOMIC_RELAXED);
        run = above;
    }
}

GW_INLINE void unite(int64_t *parents, int64_t a, int64_t b, bool shared) {
    for (;;) {
        a = find_root(parents, a);
        b = find_root(parents, b);
        const int64_t low = gw_min(a, b);
        int64_t high = gw_max(a, b);
        if (!shared)
            parents[high] = low;
        if (!shared || a == b ||
            __atomic_compare_exchange_n(&parents[high], &high, low, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            return;
    }
}

/* At a corner too, each row's run is the last that has started. */
GW_INLINE void join_rows(const gw_forest *forest, int64_t row, gw_earlier_row other, bool shared) {
    const int64_t per_row = forest->bits.per_row, back = other.back * per_row;
    const uint64_t *words = forest->bits.words + row * per_row;
    const int64_t *before = forest->runs_before + row * per_row;
    for (int64_t i = 0; i < per_row; i++) {
        const uint64_t a = words[i], a_left = left_of(words + i, i == 0);
        const uint64_t b = words[i - back], b_left = left_of(words + i - back, i == 0);
        uint64_t contacts = GW_OVERLAPS(a, a_left, b, b_left);
        if (other.diagonal)
            contacts |= GW_CORNERS(a, a_left, b, b_left) | GW_CORNERS(b, b_left, a, a_left);
        for (; contacts; contacts &= contacts - 1) {
            const uint64_t so_far = contacts ^ (contacts - 1);
            unite(forest->parents, before[i] - 1 + __builtin_popcountll(a & ~a_left & so_far),
                  before[i - back] - 1 + __builtin_popcountll(b & ~b_left & so_far), shared);
        }
    }
}

static void join_outside(const gw_forest *forest, int64_t row, bool all) {
    const gw_bits *bits = &forest->bits;
    const int64_t word = row * bits->per_row, next = word + bits->per_row;
    const int64_t first = forest->runs_before[word];
    const int64_t end = next < bits->count ? forest->runs_before[next] : forest->runs;
    for (int64_t run = first; run < (all ? end : first + (int64_t)(bits->words[word] & 1)); run++)
        unite(forest->parents, run, 0, true);
    if (bits->words[next - 1] >> (bits->mask.size[GW_X] - 1) % GW_WORD_CELLS)
        unite(forest->parents, end - 1, 0, true);
}

GW_INLINE void join(const gw_forest *forest, int64_t slab, bool seam) {
    const gw_mask *mask = &forest->bits.mask;
    const int64_t first = slab * forest->slab_rows, height = mask->size[GW_Y];
    const int64_t end = gw_min(first + forest->slab_rows, mask->rows);
    int64_t y = first % height, z = first / height % mask->size[GW_Z];
    for (int64_t row = first; row < end; row++) {
        for (int which = 0; which < GW_EARLIER_ROWS; which++) {
            const gw_earlier_row other = gw_earlier_row_of(forest->work, z, y, which);
            if (other.back && (row - other.back < first) == seam)
                join_rows(forest, row, other, seam);
        }
        if (seam && gw_fills_holes(forest->work))
            join_outside(forest, row, gw_row_is_on_border(mask, z, y));
        if (++y == height) {
            y = 0;
            z = z + 1 < mask->size[GW_Z] ? z + 1 : 0;
        }
    }
}

static void join_slab(void *data, int64_t slab, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    (void)worker;
    join(&forest, slab, false);
}

static void join_seam(void *data, int64_t slab, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    (void)worker;
    join(&forest, slab, true);
}

static void join_seeds(void *data, int64_t task, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    const gw_mask seeds = gw_seeds_of(forest.work);
    (void)worker;
    EACH_WORD(at, &forest.bits, task) {
        const uint64_t *word = forest.bits.words + at.word;
        const uint64_t starts = *word & ~left_of(word, at.x == 0);
        uint64_t seeded = *word & read_word(&seeds, &at, false);
        for (seeded &= ~(seeded << 1); seeded; seeded &= seeded - 1) {
            const int so_far = __builtin_popcountll(starts & (seeded ^ (seeded - 1)));
            unite(forest.parents, forest.runs_before[at.word] - 1 + so_far, 0, true);
        }
    }
}

/* ---- Naming the regions ---- */

GW_INLINE int64_t first_run(const gw_forest *forest, int64_t task) {
    return task < forest->bits.tasks ? forest->runs_before[task * GW_TASK_WORDS] : forest->runs;
}

static void flatten(void *data, int64_t task, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    const int64_t end = first_run(&forest, task + 1);
    int64_t roots = 0;
    (void)worker;
    for (int64_t run = first_run(&forest, task); run < end; run++) {
        const int64_t root = find_root(forest.parents, run);
        __atomic_store_n(&forest.parents[run], root, __ATOMIC_RELAXED);
        roots += root == run;
    }
    forest.totals[task] = roots;
}

/* A run whose root is another task's keeps pointing there. */
static void name(void *data, int64_t task, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    const int64_t first = first_run(&forest, task), end = first_run(&forest, task + 1);
    int64_t label = forest.totals[task];
    (void)worker;
    for (int64_t run = first; run < end; run++) {
        const int64_t parent = forest.parents[run];
        const int64_t inherited = forest.parents[parent >= first ? parent : run];
        forest.parents[run] = parent == run ? ~label : inherited;
        label += parent == run;
    }
}

GW_INLINE int64_t label_of(const int64_t *parents, int64_t run) {
    while (run >= 0)
        run = parents[run];
    return ~run;
}

/* ---- Painting. `run` is that of a word's lowest set bit. ---- */

GW_INLINE uint64_t lowest_run(uint64_t word) {
    return word & ~(word + (word & (0 - word)));
}

/* The bits of the runs that are joined to the outside. */
GW_INLINE uint64_t outside_of(const int64_t *parents, int64_t run, uint64_t word) {
    uint64_t outside = 0;
    for (; word; word ^= lowest_run(word))
        outside |= label_of(parents, run++) ? 0 : lowest_run(word);
    return outside;
}

GW_INLINE void paint_labels(const int64_t *parents, int64_t run, uint64_t word, char *to) {
    enum {
        VECTORS = GW_WORD_CELLS / GW_LANES
    };
    vint lane_bits, cells[VECTORS] = {0};
    GW_UNROLL for (int i = 0; i < GW_LANES; i++) lane_bits[i] = 1 << i;
    for (; word; word ^= lowest_run(word)) {
        const uint64_t span = lowest_run(word);
        const int32_t label = (int32_t)label_of(parents, run++);
        GW_UNROLL for (int i = 0; i < VECTORS; i++) cells[i] |=
            ((lane_bits & (int32_t)(span >> i * GW_LANES)) != 0) & label;
    }
    GW_UNROLL for (int i = 0; i < VECTORS; i++) vstore((real *)to + i * GW_LANES, (vreal)cells[i]);
}

GW_INLINE void paint_long_labels(const int64_t *parents, int64_t run, uint64_t word, char *to) {
    memset(to, 0, GW_WORD_CELLS * sizeof(int64_t));
    for (; word; word ^= lowest_run(word)) {
        const int64_t label = label_of(parents, run++);
        const int end = GW_WORD_CELLS - __builtin_clzll(lowest_run(word));
        for (int i = __builtin_ctzll(word); i < end; i++)
            ((int64_t *)to)[i] = label;
    }
}

static void paint(void *data, int64_t task, int worker) {
    const gw_forest forest = *(const gw_forest *)data;
    const int bytes = forest.work->output_bytes;
    const gw_mask seeds = gw_seeds_of(forest.work);
    _Alignas(GW_LINE_BYTES) char part[GW_WORD_CELLS * sizeof(int64_t)];
    (void)worker;
    EACH_WORD(at, &forest.bits, task) {
        const uint64_t *word = forest.bits.words + at.word;
        const int64_t run =
            forest.runs_before[at.word] - (int64_t)(*word & left_of(word, at.x == 0) & 1);
        if (bytes == 1) {
            const uint64_t outside = outside_of(forest.parents, run, *word);
            write_word(forest.work->output, &at,
                       forest.work->floods ? outside | read_word(&seeds, &at, false) : ~outside);
            continue;
        }
        char *output = (char *)forest.work->output + at.cell * bytes;
        char *to = at.cells < GW_WORD_CELLS ? part : output;
        if (bytes == 4)
            paint_labels(forest.parents, run, *word, to);
        else
            paint_long_labels(forest.parents, run, *word, to);
        if (to == part)
            memcpy(output, part, at.cells * bytes);
    }
}

const gw_run_kernels GW_SIMD_NAME(gw_runs) = {pack,       count,   number, join_slab, join_seam,
                                              join_seeds, flatten, name,   paint};
