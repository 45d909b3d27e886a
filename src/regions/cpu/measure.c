/* Measuring on the CPU, a run of one label at a time. */
#include "cpu/tile.h"
#include "regions/cpu/cpu.h"

enum {
    TASK_CELLS = 1 << 16,
    TASK_LABELS = 1 << 12,
    SEGMENT = 1024, /* values converted at once */
    STRIDE = 16     /* labels compared at once */
};

typedef struct sweeping {
    gw_tally tally;
    gw_sweep sweep;
    bool shared; /* the threads have one copy of the records */
    const gw_tile_kernels *tiles;
} sweeping;

/* One for each thread, unless clearing and merging them would outweigh the cells. */
void gw_cpu_choose_copies(const gw_job *job, gw_tally *tally) {
    const int64_t share = tally->planes * tally->height * tally->width / job->threads;
    tally->copies = tally->count * tally->record_words <= share ? job->threads : 1;
}

GW_INLINE int64_t label_at(const void *labels, bool is_long, int64_t cell) {
    return is_long ? ((const int64_t *)labels)[cell] : ((const int32_t *)labels)[cell];
}

/* The first cell before `end` whose label differs from that of `cell`. */
GW_INLINE int64_t run_end(const void *labels, bool is_long, int64_t cell, int64_t end) {
    const int64_t label = label_at(labels, is_long, cell);
    const int bytes = is_long ? 8 : 4;
    const char *first = (const char *)labels + cell * bytes;
    while (cell + STRIDE < end && label_at(labels, is_long, cell + STRIDE) == label &&
           memcmp(first, first + bytes, STRIDE * bytes) == 0) {
        cell += STRIDE;
        first += STRIDE * bytes;
    }
    while (cell < end && label_at(labels, is_long, cell) == label)
        cell++;
    return cell;
}

/* Of a run that starts at (plane, y, x). */
GW_INLINE void add_values(const gw_tally *tally, gw_sweep sweep, gw_batch *batch,
                          const double *values, int64_t count, const int64_t at[3]) {
    const int64_t place = gw_place_of(tally, sweep, at[0], at[1], at[2]);
    const int step = sweep != GW_SWEEP_MOMENT || tally->moment_axis == tally->ndim - 1;
    for (int64_t i = 0; i < count; i++)
        gw_batch_add_value(batch, sweep, values[i], place + i * step);
}

/* Cells of one plane. */
GW_INLINE void sweep_cells(const sweeping *all, gw_sweep sweep, bool is_long, int64_t plane,
                           int64_t cell, int64_t end, int copy) {
    const gw_tally *tally = &all->tally;
    const int bytes = (int)gw_dtype_size(tally->value_dtype);
    const gw_stack values = {.dtype = tally->value_dtype, .stride[GW_X] = bytes};
    double segment[SEGMENT];
    gw_batch batch = gw_batch_begin(tally, sweep, 0);
    while (cell < end) {
        const int64_t first = cell, x = cell % tally->width;
        const int64_t y = cell / tally->width - plane * tally->height;
        const int64_t stop = gw_min(end, first + gw_min(tally->width - x, SEGMENT));
        bool converted = bytes == 0;
        for (int64_t next; cell < stop; cell = next) {
            const void *labels = tally->labels;
            const int64_t label = gw_row_of(tally, labels ? label_at(labels, is_long, cell) : 1);
            next = labels ? run_end(labels, is_long, cell, stop) : stop;
            if (label == 0)
                continue;
            if (!converted)
                all->tiles->load_row(&values, tally->values + first * bytes, stop - first, segment);
            converted = true;
            if (label != batch.label) {
                gw_batch_end(tally, sweep, &batch, plane, copy, all->shared);
                batch = gw_batch_begin(tally, sweep, label);
            }
            gw_batch_add_run(&batch, y, x + cell - first, next - cell);
            if (bytes)
                add_values(tally, sweep, &batch, segment + (cell - first), next - cell,
                           (const int64_t[]){plane, y, x + cell - first});
        }
    }
    gw_batch_end(tally, sweep, &batch, plane, copy, all->shared);
}

GW_INLINE void sweep_part(const sweeping *given, gw_sweep sweep, int64_t task, int worker) {
    const sweeping all = *given;
    const int64_t area = all.tally.height * all.tally.width;
    const int64_t end = gw_min((task + 1) * TASK_CELLS, all.tally.planes * area);
    const int copy = all.tally.copies > 1 ? worker : 0;
    for (int64_t cell = task * TASK_CELLS, stop; cell < end; cell = stop) {
        const int64_t plane = cell / area;
        stop = gw_min(end, (plane + 1) * area);
        if (all.tally.long_labels)
            sweep_cells(&all, sweep, true, plane, cell, stop, copy);
        else
            sweep_cells(&all, sweep, false, plane, cell, stop, copy);
    }
}

static void sweep_task(void *data, int64_t task, int worker) {
    const sweeping *all = data;
    switch (all->sweep) {
    case GW_SWEEP_EXTENT: sweep_part(all, GW_SWEEP_EXTENT, task, worker); break;
    case GW_SWEEP_SUM: sweep_part(all, GW_SWEEP_SUM, task, worker); break;
    case GW_SWEEP_PLACE: sweep_part(all, GW_SWEEP_PLACE, task, worker); break;
    default: sweep_part(all, all->sweep, task, worker);
    }
}

static void settle_task(void *data, int64_t task, int worker) {
    const sweeping *all = data;
    const int64_t last = gw_min((task + 1) * TASK_LABELS, all->tally.count);
    (void)worker;
    for (int64_t label = task * TASK_LABELS + 1; label <= last; label++)
        gw_settle(&all->tally, all->sweep, label);
}

gw_status gw_cpu_sweep(gw_job *job, const gw_tally *tally, gw_sweep sweep) {
    const int64_t tasks = gw_divide_up(tally->planes * tally->height * tally->width, TASK_CELLS);
    sweeping all = {*tally, sweep, tally->copies < job->threads && tasks > 1,
                    GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_tiles)};
    if (sweep == GW_SWEEP_EXTENT)
        memset(tally->words, 0, gw_tally_bytes(tally));
    GW_TRY(gw_cpu_share(job, 0, 1, tasks, sweep_task, &all));
    return gw_cpu_share(job, 1, 1, gw_divide_up(tally->count, TASK_LABELS), settle_task, &all);
}
