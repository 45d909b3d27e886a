/* A run of overlap-save, and the work on one of its tiles. For the vector sources. */
#ifndef GW_CONVOLVE_CPU_OVERLAP_H
#define GW_CONVOLVE_CPU_OVERLAP_H

#include "convolve/cpu/rows.h"

#define gw_overlap_run_tile GW_REAL_NAME(gw_overlap_run_tile)

/* What loading found in a chunk of rows. */
typedef struct finding {
    real peak; /* of the values kept */
    bool weighed, non_finite;
} finding;

/* A worker's memory, in bytes: the values of a batch of tiles, and what each needs in its turn. */
typedef struct layout {
    int64_t chunk_rows, chunks_per_plane, chunks; /* of one box */
    /* Offsets, the values being at 0. Outliers have a tile of sums and one of cells. */
    int64_t weights, outliers, marks, covered, findings;
    int64_t bytes;
    int64_t tiles, tiles_per_task, batch;
    bool shared;
} layout;

typedef struct work {
    const gw_cpu_correlator *correlator;
    gw_rows rows;
    layout at;
    gw_partition boxes;
    int64_t interleaved; /* layers that share cache lines, whose boxes follow one another */
    uint8_t *pending;
    bool gathers;
    bool outliers; /* are correlated apart */
    bool few;      /* no more tiles than threads, so memory goes by task and not by worker */
} work;

/* The outputs of a box; none past the last box. */
static inline gw_patch outputs_of(const work *shared, int64_t box) {
    const int64_t *size = shared->correlator->tiling.size, group = shared->interleaved;
    const int64_t count = gw_box_cells(shared->boxes.count);
    const int64_t layer = box / (group * count) * group + box % group;
    gw_patch patch = {.box = {.row_pitch = size[GW_X], .plane_pitch = size[GW_Y] * size[GW_X]}};
    if (box < shared->boxes.tiles)
        patch.layer =
            gw_partition_tile(&shared->boxes, layer * count + box / group % count, &patch.box);
    return patch;
}

/* A tile that covers an axis may be too short for the zeros after it. */
static inline gw_patch inputs_of(const work *shared, gw_patch outputs) {
    gw_patch inputs = gw_patch_inputs(shared->rows.problem, outputs);
    for (int axis = 0; axis < 3; axis++)
        inputs.box.size[axis] =
            gw_min(inputs.box.size[axis], shared->correlator->tiling.size[axis]);
    return outputs.box.layers ? inputs : outputs;
}

/* Does a tile in a worker's memory and clears its byte in `pending`, unless its contrast is too
 * high. Unless it `stores` them, the results stay in place of the values. A team gathers for
 * itself; one thread needs that done, and takes a pair of `fetches` or NULL. */
gw_status gw_overlap_run_tile(const work *shared, gw_job *team, int64_t index, char *memory,
                              bool stores, gw_prefetch *fetches);

#endif
