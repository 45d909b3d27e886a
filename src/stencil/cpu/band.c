/* The CPU back end of the transposes: tiles that fit a core's L2 cache with their halos. They
 * depend only on the arrays, so the sums over them do not depend on the threads. */
#include "stencil/cpu/band.h"

#include "cpu/parallel.h"

enum {
    FUSED_REACH_3D = 2, /* steps times radius in one pass */
    FUSED_REACH_2D = 8,
    TASK_CELLS = 1 << 16
};

static gw_status prepare(gw_job *job, const gw_banded *work) {
    const int radius = work->star.radius;
    (void)job;
    work->band->centre = work->star.centre;
    for (int axis = 3 - work->star.axes; axis <= GW_X; axis++)
        for (int row = 0; row <= 4 * radius; row++)
            for (int d = -radius; d <= radius; d++)
                work->band->weight[axis][row][radius + d] =
                    gw_band_weight(work, axis, work->star.along[axis], row, d);
    return GW_OK;
}

static int most_steps(const gw_star *star) {
    return (int)gw_max((star->axes == 2 ? FUSED_REACH_2D : FUSED_REACH_3D) / star->radius, 1);
}

static gw_status cut(const gw_job *job, gw_band_pass *pass) {
    static const int64_t TILE[][3] = {{1, 64, 4096}, {12, 16, 1024}}; /* x in bytes */
    const gw_banded *work = pass->work;
    const bool flat = work->star.axes == 2;
    const int64_t item = gw_element_size(work->star.real), line = GW_LINE_BYTES / item;
    const int64_t halo = pass->steps * work->star.radius, margin = gw_round_up(halo, line) + line;
    gw_partition *partition = &pass->partition;
    int64_t *tile = partition->tile;
    *partition = gw_partition_layers(pass->first, pass->second);
    partition->layers = gw_even_part(partition->run, gw_min(partition->layers, GW_MOST_COLOURS));
    for (int axis = GW_Z; axis <= GW_X; axis++)
        tile[axis] = gw_even_part(
            work->size[axis], TILE[!flat][axis] / (axis == GW_X ? item * partition->layers : 1));
    tile[GW_X] = gw_round_up(tile[GW_X], line);
    gw_partition_cut(partition, pass->second, TASK_CELLS / pass->steps);
    gw_box *layout = &pass->layout;
    layout->row_pitch = (tile[GW_X] + 2 * margin) | line;
    layout->plane_pitch = (tile[GW_Y] + 2 * halo) * layout->row_pitch | line;
    layout->layer_pitch = (flat ? 1 : tile[GW_Z] + 2 * halo) * layout->plane_pitch;
    pass->corner = (flat ? 0 : halo * layout->plane_pitch) + halo * layout->row_pitch + margin;
    pass->box_cells = partition->layers * layout->layer_pitch;
    const size_t had = work->scratch->bytes;
    GW_TRY(gw_buffer_reserve(job, work->scratch, job->threads, 2 * pass->box_cells * item));
    if (work->scratch->bytes != had) /* spare lanes compute on it, and denormals would slow them */
        memset(work->scratch->data, 0, work->scratch->bytes);
    return GW_OK;
}

static gw_status take_steps(gw_job *job, const gw_banded *work, bool transposed, int steps,
                            const gw_stack *input, const gw_stack *output) {
    gw_band_pass pass = {.work = work, .steps = steps, .first = input, .second = output};
    (void)transposed;
    GW_TRY(cut(job, &pass));
    return GW_REAL_TABLE(job->isa, work->star.real, gw_band_vector)->steps(job, &pass);
}

static gw_star_sums total(const gw_banded *work) {
    const gw_star_sums *partials = work->sums->data;
    gw_star_sums sums = {0};
    for (int64_t i = 0; i < work->partials; i++)
        for (int axis = GW_Z; axis <= GW_X; axis++)
            for (int r = 0; r <= work->star.radius; r++)
                sums.at[axis][r] += partials[i].at[axis][r];
    return sums;
}

/* Tiles follow the strides, which differ between steps. So each call starts from the total. */
static gw_status products(gw_job *job, gw_banded *work, const gw_stack *state,
                          const gw_stack *cotangent) {
    gw_band_pass pass = {.work = work, .steps = 1, .first = state, .second = cotangent};
    const gw_star_sums before = total(work);
    GW_TRY(cut(job, &pass));
    GW_TRY(gw_buffer_reserve(job, work->sums, pass.partition.tasks, sizeof before));
    work->partials = pass.partition.tasks;
    memset(work->sums->data, 0, work->partials * sizeof before);
    memcpy(work->sums->data, &before, sizeof before);
    return gw_parallel_for(job, work->partials,
                           GW_REAL_TABLE(job->isa, work->star.real, gw_band_vector)->products,
                           &pass);
}

static gw_status collect(gw_job *job, const gw_banded *work, const gw_stack *gradient) {
    const gw_star_sums sums = total(work);
    (void)job;
    for (int r = 0; r <= work->star.radius; r++)
        gw_band_store(work, &sums, r, gradient);
    return GW_OK;
}

const gw_band_backend gw_band_cpu = {prepare, most_steps, take_steps, products,
                                     collect, true,       NULL};
