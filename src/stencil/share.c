/* A stencil that a team shares. Each rank holds a slab of the slowest axis worked along, with a
 * halo on each side that has a neighbour. A round takes as many steps as the halo allows: first on
 * the slab's ends, which then travel while the whole slab is stepped. */
#include "stencil/plan.h"

enum {
    MOST_ROUND_STEPS = 4,  /* the most that a pass over memory fuses in 3D */
    PLANES_PER_HALO = 32,  /* a slab has this many times the planes of a halo of several steps */
    ROUNDS_PER_REPORT = 16 /* since all ranks must meet to agree whether to go on */
};

/* In its arrays and its plan, the axis that is cut comes first. */
typedef struct slab {
    gw_stencil_plan plan; /* for one round */
    const gw_team *team;
    int64_t first, planes, halo;
    int64_t margin[2]; /* the halo, or 0 at a true end */
    gw_view grid[2];   /* the present one, then the next */
    /* For each side, three halos thick. The middle one comes out right and is sent, and the first
     * then receives the neighbour's. */
    gw_view end[2];
    gw_buffer memory[4];
    gw_halo_exchange exchange;
} slab;

static gw_view axis_first(const gw_view *view, int axis) {
    gw_view moved = *view;
    for (int to = 0; to <= axis; to++) {
        moved.shape[to] = view->shape[to ? to - 1 : axis];
        moved.strides[to] = view->strides[to ? to - 1 : axis];
    }
    return moved;
}

/* `cut` is the place among the plan's axes of the one that is cut. */
static gw_status divide(const gw_stencil_plan *whole, int cut, slab *own) {
    const gw_team *team = own->team = &whole->team;
    const int axis = whole->axes.index[cut], radius = whole->star.radius;
    const int64_t size = whole->like.shape[axis];
    const bool wraps = whole->star.border.rule[3 - whole->axes.count + cut] == GW_BOUNDARY_WRAP;
    own->plan = *whole; /* which holds no buffers */
    own->plan.like = axis_first(&whole->like, axis);
    own->plan.axes.index[cut] = 0;
    own->plan.steps =
        gw_clamp(size / team->ranks / (PLANES_PER_HALO * radius), 1, MOST_ROUND_STEPS);
    own->halo = own->plan.steps * radius;
    own->first = gw_team_first_plane(team, team->rank, size);
    own->planes = gw_team_first_plane(team, team->rank + 1, size) - own->first;
    for (int side = 0; side < 2; side++) {
        own->exchange.has_neighbour[side] = wraps || team->rank != side * (team->ranks - 1);
        own->margin[side] = own->exchange.has_neighbour[side] ? own->halo : 0;
    }
    return gw_team_check_planes(team, size, 2 * radius);
}

static gw_status allocate(const slab *own, const gw_job *job, int64_t planes, gw_buffer *memory,
                          gw_view *view) {
    const gw_view form = gw_view_planes(&own->plan.like, 0, planes);
    const gw_dtype real = own->plan.star.real;
    GW_TRY(gw_buffer_reserve(job, memory, gw_view_count(&form), (int64_t)gw_dtype_size(real)));
    *view = gw_view_dense(memory->data, real, form.ndim, form.shape);
    view->device = job->device;
    return GW_OK;
}

static gw_status load(slab *own, gw_job *job, const gw_view *input) {
    const int64_t size = input->shape[0], halo = own->halo;
    const int64_t counts[] = {own->margin[0], own->planes, own->margin[1]};
    const int64_t held = counts[0] + counts[1] + counts[2];
    for (int i = 0; i < 2; i++) {
        GW_TRY(allocate(own, job, held, &own->memory[i], &own->grid[i]));
        GW_TRY(allocate(own, job, 3 * halo, &own->memory[2 + i], &own->end[i]));
        own->exchange.edge[i] = gw_view_planes(&own->end[i], halo, halo);
        own->exchange.halo[i] = gw_view_planes(&own->end[i], 0, halo);
    }
    for (int64_t i = 0, at = 0; i < 3; at += counts[i++]) {
        const int64_t first = (own->first - counts[0] + at + size) % size;
        const gw_view part = gw_view_planes(input, first, counts[i]);
        if (counts[i] > 0)
            GW_TRY(gw_store_planes(job, &own->grid[0], at, &part));
    }
    return GW_OK;
}

static gw_status run_round(slab *own, gw_job *job) {
    const int64_t halo = own->halo, held = own->grid[0].shape[0];
    const gw_view present = own->grid[0];
    for (int side = 0; side < 2; side++) {
        const gw_view end = gw_view_planes(&present, side * (held - 3 * halo), 3 * halo);
        if (own->margin[side])
            GW_TRY(gw_stencil_run_passes(&own->plan, job, &end, &own->end[side], true, false));
    }
    GW_TRY(gw_halo_start(own->team, job, &own->exchange));
    const gw_status status =
        gw_stencil_run_passes(&own->plan, job, &present, &own->grid[1], true, false);
    GW_TRY(gw_halo_finish(own->team, job, &own->exchange, status));
    own->grid[0] = own->grid[1];
    own->grid[1] = present;
    for (int side = 0; side < 2; side++)
        if (own->margin[side])
            GW_TRY(
                gw_store_planes(job, own->grid, side * (held - halo), &own->exchange.halo[side]));
    return GW_OK;
}

static gw_status run(slab *own, gw_job *reporter, int64_t steps, const gw_view *input,
                     gw_view *output) {
    gw_job job = *reporter;
    job.call.progress = NULL; /* one rank must not stop alone, in mid-round */
    GW_TRY(load(own, &job, input));
    for (int64_t done = 0, round = 0; done < steps; done += own->plan.steps, round++) {
        if (round % ROUNDS_PER_REPORT == 0 &&
            gw_team_any(own->team,
                        gw_job_progress(reporter, (double)done / (double)steps) != GW_OK))
            return GW_FAIL(GW_ERROR_CANCELLED, "cancelled");
        own->plan.steps = gw_min(own->plan.steps, steps - done);
        GW_TRY(run_round(own, &job));
    }
    const int64_t size = input->shape[0];
    const gw_shared_array result = {gw_view_planes(own->grid, own->margin[0] - own->first, size),
                                    own->plan.star.real, 0, size};
    GW_TRY(gw_team_collect(own->team, &job, &result, gw_store_planes, output));
    return gw_device_synchronize(job.device, &job.call); /* before the slab is freed */
}

static gw_status run_part(gw_job *job, void *operation, gw_part part, const gw_view *input,
                          const gw_view *output) {
    gw_stencil_plan real = *(const gw_stencil_plan *)operation, *plan = &real;
    plan->like = *input;
    plan->star.border.fill = gw_part_fill(part, plan->star.border.fill);
    /* Moving the slowest axis keeps the others' order, and with it the order of each cell's sum. */
    int cut = 0;
    for (int i = 1; i < plan->axes.count; i++)
        cut = plan->axes.index[i] < plan->axes.index[cut] ? i : cut;
    const gw_view from = axis_first(input, plan->axes.index[cut]);
    gw_view to = axis_first(output, plan->axes.index[cut]);
    slab own = {0};
    GW_TRY(divide(plan, cut, &own));
    const gw_status status = run(&own, job, plan->steps, &from, &to);
    gw_stencil_release(&own.plan);
    gw_halo_release(&own.exchange);
    for (int i = 0; i < GW_COUNT_OF(own.memory); i++)
        gw_buffer_release(&own.memory[i]);
    return status;
}

gw_status gw_stencil_run_shared(const gw_stencil_plan *plan, gw_job *job, const gw_view *input,
                                const gw_view *output) {
    return gw_run_parts(job, run_part, (void *)plan, input, output, plan->star.border.fill);
}
