/* What the wave front end hands to a device, and the rules that both devices follow.
 *
 * A step overwrites the older field with 2 p - older + factor * (d2z + d2y + d2x), then adds the
 * sources. Distances are in units of the smallest spacing, and factor = (c step / that spacing)^2,
 * the square of the Courant (CFL) number.
 *
 * Zeros surround the grid in memory. The factor is 0 on them and on a pressure-free face, so both
 * stay zero, and vectors may run past the end of a row. Cells near a pressure-free face make up
 * for the zeros beyond it by subtracting their mirror images.
 *
 * medium.h has the step with density and loss.
 *
 * A cell's arithmetic depends on its place in the whole grid alone, never on tiles or threads. */
#ifndef GW_WAVE_BACKEND_H
#define GW_WAVE_BACKEND_H

#include "base/stack.h"
#include "gridwave/support.h"
#include "gridwave/wave.h"
#include "runtime/job.h"

#include <float.h>
#include <math.h>

enum {
    GW_WAVE_MAX_REACH = GW_WAVE_MAX_ORDER / 2,
    GW_WAVE_TAPS = 8, /* of a source or receiver between nodes, along one axis */
    GW_WAVE_MAX_MECHANISMS = 3,
    GW_WAVE_ARRIVALS_APART = 32 /* a line of a GPU's cache */
};

/* An absorbing layer is a convolutional perfectly matched layer (PML). In it d/dx becomes
 * (1 + B) d/dx, where B f is the recursion m = a m + b f from step to step. With a and b varying
 * along x, the second derivative d2 becomes
 *
 *     chi  = a chi + a' psi + b d2 + b' d1         the x derivative of the next line
 *     psi  = a psi + b d1
 *     zeta = a zeta + b (d2 + chi)
 *     d2 + chi + zeta
 *
 * Carrying chi, instead of differencing psi, keeps the state local to its cell: a step is one pass
 * over memory, and needs no halo but the field's. */
enum {
    GW_WAVE_PSI,
    GW_WAVE_CHI,
    GW_WAVE_ZETA,
    GW_WAVE_MEMORIES
};

enum {
    GW_WAVE_A,
    GW_WAVE_B,
    GW_WAVE_A_SLOPE,
    GW_WAVE_B_SLOPE,
    GW_WAVE_PROFILES
};

/* The cells of one absorbing layer. Along x it is widened to whole vectors, with profiles of 0. */
typedef struct gw_wave_slab {
    int first, size;     /* along its axis; the size is 0 for a pressure-free face */
    const void *profile; /* [GW_WAVE_PROFILES][size] */
    void *state;         /* [z][y][GW_WAVE_MEMORIES][x], each counted within the slab */
} gw_wave_slab;

/* Arrays of one role lie together, a shot after a shot. */
typedef enum gw_wave_role {
    GW_WAVE_MODEL,   /* no step changes it */
    GW_WAVE_STATE,   /* carried from step to step */
    GW_WAVE_SUMMARY, /* of the fields so far */
    GW_WAVE_ADJOINT, /* the state of the transposed scheme; see transposed.h */
    GW_WAVE_ROLES
} gw_wave_role;

/* The arrays of a model. */
typedef enum gw_wave_property {
    GW_WAVE_VELOCITY,
    GW_WAVE_DENSITY,
    GW_WAVE_LOSS, /* q or attenuation */
    GW_WAVE_PROPERTIES
} gw_wave_property;

/* The relaxation mechanisms that all cells have; see medium.h. */
typedef struct gw_wave_relaxation {
    int count;
    double rate[GW_WAVE_MAX_MECHANISMS];  /* k */
    double share[GW_WAVE_MAX_MECHANISMS]; /* of a cell's strength b */
    double in_phase;                      /* X */
    double per_courant; /* t over attenuation and Courant number; 0 if the loss is a q */
} gw_wave_relaxation;

/* What a gradient needs of every `every`th step: the step's factor times all that the factor
 * multiplies, which without loss is new - 2 p + older. Forward steps write it, and transposed ones
 * read it. */
typedef struct gw_wave_history {
    void *kept;           /* [row][shot][z][y][x], with the fields' pitches; or NULL */
    int64_t first, every; /* row 0 is of step `first` */
    int64_t steps;        /* of the whole run */
    int64_t pitch;        /* cells from row to row */
    /* For the density's gradient, the new field too, with `reach` planes of zeros around each
     * shot's; or NULL. */
    void *fields;
} gw_wave_history;

/* The model with its layers. A 2D grid is (z, 1, x). */
typedef struct gw_wave_grid {
    gw_dtype dtype;
    int ndim;
    int reach;             /* half the order, made even so that there are fewer kernels */
    int size[3], model[3]; /* nodes */
    int layer[3][2];       /* cells before and after the model */
    int width;             /* size[GW_X] in whole vectors */
    /* The planes, from the first up to the second, that this process holds and maps, and those that
     * a step updates. Arrays lie as if they held all planes, but only these and a halo exist. */
    int owned[2], updated[2];
    int64_t pitch, plane; /* in cells */
    /* Weights by distance, 0 past half the order. They are exact in `dtype`. */
    double second[3][GW_WAVE_MAX_REACH + 1], first[3][GW_WAVE_MAX_REACH + 1];
    void *field[2]; /* cell (0, 0, 0); after n steps the pressure is field[n % 2] */
    void *factor;
    gw_wave_slab slab[3][2];
    void *peak, *rms;     /* dense, in the model's shape, or NULL */
    unsigned *not_finite; /* set once a step has made such a value */
    unsigned *arrivals;   /* a count of blocks for each shot, if shots fit on the chip; or NULL */
    /* The arrays above are the first shot's. The next shot's lie this many cells further, or 0. */
    int shots;
    int64_t apart[GW_WAVE_ROLES], profiles_apart;
    /* For gradients. `energy` and `image` have the fields' pitches. */
    gw_wave_history history;
    void *energy; /* the sum of the field's squares over the samples, or NULL */
    void *adjoint[2], *echo[3][2], *image;
    int echo_gap;    /* zeros between the rows of an echo along x */
    bool transposed; /* `field` is `adjoint`, and steps go back in time */
    /* With the fields' pitches, or NULL. In a transposed grid, `relaxed` is `adjoint_relaxed`. */
    void *density, *strength, *relaxed[GW_WAVE_MAX_MECHANISMS];
    void *adjoint_relaxed[GW_WAVE_MAX_MECHANISMS], *unwound[GW_WAVE_MAX_MECHANISMS];
    void *density_image, *strength_image, *source_image;
    gw_wave_relaxation relaxation;
    /* As `peak`: sums of the field times a tone's cosine and sine, and a map made of the two. */
    void *tone[2], *tone_map;
} gw_wave_grid;

/* One source's share in one cell, or a cell's in a receiving transducer. */
typedef struct gw_wave_term {
    int64_t cell; /* from cell (0, 0, 0) */
    int64_t wavelet;
    double weight;
} gw_wave_term;

typedef struct gw_wave_receiver {
    int64_t cell; /* the first tap's */
    int taps[3];
    double weight[3][GW_WAVE_TAPS]; /* 0 past the taps */
} gw_wave_receiver;

typedef struct gw_wave_points {
    int64_t cells;             /* that sources feed */
    const int64_t *first_term; /* of each, and then the end of the last */
    const gw_wave_term *terms; /* by cell, then by wavelet */
    int64_t wavelets;
    const void *signal; /* [step][wavelet]: float64, or if transposed, of the grid's type */
    int64_t receivers;
    const gw_wave_receiver *receiver;
    void *records;        /* [step / record_every][receiver] */
    int64_t record_every; /* steps */
    int64_t sample_every, last_sample_step;
    /* In a batch, `cells` is the most of any shot, and those that a shot lacks have no terms. Its
     * first_term, wavelets and receivers lie this many entries after the last shot's, or 0. */
    int64_t cells_apart, wavelets_apart, receivers_apart;
    int64_t record_pitch; /* a row has the receivers of all shots */
    int64_t signal_every; /* steps to a row of the signal; those between get none */
    bool on_nodes;        /* every receiver has one tap along x */
    /* On a GPU, what the sources add to the planes from fed[0] up to fed[1] in this step and the
     * next: [shot][step % 2][z][y][x]. */
    int fed[2];
    void *feed;
    int heard[2]; /* likewise, the planes that receivers read */
    /* With transducers, `receivers` counts their parts, each of which lies in one plane, and these
     * take the place of `receiver`, as `first_term` and `terms` do for sources. */
    const int64_t *first_tap;
    const gw_wave_term *taps;
    /* The first and last steps of the map window: for the peak and rms, and for the tone. */
    int64_t mapped[2], toned[2];
    const double *tone; /* [step - toned[0]][cosine, sine] */
    /* Of a transposed run that has a source image: the forward run's, on the host. */
    const struct gw_wave_points *fired;
} gw_wave_points;

/* What one pass over an array of the model finds. Parts merge in any order. */
typedef struct gw_wave_survey {
    double least, most;
    int64_t first_bad; /* in C order; INT64_MAX if all are allowed */
    uint64_t hash;
} gw_wave_survey;

/* Its ends are included. */
typedef struct gw_wave_range {
    double least, most;
} gw_wave_range;

/* One shot's model, with the properties that the grid has arrays for. */
typedef struct gw_wave_filling {
    gw_stack property[GW_WAVE_PROPERTIES];
    double scale; /* the velocity's unit times step / spacing */
} gw_wave_filling;

/* Terms of one shot's transducers, whose weights are to be divided by their cells' Courant numbers.
 */
typedef struct gw_wave_coupling {
    gw_wave_term *terms;
    int64_t count, shot;
} gw_wave_coupling;

/* From records of parts, [row][shot][part], to those of their transducers, [row][shot][receiver].
 */
typedef struct gw_wave_parts {
    gw_dtype dtype;
    int64_t rows, shots, receivers, parts;
    const int64_t *first_part; /* of each receiver, and then the end of the last */
    int64_t apart;             /* from one shot's of those to the next, or 0 */
    const void *records;
    void *sums;
} gw_wave_parts;

/* From a node's two sums to the real and imaginary parts of its tone. */
typedef struct gw_wave_tone_fit {
    double matrix[2][2];
    bool gives_phase;     /* else the amplitude */
    int64_t first, count; /* the nodes of each shot that this process holds */
} gw_wave_tone_fit;

/* Dense traces, and as many `given` ones. */
typedef struct gw_wave_comparison {
    gw_dtype dtype;
    int64_t count, samples;
    const void *traces;
    void *given;
    /* Replaces `given` with traces - given, and sums half its square; else sums their products. */
    bool subtracts;
    double *sums; /* one for each trace */
} gw_wave_comparison;

/* Dense sums in the model's shape, to which the shots' energies or images are added in order. */
typedef struct gw_wave_totals {
    double *sums[GW_WAVE_PROPERTIES]; /* or NULL; energies go to the first */
    int64_t apart;                    /* from one shot's sums to the next, or 0 */
    double scale, every;              /* 0 for energies; else the filling's and the history's */
} gw_wave_totals;

typedef struct gw_wave_backend {
    int vector_bytes; /* rows and slabs come in whole vectors */
    int row_bytes;    /* rows should start at multiples of this */
    /* `first_index` is that of the stack's first cell in the whole model. */
    gw_status (*survey)(gw_job *job, const gw_stack *values, int64_t first_index,
                        gw_wave_range allowed, gw_wave_survey *survey);
    /* Sets one shot's factors and strengths in the owned cells, and its density also around them.
     */
    gw_status (*fill)(gw_job *job, const gw_wave_grid *grid, const gw_wave_filling *model);
    /* How many of `shots` best run together if they stay on a GPU's chip; else 0. */
    int (*shots_on_chip)(const gw_job *job, const gw_wave_grid *grid, bool transposed,
                         int64_t shots);
    gw_status (*zero)(gw_job *job, void *data, size_t bytes);
    /* Goes from `first` steps done to `last`, recording and mapping each new field that is due. */
    gw_status (*advance)(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t first, int64_t last);
    /* Records and maps the field after `step` steps, as far as either is due. */
    gw_status (*observe)(gw_job *job, const gw_wave_grid *grid, const gw_wave_points *points,
                         int64_t step);
    gw_status (*compare)(gw_job *job, const gw_wave_comparison *comparison);
    gw_status (*add_up)(gw_job *job, const gw_wave_grid *grid, const gw_wave_totals *totals);
    /* These do the inline function of their name for each index. */
    gw_status (*couple)(gw_job *job, const gw_wave_grid *grid, const gw_wave_coupling *coupling);
    gw_status (*add_parts)(gw_job *job, const gw_wave_parts *parts);
    gw_status (*fit_tone)(gw_job *job, const gw_wave_grid *grid, const gw_wave_tone_fit *fit);
} gw_wave_backend;

GW_BEGIN_C
extern const gw_wave_backend gw_wave_cpu, gw_wave_cuda;
GW_END_C

/* ---- The grid ---- */

GW_INLINE int64_t gw_wave_cell(const gw_wave_grid *grid, int64_t z, int64_t y, int64_t x) {
    return z * grid->plane + y * grid->pitch + x;
}

/* The model's node (0, 0, 0). */
GW_INLINE int64_t gw_wave_model_cell(const gw_wave_grid *grid) {
    return gw_wave_cell(grid, grid->layer[GW_Z][0], grid->layer[GW_Y][0], grid->layer[GW_X][0]);
}

GW_INLINE bool gw_wave_has_axis(const gw_wave_grid *grid, int axis) {
    return axis != GW_Y || grid->ndim == 3;
}

GW_INLINE bool gw_wave_is_free(const gw_wave_grid *grid, int axis, int side) {
    return gw_wave_has_axis(grid, axis) && grid->layer[axis][side] == 0;
}

/* Cells from the grid's first (side 0) or last node to node i. */
GW_INLINE int gw_wave_from_face(const gw_wave_grid *grid, int axis, int side, int i) {
    return side ? grid->size[axis] - 1 - i : i;
}

GW_INLINE bool gw_wave_on_free_face(const gw_wave_grid *grid, int axis, int i) {
    return (i == 0 && gw_wave_is_free(grid, axis, 0)) ||
           (i == grid->size[axis] - 1 && gw_wave_is_free(grid, axis, 1));
}

/* The cells from side 0's up to side 1's lie in no layer and reach no pressure-free face. */
GW_INLINE int gw_wave_plain_end(const gw_wave_grid *grid, int axis, int side) {
    const int cells = gw_wave_is_free(grid, axis, side) ? grid->reach : grid->layer[axis][side];
    return side ? grid->size[axis] - cells : cells;
}

GW_INLINE double gw_wave_factor(const gw_wave_grid *grid, int z, int y, int x, double courant) {
    const bool held = gw_wave_on_free_face(grid, GW_Z, z) || gw_wave_on_free_face(grid, GW_Y, y) ||
                      gw_wave_on_free_face(grid, GW_X, x);
    return held ? 0 : courant * courant;
}

GW_INLINE double gw_wave_value(gw_dtype dtype, const void *array, int64_t i) {
    return dtype == GW_FLOAT64 ? ((const double *)array)[i] : ((const float *)array)[i];
}

GW_INLINE void gw_wave_set_value(gw_dtype dtype, void *array, int64_t i, double value) {
    if (dtype == GW_FLOAT64)
        ((double *)array)[i] = value;
    else
        ((float *)array)[i] = (float)value;
}

GW_INLINE bool gw_wave_slab_holds(const gw_wave_slab *slab, int i) {
    return (unsigned)(i - slab->first) < (unsigned)slab->size;
}

/* Cells from one of a cell's memories to the next. */
GW_INLINE int gw_wave_slab_width(const gw_wave_grid *grid, int axis, int side) {
    return axis == GW_X ? grid->slab[axis][side].size : grid->width;
}

GW_INLINE int64_t gw_wave_slab_row(const gw_wave_grid *grid, int axis, int side, int z, int y) {
    const gw_wave_slab *slab = &grid->slab[axis][side];
    const int64_t rows = axis == GW_Y ? slab->size : grid->size[GW_Y];
    return (axis == GW_Z ? z - slab->first : z) * rows + (axis == GW_Y ? y - slab->first : y);
}

/* Where the first memory of the grid's cell (z, y, x) lies in a slab's state. */
GW_INLINE int64_t gw_wave_slab_cell(const gw_wave_grid *grid, int axis, int side, int z, int y,
                                    int x) {
    return gw_wave_slab_row(grid, axis, side, z, y) * GW_WAVE_MEMORIES *
               gw_wave_slab_width(grid, axis, side) +
           (axis == GW_X ? x - grid->slab[axis][side].first : x);
}

/* ---- Sources, records and maps ---- */

/* What step `step` adds to the nth source cell, before that cell's factor. */
GW_INLINE double gw_wave_forcing(const gw_wave_points *points, int64_t nth, int64_t step) {
    double sum = 0;
    for (int64_t i = points->first_term[nth]; i < points->first_term[nth + 1]; i++)
        sum += points->terms[i].weight *
               ((const double *)points->signal)[step * points->wavelets + points->terms[i].wavelet];
    return sum;
}

GW_INLINE int64_t gw_wave_source_cell(const gw_wave_points *points, int64_t nth) {
    return points->terms[points->first_term[nth]].cell;
}

GW_INLINE bool gw_wave_has_terms(const gw_wave_points *points, int64_t nth) {
    return points->first_term[nth] < points->first_term[nth + 1];
}

/* One shot's sources and receivers, as if it were alone. */
GW_INLINE gw_wave_points gw_wave_points_of_shot(const gw_wave_points *all, int64_t shot,
                                                int64_t signal_bytes, int64_t cell_bytes) {
    gw_wave_points one = *all;
    one.first_term += shot * all->cells_apart;
    one.signal = (const char *)all->signal + shot * all->wavelets_apart * signal_bytes;
    if (all->first_tap)
        one.first_tap += shot * all->receivers_apart;
    else
        one.receiver += shot * all->receivers_apart;
    one.records = (char *)all->records + shot * all->receivers * cell_bytes;
    return one;
}

/* The row of the records that takes the field after `step` steps, or -1. */
GW_INLINE int64_t gw_wave_record_row(const gw_wave_points *points, int64_t step) {
    if (points->record_every == 1)
        return step;
    return step % points->record_every == 0 ? step / points->record_every : -1;
}

GW_INLINE bool gw_wave_within(const int64_t steps[2], int64_t step) {
    return step >= steps[0] && step <= steps[1];
}

/* Whether a map takes the field after `step` steps. */
GW_INLINE bool gw_wave_maps_due(const gw_wave_grid *grid, const gw_wave_points *points,
                                int64_t step) {
    return (gw_wave_within(points->mapped, step) &&
            (grid->peak || (grid->rms && step % points->sample_every == 0))) ||
           (grid->tone[0] && gw_wave_within(points->toned, step));
}

/* The peak follows every step, since samples can miss a crest; the mean square is over samples.
 * This is the latest sample's share in it, or 0 if none is due. */
GW_INLINE double gw_wave_rms_share(const gw_wave_grid *grid, const gw_wave_points *points,
                                   int64_t step) {
    const int64_t samples = (step - points->mapped[0]) / points->sample_every + 1;
    return grid->rms && step % points->sample_every == 0 ? 1 / (double)samples : 0;
}

/* What the maps take of one step's field. */
typedef struct gw_wave_mapping {
    bool peak;
    double rms_share;   /* or 0 */
    const double *tone; /* the cosine and sine; or NULL */
} gw_wave_mapping;

GW_INLINE gw_wave_mapping gw_wave_mapping_at(const gw_wave_grid *grid, const gw_wave_points *points,
                                             int64_t step) {
    const bool within = gw_wave_within(points->mapped, step);
    gw_wave_mapping due = {within && grid->peak, within ? gw_wave_rms_share(grid, points, step) : 0,
                           NULL};
    if (grid->tone[0] && gw_wave_within(points->toned, step))
        due.tone = points->tone + 2 * (step - points->toned[0]);
    return due;
}

GW_INLINE void gw_wave_drop_summaries(gw_wave_grid *grid) {
    grid->peak = grid->rms = grid->tone[0] = grid->energy = NULL;
}

GW_INLINE bool gw_wave_energy_due(const gw_wave_grid *grid, const gw_wave_points *points,
                                  int64_t step) {
    return grid->energy && step % points->sample_every == 0 && step <= points->last_sample_step;
}

/* In float64, where the square of a float32 neither overflows nor vanishes. */
GW_INLINE double gw_wave_next_rms(double rms, double pressure, double share) {
    return sqrt(rms * rms + (pressure * pressure - rms * rms) * share);
}

#endif
