/* The inside of a simulation, shared by the files of the front end. */
#ifndef GW_WAVE_SIMULATION_H
#define GW_WAVE_SIMULATION_H

#include "runtime/team.h"
#include "wave/passes.h"
#include "wave/signal.h"

enum {
    GW_WAVE_THINNEST_LAYER = 8, /* that is matched to the model; see gw_wave_profile() */
    GW_WAVE_BANDS = 3, /* of a rank's planes: the first few, the inner ones and the last few */
    GW_WAVE_UNSHARED = -1,
    GW_WAVE_PIECE_BYTES = 16 << 20, /* of an array, moved at a time; or one plane if that is more */
    GW_WAVE_MAX_ARRAYS = 48,
    GW_WAVE_MAX_WARNINGS = 6,
    GW_WAVE_PART_TAPS = 1024, /* the most in one part of a receiving transducer */
    GW_WAVE_TONE_MAPS = GW_WAVE_AMPLITUDE | GW_WAVE_PHASE,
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
    bool emitters, listeners; /* the sources, or the receivers, are transducers */
    /* Of one shot, about: the terms of its sources and its receivers, and the latter's parts. */
    double source_terms, receiver_terms, parts;
} gw_wave_extent;

/* Sources or receivers, as float64 on the host. */
typedef struct gw_wave_places {
    double *positions; /* (count, ndim), for each shot if they are `own` */
    int64_t count;
    bool own;
    int planes[2];                   /* from the first up to the second lie all their taps */
    gw_wave_transducer *transducers; /* one for each position, or NULL */
    bool emit;                       /* they are transducers that send */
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
    gw_buffer first_tap, taps, first_part, summed, tone;
    gw_wave_parts parts;                   /* if the receivers are transducers */
    int64_t band_cells[GW_WAVE_BANDS + 1]; /* the source cells before each band */
    gw_view snapshots;
    int64_t snapshot_every;
    double peak_frequency, highest_frequency; /* of the shot with the highest */
    bool sources_silent, receivers_deaf;      /* all of them lie on pressure-free faces */
    uint64_t hash;
} gw_wave_loaded;

/* The caller's arrays. They outlast the set-up only in a batch whose shots have their own. */
typedef struct gw_wave_model {
    bool has[GW_WAVE_PROPERTIES];
    gw_view given[GW_WAVE_PROPERTIES], whole[GW_WAVE_PROPERTIES]; /* the second are broadcast */
} gw_wave_model;

typedef struct gw_wave_loss {
    bool attenuates; /* it is given in dB/cm, not as q */
    double power, band[2];
    double time[GW_WAVE_MAX_MECHANISMS]; /* tau, times the reference's angular frequency */
    double misfit;                       /* the greatest over the band, as a share of the loss */
} gw_wave_loss;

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
    gw_wave_model model;
    gw_wave_survey survey, density_survey, loss_survey;
    gw_wave_loss loss;
    double frequency; /* the option, or 0 */
    double map_window[2];
    double max_velocity; /* the option, or 0 */
    bool own_models;     /* an array of the model has an axis of shots */
    bool dense;          /* the step reads a density; it has loss if the grid has mechanisms */
    bool windowed;       /* `map_window` is given */
    bool for_gradients, for_density, for_loss;
    bool images_sources; /* a gradient's sources are transducers */
    bool on_chip;        /* a GPU can hold a shot in its multiprocessors */
    int group;           /* the shots that the arrays have room for */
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
gw_status gw_wave_merge_surveys(const gw_wave_simulation *wave, gw_wave_survey *survey);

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

/* ---- model.c ---- */

/* The argument's name. */
const char *gw_wave_property_name(const gw_wave_simulation *wave, gw_wave_property property);

/* Checks the arrays' shapes, and sets `model` and `own_models`. */
gw_status gw_wave_take_model(gw_wave_simulation *wave, const gw_view *velocity,
                             const gw_view *sources, const gw_wave_options *options);

/* Checks their values. Each is surveyed where it lies, as the choice of a device comes later. */
gw_status gw_wave_survey_model(gw_wave_simulation *wave, const gw_call *call);

/* Fills the grid's arrays from the shared model, or from those of `count` shots from `first`. */
gw_status gw_wave_set_model(gw_wave_simulation *wave, gw_job *job, int64_t first, int64_t count);

/* ---- loss.c ---- */

/* Checks the options, and fits the mechanisms. */
gw_status gw_wave_configure_loss(gw_wave_simulation *wave, const gw_wave_options *options);

/* After the survey: refuses too much loss, and finds the most by which it raises a speed. */
gw_status gw_wave_bound_loss(gw_wave_simulation *wave, double *speed_up);

/* After the step is chosen. */
void gw_wave_set_rates(gw_wave_simulation *wave);

/* ---- maps.c ---- */

gw_status gw_wave_configure_maps(gw_wave_simulation *wave, const gw_wave_options *options);
gw_status gw_wave_check_window(const gw_wave_simulation *wave, const gw_wave_extent *extent);

/* Sets the steps of the shot's windows, and its table of the tone. */
gw_status gw_wave_load_window(const gw_wave_simulation *wave, const gw_job *job,
                              gw_wave_loaded *shot);

/* A view of the map so far, which lasts until the next. In a batch it has an axis of shots. */
gw_status gw_wave_make_map(const gw_wave_simulation *wave, gw_job *job, gw_wave_map_kind kind,
                           gw_view *map);

/* ---- scheme.c ---- */

/* Checks the options, and sets all that follows from them and the model's shape. */
gw_status gw_wave_configure(gw_wave_simulation *wave, const gw_view *velocity,
                            const gw_wave_options *options);

/* The cosine of half the angle by which the solver's field turns in a step, for a tone of the
 * reference frequency; 1 without the correction. Such a tone is this much shorter in the solver. */
double gw_wave_warp_cosine(const gw_wave_simulation *wave);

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

/* The first and the count of the model's planes that lie within `halo` of this process's. */
void gw_wave_model_planes(const gw_wave_grid *grid, int halo, int64_t range[2]);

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
gw_view gw_wave_map_view(const gw_wave_simulation *wave, void *map);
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

/* A list that grows. Its owner frees `terms`. */
typedef struct gw_wave_terms {
    gw_wave_term *terms;
    int64_t count, room;
} gw_wave_terms;

/* Makes room for `more`. */
gw_status gw_wave_reserve_terms(gw_wave_terms *list, int64_t more);

/* The taps around a position, and the grid's cell that has the first. */
gw_wave_receiver gw_wave_locate(const gw_wave_simulation *wave, const double *position,
                                int first[3]);

/* Appends the taps of the nth place that are not zero, in the order of their cells. */
gw_status gw_wave_list_terms(const gw_wave_simulation *wave, const gw_wave_places *places,
                             int64_t nth, int64_t wavelet, double scale, gw_wave_terms *list);

/* These fill their tables of the shots. Sources have a wavelet each, or all have the first. */
gw_status gw_wave_place_sources(const gw_wave_simulation *wave, gw_job *job,
                                const gw_wave_places *places, gw_wave_group group, bool one_wavelet,
                                double weight, gw_wave_loaded *shot);
gw_status gw_wave_place_receivers(const gw_wave_simulation *wave, gw_job *job,
                                  const gw_wave_places *places, gw_wave_group group,
                                  gw_wave_loaded *shot);

/* The cells of one shot's feed; 0 where there is none. */
double gw_wave_feed_cells(const gw_wave_simulation *wave, const gw_wave_extent *extent,
                          const gw_wave_places *places);

/* ---- transducer.c ---- */

/* Checks one, and finds the least and greatest coordinates that it reaches along each axis. */
gw_status gw_wave_bound_transducer(const gw_wave_simulation *wave, const char *name,
                                   const gw_wave_places *places, int64_t nth, double box[3][2]);

/* gw_wave_list_terms() for a surface. Its weights add up to 1, or as a source, to what turns the
 * change of its pressure in a sample into forcing, once it is coupled. */
gw_status gw_wave_list_surface(const gw_wave_simulation *wave, const gw_wave_places *places,
                               int64_t nth, int64_t wavelet, double scale, gw_wave_terms *list);

/* Adds about how many terms and parts a transducer has, even one that is not checked yet. */
void gw_wave_size_transducer(const gw_wave_simulation *wave, const gw_wave_transducer *transducer,
                             double *terms, double *parts);

/* ---- parts.c ---- */

/* gw_wave_place_receivers() for transducers. */
gw_status gw_wave_place_parts(const gw_wave_simulation *wave, gw_job *job,
                              const gw_wave_places *places, gw_wave_group group,
                              gw_wave_loaded *shot);

/* Makes room for `rows` of records. */
gw_status gw_wave_reserve_records(const gw_wave_simulation *wave, const gw_job *job, int64_t rows,
                                  gw_wave_loaded *shot);

/* The first `rows` of the records with one column for each receiver, adding up any parts. */
gw_status gw_wave_whole_records(const gw_wave_simulation *wave, gw_job *job,
                                const gw_wave_loaded *shot, int64_t rows, void **records);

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
