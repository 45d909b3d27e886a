/* Sampling at a host map's points in pieces. A box of the points reads the box around their
 * coordinates. Cutting tries many boxes, so the map is scanned once, for the bounds of blocks. */
#include "sample/sampler.h"

#include <stdlib.h>

enum {
    MOST_BLOCKS = 1 << 15
};

typedef double bounds[3][2];

/* Its arrays have the layers' axes first, and then one for each coordinate. */
typedef struct mapping {
    gw_sampler sampler; /* of the piece at work, with buffers of its own */
    gw_view coords;
    gw_stack points;
    int reach;
    int64_t side[3], count[3]; /* of the blocks */
    bounds *blocks;
    bool *scanned; /* a piece with all of the points needs no scan */
} mapping;

static void clear(bounds box) {
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        box[axis][0] = INFINITY;
        box[axis][1] = -INFINITY;
    }
}

static void widen(double ends[2], double low, double high) {
    ends[0] = low < ends[0] ? low : ends[0];
    ends[1] = high > ends[1] ? high : ends[1];
}

static bounds *block_at(const mapping *work, int64_t k, int64_t j, int64_t i) {
    return &work->blocks[(k * work->count[GW_Y] + j) * work->count[GW_X] + i];
}

static void scan_row(const mapping *work, int64_t coordinate, int64_t z, int64_t y) {
    const gw_stack *points = &work->points;
    const char *at = gw_stack_layer(points, coordinate) + gw_stack_offset(points, z, y, 0);
    bounds *block = block_at(work, z / work->side[GW_Z], y / work->side[GW_Y], 0);
    for (int64_t x = 0; x < points->size[GW_X]; block++) {
        double *ends = (*block)[3 - points->layers + coordinate];
        const int64_t end = gw_min(x + work->side[GW_X], points->size[GW_X]);
        for (; x < end; x++, at += points->stride[GW_X]) {
            const double position = gw_load_double(at, points->dtype, points->swapped);
            if (isfinite(position))
                widen(ends, position, position);
        }
    }
}

static void scan(const mapping *work) {
    for (int64_t i = 0; i < work->count[GW_Z] * work->count[GW_Y] * work->count[GW_X]; i++)
        clear(work->blocks[i]);
    for (int64_t coordinate = 0; coordinate < work->points.layers; coordinate++)
        for (int64_t z = 0; z < work->points.size[GW_Z]; z++)
            for (int64_t y = 0; y < work->points.size[GW_Y]; y++)
                scan_row(work, coordinate, z, y);
    *work->scanned = true;
}

static void find_bounds(const mapping *work, const gw_piece_box *kept, bounds found) {
    int64_t first[3], last[3];
    if (!*work->scanned)
        scan(work);
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        first[axis] = kept->start[axis] / work->side[axis];
        last[axis] = (kept->start[axis] + kept->size[axis] - 1) / work->side[axis];
    }
    clear(found);
    for (int64_t k = first[GW_Z]; k <= last[GW_Z]; k++)
        for (int64_t j = first[GW_Y]; j <= last[GW_Y]; j++)
            for (int64_t i = first[GW_X]; i <= last[GW_X]; i++)
                for (int axis = GW_Z; axis <= GW_X; axis++)
                    widen(found[axis], (*block_at(work, k, j, i))[axis][0],
                          (*block_at(work, k, j, i))[axis][1]);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        if (found[axis][0] > found[axis][1]) /* every point gives the fill value */
            found[axis][0] = found[axis][1] = 0;
}

static void place_piece(const void *operation, const int64_t *step, gw_piece *piece) {
    const mapping *work = operation;
    const gw_piece_box kept = gw_sampler_box(&work->sampler, &piece->kept);
    bounds found = {{-INFINITY, INFINITY}, {-INFINITY, INFINITY}, {-INFINITY, INFINITY}};
    (void)step;
    if (memcmp(kept.size, work->points.size, sizeof kept.size) != 0)
        find_bounds(work, &kept, found);
    gw_sampler_cover(&work->sampler, found, work->reach, &piece->read);
}

static gw_status run_piece(gw_job *job, void *operation, const gw_piece *piece,
                           const gw_piece_arrays *arrays) {
    mapping *work = operation;
    gw_sampler *sampler = &work->sampler;
    const gw_piece_box read = gw_sampler_box(sampler, &piece->read);
    gw_region region = {.shape = {sampler->axes.count}};
    for (int i = 0; i < sampler->axes.count; i++) {
        region.start[1 + i] = piece->kept.start[sampler->axes.index[i]];
        region.shape[1 + i] = piece->kept.shape[sampler->axes.index[i]];
    }
    for (int axis = GW_Z; axis <= GW_X; axis++) {
        sampler->work.map.shift[axis] = -(double)read.start[axis];
        sampler->work.map.scaled |= read.start[axis] != 0;
    }
    const gw_view coords = gw_view_region(&work->coords, &region);
    GW_TRY(gw_sampler_stage(job, sampler, arrays->input));
    return gw_sampler_points(job, sampler, &coords, NULL, arrays->output);
}

/* The view with its axes of layers first. */
static gw_view layers_first(const gw_view *input, const gw_axes *axes) {
    gw_view strides = *input, ordered = *input;
    memcpy(strides.shape, input->strides, sizeof strides.shape);
    memcpy(ordered.shape, gw_layers_shape(input, axes).shape, sizeof ordered.shape);
    memcpy(ordered.strides, gw_layers_shape(&strides, axes).shape, sizeof ordered.strides);
    for (int i = 0, to = input->ndim - axes->count; i < axes->count; i++, to++) {
        ordered.shape[to] = input->shape[axes->index[i]];
        ordered.strides[to] = input->strides[axes->index[i]];
    }
    return ordered;
}

/* The view with axes of one cell at its end, up to `ndim`. */
static gw_view lengthened(gw_view view, int ndim) {
    for (; view.ndim < ndim; view.ndim++) {
        view.shape[view.ndim] = 1;
        view.strides[view.ndim] = 0;
    }
    return view;
}

/* Halves the blocks' longest side while there may be more of them. */
static int64_t count_blocks(mapping *work) {
    int64_t blocks = 1;
    memcpy(work->side, work->points.size, sizeof work->side);
    for (;; blocks *= 2) {
        int longest = GW_Z;
        for (int axis = GW_Z; axis <= GW_X; axis++) {
            work->count[axis] = gw_divide_up(work->points.size[axis], work->side[axis]);
            longest = work->side[axis] > work->side[longest] ? axis : longest;
        }
        if (blocks == MOST_BLOCKS || work->side[longest] <= 4)
            return blocks;
        work->side[longest] = gw_divide_up(work->side[longest], 2);
    }
}

gw_status gw_points_in_pieces(gw_job *job, const gw_sampler *whole, const gw_view *input,
                              const gw_view *coords, const gw_view *output, bool *done) {
    const int dims = whole->axes.count;
    const bool on_gpu = job->device.kind == GW_DEVICE_CUDA;
    /* The CPU reads the cells themselves in place. */
    *done = input->device.kind == GW_DEVICE_CPU && coords->device.kind == GW_DEVICE_CPU &&
            coords->ndim <= 1 + dims && (on_gpu || gw_needs_prefilter(&whole->work));
    if (!*done)
        return GW_OK;
    const gw_piece_arrays arrays = {.input = {layers_first(input, &whole->axes)},
                                    .output = {lengthened(*output, input->ndim)}};
    bool scanned = false;
    mapping operation = {.coords = lengthened(*coords, 1 + dims), .scanned = &scanned};
    gw_piecework work = gw_sampler_piecework(whole, &arrays, &operation.sampler, &operation.reach);
    gw_axes of_points = {.count = dims};
    operation.sampler.like = *arrays.input;
    for (int i = 0; i < dims; i++) {
        operation.sampler.axes.index[i] = input->ndim - dims + i;
        of_points.index[i] = 1 + i;
    }
    operation.points = gw_stack_from_view(&operation.coords, &of_points);
    operation.blocks = malloc(count_blocks(&operation) * sizeof(bounds));
    if (!operation.blocks)
        return GW_FAIL(GW_ERROR_MEMORY, "out of memory for the bounds of a map");
    work.operation = &operation;
    work.scratch_bytes += on_gpu ? dims * gw_element_size(coords->dtype) : 0;
    work.only_to_fit = true;
    work.place = place_piece;
    work.run = run_piece;
    /* Scattered points have no small pieces, but the whole may fit, with its layers in batches. */
    gw_pieces pieces = {0};
    *done = gw_pieces_cut(job, arrays.input, &work, &pieces) == GW_OK && pieces.count > 0;
    const gw_status status = *done ? gw_pieces_run(job, &work, &pieces, &arrays) : GW_OK;
    gw_pieces_release(&pieces);
    gw_sampler_release(&operation.sampler);
    free(operation.blocks);
    return status;
}
