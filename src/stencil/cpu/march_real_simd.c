/* A tile of the stencil on the CPU, marched along z.
 *
 * Each step of the pass reads a ring of its latest input planes, which stays in the L2 cache, and
 * fills the next step's; the last step stores its rows. An earlier step covers R more cells at each
 * side than the one after it. The tile loader fills the first ring, unless the input can be read
 * where it lies. Sums prefetch the input to come, so that memory and arithmetic overlap. */
#include "cpu/simd_overflow.h"
#include "stencil/cpu/rows.h"

enum {
    BATCH = GW_STENCIL_BATCH,
    OVERREAD = 3 * GW_LINE_CELLS, /* how far beyond its cells the sum of a row may read */
    /* Addresses this far apart share a set of the L1 cache, which has so many ways on most
     * processors with vectors this wide. */
    SET_BYTES = 4096,
    WAYS = GW_VECTOR_BYTES == 64 ? 12 : 8,
    FETCH_BYTES = 2048 /* how far ahead prefetches run: a memory latency's worth */
};

/* Indices from the tile's first cell. */
typedef struct span {
    int64_t low, high;
} span;

typedef struct march {
    const gw_stencil_pass *pass;
    gw_box tile;
    int radius, slots;
    const char *input_layer, *input; /* the first layer's first cell, and the tile's */
    char *output_layer;
    real *rings;   /* the tile's first cell in the first plane of the first ring */
    bool in_place; /* the first step reads the input itself */
    span live[3];
    span known[3]; /* cells beyond these are never read for a live one */
    gw_row_source source;
    gw_row_form form;
    gw_row_sum *sum;
    real scale; /* 0, or what keeps sums from overflowing */
    /* The input row to prefetch next, in a batch of planes, and the sums to let pass before it. */
    int64_t fetch_z, fetch_y;
    int fetch_wait;
    int64_t fetch_rows; /* in FETCH_BYTES */
    span loaded_rows;
} march;

static span overlap(span a, span b) {
    const int64_t low = gw_clamp(b.low, a.low, a.high);
    return (span){low, gw_clamp(b.high, low, a.high)};
}

static bool holds(span range, int64_t index) {
    return index >= range.low && index < range.high;
}

/* What the later steps need of an axis, once `step` steps are taken. */
GW_INLINE span needed(const march *m, int axis, int step) {
    const bool flat = axis == GW_Y && m->pass->star.axes == 2;
    const int64_t reach = flat ? 0 : (m->pass->steps - step) * m->radius;
    return overlap((span){-reach, m->tile.size[axis] + reach}, m->known[axis]);
}

static int slots_in(const march *m, int step) {
    return step == 0 ? (int)m->pass->load_slots : m->slots;
}

/* The slot of plane z in the ring that holds `step` steps' results. */
static int slot_of(const march *m, int step, int64_t z) {
    const int slots = slots_in(m, step);
    return (int)(z + m->pass->steps * m->radius + slots) % slots;
}

static real *ring_plane(const march *m, int step, int slot) {
    const int before = step == 0 ? 0 : slots_in(m, 0) + (step - 1) * m->slots;
    return m->rings + (before + slot) * m->pass->plane_pitch;
}

/* Cells between the start of a vector and `at`. */
static int64_t phase_of(const void *at) {
    return (int64_t)((uintptr_t)at / sizeof(real) % GW_LANES);
}

/* ---- In and out ---- */

/* The planes' slots do not wrap round. */
static void load_planes(const march *m, span planes) {
    const gw_stencil_pass *pass = m->pass;
    const int64_t *first = m->tile.origin;
    const span rows = m->loaded_rows, columns = needed(m, GW_X, 0);
    const gw_box box = {
        {first[GW_Z] + planes.low, first[GW_Y] + rows.low, first[GW_X] + columns.low},
        {planes.high - planes.low, rows.high - rows.low, columns.high - columns.low},
        pass->row_pitch,
        pass->plane_pitch,
        m->tile.layers,
        pass->layer_pitch};
    real *corner =
        ring_plane(m, 0, slot_of(m, 0, planes.low)) + rows.low * pass->row_pitch + columns.low;
    GW_REAL_NAME(gw_tiles).load_box(&pass->input, m->input_layer, &pass->star.border, &box, corner);
}

/* Hands the next input rows to one sum in every few, so as to spread them over all the steps. The
 * sums for each layer fetch as many bytes as a row of `real` has. */
GW_INLINE void next_fetch(march *m, const real *idle, uintptr_t ahead[BATCH]) {
    const gw_stack *input = &m->pass->input;
    const bool due = m->fetch_y < m->loaded_rows.high && --m->fetch_wait <= 0;
    for (int j = 0; j < BATCH; j++)
        ahead[j] = due ? (uintptr_t)m->input + gw_stack_offset(input, m->fetch_z + j, m->fetch_y, 0)
                       : (uintptr_t)idle;
    if (due) {
        m->fetch_y++;
        m->fetch_wait = m->pass->steps - 1;
    }
}

/* Aims the prefetches for the sums that follow the arrival of the batch at z. */
static void start_fetch(march *m, int64_t z) {
    const int64_t rows = m->fetch_rows;
    const bool same_planes = m->in_place && m->pass->steps == 1 && 2 * rows < m->tile.size[GW_Y];
    m->fetch_z = same_planes ? z : z + BATCH;
    m->fetch_y = same_planes ? rows : m->loaded_rows.low;
    m->fetch_wait = 0;
    if (m->pass->input.stride[GW_X] != m->tile.layers * (int64_t)sizeof(real))
        m->fetch_y = m->loaded_rows.high;
}

/* Stores row y of some planes of a batch, the first of which is at `results`. */
static void store_rows(const march *m, span planes, int64_t y, const real *results) {
    const gw_stencil_pass *pass = m->pass;
    const int64_t *first = m->tile.origin;
    if (m->tile.layers == 1 && m->tile.size[GW_X] < GW_STREAMED_LINES * GW_LINE_CELLS) {
        for (int64_t z = planes.low; z < planes.high; z++, results += pass->plane_pitch)
            GW_REAL_NAME(gw_tiles).store_row(
                &pass->output,
                m->output_layer +
                    gw_stack_offset(&pass->output, first[GW_Z] + z, first[GW_Y] + y, first[GW_X]),
                m->tile.size[GW_X], results);
        return;
    }
    const gw_box box = {{first[GW_Z] + planes.low, first[GW_Y] + y, first[GW_X]},
                        {planes.high - planes.low, 1, m->tile.size[GW_X]},
                        0,
                        pass->plane_pitch,
                        m->tile.layers,
                        pass->layer_pitch};
    /* The part-filled lines at the ends of a row must be read, so fetch the next batch's now. */
    for (int64_t z = box.origin[GW_Z] + BATCH; z < box.origin[GW_Z] + 2 * BATCH; z++) {
        const uintptr_t next = (uintptr_t)m->output_layer +
                               gw_stack_offset(&pass->output, z, box.origin[GW_Y], first[GW_X]);
        const uintptr_t end = next + box.size[GW_X] * pass->output.stride[GW_X];
        if (next % GW_LINE_BYTES)
            __builtin_prefetch((void *)next, 1, 2);
        if (end % GW_LINE_BYTES)
            __builtin_prefetch((void *)end, 1, 2);
    }
    GW_REAL_NAME(gw_tiles).store_box(&pass->output, m->output_layer, &box, results);
}

/* ---- Steps ---- */

/* Points the source at what step number `step` reads for the batch at z. */
GW_INLINE void aim_source(march *m, int step, int64_t z) {
    const gw_stack *input = &m->pass->input;
    const bool in_place = m->in_place && step == 1;
    const span loaded = needed(m, GW_Z, 0);
    m->source.pitch = in_place ? input->stride[GW_Y] / (int64_t)sizeof(real) : m->pass->row_pitch;
    m->source.layer_pitch =
        in_place ? gw_stack_layer_step(input) / (int64_t)sizeof(real) : m->pass->layer_pitch;
    for (int k = 0, slot = slot_of(m, step - 1, z - m->radius); k < m->slots; k++) {
        /* Sums that would read a plane beyond the loaded ones are thrown away. */
        const int64_t plane = gw_clamp(z - m->radius + k, loaded.low, loaded.high - 1);
        m->source.planes[k] = in_place ? (const real *)(m->input + plane * input->stride[GW_Z])
                                       : ring_plane(m, step - 1, slot);
        slot = slot + 1 < slots_in(m, step - 1) ? slot + 1 : 0;
    }
}

/* Cells that are not live keep their values. */
GW_INLINE void keep_cells(const march *m, int layers, real *to, const real *from, int64_t low,
                          int64_t high) {
    for (int l = 0; l < layers && low < high;
         l++, to += m->pass->layer_pitch, from += m->source.layer_pitch)
        if (high - low == 1)
            to[low] = from[low];
        else
            memcpy(to + low, from + low, (high - low) * sizeof(real));
}

/* Sums the `live` columns of row y in every layer, from the start of a vector. */
GW_INLINE void sum_rows(march *m, int layers, int64_t y, span live, real *const rows[BATCH]) {
    const real *middle = m->source.planes[m->radius] + y * m->source.pitch;
    const int64_t first = live.low - phase_of(middle + live.low), count = live.high - first;
    uintptr_t ahead[BATCH];
    next_fetch(m, middle, ahead);
    for (int l = 0; l < layers; l++) {
        const int64_t offset = l * m->source.layer_pitch + y * m->source.pitch + first;
        real *out[BATCH];
        for (int j = 0; j < BATCH; j++)
            out[j] = rows[j] + l * m->pass->layer_pitch + first;
        m->sum(&m->source, offset, count, out, ahead);
        if (m->scale != 0)
            GW_REAL_NAME(gw_row_rescale)
        (&m->source, m->form, m->radius, m->scale, offset, count, out);
        for (int j = 0; j < BATCH; j++)
            ahead[j] += m->tile.size[GW_X] * sizeof(real);
    }
}

/* Takes step number `step`, from 1, for the batch of planes at z. */
GW_INLINE void step_batch(march *m, int layers, int step, int64_t z) {
    const bool last = step == m->pass->steps;
    const span planes = overlap((span){z, z + BATCH}, needed(m, GW_Z, step));
    const span rows = needed(m, GW_Y, step), columns = needed(m, GW_X, step);
    const span live_planes = overlap(planes, m->live[GW_Z]), live = overlap(columns, m->live[GW_X]);
    if (planes.low == planes.high)
        return;
    aim_source(m, step, z);
    real *out[BATCH];
    for (int j = 0; j < BATCH; j++)
        out[j] = last
                     ? ring_plane(m, step, j)
                     : ring_plane(m, step, slot_of(m, step, z + j)) + rows.low * m->pass->row_pitch;
    for (int64_t y = rows.low; y < rows.high; y++) {
        const bool moves =
            live_planes.low < live_planes.high && holds(m->live[GW_Y], y) && live.low < live.high;
        if (moves)
            sum_rows(m, layers, y, live, out);
        for (int64_t j = planes.low - z; j < planes.high - z; j++) {
            const real *old = m->source.planes[m->radius + j] + y * m->source.pitch;
            const span summed =
                moves && holds(live_planes, z + j) ? live : (span){columns.low, columns.low};
            keep_cells(m, layers, out[j], old, columns.low, summed.low);
            keep_cells(m, layers, out[j], old, summed.high, columns.high);
        }
        if (last)
            store_rows(m, planes, y, out[planes.low - z]);
        for (int j = 0; j < BATCH && !last; j++)
            out[j] += m->pass->row_pitch;
    }
}

/* ---- The march ---- */

/* Whether the cells that the tile needs, and `spare` more each way, lie inside an axis. */
static bool lies_inside(const march *m, int axis, int64_t spare) {
    const span cells = needed(m, axis, 0);
    return m->tile.origin[axis] + cells.low >= spare &&
           m->tile.origin[axis] + cells.high + spare <= m->pass->input.size[axis];
}

/* Sums read past the ends of their rows, which must not leave the array. */
static bool can_read_in_place(const march *m) {
    const gw_stack *input = &m->pass->input;
    const int64_t row_bytes = input->size[GW_X] * (int64_t)sizeof(real);
    if (!gw_stack_has_plain_rows(input, GW_REAL_DTYPE, sizeof(real)) || !lies_inside(m, GW_Z, 0) ||
        !lies_inside(m, GW_Y, 0) || !lies_inside(m, GW_X, 0))
        return false;
    if (input->stride[GW_Z] % SET_BYTES == 0 && m->slots > WAYS)
        return false; /* the planes would evict each other; a ring's are staggered */
    if (lies_inside(m, GW_X, OVERREAD))
        return true;
    const bool gapless = input->size[GW_X] >= OVERREAD &&
                         input->stride[GW_Z] == input->size[GW_Y] * row_bytes &&
                         (input->size[GW_Y] == 1 || input->stride[GW_Y] == row_bytes);
    /* A star has no corners, so in 3D it misses the first and last rows of a layer; but at radius 1
     * the spare plane of a batch may not. */
    const bool misses_ends = lies_inside(m, GW_Z, 1) || lies_inside(m, GW_Y, 1) ||
                             (m->pass->star.axes == 3 && m->radius > 1);
    return gapless && misses_ends;
}

static void start_march(march *m, int64_t layer, void *scratch) {
    const gw_stencil_pass *pass = m->pass;
    const gw_star *star = &pass->star;
    const int64_t *first = m->tile.origin;
    m->radius = star->radius;
    m->slots = gw_stencil_ring_planes(star);
    m->form = star->axes == 2 ? GW_ROW_2D : pass->turned ? GW_ROW_TURNED : GW_ROW_3D;
    m->sum = GW_REAL_NAME(gw_row_sums)[m->radius - 1][m->form];
    m->source.centre = (real)star->centre;
    for (int axis = 0; axis < 3; axis++) {
        const gw_live live = gw_star_live(star, axis, pass->input.size[axis]);
        m->live[axis] = (span){live.low - first[axis], live.high - first[axis]};
        m->known[axis] = (span){m->live[axis].low - m->radius, m->live[axis].high + m->radius};
        for (int r = 1; r <= m->radius; r++)
            m->source.along[axis][r] = (real)star->along[axis][r];
    }
    m->fetch_rows = gw_divide_up(FETCH_BYTES, m->tile.size[GW_X] * (int64_t)sizeof(real));
    m->loaded_rows = needed(m, GW_Y, 0);
    m->input_layer = gw_stack_layer(&pass->input, layer);
    m->input =
        m->input_layer + gw_stack_offset(&pass->input, first[GW_Z], first[GW_Y], first[GW_X]);
    m->output_layer = gw_stack_layer(&pass->output, layer);
    m->in_place = can_read_in_place(m);
    /* Rings that share the input's phase take aligned stores from its aligned sums. */
    m->rings = (real *)scratch - m->loaded_rows.low * pass->row_pitch + pass->margin +
               (m->in_place ? phase_of(m->input) : 0);
}

static void march_tile(const gw_stencil_pass *pass, int64_t index, real scale, void *scratch) {
    march m = {.pass = pass, .scale = scale};
    start_march(&m, gw_partition_tile(&pass->partition, index, &m.tile), scratch);
    const int64_t reach = pass->steps * m.radius;
    const span loaded = needed(&m, GW_Z, 0);
    for (int64_t z = -reach, next_load = z; z < m.tile.size[GW_Z] + reach; z += BATCH) {
        if (!m.in_place && z == next_load) {
            next_load += pass->load_planes;
            load_planes(&m, overlap((span){z, next_load}, loaded));
        }
        start_fetch(&m, z);
        for (int step = 1; step <= pass->steps; step++)
            if (m.tile.layers == 1) /* short rows feel the loops over layers */
                step_batch(&m, 1, step, z - step * m.radius);
            else
                step_batch(&m, m.tile.layers, step, z - step * m.radius);
    }
}

/* A power of two that keeps every pair of cells and every partial sum of a star in range. */
static real safe_scale(const gw_star *star) {
    double gain = 1 + fabs(star->centre);
    for (int axis = GW_Z; axis <= GW_X; axis++)
        for (int r = 1; r <= star->radius; r++)
            gain += 2 * fabs(star->along[axis][r]);
    return (real)ldexp(1, -2 - ilogb(fmin(gain, GW_REAL_BYTES == 8 ? 0x1p1000 : 0x1p120)));
}

static void march_task(void *data, int64_t task, int worker) {
    const gw_stencil_pass *pass = data;
    const int64_t first = task * pass->partition.per_task,
                  end = gw_partition_end(&pass->partition, task);
    char *scratch = pass->scratch + worker * pass->scratch_bytes;
    gw_overflow_watch();
    for (int64_t index = first; index < end; index++)
        march_tile(pass, index, 0, scratch);
    gw_store_fence();
    if (!gw_overflow_seen())
        return;
    for (int64_t index = first; index < end; index++)
        march_tile(pass, index, safe_scale(&pass->star), scratch);
    gw_store_fence();
    memset(scratch, 0, pass->scratch_bytes); /* or spare lanes would overflow in later tasks */
}

const gw_stencil_kernels GW_REAL_NAME(gw_stencil_vector) = {march_task};
