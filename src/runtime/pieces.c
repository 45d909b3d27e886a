/* Cutting work into pieces, by halving one axis of a piece at a time. */
#include "runtime/pieces.h"

#include "runtime/context.h"
#include "runtime/host.h"

/* What a piece moves to and from a GPU: about 3 ms, short beside the whole and long beside a wait.
 */
static const double OVERLAPPED_BYTES = 128 << 20;

/* Halving an axis leaves half of a piece plus half of its halo. An axis is halved while the share
 * that it keeps is no more than these: to overlap transfers, to fit the memory, and as a last
 * resort. */
static const double KEPT_FOR_OVERLAP = 0.56, KEPT_TO_FIT = 0.65, KEPT_AT_MOST = 0.85;

static const int64_t MOST_PIECES = 1 << 20;

typedef struct cutting {
    int64_t step[GW_MAX_AXES];
    int64_t count, most_read, most_made;
    double moved_bytes, held_bytes;
} cutting;

static int64_t cells_of(int ndim, const gw_region *region) {
    int64_t cells = 1;
    for (int axis = 0; axis < ndim; axis++)
        cells *= region->shape[axis];
    return cells;
}

gw_view gw_view_region(const gw_view *view, const gw_region *region) {
    gw_view part = *view;
    for (int axis = 0; axis < view->ndim; axis++) {
        part.data = (char *)part.data + region->start[axis] * view->strides[axis];
        part.shape[axis] = region->shape[axis];
    }
    return part;
}

gw_piece gw_piece_at(const gw_piecework *work, const int64_t *step, int64_t index) {
    gw_piece piece = {0};
    for (int axis = work->ndim - 1; axis >= 0; axis--) {
        const int64_t along = gw_divide_up(work->shape[axis], step[axis]);
        piece.kept.start[axis] = index % along * step[axis];
        piece.kept.shape[axis] = gw_min(step[axis], work->shape[axis] - piece.kept.start[axis]);
        index /= along;
    }
    piece.made = piece.read = piece.kept;
    if (work->place)
        work->place(work->operation, step, &piece);
    return piece;
}

void gw_piece_place_window(const gw_view *input, const int64_t *output_shape, const gw_reach *reach,
                           const int64_t *step, gw_piece *piece) {
    for (int axis = 0; axis < input->ndim; axis++) {
        const int64_t size = input->shape[axis];
        const int64_t window = gw_min(reach[axis].before + step[axis] + reach[axis].after, size);
        const int64_t first = piece->kept.start[axis] - reach[axis].before;
        const bool wraps = reach[axis].wraps && window < size;
        piece->read.start[axis] = piece->made.start[axis] =
            wraps ? first : gw_clamp(first, 0, size - window);
        piece->read.shape[axis] = window;
        piece->made.shape[axis] = window + output_shape[axis] - size;
    }
}

/* Two pieces are held at a time. */
static void measure(const gw_piecework *work, cutting *cut) {
    cut->count = 1;
    cut->most_read = cut->most_made = 0;
    for (int axis = 0; axis < work->ndim; axis++)
        cut->count *= gw_divide_up(work->shape[axis], cut->step[axis]);
    for (int64_t index = 0; index < cut->count; index++) {
        const gw_piece piece = gw_piece_at(work, cut->step, index);
        cut->most_read = gw_max(cut->most_read, cells_of(work->ndim, &piece.read));
        cut->most_made = gw_max(cut->most_made, cells_of(work->ndim, &piece.made));
    }
    cut->moved_bytes =
        (double)cut->most_read * work->input_bytes + (double)cut->most_made * work->output_bytes;
    cut->held_bytes = (double)gw_min(cut->count, 2) * cut->moved_bytes +
                      (double)cut->most_made * work->scratch_bytes;
}

/* Takes the slowest axis that leaves at most `share`, since its pieces lie together in memory. */
static bool halve(const gw_piecework *work, double share, cutting *cut) {
    for (int axis = 0; axis < work->ndim && 2 * cut->count <= MOST_PIECES; axis++) {
        cutting half = *cut;
        if (cut->step[axis] == 1)
            continue;
        half.step[axis] = gw_divide_up(cut->step[axis], 2);
        measure(work, &half);
        const double rounding = 2.0 * (double)half.step[axis] / (double)cut->step[axis];
        if (half.moved_bytes <= share * rounding * cut->moved_bytes &&
            half.moved_bytes < cut->moved_bytes) {
            *cut = half;
            return true;
        }
        if (share ==
            KEPT_FOR_OVERLAP) /* gathering scattered pieces costs more than overlap saves */
            break;
    }
    return false;
}

/* The CPU reads and writes whole arrays in place, so without a budget only scratch beyond a
 * cgroup's limit calls for pieces. The output counts too, as its pages may not be in use yet. */
static size_t room_under_cgroups(const gw_job *job, const gw_piecework *work) {
    double cells = 1;
    for (int axis = 0; axis < work->ndim; axis++)
        cells *= (double)work->shape[axis];
    const double output = cells * work->output_bytes;
    const double whole = fmin(output + cells * work->scratch_bytes, 0x1p62);
    if (work->scratch_bytes == 0 || gw_context_check_memory(job->context, (size_t)whole) == GW_OK)
        return SIZE_MAX;
    const double left = (double)gw_host_memory_left();
    return (size_t)fmax((left - output) / 2, left / 8);
}

gw_status gw_pieces_cut(const gw_job *job, const gw_view *like, const gw_piecework *work,
                        gw_pieces *pieces) {
    const bool gpu = job->device.kind == GW_DEVICE_CUDA;
    const size_t budget = job->context->options.memory_bytes;
    cutting cut = {0};
    pieces->count = 0;
    if (like->device.kind != GW_DEVICE_CPU || gw_view_count(like) == 0)
        return GW_OK;
    size_t room = budget ? budget : gpu ? SIZE_MAX : room_under_cgroups(job, work);
    if (!gpu && room == SIZE_MAX)
        return GW_OK;
    memcpy(cut.step, work->shape, work->ndim * sizeof *cut.step);
    measure(work, &cut);
    if ((gpu || budget) && cut.held_bytes > OVERLAPPED_BYTES)
        GW_TRY(gw_job_room(job, &room));
    while (gpu && !work->only_to_fit && cut.moved_bytes > OVERLAPPED_BYTES &&
           halve(work, KEPT_FOR_OVERLAP, &cut))
        continue;
    while (cut.held_bytes > (double)room &&
           (halve(work, KEPT_TO_FIT, &cut) || halve(work, KEPT_AT_MOST, &cut)))
        continue;
    if (cut.held_bytes > (double)room && !gpu && (work->scratch_bytes == 0 || !budget))
        return GW_OK; /* the CPU works on the whole in place, if it gets its scratch */
    if (cut.held_bytes > (double)room)
        return GW_FAIL(GW_ERROR_MEMORY, "even in pieces, the work needs %s of memory; %s %s",
                       gw_bytes_text(cut.held_bytes).text,
                       room == budget ? "the budget is"
                       : gpu          ? "the GPU has"
                                      : "the cgroup leaves",
                       gw_bytes_text((double)room).text);
    pieces->count = cut.count > 1 ? cut.count : 0;
    pieces->most_read = cut.most_read;
    pieces->most_made = cut.most_made;
    memcpy(pieces->step, cut.step, sizeof cut.step);
    return GW_OK;
}

size_t gw_pieces_bytes(const gw_pieces *pieces) {
    size_t bytes = 0;
    for (int i = 0; i < 2 * GW_PIECE_INPUTS; i++)
        bytes += pieces->input[i % 2][i / 2].bytes;
    for (int i = 0; i < 2 * GW_PIECE_OUTPUTS; i++)
        bytes += pieces->output[i % 2][i / 2].bytes;
    return bytes;
}

void gw_pieces_release(gw_pieces *pieces) {
    for (int i = 0; i < 2 * GW_PIECE_INPUTS; i++)
        gw_buffer_release(&pieces->input[i % 2][i / 2]);
    for (int i = 0; i < 2 * GW_PIECE_OUTPUTS; i++)
        gw_buffer_release(&pieces->output[i % 2][i / 2]);
}
