/* A watershed by the image foresting transform (Falcao, Stolfi and Lotufo, 2004): Dijkstra's
 * search, where a path costs its greatest step in value. Costs are small whole numbers, so the
 * queue is a ring of cells for each. */
#include "regions/walks.h"

/* In place of a cost. */
enum {
    SETTLED = -1,
    UNREACHED = INT32_MAX
};

/* The cells' nodes, and after them one that heads each cost's ring. */
typedef struct node {
    int64_t next, previous;
} node;

typedef struct flooding {
    gw_walk walk;
    const uint16_t *values;
    int64_t *labels;
    int32_t *costs;
    node *nodes;
} flooding;

/* A positive label goes to the front of its ring, and a negative one to the back. */
GW_INLINE void enqueue(const flooding *all, int64_t cell, int32_t cost) {
    node *nodes = all->nodes;
    const int64_t head = all->walk.cells + cost;
    const int64_t previous = all->labels[cell] > 0 ? head : nodes[head].previous;
    nodes[cell] = (node){nodes[previous].next, previous};
    nodes[nodes[cell].next].previous = nodes[previous].next = cell;
    all->costs[cell] = cost;
}

GW_INLINE void dequeue(node *nodes, int64_t cell) {
    nodes[nodes[cell].previous].next = nodes[cell].next;
    nodes[nodes[cell].next].previous = nodes[cell].previous;
}

GW_INLINE void settle(const flooding *all, int64_t cell) {
    const int32_t own = all->costs[cell];
    dequeue(all->nodes, cell);
    all->costs[cell] = SETTLED;
    for (const gw_step *step = all->walk.steps; step < all->walk.steps + all->walk.count; step++) {
        const int64_t other = all->walk.faces[cell] & step->barred ? cell : cell + step->cells;
        const int32_t rise = all->values[other] - all->values[cell];
        const int32_t cost = (int32_t)gw_max(own, gw_max(rise, -rise));
        if (cost >= all->costs[other])
            continue;
        if (all->costs[other] != UNREACHED)
            dequeue(all->nodes, other);
        all->labels[other] = all->labels[cell];
        enqueue(all, other, cost);
    }
}

static gw_status flood(gw_job *job, flooding all, int64_t costs) {
    const int64_t cells = all.walk.cells;
    int64_t done = 0;
    for (int64_t head = cells; head < cells + costs; head++)
        all.nodes[head] = (node){head, head};
    for (int64_t cell = 0; cell < cells; cell++) {
        all.costs[cell] = UNREACHED;
        if (all.labels[cell])
            enqueue(&all, cell, 0);
    }
    for (int64_t head = cells; head < cells + costs; head++)
        while (all.nodes[head].next != head) {
            if (++done % GW_WALK_STRETCH == 0)
                GW_TRY(gw_job_progress(job, (double)done / (double)cells));
            settle(&all, all.nodes[head].next);
        }
    return GW_OK;
}

static gw_status run_job(gw_regions_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *markers, const gw_view *output) {
    const int64_t cells = gw_view_count(input), costs = 1 << 8 * gw_element_size(input->dtype);
    gw_operand operands[] = {{.given = *input, .dtype = GW_UINT16},
                             {.given = *output, .dtype = GW_INT64, .written = true}};
    flooding all;
    const int64_t bytes = (cells + costs) * (int64_t)(sizeof *all.nodes + sizeof *all.costs);
    GW_TRY(gw_walk_stage(plan, job, &plan->axes, operands, 2, bytes, &all.walk));
    all.values = operands[0].dense.data;
    all.labels = operands[1].dense.data;
    all.nodes = all.walk.rest;
    all.costs = (int32_t *)(all.nodes + cells + costs);
    job->progress_to = 0;
    GW_TRY(gw_job_copy(job, markers, &operands[1].dense));
    job->progress_to = 1;
    GW_TRY(flood(job, all, costs));
    return gw_operands_finish(job, operands, 2);
}

gw_status gw_watershed(gw_context *context, const gw_view *input, const gw_view *markers,
                       const gw_view *output, const gw_regions_options *options,
                       const gw_call *call) {
    gw_regions_plan plan;
    gw_job job;
    GW_TRY(gw_regions_describe(context, input, options, &plan));
    GW_TRY(gw_regions_check(&plan, input, "output", output));
    GW_TRY(gw_view_check("markers", markers));
    GW_TRY(gw_view_check_shape("markers", markers, input->ndim, input->shape));
    GW_TRY(gw_view_check_apart("output", output, markers));
    if (input->dtype != GW_UINT8 && input->dtype != GW_UINT16)
        return GW_FAIL(GW_ERROR_TYPE, "input is %s; it must be uint8 or uint16",
                       gw_dtype_name(input->dtype));
    if (gw_dtype_is_float(markers->dtype))
        return GW_FAIL(GW_ERROR_TYPE, "markers is %s; it must hold integers",
                       gw_dtype_name(markers->dtype));
    if (gw_view_count(input) == 0)
        return GW_OK;
    GW_TRY(gw_walk_begin(&plan, &job, call));
    const gw_status status = run_job(&plan, &job, input, markers, output);
    return gw_regions_release(&plan, gw_job_end(&job, status));
}
