/* What the operations on regions share: options, checks, memory and staging. */
#include "regions/plan.h"

#include <stdlib.h>

/* Keeps every size in bytes far from overflow. No machine holds so many. */
static const int64_t MOST_CELLS = (int64_t)1 << 48;
/* Keeps the square of a ratio of spacings, times that of any length, finite. */
static const double SPACING_LIMIT = 1e60;
/* Asking how much memory is free takes about 0.1 ms. */
static const int64_t UNCHECKED_BYTES = 16 << 20;

/* Sorts the axes, since the order of the labels is the array's. */
static gw_status read_axes(const gw_regions_options *options, gw_regions_plan *plan) {
    gw_axes given;
    const int most = options->structure ? GW_MAX_AXES : GW_MAX_SPATIAL_AXES;
    GW_TRY(gw_axes_resolve(&options->axes, plan->like.ndim, (int)gw_min(plan->like.ndim, most),
                           &given));
    plan->axes.count = given.count;
    const double first = options->spacing[0] != 0 ? options->spacing[0] : 1;
    for (int i = 0; i < given.count; i++) {
        int place = 0;
        for (int other = 0; other < given.count; other++)
            place += other != i && (given.index[other] < given.index[i]) != options->fortran_order;
        const double spacing = options->spacing[i] != 0 ? options->spacing[i] : first;
        if (!(spacing >= 1 / SPACING_LIMIT && spacing <= SPACING_LIMIT))
            return GW_FAIL(GW_ERROR_VALUE, "spacing holds %g; each must be from %g to %g", spacing,
                           1 / SPACING_LIMIT, SPACING_LIMIT);
        plan->axes.index[place] = given.index[i];
        plan->given_as[place] = i;
        plan->spacing[place] = spacing;
    }
    return GW_OK;
}

/* The axes along which a cell of a structure is off its middle, as bits; -1 if by over one. */
static int axes_off_middle(int64_t cell, int ndim, const int64_t *shape) {
    int off = 0;
    for (int axis = (int)gw_min(ndim, GW_MAX_AXES) - 1; axis >= 0; cell /= shape[axis--]) {
        const int64_t step = cell % shape[axis] - shape[axis] / 2;
        off |= step == 0 ? 0 : llabs(step) == 1 && shape[axis] > 2 ? 1 << axis : -1;
    }
    return off;
}

int gw_connectivity_of(const double *cells, const int64_t *shape, gw_axes *axes) {
    int64_t count = 1;
    int used = 0, connectivity = 0;
    for (int axis = 0; axis < axes->count; axis++)
        count *= shape[axis];
    for (int64_t cell = 0; cell < count; cell++) {
        const int off = cells[cell] != 0 ? axes_off_middle(cell, axes->count, shape) : 0;
        used |= off;
        connectivity = (int)gw_max(connectivity, __builtin_popcount(off));
    }
    for (int64_t cell = 0; cell < count && used > 0; cell++) {
        const int off = axes_off_middle(cell, axes->count, shape);
        if (cells[cell] == 0 && off != 0 && !(off & ~used) &&
            __builtin_popcount(off) <= connectivity)
            return 0;
    }
    if (used <= 0)
        return 0;
    const gw_axes all = *axes;
    axes->count = 0;
    for (int i = 0; i < all.count; i++)
        if (used >> i & 1)
            axes->index[axes->count++] = all.index[i];
    return connectivity;
}

/* Axes without links become layers only if they come first, which keeps the order of labels. */
static gw_status read_structure(const gw_view *structure, gw_regions_plan *plan) {
    const int ndim = plan->axes.count;
    static const int64_t SIDES[GW_MAX_AXES] = {3, 3, 3, 3, 3, 3, 3, 3};
    double *cells;
    GW_TRY(gw_view_check_shape("structure", structure, ndim, SIDES));
    for (int i = 0; i < ndim; i++)
        if (plan->given_as[i] != i)
            return GW_FAIL(GW_ERROR_VALUE, "axes are not in order; with a structure they must be");
    GW_TRY(gw_view_read_doubles(plan->context, "structure", structure, NULL, &cells));
    gw_axes linked = plan->axes;
    plan->has_structure = true;
    plan->connectivity = gw_connectivity_of(cells, SIDES, &linked);
    if (plan->connectivity && linked.index[0] == plan->axes.index[ndim - linked.count])
        plan->axes = linked;
    else
        plan->connectivity = 0;
    for (int64_t cell = 0; cell < gw_view_count(structure); cell++)
        plan->links[cell / 8] |= (cells[cell] != 0) << cell % 8;
    free(cells);
    return GW_OK;
}

gw_status gw_regions_describe(gw_context *context, const gw_view *like,
                              const gw_regions_options *options, gw_regions_plan *plan) {
    gw_regions_options full;
    GW_REQUIRE(context);
    GW_TRY(gw_options_read("options", options, &full, sizeof full));
    GW_TRY(gw_view_check_form("input", like));
    if (gw_view_count(like) > MOST_CELLS)
        return GW_FAIL(GW_ERROR_MEMORY, "the input has shape %s; no memory holds its regions",
                       gw_shape_text(like->ndim, like->shape).text);
    *plan = (gw_regions_plan){.context = context,
                              .like = *like,
                              .spacing = {1, 1, 1},
                              .from_corner = full.from_corner,
                              .connectivity = full.connectivity ? full.connectivity : 1};
    GW_TRY(read_axes(&full, plan));
    if (full.structure)
        return read_structure(full.structure, plan);
    const int most = (int)gw_max(plan->axes.count, 1);
    if (plan->connectivity < 1 || plan->connectivity > most)
        return GW_FAIL(GW_ERROR_VALUE,
                       "connectivity is %d; it must be from 1 to the number of axes, %d",
                       plan->connectivity, most);
    return GW_OK;
}

gw_status gw_regions_check(const gw_regions_plan *plan, const gw_view *input, const char *name,
                           const gw_view *output) {
    GW_REQUIRE(plan);
    GW_TRY(gw_view_check_like("input", input, &plan->like));
    GW_TRY(gw_view_check_output(name, output, input->ndim, input->shape));
    return gw_view_check_apart(name, output, input);
}

gw_device gw_regions_device(const gw_regions_plan *plan, double cell_seconds, int moved_bytes,
                            int held_bytes) {
    const double cells = (double)gw_view_count(&plan->like);
    const int bytes = gw_element_size(plan->like.dtype);
    const gw_cost cost = {.cpu_seconds = cells * cell_seconds,
                          .gpu_seconds = cells * cell_seconds / 100,
                          .moved_bytes = cells * (bytes + moved_bytes),
                          .held_bytes = cells * (bytes + held_bytes)};
    return gw_device_choose(plan->context, &plan->like, cost);
}

gw_status gw_regions_begin(const gw_regions_plan *plan, gw_job *job, double cell_seconds,
                           int moved_bytes, int held_bytes, const gw_call *call) {
    return gw_job_begin(job, plan->context,
                        gw_regions_device(plan, cell_seconds, moved_bytes, held_bytes), call);
}

gw_view gw_layers_first(const gw_regions_plan *plan, const gw_view *view) {
    gw_view turned = *view;
    for (int axis = 0, layered = 0; axis < view->ndim; axis++) {
        int nth = 0;
        while (nth < plan->axes.count && plan->axes.index[nth] != axis)
            nth++;
        const int place = nth < plan->axes.count ? view->ndim - plan->axes.count + nth : layered++;
        turned.shape[place] = view->shape[axis];
        turned.strides[place] = view->strides[axis];
    }
    return turned;
}

gw_operand gw_mask_operand(const gw_regions_plan *plan, const gw_view *input, gw_mask *mask) {
    gw_operand operand = {.given = gw_layers_first(plan, input), .dtype = input->dtype};
    const int bytes = gw_element_size(input->dtype);
    const uint64_t sign = (uint64_t)0x80 << (input->swapped ? 0 : 8 * (bytes - 1));
    *mask = (gw_mask){.bytes = bytes,
                      .significant = gw_dtype_is_float(input->dtype) ? ~sign : UINT64_MAX,
                      .axes = (int)gw_max(plan->axes.count, 1),
                      .size = {1, 1, 1}};
    for (int i = (int)gw_max(plan->axes.count - 3, 0); i < plan->axes.count; i++)
        mask->size[3 - plan->axes.count + i] = input->shape[plan->axes.index[i]];
    mask->rows = gw_view_count(input) / mask->size[GW_X];
    operand.given.swapped = false; /* only the sign's place depends on it */
    return operand;
}

gw_status gw_labels_operand(const gw_view *labels, gw_operand *operand) {
    if (gw_dtype_is_float(labels->dtype))
        return GW_FAIL(GW_ERROR_TYPE, "labels is %s; it must hold integers",
                       gw_dtype_name(labels->dtype));
    const bool is_long = labels->dtype != GW_INT32 && gw_element_size(labels->dtype) >= 4;
    *operand = (gw_operand){.given = *labels, .dtype = is_long ? GW_INT64 : GW_INT32};
    return GW_OK;
}

/* 0 if the operand needs no twin. */
static int64_t twin_bytes(const gw_job *job, const gw_operand *operand) {
    const gw_view *view = &operand->given;
    if (!view->dtype ||
        (view->dtype == operand->dtype && !view->swapped && gw_view_is_dense(view) &&
         gw_view_is_aligned(view) && gw_device_equal(view->device, job->device)))
        return 0;
    return gw_view_count(view) * gw_element_size(operand->dtype);
}

/* Frees what the plan holds if it has to grow, so that all the room counts. */
static gw_status check_room(gw_regions_plan *plan, const gw_job *job, const gw_operand *operands,
                            int count, int64_t bytes) {
    const size_t budget = gw_context_memory_bytes(plan->context);
    bool grows = (size_t)bytes > plan->workspace.bytes;
    for (int i = 0; i < count; i++) {
        grows |= (size_t)twin_bytes(job, &operands[i]) > plan->twins[i].bytes;
        bytes += twin_bytes(job, &operands[i]);
    }
    size_t room = budget ? budget : SIZE_MAX;
    if (grows && bytes > UNCHECKED_BYTES) {
        (void)gw_regions_release(plan, GW_OK);
        GW_TRY(gw_job_room(job, &room));
        const size_t available = job->device.kind == GW_DEVICE_CPU ? gw_memory_available() : room;
        room = available < room ? available : room;
    }
    if ((size_t)bytes > room)
        return GW_FAIL(GW_ERROR_MEMORY,
                       "regions cannot be worked on in pieces: this needs %s of %s memory at once, "
                       "and %s %s",
                       gw_bytes_text((double)bytes).text,
                       job->device.kind == GW_DEVICE_CPU ? "host" : "GPU",
                       room == budget ? "the budget is" : "there is room for",
                       gw_bytes_text((double)room).text);
    return GW_OK;
}

gw_status gw_operands_stage(gw_regions_plan *plan, gw_job *job, gw_operand *operands, int count,
                            int64_t workspace_bytes) {
    GW_TRY(check_room(plan, job, operands, count, workspace_bytes));
    GW_TRY(gw_buffer_reserve(job, &plan->workspace, workspace_bytes, 1));
    job->progress_to = 0;
    for (int i = 0; i < count; i++) {
        gw_operand *operand = &operands[i];
        const gw_view *given = &operand->given;
        const int64_t bytes = twin_bytes(job, operand);
        operand->dense = *given;
        if (bytes == 0)
            continue;
        GW_TRY(gw_buffer_reserve(job, &plan->twins[i], bytes, 1));
        operand->dense =
            gw_view_dense(plan->twins[i].data, operand->dtype, given->ndim, given->shape);
        operand->dense.device = job->device;
        if (!operand->written || operand->read_first)
            GW_TRY(gw_job_copy(job, given, &operand->dense));
    }
    job->progress_to = 1;
    return GW_OK;
}

gw_status gw_operands_finish(gw_job *job, const gw_operand *operands, int count) {
    job->progress_from = job->progress_to = 1;
    for (int i = 0; i < count; i++)
        if (operands[i].written && operands[i].dense.data != operands[i].given.data)
            GW_TRY(gw_job_copy(job, &operands[i].dense, &operands[i].given));
    return GW_OK;
}

gw_status gw_regions_release(gw_regions_plan *plan, gw_status status) {
    gw_buffer_release(&plan->workspace);
    gw_buffer_release(&plan->runs);
    for (int i = 0; i < GW_MOST_OPERANDS; i++)
        gw_buffer_release(&plan->twins[i]);
    return status;
}

gw_status gw_regions_plan_create(gw_context *context, const gw_view *like,
                                 const gw_regions_options *options, gw_regions_plan **plan) {
    gw_regions_plan described;
    GW_REQUIRE(plan);
    *plan = NULL;
    GW_TRY(gw_regions_describe(context, like, options, &described));
    *plan = malloc(sizeof **plan);
    if (!*plan)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for a plan of regions");
    **plan = described;
    return GW_OK;
}

void gw_regions_plan_destroy(gw_regions_plan *plan) {
    if (plan)
        (void)gw_regions_release(plan, GW_OK);
    free(plan);
}

size_t gw_regions_plan_workspace_bytes(const gw_regions_plan *plan) {
    size_t bytes = plan->workspace.bytes + plan->runs.bytes;
    for (int i = 0; i < GW_MOST_OPERANDS; i++)
        bytes += plan->twins[i].bytes;
    return bytes;
}
