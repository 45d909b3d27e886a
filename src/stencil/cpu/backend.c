/* The stencil's CPU back end: cuts a pass into tiles whose rings fit a core's L2 cache. Neither
 * the tiles nor the number of steps in a pass change any bit of the result. */
#include "stencil/cpu/cpu.h"

#include "cpu/parallel.h"

enum {
    /* Steps times radius in one pass. Beyond it, recomputing the halo costs more than memory. */
    FUSED_REACH_3D = 4,
    FUSED_REACH_2D = 16,
    /* The widest tiles: the rows around a batch fit the L1 cache, and 2^n + 1 cells are not split.
     */
    ROW_BYTES_3D = 2048 + 64,
    ROW_BYTES_2D = 8192 + 256,
    MOST_ROWS = 64,
    RING_BYTES = 600 << 10,  /* leaves room in a 1 MiB cache for the rows on their way in */
    STREAM_BYTES = 16 << 20, /* a larger output would not stay in the last cache anyway */
    LEAST_TASK_CELLS = 1 << 15,
    MOST_TASK_CELLS = 1 << 21,
    TASKS_PER_THREAD = 4
};

typedef struct tiled_pass {
    gw_stencil_pass pass;
    const gw_stencil_kernels *kernels;
    int64_t tile[3], count[3]; /* the size of a tile, and the tiles along each axis */
    int64_t layers_per_task;
    char *scratch;
    int64_t scratch_bytes; /* for each worker */
} tiled_pass;

static int most_steps(const gw_job *job, const gw_star *star) {
    (void)job;
    if (!gw_star_can_fuse(star))
        return 1;
    return (int)gw_max((star->axes == 2 ? FUSED_REACH_2D : FUSED_REACH_3D) / star->radius, 1);
}

/* The size of the fewest equal parts of at most `most`. */
static int64_t even_part(int64_t size, int64_t most) {
    return gw_divide_up(size, gw_divide_up(size, gw_max(most, 1)));
}

/* Sizes a tile's planes, and the rings that hold them. */
static void choose_plane(tiled_pass *work) {
    gw_stencil_pass *pass = &work->pass;
    const int64_t *size = pass->output->size, item = gw_element_size(pass->star->real);
    const int64_t line = GW_STENCIL_LINE / item, reach = pass->steps * pass->star->radius;
    const int64_t halo_rows = pass->star->axes == 3 ? 2 * reach : 0;
    const int64_t planes = pass->steps * gw_stencil_ring_planes(pass->star);
    int64_t *tile = work->tile;
    tile[GW_X] = gw_round_up(
        even_part(size[GW_X], (pass->star->axes == 3 ? ROW_BYTES_3D : ROW_BYTES_2D) / item), line);
    const int64_t rows = RING_BYTES / (planes * (tile[GW_X] + 2 * reach) * item) - halo_rows;
    tile[GW_Y] = even_part(size[GW_Y], gw_max(gw_min(rows, MOST_ROWS), halo_rows));
    /* Sums run on into the margins. Odd numbers of lines spread rows and planes over the sets of
     * the caches. */
    pass->margin = gw_round_up(reach, line) + 2 * line;
    pass->row_pitch = (tile[GW_X] + 2 * pass->margin + line) | line;
    pass->plane_pitch = (tile[GW_Y] + halo_rows) * pass->row_pitch | line;
    work->scratch_bytes = (planes + GW_STENCIL_BATCH) * pass->plane_pitch * item;
}

/* Cuts z into chunks, and groups small layers, so that tasks are many but not tiny. */
static void choose_tasks(tiled_pass *work, int threads) {
    const gw_stencil_pass *pass = &work->pass;
    const int64_t *size = pass->output->size, reach = pass->steps * pass->star->radius;
    int64_t *tile = work->tile;
    const int64_t plane_cells = tile[GW_Y] * tile[GW_X] * pass->steps;
    const int64_t columns = pass->output->layers * gw_divide_up(size[GW_Y], tile[GW_Y]) *
                            gw_divide_up(size[GW_X], tile[GW_X]);
    const int64_t chunks = threads == 1 ? 1 : gw_divide_up(TASKS_PER_THREAD * threads, columns);
    const int64_t shortest = gw_max(4 * reach, LEAST_TASK_CELLS / plane_cells);
    const int64_t longest = gw_max(16 * reach, MOST_TASK_CELLS / plane_cells);
    const int64_t planes = gw_clamp(gw_divide_up(size[GW_Z], chunks), shortest, longest);
    tile[GW_Z] = gw_round_up(even_part(size[GW_Z], planes), GW_STENCIL_BATCH);
    work->layers_per_task = gw_max(LEAST_TASK_CELLS / (plane_cells * tile[GW_Z]), 1);
    for (int axis = 0; axis < 3; axis++)
        work->count[axis] = gw_divide_up(size[axis], tile[axis]);
}

static void run_task(void *data, int64_t index, int worker) {
    const tiled_pass *work = data;
    const gw_stack *output = work->pass.output;
    gw_stencil_tile tile;
    for (int axis = GW_X; axis >= GW_Z; axis--) {
        tile.first[axis] = index % work->count[axis] * work->tile[axis];
        tile.size[axis] = gw_min(output->size[axis] - tile.first[axis], work->tile[axis]);
        index /= work->count[axis];
    }
    const int64_t end = gw_min((index + 1) * work->layers_per_task, output->layers);
    for (tile.layer = index * work->layers_per_task; tile.layer < end; tile.layer++)
        work->kernels->march(&work->pass, &tile, work->scratch + worker * work->scratch_bytes);
}

static gw_status run_pass(gw_job *job, const gw_star *star, int steps, const gw_stack *input,
                          const gw_stack *output, gw_buffer *workspace) {
    const int item = gw_element_size(star->real);
    const int64_t *size = output->size;
    tiled_pass work = {.pass = {.star = star, .steps = steps, .input = input, .output = output},
                       .kernels = GW_REAL_TABLE(job->isa, star->real, gw_stencil_vector)};
    work.pass.stream = gw_stack_has_plain_rows(output, star->real, item) &&
                       size[GW_X] * item >= 8 * GW_STENCIL_LINE &&
                       output->layers * size[GW_Z] * size[GW_Y] * size[GW_X] > STREAM_BYTES / item;
    choose_plane(&work);
    choose_tasks(&work, job->threads);
    const size_t had = workspace->bytes;
    GW_TRY(gw_buffer_reserve(job, workspace, job->threads, work.scratch_bytes));
    if (workspace->bytes != had) /* spare lanes compute on it, and denormals would slow them */
        memset(workspace->data, 0, workspace->bytes);
    work.scratch = workspace->data;
    const int64_t tasks = gw_divide_up(output->layers, work.layers_per_task) * work.count[GW_Z] *
                          work.count[GW_Y] * work.count[GW_X];
    return gw_parallel_for(job, tasks, run_task, &work);
}

/* Rows without gaps can be read in place. */
static int64_t pitch(int64_t row_bytes) {
    return row_bytes;
}

const gw_stencil_backend gw_stencil_cpu = {
    .most_steps = most_steps, .pass = run_pass, .alignment = sizeof(float), .pitch = pitch};
