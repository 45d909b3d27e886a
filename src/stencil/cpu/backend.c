/* The stencil's CPU back end: cuts a pass into tiles whose rings fit a core's L2 cache. A pass
 * takes several steps on overlapping tiles (temporal blocking). Neither the tiles, the number of
 * steps in a pass nor the input's strides change any bit of the result. */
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
    SHORTEST_ROW = 64, /* cells, when memory is short */
    MOST_ROWS = 64,
    RING_BYTES = 600 << 10, /* leaves room in a 1 MiB cache for the rows on their way in */
    /* A tile of a transposed input. Long runs of cells, both there and in the output, gain more
     * than rings in the L2 cache do. So do tiles of interleaved colours as large as a grey one. */
    TRANSPOSED_ROWS = 256,
    TRANSPOSED_ROW_BYTES_2D = 4096 + 128,
    TRANSPOSED_RING_BYTES = 3 * RING_BYTES,
    SMALL_TILE_CELLS = 1 << 13, /* in 2D; loaded at once, they fit the L1 cache */
    LEAST_TASK_CELLS = 1 << 15,
    MOST_TASK_CELLS = 1 << 21,
    TASKS_PER_THREAD = 4
};

static int most_steps(const gw_job *job, const gw_star *star) {
    (void)job;
    if (!gw_star_can_fuse(star))
        return 1;
    return (int)gw_max((star->axes == 2 ? FUSED_REACH_2D : FUSED_REACH_3D) / star->radius, 1);
}

/* Marches along the axis that is neither the input's fastest nor the output's, so that the tile
 * loader transposes within planes. */
static void turn(gw_stencil_pass *pass) {
    const gw_star star = pass->star;
    pass->turned = true;
    gw_stack_swap_axes(&pass->input, GW_Z, GW_Y);
    gw_stack_swap_axes(&pass->output, GW_Z, GW_Y);
    for (int axis = GW_Z; axis <= GW_Y; axis++) {
        pass->star.border.rule[axis] = star.border.rule[GW_Y - axis];
        memcpy(pass->star.along[axis], star.along[GW_Y - axis], sizeof star.along[axis]);
    }
}

static void choose_plane(gw_stencil_pass *pass, bool transposed) {
    const bool flat = pass->star.axes == 2;
    const int64_t *size = pass->output.size, item = gw_element_size(pass->star.real);
    const int64_t reach = pass->steps * pass->star.radius, halo_rows = flat ? 0 : 2 * reach;
    const int64_t layers = pass->partition.layers;
    const int64_t row_bytes = !flat        ? ROW_BYTES_3D
                              : transposed ? TRANSPOSED_ROW_BYTES_2D
                                           : ROW_BYTES_2D;
    const int64_t ring_bytes =
        transposed ? TRANSPOSED_RING_BYTES : RING_BYTES * gw_min(layers, GW_MOST_COLOURS);
    int64_t *tile = pass->partition.tile;
    tile[GW_X] = gw_round_up(
        gw_even_part(size[GW_X], row_bytes / item / gw_divide_up(layers, GW_MOST_COLOURS)),
        GW_LINE_BYTES / item);
    const int64_t planes = layers * pass->steps * gw_stencil_ring_planes(&pass->star);
    const int64_t rows = ring_bytes / (planes * (tile[GW_X] + 2 * reach) * item) - halo_rows;
    tile[GW_Y] = gw_even_part(
        size[GW_Y], gw_max(gw_min(rows, transposed ? TRANSPOSED_ROWS : MOST_ROWS), halo_rows));
}

/* Cuts z into chunks, so that tasks are many but not tiny. */
static void choose_depth(gw_stencil_pass *pass, int64_t most, int threads) {
    const int64_t *size = pass->output.size, reach = pass->steps * pass->star.radius;
    int64_t *tile = pass->partition.tile;
    const int64_t plane_cells = tile[GW_Y] * tile[GW_X] * pass->steps * pass->partition.layers;
    const int64_t columns = pass->output.layers / pass->partition.layers *
                            gw_divide_up(size[GW_Y], tile[GW_Y]) *
                            gw_divide_up(size[GW_X], tile[GW_X]);
    const int64_t chunks = threads == 1 ? 1 : gw_divide_up(TASKS_PER_THREAD * threads, columns);
    const int64_t shortest = gw_max(4 * reach, LEAST_TASK_CELLS / plane_cells);
    const int64_t longest = gw_max(16 * reach, MOST_TASK_CELLS / plane_cells);
    const int64_t planes = gw_clamp(gw_divide_up(size[GW_Z], chunks), shortest, longest);
    tile[GW_Z] = gw_round_up(gw_even_part(size[GW_Z], gw_min(planes, most)), GW_STENCIL_BATCH);
}

/* Sums run on into the margins. Odd numbers of lines spread rows and planes over the sets of the
 * caches. */
static void lay_out_rings(gw_stencil_pass *pass, bool transposed_2d) {
    const int64_t *tile = pass->partition.tile, item = gw_element_size(pass->star.real);
    const int64_t line = GW_LINE_BYTES / item, reach = pass->steps * pass->star.radius;
    const int slots = gw_stencil_ring_planes(&pass->star);
    /* The rows of a 2D grid are its planes, so the loader needs many at once to transpose them. */
    const bool loads_whole =
        transposed_2d || (pass->star.axes == 2 && tile[GW_Z] * tile[GW_X] <= SMALL_TILE_CELLS);
    pass->load_planes = loads_whole ? tile[GW_Z] + 2 * reach : GW_STENCIL_BATCH;
    pass->load_slots = loads_whole ? pass->load_planes : slots;
    pass->margin = gw_round_up(reach, line) + 2 * line;
    pass->row_pitch = (tile[GW_X] + 2 * pass->margin + line) | line;
    pass->plane_pitch =
        (tile[GW_Y] + (pass->star.axes == 3 ? 2 * reach : 0)) * pass->row_pitch | line;
    pass->layer_pitch =
        (pass->load_slots + (pass->steps - 1) * slots + GW_STENCIL_BATCH) * pass->plane_pitch |
        line;
    pass->scratch_bytes = pass->partition.layers * pass->layer_pitch * item;
}

/* False if a tile can be no smaller. */
static bool halve_tile(gw_partition *partition) {
    if (partition->tile[GW_X] >= 2 * SHORTEST_ROW)
        partition->tile[GW_X] =
            gw_round_up(partition->tile[GW_X] / 2, GW_LINE_BYTES / sizeof(float));
    else if (partition->layers > 1)
        partition->layers /= 2;
    else if (partition->tile[GW_Y] > 1)
        partition->tile[GW_Y] /= 2;
    else
        return false;
    return true;
}

static gw_status run_pass(gw_job *job, const gw_star *star, int steps, const gw_stack *input,
                          const gw_stack *output, gw_buffer *workspace) {
    gw_stencil_pass pass = {.star = *star,
                            .steps = steps,
                            .input = *input,
                            .output = *output,
                            .partition = gw_partition_layers(input, output)};
    const int fast = gw_stack_fast_axis(input);
    if (star->axes == 3 && fast == GW_Z)
        turn(&pass);
    const bool transposed_2d = star->axes == 2 && fast == GW_Z;
    choose_plane(&pass, fast != GW_X);
    choose_depth(&pass, transposed_2d ? TRANSPOSED_ROWS : INT64_MAX / 2, job->threads);
    do
        lay_out_rings(&pass, transposed_2d);
    while (pass.scratch_bytes > gw_job_tile_room(job) && halve_tile(&pass.partition));
    gw_partition_cut(&pass.partition, &pass.output, LEAST_TASK_CELLS / steps);
    const size_t had = workspace->bytes;
    GW_TRY(gw_buffer_reserve(job, workspace, job->threads, pass.scratch_bytes));
    if (workspace->bytes != had) /* spare lanes compute on it, and denormals would slow them */
        memset(workspace->data, 0, workspace->bytes);
    pass.scratch = workspace->data;
    return gw_parallel_for(job, pass.partition.tasks,
                           GW_REAL_TABLE(job->isa, star->real, gw_stencil_vector)->march, &pass);
}

/* Rows without gaps can be read in place. */
static int64_t pitch(int64_t row_bytes) {
    return row_bytes;
}

const gw_stencil_backend gw_stencil_cpu = {
    .most_steps = most_steps, .pass = run_pass, .alignment = sizeof(float), .pitch = pitch};
