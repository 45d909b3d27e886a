/* A simulation's arrays. One table lists them, and their memory, their allocation, what a rank
 * holds of them and what a checkpoint stores all follow from it. */
#include "runtime/context.h"
#include "system/memory.h"
#include "wave/simulation.h"

enum {
    /* Addresses a multiple of this apart fall on few of a cache's sets. */
    CLASHING_BYTES = 1024,
    /* Puts the three arrays out of step, or a store to one stalls loads from the others. */
    STAGGER_BYTES = 1280,
    PAGE_BYTES = 4096 /* each array starts on one, before its stagger */
};

static int64_t without_clash(const gw_wave_simulation *wave, int64_t cells) {
    const bool clashes = cells * gw_wave_cell_bytes(wave) % CLASHING_BYTES == 0;
    return cells + (clashes ? wave->backend->row_bytes / gw_wave_cell_bytes(wave) : 0);
}

/* A row's cells, rounded up as far as the back end likes and little memory allows. */
static int64_t aligned(const gw_wave_simulation *wave, int64_t cells) {
    int64_t bytes = wave->backend->row_bytes;
    while (bytes > wave->backend->vector_bytes &&
           gw_round_up(cells, bytes / gw_wave_cell_bytes(wave)) > cells + cells / 16)
        bytes /= 2;
    return gw_round_up(cells, bytes / gw_wave_cell_bytes(wave));
}

void gw_wave_lay_out(gw_wave_simulation *wave) {
    gw_wave_grid *grid = &wave->grid;
    const int lanes = (int)(wave->backend->vector_bytes / gw_wave_cell_bytes(wave));
    /* The zeros after one row or plane are also those before the next. */
    const int gap = wave->dense ? 2 * grid->reach : grid->reach; /* the density's are not */
    const int64_t rows = grid->ndim == 3 ? grid->size[GW_Y] + gap : 1;
    grid->width = (int)gw_round_up(grid->size[GW_X], lanes);
    grid->pitch =
        without_clash(wave, aligned(wave, (wave->dense ? grid->width : grid->size[GW_X]) + gap));
    grid->plane = without_clash(wave, rows * grid->pitch);
    grid->echo_gap = 2 * (int)gw_round_up(grid->reach, lanes);
    for (int axis = 0; axis < 3; axis++) {
        const int whole = axis == GW_X ? lanes : 1;
        const int after = (grid->size[axis] - grid->layer[axis][1]) / whole * whole;
        const int end = (int)gw_round_up(grid->size[axis], whole);
        grid->slab[axis][0].size = (int)gw_round_up(grid->layer[axis][0], whole);
        grid->slab[axis][1].first = after;
        grid->slab[axis][1].size = grid->layer[axis][1] ? end - after : 0;
    }
}

/* ---- The table ---- */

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

void gw_wave_model_planes(const gw_wave_grid *grid, int halo, int64_t range[2]) {
    const int first = grid->layer[GW_Z][0], count = grid->model[GW_Z];
    range[0] = gw_clamp(grid->owned[0] - halo - first, 0, count);
    range[1] = gw_clamp(grid->owned[1] + halo - first, 0, count) - range[0];
}

typedef enum array_form {
    FIELD,  /* the grid, with zeros and a rank's halo around it */
    RIMMED, /* the same, with values all round */
    PLANES, /* the grid, with a field's pitches */
    SLAB,
    ECHO,
    NODES,  /* the model, dense */
    SCRATCH /* the same, but not stored */
} array_form;

typedef struct entry {
    size_t name; /* the member of gw_wave_grid that points at its plane 0 */
    gw_wave_role role;
    array_form form;
    int nth; /* a grid's place in the stagger, or a layer's 2 * axis + side */
} entry;

#define NAMED(member) offsetof(gw_wave_grid, member)

static int list_medium(const gw_wave_simulation *wave, entry *table) {
    const int mechanisms = wave->grid.relaxation.count;
    /* An attenuation's loss changes with the velocity. */
    const bool images_loss =
        mechanisms && wave->for_gradients && (wave->for_loss || wave->loss.attenuates);
    int count = 0;
    if (wave->dense)
        table[count++] = (entry){NAMED(density), GW_WAVE_MODEL, RIMMED, 3};
    if (mechanisms)
        table[count++] = (entry){NAMED(strength), GW_WAVE_MODEL, PLANES, 4};
    for (int l = 0; l < mechanisms; l++) {
        const size_t nth = l * sizeof(void *);
        table[count++] = (entry){NAMED(relaxed) + nth, GW_WAVE_STATE, PLANES, 5 + l};
        if (wave->for_gradients)
            table[count++] = (entry){NAMED(adjoint_relaxed) + nth, GW_WAVE_ADJOINT, PLANES, 5 + l};
        if (images_loss)
            table[count++] = (entry){NAMED(unwound) + nth, GW_WAVE_ADJOINT, PLANES, 8 + l};
    }
    if (images_loss)
        table[count++] = (entry){NAMED(strength_image), GW_WAVE_ADJOINT, PLANES, 11};
    if (wave->for_density)
        table[count++] = (entry){NAMED(density_image), GW_WAVE_ADJOINT, PLANES, 12};
    if (wave->images_sources)
        table[count++] = (entry){NAMED(source_image), GW_WAVE_ADJOINT, PLANES, 0};
    return count;
}

/* Checkpoints hold the state and the summaries in this order. */
static int list_arrays(const gw_wave_simulation *wave, entry *table) {
    int count = 0;
    table[count++] = (entry){NAMED(factor), GW_WAVE_MODEL, FIELD, 2};
    for (int i = 0; i < 2; i++) {
        table[count++] = (entry){NAMED(field) + i * sizeof(void *), GW_WAVE_STATE, FIELD, i};
        if (wave->for_gradients)
            table[count++] =
                (entry){NAMED(adjoint) + i * sizeof(void *), GW_WAVE_ADJOINT, FIELD, i};
    }
    for (int face = 0; face < 6; face++) {
        if (!wave->grid.layer[face / 2][face % 2])
            continue;
        const size_t state = NAMED(slab[0][0].state) + face * sizeof(gw_wave_slab);
        table[count++] = (entry){state, GW_WAVE_STATE, SLAB, face};
        if (wave->for_gradients)
            table[count++] =
                (entry){NAMED(echo) + face * sizeof(void *), GW_WAVE_ADJOINT, ECHO, face};
    }
    count += list_medium(wave, table + count);
    if (wave->maps & GW_WAVE_PEAK)
        table[count++] = (entry){NAMED(peak), GW_WAVE_SUMMARY, NODES, 0};
    if (wave->maps & GW_WAVE_RMS)
        table[count++] = (entry){NAMED(rms), GW_WAVE_SUMMARY, NODES, 0};
    if (wave->maps & GW_WAVE_TONE_MAPS) {
        table[count++] = (entry){NAMED(tone[0]), GW_WAVE_SUMMARY, NODES, 0};
        table[count++] = (entry){NAMED(tone[1]), GW_WAVE_SUMMARY, NODES, 0};
        table[count++] = (entry){NAMED(tone_map), GW_WAVE_SUMMARY, SCRATCH, 0};
    }
    if (wave->for_gradients) {
        table[count++] = (entry){NAMED(energy), GW_WAVE_SUMMARY, PLANES, 0};
        table[count++] = (entry){NAMED(image), GW_WAVE_ADJOINT, PLANES, 0};
    }
    return count;
}

static void **origin_of(const gw_wave_grid *grid, const entry *array) {
    return (void **)((char *)grid + array->name);
}

/* What this process holds of an array, with some cells before and after it. */
typedef struct footprint {
    plane_range planes;
    double plane_cells;
    int64_t before, after;
} footprint;

static footprint layer_footprint(const gw_wave_grid *grid, int axis, int side, bool echo) {
    const int rows = axis == GW_Y ? grid->slab[axis][side].size : grid->size[GW_Y];
    const double row = echo ? (double)GW_WAVE_ECHOES * gw_wave_echo_width(grid, axis, side)
                            : (double)GW_WAVE_MEMORIES * gw_wave_slab_width(grid, axis, side);
    return (footprint){slab_planes(grid, axis, side), rows * row, 0, 0};
}

static footprint footprint_of(const gw_wave_simulation *wave, const entry *array) {
    const gw_wave_grid *grid = &wave->grid;
    const plane_range owned = owned_of(grid, 0, grid->size[GW_Z]);
    const int64_t stagger = array->nth * STAGGER_BYTES / gw_wave_cell_bytes(wave);
    const int halo = wave->halo + (array->form == RIMMED); /* a plane's rim starts in the last */
    switch (array->form) {
    case FIELD:
    case RIMMED:
        /* A receiver reads whole rows of taps, also past the last row of a narrow grid. */
        return (footprint){{owned.first - halo, owned.count + 2 * halo},
                           (double)grid->plane,
                           stagger,
                           GW_WAVE_TAPS};
    case PLANES: return (footprint){owned, (double)grid->plane, stagger, 0};
    case NODES:
    case SCRATCH:
        return (footprint){model_planes(grid), (double)grid->model[GW_Y] * grid->model[GW_X], 0, 0};
    default: return layer_footprint(grid, array->nth / 2, array->nth % 2, array->form == ECHO);
    }
}

static double held_cells(const gw_wave_simulation *wave, footprint held) {
    const double page = (double)PAGE_BYTES / (double)gw_wave_cell_bytes(wave);
    const double cells = (double)held.planes.count * held.plane_cells;
    return ceil((cells + (double)(held.before + held.after)) / page) * page;
}

/* ---- Sizes ---- */

double gw_wave_role_cells(const gw_wave_simulation *wave, gw_wave_role role) {
    entry table[GW_WAVE_MAX_ARRAYS];
    double cells = 0;
    for (int i = 0, count = list_arrays(wave, table); i < count; i++)
        if (table[i].role == role)
            cells += held_cells(wave, footprint_of(wave, &table[i]));
    return cells;
}

static bool is_shared(const gw_wave_simulation *wave, gw_wave_role role) {
    return role == GW_WAVE_MODEL && !wave->own_models;
}

static double shot_bytes(const gw_wave_simulation *wave, const gw_wave_extent *extent) {
    const int64_t wavelets = extent->delayed ? extent->sources : extent->wavelets;
    const double terms = extent->source_terms + (extent->listeners ? extent->receiver_terms : 0);
    const double tones = wave->maps & GW_WAVE_TONE_MAPS ? 2 : 0;
    return terms * (sizeof(gw_wave_term) + sizeof(int64_t)) +
           ((double)wavelets + tones) * (double)extent->steps * sizeof(double) +
           ((double)extent->receivers + extent->parts) *
               (double)(extent->records * gw_wave_cell_bytes(wave) +
                        (int64_t)sizeof(gw_wave_receiver));
}

double gw_wave_memory(const gw_wave_simulation *wave, const gw_wave_extent *extent) {
    double cells = 0;
    for (gw_wave_role role = 0; role < GW_WAVE_ROLES; role++)
        cells += gw_wave_role_cells(wave, role) * (is_shared(wave, role) ? 1 : wave->group);
    return cells * (double)gw_wave_cell_bytes(wave) + wave->group * shot_bytes(wave, extent);
}

gw_status gw_wave_room(const gw_job *job, size_t *room, const char **limit) {
    *limit = "this machine has";
    *room = (size_t)gw_system_memory();
    if (job->device.kind != GW_DEVICE_CUDA)
        return GW_OK;
    *limit = "the GPU's free memory is";
    return gw_cuda_free_bytes(room);
}

gw_status gw_wave_check_memory(const gw_wave_simulation *wave, const gw_job *job,
                               const gw_wave_extent *extent) {
    const size_t budget = job->context->options.memory_bytes;
    const bool allocated = wave->arrays[GW_WAVE_MODEL].data;
    const char *limit;
    size_t room;
    GW_TRY(gw_wave_room(job, &room, &limit));
    if (job->device.kind == GW_DEVICE_CUDA && allocated) /* a later shot */
        room += (size_t)(gw_wave_memory(wave, extent) - shot_bytes(wave, extent));
    if (budget && budget < room) {
        room = budget;
        limit = "the memory budget is";
    }
    const double needed = gw_wave_memory(wave, extent);
    const bool new_on_host = job->device.kind == GW_DEVICE_CPU && !allocated;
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

gw_status gw_wave_allocate(gw_wave_simulation *wave, gw_job *job, gw_wave_role role) {
    gw_buffer *buffer = &wave->arrays[role];
    const int64_t cells = (int64_t)gw_wave_role_cells(wave, role);
    if (buffer->data || cells == 0)
        return GW_OK;
    GW_TRY(gw_buffer_reserve(job, buffer, is_shared(wave, role) ? 1 : wave->group,
                             cells * gw_wave_cell_bytes(wave)));
    wave->grid.apart[role] = is_shared(wave, role) ? 0 : cells;
    entry table[GW_WAVE_MAX_ARRAYS];
    int64_t start = 0;
    for (int i = 0, count = list_arrays(wave, table); i < count; i++) {
        if (table[i].role != role)
            continue;
        const footprint held = footprint_of(wave, &table[i]);
        const int64_t origin = start + held.before - held.planes.first * (int64_t)held.plane_cells;
        *origin_of(&wave->grid, &table[i]) =
            gw_wave_moved(buffer->data, origin * gw_wave_cell_bytes(wave));
        start += (int64_t)held_cells(wave, held);
    }
    return GW_OK;
}

gw_status gw_wave_zero(gw_wave_simulation *wave, gw_job *job, gw_wave_role role) {
    const gw_buffer *buffer = &wave->arrays[role];
    GW_TRY(gw_wave_allocate(wave, job, role));
    return buffer->data ? wave->backend->zero(job, buffer->data, buffer->bytes) : GW_OK;
}

gw_status gw_wave_allocate_state(gw_wave_simulation *wave, gw_job *job) {
    GW_TRY(gw_wave_allocate(wave, job, GW_WAVE_STATE));
    GW_TRY(gw_wave_allocate(wave, job, GW_WAVE_SUMMARY));
    const int64_t counts = wave->on_chip ? (int64_t)wave->group * GW_WAVE_ARRIVALS_APART : 0;
    GW_TRY(gw_buffer_reserve(job, &wave->flag, counts + 1, sizeof(unsigned)));
    wave->grid.arrivals = counts ? wave->flag.data : NULL;
    wave->grid.not_finite = (unsigned *)wave->flag.data + counts;
    return GW_OK;
}

void gw_wave_release(gw_wave_simulation *wave) {
    gw_halo_release(&wave->exchange);
    gw_buffer_release(&wave->flag);
    for (gw_wave_role role = 0; role < GW_WAVE_ROLES; role++)
        gw_buffer_release(&wave->arrays[role]);
}

gw_status gw_wave_clear(gw_wave_simulation *wave, gw_job *job) {
    if (wave->cleared)
        return GW_OK;
    GW_TRY(gw_wave_zero(wave, job, GW_WAVE_STATE));
    GW_TRY(gw_wave_zero(wave, job, GW_WAVE_SUMMARY));
    GW_TRY(wave->backend->zero(job, wave->flag.data, wave->flag.bytes));
    const size_t first_record = wave->shot.points.record_pitch * gw_wave_cell_bytes(wave);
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

gw_view gw_wave_view(const gw_wave_simulation *wave, void *data, int ndim, const int64_t *shape) {
    gw_view view = gw_view_dense(data, wave->grid.dtype, ndim, shape);
    view.device = wave->device;
    return view;
}

gw_view gw_wave_view_at(const gw_view *view, int axis, int64_t index) {
    gw_view part = *view;
    part.data = gw_wave_moved(view->data, index * view->strides[axis]);
    for (part.ndim--; axis < part.ndim; axis++) {
        part.shape[axis] = view->shape[axis + 1];
        part.strides[axis] = view->strides[axis + 1];
    }
    return part;
}

static gw_view view_at(const gw_wave_simulation *wave, void *data, int64_t cell, int ndim,
                       const int64_t *shape) {
    return gw_wave_view(wave, gw_wave_moved(data, cell * gw_wave_cell_bytes(wave)), ndim, shape);
}

static gw_view with_shots(const gw_wave_simulation *wave, gw_view first, gw_wave_role role) {
    if (!wave->shot.extent.batched)
        return first;
    memmove(first.shape + 1, first.shape, first.ndim * sizeof *first.shape);
    memmove(first.strides + 1, first.strides, first.ndim * sizeof *first.strides);
    first.ndim++;
    first.shape[0] = wave->grid.shots;
    first.strides[0] = wave->grid.apart[role] * gw_wave_cell_bytes(wave);
    return first;
}

/* Of an array with the fields' pitches. */
static gw_view grid_view(const gw_wave_simulation *wave, void *data, bool with_layers) {
    const gw_wave_grid *grid = &wave->grid;
    int64_t shape[3];
    gw_wave_shape(grid->ndim, with_layers ? grid->size : grid->model, shape);
    gw_view view =
        view_at(wave, data, with_layers ? 0 : gw_wave_model_cell(grid), grid->ndim, shape);
    view.strides[0] = grid->plane * gw_wave_cell_bytes(wave);
    if (grid->ndim == 3)
        view.strides[1] = grid->pitch * gw_wave_cell_bytes(wave);
    return view;
}

gw_view gw_wave_field_view(const gw_wave_simulation *wave, int64_t step, bool with_layers) {
    return with_shots(wave, grid_view(wave, wave->grid.field[step % 2], with_layers),
                      GW_WAVE_STATE);
}

static gw_view slab_view(const gw_wave_simulation *wave, int axis, int side) {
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

static gw_view nodes_view(const gw_wave_simulation *wave, void *data) {
    int64_t shape[3];
    gw_wave_shape(wave->grid.ndim, wave->grid.model, shape);
    return gw_wave_view(wave, data, wave->grid.ndim, shape);
}

gw_view gw_wave_map_view(const gw_wave_simulation *wave, void *map) {
    return with_shots(wave, nodes_view(wave, map), GW_WAVE_SUMMARY);
}

gw_view gw_wave_records_view(const gw_wave_simulation *wave, int64_t steps_done) {
    const gw_wave_points *points = &wave->shot.points;
    const int64_t shape[] = {steps_done / points->record_every + 1, points->record_pitch};
    return gw_wave_view(wave, points->records, 2, shape);
}

/* The two fields go by age, the newer first. */
static gw_wave_array stored(const gw_wave_simulation *wave, const entry *array, int64_t steps) {
    const gw_wave_grid *grid = &wave->grid;
    const int axis = array->nth / 2, side = array->nth % 2;
    if (array->form == FIELD)
        return (gw_wave_array){gw_wave_field_view(wave, steps + array->nth, true), 0, wave->halo};
    if (array->form == PLANES)
        return (gw_wave_array){grid_view(wave, *origin_of(grid, array), true), 0, 0};
    if (array->form == SLAB)
        return (gw_wave_array){slab_view(wave, axis, side),
                               axis == GW_Z ? grid->slab[axis][side].first : 0, 0};
    return (gw_wave_array){nodes_view(wave, *origin_of(grid, array)), grid->layer[GW_Z][0], 0};
}

int gw_wave_list_stored(const gw_wave_simulation *wave, gw_wave_role role, int64_t steps,
                        gw_wave_array *arrays) {
    entry table[GW_WAVE_MAX_ARRAYS];
    int listed = 0;
    for (int i = 0, count = list_arrays(wave, table); i < count; i++)
        if (table[i].role == role && table[i].form != SCRATCH)
            arrays[listed++] = stored(wave, &table[i], steps);
    return listed;
}
