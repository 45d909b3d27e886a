/* The inside of a simulation, shared by the files of the front end. */
#ifndef GW_WAVE_SIMULATION_H
#define GW_WAVE_SIMULATION_H

#include "runtime/team.h"
#include "wave/signal.h"
#include "wave/transposed.h"

enum {
    GW_WAVE_THINNEST_LAYER = 8, /* that is matched to the model; see gw_wave_profile() */
    GW_WAVE_BANDS = 3, /* of a rank's planes: the first few, the inner ones and the last few */
    GW_WAVE_UNSHARED = -1,
    GW_WAVE_PIECE_BYTES = 16 << 20, /* of an array, moved at a time; or one plane if that is more */
    GW_WAVE_MAX_ARRAYS = 24,
    GW_WAVE_MAX_WARNINGS = 4,
    GW_WAVE_WARNING_BYTES = 320,
    /* Bounds the memory of the transforms that resample wavelets and traces. */
    GW_WAVE_MAX_STEPS = 1 << 23
};

/* The counts of a shot, or of each shot of a batch, known before any of its values is read. */
typedef struct gw_wave_extent {
    int64_t sources, wavelets, receivers, samples;
    int64_t margin; /* the correction runs twice this many steps more, and fades this many */
    int64_t steps, records;
    int64_t shots;
    bool batched;                     /* arrays have an axis of shots */
    bool own_wavelets, own_receivers; /* they differ by shot */
    bool delayed;
} gw_wave_extent;

/* Sources or receivers, as float64 on the host. */
typedef struct gw_wave_places {
    double *positions; /* (count, ndim), for each shot if they are `own` */
    int64_t count;
    bool own;
    int planes[2]; /* from the first up to the second lie all their taps */
} gw_wave_places;

typedef struct gw_wave_band {
    double peak, highest; /* Hz */
} gw_wave_band;

/* All the shots, read and checked. */
typedef struct gw_wave_values {
    gw_wave_extent extent;
    gw_wave_places sources, receivers;
    double *wavelet;
    double *delays;     /* (shots, sources), in samples; or NULL */
    gw_wave_band *band; /* of each shot's wavelets if they are its own, else of all */
    gw_view snapshots;
    int64_t snapshot_every; /* 0 for none */
    uint64_t hash, hashed;  /* and the numbers in it */
} gw_wave_values;

/* A shot, or a group of them, made ready on the device. */
typedef struct gw_wave_loaded {
    gw_wave_extent extent;
    gw_wave_points points;
    gw_buffer first_term, terms, signal, receiver, records, profiles, feed;
    int64_t band_cells[GW_WAVE_BANDS + 1]; /* the source cells before each band */
    gw_view snapshots;
    int64_t snapshot_every;
    double peak_frequency, highest_frequency; /* of the shot with the highest */
    bool sources_silent, receivers_deaf;      /* all of them lie on pressure-free faces */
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
    double max_velocity; /* the option, or 0 */
    bool own_models;     /* the velocity has an axis of shots */
    bool for_gradients;
    int group; /* the shots that the arrays have room for */
    /* What a batch adds, for gw_wave_describe(). */
    int64_t sweeps;
    double batch_bytes;
    gw_wave_grid grid;
    gw_buffer arrays[GW_WAVE_ROLES], flag;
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

/* In m/s: the speed that the step and the layers are made for. */
static inline double gw_wave_fastest(const gw_wave_simulation *wave) {
    return wave->max_velocity ? wave->max_velocity : wave->survey.most;
}

/* What gw_wave_backend's `fill` multiplies a velocity by. */
static inline double gw_wave_scale(const gw_wave_simulation *wave) {
    return wave->velocity_unit * wave->step / wave->unit;
}

static inline int64_t gw_wave_cell_bytes(const gw_wave_simulation *wave) {
    return (int64_t)gw_dtype_size(wave->grid.dtype);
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
    int halo; /* planes that a rank needs of its neighbours */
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

/* ---- wave.c ---- */

/* Checks the options, the velocity and the shapes of the shots, and chooses the step. */
gw_status gw_wave_set_up(gw_wave_simulation *wave, const gw_view *velocity,
                         const gw_wave_shot *shot, const gw_wave_options *options,
                         const gw_call *call, gw_wave_extent *extent);

/* Refuses work that does not fit the job's device, for which the arrays have been laid out. */
typedef gw_status gw_wave_fitter(gw_wave_simulation *wave, const gw_job *job, void *data);

/* Left to choose, work that the GPU cannot hold goes to the CPU. */
gw_status gw_wave_choose_device(gw_wave_simulation *wave, const gw_view *velocity,
                                const gw_wave_extent *extent, gw_wave_fitter *fit, void *data);

/* gw_job_begin() on the simulation's device, without progress: only the time loop reports any,
 * between steps, so that cancelling never leaves half a step. */
gw_status gw_wave_begin(gw_job *job, const gw_wave_simulation *wave, const gw_call *call);

/* A rough figure for the grid's shots, on one core or a GPU. */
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

/* Bytes on the device, with `group` shots of this extent. */
double gw_wave_memory(const gw_wave_simulation *wave, const gw_wave_extent *extent);
double gw_wave_role_cells(const gw_wave_simulation *wave, gw_wave_role role); /* of one shot */

/* The bytes that there are in all, and the words for that limit. */
gw_status gw_wave_room(const gw_job *job, size_t *room, const char **limit);
gw_status gw_wave_check_memory(const gw_wave_simulation *wave, const gw_job *job,
                               const gw_wave_extent *extent);

/* Allocates one role's arrays, unless that has been done; the second also zeroes them. */
gw_status gw_wave_allocate(gw_wave_simulation *wave, gw_job *job, gw_wave_role role);
gw_status gw_wave_zero(gw_wave_simulation *wave, gw_job *job, gw_wave_role role);

/* From one model, or one for each of the grid's shots. */
gw_status gw_wave_set_factors(gw_wave_simulation *wave, gw_job *job, const gw_view *velocity);

/* Allocates the rest of what a forward run needs. */
gw_status gw_wave_allocate_state(gw_wave_simulation *wave, gw_job *job);
void gw_wave_release(gw_wave_simulation *wave);

/* Zeroes what a run changes, unless that has been done for this shot. Waiting for its first use
 * lets the caller free the velocity before the fields take up any of the host's memory. */
gw_status gw_wave_clear(gw_wave_simulation *wave, gw_job *job);

/* An array of the model's shape as (z, y, x), which in 2D is (z, 1, x). */
gw_stack gw_wave_stack(const gw_view *model);

/* A dense array of the grid's type on the simulation's device. */
gw_view gw_wave_view(const gw_wave_simulation *wave, void *data, int ndim, const int64_t *shape);

/* The part of a view at one index of an axis. */
gw_view gw_wave_view_at(const gw_view *view, int axis, int64_t index);

/* Views of the simulation's arrays, without their padding. In a batch, the first two have an axis
 * of shots; the records are (times, receivers of all shots). */
gw_view gw_wave_field_view(const gw_wave_simulation *wave, int64_t step, bool with_layers);
gw_view gw_wave_map_view(const gw_wave_simulation *wave, gw_wave_map_kind kind);
gw_view gw_wave_records_view(const gw_wave_simulation *wave, int64_t steps_done);

/* Lists a role's arrays as a checkpoint holds them after `steps` steps. Returns how many. */
int gw_wave_list_stored(const gw_wave_simulation *wave, gw_wave_role role, int64_t steps,
                        gw_wave_array *arrays);

/* ---- points.c ---- */

/* Refuses a position outside the model, and sets `planes`. */
gw_status gw_wave_check_places(const gw_wave_simulation *wave, const char *name,
                               const gw_wave_extent *extent, gw_wave_places *places);

/* A delta's weight on its cell. */
double gw_wave_delta(const gw_wave_simulation *wave);

/* Shots of a batch. */
typedef struct gw_wave_group {
    int64_t first, count;
} gw_wave_group;

/* Which of the given wavelets a group's nth source fires, counted through its shots. */
static inline int64_t gw_wave_wavelet_row(const gw_wave_extent *extent, gw_wave_group group,
                                          int64_t nth) {
    const int64_t shot = extent->own_wavelets ? group.first + nth / extent->sources : 0;
    return shot * extent->wavelets + nth % extent->wavelets;
}

/* These fill their tables of the shots. Sources have a wavelet each, or all have the first. */
gw_status gw_wave_place_sources(const gw_wave_simulation *wave, gw_job *job,
                                const gw_wave_places *places, gw_wave_group group, bool one_wavelet,
                                double weight, gw_wave_loaded *shot);
gw_status gw_wave_place_receivers(const gw_wave_simulation *wave, const gw_job *job,
                                  const gw_wave_places *places, gw_wave_group group,
                                  gw_wave_loaded *shot);

/* The cells of one shot's feed; 0 where there is none. */
double gw_wave_feed_cells(const gw_wave_simulation *wave, const gw_wave_extent *extent,
                          const gw_wave_places *places);

/* ---- values.c ---- */

/* Checks the shapes of a shot's arrays, or a batch's. */
gw_status gw_wave_measure(const gw_wave_simulation *wave, const gw_wave_shot *shot,
                          gw_wave_extent *extent);

/* `values` starts zeroed, and is released even after a failure. */
gw_status gw_wave_read_values(const gw_wave_simulation *wave, gw_job *job, const gw_wave_shot *shot,
                              const gw_wave_extent *extent, gw_wave_values *values);
void gw_wave_release_values(gw_wave_values *values);

/* `count` wavelets that lie one after another. */
gw_signals gw_wave_wavelets(const gw_wave_extent *extent, double *data, int64_t count);

/* ---- shot.c ---- */

/* Fills the tables, in buffers that may be those of an earlier group. */
gw_status gw_wave_load(const gw_wave_simulation *wave, gw_job *job, const gw_wave_values *values,
                       gw_wave_group group, gw_wave_loaded *shot);

/* Starts from rest with the `shots` that wave->shot holds. */
void gw_wave_rewind(gw_wave_simulation *wave, int64_t shots);
void gw_wave_unload(gw_wave_loaded *shot);

/* From wavelets to their values at each step, (steps, count), on the host; or the transpose. */
gw_status gw_wave_step_wavelets(const gw_wave_simulation *wave, const gw_job *job,
                                const gw_signals *wavelets, const gw_view *stepped,
                                bool transposed);

/* ---- warnings.c ---- */

double gw_wave_cells_per_wavelength(const gw_wave_simulation *wave);
void gw_wave_review(gw_wave_simulation *wave);

/* ---- run.c ---- */

/* Comes before any use of the arrays: clears them if that is due, waits for the device, and
 * refuses a field that is not finite. */
gw_status gw_wave_check_state(gw_wave_simulation *wave, gw_job *job);

/* The step at which to look at the device's state next, going from `step` to `last`. */
int64_t gw_wave_pause_at(const gw_wave_simulation *wave, int64_t step, int64_t last);

/* Steps on to `last`. `reporter` is `job` with the caller's progress callback. */
gw_status gw_wave_step_to(gw_wave_simulation *wave, gw_job *job, gw_job *reporter, int64_t last);

/* Turns the records so far into traces, which in a batch have an axis of shots. */
gw_status gw_wave_write_traces(const gw_wave_simulation *wave, gw_job *job, const gw_view *traces,
                               gw_buffer *scratch);

/* The transpose of that for a whole run, from dense traces on the device. */
gw_status gw_wave_traces_to_records(const gw_wave_simulation *wave, gw_job *job,
                                    const gw_view *traces, void *records);

#endif
