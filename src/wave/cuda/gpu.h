/* The launchers of the GPU back end; each is as gw_wave_backend describes. */
#ifndef GW_WAVE_CUDA_GPU_H
#define GW_WAVE_CUDA_GPU_H

#include "wave/passes.h"

#define GW_WAVE_MARCH "marching wave"
#define GW_WAVE_MARCH_TRANSPOSED "transposed marching wave"
#define GW_WAVE_RESIDENT "resident wave"
#define GW_WAVE_BATCH "batched wave"
#define GW_WAVE_TRANSPOSED "transposed wave"
#define GW_WAVE_CHIP "wave on the chip"
#define GW_WAVE_CHIP_TRANSPOSED "transposed wave on the chip"
#define GW_WAVE_MEDIUM "wave in a medium"
#define GW_WAVE_MEDIUM_MARCH "marching wave in a medium"
#define GW_WAVE_MEDIUM_TRANSPOSED "transposed wave in a medium"
#define GW_WAVE_SURFACES "wave transducers and tones"

GW_BEGIN_C

gw_status gw_wave_gpu_survey(gw_job *job, const gw_stack *values, int64_t first_index,
                             gw_wave_range allowed, gw_wave_survey *survey);
gw_status gw_wave_gpu_fill(gw_job *job, const gw_wave_grid *grid, const gw_wave_filling *model);
gw_status gw_wave_gpu_couple(gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_coupling *coupling);

/* Two ways to advance, with the same results: two launches a step for a large 3D grid, and one
 * launch for all the steps of any other. */
gw_status gw_wave_gpu_march(const gw_job *job, const gw_wave_grid *grid,
                            const gw_wave_points *points, int64_t first, int64_t last);
gw_status gw_wave_gpu_resident(const gw_job *job, const gw_wave_grid *grid,
                               const gw_wave_points *points, int64_t first, int64_t last);

/* A third, again with the same results, for several shots and for both halves of a gradient. */
gw_status gw_wave_gpu_batch(const gw_job *job, const gw_wave_grid *grid,
                            const gw_wave_points *points, int64_t first, int64_t last);

/* The march for either half of one shot's gradient, on the 3D grids that the first is true of. The
 * last comes before each of its transposed steps, whose bits differ from gw_wave_gpu_batch()'s. */
bool gw_wave_marches_halves(const gw_wave_grid *grid);
gw_status gw_wave_gpu_march_half(const gw_job *job, const gw_wave_grid *grid,
                                 const gw_wave_points *points, int64_t first, int64_t last);
gw_status gw_wave_gpu_layers(const gw_job *job, const gw_wave_grid *grid, int64_t step);

/* The one way for a grid that gw_wave_has_medium(). */
gw_status gw_wave_gpu_medium(const gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_points *points, int64_t first, int64_t last);

/* Its faster forward step, without the sources, for the grids that the first is true of. Bits
 * differ between the two, so that depends on neither a grid's size nor its shots. */
bool gw_wave_medium_marches(const gw_job *job, const gw_wave_grid *grid);
gw_status gw_wave_gpu_march_medium(const gw_job *job, const gw_wave_grid *grid, int64_t step);

/* After step `step`: feeds the new field of a medium, and observes the one that it began with. */
gw_status gw_wave_gpu_points(const gw_job *job, const gw_wave_grid *grid,
                             const gw_wave_points *points, int64_t step, bool injects,
                             bool observes);

/* Adds a transposed step's new field times the forward step's forcing to the source image. */
gw_status gw_wave_gpu_image_sources(const gw_job *job, const gw_wave_grid *grid,
                                    const gw_wave_points *fired, int64_t step);

gw_status gw_wave_gpu_add_parts(gw_job *job, const gw_wave_parts *parts);
gw_status gw_wave_gpu_fit_tone(gw_job *job, const gw_wave_grid *grid, const gw_wave_tone_fit *fit);
gw_status gw_wave_gpu_compare(gw_job *job, const gw_wave_comparison *comparison);
gw_status gw_wave_gpu_add_up(gw_job *job, const gw_wave_grid *grid, const gw_wave_totals *totals);

gw_status gw_wave_gpu_observe(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                              int64_t step);

GW_END_C

#endif
