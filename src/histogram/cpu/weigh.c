/* Weighted histograms on the CPU. Sums of floats depend on their order, so a layer is divided into
 * tasks by its size alone, each with sums of its own, and those are added in the tasks' order. */
#include "histogram/cpu/cpu.h"

enum {
    CELLS_PER_KEY = 8,     /* in a task, so that adding up its sums is a small part of the work */
    WAVE_TASKS = 8,        /* for each thread, run together before their sums are added */
    WAVE_BYTES = 128 << 20 /* or fewer, if their sums would take more than this */
};

typedef struct weighing {
    gw_scan scan;
    const gw_binning *binning;
    const gw_segment_kernels *kernels;
    const gw_tile_kernels *tiles;
    int64_t task_segments, layer_tasks, first_task;
    int64_t pitch;
    double *sums; /* (tasks of a wave, pitch) */
} weighing;

static void weigh_task(void *data, int64_t index, int worker) {
    const weighing *work = data;
    const gw_stack rows = gw_operand_rows(&work->scan.of[GW_PAIRED]);
    const int64_t task = work->first_task + index,
                  first = task % work->layer_tasks * work->task_segments;
    const int64_t end = gw_min(first + work->task_segments, work->scan.layer_segments);
    double *sums = memset(work->sums + index * work->pitch, 0, work->pitch * sizeof *sums);
    (void)worker;
    for (int64_t i = first; i < end; i++) {
        const gw_segment segment = gw_scan_segment(&work->scan, task / work->layer_tasks, i);
        _Alignas(GW_LINE_BYTES) uint32_t keys[GW_SEGMENT];
        _Alignas(GW_LINE_BYTES) double weights[GW_SEGMENT];
        work->kernels->find_keys(&work->scan, &segment, work->binning, keys);
        work->tiles->load_row(&rows, segment.at[GW_PAIRED], segment.count, weights);
        for (int x = 0; x < segment.count; x++)
            sums[keys[x]] += weights[x];
    }
}

static void add_wave(const weighing *work, int64_t tasks, const gw_tallies *tallies) {
    for (int64_t task = 0; task < tasks; task++) {
        const int64_t layer = (work->first_task + task) / work->layer_tasks;
        const double *sums = work->sums + task * work->pitch;
        for (int key = 0; key < work->binning->keys; key++) {
            double *total = sums[key] != 0
                                ? gw_slot_address(tallies, layer, gw_key_slot(work->binning, key))
                                : NULL;
            if (total)
                *total += sums[key];
        }
    }
}

gw_status gw_cpu_weigh(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch) {
    weighing work = {.scan = gw_scan_cut(scan, GW_SEGMENT),
                     .binning = binning,
                     .kernels = gw_kernels_for_keys(job, scan, binning),
                     .tiles = GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_tiles),
                     .pitch = gw_round_up(binning->keys + 1, 8)};
    work.task_segments =
        gw_task_segments(&work.scan, gw_max(GW_TASK_CELLS, CELLS_PER_KEY * work.pitch));
    work.layer_tasks = gw_divide_up(work.scan.layer_segments, work.task_segments);
    const int64_t tasks = scan->layers * work.layer_tasks;
    const int64_t room = gw_min(WAVE_BYTES, gw_counter_room(job)) / (int64_t)sizeof(double);
    const int64_t wave = gw_clamp(room / work.pitch, 1, gw_min(WAVE_TASKS * job->threads, tasks));
    GW_TRY(gw_buffer_reserve(job, scratch, wave * work.pitch, sizeof(double)));
    work.sums = scratch->data;
    for (; work.first_task < tasks; work.first_task += wave) {
        const int64_t count = gw_min(wave, tasks - work.first_task);
        job->progress_from = (double)work.first_task / (double)tasks;
        job->progress_to = (double)(work.first_task + count) / (double)tasks;
        GW_TRY(gw_parallel_for(job, count, weigh_task, &work));
        add_wave(&work, count, tallies);
    }
    return GW_OK;
}
