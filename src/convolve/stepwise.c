/* Factors that are applied one after another, each result being stored in the output's type and
 * continued by the fill. Where that changes more than the rounding of floats, each factor gets a
 * plan of its own, but for a last pair that goes in one sweep. */
#include "convolve/plan.h"
#include "convolve/taps.h"
#include "convolve/truncation.h"

#include <stdlib.h>

/* A factor's sum that is this near to 1 leaves the fill as it is. */
static const double UNIT_GAIN = 1e-12;

/* A GPU is faster with a pass for each longer factor. A pair's tile fits in 48 KB up to 49. */
static const int64_t MOST_GPU_PAIR_TAPS = 31;

static bool has_unit_gain(const gw_product *product, int i) {
    return fabs(gw_taps_sum(product->factor[i], product->size[i]) - 1) <= UNIT_GAIN;
}

/* Whether a factor's results lie within the range of its inputs. */
static bool averages(const gw_product *product, int i) {
    return has_unit_gain(product, i) &&
           gw_taps_norms(product->factor[i], product->size[i]).sum <= 1 + UNIT_GAIN;
}

static double fill_of(const gw_convolve_request *request, const gw_border *border, int i) {
    return border->rule[3 - request->axes.count + i] == GW_BOUNDARY_CONSTANT ? border->fill : 0;
}

/* Whether the last two factors can be the y and x of one problem, with nothing to wrap between. */
static bool ends_in_pair(const gw_convolve_request *request, const gw_product *product,
                         const gw_border *border) {
    const gw_view *like = &request->like;
    const gw_dtype dtype = request->options.dtype;
    const int first = product->count - 2, *axis = &request->axes.index[first];
    const double fill = fill_of(request, border, first + 1);
    bool fits = axis[0] < axis[1] && dtype != GW_BOOL && (first > 0 || like->dtype == dtype) &&
                averages(product, first) && fill == rint(fill) && !request->options.method;
    const double outside = fill_of(request, border, first);
    fits &= gw_element_to_double(gw_element_from_double(outside, dtype), dtype) == outside;
    for (int i = 0; i < 2; i++)
        fits &= product->size[first + i] > 1 && like->shape[axis[i]] > 1;
    for (int later = axis[1] + 1; later < like->ndim; later++)
        fits &= like->shape[later] < GW_SHORTEST_ROW;
    return fits;
}

void gw_stepwise_resolve(gw_convolve_request *request, const gw_product *product,
                         const gw_border *border) {
    if (!(request->options.conventions & GW_CONVOLVE_STEPWISE) || product->count == 1)
        return;
    /* Sums of whole numbers wrap to the same bits whenever they are stored, but for a wrapped
     * uint64, which float64 does not hold. */
    bool modular = gw_dtype_is_whole(request->like.dtype) && request->options.dtype != GW_BOOL &&
                   request->options.dtype != GW_UINT64;
    bool keeps_fill = true;
    for (int i = 0; i < product->count; i++) {
        const double fill = fill_of(request, border, i);
        modular &=
            gw_taps_denominator(product->factor[i], product->size[i]) == 1 && fill == rint(fill);
        request->in_steps |= !keeps_fill && fill != 0;
        keeps_fill &= has_unit_gain(product, i);
    }
    request->in_steps |= gw_request_truncates(request) && !modular;
    const int64_t *last = &product->size[product->count - 2];
    const bool paired = gw_request_truncates(request) && ends_in_pair(request, product, border);
    request->pair_taps = paired ? gw_max(last[0], last[1]) : 0;
}

/* The options for `count` factors from `first` on. */
static gw_convolve_options options_of_step(const gw_convolve_request *whole, int first, int count) {
    gw_convolve_options options = whole->options;
    options.conventions &= ~(uint64_t)GW_CONVOLVE_STEPWISE;
    options.axes.count = options.anchor.count = count;
    memset(options.boundary, 0, sizeof options.boundary);
    for (int i = 0; i < count; i++) {
        const gw_boundary own = whole->options.boundary[first + i];
        const gw_boundary rule = own ? own : whole->options.boundary[0];
        options.boundary[i] = rule ? rule : GW_BOUNDARY_CLAMP;
        options.axes.index[i] = whole->axes.index[first + i];
        options.anchor.index[i] = whole->options.anchor.index[first + i];
    }
    return options;
}

static gw_status make_step(gw_job *job, gw_convolve_plan *plan, int first, int count) {
    const gw_convolve_request *whole = &plan->request;
    gw_convolve_plan *step = plan->steps[first] = calloc(1, sizeof *step);
    if (!step)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan");
    gw_factors factors = {.count = count};
    int64_t sizes[GW_MAX_SPATIAL_AXES] = {0};
    for (int i = 0; i < count; i++) {
        factors.along[i] = whole->factors->along[first + i];
        sizes[i] = factors.along[i].shape[0];
    }
    const gw_view form = gw_view_dense(NULL, GW_UINT8, count, sizes);
    step->request = (gw_convolve_request){.like = whole->like,
                                          .options = options_of_step(whole, first, count),
                                          .kernel_name = whole->kernel_name,
                                          .factors = &factors,
                                          .halfway = count == 2};
    step->request.like.dtype = first > 0 ? whole->options.dtype : whole->like.dtype;
    step->request.like.device = step->device = plan->device;
    step->backend = plan->backend;
    const gw_status status = gw_request_resolve(job->context, &form, &job->call, &step->request);
    step->request.factors = NULL;
    GW_TRY(status);
    return gw_convolve_plan_prepare(job, step);
}

static int step_count(const gw_convolve_plan *plan) {
    const int64_t taps = plan->request.pair_taps;
    const bool fits = plan->device.kind == GW_DEVICE_CPU || taps <= MOST_GPU_PAIR_TAPS;
    return plan->request.axes.count - (taps > 0 && fits);
}

gw_status gw_stepwise_prepare(gw_job *job, gw_convolve_plan *plan) {
    const gw_convolve_request *request = &plan->request;
    const int steps = step_count(plan);
    plan->forward.method = GW_CONVOLVE_SEPARABLE;
    for (int i = 0; i < steps; i++)
        GW_TRY(make_step(job, plan, i, i == steps - 1 ? request->axes.count - i : 1));
    return steps == 1 ? GW_OK
                      : gw_buffer_reserve(job, &plan->between, gw_view_count(&request->like),
                                          gw_element_size(request->options.dtype));
}

/* The steps write to the output and to a twin of it by turns, the last to the output. */
gw_status gw_stepwise_run(gw_job *job, gw_convolve_plan *plan, const gw_view *input,
                          const gw_view *output) {
    if (!plan->steps[0])
        GW_TRY(gw_stepwise_prepare(job, plan));
    const int steps = step_count(plan);
    gw_view twin = gw_view_dense(plan->between.data, output->dtype, output->ndim, output->shape);
    twin.device = job->device;
    const double share = (job->progress_to - job->progress_from) / steps;
    gw_job part = *job;
    for (int i = 0; i < steps; i++) {
        const gw_view *target = (steps - i) % 2 ? output : &twin;
        part.progress_from = job->progress_from + share * i;
        part.progress_to = part.progress_from + share;
        GW_TRY(gw_convolve_plan_filter(&part, plan->steps[i], input, NULL, target));
        input = target;
    }
    return GW_OK;
}
