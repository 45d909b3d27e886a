/* The CPU back end's table, and the passes that treat each segment on its own. */
#include "histogram/cpu/cpu.h"

typedef struct pass pass;
typedef void segment_visitor(const pass *work, const gw_segment *segment, int worker);

struct pass {
    segment_visitor *visit;
    void *data;
    int64_t *valid;
    gw_scan scan;
    const gw_segment_kernels *kernels;
    int64_t task_segments;
};

static void pass_task(void *data, int64_t index, int worker) {
    const pass *work = data;
    const gw_scan *scan = &work->scan;
    const int64_t end =
        gw_min((index + 1) * work->task_segments, scan->layers * scan->layer_segments);
    for (int64_t i = index * work->task_segments; i < end; i++) {
        const gw_segment segment =
            gw_scan_segment(scan, i / scan->layer_segments, i % scan->layer_segments);
        work->visit(work, &segment, worker);
    }
}

static gw_status run_pass(gw_job *job, const gw_scan *scan, pass work) {
    const gw_scan cut = gw_scan_cut(scan, GW_SEGMENT);
    work.scan = cut;
    work.kernels = gw_kernels_for_order(job, scan);
    work.task_segments = gw_task_segments(&cut, GW_TASK_CELLS / 2);
    const int64_t tasks = gw_divide_up(scan->layers * work.scan.layer_segments, work.task_segments);
    return gw_parallel_for(job, tasks, pass_task, &work);
}

static void clear_stack(const gw_stack *stack) {
    const int64_t count = stack->size[GW_X], step = stack->stride[GW_X];
    for (int64_t layer = 0; stack->data && layer < stack->layers; layer++) {
        char *row = gw_stack_layer(stack, layer);
        if (step == sizeof(int64_t))
            memset(row, 0, count * step);
        else
            for (int64_t x = 0; x < count; x++)
                memset(row + x * step, 0, sizeof(int64_t));
    }
}

static gw_status clear(const gw_job *job, const gw_tallies *tallies) {
    (void)job;
    clear_stack(&tallies->counts);
    clear_stack(&tallies->outside);
    return GW_OK;
}

static gw_status count(gw_job *job, const gw_scan *scan, const gw_binning *binning,
                       const gw_tallies *tallies, gw_buffer *scratch) {
    if (tallies->stale)
        GW_TRY(clear(job, tallies));
    return (scan->of[GW_PAIRED].data ? gw_cpu_weigh : gw_cpu_count)(job, scan, binning, tallies,
                                                                    scratch);
}

typedef struct worker_extremes {
    _Alignas(GW_LINE_BYTES) uint64_t keys[2];
} worker_extremes;

static void widen_segment(const pass *work, const gw_segment *segment, int worker) {
    work->kernels->widen_extremes(&work->scan, segment,
                                  ((worker_extremes *)work->data)[worker].keys);
}

static gw_status extremes(gw_job *job, const gw_scan *scan, uint64_t *keys) {
    gw_buffer buffer = {0};
    GW_TRY(gw_buffer_reserve(job, &buffer, job->threads, sizeof(worker_extremes)));
    worker_extremes *workers = buffer.data;
    for (int i = 0; i < job->threads; i++)
        workers[i] = (worker_extremes){{keys[0], keys[1]}};
    const gw_status status = run_pass(job, scan, (pass){.visit = widen_segment, .data = workers});
    for (int i = 0; i < job->threads; i++) {
        keys[0] = workers[i].keys[0] < keys[0] ? workers[i].keys[0] : keys[0];
        keys[1] = workers[i].keys[1] > keys[1] ? workers[i].keys[1] : keys[1];
    }
    gw_buffer_release(&buffer);
    return status;
}

static void gather_segment(const pass *work, const gw_segment *segment, int worker) {
    const gw_scan *scan = &work->scan;
    const int64_t cell = segment->layer * scan->rows * scan->length + segment->first;
    char *keys = (char *)work->data + cell * gw_sort_key_bytes(scan->of[GW_VALUES].dtype);
    (void)worker;
    __atomic_fetch_add(&work->valid[segment->layer], work->kernels->gather(scan, segment, keys),
                       __ATOMIC_RELAXED);
}

static gw_status sort(gw_job *job, const gw_scan *scan, const gw_buffer *room, gw_curves *curves) {
    const pass work = {.visit = gather_segment, .data = room->data, .valid = curves->valid};
    gw_job gathering = *job;
    gathering.progress_to = gathering.progress_from;
    memset(curves->valid, 0, scan->layers * sizeof *curves->valid);
    GW_TRY(run_pass(&gathering, scan, work));
    return gw_cpu_sort_keys(job, scan, room, curves);
}

const gw_histogram_backend gw_histogram_cpu = {clear, count,      extremes,  gw_cpu_sort_bytes,
                                               sort,  gw_cpu_fit, gw_cpu_map};
