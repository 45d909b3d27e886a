/* Sorts each layer's order keys a byte at a time, least significant first. A layer is divided into
 * chunks that count and scatter in parallel. */
#include "histogram/cpu/cpu.h"

enum {
    GROUP_CHUNKS = 4096 /* layers are sorted in groups of about this many chunks */
};

typedef struct sorting {
    const gw_piece_kernels *kernels;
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

/* An even number of passes, so the keys end where they began. */
static gw_status sort_group(gw_job *job, sorting *work, int64_t layers, double progress_step) {
    for (work->shift = 0; work->shift < 8 * work->key_bytes; work->shift += 8) {
        job->progress_to = job->progress_from;
        work->scatters = false;
        GW_TRY(gw_parallel_for(job, layers * work->layer_chunks, chunk_task, work));
        counts_to_places(work, layers);
        job->progress_to += progress_step / work->key_bytes;
        work->scatters = true;
        GW_TRY(gw_parallel_for(job, layers * work->layer_chunks, chunk_task, work));
        job->progress_from = job->progress_to;
        char *sorted = work->to;
        work->to = work->from;
        work->from = sorted;
    }
    return GW_OK;
}

gw_status gw_cpu_sort_keys(gw_job *job, const gw_scan *scan, void *keys) {
    sorting work = {.kernels = gw_pieces_for_order(job, scan),
                    .key_bytes = gw_sort_key_bytes(scan->of[GW_VALUES].dtype),
                    .cells = scan->rows * scan->length};
    work.layer_chunks = gw_divide_up(work.cells, GW_TASK_CELLS);
    const int64_t group = gw_clamp(GROUP_CHUNKS / work.layer_chunks, 1, scan->layers);
    const double layer_share = (job->progress_to - job->progress_from) / (double)scan->layers;
    gw_buffer spare = {0}, places = {0};
    gw_status status = gw_buffer_reserve(job, &spare, group * work.cells, work.key_bytes);
    if (status == GW_OK)
        status = gw_buffer_reserve(job, &places, group * work.layer_chunks, sizeof *work.places);
    work.to = spare.data;
    work.places = places.data;
    for (int64_t first = 0; status == GW_OK && first < scan->layers; first += group) {
        const int64_t layers = gw_min(group, scan->layers - first);
        work.from = (char *)keys + first * work.cells * work.key_bytes;
        status = sort_group(job, &work, layers, layer_share * (double)layers);
    }
    gw_buffer_release(&spare);
    gw_buffer_release(&places);
    return status;
}
