/* Streams a block's tile, plane by plane, through a ring in shared memory, with the boundary rules
 * applied, at one barrier a plane.
 *
 * The body of a plane is its columns inside the grid. From aligned rows it is copied in vectors, at
 * fixed distances from one pointer in each thread and under a mask; a thread decodes its own copies
 * of another type in place once they arrive. From other layouts each thread loads a run. Only tiles
 * at the grid's edge have a rim beyond the body, whose cells are looked up in tables. */
#ifndef GW_CUDA_RING_CUH
#define GW_CUDA_RING_CUH

#include "cuda/march.cuh"

/* Under the fixed rule, cells outside hold anything. */
typedef struct gw_ring_source {
    gw_stack stack;
    gw_border border;
    gw_layout layout;
    bool decodes; /* aligned, but not of the kernel's own type */
} gw_ring_source;

template <typename Real>
static gw_ring_source gw_ring_source_from(const gw_stack *stack, const gw_border *border) {
    const int64_t bytes = gw_element_size(stack->dtype), word = 4; /* the least background copy */
    gw_layout layout = gw_layout_of(stack, GW_LANES<Real>);
    layout.aligned &= gw_has_vectors<Real>(*stack) && stack->size[GW_X] * bytes % word == 0;
    return {*stack, *border, layout, layout.aligned && !gw_is_native<Real>(*stack)};
}

template <typename T>
struct gw_ring {
    const char *from;   /* the thread's first cell of the body, in the next plane to load */
    int64_t corner;     /* bytes to there from the plane's cell (0, 0) */
    unsigned wanted;    /* a bit for each of the thread's copies, or the length of its run */
    int to;             /* where its first copy goes in a slot */
    int own;            /* the thread's first cell in a slot */
    int z, end;         /* the next plane to load and the last, from the block's first result */
    int straight;       /* planes below this follow the one before them in memory */
    int queued;         /* planes asked for and not yet handed out */
    int slot;           /* where the next plane goes */
    unsigned undecoded; /* a bit for each queued plane, the latest lowest */
    bool has_rim;
    bool maps_lines; /* the body has lines outside the grid, so all are looked up */
};

/* ---- Shared memory ---- */

template <typename T>
GW_DEVICE gw_ring_tables<T> &gw_ring_shared() {
    return *gw_shared<gw_ring_tables<T>>();
}

template <typename T>
GW_DEVICE typename T::Real *gw_ring_slot(int slot) {
    return (typename T::Real *)(&gw_ring_shared<T>() + 1) + slot * T::PLANE;
}

template <typename T>
GW_DEVICE int gw_ring_slots(const gw_march &march) {
    return march.ahead + 1 + T::KEPT;
}

/* The `extra_bytes` of gw_march_launch(), aligned for vectors. */
template <typename T>
GW_DEVICE void *gw_ring_extra(const gw_march &march) {
    return gw_ring_slot<T>(gw_ring_slots<T>(march));
}

template <typename T>
GW_DEVICE void gw_ring_fill(typename T::Real *planes, int count, double fill) {
    typename T::Vector cells;
#pragma unroll
    for (int i = 0; i < T::LANES; i++)
        cells.at[i] = (typename T::Real)fill;
#pragma unroll 1
    for (int i = threadIdx.x; i < count * T::PLANE / T::LANES; i += T::THREADS)
        ((typename T::Vector *)planes)[i] = cells;
}

/* ---- The body ---- */

/* Threads stand ACROSS to a line, and copy a vector at a time. A thread's copies lie DOWN lines
 * apart, or ALONG cells apart in a plane of one line. */
template <typename T>
struct gw_ring_copies {
    static constexpr int ACROSS = T::LINES == 1 ? T::THREADS : T::PITCH / T::LANES;
    static constexpr int DOWN = T::LINES == 1 ? 0 : T::THREADS / ACROSS;
    static constexpr int ALONG = T::LINES == 1 ? ACROSS * T::LANES : 0;
    static constexpr int STEP = DOWN * T::PITCH + ALONG, COUNT = (T::PLANE + STEP - 1) / STEP;
    static_assert(COUNT <= 32, "each copy has a bit");
};

/* Whether a single step never reads this place of a plane: a star has no corners. */
template <typename T>
GW_DEVICE bool gw_ring_is_corner(int line, int column) {
    return !T::CORNERS && (line < T::HALO_Y || line >= T::LINES - T::HALO_Y) &&
           (column < T::HALO_X || column >= T::PITCH - T::HALO_X);
}

/* Shares out an aligned body. Returns the thread's first cell: y for its line, x for its column. */
template <typename T>
GW_DEVICE int2 gw_ring_assign_copies(gw_ring<T> &ring, gw_interval lines, gw_interval columns) {
    typedef gw_ring_copies<T> C;
    const int first = threadIdx.x / C::ACROSS, column = threadIdx.x % C::ACROSS * T::LANES;
    ring.wanted = 0;
#pragma unroll
    for (int k = 0, line = first; k < C::COUNT; k++, line += C::DOWN)
        if (first < max(C::DOWN, 1) && gw_interval_holds(lines, line) &&
            gw_interval_holds(columns, column + k * C::ALONG) &&
            !gw_ring_is_corner<T>(line, column))
            ring.wanted |= 1U << k;
    return make_int2(column, first);
}

/* Each copy lands at the start of its vector in the slot. */
template <typename Raw, typename T>
GW_DEVICE void gw_ring_copy_body(const gw_ring<T> &ring, int64_t stride, typename T::Real *to) {
    typedef gw_ring_copies<T> C;
    const unsigned wanted = gw_fresh(ring.wanted);
    const auto copy = [&](int k, const char *from) {
        if constexpr (sizeof(Raw) * T::LANES >= 4)
            gw_async_copy((gw_vector<Raw, T::LANES> *)(to + k * C::STEP), from);
    };
    if (T::CONVERTS && ring.maps_lines) {
        const int64_t *lines = gw_ring_shared<T>().offset + T::PITCH + threadIdx.x / C::ACROSS;
#pragma unroll
        for (int k = 0; k < C::COUNT; k++)
            if (wanted >> k & 1)
                copy(k, ring.from + lines[k * C::DOWN]);
        return;
    }
    const char *from = ring.from;
#pragma unroll
    for (int k = 0; k < C::COUNT; k++) {
        if (k > 0)
            from += C::DOWN * stride;
        asm volatile("" : "+l"(from)); /* known ahead, so that the copy needs no branch */
        if (wanted >> k & 1)
            copy(k, from + k * C::ALONG * sizeof(Raw));
    }
}

template <typename T, typename Decoder>
GW_DEVICE void gw_ring_decode_body(const gw_ring<T> &ring, Decoder decode, typename T::Real *to) {
    typedef gw_ring_copies<T> C;
    const unsigned wanted = gw_fresh(ring.wanted);
    gw_vector<typename Decoder::Raw, T::LANES> items[C::COUNT] = {};
#pragma unroll
    for (int k = 0; k < C::COUNT; k++)
        if (wanted >> k & 1)
            items[k] = *(const gw_vector<typename Decoder::Raw, T::LANES> *)(to + k * C::STEP);
#pragma unroll
    for (int k = 0; k < C::COUNT; k++)
        if (wanted >> k & 1)
            *(typename T::Vector *)(to + k * C::STEP) = decode(items[k]);
}

/* Runs go down the columns, unless the plane is transposed or is a single line. */
template <typename T>
GW_DEVICE bool gw_ring_runs_along_x(const gw_ring_source &source) {
    return T::LINES == 1 || source.layout.transposed;
}

/* The threads that share a line or a column, taking every so-manyth cell of it. Four to a line
 * keep a warp's stores apart in the banks. */
template <typename T>
GW_DEVICE int gw_ring_sharers(const gw_ring_source &source) {
    constexpr int FITTING = T::THREADS / T::LINES;
    static_assert(FITTING > 0 && (T::LINES == 1 || T::PITCH <= T::THREADS), "one run a thread");
    if (gw_ring_runs_along_x<T>(source))
        return T::LINES > 1 && FITTING > 4 ? 4 : FITTING;
    return T::THREADS / T::PITCH;
}

/* Shares out any other body, as gw_ring_assign_copies() does. */
template <typename T>
GW_DEVICE int2 gw_ring_assign_run(gw_ring<T> &ring, const gw_ring_source &source, gw_interval lines,
                                  gw_interval columns) {
    const bool along_x = gw_ring_runs_along_x<T>(source);
    const int sharers = gw_ring_sharers<T>(source);
    const int divisor = along_x ? sharers : T::PITCH;
    const int slow = gw_small_quotient(threadIdx.x, divisor), fast = threadIdx.x - slow * divisor;
    const int cross = along_x ? slow : fast, turn = along_x ? fast : slow;
    const gw_interval along = along_x ? columns : lines;
    const int first = along.low + turn;
    ring.wanted = turn < sharers && gw_interval_holds(along_x ? lines : columns, cross)
                      ? gw_steps_before(along.high - first, sharers, T::PITCH + T::LINES)
                      : 0;
    return along_x ? make_int2(first, cross) : make_int2(cross, first);
}

template <typename T>
GW_DEVICE void gw_ring_load_run(const gw_ring<T> &ring, const gw_ring_source &source,
                                typename T::Real *to) {
    const bool along_x = gw_ring_runs_along_x<T>(source);
    const int sharers = gw_ring_sharers<T>(source), step = along_x ? sharers : sharers * T::PITCH;
    const int64_t stride = sharers * source.stack.stride[along_x ? GW_X : GW_Y];
    if constexpr (!T::CONVERTS)
        gw_run_copy<typename T::Real>(ring.from, stride, ring.wanted, to, step);
    else
        gw_run_load(source.stack, ring.from, stride, ring.wanted, to, step);
}

/* ---- The rim ---- */

constexpr int64_t GW_RING_SKIP = INT64_MIN; /* in place of an offset: nothing to copy */

GW_DEVICE bool gw_rule_reads_outside(gw_boundary rule) {
    return rule != GW_BOUNDARY_CONSTANT && rule != GW_BOUNDARY_FIXED;
}

/* The lines or columns of a plane along one axis. */
typedef struct gw_ring_axis {
    int64_t origin;     /* the first of them, in the grid */
    gw_interval inside; /* those within the grid that a result needs */
    gw_interval copied; /* the same, and those outside that the rule supplies */
    bool meets_fill;
} gw_ring_axis;

GW_DEVICE gw_ring_axis gw_ring_axis_of(const gw_ring_source &source, const gw_place &place,
                                       int axis, int halo, int reach) {
    gw_ring_axis along;
    const gw_interval needed = {0, halo + place.size[axis] + reach};
    const gw_boundary rule = source.border.rule[axis];
    along.origin = place.first[axis] - halo;
    along.inside = {(int)gw_max(-along.origin, 0),
                    (int)gw_min(source.stack.size[axis] - along.origin, needed.high)};
    along.copied = gw_rule_reads_outside(rule) ? needed : along.inside;
    along.meets_fill =
        rule == GW_BOUNDARY_CONSTANT && (along.inside.low > 0 || along.inside.high < needed.high);
    return along;
}

template <typename T>
GW_DEVICE void gw_ring_tabulate(const gw_ring_source &source, const gw_ring_axis &lines,
                                const gw_ring_axis &columns) {
#pragma unroll 1
    for (int i = threadIdx.x; i < T::PITCH + T::LINES; i += T::THREADS) {
        const bool column = i < T::PITCH;
        const int axis = column ? GW_X : GW_Y, at = column ? i : i - T::PITCH;
        const int64_t index = gw_boundary_index(source.border.rule[axis],
                                                (column ? columns.origin : lines.origin) + at,
                                                source.stack.size[axis]);
        gw_ring_shared<T>().offset[i] =
            gw_interval_holds(column ? columns.copied : lines.copied, at)
                ? index * source.stack.stride[axis]
                : GW_RING_SKIP;
    }
}

GW_DEVICE gw_ring_gap gw_ring_gap_from(gw_interval copied, gw_interval body) {
    return {copied.low, body.low - copied.low, body.high - body.low,
            copied.high - copied.low - (body.high - body.low)};
}

GW_DEVICE int gw_ring_gap_index(gw_ring_gap gap, int nth) {
    return gap.first + nth + (nth < gap.before ? 0 : gap.body);
}

/* Calls use(cell in the slot, bytes from the grid plane's cell (0, 0)) for the thread's part of the
 * rim: whole columns at the sides, then the lines above and below the body. */
template <typename T, typename Use>
GW_DEVICE void gw_ring_visit_rim(typename T::Real *plane, Use use) {
    const gw_ring_tables<T> &tables = gw_ring_shared<T>();
    const gw_ring_gap lines = tables.lines, columns = tables.columns;
    const int sides = columns.count * T::LINES;
#pragma unroll 1
    for (int i = threadIdx.x; i < sides + lines.count * T::PITCH; i += T::THREADS) {
        const unsigned side = i, cap = i - sides;
        const int line = i < sides ? side % T::LINES : gw_ring_gap_index(lines, cap / T::PITCH);
        const int column = i < sides ? gw_ring_gap_index(columns, side / T::LINES) : cap % T::PITCH;
        const bool in_body = (unsigned)(column - columns.first - columns.before) < columns.body;
        const int64_t across = tables.offset[column], down = tables.offset[T::PITCH + line];
        if (across == GW_RING_SKIP || down == GW_RING_SKIP || (i >= sides && !in_body))
            continue;
        use(plane + line * T::PITCH + column, down + across);
    }
}

template <typename T>
GW_DEVICE void gw_ring_copy_rim(const gw_ring_source &source, const char *from,
                                typename T::Real *plane) {
    typedef typename T::Real Real;
    const gw_stack &stack = source.stack;
    gw_ring_visit_rim<T>(plane, [&](Real *to, int64_t offset) {
        if (!T::CONVERTS || gw_is_native<Real>(stack) ||
            (source.decodes && gw_cell_bytes(stack.dtype) == sizeof(Real)))
            gw_async_copy(to, from + offset);
        else if (source.decodes) /* the word that holds the cell */
            gw_async_copy((uint32_t *)to, from + (offset & -4));
        else
            *to = gw_load_any<Real>(stack.dtype, stack.swapped, from + offset);
    });
}

/* Decodes the cells that this thread copied into a slot. */
template <typename T>
GW_DEVICE void gw_ring_decode(const gw_ring<T> &ring, const gw_stack &stack, int slot) {
    typedef typename T::Real Real;
    Real *plane = gw_ring_slot<T>(slot);
    gw_with_decoder<Real>(stack, [&](auto decode) {
        gw_ring_decode_body(ring, decode, plane + ring.to);
        if (ring.has_rim)
            gw_ring_visit_rim<T>(plane, [&](Real *to, int64_t offset) {
                typename decltype(decode)::Raw raw;
                memcpy(&raw, (const decltype(raw) *)((const char *)to + (offset & 3)), sizeof raw);
                *to = decode(raw);
            });
    });
}

/* ---- The ring ---- */

/* Starts a ring that yields the planes from T::REACH before the block's results to T::REACH after
 * them. Every thread of the block calls this and gw_ring_next(). */
template <typename T>
GW_DEVICE gw_ring<T> gw_ring_start(const gw_march &march, const gw_ring_source &source,
                                   const gw_place &place) {
    const gw_ring_axis lines = gw_ring_axis_of(source, place, GW_Y, T::REACH_Y, T::REACH_Y);
    const gw_ring_axis columns = gw_ring_axis_of(source, place, GW_X, T::REACH_X, T::REACH);
    gw_ring<T> ring;
    gw_interval body = columns.inside;
    if (source.layout.aligned) { /* whole vectors, within the row */
        const int64_t width = source.stack.size[GW_X] / T::LANES * T::LANES;
        body.high = (int)gw_min(width - columns.origin, gw_round_up(body.high, T::LANES));
    }
    const gw_interval body_lines =
        T::CONVERTS && source.layout.aligned ? lines.copied : lines.inside;
    ring.maps_lines = T::CONVERTS && gw_keep(body_lines.low < lines.inside.low ||
                                             body_lines.high > lines.inside.high);
    const int2 first = source.layout.aligned ? gw_ring_assign_copies(ring, body_lines, body)
                                             : gw_ring_assign_run(ring, source, lines.inside, body);
    ring.corner = gw_stack_offset(&source.stack, 0, ring.maps_lines ? 0 : lines.origin + first.y,
                                  columns.origin + first.x);
    ring.from = NULL;
    ring.to = gw_keep(first.y * T::PITCH + first.x);
    ring.own = gw_keep((place.y + T::REACH_Y) * T::PITCH + place.x + T::REACH_X);
    ring.wanted = gw_keep(ring.wanted);
    ring.z = ring.straight = -T::REACH;
    ring.end = place.size[GW_Z] + T::REACH;
    ring.queued = ring.slot = ring.undecoded = 0;

    body.high = min(body.high, columns.copied.high);
    const gw_ring_gap line_gap = gw_ring_gap_from(lines.copied, body_lines);
    const gw_ring_gap column_gap = gw_ring_gap_from(columns.copied, body);
    gw_ring_tables<T> &tables = gw_ring_shared<T>();
    if (threadIdx.x == 0) {
        tables.lines = line_gap;
        tables.columns = column_gap;
        tables.layer = gw_stack_layer(&source.stack, place.layer);
        tables.first_plane = place.first[GW_Z];
    }
    ring.has_rim = gw_keep(line_gap.count + column_gap.count);
    if (ring.has_rim || ring.maps_lines)
        gw_ring_tabulate<T>(source, lines, columns);
    if (lines.meets_fill || columns.meets_fill) /* copies skip those cells, so once is enough */
        gw_ring_fill<T>(gw_ring_slot<T>(0), gw_ring_slots<T>(march), source.border.fill);
    return ring;
}

/* Finds the next plane by the boundary rule. Returns whether there is one to copy. */
template <typename T>
GW_DEVICE bool gw_ring_seek(gw_ring<T> &ring, const gw_ring_source &source) {
    const gw_ring_tables<T> &tables = gw_ring_shared<T>();
    const gw_boundary rule = source.border.rule[GW_Z];
    const int64_t z = tables.first_plane + ring.z, planes = source.stack.size[GW_Z];
    const bool inside = z >= 0 && z < planes;
    if (ring.z >= ring.end || (!inside && rule == GW_BOUNDARY_FIXED))
        return false;
    if (!inside && rule == GW_BOUNDARY_CONSTANT) {
        gw_ring_fill<T>(gw_ring_slot<T>(ring.slot), 1, source.border.fill);
        return false;
    }
    if (inside)
        ring.straight = (int)gw_min(planes - tables.first_plane, ring.end);
    ring.from =
        tables.layer + gw_boundary_index(rule, z, planes) * source.stack.stride[GW_Z] + ring.corner;
    return true;
}

template <typename T>
GW_DEVICE void gw_ring_load(gw_ring<T> &ring, const gw_ring_source &source) {
    typename T::Real *plane = gw_ring_slot<T>(ring.slot);
    const int64_t stride = source.stack.stride[GW_Y];
    ring.undecoded |= T::CONVERTS && source.decodes;
    if (T::CONVERTS && source.decodes)
        gw_with_decoder<typename T::Real>(source.stack, [&](auto decode) {
            gw_ring_copy_body<typename decltype(decode)::Raw>(ring, stride, plane + ring.to);
        });
    else if (source.layout.aligned)
        gw_ring_copy_body<typename T::Real>(ring, stride, plane + ring.to);
    else
        gw_ring_load_run(ring, source, plane + ring.to);
    if (ring.has_rim)
        gw_ring_copy_rim<T>(source, ring.from - ring.corner, plane);
    ring.from += source.stack.stride[GW_Z];
}

/* The thread's first cell in the plane `back` before the newest, for `back` up to T::KEPT. Its
 * neighbours lie 1 apart along x and T::PITCH apart along y. */
template <typename T>
GW_DEVICE const typename T::Real *gw_ring_plane(const gw_ring<T> &ring, const gw_march &march,
                                                int back) {
    const int slot = ring.slot + T::KEPT - back;
    const int slots = gw_ring_slots<T>(march);
    return gw_ring_slot<T>(T::KEPT == 0 || slot < slots ? slot : slot - slots) + ring.own;
}

/* Waits for the next plane, which becomes the newest, and starts loading another in place of the
 * oldest. Holds a barrier. */
template <typename T>
GW_DEVICE const typename T::Real *gw_ring_next(gw_ring<T> &ring, const gw_march &march,
                                               const gw_ring_source &source) {
#pragma unroll 1
    do { /* more than once only at the start */
        gw_async_wait(march.ahead);
        if constexpr (T::CONVERTS) {
            static_assert(T::KEPT == 0, "the arriving plane follows the slot to load");
            ring.undecoded <<= 1;
            if (ring.undecoded >> march.ahead & 1)
                gw_ring_decode(ring, source.stack, ring.slot < march.ahead ? ring.slot + 1 : 0);
        }
        __syncthreads();
        if (ring.z < ring.straight || gw_ring_seek(ring, source))
            gw_ring_load(ring, source);
        gw_async_commit();
        ring.z++;
        ring.slot = ring.slot + 1 < gw_ring_slots<T>(march) ? ring.slot + 1 : 0;
    } while (++ring.queued <= march.ahead);
    ring.queued--;
    return gw_ring_plane(ring, march, 0);
}

#endif
