/* stretch, equalize and binarize. Each fits a curve to every layer and maps the values through it,
 * for a group of layers at a time, so that the counts or keys held do not grow with their number.
 */
#include "histogram/front.h"

#include <stdlib.h>

enum {
    LEAST_DIGIT_BITS = 2,
    MOST_DIGIT_BITS = 11,       /* both ranks' counters fit in an L1 cache or in shared memory */
    CHANNEL_COUNTERS = 1 << 15, /* layers that alternate in memory are counted together, */
    CHANNEL_DIGIT_BITS = 6,     /* which is worth the further passes of digits this small */
    LEAST_BAND = 1 << 16,       /* keys */
    CELLS_PER_DIGIT = 16 /* smaller digits for small layers, so that counts never outweigh data */
};

/* Counting each value of a narrow type pays up to this many bins for each cell of a layer. */
static const double BINS_PER_CELL[] = {
    [GW_CONTRAST_STRETCH] = 0.25, [GW_CONTRAST_EQUALIZE] = 4, [GW_CONTRAST_BINARIZE] = 2};

static const double FIT_SHARE = 0.7; /* of the time, for progress */

typedef enum method {
    COUNT_VALUES, /* a bin for each */
    COUNT_DIGITS, /* radix selection: three passes for float32, whatever its outliers */
    COUNT_BINS,   /* even ones over the range of the data */
    SORT,
    SORT_BANDS /* of values, one after another, where a layer's keys exceed the memory */
} method;

enum {
    ENTRIES, /* a group's counts, or the room to sort it */
    ENDS,
    PREFIXES,
    VALID,
    EXTREMES,
    TABLE, /* of the binning */
    SCRATCH,
    STAGED_INPUT,
    STAGED_MASK,
    STAGED_OUTPUT,
    BUFFERS
};

struct gw_contrast_plan {
    gw_context *context;
    gw_device device;
    gw_view like;
    gw_histogram_options bins; /* the default histogram's */
    gw_binning binning;
    method method;
    int digit_bits;
    gw_groups groups;
    gw_curves curves;
    gw_buffer buffers[BUFFERS];
};

/* ---- Checks ---- */

gw_status gw_contrast_read_white(double *white) {
    if (!(*white >= 0 && isfinite(*white)))
        return GW_FAIL(GW_ERROR_VALUE, "white is %g; it must be finite and positive", *white);
    *white = *white > 0 ? *white : 1;
    return GW_OK;
}

gw_status gw_contrast_check_arrays(const gw_view *like, const gw_view *input, const gw_view *mask,
                                   const gw_view *output, gw_view whole[GW_OPERANDS]) {
    GW_TRY(gw_view_check_like("input", input, like));
    GW_TRY(gw_view_check_output("output", output, input->ndim, input->shape));
    GW_TRY(gw_view_check_apart("output", output, input));
    whole[GW_VALUES] = *input;
    whole[GW_MASK] = (gw_view){0};
    whole[GW_PAIRED] = *output;
    if (!mask)
        return GW_OK;
    GW_TRY(gw_view_check("mask", mask));
    return gw_view_broadcast("mask", mask, input->ndim, input->shape, &whole[GW_MASK]);
}

/* ---- Plans ---- */

static gw_cost cost_of(const gw_view *like, gw_contrast_kind kind) {
    const double cells = (double)gw_view_count(like);
    const int bytes = gw_element_size(like->dtype);
    const bool sorts = kind == GW_CONTRAST_EQUALIZE;
    const double nanoseconds = sorts && bytes > 2 ? 60 : 1 + bytes / 2.0;
    const double moved = cells * (bytes + gw_sort_key_bytes(like->dtype));
    return (gw_cost){cells * nanoseconds * 1e-9, cells * nanoseconds * 1e-11, moved,
                     (sorts ? 4 : 2) * moved};
}

static method choose_method(const gw_contrast_plan *plan, int64_t cells) {
    const gw_contrast_kind kind = plan->curves.kind;
    const bool few = gw_has_few_values(plan->like.dtype);
    if (plan->like.dtype == GW_BOOL ||
        (few && (double)plan->bins.bins <= BINS_PER_CELL[kind] * (double)cells))
        return COUNT_VALUES;
    if (kind == GW_CONTRAST_STRETCH)
        return COUNT_DIGITS;
    return kind == GW_CONTRAST_BINARIZE && !few ? COUNT_BINS : SORT;
}

static gw_status measure_entries(const gw_job *job, const gw_contrast_plan *plan, int64_t layers,
                                 int64_t *bytes) {
    const int64_t entries = plan->curves.entries;
    GW_TRY(gw_size_product(layers * entries, 2 * sizeof(gw_element), bytes)); /* none is larger */
    if (plan->method >= SORT)
        return GW_BACKEND(job->device, gw_histogram)
            ->sort_bytes(plan->like.dtype, layers, entries, bytes);
    *bytes /= 2;
    return GW_OK;
}

/* The keys and their copy take up to half of the room. */
static gw_status choose_bands(const gw_job *job, gw_contrast_plan *plan) {
    gw_curves *curves = &plan->curves;
    size_t room;
    if (plan->method != SORT || curves->kind != GW_CONTRAST_EQUALIZE ||
        job->device.kind != GW_DEVICE_CPU || curves->entries <= LEAST_BAND)
        return GW_OK;
    GW_TRY(gw_job_room(job, &room));
    const int64_t band = gw_max((int64_t)(room / 4 / gw_sort_key_bytes(curves->dtype)), LEAST_BAND);
    if (band < curves->entries) {
        plan->method = SORT_BANDS;
        curves->entries = band;
    }
    return GW_OK;
}

static gw_status prepare(const gw_job *job, gw_contrast_plan *plan) {
    gw_curves *curves = &plan->curves;
    gw_buffer *buffers = plan->buffers;
    int64_t cells = 1, bytes;
    for (int i = 0; i < plan->bins.axes.count; i++)
        cells *= plan->like.shape[plan->bins.axes.index[i]];
    plan->method = choose_method(plan, cells);
    plan->digit_bits = LEAST_DIGIT_BITS;
    while (plan->digit_bits < MOST_DIGIT_BITS && CELLS_PER_DIGIT << plan->digit_bits < cells)
        plan->digit_bits++;
    curves->lowest = plan->bins.range[0];
    curves->entries = plan->method == SORT           ? cells
                      : plan->method == COUNT_DIGITS ? 2 << plan->digit_bits
                                                     : plan->bins.bins;
    GW_TRY(choose_bands(job, plan));
    GW_TRY(measure_entries(job, plan, 1, &bytes));
    bytes = plan->method == SORT_BANDS
                ? INT64_MAX /* so that a group is one layer */
                : bytes + gw_staged_layer_bytes(job, &plan->like, &plan->bins.axes);
    plan->groups = gw_groups_make(job->context, job->device, &plan->like, &plan->bins.axes, bytes);
    const int64_t layers = plan->groups.layers;
    GW_TRY(measure_entries(job, plan, layers, &bytes));
    GW_TRY(gw_buffer_reserve(job, &buffers[ENTRIES], bytes, 1));
    GW_TRY(gw_buffer_reserve(job, &buffers[ENDS], layers, 2 * sizeof(double)));
    GW_TRY(gw_buffer_reserve(job, &buffers[PREFIXES], layers, 2 * sizeof(uint64_t)));
    GW_TRY(gw_buffer_reserve(job, &buffers[VALID], layers, sizeof(int64_t)));
    curves->counts = buffers[ENTRIES].data;
    curves->ends = buffers[ENDS].data;
    curves->valid = buffers[VALID].data;
    /* With a bin for each value, the whole key is one digit. */
    curves->digit = (gw_by_digit){buffers[PREFIXES].data, .bits = 16, .is_first = true};
    if (plan->method != COUNT_VALUES)
        return GW_OK;
    return gw_binning_make(job, curves->dtype, &plan->bins, &buffers[TABLE], &plan->binning);
}

gw_status gw_contrast_plan_create(gw_context *context, const gw_view *like, gw_contrast_kind kind,
                                  const gw_contrast_options *given, gw_contrast_plan **plan) {
    gw_contrast_options options;
    gw_job job;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_REQUIRE(context);
    if (kind < GW_CONTRAST_STRETCH || kind > GW_CONTRAST_BINARIZE)
        return GW_FAIL(GW_ERROR_VALUE, "kind is %d; use a gw_contrast_kind", kind);
    GW_TRY(gw_options_read("options", given, &options, sizeof options));
    GW_TRY(gw_contrast_read_white(&options.white));
    GW_TRY(gw_view_check_form("like", like));
    gw_histogram_options bins;
    GW_TRY(gw_bins_read(like, &(gw_histogram_options){sizeof bins, .axes = options.axes}, &bins));
    const gw_device device = gw_device_choose(context, like, cost_of(like, kind));
    GW_TRY(gw_job_begin(&job, context, device, NULL));
    gw_contrast_plan *made = malloc(sizeof *made);
    if (!made)
        return gw_job_end(&job, GW_FAIL(GW_ERROR_MEMORY, "no memory for a contrast plan"));
    *made = (gw_contrast_plan){context, device, *like, bins,
                               .curves = {kind, like->dtype, .white = options.white}};
    const gw_status status = gw_view_count(like) > 0 ? prepare(&job, made) : GW_OK;
    if (status == GW_OK)
        *plan = made;
    else
        gw_contrast_plan_destroy(made);
    return gw_job_end(&job, status);
}

void gw_contrast_plan_destroy(gw_contrast_plan *plan) {
    for (int i = 0; plan && i < BUFFERS; i++)
        gw_buffer_release(&plan->buffers[i]);
    free(plan);
}

size_t gw_contrast_plan_workspace_bytes(const gw_contrast_plan *plan) {
    size_t bytes = 0;
    for (int i = 0; plan && i < BUFFERS; i++)
        bytes += plan->buffers[i].bytes;
    return bytes;
}

/* ---- Fitting a group's curves ---- */

static gw_view counts_of(const gw_job *job, const gw_curves *curves) {
    gw_view counts =
        gw_view_dense(curves->counts, GW_INT64, 2, (int64_t[]){curves->layers, curves->entries});
    counts.device = job->device;
    return counts;
}

static gw_status count(gw_job *job, gw_contrast_plan *plan, const gw_scan *scan) {
    const gw_view counts = counts_of(job, &plan->curves);
    const gw_tallies tallies = {gw_stack_from_view(&counts, &(gw_axes){1, {1}}), .stale = true};
    return GW_BACKEND(job->device, gw_histogram)
        ->count(job, scan, &plan->binning, &tallies, &plan->buffers[SCRATCH]);
}

/* The job, for the stage that takes it from one share of its progress to another. */
static gw_job stage_of(const gw_job *job, double from, double to) {
    gw_job stage = *job;
    stage.progress_from = job->progress_from + from * (job->progress_to - job->progress_from);
    stage.progress_to = job->progress_from + to * (job->progress_to - job->progress_from);
    return stage;
}

static gw_status select_percentiles(gw_job *job, gw_contrast_plan *plan, const gw_scan *scan) {
    gw_curves *curves = &plan->curves;
    const int key_bits = 8 * gw_element_size(curves->dtype);
    const int64_t channels =
        gw_scan_interleave(scan, CHANNEL_COUNTERS >> (CHANNEL_DIGIT_BITS + 1)).channels;
    int digit_bits = MOST_DIGIT_BITS;
    while (digit_bits > plan->digit_bits || channels << (digit_bits + 1) > CHANNEL_COUNTERS)
        digit_bits--;
    for (int done = 0; done < key_bits; done += digit_bits) {
        const int bits = (int)gw_min(key_bits - done, digit_bits), bins = 2 << bits;
        gw_job stage = stage_of(job, (double)done / key_bits, (double)(done + bits) / key_bits);
        curves->entries = bins;
        curves->digit = (gw_by_digit){curves->digit.prefixes, key_bits - done - bits, bits, !done};
        plan->binning = (gw_binning){GW_BY_DIGIT, bins, bins + 1, .digit = curves->digit};
        GW_TRY(count(&stage, plan, scan));
        GW_TRY(GW_BACKEND(job->device, gw_histogram)->fit(job, curves));
        job->reported_at = stage.reported_at;
    }
    return GW_OK;
}

/* Ramps of no width, at the thresholds that the host finds between the edges of `bins`. */
static gw_status step_at_thresholds(gw_job *job, gw_contrast_plan *plan,
                                    const gw_histogram_options *bins) {
    const int64_t layers = plan->curves.layers, bytes = layers * 2 * (int64_t)sizeof(double);
    const gw_view counts = counts_of(job, &plan->curves);
    double edges[GW_USUAL_BINS + 1];
    gw_bins_edges(bins, edges);
    double *ends = malloc(bytes);
    if (!ends)
        return GW_FAIL(GW_ERROR_MEMORY, "no memory for %lld thresholds", (long long)layers);
    const gw_call quiet = {.size = sizeof quiet, .stream = job->call.stream};
    gw_status status =
        gw_histogram_otsu(job->context, &counts, edges, plan->like.dtype, ends, &quiet);
    for (int64_t i = 2 * layers - 1; status == GW_OK && i > 0; i--)
        ends[i] = ends[i / 2];
    if (status == GW_OK)
        status = gw_buffer_fill(job, &plan->buffers[ENDS], ends, bytes);
    free(ends);
    return status;
}

static gw_status fit(gw_job *job, gw_contrast_plan *plan, const gw_scan *scan,
                     const gw_histogram_options *bins) {
    const gw_histogram_backend *backend = GW_BACKEND(job->device, gw_histogram);
    gw_curves *curves = &plan->curves;
    curves->layers = scan->layers;
    if (plan->method == COUNT_DIGITS)
        return select_percentiles(job, plan, scan);
    GW_TRY(plan->method == SORT ? backend->sort(job, scan, &plan->buffers[ENTRIES], curves)
                                : count(job, plan, scan));
    if (plan->method == COUNT_BINS)
        return step_at_thresholds(job, plan, bins);
    const bool keys_are_curve = curves->sorted && curves->kind == GW_CONTRAST_EQUALIZE;
    return keys_are_curve ? GW_OK : backend->fit(job, curves);
}

/* ---- Running ---- */

/* `group` lies on the job's device. */
static gw_status adjust(gw_job *job, gw_contrast_plan *plan, const gw_view *group,
                        const gw_histogram_options *bins) {
    const gw_view read[GW_OPERANDS] = {group[GW_VALUES], group[GW_MASK]};
    const gw_view paired[GW_OPERANDS] = {group[GW_VALUES], [GW_PAIRED] = group[GW_PAIRED]};
    const gw_scan scan = gw_scan_make(read, GW_VALUES, &bins->axes);
    const gw_scan written = gw_scan_make(paired, GW_PAIRED, &bins->axes);
    if (plan->method == SORT_BANDS)
        return gw_cpu_equalize_in_bands(job, &scan, &written, &plan->curves,
                                        &plan->buffers[ENTRIES], &plan->buffers[SCRATCH]);
    gw_job fitting = stage_of(job, 0, FIT_SHARE);
    GW_TRY(fit(&fitting, plan, &scan, bins));
    job->reported_at = fitting.reported_at;
    gw_job mapping = stage_of(job, FIT_SHARE, 1);
    GW_TRY(GW_BACKEND(job->device, gw_histogram)->map(&mapping, &written, &plan->curves));
    job->reported_at = mapping.reported_at;
    return GW_OK;
}

/* Host arrays go to a GPU a group at a time. */
static gw_status adjust_group(gw_job *job, gw_contrast_plan *plan, const gw_view *whole,
                              const gw_histogram_options *bins, int64_t index) {
    const double share = 1 / (double)plan->groups.count, from = (double)index * share;
    const gw_view target = gw_groups_view(&plan->groups, &whole[GW_PAIRED], index);
    gw_view group[GW_OPERANDS];
    gw_job stage = stage_of(job, from, from);
    GW_TRY(
        gw_groups_stage(&stage, &plan->groups, whole, index, &plan->buffers[STAGED_INPUT], group));
    stage.progress_to = stage_of(job, from, from + share).progress_to;
    GW_TRY(adjust(&stage, plan, group, bins));
    stage.progress_from = stage.progress_to;
    GW_TRY(gw_stage_finish(&stage, &group[GW_PAIRED], &target));
    job->reported_at = stage.reported_at;
    return GW_OK;
}

/* The range of all layers is found where they lie. */
static gw_status measure_bins(gw_job *job, gw_contrast_plan *plan, const gw_view *whole,
                              gw_histogram_options *bins) {
    const gw_view *mask = whole[GW_MASK].data ? &whole[GW_MASK] : NULL;
    gw_job there = stage_of(job, 0, FIT_SHARE / 3);
    gw_view arrays[GW_OPERANDS] = {0};
    there.device = plan->like.device;
    GW_TRY(gw_stage_masked(&there, whole, mask, &plan->buffers[STAGED_INPUT], arrays));
    GW_TRY(gw_bins_measure(&there, arrays, &plan->buffers[EXTREMES], bins));
    job->progress_from = there.progress_to;
    job->reported_at = there.reported_at;
    return gw_binning_make(job, whole->dtype, bins, &plan->buffers[TABLE], &plan->binning);
}

static gw_status run(gw_job *job, gw_contrast_plan *plan, const gw_view *whole) {
    gw_histogram_options bins = plan->bins;
    if (plan->groups.count > 0 && plan->method == COUNT_BINS)
        GW_TRY(measure_bins(job, plan, whole, &bins));
    for (int64_t i = 0; i < plan->groups.count; i++)
        GW_TRY(adjust_group(job, plan, whole, &bins, i));
    return GW_OK;
}

gw_status gw_contrast_plan_run(gw_contrast_plan *plan, const gw_view *input, const gw_view *mask,
                               double low, double high, const gw_view *output,
                               const gw_call *call) {
    gw_job job;
    GW_REQUIRE(plan);
    if (plan->curves.kind == GW_CONTRAST_STRETCH && !(low >= 0 && low < high && high <= 100))
        return GW_FAIL(GW_ERROR_VALUE,
                       "low and high are %g and %g; give percentiles with 0 <= low < high <= 100",
                       low, high);
    gw_view whole[GW_OPERANDS];
    GW_TRY(gw_contrast_check_arrays(&plan->like, input, mask, output, whole));
    plan->curves.q[0] = low;
    plan->curves.q[1] = high;
    GW_TRY(gw_job_begin(&job, plan->context, plan->device, call));
    return gw_job_end(&job, run(&job, plan, whole));
}

static gw_status run_once(gw_context *context, gw_contrast_kind kind, const gw_view *input,
                          const gw_view *mask, double low, double high, const gw_view *output,
                          const gw_contrast_options *options, const gw_call *call) {
    gw_contrast_plan *plan;
    GW_TRY(gw_view_check("input", input));
    gw_status status = gw_contrast_plan_create(context, input, kind, options, &plan);
    if (!plan)
        return status;
    status = gw_contrast_plan_run(plan, input, mask, low, high, output, call);
    if (status == GW_OK)
        status = gw_device_synchronize(plan->device, call);
    gw_contrast_plan_destroy(plan);
    return status;
}

gw_status gw_stretch(gw_context *context, const gw_view *input, const gw_view *mask, double low,
                     double high, const gw_view *output, const gw_contrast_options *options,
                     const gw_call *call) {
    return run_once(context, GW_CONTRAST_STRETCH, input, mask, low, high, output, options, call);
}

gw_status gw_equalize(gw_context *context, const gw_view *input, const gw_view *mask,
                      const gw_view *output, const gw_contrast_options *options,
                      const gw_call *call) {
    return run_once(context, GW_CONTRAST_EQUALIZE, input, mask, 0, 0, output, options, call);
}

gw_status gw_binarize(gw_context *context, const gw_view *input, const gw_view *mask,
                      const gw_view *output, const gw_contrast_options *options,
                      const gw_call *call) {
    return run_once(context, GW_CONTRAST_BINARIZE, input, mask, 0, 0, output, options, call);
}
