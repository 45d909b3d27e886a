/* Turns edges into the tables and constants of rules/bin.h. */
#include "histogram/front.h"

#include <float.h>
#include <stdlib.h>

/* A guess is worth making while it is this close, in bins. */
static const double MOST_ERROR = 0.125;

/* The least double in slot i + 1 or later. */
static double limit_of(const gw_histogram_options *options, int64_t i) {
    const double edge = gw_bins_edge(options, i);
    return i < options->bins ? edge : nextafter(edge, INFINITY);
}

/* ---- 8- and 16-bit types ---- */

/* The slot of `value`, and the limits that enclose it. */
static int32_t find_slot(const gw_histogram_options *options, double value, double within[2]) {
    int64_t slot = 0, end = options->bins + 1;
    within[0] = -INFINITY;
    within[1] = isnan(value) ? NAN : INFINITY;
    if (isnan(value))
        return (int32_t)options->bins + 2;
    while (slot < end) {
        const int64_t middle = (slot + end) / 2;
        const double limit = limit_of(options, middle);
        within[value < limit] = limit;
        if (value < limit)
            end = middle;
        else
            slot = middle + 1;
    }
    return (int32_t)slot;
}

/* Neighbouring bit patterns mostly share a slot or take the next, so few need a search. */
static void fill_slots(const gw_histogram_options *options, gw_dtype dtype, unsigned flip,
                       int patterns, int32_t *slots) {
    double within[2] = {0, 0};
    int32_t slot = 0;
    for (int i = 0; i < patterns; i++) {
        const double value = gw_element_to_double(gw_element_of_bits(i ^ flip, dtype), dtype);
        if (i > 0 && value >= within[1] && slot < options->bins) {
            within[0] = within[1];
            within[1] = limit_of(options, ++slot);
        }
        if (!(value >= within[0] && value < within[1]))
            slot = find_slot(options, value, within);
        slots[i] = slot;
    }
}

/* Drops the low bits and the two ends that never change the slot, keeping one entry for each key.
 */
static void compact_slots(int32_t *slots, int patterns, gw_by_bits *by) {
    int changes = patterns / 2, first = 0, last = 0;
    for (int i = 1; i < patterns; i++) {
        if (slots[i] != slots[i - 1]) {
            changes |= i;
            first = last ? first : i - 1;
            last = i;
        }
    }
    by->shift = __builtin_ctz(changes);
    by->first = first >> by->shift;
    by->last = last >> by->shift;
    for (int key = by->first; key <= by->last; key++)
        slots[key - by->first] = slots[key << by->shift];
}

static gw_status make_by_bits(const gw_job *job, gw_dtype dtype,
                              const gw_histogram_options *options, gw_buffer *table,
                              gw_binning *binning) {
    gw_by_bits *by = &binning->bits;
    const int patterns = 1 << 8 * gw_element_size(dtype), bins = binning->bins;
    binning->kind = GW_BY_BITS;
    by->flip = gw_dtype_is_float(dtype) ? 0 : (unsigned)gw_order_of(dtype, false).sign;
    if (dtype != GW_BOOL && !gw_dtype_is_float(dtype) && patterns % bins == 0 && !options->edges &&
        options->range[0] == -(double)by->flip && options->range[1] == patterns - by->flip) {
        by->shift = __builtin_ctz(patterns / bins);
        by->last = bins - 1;
        binning->keys = bins;
        return GW_OK;
    }
    int32_t *slots = malloc(patterns * sizeof *slots);
    if (!slots)
        return GW_FAIL(GW_ERROR_MEMORY, "no memory for the table of bins");
    fill_slots(options, dtype, by->flip, patterns, slots);
    compact_slots(slots, patterns, by);
    binning->keys = by->last - by->first + 1;
    const gw_status status =
        gw_buffer_fill(job, table, slots, binning->keys * (int64_t)sizeof *slots);
    free(slots);
    by->slots = table->data;
    return status;
}

/* ---- Wider types ---- */

/* Sets the constants of the guess in `real` arithmetic, if its error can be bounded. */
static bool prepare_guess(const gw_histogram_options *options, gw_dtype real, gw_by_limits *by) {
    const bool single = real == GW_FLOAT32;
    const double low = options->range[0], high = options->range[1], bins = (double)options->bins;
    const double largest = single ? FLT_MAX : DBL_MAX, reach = fmax(fabs(low), fabs(high));
    by->scale = bins / (high - low);
    if (reach > largest / 4 || by->scale > largest / 8 || by->scale < 8 / largest)
        return false;
    by->origin = single ? (float)low : low;
    const double shift = (by->origin - low) * by->scale;
    /* Seven roundings of half an epsilon each, from the constants to adding the margin; and the
     * edges themselves are a few float64 roundings from even. */
    const double error = 4 * (single ? FLT_EPSILON : DBL_EPSILON) * (bins + 2 + 2 * fabs(shift)) +
                         4 * DBL_EPSILON * (reach * by->scale);
    by->offset = 1 + shift - error;
    by->margin = 2 * error;
    return error <= MOST_ERROR;
}

static float least_float_from(double limit) {
    gw_element nearest = {.f32 = (float)limit};
    nearest.i32 += (nearest.f32 < limit) * (nearest.i32 < 0 ? -1 : 1); /* to the next float up */
    return nearest.f32;
}

static bool has_whole_edges(const gw_histogram_options *options) {
    const double low = options->range[0], high = options->range[1];
    return fmax(fabs(low), fabs(high)) < 0x1p51 && low == floor(low) && high == floor(high) &&
           fmod(high - low, (double)options->bins) == 0;
}

static gw_status make_by_limits(const gw_job *job, gw_dtype dtype,
                                const gw_histogram_options *options, gw_buffer *table,
                                gw_binning *binning) {
    gw_by_limits *by = &binning->limits;
    const int64_t bins = options->bins;
    binning->kind = GW_BY_LIMITS;
    binning->keys = binning->bins + GW_EXTRA_SLOTS;
    by->high = gw_bins_edge(options, bins);
    by->real = gw_dtype_result(dtype);
    by->may_round = (dtype == GW_INT64 || dtype == GW_UINT64) &&
                    fmax(-gw_bins_edge(options, 0), by->high) >= 0x1p53;
    if (!options->edges) {
        if (!prepare_guess(options, by->real, by))
            by->real = GW_FLOAT64;
        by->can_guess = prepare_guess(options, by->real, by);
        by->is_whole = by->can_guess && !gw_dtype_is_float(dtype) && has_whole_edges(options) &&
                       by->margin < by->scale / 4;
    }
    double *limits = malloc((bins + 2) * sizeof *limits);
    if (!limits)
        return GW_FAIL(GW_ERROR_MEMORY, "no memory for the edges of %lld bins", (long long)bins);
    gw_bins_edges(options, limits);
    limits[bins] = limit_of(options, bins);
    limits[bins + 1] = NAN;
    for (int64_t i = 0; by->real == GW_FLOAT32 && i <= bins + 1; i++)
        memcpy((char *)limits + i * sizeof(float), &(float){least_float_from(limits[i])},
               sizeof(float));
    const gw_status status =
        gw_buffer_fill(job, table, limits, (bins + 2) * gw_element_size(by->real));
    free(limits);
    by->limits = table->data;
    return status;
}

gw_status gw_binning_make(const gw_job *job, gw_dtype dtype, const gw_histogram_options *options,
                          gw_buffer *table, gw_binning *binning) {
    *binning = (gw_binning){.bins = (int)options->bins};
    return gw_element_size(dtype) <= 2 ? make_by_bits(job, dtype, options, table, binning)
                                       : make_by_limits(job, dtype, options, table, binning);
}
