/* The CPU back end's table, and the passes that treat each piece on its own. */
#include "histogram/cpu/cpu.h"

typedef struct pass pass;
typedef void piece_visitor(const pass *work, const gw_row_piece *piece, int worker);

struct pass {
    piece_visitor *visit;
    void *data;
    const gw_curve *curve;
    int64_t *valid;
    gw_scan scan;
    const gw_piece_kernels *kernels;
    const gw_tile_kernels *tiles;
    int64_t task_pieces;
};

static void pass_task(void *data, int64_t index, int worker) {
    const pass *work = data;
    const gw_scan *scan = &work->scan;
    const int64_t end = gw_min((index + 1) * work->task_pieces, scan->layers * scan->layer_pieces);
    for (int64_t i = index * work->task_pieces; i < end; i++) {
        const gw_row_piece piece =
            gw_scan_piece(scan, i / scan->layer_pieces, i % scan->layer_pieces);
        work->visit(work, &piece, worker);
    }
}

static gw_status run_pass(gw_job *job, const gw_scan *scan, pass work) {
    const gw_scan cut = gw_scan_cut(scan, GW_PIECE);
    work.scan = cut;
    work.kernels = gw_pieces_for_order(job, scan);
    work.tiles = GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_tiles);
    work.task_pieces = gw_task_pieces(&cut, GW_TASK_CELLS / 2);
    const int64_t tasks = gw_divide_up(scan->layers * work.scan.layer_pieces, work.task_pieces);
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
    _Alignas(64) uint64_t keys[2];
} worker_extremes;

static void widen_piece(const pass *work, const gw_row_piece *piece, int worker) {
    work->kernels->widen_extremes(&work->scan, piece, ((worker_extremes *)work->data)[worker].keys);
}

static gw_status extremes(gw_job *job, const gw_scan *scan, uint64_t *keys) {
    gw_buffer buffer = {0};
    GW_TRY(gw_buffer_reserve(job, &buffer, job->threads, sizeof(worker_extremes)));
    worker_extremes *workers = buffer.data;
    for (int i = 0; i < job->threads; i++)
        workers[i] = (worker_extremes){{keys[0], keys[1]}};
    const gw_status status = run_pass(job, scan, (pass){.visit = widen_piece, .data = workers});
    for (int i = 0; i < job->threads; i++) {
        keys[0] = workers[i].keys[0] < keys[0] ? workers[i].keys[0] : keys[0];
        keys[1] = workers[i].keys[1] > keys[1] ? workers[i].keys[1] : keys[1];
    }
    gw_buffer_release(&buffer);
    return status;
}

static void gather_piece(const pass *work, const gw_row_piece *piece, int worker) {
    const gw_scan *scan = &work->scan;
    const int64_t cell = piece->layer * scan->rows * scan->length + piece->first;
    char *keys = (char *)work->data + cell * gw_sort_key_bytes(scan->of[GW_VALUES].dtype);
    (void)worker;
    __atomic_fetch_add(&work->valid[piece->layer], work->kernels->gather(scan, piece, keys),
                       __ATOMIC_RELAXED);
}

static gw_status sort(gw_job *job, const gw_scan *scan, void *keys, int64_t *valid) {
    gw_job gathering = *job;
    gathering.progress_to = gathering.progress_from;
    memset(valid, 0, scan->layers * sizeof *valid);
    GW_TRY(run_pass(&gathering, scan, (pass){.visit = gather_piece, .data = keys, .valid = valid}));
    return gw_cpu_sort_keys(job, scan, keys);
}

static void map_piece(const pass *work, const gw_row_piece *piece, int worker) {
    const gw_stack from = gw_operand_rows(&work->scan.of[GW_VALUES]);
    const gw_stack to = gw_operand_rows(&work->scan.of[GW_PAIRED]);
    _Alignas(64) double shares[GW_PIECE];
    (void)worker;
    work->tiles->load_row(&from, piece->at[GW_VALUES], piece->count, shares);
    work->kernels->find_shares(&work->scan, piece, work->curve, shares);
    work->tiles->store_row(&to, piece->at[GW_PAIRED], piece->count, shares);
}

static gw_status map(gw_job *job, const gw_scan *scan, const gw_curve *curve) {
    return run_pass(job, scan, (pass){.visit = map_piece, .curve = curve});
}

const gw_histogram_backend gw_histogram_cpu = {clear, count, extremes, sort, map};
