/* What registration asks of a device, and the rules that both devices follow.
 *
 * Frames are halved into a pyramid. At its top, the cross-correlation normalised over the overlap
 * (Padfield, IEEE Trans. Image Process. 21, 2706, 2012) gives the shift in whole cells. Newton
 * steps then refine it, level by level. A device only forms sums; the host takes every decision. */
#ifndef GW_REGISTER_BACKEND_H
#define GW_REGISTER_BACKEND_H

#include "base/stack.h"
#include "runtime/job.h"

enum {
    GW_FIXED,
    GW_MOVING
};

/* A layer, whose values are taken as (value - centre) * scale so that no sum cancels or overflows.
 */
typedef struct gw_side {
    const char *data;
    double centre, scale;
} gw_side;

/* Cell x of the fixed side's window is compared with x + whole + fraction of the moving side. */
typedef struct gw_pair {
    gw_side side[2];
    int64_t start[3], size[3], whole[3];
    double fraction[3];
} gw_pair;

typedef struct gw_pairs {
    gw_stack form[2]; /* each side's type, sizes and strides */
    const gw_pair *at;
    int64_t count;
} gw_pairs;

/* Of some finite values. */
typedef struct gw_summary {
    double low, high, sum, count;
} gw_summary;

/* ---- The search for whole cells ---- */

typedef struct gw_search {
    int64_t size[3];   /* of the pyramid's top */
    int64_t reach[3];  /* lags go from -reach to reach, numbered in C order */
    int64_t padded[3]; /* of the transforms, in which no lag wraps round */
    int64_t lags;
    int64_t layers; /* consecutive pairs that are one frame's */
} gw_search;

/* Three complex correlations give six sums over the overlap at every lag. */
enum {
    GW_SEARCH_ROUNDS = 3
};

typedef enum gw_overlap_sum {
    GW_OVERLAP_B,
    GW_OVERLAP_BB,
    GW_OVERLAP_AB,
    GW_OVERLAP_A,
    GW_OVERLAP_CELLS,
    GW_OVERLAP_AA,
    GW_OVERLAP_SUMS
} gw_overlap_sum;

/* The parts that a side brings to a round, from a value that is 0 where `known` is 0. The fixed
 * side's are conjugated in the correlation. For scalars and vectors alike. */
#define GW_ROUND_REAL(side, round, value, known)                                                   \
    ((round) == 2 || ((side) == GW_FIXED && (round) == 0) ? (known) : (value))
#define GW_ROUND_IMAGINARY(side, round, value, known)                                              \
    ((side) == GW_FIXED ? ((round) == 2 ? -(value) * (value) : 0 * (known))                        \
     : (round) == 0     ? (value) * (value)                                                        \
     : (round) == 1     ? (known)                                                                  \
                        : 0 * (known))

/* One lag's sums about their means, added over a frame's layers. */
typedef struct gw_overlap {
    float cells, aa, bb, ab;
} gw_overlap;

GW_INLINE void gw_overlap_add(gw_overlap *to, const float sums[GW_OVERLAP_SUMS]) {
    const float cells = sums[GW_OVERLAP_CELLS], a = sums[GW_OVERLAP_A], b = sums[GW_OVERLAP_B];
    if (cells < 1.5F)
        return;
    to->cells += cells;
    to->aa += sums[GW_OVERLAP_AA] - a * a / cells;
    to->bb += sums[GW_OVERLAP_BB] - b * b / cells;
    to->ab += sums[GW_OVERLAP_AB] - a * b / cells;
}

/* The squared correlation, or next to 0 if that is negative. An overlap with nothing in it has a
 * variance of round-off, which the floor outweighs; `whole` is the overlap at lag 0. */
GW_INLINE float gw_overlap_fit(const gw_search *search, gw_overlap at, gw_overlap whole) {
    const float cells =
        (float)(search->layers * search->size[0] * search->size[1] * search->size[2]);
    const float aa = fmaxf(at.aa, 0) + 1e-5F * (whole.aa + cells);
    const float bb = fmaxf(at.bb, 0) + 1e-5F * (whole.bb + cells);
    return at.ab > 0 ? fminf(at.ab / aa * (at.ab / bb) + 1e-9F, 1 - 1e-5F) : 1e-9F;
}

/* The evidence for a lag, which grows with its overlap, so that a few cells that agree by chance do
 * not win. For independent cells the weight would be their number; a scene's are not. */
GW_INLINE float gw_overlap_merit(float fit, float cells) {
    return -log1pf(-fit) * sqrtf(cells);
}

GW_INLINE int64_t gw_search_lag(const gw_search *search, int64_t number, int axis) {
    for (int faster = GW_X; faster > axis; faster--)
        number /= 2 * search->reach[faster] + 1;
    return number % (2 * search->reach[axis] + 1) - search->reach[axis];
}

/* Where a lag lies in a correlation. */
GW_INLINE int64_t gw_search_place(const gw_search *search, int64_t number) {
    int64_t place = 0;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t lag = gw_search_lag(search, number, axis);
        place = place * search->padded[axis] + lag + (lag < 0 ? search->padded[axis] : 0);
    }
    return place;
}

/* ---- Refinement ---- */

/* Both sides are read through one smooth kernel: a cubic B-spline convolved with (1, 2, 1) / 4. It
 * blurs the two alike at any fraction, and its phase errs by under 0.01 cell up to half of
 * Nyquist's frequency, above which it passes little. Tap i is of cell i - GW_TAPS_BEFORE. */
enum {
    GW_TAPS = 6,
    GW_TAPS_BEFORE = 2
};

typedef struct gw_taps {
    double value[GW_TAPS], slope[GW_TAPS];
} gw_taps;

GW_INLINE gw_taps gw_taps_at(double t) {
    const double u = 1 - t;
    const double value[] = {u * u * u / 6, (4 + t * t * (3 * t - 6)) / 6,
                            (4 + u * u * (3 * u - 6)) / 6, t * t * t / 6};
    const double slope[] = {-u * u / 2, t * (3 * t - 4) / 2, -u * (3 * u - 4) / 2, t * t / 2};
    gw_taps taps = {{0}, {0}};
    for (int i = 0; i < 4; i++) {
        for (int j = 0; j < 3; j++) {
            taps.value[i + j] += value[i] * (j == 1 ? 0.5 : 0.25);
            taps.slope[i + j] += slope[i] * (j == 1 ? 0.5 : 0.25);
        }
    }
    return taps;
}

/* Sums over the cells where both sides are known. `a` is the fixed side, `b` the moving one, and
 * `g` and `h` are their gradients, with an entry for each of z, y and x. */
enum {
    GW_SUM_CELLS,
    GW_SUM_A,
    GW_SUM_B,
    GW_SUM_AA,
    GW_SUM_BB,
    GW_SUM_AB,
    GW_SUM_G,
    GW_SUM_GA = GW_SUM_G + 3,
    GW_SUM_GB = GW_SUM_GA + 3,
    GW_SUM_GH = GW_SUM_GB + 3, /* g[i] h[j] for j <= i, at GW_SUM_GH_AT(i, j) */
    GW_SUMS = GW_SUM_GH + 6
};

#define GW_SUM_GH_AT(i, j) (GW_SUM_GH + (i) * ((i) + 1) / 2 + (j))

/* For scalars and vectors alike. The gradients' entries before `first` are absent. */
#define GW_SUMS_ADD(sums, first, known, a, g, b, h)                                                \
    do {                                                                                           \
        (sums)[GW_SUM_CELLS] += (known);                                                           \
        (sums)[GW_SUM_A] += (a);                                                                   \
        (sums)[GW_SUM_B] += (b);                                                                   \
        (sums)[GW_SUM_AA] += (a) * (a);                                                            \
        (sums)[GW_SUM_BB] += (b) * (b);                                                            \
        (sums)[GW_SUM_AB] += (a) * (b);                                                            \
        for (int i = (first); i < 3; i++) {                                                        \
            (sums)[GW_SUM_G + i] += (g)[i];                                                        \
            (sums)[GW_SUM_GA + i] += (g)[i] * (a);                                                 \
            (sums)[GW_SUM_GB + i] += (g)[i] * (b);                                                 \
            for (int j = (first); j <= i; j++)                                                     \
                (sums)[GW_SUM_GH_AT(i, j)] += (g)[i] * (h)[j];                                     \
        }                                                                                          \
    } while (0)

/* ---- Back ends ---- */

/* What a back end keeps between calls. Starts zeroed. */
typedef struct gw_register_room {
    gw_dtype real;
    gw_search search;
    int64_t most_frames; /* in one call */
    gw_buffer tiles, tables;
    /* What a call leaves for the host: `parts` shares of the result for each layer or pair. */
    gw_buffer results;
    int64_t parts;
    struct gw_cufft *cufft;
} gw_register_room;

/* Arrays lie on the job's device, where the work need only be queued. */
typedef struct gw_register_backend {
    /* The memory that a search takes for each frame of a call. */
    int64_t (*search_bytes)(const gw_search *search);
    /* Stores in a dense stack the mean of the finite values in each block of 2 cells, along the
     * axes where the sizes differ. The results are gw_summary, of the input. */
    gw_status (*halve)(gw_job *job, gw_register_room *room, const gw_stack *input,
                       const gw_stack *output);
    /* The results are each frame's best lag, as int64: 0's if that is as good, else the first. */
    gw_status (*search)(gw_job *job, gw_register_room *room, const gw_pairs *pairs);
    /* The results are GW_SUMS doubles. Borders are clamped. A missing cell is first replaced by the
     * mean of its opposite neighbours, along the axes where both are known: otherwise a few in a
     * hundred would spoil nearly every position. */
    gw_status (*compare)(gw_job *job, gw_register_room *room, const gw_pairs *pairs);
    /* Adds the finite values to running means and their counts: dense arrays of room->real. Without
     * values, starts those at NaN and 0. */
    gw_status (*blend)(gw_job *job, const gw_register_room *room, const void *values, void *means,
                       void *counts, int64_t cells);
    /* What is held beside the buffers. NULL if that is nothing. */
    size_t (*extra_bytes)(const gw_register_room *room);
    void (*release)(gw_register_room *room);
} gw_register_backend;

GW_BEGIN_C
extern const gw_register_backend gw_register_cpu, gw_register_cuda;
GW_END_C

#endif
