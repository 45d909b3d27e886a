/* Linear and cubic affine warps of layers, through shared memory.
 *
 * A block makes a tile of up to 64 x 64 pixels. It first copies the box of input that the tile
 * reads, as raw bytes in 16-byte chunks, leaving out the box's corners that a rotated tile misses.
 * The boundary rules are applied there, so the taps need no checks. The box's pitch equals the
 * input's modulo 16, which keeps chunks aligned on both sides whatever the input's alignment.
 * Interleaved colours are staged together and share their weights.
 *
 * A warp covers 16 x 2 pixels and marches down the tile. Memory bounds the linear filter, and
 * shared-memory bank conflicts the cubic one, so the pitch is chosen to make them few. */
#include "sample/cuda/cells.cuh"

enum {
    CHUNK = 16,
    WARP_COLUMNS = 16,
    BATCH = 4,        /* pixels that a thread computes before it stores */
    TILE_SIDE = 64,   /* a larger tile leaves too few blocks on a multiprocessor */
    LEAST_TILE = 512, /* pixels; a matrix that shrinks more than this allows is sampled directly */
    MOST_THREADS = 256,
    BANK_BYTES = 128
};

static_assert((int)TILE_SIDE <= GW_TILE_OVERHANG, "tiles reach past the output");

struct staging {
    int width, height;   /* of a tile */
    int rows, chunks;    /* of the largest box */
    int pitch;           /* bytes */
    unsigned per_chunks; /* 2^32 / chunks, rounded up */
    widening widen;
    unsigned fill_bits; /* the fill value as cells, repeated */
};

/* One input axis as a tile sees it, in fixed point. */
struct tile_axis {
    int64_t origin, down, across;
    int first, last; /* the cells that its taps read */
};

template <int TAPS>
GW_DEVICE tile_axis project_tile(const gw_matrix *matrix, int axis, int y, int x, int height,
                                 int width) {
    tile_axis seen;
    seen.origin = to_fixed(gw_matrix_row(matrix, axis, 0, y, x) + GW_SLACK_FLOAT32);
    seen.down = to_fixed(matrix->at[axis][GW_Y]);
    seen.across = to_fixed(matrix->at[axis][GW_X]);
    const int64_t tall = seen.down * (height - 1), wide = seen.across * (width - 1);
    seen.first = fixed_cell(seen.origin + gw_min(tall, 0) + gw_min(wide, 0)) - gw_taps_before(TAPS);
    seen.last = fixed_cell(seen.origin + gw_max(tall, 0) + gw_max(wide, 0)) + TAPS / 2;
    return seen;
}

/* The band between two opposite sides of the tile's footprint, widened by a chunk's reach. */
struct band {
    float normal_y, normal_x, centre, half_width;

    __device__ __forceinline__ bool holds(float y, float x) const {
        return fabsf(normal_y * y + normal_x * x - centre) <= half_width;
    }
};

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
    return {{xx, -yx, xx * middle_y - yx * middle_x,
             area * tall + fabsf(xx) * reach_y + fabsf(yx) * reach_x},
            {xy, -yy, xy * middle_y - yy * middle_x,
             area * wide + fabsf(xy) * reach_y + fabsf(yy) * reach_x}};
}

/* A chunk that is not wholly inside the input, `byte` bytes into row `y`. */
template <typename Cell, int COLOURS>
GW_DEVICE void copy_edge_chunk(const gw_sampling &work, const char *layer, int y, int byte,
                               unsigned fill_bits, char *to) {
    const int width = (int)work.input.size[GW_X], row_bytes = width * COLOURS * sizeof(Cell);
    const gw_boundary rule = work.border.rule[GW_X];
    const int64_t source_y = gw_boundary_index(work.border.rule[GW_Y], y, work.input.size[GW_Y]);
    const bool beside = byte <= -CHUNK || byte >= row_bytes;
    if (source_y == GW_OUTSIDE || (beside && rule == GW_BOUNDARY_CONSTANT)) {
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

/* Returns where the box's corner lies in `box`. */
template <typename Cell, int TAPS, int COLOURS>
GW_DEVICE int stage_box(const gw_sampling &work, const staging &plan, const char *layer,
                        const tile_axis &y, const tile_axis &x, int height, int width, char *box) {
    const int PIXEL = COLOURS * sizeof(Cell);
    const float half_chunk = 0.5F * CHUNK / PIXEL, spare = 0.125F; /* for float32's rounding */
    const footprint shape =
        find_footprint(y, x, height, width, TAPS / 2 + spare, TAPS / 2 + half_chunk + 0.5F + spare);
    const int64_t stride = work.input.stride[GW_Y];
    const int left = x.first * PIXEL, last_byte = (int)work.input.size[GW_X] * PIXEL - CHUNK;
    const char *top = layer + y.first * stride;
    const int lead = (int)((uintptr_t)(top + left) % CHUNK);
    const int threads = blockDim.x * blockDim.y * blockDim.z;
    const int count = (y.last - y.first + 1) * plan.chunks;
    int i = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    for (; i < count; i += threads) {
        const int row = __umulhi(i, plan.per_chunks), start = row * plan.pitch + lead;
        const int into = (i - row * plan.chunks) * CHUNK - (start & (CHUNK - 1)),
                  byte = left + into;
        const float at_y = row, at_x = into * (1.0F / PIXEL) + (half_chunk - 0.5F);
        if (!shape.along_rows.holds(at_y, at_x) || !shape.along_columns.holds(at_y, at_x))
            continue;
        if ((unsigned)(y.first + row) < (unsigned)work.input.size[GW_Y] && byte >= 0 &&
            byte <= last_byte)
            gw_async_copy((uint4 *)(box + start + into), top + row * stride + byte);
        else
            copy_edge_chunk<Cell, COLOURS>(work, layer, y.first + row, byte, plan.fill_bits,
                                           box + start + into);
    }
    gw_async_wait_all();
    __syncthreads();
    return lead;
}

/* Whether the cells from `first` to `last` all have the fill value. */
GW_DEVICE bool is_blank(const gw_sampling &work, int axis, int first, int last) {
    return work.border.rule[axis] == GW_BOUNDARY_CONSTANT &&
           (last < 0 || first >= (int)work.input.size[axis]);
}

/* `corner` is the first tap's first colour. */
template <typename Cell, int TAPS, int COLOURS>
GW_DEVICE float blend(const staging &plan, const char *corner, const filter<TAPS, float> &down,
                      const filter<TAPS, float> &across) {
    float rows[TAPS];
#pragma unroll
    for (int j = 0; j < TAPS; j++) {
        const Cell *row = (const Cell *)(corner + j * plan.pitch);
        float taps[TAPS];
#pragma unroll
        for (int i = 0; i < TAPS; i++)
            taps[i] = widen<Cell, float>(row[i * COLOURS], plan.widen);
        rows[j] = across(taps);
    }
    return down(rows);
}

template <typename Cell, int TAPS, int COLOURS>
static __global__ void GW_BOUNDS(MOST_THREADS, COLOURS == 1 && TAPS == 2 ? 5 : 4)
    staged_kernel(GW_PARAMETER gw_sampling work, GW_PARAMETER staging plan, first_block first) {
    char *box = gw_shared<char>();
    const int PIXEL = COLOURS * sizeof(Cell), BEFORE = gw_taps_before(TAPS);
    const int64_t layer = (first.z + blockIdx.z) * COLOURS;
    const int top = ((int)first.y + blockIdx.y) * plan.height, left = blockIdx.x * plan.width;
    const int width = min(plan.width, (int)work.output.size[GW_X] - left);
    const int height = min(plan.height, (int)work.output.size[GW_Y] - top);
    const int sweep = BATCH * blockDim.y, swept = (height + sweep - 1) & -sweep;
    const gw_matrix *matrix = gw_layer_matrix(&work.matrices, layer);
    const tile_axis y = project_tile<TAPS>(matrix, GW_Y, top, left, swept, width);
    const tile_axis x = project_tile<TAPS>(matrix, GW_X, top, left, swept, width);
    const bool blank =
        is_blank(work, GW_Y, y.first, y.last) || is_blank(work, GW_X, x.first, x.last);
    const bool partly_blank = is_blank(work, GW_Y, y.last - TAPS + 1, y.first + TAPS - 1) ||
                              is_blank(work, GW_X, x.last - TAPS + 1, x.first + TAPS - 1);
    int lead = 0;
    if (!blank)
        lead = stage_box<Cell, TAPS, COLOURS>(work, plan, gw_stack_layer(&work.input, layer), y, x,
                                              swept, width, box);
    const int column = threadIdx.z * WARP_COLUMNS + threadIdx.x;
    if (column >= width)
        return;

    /* From here positions count from the box's corner to a pixel's first tap. */
    int64_t at_y =
        y.origin + y.down * threadIdx.y + y.across * column - ((int64_t)(y.first + BEFORE) << 32);
    int64_t at_x =
        x.origin + x.down * threadIdx.y + x.across * column - ((int64_t)(x.first + BEFORE) << 32);
    const int64_t step_y = y.down * blockDim.y, step_x = x.down * blockDim.y;
    const float gain = (float)gw_layer_factor(&work.gain, layer);
    const float offset = (float)gw_layer_factor(&work.offset, layer);
    const float filled = fmaf(gain, (float)work.border.fill, offset);
    const int64_t step = work.output.stride[GW_Y] * blockDim.y;
    char *to = gw_stack_layer(&work.output, layer) +
               gw_stack_offset(&work.output, 0, top + (int)threadIdx.y, left + column);
    int remaining = (height - (int)threadIdx.y + (int)blockDim.y - 1) >> (31 - __clz(blockDim.y));
#pragma unroll 1
    for (; remaining > 0; remaining -= BATCH, to += BATCH * step) {
        float values[COLOURS][BATCH];
        int cell_y[BATCH], cell_x[BATCH];
        if (!blank) {
#pragma unroll
            for (int i = 0; i < BATCH; i++, at_y += step_y, at_x += step_x) {
                const filter<TAPS, float> down(fixed_fraction(at_y)), across(fixed_fraction(at_x));
                cell_y[i] = fixed_cell(at_y);
                cell_x[i] = fixed_cell(at_x);
                const char *corner = box + lead + cell_y[i] * plan.pitch + cell_x[i] * PIXEL;
#pragma unroll
                for (int c = 0; c < COLOURS; c++) {
                    values[c][i] =
                        blend<Cell, TAPS, COLOURS>(plan, corner + c * sizeof(Cell), down, across);
                    values[c][i] = COLOURS == 1 ? fmaf(gain, values[c][i], offset) : values[c][i];
                }
            }
        }
        if (blank || partly_blank) { /* weights may miss a sum of 1, and the fill must be exact */
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                if (blank ||
                    is_blank(work, GW_Y, y.first + cell_y[i], y.first + cell_y[i] + TAPS - 1) ||
                    is_blank(work, GW_X, x.first + cell_x[i], x.first + cell_x[i] + TAPS - 1))
#pragma unroll
                    for (int c = 0; c < COLOURS; c++)
                        values[c][i] = filled;
        }
#pragma unroll
        for (int c = 0; c < COLOURS; c++)
            store_values(work.output, to + c * gw_stack_layer_step(&work.output), step, remaining,
                         values[c]);
    }
}

/* ---- Choosing the tile ---- */

/* 1 for plain rows, 3 or 4 for interleaved colour, or 0. */
static int count_colours(const gw_sampling *work, int cell_bytes) {
    const int64_t colours = work->input.stride[GW_X] / cell_bytes;
    if (colours == 1)
        return 1;
    return (colours == 3 || colours == 4) && work->run == colours &&
                   gw_stack_layer_step(&work->input) == cell_bytes
               ? (int)colours
               : 0;
}

/* False if cells of the input's type cannot hold a fill value that is needed. */
static bool encode_fill(const gw_sampling *work, unsigned *bits) {
    const gw_dtype dtype = work->input.dtype;
    const gw_element fill = gw_element_from_double(work->border.fill, dtype);
    const int bytes = gw_element_size(dtype);
    *bits = bytes == 1 ? fill.u8 * 0x01010101U : bytes == 2 ? fill.u16 * 0x10001U : fill.u32;
    return dtype == GW_FLOAT32 || gw_element_to_double(fill, dtype) == work->border.fill ||
           (work->border.rule[GW_Y] != GW_BOUNDARY_CONSTANT &&
            work->border.rule[GW_X] != GW_BOUNDARY_CONSTANT);
}

/* Sizes the box for the plan's tile, and returns its bytes with room for any choice of pitch. */
static int64_t size_box(const gw_sampling *work, int pixel_bytes, staging *plan) {
    int64_t cells[3];
    for (int axis = GW_Y; axis <= GW_X; axis++) {
        const double *slope = work->matrices.steepest[axis];
        const double span = slope[GW_Y] * (plan->height - 1) + slope[GW_X] * (plan->width - 1);
        cells[axis] = (int64_t)ceil(span + GW_SLACK_FLOAT32) + work->taps;
    }
    const int64_t chunks = gw_divide_up(cells[GW_X] * pixel_bytes + CHUNK - 1, CHUNK);
    plan->rows = (int)cells[GW_Y];
    plan->chunks = (int)chunks;
    return cells[GW_Y] * (chunks * CHUNK + BANK_BYTES) + CHUNK;
}

/* Roughly, the turns that a few warps take to load one tap each. */
static int count_bank_turns(const gw_matrix *matrix, int pixel_bytes, int pitch) {
    const int far = 1 << 10; /* keeps positions positive */
    int turns = 0;
    for (int trial = 0; trial < 4; trial++) {
        int word[GW_WARP] = {0}, loads[GW_WARP] = {0}, most = 0;
        for (int lane = 0; lane < GW_WARP; lane++) {
            const int row = lane / WARP_COLUMNS, column = lane % WARP_COLUMNS;
            const double *y = matrix->at[GW_Y], *x = matrix->at[GW_X];
            const int cell_y = (int)(far + 0.25 * trial + y[GW_Y] * row + y[GW_X] * column);
            const int cell_x = (int)(far + 1.4 * trial + x[GW_Y] * row + x[GW_X] * column);
            const int at = (cell_y * pitch + cell_x * pixel_bytes) / 4, bank = at & (GW_WARP - 1);
            loads[bank] += word[bank] != at;
            word[bank] = at;
            most = max(most, loads[bank]);
        }
        turns += most;
    }
    return turns;
}

static int choose_pitch(const gw_sampling *work, int pixel_bytes, int chunks) {
    const int least = chunks * CHUNK + (int)(work->input.stride[GW_Y] & (CHUNK - 1));
    int best = least, fewest = INT32_MAX;
    for (int pitch = least; pitch < least + BANK_BYTES; pitch += CHUNK) {
        const int turns = count_bank_turns(&work->matrices.first, pixel_bytes, pitch);
        if (turns < fewest) {
            best = pitch;
            fewest = turns;
        }
    }
    return best;
}

/* False if no tile worth staging has a box that fits. */
static bool choose_tile(const gw_sampling *work, int pixel_bytes, staging *plan, dim3 *block) {
    plan->width = power_holding(work->output.size[GW_X], WARP_COLUMNS, TILE_SIDE);
    plan->height = power_holding(work->output.size[GW_Y], 2 * BATCH, TILE_SIDE);
    bool shrunk = false;
    while (size_box(work, pixel_bytes, plan) > GW_PLAIN_SHARED_BYTES) {
        if (plan->width * plan->height <= LEAST_TILE)
            return false;
        (plan->width > plan->height ? plan->width : plan->height) /= 2;
        shrunk = true;
    }
    /* Many pixels a thread outweigh its set-up, but a large box needs more threads to fill it. */
    const bool two_warps = shrunk && plan->height >= 4 * BATCH;
    *block = dim3(WARP_COLUMNS, two_warps ? 4 : 2, plan->width / WARP_COLUMNS);
    plan->pitch = choose_pitch(work, pixel_bytes, plan->chunks);
    plan->per_chunks = UINT32_MAX / plan->chunks + 1; /* there are 2 chunks or more */
    return true;
}

template <typename Cell, int COLOURS>
static auto kernel_for_filter(int taps) {
    return taps == 2 ? staged_kernel<Cell, 2, COLOURS> : staged_kernel<Cell, 4, COLOURS>;
}

template <typename Cell>
static auto kernel_for(int colours, int taps) {
    return colours == 1   ? kernel_for_filter<Cell, 1>(taps)
           : colours == 3 ? kernel_for_filter<Cell, 3>(taps)
                          : kernel_for_filter<Cell, 4>(taps);
}

gw_status gw_sample_staged(const gw_job *job, const gw_sampling *work, bool *done) {
    const int64_t *from = work->input.size, *to = work->output.size;
    const int bytes = quick_cell_bytes(&work->input, work->real),
              colours = bytes ? count_colours(work, bytes) : 0;
    const int64_t longest = gw_max(gw_max(from[GW_Y], from[GW_X]), gw_max(to[GW_Y], to[GW_X]));
    staging plan;
    dim3 block;
    *done = work->matrices.bounded && work->dims == 2 && work->taps > 1 && !work->coarse &&
            colours && longest < GW_BOUNDED_REACH && encode_fill(work, &plan.fill_bits) &&
            choose_tile(work, colours * bytes, &plan, &block);
    if (!*done)
        return GW_OK;
    plan.widen = widening_for(work->input.dtype);
    const auto kernel = bytes == 1   ? kernel_for<uint8_t>(colours, work->taps)
                        : bytes == 2 ? kernel_for<uint16_t>(colours, work->taps)
                                     : kernel_for<float>(colours, work->taps);
    return launch_in_parts(gw_divide_up(to[GW_X], plan.width), gw_divide_up(to[GW_Y], plan.height),
                           work->output.layers / colours, [&](dim3 grid, first_block first) {
                               return gw_launch(job, "staged warp", kernel, grid, block,
                                                plan.rows * plan.pitch + CHUNK, *work, plan, first);
                           });
}
