/* The pyramid of a batch of frames, and the centre and scale of their values. */
#include "register/plan.h"

#include "cuda/runtime.h"
#include "fft/cpu/fft.h"

enum {
    /* The top level has at most the larger of these many cells and this share of a frame's. Halving
     * further would save little, and lose faint stars. */
    TOP_CELLS = 1 << 15,
    TOP_SHARES = 64,
    LEAST_HALVED = 32, /* cells along an axis */
    WIDEST_VECTOR = 16 /* the CPU's transforms take whole squares of lanes */
};

/* The span of values at the top. Their squares share a transform with a mask of ones, and neither
 * drowns in the other's round-off, whether a scene is one star or fills the frame. */
static const double SPAN = 32;

static int64_t cells_of(const int64_t size[3]) {
    return size[GW_Z] * size[GW_Y] * size[GW_X];
}

static void design_search(gw_register_plan *plan) {
    gw_search *search = &plan->room.search;
    *search = (gw_search){.lags = 1, .layers = plan->layers};
    for (int axis = 0; axis < 3; axis++) {
        const int64_t size = search->size[axis] = plan->size[plan->top][axis];
        const double reach = ceil(plan->limit[axis] / plan->spacing[plan->top][axis]);
        search->reach[axis] = (int64_t)fmin(reach, (double)size - 1);
        search->padded[axis] =
            gw_fft_fast_size(size + search->reach[axis], axis == GW_Z ? 1 : WIDEST_VECTOR);
        search->lags *= 2 * search->reach[axis] + 1;
    }
}

/* Level 1 of a small frame is a copy, in the type of the arithmetic. */
void gw_pyramid_design(gw_register_plan *plan) {
    const gw_stack frames = gw_stack_from_view(&plan->like, &plan->moving);
    const int64_t most = gw_max(TOP_CELLS, cells_of(frames.size) / TOP_SHARES);
    plan->layers = frames.layers / plan->like.shape[0];
    for (int axis = 0; axis < 3; axis++) {
        plan->size[0][axis] = frames.size[axis];
        plan->spacing[0][axis] = 1;
    }
    do {
        const int below = plan->top++;
        for (int axis = 0; axis < 3; axis++) {
            const int64_t size = plan->size[below][axis];
            const int factor = size >= LEAST_HALVED && cells_of(plan->size[below]) > most ? 2 : 1;
            plan->size[plan->top][axis] = gw_divide_up(size, factor);
            plan->spacing[plan->top][axis] = factor * plan->spacing[below][axis];
        }
    } while (cells_of(plan->size[plan->top]) > most && plan->top + 1 < GW_MOST_LEVELS);
    design_search(plan);
}

int64_t gw_pyramid_bytes(const gw_register_plan *plan) {
    int64_t cells = 0;
    for (int level = 1; level <= plan->top; level++)
        cells += cells_of(plan->size[level]);
    return cells * plan->layers * gw_element_size(plan->room.real);
}

gw_status gw_register_reserve_host(const gw_job *job, gw_buffer *buffer, int64_t count,
                                   int64_t item_bytes) {
    gw_job on_host = *job;
    on_host.device = (gw_device){GW_DEVICE_CPU, 0};
    return gw_buffer_reserve(&on_host, buffer, count, item_bytes);
}

gw_status gw_register_fetch(gw_job *job, gw_register_plan *plan, int64_t bytes,
                            const void **results) {
    *results = plan->room.results.data;
    if (job->device.kind != GW_DEVICE_CUDA)
        return GW_OK;
    GW_TRY(gw_register_reserve_host(job, &plan->fetched, bytes, 1));
    GW_TRY(gw_cuda_move(job->call.stream, plan->fetched.data, *results, bytes));
    *results = plan->fetched.data;
    return gw_cuda_wait(job->call.stream);
}

static gw_summary join(const gw_summary *parts, int64_t count) {
    gw_summary all = {INFINITY, -INFINITY, 0, 0};
    for (int64_t i = 0; i < count; i++)
        all = (gw_summary){fmin(all.low, parts[i].low), fmax(all.high, parts[i].high),
                           all.sum + parts[i].sum, all.count + parts[i].count};
    return all;
}

/* A frame's layers share one scale, so that a dim channel, which is mostly noise, has little say. A
 * level without contrast leaves the scale as it is. */
static gw_status normalise(gw_job *job, gw_register_plan *plan, gw_pyramid *pyramid) {
    const int64_t parts = plan->room.parts, layers = plan->layers;
    const double largest = plan->room.real == GW_FLOAT32 ? 0x1p126 : 0x1p1022;
    const void *results;
    GW_TRY(gw_register_fetch(
        job, plan, pyramid->level[0].layers * parts * (int64_t)sizeof(gw_summary), &results));
    for (int64_t frame = 0; frame < pyramid->frames.shape[0]; frame++) {
        gw_side *sides = (gw_side *)pyramid->sides.data + frame * layers;
        double half_span = 0;
        for (int64_t i = 0; i < layers; i++) {
            const gw_summary all =
                join((const gw_summary *)results + (frame * layers + i) * parts, parts);
            if (all.count == 0)
                continue;
            sides[i].centre = fmin(fmax(all.sum / all.count, all.low), all.high);
            half_span = fmax(half_span, all.high / 2 - all.low / 2);
        }
        for (int64_t i = 0; i < layers && half_span > 0; i++)
            sides[i].scale = fmin(SPAN / 2 / half_span, largest);
    }
    return GW_OK;
}

gw_status gw_pyramid_build(gw_job *job, gw_register_plan *plan, const gw_view *frames,
                           gw_pyramid *pyramid) {
    const int64_t layers = frames->shape[0] * plan->layers;
    const gw_dtype real = plan->room.real;
    GW_TRY(gw_stage_input(job, frames, &pyramid->staged, &pyramid->frames));
    GW_TRY(gw_buffer_reserve(job, &pyramid->halved, frames->shape[0], gw_pyramid_bytes(plan)));
    GW_TRY(gw_register_reserve_host(job, &pyramid->sides, layers, sizeof(gw_side)));
    memset(pyramid->sides.data, 0, layers * sizeof(gw_side));
    pyramid->level[0] = gw_stack_from_view(&pyramid->frames, &plan->moving);
    char *place = pyramid->halved.data;
    for (int level = 1; level <= plan->top; level++) {
        pyramid->level[level] = gw_stack_dense(place, real, layers, plan->size[level]);
        place += layers * cells_of(plan->size[level]) * gw_element_size(real);
        GW_TRY(plan->backend->halve(job, &plan->room, &pyramid->level[level - 1],
                                    &pyramid->level[level]));
        /* The first summaries tell which frames are flat, and the last suit the search. */
        if (level == 1 || level == plan->top)
            GW_TRY(normalise(job, plan, pyramid));
    }
    return GW_OK;
}

bool gw_pyramid_is_flat(const gw_register_plan *plan, const gw_pyramid *pyramid, int64_t frame) {
    return ((const gw_side *)pyramid->sides.data)[frame * plan->layers].scale == 0;
}
