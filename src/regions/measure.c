/* The front end of measuring: checks, and the sweeps that the wanted measures need. */
#include "regions/plan.h"

static const double SWEEP_SECONDS = 1e-9; /* for a cell */
static const int64_t MOST_LABELS = (int64_t)1 << 48;

enum {
    LABELS = GW_MEASURES, /* the operands before it are the results */
    VALUES
};

typedef struct request {
    gw_operand operands[GW_MOST_OPERANDS];
    gw_tally tally;
    gw_sweep sweeps[GW_NO_SWEEP + GW_MAX_AXES];
    int sweep_count;
    uint64_t strays[GW_HIGHEST + 1];
} request;

/* Unless it `has_labels`, the array gives only their shape. */
static gw_status read_labels(const gw_regions_plan *plan, const gw_view *labels, bool has_labels,
                             request *asked) {
    GW_REQUIRE(plan);
    GW_TRY(gw_view_check_like("labels", labels, &plan->like));
    *asked = (request){.sweeps = {GW_SWEEP_EXTENT},
                       .sweep_count = 1,
                       .tally = {.planes = 1, .height = 1, .width = 1, .moment_axis = -1}};
    if (has_labels)
        GW_TRY(gw_labels_operand(labels, &asked->operands[LABELS]));
    gw_tally *tally = &asked->tally;
    tally->long_labels = asked->operands[LABELS].dtype == GW_INT64;
    tally->ndim = labels->ndim;
    tally->record_words = 1;
    for (int axis = 0; axis < labels->ndim; axis++) {
        const int64_t size = tally->shape[axis] = labels->shape[axis];
        const int later = labels->ndim - 1 - axis;
        *(later == 0 ? &tally->width : later == 1 ? &tally->height : &tally->planes) *= size;
        if ((double)gw_view_count(labels) * (double)size >= 0x1p65)
            return GW_FAIL(GW_ERROR_VALUE,
                           "labels has shape %s; its cells times its longest side must be under "
                           "2^65",
                           gw_shape_text(labels->ndim, labels->shape).text);
    }
    return GW_OK;
}

static gw_status read_values(const gw_view *labels, const gw_view *values, request *asked) {
    gw_operand *operand = &asked->operands[VALUES];
    GW_TRY(gw_view_check("values", values));
    GW_TRY(gw_view_broadcast("values", values, labels->ndim, labels->shape, &operand->given));
    operand->dtype = asked->tally.value_dtype = values->dtype;
    asked->tally.record_words += GW_VALUE_WORDS;
    return GW_OK;
}

static void list_sweeps(const gw_measures *wanted, request *asked) {
    gw_sweep *next = asked->sweeps + 1;
    if (wanted->sum || wanted->mean || wanted->variance || wanted->centre_of_mass)
        *next++ = GW_SWEEP_SUM;
    if (wanted->variance)
        *next++ = GW_SWEEP_SPREAD;
    if (wanted->min_at || wanted->max_at)
        *next++ = GW_SWEEP_PLACE;
    for (int axis = 0; axis < asked->tally.ndim && wanted->centre_of_mass; axis++)
        *next++ = GW_SWEEP_MOMENT;
    asked->sweep_count = (int)(next - asked->sweeps);
}

static gw_status read_results(const gw_measures *measures, const gw_view *labels,
                              const gw_view *values, request *asked) {
    static const char *const names[] = {"cells",  "centroid", "box",           "sum",
                                        "mean",   "variance", "min",           "max",
                                        "min_at", "max_at",   "centre_of_mass"};
    gw_measures full;
    GW_TRY(gw_options_read("measures", measures, &full, sizeof full));
    const gw_view *views[] = {full.cells,  full.centroid, full.box,           full.sum,
                              full.mean,   full.variance, full.min,           full.max,
                              full.min_at, full.max_at,   full.centre_of_mass};
    const int64_t shape[] = {asked->tally.count, labels->ndim, 2};
    for (int i = 0; i < GW_MEASURES; i++) {
        if (!views[i])
            continue;
        if (i >= GW_OF_SUM && !values)
            return GW_FAIL(GW_ERROR_VALUE, "%s is asked for, but values is NULL", names[i]);
        const int ndim = i == GW_OF_BOX                                     ? 3
                         : i == GW_OF_CENTROID || i == GW_OF_CENTRE_OF_MASS ? 2
                                                                            : 1;
        GW_TRY(gw_view_check_output(names[i], views[i], ndim, shape));
        GW_TRY(gw_view_check_apart(names[i], views[i], labels));
        if (values)
            GW_TRY(gw_view_check_apart(names[i], views[i], values));
        const bool whole =
            i == GW_OF_CELLS || i == GW_OF_BOX || i == GW_OF_MIN_AT || i == GW_OF_MAX_AT;
        const gw_dtype dtype = whole ? GW_INT64 : GW_FLOAT64;
        asked->operands[i] = (gw_operand){.given = *views[i], .dtype = dtype, .written = true};
    }
    if ((unsigned)full.rows > GW_ROWS_POSITIVE)
        return GW_FAIL(GW_ERROR_VALUE, "rows is %d; use a gw_rows", (int)full.rows);
    asked->tally.placed_axes = full.centroid || full.box || full.centre_of_mass ? labels->ndim : 0;
    asked->tally.record_words += GW_AXIS_WORDS * asked->tally.placed_axes;
    asked->tally.rows = full.rows;
    asked->tally.first = full.first;
    list_sweeps(&full, asked);
    return GW_OK;
}

static gw_status read_strays(gw_job *job, request *asked) {
    const int64_t count = GW_COUNT_OF(asked->strays);
    gw_view words = gw_view_dense(asked->tally.words, GW_UINT64, 1, &count);
    const gw_view strays = gw_view_dense(asked->strays, GW_UINT64, 1, &count);
    words.device = job->device;
    GW_TRY(gw_job_copy(job, &words, &strays));
    if (asked->strays[GW_NEGATED_LOWEST])
        return GW_FAIL(GW_ERROR_VALUE, "labels holds -%llu; a label must not be negative",
                       (unsigned long long)asked->strays[GW_NEGATED_LOWEST]);
    return GW_OK;
}

static gw_status run_job(gw_regions_plan *plan, gw_job *job, request *asked) {
    const gw_regions_backend *backend = GW_BACKEND(job->device, gw_regions);
    gw_tally *tally = &asked->tally;
    backend->choose_copies(job, tally);
    GW_TRY(gw_operands_stage(plan, job, asked->operands, GW_MOST_OPERANDS, gw_tally_bytes(tally)));
    tally->words = plan->workspace.data;
    tally->labels = asked->operands[LABELS].dense.data;
    tally->values = asked->operands[VALUES].dense.data;
    for (int i = 0; i < GW_MEASURES; i++)
        tally->results[i] = asked->operands[i].dense.data;
    for (int i = 0; i < asked->sweep_count; i++) {
        job->progress_from = (double)i / asked->sweep_count;
        job->progress_to = (i + 1.0) / asked->sweep_count;
        tally->next = i + 1 < asked->sweep_count ? asked->sweeps[i + 1] : GW_NO_SWEEP;
        tally->moment_axis += asked->sweeps[i] == GW_SWEEP_MOMENT;
        GW_TRY(backend->sweep(job, tally, asked->sweeps[i]));
    }
    job->progress_from = 1;
    GW_TRY(read_strays(job, asked));
    return gw_operands_finish(job, asked->operands, GW_MOST_OPERANDS);
}

static gw_status run(gw_regions_plan *plan, request *asked, const gw_call *call) {
    const int bytes = (int)gw_dtype_size(asked->tally.value_dtype);
    gw_job job;
    GW_TRY(
        gw_regions_begin(plan, &job, SWEEP_SECONDS * asked->sweep_count, bytes, bytes + 16, call));
    return gw_job_end(&job, run_job(plan, &job, asked));
}

gw_status gw_regions_plan_measure(gw_regions_plan *plan, const gw_view *labels,
                                  const gw_view *values, int64_t count, const gw_measures *measures,
                                  const gw_call *call) {
    request asked;
    const bool has_labels = labels != NULL;
    labels = has_labels ? labels : values;
    GW_REQUIRE(labels);
    GW_TRY(read_labels(plan, labels, has_labels, &asked));
    if (count < 0 || count > MOST_LABELS)
        return GW_FAIL(GW_ERROR_VALUE, "count is %lld; it must be from 0 to 2^48",
                       (long long)count);
    asked.tally.count = count;
    if (values)
        GW_TRY(read_values(labels, values, &asked));
    GW_TRY(read_results(measures, labels, values, &asked));
    return run(plan, &asked, call);
}

gw_status gw_regions_plan_highest_label(gw_regions_plan *plan, const gw_view *labels,
                                        int64_t *highest, const gw_call *call) {
    request asked;
    GW_REQUIRE(highest);
    GW_TRY(read_labels(plan, labels, true, &asked));
    GW_TRY(run(plan, &asked, call));
    *highest = (int64_t)asked.strays[GW_HIGHEST];
    return GW_OK;
}

gw_status gw_measure(gw_context *context, const gw_view *labels, const gw_view *values,
                     int64_t count, const gw_measures *measures, const gw_call *call) {
    gw_regions_plan plan;
    GW_TRY(gw_regions_describe(context, labels ? labels : values, NULL, &plan));
    return gw_regions_release(
        &plan, gw_regions_plan_measure(&plan, labels, values, count, measures, call));
}

gw_status gw_highest_label(gw_context *context, const gw_view *labels, int64_t *highest,
                           const gw_call *call) {
    gw_regions_plan plan;
    GW_TRY(gw_regions_describe(context, labels, NULL, &plan));
    return gw_regions_release(&plan, gw_regions_plan_highest_label(&plan, labels, highest, call));
}
