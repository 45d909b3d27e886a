/* Fits contrast curves, a layer at a time, and maps values through them a tile at a time. */
#include "histogram/cpu/cpu.h"

enum {
    TILE_CELLS = 4096, /* as float64, they stay in the L1 cache */
    TILE_ROWS = 64     /* which the tile loader transposes fast */
};

/* ---- Fitting ---- */

static void accumulate(const gw_curves *curves, int64_t layer) {
    gw_element *sums = curves->counts + layer * curves->entries;
    int64_t total = 0;
    for (int64_t i = 0; i < curves->entries; i++) {
        total += sums[i].i64;
        sums[i].f64 = (double)total;
    }
    if (curves->kind == GW_CONTRAST_STRETCH)
        gw_select_digits(curves, layer);
    else
        for (int64_t i = 0; i < curves->entries; i++)
            sums[i].f64 /= (double)total;
}

static void find_threshold(const gw_curves *curves, int64_t layer) {
    gw_class all = {0}, dark = {0};
    for (int64_t i = 0; i < curves->entries; i++) {
        const gw_level level = gw_level_at(curves, layer, i);
        all = gw_class_add(all, level.count, level.position);
    }
    double most = -1, best = NAN;
    for (int64_t i = 0; dark.count < all.count; i++) {
        const gw_level level = gw_level_at(curves, layer, i);
        dark = gw_class_add(dark, level.count, level.position);
        const double variance = level.can_split ? gw_between_class_variance(dark, all) : -1;
        if (variance > most) {
            most = variance;
            best = level.position;
        }
    }
    curves->ends[2 * layer] = curves->ends[2 * layer + 1] = curves->lowest + best;
}

static int64_t task_layers(const gw_curves *curves) {
    return gw_divide_up(GW_TASK_CELLS / 4, curves->entries);
}

static void fit_task(void *data, int64_t index, int worker) {
    const gw_curves *curves = data;
    const int64_t end = gw_min((index + 1) * task_layers(curves), curves->layers);
    (void)worker;
    for (int64_t layer = index * task_layers(curves); layer < end; layer++)
        (curves->kind == GW_CONTRAST_BINARIZE ? find_threshold : accumulate)(curves, layer);
}

gw_status gw_cpu_fit(gw_job *job, const gw_curves *curves) {
    gw_job unreported = *job;
    gw_curves work = *curves;
    unreported.call.progress = NULL;
    return gw_parallel_for(&unreported, gw_divide_up(curves->layers, task_layers(curves)), fit_task,
                           &work);
}

/* ---- Mapping ---- */

typedef struct mapping {
    const gw_scan *scan;
    const gw_curves *curves;
    const gw_segment_kernels *kernels;
    const gw_tile_kernels *tiles;
    gw_planes planes;
    int64_t rows, columns; /* of a tile */
    int64_t down, along;   /* tiles in a plane */
    int64_t task_tiles;
} mapping;

static gw_stack plane_of(const mapping *work, int operand, const gw_box *box) {
    gw_stack plane = gw_operand_rows(&work->scan->of[operand]);
    memcpy(plane.size, box->size, sizeof plane.size);
    plane.stride[GW_Y] = work->planes.stride[operand];
    return plane;
}

static void map_tile(const mapping *work, int64_t plane, int64_t y, int64_t x) {
    const gw_segment corner = gw_planes_row(work->scan, &work->planes, plane, y, x, work->columns);
    const gw_box box = {.size = {1, gw_min(work->rows, work->planes.height - y), corner.count},
                        .row_pitch = work->columns};
    const gw_stack from = plane_of(work, GW_VALUES, &box), to = plane_of(work, GW_PAIRED, &box);
    _Alignas(GW_LINE_BYTES) double shares[TILE_CELLS];
    work->tiles->load_box(&from, corner.at[GW_VALUES], &(gw_border){0}, &box, shares);
    gw_segment row = corner;
    for (int64_t i = 0; i < box.size[GW_Y]; i++) {
        work->kernels->find_shares(work->scan, &row, work->curves, shares + i * box.row_pitch);
        row.at[GW_VALUES] += from.stride[GW_Y];
        row.layer += work->planes.layer_pitch;
    }
    work->tiles->store_box(&to, corner.at[GW_PAIRED], &box, shares);
}

static void map_task(void *data, int64_t index, int worker) {
    const mapping *work = data;
    const int64_t in_plane = work->down * work->along;
    const int64_t end = gw_min((index + 1) * work->task_tiles, work->planes.count * in_plane);
    (void)worker;
    for (int64_t i = index * work->task_tiles; i < end; i++)
        map_tile(work, i / in_plane, i % in_plane / work->along * work->rows,
                 i % work->along * work->columns);
}

gw_status gw_cpu_map(gw_job *job, const gw_scan *scan, const gw_curves *curves) {
    mapping work = {scan, curves, gw_kernels_for_order(job, scan),
                    GW_REAL_TABLE(job->isa, GW_FLOAT64, gw_tiles), .planes = gw_scan_planes(scan)};
    const bool across = work.planes.closer[GW_VALUES] || work.planes.closer[GW_PAIRED];
    work.rows = gw_min(work.planes.height,
                       across ? TILE_ROWS : gw_clamp(GW_SEGMENT / scan->length, 1, TILE_ROWS));
    work.columns = gw_min(TILE_CELLS / work.rows / 16 * 16, GW_SEGMENT);
    work.down = gw_divide_up(work.planes.height, work.rows);
    work.along = gw_divide_up(scan->length, work.columns);
    work.task_tiles = GW_TASK_CELLS / 2 / (work.rows * gw_min(work.columns, scan->length + 16));
    const int64_t tiles = work.planes.count * work.down * work.along;
    return gw_parallel_for(job, gw_divide_up(tiles, work.task_tiles), map_task, &work);
}
