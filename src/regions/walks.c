/* Walks in C order: labels for any neighbours, chamfer distances, and sorting cells by label. */
#include "regions/walks.h"

static const gw_device HOST = {GW_DEVICE_CPU, 0};

enum {
    LISTED_CELLS = 1024 /* which divides GW_WALK_STRETCH */
};

/* ---- Neighbours ---- */

static bool is_linked(const gw_regions_plan *plan, int64_t cell) {
    return plan->links[cell / 8] >> cell % 8 & 1;
}

static int64_t count_neighbourhood(const gw_axes *axes) {
    int64_t cells = 1;
    for (int i = 0; i < axes->count; i++)
        cells *= 3;
    return cells;
}

static void list_steps(const gw_regions_plan *plan, const gw_view *dense, const gw_axes *axes,
                       gw_walk *walk) {
    const gw_view unit = gw_view_dense(NULL, GW_UINT8, dense->ndim, dense->shape);
    const int64_t cells = count_neighbourhood(axes);
    for (int64_t cell = 0; cell < cells; cell++) {
        gw_step step = {0};
        bool fits = true;
        for (int64_t i = axes->count - 1, rest = cell; i >= 0; i--, rest /= 3) {
            const int axis = axes->index[i], way = (int)(rest % 3) - 1;
            step.cells += way * unit.strides[axis];
            step.barred |= (way != 0) << (2 * axis + (way > 0));
            fits &= way == 0 || unit.shape[axis] > 1;
        }
        const bool linked = plan->connectivity
                                ? __builtin_popcount(step.barred) <= plan->connectivity
                                : is_linked(plan, cell);
        if (step.barred && fits && linked)
            walk->steps[walk->count++] = step;
    }
    /* Falling axes list the steps in another order. */
    for (int i = 0; i < walk->count; i++)
        if (walk->steps[i].cells < 0) {
            const gw_step later = walk->steps[walk->earlier];
            walk->steps[walk->earlier++] = walk->steps[i];
            walk->steps[i] = later;
        }
}

/* Repeats the faces of the last axes along each earlier one. */
static void mark_faces(const gw_view *view, gw_faces *faces) {
    int64_t block = 1;
    faces[0] = 0;
    for (int axis = view->ndim - 1; axis >= 0; block *= view->shape[axis--]) {
        const int64_t cells = block * view->shape[axis];
        for (int64_t done = block; done < cells; done *= 2)
            memcpy(faces + done, faces, gw_min(done, cells - done) * sizeof *faces);
        for (int64_t i = 0; i < block; i++) {
            faces[i] |= 1 << 2 * axis;
            faces[cells - block + i] |= 2 << 2 * axis;
        }
    }
}

gw_status gw_walk_begin(const gw_regions_plan *plan, gw_job *job, const gw_call *call) {
    return gw_job_begin(job, plan->context, HOST, call);
}

static void carve(gw_walk *walk, const gw_axes *axes, int64_t rest_bytes, gw_carving *carving) {
    walk->faces = gw_carve(carving, walk->cells, sizeof *walk->faces);
    walk->steps = gw_carve(carving, count_neighbourhood(axes), sizeof *walk->steps);
    walk->rest = gw_carve(carving, rest_bytes, 1);
}

gw_status gw_walk_stage(gw_regions_plan *plan, gw_job *job, const gw_axes *axes,
                        gw_operand *operands, int count, int64_t rest_bytes, gw_walk *walk) {
    gw_carving needed = {0};
    *walk = (gw_walk){.cells = gw_view_count(&operands->given)};
    carve(walk, axes, rest_bytes, &needed);
    GW_TRY(gw_operands_stage(plan, job, operands, count, needed.bytes));
    carve(walk, axes, rest_bytes, &(gw_carving){plan->workspace.data, 0});
    list_steps(plan, &operands->dense, axes, walk);
    mark_faces(&operands->dense, walk->faces);
    return GW_OK;
}

/* Reports every so many cells of the `nth` of two sweeps. */
GW_INLINE gw_status report(gw_job *job, const gw_walk *walk, int nth, int64_t done) {
    return done % GW_WALK_STRETCH
               ? GW_OK
               : gw_job_progress(job, (nth + (double)done / (double)walk->cells) / 2);
}

GW_INLINE bool is_set(const gw_mask *mask, int64_t cell) {
    const uint64_t bits = mask->bytes == 1   ? ((const uint8_t *)mask->data)[cell]
                          : mask->bytes == 2 ? ((const uint16_t *)mask->data)[cell]
                          : mask->bytes == 4 ? ((const uint32_t *)mask->data)[cell]
                                             : ((const uint64_t *)mask->data)[cell];
    return bits & mask->significant;
}

/* The cell itself stands for one outside. */
GW_INLINE int64_t neighbour(const gw_walk *walk, int64_t cell, gw_faces faces, int step) {
    return cell + (faces & walk->steps[step].barred ? 0 : walk->steps[step].cells);
}

/* ---- Labels ---- */

/* The labels' own array holds the forest meanwhile: each set cell has an earlier one of its region,
 * or itself, and the others -1. */
typedef struct forest {
    void *cells;
    bool wide; /* int64, not int32 */
} forest;

GW_INLINE int64_t parent_of(forest all, int64_t cell) {
    return all.wide ? ((const int64_t *)all.cells)[cell] : ((const int32_t *)all.cells)[cell];
}

GW_INLINE void set_parent(forest all, int64_t cell, int64_t parent) {
    if (all.wide)
        ((int64_t *)all.cells)[cell] = parent;
    else
        ((int32_t *)all.cells)[cell] = (int32_t)parent;
}

/* Halves the path. Most are short, and their first steps cost less than a branch. */
GW_INLINE int64_t root_of(forest all, int64_t cell) {
    cell = parent_of(all, parent_of(all, cell));
    for (; parent_of(all, cell) != cell; cell = parent_of(all, cell))
        set_parent(all, cell, parent_of(all, parent_of(all, cell)));
    return cell;
}

/* Joins the regions of a cell's earlier neighbours, and returns their root. `own` is in one. */
GW_INLINE int64_t join_neighbours(const gw_walk *walk, forest all, int64_t cell, int64_t own) {
    own = root_of(all, own);
    for (int step = 0; step < walk->earlier; step++) {
        const int64_t other = parent_of(all, neighbour(walk, cell, walk->faces[cell], step));
        const int64_t root = root_of(all, other < 0 ? own : other);
        set_parent(all, gw_max(root, own), gw_min(root, own));
        own = gw_min(root, own);
    }
    return own;
}

/* The neighbours' parents are only joined if they differ. */
GW_INLINE void join_cell(const gw_walk *walk, forest all, int64_t cell, gw_faces faces) {
    uint64_t least = (uint64_t)cell;
    int64_t most = -1;
    for (int step = 0; step < walk->earlier; step++) {
        const int64_t other = parent_of(all, neighbour(walk, cell, faces, step));
        least = (uint64_t)other < least ? (uint64_t)other : least;
        most = gw_max(most, other);
    }
    const int64_t own = (int64_t)least;
    set_parent(all, cell, most > own ? join_neighbours(walk, all, cell, own) : own);
}

/* Branches on noise are dear, so the set cells are listed first. */
GW_INLINE void join_cells(const gw_walk *walk, gw_mask mask, forest all, int64_t first, int count) {
    uint16_t listed[LISTED_CELLS] = {0};
    int set = 0;
    for (int i = 0; i < count; i++) {
        listed[set] = (uint16_t)i;
        set += is_set(&mask, first + i);
        set_parent(all, first + i, -1);
    }
    for (int i = 0; i < set; i++) {
        const int64_t cell = first + listed[i];
        if (walk->faces[cell])
            join_cell(walk, all, cell, walk->faces[cell]);
        else /* with no step to check */
            join_cell(walk, all, cell, 0);
    }
}

GW_INLINE gw_status label_cells(gw_job *job, gw_walk walk, gw_mask mask, forest all,
                                int64_t *count) {
    for (int64_t first = 0; first < walk.cells; first += LISTED_CELLS) {
        GW_TRY(report(job, &walk, 0, first));
        join_cells(&walk, mask, all, first, (int)gw_min(walk.cells - first, LISTED_CELLS));
    }
    int64_t regions = 0;
    for (int64_t cell = 0; cell < walk.cells; cell++) {
        const int64_t parent = parent_of(all, cell), unset = parent >> 63;
        regions += parent == cell;
        set_parent(all, cell, regions);
        set_parent(all, cell, parent_of(all, parent & ~unset) & ~unset);
    }
    *count = regions;
    return GW_OK;
}

gw_status gw_walk_labels(gw_regions_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *labels, int64_t *count) {
    const int64_t around = count_neighbourhood(&plan->axes);
    for (int64_t cell = 0; cell < around / 2 && !plan->connectivity; cell++)
        if (is_linked(plan, cell) != is_linked(plan, around - 1 - cell))
            return GW_FAIL(GW_ERROR_VALUE, "structure is not symmetric about its middle cell");
    gw_mask mask;
    gw_walk walk;
    gw_axes last = {.count = plan->axes.count};
    for (int i = 0; i < last.count; i++)
        last.index[i] = input->ndim - last.count + i;
    gw_operand operands[] = {
        gw_mask_operand(plan, input, &mask),
        {.given = gw_layers_first(plan, labels), .dtype = labels->dtype, .written = true}};
    GW_TRY(gw_walk_stage(plan, job, &last, operands, 2, 0, &walk));
    mask.data = operands[0].dense.data;
    void *cells = operands[1].dense.data;
    int64_t regions = 0;
    GW_TRY(labels->dtype == GW_INT64
               ? label_cells(job, walk, mask, (forest){cells, true}, &regions)
               : label_cells(job, walk, mask, (forest){cells, false}, &regions));
    if (count)
        *count = regions;
    return gw_operands_finish(job, operands, 2);
}

/* ---- Chamfer distances ---- */

typedef struct chamfering {
    gw_walk walk;
    uint32_t *distances; /* as int32, which makes -1 the farthest */
    int64_t *nearest;
    bool last;
} chamfering;

/* The steps are fewer than 2^16, and the number of each breaks a tie with a later one. */
GW_INLINE void relax(chamfering all, int64_t cell, gw_faces faces, bool names) {
    uint64_t least = (uint64_t)all.distances[cell] << 16;
    for (int i = 0; i < all.walk.earlier; i++) {
        const uint64_t beside = all.distances[neighbour(&all.walk, cell, faces, i)];
        const uint64_t offer = ((beside + 1) << 16) + (names ? i + 1 : 0);
        least = offer < least ? offer : least;
    }
    all.distances[cell] = (uint32_t)(least >> 16);
    if (names && (uint16_t)least)
        all.nearest[cell] = all.nearest[cell + all.walk.steps[(uint16_t)least - 1].cells];
}

/* Of the zeros that the nearest neighbours name. */
GW_INLINE void name_last(chamfering all, int64_t cell) {
    for (int i = 0; i < all.walk.earlier; i++) {
        const int64_t other = neighbour(&all.walk, cell, all.walk.faces[cell], i);
        if ((uint64_t)all.distances[other] + 1 == all.distances[cell])
            all.nearest[cell] = gw_max(all.nearest[cell], all.nearest[other]);
    }
}

/* The sweep back takes the steps of the first in reverse. */
GW_INLINE gw_status sweep(gw_job *job, chamfering all, int nth, bool names) {
    for (int64_t done = 0; done < all.walk.cells; done++) {
        GW_TRY(report(job, &all.walk, nth, done));
        const int64_t cell = nth ? all.walk.cells - 1 - done : done;
        if (all.distances[cell] == 0)
            continue;
        if (all.walk.faces[cell])
            relax(all, cell, all.walk.faces[cell], names);
        else /* with no step to check */
            relax(all, cell, 0, names);
        if (names && all.last)
            name_last(all, cell);
    }
    return GW_OK;
}

static gw_status chamfer(gw_regions_plan *plan, gw_job *job, const gw_view *input,
                         const gw_view *output, const gw_view *nearest, bool last) {
    gw_mask mask;
    gw_operand operands[3] = {gw_mask_operand(plan, input, &mask),
                              {.given = *output, .dtype = GW_INT32, .written = true}};
    operands[0].given = *input;
    operands[0].given.swapped = false;
    if (nearest)
        operands[2] = (gw_operand){.given = *nearest, .dtype = GW_INT64, .written = true};
    chamfering all = {.last = last};
    GW_TRY(gw_walk_stage(plan, job, &plan->axes, operands, 3, 0, &all.walk));
    mask.data = operands[0].dense.data;
    all.distances = operands[1].dense.data;
    all.nearest = operands[2].dense.data;
    for (int64_t cell = 0; cell < all.walk.cells; cell++)
        all.distances[cell] = is_set(&mask, cell) ? UINT32_MAX : 0;
    for (int64_t cell = 0; cell < all.walk.cells && all.nearest; cell++)
        all.nearest[cell] = cell;
    for (int nth = 0; nth < 2; nth++) {
        GW_TRY(all.nearest ? sweep(job, all, nth, true) : sweep(job, all, nth, false));
        for (int i = 0; i < all.walk.earlier; i++)
            all.walk.steps[i] = gw_step_reversed(all.walk.steps[i]);
    }
    return gw_operands_finish(job, operands, 3);
}

gw_status gw_chamfer(gw_context *context, const gw_view *input, const gw_view *output,
                     const gw_view *nearest, bool last, const gw_regions_options *options,
                     const gw_call *call) {
    gw_regions_plan plan;
    gw_job job;
    int64_t sides = 0;
    GW_TRY(gw_regions_describe(context, input, options, &plan));
    GW_TRY(gw_regions_check(&plan, input, "output", output));
    if (nearest) {
        GW_TRY(gw_regions_check(&plan, input, "nearest", nearest));
        GW_TRY(gw_view_check_apart("nearest", nearest, output));
    }
    for (int i = 0; i < plan.axes.count; i++)
        sides += input->shape[plan.axes.index[i]];
    if (sides > INT32_MAX)
        return GW_FAIL(GW_ERROR_VALUE, "input has shape %s; its sides must add up to under 2^31",
                       gw_shape_text(input->ndim, input->shape).text);
    if (gw_view_count(input) == 0)
        return GW_OK;
    GW_TRY(gw_walk_begin(&plan, &job, call));
    const gw_status status = chamfer(&plan, &job, input, output, nearest, last);
    return gw_regions_release(&plan, gw_job_end(&job, status));
}

/* ---- Sorting cells by label ---- */

/* A counting sort. `starts` holds each label's next place meanwhile, one entry late. */
static void sort_cells(const gw_tally *tally, int64_t count, int64_t *starts, int64_t *cells) {
    memset(starts, 0, (tally->count + 1) * sizeof *starts);
    for (int64_t cell = 0; cell < count; cell++)
        starts[gw_row_of(tally, gw_label_at(tally, cell))]++;
    for (int64_t row = 1, sum = 0; row <= tally->count; row++) {
        const int64_t own = starts[row];
        starts[row] = sum;
        sum += own;
    }
    for (int64_t cell = 0; cell < count; cell++) {
        const int64_t row = gw_row_of(tally, gw_label_at(tally, cell));
        if (row)
            cells[starts[row]++] = cell;
    }
    starts[0] = 0;
}

static gw_status group(gw_regions_plan *plan, gw_job *job, const gw_view *labels, int64_t first,
                       const gw_view *starts, const gw_view *cells) {
    gw_operand operands[] = {{.given = *labels},
                             {.given = *starts, .dtype = GW_INT64, .written = true},
                             {.given = *cells, .dtype = GW_INT64, .written = true}};
    GW_TRY(gw_labels_operand(labels, operands));
    GW_TRY(gw_operands_stage(plan, job, operands, 3, 0));
    const gw_tally tally = {.labels = operands[0].dense.data,
                            .long_labels = operands[0].dtype == GW_INT64,
                            .rows = GW_ROWS_FROM_FIRST,
                            .first = first,
                            .count = starts->shape[0] - 1};
    sort_cells(&tally, gw_view_count(labels), operands[1].dense.data, operands[2].dense.data);
    return gw_operands_finish(job, operands, 3);
}

gw_status gw_group(gw_context *context, const gw_view *labels, int64_t first, const gw_view *starts,
                   const gw_view *cells, const gw_call *call) {
    gw_regions_plan plan;
    gw_job job;
    GW_TRY(gw_regions_describe(context, labels, NULL, &plan));
    GW_TRY(gw_view_check("labels", labels));
    GW_TRY(gw_view_check("starts", starts));
    const int64_t entries = gw_max(gw_view_count(starts), 1), count = gw_view_count(labels);
    GW_TRY(gw_view_check_output("starts", starts, 1, &entries));
    GW_TRY(gw_view_check_output("cells", cells, 1, &count));
    GW_TRY(gw_view_check_apart("starts", starts, labels));
    GW_TRY(gw_view_check_apart("cells", cells, labels));
    GW_TRY(gw_view_check_apart("cells", cells, starts));
    GW_TRY(gw_walk_begin(&plan, &job, call));
    const gw_status status = group(&plan, &job, labels, first, starts, cells);
    return gw_regions_release(&plan, gw_job_end(&job, status));
}
