/* Sweeping the cells on the CPU, a run of one label at a time. */
#include "cpu/simd_signs.h"
#include "regions/cpu/cpu.h"

enum {
    SEGMENT = 1024, /* cells whose runs are found, and whose values are converted, at once */
    LANES = GW_VECTOR_BYTES / sizeof(double),
    SHORT_RUN = 3,      /* cells that cost less one by one than as a vector */
    CELLS_PER_BATCH = 6 /* that cost as much, taken straight to their records */
};

#define FLAG_CHANGES(type)                                                                         \
    for (int i = 0; i < count; i++)                                                                \
    flags[i] =                                                                                     \
        ((const type *)tally->labels)[cell + i] != ((const type *)tally->labels)[cell + i + 1]     \
            ? UINT8_MAX                                                                            \
            : 0

/* Bit i says that the label changes after `cell` + i. */
GW_INLINE uint64_t changes_after(const gw_tally *tally, int64_t cell, int count) {
    uint8_t flags[GW_WORD_CELLS] = {0};
    if (tally->long_labels)
        FLAG_CHANGES(int64_t);
    else
        FLAG_CHANGES(int32_t);
    return vsigns(flags);
}

/* Lists where the runs among `count` cells from `first` end, and counts them. */
GW_INLINE int find_ends(const gw_tally *tally, int64_t first, int count, uint16_t *ends) {
    const int64_t cells = tally->planes * tally->height * tally->width;
    int runs = 0;
    for (int at = 0; at < count - 1 && tally->labels; at += GW_WORD_CELLS) {
        const int pairs = (int)gw_min(count - 1 - at, GW_WORD_CELLS);
        uint64_t changes = first + at + GW_WORD_CELLS < cells
                               ? changes_after(tally, first + at, GW_WORD_CELLS)
                               : changes_after(tally, first + at, pairs);
        for (changes &= UINT64_MAX >> (GW_WORD_CELLS - pairs); changes; changes &= changes - 1)
            ends[runs++] = (uint16_t)(at + 1 + __builtin_ctzll(changes));
    }
    ends[runs] = (uint16_t)count;
    return runs + 1;
}

/* Takes whole vectors, and leaves out the values past the run's end. */
GW_INLINE void add_long_run(gw_sweep sweep, gw_batch *batch, const double *values, int64_t count,
                            int64_t place, int64_t step) {
    const bool sums = sweep != GW_SWEEP_EXTENT && sweep != GW_SWEEP_PLACE;
    const gw_batch blank = {
        .scale = batch->scale, .low_scale = batch->low_scale, .centre = batch->centre};
    uint64_t first = batch->value[0], second = batch->value[1];
    if (sums && blank.scale == 0)
        return;
    for (int64_t i = 0; i < ((count + LANES - 1) & -LANES); i++) {
        const uint64_t inside = 0 - (uint64_t)(i < count);
        const double value = values[i];
        gw_batch own = blank;
        gw_batch_add_value(&own, sweep, inside ? value : blank.centre, place + i * step);
        first = gw_words_merged(first, own.value[0] & inside, sums);
        second = gw_words_merged(second, own.value[1] & inside, sums);
    }
    batch->value[0] = first;
    batch->value[1] = second;
}

/* Of a run that starts at (plane, y, x). */
GW_INLINE void add_values(const gw_tally *tally, gw_sweep sweep, gw_batch *batch,
                          const double *values, int64_t count, const int64_t at[3]) {
    const int64_t place = gw_place_of(tally, sweep, at[0], at[1], at[2]);
    const int step = sweep != GW_SWEEP_MOMENT || tally->moment_axis == tally->ndim - 1;
    if (count > SHORT_RUN)
        add_long_run(sweep, batch, values, count, place, step);
    for (int64_t i = 0; i < count && count <= SHORT_RUN; i++)
        gw_batch_add_value(batch, sweep, values[i], place + i * step);
}

/* For short runs, as in the rings of a radial profile: takes each cell of a row straight to its
 * record, which no other thread uses. The first sweep leaves out centroids and boxes. */
GW_INLINE void add_cells(const gw_tally *tally, gw_sweep sweep, const double *values, int64_t cell,
                         int count, const int64_t at[3], int copy) {
    const bool sums = sweep != GW_SWEEP_EXTENT && sweep != GW_SWEEP_PLACE;
    uint64_t *const cells = gw_record(tally, copy, 1), *const words =
                                                           gw_value_words(tally, copy, 1) +
                                                           (sweep == GW_SWEEP_EXTENT ? GW_NOT_LEAST
                                                                                     : GW_HIGH_SUM);
    const int64_t place = gw_place_of(tally, sweep, at[0], at[1], at[2]);
    const int64_t step = sweep != GW_SWEEP_MOMENT || tally->moment_axis == tally->ndim - 1;
    for (int i = 0; i < count; i++) {
        const int64_t label = gw_row_of(tally, gw_label_at(tally, cell + i));
        if (label == 0)
            continue;
        gw_batch own = gw_batch_begin(tally, sweep, label);
        if (label < 0 || label > tally->count) {
            gw_batch_end(tally, sweep, &own, 0, copy, false);
            continue;
        }
        const int64_t record = (label - 1) * tally->record_words;
        gw_batch_add_value(&own, sweep, values[i], place + i * step);
        if (sweep == GW_SWEEP_EXTENT)
            cells[record]++;
        GW_UNROLL
        for (int nth = 0; nth < 2; nth++)
            words[record + nth] = gw_words_merged(words[record + nth], own.value[nth], sums);
    }
}

/* Cells of one plane. */
GW_INLINE void sweep_cells(const gw_sweeping *all, gw_sweep sweep, int64_t plane, int64_t cell,
                           int64_t end, int copy) {
    const gw_tally *tally = &all->tally;
    const int bytes = (int)gw_dtype_size(tally->value_dtype);
    const gw_stack values = {.dtype = tally->value_dtype, .stride[GW_X] = bytes};
    const bool takes_cells = bytes && !all->shared && tally->count > 0 &&
                             !(sweep == GW_SWEEP_EXTENT && tally->placed_axes);
    double segment[SEGMENT + LANES];
    uint16_t ends[SEGMENT];
    gw_batch batch = gw_batch_begin(tally, sweep, 0);
    for (int count; cell < end; cell += count) {
        const int64_t x = cell % tally->width, y = cell / tally->width - plane * tally->height;
        count = (int)gw_min(end - cell, gw_min(tally->width - x, SEGMENT));
        bool converted = bytes == 0;
        if (find_ends(tally, cell, count, ends) * CELLS_PER_BATCH > count && takes_cells) {
            all->tiles->load_row(&values, tally->values + cell * bytes, count, segment);
            add_cells(tally, sweep, segment, cell, count, (const int64_t[]){plane, y, x}, copy);
            continue;
        }
        memset(segment + count, 0, LANES * sizeof *segment);
        for (int run = 0, at = 0; at < count; at = ends[run++]) {
            const int64_t label = gw_row_of(tally, gw_label_at(tally, cell + at));
            if (label == 0)
                continue;
            if (!converted)
                all->tiles->load_row(&values, tally->values + cell * bytes, count, segment);
            converted = true;
            if (label != batch.label) {
                gw_batch_end(tally, sweep, &batch, plane, copy, all->shared);
                batch = gw_batch_begin(tally, sweep, label);
            }
            gw_batch_add_run(&batch, y, x + at, ends[run] - at);
            if (bytes)
                add_values(tally, sweep, &batch, segment + at, ends[run] - at,
                           (const int64_t[]){plane, y, x + at});
        }
    }
    gw_batch_end(tally, sweep, &batch, plane, copy, all->shared);
}

GW_INLINE void sweep_part(const gw_sweeping *given, gw_sweep sweep, int64_t task, int worker) {
    gw_sweeping all = *given;      /* which no store to a record can change */
    all.tally.only_common = false; /* as ever on the CPU */
    const int64_t area = all.tally.height * all.tally.width;
    const int64_t end = gw_min((task + 1) * GW_SWEEP_CELLS, all.tally.planes * area);
    const int copy = all.tally.copies > 1 ? worker : 0;
    for (int64_t cell = task * GW_SWEEP_CELLS, stop; cell < end; cell = stop) {
        const int64_t plane = cell / area;
        stop = gw_min(end, (plane + 1) * area);
        sweep_cells(&all, sweep, plane, cell, stop, copy);
    }
}

static void sweep_task(void *data, int64_t task, int worker) {
    const gw_sweeping *all = data;
    switch (all->sweep) {
    case GW_SWEEP_EXTENT: sweep_part(all, GW_SWEEP_EXTENT, task, worker); break;
    case GW_SWEEP_SUM: sweep_part(all, GW_SWEEP_SUM, task, worker); break;
    case GW_SWEEP_SPREAD: sweep_part(all, GW_SWEEP_SPREAD, task, worker); break;
    case GW_SWEEP_PLACE: sweep_part(all, GW_SWEEP_PLACE, task, worker); break;
    default: sweep_part(all, GW_SWEEP_MOMENT, task, worker);
    }
}

const gw_sweep_kernels GW_SIMD_NAME(gw_sweeps) = {sweep_task};
