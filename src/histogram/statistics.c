/* Percentiles and Otsu's threshold from counts, on the host, for a group of layers at a time. */
#include "histogram/front.h"
#include "runtime/pieces.h"

#include <float.h>
#include <stdlib.h>

enum {
    HOST_GROUP_BYTES = 32 << 20,
    GPU_GROUP_BYTES = 256 << 20 /* a GPU needs more work at once; its keys stay under 2^31 */
};

/* ---- Groups of layers ---- */

gw_groups gw_groups_make(const gw_context *context, gw_device device, const gw_view *like,
                         const gw_axes *axes, int64_t layer_bytes) {
    const size_t budget = gw_context_memory_bytes(context) / 4;
    const size_t usual = device.kind == GW_DEVICE_CUDA ? GPU_GROUP_BYTES : HOST_GROUP_BYTES;
    const int64_t most = (int64_t)(budget && budget < usual ? budget : usual) / layer_bytes;
    gw_groups groups = {.count = 1, .layers = 1};
    for (int i = 0; i < axes->count; i++)
        groups.step[axes->index[i]] = INT64_MAX / 2;
    for (int axis = like->ndim - 1; axis >= 0; axis--) {
        if (groups.step[axis])
            continue;
        groups.step[axis] = gw_clamp(most / groups.layers, 1, like->shape[axis]);
        groups.layers *= groups.step[axis];
        groups.count *= gw_divide_up(like->shape[axis], groups.step[axis]);
    }
    return groups;
}

gw_view gw_groups_view(const gw_groups *groups, const gw_view *view, int64_t index) {
    const gw_piecework whole = {.ndim = view->ndim, .shape = view->shape};
    const gw_piece piece = gw_piece_at(&whole, groups->step, index);
    return gw_view_region(view, &piece.kept);
}

int64_t gw_staged_layer_bytes(const gw_job *job, const gw_view *like, const gw_axes *axes) {
    int64_t bytes = gw_element_size(like->dtype) + gw_element_size(gw_dtype_result(like->dtype));
    for (int i = 0; i < axes->count; i++)
        bytes *= like->shape[axes->index[i]];
    return gw_device_equal(like->device, job->device) ? 0 : bytes;
}

gw_status gw_groups_stage(gw_job *job, const gw_groups *groups, const gw_view whole[GW_OPERANDS],
                          int64_t index, gw_buffer buffers[GW_OPERANDS],
                          gw_view group[GW_OPERANDS]) {
    for (int i = 0; i < GW_OPERANDS; i++) {
        group[i] = (gw_view){0};
        if (!whole[i].data)
            continue;
        const gw_view part = gw_groups_view(groups, &whole[i], index);
        GW_TRY((i == GW_PAIRED ? gw_stage_output : gw_stage_input)(job, &part, &buffers[i],
                                                                   &group[i]));
    }
    return GW_OK;
}

/* ---- One layer ---- */

/* The power of two that brings a size near 1, which changes no digit. */
static double unit_scale(double size) {
    return ldexp(1, -ilogb(fmax(size, DBL_MIN)));
}

/* A layer's counts, with edges that hold values of one type. */
typedef struct distribution {
    const double *counts, *edges;
    int64_t bins;
    bool per_value; /* bin i holds no value but ceil(edges[i]) */
    double scale;   /* brings half the range near 1 */
    double below, above;
} distribution;

/* The value that lies `share` of the way through a bin. */
static double value_in(const distribution *of, int64_t bin, double share) {
    const double low = of->edges[bin], high = of->edges[bin + 1];
    if (of->per_value)
        return ceil(low) + 0.0; /* not -0 */
    return share >= 1 ? high : 2 * (low / 2 + share * (high / 2 - low / 2));
}

static double percentile_of(const distribution *of, double q) {
    double total = of->below;
    for (int64_t bin = 0; bin < of->bins; bin++)
        total += of->counts[bin];
    total += of->above;
    if (total == 0)
        return NAN;
    const double rank = total * (q / 100);
    double before = of->below;
    if (before > 0 && rank <= before)
        return of->edges[0];
    for (int64_t bin = 0; bin < of->bins; bin++) {
        const double count = of->counts[bin];
        if (count > 0 && before + count >= rank)
            return value_in(of, bin, (rank - before) / count);
        before += count;
    }
    return of->edges[of->bins];
}

/* A bin's centre as a share of the range: the threshold is the same, and no square overflows. */
static double position_of(const distribution *of, int64_t bin) {
    return (value_in(of, bin, 0.5) / 2 - of->edges[0] / 2) * of->scale;
}

static double threshold_of(const distribution *of) {
    gw_class all = {0}, dark = {0};
    for (int64_t bin = 0; bin < of->bins; bin++)
        if (of->counts[bin] > 0)
            all = gw_class_add(all, of->counts[bin], position_of(of, bin));
    double most = -1, threshold = NAN;
    for (int64_t bin = 0; bin < of->bins; bin++) {
        if (of->counts[bin] == 0)
            continue;
        dark = gw_class_add(dark, of->counts[bin], position_of(of, bin));
        const double variance = gw_between_class_variance(dark, all);
        if (variance > most) {
            most = variance;
            threshold = value_in(of, bin, 0.5);
        }
    }
    return threshold;
}

/* ---- All layers ---- */

/* The percentiles asked for, or without any the threshold, and where the next layer's go. */
typedef struct request {
    distribution of;
    const double *q;
    int64_t q_count;
    double *results;
} request;

static gw_status find_largest(const char *name, const double *sums, int64_t count,
                              double *largest) {
    for (int64_t i = 0; i < count; i++) {
        if (!(sums[i] >= 0 && sums[i] <= DBL_MAX))
            return GW_FAIL(GW_ERROR_VALUE, "%s holds %g; statistics need finite sums of 0 or more",
                           name, sums[i]);
        *largest = sums[i] > *largest ? sums[i] : *largest;
    }
    return GW_OK;
}

/* Weights of any scale are first brought near 1, which keeps their totals and products within
 * range. */
static gw_status answer_layer(request *asked, double *sums, const double *tallies) {
    distribution *of = &asked->of;
    double largest = 0, largest_tally = 0;
    GW_TRY(find_largest("counts", sums, of->bins, &largest));
    GW_TRY(find_largest("outside", tallies, GW_OUTSIDE_TALLIES, &largest_tally));
    largest = fmax(largest, fmax(tallies[GW_OUTSIDE_BELOW], tallies[GW_OUTSIDE_ABOVE]));
    const double scale = unit_scale(largest);
    for (int64_t bin = 0; bin < of->bins; bin++)
        sums[bin] *= scale;
    of->counts = sums;
    of->below = scale * tallies[GW_OUTSIDE_BELOW];
    of->above = scale * tallies[GW_OUTSIDE_ABOVE];
    for (int64_t i = 0; i < asked->q_count; i++)
        *asked->results++ = asked->q ? percentile_of(of, asked->q[i]) : threshold_of(of);
    return GW_OK;
}

static gw_status answer_group(gw_context *context, const gw_view *counts, const gw_view *outside,
                              request *asked, const gw_call *call) {
    static const double no_tallies[GW_OUTSIDE_TALLIES];
    const int64_t bins = asked->of.bins, layers = gw_view_count(counts) / bins;
    double *sums = NULL, *tallies = NULL;
    gw_status status = gw_view_read_doubles(context, "counts", counts, call, &sums);
    if (status == GW_OK && outside)
        status = gw_view_read_doubles(context, "outside", outside, call, &tallies);
    for (int64_t layer = 0; status == GW_OK && layer < layers; layer++)
        status = answer_layer(asked, sums + layer * bins,
                              tallies ? tallies + layer * GW_OUTSIDE_TALLIES : no_tallies);
    free(sums);
    free(tallies);
    return status;
}

static gw_status answer(gw_context *context, const gw_view *counts, const gw_view *outside,
                        const double *edges, gw_dtype dtype, request asked, const gw_call *call) {
    GW_REQUIRE(context);
    if (gw_view_count(counts) == 0)
        return GW_OK;
    const int64_t bins = counts->shape[counts->ndim - 1];
    asked.of = (distribution){.edges = edges, .bins = bins, .per_value = !gw_dtype_is_float(dtype)};
    asked.of.scale = unit_scale(edges[bins] / 2 - edges[0] / 2);
    for (int64_t i = 0; i < bins && asked.of.per_value; i++)
        asked.of.per_value = ceil(edges[i + 1]) - ceil(edges[i]) <= 1;
    const gw_groups groups =
        gw_groups_make(context, (gw_device){.kind = GW_DEVICE_CPU}, counts,
                       &(gw_axes){1, {counts->ndim - 1}}, bins * (int64_t)sizeof(double));
    for (int64_t i = 0; i < groups.count; i++) {
        const gw_view group = gw_groups_view(&groups, counts, i);
        const gw_view tallies = gw_groups_view(&groups, outside ? outside : counts, i);
        GW_TRY(answer_group(context, &group, outside ? &tallies : NULL, &asked, call));
    }
    return GW_OK;
}

static gw_status check_counts(const gw_view *counts, const double *edges, gw_dtype dtype) {
    GW_TRY(gw_view_check("counts", counts));
    GW_REQUIRE(edges);
    if (counts->ndim == 0 || counts->shape[counts->ndim - 1] == 0)
        return GW_FAIL(GW_ERROR_VALUE, "counts has shape %s; its last axis must hold the bins",
                       gw_shape_text(counts->ndim, counts->shape).text);
    if (!gw_dtype_is_known(dtype))
        return GW_FAIL(GW_ERROR_TYPE, "dtype is %d; give the type of the values counted", dtype);
    return gw_dtype_check_real("dtype", dtype);
}

gw_status gw_histogram_percentile(gw_context *context, const gw_view *counts,
                                  const gw_view *outside, const double *edges, gw_dtype dtype,
                                  const double *q, int64_t q_count, double *percentiles,
                                  const gw_call *call) {
    GW_TRY(check_counts(counts, edges, dtype));
    GW_REQUIRE(q);
    GW_REQUIRE(percentiles);
    for (int64_t i = 0; i < q_count; i++)
        if (!(q[i] >= 0 && q[i] <= 100))
            return GW_FAIL(GW_ERROR_VALUE, "q is %g; a percentile lies from 0 to 100", q[i]);
    if (outside) {
        gw_view like = *counts;
        like.shape[like.ndim - 1] = GW_OUTSIDE_TALLIES;
        GW_TRY(gw_view_check("outside", outside));
        GW_TRY(gw_view_check_shape("outside", outside, like.ndim, like.shape));
    }
    const request asked = {.q = q, .q_count = q_count, .results = percentiles};
    return answer(context, counts, outside, edges, dtype, asked, call);
}

gw_status gw_histogram_otsu(gw_context *context, const gw_view *counts, const double *edges,
                            gw_dtype dtype, double *thresholds, const gw_call *call) {
    GW_TRY(check_counts(counts, edges, dtype));
    GW_REQUIRE(thresholds);
    const request asked = {.q_count = 1, .results = thresholds};
    return answer(context, counts, NULL, edges, dtype, asked, call);
}
