/* How a 2D grid is cut into tiles that stay on the multiprocessors for a whole run; see chip.cu.
 * Lengths count lines: rows along z, and vectors along x. */
#ifndef GW_WAVE_CUDA_CHIP_H
#define GW_WAVE_CUDA_CHIP_H

#include "wave/cuda/gpu.h"

enum {
    GW_WAVE_CHIP_LANES = 4,     /* cells in a vector, and the greatest reach */
    GW_WAVE_CHIP_WORKERS = 512, /* threads with cells; more would be short of registers */
    GW_WAVE_CHIP_STRIP = 6,     /* the most rows of a worker */
    GW_WAVE_CHIP_HALO = 768,    /* the most vectors around a tile */
    GW_WAVE_CHIP_HEAD = 16      /* vectors of shared memory before the fields */
};

/* A band's arrays: the memories, and then these. Only a transposed step has the last two. */
enum {
    GW_WAVE_BAND_TERM = GW_WAVE_MEMORIES, /* what the layer adds to the Laplacian */
    GW_WAVE_BAND_U,
    GW_WAVE_BAND_V
};

/* Tile i starts at i * step - lead, so that those with layers are smaller. */
typedef struct gw_wave_cut {
    int length, tiles, step, lead;
    int edge[2]; /* the lines at each end whose Laplacian a layer adds to */
} gw_wave_cut;

typedef struct gw_wave_chip_plan {
    gw_wave_cut cut[3];
    int reach, band_arrays;
    int vectors; /* of shared memory, for the largest tile */
    int shots;   /* in a launch; 0 if the grid does not fit */
} gw_wave_chip_plan;

/* A tile's edge lines along one axis, with those between its two ends left out. */
typedef struct gw_wave_edge_band {
    int lines, before, skipped;
    int across, vectors; /* in a row of one of its arrays, and in all of it */
    int arrays, profile; /* where these start in shared memory */
} gw_wave_edge_band;

/* Shared memory has the two fields, each with a halo, and then the bands. */
typedef struct gw_wave_chip_tile {
    int first[3], size[3];
    int pitch, field, vectors;
    gw_wave_edge_band band[3];
} gw_wave_chip_tile;

GW_INLINE void gw_wave_chip_place(const gw_wave_chip_plan *plan, int z, int x,
                                  gw_wave_chip_tile *tile) {
    for (int axis = GW_Z; axis <= GW_X; axis += GW_X - GW_Z) {
        const gw_wave_cut *cut = &plan->cut[axis];
        const int i = axis == GW_Z ? z : x, last = i == cut->tiles - 1;
        gw_wave_edge_band *band = &tile->band[axis];
        tile->first[axis] = i ? i * cut->step - cut->lead : 0;
        tile->size[axis] =
            (last ? cut->length : (i + 1) * cut->step - cut->lead) - tile->first[axis];
        band->before = i ? 0 : cut->edge[0];
        band->lines = band->before + (last ? cut->edge[1] : 0);
        band->skipped = tile->size[axis] - band->lines;
    }
    tile->pitch = tile->size[GW_X] + 2;
    /* Workers take rows in pairs, and so may read one more. */
    tile->field = (tile->size[GW_Z] + 2 * plan->reach + 1) * tile->pitch;
    tile->vectors = GW_WAVE_CHIP_HEAD + 2 * tile->field;
    for (int axis = GW_Z; axis <= GW_X; axis += GW_X - GW_Z) {
        gw_wave_edge_band *band = &tile->band[axis];
        band->across = axis == GW_X ? band->lines : tile->size[GW_X];
        band->vectors = band->lines * tile->size[GW_X + GW_Z - axis];
        band->arrays = tile->vectors;
        band->profile = band->arrays + plan->band_arrays * band->vectors;
        tile->vectors = band->profile + GW_WAVE_PROFILES * band->lines;
    }
}

GW_BEGIN_C
/* The cut that takes `shots` through a step soonest. Whether there is one does not depend on their
 * number. */
gw_wave_chip_plan gw_wave_plan_chip(const gw_job *job, const gw_wave_grid *grid, bool transposed,
                                    int64_t shots);

/* As gw_wave_backend's `advance`, without maps. */
gw_status gw_wave_gpu_chip(const gw_job *job, const gw_wave_chip_plan *plan,
                           const gw_wave_grid *grid, const gw_wave_points *points, int64_t first,
                           int64_t last);
GW_END_C

#endif
