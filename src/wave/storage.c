/* Where a simulation's arrays lie: their layout, their size, and views of them. */
#include "runtime/context.h"
#include "wave/simulation.h"

#include <unistd.h>

enum {
    /* Addresses a multiple of this apart fall on few of a cache's sets. */
    CLASHING_BYTES = 1024,
    /* Puts the three arrays out of step, or a store to one stalls loads from the others. */
    STAGGER_BYTES = 1280
};

static int64_t cell_bytes(const gw_wave_simulation *wave) {
    return (int64_t)gw_dtype_size(wave->grid.dtype);
}

static int64_t without_clash(const gw_wave_simulation *wave, int64_t cells) {
    const bool clashes = cells * cell_bytes(wave) % CLASHING_BYTES == 0;
    return cells + (clashes ? wave->backend->row_bytes / cell_bytes(wave) : 0);
}

/* A row's cells, rounded up as far as the back end likes and little memory allows. */
static int64_t aligned(const gw_wave_simulation *wave, int64_t cells) {
    int64_t bytes = wave->backend->row_bytes;
    while (bytes > wave->backend->vector_bytes &&
           gw_round_up(cells, bytes / cell_bytes(wave)) > cells + cells / 16)
        bytes /= 2;
    return gw_round_up(cells, bytes / cell_bytes(wave));
}

void gw_wave_lay_out(gw_wave_simulation *wave) {
    gw_wave_grid *grid = &wave->grid;
    const int lanes = (int)(wave->backend->vector_bytes / cell_bytes(wave));
    /* The zeros after one row or plane are also those before the next. */
    const int64_t rows = grid->ndim == 3 ? grid->size[GW_Y] + grid->reach : 1;
    grid->width = (int)gw_round_up(grid->size[GW_X], lanes);
    grid->pitch = without_clash(wave, aligned(wave, grid->size[GW_X] + grid->reach));
    grid->plane = without_clash(wave, rows * grid->pitch);
    for (int axis = 0; axis < 3; axis++) {
        const int whole = axis == GW_X ? lanes : 1;
        const int after = (grid->size[axis] - grid->layer[axis][1]) / whole * whole;
        const int end = (int)gw_round_up(grid->size[axis], whole);
        grid->slab[axis][0].size = (int)gw_round_up(grid->layer[axis][0], whole);
        grid->slab[axis][1].first = after;
        grid->slab[axis][1].size = grid->layer[axis][1] ? end - after : 0;
    }
}

/* ---- Sizes ---- */

/* Counts of cells are float64 until they are known to fit in memory, and exact from then on. */

/* Planes of an array. owned_of() gives those that this process owns, of one that has `count` from
 * the grid's plane `first` on. */
typedef struct plane_range {
    int64_t first, count;
} plane_range;

static plane_range owned_of(const gw_wave_grid *grid, int64_t first, int64_t count) {
    const int64_t from = gw_clamp(grid->owned[0] - first, 0, count);
    return (plane_range){from, gw_clamp(grid->owned[1] - first, 0, count) - from};
}

static plane_range slab_planes(const gw_wave_grid *grid, int axis, int side) {
    const gw_wave_slab *slab = &grid->slab[axis][side];
    return axis == GW_Z ? owned_of(grid, slab->first, slab->size)
                        : owned_of(grid, 0, grid->size[GW_Z]);
}

static plane_range model_planes(const gw_wave_grid *grid) {
    return owned_of(grid, grid->layer[GW_Z][0], grid->model[GW_Z]);
}

static double field_cells(const gw_wave_simulation *wave) {
    const int planes = wave->grid.owned[1] - wave->grid.owned[0] + 2 * wave->halo;
    /* A receiver reads whole rows of taps, also past the last row of a narrow grid. */
    return (double)planes * (double)wave->grid.plane + GW_WAVE_TAPS;
}

static double slab_plane_cells(const gw_wave_grid *grid, int axis, int side) {
    double size[3] = {1, grid->size[GW_Y], grid->width};
    size[axis] = grid->slab[axis][side].size;
    return GW_WAVE_MEMORIES * size[GW_Y] * size[GW_X];
}

static double model_plane_cells(const gw_wave_grid *grid) {
    return (double)grid->model[GW_Y] * grid->model[GW_X];
}

static double shot_bytes(const gw_wave_simulation *wave, const gw_wave_extent *extent) {
    const double taps = pow(GW_WAVE_TAPS, wave->grid.ndim);
    return (double)extent->sources * taps * (sizeof(gw_wave_term) + sizeof(int64_t)) +
           (double)extent->wavelets * (double)extent->steps * sizeof(double) +
           (double)extent->receivers *
               (double)(extent->records * cell_bytes(wave) + (int64_t)sizeof(gw_wave_receiver));
}

double gw_wave_memory(const gw_wave_simulation *wave, const gw_wave_extent *extent) {
    const gw_wave_grid *grid = &wave->grid;
    double cells = 3 * field_cells(wave) + __builtin_popcount(wave->maps) *
                                               (double)model_planes(grid).count *
                                               model_plane_cells(grid);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        for (int side = 0; side < 2; side++)
            cells +=
                (double)slab_planes(grid, axis, side).count * slab_plane_cells(grid, axis, side);
    return cells * (double)cell_bytes(wave) + shot_bytes(wave, extent);
}

gw_status gw_wave_check_memory(const gw_wave_simulation *wave, const gw_job *job,
                               const gw_wave_extent *extent) {
    const size_t budget = job->context->options.memory_bytes;
    const char *limit = "this machine has";
    size_t room = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    if (job->device.kind == GW_DEVICE_CUDA) {
        GW_TRY(gw_cuda_free_bytes(&room));
        if (wave->factor.data) /* a later shot: the grid is there already */
            room += (size_t)(gw_wave_memory(wave, extent) - shot_bytes(wave, extent));
        limit = "the GPU's free memory is";
    }
    if (budget && budget < room) {
        room = budget;
        limit = "the memory budget is";
    }
    const double needed = gw_wave_memory(wave, extent);
    const bool new_on_host = job->device.kind == GW_DEVICE_CPU && !wave->factor.data;
    if (needed <= (double)room)
        return new_on_host ? gw_context_check_memory(job->context, (size_t)needed) : GW_OK;
    int64_t shape[3];
    gw_wave_shape(wave->grid.ndim, wave->grid.size, shape);
    return GW_FAIL(GW_ERROR_MEMORY,
                   "a %s grid of %s cells with %lld receivers over %lld steps needs %.4g GiB of "
                   "memory; %s %.4g GiB",
                   gw_dtype_name(wave->grid.dtype), gw_shape_text(wave->grid.ndim, shape).text,
                   (long long)extent->receivers, (long long)extent->steps, needed / 0x1p30, limit,
                   (double)room / 0x1p30);
}

/* ---- Allocating ---- */

/* `*origin` is where the array's plane 0 would lie. */
static gw_status reserve(const gw_wave_simulation *wave, const gw_job *job, gw_buffer *buffer,
                         plane_range planes, double plane_cells, void **origin) {
    const int64_t plane_bytes = (int64_t)plane_cells * cell_bytes(wave);
    GW_TRY(gw_buffer_reserve(job, buffer, planes.count, plane_bytes));
    *origin = gw_wave_moved(buffer->data, -planes.first * plane_bytes);
    return GW_OK;
}

static gw_status reserve_field(const gw_wave_simulation *wave, const gw_job *job, gw_buffer *buffer,
                               int nth, void **origin) {
    const int64_t stagger = nth * STAGGER_BYTES / cell_bytes(wave);
    const int64_t lead = (wave->halo - wave->grid.owned[0]) * wave->grid.plane + stagger;
    GW_TRY(gw_buffer_reserve(job, buffer, (int64_t)field_cells(wave) + stagger, cell_bytes(wave)));
    *origin = gw_wave_moved(buffer->data, lead * cell_bytes(wave));
    return GW_OK;
}

/* A host model's copy on the GPU is gone before the fields are allocated. A rank whose planes all
 * lie in a layer reads the model's nearest. */
static gw_status set_factors(gw_wave_simulation *wave, gw_job *job, const gw_view *velocity) {
    const plane_range owned = model_planes(&wave->grid);
    const int64_t first = gw_min(owned.first, velocity->shape[0] - 1);
    const gw_view needed = gw_view_planes(velocity, first, gw_max(owned.count, 1));
    gw_buffer copy = {0};
    gw_view staged;
    GW_TRY(reserve_field(wave, job, &wave->factor, 2, &wave->grid.factor));
    GW_TRY(wave->backend->zero(job, wave->factor.data, wave->factor.bytes));
    gw_status status = gw_stage_input(job, &needed, &copy, &staged);
    if (status == GW_OK) {
        const gw_view whole = gw_view_planes(&staged, -first, velocity->shape[0]);
        const gw_stack stack = gw_wave_stack(&whole);
        status = wave->backend->fill(job, &wave->grid, &stack,
                                     wave->velocity_unit * wave->step / wave->unit);
    }
    if (status == GW_OK)
        status = gw_device_synchronize(job->device, &job->call);
    gw_buffer_release(&copy);
    return status;
}

gw_status gw_wave_allocate(gw_wave_simulation *wave, gw_job *job, const gw_view *velocity) {
    gw_wave_grid *grid = &wave->grid;
    GW_TRY(set_factors(wave, job, velocity));
    for (int i = 0; i < 2; i++)
        GW_TRY(reserve_field(wave, job, &wave->field[i], i, &grid->field[i]));
    for (int axis = 0; axis < 3; axis++)
        for (int side = 0; side < 2; side++)
            GW_TRY(reserve(wave, job, &wave->state[axis][side], slab_planes(grid, axis, side),
                           slab_plane_cells(grid, axis, side), &grid->slab[axis][side].state));
    if (wave->maps & GW_WAVE_PEAK)
        GW_TRY(reserve(wave, job, &wave->peak, model_planes(grid), model_plane_cells(grid),
                       &grid->peak));
    if (wave->maps & GW_WAVE_RMS)
        GW_TRY(reserve(wave, job, &wave->rms, model_planes(grid), model_plane_cells(grid),
                       &grid->rms));
    GW_TRY(gw_buffer_reserve(job, &wave->flag, 1, sizeof *grid->not_finite));
    grid->not_finite = wave->flag.data;
    return GW_OK;
}

enum {
    CHANGING_BUFFERS = 11
};

static gw_buffer *changing_buffer(gw_wave_simulation *wave, int index) {
    gw_buffer *others[] = {&wave->field[0], &wave->field[1], &wave->peak, &wave->rms, &wave->flag};
    return index < 6 ? &wave->state[index / 2][index % 2] : others[index - 6];
}

void gw_wave_release(gw_wave_simulation *wave) {
    gw_buffer_release(&wave->factor);
    gw_halo_release(&wave->exchange);
    for (int i = 0; i < CHANGING_BUFFERS; i++)
        gw_buffer_release(changing_buffer(wave, i));
}

gw_status gw_wave_clear(gw_wave_simulation *wave, gw_job *job) {
    if (wave->cleared)
        return GW_OK;
    for (int i = 0; i < CHANGING_BUFFERS; i++) {
        const gw_buffer *buffer = changing_buffer(wave, i);
        if (buffer->data)
            GW_TRY(wave->backend->zero(job, buffer->data, buffer->bytes));
    }
    const size_t first_record = wave->shot.extent.receivers * cell_bytes(wave);
    GW_TRY(wave->backend->zero(job, wave->shot.records.data, first_record));
    wave->cleared = true;
    return GW_OK;
}

/* ---- Views ---- */

gw_stack gw_wave_stack(const gw_view *model) {
    const gw_axes axes = {model->ndim, {0, 1, 2}};
    gw_stack stack = gw_stack_from_view(model, &axes);
    if (model->ndim == 2) {
        stack.size[GW_Z] = stack.size[GW_Y];
        stack.stride[GW_Z] = stack.stride[GW_Y];
        stack.size[GW_Y] = 1;
    }
    return stack;
}

static gw_view view_at(const gw_wave_simulation *wave, void *data, int64_t cell, int ndim,
                       const int64_t *shape) {
    gw_view view =
        gw_view_dense(gw_wave_moved(data, cell * cell_bytes(wave)), wave->grid.dtype, ndim, shape);
    view.device = wave->device;
    return view;
}

gw_view gw_wave_field_view(const gw_wave_simulation *wave, int64_t step, bool with_layers) {
    const gw_wave_grid *grid = &wave->grid;
    int64_t shape[3];
    gw_wave_shape(grid->ndim, with_layers ? grid->size : grid->model, shape);
    gw_view view = view_at(wave, grid->field[step % 2], with_layers ? 0 : gw_wave_model_cell(grid),
                           grid->ndim, shape);
    view.strides[0] = grid->plane * cell_bytes(wave);
    if (grid->ndim == 3)
        view.strides[1] = grid->pitch * cell_bytes(wave);
    return view;
}

gw_view gw_wave_slab_view(const gw_wave_simulation *wave, int axis, int side) {
    const gw_wave_grid *grid = &wave->grid;
    int first[3] = {0}, size[3] = {grid->size[GW_Z], grid->size[GW_Y], grid->size[GW_X]};
    size[axis] = grid->layer[axis][side];
    first[axis] = side ? grid->size[axis] - size[axis] : 0;
    const int64_t shape[] = {size[GW_Z], size[GW_Y], GW_WAVE_MEMORIES,
                             gw_wave_slab_width(grid, axis, side)};
    const int64_t cell = gw_wave_slab_cell(grid, axis, side, first[GW_Z], first[GW_Y], first[GW_X]);
    gw_view view = view_at(wave, grid->slab[axis][side].state, cell, 4, shape);
    view.shape[3] = size[GW_X];
    return view;
}

gw_view gw_wave_map_view(const gw_wave_simulation *wave, gw_wave_map_kind kind) {
    const gw_wave_grid *grid = &wave->grid;
    int64_t shape[3];
    gw_wave_shape(grid->ndim, grid->model, shape);
    return view_at(wave, kind == GW_WAVE_PEAK ? grid->peak : grid->rms, 0, grid->ndim, shape);
}

gw_view gw_wave_records_view(const gw_wave_simulation *wave, int64_t steps_done) {
    const gw_wave_points *points = &wave->shot.points;
    const int64_t shape[] = {steps_done / points->record_every + 1, points->receivers};
    return view_at(wave, points->records, 0, 2, shape);
}
