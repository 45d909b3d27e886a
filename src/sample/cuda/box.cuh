/* Copies the box of input that a tile of an affine warp reads to shared memory.
 *
 * It moves raw bytes in 16-byte chunks, leaving out the box's corners that a rotated tile misses.
 * The boundary rules are applied here, so the taps need no checks. The box's pitch equals the
 * input's modulo 16, which keeps chunks aligned on both sides whatever the input's alignment. */
#ifndef GW_SAMPLE_CUDA_BOX_CUH
#define GW_SAMPLE_CUDA_BOX_CUH

#include "sample/cuda/filter.cuh"

enum {
    CHUNK = GW_VECTOR_BYTES,
    GATHERED = 4 /* of many interleaved layers, those that a block takes */
};

/* The threads that copy one row of a box: a cache line at a time, or half for short rows. */
template <int PIXEL>
constexpr int ROW_THREADS = PIXEL <= 2 ? 4 : 8;

struct tile_plan {
    int width, height;  /* of a tile */
    int rows, chunks;   /* of the largest box */
    int pitch;          /* bytes */
    unsigned fill_bits; /* the fill value as cells, repeated */
    int matrix_row[3];  /* for each of the input's axes */
    unsigned depth;     /* if layers are the planes of volumes, how many each has; otherwise 0 */
    bool adds_fill;     /* cells cannot hold the fill, so 0 stands for it in the box */
    bool gathers;       /* pixels lie apart, so each is a chunk of its own */
    bool stores_pairs;  /* of two colours, as one vector */
    unsigned integer_zero;
    filter_headroom<float> headroom;
};

/* One input axis as a tile sees it, in fixed point. */
struct tile_axis {
    int64_t origin, down, across;
    int first, last; /* the cells that its taps read */
};

template <int TAPS>
GW_DEVICE tile_axis project_tile(const gw_matrix *matrix, int row, int margin, int z, int y, int x,
                                 int height, int width) {
    tile_axis seen;
    seen.origin =
        to_fixed(gw_matrix_row(matrix, row, z, y, x) + GW_SLACK_FLOAT32) + ((int64_t)margin << 32);
    seen.down = to_fixed(matrix->at[row][GW_Y]);
    seen.across = to_fixed(matrix->at[row][GW_X]);
    const int64_t tall = seen.down * (height - 1), wide = seen.across * (width - 1);
    seen.first = fixed_cell(seen.origin + gw_min(tall, 0) + gw_min(wide, 0)) - gw_taps_before(TAPS);
    seen.last = fixed_cell(seen.origin + gw_max(tall, 0) + gw_max(wide, 0)) + TAPS / 2;
    return seen;
}

/* The band between two opposite sides of the tile's footprint. In row y of the box it holds the
 * columns within `half_width` of centre + slope * y. */
struct band {
    float centre, slope, half_width;
};

/* The band of the points whose normal_y * y + normal_x * x is within `half_width` of `centre`. */
GW_DEVICE band make_band(float normal_y, float normal_x, float centre, float half_width) {
    if (normal_x == 0)
        return {0, 0, INFINITY};
    const float inverse = __fdividef(1, normal_x);
    return {centre * inverse, -normal_y * inverse, half_width * fabsf(inverse)};
}

struct footprint {
    band along_rows, along_columns;
};

/* In cells from the box's corner. `reach_y` and `reach_x` are how far from a position the middle of
 * a chunk with one of its taps may lie. */
GW_DEVICE footprint find_footprint(const tile_axis &y, const tile_axis &x, int height, int width,
                                   float reach_y, float reach_x) {
    const float unit = 0x1p-32F, tall = 0.5F * (height - 1), wide = 0.5F * (width - 1);
    const float yy = y.down * unit, yx = y.across * unit, xy = x.down * unit, xx = x.across * unit;
    const float middle_y = (y.origin - ((int64_t)y.first << 32)) * unit + yy * tall + yx * wide;
    const float middle_x = (x.origin - ((int64_t)x.first << 32)) * unit + xy * tall + xx * wide;
    const float area = fabsf(yy * xx - yx * xy);
    return {make_band(xx, -yx, xx * middle_y - yx * middle_x,
                      area * tall + fabsf(xx) * reach_y + fabsf(yx) * reach_x),
            make_band(xy, -yy, xy * middle_y - yy * middle_x,
                      area * wide + fabsf(xy) * reach_y + fabsf(yy) * reach_x)};
}

GW_DEVICE int thread_rank() {
    return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}

GW_DEVICE int thread_count() {
    return blockDim.x * blockDim.y * blockDim.z;
}

GW_DEVICE int64_t source_index(const gw_sampling &work, int axis, int i) {
    return gw_boundary_index(work.border.rule[axis], i, work.input.size[axis]);
}

/* A chunk that may not be wholly inside the input, `byte` bytes into row `y`. */
template <typename Cell, int COLOURS>
GW_DEVICE void copy_edge_chunk(const gw_sampling &work, const char *layer, int y, int byte,
                               unsigned fill_bits, char *to) {
    const int width = (int)work.input.size[GW_X], row_bytes = width * COLOURS * sizeof(Cell);
    const gw_boundary rule = work.border.rule[GW_X];
    const int64_t source_y = source_index(work, GW_Y, y);
    const bool beside = byte <= -CHUNK || byte >= row_bytes;
    const int reach = GW_WIDEST_FILTER / 2, reach_bytes = reach * COLOURS * sizeof(Cell);
    const bool unread = work.limit[GW_X] == GW_LIMIT_FILL &&
                        (byte <= -CHUNK - reach_bytes || byte >= row_bytes + reach_bytes ||
                         y < -reach || y >= work.input.size[GW_Y] + reach);
    if (unread || source_y == GW_OUTSIDE || (beside && rule == GW_BOUNDARY_CONSTANT)) {
        *(uint4 *)to = make_uint4(fill_bits, fill_bits, fill_bits, fill_bits);
        return;
    }
    const char *row = layer + source_y * work.input.stride[GW_Y];
    if (byte >= 0 && byte <= row_bytes - CHUNK && (uintptr_t)(row + byte) % CHUNK == 0) {
        gw_async_copy((uint4 *)to, row + byte);
        return;
    }
#pragma unroll 2
    for (int i = 0; i < CHUNK / (int)sizeof(Cell); i++) {
        const int cell = byte / (int)sizeof(Cell) + i;
        const int x = (cell < 0 ? cell - (COLOURS - 1) : cell) / COLOURS;
        const int source_x = (int)gw_boundary_index(rule, x, width);
        Cell value;
        memcpy(&value, &fill_bits, sizeof value);
        if (source_x != GW_OUTSIDE)
            value = __ldg((const Cell *)row + (cell + (source_x - x) * COLOURS));
        ((Cell *)to)[i] = value;
    }
}

/* Calls copy(row, first, last) for this thread's share of the box's chunks, of BYTES each, that the
 * tile may read: those ROW_THREADS chunks apart from byte `first` of the row to no further than
 * `last`. The box's corner lies `lead` bytes into shared memory. */
template <int TAPS, int PIXEL, int BYTES, typename Copy>
GW_DEVICE void visit_rows(const tile_plan &plan, const tile_axis &y, const tile_axis &x, int height,
                          int width, int lead, Copy copy) {
    const float half_chunk = 0.5F * BYTES / PIXEL, spare = 0.125F; /* for float32's rounding */
    const footprint shape =
        find_footprint(y, x, height, width, TAPS / 2 + spare, TAPS / 2 + half_chunk + 0.5F + spare);
    const band a = shape.along_rows, b = shape.along_columns;
    const float to_start = (0.5F - half_chunk) * PIXEL, most = (plan.chunks - 1) * BYTES;
    const int rank = thread_rank(), apart = thread_count() / ROW_THREADS<PIXEL>;
#pragma unroll 1
    for (int row = rank / ROW_THREADS<PIXEL>; row <= y.last - y.first; row += apart) {
        const float in_a = a.centre + a.slope * row, in_b = b.centre + b.slope * row;
        const float low = fmaxf(in_a - a.half_width, in_b - b.half_width) * PIXEL + to_start;
        const float high = fminf(in_a + a.half_width, in_b + b.half_width) * PIXEL + to_start;
        const int least = __float2int_ru(fminf(fmaxf(low, 1 - BYTES), most + 1));
        const int first = least + (-(row * plan.pitch + lead + least) & (BYTES - 1));
        copy(row, first + rank % ROW_THREADS<PIXEL> * BYTES, __float2int_rd(fminf(high, most)));
    }
}

/* Returns where the box's corner lies in `box`. */
template <typename Cell, int TAPS, int COLOURS>
GW_DEVICE int copy_box(const gw_sampling &work, const tile_plan &plan, const char *layer,
                       const tile_axis &y, const tile_axis &x, int height, int width, char *box) {
    const int PIXEL = COLOURS * sizeof(Cell);
    const int64_t stride = work.input.stride[GW_Y];
    const int left = x.first * PIXEL, last_byte = (int)work.input.size[GW_X] * PIXEL - CHUNK;
    const int lead = (int)((uintptr_t)(layer + y.first * stride + left) % CHUNK);
    visit_rows<TAPS, PIXEL, CHUNK>(plan, y, x, height, width, lead, [&](int row, int at, int last) {
        const int source_y = y.first + row;
        const char *from = layer + source_y * stride + (left + at);
        char *to = box + (row * plan.pitch + lead + at);
        const int apart = ROW_THREADS<PIXEL> * CHUNK;
        if ((unsigned)source_y < (unsigned)work.input.size[GW_Y] && left + at >= 0) {
            const int last_inside = min(last, last_byte - left);
#pragma unroll 1
            for (; at <= last_inside; at += apart, from += apart, to += apart)
                gw_async_copy((uint4 *)to, from);
        }
#pragma unroll 1
        for (; at <= last; at += apart, to += apart)
            copy_edge_chunk<Cell, COLOURS>(work, layer, source_y, left + at, plan.fill_bits, to);
    });
    return lead;
}

/* The same, a pixel of GATHERED layers at a time. The box's corner is the start of `box`. */
template <typename Cell, int TAPS>
GW_DEVICE void gather_box(const gw_sampling &work, const tile_plan &plan, const char *layer,
                          const tile_axis &y, const tile_axis &x, int height, int width,
                          char *box) {
    typedef gw_vector<unsigned, GATHERED * sizeof(Cell) / sizeof(unsigned)> Pixel;
    const int PIXEL = sizeof(Pixel);
    visit_rows<TAPS, PIXEL, PIXEL>(plan, y, x, height, width, 0, [&](int row, int at, int last) {
        const int64_t source_y = source_index(work, GW_Y, y.first + row);
#pragma unroll 1
        for (; at <= last; at += ROW_THREADS<PIXEL> * PIXEL) {
            Pixel *to = (Pixel *)(box + row * plan.pitch + at);
            const int64_t source_x = source_index(work, GW_X, x.first + at / PIXEL);
            if ((source_y | source_x) >= 0)
                gw_async_copy(to, layer + gw_stack_offset(&work.input, 0, source_y, source_x));
            else
                for (unsigned &word : to->at)
                    word = plan.fill_bits;
        }
    });
}

/* Puts cells in native byte order and bools at 0 or 1, once rather than for each tap. */
template <typename Cell>
GW_DEVICE void normalise_box(int bytes, char *box) {
#pragma unroll 2
    for (int at = thread_rank() * CHUNK; at < bytes; at += thread_count() * CHUNK) {
        gw_vector<unsigned> chunk = *(gw_vector<unsigned> *)(box + at);
#pragma unroll
        for (unsigned &word : chunk.at)
            word = sizeof(Cell) == 1 ? __vminu4(word, 0x01010101)
                                     : __byte_perm(word, 0, sizeof(Cell) == 2 ? 0x2301 : 0x0123);
        *(gw_vector<unsigned> *)(box + at) = chunk;
    }
}

/* Returns where the box's corner lies in `box`, once every thread may read it. */
template <typename Cell, int TAPS, int COLOURS>
GW_DEVICE int load_box(const gw_sampling &work, const tile_plan &plan, const char *layer,
                       const tile_axis &y, const tile_axis &x, int height, int width, char *box) {
    int lead = 0;
    if (COLOURS == GATHERED && plan.gathers)
        gather_box<Cell, TAPS>(work, plan, layer, y, x, height, width, box);
    else
        lead = copy_box<Cell, TAPS, COLOURS>(work, plan, layer, y, x, height, width, box);
    gw_async_wait_all();
    __syncthreads();
    if (sizeof(Cell) == 1 ? work.input.dtype == GW_BOOL : work.input.swapped) {
        normalise_box<Cell>((y.last - y.first + 1) * plan.pitch + lead, box);
        __syncthreads();
    }
    return lead;
}

#endif
