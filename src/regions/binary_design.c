/* Laying a mask out as a string of bits, and writing a step as folds.
 *
 * ANDs over 4, 16, 64... cells in a line each take four of the last, and any length is a few of
 * the longest that fits, overlapping. A box does so along one axis after another. Any other
 * structure keeps those tables along its rows, and takes its chords from them. */
#include "regions/binary_plan.h"

#include <stdlib.h>

enum {
    RADIX = 4,
    MOST_DIRECT = 9,           /* taps that cost no more than a table's fold and its own */
    PARTIAL = GW_STRING_SPARE, /* takes what a fold of too many taps has so far */
    TABLES
};

/* Far more than any memory holds, and far from overflow. */
static const double MOST_BITS = 0x1p54;

/* ---- The layout ---- */

static int64_t reach_of(const gw_stamp *stamp, int axis) {
    return gw_max(stamp->anchor[axis], stamp->size[axis] - 1 - stamp->anchor[axis]);
}

/* A row takes in the last axis that has a reach, and all after it. */
static gw_status lay_out(gw_binary_plan *plan, const int64_t *reach) {
    const gw_view *like = &plan->staging.like;
    gw_bit_rows *rows = &plan->rows;
    int64_t stride = 1;
    double bits = GW_FOLD_BITS;
    for (int axis = 0; axis < like->ndim; axis++) {
        rows->axes = reach[axis] > 0 ? axis : rows->axes;
        bits *= (double)like->shape[axis] + (double)reach[axis];
    }
    if (bits > MOST_BITS * GW_FOLD_BITS / 64)
        return GW_FAIL(GW_ERROR_MEMORY, "no memory holds a mask of shape %s and its border",
                       gw_shape_text(like->ndim, like->shape).text);
    rows->mask = (gw_mask){.axes = 1, .size = {1, 1, 1}, .rows = 1};
    for (int axis = like->ndim - 1; axis >= 0; axis--) {
        *(axis < rows->axes ? &rows->mask.rows : &rows->mask.size[GW_X]) *= like->shape[axis];
        rows->size[axis] = like->shape[axis];
        rows->stride[axis] = plan->stride[axis] = stride;
        plan->margin += reach[axis] * stride;
        stride *= like->shape[axis] + (axis > 0 ? reach[axis] : 0);
        stride = axis == rows->axes ? gw_round_up(stride, 64) : stride;
    }
    plan->body = gw_round_up(stride, GW_FOLD_BITS);
    plan->margin = gw_round_up(plan->margin, GW_FOLD_BITS);
    /* A table spans both margins, and its taps reach as far again. */
    plan->pitch = plan->body + 4 * plan->margin + GW_FOLD_BITS;
    plan->strings = GW_STRING_SPARE;
    rows->first = gw_string_start(plan, GW_STRING_EVEN) + plan->margin;
    return GW_OK;
}

/* ---- Folds ---- */

typedef struct writer {
    gw_binary_plan *plan;
    gw_bit_fold fold; /* in hand */
    bool negates;     /* the taps on the even string */
    bool failed;
} writer;

static void end_fold(writer *w, int string) {
    gw_binary_plan *plan = w->plan;
    if (plan->fold_count == plan->fold_room) {
        gw_bit_fold *folds = realloc(plan->folds, (2 * plan->fold_room + 2) * sizeof *folds);
        w->failed |= !folds;
        plan->folds = folds ? folds : plan->folds;
        plan->fold_room += folds ? plan->fold_room + 2 : 0;
    }
    w->fold.to = gw_string_start(plan, string) + (w->fold.last ? plan->margin : 0);
    if (!w->failed)
        plan->folds[plan->fold_count++] = w->fold;
    plan->strings = (int)gw_max(plan->strings, string + 1);
    w->fold = (gw_bit_fold){0};
}

static void add_tap(writer *w, int string, int64_t offset) {
    if (w->fold.taps == GW_FOLD_TAPS) {
        end_fold(w, PARTIAL);
        w->fold.tap[w->fold.taps++] = gw_string_start(w->plan, PARTIAL);
    }
    w->fold.negated |= (uint32_t)(w->negates && string == GW_STRING_EVEN) << w->fold.taps;
    w->fold.tap[w->fold.taps++] = gw_string_start(w->plan, string) + offset;
}

/* Taps that cover `length` cells from `first`, on a table of ANDs over `span` of them. */
static void cover(writer *w, int string, int64_t first, int64_t stride, int64_t length,
                  int64_t span) {
    for (int64_t at = 0; at < length; at += span)
        add_tap(w, string, first + gw_min(at, length - span) * stride);
}

/* Where the first cell of a stamp lies in a string, for the body's first bit. */
static int64_t corner_of(const gw_binary_plan *plan, const gw_stamp *stamp) {
    int64_t corner = plan->margin;
    for (int axis = 0; axis < plan->staging.like.ndim; axis++)
        corner -= stamp->anchor[axis] * plan->stride[axis];
    return corner;
}

static int64_t volume_of(const gw_binary_plan *plan, const gw_stamp *stamp) {
    double volume = 1;
    for (int axis = 0; axis < plan->staging.like.ndim; axis++)
        volume *= (double)stamp->size[axis];
    return (int64_t)fmin(volume, MOST_BITS);
}

static void add_box(writer *w, const gw_stamp *box) {
    const gw_binary_plan *plan = w->plan;
    int from = GW_STRING_EVEN;
    for (int axis = 0; axis < plan->staging.like.ndim; axis++)
        for (int64_t span = 1, size = box->size[axis]; span < size;) {
            const int64_t length = size <= MOST_DIRECT * span ? size : RADIX * span;
            if (w->fold.taps > 0) {
                from = from == TABLES ? PARTIAL : TABLES;
                end_fold(w, from);
            }
            cover(w, from, 0, plan->stride[axis], length, span);
            span = length;
        }
    for (int tap = 0; tap < w->fold.taps; tap++)
        w->fold.tap[tap] += corner_of(plan, box);
}

/* Steps to the next run of cells along the last axis of the rows, from a zeroed one. */
static bool next_chord(const gw_stamp *stamp, int64_t volume, int64_t width, int64_t *first,
                       int64_t *length) {
    *first += *length;
    while (*first < volume && stamp->cells && stamp->cells[*first] == 0)
        ++*first;
    for (*length = 1; (*first + *length) % width && *first < volume; ++*length)
        if (stamp->cells && stamp->cells[*first + *length] == 0)
            break;
    return *first < volume;
}

/* The table that a chord reads: ANDs over RADIX to this power. */
static int level_of(int64_t length, int top) {
    int level = 0;
    for (int64_t span = RADIX; span <= length && length > RADIX + 1 && level < top; span *= RADIX)
        level++;
    return level;
}

static int string_of(int level) {
    return level ? TABLES + level - 1 : GW_STRING_EVEN;
}

/* Tables are made only if no fold is in hand. */
static void add_chords(writer *w, const gw_stamp *stamp) {
    const gw_binary_plan *plan = w->plan;
    const int64_t volume = volume_of(plan, stamp), width = stamp->size[plan->rows.axes];
    const int64_t stride = plan->stride[plan->rows.axes], corner = corner_of(plan, stamp);
    int top = 0;
    for (int64_t first = 0, length = 0;
         w->fold.taps == 0 && next_chord(stamp, volume, width, &first, &length);)
        top = (int)gw_max(top, level_of(length, INT32_MAX));
    for (int level = 0; level < top; level++) {
        const int64_t span = (int64_t)1 << 2 * level;
        cover(w, string_of(level), 0, stride, RADIX * span, span);
        end_fold(w, string_of(level + 1));
    }
    for (int64_t first = 0, length = 0; next_chord(stamp, volume, width, &first, &length);) {
        const int level = level_of(length, top);
        int64_t offset = corner, rest = first;
        for (int axis = plan->rows.axes; axis >= 0; rest /= stamp->size[axis--])
            offset += rest % stamp->size[axis] * plan->stride[axis];
        cover(w, string_of(level), offset, stride, length, (int64_t)1 << 2 * level);
    }
}

/* ---- Steps ---- */

static void mirror(const gw_binary_plan *plan, gw_stamp *stamp) {
    for (int axis = 0; axis < plan->staging.like.ndim; axis++)
        stamp->anchor[axis] = stamp->size[axis] - 1 - stamp->anchor[axis];
    for (int64_t i = 0, j = volume_of(plan, stamp) - 1; stamp->cells && i < j; i++, j--) {
        const double cell = stamp->cells[i];
        stamp->cells[i] = stamp->cells[j];
        stamp->cells[j] = cell;
    }
}

/* A dilation is the complement of an erosion of the complement. */
static gw_status add_phase(gw_binary_plan *plan, const gw_stamp *stamp, const gw_stamp *misses,
                           bool dilates, int64_t steps) {
    const int64_t first_fold = plan->fold_count;
    const bool negates = dilates != plan->border;
    writer w = {.plan = plan, .negates = negates};
    if (!stamp->cells && !misses && volume_of(plan, stamp) > MOST_DIRECT)
        add_box(&w, stamp);
    else
        add_chords(&w, stamp);
    w.negates = !negates;
    if (misses)
        add_chords(&w, misses);
    w.fold.last = true;
    w.fold.negates = negates;
    w.fold.kept = plan->rows.first;
    w.fold.movable = gw_string_start(plan, GW_STRING_MOVABLE) + plan->margin;
    end_fold(&w, GW_STRING_ODD);
    plan->phases[plan->phase_count++] = (gw_phase){first_fold, plan->fold_count, steps};
    return w.failed ? GW_FAIL(GW_ERROR_MEMORY, "out of memory for a structure's folds") : GW_OK;
}

/* Steps with a box are one with a larger box, which meets nothing new past the array's length. */
static void widen_box(const gw_view *like, gw_stamp *box, int64_t steps) {
    for (int axis = 0; axis < like->ndim; axis++) {
        const double most = (double)like->shape[axis];
        const int64_t after = box->size[axis] - 1 - box->anchor[axis];
        box->anchor[axis] = (int64_t)fmin((double)box->anchor[axis] * (double)steps, most);
        box->size[axis] =
            box->anchor[axis] + 1 + (int64_t)fmin((double)after * (double)steps, most);
    }
}

gw_status gw_binary_design(gw_binary_plan *plan, gw_stamp *stamp, const gw_stamp *misses,
                           int64_t steps) {
    const gw_binary_kind kind = plan->kind;
    const gw_view *like = &plan->staging.like;
    int64_t reach[GW_MAX_AXES] = {0};
    misses = kind == GW_BINARY_HIT_OR_MISS ? misses : NULL;
    if (!stamp->cells && !plan->masked && steps > 0) {
        widen_box(like, stamp, steps);
        steps = 1;
    }
    for (int axis = 0; axis < like->ndim; axis++)
        reach[axis] = gw_max(reach_of(stamp, axis), misses ? reach_of(misses, axis) : 0);
    GW_TRY(lay_out(plan, reach));
    if (kind == GW_BINARY_ERODE || kind == GW_BINARY_OPENING || misses)
        GW_TRY(add_phase(plan, stamp, misses, false, steps));
    if (kind == GW_BINARY_ERODE || misses)
        return GW_OK;
    /* What the outside has not reached erodes under the mirrored structure. */
    mirror(plan, stamp);
    GW_TRY(add_phase(plan, stamp, NULL, kind != GW_BINARY_FILL_HOLES, steps));
    mirror(plan, stamp);
    return kind == GW_BINARY_CLOSING ? add_phase(plan, stamp, NULL, false, steps) : GW_OK;
}
