/* Acoustic waves in 2D and 3D, by finite differences. In SI units, a simulation solves
 *
 *     p_tt / c^2 - rho div(grad(p) / rho) = sum over the sources of s(t) * delta(x - source)
 *
 * from rest, with or without loss. The first axis is depth, and node i of an axis lies at
 * origin + i * spacing.
 *
 *     gw_wave_create(context, &velocity, &shot, &options, NULL, &wave);
 *     gw_wave_advance(wave, GW_WAVE_ALL, NULL);
 *     gw_wave_traces(wave, &traces, NULL);
 *     gw_wave_start(wave, &next_shot, NULL);       and so on, with the same model
 *     gw_wave_destroy(wave);
 *
 * Arrays may have any type and layout and lie on any device. The simulation runs on the velocity's
 * GPU if it lies on one, else where the context says. Every function returns when its work is done.
 * A simulation serves one call at a time, and must be destroyed before its context. */
#ifndef GRIDWAVE_WAVE_H
#define GRIDWAVE_WAVE_H

#include "gridwave/team.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GW_WAVE_MAX_ORDER 20
#define GW_WAVE_ALL INT64_MAX

/* ---- Wavelets ---- */

/* Each fills `wavelet` with `samples` values, `dt` seconds apart from t = 0. */

/* (1 - 2a) exp(-a), with a = (pi f (t - 1.5 / f))^2. */
GW_API gw_status gw_ricker(double frequency, double dt, int64_t samples, double *wavelet);

/* sin(2 pi f t) under a Hann window of `cycles` cycles from t = 0. */
GW_API gw_status gw_tone_burst(double frequency, double cycles, double dt, int64_t samples,
                               double *wavelet);

/* sin(2 pi f t), rising smoothly to its full amplitude over the first three cycles. */
GW_API gw_status gw_tone(double frequency, double dt, int64_t samples, double *wavelet);

/* ---- Setting up ---- */

/* Summaries of the pressure at each node, over the map window up to the latest sample. */
typedef enum gw_wave_map_kind {
    GW_WAVE_PEAK = 1, /* "peak": the largest magnitude at any of the solver's steps */
    GW_WAVE_RMS = 2,  /* "rms": the root of the mean square over the samples */
    /* "amplitude" and "phase" of the best fit of amplitude * cos(2 pi frequency t + phase), in
     * radians and with t from the record's start. The correction is complete in these two. */
    GW_WAVE_AMPLITUDE = 4,
    GW_WAVE_PHASE = 8
} gw_wave_map_kind;

GW_API gw_status gw_wave_map_parse(const char *name, gw_wave_map_kind *kind);

/* The medium and the scheme. `spacing` and `dt` have no default. */
typedef struct gw_wave_options {
    size_t size;
    double spacing[GW_MAX_SPATIAL_AXES]; /* metres, for each of the velocity's axes */
    double origin[GW_MAX_SPATIAL_AXES];
    double dt; /* seconds between the samples of wavelets and traces */
    /* The solver's own step, which must divide `dt` and be stable. Default: the longest that
     * divides `dt` within 95% of the stability limit. */
    double step;
    int order; /* of the differences in space: even, 2 to GW_WAVE_MAX_ORDER; default 8 */
    /* Cells of absorbing layer outside the model: two for each axis, before and after it. A face
     * with none is pressure-free. Default: 20 everywhere. Read during the call only. */
    const int64_t *absorb;
    bool free_surface; /* the first depth node is pressure-free, whatever `absorb` says */
    /* Leaves the time step's dispersion in the traces. The correction warps the wavelet before the
     * run and the traces after it. Snapshots, peak, rms and the field get only the first half:
     * with s = pi f step, a steady tone of frequency f runs in them at f asin(s) / s, and is
     * 1 / sqrt(1 - s^2) times too strong (2% at 16 steps a period). */
    bool uncorrected;
    unsigned maps;        /* the gw_wave_map_kind values to keep, or-ed together */
    gw_dtype dtype;       /* float32 or float64; default: gw_dtype_result() of the velocity's */
    double velocity_unit; /* in m/s, such as 1000 for a model in km/s; default 1 */
    /* Shares the grid by depth; copied. Every rank gets the traces. Only rank 0 gets fields, maps
     * and checkpoints, and needs data in their arrays. */
    const gw_team *team;
    /* In m/s. The step and the absorbing layers are made for this speed, so that they stay the same
     * as a model changes; a faster model is refused. Default: the model's greatest. */
    double max_velocity;
    /* Each of these broadcasts to the model, so a 0-d view is uniform; in a batch it may have an
     * axis of shots. Any may be NULL, and one of the last two must be. */
    const gw_view *density;     /* kg/m^3 */
    const gw_view *q;           /* amplitudes fall by pi frequency / (q c) nepers a metre */
    const gw_view *attenuation; /* dB/cm at `frequency` */
    /* Hz. Loss and the maps of amplitude and phase need it. The velocity is the phase speed here.
     */
    double frequency;
    /* The rest are read during the call only, and may be NULL. */
    const double *power; /* loss grows as frequency^power; default 1 */
    /* The low and high Hz over which two or three relaxation mechanisms follow the power. Without
     * it one does, near `frequency` only, and the power must lie between 0 and 2. */
    const double *band;
    const double *map_window; /* its start and end in seconds; default: the whole record */
} gw_wave_options;

typedef enum gw_wave_transducer_kind {
    GW_WAVE_POINT, /* among receivers only */
    GW_WAVE_BOWL,  /* in 2D, an arc */
    GW_WAVE_DISC,  /* in 2D, a segment, as a rectangle is */
    GW_WAVE_RECTANGLE
} gw_wave_transducer_kind;

/* The surface around a source's or receiver's position, which is a bowl's apex or the middle of the
 * others. Lengths are in metres, with one number for each of the model's axes. As a source its
 * wavelet is its surface pressure in pascals, and as a receiver it gives its mean pressure. */
typedef struct gw_wave_transducer {
    gw_wave_transducer_kind kind;
    /* A bowl's centre of curvature, or any other point on a disc's axis. */
    double towards[GW_MAX_SPATIAL_AXES];
    double diameter;
    double sides[2][GW_MAX_SPATIAL_AXES]; /* of a rectangle, as vectors; in 2D the second is 0 */
} gw_wave_transducer;

/* Sources that fire together, and what is recorded of them. Positions are (n, ndim) in metres,
 * anywhere in the model. Only `snapshots` is used after the call that takes the shot. */
typedef struct gw_wave_shot {
    size_t size;
    const gw_view *sources;
    const gw_view *wavelet;   /* (samples,) for all sources, or (sources, samples) */
    const gw_view *receivers; /* may be NULL */
    /* Receives the pressure at samples 0, snapshot_every, 2 * snapshot_every, ... as they are
     * reached. Its shape is ceil(samples / snapshot_every) and then the velocity's. */
    const gw_view *snapshots;
    int64_t snapshot_every;
    const gw_view *delays; /* seconds by which each source fires late, 0 or more; may be NULL */
    /* One for each position, in C order; or NULL for points. */
    const gw_wave_transducer *source_transducers, *receiver_transducers;
} gw_wave_shot;

typedef struct gw_wave_simulation gw_wave_simulation;

/* `velocity` has 2 or 3 axes. No array of the model is needed afterwards. A job too large for the
 * device's memory or the context's budget is GW_ERROR_MEMORY, before any of it is allocated. */
GW_API gw_status gw_wave_create(gw_context *context, const gw_view *velocity,
                                const gw_wave_shot *shot, const gw_wave_options *options,
                                const gw_call *call, gw_wave_simulation **wave);
GW_API void gw_wave_destroy(gw_wave_simulation *wave);

/* Starts again from rest with another shot. One that is refused changes nothing. */
GW_API gw_status gw_wave_start(gw_wave_simulation *wave, const gw_wave_shot *shot,
                               const gw_call *call);

typedef struct gw_wave_info {
    size_t size; /* set by the caller */
    gw_device device;
    gw_dtype dtype;
    int ndim;
    int order;
    int64_t shape[GW_MAX_SPATIAL_AXES]; /* the model's */
    int64_t grid[GW_MAX_SPATIAL_AXES];  /* with the absorbing layers */
    double step, step_limit;            /* seconds */
    int64_t steps, steps_done;          /* those that the correction adds included */
    int64_t samples, samples_done;
    int64_t receivers;
    double min_velocity, max_velocity;
    double peak_frequency;    /* of the wavelets, in Hz */
    double highest_frequency; /* the highest with 5% of the peak's amplitude */
    /* min_velocity / highest_frequency, over the largest spacing; infinite for silent wavelets */
    double cells_per_wavelength;
    size_t memory_bytes; /* held on the device */
    int64_t shots, shots_at_once;
    /* The most times that a gradient takes a forward step: 1 if the whole field is stored. */
    int64_t sweeps;
} gw_wave_info;

GW_API gw_status gw_wave_describe(const gw_wave_simulation *wave, gw_wave_info *info);

/* What looks wrong with the set-up and what to change, for index 0, 1, ...; then NULL. The text
 * lasts until the next shot. */
GW_API const char *gw_wave_warning(const gw_wave_simulation *wave, int index);

/* ---- Running ---- */

/* Does `samples` more samples, or as many as are left. Sample n is at time n * dt, so after the
 * first k the field is that of (k - 1) * dt. A cancelled call stops between two steps, and the
 * simulation can be saved or carried on. A field that turns non-finite is GW_ERROR_VALUE. */
GW_API gw_status gw_wave_advance(gw_wave_simulation *wave, int64_t samples, const gw_call *call);

/* The pressure now, in the model's shape. */
GW_API gw_status gw_wave_field(gw_wave_simulation *wave, const gw_view *field, const gw_call *call);

/* One of the maps that the options asked for, in the model's shape. */
GW_API gw_status gw_wave_map(gw_wave_simulation *wave, gw_wave_map_kind kind, const gw_view *map,
                             const gw_call *call);

/* The traces so far, (receivers, samples_done). The correction looks 16 + 8 * cbrt(steps) steps
 * ahead, so in mid-run that much of their end is provisional. Once every sample is done this call
 * takes those steps, and gw_wave_field() is refused from then on: read the last field first. */
GW_API gw_status gw_wave_traces(gw_wave_simulation *wave, const gw_view *traces,
                                const gw_call *call);

/* One shot in one call, with `traces` (receivers, samples); or a batch, as below. */
GW_API gw_status gw_wave(gw_context *context, const gw_view *velocity, const gw_wave_shot *shot,
                         const gw_view *traces, const gw_wave_options *options,
                         const gw_call *call);

/* ---- Batches of shots, and gradients ---- */

/* In a batch, `sources` is (shots, n, ndim). `receivers` is (m, ndim) or (shots, m, ndim),
 * `wavelet` broadcasts to (shots, n, samples) and `delays` to (shots, n). A model array with ndim +
 * 1 axes gives each shot its own model. Traces, snapshots and maps have a first axis of shots. With
 * `sources` (n, ndim), a batch holds one shot, and no array has that axis.
 *
 * Shots run in groups that fit the memory, and have the bits that they would have alone with the
 * same `max_velocity`. */
typedef struct gw_wave_batch gw_wave_batch;

typedef struct gw_wave_gradient_options {
    size_t size;
    /* The most to hold on the device. The forward field is stored if it fits, else recomputed from
     * checkpoints, with the same bits. Default: most of a GPU's free memory, or on the host, about
     * the least that costs one more forward run. */
    size_t memory_bytes;
    int64_t every; /* keeps every nth step of the solver for the model's gradients; default 1 */
    /* Whether results may include these gradients. That of density doubles what is stored. */
    bool density, loss;
} gw_wave_gradient_options;

/* Checks every shot. `gradient` is NULL for a batch that only runs forward. Snapshots, and
 * the model's arrays if any differs by shot, must last as long as the batch. A team is refused. */
GW_API gw_status gw_wave_batch_create(gw_context *context, const gw_view *velocity,
                                      const gw_wave_shot *shots, const gw_wave_options *options,
                                      const gw_wave_gradient_options *gradient, const gw_call *call,
                                      gw_wave_batch **batch);
GW_API void gw_wave_batch_destroy(gw_wave_batch *batch);

/* For gw_wave_describe() and gw_wave_warning(). */
GW_API const gw_wave_simulation *gw_wave_batch_simulation(const gw_wave_batch *batch);

/* Where results go. Any may be NULL. */
typedef struct gw_wave_results {
    size_t size;
    const gw_view *traces;
    const gw_view *peak, *rms; /* those that the options name */
    /* The rest need a batch that was made with gradient options. */
    const gw_view *illumination; /* the field squared, summed over samples and shots */
    /* Gradients, in the shapes of these arguments. They are exact for the discrete scheme, with the
     * step and the layers' profiles held fixed. Shots are summed in their order. */
    const gw_view *velocity, *wavelet;
    const gw_view *density, *loss;    /* likewise; the second is in q or in attenuation */
    const gw_view *amplitude, *phase; /* as `peak` and `rms` */
} gw_wave_results;

/* Runs every shot. It gives no gradients, but keeps what the next call needs for them if all the
 * shots are in one group. */
GW_API gw_status gw_wave_forward(gw_wave_batch *batch, const gw_wave_results *results,
                                 const gw_call *call);

/* The gradients of sum(traces * cotangent), which goes to `sum` unless that is NULL. It runs
 * forward first wherever gw_wave_forward() has kept nothing. */
GW_API gw_status gw_wave_backward(gw_wave_batch *batch, const gw_view *cotangent,
                                  const gw_wave_results *results, double *sum, const gw_call *call);

/* The same for misfit = sum((traces - observed)^2) / 2. */
GW_API gw_status gw_wave_gradient(gw_wave_batch *batch, const gw_view *observed,
                                  const gw_wave_results *results, double *misfit,
                                  const gw_call *call);

/* ---- Checkpoints ---- */

/* Takes the next bytes of a checkpoint. Returns non-zero if it could not. */
typedef int gw_write_fn(void *data, const void *bytes, size_t count);

/* Hands the state of the shot to `write` in pieces, maps and snapshots included. */
GW_API gw_status gw_wave_save(gw_wave_simulation *wave, gw_write_fn *write, void *data,
                              const gw_call *call);

/* Continues from a checkpoint in host memory, such as a mapped file. It may come from any device;
 * on the kind that wrote it, the results are those of an unbroken run, bit for bit. One that is
 * damaged (GW_ERROR_FILE) or from another model, set-up or shot (GW_ERROR_VALUE) changes nothing.
 */
GW_API gw_status gw_wave_restore(gw_wave_simulation *wave, const void *bytes, size_t count,
                                 const gw_call *call);

#ifdef __cplusplus
}
#endif

#endif
