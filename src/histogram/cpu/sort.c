/* Sorts each layer's order keys a byte at a time, least significant first. A layer is divided into
 * chunks that count and scatter in parallel. */
#include "histogram/cpu/cpu.h"

typedef struct sorting {
    const gw_segment_kernels *kernels;
    int key_bytes, shift;
    int64_t cells, layer_chunks;
    char *from, *to;
    int64_t (*places)[GW_RADIX]; /* for each chunk: its counts, then where its keys go */
    bool scatters;
} sorting;

static void chunk_task(void *data, int64_t chunk, int worker) {
    const sorting *work = data;
    const int64_t start = chunk % work->layer_chunks * GW_TASK_CELLS;
    const int64_t count = gw_min(GW_TASK_CELLS, work->cells - start);
    const char *keys =
        work->from + (chunk / work->layer_chunks * work->cells + start) * work->key_bytes;
    (void)worker;
    if (work->scatters)
        work->kernels->scatter(keys, count, work->shift, work->places[chunk], work->to);
    else
        work->kernels->count_digits(keys, count, work->shift, work->places[chunk]);
}

static void counts_to_places(const sorting *work, int64_t layers) {
    int64_t place = 0;
    for (int64_t layer = 0; layer < layers; layer++) {
        for (int digit = 0; digit < GW_RADIX; digit++) {
            for (int64_t chunk = 0; chunk < work->layer_chunks; chunk++) {
                int64_t *entry = &work->places[layer * work->layer_chunks + chunk][digit];
                const int64_t count = *entry;
                *entry = place;
                place += count;
            }
        }
    }
}

/* The room holds the keys twice, then the places. */
gw_status gw_cpu_sort_bytes(gw_dtype dtype, int64_t layers, int64_t cells, int64_t *bytes) {
    const int64_t places = gw_divide_up(cells, GW_TASK_CELLS) * GW_RADIX;
    *bytes = layers * (2 * cells * gw_sort_key_bytes(dtype) + places * (int64_t)sizeof(int64_t));
    return GW_OK;
}

gw_status gw_cpu_sort_keys(gw_job *job, const gw_scan *scan, const gw_buffer *room,
                           gw_curves *curves) {
    sorting work = {.kernels = gw_kernels_for_order(job, scan),
                    .key_bytes = gw_sort_key_bytes(curves->dtype),
                    .cells = curves->entries,
                    .layer_chunks = gw_divide_up(curves->entries, GW_TASK_CELLS),
                    .from = room->data};
    const int64_t bytes = scan->layers * work.cells * work.key_bytes;
    const int passes = (int)gw_divide_up(gw_sort_key_bits(curves->dtype), 8);
    const double progress_step = (job->progress_to - job->progress_from) / passes;
    work.to = work.from + bytes;
    work.places = (void *)(work.to + bytes);
    for (; work.shift < 8 * passes; work.shift += 8) {
        job->progress_to = job->progress_from;
        work.scatters = false;
        GW_TRY(gw_parallel_for(job, scan->layers * work.layer_chunks, chunk_task, &work));
        counts_to_places(&work, scan->layers);
        job->progress_to += progress_step;
        work.scatters = true;
        GW_TRY(gw_parallel_for(job, scan->layers * work.layer_chunks, chunk_task, &work));
        job->progress_from = job->progress_to;
        char *sorted = work.to;
        work.to = work.from;
        work.from = sorted;
    }
    curves->sorted = work.from;
    return GW_OK;
}
