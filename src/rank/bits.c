/* Handing erosions and dilations of a bool array to binary morphology. */
#include "rank/plan.h"

enum {
    LEAST_ROW = 32,           /* cells; shorter rows would waste most of their words */
    MOST_CELLS = 1 << 20,     /* of the box around a window */
    LEAST_GPU_WORK = 1 << 26, /* cells times rows of the window, to outweigh more launches */
    NO_BORDER = -1
};

/* The value outside that acts as the boundary rules do. Under clamping or a mirror, a round window
 * meets nothing outside that it does not also meet inside. */
static int border_for(const gw_rank_request *request, bool dilates) {
    const gw_footprint *window = &request->window;
    bool constant = true, harmless = gw_footprint_is_round(window);
    for (int axis = 0; axis < 3; axis++) {
        const gw_boundary rule = request->border.rule[axis];
        if (window->size[axis] == 1 && window->origin[axis] == 0)
            continue;
        constant &= rule == GW_BOUNDARY_CONSTANT;
        harmless &= rule != GW_BOUNDARY_CONSTANT && rule != GW_BOUNDARY_WRAP;
    }
    return constant   ? gw_element_from_double(request->border.fill, GW_BOOL).u8
           : harmless ? !dilates
                      : NO_BORDER;
}

/* A GPU's passes take a box in a plane at the memory's speed, and host arrays in pieces. */
static bool gains_on_gpu(const gw_rank_plan *plan) {
    const gw_rank_request *request = &plan->request;
    const gw_footprint *window = &request->window;
    const double rows = (double)window->size[GW_Z] * (double)window->size[GW_Y];
    return gw_device_equal(request->like.device, plan->device) &&
           (window->cells || window->size[GW_Z] > 1) &&
           (double)gw_view_count(&request->like) * rows * (double)request->iterations >=
               LEAST_GPU_WORK;
}

static bool suits_bits(const gw_rank_plan *plan) {
    const gw_rank_request *request = &plan->request;
    const gw_footprint *window = &request->window;
    const gw_view *like = &request->like;
    double cells = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (window->origin[axis] > 0 || window->origin[axis] + window->size[axis] <= 0)
            return false;
        cells *= (double)window->size[axis];
    }
    const bool extreme = request->kind == GW_RANK_NTH
                             ? request->rank == 0 || request->rank == window->count - 1
                             : request->kind != GW_RANK_MEDIAN && request->kind != GW_RANK_TOP_HAT;
    /* Binary morphology cannot go in pieces. */
    return extreme && (plan->device.kind == GW_DEVICE_CPU || gains_on_gpu(plan)) &&
           like->dtype == GW_BOOL && request->dtype == GW_BOOL && !request->raised &&
           cells <= MOST_CELLS && gw_context_memory_bytes(plan->context) == 0 &&
           like->shape[request->frame.index[request->frame.count - 1]] >= LEAST_ROW &&
           border_for(request, false) != NO_BORDER;
}

static gw_status add_plan(gw_rank_plan *plan, gw_footprint window, bool dilates,
                          gw_binary_plan **made) {
    static const uint8_t ONE = 1;
    const gw_rank_request *request = &plan->request;
    const int ndim = request->frame.count, first = 3 - ndim;
    gw_view cells =
        gw_view_dense(window.cells ? window.cells : &ONE, GW_BOOL, ndim, window.size + first);
    gw_structure structure = {&cells, {0}};
    for (int i = 0; i < ndim; i++) {
        cells.strides[i] = window.cells ? window.stride[first + i] : 0;
        structure.shift[i] = -window.origin[first + i] - cells.shape[i] / 2;
    }
    const gw_binary_options options = {
        .size = sizeof options, .axes = request->frame, .border = border_for(request, dilates)};
    return gw_binary_plan_create(plan->context, &request->like,
                                 dilates ? GW_BINARY_DILATE : GW_BINARY_ERODE, &structure,
                                 request->iterations, &options, made);
}

gw_status gw_rank_plan_bits(gw_rank_plan *plan) {
    const gw_rank_request *request = &plan->request;
    if (!suits_bits(plan))
        return GW_OK;
    const bool greatest = request->kind == GW_RANK_NTH && request->rank > 0;
    const bool dilates =
        greatest || request->kind == GW_RANK_DILATE || request->kind == GW_RANK_CLOSING;
    const gw_footprint window = greatest ? gw_footprint_mirror(&request->window) : request->window;
    gw_status status = add_plan(plan, window, dilates, &plan->bits[0]);
    if (status == GW_OK && request->kind >= GW_RANK_OPENING)
        status = add_plan(plan, window, !dilates, &plan->bits[1]);
    if (status == GW_OK) {
        plan->device = gw_binary_plan_device(plan->bits[0]);
        return GW_OK;
    }
    gw_binary_plan_destroy(plan->bits[0]);
    plan->bits[0] = NULL;
    return status == GW_ERROR_MEMORY ? GW_OK : status; /* passes may still fit, in pieces */
}

/* The share of a call that one of two plans reports in. */
typedef struct half {
    const gw_call *call;
    int nth;
} half;

static int report_half(void *data, double done) {
    const half *part = data;
    return part->call->progress(part->call->progress_data, (part->nth + done) / 2);
}

gw_status gw_rank_run_bits(gw_rank_plan *plan, const gw_view *input, const gw_view *output,
                           const gw_call *call) {
    gw_call whole;
    if (!plan->bits[1])
        return gw_binary_plan_run(plan->bits[0], input, NULL, output, call);
    GW_TRY(gw_options_read("call", call, &whole, sizeof whole));
    for (half part = {&whole, 0}; part.nth < 2; part.nth++) {
        const gw_call own = {sizeof own, whole.stream, whole.progress ? report_half : NULL, &part};
        GW_TRY(gw_binary_plan_run(plan->bits[part.nth], part.nth ? output : input, NULL, output,
                                  &own));
    }
    return GW_OK;
}
