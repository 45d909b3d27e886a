/* The passes of the distance transform on the CPU. A task takes some rows, or a strip of
 * neighbouring lines. */
#include "regions/cpu/cpu.h"

enum {
    TASK_CELLS = 1 << 17,
    /* Lines in doubt are copied this many at a time to a tile, since in the array the cells of one
     * share a few cache sets. Longer ones than the second are done where they lie. */
    TILE_LINES = 16,
    MOST_TILE_LENGTH = 1 << 16
};

typedef struct transform {
    const gw_transform *work;
    const gw_cost_kernels *kernels;
    gw_bits zeros;
    char *tiles;
    int64_t tile_bytes; /* for each thread */
    int64_t task_rows;
    gw_search search; /* the pass in hand */
    int64_t strip_lines, strips;
} transform;

static int cost_bytes(const gw_pass *pass) {
    return pass->whole ? 4 : 8;
}

static bool has_tiles(const gw_pass *pass) {
    return pass->length > GW_REACH + 1 && pass->length <= MOST_TILE_LENGTH;
}

static transform carve(const gw_job *job, const gw_transform *work, gw_carving *carving) {
    transform all = {.work = work, .zeros = gw_bits_carve(&work->mask, true, carving)};
    for (const gw_pass *pass = work->passes + 1; pass < work->passes + work->mask.axes; pass++) {
        const int bytes = cost_bytes(pass) + pass->to_bytes + (int)sizeof *pass->sites;
        if (has_tiles(pass))
            all.tile_bytes = gw_max(all.tile_bytes, pass->length * TILE_LINES * bytes);
    }
    all.tiles = gw_carve(carving, job->threads, all.tile_bytes);
    return all;
}

int64_t gw_cpu_distance_bytes(const gw_job *job, const gw_transform *work) {
    gw_carving carving = {0};
    (void)carve(job, work, &carving);
    return carving.bytes;
}

static void pass_rows(void *data, int64_t task, int worker) {
    const transform *all = data;
    const int64_t end = gw_min((task + 1) * all->task_rows, all->work->mask.rows);
    (void)worker;
    for (int64_t row = task * all->task_rows; row < end; row++)
        all->kernels->row(all->work->passes, all->zeros.words + row * all->zeros.per_row, row);
}

/* Pitches count cells. */
static void copy_lines(void *to, int64_t to_pitch, const void *from, int64_t from_pitch,
                       int64_t length, int lines, int bytes) {
    for (int64_t at = 0; at < length; at++)
        memcpy((char *)to + at * to_pitch * bytes, (const char *)from + at * from_pitch * bytes,
               lines * bytes);
}

static void take_envelopes(const gw_pass *pass, int64_t first, int lines, const uint8_t *doubtful,
                           char *scratch) {
    const int64_t length = pass->length, cells = length * TILE_LINES;
    char *to = (char *)pass->to + first * pass->to_bytes;
    const bool tiled = has_tiles(pass);
    gw_pass tile = *pass;
    if (tiled) {
        tile.inner = TILE_LINES;
        tile.from = scratch;
        tile.to = scratch + cells * cost_bytes(pass);
        tile.sites = pass->sites ? (int32_t *)((char *)tile.to + cells * pass->to_bytes) : NULL;
        copy_lines(scratch, TILE_LINES, (const char *)pass->from + first * cost_bytes(pass),
                   pass->inner, length, lines, cost_bytes(pass));
    }
    if (tiled && memchr(doubtful, 0, lines)) { /* some keep the near search's results */
        copy_lines(tile.to, TILE_LINES, to, pass->inner, length, lines, pass->to_bytes);
        if (pass->sites)
            copy_lines(tile.sites, TILE_LINES, pass->sites + first, pass->inner, length, lines, 4);
    }
    for (int line = 0; line < lines; line++)
        if (doubtful[line])
            gw_envelope_line(&tile, tiled ? line : first + line);
    if (tiled)
        copy_lines(to, pass->inner, tile.to, TILE_LINES, length, lines, pass->to_bytes);
    if (tiled && pass->sites)
        copy_lines(pass->sites + first, pass->inner, tile.sites, TILE_LINES, length, lines, 4);
}

static void pass_strip(void *data, int64_t task, int worker) {
    const transform *all = data;
    const gw_pass *pass = &all->search.pass;
    const int64_t start = task % all->strips * all->strip_lines;
    const int64_t first = task / all->strips * pass->length * pass->inner + start;
    const int lines = (int)gw_min(all->strip_lines, pass->inner - start);
    uint8_t doubtful[GW_MOST_STRIP_LINES] = {0};
    all->kernels->search(&all->search, first, lines, doubtful);
    for (int line = 0; line < lines; line += TILE_LINES) {
        const int count = (int)gw_min(lines - line, TILE_LINES);
        if (memchr(doubtful + line, 1, count))
            take_envelopes(pass, first + line, count, doubtful + line,
                           all->tiles + worker * all->tile_bytes);
    }
}

/* Returns the number of tasks. Wide strips read memory faster, if there are enough of them. */
static int64_t cut_strips(const gw_job *job, const gw_pass *pass, transform *all) {
    const int64_t share = pass->outer * pass->inner / (4 * job->threads);
    all->search.pass = *pass;
    for (int r = 0; r < GW_COUNT_OF(all->search.steps); r++)
        all->search.steps[r] = gw_step_cost(pass->weight, r);
    all->strip_lines = gw_round_up(gw_clamp(share, 1, GW_MOST_STRIP_LINES), GW_SEARCH_LINES);
    all->strips = gw_divide_up(pass->inner, all->strip_lines);
    return pass->outer * all->strips;
}

static void trace_rows(void *data, int64_t task, int worker) {
    const transform *all = data;
    const int64_t *size = all->work->mask.size;
    const int64_t end = gw_min((task + 1) * all->task_rows, all->work->mask.rows);
    (void)worker;
    for (int64_t row = task * all->task_rows; row < end; row++) {
        const int64_t z = row / size[GW_Y] % size[GW_Z], y = row % size[GW_Y];
        for (int64_t x = 0; x < size[GW_X]; x++)
            gw_trace_nearest(all->work, row * size[GW_X] + x, z, y);
    }
}

gw_status gw_cpu_distance(gw_job *job, const gw_transform *work, void *workspace) {
    transform all = carve(job, work, &(gw_carving){workspace, 0});
    const int passes = work->mask.axes;
    all.kernels = GW_REAL_TABLE(job->isa, work->passes->whole ? GW_FLOAT32 : GW_FLOAT64, gw_costs);
    all.task_rows = gw_divide_up(TASK_CELLS, work->mask.size[GW_X]);
    const int64_t row_tasks = gw_divide_up(work->mask.rows, all.task_rows);
    GW_TRY(gw_cpu_share(job, 0, 0, all.zeros.tasks, GW_SIMD_TABLE(job->isa, gw_runs)->pack,
                        &all.zeros));
    GW_TRY(gw_cpu_share(job, 0, 1.0 / passes, row_tasks, pass_rows, &all));
    for (int i = 1; i < passes; i++)
        GW_TRY(gw_cpu_share(job, (double)i / passes, (i + 1.0) / passes,
                            cut_strips(job, &work->passes[i], &all), pass_strip, &all));
    if (passes > 1 && work->passes->sites)
        GW_TRY(gw_cpu_share(job, 1, 1, row_tasks, trace_rows, &all));
    return GW_OK;
}
