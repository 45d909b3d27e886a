/* The inside of a simulation, shared by the files of the front end. */
#ifndef GW_WAVE_SIMULATION_H
#define GW_WAVE_SIMULATION_H

#include "runtime/team.h"
#include "wave/backend.h"

enum {
    GW_WAVE_THINNEST_LAYER = 8, /* that is matched to the model; see gw_wave_profile() */
    GW_WAVE_BANDS = 3, /* of a rank's planes: the first few, the inner ones and the last few */
    GW_WAVE_UNSHARED = -1,
    GW_WAVE_PIECE_BYTES = 16 << 20, /* of an array, moved at a time; or one plane if that is more */
    GW_WAVE_MAX_WARNINGS = 4,
    GW_WAVE_WARNING_BYTES = 320,
    /* Bounds the memory of the transforms that resample wavelets and traces. */
    GW_WAVE_MAX_STEPS = 1 << 23
};

/* A shot's counts, known before any of its values is read. */
typedef struct gw_wave_extent {
    int64_t sources, wavelets, receivers, samples;
    int64_t margin; /* the correction runs twice this many steps more, and fades this many */
    int64_t steps, records;
} gw_wave_extent;

/* A shot, made ready on the device. */
typedef struct gw_wave_loaded {
    gw_wave_extent extent;
    gw_wave_points points;
    gw_buffer first_term, terms, signal, receiver, records, profile[3][2];
    int64_t band_cells[GW_WAVE_BANDS + 1]; /* the source cells before each band */
    gw_view snapshots;
    int64_t snapshot_every; /* 0 for none */
    double peak_frequency, highest_frequency;
    bool sources_silent, receivers_deaf; /* all of them lie on pressure-free faces */
    uint64_t hash;
} gw_wave_loaded;

struct gw_wave_simulation {
    gw_context *context;
    gw_device device;
    const gw_wave_backend *backend;
    gw_team team_copy;
    const gw_team *team; /* that copy, or NULL */
    int halo;            /* planes held on each side of the owned ones */
    double velocity_unit;
    int order;
    bool correct;
    unsigned maps;
    double spacing[3], origin[3]; /* as (z, y, x); in 2D the spacing along y is 0 */
    double unit;                  /* the smallest spacing */
    double dt, step, step_limit;
    int64_t ratio; /* steps to a sample */
    gw_wave_survey survey;
    gw_wave_grid grid;
    gw_buffer field[2], factor, state[3][2], peak, rms, flag;
    gw_halo_exchange exchange;
    gw_wave_loaded shot;
    int64_t steps_done, samples_done;
    bool cleared; /* the arrays belong to this shot */
    int warnings;
    char warning[GW_WAVE_MAX_WARNINGS][GW_WAVE_WARNING_BYTES];
};

/* The grid's axis for one of the caller's. */
static inline int gw_wave_axis(int ndim, int axis) {
    return ndim == 2 && axis == 1 ? GW_X : axis;
}

/* Drops y from (z, y, x) in 2D. */
static inline void gw_wave_shape(int ndim, const int size[3], int64_t *shape) {
    for (int axis = 0; axis < ndim; axis++)
        shape[axis] = size[gw_wave_axis(ndim, axis)];
}

/* An address that may lie outside its array, as plane 0 does for most ranks. */
static inline void *gw_wave_moved(const void *address, int64_t bytes) {
    return (void *)((uintptr_t)address + (uintptr_t)bytes);
}

/* An array whose first axis runs along the grid's planes, from `first_plane` on; or, with
 * GW_WAVE_UNSHARED there, one that every rank holds whole. */
typedef struct gw_wave_array {
    gw_view view;
    int first_plane;
} gw_wave_array;

/* ---- share.c. Without a team, one process owns everything. ---- */

/* Sets the owned planes and the halo. */
gw_status gw_wave_share_out(gw_wave_simulation *wave);
gw_status gw_wave_merge_surveys(gw_wave_simulation *wave);

/* A band's first plane; for GW_WAVE_BANDS, the end of the last. */
int gw_wave_band_start(const gw_wave_simulation *wave, int band);

/* The back end's `advance`, for the whole team. */
gw_status gw_wave_take_steps(gw_wave_simulation *wave, gw_job *job, int64_t first, int64_t last);

/* Gives every rank the records of all receivers. */
gw_status gw_wave_merge_records(gw_wave_simulation *wave, gw_job *job);

/* The range along an array's first axis that a rank owns, widened by `halo`. */
void gw_wave_planes_of_rank(const gw_wave_simulation *wave, const gw_wave_array *array, int rank,
                            int halo, int64_t range[2]);

/* Hands an array to `take` on rank 0, in order, a few planes at a time. */
gw_status gw_wave_collect(const gw_wave_simulation *wave, gw_job *job, const gw_wave_array *array,
                          gw_plane_taker *take, void *data);

/* ---- simulation.c ---- */

/* gw_job_begin() on the simulation's device, without progress: only the time loop reports any,
 * between steps, so that cancelling never leaves half a step. */
gw_status gw_wave_begin(gw_job *job, const gw_wave_simulation *wave, const gw_call *call);

/* A rough figure, for one core or a GPU. */
double gw_wave_step_seconds(const gw_wave_grid *grid, gw_device_kind kind);

/* ---- scheme.c ---- */

/* Checks the options, and sets all that follows from them and the model's shape. */
gw_status gw_wave_configure(gw_wave_simulation *wave, const gw_view *velocity,
                            const gw_wave_options *options);

/* After the survey. `step` is 0 to have it chosen. */
gw_status gw_wave_choose_step(gw_wave_simulation *wave, double step);

/* Fills a slab's [GW_WAVE_PROFILES][size] table for wavelets of this peak frequency. */
void gw_wave_profile(const gw_wave_simulation *wave, int axis, int side, double frequency,
                     double *profile);

/* ---- storage.c ---- */

/* Sets the pitches and the slabs' extents to suit the back end. */
void gw_wave_lay_out(gw_wave_simulation *wave);

/* Bytes on the device, with a shot of this extent. */
double gw_wave_memory(const gw_wave_simulation *wave, const gw_wave_extent *extent);
gw_status gw_wave_check_memory(const gw_wave_simulation *wave, const gw_job *job,
                               const gw_wave_extent *extent);

gw_status gw_wave_allocate(gw_wave_simulation *wave, gw_job *job, const gw_view *velocity);
void gw_wave_release(gw_wave_simulation *wave);

/* Zeroes what a run changes, unless that has been done for this shot. Waiting for its first use
 * lets the caller free the velocity before the fields take up any of the host's memory. */
gw_status gw_wave_clear(gw_wave_simulation *wave, gw_job *job);

/* An array of the model's shape as (z, y, x), which in 2D is (z, 1, x). */
gw_stack gw_wave_stack(const gw_view *model);

/* Views of the simulation's arrays, without their padding. */
gw_view gw_wave_field_view(const gw_wave_simulation *wave, int64_t step, bool with_layers);
gw_view gw_wave_slab_view(const gw_wave_simulation *wave, int axis, int side);
gw_view gw_wave_map_view(const gw_wave_simulation *wave, gw_wave_map_kind kind);
gw_view gw_wave_records_view(const gw_wave_simulation *wave, int64_t steps_done);

/* ---- points.c ---- */

/* These take (count, ndim) positions, check them, and fill their tables of the shot. */
gw_status gw_wave_place_sources(const gw_wave_simulation *wave, const gw_job *job,
                                const double *positions, gw_wave_loaded *shot);
gw_status gw_wave_place_receivers(const gw_wave_simulation *wave, const gw_job *job,
                                  const double *positions, gw_wave_loaded *shot);

/* ---- shot.c ---- */

/* Checks the shapes of a shot's arrays. */
gw_status gw_wave_measure(const gw_wave_simulation *wave, const gw_wave_shot *shot,
                          gw_wave_extent *extent);

/* Starts from rest with this shot. A failure changes nothing. */
gw_status gw_wave_load(gw_wave_simulation *wave, gw_job *job, const gw_wave_shot *shot,
                       const gw_wave_extent *extent);
void gw_wave_unload(gw_wave_loaded *shot);

/* ---- warnings.c ---- */

double gw_wave_cells_per_wavelength(const gw_wave_simulation *wave);
void gw_wave_review(gw_wave_simulation *wave);

/* ---- run.c ---- */

/* Comes before any use of the arrays: clears them if that is due, waits for the device, and
 * refuses a field that is not finite. */
gw_status gw_wave_check_state(gw_wave_simulation *wave, gw_job *job);

#endif
